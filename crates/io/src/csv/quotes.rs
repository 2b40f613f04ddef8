//! Tells how a file uses quotes, by which reading makes a table of all of it.
//!
//! Doubled quotes are tried first, and then backslashes. TSV may also have no quoting at all, as for mongoimport.

use std::ops::Range;

use aggrow_value::{Code, Error, Result, error};

use super::header::Header;
use super::rows::Rows;
use super::survey::{Findings, LineFault};
use crate::Quoting;
use crate::chunking::chunks::Chunk;

/// What the quotes of a file show when they are read as quoting.
#[derive(Default)]
pub struct QuoteUse {
    /// How many rows have a quoted cell.
    quoted_rows: u64,
    /// Some cell cannot be written without quotes: it has the delimiter, a line break or a quote.
    is_needed: bool,
    /// Some cell has what spreadsheets put in quotes though they need not, such as a comma in TSV.
    is_customary: bool,
    /// Some cell without quotes around it has one inside, which a writer that quotes would not leave so.
    has_bare_quote: bool,
    /// Some cell has several lines that do not look like rows, so the file's writer does quote line breaks.
    has_line_breaks: bool,
    /// The first line of a record whose lines look like rows by themselves.
    joined_rows: Option<u64>,
}

impl QuoteUse {
    /// Notes a row that has a quote.
    pub fn add(
        &mut self,
        rows: &Rows,
        chunk: &Chunk,
        row: Range<usize>,
        line: impl FnOnce() -> u64,
    ) {
        // Such a cell settles all that is asked here.
        if self.has_line_breaks {
            return;
        }
        let header = &rows.layout.header;
        let text = &chunk.bytes()[row];
        let has_lines = memchr::memchr2(b'\n', b'\r', text).is_some();
        let is_vouched = || {
            let mut cells = rows.record.cells(chunk).enumerate();
            cells.any(|(index, cell)| header.vouches_for(index, cell))
        };
        let columns = header.names.len();
        let joins_cells = header.delimiter == b'\t'
            && rows.record.len() < columns
            && memchr::memchr_iter(b'\t', text).count() + 1 == columns;
        let joins_lines = has_lines && looks_like_rows(text, header.delimiter, columns);
        if (joins_lines || (joins_cells && !has_lines)) && !is_vouched() {
            self.joined_rows.get_or_insert_with(line);
            return;
        }
        self.has_line_breaks = has_lines;
        if self.is_needed {
            return;
        }
        let mut is_quoted = false;
        for cell in rows.record.cells(chunk) {
            let has = |bytes: &[u8]| cell.text.iter().any(|byte| bytes.contains(byte));
            if cell.is_quoted {
                is_quoted = true;
                self.is_needed |= has(&[header.delimiter, b'"', b'\n', b'\r']);
                self.is_customary |=
                    has(b",;|") || cell.text.is_empty() || cell.text.trim_ascii() != cell.text;
            } else {
                self.has_bare_quote |= has(b"\"");
            }
        }
        self.quoted_rows += u64::from(is_quoted);
    }

    pub fn merge(&mut self, later: QuoteUse, earlier_lines: u64) {
        self.quoted_rows += later.quoted_rows;
        self.is_needed |= later.is_needed;
        self.has_line_breaks |= later.has_line_breaks;
        self.is_customary |= later.is_customary;
        self.has_bare_quote |= later.has_bare_quote;
        let joined_rows = later.joined_rows.map(|line| line + earlier_lines);
        self.joined_rows = self.joined_rows.or(joined_rows);
    }

    /// Whether, in a file of that many rows, its quotes are more likely a part of the text.
    fn are_text(&self, rows: u64) -> bool {
        let is_selective = !self.is_customary && self.quoted_rows < rows;
        let has_cause = self.quoted_rows > 0 && (self.has_bare_quote || is_selective);
        !self.is_needed && (self.joined_rows.is_some() || has_cause)
    }
}

/// Whether the first line of a record, and most of its lines, are like rows with that many cells. An address may have a
/// comma in its second line, but then with a space after it, or with a word where the first line has a number.
pub fn looks_like_rows(record: &[u8], delimiter: u8, columns: usize) -> bool {
    let lines = record.split(|byte| b"\r\n".contains(byte));
    let lines: Vec<Vec<&[u8]>> = lines
        .filter(|line| !line.is_empty())
        .map(|line| line.split(|&byte| byte == delimiter).collect())
        .collect();
    let [first, _, ..] = &lines[..] else {
        return false;
    };
    let is_alike = |(model, cell): (&&[u8], &&[u8])| {
        let is_number = |cell: &[u8]| cell.first().is_some_and(u8::is_ascii_digit);
        let is_word = !cell.is_empty() && !is_number(cell) && !cell.contains(&b'"');
        model.starts_with(b" ") == cell.starts_with(b" ") && !(is_number(model) && is_word)
    };
    let is_row = |cells: &&Vec<&[u8]>| {
        let is_prose = cells.last().is_some_and(|last| last.is_empty()) && columns == 2;
        cells.len() == columns
            && (delimiter == b'\t' || (!is_prose && first.iter().zip(*cells).all(is_alike)))
    };
    columns > 1 && first.len() == columns && 2 * lines.iter().filter(is_row).count() > lines.len()
}

pub fn joined_rows() -> Error {
    error!(
        Code::FAILED_TO_PARSE,
        "a quote joins what looks like several rows or cells; --quoting none keeps them apart, and --quoting double \
         reads them as one"
    )
}

/// The file's quoting, with what a survey finds under it. `survey` is told whether that reading is the first choice.
pub fn find(
    file: &str,
    header: &Header,
    survey: impl Fn(Quoting, bool) -> Result<Findings>,
) -> Result<(Quoting, Findings)> {
    let doubled = survey(Quoting::Double, true)?;
    let may_be_unquoted = header.delimiter == b'\t'
        && !doubled.quotes.is_needed
        && header.names.iter().all(|name| !name.is_quoted);
    let is_faulty = doubled.fault.is_some();
    let others = [
        (Quoting::Backslash, is_faulty),
        (
            Quoting::None,
            may_be_unquoted && (is_faulty || doubled.quotes.are_text(doubled.rows)),
        ),
    ];
    for (quoting, is_worth_trying) in others {
        if is_worth_trying && let findings @ Findings { fault: None, .. } = survey(quoting, false)?
        {
            return Ok((quoting, findings));
        }
    }
    if let Some(line) = doubled
        .quotes
        .joined_rows
        .filter(|_| !doubled.quotes.has_line_breaks)
    {
        let error = joined_rows();
        return Err(LineFault { line, error }.in_file(file));
    }
    Ok((Quoting::Double, doubled))
}
