//! Searches for a constant regular expression. What is found shares the bytes of its text.

use aggrow_column::{Arrays, Column, Objects, Substrings, cpu, masks};
use aggrow_functions::expressions::shared::constant_regex;
use aggrow_functions::{Context, Regex, Searcher};
use arrow::array::Array;
use arrow::buffer::BooleanBuffer;

use super::boolean::or_null;
use super::operand::{MAX_ALLOCATED_BYTES, each_row, strings};

/// Which strings match. `None` if a search fails.
pub fn matching(column: &Column, regex: &Regex) -> Option<BooleanBuffer> {
    let strings = strings(column)?;
    let mut is_match = regex.matcher();
    // A view has the first byte of its string, or else zero.
    let may_start = regex.first_bytes();
    let mut truths = cpu::map(strings.views(), |view| {
        may_start[usize::from((view >> 32) as u8)]
    });
    for row in masks::of(&truths, |truth| truth).set_indices() {
        truths[row] = is_match(strings.value(row)).ok()?;
    }
    Some(masks::of(&truths, |truth| truth))
}

pub fn is_match(cx: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    matching(&arguments[0], constant_regex(cx)?).map(Column::bools)
}

pub fn find(cx: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    let (counts, found) = matches(&arguments[0], constant_regex(cx)?, 1)?;
    Some(or_null(&masks::of(&counts, |count| count > 0), found))
}

pub fn find_all(cx: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    let (counts, found) = matches(&arguments[0], constant_regex(cx)?, u32::MAX)?;
    Some(Arrays::with_lengths(counts.into_iter(), found))
}

/// How many matches each string has, up to `most`, and all those matches.
fn matches(column: &Column, regex: &Regex, most: u32) -> Option<(Vec<u32>, Column)> {
    let strings = strings(column)?;
    let mut searcher = regex.searcher();
    let mut texts = Substrings::new(&strings);
    let mut indexes = Vec::new();
    let mut captures = Substrings::new(&strings);
    let mut took_part = Vec::new();
    let counts = each_row(strings.len(), |row| {
        let text = strings.value(row);
        let mut count = 0;
        let mut from = 0;
        let mut counted_bytes = 0;
        let mut characters = 0;
        while let Some(found) = searcher.find(text, from).ok()? {
            (indexes.len() + took_part.len() < MAX_ALLOCATED_BYTES / size_of::<u128>())
                .then_some(())?;
            characters += text[counted_bytes..found.start].chars().count();
            counted_bytes = found.start;
            from = Searcher::after(text, &found);
            texts.push(row, found);
            indexes.push(characters as i32);
            for group in searcher.group_ranges() {
                took_part.push(group.is_some());
                if let Some(bytes) = group {
                    captures.push(row, bytes);
                }
            }
            count += 1;
            if count == most || from >= text.len() {
                break;
            }
        }
        Some(count)
    })?;
    let len = indexes.len();
    let lengths = std::iter::repeat_n(searcher.group_ranges().len() as u32, len);
    let captures = or_null(&masks::of(&took_part, |truth| truth), captures.finish());
    let fields = vec![
        ("match".into(), texts.finish()),
        ("idx".into(), Column::Int(indexes.into())),
        ("captures".into(), Arrays::with_lengths(lengths, captures)),
    ];
    Some((counts, Objects::uniform(len, fields).into()))
}
