//! Several files, read in order as one collection.

use std::path::PathBuf;
use std::sync::Arc;

use aggrow_column::{Batch, Column, Morsel, Morsels, ScanRequest, Source};
use aggrow_value::{PathSet, Result, Variable};

use crate::detect;

/// A row id is a file's number above that file's own row id.
const FILE_SHIFT: u32 = 44;

/// A file is opened when the scan reaches it, so that thousands of them need few descriptors.
pub struct Files(pub Vec<PathBuf>);

impl Source for Files {
    fn scan(&self, request: Arc<ScanRequest>) -> Morsels {
        let mut files = (0..).zip(self.0.clone());
        let mut current: Morsels = Box::new(std::iter::empty());
        let (mut file, mut earlier, mut total) = (0, 0, 0);
        Box::new(std::iter::from_fn(move || {
            loop {
                if let Some(Morsel { number, batches }) = current.next() {
                    total += 1;
                    let batches = batches.map(move |batch| batch.map(|batch| in_file(batch, file)));
                    return Some(Morsel::new((earlier + number) as usize, batches));
                }
                let path;
                ((file, path), earlier) = (files.next()?, total);
                current = match detect::open(&path) {
                    Ok(source) => source.scan(request.clone()),
                    Err(error) => Box::new(std::iter::once(Morsel::failed(0, error))),
                };
            }
        }))
    }

    fn can_fetch(&self) -> bool {
        self.0.len() < 1 << (63 - FILE_SHIFT) && self.0.iter().all(|path| !detect::is_stdin(path) && path.is_file())
    }

    fn fetch(&self, row_ids: &[u64], paths: &PathSet) -> Result<Column> {
        let parts = row_ids.chunk_by(|a, b| a >> FILE_SHIFT == b >> FILE_SHIFT).map(|ids| {
            let local: Vec<u64> = ids.iter().map(|id| id & ((1 << FILE_SHIFT) - 1)).collect();
            detect::open(&self.0[(ids[0] >> FILE_SHIFT) as usize])?.fetch(&local, paths)
        });
        Ok(Column::concat(&parts.collect::<Result<Vec<_>>>()?))
    }
}

fn in_file(mut batch: Batch, file: i64) -> Batch {
    for (_, ids) in batch.metadata.iter_mut().filter(|(variable, _)| file > 0 && *variable == Variable::ROW_ID) {
        if let Column::Long(local) = ids {
            *local = local.unary(|id| file << FILE_SHIFT | id);
        }
    }
    batch
}
