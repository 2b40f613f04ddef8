//! Divides a row group into batches by their bytes, and tells whether a page of each needed leaf fits in memory at once.
//!
//! If the footer shows that the whole group fits a thread's share of the memory, no skew can do harm, and its totals
//! decide. Otherwise the leaves are [measured](super::decode::sizes) first.
//!
//! ```text
//! bytes for each row   leaf a   ▁▁▁▁▁▁▁▁▁▁▁▁▁▁▁▁▁▁▁▁▁▁▁▁
//!                      leaf b   ▁▁▁▁▁▁▁▁▁▁▁▁▁▁▁▁████▁▁▁▁
//! batches                       [      ][      ][][][  ]
//! ```

use std::ops::Range;

use aggrow_column::{Extension, ScanRequest};
use aggrow_value::Result;
use arrow::datatypes::{DataType, Field, FieldRef};
use parquet::basic::{Encoding, Type as Physical};
use parquet::file::metadata::ColumnChunkMetaData;

use super::decode::sizes::{self, PageSize, RowMeter, Stretch};
use super::decode::{Chunks, in_column};
use super::schema;
use crate::budget::{fits, saturated};

/// What a value takes besides its name and its content, and what a string takes besides its bytes.
const VALUE_OVERHEAD: u64 = 4;
const STRING_OVERHEAD: u64 = 8;

/// The limits of most writers for a page and a dictionary together.
const USUAL_HELD_BYTES: u64 = 2 << 20;

/// Shorter stretches would take more memory than they tell of.
const MIN_STRETCH_BYTES: u64 = 4 << 10;

/// A batch has about this many items of one list. As doubles they then stay in the processor's cache until they are used,
/// which halves the time of a search among embeddings.
const MAX_LIST_ITEMS: u64 = 64 << 10;

/// Where there are many leaves it may have this many for each, since each leaf adds to the cost of a batch.
const LIST_ITEMS_PER_LEAF: u64 = 4 << 10;

/// What reading one leaf takes.
#[derive(Clone, Copy, Default)]
pub struct Holding {
    /// The most that a leaf holds between two batches: a page, its levels and a dictionary.
    pub bytes: u64,
    /// Whether its levels come to more than the limit allows. It is then left to the library, which decodes them as it goes.
    pub has_long_levels: bool,
}

pub struct Pace {
    /// In order, up to the last row.
    segments: Vec<Segment>,
    max_rows: usize,
    max_bytes: f64,
    /// Every batch starts at a multiple of this, since the library reads a fixed number of rows at a time.
    pub step: usize,
    /// For each leaf of the file.
    pub holdings: Vec<Holding>,
    /// Whether the leaves hold too much to be read side by side.
    pub is_staged: bool,
}

/// Rows of about one size.
struct Segment {
    end: usize,
    row_bytes: f64,
}

/// From this row on, each takes so much more.
struct Change {
    row: usize,
    row_bytes: f64,
}

struct Leaf<'a> {
    number: usize,
    field: &'a str,
    chunk: &'a ColumnChunkMetaData,
    /// Whether its strings are copied on their way into a column, and not shared with their dictionary.
    copies_strings: bool,
    pages: Option<Vec<PageSize>>,
}

/// What one entry of a leaf takes once it is written out, but for the bytes of a string.
pub fn entry_bytes(chunk: &ColumnChunkMetaData) -> u64 {
    let column = chunk.column_descr();
    let content = match column.physical_type() {
        Physical::BYTE_ARRAY => STRING_OVERHEAD,
        Physical::FIXED_LEN_BYTE_ARRAY => column.type_length().max(16) as u64,
        _ => 8,
    };
    VALUE_OVERHEAD + column.name().len() as u64 + content
}

/// For each leaf of a field, whether its strings are copied. Only plain text outside maps and variants is not.
fn note_copies(field: &Field, is_copied: bool, leaves: &mut Vec<bool>) {
    let data_type = field.data_type();
    let is_copied =
        is_copied || matches!(data_type, DataType::Map(..)) || Extension::of(field).is_some();
    match data_type {
        DataType::Struct(fields) => {
            for field in fields {
                note_copies(field, is_copied, leaves);
            }
        }
        _ if let Some(item) = schema::item(data_type) => note_copies(item, is_copied, leaves),
        _ => leaves.push(is_copied || !schema::is_text(data_type)),
    }
}

impl Leaf<'_> {
    fn entries(&self) -> u64 {
        self.chunk.num_values().max(0) as u64
    }

    fn stored_bytes(&self) -> u64 {
        self.chunk.uncompressed_size().max(0) as u64
    }

    fn has_strings(&self) -> bool {
        self.chunk.column_type() == Physical::BYTE_ARRAY
    }

    fn is_repeated(&self) -> bool {
        self.chunk.column_descr().max_rep_level() > 0
    }

    /// How many bytes of levels an entry has.
    fn levels(&self) -> u64 {
        u64::from(self.chunk.column_descr().max_def_level() > 0) + u64::from(self.is_repeated())
    }

    /// Whether its strings may take much more than their pages.
    fn expands(&self) -> bool {
        let expands = |encoding| match encoding {
            Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY => self.copies_strings,
            _ => encoding == Encoding::DELTA_BYTE_ARRAY,
        };
        self.has_strings() && self.chunk.encodings().any(expands)
    }

    /// The bytes of its strings, if the footer tells.
    fn string_bytes(&self) -> Option<u64> {
        match self.has_strings() {
            true if self.expands() => self
                .chunk
                .unencoded_byte_array_data_bytes()?
                .try_into()
                .ok(),
            true => Some(self.stored_bytes()),
            false => Some(0),
        }
    }

    fn decoded_bytes(&self) -> u64 {
        let strings = self.string_bytes().unwrap_or(self.stored_bytes());
        let entries = self.entries().saturating_mul(entry_bytes(self.chunk));
        entries.saturating_add(strings)
    }

    /// The most that it could take at once, if its pages were few or its rows uneven.
    fn worst_bytes(&self) -> u64 {
        if self.has_strings() || self.is_repeated() {
            return self.decoded_bytes().max(self.stored_bytes());
        }
        let levels = self.entries().saturating_mul(self.levels());
        levels.saturating_add(self.stored_bytes())
    }

    /// Fails if a page is too large for the memory limit.
    fn holding(&self, request: &ScanRequest) -> Result<Holding> {
        let Some(pages) = &self.pages else {
            return Ok(Holding {
                bytes: self.stored_bytes().min(USUAL_HELD_BYTES),
                has_long_levels: false,
            });
        };
        let largest = |is_dictionary: bool| {
            let own = pages
                .iter()
                .filter(|own| own.is_dictionary == is_dictionary);
            own.map(|page| page.bytes).max().unwrap_or(0)
        };
        let page = saturated(largest(true).max(largest(false)));
        let what = "a page of Parquet";
        let allowed = request.memory.require(page, "a scan", what);
        allowed.map_err(in_column(self.field))?;
        let entries = pages.iter().map(|page| page.entries).max().unwrap_or(0);
        let levels = entries * self.levels();
        let has_long_levels = !fits(&request.memory, levels);
        Ok(Holding {
            bytes: largest(true) + largest(false) + if has_long_levels { 0 } else { levels },
            has_long_levels,
        })
    }

    /// `None` if its rows are taken to be of one size.
    fn stretches(&self, chunks: &Chunks<'_>, stretch_bytes: u64) -> Option<Vec<Stretch>> {
        let entry_bytes = entry_bytes(self.chunk);
        let is_large = self.pages.is_some();
        if self.string_bytes().is_none() || (is_large && (self.is_repeated() || self.expands())) {
            let meter = RowMeter {
                entry_bytes,
                copies_entries: self.copies_strings,
                stretch_bytes,
            };
            return meter.stretches(&chunks.blob.uncounted(), self.chunk);
        }
        let pages = self.pages.as_ref().filter(|_| self.has_strings())?;
        let stretch = |page: &PageSize| Stretch {
            rows: page.entries,
            bytes: page
                .bytes
                .saturating_add(page.entries.saturating_mul(entry_bytes)),
        };
        let data = pages.iter().filter(|page| !page.is_dictionary);
        Some(data.map(stretch).collect())
    }
}

fn needed_leaves<'a>(chunks: &Chunks<'a>, fields: &'a [FieldRef]) -> Vec<Leaf<'a>> {
    let mut leaves = Vec::new();
    let mut copies = Vec::new();
    for (field, numbers) in chunks.needed(fields, 0) {
        copies.clear();
        note_copies(field, false, &mut copies);
        for (number, &copies_strings) in numbers.zip(&copies) {
            let chunk = chunks.group.columns().get(number);
            if let Some(chunk) = chunk.filter(|_| chunks.needed.leaf_included(number)) {
                leaves.push(Leaf {
                    number,
                    field: field.name(),
                    chunk,
                    copies_strings,
                    pages: None,
                });
            }
        }
    }
    leaves
}

/// Whether a reader can start in the middle of a row group for little more than the headers of the earlier pages. Lists
/// and the library's fields would have to be decoded, and what the footer does not tell would be measured again.
pub fn can_start_anywhere<'a>(
    chunks: &Chunks<'a>,
    fields: &'a [FieldRef],
    request: &ScanRequest,
) -> bool {
    let leaves = needed_leaves(chunks, fields);
    let is_own =
        |(field, leaves): (&FieldRef, Range<usize>)| chunks.decoder(field, leaves.start).is_some();
    !is_large(&leaves, request)
        && leaves
            .iter()
            .all(|leaf| !leaf.is_repeated() && leaf.string_bytes().is_some())
        && chunks.needed(fields, 0).into_iter().all(is_own)
}

fn is_large(leaves: &[Leaf<'_>], request: &ScanRequest) -> bool {
    let worst = leaves.iter().map(Leaf::worst_bytes);
    !fits(&request.memory, worst.fold(0, u64::saturating_add))
}

/// How many of a group's rows have, on average, as many items of its longest lists as a batch should.
fn cached_rows(leaves: &[Leaf<'_>], len: usize) -> usize {
    let most = MAX_LIST_ITEMS.max(LIST_ITEMS_PER_LEAF * leaves.len() as u64);
    let items = leaves.iter().map(Leaf::entries).max().unwrap_or(0);
    saturated(most.saturating_mul(len as u64) / items.max(1))
}

impl Pace {
    /// `fields` are the top-level ones of the file.
    pub fn of<'a>(
        chunks: &Chunks<'a>,
        fields: &'a [FieldRef],
        request: &ScanRequest,
    ) -> Result<Pace> {
        let memory = &request.memory;
        let len = chunks.group.num_rows().max(0) as usize;
        let mut leaves = needed_leaves(chunks, fields);
        let is_large = is_large(&leaves, request);
        let mut holdings = vec![Holding::default(); chunks.group.num_columns()];
        let mut held = 0;
        for leaf in &mut leaves {
            if is_large {
                (request.check)()?;
                leaf.pages = sizes::pages(&chunks.blob.uncounted(), leaf.chunk);
            }
            holdings[leaf.number] = leaf.holding(request)?;
            held += holdings[leaf.number].bytes;
        }
        // Staging costs several times what decoding does, so pages may take twice the share before it starts.
        let is_staged = !fits(memory, held / 2);

        let max_bytes = memory.batch_bytes() as u64;
        let stretch_bytes = (max_bytes / (4 * leaves.len().max(1)) as u64).max(MIN_STRETCH_BYTES);
        let mut even_bytes = 0.0;
        let mut changes = Vec::new();
        for leaf in &mut leaves {
            leaf.copies_strings |= is_staged;
            match leaf.stretches(chunks, stretch_bytes) {
                Some(stretches) => {
                    (request.check)()?;
                    add_changes(&stretches, &mut changes);
                }
                None => even_bytes += leaf.decoded_bytes() as f64 / len.max(1) as f64,
            }
        }
        let segments = segments(even_bytes, changes, len);
        let densest = segments.iter().map(|own| own.row_bytes).fold(1.0, f64::max);
        let max_rows = cached_rows(&leaves, len).clamp(1, request.batch_size);
        let step = ((max_bytes as f64 / densest) as usize).clamp(1, max_rows);
        Ok(Pace {
            segments,
            max_rows,
            max_bytes: max_bytes as f64,
            step,
            holdings,
            is_staged,
        })
    }

    fn len(&self) -> usize {
        self.segments.last().map_or(0, |last| last.end)
    }

    /// The batch that starts at that row, which is 0 or the end of another unless [`can_start_anywhere`] holds.
    pub fn batch_at(&self, start: usize) -> Range<usize> {
        let first = self.segments.partition_point(|own| own.end <= start);
        let mut room = self.max_bytes;
        let mut end = start;
        for segment in &self.segments[first..] {
            let fitting = (room / segment.row_bytes) as usize;
            let rows = fitting.min(segment.end - end);
            room -= rows as f64 * segment.row_bytes;
            end += rows;
            if end < segment.end || end - start >= self.max_rows {
                break;
            }
        }
        let rows = (end - start).min(self.max_rows);
        if start + rows == self.len() {
            return start..self.len();
        }
        let steps = (rows / self.step).max(1);
        start..self.len().min(start + steps * self.step)
    }

    /// That batch and those after it.
    pub fn batches_from(&self, start: usize) -> impl Iterator<Item = Range<usize>> {
        let next = |last: &Range<usize>| (last.end < self.len()).then(|| self.batch_at(last.end));
        std::iter::successors(Some(self.batch_at(start)), next)
    }
}

fn add_changes(stretches: &[Stretch], changes: &mut Vec<Change>) {
    let mut row = 0usize;
    let mut before = 0.0;
    for stretch in stretches.iter().filter(|stretch| stretch.rows > 0) {
        let own = stretch.bytes as f64 / stretch.rows as f64;
        changes.push(Change {
            row,
            row_bytes: own - before,
        });
        before = own;
        row = row.saturating_add(stretch.rows as usize);
    }
}

fn segments(mut row_bytes: f64, mut changes: Vec<Change>, len: usize) -> Vec<Segment> {
    changes.retain(|change| change.row < len);
    changes.sort_unstable_by_key(|change| change.row);
    let segment = |end, row_bytes: f64| Segment {
        end,
        row_bytes: row_bytes.max(1.0),
    };
    let mut segments = Vec::new();
    let mut start = 0;
    for change in changes {
        if change.row > start {
            segments.push(segment(change.row, row_bytes));
            start = change.row;
        }
        row_bytes += change.row_bytes;
    }
    segments.push(segment(len, row_bytes));
    segments
}
