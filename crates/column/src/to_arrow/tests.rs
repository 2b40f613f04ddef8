use std::sync::Arc;

use aggrow_value::{Arena, Constant, Decimal, PathSet, Value, Variable};
use arrow::array::{Array, ArrayData, ArrayRef, Int8Array, RecordBatch, StringViewArray};
use arrow::buffer::Buffer;

use crate::{Arrays, Batch, Column, Dictionary, EncodedBatch, Objects};

const LONG_TEXT: &str = "too long to lie within its view";

fn decimal(text: &str) -> Value<'static> {
    Value::Decimal(Decimal::parse_exact(text).unwrap())
}

/// A column of three rows in each layout that has buffers of values.
fn layouts() -> Vec<(&'static str, Column)> {
    let ints = Column::from_iter([1, 2, 3].map(Value::Int));
    let strings = Column::from_iter(["a", LONG_TEXT, ""].map(Value::String));
    let dictionary = Dictionary {
        codes: vec![1, 0, 1].into(),
        values: Arc::new(StringViewArray::from_iter_values(["a", LONG_TEXT])),
    };
    let documents = Column::from_iter([
        Value::Object(&[("a", Value::Int(1)), ("b", Value::String(LONG_TEXT))]),
        Value::Object(&[("b", Value::Null), ("a", Value::Double(0.5))]),
        Value::Object(&[]),
    ]);
    let names = ["a", "b"].map(|name| (name.into(), PathSet::Whole));
    let shaped = documents.project(&PathSet::Fields(names.into()));
    let mixed = Column::from_iter([Value::Long(1), Value::Missing, Value::String(LONG_TEXT)]);
    let arrays = Arrays::with_lengths([2, 0, 1].into_iter(), strings.clone());
    let nested = Objects::uniform(3, vec![("inner".into(), shaped.clone())]);
    vec![
        ("int", ints),
        ("long", Column::from_iter([1, 2, 3].map(Value::Long))),
        (
            "double",
            Column::from_iter([0.5, -0.0, f64::NAN].map(Value::Double)),
        ),
        ("date", Column::from_iter([-1, 0, 1].map(Value::Date))),
        (
            "bool",
            Column::from_iter([true, false, true].map(Value::Bool)),
        ),
        ("string", strings),
        ("dictionary", Column::Dictionary(dictionary)),
        (
            "id",
            Column::from_iter([[1; 12], [2; 12], [3; 12]].map(Value::ObjectId)),
        ),
        (
            "decimal",
            Column::from_iter(["1.0", "1.00", "NaN"].map(decimal)),
        ),
        (
            "other",
            Column::from_iter([Value::MinKey, Value::Code(LONG_TEXT), Value::Timestamp(7)]),
        ),
        ("document", documents),
        ("nested", nested.into()),
        ("repeated", arrays.take(&vec![0, 2, 0].into())),
        ("strings", arrays),
        (
            "objects",
            Arrays::with_lengths([0, 3, 0].into_iter(), shaped),
        ),
        ("mixed", mixed),
    ]
}

fn batch_of(fields: Vec<(&str, Column)>) -> Batch {
    let fields = fields
        .into_iter()
        .map(|(name, column)| (name.into(), column));
    Batch::new(Objects::uniform(3, fields.collect()).into())
}

/// Where a column's values lie, found without the code under test.
fn addresses(column: &Column) -> Vec<*const u8> {
    let of = |array: &dyn Array| {
        array
            .to_data()
            .buffers()
            .iter()
            .map(Buffer::as_ptr)
            .collect()
    };
    match column {
        Column::Constant(..) => Vec::new(),
        Column::Bool(array) => of(array),
        Column::Int(array) => of(array),
        Column::Long(array) => of(array),
        Column::Double(array) => of(array),
        Column::Date(array) => of(array),
        Column::String(array) => of(array),
        Column::Document(array) | Column::Other(array) => of(array),
        Column::ObjectId(ids) => vec![ids.buffer().as_ptr()],
        Column::Decimal(decimals) => vec![decimals.buffer().as_ptr()],
        Column::Dictionary(Dictionary { codes, values }) => {
            [vec![codes.as_ptr().cast()], of(&**values)].concat()
        }
        Column::Object(objects) => {
            let fields = objects
                .fields
                .iter()
                .flat_map(|(_, field)| addresses(field));
            let ids = objects
                .shapes
                .iter()
                .map(|shapes| shapes.ids.as_ptr().cast());
            fields.chain(ids).collect()
        }
        Column::Array(arrays) => {
            let views = arrays.view_buffers().map(|buffer| buffer.as_ptr().cast());
            [views.into(), addresses(arrays.shared_items())].concat()
        }
        Column::Mixed(mixed) => mixed
            .children()
            .flat_map(|(_, child)| addresses(child))
            .collect(),
    }
}

fn arrow_addresses(array: &ArrayData) -> Vec<*const u8> {
    let own = array.buffers().iter().map(Buffer::as_ptr);
    own.chain(array.child_data().iter().flat_map(arrow_addresses))
        .collect()
}

/// These bytes tell any two values apart, and have the places of missing fields too.
fn exactly(batch: &Batch) -> Vec<u8> {
    EncodedBatch::new(&[batch.clone().pack()]).bytes
}

fn bson(column: &Column) -> Vec<u8> {
    let mut bytes = Vec::new();
    for row in 0..column.len() {
        let kind = column.write_bson(row, &mut bytes);
        bytes.push(kind as u8);
    }
    bytes
}

#[test]
fn a_batch_becomes_a_record_batch_and_back_in_the_same_buffers() {
    let record_batch = batch_of(layouts()).to_record_batch();
    assert_eq!(record_batch.num_columns(), layouts().len());
    for (name, column) in layouts() {
        let batch =
            batch_of(vec![(name, column.clone())]).with_metadata(Variable(7), column.clone());
        let own = addresses(&column);
        assert!(!own.is_empty(), "{name}");

        let record_batch = batch.to_record_batch();
        assert_eq!(record_batch.schema_ref().field(0).name(), name);
        for array in record_batch.columns() {
            array.to_data().validate_full().unwrap();
            let exported = arrow_addresses(&array.to_data());
            assert!(
                own.iter().all(|address| exported.contains(address)),
                "{name}"
            );
        }

        let back = Batch::from_record_batch(&record_batch).unwrap();
        assert_eq!(addresses(&back.documents), own, "{name}");
        assert_eq!(addresses(&back.metadata(Variable(7))), own, "{name}");
        assert_eq!(exactly(&back), exactly(&batch), "{name}");
    }
}

#[test]
fn constants_null_and_missing_come_back() {
    let values = [
        Value::Missing,
        Value::Null,
        Value::Undefined,
        Value::Int(1),
        Value::Date(1),
        Value::ObjectId([1; 12]),
        Value::Object(&[("a", Value::Null)]),
        Value::Array(&[Value::Null, Value::MaxKey, Value::Array(&[])]),
    ];
    let arena = Arena::new();
    for value in values {
        let batch = batch_of(vec![("a", Column::Constant(Constant::new(value), 3))]);
        let back = Batch::from_record_batch(&batch.to_record_batch()).unwrap();
        assert_eq!(exactly(&back), exactly(&batch), "{value}");
        let field = back.documents.descend(&["a".into()]);
        assert_eq!(field.value(2, &arena).type_of(), value.type_of());
    }
}

#[test]
fn documents_come_back_in_whichever_layout_they_are() {
    let columns = batch_of(layouts()).documents;
    let (_, whole) = layouts()
        .into_iter()
        .find(|(name, _)| *name == "document")
        .unwrap();
    let twice = batch_of(vec![("a", whole.clone()), ("a", Column::null(3))]).documents;
    for documents in [
        Column::concat(&[columns.clone(), whole.clone()]),
        columns.slice(0..0),
        Objects::uniform(3, Vec::new()).into(),
        Column::missing(0),
        twice,
        whole,
    ] {
        let ids = Column::Long((0..documents.len() as i64).collect());
        let batch = Batch::new(documents).with_metadata(Variable::ROW_ID, ids);
        let back = Batch::from_record_batch(&batch.to_record_batch()).unwrap();
        assert_eq!(exactly(&back), exactly(&batch));
    }
}

#[test]
fn a_slice_of_the_record_batch_is_a_slice_of_the_batch() {
    let batch = batch_of(layouts());
    for rows in [0..1, 1..3, 2..3, 1..1] {
        let slice = batch.to_record_batch().slice(rows.start, rows.len());
        let back = Batch::from_record_batch(&slice).unwrap();
        assert_eq!(bson(&back.documents), bson(&batch.documents.slice(rows)));
    }
}

#[test]
fn a_record_batch_of_other_types_is_refused() {
    let bytes: ArrayRef = Arc::new(Int8Array::from(vec![1]));
    let with_null: ArrayRef = Arc::new(StringViewArray::from(vec![None::<&str>]));
    for array in [bytes, with_null] {
        let batch = RecordBatch::try_from_iter([("a", array)]).unwrap();
        assert!(Batch::from_record_batch(&batch).is_none());
    }
}
