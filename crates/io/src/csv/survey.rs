//! A first pass over a file, in parallel. It tallies the cells of some columns, and notes how quotes are used.

use std::cell::LazyCell;
use std::io;

use aggrow_column::MemoryConsumer;
use aggrow_value::{Code, Error, Result};
use rayon::prelude::*;

use super::grid::Grid;
use super::label::{LABEL_CELLS, Label, has_digits_at_ends, label};
use super::line::{Line, count_breaks};
use super::look::{self, Traits};
use super::memo::Memo;
use super::number::Plain;
use super::quotes::QuoteUse;
use super::rows::{Layout, Rows};
use super::tally::Tally;
use crate::budget;
use crate::chunking::blocks::blocks;
use crate::chunking::chunks::{Chunk, Chunker};
use crate::chunking::row_source::Fault;
use crate::input::file::{Content, io_error};

const CHUNK_BYTES: usize = 256 << 10;
/// How many chunks are surveyed, at most, before their findings are merged and dropped.
const CHUNKS_PER_ROUND: usize = 256;
/// About what the findings of a chunk take for each column.
const FINDINGS_BYTES: usize = 512;

/// What limits a survey in time and in memory.
#[derive(Clone, Copy)]
pub struct Bounds<'a> {
    /// Fails once the query has been stopped.
    pub check: &'a (dyn Fn() -> Result<()> + Sync),
    pub memory: &'a MemoryConsumer,
    /// Whether it may use the thread pool.
    pub is_parallel: bool,
}

/// A chunk that may not have been read yet.
struct Pending {
    /// About how long it is.
    bytes: usize,
    read: Box<dyn FnOnce() -> Option<io::Result<Chunk>> + Send>,
}

/// Maps the chunks of a file in parallel, and hands the results to `take` in order, while that says `true`.
pub fn each_chunk<T: Send>(
    content: Content,
    layout: &Layout,
    bounds: Bounds<'_>,
    visit: impl Fn(&Chunk) -> T + Sync,
    mut take: impl FnMut(Result<T>) -> bool,
) -> Result<()> {
    let memory = bounds.memory;
    let syntax = layout.syntax();
    let boundary = move |bytes: &[u8]| syntax.boundary(bytes);
    let mut chunks: Box<dyn Iterator<Item = Pending> + Send> = match content {
        Content::Seekable(blob) => {
            let all = 0..blob.len();
            let blocks = blocks(blob, all, CHUNK_BYTES, Box::new(boundary), memory.clone());
            Box::new(blocks.map(|block| Pending {
                bytes: CHUNK_BYTES,
                read: Box::new(move || block.chunk()),
            }))
        }
        Content::Stream(stream) => {
            let mut chunker = Chunker::new(stream, 0, CHUNK_BYTES, Some(memory));
            let chunks = std::iter::from_fn(move || chunker.next(boundary).transpose());
            Box::new(chunks.map(|chunk| Pending {
                bytes: chunk.as_ref().map_or(0, |chunk| chunk.len),
                read: Box::new(move || Some(chunk)),
            }))
        }
    };
    let findings_bytes = layout.header.names.len() * FINDINGS_BYTES;
    loop {
        (bounds.check)()?;
        // Findings have copies of their chunk's last rows, which may be all of it.
        let mut room = budget::share(memory);
        let next = || {
            let pending = (room > 0).then(|| chunks.next())??;
            room = room.saturating_sub(pending.bytes + findings_bytes);
            Some(pending)
        };
        let round = std::iter::from_fn(next).take(CHUNKS_PER_ROUND).enumerate();
        let visited = |(at, pending): (usize, Pending)| {
            let chunk = (pending.read)();
            (at, chunk.map(|chunk| chunk.map(|chunk| visit(&chunk))))
        };
        let mut results: Vec<_> = match bounds.is_parallel {
            true => round.par_bridge().map(visited).collect(),
            false => round.map(visited).collect(),
        };
        results.sort_unstable_by_key(|&(at, _)| at);
        let is_last = results.len() < CHUNKS_PER_ROUND && room > 0;
        let results = results.into_iter().filter_map(|(_, result)| result);
        let goes_on = results
            .map(|result| result.map_err(|cause| io_error(&cause)))
            .all(&mut take);
        if is_last || !goes_on {
            return Ok(());
        }
    }
}

pub struct Survey<'a> {
    pub file: &'a str,
    pub layout: &'a Layout,
    /// The places of the columns to tally.
    pub columns: &'a [usize],
    /// How many of the last rows to keep.
    pub tail: usize,
    /// Whether it goes on after a bad row.
    pub is_tolerant: bool,
}

#[derive(Default)]
pub struct Findings {
    /// One for each column that was asked for.
    pub tallies: Vec<Tally>,
    pub quotes: QuoteUse,
    pub rows: u64,
    /// Those with fewer cells than the header.
    pub short_rows: u64,
    /// Whether some row starts with a word for a total.
    pub has_label: bool,
    /// The last rows, good or too long.
    pub tail: Vec<Line>,
    /// That of the text, in bytes.
    pub len: u64,
    /// The first bad row's.
    pub fault: Option<LineFault>,
    lines: u64,
}

pub struct LineFault {
    pub line: u64,
    pub error: Error,
}

impl LineFault {
    pub fn in_file(self, file: &str) -> Error {
        self.error
            .within(format_args!("{file}, line {}", self.line))
    }
}

/// What a chunk's cells have been found to be.
struct KnownCells {
    traits: Memo<Traits>,
    is_label: Memo<bool>,
}

/// The line of a byte, counted from the chunk's start.
fn line_at(chunk: &Chunk, at: usize) -> u64 {
    1 + count_breaks(&chunk.bytes()[..at])
}

fn is_too_long(error: &Error) -> bool {
    [Code::OVERFLOW, Code::EXCEEDED_MEMORY_LIMIT].contains(&error.code())
}

impl Survey<'_> {
    pub fn run(&self, content: Content, bounds: Bounds<'_>) -> Result<Findings> {
        let mut all = self.nothing();
        let mut failure = None;
        let take = |findings: Result<Findings>| match findings {
            Ok(findings) => {
                self.merge(&mut all, findings);
                self.is_tolerant || all.fault.is_none()
            }
            // A quote that is never closed makes all the rest one record.
            Err(error) if is_too_long(&error) && !self.is_tolerant => {
                let line = all.lines + 1;
                all.fault = Some(LineFault { line, error });
                false
            }
            Err(error) => {
                failure = Some(error.within(self.file));
                false
            }
        };
        each_chunk(
            content,
            self.layout,
            bounds,
            |chunk| self.chunk(chunk),
            take,
        )?;
        failure.map_or(Ok(all), Err)
    }

    fn nothing(&self) -> Findings {
        Findings {
            tallies: vec![Tally::default(); self.columns.len()],
            ..Findings::default()
        }
    }

    /// Its lines are counted from the chunk's start.
    fn chunk(&self, chunk: &Chunk) -> Findings {
        let line_at = |at| line_at(chunk, at);
        let mut found = self.nothing();
        let mut rows = Rows::new(self.layout.clone());
        let mut starts = Vec::new();
        let mut grid = Grid::default();
        let mut known = KnownCells {
            traits: Memo::new(),
            is_label: Memo::new(),
        };
        let mut at = 0;
        while self.is_tolerant || found.fault.is_none() {
            if grid.read(self.layout, chunk, at, usize::MAX) > 0 {
                at = grid.end();
                let last_rows = grid.len().saturating_sub(self.tail)..grid.len();
                starts.extend(last_rows.map(|row| grid.start_of(row)));
                self.tally_run(&grid, chunk, &mut known, &mut found);
                continue;
            }
            let (place, error) = match rows.next(chunk, at) {
                Ok(None) => break,
                Ok(Some(row)) => {
                    at = row.end;
                    starts.push(row.start);
                    if rows.record.last_quote.is_some() {
                        found
                            .quotes
                            .add(&rows, chunk, row.clone(), || line_at(row.start));
                    }
                    match rows.check_length(chunk) {
                        Ok(()) => {
                            self.tally(&rows, chunk, &mut found, || line_at(row.start));
                            continue;
                        }
                        Err(error) => (row.start, error),
                    }
                }
                Err(Fault { at: place, error }) => {
                    at = Rows::after_fault(chunk, place);
                    (place, error)
                }
            };
            found.fault.get_or_insert_with(|| LineFault {
                line: line_at(place),
                error,
            });
        }
        for &start in &starts[starts.len().saturating_sub(self.tail)..] {
            let end = rows
                .record
                .read(chunk, start)
                .expect("it has been read before");
            let line = Line::new(&rows.record, chunk, start, end, line_at(start));
            found.tail.push(line);
        }
        found.lines = count_breaks(chunk.bytes());
        found.len = chunk.len as u64;
        found
    }

    #[inline]
    fn tally(&self, rows: &Rows, chunk: &Chunk, found: &mut Findings, line: impl Fn() -> u64) {
        found.rows += 1;
        let label = label(&self.layout.header, |index| rows.record.cell(chunk, index));
        found.has_label |= label.is_some_and(Label::says_total);
        found.short_rows += u64::from(rows.record.len() < self.layout.header.names.len());
        // Counting takes a pass over the chunk, and every cell of a row may show something new.
        let line = LazyCell::new(line);
        for (tally, &index) in found.tallies.iter_mut().zip(self.columns) {
            tally.add(rows.record.cell(chunk, index), 1, || *line);
        }
    }

    /// The same for each row of a run.
    fn tally_run(&self, grid: &Grid, chunk: &Chunk, known: &mut KnownCells, found: &mut Findings) {
        found.rows += grid.len() as u64;
        let says_total = |row| {
            let cell = |index| grid.cell(chunk, row, index);
            label(&self.layout.header, cell).is_some_and(Label::says_total)
        };
        for cells in (0..LABEL_CELLS).filter_map(|index| grid.column(chunk, index)) {
            let mut row = 0;
            while !found.has_label && row < grid.len() {
                let cell = cells.get(row);
                found.has_label = !has_digits_at_ends(cell.cell.text)
                    && known.is_label.get(cell, |text| Label::of(text).is_some())
                    && says_total(row);
                row += 1;
            }
        }
        // Counting takes a pass over the chunk, and every column may show something new.
        let first_line = LazyCell::new(|| line_at(chunk, grid.start_of(0)));
        for (tally, &index) in found.tallies.iter_mut().zip(self.columns) {
            let cells = grid
                .column(chunk, index)
                .expect("the header has the column");
            // Text is not tried as a number first, nor are numbers remembered.
            let has_numbers = !tally.seen.is_text();
            for row in 0..grid.len() {
                let padded = cells.get(row);
                let text = padded.cell.text;
                let plain = if has_numbers {
                    Plain::within(padded.window(), text.len())
                } else {
                    None
                };
                let traits = match plain {
                    Some(plain) => look::plain_traits(&plain, text),
                    None => known.traits.get(padded, look::traits),
                };
                tally.add_known(padded.cell, traits, 1, || *first_line + row as u64);
            }
        }
    }

    fn merge(&self, all: &mut Findings, mut later: Findings) {
        for (tally, later) in all.tallies.iter_mut().zip(&mut later.tallies) {
            later.place(self.file, all.lines);
            tally.merge(later);
        }
        all.quotes.merge(later.quotes, all.lines);
        for mut line in later.tail {
            line.number += all.lines;
            all.tail.push(line);
        }
        all.tail.drain(..all.tail.len().saturating_sub(self.tail));
        if let (None, Some(mut fault)) = (&all.fault, later.fault) {
            fault.line += all.lines;
            all.fault = Some(fault);
        }
        all.has_label |= later.has_label;
        all.rows += later.rows;
        all.short_rows += later.short_rows;
        all.lines += later.lines;
        all.len += later.len;
    }
}
