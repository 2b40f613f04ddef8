//! Aligned columns, for the eye.

use std::io::{self, Write};

use aggrow_value::Value;
use aggrow_value::calendar::Iso;
use aggrow_value::text::Hex;
use unicode_width::UnicodeWidthStr;

use super::flat::{columns, each};
use super::spool::{Piece, Spooled};
use super::{Style, terminal};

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

pub fn write(spooled: &Spooled, style: Style, out: &mut dyn Write) -> io::Result<()> {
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
