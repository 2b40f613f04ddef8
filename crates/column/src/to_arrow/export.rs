//! From columns to the arrays in the table of the parent module.

use std::sync::Arc;

use aggrow_value::Value;
use arrow::array::{
    DictionaryArray, FixedSizeBinaryArray, Int64Array, ListArray, ListViewArray, NullArray,
    RunArray, UnionArray,
};
use arrow::datatypes::{Field, UInt32Type, UnionFields};

use super::{ArrowColumn, Role, structs};
use crate::{Arrays, Column, Dictionary, Extension, FixedBytes, Mixed, Objects, Shapes};

const VALID: &str = "a column's invariants include Arrow's";

impl Column {
    /// The same values in the same buffers.
    pub fn to_arrow(&self) -> ArrowColumn {
        match self {
            Column::Constant(constant, len) => match constant.get() {
                Value::Null => ArrowColumn::new(NullArray::new(*len)),
                Value::Missing => ArrowColumn::new(NullArray::new(*len)).with_role(Role::Missing),
                _ if *len == 0 => Column::missing(0).to_arrow(),
                value => run(value, *len),
            },
            Column::Bool(bools) => ArrowColumn::new(bools.clone()),
            Column::Int(ints) => ArrowColumn::new(ints.clone()),
            Column::Long(longs) => ArrowColumn::new(longs.clone()),
            Column::Double(doubles) => ArrowColumn::new(doubles.clone()),
            Column::Date(dates) => ArrowColumn::new(dates.clone().with_timezone("UTC")),
            Column::String(strings) => ArrowColumn::new(strings.clone()),
            Column::Dictionary(Dictionary { codes, values }) => ArrowColumn::new(
                DictionaryArray::new(codes.as_arrow().clone(), values.clone()),
            ),
            Column::ObjectId(ids) => fixed(ids, Extension::ObjectId),
            Column::Decimal(decimals) => fixed(decimals, Extension::Decimal128),
            Column::Document(documents) => {
                extended(ArrowColumn::new(documents.clone()), Extension::Bson)
            }
            Column::Other(others) => ArrowColumn::new(others.clone()).with_role(Role::TypedBson),
            Column::Object(objects) => ArrowColumn::new(structs(objects.len, children(objects))),
            Column::Array(arrays) => list_views(arrays),
            Column::Mixed(mixed) => union(mixed),
        }
    }
}

fn extended(mut column: ArrowColumn, extension: Extension) -> ArrowColumn {
    column.field = extension.mark(column.field);
    column
}

fn fixed<const N: usize>(values: &FixedBytes<N>, extension: Extension) -> ArrowColumn {
    let array = FixedSizeBinaryArray::new(N as i32, values.buffer().clone(), None);
    extended(ArrowColumn::new(array), extension)
}

/// Arrow makes the field of a run's values itself, so their metadata goes to the field of the runs.
fn run(value: Value<'_>, len: usize) -> ArrowColumn {
    let one = Column::from_iter([value]).to_arrow();
    let end = Int64Array::from(vec![len as i64]);
    let mut runs = ArrowColumn::new(RunArray::try_new(&end, &one.array).expect(VALID));
    *runs.field.metadata_mut() = one.field.metadata().clone();
    runs
}

/// A child for each field, and then one for the shapes.
pub fn children(objects: &Objects) -> Vec<ArrowColumn> {
    let fields = objects.fields.iter();
    let mut children: Vec<_> = fields
        .map(|(name, values)| values.to_arrow().named(name))
        .collect();
    if let Some(Shapes { ids, orders }) = &objects.shapes {
        let orders = orders
            .iter()
            .map(|order| Some(order.iter().copied().map(Some)));
        let orders = ListArray::from_iter_primitive::<UInt32Type, _, _>(orders);
        let shapes = ArrowColumn::new(DictionaryArray::new(
            ids.as_arrow().clone(),
            Arc::new(orders),
        ));
        children.push(shapes.named("$shape").with_role(Role::Shapes));
    }
    children
}

fn list_views(arrays: &Arrays) -> ArrowColumn {
    let items = arrays.shared_items().to_arrow().named("item");
    let [starts, lengths] = arrays.view_buffers();
    let lists = ListViewArray::try_new(items.field.into(), starts, lengths, items.array, None);
    ArrowColumn::new(lists.expect(VALID))
}

fn union(mixed: &Mixed) -> ArrowColumn {
    let mut fields: Vec<(i8, Arc<Field>)> = Vec::new();
    let mut arrays = Vec::new();
    for (kind, child) in mixed.children() {
        let child = child.to_arrow().named(&format!("{kind:?}"));
        fields.push((kind as i8, child.field.into()));
        arrays.push(child.array);
    }
    let type_ids = mixed.kinds().iter().map(|&kind| kind as i8).collect();
    let offsets = mixed.merge_values(|_, child| Vec::from_iter(0..child.len() as i32));
    let fields = UnionFields::from_iter(fields);
    ArrowColumn::new(
        UnionArray::try_new(fields, type_ids, Some(offsets.into()), arrays).expect(VALID),
    )
}
