//! Passes documents on, and fails at the first whose `_id` has come before.

use aggrow_column::{Batch, Column, Morsels, Reservation};
use aggrow_value::{Code, Collation, Result, Span, error};

use crate::primitives::key_table::{Interned, KeyTable};
use crate::runtime::context::TaskContext;
use crate::runtime::materialized::Materialized;
use crate::runtime::sink::Sink;
use crate::runtime::stream::{self, Stream};

pub const DUPLICATE_KEY: Code = Code(11000);

pub struct UniqueIdsSink {
    ids: KeyTable,
    reservation: Reservation,
    checked: Vec<Batch>,
    span: Option<Span>,
    context: TaskContext,
}

impl UniqueIdsSink {
    pub fn new(span: Option<Span>, context: &TaskContext) -> UniqueIdsSink {
        UniqueIdsSink {
            ids: KeyTable::new(1),
            reservation: context.reserve(),
            checked: Vec::new(),
            span,
            context: context.clone(),
        }
    }
}

impl Sink for UniqueIdsSink {
    type Local = Option<Batch>;

    const IS_ORDERED: bool = true;

    fn local_state(&self) -> Option<Batch> {
        None
    }

    fn sink(&self, local: &mut Option<Batch>, batch: Batch, _: u64) -> Result<()> {
        *local = Some(batch);
        Ok(())
    }

    fn combine(&mut self, local: Option<Batch>) -> Result<()> {
        let Some(batch) = local else {
            return Ok(());
        };
        let ids = batch.documents.descend(&["_id".into()]);
        if let Some(row) =
            first_repeat(&mut self.ids, std::slice::from_ref(&ids), Collation::SIMPLE)
        {
            return Err(error!(
                DUPLICATE_KEY,
                "two documents have the _id {:?}",
                ids.constant(row)
            )
            .at(self.span));
        }
        self.reservation.set(self.ids.bytes());
        self.context
            .memory()
            .require(self.ids.bytes(), "$out or $merge", "every _id")?;
        self.checked.push(batch);
        Ok(())
    }

    fn flush(&mut self) -> Option<Morsels> {
        Materialized::flush(&mut self.checked)
    }

    fn finalize(self) -> Result<Stream> {
        Ok(stream::empty())
    }
}

/// Adds the keys to the table, and gives the first row whose key was there already.
pub fn first_repeat(table: &mut KeyTable, keys: &[Column], collation: &Collation) -> Option<usize> {
    let Interned {
        ids,
        mut first_rows,
    } = table.intern(keys, collation);
    first_rows.sort_unstable();
    (0..ids.len()).find(|&row| first_rows.get(row) != Some(&(row as u32)))
}
