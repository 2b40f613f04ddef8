//! Splits a run of regular rows at once, so that their cells can be read a column at a time.
//!
//! A regular row is data, is one line, and has as many cells as the header. Quotes, if any, enclose whole cells that
//! have no escape. Every other row is left to [`Rows`](super::rows::Rows), which defines how rows are read.

use std::ops::Range;

use aggrow_column::{cpu, masks};
use wide::u8x16;

use super::records::{BLOCK, Cell};
use super::rows::Layout;
use crate::Quoting;
use crate::chunking::chunks::Chunk;
use crate::json::BYTE_ORDER_MARK;

/// A run ends after about this many cells, so that its text stays in the cache from one column to the next.
const RUN_CELLS: usize = 4096;
/// The rows are checked after one block, and then after ever more, so that little is split in vain.
const MAX_UNCHECKED_BLOCKS: usize = 32;

/// A cell, and the text from its start to the end of the chunk's padding.
#[derive(Clone, Copy)]
pub struct PaddedCell<'a> {
    pub cell: Cell<'a>,
    pub onward: &'a [u8],
}

impl PaddedCell<'_> {
    /// Its first bytes, and whatever follows them.
    #[inline(always)]
    pub fn window(&self) -> [u8; 16] {
        *self.onward.first_chunk().expect("the chunk is padded")
    }
}

#[derive(Clone, Default)]
pub struct Grid {
    /// Where each cell starts, row after row, and where the next row would. What follows that is spare.
    starts: Vec<u32>,
    width: usize,
    len: usize,
    has_quoting: bool,
}

/// What the last byte of a block was, for the first of the next. Each is 0 or 1, but `quoted` has all its bits alike.
struct Carry {
    quoted: u64,
    separator: u64,
    closing: u64,
    carriage_return: u64,
}

/// A bit for each byte of a block.
struct Marks {
    separators: u64,
    line_feeds: u64,
    irregular: u64,
}

#[inline(always)]
fn found(block: &[u8; BLOCK], byte: u8) -> [u8x16; 4] {
    let vectors = block.as_chunks().0;
    std::array::from_fn(|at| u8x16::from_array(vectors[at]).simd_eq(u8x16::splat(byte)))
}

#[inline(always)]
fn has_quote_or_return(block: &[u8; BLOCK]) -> bool {
    let [a, b, c, d] = found(block, b'"');
    let [e, f, g, h] = found(block, b'\r');
    (a | b | c | d | e | f | g | h).to_bitmask() != 0
}

/// The bits of the bytes that follow those.
#[inline(always)]
fn following(bits: u64, carry: &mut u64) -> u64 {
    bits << 1 | std::mem::replace(carry, bits >> 63)
}

impl Carry {
    #[inline(always)]
    fn marks(&mut self, block: &[u8; BLOCK], delimiter: u8, quoting: Quoting) -> Marks {
        let line_feeds = masks::of_byte(block, b'\n');
        let mut separators = masks::of_byte(block, delimiter) | line_feeds;
        if self.quoted | self.closing | self.carriage_return == 0 && !has_quote_or_return(block) {
            self.separator = separators >> 63;
            return Marks {
                separators,
                line_feeds,
                irregular: 0,
            };
        }
        let returns = masks::of_byte(block, b'\r');
        let quotes = match quoting {
            Quoting::None => 0,
            Quoting::Double | Quoting::Backslash => masks::of_byte(block, b'"'),
        };
        let parity = [1, 2, 4, 8, 16, 32]
            .into_iter()
            .fold(quotes, |bits, shift| bits ^ bits << shift);
        let quoted = parity ^ self.quoted;
        self.quoted = (quoted as i64 >> 63) as u64;
        separators &= !quoted;
        let mut irregular = line_feeds & quoted
            | following(returns, &mut self.carriage_return) & !line_feeds
            | quotes & quoted & !following(separators, &mut self.separator)
            | following(quotes & !quoted, &mut self.closing) & !(separators | returns);
        // The survey weighs each quote in TSV, and a backslash may escape any.
        if delimiter == b'\t' || quoting == Quoting::Backslash {
            irregular |= quotes;
        }
        let before_irregular = irregular.wrapping_sub(1) & !irregular;
        Marks {
            separators: separators & before_irregular,
            line_feeds: line_feeds & before_irregular,
            irregular,
        }
    }
}

impl Grid {
    /// Reads the regular rows, up to `most`, that follow `at`, which is zero or the end of a row. Tells how many.
    pub fn read(&mut self, layout: &Layout, chunk: &Chunk, at: usize, most: usize) -> usize {
        let start = layout.row_start(chunk, at);
        let end = layout.data_end_after(chunk, start);
        self.width = layout.header.names.len().max(1);
        self.has_quoting = layout.quoting != Quoting::None;
        let most = most.min(RUN_CELLS.div_ceil(self.width));
        let room = 1 + most * self.width + (MAX_UNCHECKED_BLOCKS + 1) * BLOCK;
        if self.starts.len() < room {
            self.starts.resize(room, 0);
        }
        self.starts[0] = start as u32;
        self.len = 0;
        cpu::vectorized(
            self,
            #[inline(always)]
            |grid| grid.split(layout, chunk, start..end, most),
        );
        self.len
    }

    #[inline(always)]
    fn split(&mut self, layout: &Layout, chunk: &Chunk, bytes: Range<usize>, most: usize) {
        let text = chunk.padded();
        let mut carry = Carry {
            quoted: 0,
            separator: 1,
            closing: 0,
            carriage_return: 0,
        };
        let mut blocks = bytes.clone().step_by(BLOCK);
        let mut cells = 0;
        let mut lines = 0;
        let mut unchecked = 1;
        let mut goes_on = true;
        while goes_on && cells < most * self.width {
            for _ in 0..unchecked {
                let Some(at) = blocks.next().filter(|_| goes_on) else {
                    goes_on = false;
                    break;
                };
                let block = text[at..].first_chunk().expect("the chunk is padded");
                let marks = carry.marks(block, layout.header.delimiter, layout.quoting);
                write_places(
                    marks.separators,
                    at as u32 + 1,
                    &mut self.starts[1 + cells..],
                );
                cells += marks.separators.count_ones() as usize;
                lines += marks.line_feeds.count_ones() as usize;
                goes_on = marks.irregular == 0;
            }
            unchecked = MAX_UNCHECKED_BLOCKS.min(2 * unchecked);
            let ends_line = |start: &u32| text[*start as usize - 1] == b'\n';
            let rows = self.starts[1..=cells]
                .chunks_exact(self.width)
                .skip(self.len);
            // If each row ends a line and there are no more lines, then no line ends inside a row.
            let all_fit = lines == cells / self.width
                && rows.clone().all(|row| ends_line(&row[self.width - 1]));
            let fits_line = |row: &&[u32]| row.iter().position(ends_line) == Some(self.width - 1);
            let whole = match all_fit {
                true => lines,
                false => self.len + rows.take_while(fits_line).count(),
            };
            self.len = self.data_rows(layout, chunk, whole.min(most), bytes.end);
            goes_on &= all_fit && self.len == whole;
        }
    }

    /// How many of that many whole rows are surely data, and start before `end`.
    #[inline(always)]
    fn data_rows(&self, layout: &Layout, chunk: &Chunk, whole: usize, end: usize) -> usize {
        let (Some(name), Some(firsts)) = (layout.header.names.first(), self.column(chunk, 0))
        else {
            return 0;
        };
        let name = name.text.as_bytes();
        for row in self.len..whole {
            let has_text = |index| !self.cell(chunk, row, index).text.is_empty();
            let is_data = match firsts.get(row).cell.text {
                [] => !name.is_empty() && (1..self.width).any(has_text),
                first if first.starts_with(BYTE_ORDER_MARK) => false,
                first => first.first() != name.first() || first != name,
            };
            if !is_data || self.start_of(row) >= end {
                return row;
            }
        }
        whole
    }

    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn start_of(&self, row: usize) -> usize {
        self.starts[row * self.width] as usize
    }

    /// Where its last row ends. It must have one.
    pub fn end(&self) -> usize {
        self.start_of(self.len) - 1
    }

    /// An empty cell past the last. `chunk` is the one that the rows were read from.
    pub fn cell<'a>(&self, chunk: &'a Chunk, row: usize, index: usize) -> Cell<'a> {
        let cells = self.column(chunk, index);
        cells.map_or(Cell::default(), |cells| cells.get(row).cell)
    }

    /// `None` past the last.
    #[inline(always)]
    pub fn column<'a>(&self, chunk: &'a Chunk, index: usize) -> Option<Cells<'a, '_>> {
        (index < self.width).then(|| Cells {
            padded: chunk.padded(),
            starts: &self.starts[index..],
            width: self.width,
            has_quoting: self.has_quoting,
        })
    }
}

/// The cells of one column of a grid.
#[derive(Clone, Copy)]
pub struct Cells<'a, 'g> {
    padded: &'a [u8],
    starts: &'g [u32],
    width: usize,
    has_quoting: bool,
}

impl<'a> Cells<'a, '_> {
    #[inline(always)]
    pub fn get(self, row: usize) -> PaddedCell<'a> {
        let bounds = self.starts[row * self.width..].first_chunk();
        let [start, next] = bounds
            .expect("the row is in the grid")
            .map(|at| at as usize);
        let mut onward = &self.padded[start..];
        let mut cell = Cell {
            text: &onward[..next - 1 - start],
            is_quoted: false,
        };
        // Spaces and the quote are below all other characters that are printed, but for `!`.
        let is_wrapped = |byte: Option<&u8>| byte.is_some_and(|&byte| byte <= b'"');
        if is_wrapped(cell.text.first()) || is_wrapped(cell.text.last()) {
            cell.text = cell.text.trim_ascii();
            if let ([b'"', inside @ .., _], true) = (cell.text, self.has_quoting) {
                cell.text = inside;
                cell.is_quoted = true;
            }
            onward = &onward[cell.text.as_ptr().addr() - onward.as_ptr().addr()..];
        }
        PaddedCell { cell, onward }
    }
}

/// Writes the place of each bit, counted from `first`, and then some that mean nothing. That spares most branches.
#[inline(always)]
fn write_places(mut bits: u64, first: u32, places: &mut [u32]) {
    for few in places[..BLOCK].as_chunks_mut::<8>().0 {
        for place in few {
            *place = first + bits.trailing_zeros();
            bits &= bits.wrapping_sub(1);
        }
        if bits == 0 {
            return;
        }
    }
}

#[cfg(test)]
mod tests;
