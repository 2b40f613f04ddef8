//! Functions of strings. A result that is a part of its argument shares that argument's bytes.

use std::ops::Range;

use aggrow_column::{Arrays, Case, Column, StringBuilder, Substrings};
use aggrow_functions::Context;
use aggrow_functions::expressions::shared::{MAX_TRIM_CHARS, is_blank, skip_characters};
use arrow::array::{Array, StringViewArray};
use memchr::memmem::Finder;

use super::operand::{MAX_ALLOCATED_BYTES, constant, each_row, exact_ints, strings};

/// What the positions in a string count.
#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    Bytes,
    Characters,
}

fn constant_text(column: &Column) -> Option<&str> {
    constant(column)?.as_str()
}

fn total_bytes(strings: &StringViewArray) -> usize {
    strings.lengths().map(|length| length as usize).sum()
}

/// An int for each string.
fn measured(column: &Column, measure: impl Fn(&str) -> i32) -> Option<Column> {
    let strings = strings(column)?;
    let ints = (0..strings.len()).map(|row| measure(strings.value(row)));
    Some(Column::Int(Vec::from_iter(ints).into()))
}

/// A part of each string. `None` if one has none.
#[inline]
fn parts(column: &Column, part: impl Fn(usize, &str) -> Option<Range<usize>>) -> Option<Column> {
    let strings = strings(column)?;
    let mut parts = Substrings::new(&strings);
    for row in 0..strings.len() {
        parts.push(row, part(row, strings.value(row))?);
    }
    Some(parts.finish())
}

/// Finds each occurrence of some text that is not empty, in one string after another.
enum Sought<'a> {
    Byte(u8),
    Text(Box<Finder<'a>>),
}

impl<'a> Sought<'a> {
    fn new(text: &'a str) -> Option<Sought<'a>> {
        match text.as_bytes() {
            [] => None,
            &[byte] => Some(Sought::Byte(byte)),
            _ => Some(Sought::Text(Finder::new(text).into())),
        }
    }

    /// The first at or after a byte.
    #[inline]
    fn find(&self, text: &str, from: usize) -> Option<Range<usize>> {
        let rest = &text.as_bytes()[from..];
        let (at, len) = match self {
            Sought::Byte(byte) => (memchr::memchr(*byte, rest)?, 1),
            Sought::Text(finder) => (finder.find(rest)?, finder.needle().len()),
        };
        Some(from + at..from + at + len)
    }
}

pub fn length(arguments: &[Column], unit: Unit) -> Option<Column> {
    match unit {
        Unit::Bytes => measured(&arguments[0], |text| text.len() as i32),
        Unit::Characters => measured(&arguments[0], |text| match text.is_ascii() {
            true => text.len() as i32,
            false => text.chars().count() as i32,
        }),
    }
}

pub fn recased(arguments: &[Column], case: Case) -> Option<Column> {
    let strings = strings(&arguments[0])?;
    let bytes = strings.total_buffer_bytes_used();
    (bytes <= MAX_ALLOCATED_BYTES).then(|| aggrow_column::recased(&strings, bytes, case))
}

pub fn substring(arguments: &[Column], unit: Unit) -> Option<Column> {
    let starts = exact_ints(&arguments[1]).filter(|starts| !starts.any(|start| start < 0))?;
    let counts = exact_ints(&arguments[2])?;
    if unit == Unit::Characters && counts.any(|count| count < 0) {
        return None;
    }
    parts(&arguments[0], |row, text| {
        let start = starts.at(row) as usize;
        // A negative count of bytes stands for all.
        let count = counts.at(row) as u32 as usize;
        let bytes = start.min(text.len())..start.saturating_add(count).min(text.len());
        if unit == Unit::Bytes || text.as_bytes()[..bytes.end].is_ascii() {
            return text.get(bytes.clone()).map(|_| bytes);
        }
        let rest = skip_characters(text, start).unwrap_or_default();
        let after = skip_characters(rest, count).unwrap_or_default();
        Some(text.len() - rest.len()..text.len() - after.len())
    })
}

pub fn trim(
    cx: &Context<'_>,
    arguments: &[Column],
    at_start: bool,
    at_end: bool,
) -> Option<Column> {
    let listed = match cx.is_given(1) {
        true => Some(constant_text(&arguments[1]).filter(|chars| chars.len() <= MAX_TRIM_CHARS)?),
        false => None,
    };
    let is_unwanted =
        |character| listed.map_or(is_blank(character), |chars| chars.contains(character));
    parts(&arguments[0], |_, text| {
        let rest = if at_start {
            text.trim_start_matches(is_unwanted)
        } else {
            text
        };
        let kept = if at_end {
            rest.trim_end_matches(is_unwanted)
        } else {
            rest
        };
        let start = text.len() - rest.len();
        Some(start..start + kept.len())
    })
}

pub fn index_of(arguments: &[Column], unit: Unit) -> Option<Column> {
    let [texts, sought] = arguments else {
        return None;
    };
    let index = |text: &str, at: Option<usize>| match (at, unit) {
        (None, _) => -1,
        (Some(at), Unit::Bytes) => at as i32,
        (Some(at), Unit::Characters) => text[..at].chars().count() as i32,
    };
    if let Some(sought) = constant_text(sought) {
        let sought = Sought::new(sought)?;
        return measured(texts, |text| {
            index(text, sought.find(text, 0).map(|found| found.start))
        });
    }
    let [texts, sought] = [strings(texts)?, strings(sought)?];
    let indexes = each_row(texts.len(), |row| {
        let [text, sought] = [texts.value(row), sought.value(row)];
        (!sought.is_empty()).then(|| {
            index(
                text,
                memchr::memmem::find(text.as_bytes(), sought.as_bytes()),
            )
        })
    })?;
    Some(Column::Int(indexes.into()))
}

pub fn split(_: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    let separator = Sought::new(constant_text(&arguments[1])?)?;
    let strings = strings(&arguments[0])?;
    let mut items = Substrings::new(&strings);
    let mut offsets = Vec::with_capacity(strings.len() + 1);
    offsets.push(0);
    let most_items = MAX_ALLOCATED_BYTES / size_of::<u128>();
    for (row, len) in strings.lengths().enumerate() {
        match separator {
            Sought::Byte(byte) if items.count() + (len as usize) < most_items => {
                items.push_split(row, byte);
            }
            _ => {
                let text = strings.value(row);
                let mut start = 0;
                while let Some(found) = separator.find(text, start) {
                    (items.count() < most_items).then_some(())?;
                    items.push(row, start..found.start);
                    start = found.end;
                }
                items.push(row, start..text.len());
            }
        }
        offsets.push(items.count() as u32);
    }
    Some(Arrays::column(offsets, items.finish()))
}

/// Replaces at most that many occurrences in each string.
pub fn replace(arguments: &[Column], most: usize) -> Option<Column> {
    let sought = Sought::new(constant_text(&arguments[1])?)?;
    let replacement = constant_text(&arguments[2])?;
    let strings = strings(&arguments[0])?;
    let mut room = MAX_ALLOCATED_BYTES.checked_sub(total_bytes(&strings))?;
    let mut results =
        StringBuilder::with_capacity(strings.len(), strings.total_buffer_bytes_used());
    let mut pieces = Vec::new();
    for row in 0..strings.len() {
        let text = strings.value(row);
        let mut start = 0;
        while pieces.len() / 2 < most
            && let Some(found) = sought.find(text, start)
        {
            room = room.checked_sub(replacement.len() + 1)?;
            pieces.extend([&text[start..found.start], replacement]);
            start = found.end;
        }
        pieces.push(&text[start..]);
        results.push_parts(pieces.drain(..));
    }
    Some(results.finish())
}

pub fn concat(_: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    enum Part<'a> {
        One(&'a str),
        Many(StringViewArray),
    }
    let len = arguments.first()?.len();
    let mut parts = Vec::new();
    let mut bytes = 0;
    for argument in arguments {
        let part = match constant_text(argument) {
            Some(text) => Part::One(text),
            None => Part::Many(strings(argument)?),
        };
        bytes += match &part {
            Part::One(text) => len * text.len(),
            Part::Many(strings) => total_bytes(strings) + size_of_val(&strings.views()[..]),
        };
        (bytes <= MAX_ALLOCATED_BYTES).then(|| parts.push(part))?;
    }
    let mut results = StringBuilder::with_capacity(len, bytes);
    for row in 0..len {
        results.push_parts(parts.iter().map(|part| match part {
            Part::One(text) => *text,
            Part::Many(strings) => strings.value(row),
        }));
    }
    Some(results.finish())
}
