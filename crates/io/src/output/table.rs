//! Aligned columns, for the eye.

use std::io::{self, Write};

use aggrow_value::Value;
use aggrow_value::calendar::Iso;
use aggrow_value::text::Hex;
use unicode_width::UnicodeWidthStr;

use super::flat::columns;
use super::spool::{Block, Spooled};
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

/// How a column's cells are padded.
#[derive(Clone, Copy)]
struct Alignment {
    width: usize,
    has_only_numbers: bool,
}

impl Alignment {
    fn of_width(width: usize) -> Alignment {
        Alignment {
            width,
            has_only_numbers: true,
        }
    }

    fn widen(&mut self, other: Alignment) {
        self.width = self.width.max(other.width.min(MAX_PADDING));
        self.has_only_numbers &= other.has_only_numbers;
    }

    fn pad(self, cell: String) -> String {
        let space = " ".repeat(self.width.saturating_sub(cell.width()));
        if self.has_only_numbers {
            space + &cell
        } else {
            cell + &space
        }
    }
}

pub fn write(spooled: &Spooled, style: Style, out: &mut dyn Write) -> io::Result<()> {
    let columns = columns(spooled, false)?;
    let names: Vec<String> = columns
        .iter()
        .map(|column| terminal::escaped(&column.path.join(".")).into_owned())
        .collect();
    let measure = |block: &Block| {
        let mut alignments = vec![Alignment::of_width(0); columns.len()];
        spooled.read(block)?.for_each(|document| {
            for (alignment, column) in alignments.iter_mut().zip(&columns) {
                let cell = column.value(document);
                alignment.widen(Alignment {
                    width: shown(cell).width(),
                    has_only_numbers: cell.is_number() || cell.is_nullish(),
                });
            }
        });
        Ok(alignments)
    };
    let mut alignments: Vec<Alignment> = names
        .iter()
        .map(|name| Alignment::of_width(name.width()))
        .collect();
    spooled.in_order(&spooled.blocks, measure, |more| {
        for (alignment, more) in alignments.iter_mut().zip(more) {
            alignment.widen(more);
        }
        Ok(())
    })?;
    let line = |cells: &mut dyn Iterator<Item = String>| {
        let padded = cells
            .zip(&alignments)
            .map(|(cell, alignment)| alignment.pad(cell));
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
            line(&mut alignments.iter().map(|column| "-".repeat(column.width)))
        )?;
    }
    let render = |block: &Block| {
        let mut lines = String::new();
        spooled.read(block)?.for_each(|document| {
            lines += &line(&mut columns.iter().map(|column| shown(column.value(document))));
            lines.push('\n');
        });
        Ok(lines)
    };
    spooled.in_order(&spooled.blocks, render, |lines| {
        out.write_all(lines.as_bytes())
    })
}
