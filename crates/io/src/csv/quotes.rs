//! Tells how a file uses quotes, by which reading makes a table of all of it.
//!
//! Doubled quotes are tried first, and then backslashes. TSV may also have no quoting at all, as for mongoimport.

use std::ops::Range;

use aggrow_value::{Code, Result, error};

use super::header::Header;
use super::rows::Rows;
use super::survey::{Findings, LineFault};
use crate::Quoting;
use crate::chunks::Chunk;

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
    /// The first line of a record whose every line looks like a row by itself.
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
        // One cell that needs its quotes settles all that is asked here.
        if self.is_needed {
            return;
        }
        let header = &rows.layout.header;
        if looks_like_rows(&chunk.bytes()[row], header) {
            self.joined_rows.get_or_insert_with(line);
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

/// Whether a record has several lines, each of which has the header's number of cells. Two lines must also be alike,
/// since an address with a comma in its second line is common.
fn looks_like_rows(record: &[u8], header: &Header) -> bool {
    if header.names.len() < 2 || memchr::memchr2(b'\n', b'\r', record).is_none() {
        return false;
    }
    let lines = record.split(|byte| b"\r\n".contains(byte));
    let lines: Vec<Vec<&[u8]>> = lines
        .filter(|line| !line.is_empty())
        .map(|line| line.split(|&byte| byte == header.delimiter).collect())
        .collect();
    let start = |cell: &[u8]| {
        let first = cell.first().copied().unwrap_or_default();
        (first == b' ', first.is_ascii_digit())
    };
    let are_alike = |(a, b): (&&[u8], &&[u8])| {
        let has_quote = a.contains(&b'"') || b.contains(&b'"');
        start(a).0 == start(b).0 && (has_quote || start(a).1 == start(b).1)
    };
    lines.iter().all(|cells| cells.len() == header.names.len())
        && match &lines[..] {
            [] | [_] => false,
            [first, second] if header.delimiter != b'\t' => first.iter().zip(second).all(are_alike),
            _ => true,
        }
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
        .filter(|_| !doubled.quotes.is_needed)
    {
        let error = error!(
            Code::FAILED_TO_PARSE,
            "a quote joins lines that each look like a row; --quoting none reads them as rows, and --quoting double \
             as one"
        );
        return Err(LineFault { line, error }.in_file(file));
    }
    Ok((Quoting::Double, doubled))
}
