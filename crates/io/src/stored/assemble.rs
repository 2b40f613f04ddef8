//! From a file's columns to documents: by their layout if aggrow wrote them, and else as they stand.

use std::sync::Arc;

use aggrow_column::{ArrowReader, Builder, Column, Dictionary, Kind, Objects, Rows, Shapes, masks};
use aggrow_value::{Arena, Code, Decimal, Error, Name, PathSet, Result, Type, Value, bson, error};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::Schema;
use hashbrown::HashMap;

use super::{Absent, Form, Layout, Record, SCALE_TAG, Slot};
use crate::Reading;
use crate::bson::put_id_first;

/// Converts the columns of one file.
#[derive(Clone)]
pub struct Assembler {
    pub layout: Option<Arc<Layout>>,
    reader: ArrowReader,
    keeps_order: bool,
}

fn damaged() -> Error {
    error!(Code::FAILED_TO_PARSE, "its columns contradict its layout")
}

impl Assembler {
    pub fn new(name: &str, schema: &Schema, reading: &Reading) -> Result<Assembler> {
        let mut layout = Layout::of(schema)?;
        if layout.take_if(|layout| !layout.describes(schema)).is_some() {
            reading.warn(format!(
                "{name}: another tool has changed its columns, so they are read as they stand"
            ));
        }
        let reader = if layout.is_some() {
            ArrowReader::with_ids()
        } else {
            ArrowReader::new(reading.options.nulls_are_missing)
        };
        Ok(Assembler {
            layout: layout.map(Arc::new),
            reader,
            keeps_order: reading.options.keeps_order,
        })
    }

    /// What turns the file's arrays into columns.
    pub fn reader(&self) -> ArrowReader {
        self.reader.clone()
    }

    /// The columns to read for those paths.
    pub fn columns(&self, paths: &PathSet) -> PathSet {
        self.layout
            .as_ref()
            .map_or_else(|| paths.clone(), |layout| layout.columns(paths, true))
    }

    /// The same, if the order of fields counts only in the values that are needed whole.
    pub fn unordered_columns(&self, paths: &PathSet) -> PathSet {
        self.layout
            .as_ref()
            .map_or_else(|| paths.clone(), |layout| layout.columns(paths, false))
    }

    /// `columns` has at least those for the paths.
    pub fn documents(
        &self,
        len: usize,
        columns: Vec<(Name, Column)>,
        paths: &PathSet,
    ) -> Result<Column> {
        let (columns, moves_id) = (self.reader.object(len, columns), !self.keeps_order);
        let documents = match &self.layout {
            Some(layout) if len > 0 => record(&layout.document, &columns, paths, moves_id)?,
            _ => columns.into(),
        };
        Ok(documents.map_parts(|part| match part {
            Column::Object(objects) if moves_id => {
                let mut objects = Objects::clone(objects);
                objects.put_id_first();
                objects.into()
            }
            _ => part.clone(),
        }))
    }
}

/// The rows of a column that are not null, and which they are.
fn present(column: &Column) -> (Column, BooleanBuffer) {
    let valid = column.mask_kinds(|kind| kind != Kind::Null);
    let mut kinds = Kind::ALL
        .iter()
        .filter(|&&kind| kind != Kind::Null)
        .filter_map(|&kind| column.part(kind));
    match (kinds.next(), kinds.next()) {
        (Some(only), None) => (only.clone(), valid),
        _ => (column.filter(&valid), valid),
    }
}

fn for_each_binary(column: &Column, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
    column.try_for_each(|value, _| {
        if let Value::Binary(_, bytes) = value {
            visit(bytes)
        } else {
            Err(damaged())
        }
    })
}

fn record(record: &Record, columns: &Objects, paths: &PathSet, moves_id: bool) -> Result<Column> {
    let column = |name: &Option<String>| {
        columns
            .get(name.as_ref()?)
            .filter(|column| column.kind() != Some(Kind::Null))
    };
    let (mut fields, mut places) = (Vec::new(), Vec::new());
    for (name, own) in &record.fields {
        places.push(paths.get(name).map(|_| fields.len() as u32));
        if let Some(inner) = paths.get(name) {
            fields.push((
                name.as_str().into(),
                slot(own, &|name| columns.get(name), columns.len, inner)?,
            ));
        }
    }
    let shapes = column(&record.order)
        .map(|orders| shapes(orders, &places))
        .transpose()?
        .flatten();
    let objects = Column::from(
        Objects {
            len: columns.len,
            fields,
            shapes,
        }
        .without_missing(),
    );
    let Some(whole) = column(&record.whole).filter(|_| record.needs_whole(paths)) else {
        return Ok(objects);
    };
    let ((whole, is_whole), mut documents) = (present(whole), Builder::default());
    for_each_binary(&whole, |document| {
        bson::check(Type::Object, document, 0)?;
        documents.push_document(|out| {
            let start = out.len();
            out.extend_from_slice(document);
            moves_id.then(|| put_id_first(&mut out[start..]))
        });
        Ok(())
    })?;
    Ok(Column::merge(
        is_whole.iter().map(usize::from),
        vec![objects.filter(&!&is_whole), documents.finish().cut(paths)],
    ))
}

/// `places` has the number of each of the record's fields among those that are read.
fn shapes(orders: &Column, places: &[Option<u32>]) -> Result<Option<Shapes>> {
    let mut shapes: HashMap<Vec<u32>, u32> =
        HashMap::from([(places.iter().flatten().copied().collect(), 0)]);
    let (mut known, mut is_damaged) = (HashMap::<String, u32>::new(), false);
    let mut id = |order: &str| {
        *known.entry_ref(order).or_insert_with(|| {
            let listed = order
                .split(',')
                .map(|index| places.get(index.parse::<usize>().ok()?).copied());
            let (listed, next) = (listed.collect::<Option<Vec<_>>>(), shapes.len() as u32);
            is_damaged |= listed.is_none();
            *shapes
                .entry(listed.into_iter().flatten().flatten().collect())
                .or_insert(next)
        })
    };
    let mut ids = |part: &Column| -> Vec<u32> {
        match part {
            Column::Dictionary(Dictionary { codes, values })
                if values.views().len() < codes.len() =>
            {
                codes.pick(&values.iter().flatten().map(&mut id).collect::<Vec<_>>())
            }
            Column::Dictionary(dictionary) => {
                dictionary.strings().iter().flatten().map(&mut id).collect()
            }
            Column::String(orders) => orders.iter().flatten().map(&mut id).collect(),
            _ => vec![0; part.len()],
        }
    };
    let ids = if let Column::Mixed(mixed) = orders {
        mixed.merge_values(|_, part| ids(part))
    } else {
        ids(orders)
    };
    if is_damaged {
        Err(damaged())
    } else {
        Ok(Shapes::new(shapes, places.iter().flatten().count(), || ids))
    }
}

/// The parts of a slot's values: the absent, the null, the ints and longs in wider columns, then one for each column.
const ABSENT: u8 = 0;
const NULL: u8 = 1;
const INT: u8 = 2;
const LONG: u8 = 3;

fn slot<'a>(
    slot: &Slot,
    column: &dyn Fn(&str) -> Option<&'a Column>,
    len: usize,
    paths: &PathSet,
) -> Result<Column> {
    let tags = slot
        .tag
        .as_ref()
        .map(|name| column(name).ok_or_else(damaged))
        .transpose()?;
    let (tagged, tags) = match tags.map(present) {
        Some((Column::Int(tags), valid)) => (Rows::of(&valid), tags.values().to_vec()),
        _ => (Vec::new().into(), Vec::new()),
    };
    let tags = || {
        tagged
            .iter()
            .zip(&tags)
            .map(|(&row, &tag)| (row as usize, tag as i8))
    };
    let (mut parts, mut choices) = (vec![Column::missing(0); 4], Vec::new());
    let (mut ints, mut longs, mut filled) = (Vec::new(), Vec::new(), 0);
    for (name, form) in &slot.columns {
        let all = column(name).ok_or_else(damaged)?;
        if slot.columns.len() == 1 && tagged.is_empty() && all.part(Kind::Null).is_none() {
            return values(form, all, paths, &mut std::iter::repeat(0));
        }
        let ((mut dense, valid), own) = (present(all), parts.len() as u8);
        if choices.is_empty() && 2 * dense.len() > len {
            choices = vec![own; len];
            Rows::of(&!&valid)
                .iter()
                .for_each(|&row| choices[row as usize] = ABSENT);
        } else {
            choices.resize(len, ABSENT);
            Rows::of(&valid)
                .iter()
                .for_each(|&row| choices[row as usize] = own);
        }
        filled += dense.len();
        if matches!(form, Form::Double | Form::Long) && !tagged.is_empty() {
            let (arena, mut stays) = (Arena::new(), vec![true; dense.len()]);
            let rank = masks::ranks(&valid);
            for (row, tag) in tags().filter(|&(row, _)| valid.value(row)) {
                let at = rank(row);
                let integer = match dense.value(at, &arena) {
                    Value::Double(double) => double as i64,
                    Value::Long(long) => long,
                    _ => return Err(damaged()),
                };
                match Type::from_byte(tag as u8) {
                    Some(Type::Int) => {
                        (choices[row], stays[at], ()) = (INT, false, ints.push(integer as i32))
                    }
                    Some(Type::Long) => {
                        (choices[row], stays[at], ()) = (LONG, false, longs.push(integer))
                    }
                    _ => {}
                }
            }
            dense = dense.filter(&masks::of(&stays, |stays| stays));
        }
        let mut rest = tags().peekable();
        let mut own_tags = valid.set_indices().map(|row| {
            while rest.next_if(|&(other, _)| other < row).is_some() {}
            rest.next_if(|&(other, _)| other == row)
                .map_or(0, |(_, tag)| tag)
        });
        parts.push(values(form, &dense, paths, &mut own_tags)?);
    }
    let absent = masks::of(&choices, |choice| choice == ABSENT).count_set_bits();
    if absent + filled != len || (absent > 0 && slot.absent == Absent::Never) {
        return Err(damaged());
    }
    let nulls = tags()
        .filter(|&(_, tag)| tag == Type::Null as i8)
        .map(|(row, _)| row);
    let nulls = nulls
        .filter(|&row| choices[row] == ABSENT && (choices[row] = NULL, true).1)
        .count();
    let absent = if slot.absent == Absent::Null {
        Column::null(absent - nulls)
    } else {
        Column::missing(absent - nulls)
    };
    parts.splice(
        ..4,
        [
            absent,
            Column::null(nulls),
            Column::Int(ints.into()),
            Column::Long(longs.into()),
        ],
    );
    Ok(Column::deal(&choices, parts))
}

/// A column without nulls.
fn values(
    form: &Form,
    column: &Column,
    paths: &PathSet,
    tags: &mut dyn Iterator<Item = i8>,
) -> Result<Column> {
    let mut values = Builder::new(paths);
    match (form, column) {
        _ if column.is_empty() => {}
        (Form::Object(own), Column::Object(columns)) => return record(own, columns, paths, false),
        (Form::Array(own), Column::Array(lists)) => {
            let column = |name: &str| match &lists.items {
                items if own.is_one_column() => Some(items),
                Column::Object(columns) => columns.get(name),
                _ => None,
            };
            let items = if lists.items.is_empty() {
                Column::missing(0)
            } else {
                slot(own, &column, lists.items.len(), paths)?
            };
            return Ok(lists.with_items(items.missing_as_null()));
        }
        (Form::Object(_) | Form::Array(_), _) => return Err(damaged()),
        (&Form::Decimal { scale, .. }, _) => column.try_for_each(|value, _| {
            let own = tags
                .next()
                .filter(|&tag| tag >= SCALE_TAG)
                .map_or(scale, |tag| (tag - SCALE_TAG) as u8);
            rescaled(value, own)
                .map(|decimal| values.push(Value::Decimal(decimal)))
                .ok_or_else(damaged)
        })?,
        (Form::Raw, _) => for_each_binary(column, |bytes| {
            let (kind, payload) = bson::split_typed(bytes).ok_or_else(damaged)?;
            values.push_bson(kind, payload, Some(0))
        })?,
        _ => return Ok(column.clone()),
    }
    Ok(values.finish())
}

/// A decimal with fewer digits after its point.
fn rescaled(value: Value<'_>, scale: u8) -> Option<Decimal> {
    let Value::Decimal(decimal) = value else {
        return None;
    };
    let (digits, exponent) = decimal.parts()?;
    let digits =
        digits as i128 / 10i128.checked_pow(u32::try_from(-exponent - i32::from(scale)).ok()?)?;
    Decimal::scaled(
        if decimal.is_negative() {
            -digits
        } else {
            digits
        },
        -i32::from(scale),
    )
}
