//! Results as record batches: which buffers they share with the query, and that a spooled result is the same.

use std::sync::Arc;

use aggrow::{Catalog, Collection, Pipeline};
use arrow::array::{
    ArrayData, ArrayRef, BooleanArray, Float64Array, Int32Array, Int64Array, ListArray,
    RecordBatch, StringArray, StructArray, TimestampMillisecondArray,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, Field};

use crate::harness::engine;

fn table(rows: i32) -> RecordBatch {
    let ints = || Arc::new(Int32Array::from_iter_values(0..rows));
    let longs = || (0..rows).map(i64::from);
    let doubles = Float64Array::from_iter_values((0..rows).map(f64::from));
    let dates = TimestampMillisecondArray::from_iter_values(longs()).with_timezone("UTC");
    let bools = BooleanArray::from(Vec::from_iter((0..rows).map(|row| row % 3 == 0)));
    let inner = Field::new("inner", DataType::Int32, false);
    let item = Field::new("item", DataType::Int32, false);
    let ones = OffsetBuffer::from_lengths((0..rows).map(|_| 1));
    let texts = StringArray::from_iter_values((0..rows).map(|row| format!("row {row}")));
    let columns: [(&str, ArrayRef); 8] = [
        ("int", ints()),
        ("long", Arc::new(Int64Array::from_iter_values(longs()))),
        ("double", Arc::new(doubles)),
        ("date", Arc::new(dates)),
        ("bool", Arc::new(bools)),
        (
            "object",
            Arc::new(StructArray::new(vec![inner].into(), vec![ints()], None)),
        ),
        (
            "array",
            Arc::new(ListArray::new(item.into(), ones, ints(), None)),
        ),
        ("text", Arc::new(texts)),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

fn results(table: &RecordBatch, pipeline: &str, batch_size: usize) -> Vec<RecordBatch> {
    let mut catalog = Catalog::new();
    catalog.set_input(Collection::from_batches([table.clone()]));
    let query = engine(2, batch_size).prepare(&Pipeline::from_text(pipeline), &catalog);
    let batches = query.unwrap().run().unwrap().batches().unwrap();
    batches.map(Result::unwrap).collect()
}

/// Where the values of an array's one leaf start.
fn address(array: &ArrayData) -> *const u8 {
    match array.child_data() {
        [child] => address(child),
        _ => array.buffers()[0].as_ptr(),
    }
}

#[test]
fn a_callers_record_batch_comes_back_from_a_projection_in_its_own_buffers() {
    let table = table(100);
    let pipeline = "[{$project: {int: 1, long: 1, double: 1, date: 1, bool: 1, object: 1, array: 1, renamed: '$int'}}]";
    let [result] = &results(&table, pipeline, 8192)[..] else {
        panic!("there is one record batch");
    };
    assert_eq!(result.num_columns(), 8);
    for (field, array) in result.schema_ref().fields().iter().zip(result.columns()) {
        let name = field.name().replace("renamed", "int");
        let original = &table[&name];
        assert_eq!(array, original, "{name}");
        assert_eq!(
            address(&array.to_data()),
            address(&original.to_data()),
            "{name}"
        );
    }
}

#[test]
fn large_batches_are_not_joined() {
    let table = table(6000).project(&[0]).unwrap();
    let batches = results(&table, "[]", 3000);
    assert_eq!(batches.len(), 2);
    for (batch, start) in batches.iter().zip([0, 3000]) {
        let original = table["int"].slice(start, 3000);
        assert_eq!(
            address(&batch["int"].to_data()),
            address(&original.to_data())
        );
    }
}

/// In a debug build, these are enough for some batches to be held and for the others to go to a file.
#[test]
fn a_result_is_the_same_wherever_its_batches_waited() {
    for (rows, batch_size) in [(700, 1), (700, 30), (20_000, 500), (20_000, 8192)] {
        let table = table(rows);
        let batches = results(&table, "[]", batch_size);
        let joined = concat_batches(batches[0].schema_ref(), &batches).unwrap();
        assert_eq!(joined, table, "{rows} rows in batches of {batch_size}");
    }
}
