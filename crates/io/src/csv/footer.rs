//! Finds a last row that is no data: the total of the others, a note, or what is left of a row that was cut off.

use aggrow_value::{Code, Error, Result, error};

use super::header::Header;
use super::line::{Line, OwnedCell};
use super::look::Traits;
use super::number;
use super::rows::{Layout, Rows};
use super::survey::{Check, Findings, each_chunk};
use crate::chunks::Chunk;
use crate::file::Content;

const ADVICE: &str = "--skip-footer 1 leaves it out, and --skip-footer 0 reads it as data";

#[rustfmt::skip]
const LABELS: &[&str] = &[
    "total", "totals", "grand total", "subtotal", "sum", "overall", "summe", "gesamt", "gesamtsumme", "gesamtergebnis",
    "insgesamt", "totale", "totaal", "total général", "total general", "somme", "suma", "summa", "razem", "toplam",
    "итого", "всего", "合計", "合计", "总计", "総計", "합계",
];
/// These label a row that sums up the others in another way.
const OTHER_LABELS: &[&str] = &["average", "avg", "mean"];

/// A sum is evidence by its size: a cell equals a sum of 100 by chance about once in as many files.
const CONVINCING_SUM: f64 = 100.0;
const CONVINCING_SUM_WITHOUT_NAME: f64 = 10.0;

/// A total is taken to be at least this fraction of what the first rows let expect. That spares most files a pass.
const EXPECTED_FRACTION: f64 = 1.0 / 16.0;

const MARKS: [u8; 2] = [b'.', b','];

/// Whether the text is nothing but a word for a total.
pub fn is_label(text: &str) -> bool {
    let word = text.trim_matches([' ', ':', '*', '.']);
    let is_same = |label: &&str| word.chars().flat_map(char::to_lowercase).eq(label.chars());
    word.len() <= 16 && LABELS.iter().chain(OTHER_LABELS).any(is_same)
}

/// Whether it has such a word among others, as `Total 2024` and `Total Recall` do.
pub fn has_label(text: &str) -> bool {
    text.split(' ').any(is_label)
}

fn fault(cause: &str) -> Error {
    error!(Code::FAILED_TO_PARSE, "{cause}; {ADVICE}")
}

/// Fails if the last row looks like a note, or as if the file had been cut off in it.
pub fn check_shape(header: &Header, findings: &Findings) -> Result<()> {
    let [.., previous, last] = &findings.tail[..] else {
        return Ok(());
    };
    let is_only_short_row = last.cells.len() < header.names.len() && findings.short_rows == 1;
    let has_one_cell = header.names.len() > 1 && last.width() == 1;
    if has_one_cell && (is_only_short_row || last.is_apart_from(previous)) {
        return Err(fault(
            "the last row has only one cell, like a note below the table",
        ));
    }
    if is_only_short_row && last.end == findings.len {
        return Err(fault(
            "the last row lacks cells and its line break, as if the file were incomplete",
        ));
    }
    Ok(())
}

/// A number in the last row, and the sum of its column. Each is taken with either decimal mark.
struct Candidate {
    column: usize,
    values: [Option<f64>; 2],
    sums: [f64; 2],
}

fn values(cell: &[u8]) -> [Option<f64>; 2] {
    MARKS.map(|mark| {
        let value = number::parse(cell.trim_ascii(), mark)?.as_f64()?;
        value.is_finite().then_some(value)
    })
}

impl Candidate {
    /// The sum in units of its last digit, if it is the row's number. Rounded amounts need not add up exactly.
    fn matching_sum(&self, rows: u64) -> Option<f64> {
        let mut pairs = self.values.into_iter().zip(self.sums);
        pairs.find_map(|(value, sum)| {
            let value = value?;
            let is_whole = value.fract() == 0.0 && sum.fract() == 0.0;
            let unit = if is_whole { 1.0 } else { 0.01 };
            let rounding = if is_whole {
                0.0
            } else {
                unit * (rows as f64).sqrt()
            };
            let is_near = (sum - value).abs() <= rounding + sum.abs() * 1e-12;
            is_near.then_some(value.abs() / unit)
        })
    }

    fn is_large_enough(&self, sample: &[Line], rows: u64) -> bool {
        let cells = sample
            .iter()
            .map(|line| values(line.cell(self.column).text.as_bytes()));
        let sum: f64 = cells.filter_map(|[point, comma]| point.or(comma)).sum();
        let expected = sum.abs() / sample.len() as f64 * rows as f64;
        let is_large = |value: &f64| value.abs() >= expected * EXPECTED_FRACTION;
        self.values.iter().flatten().any(is_large)
    }
}

pub enum LastRow {
    Data,
    Total,
    Doubtful(Error),
}

/// What the last row is. `is_vouched` tells the columns whose cells are data, whatever they say.
/// `content` is read only if that row could be a total.
pub fn judge(
    layout: &Layout,
    findings: &Findings,
    sample: &[Line],
    is_vouched: impl Fn(usize) -> bool,
    content: impl FnOnce() -> Result<Content>,
    check: Check<'_>,
) -> Result<LastRow> {
    let [.., _, last] = &findings.tail[..] else {
        return Ok(LastRow::Data);
    };
    let others = findings.rows.saturating_sub(1);
    let place = last.cells.iter().position(|cell| has_label(&cell.text));
    let label = place.map(|place| last.cell(place));
    let mut candidates = candidates(last);
    if candidates.is_empty() || place.is_some_and(is_vouched) {
        return Ok(LastRow::Data);
    }
    let sample = &sample[..sample.partition_point(|line| line.start < last.start)];
    let lacks_name = last.cell(0).is_blank() && sample.iter().all(|line| !line.cell(0).is_blank());
    let is_large = |candidate: &Candidate| candidate.is_large_enough(sample, others);
    let could_be_total = label.is_some()
        || (lacks_name && others >= 2)
        || (others >= 3 && candidates.iter().all(is_large));
    if !could_be_total {
        return Ok(LastRow::Data);
    }
    let above = Layout {
        data_end: last.start,
        ..layout.clone()
    };
    add_up(&mut candidates, &above, content()?, check)?;
    let sums = candidates.iter().filter_map(|own| own.matching_sum(others));
    let sums: Vec<f64> = sums.collect();
    let evidence: f64 = sums.iter().map(|sum| sum.max(1.0)).product();
    let is_convincing = (lacks_name && evidence >= CONVINCING_SUM_WITHOUT_NAME)
        || (sums.len() == candidates.len() && evidence >= CONVINCING_SUM);
    let label_recurs = |label: &OwnedCell| {
        let mut cells = sample.iter().flat_map(|line| &line.cells);
        cells.any(|cell| cell.text == label.text)
    };
    Ok(match label {
        Some(label) if is_label(&label.text) && !sums.is_empty() && !label_recurs(label) => {
            LastRow::Total
        }
        Some(label) if is_label(&label.text) && !label_recurs(label) => {
            LastRow::Doubtful(fault(&format!(
                "the last row says {:?}, but is not the total of the others",
                label.text
            )))
        }
        _ if is_convincing || (label.is_some() && evidence >= CONVINCING_SUM_WITHOUT_NAME) => {
            LastRow::Doubtful(fault("the last row is the total of the others"))
        }
        _ => LastRow::Data,
    })
}

fn candidates(last: &Line) -> Vec<Candidate> {
    let cells = last.cells.iter().enumerate();
    let numbers = cells.filter(|(_, cell)| cell.traits().has(Traits::NUMBER));
    let candidate = |(column, cell): (usize, &OwnedCell)| Candidate {
        column,
        values: values(cell.text.as_bytes()),
        sums: [0.0; 2],
    };
    numbers.map(candidate).collect()
}

fn add_up(
    candidates: &mut [Candidate],
    layout: &Layout,
    content: Content,
    check: Check<'_>,
) -> Result<()> {
    let columns: Vec<usize> = candidates.iter().map(|own| own.column).collect();
    let visit = |chunk: &Chunk| {
        let mut sums = vec![[0.0; 2]; columns.len()];
        let mut rows = Rows::new(layout.clone());
        let mut at = 0;
        while let Some(row) = rows.next(chunk, at).transpose() {
            match row {
                Ok(row) => at = row.end,
                Err((place, _)) => {
                    at = Rows::after_fault(chunk, place);
                    continue;
                }
            }
            for (sum, &column) in sums.iter_mut().zip(&columns) {
                let values = values(rows.record.cell(chunk, column).text);
                add(sum, values.map(|value| value.unwrap_or(0.0)));
            }
        }
        sums
    };
    let mut outcome = Ok(());
    let take = |sums: Result<Vec<[f64; 2]>>| {
        outcome = sums.map(|sums| {
            for (candidate, more) in candidates.iter_mut().zip(sums) {
                add(&mut candidate.sums, more);
            }
        });
        outcome.is_ok()
    };
    each_chunk(content, layout, check, visit, take)?;
    outcome
}

fn add(sums: &mut [f64; 2], more: [f64; 2]) {
    sums[0] += more[0];
    sums[1] += more[1];
}
