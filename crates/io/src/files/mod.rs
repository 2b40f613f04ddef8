//! Several files, read in order as one collection.

mod partitioned;
mod remembered;
mod surveyed;

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use aggrow_column::{Column, IdIndex, MemoryConsumer, Morsel, Morsels, ScanRequest, Source};
use aggrow_value::{PathSet, Result};
use partitioned::Partitioned;
use rayon::prelude::*;
use surveyed::Surveyed;
pub use surveyed::tallies;

use crate::csv::{Bounds, Tallies};
use crate::input::Input;
use crate::input::detect::Detected;
use crate::input::file::Content;
use crate::s3::ahead;
use crate::{Reading, input::detect};

/// A row id is a file's number above that file's own row id.
const FILE_SHIFT: u32 = 44;

/// How many objects are started before the scan reaches them.
const OBJECTS_AHEAD: usize = 16;
/// A started object holds up to a megabyte, so fewer are started where batches are small.
const BATCH_BYTES_PER_OBJECT: usize = 128 << 10;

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
    /// Those of the scan, for the survey that a later fetch needs.
    check: OnceLock<Arc<dyn Fn() -> Result<()> + Send + Sync>>,
    memory: OnceLock<MemoryConsumer>,
    /// That of the last fetch, with its paths. Documents are fetched a few at a time, and CSV is surveyed only once.
    fetching: Mutex<Option<(PathSet, Arc<Opener>)>>,
}

impl Files {
    pub fn new(inputs: Vec<Input>, tallies: Option<Arc<Tallies>>, reading: Arc<Reading>) -> Files {
        Files {
            inputs,
            reading,
            tallies,
            only: OnceLock::new(),
            started: OnceLock::new(),
            check: OnceLock::new(),
            memory: OnceLock::new(),
            fetching: Mutex::default(),
        }
    }

    fn inputs(&self) -> &[Input] {
        self.started.get().unwrap_or(&self.inputs)
    }

    fn opener(&self, paths: &PathSet, bounds: Bounds<'_>) -> Result<Opener> {
        let reading = self.reading.clone();
        let only = self.only.get().cloned();
        let unopened = if only.is_some() {
            &[]
        } else {
            &self.inputs[..]
        };
        let surveyed = Surveyed::new(unopened, self.tallies.as_ref(), paths, &reading, bounds)?;
        Ok(Opener {
            only,
            surveyed,
            reading,
        })
    }

    fn fetching_opener(&self, paths: &PathSet) -> Result<Arc<Opener>> {
        let last = || self.fetching.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, opener)) = last().as_ref().filter(|(own, _)| own == paths) {
            return Ok(opener.clone());
        }
        let bounds = Bounds {
            is_parallel: true,
            check: &**self.check.get().expect("row ids come from a scan"),
            memory: self.memory.get().expect("row ids come from a scan"),
        };
        let opener = Arc::new(self.opener(paths, bounds)?);
        *last() = Some((paths.clone(), opener.clone()));
        Ok(opener)
    }
}

impl Source for Files {
    fn scan(&self, request: Arc<ScanRequest>) -> Morsels {
        let bounds = Bounds {
            is_parallel: true,
            check: &**self.check.get_or_init(|| request.check.clone()),
            memory: self.memory.get_or_init(|| request.memory.clone()),
        };
        let opener = match self.opener(&request.all_paths(), bounds) {
            Ok(opener) => opener,
            Err(error) => return Box::new(std::iter::once(Morsel::failed(0, error))),
        };
        let own = self.reading.clone();
        let inputs = self
            .inputs()
            .iter()
            .map(|input| input.counted_in(&request.memory));
        let files = (0..).zip(inputs.collect::<Vec<_>>());
        let mut files = ahead(
            files.map(move |(file, input)| (file, input.start(&own))),
            OBJECTS_AHEAD.min(
                request
                    .memory
                    .batch_bytes()
                    .div_ceil(BATCH_BYTES_PER_OBJECT),
            ),
        );
        let mut current: Morsels = Box::new(std::iter::empty());
        let mut file = 0;
        let mut earlier = 0;
        let mut total = 0;
        Box::new(std::iter::from_fn(move || {
            loop {
                if let Some(Morsel { number, batches }) = current.next() {
                    total += 1;
                    let batches =
                        batches.map(move |batch| Ok(batch?.with_row_ids_from(file << FILE_SHIFT)));
                    return Some(Morsel::new((earlier + number) as usize, batches));
                }
                let input: Input;
                (file, input) = files.next()?;
                earlier = total;
                // Files whose footers rule out all their rows give no morsel at which a stop would be noticed.
                current = match (request.check)().and_then(|()| opener.open(&input)) {
                    Ok(source) => source.scan(request.clone()),
                    Err(error) => Box::new(std::iter::once(Morsel::failed(0, error))),
                };
            }
        }))
    }

    fn bytes(&self) -> Option<u64> {
        let sizes = self
            .inputs
            .iter()
            .map(|input| (!input.is_pipe()).then(|| input.len()));
        sizes.sum()
    }

    fn reads_paths_apart(&self) -> bool {
        let is_local_parquet = |input: &Input| {
            let is_file = !input.is_remote() && !input.is_pipe() && input.container.is_none();
            is_file && input.ending() == "parquet"
        };
        self.inputs.iter().all(is_local_parquet)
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
        let reading = match inputs.len() {
            1 => self.reading.clone(),
            _ => Arc::new(self.reading.unnoted()),
        };
        let can_fetch =
            |input: &Input| match (!input.is_pipe()).then(|| detect::open(input, &reading)) {
                Some(Ok(Detected::Source(source))) if source.can_fetch() => {
                    if inputs.len() == 1 {
                        self.only.get_or_init(|| source);
                    }
                    true
                }
                Some(Ok(Detected::Csv(opened))) => {
                    matches!(opened.content, Content::Seekable(_)) && !input.is_remote()
                }
                _ => false,
            };
        inputs.iter().all(can_fetch)
    }

    fn fetch(&self, row_ids: &[u64], paths: &PathSet) -> Result<Column> {
        let opener = self.fetching_opener(paths)?;
        let parts = row_ids
            .par_chunk_by(|a, b| a >> FILE_SHIFT == b >> FILE_SHIFT)
            .map(|ids| {
                let input = &self.inputs()[(ids[0] >> FILE_SHIFT) as usize];
                let local: Vec<u64> = ids.iter().map(|id| id & ((1 << FILE_SHIFT) - 1)).collect();
                opener.open(input)?.fetch(&local, paths)
            });
        Ok(Column::concat(&parts.collect::<Result<Vec<_>>>()?))
    }

    fn remembered_count(&self, request: ScanRequest) -> Result<Option<u64>> {
        let Some(cache) = &self.reading.cache else {
            return Ok(None);
        };
        let count = cache.get_or_make(&self.inputs, || remembered::count(self, request));
        // Of several errors, the query's own scan reports the first.
        Ok(count.ok().flatten().map(|count| count.0))
    }

    fn id_index(&self, request: ScanRequest) -> Result<Option<Arc<IdIndex>>> {
        let Some(cache) = &self.reading.cache else {
            return Ok(None);
        };
        // A columnar file has statistics, and a table would be surveyed for each fetch.
        let has_rows = |input: &Input| {
            let is_archive = input.collection.is_some() && input.database.is_some();
            is_archive || ["bson", "json", "jsonl", "ndjson"].contains(&&*input.ending())
        };
        if !self.inputs.iter().all(has_rows) || !self.can_fetch() {
            return Ok(None);
        }
        self.check.get_or_init(|| request.check.clone());
        self.memory.get_or_init(|| request.memory.clone());
        let make = || remembered::index(self, request, cache.room());
        let indexed = cache.get_or_make(&self.inputs, make)?;
        Ok(indexed.and_then(|indexed| indexed.0.clone()))
    }
}

/// Opens the files of one scan or fetch.
struct Opener {
    /// The only file, if it is open already.
    only: Option<Arc<dyn Source>>,
    surveyed: Surveyed,
    reading: Arc<Reading>,
}

impl Opener {
    /// A file's documents, with the fields of its partition.
    fn open(&self, input: &Input) -> Result<Arc<dyn Source>> {
        let source = match &self.only {
            Some(only) => only.clone(),
            None => self.surveyed.open(input)?,
        };
        if input.partition.is_empty() {
            return Ok(source);
        }
        Ok(Arc::new(Partitioned::new(
            source,
            &input.partition,
            &self.reading,
        )))
    }
}

/// Each file must be opened to learn whether it can fetch, which past this many costs more than it saves.
const MAX_FETCHED_FILES: usize = 256;
