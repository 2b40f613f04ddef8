//! The second pass over a file: each row becomes a document, by the types that the survey has settled.

use std::ops::Range;
use std::sync::Arc;

use aggrow_column::Builder;
use aggrow_value::{Arena, Code, PathSet, Result, Type, Value, bail, bson};

use super::column_type::Decoder;
use super::columns::Columns;
use super::fields::Node;
use super::grid::Grid;
use super::records::Record;
use super::rows::{Layout, Rows};
use crate::chunking::chunks::Chunk;
use crate::chunking::row_source::{Fault, ReadRows, RowFormat};
use crate::excerpt::excerpt;

#[derive(Clone)]
pub struct Csv {
    rows: Rows,
    /// The bytes, in the chunk, of the row that `rows` has just found.
    found: Option<Range<usize>>,
    shape: Arc<Shape>,
}

struct Shape {
    root: Node,
    /// By the places of the columns.
    decoders: Vec<Decoder>,
    names: Vec<String>,
}

impl Csv {
    pub fn new(layout: Layout, root: Node, decoders: Vec<Decoder>, names: Vec<String>) -> Csv {
        Csv {
            rows: Rows::new(layout),
            found: None,
            shape: Arc::new(Shape {
                root,
                decoders,
                names,
            }),
        }
    }

    /// Makes `rows` hold the row that starts there, and gives its end.
    #[inline]
    fn hold(&mut self, chunk: &Chunk, at: usize) -> Result<usize, Fault> {
        match self.found.take() {
            Some(row) if row.start == at => Ok(row.end),
            _ => Ok(self.rows.next(chunk, at)?.map_or(chunk.len, |row| row.end)),
        }
    }
}

impl RowFormat for Csv {
    const IS_TEXT: bool = true;

    fn boundary(&self, bytes: &[u8]) -> Option<usize> {
        self.rows.layout.syntax().boundary(bytes)
    }

    #[inline]
    fn next_start(&mut self, chunk: &Chunk, at: usize) -> Result<Option<usize>, Fault> {
        self.found = None;
        self.found = self.rows.next(chunk, at)?;
        Ok(self.found.as_ref().map(|row| row.start))
    }

    #[inline]
    fn read(&mut self, chunk: &Chunk, at: usize, builder: &mut Builder) -> Result<usize, Fault> {
        let end = self.hold(chunk, at)?;
        let row = Row {
            record: &self.rows.record,
            chunk,
            shape: &self.shape,
            arena: Arena::new(),
        };
        self.rows
            .check_length(chunk)
            .and_then(|()| row.push_object(&self.shape.root.fields, builder))
            .map_err(|error| Fault { at, error })?;
        Ok(end)
    }

    fn read_columns(
        &mut self,
        chunk: &Chunk,
        mut at: usize,
        paths: &PathSet,
        most: usize,
    ) -> Option<ReadRows> {
        let mut columns = Columns::new(&self.shape.root, &self.shape.decoders, paths)?;
        let mut grid = Grid::default();
        let mut starts = Vec::new();
        self.found = None;
        while starts.len() < most {
            if grid.read(&self.rows.layout, chunk, at, most - starts.len()) > 0 {
                columns.add_run(&grid, chunk)?;
                starts.extend((0..grid.len()).map(|row| grid.start_of(row)));
                at = grid.end();
            } else if let Some(row) = self.rows.next(chunk, at).ok()? {
                columns.add_row(&self.rows, chunk)?;
                starts.push(row.start);
                at = row.end;
            } else {
                break;
            }
        }
        Some(ReadRows {
            documents: columns.finish(starts.len()),
            starts,
            end: at,
        })
    }

    fn implied_bytes(&self) -> usize {
        self.shape.root.name_bytes()
    }

    fn resume(&mut self, chunk: &Chunk, at: usize) -> Option<usize> {
        let mut end = match self.hold(chunk, at) {
            Ok(end) => end,
            Err(Fault { at: place, .. }) => Rows::after_fault(chunk, place),
        };
        // The next row may be bad too. Reading it then finds its fault.
        while let b'\r' | b'\n' = chunk.padded()[end] {
            end += 1;
        }
        Some(match self.next_start(chunk, end) {
            Ok(start) => start.unwrap_or(chunk.len),
            Err(_) => end,
        })
    }
}

struct Row<'a> {
    record: &'a Record,
    chunk: &'a Chunk,
    shape: &'a Shape,
    arena: Arena,
}

/// What a field holds in one row.
enum Content<'a> {
    Value(Value<'a>),
    Fields(&'a [Node]),
    /// Up to the last that has a value.
    Items(&'a [Node]),
}

impl Row<'_> {
    #[inline]
    fn has_value(&self, column: usize) -> bool {
        self.shape.decoders[column].has_value(self.record.cell(self.chunk, column))
    }

    fn is_filled(&self, node: &Node) -> bool {
        let mut below = node.fields.iter().chain(&node.items);
        node.column.is_some_and(|column| self.has_value(column))
            || below.any(|node| self.is_filled(node))
    }

    #[inline]
    fn value(&self, column: usize) -> Result<Option<Content<'_>>> {
        let decoder = &self.shape.decoders[column];
        let cell = self.record.cell(self.chunk, column);
        match decoder.value(cell, &self.arena) {
            Ok(value) => Ok(Some(Content::Value(value))),
            Err(error) => Err(error.within(format_args!(
                "the column {:?}",
                excerpt(&self.shape.names[column])
            ))),
        }
    }

    #[inline(always)]
    fn usual_value(&self, node: &Node) -> Option<Value<'_>> {
        let column = node.only_column()?;
        self.shape.decoders[column].usual_value(self.record.cell(self.chunk, column))
    }

    fn content<'a>(&'a self, node: &'a Node) -> Result<Option<Content<'a>>> {
        let own = node.column.filter(|&column| self.has_value(column));
        let has_fields = node.fields.iter().any(|field| self.is_filled(field));
        let last_item = node.items.iter().rposition(|item| self.is_filled(item));
        match (own, has_fields, last_item) {
            (None, false, None) => Ok(None),
            (Some(column), false, None) => self.value(column),
            (None, true, None) => Ok(Some(Content::Fields(&node.fields))),
            (None, false, Some(last)) => Ok(Some(Content::Items(&node.items[..=last]))),
            _ => bail!(
                Code::FAILED_TO_PARSE,
                "this row fills both {:?} and a field inside it",
                excerpt(&node.name)
            ),
        }
    }

    /// An empty cell before an array's last item is a null.
    fn item<'a>(&'a self, node: &'a Node) -> Result<Content<'a>> {
        Ok(self.content(node)?.unwrap_or(Content::Value(Value::Null)))
    }

    #[inline]
    fn push_object(&self, fields: &[Node], builder: &mut Builder) -> Result<()> {
        let Some(object) = builder.begin_object() else {
            return builder.push_document(|out| self.write_object(fields, out));
        };
        for field in fields {
            if let Some(value) = self.usual_value(field) {
                if let Some(child) = object.field(field.name.as_bytes()) {
                    child.push(value);
                }
            } else if let Some(content) = self.content(field)?
                && let Some(child) = object.field(field.name.as_bytes())
            {
                self.push(content, child)?;
            }
        }
        object.end();
        Ok(())
    }

    fn push(&self, content: Content<'_>, builder: &mut Builder) -> Result<()> {
        match content {
            Content::Value(value) => builder.push(value),
            Content::Fields(fields) => self.push_object(fields, builder)?,
            Content::Items(items) => {
                let array = builder.begin_array();
                for item in items {
                    self.push(self.item(item)?, array)?;
                }
                builder.end_array();
            }
        }
        Ok(())
    }

    fn write_object(&self, fields: &[Node], out: &mut Vec<u8>) -> Result<()> {
        let start = bson::begin_document(out);
        for field in fields {
            if let Some(value) = self.usual_value(field) {
                bson::write_element(out, &field.name, value);
            } else if let Some(content) = self.content(field)? {
                bson::begin_element(out, content.type_of(), &field.name);
                self.write(content, out)?;
            }
        }
        bson::end_document(out, start);
        Ok(())
    }

    fn write(&self, content: Content<'_>, out: &mut Vec<u8>) -> Result<()> {
        match content {
            Content::Value(value) => bson::write_value(out, value),
            Content::Fields(fields) => self.write_object(fields, out)?,
            Content::Items(items) => {
                let start = bson::begin_document(out);
                for (index, item) in items.iter().enumerate() {
                    let content = self.item(item)?;
                    bson::write_index(out, content.type_of(), index);
                    self.write(content, out)?;
                }
                bson::end_document(out, start);
            }
        }
        Ok(())
    }
}

impl Content<'_> {
    fn type_of(&self) -> Type {
        match self {
            Content::Value(value) => value.type_of(),
            Content::Fields(_) => Type::Object,
            Content::Items(_) => Type::Array,
        }
    }
}
