//! Keeps expressions from making more than fits, and from running on once their query has been stopped.
//!
//! What is too much for many rows may be fine for fewer, so such a batch is worked on in ranges. Only a single
//! document can fail for its size.
//!
//! Rows that share a value take no memory for it, so the bound on a batch counts only what is allocated. Sharing could
//! also double a value in each step at no cost, until it is written out; so each value has a bound of its own.

use aggrow_column::{Arrays, Column, ContiguousArrays, Extent};
use aggrow_value::{Code, Result, Value, ensure};

use crate::runtime::resources::Resources;

/// What an expression may make for several documents at once, in batches. Its input may already be a full one.
const BATCHES: usize = 2;

/// Offsets have 32 bits, and an item counts as at least four bytes.
const MAX_BYTES: u64 = 8 << 30;

/// A value is copied a few times on its way out.
const COPIES: usize = 4;

/// Four times what a file may have, which leaves room to wrap its documents.
const MAX_DEPTH: usize = 1024;

#[derive(Clone, Copy)]
pub struct Guard<'a> {
    pub resources: Option<&'a Resources>,
    /// Whether there are several documents or items, so that fewer could be tried.
    pub can_split: bool,
}

impl<'a> Guard<'a> {
    /// For functions that make no more than they are given.
    pub const NONE: Guard<'static> = Guard {
        resources: None,
        can_split: false,
    };

    /// The same for what must be whole.
    pub fn whole(self) -> Guard<'a> {
        Guard {
            can_split: false,
            ..self
        }
    }

    fn is_small(self, bytes: usize) -> bool {
        self.resources
            .is_none_or(|resources| bytes <= BATCHES * resources.memory.batch_bytes())
    }

    /// Checks bytes that are allocated for all rows.
    pub fn admit_bytes(self, bytes: usize, maker: &str) -> Result<()> {
        let Some(resources) = self.resources else {
            return Ok(());
        };
        resources.check()?;
        if self.is_small(bytes) {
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

    /// Checks the depth and the size of each row's value.
    pub fn admit_values(self, values: &Column, maker: &str) -> Result<()> {
        let Extent { bytes, depth } = values.extent();
        check_depth(depth, maker)?;
        let largest = if self.is_small(bytes) {
            0
        } else {
            // Even one row has all the columns.
            values.fixed_bytes() + values.row_bytes().into_iter().max().unwrap_or(0)
        };
        self.whole().admit_bytes(largest, maker)
    }

    /// The arrays with items of their own, if there is room for those.
    pub fn contiguous(self, arrays: &Arrays, maker: &str) -> Result<ContiguousArrays> {
        self.admit_bytes(arrays.contiguous_bytes(), maker)?;
        Ok(arrays.contiguous())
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

/// Unlike [`Guard::admit_values`], this looks inside what is held as BSON, and so takes time for each value.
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
