//! A sheet's cells as CSV, with a line for each row, so that a message about a line names the row.
//!
//! A cell that is merged with those below it labels all their rows, and each of them gets it.

use std::collections::{BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufWriter, Write};
use std::sync::Arc;

use aggrow_value::{Code, Result, bail};
use calamine::Dimensions;
use tempfile::{SpooledData, SpooledTempFile};

use super::cells::{Address, CellKind, SheetCell, SheetCells};
use super::layout::{LayoutGuard, RowOutline};
use crate::Reading;
use crate::csv::guard;
use crate::input::file::{Blob, io_error};

/// The latest cell of a column, and the last row that it reaches.
#[derive(Clone, Default)]
struct Latest {
    cell: SheetCell,
    last_row: Option<u32>,
}

pub fn csv(
    mut cells: SheetCells,
    merged: &[Dimensions],
    left_out: &BTreeSet<u32>,
    reading: &Reading,
    check: &dyn Fn() -> Result<()>,
) -> Result<Blob> {
    let failed = |cause| io_error(&reading.in_temporary_file(cause));
    let ends: HashMap<Address, Address> = merged.iter().map(corners).collect();
    let columns: Vec<u32> = cells.columns.keys().copied().collect();
    let mut latest = vec![Latest::default(); columns.len()];
    let mut out = BufWriter::new(reading.spooled_file());
    let mut cell = SheetCell::default();
    let mut has_cell = cells.next_into(&mut cell).map_err(failed)?;
    let mut guard = reading
        .options
        .header_line
        .is_none()
        .then(LayoutGuard::default);
    for row in 0.. {
        if !has_cell {
            break;
        }
        check()?;
        let mut outline = RowOutline {
            row,
            ..RowOutline::default()
        };
        let mut hasher = DefaultHasher::new();
        while has_cell && cell.address.row == row {
            let place = columns.partition_point(|&own| own < cell.address.column);
            let end = *ends.get(&cell.address).unwrap_or(&cell.address);
            if columns
                .get(place + 1)
                .is_some_and(|&next| next <= end.column)
            {
                outline.first_span.get_or_insert(place);
            }
            outline.cells += 1;
            outline.has_numbers |= cell.kind == CellKind::Number;
            cell.text.hash(&mut hasher);
            latest[place].last_row = Some(end.row.max(row));
            std::mem::swap(&mut latest[place].cell, &mut cell);
            has_cell = cells.next_into(&mut cell).map_err(failed)?;
        }
        if outline.cells > 0 && !left_out.contains(&row) {
            outline.digest = hasher.finish();
            outline.next_row = has_cell.then_some(cell.address.row);
            if let Some(guard) = &mut guard {
                guard.check(&outline, columns.len())?;
            }
            refuse_merged_numbers(&latest, row)?;
            write_row(&latest, row, &mut out).map_err(failed)?;
        }
        out.write_all(b"\n").map_err(failed)?;
    }
    let file = out.into_inner().map_err(io::IntoInnerError::into_error);
    file.and_then(into_blob).map_err(failed)
}

fn corners(range: &Dimensions) -> (Address, Address) {
    let address = |(row, column)| Address { row, column };
    (address(range.start), address(range.end))
}

/// Such a number may be an order's id, which each row should have, or its total, which only one should.
fn refuse_merged_numbers(latest: &[Latest], row: u32) -> Result<()> {
    let is_merged = |own: &&Latest| own.cell.address.row < row && own.last_row >= Some(row);
    match latest
        .iter()
        .filter(is_merged)
        .find(|own| own.cell.kind == CellKind::Number)
    {
        Some(Latest { cell, .. }) => bail!(
            Code::FAILED_TO_PARSE,
            "cell {} has a number that is merged over several rows, and may count once or in each; unmerge it",
            cell.address
        ),
        None => Ok(()),
    }
}

fn write_row(latest: &[Latest], row: u32, out: &mut impl Write) -> io::Result<()> {
    for (index, Latest { cell, last_row }) in latest.iter().enumerate() {
        if index > 0 {
            out.write_all(&[super::DELIMITER])?;
        }
        match cell.kind {
            _ if *last_row < Some(row) => {}
            CellKind::Number | CellKind::Other if !needs_quotes(&cell.text) => {
                out.write_all(cell.text.as_bytes())?
            }
            _ => write_quoted(&cell.text, out)?,
        }
    }
    Ok(())
}

fn needs_quotes(text: &str) -> bool {
    text.contains(['\t', '\r', '\n', '"']) || text.starts_with([' ', '\'']) || text.ends_with(' ')
}

fn write_quoted(text: &str, out: &mut impl Write) -> io::Result<()> {
    out.write_all(b"\"")?;
    if guard::removed(text) != text {
        out.write_all(b"'")?;
    }
    for part in text.split_inclusive('"') {
        out.write_all(part.as_bytes())?;
        if part.ends_with('"') {
            out.write_all(b"\"")?;
        }
    }
    out.write_all(b"\"")
}

fn into_blob(file: SpooledTempFile) -> io::Result<Blob> {
    Ok(match file.into_inner() {
        SpooledData::InMemory(bytes) => Blob::of(bytes.into_inner().into()),
        SpooledData::OnDisk(file) => {
            let len = file.metadata()?.len();
            Blob::new(file, len, Arc::default())
        }
    })
}
