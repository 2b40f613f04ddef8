//! Foreign rows that do not fit in memory, for a join that must answer each batch as it comes: a `$lookup` inside another,
//! a step of a graph search, or a join whose keys have too many rows to copy for each batch.
//!
//! ```text
//! in memory   the first hash of each page
//! on disk     pages of entries (hash, location), by hash and then by location
//! on disk     the rows as BSON, in their order
//! ```
//!
//! Finding a key reads a page or two, and fetching a row reads only that row. The table compares hashes and not keys, so
//! its rows are only candidates: the caller indexes those that it has fetched, and joins with them in the usual way.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use aggrow_column::{Batch, Builder, Column, Objects, Reservation, Threshold};
use aggrow_value::{Name, Result, Variable};

use super::byte_file::ByteFile;
use super::hash_order::{HashSorter, KeyHasher, longs};
use super::keys::JoinKeys;
use super::sizes::Volume;
use crate::runtime::context::TaskContext;

/// Larger pages take less memory, and longer to read.
const PAGE_ENTRIES: Threshold = Threshold::new(64, 4);

/// Rows that are closer than this are read together, since a read costs about as much as copying that many bytes.
const MAX_GAP: u64 = 4 << 10;

/// The most that is read together.
const MAX_READ: u64 = 256 << 10;

/// The hash of the rows that go with whatever is sought. A key that has it too only finds more candidates.
const WILDCARD: i64 = 0;

/// Where a row is. Locations are in the order of the rows.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Location {
    offset: u64,
    pub len: u64,
}

#[derive(Clone, Copy)]
struct Entry {
    hash: i64,
    location: Location,
    /// The lengths of the rows of all earlier entries.
    bytes_before: u64,
}

type EncodedEntry = [u64; 4];

impl Entry {
    fn encode(self) -> EncodedEntry {
        let Location { offset, len } = self.location;
        [self.hash.cast_unsigned(), offset, len, self.bytes_before]
    }

    fn decode([hash, offset, len, bytes_before]: EncodedEntry) -> Entry {
        Entry {
            hash: hash.cast_signed(),
            location: Location { offset, len },
            bytes_before,
        }
    }
}

/// The entries of one hash.
#[derive(Clone, Copy, Default)]
pub struct Run {
    start: usize,
    /// Most runs have no other, and so need no second look at their page.
    first: Location,
    pub volume: Volume,
}

pub struct DiskTable {
    hasher: KeyHasher,
    /// Each is a document, and then an object of its metadata if it has any.
    rows: ByteFile,
    metadata: Vec<Variable>,
    entries: ByteFile,
    entry_count: usize,
    first_hashes: Vec<i64>,
    has_wildcards: bool,
    /// The largest row, if it alone fills a batch. It is read once, or else each thread would have copies of it, and make
    /// them again for each batch.
    giant: Option<Location>,
    loaded_giant: Mutex<LoadedRow>,
    reservation: Reservation,
}

struct LoadedRow {
    row: Option<Batch>,
    reservation: Reservation,
}

pub struct DiskTableWriter {
    table: DiskTable,
    sorter: HashSorter,
    /// A longer row is the new giant.
    giant_bytes: usize,
}

fn metadata_name(Variable(number): Variable) -> Name {
    number.to_string().into()
}

impl DiskTableWriter {
    pub fn new(context: &TaskContext) -> Result<DiskTableWriter> {
        Ok(DiskTableWriter {
            table: DiskTable {
                hasher: KeyHasher::new(&context.collation),
                rows: ByteFile::new(context)?,
                metadata: Vec::new(),
                entries: ByteFile::new(context)?,
                entry_count: 0,
                first_hashes: Vec::new(),
                has_wildcards: false,
                giant: None,
                loaded_giant: Mutex::new(LoadedRow {
                    row: None,
                    reservation: context.reserve(),
                }),
                reservation: context.reserve(),
            },
            sorter: HashSorter::new(context),
            giant_bytes: context.memory().batch_bytes(),
        })
    }

    /// The `wildcards` among the rows go with whatever is sought.
    pub fn push(&mut self, rows: &Batch, keys: &JoinKeys, wildcards: &[u32]) -> Result<()> {
        let locations = self.write_rows(rows)?;
        let hashes = self.table.hasher.hashes(&keys.parts);
        self.sorter.push(hashes, locations.take(&keys.rows))?;
        self.table.has_wildcards |= !wildcards.is_empty();
        let of_wildcards = locations.take(&wildcards.to_vec().into());
        self.sorter
            .push(vec![WILDCARD; wildcards.len()], of_wildcards)
    }

    /// Gives their locations.
    fn write_rows(&mut self, rows: &Batch) -> Result<Column> {
        let table = &mut self.table;
        let mut fields = Vec::new();
        for (variable, values) in &rows.metadata {
            fields.push((metadata_name(*variable), values.clone()));
            if !table.metadata.contains(variable) {
                table.metadata.push(*variable);
            }
        }
        let metadata = Column::from(Objects::uniform(rows.len(), fields));
        let mut offsets = Vec::with_capacity(rows.len());
        let mut lengths = Vec::with_capacity(rows.len());
        let mut bytes = Vec::new();
        for row in 0..rows.len() {
            bytes.clear();
            rows.documents.write_bson(row, &mut bytes);
            if !rows.metadata.is_empty() {
                metadata.write_bson(row, &mut bytes);
            }
            if bytes.len() > self.giant_bytes {
                self.giant_bytes = bytes.len();
                table.giant = Some(Location {
                    offset: table.rows.len(),
                    len: bytes.len() as u64,
                });
            }
            offsets.push(table.rows.len() as i64);
            lengths.push(bytes.len() as i64);
            table.rows.append(&bytes)?;
        }
        let fields = vec![
            ("offset".into(), Column::Long(offsets.into())),
            ("len".into(), Column::Long(lengths.into())),
        ];
        Ok(Objects::uniform(rows.len(), fields).into())
    }

    pub fn finish(self) -> Result<Arc<DiskTable>> {
        let mut table = self.table;
        let mut bytes_before = 0;
        let mut previous = None;
        for sorted in self.sorter.finish()? {
            let sorted = sorted?;
            let offsets = longs(&sorted.values, "offset");
            let lengths = longs(&sorted.values, "len");
            for (row, &hash) in sorted.hashes.iter().enumerate() {
                let location = Location {
                    offset: offsets[row] as u64,
                    len: lengths[row] as u64,
                };
                if previous.replace((hash, location)) == Some((hash, location)) {
                    continue;
                }
                if table.entry_count.is_multiple_of(PAGE_ENTRIES.get()) {
                    table.first_hashes.push(hash);
                }
                let entry = Entry {
                    hash,
                    location,
                    bytes_before,
                };
                table
                    .entries
                    .append(bytemuck::cast_slice(&entry.encode()))?;
                table.entry_count += 1;
                bytes_before += location.len;
            }
            table.reservation.set(size_of_val(&table.first_hashes[..]));
        }
        table.rows.close()?;
        table.entries.close()?;
        Ok(Arc::new(table))
    }
}

/// Reads entries, and keeps the last page.
struct PageReader<'a> {
    table: &'a DiskTable,
    number: Option<usize>,
    page: Vec<EncodedEntry>,
}

impl PageReader<'_> {
    fn page(&mut self, number: usize) -> Result<&[EncodedEntry]> {
        if self.number != Some(number) {
            let start = number * PAGE_ENTRIES.get();
            let end = self.table.entry_count.min(start + PAGE_ENTRIES.get());
            self.table.read_entries(start..end, &mut self.page)?;
            self.number = Some(number);
        }
        Ok(&self.page)
    }

    fn entry(&mut self, index: usize) -> Result<Entry> {
        let page = self.page(index / PAGE_ENTRIES.get())?;
        Ok(Entry::decode(page[index % PAGE_ENTRIES.get()]))
    }

    /// How many entries have a hash that `is_before` accepts.
    fn partition_point(&mut self, is_before: impl Fn(i64) -> bool) -> Result<usize> {
        let first_hashes = &self.table.first_hashes;
        let pages = first_hashes.partition_point(|&hash| is_before(hash));
        let Some(number) = pages.checked_sub(1) else {
            return Ok(0);
        };
        let page = self.page(number)?;
        let within = page.partition_point(|&entry| is_before(Entry::decode(entry).hash));
        Ok(number * PAGE_ENTRIES.get() + within)
    }

    fn run(&mut self, sought: i64) -> Result<Run> {
        let start = self.partition_point(|hash| hash < sought)?;
        let end = self.partition_point(|hash| hash <= sought)?;
        if start == end {
            return Ok(Run::default());
        }
        let last = self.entry(end - 1)?;
        let first = self.entry(start)?;
        Ok(Run {
            start,
            first: first.location,
            volume: Volume {
                rows: end - start,
                bytes: (last.bytes_before + last.location.len - first.bytes_before) as usize,
            },
        })
    }
}

impl DiskTable {
    pub fn hashes(&self, keys: &JoinKeys) -> Vec<i64> {
        self.hasher.hashes(&keys.parts)
    }

    /// What every search must look for besides its keys.
    pub fn wildcard(&self) -> Option<i64> {
        self.has_wildcards.then_some(WILDCARD)
    }

    fn read_entries(&self, range: Range<usize>, entries: &mut Vec<EncodedEntry>) -> Result<()> {
        entries.resize(range.len(), EncodedEntry::default());
        let offset = range.start as u64 * size_of::<EncodedEntry>() as u64;
        self.entries.read(bytemuck::cast_slice_mut(entries), offset)
    }

    /// The run of each hash. They are looked up in their order, so that no page is read for two of them.
    pub fn find(&self, hashes: &[i64]) -> Result<Vec<Run>> {
        let mut order = Vec::from_iter(0..hashes.len());
        order.sort_unstable_by_key(|&index| hashes[index]);
        let mut reader = PageReader {
            table: self,
            number: None,
            page: Vec::new(),
        };
        let mut runs = vec![Run::default(); hashes.len()];
        for equal in order.chunk_by(|&a, &b| hashes[a] == hashes[b]) {
            let run = reader.run(hashes[equal[0]])?;
            equal.iter().for_each(|&index| runs[index] = run);
        }
        Ok(runs)
    }

    /// The rows of any of those runs, rising and each once.
    pub fn locations(self: &Arc<Self>, mut runs: Vec<Run>) -> Locations {
        runs.retain(|run| run.volume.rows > 0);
        runs.sort_unstable_by_key(|run| run.start);
        runs.dedup_by_key(|run| run.start);
        let cursor = |run: &Run| Cursor {
            unread: run.start + 1..run.start + run.volume.rows,
            read: Vec::new(),
        };
        let head = |(number, run): (usize, &Run)| Reverse((run.first, number));
        Locations {
            table: self.clone(),
            cursors: runs.iter().map(cursor).collect(),
            heads: runs.iter().enumerate().map(head).collect(),
            previous: None,
        }
    }

    /// The rows at rising locations.
    pub fn fetch(&self, locations: &[Location]) -> Result<Batch> {
        let Some(Ok(at)) = self.giant.map(|giant| locations.binary_search(&giant)) else {
            return self.read_rows(locations);
        };
        let parts = [
            self.read_rows(&locations[..at])?,
            self.load_giant(locations[at])?,
            self.read_rows(&locations[at + 1..])?,
        ];
        Ok(Batch::concat(
            parts.into_iter().filter(|part| !part.is_empty()),
        ))
    }

    fn load_giant(&self, location: Location) -> Result<Batch> {
        let mut loaded = self
            .loaded_giant
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if let Some(row) = &loaded.row {
            return Ok(row.clone());
        }
        let row = self.read_rows(&[location])?;
        loaded.reservation.set(row.bytes());
        Ok(loaded.row.insert(row).clone())
    }

    fn read_rows(&self, mut locations: &[Location]) -> Result<Batch> {
        let mut documents = Builder::default();
        let mut metadata = Builder::default();
        let mut bytes = Vec::new();
        while let [first, ..] = locations {
            let is_near = |pair: &&[Location]| {
                pair[1].offset - (pair[0].offset + pair[0].len) <= MAX_GAP
                    && pair[1].offset + pair[1].len - first.offset <= MAX_READ
            };
            let count = 1 + locations.windows(2).take_while(is_near).count();
            let (near, later) = locations.split_at(count);
            let last = near[count - 1];
            bytes.resize((last.offset + last.len - first.offset) as usize, 0);
            self.rows.read(&mut bytes, first.offset)?;
            for location in near {
                let row = &bytes[(location.offset - first.offset) as usize..];
                let document_len = row.first_chunk().copied().map_or(0, u32::from_le_bytes);
                let (document, rest) = row[..location.len as usize].split_at(document_len as usize);
                documents.push_document(|out| out.extend_from_slice(document));
                if !self.metadata.is_empty() {
                    let object = if rest.is_empty() {
                        &[5, 0, 0, 0, 0]
                    } else {
                        rest
                    };
                    metadata.push_document(|out| out.extend_from_slice(object));
                }
            }
            locations = later;
        }
        let metadata = metadata.finish();
        let column =
            |&variable: &Variable| (variable, metadata.descend(&[metadata_name(variable)]));
        Ok(Batch {
            documents: documents.finish(),
            metadata: self.metadata.iter().map(column).collect(),
        })
    }
}

/// Merges runs, and holds a page of each at most.
pub struct Locations {
    table: Arc<DiskTable>,
    cursors: Vec<Cursor>,
    /// The next location of each run that has any left, with the number of its cursor.
    heads: BinaryHeap<Reverse<(Location, usize)>>,
    previous: Option<Location>,
}

struct Cursor {
    unread: Range<usize>,
    /// The next comes last.
    read: Vec<EncodedEntry>,
}

impl Cursor {
    fn next(&mut self, table: &DiskTable) -> Result<Option<Location>> {
        if self.read.is_empty() && !self.unread.is_empty() {
            let end = self.unread.end.min(self.unread.start + PAGE_ENTRIES.get());
            table.read_entries(self.unread.start..end, &mut self.read)?;
            self.read.reverse();
            self.unread.start = end;
        }
        Ok(self.read.pop().map(|entry| Entry::decode(entry).location))
    }
}

impl Locations {
    /// The next ones, until their rows take that many bytes. There are none only at the end.
    pub fn next_within(&mut self, max_bytes: usize) -> Result<Vec<Location>> {
        let mut locations = Vec::new();
        let mut bytes = 0;
        while bytes < max_bytes
            && let Some(Reverse((location, number))) = self.heads.pop()
        {
            if let Some(next) = self.cursors[number].next(&self.table)? {
                self.heads.push(Reverse((next, number)));
            }
            if self.previous.replace(location) != Some(location) {
                bytes += size_of::<Location>() + location.len as usize;
                locations.push(location);
            }
        }
        Ok(locations)
    }
}
