//! How a table was saved, as far as its start shows: its delimiter, its header's place and its decimal mark.

use aggrow_value::{Code, Result, bail, ensure};

use super::number;
use super::records::Records;
use crate::ReadOptions;
use crate::input::Opened;
use crate::json::BYTE_ORDER_MARK;

const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];
const SAMPLE_ROWS: usize = 500;

pub struct Dialect {
    pub delimiter: u8,
    pub header: Vec<String>,
    /// Where in the file the line after the header starts.
    pub data_start: usize,
    /// `None` if nothing tells.
    pub decimal_mark: Option<u8>,
    pub warnings: Vec<String>,
}

/// A record of the sample that is not blank.
struct Row {
    start: usize,
    end: usize,
    /// How many cells it has, the empty ones at its end included.
    len: usize,
    /// Up to the last that is not empty.
    cells: Vec<String>,
}

fn rows(opened: &Opened, mut at: usize, delimiter: u8) -> Vec<Row> {
    let (mut records, mut rows) = (Records::new(delimiter), Vec::new());
    let text = &opened.sample[..if opened.is_whole() {
        opened.sample.len()
    } else {
        records.boundary(&opened.sample).unwrap_or(0)
    }];
    while rows.len() < SAMPLE_ROWS
        && let Some(Ok(length @ 1..)) = text.get(at..).map(|rest| records.read(rest))
    {
        let cells: Vec<String> = (0..records.width())
            .map(|index| String::from_utf8_lossy(records.raw(index)).into())
            .collect();
        rows.extend((!cells.is_empty()).then_some(Row {
            start: at,
            end: at + length,
            len: records.len(),
            cells,
        }));
        at += length;
    }
    rows
}

/// The most frequent of some numbers, the greater among equals, and how often it occurs.
fn mode(numbers: impl Iterator<Item = usize>) -> (usize, usize) {
    let mut numbers: Vec<usize> = numbers.collect();
    numbers.sort_unstable();
    let (count, number) = numbers
        .chunk_by(|a, b| a == b)
        .map(|run| (run.len(), run[0]))
        .max()
        .unwrap_or_default();
    (number, count)
}

/// The place of the header: the first row that is as wide as the rest, and is no title in one cell.
fn header_index(rows: &[Row]) -> usize {
    let (width, _) = mode(rows.iter().map(|row| row.cells.len()));
    let filled = |row: &Row| row.cells.iter().filter(|cell| !cell.is_empty()).count();
    let is_header = |row: &Row| {
        row.cells.len() >= width && (filled(row) >= width.min(2) || row.cells[0].is_empty())
    };
    rows.iter().position(is_header).unwrap_or(0)
}

/// How well a delimiter makes a table of the sample: the rows that are as long as the header, then how long that is.
fn fitness(rows: &[Row]) -> Option<(usize, usize)> {
    let rows = &rows[header_index(rows)..];
    let header = rows.first().filter(|header| header.cells.len() > 1)?;
    Some((
        rows.iter()
            .filter(|row| row.len >= header.cells.len() && row.cells.len() <= header.len)
            .count(),
        header.len,
    ))
}

/// Whether some delimiter makes a table of the sample.
pub fn is_table(opened: &Opened) -> bool {
    DELIMITERS
        .iter()
        .any(|&delimiter| fitness(&rows(opened, 0, delimiter)).is_some_and(|(rows, _)| rows > 1))
}

impl Dialect {
    pub fn find(opened: &Opened, is_named_tsv: bool, options: &ReadOptions) -> Result<Dialect> {
        let text = &opened.sample;
        let mut start = if text.starts_with(BYTE_ORDER_MARK) {
            BYTE_ORDER_MARK.len()
        } else {
            0
        };
        let mut delimiter = options.delimiter;
        // Excel's own way to name the delimiter.
        if let [b's', b'e', b'p', b'=', named, b'\r' | b'\n', ..] = text[start..] {
            (start, delimiter) = (start + 6, delimiter.or(Some(named)));
        }
        if let Some(line @ 2..) = options.header_line {
            let Some(end) = memchr::memchr_iter(b'\n', text).nth(line - 2) else {
                bail!(Code::BAD_VALUE, "line {line} is not near its start")
            };
            start = end + 1;
        }
        let delimiter =
            delimiter.map_or_else(|| best_delimiter(opened, start, is_named_tsv), Ok)?;
        let (rows, mut warnings) = (rows(opened, start, delimiter), Vec::new());
        ensure!(
            opened.is_whole() || !rows.is_empty(),
            Code::FAILED_TO_PARSE,
            "there is no whole line in its first 64 KB"
        );
        let index = if options.header_line.is_some() {
            0
        } else {
            header_index(&rows)
        };
        let (header, data_start, data) = match rows.get(index) {
            Some(row) if options.header_line != Some(0) => {
                ensure!(
                    std::str::from_utf8(&text[row.start..row.end]).is_ok(),
                    Code::FAILED_TO_PARSE,
                    "its header is not UTF-8; name the file's encoding, such as --encoding windows-1252"
                );
                (row.cells.clone(), row.end, &rows[index + 1..])
            }
            _ => (
                vec![String::new(); rows.iter().map(|row| row.len).max().unwrap_or(0)],
                start,
                &rows[..],
            ),
        };
        if let (None, Some(row)) = (options.header_line, rows.get(index)) {
            let line = 1 + text[..row.end]
                .trim_ascii_end()
                .iter()
                .filter(|&&byte| byte == b'\n')
                .count();
            let advice = "--header-line names the header's line, or 0 for none";
            let is_number = |cell: &String| {
                [b'.', b',']
                    .into_iter()
                    .any(|mark| number::parse(cell, mark).is_some())
            };
            ensure!(
                !header.iter().all(is_number),
                Code::FAILED_TO_PARSE,
                "line {line} has only numbers, and so is no header; {advice}"
            );
            warnings.extend(header.iter().any(is_number).then(|| {
                format!("line {line} is taken as the header, though it holds a number; {advice}")
            }));
            warnings.extend(
                (index > 0).then(|| {
                    format!("line {line} is taken as the header, and the text above it is left out; {advice}")
                }),
            );
        }
        let decimal_mark = options
            .decimal_mark
            .or_else(|| decimal_mark(data, delimiter));
        Ok(Dialect {
            delimiter,
            header,
            data_start,
            decimal_mark,
            warnings,
        })
    }
}

fn best_delimiter(opened: &Opened, start: usize, is_named_tsv: bool) -> Result<u8> {
    let mut fitting: Vec<_> = DELIMITERS
        .iter()
        .filter_map(|&delimiter| Some((fitness(&rows(opened, start, delimiter))?, delimiter)))
        .collect();
    fitting.sort_unstable_by(|a, b| b.cmp(a));
    match fitting[..] {
        _ if is_named_tsv
            && fitting.iter().all(|(_, delimiter)| *delimiter != b'\t')
            && !opened.sample.contains(&b'\t')
            && fitting.is_empty() =>
        {
            Ok(b'\t')
        }
        _ if is_named_tsv && fitting.iter().any(|(_, delimiter)| *delimiter == b'\t') => Ok(b'\t'),
        [(best, first), (next, second), ..] if best == next => {
            let (first, second) = (char::from(first), char::from(second));
            bail!(
                Code::FAILED_TO_PARSE,
                "its delimiter could be {first:?} or {second:?}; choose with --delimiter"
            )
        }
        [(_, best), ..] => Ok(best),
        [] => Ok(b','),
    }
}

/// A point, unless the numbers show a comma. Where semicolons hint at one and nothing shows it, it stays open.
fn decimal_mark(rows: &[Row], delimiter: u8) -> Option<u8> {
    let shows = |mark| {
        rows.iter()
            .flat_map(|row| &row.cells)
            .any(|cell| number::evidence(cell) == Some(mark))
    };
    match (shows(b'.'), shows(b',')) {
        (true, _) => Some(b'.'),
        (false, true) if delimiter != b',' => Some(b','),
        _ => None,
    }
}
