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
use super::values::{self, Values};
use super::{damaged, snappy};
use crate::input::file::{Blob, guarded};
use crate::parquet::FORMAT;

/// For each entry of a leaf: how much of its path is defined, and at which depth it goes on with a list.
#[derive(Default)]
pub struct Levels {
    pub len: usize,
    /// Empty if there is no list, and every entry is a value.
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
        })
    }

    /// The entries of some runs of rows, which lie after all that have been read.
    pub fn read(
        &mut self,
        runs: &[Range<usize>],
        reader: &ArrowReader,
    ) -> Result<(Levels, Column)> {
        let mut levels = Levels::default();
        for run in runs {
            if run.start > self.row {
                self.pass(run.start - self.row, None)?;
            }
            self.pass(run.len(), Some(&mut levels))?;
            self.row = run.end;
        }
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
            (Body::Plain(page, at), true) => *at = self.values.add_plain(page, *at, values)?,
            (Body::Coded(codes), false) => codes.skip(values).ok_or_else(damaged)?,
            (Body::Coded(codes), true) => {
                if let Some((page, len)) = self.dictionary.take() {
                    self.values.set_dictionary(&page, len)?;
                }
                self.values.add_coded(codes, values).ok_or_else(damaged)?;
            }
        }
        if let Some(kept) = kept {
            if values < entries || self.max_repetition > 0 || !kept.definitions.is_empty() {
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
        let (repetitions, definitions, body) = match page {
            Page::DictionaryPage { buf, .. } => {
                self.dictionary = Some((self.decompressed(buf)?, len));
                return Some(());
            }
            Page::DataPage {
                buf,
                def_level_encoding,
                rep_level_encoding,
                ..
            } => {
                let mut rest = self.decompressed(buf)?;
                let mut levels = |greatest: u8, encoding| {
                    if greatest == 0 {
                        return Some(Bytes::new());
                    }
                    let size = u32::from_le_bytes(*rest.first_chunk()?) as usize;
                    (encoding == Encoding::RLE && size <= rest.len() - 4)
                        .then(|| rest.split_to(4 + size).slice(4..))
                };
                (
                    levels(self.max_repetition, rep_level_encoding)?,
                    levels(self.max_definition, def_level_encoding)?,
                    rest,
                )
            }
            Page::DataPageV2 {
                mut buf,
                def_levels_byte_len,
                rep_levels_byte_len,
                is_compressed,
                ..
            } => {
                let mut levels =
                    |size: u32| (size as usize <= buf.len()).then(|| buf.split_to(size as usize));
                let repetitions = levels(rep_levels_byte_len)?;
                let definitions = levels(def_levels_byte_len)?;
                (
                    repetitions,
                    definitions,
                    if is_compressed {
                        self.decompressed(buf)?
                    } else {
                        buf
                    },
                )
            }
        };
        let levels = |bytes, greatest: u8, usual| match greatest {
            0 => Some(Vec::new()),
            _ => Hybrid::new(bytes, greatest.ilog2() as usize + 1)?.levels(len, usual),
        };
        let definitions = levels(definitions, self.max_definition, Some(self.max_definition))?;
        self.levels = Levels {
            len,
            definitions,
            repetitions: levels(repetitions, self.max_repetition, None)?,
        };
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
