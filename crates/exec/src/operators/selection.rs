//! Some documents of a source, which an index has chosen. A scan of it fetches just those.

use std::sync::Arc;

use aggrow_column::{Batch, Column, Morsel, Morsels, ScanRequest, Source};
use aggrow_value::{PathSet, Result, Variable};

/// Fetching so many takes far longer than handing them to a thread.
const MAX_ROWS_PER_MORSEL: usize = 256;
/// The chosen documents may be larger than the average by this factor.
const SIZE_MARGIN: usize = 8;

pub struct Selection {
    pub source: Arc<dyn Source>,
    /// They rise.
    pub row_ids: Arc<[u64]>,
    pub average_bytes: usize,
}

impl Source for Selection {
    fn scan(&self, request: Arc<ScanRequest>) -> Morsels {
        let fitting = request.memory.batch_bytes() / (SIZE_MARGIN * self.average_bytes).max(1);
        let size = fitting.clamp(1, MAX_ROWS_PER_MORSEL.min(request.batch_size));
        let source = self.source.clone();
        let row_ids = self.row_ids.clone();
        Box::new((0..row_ids.len().div_ceil(size)).map(move |number| {
            let source = source.clone();
            let request = request.clone();
            let own = row_ids[number * size..row_ids.len().min((number + 1) * size)].to_vec();
            Morsel::lazy(number, move || {
                let mut batch = Batch::new(source.fetch(&own, &request.all_paths())?);
                if request.row_ids {
                    let ids = own.iter().map(|&id| id as i64).collect();
                    batch = batch.with_metadata(Variable::ROW_ID, Column::Long(ids));
                }
                request.filtered(batch)
            })
        }))
    }

    fn can_fetch(&self) -> bool {
        false
    }

    fn fetch(&self, _: &[u64], _: &PathSet) -> Result<Column> {
        unreachable!("only a source that can fetch is asked to")
    }
}
