//! Excel's workbooks. A sheet is written out as CSV and read as that, so both have one rule for headers, units and totals.
//! A column of that CSV stays text if all its cells are in quotes. Only the modules that open a workbook need the feature.

#[cfg(feature = "xlsx")]
mod cells;
#[cfg(feature = "xlsx")]
mod formulas;
#[cfg(feature = "xlsx")]
mod layout;
#[cfg(feature = "xlsx")]
mod sheets;
#[cfg(feature = "xlsx")]
mod text;

use aggrow_value::{Code, Result, ensure};
#[cfg(feature = "xlsx")]
pub use cells::{TEXT_FORMAT, UNIX_EPOCH};
#[cfg(feature = "xlsx")]
pub use sheets::{read_sheet, sheet_names};

use crate::input::file::Blob;

/// Where a zip file has the name of its first member.
const FIRST_NAME_AT: usize = 30;

/// How that name starts in a file of Microsoft Office, and of OpenDocument.
const OFFICE_NAMES: [&str; 5] = [
    "[Content_Types].xml",
    "_rels/",
    "customXml/",
    "docProps/",
    "xl/",
];
const OPEN_DOCUMENT_NAME: &str = "mimetype";

/// That of `.xls`, and of any workbook that has a password.
const COMPOUND_FILE: &[u8] = b"\xD0\xCF\x11\xE0\xA1\xB1\x1A\xE1";

/// That of a sheet's CSV. No number has one.
pub const DELIMITER: u8 = b'\t';

pub struct SheetText {
    /// The workbook and the sheet, for messages.
    pub name: String,
    pub csv: Blob,
    /// For each column, whether it has cells that are numbers, and not only text that looks like one.
    pub has_numbers: Vec<bool>,
}

fn first_name_starts(start: &[u8], name: &str) -> bool {
    let names = start.get(FIRST_NAME_AT..).unwrap_or_default();
    names.starts_with(name.as_bytes())
}

/// Whether a file is a workbook or one of its kin, and so no pack.
pub fn is_office_file(start: &[u8], ending: &str) -> bool {
    let mut names = OFFICE_NAMES.iter().chain([&OPEN_DOCUMENT_NAME]);
    let is_marked =
        matches!(ending, "xlsx" | "xlsm") || names.any(|name| first_name_starts(start, name));
    start.starts_with(COMPOUND_FILE) || (start.starts_with(b"PK\x03\x04") && is_marked)
}

pub fn refuse_other_kinds(start: &[u8]) -> Result<()> {
    ensure!(
        !start.starts_with(COMPOUND_FILE),
        Code::NOT_IMPLEMENTED,
        "this is an old .xls workbook, or one with a password; save it as .xlsx without one"
    );
    ensure!(
        !first_name_starts(start, OPEN_DOCUMENT_NAME),
        Code::NOT_IMPLEMENTED,
        "this is an OpenDocument file; save it as .xlsx or CSV"
    );
    Ok(())
}

#[cfg(not(feature = "xlsx"))]
pub fn left_out() -> aggrow_value::Error {
    aggrow_value::Error::unsupported("a workbook without the Cargo feature \"xlsx\"")
}

#[cfg(not(feature = "xlsx"))]
pub fn sheet_names(_: &crate::input::Input, _: &crate::Reading) -> Result<Vec<String>> {
    Err(left_out())
}

#[cfg(not(feature = "xlsx"))]
pub fn read_sheet(
    _: &crate::input::Input,
    _: crate::input::Opened,
    _: &crate::Reading,
    _: &dyn Fn() -> Result<()>,
) -> Result<SheetText> {
    Err(left_out())
}
