//! CSV and TSV files. Each row is a document, dotted headers nest, and an empty cell is a missing field.

mod cell;
mod dialect;
mod number;
mod records;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use aggrow_column::Builder;
use aggrow_value::{Arena, ArenaVec, Code, MAX_DEPTH, Result, Value, bail, ensure};
use cell::CellType;
pub use cell::read_back;
use dialect::Dialect;
use records::Records;

use crate::Reading;
use crate::chunks::Chunk;
use crate::input::Opened;
use crate::row_source::{Fault, RowFormat};

#[derive(Clone)]
pub struct Csv {
    table: Arc<Table>,
    records: Records,
    /// Where the record that `records` holds starts and ends, in the input.
    held: Option<(u64, usize)>,
}

struct Table {
    name: String,
    dialect: Dialect,
    fields: Vec<Field>,
    reading: Arc<Reading>,
    has_short_row: AtomicBool,
}

/// A name in the header. It has a column of its own, or fields below it, or both if no row fills both.
struct Field {
    name: String,
    column: Option<(usize, CellType)>,
    inner: Vec<Field>,
    has_warned: AtomicBool,
}

fn insert(fields: &mut Vec<Field>, path: &[&str], column: (usize, CellType)) -> bool {
    let at = fields
        .iter()
        .position(|field| field.name == path[0])
        .unwrap_or_else(|| {
            fields.push(Field {
                name: path[0].to_owned(),
                column: None,
                inner: Vec::new(),
                has_warned: false.into(),
            });
            fields.len() - 1
        });
    if path.len() > 1 {
        insert(&mut fields[at].inner, &path[1..], column)
    } else {
        fields[at].column.replace(column).is_none()
    }
}

/// The names along a header. A dot that ends it or has a space beside it is punctuation.
pub fn header_path(header: &str) -> Vec<&str> {
    let names: Vec<&str> = header.split('.').collect();
    let nests = names.len() < MAX_DEPTH
        && names
            .iter()
            .all(|name| !name.is_empty() && name.trim() == *name);
    if nests { names } else { vec![header] }
}

impl Csv {
    pub fn new(
        name: &str,
        opened: &Opened,
        is_named_tsv: bool,
        reading: &Arc<Reading>,
    ) -> Result<Csv> {
        let (dialect, mut fields) = (
            Dialect::find(opened, is_named_tsv, &reading.options)?,
            Vec::new(),
        );
        for (index, header) in dialect.header.iter().enumerate() {
            let unnamed = format!("field{index}");
            let (path, kind) = CellType::split(if header.is_empty() { &unnamed } else { header })?;
            ensure!(
                !path.contains('\0'),
                Code::FAILED_TO_PARSE,
                "BSON cannot hold a field name with a NUL character"
            );
            ensure!(
                insert(&mut fields, &header_path(path), (index, kind)),
                Code::FAILED_TO_PARSE,
                "the header has {path:?} twice"
            );
        }
        if let Some(id) = fields
            .iter()
            .position(|field| field.name == "_id" && !reading.options.keeps_order)
        {
            fields[..=id].rotate_right(1);
        }
        dialect
            .warnings
            .iter()
            .for_each(|warning| reading.warn(format!("{name}: {warning}")));
        let records = Records::new(dialect.delimiter);
        let table = Table {
            name: name.to_owned(),
            dialect,
            fields,
            reading: reading.clone(),
            has_short_row: false.into(),
        };
        Ok(Csv {
            table: Arc::new(table),
            records,
            held: None,
        })
    }

    pub fn is_plausible(opened: &Opened) -> bool {
        dialect::is_table(opened)
    }

    /// Makes `records` hold the record at `at`, and gives its end.
    fn hold(&mut self, chunk: &Chunk, at: usize) -> Result<usize, Fault> {
        let start = chunk.offset + at as u64;
        if let Some((_, length)) = self.held.take().filter(|&(held, _)| held == start) {
            return Ok(at + length);
        }
        let length = self
            .records
            .read(&chunk.bytes()[at..])
            .map_err(|error| (at, error))?;
        self.held = Some((start, length));
        Ok(at + length)
    }

    fn push(&self, builder: &mut Builder) -> Result<()> {
        let (table, arena) = (&*self.table, Arena::new());
        let (cells, names) = (self.records.len(), table.dialect.header.len());
        ensure!(
            cells <= names || self.records.width() <= names,
            Code::FAILED_TO_PARSE,
            "this row has {cells} cells, and the header {names}"
        );
        if cells < names && !table.has_short_row.swap(true, Relaxed) {
            table.reading.warn(format!(
                "{}: some rows have fewer cells than the header, and lack its last fields",
                table.name
            ));
        }
        let Some(object) = builder.begin_object() else {
            builder.push(self.object(&table.fields, &arena)?);
            return Ok(());
        };
        for field in table.fields.iter().filter(|field| self.is_filled(field)) {
            if let Some(child) = object.field(field.name.as_bytes()) {
                child.push(self.value(field, &arena)?);
            }
        }
        object.end();
        Ok(())
    }

    fn is_filled(&self, field: &Field) -> bool {
        field
            .column
            .as_ref()
            .is_some_and(|(index, _)| !self.records.raw(*index).is_empty())
            || field.inner.iter().any(|inner| self.is_filled(inner))
    }

    fn object<'a>(&'a self, fields: &'a [Field], arena: &'a Arena) -> Result<Value<'a>> {
        let mut values = ArenaVec::with_capacity_in(fields.len(), arena);
        for field in fields.iter().filter(|field| self.is_filled(field)) {
            values.push((&*field.name, self.value(field, arena)?));
        }
        Ok(Value::Object(values.into_bump_slice()))
    }

    fn value<'a>(&'a self, field: &'a Field, arena: &'a Arena) -> Result<Value<'a>> {
        let Some((index, kind)) = field
            .column
            .as_ref()
            .filter(|(index, _)| !self.records.raw(*index).is_empty())
        else {
            return self.object(&field.inner, arena);
        };
        let is_alone = !field.inner.iter().any(|inner| self.is_filled(inner));
        ensure!(
            is_alone,
            Code::FAILED_TO_PARSE,
            "this row fills both {:?} and a field inside it",
            field.name
        );
        let (cell, mark) = (self.records.text(*index)?, self.table.dialect.decimal_mark);
        match kind {
            CellType::Auto => Ok(self.number(field, cell)?.unwrap_or_else(|| {
                self.check_text(field, *index, cell);
                cell::by_looks(cell, arena)
            })),
            _ => kind.parse(cell, mark.unwrap_or(b'.'), arena),
        }
    }

    /// Warns of text that a sum would pass over, and of a row that it would count twice.
    fn check_text(&self, field: &Field, index: usize, cell: &str) {
        let Table {
            name,
            dialect,
            reading,
            ..
        } = &*self.table;
        let is_total = index == 0
            && ["total", "grand total"]
                .iter()
                .any(|word| word.eq_ignore_ascii_case(cell));
        let is_odd = is_total || number::is_formatted(cell, dialect.decimal_mark.unwrap_or(b'.'));
        if is_odd && !field.has_warned.swap(true, Relaxed) {
            reading.warn(match is_total {
                true => format!(
                    "{name}: the row that starts with {cell:?} is read as a document like any other"
                ),
                false => format!(
                    "{name}: in {:?}, cells such as {cell:?} are read as text",
                    field.name
                ),
            });
        }
    }

    fn number(&self, field: &Field, cell: &str) -> Result<Option<Value<'static>>> {
        let Table {
            name,
            dialect,
            reading,
            ..
        } = &*self.table;
        if !cell.ends_with(|last: char| last.is_ascii_digit()) {
            return Ok(None);
        }
        let mark = dialect.decimal_mark.unwrap_or(b'.');
        let (number, other) = (number::parse(cell, mark), || {
            number::parse(cell, b'.' + b',' - mark)
        });
        let is_open = dialect.decimal_mark.is_none()
            && (cell.contains(',') || self.records.delimiter() == b';');
        match number {
            Some(number)
                if is_open && let Some(other) = other().filter(|other| *other != number) =>
            {
                bail!(
                    Code::FAILED_TO_PARSE,
                    "{cell:?} could be {number} or {other}; name the file's decimal mark with --decimal"
                )
            }
            None if reading.options.decimal_mark.is_none()
                && other().is_some()
                && !field.has_warned.swap(true, Relaxed) =>
            {
                let advice = "if they are numbers, name their decimal mark with --decimal";
                reading.warn(format!(
                    "{name}: in {:?}, cells such as {cell:?} are read as text; {advice}",
                    field.name
                ));
            }
            _ => {}
        }
        Ok(number)
    }
}

impl RowFormat for Csv {
    const IS_TEXT: bool = true;

    fn boundary(&self, bytes: &[u8]) -> Option<usize> {
        self.records.boundary(bytes)
    }

    /// Passes blank rows, and the header where joined files repeat it.
    fn next_start(&mut self, chunk: &Chunk, mut at: usize) -> Result<Option<usize>, Fault> {
        at = at.max(
            (self.table.dialect.data_start as u64)
                .saturating_sub(chunk.offset)
                .min(chunk.len as u64) as usize,
        );
        loop {
            at += chunk.bytes()[at..]
                .iter()
                .take_while(|byte| b"\r\n".contains(byte))
                .count();
            if at == chunk.len {
                return Ok(None);
            }
            self.held = None;
            let (end, header) = (self.hold(chunk, at)?, &self.table.dialect.header);
            let repeats =
                |(index, name): (usize, &String)| self.records.raw(index) == name.as_bytes();
            if self.records.width() > 0
                && (header.len() < 2 || !header.iter().enumerate().all(repeats))
            {
                return Ok(Some(at));
            }
            at = end;
        }
    }

    fn read(&mut self, chunk: &Chunk, at: usize, builder: &mut Builder) -> Result<usize, Fault> {
        let end = self.hold(chunk, at)?;
        self.push(builder)
            .map(|()| end)
            .map_err(|error| (at, error))
    }

    fn resume(&mut self, chunk: &Chunk, at: usize) -> Option<usize> {
        let line_end =
            || memchr::memchr(b'\n', &chunk.bytes()[at..]).map_or(chunk.len, |end| at + end + 1);
        let end = self.hold(chunk, at).unwrap_or_else(|_| line_end());
        Some(
            self.next_start(chunk, end)
                .map_or_else(|(bad, _)| bad, |start| start.unwrap_or(chunk.len)),
        )
    }
}
