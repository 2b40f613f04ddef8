//! Reads a batch of rows a column at a time, where no name of the header nests. The result is that of reading each row
//! as a document.

use aggrow_column::{Builder, Column, Objects};
use aggrow_value::{Arena, PathSet, Value};

use super::column_type::{ColumnType, Decoder};
use super::fields::Node;
use super::grid::Grid;
use super::number::Plain;
use super::records::Cell;
use super::rows::Rows;
use crate::chunking::chunks::Chunk;

/// Wider documents are kept as BSON.
const MAX_COLUMNS: usize = 128;

struct Field<'a> {
    name: &'a str,
    /// Its place in the header.
    index: usize,
    decoder: &'a Decoder,
    builder: Builder,
}

/// The needed columns of the rows that have been added. `None` stands for a fault, which reading by rows then places.
pub struct Columns<'a> {
    fields: Vec<Field<'a>>,
    arena: Arena,
}

impl<'a> Columns<'a> {
    /// `None` if the needed fields nest, or are too many.
    pub fn new(root: &'a Node, decoders: &'a [Decoder], paths: &PathSet) -> Option<Columns<'a>> {
        let mut fields = Vec::new();
        for node in &root.fields {
            let Some(inner) = paths.get(&node.name) else {
                continue;
            };
            let index = node.only_column().filter(|_| fields.len() < MAX_COLUMNS)?;
            fields.push(Field {
                name: &node.name,
                index,
                decoder: &decoders[index],
                builder: Builder::new(inner),
            });
        }
        let arena = Arena::new();
        Some(Columns { fields, arena })
    }

    pub fn add_run(&mut self, grid: &Grid, chunk: &Chunk) -> Option<()> {
        for field in &mut self.fields {
            let cells = grid.column(chunk, field.index)?;
            match field.decoder.kind {
                ColumnType::Number => {
                    for row in 0..grid.len() {
                        let cell = cells.get(row);
                        let plain = Plain::within(cell.window(), cell.cell.text.len());
                        match plain.and_then(|plain| plain.value(field.decoder.decimal_mark)) {
                            Some(number) => field.builder.push(number),
                            None => field.add(cell.cell, &self.arena)?,
                        }
                    }
                }
                ColumnType::Text => {
                    for row in 0..grid.len() {
                        let cell = cells.get(row);
                        let text = cell.cell.text;
                        if !(Decoder::is_usual_text(text)
                            && field.builder.push_ascii(cell.onward, text.len()))
                        {
                            field.add(cell.cell, &self.arena)?;
                        }
                    }
                }
                _ => {
                    for row in 0..grid.len() {
                        let cell = cells.get(row);
                        field.add(cell.cell, &self.arena)?;
                    }
                }
            }
        }
        self.arena.reset();
        Some(())
    }

    /// Adds the row that was found last.
    pub fn add_row(&mut self, rows: &Rows, chunk: &Chunk) -> Option<()> {
        rows.check_length(chunk).ok()?;
        for field in &mut self.fields {
            field.add(rows.record.cell(chunk, field.index), &self.arena)?;
        }
        self.arena.reset();
        Some(())
    }

    pub fn finish(self, len: usize) -> Column {
        let fields = self.fields.into_iter();
        let fields = fields.map(|field| (field.name.into(), field.builder.finish()));
        Objects::uniform(len, fields.collect())
            .without_missing()
            .into()
    }
}

impl Field<'_> {
    fn add(&mut self, cell: Cell<'_>, arena: &Arena) -> Option<()> {
        let value = match self.decoder.usual_value(cell) {
            Some(value) => value,
            None if self.decoder.has_value(cell) => self.decoder.value(cell, arena).ok()?,
            None => Value::Missing,
        };
        self.builder.push(value);
        Some(())
    }
}
