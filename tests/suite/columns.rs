//! What the layouts of columns promise to a whole query: arrays as views, offsets that cannot wrap, and typed ObjectIds
//! and decimals.

use std::sync::Arc;

use aggrow_value::Arena;
use arrow::array::*;
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field};
use arrow::ipc::writer::FileWriter;

use crate::harness::{assert_same, catalog_of, engine, engines, run};
use crate::inputs::parse;

#[track_caller]
fn assert_gives(documents: &str, pipeline: &str, expected: &str) {
    let arena = Arena::new();
    let folder = tempfile::tempdir().unwrap();
    let catalog = catalog_of(folder.path(), "input.json", documents.as_bytes());
    for engine in engines() {
        let actual = run(&engine, pipeline, &catalog, &arena).unwrap();
        assert_same(&actual, parse(expected, &arena), pipeline);
    }
}

#[test]
fn the_items_of_a_dropped_row_raise_no_error() {
    let documents = r#"{"k": 1, "a": [1, 2]} {"k": 2, "a": [0, "x"]} {"k": 3, "a": [4]}"#;
    let quotients = "{$map: {input: '$a', in: {$divide: [4, '$$this']}}}";
    assert_gives(
        documents,
        &format!("[{{$match: {{k: {{$ne: 2}}}}}}, {{$project: {{q: {quotients}}}}}]"),
        "[{q: [4.0, 2.0]}, {q: [1.0]}]",
    );
    assert_gives(
        documents,
        &format!("[{{$project: {{q: {{$cond: [{{$eq: ['$k', 2]}}, null, {quotients}]}}}}}}]"),
        "[{q: [4.0, 2.0]}, {q: null}, {q: [1.0]}]",
    );
}

#[test]
fn rows_that_share_an_array_each_get_their_own_results() {
    assert_gives(
        r#"{"n": [2, 9], "a": [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]} {"n": [], "a": [0]}"#,
        "[{$unwind: '$n'}, {$set: {a: {$filter: {input: '$a', cond: {$gt: ['$$this', '$n']}}}}},
          {$unwind: '$a'}, {$group: {_id: '$n', total: {$sum: '$a'}}}]",
        "[{_id: 2, total: 52}, {_id: 9, total: 10}]",
    );
}

#[test]
fn ids_and_decimals_group_sort_and_sum_among_other_types() {
    let documents = r#"
        {"k": {"$oid": "ff0000000000000000000001"}, "v": {"$numberDecimal": "1.10"}}
        {"k": {"$numberDecimal": "1.0"}, "v": 2}
        {"k": {"$oid": "ff0000000000000000000000"}, "v": {"$minKey": 1}}
        {"k": 1, "v": {"$numberDecimal": "0.5"}}
        {"k": {"$oid": "ff0000000000000000000001"}, "v": {"$numberDecimal": "2.2"}}
        {"k": {"$numberDecimal": "1.00"}, "v": {"$oid": "000000000000000000000000"}}"#;
    assert_gives(
        documents,
        "[{$group: {_id: '$k', sum: {$sum: '$v'}, max: {$max: '$v'}}}, {$sort: {_id: -1}}]",
        "[{_id: ObjectId('ff0000000000000000000001'), sum: Decimal128('3.30'), max: Decimal128('2.2')},
          {_id: ObjectId('ff0000000000000000000000'), sum: 0, max: MinKey()},
          {_id: Decimal128('1.0'), sum: Decimal128('2.5'), max: ObjectId('000000000000000000000000')}]",
    );
}

/// Nulls take no memory, so a small file can have billions of them.
#[test]
fn more_items_than_offsets_hold_are_an_error() {
    let item = || Arc::new(Field::new_list_field(DataType::Null, true));
    let nulls = |len| Arc::new(NullArray::new(len));
    let long = LargeListArray::new(
        item(),
        OffsetBuffer::from_lengths([(1 << 32) + 1]),
        nulls((1 << 32) + 1),
        None,
    );
    let overlapping = ListViewArray::new(
        item(),
        vec![0; 4].into(),
        vec![1 << 30; 4].into(),
        nulls(1 << 30),
        None,
    );
    let folder = tempfile::tempdir().unwrap();
    let count = |lists: ArrayRef| {
        let table = RecordBatch::try_from_iter([("a", lists)]).unwrap();
        let mut file = FileWriter::try_new(Vec::new(), &table.schema()).unwrap();
        file.write(&table).unwrap();
        let catalog = catalog_of(folder.path(), "input.arrow", &file.into_inner().unwrap());
        let pipeline = "[{$match: {a: 1}}, {$count: 'n'}]";
        run(&engine(2, 8192), pipeline, &catalog, &Arena::new()).map(|found| found.len())
    };
    let error = count(Arc::new(long)).unwrap_err();
    assert_eq!(error.code(), 146, "{error}");
    assert!(error.message().contains("items in the arrays"), "{error}");
    // Each of these fits, and is a batch of its own.
    assert_eq!(count(Arc::new(overlapping)).unwrap(), 0);
}
