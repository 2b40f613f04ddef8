//! A sheet's cells as CSV, with a line for each row, so that a message about a line names the row.
//!
//! A cell that is merged with those below it labels all their rows, and each of them gets it.

use std::collections::HashMap;
use std::io::{self, BufWriter, Write};
use std::sync::Arc;

use aggrow_value::{Code, Result, bail};
use calamine::Dimensions;
use tempfile::{SpooledData, SpooledTempFile};

use super::cells::{Address, Cells, Content, SheetCell};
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
    mut cells: Cells,
    merged: &[Dimensions],
    reading: &Reading,
    check: &dyn Fn() -> Result<()>,
) -> Result<Blob> {
    let failed = |cause| io_error(&reading.in_temporary_file(cause));
    let reach = |range: &Dimensions| {
        let (row, column) = range.start;
        let (last_row, _) = range.end;
        ((row, column), last_row)
    };
    let last_rows: HashMap<(u32, u32), u32> = merged.iter().map(reach).collect();
    let mut latest = vec![Latest::default(); cells.columns.len()];
    let mut out = BufWriter::new(reading.spooled_file());
    let mut cell = SheetCell::default();
    let mut has_cell = cells.next_into(&mut cell).map_err(failed)?;
    let mut row = 0;
    while has_cell {
        check()?;
        let is_blank = cell.address.row > row;
        while has_cell && cell.address.row == row {
            let Address { column, .. } = cell.address;
            let own = &mut latest[cells.columns.partition_point(|&own| own < column)];
            own.last_row = Some(
                last_rows
                    .get(&(row, column))
                    .map_or(row, |&last| last.max(row)),
            );
            std::mem::swap(&mut own.cell, &mut cell);
            has_cell = cells.next_into(&mut cell).map_err(failed)?;
        }
        if !is_blank {
            refuse_merged_numbers(&latest, row)?;
            write_row(&latest, row, &mut out).map_err(failed)?;
        }
        out.write_all(b"\n").map_err(failed)?;
        row += 1;
    }
    let file = out.into_inner().map_err(io::IntoInnerError::into_error);
    file.and_then(into_blob).map_err(failed)
}

/// Such a number may be an order's id, which each row should have, or its total, which only one should.
fn refuse_merged_numbers(latest: &[Latest], row: u32) -> Result<()> {
    let is_merged = |own: &&Latest| own.cell.address.row < row && own.last_row >= Some(row);
    match latest
        .iter()
        .filter(is_merged)
        .find(|own| own.cell.content == Content::Number)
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
        match cell.content {
            _ if *last_row < Some(row) => {}
            Content::Text => write_quoted(&cell.text, out)?,
            _ if cell.text.contains(['\t', '\r', '\n', '"']) => write_quoted(&cell.text, out)?,
            Content::Number | Content::Other => out.write_all(cell.text.as_bytes())?,
        }
    }
    Ok(())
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
