//! The rows of data in a chunk: its records, but for blank ones and for the header where joined files repeat it.

use std::ops::Range;
use std::sync::Arc;

use aggrow_value::{Code, Result, ensure};

use super::header::Header;
use super::records::{Record, Syntax, line_end};
use crate::Quoting;
use crate::chunking::chunks::Chunk;
use crate::chunking::row_source::Fault;
use crate::json::BYTE_ORDER_MARK;

/// Where a file's data is, and how it is split.
#[derive(Clone)]
pub struct Layout {
    pub header: Arc<Header>,
    pub quoting: Quoting,
    /// Where in the file the footer starts.
    pub data_end: u64,
    /// Where the rows start that are totals, in order.
    pub totals: Arc<[u64]>,
}

/// The place in the chunk that is nearest to one in the file.
#[inline]
fn within(chunk: &Chunk, offset: u64) -> usize {
    offset.saturating_sub(chunk.offset).min(chunk.len as u64) as usize
}

impl Layout {
    pub fn syntax(&self) -> Syntax {
        Syntax {
            delimiter: self.header.delimiter,
            quoting: self.quoting,
        }
    }

    /// The first byte of data from that place on that is no line break.
    #[inline]
    pub fn row_start(&self, chunk: &Chunk, at: usize) -> usize {
        let mut start = at.max(within(chunk, self.header.data_start));
        while let b'\r' | b'\n' = chunk.padded()[start] {
            start += 1;
        }
        start
    }

    /// Where the footer or the next total starts, from that place on; or else the chunk's end.
    pub fn data_end_after(&self, chunk: &Chunk, at: usize) -> usize {
        let passed = |&total: &u64| total < chunk.offset + at as u64;
        let total = self.totals.get(self.totals.partition_point(passed));
        within(chunk, self.data_end.min(*total.unwrap_or(&u64::MAX)))
    }
}

#[derive(Clone)]
pub struct Rows {
    pub layout: Layout,
    /// The row that was found last.
    pub record: Record,
}

impl Rows {
    pub fn new(layout: Layout) -> Rows {
        Rows {
            record: Record::new(layout.syntax()),
            layout,
        }
    }

    /// Reads the next row from that place on, and gives its bytes. Its length is not checked.
    #[inline]
    pub fn next(&mut self, chunk: &Chunk, mut at: usize) -> Result<Option<Range<usize>>, Fault> {
        loop {
            let mut start = self.layout.row_start(chunk, at);
            if start >= within(chunk, self.layout.data_end) {
                return Ok(None);
            }
            if chunk.bytes()[start..].starts_with(BYTE_ORDER_MARK) {
                start += BYTE_ORDER_MARK.len();
            }
            let end = match self.record.read(chunk, start) {
                Ok(end) => end,
                Err(error) => {
                    let at = self.record.last_quote.unwrap_or(start);
                    return Err(Fault { at, error });
                }
            };
            let is_data =
                self.starts_as_data(chunk) || !(self.is_blank(chunk) || self.is_header(chunk));
            let totals = &self.layout.totals;
            if is_data
                && (totals.is_empty()
                    || totals
                        .binary_search(&(chunk.offset + start as u64))
                        .is_err())
            {
                return Ok(Some(start..end));
            }
            at = end;
        }
    }

    /// Where to go on after a fault that [`Rows::next`] found.
    pub fn after_fault(chunk: &Chunk, at: usize) -> usize {
        line_end(chunk.bytes(), at)
    }

    /// Whether the first cell alone shows that the row is neither blank nor the header.
    #[inline(always)]
    fn starts_as_data(&self, chunk: &Chunk) -> bool {
        let name = self.layout.header.names.first();
        let first = self.record.cell(chunk, 0).text.first();
        first.is_some() && first != name.and_then(|name| name.text.as_bytes().first())
    }

    /// A row with `""` is a document without fields, unless the file has quotes around every cell.
    fn is_blank(&self, chunk: &Chunk) -> bool {
        let cells = || self.record.cells(chunk);
        let has_forced_quotes = || {
            let names = &self.layout.header.names;
            names.len() > 1
                && names.iter().all(|name| name.is_quoted)
                && cells().all(|cell| cell.is_quoted)
        };
        cells().all(|cell| cell.text.is_empty())
            && (cells().all(|cell| !cell.is_quoted) || has_forced_quotes())
    }

    fn is_header(&self, chunk: &Chunk) -> bool {
        let names = &self.layout.header.names;
        let repeats = |index: usize| self.record.cell(chunk, index) == names[index].borrowed();
        names.len() > 1 && (0..names.len()).all(repeats)
    }

    /// Fails if the row that was found last does not fit the header. It may lack cells at its end.
    #[inline]
    pub fn check_length(&self, chunk: &Chunk) -> Result<()> {
        let cells = self.record.len();
        let names = self.layout.header.names.len();
        if cells == names {
            return Ok(());
        }
        let mut spare = self.record.cells(chunk).skip(names);
        ensure!(
            spare.all(|cell| cell.text.is_empty()),
            Code::FAILED_TO_PARSE,
            "this row has {cells} cells, and the header {names}; --header-line and --delimiter say how the file is laid out"
        );
        ensure!(
            cells > 1 || (names <= 2 && !self.record.cell(chunk, 0).text.starts_with(b"# ")),
            Code::FAILED_TO_PARSE,
            "this row has one cell, and the header {names}; --skip-footer leaves out the notes below a table, and --skip-bad-rows any"
        );
        Ok(())
    }
}
