//! The pages of one leaf in one row group. What no wanted row lies in is not read.

use std::ops::Range;
use std::sync::Arc;

use aggrow_column::{ArrowReader, Column, Limit, masks};
use aggrow_value::Result;
use arrow::datatypes::FieldRef;
use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{Page, PageReader};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;

use super::hybrid::Hybrid;
use super::page::DataPage;
use super::values::{self, Values};
use super::{damaged, snappy};
use crate::input::file::{Blob, guarded};
use crate::parquet::{FORMAT, pace};

/// For each entry of a leaf: how much of its path is defined, and at which depth it goes on with a list.
#[derive(Default)]
pub struct Levels {
    pub len: usize,
    /// Empty if every entry is a value.
    pub definitions: Vec<u8>,
    /// Empty if there is no list.
    pub repetitions: Vec<u8>,
}

pub struct Leaf {
    pages: SerializedPageReader<Blob>,
    /// If so, the pages come still compressed.
    is_snappy: bool,
    max_definition: u8,
    max_repetition: u8,
    /// With its number of entries, until a page needs it.
    dictionary: Option<(Bytes, usize)>,
    /// The current page, and how many of its entries have been passed.
    levels: Levels,
    body: Body,
    at: usize,
    /// The next row.
    row: usize,
    values: Box<dyn Values>,
    page_bytes: usize,
    dictionary_bytes: usize,
    /// What an entry takes once it is written out, besides its string, and the most that the kept strings take.
    entry_bytes: usize,
    kept_bytes: usize,
}

enum Body {
    Plain(Bytes, usize),
    Coded(Hybrid),
}

pub fn count(levels: &[u8], level: u8) -> usize {
    let in_block = |block: &[u8]| {
        usize::from(
            block
                .iter()
                .fold(0, |count: u8, &own| count + u8::from(own == level)),
        )
    };
    levels.chunks(224).map(in_block).sum()
}

impl Leaf {
    /// `None` if its type or its encodings are left to the library, or it has other greatest levels than those.
    pub fn new(
        blob: &Blob,
        chunk: &ColumnChunkMetaData,
        field: &FieldRef,
        [max_definition, max_repetition]: [u8; 2],
    ) -> Option<Leaf> {
        let column = chunk.column_descr();
        let has = |wanted| chunk.encodings().any(|encoding| encoding == wanted);
        #[expect(
            deprecated,
            reason = "writers still list it for levels that they do not have"
        )]
        let is_known = |encoding| match encoding {
            Encoding::BIT_PACKED => {
                max_definition == 0 || (max_repetition == 0 && has(Encoding::RLE))
            }
            _ => matches!(
                encoding,
                Encoding::PLAIN
                    | Encoding::RLE
                    | Encoding::PLAIN_DICTIONARY
                    | Encoding::RLE_DICTIONARY
            ),
        };
        let is_alike = [column.max_def_level(), column.max_rep_level()]
            == [max_definition, max_repetition].map(i16::from);
        let values =
            values::new(field, column).filter(|_| is_alike && chunk.encodings().all(is_known))?;
        let is_snappy = chunk.compression() == Compression::SNAPPY;
        let pages = guarded(FORMAT, || {
            let codec = if is_snappy {
                Compression::UNCOMPRESSED
            } else {
                chunk.compression()
            };
            let chunk = chunk
                .clone()
                .into_builder()
                .set_compression(codec)
                .build()?;
            SerializedPageReader::new(Arc::new(blob.clone()), &chunk, 0, None)
        });
        let pages = pages.ok()?;
        let levels = Levels::default();
        let body = Body::Plain(Bytes::new(), 0);
        Some(Leaf {
            pages,
            is_snappy,
            max_definition,
            max_repetition,
            dictionary: None,
            levels,
            body,
            at: 0,
            row: 0,
            values,
            page_bytes: 0,
            dictionary_bytes: 0,
            entry_bytes: pace::entry_bytes(chunk) as usize,
            kept_bytes: 0,
        })
    }

    pub fn held_bytes(&self) -> usize {
        let levels = self.levels.definitions.len() + self.levels.repetitions.len();
        self.page_bytes + self.dictionary_bytes + levels
    }

    /// The entries of some runs of rows, which lie after all that have been read. It adds to `written` at least what
    /// they take once they are written out.
    pub fn read(
        &mut self,
        runs: &[Range<usize>],
        reader: &ArrowReader,
        written: &mut usize,
    ) -> Result<(Levels, Column)> {
        let mut levels = Levels::default();
        for run in runs {
            if run.start > self.row {
                self.pass(run.start - self.row, None)?;
            }
            self.pass(run.len(), Some(&mut levels))?;
            self.row = run.end;
        }
        *written += levels.len * self.entry_bytes + std::mem::take(&mut self.kept_bytes);
        Ok((levels, self.values.take(reader)?))
    }

    /// Passes rows, and keeps them if there is a place for their levels.
    fn pass(&mut self, mut rows: usize, mut kept: Option<&mut Levels>) -> Result<()> {
        let is_flat = self.max_repetition == 0;
        loop {
            let entries = if is_flat {
                rows.min(self.levels.len - self.at)
            } else {
                self.entries_of(rows)
            };
            rows -= if is_flat {
                entries
            } else {
                count(&self.levels.repetitions[self.at..][..entries], 0)
            };
            self.pass_entries(entries, kept.as_deref_mut())?;
            // A list may go on in the next page.
            if rows == 0 && (is_flat || self.at < self.levels.len) {
                return Ok(());
            }
            while is_flat
                && kept.is_none()
                && let Some(next) = guarded(FORMAT, || self.pages.peek_next_page())?
                && let Some(len) = next.num_levels.filter(|&len| len <= rows && !next.is_dict)
            {
                guarded(FORMAT, || self.pages.skip_next_page())?;
                rows -= len;
            }
            // The page that has been passed must not be held beside the next.
            self.body = Body::Plain(Bytes::new(), 0);
            match guarded(FORMAT, || self.pages.get_next_page())? {
                Some(page) => self.open(page).ok_or_else(damaged)?,
                None => return if rows == 0 { Ok(()) } else { Err(damaged()) },
            }
        }
    }

    /// How many of the page's entries lie before the start of the row after those.
    fn entries_of(&self, rows: usize) -> usize {
        let rest = &self.levels.repetitions[self.at..];
        let mut wanted = rows;
        for (start, block) in (0..).step_by(1024).zip(rest.chunks(1024)) {
            match wanted.checked_sub(count(block, 0)) {
                Some(fewer) => wanted = fewer,
                None => {
                    return start
                        + masks::of(block, |level| level == 0)
                            .set_indices()
                            .nth(wanted)
                            .unwrap_or(0);
                }
            }
        }
        rest.len()
    }

    fn pass_entries(&mut self, entries: usize, kept: Option<&mut Levels>) -> Result<()> {
        if let Some(kept) = &kept {
            Limit::ITEMS.check(kept.len + entries)?;
        }
        let range = self.at..self.at + entries;
        self.at = range.end;
        let definitions = self
            .levels
            .definitions
            .get(range.clone())
            .unwrap_or_default();
        let values = if definitions.is_empty() {
            entries
        } else {
            count(definitions, self.max_definition)
        };
        match (&mut self.body, kept.is_some()) {
            _ if values == 0 => {}
            (Body::Plain(page, at), false) => {
                *at = self
                    .values
                    .skip_plain(page, *at, values)
                    .ok_or_else(damaged)?
            }
            (Body::Plain(page, at), true) => {
                let end = self.values.add_plain(page, *at, values)?;
                self.kept_bytes += end - *at;
                *at = end;
            }
            (Body::Coded(codes), false) => codes.skip(values).ok_or_else(damaged)?,
            (Body::Coded(codes), true) => {
                if let Some((page, len)) = self.dictionary.take() {
                    self.values.set_dictionary(&page, len)?;
                }
                self.values.add_coded(codes, values).ok_or_else(damaged)?;
                self.kept_bytes += values * self.values.longest_entry();
            }
        }
        if let Some(kept) = kept {
            if values < entries || !kept.definitions.is_empty() {
                kept.definitions.resize(kept.len, self.max_definition);
                kept.definitions.extend_from_slice(definitions);
                kept.definitions
                    .resize(kept.len + entries, self.max_definition);
            }
            kept.repetitions
                .extend_from_slice(self.levels.repetitions.get(range).unwrap_or_default());
            kept.len += entries;
        }
        Ok(())
    }

    fn decompressed(&self, bytes: Bytes) -> Option<Bytes> {
        if self.is_snappy && !bytes.is_empty() {
            snappy::decompress(&bytes).map(Bytes::from)
        } else {
            Some(bytes)
        }
    }

    fn open(&mut self, page: Page) -> Option<()> {
        let len = page.num_values() as usize;
        let encoding = page.encoding();
        if let Page::DictionaryPage { buf, .. } = page {
            let entries = self.decompressed(buf)?;
            self.dictionary_bytes = entries.len();
            self.dictionary = Some((entries, len));
            return Some(());
        }
        let greatest = [self.max_definition, self.max_repetition];
        let page = DataPage::of(page, greatest, |bytes| self.decompressed(bytes))?;
        let levels = |levels: Option<Hybrid>, usual| match levels {
            Some(levels) => levels.levels(len, usual),
            None => Some(Vec::new()),
        };
        self.levels = Levels {
            len,
            definitions: levels(page.definitions, Some(self.max_definition))?,
            repetitions: levels(page.repetitions, None)?,
        };
        self.page_bytes = page.bytes;
        let body = page.values;
        self.body = match (encoding, body.first()) {
            (Encoding::PLAIN, _) | (_, None) => Body::Plain(body, 0),
            (Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY, Some(&width)) => {
                Body::Coded(Hybrid::new(body.slice(1..), width.into())?)
            }
            _ => return None,
        };
        self.at = 0;
        Some(())
    }
}
