//! Parquet from other tools: its types, and answers that must not depend on which row groups are skipped.

use std::sync::Arc;

use aggrow::{Catalog, Format, Pipeline};
use aggrow_value::{Arena, Value, text};
use arrow::array::*;
use arrow::datatypes::{Field, Int32Type};
use fastrand::Rng;
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;

use crate::harness::{assert_same, catalog_of, converted, engine, run, to_bson};
use crate::model::{Order, check};

fn parquet(columns: Vec<(&str, ArrayRef)>, group_rows: usize) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let properties = WriterProperties::builder()
        .set_max_row_group_row_count(Some(group_rows))
        .build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

fn nested(name: &str, child: ArrayRef, present: Vec<bool>) -> ArrayRef {
    let field = Field::new(name, child.data_type().clone(), true);
    Arc::new(StructArray::new(
        vec![field].into(),
        vec![child],
        Some(present.into()),
    ))
}

fn typed_file() -> Vec<u8> {
    let mut map = MapBuilder::new(None, StringBuilder::new(), Int32Builder::new());
    map.keys().append_value("k");
    map.values().append_value(1);
    for valid in [true, true] {
        map.append(valid).unwrap();
    }
    let columns: Vec<(&str, ArrayRef)> = vec![
        ("small", Arc::new(Int8Array::from(vec![Some(-1), None]))),
        ("_id", Arc::new(UInt32Array::from(vec![1, 2]))),
        ("float", Arc::new(Float32Array::from(vec![1.5, f32::NAN]))),
        (
            "time",
            Arc::new(TimestampMicrosecondArray::from(vec![1999, -1])),
        ),
        ("day", Arc::new(Date32Array::from(vec![1, 0]))),
        (
            "price",
            Arc::new(
                Decimal128Array::from(vec![1250, -5])
                    .with_precision_and_scale(9, 2)
                    .unwrap(),
            ),
        ),
        (
            "bytes",
            Arc::new(BinaryArray::from(vec![&b"\x01"[..], b""])),
        ),
        (
            "list",
            Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>([
                Some(vec![Some(1), None]),
                Some(vec![]),
            ])),
        ),
        (
            "inner",
            nested(
                "text",
                Arc::new(StringArray::from(vec!["x", "y"])),
                vec![true, false],
            ),
        ),
        ("map", Arc::new(map.finish())),
    ];
    parquet(columns, 10)
}

#[test]
fn types_become_bson_types() {
    let arena = Arena::new();
    let folder = tempfile::tempdir().unwrap();
    let catalog = catalog_of(folder.path(), "types.parquet", &typed_file());
    let expect = |pipeline, documents| {
        let expected = text::parse(documents, &arena).unwrap().as_array().unwrap();
        assert_same(
            &run(&engine(1, 8), pipeline, &catalog, &arena).unwrap(),
            expected,
            pipeline,
        );
    };
    expect(
        "[]",
        "[{_id: Long(1), small: -1, float: 1.5, time: new Date(1), day: ISODate('1970-01-02'), price: Decimal128('12.50'),
           bytes: BinData(0, 'AQ=='), list: [1, null], inner: {text: 'x'}, map: {k: 1}},
          {_id: Long(2), small: null, float: NaN, time: new Date(-1), day: new Date(0), price: Decimal128('-0.05'),
           bytes: BinData(0, ''), list: [], inner: null, map: {}}]",
    );
    expect(
        "[{$project: {_id: 0, 'inner.absent': 1, 'map.k': 1}}]",
        "[{inner: {}, map: {k: 1}}, {map: {}}]",
    );
    expect("[{$count: 'n'}]", "[{n: 2}]");

    let huge = parquet(
        vec![("huge", Arc::new(UInt64Array::from(vec![u64::MAX])))],
        10,
    );
    let error = run(
        &engine(1, 8),
        "[]",
        &catalog_of(folder.path(), "huge.parquet", &huge),
        &arena,
    )
    .unwrap_err();
    assert!(
        error
            .message()
            .contains("column \"huge\": BSON cannot hold"),
        "{error}"
    );
}

/// Columns that drift with the row, so that statistics can skip much, with a rare null or NaN that they leave out.
fn drifting_file(rng: &mut Rng) -> Vec<u8> {
    const ROWS: i32 = 1500;
    let mut drift = |step: i32| {
        Vec::from_iter(
            (0..ROWS).map(|row| (rng.u16(..300) > 0).then(|| row / step + rng.i32(0..3))),
        )
    };
    let columns: Vec<(&str, ArrayRef)> = vec![
        ("_id", Arc::new(Int32Array::from_iter_values(0..ROWS))),
        ("int", Arc::new(Int32Array::from(drift(200)))),
        (
            "real",
            Arc::new(Float64Array::from_iter_values(
                drift(9)
                    .iter()
                    .map(|n| n.map_or(f64::NAN, |n| f64::from(-n) / 2.0)),
            )),
        ),
        (
            "text",
            Arc::new(StringArray::from_iter(
                drift(40)
                    .iter()
                    .map(|n| n.map(|n| format!("{n:02} of many"))),
            )),
        ),
        (
            "o",
            nested(
                "c",
                Arc::new(Int32Array::from(drift(5))),
                drift(1).iter().map(Option::is_some).collect(),
            ),
        ),
    ];
    parquet(columns, 100)
}

#[test]
fn skipping_row_groups_changes_no_answer() {
    let arena = Arena::new();
    let folder = tempfile::tempdir().unwrap();
    let mut rng = Rng::with_seed(1);
    let catalog = catalog_of(folder.path(), "drift.parquet", &drifting_file(&mut rng));
    let documents: Vec<Value<'_>> = run(&engine(1, 8192), "[]", &catalog, &arena).unwrap();
    let as_rows = catalog_of(folder.path(), "drift.bson", &to_bson(&documents));
    for _ in 0..40 {
        let order = Order::random(&mut rng, &["_id", "int", "real", "text", "o.c"]);
        let limit = rng.usize(1..150);
        let pipeline = format!("[{{$sort: {}}}, {{$limit: {limit}}}]", order.text());
        check(
            &mut rng,
            &catalog,
            &pipeline,
            &order.sorted(&documents)[..limit],
        );

        let path = order.0[0].0;
        let sample = documents[rng.usize(..documents.len())];
        let operand = [
            path.split('.')
                .fold(sample, |value, name| value.get(name))
                .or_null(),
            Value::Null,
        ][rng.usize(..8) / 7];
        let operator = ["$eq", "$ne", "$lt", "$lte", "$gt", "$gte"][rng.usize(..6)];
        let pipeline = format!("[{{$match: {{'{path}': {{{operator}: {operand}}}}}}}]");
        check(
            &mut rng,
            &catalog,
            &pipeline,
            &run(&engine(1, 8192), &pipeline, &as_rows, &arena).unwrap(),
        );
    }
}

#[test]
fn extremes_from_statistics_are_those_of_the_rows() {
    let arena = Arena::new();
    let folder = tempfile::tempdir().unwrap();
    let mut rng = Rng::with_seed(2);
    let sparse = || (0..50).map(|row: i64| (row % 20 < 5).then_some(row * row - 900));
    let unsigned = sparse().map(|number| number.map(|number| number as u32));
    let mut files = vec![
        drifting_file(&mut rng),
        parquet(
            vec![
                ("_id", Arc::new(Int64Array::from_iter(sparse()))),
                ("int", Arc::new(UInt32Array::from_iter(unsigned))),
                (
                    "real",
                    Arc::new(TimestampMicrosecondArray::from_iter(sparse())),
                ),
                ("text", Arc::new(Time64NanosecondArray::new_null(50))),
                ("o", Arc::new(TimestampSecondArray::from_iter(sparse()))),
            ],
            7,
        ),
    ];
    // Our own files keep some values apart from their column, or widen them in it.
    for documents in [
        "{_id: 1, int: 5, o: {c: 1}} {_id: 2, int: Long(3), o: {c: 2}} {_id: 3, int: 4, o: [{c: 0}]}",
        "{_id: 1, int: 5, o: {c: 1}} {_id: 2, int: 'a', o: null} {_id: 3, int: 4, o: {c: null}}",
        "{_id: 1, int: 5} {_id: 2, int: 9, int: 0} {_id: 3, int: 4} {_id: 4, int: 1.5}",
        "{_id: 1, int: new Date(5)} {_id: 2, int: {$date: {$numberLong: '-9000000000000000000'}}} {int: new Date(4), _id: 3}",
    ] {
        let rows = catalog_of(folder.path(), "own.json", documents.as_bytes());
        files.push(converted(&engine(1, 8192), &rows, Format::Parquet));
    }
    for file in files {
        let catalog = catalog_of(folder.path(), "a.parquet", &file);
        let documents = run(&engine(1, 8192), "[]", &catalog, &arena).unwrap();
        let as_rows = catalog_of(folder.path(), "a.bson", &to_bson(&documents));
        for path in ["_id", "int", "real", "text", "o", "o.c", "int.c", "absent"] {
            for more in ["", "n: {$sum: 2}", "last: {$max: '$_id'}"] {
                let pipeline = format!(
                    "[{{$group: {{_id: 0, a: {{$min: '${path}'}}, z: {{$max: '${path}'}}, {more}}}}}]"
                );
                let expected = run(&engine(1, 8192), &pipeline, &as_rows, &arena).unwrap();
                check(&mut rng, &catalog, &pipeline, &expected);
            }
        }
    }
}

#[test]
fn statistics_stand_in_for_the_rows_of_a_row_group() {
    let folder = tempfile::tempdir().unwrap();
    let file = drifting_file(&mut Rng::with_seed(1));
    let catalog = catalog_of(folder.path(), "drift.parquet", &file);
    for (path, rows) in [("o.c", "30"), ("real", "1500")] {
        let pipeline = format!("[{{$group: {{_id: null, z: {{$max: '${path}'}}}}}}]");
        assert_eq!(scanned_rows(&pipeline, &catalog), rows, "{path}");
    }
}

fn scanned_rows(pipeline: &str, catalog: &Catalog) -> String {
    let query = engine(1, 8192).prepare(&Pipeline::from_text(pipeline), catalog);
    let report = query.unwrap().run().unwrap().analyze().unwrap();
    let scan = report.lines().find(|line| line.contains("Scan")).unwrap();
    scan.split_whitespace().next().unwrap().to_owned()
}

#[test]
fn a_limit_or_a_cut_off_spares_most_of_the_scan() {
    let folder = tempfile::tempdir().unwrap();
    let catalog = catalog_of(
        folder.path(),
        "drift.parquet",
        &drifting_file(&mut Rng::with_seed(1)),
    );
    for pipeline in ["[{$limit: 5}]", "[{$sort: {_id: -1}}, {$limit: 5}]"] {
        assert_eq!(scanned_rows(pipeline, &catalog), "100", "{pipeline}");
    }
}

#[test]
fn damaged_files_give_documents_or_an_error_that_names_the_file() {
    let arena = Arena::new();
    let folder = tempfile::tempdir().unwrap();
    let mut rng = Rng::with_seed(1);
    let whole = typed_file();
    let read = |bytes: &[u8]| {
        run(
            &engine(1, 8),
            "[]",
            &catalog_of(folder.path(), "damaged.parquet", bytes),
            &arena,
        )
    };
    for _ in 0..300 {
        let mut bytes = whole.clone();
        bytes[rng.usize(..whole.len())] = rng.u8(..);
        assert!(
            read(&bytes)
                .err()
                .is_none_or(|error| error.message().contains("damaged.parquet"))
        );
        assert!(
            read(&whole[..rng.usize(1..whole.len())])
                .unwrap_err()
                .message()
                .contains("damaged.parquet")
        );
    }
}
