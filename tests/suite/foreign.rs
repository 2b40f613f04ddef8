//! Parquet and Arrow that other tools wrote. `tests/foreign/write.py` makes the files that come from the tools themselves.

use std::sync::Arc;

use aggrow::Engine;
use aggrow_value::{Arena, Decimal, text};
use arrow::array::*;
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{
    Field, FieldRef, Int32Type, IntervalDayTime, IntervalMonthDayNano, Schema, i256,
};
use arrow::ipc::writer::{FileWriter, StreamWriter};
use parquet::arrow::ArrowWriter;
use parquet::data_type::{ByteArrayType, FixedLenByteArrayType};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use crate::harness::{catalog_of, engine, repository, run, to_bson};
use crate::inputs::parse;

const UUID: &str = "00112233-4455-6677-8899-aabbccddeeff";

/// They all optimize: without that, every query needs every column.
fn pruning_engines() -> [Engine; 3] {
    [engine(1, 8192), engine(2, 1), engine(2, 3)]
}

/// The pipeline gives exactly those documents from a file with that content.
#[track_caller]
pub fn assert_gives(file: &[u8], pipeline: &str, expected: &str) {
    let arena = Arena::new();
    let folder = tempfile::tempdir().unwrap();
    let catalog = catalog_of(folder.path(), "input", file);
    let expected = parse(expected, &arena);
    for engine in pruning_engines() {
        let actual = run(&engine, pipeline, &catalog, &arena).unwrap();
        assert!(
            to_bson(&actual) == to_bson(expected),
            "{pipeline}\ngives {actual:?}\nand not {expected:?}"
        );
    }
}

#[track_caller]
pub fn assert_refuses(file: &[u8], pipeline: &str, words: &[&str]) {
    let folder = tempfile::tempdir().unwrap();
    let catalog = catalog_of(folder.path(), "input", file);
    for engine in pruning_engines() {
        let error = run(&engine, pipeline, &catalog, &Arena::new()).unwrap_err();
        assert!(
            words.iter().all(|word| error.message().contains(word)),
            "{error}"
        );
    }
}

pub fn as_parquet(batch: &RecordBatch) -> Vec<u8> {
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap()
}

pub fn as_arrow(batch: &RecordBatch) -> Vec<u8> {
    let mut writer = FileWriter::try_new(Vec::new(), batch.schema_ref()).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap()
}

fn as_stream(batch: &RecordBatch) -> Vec<u8> {
    let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref()).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap()
}

fn sample(name: &str) -> Vec<u8> {
    std::fs::read(repository("tests/foreign").join(name)).unwrap()
}

/// The file with the first byte of the first such bytes replaced.
fn damaged(mut file: Vec<u8>, bytes: &[u8], replacement: u8) -> Vec<u8> {
    let at = file
        .windows(bytes.len())
        .position(|own| own == bytes)
        .unwrap();
    file[at] = replacement;
    file
}

struct Typed {
    field: FieldRef,
    array: ArrayRef,
}

fn typed(name: &str, array: impl Array + 'static) -> Typed {
    Typed {
        field: Field::new(name, array.data_type().clone(), true).into(),
        array: Arc::new(array),
    }
}

impl Typed {
    fn extension(self, name: &str, parameters: &str) -> Typed {
        let metadata = [
            ("ARROW:extension:name", name),
            ("ARROW:extension:metadata", parameters),
        ];
        let metadata = metadata.map(|(key, value)| (key.to_owned(), value.to_owned()));
        Typed {
            field: Field::clone(&self.field).with_metadata(metadata).into(),
            ..self
        }
    }

    /// One list of all its values.
    fn listed(self, name: &str) -> Typed {
        let offsets = OffsetBuffer::from_lengths([self.array.len()]);
        typed(name, ListArray::new(self.field, offsets, self.array, None))
    }
}

fn table(columns: impl IntoIterator<Item = Typed>) -> RecordBatch {
    let (fields, arrays): (Vec<_>, _) = columns
        .into_iter()
        .map(|own| (own.field, own.array))
        .unzip();
    RecordBatch::try_new(Schema::new(fields).into(), arrays).unwrap()
}

fn fixed(bytes: &[u8]) -> FixedSizeBinaryArray {
    FixedSizeBinaryArray::try_from_iter([bytes].into_iter()).unwrap()
}

#[test]
fn duckdb_types_have_their_readings() {
    let file = sample("duckdb.parquet");
    let readable = "[{$project: {wait: 1, hours: 1, clock: 1, doc: 1, docs: 1, uuids: 1, by_uuid: 1, by_int: 1,
        by_day: 1, by_decimal: 1}}]";
    let expected = format!(
        "[{{wait: Long(172803000), hours: Long(2520000000), clock: Long(3723004), doc: {{a: [1, 2.5]}},
           docs: [7], uuids: [UUID('{UUID}')], by_uuid: {{'{UUID}': UUID('{UUID}')}}, by_int: {{'-1': 'a'}},
           by_day: {{'2024-02-29T00:00:00.000Z': true}}, by_decimal: {{'1.50': 1}}}}]"
    );
    assert_gives(&file, readable, &expected);
    assert_gives(
        &file,
        "[{$match: {'doc.a': 2.5}}, {$project: {id: 1}}]",
        "[{id: 1}]",
    );
    assert_refuses(
        &file,
        "[{$project: {term: 1}}]",
        &["column \"term\"", "months"],
    );
    assert_refuses(
        &file,
        "[{$project: {by_list: 1}}]",
        &["column \"by_list\"", "keys"],
    );
}

#[test]
fn a_variant_is_the_same_however_it_is_shredded() {
    let expected = format!(
        "[{{v: {{a: 1, o: {{x: 'in', y: [1, 2]}}, z: true}}}}, {{v: {{a: 'text', o: 5}}}}, {{v: {{a: null, b: 2}}}},
          {{v: [{{a: 1}}, null]}}, {{v: Long(7)}}, {{v: null}},
          {{v: {{at: new Date(-1), bytes: BinData(0, 'YQ=='), clock: Long(1500), day: ISODate('2024-02-29'),
                 id: UUID('{UUID}'), price: Decimal128('12.50'), real: 0.5}}}}]"
    );
    for shredding in ["objects", "arrays", "longs"] {
        let file = sample(&format!("variant-{shredding}.parquet"));
        assert_gives(&file, "[{$project: {v: 1}}]", &expected);
        assert_gives(
            &file,
            "[{$match: {'v.a': 1}}, {$project: {id: 1}}]",
            "[{id: 0}, {id: 3}]",
        );
        assert_gives(&file, "[{$match: {'v.typed_value': {$gte: 0}}}]", "[]");
        assert_gives(
            &file,
            "[{$match: {'v.o.y': 2}}, {$project: {'v.o.x': 1}}]",
            "[{v: {o: {x: 'in'}}}]",
        );
    }
}

#[test]
fn a_variant_in_arrow_is_decoded_and_checked() {
    let variant = |value: &[u8]| {
        let no_names = typed("metadata", BinaryArray::from(vec![&[1, 0, 0][..]]));
        let group = table([no_names, typed("value", BinaryArray::from(vec![value]))]);
        let variant =
            typed("item", StructArray::from(group)).extension("arrow.parquet.variant", "");
        as_arrow(&table([variant.listed("v")]))
    };
    let int8 = 3 << 2;
    assert_gives(&variant(&[int8, 42]), "[]", "[{v: [42]}]");
    assert_refuses(&variant(&[int8]), "[]", &["column \"v\"", "VARIANT"]);
}

#[test]
fn wide_integers_from_polars_harm_no_other_column() {
    for name in ["polars.parquet", "polars.arrow", "polars.arrows"] {
        let file = sample(name);
        let expected = "[{wait: Long(3000), small: Long(-258), nested: [{n: Long(5)}], kind: 'b'}]";
        assert_gives(
            &file,
            "[{$project: {wait: 1, small: 1, nested: 1, kind: 1}}]",
            expected,
        );
        assert_refuses(
            &file,
            "[]",
            &["column \"huge\"", "1267650600228229401496703205376"],
        );
    }
}

#[test]
fn a_dictionary_may_have_any_type() {
    let expected = "[{flag: true, price: Decimal128('1.5'), wait: Long(3000)}]";
    assert_gives(&sample("dictionaries.parquet"), "[]", expected);
}

#[test]
fn a_pandas_period_is_its_start() {
    let expected = "[{Y: ISODate('2024-01-01'), Q: ISODate('2024-04-01'), M: ISODate('2024-05-01'),
        W: ISODate('2024-05-13'), D: ISODate('2024-05-15')}]";
    assert_gives(&sample("pandas.parquet"), "[]", expected);
    let filter = "[{$match: {M: {$gt: ISODate('2024-01-01')}}}, {$count: 'n'}]";
    assert_gives(&sample("pandas.parquet"), filter, "[{n: 1}]");
}

/// A file with one value in each of its leaves, which are required or repeated.
fn with_logical_types(schema: &str, values: &[&[u8]]) -> Vec<u8> {
    let schema = Arc::new(parse_message_type(schema).unwrap());
    let mut file = SerializedFileWriter::new(Vec::new(), schema, Arc::default()).unwrap();
    let leaves = file.schema_descr().columns().to_vec();
    let mut group = file.next_row_group().unwrap();
    for (leaf, value) in leaves.iter().zip(values) {
        let mut column = group.next_column().unwrap().unwrap();
        let definitions = [leaf.max_def_level()];
        let value = value.to_vec();
        let written = if leaf.type_length() > 0 {
            column.typed::<FixedLenByteArrayType>().write_batch(
                &[value.into()],
                Some(&definitions),
                Some(&[0]),
            )
        } else {
            column.typed::<ByteArrayType>().write_batch(
                &[value.into()],
                Some(&definitions),
                Some(&[0]),
            )
        };
        written.unwrap();
        column.close().unwrap();
    }
    group.close().unwrap();
    file.into_inner().unwrap()
}

#[test]
fn logical_types_hold_in_every_form_of_list() {
    let schema = "message m {
        required binary status (ENUM);
        required binary document (BSON);
        repeated binary bare (ENUM);
        repeated fixed_len_byte_array(16) bare_ids (UUID);
        required group old (LIST) { repeated binary array (JSON); }
        required group old_structs (LIST) { repeated group array { required fixed_len_byte_array(16) id (UUID); } }
        required group map (MAP) { repeated group key_value { required binary key (ENUM); required binary value (BSON); } }
    }";
    let document = to_bson(parse("[{a: Long(1)}]", &Arena::new()));
    let uuid = text::parse_uuid(UUID).unwrap();
    let values: [&[u8]; 8] = [
        b"open", &document, b"x", &uuid, b"[null]", &uuid, b"k", &document,
    ];
    let file = with_logical_types(schema, &values);
    let expected = format!(
        "[{{status: 'open', document: {{a: Long(1)}}, bare: ['x'], bare_ids: [UUID('{UUID}')], old: [[null]],
            old_structs: [{{id: UUID('{UUID}')}}], map: {{k: {{a: Long(1)}}}}}}]"
    );
    assert_gives(&file, "[]", &expected);
    assert_gives(
        &file,
        "[{$match: {status: 'open', 'document.a': 1}}, {$count: 'n'}]",
        "[{n: 1}]",
    );
}

#[test]
fn statistics_of_json_text_rule_out_no_value() {
    let file = with_logical_types("message m { required binary j (JSON); }", &[b"\"z\""]);
    assert_gives(&file, "[{$match: {j: {$gt: 'a'}}}]", "[{j: 'z'}]");
}

#[test]
fn a_bad_value_harms_only_a_query_that_needs_its_column() {
    let schema = "message m {
        required binary good (STRING);
        required binary text (STRING);
        required binary status (ENUM);
        required binary json (JSON);
        required binary bson (BSON);
        required group inner { required binary good (STRING); required binary deep (STRING); }
    }";
    let file = with_logical_types(
        schema,
        &[b"a", b"\xFF", b"\xFF", b"{", b"\x09\0\0\0\0", b"b", b"\xFF"],
    );
    assert_gives(
        &file,
        "[{$project: {good: 1, 'inner.good': 1}}]",
        "[{good: 'a', inner: {good: 'b'}}]",
    );
    assert_refuses(
        &file,
        "[{$project: {text: 1}}]",
        &["column \"text\"", "UTF-8"],
    );
    assert_refuses(
        &file,
        "[{$project: {status: 1}}]",
        &["column \"status\"", "UTF-8"],
    );
    assert_refuses(
        &file,
        "[{$project: {json: 1}}]",
        &["column \"json\"", "JSON"],
    );
    assert_refuses(
        &file,
        "[{$project: {bson: 1}}]",
        &["column \"bson\"", "BSON"],
    );
    assert_refuses(
        &file,
        "[{$project: {inner: 1}}]",
        &["column \"inner\": column \"deep\"", "UTF-8"],
    );

    let item = table([
        typed("n", Int32Array::from(vec![1])),
        typed("huge", UInt64Array::from(vec![u64::MAX])),
    ]);
    let batch = table([
        typed("item", StructArray::from(item)).listed("items"),
        typed("text", StringArray::from(vec!["mark"])),
        typed("kind", DictionaryArray::<Int32Type>::from_iter(["code"])),
    ]);
    for file in [as_arrow(&batch), as_stream(&batch)] {
        let file = damaged(damaged(file, b"mark", 0xFF), b"code", 0xFF);
        assert_gives(&file, "[{$project: {'items.n': 1}}]", "[{items: [{n: 1}]}]");
        assert_refuses(
            &file,
            "[{$project: {items: 1}}]",
            &["column \"items\": column \"huge\""],
        );
        assert_refuses(
            &file,
            "[{$project: {'items.n': 1, text: 1}}]",
            &["column \"text\"", "UTF"],
        );
        assert_refuses(
            &file,
            "[{$project: {kind: 1}}]",
            &["column \"kind\"", "UTF"],
        );
    }
}

#[test]
fn page_checksums_are_verified_by_both_decoders() {
    let file = damaged(sample("checksums.parquet"), &[4, 3, 2, 1], 5);
    let file = damaged(file, b"mark", b'd');
    assert_refuses(&file, "[{$project: {n: 1}}]", &["column \"n\"", "checksum"]);
    assert_refuses(
        &file,
        "[{$project: {flag: 1}}]",
        &["column \"flag\"", "checksum"],
    );
    assert_gives(&file, "[{$project: {other: 1}}]", "[{other: Long(1)}]");
}

#[test]
fn extension_types_keep_their_bson_types() {
    let price = Decimal::parse_exact("12.50").unwrap().to_bytes();
    let id = |name| typed(name, fixed(&[7; 12])).extension("pymongoarrow.objectid", "");
    let batch = table([
        id("_id"),
        id("item").listed("ids"),
        typed("price", fixed(&price)).extension("pymongoarrow.decimal128", ""),
        typed("bytes", BinaryArray::from(vec![&b"a"[..]]))
            .extension("pymongoarrow.binary", "subtype=128"),
        typed("code", StringArray::from(vec!["f()"])).extension("pymongoarrow.code", ""),
        typed("flag", Int8Array::from(vec![2])).extension("arrow.bool8", ""),
        typed("json", StringArray::from(vec!["{\"a\": 1}"])).extension("arrow.json", ""),
        typed("unknown", fixed(&[0; 12])).extension("someone.else", ""),
    ]);
    let expected = "[{_id: ObjectId('070707070707070707070707'), ids: [ObjectId('070707070707070707070707')],
        price: Decimal128('12.50'), bytes: BinData(128, 'YQ=='), code: Code('f()'), flag: true, json: {a: 1},
        unknown: BinData(0, 'AAAAAAAAAAAAAAAA')}]";
    for file in [as_parquet(&batch), as_arrow(&batch)] {
        assert_gives(&file, "[]", expected);
    }
}

#[test]
fn a_uuid_is_one_at_any_depth() {
    let bytes = text::parse_uuid(UUID).unwrap();
    let uuid = |name| typed(name, fixed(&bytes)).extension("arrow.uuid", "");
    let Typed { field, array } = uuid("values");
    let view = ListViewArray::new(
        field.clone(),
        vec![0].into(),
        vec![1].into(),
        array.clone(),
        None,
    );
    let dictionary = DictionaryArray::new(Int8Array::from(vec![0]), array.clone());
    let batch = table([
        uuid("item").listed("item").listed("lists"),
        typed("struct", StructArray::from(table([uuid("id")]))),
        typed("view", view),
        typed("fixed", FixedSizeListArray::new(field, 1, array, None)),
        typed("dictionary", dictionary).extension("arrow.uuid", ""),
    ]);
    let expected = "[{lists: [[U]], struct: {id: U}, view: [U], fixed: [U], dictionary: U}]";
    let expected = expected.replace('U', &format!("UUID('{UUID}')"));
    assert_gives(&as_arrow(&batch), "[]", &expected);
    assert_gives(&as_parquet(&batch), "[]", &expected);

    let expected = format!(
        "[{{run: UUID('{UUID}'), inner: {{run: UUID('{UUID}')}}}}, {{run: null, inner: null}}]"
    );
    assert_gives(&sample("runs.arrow"), "[]", &expected);
}

#[test]
fn lengths_of_time_are_milliseconds() {
    let batch = table([
        typed("a", DurationSecondArray::from(vec![Some(3), None])),
        typed(
            "b",
            DurationNanosecondArray::from(vec![1_999_999, -1_999_999]),
        ),
        typed("c", Time32SecondArray::from(vec![0, 86_399])),
        typed("d", Time64NanosecondArray::from(vec![999_999, 1_000_000])),
        typed(
            "e",
            IntervalDayTimeArray::from(vec![
                IntervalDayTime::new(1, -5),
                IntervalDayTime::new(-1, 0),
            ]),
        ),
    ]);
    let expected = "[{a: Long(3000), b: Long(1), c: Long(0), d: Long(0), e: Long(86399995)},
        {a: null, b: Long(-1), c: Long(86399000), d: Long(1), e: Long(-86400000)}]";
    for file in [as_parquet(&batch), as_arrow(&batch)] {
        assert_gives(&file, "[]", expected);
        assert_gives(
            &file,
            "[{$match: {a: {$gt: 2999}}}, {$count: 'n'}]",
            "[{n: 1}]",
        );
    }

    let interval = |months| {
        let interval = IntervalMonthDayNano::new(months, 1, 2_000_000);
        as_arrow(&table([typed(
            "term",
            IntervalMonthDayNanoArray::from(vec![interval]),
        )]))
    };
    assert_gives(&interval(0), "[]", "[{term: Long(86400002)}]");
    assert_refuses(&interval(1), "[]", &["column \"term\"", "months"]);
}

#[test]
fn a_decimal_with_many_trailing_zeros_is_read() {
    let digits = i256::from_string(&format!("125{}", "0".repeat(37))).unwrap();
    let decimals = Decimal256Array::from(vec![digits])
        .with_precision_and_scale(76, 38)
        .unwrap();
    let file = as_parquet(&table([typed("n", decimals)]));
    assert_gives(
        &file,
        "[{$project: {is_exact: {$eq: ['$n', 12.5]}}}]",
        "[{is_exact: true}]",
    );
}

#[test]
fn streams_that_were_joined_are_all_read() {
    let first = as_stream(&table([typed("a", Int32Array::from(vec![1]))]));
    let second = as_stream(&table([typed("b", StringArray::from(vec!["x"]))]));
    let both = [first, second].concat();
    assert_gives(&both, "[]", "[{a: 1}, {b: 'x'}]");
    assert_refuses(&both[..both.len() - 20], "[]", &["ends within a message"]);
}

#[test]
fn the_named_range_index_of_pandas_is_a_field() {
    for name in ["range-index.parquet", "range-index.feather"] {
        let file = sample(name);
        let all = "[{a: Long(5), id: Long(105)}, {a: Long(7), id: Long(103)}, {a: Long(6), id: Long(101)}]";
        assert_gives(&file, "[]", all);
        let last = "[{a: Long(6), id: Long(101)}]";
        assert_gives(&file, "[{$match: {id: 101}}]", last);
        assert_gives(&file, "[{$sort: {id: 1}}, {$limit: 1}]", last);
        let second = "[{a: Long(7), id: Long(103)}]";
        assert_gives(&file, "[{$match: {a: 7}}]", second);
        assert_gives(&file, "[{$sort: {a: -1}}, {$limit: 1}]", second);
        let sum = "[{$group: {_id: null, n: {$sum: '$id'}}}]";
        assert_gives(&file, sum, "[{_id: null, n: Long(309)}]");
    }
}

#[test]
fn a_range_index_that_does_not_fit_fails_the_queries_that_need_it() {
    let indexed = |name: &str, stop: i64| {
        let numbers: ArrayRef = Arc::new(Int32Array::from(vec![5]));
        let mut batch = RecordBatch::try_from_iter([("a", numbers)]).unwrap();
        let index =
            format!(r#""kind": "range", "name": {name}, "start": 1, "stop": {stop}, "step": 1"#);
        let pandas = format!(r#"{{"index_columns": [{{{index}}}]}}"#);
        batch
            .schema_metadata_mut()
            .insert("pandas".to_owned(), pandas);
        batch
    };
    let filtered = indexed(r#""id""#, 4);
    let whole = indexed(r#""id""#, 2);
    for file in [
        as_parquet(&filtered),
        as_arrow(&filtered),
        as_stream(&whole),
    ] {
        assert_refuses(&file, "[{$match: {id: 1}}]", &["\"id\"", "reset_index"]);
        assert_gives(&file, "[{$project: {a: 1}}]", "[{a: 5}]");
    }
    for name in ["null", r#""a""#] {
        assert_gives(&as_parquet(&indexed(name, 2)), "[]", "[{a: 5}]");
    }
}
