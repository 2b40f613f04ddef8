//! What the rows of a column chunk will take, found without building them. A footer has only totals, and a few long
//! rows may lie among millions of short ones.
//!
//! For most leaves the headers of the pages tell enough. They do not say where a list ends, or how far a dictionary
//! or shared prefixes expand the values, so such leaves have their levels and their lengths decoded.

use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use aggrow_column::masks;
use bytes::Bytes;
use parquet::basic::{Encoding, Type as Physical};
use parquet::column::page::{Page, PageReader};
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;

use super::hybrid::{Hybrid, varint, word_at};
use super::page::DataPage;
use super::values::text_at;
use crate::input::file::{Blob, guarded};
use crate::parquet::FORMAT;
use crate::parquet::checksums::take_i32;

/// How many levels are decoded at a time.
const BLOCK: usize = 1024;

/// The two numbers at the start of a page's header take at most this much.
const HEADER_START_BYTES: u64 = 12;

pub struct PageSize {
    pub is_dictionary: bool,
    pub entries: u64,
    /// Once it is decompressed.
    pub bytes: u64,
}

/// Some rows in a row, and what they take together.
#[derive(Clone, Copy, Default)]
pub struct Stretch {
    pub rows: u64,
    pub bytes: u64,
}

/// The library tells neither a page's size nor its place before it has read the page. This notes the place.
struct HeaderFinder {
    blob: Blob,
    last_start: AtomicU64,
}

impl Length for HeaderFinder {
    fn len(&self) -> u64 {
        self.blob.len()
    }
}

impl ChunkReader for HeaderFinder {
    type T = <Blob as ChunkReader>::T;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        self.last_start.store(start, Relaxed);
        self.blob.get_read(start)
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        self.blob.get_bytes(start, length)
    }
}

/// The chunk's pages, by their headers. `None` if one is damaged, which decoding will report in its place.
pub fn pages(blob: &Blob, chunk: &ColumnChunkMetaData) -> Option<Vec<PageSize>> {
    let finder = Arc::new(HeaderFinder {
        blob: blob.clone(),
        last_start: AtomicU64::new(0),
    });
    let open = || SerializedPageReader::new(finder.clone(), chunk, 0, None);
    let mut reader = guarded(FORMAT, open).ok()?;
    let mut pages = Vec::new();
    let mut start = Vec::new();
    while let Some(page) = guarded(FORMAT, || reader.peek_next_page()).ok()? {
        start.clear();
        let header = blob.reader(finder.last_start.load(Relaxed));
        header
            .take(HEADER_START_BYTES)
            .read_to_end(&mut start)
            .ok()?;
        let mut rest = &start[..];
        let _kind = take_i32(&mut rest)?;
        pages.push(PageSize {
            is_dictionary: page.is_dict,
            entries: u32::try_from(page.num_levels.unwrap_or(0)).ok()?.into(),
            bytes: take_i32(&mut rest)?.try_into().ok()?,
        });
        guarded(FORMAT, || reader.skip_next_page()).ok()?;
    }
    Some(pages)
}

/// The levels of a page with more entries are read in blocks.
const MAX_LEVELS_AT_ONCE: usize = 1 << 20;

/// Measures each row of a leaf.
pub struct RowMeter {
    /// What an entry takes besides the bytes of a string.
    pub entry_bytes: u64,
    /// Whether each use of a dictionary's entry becomes a copy.
    pub copies_entries: bool,
    /// Rows are joined in stretches of at most this many bytes.
    pub stretch_bytes: u64,
}

/// The lengths of a page's strings.
enum Lengths {
    /// They stay in the page, so only their mean counts.
    Even(u64),
    Coded(Hybrid),
    /// Each takes some bytes from the one before, and has a mean number of its own.
    Prefixed(std::vec::IntoIter<u32>, u64),
}

impl Lengths {
    fn read(&mut self, dictionary: &[u32], lengths: &mut [u32]) -> Option<()> {
        match self {
            Lengths::Even(mean) => lengths.fill(*mean as u32),
            Lengths::Coded(codes) => {
                codes.read(lengths)?;
                for code in lengths {
                    *code = *dictionary.get(*code as usize)?;
                }
            }
            Lengths::Prefixed(prefixes, mean) => {
                for length in lengths {
                    *length = prefixes.next()?.saturating_add(*mean as u32);
                }
            }
        }
        Some(())
    }
}

impl RowMeter {
    /// `None` if a page is damaged, which decoding will report in its place.
    pub fn stretches(&self, blob: &Blob, chunk: &ColumnChunkMetaData) -> Option<Vec<Stretch>> {
        let column = chunk.column_descr();
        let max_definition = u8::try_from(column.max_def_level()).ok()?;
        let max_repetition = u8::try_from(column.max_rep_level()).ok()?;
        let has_strings = column.physical_type() == Physical::BYTE_ARRAY;
        let open = || SerializedPageReader::new(Arc::new(blob.clone()), chunk, 0, None);
        let mut reader = guarded(FORMAT, open).ok()?;
        let mut dictionary = Vec::new();
        let mut rows = Joiner::new(self.stretch_bytes);
        let mut repetitions = [0; BLOCK];
        let mut definitions = [0; BLOCK];
        let mut lengths = [0; BLOCK];
        while let Some(page) = guarded(FORMAT, || reader.get_next_page()).ok()? {
            let entries = page.num_values() as usize;
            let encoding = page.encoding();
            if let Page::DictionaryPage { buf, .. } = &page {
                if has_strings && self.copies_entries {
                    dictionary = plain_lengths(buf, entries)?;
                }
                continue;
            }
            let mut page = DataPage::of(page, [max_definition, max_repetition], Some)?;
            if let Some(levels) = page
                .repetitions
                .take_if(|_| !has_strings && entries <= MAX_LEVELS_AT_ONCE)
            {
                self.add_lists(&levels.levels(entries, None)?, &mut rows);
                continue;
            }
            let mut strings = match has_strings {
                true => self.lengths(&page.values, encoding, entries)?,
                false => Lengths::Even(0),
            };
            for done in (0..entries).step_by(BLOCK) {
                let count = BLOCK.min(entries - done);
                if let Some(levels) = &mut page.repetitions {
                    levels.read(&mut repetitions[..count])?;
                }
                if let Some(levels) = &mut page.definitions {
                    levels.read(&mut definitions[..count])?;
                }
                let is_value = |level: u32| level == u32::from(max_definition);
                let values = definitions[..count].iter().filter(|&&own| is_value(own));
                strings.read(&dictionary, &mut lengths[..values.count()])?;
                let mut value = 0;
                for (&repetition, &definition) in repetitions[..count].iter().zip(&definitions) {
                    if repetition == 0 {
                        rows.start_row();
                    }
                    rows.row.bytes += self.entry_bytes;
                    if is_value(definition) {
                        rows.row.bytes += u64::from(lengths[value]);
                        value += 1;
                    }
                }
            }
        }
        Some(rows.finish())
    }

    /// Entries of one size are counted a row at a time.
    fn add_lists(&self, repetitions: &[u8], rows: &mut Joiner) {
        let mut counted = 0;
        for start in masks::of(repetitions, |level| level == 0).set_indices() {
            rows.row.bytes += (start - counted) as u64 * self.entry_bytes;
            rows.start_row();
            counted = start;
        }
        rows.row.bytes += (repetitions.len() - counted) as u64 * self.entry_bytes;
    }

    fn lengths(&self, values: &Bytes, encoding: Encoding, entries: usize) -> Option<Lengths> {
        let mean = values.len().div_ceil(entries.max(1)) as u64;
        Some(match (encoding, values.first()) {
            (Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY, Some(&width))
                if self.copies_entries =>
            {
                Lengths::Coded(Hybrid::new(values.slice(1..), width.into())?)
            }
            (Encoding::DELTA_BYTE_ARRAY, Some(_)) => {
                Lengths::Prefixed(delta_numbers(values, entries)?.into_iter(), mean)
            }
            _ => Lengths::Even(mean),
        })
    }
}

/// Joins rows into stretches. A long row gets one of its own, so that its neighbours do not hide it.
struct Joiner {
    max_bytes: u64,
    closed: Vec<Stretch>,
    open: Stretch,
    /// The row that is being measured, if one has started.
    row: Stretch,
}

impl Joiner {
    fn new(max_bytes: u64) -> Joiner {
        Joiner {
            max_bytes,
            closed: Vec::new(),
            open: Stretch::default(),
            row: Stretch::default(),
        }
    }

    #[inline]
    fn start_row(&mut self) {
        if self.open.bytes + self.row.bytes > self.max_bytes {
            self.closed.push(std::mem::take(&mut self.open));
        }
        self.open.rows += self.row.rows;
        self.open.bytes += self.row.bytes;
        self.row = Stretch { rows: 1, bytes: 0 };
    }

    fn finish(mut self) -> Vec<Stretch> {
        self.start_row();
        self.closed.push(self.open);
        self.closed
    }
}

fn plain_lengths(page: &[u8], count: usize) -> Option<Vec<u32>> {
    let mut at = 0;
    let length = |_| {
        let length = text_at(page, at)?.len();
        at += 4 + length;
        Some(length as u32)
    };
    (0..count).map(length).collect()
}

/// The numbers that the bytes start with in the encoding `DELTA_BINARY_PACKED`, if there are at most `most`.
///
/// ```text
/// header   numbers in a block | miniblocks in a block | count | first number
/// block    least step | the bit width of each miniblock | each miniblock's steps above the least, packed
/// ```
fn delta_numbers(bytes: &[u8], most: usize) -> Option<Vec<u32>> {
    let signed = |zigzag: usize| (zigzag >> 1) as u32 ^ (zigzag as u32 & 1).wrapping_neg();
    let mut at = 0;
    let block = varint(bytes, &mut at)?;
    let miniblocks = varint(bytes, &mut at)?;
    let miniblock = block.checked_div(miniblocks).filter(|&len| len > 0)?;
    let count = varint(bytes, &mut at).filter(|&count| count <= most)?;
    let mut number = signed(varint(bytes, &mut at)?);
    let mut numbers = vec![number];
    while numbers.len() < count {
        let least = signed(varint(bytes, &mut at)?);
        let widths = bytes.get(at..)?.get(..miniblocks)?;
        at += miniblocks;
        for width in widths.iter().map(|&width| usize::from(width)) {
            for index in 0..miniblock.min(count - numbers.len()) {
                let bit = index * width;
                let packed = bytes.get(at + bit / 8..).filter(|_| width <= 32)?;
                let step = word_at(packed, 0) >> (bit % 8) & !(u64::MAX << width);
                number = number.wrapping_add(least).wrapping_add(step as u32);
                numbers.push(number);
            }
            at = at.checked_add(miniblock.checked_mul(width)? / 8)?;
        }
    }
    Some(numbers)
}
