//! Writes a header and cells so that they read back as they were.
//!
//! Text such as `12345` or `2026-01-15` would come back as a number or a date. Its column's name and cells are
//! therefore put in quotes while some other name is not, which other programs do not notice. Where that cannot be done,
//! the header names the type, as for mongoimport.

use super::column_type::ColumnType;
use super::label::Label;
use super::records::{Cell, may_need_quotes};
use super::tally::Tally;
use super::{fields, guard, infer, is_plain_name, look};

/// The strings of a column that is to be written.
#[derive(Clone, Default)]
pub struct Strings {
    tally: Tally,
    count: u64,
    has_blank: bool,
    /// Whether one needs no quotes, so that its quotes would be seen as a sign.
    has_plain: bool,
    /// Whether one could make its row pass for the header, for units, for a total or for several rows.
    hides_row: bool,
    /// Whether the column has values of other types too.
    pub has_scalars: bool,
    pub has_json: bool,
}

impl Strings {
    /// Adds a string that comes so many times.
    #[inline]
    pub fn add(&mut self, text: &str, times: u64, name: &str) {
        let has_rows = || text.contains(['\n', '\r']) && text.contains([',', '\t']);
        self.hides_row =
            self.hides_row || text == name || Label::of(text.as_bytes()).is_some() || has_rows();
        let text = text.as_bytes();
        self.count += times;
        self.has_blank |= text.is_empty();
        self.has_plain = self.has_plain || !may_need_quotes(text);
        let cell = Cell {
            text,
            is_quoted: false,
        };
        self.tally.add(cell, times, || 0);
    }

    pub fn merge(&mut self, later: &Strings) {
        self.tally.merge(&later.tally);
        self.count += later.count;
        self.has_blank |= later.has_blank;
        self.has_plain |= later.has_plain;
        self.hides_row |= later.hides_row;
    }

    fn would_change(&self, ignores_rows: bool) -> bool {
        let is_mixed = self.has_scalars || self.has_json;
        // A word above numbers passes for their unit.
        let is_mostly_typed = 2 * self.tally.ordered >= self.tally.values;
        let hides_row = !ignores_rows && (self.hides_row || is_mostly_typed);
        let is_text = infer::column_type(&self.tally) == ColumnType::Text;
        self.count > 0 && (is_mixed || hides_row || self.has_blank || !is_text)
    }
}

struct Column {
    name: String,
    has_quoted_name: bool,
    has_quoted_text: bool,
    is_lossy: bool,
}

/// How each column of a file is written.
pub struct Heading {
    columns: Vec<Column>,
    delimiter: u8,
    guards_formulas: bool,
}

impl Heading {
    pub fn new(
        paths: &[&[&str]],
        strings: &[Strings],
        delimiter: u8,
        guards_formulas: bool,
    ) -> Heading {
        let names = fields::names(paths);
        let misread = fields::misread(&names, paths);
        let mut columns = Vec::new();
        for (index, (name, strings)) in names.into_iter().zip(strings).enumerate() {
            let shows_text = !strings.has_scalars || strings.tally.seen.is_text();
            let can_mark =
                !strings.has_json && (strings.has_plain || (is_plain_name(&name) && shows_text));
            let would_change = strings.would_change(paths.len() == 1);
            let is_marked = would_change && can_mark;
            let looks_like_data = look::traits(name.as_bytes()).is_typed() || name.starts_with('0');
            let mut column = Column {
                has_quoted_name: is_marked || looks_like_data || needs_quotes(&name),
                has_quoted_text: is_marked,
                is_lossy: misread.contains(&index),
                name,
            };
            if strings.would_change(true) && !can_mark {
                column.name_type(strings);
            }
            // The quotes around JSON would be taken for a mark.
            column.is_lossy |=
                strings.has_json && column.has_quoted_name && is_plain_name(&column.name);
            columns.push(column);
        }
        if columns.iter().all(|column| column.has_quoted_name) {
            for (column, strings) in columns.iter_mut().zip(strings) {
                if column.has_quoted_text {
                    column.name_type(strings);
                }
                if !column.has_quoted_name {
                    break;
                }
            }
        }
        Heading {
            columns,
            delimiter,
            guards_formulas,
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().map(|column| &*column.name)
    }

    /// Whether that column's name or strings read back as something else.
    pub fn is_lossy(&self, index: usize) -> bool {
        self.columns[index].is_lossy
    }

    /// Adds a name, and tells whether it needed a guard.
    pub fn push_name(&self, index: usize, name: &str, line: &mut Vec<u8>) -> bool {
        self.push_guarded(name, self.columns[index].has_quoted_name, line)
    }

    /// Adds a string, and tells whether it needed a guard.
    #[inline]
    pub fn push_text(&self, index: usize, text: &str, line: &mut Vec<u8>) -> bool {
        let is_quoted = self.columns[index].has_quoted_text || needs_quotes(text);
        self.push_guarded(text, is_quoted, line)
    }

    /// Adds the text of any other value.
    #[inline]
    pub fn push_value(&self, text: &str, line: &mut Vec<u8>) {
        push(text, needs_quotes(text), false, line);
    }

    fn push_guarded(&self, text: &str, is_quoted: bool, line: &mut Vec<u8>) -> bool {
        let is_guarded = self.guards_formulas && guard::is_needed(text);
        push(text, is_quoted, is_guarded, line);
        is_guarded
    }

    /// Ends a cell. `start` is where its row starts.
    #[inline]
    pub fn end_cell(&self, index: usize, start: usize, line: &mut Vec<u8>) {
        if index + 1 < self.columns.len() {
            line.push(self.delimiter);
            return;
        }
        // A row of nothing but delimiters would be passed over.
        if line.len() - start == index {
            let plain = self
                .columns
                .iter()
                .position(|column| !column.has_quoted_text);
            let at = start + plain.unwrap_or(0);
            line.splice(at..at, *b"\"\"");
        }
        line.push(b'\n');
    }
}

impl Column {
    /// Gives up the quotes as a sign, for a type in the header if the column has only strings.
    fn name_type(&mut self, strings: &Strings) {
        if strings.has_scalars || strings.has_json {
            self.is_lossy = true;
        } else {
            self.name += ".string()";
            self.is_lossy |= strings.has_blank;
        }
        self.has_quoted_name = needs_quotes(&self.name);
        self.has_quoted_text = false;
    }
}

/// A spreadsheet may split at any of these, whichever the file uses. Without quotes, space at either end is dropped.
#[inline]
fn needs_quotes(text: &str) -> bool {
    let is_special = |byte| matches!(byte, b',' | b';' | b'\t' | b'|' | b'"' | b'\n' | b'\r');
    text.bytes()
        .fold(false, |has_any, byte| has_any | is_special(byte))
        || text.trim_ascii().len() < text.len()
        || text.starts_with('\u{feff}')
}

#[inline]
fn push(text: &str, is_quoted: bool, is_guarded: bool, line: &mut Vec<u8>) {
    line.extend(is_quoted.then_some(b'"'));
    line.extend(is_guarded.then_some(b'\''));
    if !is_quoted {
        return line.extend_from_slice(text.as_bytes());
    }
    for part in text.split_inclusive('"') {
        line.extend_from_slice(part.as_bytes());
        line.extend(part.ends_with('"').then_some(b'"'));
    }
    line.push(b'"');
}
