//! Arrow leaves a gap for each null, so a few small documents can fill many large columns. Writers size their work by
//! what a layout makes of a row.

use super::{Absent, Form, Layout, Record, Slot};

#[derive(Clone, Copy, Default)]
pub struct Cells {
    /// The arrays that may have a null for a row.
    pub per_row: usize,
    /// The most that may have one for an item of a list.
    pub per_item: usize,
    /// How many `$document` columns may each have a copy of one value.
    pub copies: usize,
}

impl Cells {
    fn add(&mut self, inner: Cells) {
        self.per_row += inner.per_row;
        self.per_item = self.per_item.max(inner.per_item);
        self.copies = self.copies.max(inner.copies);
    }
}

impl Layout {
    pub fn cells(&self) -> Cells {
        self.document.cells(false)
    }
}

impl Record {
    fn cells(&self, is_optional: bool) -> Cells {
        let mut cells = Cells::default();
        for (_, slot) in &self.fields {
            cells.add(slot.cells(is_optional));
        }
        cells.copies += usize::from(self.whole.is_some());
        cells
    }
}

impl Slot {
    fn cells(&self, is_optional: bool) -> Cells {
        let is_optional = is_optional || self.absent != Absent::Never || self.columns.len() > 1;
        let mut cells = Cells::default();
        for (_, form) in &self.columns {
            cells.per_row += usize::from(is_optional);
            match form {
                Form::Object(record) => cells.add(record.cells(is_optional)),
                Form::Array(items) => {
                    let items = items.cells(false);
                    cells.add(Cells {
                        // Parquet has a level in each column for an empty list too.
                        per_row: items.per_row,
                        per_item: items.per_item.max(items.per_row),
                        copies: items.copies,
                    });
                }
                _ => {}
            }
        }
        cells
    }
}
