//! Single rows near either end of a file, copied out so that its header and its footer can be found.

use super::look::{self, Traits};
use super::records::{Cell, Record, Syntax};
use crate::Quoting;
use crate::chunking::chunks::Chunk;
use crate::input::Opened;
use crate::json::BYTE_ORDER_MARK;

const SAMPLE_ROWS: usize = 500;

#[derive(Clone, Default)]
pub struct OwnedCell {
    pub text: String,
    pub is_quoted: bool,
}

impl OwnedCell {
    pub fn is_blank(&self) -> bool {
        self.text.trim_ascii().is_empty()
    }

    pub fn borrowed(&self) -> Cell<'_> {
        Cell {
            text: self.text.as_bytes(),
            is_quoted: self.is_quoted,
        }
    }

    pub fn traits(&self) -> Traits {
        look::traits(self.text.as_bytes())
    }
}

#[derive(Clone, Default)]
pub struct Line {
    /// That of the line on which it starts, from 1.
    pub number: u64,
    /// How many line breaks its cells hold.
    pub breaks: u64,
    /// Its bytes in the file, without the line break at its end.
    pub start: u64,
    pub end: u64,
    pub cells: Vec<OwnedCell>,
}

impl Line {
    /// A copy of the record that was read from those bytes of the chunk.
    pub fn new(record: &Record, chunk: &Chunk, start: usize, end: usize, number: u64) -> Line {
        let cells = record.cells(chunk).map(|cell| OwnedCell {
            text: String::from_utf8_lossy(cell.text).into_owned(),
            is_quoted: cell.is_quoted,
        });
        Line {
            number,
            breaks: count_breaks(&chunk.bytes()[start..end]),
            start: chunk.offset + start as u64,
            end: chunk.offset + end as u64,
            cells: cells.collect(),
        }
    }

    /// An empty cell past the last.
    pub fn cell(&self, index: usize) -> &OwnedCell {
        static EMPTY: OwnedCell = OwnedCell {
            text: String::new(),
            is_quoted: false,
        };
        self.cells.get(index).unwrap_or(&EMPTY)
    }

    /// How many cells it has up to the last that is not blank.
    pub fn width(&self) -> usize {
        let last = self.cells.iter().rposition(|cell| !cell.is_blank());
        last.map_or(0, |last| last + 1)
    }

    /// How many of its cells are not blank.
    pub fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_blank()).count()
    }

    /// Whether a blank row lies between it and an earlier one.
    pub fn is_apart_from(&self, earlier: &Line) -> bool {
        self.number > earlier.number + earlier.breaks + 1
    }
}

/// Lines end in CR alone only in a text that has no LF.
pub fn count_breaks(text: &[u8]) -> u64 {
    let count = |byte| memchr::memchr_iter(byte, text).count() as u64;
    match count(b'\n') {
        0 => count(b'\r'),
        breaks => breaks,
    }
}

/// The first rows that are not blank, from a byte on. Each is split by the first quoting under which it has no fault.
pub fn sample(opened: &Opened, mut start: usize, syntax: Syntax) -> Vec<Line> {
    let whole_lines = match memchr::memrchr2(b'\n', b'\r', &opened.sample) {
        _ if opened.is_whole() => &opened.sample[..],
        Some(end) => &opened.sample[..end],
        None => &[],
    };
    let chunk = Chunk::of(whole_lines);
    let line_break = if whole_lines.contains(&b'\n') {
        b'\n'
    } else {
        b'\r'
    };
    let breaks = |text: &[u8]| memchr::memchr_iter(line_break, text).count() as u64;
    let mut number = 1 + breaks(&opened.sample[..start]);
    let quotings = [syntax.quoting, Quoting::Backslash, Quoting::None];
    let mut records = quotings.map(|quoting| Record::new(Syntax { quoting, ..syntax }));
    let mut lines = Vec::new();
    while lines.len() < SAMPLE_ROWS && start < chunk.len {
        if whole_lines[start..].starts_with(BYTE_ORDER_MARK) {
            start += BYTE_ORDER_MARK.len();
        }
        let mut readings = records.iter_mut().filter_map(|record| {
            let end = record.read(&chunk, start).ok()?;
            Some((record, end))
        });
        let (record, end) = readings.next().expect("without quoting there is no fault");
        let line = Line::new(record, &chunk, start, end, number);
        if line.filled() > 0 {
            lines.push(line);
        }
        let next = chunk.len.min(end + 1);
        number += breaks(&whole_lines[start..next]);
        start = next;
    }
    lines
}
