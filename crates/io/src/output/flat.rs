//! Writing CSV and tables: a column for each path, with arrays and the rarer types as JSON.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use aggrow_value::calendar::Iso;
use aggrow_value::text::{self, Hex, JsonMode};
use aggrow_value::{Arena, Type, Value, bson};
use unicode_width::UnicodeWidthStr;

use super::spool::{Piece, Spooled};
use super::{Encoder, INFALLIBLE, Style, terminal};
use crate::csv::{header_path, read_back};
use crate::profile::ObjectProfile;

struct Flat<'a> {
    path: Vec<&'a str>,
}

impl Flat<'_> {
    fn value<'v>(&self, document: Value<'v>) -> Value<'v> {
        self.path
            .iter()
            .fold(document, |value, name| value.get(name))
    }
}

/// Whether a header could name each of the fields.
fn can_split(objects: &ObjectProfile) -> bool {
    let is_nameable =
        |name: &str| !name.contains('.') && header_path(&format!("a.{name}")).len() == 2;
    !objects.is_wide()
        && !objects.is_irregular
        && objects.fields.iter().all(|(name, _)| is_nameable(name))
}

/// Whether columns for the fields of that many objects would be mostly empty.
fn is_sparse(objects: &ObjectProfile, count: u64) -> bool {
    objects
        .fields
        .iter()
        .map(|(_, values)| values.total())
        .sum::<u64>()
        * 2
        <= count * objects.fields.len() as u64
}

fn flatten<'a>(
    objects: &'a ObjectProfile,
    parent: &[&'a str],
    splits_sparse: bool,
    columns: &mut Vec<Flat<'a>>,
) {
    let may_split = !parent.is_empty()
        || objects
            .fields
            .iter()
            .all(|(name, _)| !name.is_empty() && !name.contains('.'));
    for (name, values) in &objects.fields {
        let (path, inner) = (
            [parent, &[&**name]].concat(),
            values
                .objects
                .as_ref()
                .filter(|inner| may_split && can_split(inner)),
        );
        let inner =
            inner.filter(|inner| splits_sparse || !is_sparse(inner, values.count(Type::Object)));
        let has_others = values.total() > values.count(Type::Object) + values.count(Type::Null);
        // mongoimport refuses a header with both `a` and `a.b`.
        match inner.filter(|inner| !has_others && !inner.has_empty) {
            Some(inner) => flatten(inner, &path, splits_sparse, columns),
            None => columns.push(Flat { path }),
        }
    }
}

fn columns<'a>(spooled: &'a Spooled, splits_sparse: bool) -> io::Result<Vec<Flat<'a>>> {
    let (Some(documents), mut columns) = (&spooled.profile.objects, Vec::new()) else {
        return Ok(Vec::new());
    };
    if documents.others.is_some() {
        return Err(io::Error::other(
            "the documents have too many different fields for a table; write JSON",
        ));
    }
    flatten(documents, &[], splits_sparse, &mut columns);
    Ok(columns)
}

/// Shows each of a piece's documents.
fn each(
    spooled: &Spooled,
    piece: &Piece,
    mut visit: impl FnMut(Value<'_>, &Arena),
) -> io::Result<()> {
    let mut arena = Arena::new();
    spooled.read(piece, |documents| {
        for document in documents {
            arena.reset();
            visit(
                bson::decode(Type::Object, document, &arena).expect("it was written from a column"),
                &arena,
            );
        }
    })
}

/// A value as mongoexport writes it in CSV, but a whole double keeps its point.
fn write_cell(value: Value<'_>, out: &mut Vec<u8>) {
    match value {
        Value::Missing | Value::Null => Ok(()),
        Value::String(text) => out.write_all(text.as_bytes()),
        Value::Double(_) => write!(out, "{value}"),
        Value::Decimal(number) => write!(out, "{number}"),
        Value::Date(millis) => write!(out, "{}", Iso(millis)),
        Value::ObjectId(id) => write!(out, "ObjectId({})", Hex(&id)),
        _ => text::write_json(out, value, JsonMode::Relaxed),
    }
    .expect(INFALLIBLE)
}

/// Whether a spreadsheet would run the text.
fn is_formula(text: &str) -> bool {
    text.starts_with(['\t', '\r', '\n'])
        || text
            .trim_start()
            .starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
}

pub fn csv(
    spooled: &Spooled,
    delimiter: u8,
    encoder: &Encoder,
    out: &mut dyn Write,
) -> io::Result<()> {
    let (columns, style) = (columns(spooled, true)?, encoder.style);
    let (is_lossy, is_guarded): (Vec<AtomicBool>, _) = (
        columns.iter().map(|_| false.into()).collect(),
        AtomicBool::new(false),
    );
    let push = |index: usize, cell: &str, is_text: bool, line: &mut Vec<u8>| {
        let needs_guard = is_text && !style.keeps_formulas && is_formula(cell);
        // A spreadsheet may split at any of these, whichever the file uses.
        let needs_quotes = cell.contains([',', ';', '\t', '|', '"', '\n', '\r'])
            || (cell.is_empty() && columns.len() == 1);
        line.extend(
            needs_quotes
                .then_some(b'"')
                .into_iter()
                .chain(needs_guard.then_some(b'\'')),
        );
        let cell = if style.is_terminal {
            terminal::escaped(cell)
        } else {
            cell.into()
        };
        line.extend_from_slice(
            if needs_quotes {
                cell.replace('"', "\"\"").into()
            } else {
                cell
            }
            .as_bytes(),
        );
        line.extend(needs_quotes.then_some(b'"').into_iter().chain([
            if index + 1 < columns.len() {
                delimiter
            } else {
                b'\n'
            },
        ]));
        if needs_guard {
            is_guarded.store(true, Relaxed);
        }
    };
    let mut header = Vec::new();
    columns
        .iter()
        .enumerate()
        .for_each(|(index, column)| push(index, &column.path.join("."), true, &mut header));
    out.write_all(&header)?;
    let encode = |piece: &Piece| {
        let (mut lines, mut cell) = (Vec::new(), Vec::new());
        each(spooled, piece, |document, arena| {
            for (index, column) in columns.iter().enumerate() {
                let value = column.value(document);
                cell.clear();
                write_cell(value, &mut cell);
                let cell = bson::utf8(&cell).expect("it was written from text");
                let survives = || {
                    read_back(cell, arena) == value
                        || matches!(value, Value::Double(number) if number.is_nan())
                };
                if !is_lossy[index].load(Relaxed) && !survives() {
                    is_lossy[index].store(true, Relaxed);
                }
                push(index, cell, value.as_str().is_some(), &mut lines);
            }
        })?;
        Ok(lines)
    };
    spooled.in_order(&spooled.pieces, encode, |lines| out.write_all(&lines))?;
    let is_renamed = |column: &Flat<'_>| header_path(&column.path.join(".")) != column.path;
    let lossy = columns
        .iter()
        .zip(&is_lossy)
        .filter(|(column, is_lossy)| is_lossy.load(Relaxed) || is_renamed(column));
    let lossy: Vec<String> = lossy.map(|(column, _)| column.path.join(".")).collect();
    let repeats = spooled
        .profile
        .objects
        .as_ref()
        .is_some_and(|documents| documents.is_irregular);
    let warnings = [
        (!lossy.is_empty()).then(|| {
            format!("CSV has no types and no null, so some values read back otherwise in: {}", lossy.join(", "))
        }),
        repeats.then(|| "a document has a field twice, and CSV holds only the first".to_owned()),
        is_guarded.into_inner().then(|| {
            "text that a spreadsheet would run as a formula starts with an added '; --raw-text leaves it as it is"
                .to_owned()
        }),
    ];
    warnings
        .into_iter()
        .flatten()
        .for_each(|warning| encoder.reading.warn(warning));
    Ok(())
}

/// A cell for the eye: null is shown, and no character moves the cursor.
fn shown(value: Value<'_>) -> String {
    match value {
        Value::Missing => String::new(),
        Value::String(text) if !text.is_empty() => terminal::escaped(text).into_owned(),
        Value::Long(number) => number.to_string(),
        Value::Decimal(number) => number.to_string(),
        Value::Date(millis) => Iso(millis).to_string(),
        Value::ObjectId(id) => Hex(&id).to_string(),
        _ => value.to_string(),
    }
}

/// A column is as wide as its cells, but a longer one than this does not push the others apart.
const MAX_PADDING: usize = 60;

pub fn table(spooled: &Spooled, style: Style, out: &mut dyn Write) -> io::Result<()> {
    let columns = columns(spooled, false)?;
    let names: Vec<String> = columns
        .iter()
        .map(|column| terminal::escaped(&column.path.join(".")).into_owned())
        .collect();
    // Each column's width, and whether it has only numbers.
    let mut forms: Vec<(usize, bool)> = names.iter().map(|name| (name.width(), true)).collect();
    let widen = |form: &mut (usize, bool), (width, is_number): (usize, bool)| {
        *form = (form.0.max(width.min(MAX_PADDING)), form.1 && is_number)
    };
    let measure = |piece: &Piece| {
        let mut forms = vec![(0, true); columns.len()];
        each(spooled, piece, |document, _| {
            let cells = columns.iter().map(|column| column.value(document));
            forms.iter_mut().zip(cells).for_each(|(form, cell)| {
                widen(
                    form,
                    (shown(cell).width(), cell.is_number() || cell.is_nullish()),
                )
            });
        })?;
        Ok(forms)
    };
    spooled.in_order(&spooled.pieces, measure, |more| {
        forms
            .iter_mut()
            .zip(more)
            .for_each(|(form, more)| widen(form, more));
        Ok(())
    })?;
    let line = |cells: &mut dyn Iterator<Item = String>| {
        let padded = cells.zip(&forms).map(|(cell, &(width, is_number))| {
            let space = " ".repeat(width.saturating_sub(cell.width()));
            if is_number {
                space + &cell
            } else {
                cell + &space
            }
        });
        padded.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    if !columns.is_empty() {
        let (bold, plain) = if style.has_colour {
            ("\x1b[1m", "\x1b[0m")
        } else {
            ("", "")
        };
        writeln!(
            out,
            "{bold}{}{plain}\n{}",
            line(&mut names.into_iter()),
            line(&mut forms.iter().map(|form| "-".repeat(form.0)))
        )?;
    }
    let render = |piece: &Piece| {
        let mut lines = String::new();
        each(spooled, piece, |document, _| {
            lines.extend([
                &line(&mut columns.iter().map(|column| shown(column.value(document)))),
                "\n",
            ])
        })?;
        Ok(lines)
    };
    spooled.in_order(&spooled.pieces, render, |lines| {
        out.write_all(lines.as_bytes())
    })
}
