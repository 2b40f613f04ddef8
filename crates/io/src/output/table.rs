//! Aligned columns, for the eye.

use std::io::{self, Write};

use aggrow_value::Value;
use aggrow_value::calendar::Iso;
use aggrow_value::text::Hex;
use unicode_width::UnicodeWidthStr;

use super::flat::columns;
use super::parts::{Growth, Part};
use super::spool::Spooled;
use super::{Style, terminal};
use crate::Profile;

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
/// What stands between two columns.
const GAP: &str = "  ";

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

pub fn write(
    profile: &Profile,
    spooled: &Spooled,
    style: Style,
    out: &mut dyn Write,
) -> io::Result<()> {
    let flat = columns(profile, false)?;
    let columns = &flat.all;
    let names: Vec<String> = columns
        .iter()
        .map(|column| terminal::escaped(&column.path.join(".")).into_owned())
        .collect();
    let measure = |part: &Part| {
        let mut alignments = vec![Alignment::of_width(0); columns.len()];
        flat.for_each_row(spooled.read(part)?, |row| {
            for (alignment, &cell) in alignments.iter_mut().zip(row) {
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
    spooled.in_order(
        &Growth::of_lines(columns.len()).parts(&spooled.blocks),
        measure,
        |more| {
            for (alignment, more) in alignments.iter_mut().zip(more) {
                alignment.widen(more);
            }
            Ok(())
        },
    )?;
    let line = |cells: &mut dyn Iterator<Item = String>| {
        let padded = cells
            .zip(&alignments)
            .map(|(cell, alignment)| alignment.pad(cell));
        padded.collect::<Vec<_>>().join(GAP).trim_end().to_owned()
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
    let render = |part: &Part| {
        let mut lines = String::new();
        flat.for_each_row(spooled.read(part)?, |row| {
            lines += &line(&mut row.iter().copied().map(shown));
            lines.push('\n');
        });
        Ok(lines)
    };
    let line_bytes = alignments
        .iter()
        .map(|column| column.width + GAP.len())
        .sum();
    let parts = Growth::of_lines(line_bytes).parts(&spooled.blocks);
    spooled.in_order(&parts, render, |lines| out.write_all(lines.as_bytes()))
}
