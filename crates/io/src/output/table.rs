//! Aligned columns, for the eye.

use std::io::{self, Write};

use aggrow_value::Value;
use aggrow_value::calendar::Iso;
use aggrow_value::text::Hex;
use unicode_width::UnicodeWidthStr;

use super::fit::{self, ELLIPSIS, Extent, GAP};
use super::flat::{FlatColumns, columns};
use super::parts::{Growth, Part};
use super::spool::Spooled;
use super::{Style, terminal};
use crate::Profile;

/// A cell for the eye: null is shown, and no character moves the cursor.
pub fn shown(value: Value<'_>) -> String {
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

/// The width of each column's name and cells.
fn measure(
    flat: &FlatColumns<'_>,
    names: &[String],
    spooled: &Spooled,
    most: usize,
) -> io::Result<Vec<Extent>> {
    let of_width = |width| Extent {
        width,
        has_only_numbers: true,
    };
    let widen = |extent: &mut Extent, other: Extent| {
        extent.width = extent.width.max(other.width.min(most));
        extent.has_only_numbers &= other.has_only_numbers;
    };
    let of_part = |part: &Part| {
        let mut extents = vec![of_width(0); names.len()];
        flat.for_each_row(spooled.read(part)?, |row| {
            for (extent, &cell) in extents.iter_mut().zip(row) {
                let own = Extent {
                    width: shown(cell).width(),
                    has_only_numbers: cell.is_number() || cell.is_nullish(),
                };
                widen(extent, own);
            }
        });
        Ok(extents)
    };
    let mut extents: Vec<Extent> = names.iter().map(|name| of_width(name.width())).collect();
    let parts = Growth::of_lines(names.len()).parts(&spooled.blocks);
    spooled.in_order(&parts, of_part, |more| {
        for (extent, more) in extents.iter_mut().zip(more) {
            widen(extent, more);
        }
        Ok(())
    })?;
    Ok(extents)
}

struct Layout {
    extents: Vec<Extent>,
    /// `None` for a column that is left out.
    widths: Vec<Option<usize>>,
    /// Whether a cell that is wider than its column is cut.
    cuts: bool,
}

impl Layout {
    fn new(extents: Vec<Extent>, room: Option<usize>) -> Layout {
        Layout {
            widths: match room {
                Some(room) => fit::widths(&extents, room),
                None => extents.iter().map(|extent| Some(extent.width)).collect(),
            },
            extents,
            cuts: room.is_some(),
        }
    }

    /// `cell` gives the text in a column of that index and width.
    fn line(&self, cell: impl Fn(usize, usize) -> String) -> String {
        let mut cells = Vec::new();
        for (at, width) in self.widths.iter().enumerate() {
            match *width {
                Some(width) => cells.push(self.padded(cell(at, width), at, width)),
                None if self.widths[at - 1].is_some() => cells.push(ELLIPSIS.to_owned()),
                None => {}
            }
        }
        cells.join(GAP).trim_end().to_owned()
    }

    fn padded(&self, mut cell: String, at: usize, width: usize) -> String {
        if self.cuts {
            cell = fit::cut(cell, width);
        }
        let space = " ".repeat(width.saturating_sub(cell.width()));
        if self.extents[at].has_only_numbers {
            space + &cell
        } else {
            cell + &space
        }
    }

    /// The line that names the columns which are left out, if any are.
    fn footer(&self, names: &[String], room: usize) -> Option<String> {
        let hidden = names
            .iter()
            .zip(&self.widths)
            .filter(|(_, width)| width.is_none());
        let hidden: Vec<&str> = hidden.map(|(name, _)| &**name).collect();
        let footer = format!(
            "{} of {} columns left out: {}",
            hidden.len(),
            names.len(),
            hidden.join(", ")
        );
        (!hidden.is_empty()).then(|| fit::cut(footer, room))
    }
}

pub fn write(
    profile: &Profile,
    spooled: &Spooled,
    style: Style,
    out: &mut dyn Write,
) -> io::Result<()> {
    let flat = columns(profile, false)?;
    let names = flat
        .all
        .iter()
        .map(|column| terminal::escaped(&column.path.join(".")).into_owned());
    let names: Vec<String> = names.collect();
    let most = style
        .width
        .map_or(MAX_PADDING, |width| width.max(MAX_PADDING));
    let layout = Layout::new(measure(&flat, &names, spooled, most)?, style.width);
    if !names.is_empty() {
        let (bold, plain) = if style.has_colour {
            ("\x1b[1m", "\x1b[0m")
        } else {
            ("", "")
        };
        let header = layout.line(|at, width| fit::cut_name(&names[at], width));
        let rule = layout.line(|_, width| "-".repeat(width));
        writeln!(out, "{bold}{header}{plain}\n{rule}")?;
    }
    let render = |part: &Part| {
        let mut lines = String::new();
        flat.for_each_row(spooled.read(part)?, |row| {
            lines += &layout.line(|at, _| shown(row[at]));
            lines.push('\n');
        });
        Ok(lines)
    };
    let line_bytes = layout
        .widths
        .iter()
        .flatten()
        .map(|width| width + GAP.len())
        .sum();
    let parts = Growth::of_lines(line_bytes).parts(&spooled.blocks);
    spooled.in_order(&parts, render, |lines| out.write_all(lines.as_bytes()))?;
    match style.width.and_then(|room| layout.footer(&names, room)) {
        Some(footer) => writeln!(out, "{footer}"),
        None => Ok(()),
    }
}
