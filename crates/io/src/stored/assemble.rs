//! From record batches to documents: by their layout if aggrow wrote them, and else as plain Arrow.

use std::sync::Arc;

use aggrow_column::{Arrays, ArrowReader, Builder, Column, Objects, Shapes};
use aggrow_value::{Code, Decimal, Error, PathSet, Result, Type, Value, bson, error};
use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, StructArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{Decimal128Type, Float64Type, Int8Type, Int64Type, Schema};
use hashbrown::HashMap;

use super::{Absent, Form, Layout, Record, SCALE_TAG, Slot};
use crate::Reading;
use crate::bson::put_id_first;

/// Converts the batches of one file. Each thread has a copy.
#[derive(Clone)]
pub struct Assembler {
    pub layout: Option<Arc<Layout>>,
    reader: ArrowReader,
    keeps_order: bool,
}

fn damaged() -> Error {
    error!(Code::FAILED_TO_PARSE, "its columns contradict its layout")
}

/// The rows of an array that are not null, and which they are.
fn present(array: &ArrayRef) -> Result<(ArrayRef, Option<BooleanBuffer>)> {
    let Some(nulls) = array.logical_nulls().filter(|nulls| nulls.null_count() > 0) else {
        return Ok((array.clone(), None));
    };
    let kept = arrow::compute::filter(array, &BooleanArray::from(nulls.inner().clone())).map_err(|_| damaged())?;
    Ok((kept, Some(nulls.into_inner())))
}

impl Assembler {
    pub fn new(name: &str, schema: &Schema, reading: &Reading) -> Result<Assembler> {
        let mut layout = Layout::of(schema)?;
        if layout.take_if(|layout| !layout.describes(schema)).is_some() {
            reading.warn(format!("{name}: another tool has changed its columns, so they are read as they stand"));
        }
        let reader = ArrowReader::new(reading.options.nulls_are_missing);
        Ok(Assembler { layout: layout.map(Arc::new), reader, keeps_order: reading.options.keeps_order })
    }

    /// The columns to read for those paths.
    pub fn columns(&self, paths: &PathSet) -> PathSet {
        self.layout.as_ref().map_or_else(|| paths.clone(), |layout| layout.columns(paths))
    }

    /// `batch` has at least the columns for the paths.
    pub fn documents(&mut self, batch: RecordBatch, paths: &PathSet) -> Result<Column> {
        self.reader.next_batch();
        let (batch, moves_id) = (StructArray::from(batch), !self.keeps_order);
        let documents = match self.layout.clone() {
            Some(layout) => self.record(&layout.document, &batch, paths, moves_id)?,
            None => self.reader.objects(&batch)?.into(),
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

    fn record(&mut self, record: &Record, columns: &StructArray, paths: &PathSet, moves_id: bool) -> Result<Column> {
        let column = |name: &Option<String>| {
            columns.column_by_name(name.as_ref()?).filter(|array| array.null_count() < array.len())
        };
        let (mut fields, mut places) = (Vec::new(), Vec::new());
        for (name, slot) in &record.fields {
            places.push(paths.get(name).map(|_| fields.len() as u32));
            if let Some(inner) = paths.get(name) {
                fields.push((
                    name.as_str().into(),
                    self.slot(slot, &|name| columns.column_by_name(name), columns.len(), inner)?,
                ));
            }
        }
        let shapes = column(&record.order).map(|orders| self.shapes(orders, &places)).transpose()?;
        let objects = Column::from(Objects { len: columns.len(), fields, shapes }.without_missing());
        let Some(whole) = column(&record.whole).filter(|_| record.needs_whole(paths)) else { return Ok(objects) };
        let (whole, mut documents) = (whole.as_binary_opt::<i32>().ok_or_else(damaged)?, Builder::default());
        for document in whole.iter().flatten() {
            bson::check(Type::Object, document, 0)?;
            documents.push_document(|out| {
                let start = out.len();
                out.extend_from_slice(document);
                moves_id.then(|| put_id_first(&mut out[start..]))
            });
        }
        let is_held = BooleanBuffer::collect_bool(whole.len(), |row| whole.is_null(row));
        Ok(Column::merge(
            is_held.iter().map(usize::from),
            vec![documents.finish().cut(paths), objects.filter(&is_held)],
        ))
    }

    /// `places` has the number of each of the record's fields among those that are read.
    fn shapes(&mut self, orders: &ArrayRef, places: &[Option<u32>]) -> Result<Shapes> {
        let (mut known, mut ids) = (HashMap::<Box<str>, u32>::new(), Vec::with_capacity(orders.len()));
        let mut shapes: Vec<Vec<u32>> = vec![places.iter().flatten().copied().collect()];
        self.reader.column(orders)?.try_for_each(|order, _| {
            let id = match order.as_str().map(|order| (order, known.get(order))) {
                None => 0,
                Some((_, Some(&id))) => id,
                Some((order, None)) => {
                    let listed = order.split(',').map(|index| places.get(index.parse::<usize>().ok()?).copied());
                    shapes
                        .push(listed.collect::<Option<Vec<_>>>().ok_or_else(damaged)?.into_iter().flatten().collect());
                    *known.entry(order.into()).or_insert(shapes.len() as u32 - 1)
                }
            };
            ids.push(id);
            Ok::<_, Error>(())
        })?;
        Ok(Shapes { ids: ids.into(), orders: Arc::new(shapes) })
    }

    fn slot<'a>(
        &mut self,
        slot: &Slot,
        column: &dyn Fn(&str) -> Option<&'a ArrayRef>,
        len: usize,
        paths: &PathSet,
    ) -> Result<Column> {
        let tags = slot
            .tag
            .as_ref()
            .map(|name| column(name).and_then(|tags| tags.as_primitive_opt::<Int8Type>()).ok_or_else(damaged));
        let tags = tags.transpose()?.filter(|tags| tags.null_count() < len);
        let tag = |row: usize| tags.filter(|tags| tags.is_valid(row)).map_or(0, |tags| tags.value(row));
        // The parts are the absent, the null, the ints and longs in wider columns, and then one for each column.
        let (mut parts, mut choices) = (vec![Column::missing(0); 4], Vec::<u8>::new());
        let (mut ints, mut longs, mut filled) = (Vec::new(), Vec::new(), 0);
        for (name, form) in &slot.columns {
            let (values, valid) = present(column(name).ok_or_else(damaged)?)?;
            if let (None, None, 1) = (&valid, tags, slot.columns.len()) {
                return self.values(form, &values, paths, &mut std::iter::repeat(0));
            }
            let (valid, own) = (valid.unwrap_or(BooleanBuffer::new_set(len)), parts.len() as u8);
            choices.resize(len, 0);
            valid.set_indices().for_each(|row| choices[row] = own);
            filled += values.len();
            let mut narrow = |row: usize, integer: i64| {
                match Type::from_byte(tag(row) as u8) {
                    Some(Type::Int) => (choices[row], _) = (2, ints.push(integer as i32)),
                    Some(Type::Long) => (choices[row], _) = (3, longs.push(integer)),
                    _ => return true,
                }
                false
            };
            parts.push(match (values.as_primitive_opt::<Float64Type>(), values.as_primitive_opt::<Int64Type>()) {
                (Some(doubles), _) if tags.is_some() => {
                    let kept =
                        valid.set_indices().zip(doubles.values()).filter(|&(row, &double)| narrow(row, double as i64));
                    Column::Double(kept.map(|(_, &double)| double).collect::<Vec<_>>().into())
                }
                (_, Some(wide)) if tags.is_some() => {
                    let kept = valid.set_indices().zip(wide.values()).filter(|&(row, &long)| narrow(row, long));
                    Column::Long(kept.map(|(_, &long)| long).collect::<Vec<_>>().into())
                }
                _ => self.values(form, &values, paths, &mut valid.set_indices().map(tag))?,
            });
        }
        let absent = choices.iter().filter(|&&choice| choice == 0).count();
        if absent + filled != len || (absent > 0 && slot.absent == Absent::Never) {
            return Err(damaged());
        }
        let is_null = |row| slot.absent == Absent::Null || tag(row) == Type::Null as i8;
        let unfilled = choices.iter_mut().enumerate().filter(|(row, choice)| **choice == 0 && is_null(*row));
        let nulls = unfilled.map(|(_, choice)| *choice = 1).count();
        let rare = [
            Column::missing(absent - nulls),
            Column::null(nulls),
            Column::Int(ints.into()),
            Column::Long(longs.into()),
        ];
        parts.splice(..rare.len(), rare);
        Ok(Column::merge(choices.into_iter().map(usize::from), parts))
    }

    /// A column without nulls.
    fn values(
        &mut self,
        form: &Form,
        array: &ArrayRef,
        paths: &PathSet,
        tags: &mut dyn Iterator<Item = i8>,
    ) -> Result<Column> {
        let fixed = || array.as_fixed_size_binary_opt().map(|values| values.iter().flatten()).ok_or_else(damaged);
        Ok(match form {
            _ if array.is_empty() => Column::missing(0),
            Form::Object(record) => self.record(record, array.as_struct_opt().ok_or_else(damaged)?, paths, false)?,
            Form::Array(slot) => {
                let lists = array.as_list_opt::<i32>().ok_or_else(damaged)?;
                let (start, end) = (lists.value_offsets()[0], lists.value_offsets()[lists.len()]);
                let items = lists.values().slice(start as usize, (end - start) as usize);
                let column = |name: &str| {
                    if slot.is_one_column() { Some(&items) } else { items.as_struct_opt()?.column_by_name(name) }
                };
                let offsets: Vec<u32> = lists.value_offsets().iter().map(|offset| (offset - start) as u32).collect();
                Arrays::column(offsets, self.slot(slot, &column, items.len(), paths)?.missing_as_null())
            }
            Form::ObjectId => fixed()?.map(|id| Value::ObjectId(id.try_into().unwrap_or_default())).collect(),
            Form::Uuid => fixed()?.map(|uuid| Value::Binary(4, uuid)).collect(),
            &Form::Decimal { scale, .. } => {
                let decimal = |(&digits, tag): (&i128, i8)| {
                    let own = if tag < SCALE_TAG { scale } else { (tag - SCALE_TAG) as u8 };
                    let digits = digits / 10i128.checked_pow(scale.checked_sub(own)?.into())?;
                    Decimal::scaled(digits, -i32::from(own)).map(Value::Decimal)
                };
                let digits = array.as_primitive_opt::<Decimal128Type>().ok_or_else(damaged)?.values();
                digits.iter().zip(tags).map(decimal).collect::<Option<_>>().ok_or_else(damaged)?
            }
            Form::Raw => {
                let mut values = Builder::new(paths);
                for bytes in array.as_binary_opt::<i32>().ok_or_else(damaged)?.iter().flatten() {
                    let (kind, payload) = bson::split_typed(bytes).ok_or_else(damaged)?;
                    values.push_bson(kind, payload, Some(0))?;
                }
                values.finish()
            }
            _ => self.reader.column(array)?,
        })
    }
}
