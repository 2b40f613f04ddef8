//! Finds a table's header and its first row of data: past a title, and past a row of units.

use aggrow_value::{Code, Result, bail, ensure};

use super::column_type::utf8;
use super::delimiter;
use super::line::{Line, OwnedCell, sample};
use super::look::Traits;
use super::records::Syntax;
use crate::input::Opened;
use crate::json::BYTE_ORDER_MARK;
use crate::{Quoting, ReadOptions};

const ADVICE: &str = "--header-line names the header's line, or 0 for none";

#[rustfmt::skip]
const UNITS: &[&str] = &[
    "%", "$", "€", "£", "¥", "usd", "eur", "gbp", "chf", "mg", "g", "kg", "t", "lb", "lbs", "oz", "µm", "mm", "cm", "m",
    "km", "in", "ft", "mi", "m2", "m²", "m3", "m³", "ml", "l", "ms", "s", "sec", "min", "h", "days", "years", "°c", "°f",
    "k", "pa", "hpa", "bar", "v", "a", "w", "kw", "kwh", "hz", "m/s", "km/h", "mph", "pcs", "units",
];

pub struct Header {
    pub delimiter: u8,
    /// A blank one for each column if the file has no header.
    pub names: Vec<OwnedCell>,
    /// Where in the file the data starts.
    pub data_start: u64,
    /// The first rows of data.
    pub sample: Vec<Line>,
    /// What was left out.
    pub notes: Vec<String>,
}

impl Header {
    pub fn find(opened: &Opened, is_named_tsv: bool, options: &ReadOptions) -> Result<Header> {
        let (start, named_delimiter) = text_start(&opened.sample, options)?;
        let delimiter = match options.delimiter.or(named_delimiter) {
            Some(delimiter) => delimiter,
            None => delimiter::find(opened, start, is_named_tsv)?,
        };
        let quoting = options.quoting.unwrap_or(Quoting::Double);
        let lines = sample(opened, start, Syntax { delimiter, quoting });
        ensure!(
            opened.is_whole() || !lines.is_empty(),
            Code::FAILED_TO_PARSE,
            "there is no whole line in its first 64 KB"
        );
        let mut header = Header {
            delimiter,
            names: Vec::new(),
            data_start: start as u64,
            sample: lines,
            notes: Vec::new(),
        };
        if options.header_line == Some(0) || header.sample.is_empty() {
            let widths = header.sample.iter().map(|line| line.cells.len());
            header.names = vec![OwnedCell::default(); widths.max().unwrap_or(0)];
        } else {
            header.take_names(&opened.sample, options.header_line.is_some())?;
        }
        match options.skip_rows {
            Some(count) => header.skip(count, opened.is_whole())?,
            None if options.header_line == Some(0) => {}
            None => header.skip_units()?,
        }
        Ok(header)
    }

    /// Whether a quote in the data says something: it does if the writer left a name without one.
    pub fn has_bare_name(&self) -> bool {
        let is_bare = |name: &OwnedCell| !name.is_quoted && !name.is_blank();
        self.names.iter().any(is_bare)
    }

    fn take_names(&mut self, text: &[u8], is_given: bool) -> Result<()> {
        let index = if is_given {
            0
        } else {
            past_title(&self.sample)
        };
        let line = self.sample.drain(..=index).next_back();
        let line = line.expect("the sample has that row");
        let number = line.number;
        utf8(&text[line.start as usize..line.end as usize])
            .map_err(|error| error.within(format_args!("line {number}")))?;
        if let Some(cell) = data_cell(&line, &self.sample).filter(|_| !is_given) {
            bail!(
                Code::FAILED_TO_PARSE,
                "line {number} has {:?}, and so looks like data and not like a header; {ADVICE}",
                cell.text
            );
        }
        if index > 0 {
            self.notes.push(format!(
                "line {number} is the header, and the text above it is left out"
            ));
        }
        self.data_start = line.end;
        self.names = line.cells;
        Ok(())
    }

    fn skip(&mut self, count: usize, is_whole: bool) -> Result<()> {
        ensure!(
            count <= self.sample.len() || is_whole,
            Code::BAD_VALUE,
            "--skip-rows reaches only the rows near the file's start"
        );
        let skipped = self.sample.drain(..count.min(self.sample.len()));
        self.data_start = skipped.last().map_or(self.data_start, |line| line.end);
        Ok(())
    }

    /// Leaves out a first row that has units where all others have numbers, and fails on one that may be such a row.
    fn skip_units(&mut self) -> Result<()> {
        let [first, rest @ ..] = &self.sample[..] else {
            return Ok(());
        };
        let is_data =
            |cell: &OwnedCell| cell.traits().is_typed() || (cell.is_quoted && self.has_bare_name());
        if first.cells.iter().any(is_data) {
            return Ok(());
        }
        let labels: Vec<&OwnedCell> = labels(first, rest).collect();
        let is_unit = |cell: &&OwnedCell| {
            let text = cell.text.trim().to_lowercase();
            UNITS.contains(&&*text)
                || matches!(text.as_bytes(), [b'(', .., b')'] | [b'[', .., b']'])
        };
        let units = labels.iter().copied().filter(is_unit).count();
        let has_only_labels = labels.len() == first.filled();
        let number = first.number;
        if units == first.filled() && self.names.len() > 1 {
            self.notes
                .push(format!("line {number} has units, and is left out"));
            return self.skip(1, true);
        }
        let is_odd = labels.len() > 1 || units > 0 || (has_only_labels && self.names.len() > 1);
        ensure!(
            !is_odd,
            Code::FAILED_TO_PARSE,
            "line {number} has {:?} where the rows below have values, like a row of units or a second header; \
             --skip-rows 1 leaves it out, --skip-rows 0 reads it as data, and {ADVICE}",
            labels[0].text
        );
        Ok(())
    }
}

/// Where the text that may hold the header starts, and the delimiter that a first line `sep=;` names for Excel.
fn text_start(text: &[u8], options: &ReadOptions) -> Result<(usize, Option<u8>)> {
    let mut start = text.len() - text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text).len();
    let mut delimiter = None;
    if let [b's', b'e', b'p', b'=', named @ 1..=0x7F, b'\r' | b'\n', ..] = text[start..] {
        start += "sep=;".len();
        delimiter = Some(named).filter(|named| !b"\"\r\n".contains(named));
    }
    if let Some(line @ 2..) = options.header_line {
        let line_break = if text.contains(&b'\n') { b'\n' } else { b'\r' };
        let Some(end) = memchr::memchr_iter(line_break, text).nth(line - 2) else {
            bail!(Code::BAD_VALUE, "line {line} is not near its start")
        };
        start = end + 1;
    }
    Ok((start, delimiter))
}

/// The place of the first row that is as wide as most, and is no title in one cell.
pub fn first_full_row(lines: &[Line]) -> usize {
    let mut widths: Vec<usize> = lines.iter().map(Line::width).collect();
    widths.sort_unstable();
    let commonest = widths.chunk_by(|a, b| a == b).max_by_key(|run| run.len());
    let width = commonest.map_or(0, |run| run[0]);
    // pandas leaves the name of its index blank.
    let is_full = |line: &Line| {
        let has_names = line.filled() >= width.min(2) || (width == 2 && line.cell(0).is_blank());
        line.cells.len() >= width && line.width() + 1 >= width && has_names
    };
    lines.iter().position(is_full).unwrap_or(0)
}

/// The place of the header. Rows above the first full one are passed only if that one is surely the header.
fn past_title(lines: &[Line]) -> usize {
    let index = first_full_row(lines);
    let (above, [candidate, below @ ..]) = lines.split_at(index) else {
        return 0;
    };
    let Some(last_above) = above.last() else {
        return 0;
    };
    let is_marked = |line: &Line| line.cells.len() > 1 || line.cell(0).text.starts_with('#');
    let is_title = above.iter().all(|line| line.filled() == 1)
        && (candidate.is_apart_from(last_above) || above.iter().all(is_marked));
    let is_header = data_cell(candidate, below).is_none()
        && (is_title || labels(candidate, below).next().is_some());
    if is_header { index } else { 0 }
}

/// The row's cells of text that stand above nothing but numbers, dates and the like.
fn labels<'a>(line: &'a Line, below: &'a [Line]) -> impl Iterator<Item = &'a OwnedCell> {
    let is_label = move |&(index, cell): &(usize, &OwnedCell)| {
        let column = column_traits(below, index);
        cell.traits().has(Traits::WORDS | Traits::CODE)
            && !cell.text.starts_with(|first: char| first.is_ascii_digit())
            && column.is_typed()
            && !column.is_text()
    };
    let cells = line.cells.iter().enumerate();
    cells.filter(is_label).map(|(_, cell)| cell)
}

fn column_traits(lines: &[Line], index: usize) -> Traits {
    let traits = lines.iter().map(|line| line.cell(index).traits());
    traits.fold(Traits::NONE, |all, own| all | own)
}

/// A cell which shows that the row is data, and no header.
fn data_cell<'a>(line: &'a Line, below: &[Line]) -> Option<&'a OwnedCell> {
    let is_year = |cell: &OwnedCell| matches!(cell.text.trim().parse::<u32>(), Ok(1800..=2200));
    // pandas numbers the columns that have no name.
    let is_numbered = line.cell(0).is_blank()
        && (1..line.cells.len()).all(|index| line.cell(index).text == (index - 1).to_string());
    let has_labels = labels(line, below).next().is_some();
    let is_data = |&(index, cell): &(usize, &OwnedCell)| {
        let mut column = below.iter().map(|line| line.cell(index));
        let traits = cell.traits();
        if cell.is_quoted && column.clone().any(|own| !own.is_quoted && !own.is_blank()) {
            false
        } else if is_year(cell) {
            below.is_empty() || column.all(|own| is_year(own) || own.is_blank())
        } else if traits.has(Traits::DATE) {
            below.is_empty() || column_traits(below, index).has(Traits::DATE)
        } else if traits.is_typed() {
            !is_numbered
        } else if cell.text.starts_with('0') && cell.text.bytes().all(|byte| byte.is_ascii_digit())
        {
            true
        } else {
            let repeats_name = |row: &Line| {
                let own = row.cell(index);
                let is_header_again =
                    (0..line.cells.len()).all(|at| row.cell(at).text == line.cell(at).text);
                own.text == cell.text && own.is_quoted == cell.is_quoted && !is_header_again
            };
            let is_marked = cell.is_quoted && line.cells.iter().any(|name| !name.is_quoted);
            traits.is_text() && !is_marked && line.cells.len() > 1 && below.iter().any(repeats_name)
        }
    };
    let found = line.cells.iter().enumerate().find(is_data);
    found.map(|(_, cell)| cell).filter(|_| !has_labels)
}
