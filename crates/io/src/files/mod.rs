//! Several files, read in order as one collection.

mod partitioned;
mod surveyed;

use std::sync::{Arc, OnceLock};

use aggrow_column::{Batch, Column, Morsel, Morsels, ScanRequest, Source};
use aggrow_value::{PathSet, Result, Variable};
use partitioned::Partitioned;
use rayon::prelude::*;
pub use surveyed::tallies;

use crate::csv::Tallies;
use crate::detect::Detected;
use crate::input::Input;
use crate::s3::ahead;
use crate::{Reading, detect};

/// A row id is a file's number above that file's own row id.
const FILE_SHIFT: u32 = 44;

/// How many objects are started before the scan reaches them.
const OBJECTS_AHEAD: usize = 16;

/// A file is opened when the scan reaches it, so that thousands of them need few descriptors.
pub struct Files {
    inputs: Vec<Input>,
    reading: Arc<Reading>,
    /// Those of the collection's CSV columns, if it has more files than these.
    tallies: Option<Arc<Tallies>>,
    /// The only file, once it is known that it can fetch, so that a top-k opens it once.
    only: OnceLock<Arc<dyn Source>>,
    /// The inputs with the first bytes of their objects, which a top-k needs three times.
    started: OnceLock<Vec<Input>>,
}

impl Files {
    pub fn new(inputs: Vec<Input>, tallies: Option<Arc<Tallies>>, reading: Arc<Reading>) -> Files {
        Files {
            inputs,
            reading,
            tallies,
            only: OnceLock::new(),
            started: OnceLock::new(),
        }
    }

    fn inputs(&self) -> &[Input] {
        self.started.get().unwrap_or(&self.inputs)
    }
}

impl Source for Files {
    fn scan(&self, request: Arc<ScanRequest>) -> Morsels {
        let tallies = self.tallies.as_ref();
        let surveyed = match surveyed::sources(&self.inputs, tallies, &request, &self.reading) {
            Ok(sources) => sources,
            Err(error) => return Box::new(std::iter::once(Morsel::failed(0, error))),
        };
        let reading = self.reading.clone();
        let own = self.reading.clone();
        let files = (0..).zip(self.inputs().to_vec());
        let mut files = ahead(
            files.map(move |(file, input)| (file, input.start(&own))),
            OBJECTS_AHEAD,
        );
        let only = self.only.get().cloned();
        let mut current: Morsels = Box::new(std::iter::empty());
        let (mut file, mut earlier, mut total) = (0, 0, 0);
        Box::new(std::iter::from_fn(move || {
            loop {
                if let Some(Morsel { number, batches }) = current.next() {
                    total += 1;
                    let batches = batches.map(move |batch| batch.map(|batch| in_file(batch, file)));
                    return Some(Morsel::new((earlier + number) as usize, batches));
                }
                let input: Input;
                ((file, input), earlier) = (files.next()?, total);
                let source = match (&only, surveyed.get(&input.path)) {
                    (Some(only), _) => Ok(only.clone()),
                    (None, Some(source)) => Ok(with_partition(source.clone(), &input, &reading)),
                    (None, None) => open(&input, &reading),
                };
                current = match source {
                    Ok(source) => source.scan(request.clone()),
                    Err(error) => Box::new(std::iter::once(Morsel::failed(0, error))),
                };
            }
        }))
    }

    fn can_fetch(&self) -> bool {
        let is_slow = |input: &Input| input.is_remote() && input.ending() != "parquet";
        if self.inputs.len() > MAX_FETCHED_FILES || self.inputs.iter().any(is_slow) {
            return false;
        }
        let inputs = self.started.get_or_init(|| {
            self.inputs
                .iter()
                .map(|input| input.clone().start(&self.reading))
                .collect()
        });
        if let [input] = &inputs[..] {
            let source = (!input.is_pipe())
                .then(|| open(input, &self.reading).ok())
                .flatten();
            return source
                .filter(|source| source.can_fetch())
                .map(|source| self.only.set(source))
                .is_some();
        }
        let can_fetch = |input: &Input| {
            !input.is_pipe()
                && open(input, &Arc::new(Reading::new(self.reading.options.clone())))
                    .is_ok_and(|source| source.can_fetch())
        };
        inputs.iter().all(can_fetch)
    }

    fn fetch(&self, row_ids: &[u64], paths: &PathSet) -> Result<Column> {
        let parts = row_ids
            .par_chunk_by(|a, b| a >> FILE_SHIFT == b >> FILE_SHIFT)
            .map(|ids| {
                let input = &self.inputs()[(ids[0] >> FILE_SHIFT) as usize];
                let local: Vec<u64> = ids.iter().map(|id| id & ((1 << FILE_SHIFT) - 1)).collect();
                let source = self
                    .only
                    .get()
                    .cloned()
                    .map_or_else(|| open(input, &self.reading), Ok)?;
                source.fetch(&local, paths)
            });
        Ok(Column::concat(&parts.collect::<Result<Vec<_>>>()?))
    }
}

/// The documents of a file that needs no survey.
fn open(input: &Input, reading: &Arc<Reading>) -> Result<Arc<dyn Source>> {
    match detect::open(input, reading)? {
        Detected::Source(source) => Ok(with_partition(source, input, reading)),
        Detected::Csv(_) => Err(surveyed::changed(input)),
    }
}

fn with_partition(source: Arc<dyn Source>, input: &Input, reading: &Reading) -> Arc<dyn Source> {
    if input.partition.is_empty() {
        return source;
    }
    Arc::new(Partitioned::new(source, &input.partition, reading))
}

/// Each file must be opened to learn whether it can fetch, which past this many costs more than it saves.
const MAX_FETCHED_FILES: usize = 256;

fn in_file(mut batch: Batch, file: i64) -> Batch {
    for (_, ids) in batch
        .metadata
        .iter_mut()
        .filter(|(variable, _)| file > 0 && *variable == Variable::ROW_ID)
    {
        if let Column::Long(local) = ids {
            *local = local.unary(|id| file << FILE_SHIFT | id);
        }
    }
    batch
}
