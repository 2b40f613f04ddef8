//! Writing CSV: a column for each path, with arrays and the rarer types as JSON.

use std::borrow::Cow;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use aggrow_column::{Column, Dictionary, Kind};
use aggrow_value::calendar::Iso;
use aggrow_value::text::{self, Hex, JsonMode};
use aggrow_value::{Type, Value, bson};
use arrow::array::Array;

use super::flat::{FlatColumns, columns};
use super::parts::{Growth, Part};
use super::spool::Spooled;
use super::{Encoder, INFALLIBLE, terminal};
use crate::csv::{Heading, Strings};
use crate::json::BYTE_ORDER_MARK;
use crate::profile::Profile;

/// The types that are written without quotes, and so can stand beside quoted strings.
#[rustfmt::skip]
const SCALARS: [Type; 7] = [Type::Int, Type::Long, Type::Double, Type::Decimal, Type::Bool, Type::Date, Type::ObjectId];

/// A value as mongoexport writes it in CSV, but a whole double keeps its point.
fn write_value(value: Value<'_>, out: &mut Vec<u8>) {
    match value {
        Value::Double(double) if !double.is_finite() => write!(out, "{value}"),
        Value::Decimal(number) => write!(out, "{number}"),
        Value::Date(millis) => write!(out, "{}", Iso(millis)),
        Value::ObjectId(id) => write!(out, "ObjectId({})", Hex(&id)),
        _ => text::write_json(out, value, JsonMode::Relaxed),
    }
    .expect(INFALLIBLE)
}

/// Shows each string among some cells, with how many of them it stands for.
fn count_strings(cells: &Column, mut visit: impl FnMut(&str, u64)) {
    match cells.part(Kind::String) {
        Some(Column::Dictionary(Dictionary { codes, values })) if values.len() < codes.len() => {
            let mut counts = vec![0; values.len()];
            codes.iter().for_each(|&code| counts[code as usize] += 1);
            for (code, &times) in counts.iter().enumerate().filter(|&(_, &times)| times > 0) {
                visit(values.value(code), times);
            }
        }
        Some(strings) => strings.for_each(|text| visit(text.as_str().unwrap_or_default(), 1)),
        None => {}
    }
}

fn strings(spooled: &Spooled, parts: &[Part], flat: &FlatColumns<'_>) -> io::Result<Vec<Strings>> {
    let columns = &flat.all;
    let none = vec![Strings::default(); columns.len()];
    let survey = |part: &Part| {
        let mut strings = none.clone();
        let cells = spooled
            .read(part)?
            .map_or(Vec::new(), |documents| flat.cells(&documents));
        for ((cells, column), strings) in cells.iter().zip(columns).zip(&mut strings) {
            count_strings(cells, |text, times| {
                strings.add(text, times, column.path[0])
            });
        }
        Ok(strings)
    };
    let mut all = none.clone();
    spooled.in_order(parts, survey, |more| {
        all.iter_mut()
            .zip(&more)
            .for_each(|(all, more)| all.merge(more));
        Ok(())
    })?;
    for (column, strings) in columns.iter().zip(&mut all) {
        let values = column.values;
        let scalars: u64 = SCALARS.map(|kind| values.count(kind)).iter().sum();
        strings.has_scalars = scalars > 0;
        strings.has_json =
            values.total() > scalars + values.count(Type::String) + values.count(Type::Null);
    }
    Ok(all)
}

/// Whether values other than strings read back as something else. Numbers beside dates or booleans are text.
fn loses_types(values: &Profile) -> bool {
    let has = |kind| values.count(kind) > 0;
    let has_numbers = has(Type::Int) || has(Type::Long) || has(Type::Double);
    has(Type::Null) || has(Type::Decimal) || (has_numbers && (has(Type::Date) || has(Type::Bool)))
}

pub fn write(
    profile: &Profile,
    spooled: &Spooled,
    delimiter: u8,
    encoder: &Encoder,
    out: &mut dyn Write,
) -> io::Result<()> {
    let style = encoder.style;
    let flat = columns(profile, true)?;
    let columns = &flat.all;
    let parts = Growth::of_lines(columns.len()).parts(&spooled.blocks);
    let paths: Vec<&[&str]> = columns.iter().map(|column| &*column.path).collect();
    let heading = Heading::new(
        &paths,
        &strings(spooled, &parts, &flat)?,
        delimiter,
        !style.keeps_formulas,
    );
    let is_guarded = AtomicBool::new(false);
    let note_guard = |has_guard: bool| {
        if has_guard {
            is_guarded.store(true, Relaxed);
        }
    };
    if style.has_byte_order_mark {
        out.write_all(BYTE_ORDER_MARK)?;
    }
    let mut header = Vec::new();
    for (index, name) in heading.names().enumerate() {
        note_guard(heading.push_name(index, &shown(name, encoder), &mut header));
        heading.end_cell(index, 0, &mut header);
    }
    out.write_all(&header)?;
    let encode = |part: &Part| {
        let mut lines = Vec::new();
        let mut cell = Vec::new();
        flat.for_each_row(spooled.read(part)?, |row| {
            let start = lines.len();
            for (index, &value) in row.iter().enumerate() {
                match value {
                    Value::Missing | Value::Null => {}
                    Value::String(text) => {
                        note_guard(heading.push_text(index, &shown(text, encoder), &mut lines));
                    }
                    // Their text has nothing that needs quotes or escapes.
                    Value::Int(_) | Value::Long(_) | Value::Double(_) | Value::Date(_) => {
                        write_value(value, &mut lines)
                    }
                    value => {
                        cell.clear();
                        write_value(value, &mut cell);
                        let cell = bson::utf8(&cell).expect("it was written from text");
                        heading.push_value(&shown(cell, encoder), &mut lines);
                    }
                }
                heading.end_cell(index, start, &mut lines);
            }
        });
        Ok(lines)
    };
    spooled.in_order(&parts, encode, |lines| out.write_all(&lines))?;
    let is_lossy = |&index: &usize| heading.is_lossy(index) || loses_types(columns[index].values);
    let lossy = (0..columns.len()).filter(is_lossy);
    let lossy: Vec<String> = lossy.map(|index| paths[index].join(".")).collect();
    let warn = |warning: &str| encoder.reading.warn(warning.to_owned());
    if !lossy.is_empty() {
        warn(&format!(
            "CSV has no null and few types, so some values read back otherwise in: {}",
            lossy.join(", ")
        ));
    }
    if profile
        .objects
        .as_ref()
        .is_some_and(|documents| documents.is_irregular)
    {
        warn("a document has a field twice, and CSV holds only the first");
    }
    if is_guarded.into_inner() {
        warn(
            "text that a spreadsheet would run as a formula starts with an added '; --raw-text leaves it as it is",
        );
    }
    Ok(())
}

fn shown<'a>(text: &'a str, encoder: &Encoder) -> Cow<'a, str> {
    if encoder.style.is_terminal {
        terminal::escaped(text)
    } else {
        text.into()
    }
}
