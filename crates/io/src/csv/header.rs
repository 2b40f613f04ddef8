//! Finds a table's header and its first row of data: past a title, and past a row of units.

use aggrow_value::{Code, Error, Result, bail, ensure};

use super::column_type::utf8;
use super::line::{Line, OwnedCell, sample};
use super::look::Traits;
use super::records::{Cell, Syntax};
use super::{Dialect, delimiter, is_plain_name, quotes};
use crate::excerpt::excerpt;
use crate::input::{MAX_TABLE_SAMPLE_BYTES, Opened};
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
    has_bare_name: bool,
    /// Where in the file the data starts.
    pub data_start: u64,
    /// The first rows of data.
    pub sample: Vec<Line>,
    /// What was left out.
    pub notes: Vec<String>,
}

impl Header {
    /// That of a text which has only data.
    pub fn of(delimiter: u8, names: Vec<OwnedCell>) -> Header {
        Header {
            delimiter,
            names,
            has_bare_name: false,
            data_start: 0,
            sample: Vec::new(),
            notes: Vec::new(),
        }
    }

    pub fn find(opened: &Opened, dialect: &Dialect, options: &ReadOptions) -> Result<Header> {
        let (start, named_delimiter) = text_start(&opened.sample, options)?;
        let delimiter = match options.delimiter.or(named_delimiter) {
            Some(delimiter) => delimiter,
            None => delimiter::find(opened, start, *dialect == Dialect::NamedTsv)?,
        };
        let quoting = options.quoting.unwrap_or(Quoting::Double);
        let lines = sample(opened, start, Syntax { delimiter, quoting });
        ensure!(
            opened.is_whole() || !lines.is_empty(),
            Code::FAILED_TO_PARSE,
            "there is no whole line in its first {} MiB",
            MAX_TABLE_SAMPLE_BYTES >> 20
        );
        let mut header = Header {
            data_start: start as u64,
            sample: lines,
            ..Header::of(delimiter, Vec::new())
        };
        if options.header_line == Some(0) || header.sample.is_empty() {
            let widths = header.sample.iter().map(|line| line.cells.len());
            header.names = vec![OwnedCell::default(); widths.max().unwrap_or(0)];
        } else {
            header.take_names(&opened.sample, options)?;
        }
        // A sheet's quotes follow its formats, and vouch for no row.
        header.has_bare_name &= !dialect.is_sheet();
        match options.skip_rows {
            Some(count) => header.skip(count, opened.is_whole())?,
            None if options.header_line == Some(0) => {}
            None => header.skip_units()?,
        }
        Ok(header)
    }

    /// Whether a quote in the data says something: it does if the writer left a name without one.
    pub fn has_bare_name(&self) -> bool {
        self.has_bare_name
    }

    /// Whether a column's name is in quotes while another's is not, as when aggrow marks a column as text.
    pub fn may_mark(&self, index: usize) -> bool {
        self.names.get(index).is_some_and(|name| name.is_quoted) && self.has_bare_name()
    }

    /// Whether a cell is written as aggrow writes text that only looks like a total, a unit or a row.
    pub fn vouches_for(&self, index: usize, cell: Cell<'_>) -> bool {
        let Some(name) = self.names.get(index) else {
            return false;
        };
        let is_needless = is_plain_name(&name.text) || !cell.text.contains(&b' ');
        name.text.ends_with(".string()") || (cell.is_quoted && is_needless && self.may_mark(index))
    }

    fn take_names(&mut self, text: &[u8], options: &ReadOptions) -> Result<()> {
        let is_given = options.header_line.is_some();
        let index = if is_given {
            0
        } else {
            past_title(&self.sample)
        };
        let line = self.sample.drain(..=index).next_back();
        let line = line.expect("the sample has that row");
        let number = line.number;
        let located = |error: Error| error.within(format_args!("line {number}"));
        let text = &text[line.start as usize..line.end as usize];
        utf8(text).map_err(located)?;
        if options.quoting.is_none()
            && quotes::looks_like_rows(text, self.delimiter, line.cells.len())
        {
            return Err(located(quotes::joined_rows()));
        }
        if let Some(other) = later_header(&line, &self.sample).filter(|_| !is_given) {
            bail!(
                Code::FAILED_TO_PARSE,
                "its header could be line {number} or line {}; {ADVICE}",
                other.number
            );
        }
        if let Some(cell) = data_cell(&line, &self.sample).filter(|_| !is_given) {
            bail!(
                Code::FAILED_TO_PARSE,
                "line {number} has {:?}, and so looks like data and not like a header; {ADVICE}",
                excerpt(&cell.text)
            );
        }
        if index > 0 {
            self.notes.push(format!(
                "line {number} is the header, and the text above it is left out"
            ));
        }
        self.data_start = line.end;
        self.names = line.cells;
        let is_bare = |name: &OwnedCell| !name.is_quoted && !name.is_blank();
        self.has_bare_name = self.names.iter().any(is_bare);
        Ok(())
    }

    fn skip(&mut self, count: usize, is_whole: bool) -> Result<()> {
        ensure!(
            count <= self.sample.len() || is_whole,
            Code::BAD_VALUE,
            "--skip-rows reaches only the rows near the file's start"
        );
        let mut skipped = self.sample.drain(..count.min(self.sample.len()));
        self.data_start = skipped.next_back().map_or(self.data_start, |line| line.end);
        Ok(())
    }

    /// Leaves out a first row that has units where all others have numbers, and fails on one that may be such a row.
    fn skip_units(&mut self) -> Result<()> {
        let [first, rest @ ..] = &self.sample[..] else {
            return Ok(());
        };
        // sqlcmd and Markdown rule a line below the header.
        let is_rule =
            |cell: &OwnedCell| cell.text.len() > 1 && cell.text.bytes().all(|byte| byte == b'-');
        if first.cells.iter().all(is_rule) && first.cells.iter().any(|cell| cell.text.len() > 2) {
            self.notes
                .push(format!("line {} is a rule, and is left out", first.number));
            return self.skip(1, true);
        }
        let is_data = |(index, cell): (usize, &OwnedCell)| {
            cell.traits().is_typed() || self.vouches_for(index, cell.borrowed())
        };
        if first.cells.iter().enumerate().any(is_data) {
            return Ok(());
        }
        let labels: Vec<&OwnedCell> = labels(first, rest).collect();
        let is_known = |text: &str| UNITS.contains(&&*text.to_lowercase());
        let is_unit = |cell: &&OwnedCell| {
            let bare = cell.text.trim_matches([' ', '(', ')', '[', ']']);
            is_known(bare)
                || bare
                    .split_once('/')
                    .is_some_and(|(first, _)| is_known(first))
        };
        // `M` and `L` are also sizes.
        let is_one_letter =
            matches!(labels[..], [only] if only.text.len() == 1 && only.text != "%");
        let values = first
            .cells
            .iter()
            .filter(|cell| cell.traits() != Traits::NONE)
            .count();
        let units = labels.iter().copied().filter(is_unit).count();
        let has_only_labels = labels.len() == values;
        let number = first.number;
        if units > 0 && units == values && self.names.len() > 1 && !is_one_letter {
            self.notes
                .push(format!("line {number} has units, and is left out"));
            return self.skip(1, true);
        }
        let is_odd = labels.len() > 1
            || (units > 0 && !is_one_letter)
            || (has_only_labels && values > 0 && self.names.len() > 1);
        ensure!(
            !is_odd,
            Code::FAILED_TO_PARSE,
            "line {number} has {:?} where the rows below have values, like a row of units or a second header; \
             --header-line {number} makes it the header, --skip-rows 1 leaves it out, and --skip-rows 0 reads it as data",
            excerpt(&labels[0].text)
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
        let is_detail = line.cell(0).text.ends_with(':') && !line.cell(1).text.ends_with(':');
        line.cells.len() >= width && line.width() + 1 >= width && has_names && !is_detail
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
    let is_apart = candidate.is_apart_from(last_above);
    let has_single_cells = above.iter().all(|line| line.filled() == 1);
    let is_detail =
        |line: &Line| line.cell(0).text.ends_with(':') || line.cell(0).text.starts_with('#');
    // One word above numbers may be a `pending` in a row of data, so other signs are needed too.
    let needed_labels = match () {
        _ if has_single_cells && (is_apart || above.iter().all(is_marked)) => 0,
        _ if has_single_cells || is_apart || above.iter().all(is_detail) => 1,
        _ => 2,
    };
    let is_header =
        data_cell(candidate, below).is_none() && labels(candidate, below).count() >= needed_labels;
    if is_header { index } else { 0 }
}

/// A row after the first blank one that looks like a header itself, as below `Report,Sales`.
fn later_header<'a>(first: &'a Line, rest: &'a [Line]) -> Option<&'a Line> {
    let earlier = std::iter::once(first).chain(rest);
    let index = earlier
        .zip(rest)
        .position(|(earlier, line)| line.is_apart_from(earlier))?;
    let (line, below) = rest[index..].split_first()?;
    let has_only_text = line.cells.iter().all(|cell| !cell.traits().is_typed());
    let is_first_again = (0..first.cells.len()).all(|at| line.cell(at).text == first.cell(at).text);
    let is_header = has_only_text && !is_first_again && labels(line, below).next().is_some();
    (is_header && first.cells.len() > 1).then_some(line)
}

/// The row's cells of text that stand above nothing but numbers, dates and the like.
fn labels<'a>(line: &'a Line, below: &'a [Line]) -> impl Iterator<Item = &'a OwnedCell> {
    let is_label = move |&(index, cell): &(usize, &OwnedCell)| {
        let column = column_traits(below, index);
        let traits = cell.traits();
        let is_code = cell.text.starts_with(|first: char| first.is_ascii_digit())
            && !traits.has(Traits::WORDS);
        traits.is_text() && !is_code && column.is_typed() && !column.is_text()
    };
    let cells = line.cells.iter().enumerate();
    cells.filter(is_label).map(|(_, cell)| cell)
}

fn column_traits(lines: &[Line], index: usize) -> Traits {
    let traits = lines.iter().map(|line| line.cell(index).traits());
    traits.fold(Traits::NONE, |all, own| all | own)
}

/// Whether both are mail addresses, or codes with digits in the same places, as `09:30` and `10:15` are.
fn is_same_kind(first: &str, second: &str) -> bool {
    let pattern = |text: &str| {
        Vec::from_iter(
            text.bytes()
                .map(|byte| if byte.is_ascii_digit() { b'0' } else { byte }),
        )
    };
    let are_addresses = first.contains('@') && second.contains('@');
    are_addresses || (first != second && pattern(first) == pattern(second))
}

/// A cell which shows that the row is data, and no header.
fn data_cell<'a>(line: &'a Line, below: &[Line]) -> Option<&'a OwnedCell> {
    let is_year = |cell: &OwnedCell| matches!(cell.text.trim().parse::<u32>(), Ok(1800..=2200));
    // pandas numbers the columns that have no name.
    let is_numbered = line.cell(0).is_blank()
        && (1..line.cells.len()).all(|index| line.cell(index).text == (index - 1).to_string());
    // A word above numbers outweighs the weaker signs.
    let has_labels = labels(line, below).next().is_some();
    let years = line.cells.iter().filter(|cell| is_year(cell)).count();
    let has_bare_name = line.cells.iter().any(|name| !name.is_quoted);
    let is_header_again =
        |row: &Line| (0..line.cells.len()).all(|at| row.cell(at).text == line.cell(at).text);
    let others: Vec<&Line> = below.iter().filter(|row| !is_header_again(row)).collect();
    let is_data = |&(index, cell): &(usize, &OwnedCell)| {
        let mut column = below.iter().map(|line| line.cell(index));
        let traits = cell.traits();
        if cell.is_quoted
            && (has_bare_name || column.clone().any(|own| !own.is_quoted && !own.is_blank()))
        {
            false
        } else if traits == Traits::NONE {
            index > 0 && !has_labels && !is_numbered && column_traits(below, index).is_typed()
        } else if is_year(cell) {
            (years == 1 && !has_labels) || column.all(|own| is_year(own) || own.is_blank())
        } else if traits.has(Traits::DATE) {
            below.is_empty() || column_traits(below, index).has(Traits::DATE)
        } else if traits.is_typed() {
            !is_numbered
        } else if cell.text.starts_with('0') && cell.text.bytes().all(|byte| byte.is_ascii_digit())
        {
            true
        } else {
            let repeats_name = |row: &&Line| {
                let own = row.cell(index);
                own.text == cell.text && own.is_quoted == cell.is_quoted
            };
            let is_like_all =
                !below.is_empty() && column.all(|own| is_same_kind(&cell.text, &own.text));
            !has_labels && line.cells.len() > 1 && (is_like_all || others.iter().any(repeats_name))
        }
    };
    let found = line.cells.iter().enumerate().find(is_data);
    found.map(|(_, cell)| cell)
}
