//! A table in GitHub's Markdown. What the data holds stays text: it makes no link, no emphasis and no HTML.

use std::io::{self, Write};

use aggrow_value::Type;

use super::flat::{Flat, columns};
use super::parts::{Growth, Part};
use super::spool::Spooled;
use super::table::shown;
use super::terminal;
use crate::Profile;

/// What a cell takes besides its text.
const CELL_BYTES: usize = 3;

/// An underscore between two letters or digits means nothing, and so is left to be read.
fn push_cell(line: &mut String, text: &str) {
    line.push(' ');
    for (at, character) in text.char_indices() {
        let before = &text[..at];
        let after = &text[at + character.len_utf8()..];
        let is_markup = match character {
            '_' => {
                !before.ends_with(char::is_alphanumeric)
                    || !after.starts_with(char::is_alphanumeric)
            }
            ':' => after.starts_with("//"),
            '.' => before.ends_with("www"),
            _ => "\\`*[]<>|~&$@".contains(character),
        };
        if is_markup {
            line.push('\\');
        }
        line.push(character);
    }
    line.push_str(" |");
}

fn has_only_numbers(column: &Flat<'_>) -> bool {
    let kinds = [
        Type::Int,
        Type::Long,
        Type::Double,
        Type::Decimal,
        Type::Null,
    ];
    kinds
        .into_iter()
        .map(|kind| column.values.count(kind))
        .sum::<u64>()
        == column.values.total()
}

pub fn write(profile: &Profile, spooled: &Spooled, out: &mut dyn Write) -> io::Result<()> {
    let flat = columns(profile, false)?;
    if flat.all.is_empty() {
        return Ok(());
    }
    let mut header = String::from("|");
    let mut rule = String::from("|");
    for column in &flat.all {
        push_cell(&mut header, &terminal::escaped(&column.path.join(".")));
        rule.push_str(if has_only_numbers(column) {
            "--:|"
        } else {
            "---|"
        });
    }
    writeln!(out, "{header}\n{rule}")?;
    let render = |part: &Part| {
        let mut lines = String::new();
        flat.for_each_row(spooled.read(part)?, |row| {
            lines.push('|');
            for &cell in row {
                push_cell(&mut lines, &shown(cell));
            }
            lines.push('\n');
        });
        Ok(lines)
    };
    let parts = Growth::of_lines(CELL_BYTES * flat.all.len()).parts(&spooled.blocks);
    spooled.in_order(&parts, render, |lines| out.write_all(lines.as_bytes()))
}
