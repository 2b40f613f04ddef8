//! The Parquet and Arrow that aggrow writes, also after another tool has edited them.

use std::sync::Arc;

use aggrow::{Catalog, Format};
use aggrow_value::{Arena, Decimal, Value};
use arrow::array::{
    Array, ArrayRef, BinaryArray, Decimal128Array, Float64Array, Int8Array, Int32Array, Int64Array,
    ListArray, RecordBatch, StringArray,
};
use arrow::compute::{cast, concat_batches};
use arrow::datatypes::{DataType, Int32Type, Schema, SchemaRef};
use arrow::ipc::reader::FileReader;
use fastrand::Rng;
use parquet::arrow::{ARROW_SCHEMA_META_KEY, parquet_to_arrow_schema};
use parquet::file::metadata::ParquetMetaDataReader;

use crate::foreign::{as_arrow, as_parquet, assert_gives, assert_refuses};
use crate::harness::{assert_same, catalog_of, converted, engine, repository, run, to_bson};
use crate::inputs::{EVERY_TYPE, parse};
use crate::messy;

/// Some are the names of the format's own columns.
const NAMES: &[&str] = &[
    "a", "b", "c", "A", "a$string", "a$type", "value", "", "a.b", "é",
];

fn random<'a>(rng: &mut Rng, depth: u8, rare: &[Value<'a>], arena: &'a Arena) -> Value<'a> {
    match rng.u8(..12) {
        0..=2 if depth > 0 => object(rng, depth - 1, rare, arena),
        3..=4 if depth > 0 => Value::array(
            arena,
            (0..rng.u8(..4)).map(|_| random(rng, depth - 1, rare, arena)),
        ),
        5 => rare[rng.usize(..rare.len())],
        6 => Value::Decimal(
            Decimal::parse_exact(&format!("{}E{}", rng.i32(-999..999), rng.i32(-4..2))).unwrap(),
        ),
        _ => messy::scalar(rng),
    }
}

fn object<'a>(rng: &mut Rng, depth: u8, rare: &[Value<'a>], arena: &'a Arena) -> Value<'a> {
    let fields = (0..rng.u8(..5)).map(|_| {
        (
            NAMES[rng.usize(..NAMES.len())],
            random(rng, depth, rare, arena),
        )
    });
    Value::object(arena, fields.collect::<Vec<_>>())
}

#[test]
fn random_documents_come_back_byte_for_byte() {
    let arena = Arena::new();
    let folder = tempfile::tempdir().unwrap();
    let rare = parse(EVERY_TYPE, &arena)
        .iter()
        .flat_map(|document| document.as_object().unwrap());
    let rare: Vec<_> = rare.map(|&(_, value)| value).collect();
    for seed in 0..40 {
        let mut rng = Rng::with_seed(seed);
        let count = [1, 3, 30, 200][rng.usize(..4)];
        let depth = rng.u8(..3);
        let bson = to_bson(&Vec::from_iter(
            (0..count).map(|_| object(&mut rng, depth, &rare, &arena)),
        ));
        let source = catalog_of(folder.path(), "source.bson", &bson);
        let engine = engine(2, rng.usize(1..100));
        for format in [
            Format::Bson,
            Format::Canonical,
            Format::Parquet,
            Format::Arrow,
        ] {
            let copy = catalog_of(folder.path(), "copy", &converted(&engine, &source, format));
            assert!(
                converted(&engine, &copy, Format::Bson) == bson,
                "seed {seed} through {format:?}"
            );
        }
    }
}

#[test]
fn queries_give_the_answers_of_the_original() {
    let pipelines = [
        "[{$match: {b: {$gt: 2}}}]",
        "[{$match: {'o.c': null}}, {$project: {a: 1, 'o.d': 1}}]",
        "[{$sort: {b: -1, _id: 1}}, {$limit: 7}]",
        "[{$unwind: '$a'}, {$group: {_id: '$g', low: {$bottomN: {n: 2, sortBy: {a: 1, _id: 1}, output: '$o'}}}}]",
        "[{$group: {_id: {$type: '$b'}, n: {$sum: 1}}}]",
    ];
    let arena = Arena::new();
    let folder = tempfile::tempdir().unwrap();
    let engine = engine(2, 50);
    let original = messy::catalog(
        folder.path(),
        &messy::documents(&mut Rng::with_seed(4), 900, &arena),
    );
    for format in [Format::Parquet, Format::Arrow] {
        let copy = catalog_of(
            folder.path(),
            "copy",
            &converted(&engine, &original, format),
        );
        for pipeline in pipelines {
            let [actual, expected] =
                [&copy, &original].map(|catalog| run(&engine, pipeline, catalog, &arena).unwrap());
            assert_same(&actual, &expected, pipeline);
        }
    }
}

/// Before a `$group`, the columns that hold the order of fields are read only for what it takes whole.
#[test]
fn a_group_keeps_the_order_of_fields_wherever_it_shows() {
    let text = "[{o: {x: 1, y: {p: 1, q: 2}}, k: 1}, {k: 2, o: {y: {q: 2, p: 1}, x: 1}},
        {k: 1, o: [{y: {q: 3, p: 4}, x: 5}, {x: 5, y: {p: 4, q: 3}}]}]";
    let pipelines = [
        "[{$match: {k: 1, 'o.x': {$gt: 0}}}, {$group: {_id: {x: '$o.x', k: '$k'}, ys: {$push: '$o.y'}}}]",
        "[{$unwind: '$o'}, {$group: {_id: '$o', ks: {$push: '$k'}}}]",
        "[{$match: {'o.x': 1, 'o.y': {q: 2, p: 1}}}, {$group: {_id: '$k', all: {$push: '$$ROOT'}}}]",
        "[{$project: {k: 1, 'o.x': 1, 'o.y.p': 1, 'o.y.q': 1}}, {$group: {_id: null, all: {$push: '$$ROOT'}}}]",
        "[{$match: {k: {$gt: 0}, 'o.x': {$gt: 0}}}, {$project: {k: 1, 'o.x': 1, 'o.y': 1}}]",
    ];
    let arena = Arena::new();
    let folder = tempfile::tempdir().unwrap();
    let engine = engine(2, 50);
    let original = catalog_of(folder.path(), "source.bson", &to_bson(parse(text, &arena)));
    let copy = catalog_of(
        folder.path(),
        "copy",
        &converted(&engine, &original, Format::Parquet),
    );
    for pipeline in pipelines {
        let [actual, expected] =
            [&copy, &original].map(|catalog| run(&engine, pipeline, catalog, &arena).unwrap());
        assert!(!expected.is_empty());
        assert_same(&actual, &expected, pipeline);
    }
}

/// These files are never written again.
#[test]
fn files_of_version_1_open_whole() {
    for name in ["version-1.parquet", "version-1.arrow"] {
        let mut catalog = Catalog::new();
        catalog
            .add_input(repository("tests/stored").join(name))
            .unwrap();
        let expected = std::fs::read(repository("tests/stored/version-1.bson")).unwrap();
        assert!(
            converted(&engine(2, 4), &catalog, Format::Bson) == expected,
            "{name}"
        );
    }
}

/// A table that aggrow wrote, as a tool holds it that keeps the metadata.
#[derive(Clone)]
struct Edited {
    columns: Vec<(String, ArrayRef)>,
    original: SchemaRef,
}

impl Edited {
    fn of(documents: &str) -> Edited {
        let folder = tempfile::tempdir().unwrap();
        let source = catalog_of(
            folder.path(),
            "source.bson",
            &to_bson(parse(documents, &Arena::new())),
        );
        let file = converted(&engine(1, 8192), &source, Format::Arrow);
        let reader = FileReader::try_new(std::io::Cursor::new(file), None).unwrap();
        let original = reader.schema();
        let batches: Vec<RecordBatch> = reader.map(Result::unwrap).collect();
        let batch = concat_batches(&original, &batches).unwrap();
        let names = original.fields().iter().map(|field| field.name().clone());
        Edited {
            columns: names.zip(batch.columns().to_vec()).collect(),
            original,
        }
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|(own, _)| own == name)
    }

    /// Replaces a column, or adds one.
    fn set(mut self, name: &str, array: impl Array + 'static) -> Edited {
        match self.position(name) {
            Some(at) => self.columns[at].1 = Arc::new(array),
            None => self.columns.push((name.to_owned(), Arc::new(array))),
        }
        self
    }

    fn cast(self, name: &str, data_type: &DataType) -> Edited {
        let array = cast(&self.columns[self.position(name).unwrap()].1, data_type).unwrap();
        self.set(name, array)
    }

    fn rename(mut self, old: &str, new: &str) -> Edited {
        let at = self.position(old).unwrap();
        self.columns[at].0 = new.to_owned();
        self
    }

    fn drop(mut self, name: &str) -> Edited {
        self.columns.remove(self.position(name).unwrap());
        self
    }

    fn without_metadata(mut self) -> Edited {
        self.original = Arc::new(Schema::empty());
        self
    }

    fn reverse(mut self) -> Edited {
        self.columns.reverse();
        self
    }

    fn files(&self) -> [Vec<u8>; 2] {
        let mut batch = RecordBatch::try_from_iter(self.columns.clone()).unwrap();
        *batch.schema_metadata_mut() = self.original.metadata().clone();
        [as_arrow(&batch), as_parquet(&batch)]
    }

    #[track_caller]
    fn gives(&self, pipeline: &str, expected: &str) {
        for file in self.files() {
            assert_gives(&file, pipeline, expected);
        }
    }
}

#[test]
fn a_tag_holds_only_where_it_fits_the_value() {
    let doubles = Edited::of(
        "[{n: 1}, {n: 2}, {n: 3}, {n: 4}, {n: 5}, {n: Long(6)}, {n: Long(7)}, {n: 0.5}]",
    );
    let edited = Float64Array::from(vec![2.5, 3e9, -0.0, f64::NAN, 8.0, 2f64.powi(63), 9.0, 1.0]);
    let expected = "[{n: 2.5}, {n: 3e9}, {n: -0.0}, {n: NaN}, {n: 8}, {n: 9223372036854775808.0}, {n: Long(9)}, {n: 1.0}]";
    doubles.set("n", edited).gives("[]", expected);

    let longs = Edited::of("[{n: 1}, {n: 2}, {n: Long(3)}]")
        .set("n", Int64Array::from(vec![1 << 40, 5, 6]));
    longs.gives("[]", "[{n: Long(1099511627776)}, {n: 5}, {n: Long(6)}]");

    let decimals =
        Edited::of("[{n: Decimal128('5')}, {n: Decimal128('6')}, {n: Decimal128('1.25')}]");
    let halved = Decimal128Array::from(vec![2500, -3000, 625]).with_precision_and_scale(9, 3);
    let expected = "[{n: Decimal128('2.500')}, {n: Decimal128('-3')}, {n: Decimal128('0.625')}]";
    decimals.set("n", halved.unwrap()).gives("[]", expected);

    let nulls = Edited::of("[{k: 1, n: null}, {k: 2}, {k: 3, n: 1}, {k: 4, n: null}]");
    let filled = nulls.set("n", Int32Array::from(vec![Some(0), Some(0), None, None]));
    filled.gives(
        "[]",
        "[{k: 1, n: 0}, {k: 2, n: 0}, {k: 3}, {k: 4, n: null}]",
    );
}

#[test]
fn columns_may_be_added_dropped_renamed_moved_and_cast() {
    let id = "ObjectId('65a1b2c3d4e5f60718293a4b')";
    let table = Edited::of(&format!(
        "[{{k: {id}, n: 1, r: /a/}}, {{k: {id}, n: 2.5, r: /b/}}, {{k: {id}, n: 'x', r: /c/}}]"
    ));
    let check = |edited: Edited, expected: &str| edited.gives("[]", &expected.replace("ID", id));
    check(
        table
            .clone()
            .set("new", Int32Array::from(vec![Some(7), None, Some(9)])),
        "[{k: ID, n: 1, r: /a/, new: 7}, {k: ID, n: 2.5, r: /b/, new: null}, {k: ID, n: 'x', r: /c/, new: 9}]",
    );
    check(
        table.clone().drop("k").drop("n").drop("n$string"),
        "[{r: /a/}, {r: /b/}, {r: /c/}]",
    );
    check(
        table.clone().drop("r").drop("n$string").drop("n$type"),
        "[{k: ID, n: 1.0}, {k: ID, n: 2.5}, {k: ID}]",
    );
    check(
        table.clone().drop("r").rename("k", "key").rename("n", "m"),
        "[{key: ID, m: 1.0}, {key: ID, m: 2.5}, {key: ID, m: null, n: 'x'}]",
    );
    check(
        table.clone().reverse(),
        "[{r: /a/, n: 1, k: ID}, {r: /b/, n: 2.5, k: ID}, {r: /c/, n: 'x', k: ID}]",
    );
    let widened = table
        .clone()
        .cast("k", &DataType::LargeBinary)
        .cast("r", &DataType::BinaryView);
    check(
        widened.cast("n$type", &DataType::Float64),
        "[{k: ID, n: 1, r: /a/}, {k: ID, n: 2.5, r: /b/}, {k: ID, n: 'x', r: /c/}]",
    );
    check(
        table.clone().drop("k").drop("r").cast("n", &DataType::Utf8),
        "[{n: '1.0'}, {n: '2.5'}, {n: 'x'}]",
    );

    for file in table
        .clone()
        .set("n", Float64Array::from(vec![1.0, 2.5, 0.0]))
        .files()
    {
        assert_refuses(&file, "[]", &["\"n$string\"", "more than one"]);
        assert_gives(&file, "[{$limit: 1}, {$project: {r: 1}}]", "[{r: /a/}]");
    }
    for file in table
        .set("r", BinaryArray::from(vec![&b"no"[..]; 3]))
        .files()
    {
        assert_refuses(&file, "[]", &["column \"r\"", "edited"]);
    }
}

#[test]
fn without_metadata_the_names_of_columns_join_them() {
    let documents = "[{n: 1, l: [1, 2.5, 'x'], o: {d: Decimal128('5')}, e: {}},
        {n: 2.5, l: [], o: {d: Decimal128('1.25')}, e: {}},
        {n: ObjectId('65a1b2c3d4e5f60718293a4b'), l: [{value: 1}], o: {d: /a/}, e: {}}]";
    let table = Edited::of(documents).without_metadata();
    table.gives("[]", documents);
    let edited = table
        .cast("n$objectId", &DataType::Binary)
        .set("n", Float64Array::from(vec![Some(0.5), None, None]));
    edited.gives(
        "[{$project: {n: 1}}]",
        "[{n: 0.5}, {n: null}, {n: ObjectId('65a1b2c3d4e5f60718293a4b')}]",
    );

    let unordered =
        Edited::of("[{a: 1, b: 2, c: 3}, {a: 1, b: 2, c: 3}, {c: 4, b: 5}]").without_metadata();
    unordered
        .drop("b")
        .gives("[{$skip: 2}]", "[{a: null, c: 4}]");

    let lookalikes = "[{a: 1, a$type: 'text', b$int: 2, c: [{value: 1}]}]";
    Edited::of(lookalikes)
        .without_metadata()
        .gives("[]", lookalikes);
}

#[test]
fn bytes_that_may_have_been_ids_are_not_compared_with_one() {
    let hex = "65a1b2c3d4e5f60718293a4b";
    let id = format!("ObjectId('{hex}')");
    let bytes = format!("HexData(0, '{hex}')");
    for (document, path) in [
        (format!("{{_id: {bytes}}}"), "_id"),
        (format!("{{o: [{{ids: [{bytes}]}}]}}"), "o.ids"),
        (format!("{{ids: [{bytes}, {bytes}, 1]}}"), "ids"),
    ] {
        let documents = format!("[{document}]");
        let matching = |value: &str| format!("[{{$match: {{'{path}': {{$in: [{value}]}}}}}}]");
        let table = Edited::of(&documents);
        table.gives(&matching(&id), "[]");
        for file in table.without_metadata().files() {
            assert_refuses(&file, &matching(&id), &[path, "ObjectId", hex]);
            assert_gives(&file, &matching(&bytes), &documents);
        }
    }
    Edited::of("[{_id: HexData(0, '0102')}]")
        .without_metadata()
        .gives(&format!("[{{$match: {{_id: {id}}}}}]"), "[]");
}

#[test]
fn rare_types_outlive_the_metadata() {
    let documents = "[{t: Timestamp(1, 2), l: [/a/], k: MinKey(), b: HexData(0, '7f')},
        {t: Timestamp(3, 4), l: [], k: MaxKey(), b: HexData(0, 'ff')}, {t: 5, l: [/b/], k: null, b: null}]";
    let table = Edited::of(documents).without_metadata();
    table.gives("[]", documents);
    table
        .cast("t$type", &DataType::Float64)
        .gives("[]", documents);
}

/// As after pyarrow's `concat_tables`, which keeps the metadata of the first table.
#[test]
fn columns_that_the_metadata_lacks_are_joined_by_their_names() {
    let first = Edited::of("[{k: 1, x: 0.5, o: {y: 1}, l: [1, 'a'], z: null}]");
    let documents = "[{k: 1, x: 2, o: {y: 1}, l: [1, 2, 'a', true], z: [1, 2.5], new: 1},
        {k: 2, x: 0.5, o: {y: 2}, l: [], z: [], new: 2},
        {k: 3, x: 'free', o: {y: 'none'}, l: [], z: [], new: 'x'}]";
    let mut later = Edited::of(documents);
    later.original = first.original.clone();
    later.gives("[]", documents);
    later.gives(
        "[{$match: {x: 'free'}}, {$project: {'o.y': 1}}]",
        "[{o: {y: 'none'}}]",
    );

    let mut unordered = Edited::of("[{x: 0.5, k: 1}, {x: 0.5, k: 1}, {k: 2, x: 1.5}]");
    unordered.original = first.original;
    unordered.gives("[{$skip: 2}]", "[{x: 1.5, k: 2}]");
}

#[test]
fn a_foreign_column_with_one_of_our_names_never_vanishes() {
    let table = Edited::of("[{k: 1, price: 1}, {k: 2, price: 2}]").without_metadata();
    let texts = || StringArray::from(vec!["x", "7"]);
    table
        .clone()
        .set("price$type", Int64Array::from(vec![3, 16]))
        .set("price$date", texts())
        .gives(
            "[{$skip: 1}]",
            "[{k: 2, price: 2, price$type: Long(16), price$date: '7'}]",
        );
    for (name, edited) in [
        ("$order", table.clone().set("$order", texts())),
        (
            "price$type",
            table.clone().set("price$type", Int8Array::from(vec![3, 4])),
        ),
        (
            "price$type",
            table.set("price$type", Float64Array::from(vec![0.5, 1.5])),
        ),
    ] {
        for file in edited.files() {
            assert_refuses(&file, "[]", &[name, "rename"]);
            assert_gives(&file, "[{$project: {k: 1}}]", "[{k: 1}, {k: 2}]");
            if name != "$order" {
                assert_refuses(&file, "[{$project: {price$type: 1}}]", &[name, "rename"]);
            }
        }
    }
}

#[test]
fn nested_columns_may_be_edited() {
    let table = Edited::of("[{l: [1, 2.5]}, {l: [null, 3]}]");
    let DataType::List(item) = table.columns[0].1.data_type().clone() else {
        panic!("an array is a list");
    };
    table
        .clone()
        .cast("l", &DataType::LargeList(item))
        .gives("[]", "[{l: [1, 2.5]}, {l: [null, 3]}]");
    let plain = ListArray::from_iter_primitive::<Int32Type, _, _>([Some(vec![Some(4)]), None]);
    table.set("l", plain).gives("[]", "[{l: [4]}, {l: null}]");
}

#[test]
fn the_order_of_fields_hides_no_new_value() {
    let table = Edited::of("[{a: 1, b: 2, c: 3}, {a: 1, b: 2, c: 3}, {b: 4, a: 5}]");
    let filled = table
        .set("c", Int32Array::from(vec![3, 3, 0]))
        .set("d", Int32Array::from(vec![7, 8, 9]));
    filled.gives("[{$skip: 2}]", "[{b: 4, a: 5, c: 0, d: 9}]");
    filled
        .drop("a")
        .gives("[{$skip: 1}]", "[{b: 2, c: 3, d: 8}, {b: 4, c: 0, d: 9}]");
}

#[test]
fn an_edit_reaches_a_document_that_is_also_kept_whole() {
    let rows = (0..200).map(|row| format!("{{n: {row}, user{row}: true, secret: 's'}}"));
    let table = Edited::of(&format!("[{}]", Vec::from_iter(rows).join(",")));
    assert!(table.position("$document").is_some());
    let edited = table
        .set(
            "n",
            Float64Array::from_iter_values((0..200).map(|row| f64::from(row) / 2.0)),
        )
        .set("new", Int32Array::from(vec![1; 200]))
        .drop("secret");
    edited.gives("[{$match: {n: 2.5}}]", "[{n: 2.5, user5: true, new: 1}]");
    edited.gives(
        "[{$match: {user5: true}}, {$project: {n: 1, secret: 1}}]",
        "[{n: 2.5}]",
    );
}

#[test]
fn an_array_with_odd_names_comes_back_byte_for_byte() {
    let mut bson = to_bson(parse("[{a: [7, {b: [8]}]}]", &Arena::new()));
    for at in 0..bson.len() - 3 {
        if bson[at..].starts_with(b"\x100\0") {
            bson[at + 1] = b'x';
        }
    }
    let folder = tempfile::tempdir().unwrap();
    let engine = engine(1, 8);
    let source = catalog_of(folder.path(), "source.bson", &bson);
    let copy = catalog_of(
        folder.path(),
        "copy",
        &converted(&engine, &source, Format::Parquet),
    );
    assert_eq!(converted(&engine, &copy, Format::Bson), bson);
}

/// pyarrow takes a table's metadata from the Arrow schema in a file, and not from Parquet's own pairs.
#[test]
fn the_arrow_schema_in_parquet_has_the_layout() {
    let folder = tempfile::tempdir().unwrap();
    let source = catalog_of(folder.path(), "source.json", b"{\"a\": 1}");
    let file = bytes::Bytes::from(converted(&engine(1, 8), &source, Format::Parquet));
    let footer = ParquetMetaDataReader::new()
        .parse_and_finish(&file)
        .unwrap();
    let footer = footer.file_metadata();
    let mut pairs = footer.key_value_metadata().unwrap().clone();
    pairs.retain(|pair| pair.key == ARROW_SCHEMA_META_KEY);
    let schema = parquet_to_arrow_schema(footer.schema_descr(), Some(&pairs)).unwrap();
    assert!(schema.metadata().contains_key("aggrow"));
}

#[test]
fn a_flipped_bit_among_the_values_is_found() {
    let arena = Arena::new();
    let folder = tempfile::tempdir().unwrap();
    let engine = engine(1, 8192);
    let mut rng = Rng::with_seed(1);
    let number = |_| Value::object(&arena, [("n", Value::Long(rng.i64(..)))]);
    let documents = Vec::from_iter((0..20_000).map(number));
    let source = catalog_of(folder.path(), "source.bson", &to_bson(&documents));
    for format in [Format::Parquet, Format::Arrow] {
        let file = converted(&engine, &source, format);
        // Parquet has the first in its dictionary page, and the last in a plain one.
        for document in [documents[0], documents[documents.len() - 1]] {
            let bytes = document.get("n").as_exact_i64().unwrap().to_le_bytes();
            let mut damaged = file.clone();
            damaged[file.windows(8).position(|own| own == bytes).unwrap()] ^= 1;
            let error = run(
                &engine,
                "[]",
                &catalog_of(folder.path(), "damaged", &damaged),
                &arena,
            )
            .unwrap_err();
            assert!(error.message().contains("checksum"), "{error}");
        }
    }
}

/// Some writers of version 1 left the tag out for values that they had overlooked among very many names.
#[test]
fn a_document_that_is_stored_whole_needs_no_tags() {
    let documents = "[{n: null, k: 1, k: 2}, {n: 1, k: 1, k: 2}, {n: 2.5}, {}]";
    Edited::of(documents).drop("n$type").gives("[]", documents);
}
