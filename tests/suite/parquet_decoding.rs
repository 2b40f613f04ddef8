//! Our Parquet decoder against the Arrow reader: random nested tables, written in many ways, read in many ways.

use std::sync::Arc;

use aggrow_column::Extension;
use aggrow_value::Arena;
use arrow::array::*;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field, FieldRef};
use arrow::ipc::writer::FileWriter;
use fastrand::Rng;
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::{WriterProperties, WriterVersion};

use crate::harness::{assert_same, catalog_of, engine, run};

const ROWS: usize = 700;

fn field(rng: &mut Rng, name: &str, array: &ArrayRef) -> FieldRef {
    let is_nullable = array.null_count() > 0 || rng.bool();
    let field = Field::new(name, array.data_type().clone(), is_nullable);
    match array.data_type() {
        DataType::FixedSizeBinary(12) if rng.bool() => Extension::ObjectId.mark(field),
        DataType::FixedSizeBinary(16) if rng.bool() => Extension::Decimal128.mark(field),
        _ => field,
    }
    .into()
}

fn array(rng: &mut Rng, len: usize, depth: usize) -> ArrayRef {
    let null_percent = [0, 0, 2, 50, 99][rng.usize(..5)];
    let distinct = [1, 3, 200, 1 << 20][rng.usize(..4)];
    let nulls = Some(NullBuffer::from_iter(
        (0..len).map(|_| rng.u8(..100) >= null_percent),
    ));
    let numbers: Vec<i32> = (0..len).map(|_| rng.i32(0..distinct) - 2).collect();
    let each = numbers.iter().copied();
    match rng.usize(..if depth < 3 { 18 } else { 11 }) {
        0 => Arc::new(Int32Array::new(each.collect(), nulls)),
        1 => Arc::new(Int64Array::new(
            each.map(|n| i64::from(n) << 33).collect(),
            nulls,
        )),
        2 => Arc::new(Float64Array::new(
            each.map(|n| f64::from(n) / 7.0).collect(),
            nulls,
        )),
        3 => Arc::new(TimestampMicrosecondArray::new(
            each.map(i64::from).collect(),
            nulls,
        )),
        4 => Arc::new(Int8Array::new(each.map(|n| n as i8).collect(), nulls)),
        5 => Arc::new(BooleanArray::new(each.map(|n| n % 2 == 0).collect(), nulls)),
        6 | 7 => {
            let longest = [3, 8, 200][rng.usize(..3)];
            let texts = each.map(|n| {
                ["é", "a"][n as usize % 2].repeat(n as usize % longest)
                    + &"0".repeat(n as usize % 3)
            });
            let (offsets, bytes, _) = StringArray::from_iter_values(texts).into_parts();
            Arc::new(StringArray::new(offsets, bytes, nulls))
        }
        8 | 9 => {
            // The precision decides whether Parquet stores 32 bits, 64 bits or some number of bytes.
            let precision = rng.u8(7..=34);
            let digits = each.map(|n| i128::from(n) * 10i128.pow(u32::from(precision) - 7));
            let decimals = Decimal128Array::new(digits.collect(), nulls);
            Arc::new(decimals.with_precision_and_scale(precision, 2).unwrap())
        }
        10 => {
            let width = [12, 16][rng.usize(..2)];
            let bytes = each.flat_map(|n| n.to_le_bytes().repeat(width / 4));
            let bytes = bytes.collect::<Vec<u8>>().into();
            Arc::new(FixedSizeBinaryArray::new(width as i32, bytes, nulls))
        }
        11..=13 => {
            let offsets = OffsetBuffer::<i32>::from_lengths((0..len).map(|_| rng.usize(..4)));
            let items = array(rng, offsets[len] as usize, depth + 1);
            Arc::new(ListArray::new(
                field(rng, "item", &items),
                offsets,
                items,
                nulls,
            ))
        }
        14 => Arc::new(Float32Array::new(
            each.map(|n| n as f32 / 7.0).collect(),
            nulls,
        )),
        15 => {
            let length = rng.usize(1..4);
            let items = array(rng, length * len, depth + 1);
            Arc::new(FixedSizeListArray::new(
                field(rng, "item", &items),
                length as i32,
                items,
                nulls,
            ))
        }
        _ => {
            let children = vec![array(rng, len, depth + 1), array(rng, len, depth + 1)];
            let fields = vec![field(rng, "x", &children[0]), field(rng, "y", &children[1])];
            Arc::new(StructArray::new(fields.into(), children, nulls))
        }
    }
}

fn parquet(rng: &mut Rng, table: &RecordBatch) -> Vec<u8> {
    let properties = WriterProperties::builder()
        .set_writer_version(
            [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0][rng.usize(..2)],
        )
        .set_compression(
            [
                Compression::SNAPPY,
                Compression::UNCOMPRESSED,
                Compression::LZ4_RAW,
            ][rng.usize(..3)],
        )
        .set_dictionary_enabled(rng.u8(..4) > 0)
        .set_dictionary_page_size_limit([300, 1 << 20][rng.usize(..2)])
        .set_write_batch_size(rng.usize(1..50))
        .set_data_page_row_count_limit(rng.usize(1..300))
        .set_max_row_group_row_count(Some(rng.usize(200..800)));
    let properties = if rng.u8(..4) > 0 {
        properties.set_encoding(Encoding::PLAIN)
    } else {
        properties
    };
    let mut writer =
        ArrowWriter::try_new(Vec::new(), table.schema(), Some(properties.build())).unwrap();
    writer.write(table).unwrap();
    writer.into_inner().unwrap()
}

fn table(rng: &mut Rng) -> RecordBatch {
    let mut keys = Vec::from_iter(0..ROWS as i32);
    rng.shuffle(&mut keys);
    let columns = ["a", "b", "c"].map(|name| (name, array(rng, ROWS, 0)));
    RecordBatch::try_from_iter(
        [("k", Arc::new(Int32Array::from(keys)) as ArrayRef)]
            .into_iter()
            .chain(columns),
    )
    .unwrap()
}

#[test]
fn parquet_gives_what_the_same_table_does_as_arrow() {
    let folder = tempfile::tempdir().unwrap();
    for seed in 0..60 {
        let arena = Arena::new();
        let mut rng = Rng::with_seed(seed);
        let table = table(&mut rng);
        let mut arrow = FileWriter::try_new(Vec::new(), &table.schema()).unwrap();
        arrow.write(&table).unwrap();
        let arrow = catalog_of(folder.path(), "table.arrow", &arrow.into_inner().unwrap());
        let parquet = catalog_of(folder.path(), "table.parquet", &parquet(&mut rng, &table));
        for pipeline in [
            "[]",
            "[{$project: {'a.y': 1, 'b.x.y': 1, 'c.absent': 1}}]",
            "[{$match: {k: {$lt: 3}}}]",
            "[{$match: {k: {$gt: 99}, 'a.x': {$ne: null}}}, {$project: {'a.y': 1, c: 1}}]",
            "[{$sort: {k: -1}}, {$limit: 9}]",
            "[{$match: {k: {$gt: 300}}}, {$sort: {b: 1}}, {$limit: 4}]",
        ] {
            let ours = run(
                &engine(2, [7, 64, 8192][rng.usize(..3)]),
                pipeline,
                &parquet,
                &arena,
            )
            .unwrap();
            assert_same(
                &ours,
                &run(&engine(1, 8192), pipeline, &arrow, &arena).unwrap(),
                &format!("{seed}: {pipeline}"),
            );
        }
    }
}

#[test]
fn damaged_pages_give_documents_or_an_error_that_names_the_file() {
    let folder = tempfile::tempdir().unwrap();
    for seed in 0..40 {
        let arena = Arena::new();
        let mut rng = Rng::with_seed(seed);
        let table = table(&mut rng).slice(0, 60);
        let whole = parquet(&mut rng, &table);
        for _ in 0..25 {
            let mut bytes = whole.clone();
            bytes[rng.usize(..whole.len())] ^= 1 << rng.u8(..8);
            let read = run(
                &engine(1, 16),
                "[]",
                &catalog_of(folder.path(), "damaged.parquet", &bytes),
                &arena,
            );
            assert!(
                read.err()
                    .is_none_or(|error| error.message().contains("damaged.parquet"))
            );
        }
    }
}
