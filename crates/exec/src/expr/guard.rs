//! Keeps expressions from making more than fits, and from running on once their query has been stopped.
//!
//! What is too much for many rows may be fine for fewer, so such a batch is worked on in ranges. Only a single
//! document can fail for its size.

use aggrow_column::{Column, Extent, Threshold};
use aggrow_value::{Code, Result, Value, ensure};

use crate::runtime::resources::Resources;

/// What an expression may make for several documents at once.
const BATCH_BYTES: Threshold = Threshold::new(32 << 20, 256 << 10);

/// Offsets have 32 bits, and an item counts as at least four bytes.
const MAX_BYTES: u64 = 8 << 30;

/// A value is copied a few times on its way out.
const COPIES: usize = 4;

/// Four times what a file may have, which leaves room to wrap its documents.
const MAX_DEPTH: usize = 1024;

#[derive(Clone, Copy)]
pub struct Guard<'a> {
    pub resources: Option<&'a Resources>,
    /// Whether there are several documents, so that fewer could be tried.
    pub can_split: bool,
}

impl Guard<'_> {
    /// For functions that make no more than they are given.
    pub const NONE: Guard<'static> = Guard {
        resources: None,
        can_split: false,
    };

    pub fn admit_bytes(self, bytes: usize, maker: &str) -> Result<()> {
        let Some(resources) = self.resources else {
            return Ok(());
        };
        resources.check()?;
        if bytes <= BATCH_BYTES.get() {
            return Ok(());
        }
        let fits = !self.can_split && bytes as u64 <= MAX_BYTES;
        ensure!(
            fits,
            Code::EXCEEDED_MEMORY_LIMIT,
            "{maker} would make a value of over {} GiB",
            MAX_BYTES >> 30
        );
        resources
            .memory
            .require_copies(COPIES, bytes, maker, "the value that it makes")
    }

    /// Checks columns that are to be one value for each row.
    pub fn admit<'c>(
        self,
        columns: impl IntoIterator<Item = &'c Column>,
        maker: &str,
    ) -> Result<()> {
        let mut total = 0;
        for Extent { bytes, depth } in columns.into_iter().map(Column::extent) {
            check_depth(depth, maker)?;
            total += bytes;
        }
        self.admit_bytes(total, maker)
    }
}

fn check_depth(depth: usize, maker: &str) -> Result<()> {
    ensure!(
        depth <= MAX_DEPTH,
        Code::OVERFLOW,
        "{maker} would nest a value more than {MAX_DEPTH} levels deep"
    );
    Ok(())
}

/// Unlike [`Guard::admit`], this looks inside what is held as BSON, and so takes time for each value.
pub fn check_nesting(column: &Column, maker: &str) -> Result<()> {
    fn depth(value: Value<'_>) -> usize {
        match value {
            Value::Array(items) => 1 + items.iter().map(|&item| depth(item)).max().unwrap_or(0),
            Value::Object(fields) => {
                1 + fields
                    .iter()
                    .map(|&(_, child)| depth(child))
                    .max()
                    .unwrap_or(0)
            }
            _ => 0,
        }
    }
    column.try_for_each(|value, _| check_depth(depth(value), maker))
}
