//! Layouts that a sheet shows by its merged cells and its blank rows, and that would be misread as one table with one row of
//! names. `--header-line` settles each.

use std::collections::HashSet;

use aggrow_value::{Code, Result, ensure};

/// So many blank rows set two tables apart. One only sets off a group of rows.
const TABLE_GAP: u32 = 2;

/// A row that has values.
#[derive(Default)]
pub struct RowOutline {
    pub row: u32,
    pub cells: usize,
    pub has_numbers: bool,
    /// A hash of its text.
    pub digest: u64,
    /// The place of its first cell that is merged over several columns.
    pub first_span: Option<usize>,
    /// The next row that has values.
    pub next_row: Option<u32>,
}

#[derive(Default)]
pub struct LayoutGuard {
    /// The digest of each block's first row that has several cells. A header may come again.
    headers: HashSet<u64>,
    last_row: Option<u32>,
    /// How many rows have followed the last gap, and the most cells of one.
    block_rows: usize,
    block_cells: usize,
}

impl LayoutGuard {
    pub fn check(&mut self, outline: &RowOutline, columns: usize) -> Result<()> {
        let number = outline.row + 1;
        let next_number = outline.next_row.map(|row| row + 1);
        if let Some(next) = next_number.filter(|_| self.headers.is_empty()) {
            // A title spans the columns from the first on, and stands alone.
            let is_group_name = outline
                .first_span
                .is_some_and(|place| place > 0 || outline.cells > 1);
            ensure!(
                !is_group_name || next > number + 1,
                Code::FAILED_TO_PARSE,
                "row {number} has a name that is merged over several columns, so the header may go on below it; \
                 use --header-line {number} or --header-line {next}"
            );
            ensure!(
                columns > 1 || self.last_row.is_some() || next == number + 1,
                Code::FAILED_TO_PARSE,
                "its header could be row {number} or row {next}; --header-line names it"
            );
        }
        if self
            .last_row
            .is_some_and(|last| outline.row - last > TABLE_GAP)
        {
            let is_header = !outline.has_numbers && (2..=self.block_cells).contains(&outline.cells);
            ensure!(
                !is_header
                    || self.block_rows < 2
                    || next_number.is_none()
                    || self.headers.contains(&outline.digest),
                Code::FAILED_TO_PARSE,
                "a second table may start at row {number}; --header-line names the row of the table to read, \
                 and --skip-footer leaves out the rows after it"
            );
            self.block_rows = 0;
            self.block_cells = 0;
        }
        if outline.cells > 1 && self.block_cells <= 1 {
            self.headers.insert(outline.digest);
        }
        self.last_row = Some(outline.row);
        self.block_rows += 1;
        self.block_cells = self.block_cells.max(outline.cells);
        Ok(())
    }
}
