//! Finds the rows that are totals of the rows above them.
//!
//! The survey notes whether any row starts with a word such as `Total`. Only then, or if the last row's numbers are
//! large enough, are the columns added up in a pass of their own.

use aggrow_value::Result;

use super::label::{Label, label};
use super::line::{Line, OwnedCell, count_breaks};
use super::look::{self, Traits};
use super::number;
use super::rows::{Layout, Rows};
use super::survey::{Bounds, Findings, each_chunk};
use crate::chunking::chunks::Chunk;
use crate::chunking::row_source::Fault;
use crate::input::file::Content;

/// A sum is evidence by its size: a cell equals a sum of 100 by chance about once in as many files.
const CONVINCING_SUM: f64 = 100.0;
/// Less is enough in a row that has a label, or no name at all.
const CONVINCING_LABELLED_SUM: f64 = 10.0;

/// A total is taken to be at least this fraction of what the first rows let expect. That spares most files a pass.
const EXPECTED_FRACTION: f64 = 1.0 / 16.0;

/// A row that is no data, or may be none.
pub struct Total {
    pub line: u64,
    /// Where in the file it starts.
    pub start: u64,
    pub is_sure: bool,
    /// What it shows, as the end of a sentence about it.
    pub sign: &'static str,
}

/// A number with a decimal point, and with a decimal comma.
type Readings = [f64; 2];

fn readings(cell: &[u8]) -> [Option<f64>; 2] {
    [b'.', b','].map(|mark| {
        let value = number::parse(cell.trim_ascii(), mark)?.as_f64()?;
        value.is_finite().then_some(value)
    })
}

/// Those of some rows, for each column.
#[derive(Clone)]
struct Sums {
    columns: Vec<Readings>,
    rows: u64,
    /// How many of the rows have a number that is not zero.
    addends: u64,
}

/// How a row's numbers compare with some sums.
struct Agreement {
    /// The product of those that agree, each in units of its last digit.
    evidence: f64,
    has_nonzero: bool,
    is_complete: bool,
}

impl Agreement {
    /// Whether it is enough for a row that says `Total`.
    fn is_fair(&self) -> bool {
        (self.is_complete && self.has_nonzero) || self.evidence >= CONVINCING_LABELLED_SUM
    }
}

impl Sums {
    fn new(columns: usize) -> Sums {
        Sums {
            columns: vec![[0.0; 2]; columns],
            rows: 0,
            addends: 0,
        }
    }

    fn add_row<'a>(&mut self, cells: impl Iterator<Item = &'a [u8]>) {
        let mut has_addend = false;
        for (sums, cell) in self.columns.iter_mut().zip(cells) {
            if look::traits(cell).has(Traits::NUMBER) {
                let values = readings(cell).map(|value| value.unwrap_or(0.0));
                has_addend |= values != [0.0; 2];
                add(sums, values);
            }
        }
        self.rows += 1;
        self.addends += u64::from(has_addend);
    }

    fn merge(&mut self, later: &Sums) {
        for (sums, &more) in self.columns.iter_mut().zip(&later.columns) {
            add(sums, more);
        }
        self.rows += later.rows;
        self.addends += later.addends;
    }

    /// Each number of the row, with the sum of its column, in either reading.
    fn pairs(&self, row: &Line) -> impl Iterator<Item = [Option<(f64, f64)>; 2]> {
        let pair = |(cell, sums): (&OwnedCell, &Readings)| {
            let values = readings(cell.text.as_bytes());
            [0, 1].map(|mark| Some((values[mark]?, sums[mark])))
        };
        let pairs = row.cells.iter().zip(&self.columns).map(pair);
        pairs.filter(|pairs| pairs.iter().any(Option::is_some))
    }

    fn agreement(&self, row: &Line) -> Agreement {
        // Rounded amounts need not add up exactly.
        let units = |(value, sum): (f64, f64)| {
            let is_whole = value.fract() == 0.0 && sum.fract() == 0.0;
            let (unit, rounding) = match is_whole {
                true => (1.0, 0.0),
                false => (0.01, 0.01 * (self.rows as f64).sqrt()),
            };
            ((sum - value).abs() <= rounding + sum.abs() * 1e-12).then_some(value.abs() / unit)
        };
        let mut agreement = Agreement {
            evidence: 1.0,
            has_nonzero: false,
            is_complete: true,
        };
        for pairs in self.pairs(row) {
            let units = pairs.into_iter().flatten().find_map(units);
            agreement.evidence *= units.unwrap_or(0.0).max(1.0);
            agreement.has_nonzero |= units.is_some_and(|units| units > 0.0);
            agreement.is_complete &= units.is_some();
        }
        agreement
    }

    fn has_mean(&self, row: &Line) -> bool {
        let is_mean = |(value, sum): (f64, f64)| {
            value != 0.0 && (sum / self.rows as f64 - value).abs() <= value.abs() * 0.005
        };
        self.rows > 1 && self.pairs(row).flatten().flatten().any(is_mean)
    }
}

fn add(sums: &mut Readings, more: Readings) {
    sums[0] += more[0];
    sums[1] += more[1];
}

/// Some rows of data, and the row after them that could be a total.
struct Stretch {
    sums: Sums,
    candidate: Option<(Line, Option<Label>)>,
}

/// Follows a file's stretches in order.
struct Ledger {
    since_total: Sums,
    all: Sums,
    last_start: u64,
    /// Whether the last row is the only one without a name in its first cell.
    last_lacks_name: bool,
    /// Whether a row of data has said `Total`, as a category or a company may.
    has_total_as_data: bool,
    /// The first row, if it says `Total`. Its numbers are in no sum.
    leading: Option<Line>,
    totals: Vec<Total>,
}

impl Ledger {
    fn add(&mut self, sums: &Sums) {
        self.since_total.merge(sums);
        self.all.merge(sums);
    }

    fn weigh(&mut self, row: &Line, label: Option<Label>) {
        if self.all.rows == 0 && self.leading.is_none() && label == Some(Label::Total) {
            self.leading = Some(row.clone());
            self.has_total_as_data = true;
            return;
        }
        let Some((is_sure, sign)) = self.verdict(row, label) else {
            let mut sums = Sums::new(self.all.columns.len());
            sums.add_row(row.cells.iter().map(|cell| cell.text.as_bytes()));
            self.has_total_as_data |= label == Some(Label::Total);
            return self.add(&sums);
        };
        self.since_total = Sums::new(self.all.columns.len());
        self.totals.push(Total {
            line: row.number,
            start: row.start,
            is_sure,
            sign,
        });
    }

    fn finish(mut self) -> Vec<Total> {
        if let Some(row) = self.leading.filter(|row| self.all.agreement(row).is_fair()) {
            let total = Total {
                line: row.number,
                start: row.start,
                is_sure: false,
                sign: "is the total of the rows below it",
            };
            self.totals.insert(0, total);
        }
        self.totals
    }

    fn verdict(&self, row: &Line, label: Option<Label>) -> Option<(bool, &'static str)> {
        let is_last = row.start == self.last_start;
        let is_named = label.is_some() || self.last_lacks_name;
        for sums in [&self.since_total, &self.all] {
            let agreement = sums.agreement(row);
            let is_whole = agreement.is_complete && agreement.has_nonzero;
            let is_large = agreement.evidence >= CONVINCING_LABELLED_SUM;
            let is_sure = label == Some(Label::Total) && agreement.is_fair();
            let is_likely = match sums.addends {
                _ if label.is_some() && !self.totals.is_empty() => agreement.is_fair(),
                0 | 1 => false,
                _ if label == Some(Label::Part) && is_last => agreement.is_fair(),
                2 => is_named && is_large,
                _ => (is_named && is_large) || (is_whole && agreement.evidence >= CONVINCING_SUM),
            };
            if is_sure || is_likely {
                return Some((is_sure, "is the total of rows above it"));
            }
        }
        let has_amount =
            |cell: &OwnedCell| cell.traits().has(Traits::NUMBER) || cell.text.starts_with('=');
        match label {
            Some(Label::Mean) if self.all.has_mean(row) => {
                Some((false, "is the mean of the rows above it"))
            }
            Some(Label::Total)
                if is_last && !self.has_total_as_data && row.cells.iter().any(has_amount) =>
            {
                Some((
                    false,
                    "says that it is a total, but is not that of the rows above it",
                ))
            }
            _ => None,
        }
    }
}

/// Whether each number of a row is large enough for a total of that many rows, which start as the sample does.
fn is_large(row: &Line, sample: &[Line], rows: u64) -> bool {
    let is_large = |(index, cell): (usize, &OwnedCell)| {
        let above = sample
            .iter()
            .map(|line| readings(line.cell(index).text.as_bytes()));
        let sum: f64 = above.filter_map(|[point, comma]| point.or(comma)).sum();
        let expected = sum.abs() / sample.len() as f64 * rows as f64;
        let mut values = readings(cell.text.as_bytes()).into_iter().flatten();
        values.any(|value| value.abs() >= expected * EXPECTED_FRACTION)
    };
    let cells = row.cells.iter().enumerate();
    let mut numbers = cells
        .filter(|(_, cell)| cell.traits().has(Traits::NUMBER))
        .peekable();
    numbers.peek().is_some() && numbers.all(is_large)
}

/// `sample` has the first rows. `content` is read only if some row could be a total.
pub fn find(
    layout: &Layout,
    findings: &Findings,
    sample: &[Line],
    content: impl FnOnce() -> Result<Content>,
    bounds: Bounds<'_>,
) -> Result<Vec<Total>> {
    let [.., _, last] = &findings.tail[..] else {
        return Ok(Vec::new());
    };
    let sample = &sample[..sample.partition_point(|line| line.start < last.start)];
    let lacks_name = |line: &Line| look::is_no_value(line.cell(0).text.trim().as_bytes());
    let last_lacks_name = lacks_name(last) && !sample.iter().any(lacks_name);
    let has_label = label(&layout.header, |index| last.cell(index).borrowed()).is_some();
    let could_be_total = has_label || last_lacks_name || is_large(last, sample, findings.rows);
    let mut cells = last.cells.iter().enumerate();
    let is_vouched = cells.any(|(index, cell)| layout.header.vouches_for(index, cell.borrowed()));
    let weighs_last = could_be_total && !is_vouched;
    if !findings.has_label && !weighs_last {
        return Ok(Vec::new());
    }
    let none = Sums::new(layout.header.names.len());
    let mut ledger = Ledger {
        since_total: none.clone(),
        all: none,
        last_start: last.start,
        last_lacks_name,
        has_total_as_data: false,
        leading: None,
        totals: Vec::new(),
    };
    let mut lines = 0;
    let mut outcome = Ok(());
    let take = |chunk: Result<(Vec<Stretch>, u64)>| {
        outcome = chunk.map(|(stretches, breaks)| {
            for Stretch { sums, candidate } in stretches {
                ledger.add(&sums);
                if let Some((mut row, label)) = candidate {
                    row.number += lines;
                    ledger.weigh(&row, label);
                }
            }
            lines += breaks;
        });
        outcome.is_ok()
    };
    let unlabelled = weighs_last.then_some(last.start);
    let visit = |chunk: &Chunk| {
        (
            stretches(layout, chunk, unlabelled),
            count_breaks(chunk.bytes()),
        )
    };
    each_chunk(content()?, layout, bounds, visit, take)?;
    outcome.map(|()| ledger.finish())
}

/// The row at `unlabelled` is a candidate whatever it says. Lines are counted from the chunk's start.
fn stretches(layout: &Layout, chunk: &Chunk, unlabelled: Option<u64>) -> Vec<Stretch> {
    let none = Sums::new(layout.header.names.len());
    let mut stretches = Vec::new();
    let mut sums = none.clone();
    let mut rows = Rows::new(layout.clone());
    let mut at = 0;
    let mut counted = 0;
    let mut line = 1;
    while let Some(row) = rows.next(chunk, at).transpose() {
        let row = match row {
            Ok(row) => row,
            Err(Fault { at: place, .. }) => {
                at = Rows::after_fault(chunk, place);
                continue;
            }
        };
        at = row.end;
        let label = label(&layout.header, |index| rows.record.cell(chunk, index));
        if label.is_none() && unlabelled != Some(chunk.offset + row.start as u64) {
            sums.add_row(rows.record.cells(chunk).map(|cell| cell.text));
            continue;
        }
        line += count_breaks(&chunk.bytes()[counted..row.start]);
        counted = row.start;
        let candidate = Line::new(&rows.record, chunk, row.start, row.end, line);
        stretches.push(Stretch {
            sums: std::mem::replace(&mut sums, none.clone()),
            candidate: Some((candidate, label)),
        });
    }
    stretches.push(Stretch {
        sums,
        candidate: None,
    });
    stretches
}
