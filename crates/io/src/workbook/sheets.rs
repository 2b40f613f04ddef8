//! Opens a workbook, and chooses the sheet that an input stands for.

use std::io::{self, Read};
use std::sync::Arc;

use aggrow_value::{Code, Error, Result, bail, suggestion};
use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx};
use zip::ZipArchive;

use super::cells::SheetCells;
use super::formulas::Formulas;
use super::{SheetText, refuse_other_kinds, text};
use crate::Reading;
use crate::budget::saturated;
use crate::input::file::{Blob, BlobReader, guarded, io_error};
use crate::input::{Input, Opened};

pub const FORMAT: &str = "workbook";

pub type Workbook = Xlsx<BlobReader>;

/// The library holds a workbook's shared text in about so many times its size.
const SHARED_TEXT_COPIES: usize = 2;

fn open(opened: Opened, reading: &Reading) -> Result<(Workbook, ZipArchive<BlobReader>)> {
    refuse_other_kinds(&opened.sample)?;
    let blob: Blob = opened
        .into_local_blob(reading)
        .map_err(|cause| io_error(&cause))?;
    let mut parts = guarded(FORMAT, || ZipArchive::new(blob.uncounted().reader(0)))?;
    if parts.index_for_name("xl/workbook.bin").is_some() {
        bail!(
            Code::NOT_IMPLEMENTED,
            "this is a binary .xlsb workbook; save it as .xlsx"
        );
    }
    let mut held_bytes: usize = 0;
    for index in 0..parts.len() {
        let part = guarded(FORMAT, || parts.by_index_raw(index))?;
        let name = part.name_raw();
        if name.ends_with(b".xml")
            && !name.starts_with(b"xl/worksheets/")
            && !name.starts_with(b"xl/pivotCache/")
        {
            held_bytes = held_bytes.saturating_add(saturated(part.size()));
        }
    }
    (reading.memory()).require_copies(
        SHARED_TEXT_COPIES,
        held_bytes,
        "a scan",
        "the text and the styles of a workbook",
    )?;
    Ok((guarded(FORMAT, || Xlsx::new(blob.reader(0)))?, parts))
}

/// The library stops reading a part before its checksum.
fn verify(parts: &mut ZipArchive<BlobReader>) -> Result<()> {
    for index in 0..parts.len() {
        let part = guarded(FORMAT, || parts.by_index(index))?;
        let most = part.size().saturating_add(1);
        let len = guarded(FORMAT, || io::copy(&mut part.take(most), &mut io::sink()))?;
        if len == most {
            bail!(
                Code::FAILED_TO_PARSE,
                "invalid {FORMAT}: a part is longer than it says"
            );
        }
    }
    Ok(())
}

fn worksheets(workbook: &Workbook) -> impl Iterator<Item = &calamine::Sheet> {
    let all = workbook.sheets_metadata().iter();
    all.filter(|sheet| sheet.typ == SheetType::WorkSheet)
}

pub fn sheet_names(input: &Input, reading: &Reading) -> Result<Vec<String>> {
    let opened = input
        .open(&Arc::default())
        .map_err(|cause| io_error(&cause))?;
    let (workbook, _) = open(opened, reading)?;
    Ok(worksheets(&workbook)
        .map(|sheet| sheet.name.clone())
        .collect())
}

fn has_values(workbook: &mut Workbook, sheet: &str) -> Result<bool> {
    guarded(FORMAT, || {
        let mut cells = workbook.worksheet_cells_reader(sheet)?;
        while let Some(cell) = cells.next_cell_with_formula_metadata()? {
            if cell.value != DataRef::Empty || cell.formula.is_some() {
                return Ok::<_, calamine::XlsxError>(true);
            }
        }
        Ok(false)
    })
}

/// The one that is asked for. As any file stands for any collection, a workbook with one sheet needs none to be named.
/// If none is asked for, hidden sheets do not count.
fn choose(workbook: &mut Workbook, input: &Input, reading: &Reading) -> Result<String> {
    let all: Vec<calamine::Sheet> = worksheets(workbook).cloned().collect();
    let names = || all.iter().map(|sheet| &*sheet.name);
    let list = Vec::from_iter(names()).join(", ");
    let asked = input.collection.as_deref();
    if let Some(asked) = asked {
        let is_there = names().any(|name| name == asked);
        if let Some(other) = reading.sheet_dissenter(asked, is_there, &input.name()) {
            bail!(
                Code::INVALID_NAMESPACE,
                "only one of it and {other} has the sheet {asked:?}"
            );
        }
        if is_there {
            return Ok(asked.to_owned());
        }
    }
    let mut filled = Vec::new();
    for sheet in &all {
        if has_values(workbook, &sheet.name)? {
            filled.push(sheet);
        }
    }
    let is_shown = |sheet: &&calamine::Sheet| sheet.visible == SheetVisible::Visible;
    if asked.is_none() && filled.iter().any(is_shown) {
        filled.retain(is_shown);
    }
    match (&filled[..], all.first(), asked) {
        (&[only], ..) | (&[], Some(only), _) => Ok(only.name.clone()),
        (.., Some(asked)) => bail!(
            Code::INVALID_NAMESPACE,
            "it has no sheet {asked:?}, only [{list}]{}",
            suggestion(asked, names())
        ),
        (.., None) => bail!(
            Code::INVALID_NAMESPACE,
            "it has the sheets [{list}]; --from chooses one, where the workbook is the input"
        ),
    }
}

fn asks_for_calculation(parts: &mut ZipArchive<BlobReader>) -> bool {
    let mut xml = String::new();
    let read = parts
        .by_name("xl/workbook.xml")
        .map(|mut part| part.read_to_string(&mut xml));
    read.is_ok() && xml.contains(r#"fullCalcOnLoad="1""#)
}

pub fn read_sheet(
    input: &Input,
    opened: Opened,
    reading: &Reading,
    check: &dyn Fn() -> Result<()>,
) -> Result<SheetText> {
    let in_file = |error: Error| error.within(input.name());
    let (mut workbook, mut parts) = open(opened, reading).map_err(in_file)?;
    verify(&mut parts).map_err(in_file)?;
    let sheet = choose(&mut workbook, input, reading).map_err(in_file)?;
    let name = format!("{}, sheet {sheet:?}", input.name());
    let mut read = || -> Result<SheetText> {
        let mut formulas = Formulas::default();
        let cells = SheetCells::read(&mut workbook, &sheet, &mut formulas, reading, check)?;
        formulas.refuse_placeholders(asks_for_calculation(&mut parts))?;
        let left_out = formulas.left_out(&cells.rows, &name, reading)?;
        let merged = guarded(FORMAT, || workbook.merge_cells_by_sheet_name(&sheet))?;
        Ok(SheetText {
            name: name.clone(),
            has_numbers: cells.columns.values().copied().collect(),
            csv: text::csv(cells, &merged, &left_out, reading, check)?,
        })
    };
    read().map_err(|error| error.within(&name))
}
