//! Finds a last row that is a note below the table, or what is left of a row that was cut off.

use aggrow_value::{Code, Result, ensure};

use super::header::Header;
use super::survey::Findings;

const ADVICE: &str = "--skip-footer 1 leaves it out, and --skip-footer 0 reads it as data";

pub fn check(header: &Header, findings: &Findings) -> Result<()> {
    let [.., previous, last] = &findings.tail[..] else {
        return Ok(());
    };
    let is_only_short_row = last.cells.len() < header.names.len() && findings.short_rows == 1;
    let has_one_cell = header.names.len() > 1 && last.width() == 1;
    // A spreadsheet pads `Source: ERP` to the table's width.
    let is_caption = last.cell(0).text.contains(": ") && !previous.cell(0).text.contains(": ");
    ensure!(
        !(has_one_cell && (is_only_short_row || is_caption || last.is_apart_from(previous))),
        Code::FAILED_TO_PARSE,
        "the last row has only one cell, like a note below the table; {ADVICE}"
    );
    ensure!(
        !(is_only_short_row && last.end == findings.len),
        Code::FAILED_TO_PARSE,
        "the last row lacks cells and its line break, as if the file were incomplete; {ADVICE}"
    );
    Ok(())
}
