//! JSON and BSON files: their layouts, their types, and what happens when they are damaged.

use aggrow::{Format, Pipeline};
use aggrow_value::{Arena, Value, text};
use fastrand::Rng;

use crate::foreign::{assert_gives, assert_refuses};
use crate::harness::{assert_same, catalog_of, engine, engines, run, to_bson};

pub const EVERY_TYPE: &str = r#"[
    {_id: ObjectId('65a1b2c3d4e5f60718293a4b'), int: -7, long: Long(7), double: 7.0, tiny: 5e-324, nan: NaN, zero: -0.0,
     decimal: Decimal128('-1.50E+400'), text: 'é "q" \\ \n \u0000 \u001b 😀 }\n{', empty: '', 'a.b': 1, '': 2, yes: true},
    {_id: 2, date: ISODate('2024-02-29T23:59:59.123Z'), old: new Date(-1), far: new Date(Long('9000000000000000')),
     stamp: Timestamp(4000000000, 2), bytes: BinData(128, 'AAEC'), legacy: BinData(2, 'AAEC'),
     uuid: UUID('00112233-4455-6677-8899-aabbccddeeff'), regex: /a\/[b/]/im, code: Code('f()'), scoped: Code('g', {x: 1}),
     symbol: BSONSymbol('s'), pointer: DBPointer('c', ObjectId('65a1b2c3d4e5f60718293a4b')), none: null, old2: undefined,
     least: MinKey(), most: MaxKey(), twice: 1, twice: 2},
    {_id: 3, nested: {a: [[], [{}], {b: [1, 'x', null]}], $ref: 'c'}, link: {$ref: 'c', $id: 1}, query: {$exists: true}},
]"#;

pub fn parse<'a>(documents: &'a str, arena: &'a Arena) -> &'a [Value<'a>] {
    text::parse(documents, arena).unwrap().as_array().unwrap()
}

#[test]
fn every_type_survives_the_lossless_formats() {
    let arena = Arena::new();
    let folder = tempfile::tempdir().unwrap();
    let documents = parse(EVERY_TYPE, &arena);
    let catalog = catalog_of(folder.path(), "all.bson", &to_bson(documents));
    let written = |pipeline: &str, format| {
        let mut bytes = Vec::new();
        let query = engine(1, 2)
            .prepare(&Pipeline::from_text(pipeline), &catalog)
            .unwrap();
        query.run().unwrap().write(format, &mut bytes).unwrap();
        bytes
    };
    // The second pipeline opens each document into columns, and the sort joins them again.
    for pipeline in [
        "[]",
        "[{$set: {extra: 1}}, {$sort: {extra: 1}}, {$unset: 'extra'}]",
    ] {
        assert_eq!(written(pipeline, Format::Bson), to_bson(documents));
    }
    let json = catalog_of(folder.path(), "all.json", &written("[]", Format::Canonical));
    assert_same(
        &run(&engine(2, 1), "[]", &json, &arena).unwrap(),
        documents,
        "canonical JSON",
    );
    let shell = String::from_utf8(written(
        "[{$group: {_id: 0, all: {$push: '$$ROOT'}}}]",
        Format::Shell,
    ))
    .unwrap();
    assert!(!shell.contains(|character: char| character.is_control() && character != '\n'));
    assert_same(
        text::parse(&shell, &arena)
            .unwrap()
            .get("all")
            .as_array()
            .unwrap(),
        documents,
        "shell syntax",
    );
}

#[test]
fn json_is_read_as_an_import_would_leave_it() {
    let arena = Arena::new();
    let folder = tempfile::tempdir().unwrap();
    let json = r#"{"a":7,"b":2147483648,"c":7.0,"d":1e3,"e":9223372036854775808,"f":-0,"g":0.1,"h":0.30000000000000004,
        "\u0069":"\ud83d\ude00\/","j":{"$date":"2024-01-01T02:00:00+02:00"},"k":{ "$date" : 5 },"_id":1}"#;
    let expected = "[{_id: 1, a: 7, b: Long(2147483648), c: 7.0, d: 1000.0, e: 9223372036854775808.0, f: 0, g: 0.1,
        h: 0.30000000000000004, i: '😀/', j: ISODate('2024-01-01'), k: new Date(5)}]";
    let catalog = catalog_of(folder.path(), "one.json", json.as_bytes());
    for pipeline in [
        "[]",
        "[{$project: {k: 1, a: 1, b: 1, c: 1, d: 1, e: 1, f: 1, g: 1, h: 1, i: 1, j: 1}}]",
    ] {
        assert_eq!(
            to_bson(&run(&engine(1, 9), pipeline, &catalog, &arena).unwrap()),
            to_bson(parse(expected, &arena))
        );
    }
}

#[test]
fn json_layouts_give_the_same_documents() {
    let arena = Arena::new();
    let folder = tempfile::tempdir().unwrap();
    // Braces, quotes and backslashes in strings fall on every offset of a 64-byte block.
    let texts = (0..150).map(|id| {
        format!(
            r#"{{"_id":{id},"s":"{}\\\"}}{{\\","o":[{{"a":{{}}}},{{}}]}}"#,
            "x".repeat(id % 67)
        )
    });
    let texts: Vec<String> = texts.collect();
    let array = format!("[{}]", texts.join(","));
    let expected = parse(&array, &arena);
    let layouts = [
        texts.join("\n"),
        format!("\u{feff}{}\r\n\r\n", texts.join("\r\n\r\n")),
        texts.concat(),
        texts.join("\n").replace(",", ",\n").replace(":{", ":\n{"),
        array.clone(),
        format!(
            "\u{feff} [\n{}\n]\n[]\n[{}]\n",
            texts[..70].join(",\n"),
            texts[70..].join(" , ")
        ),
    ];
    for (layout, engine) in layouts
        .iter()
        .flat_map(|layout| engines().map(|engine| (layout, engine)))
    {
        let catalog = catalog_of(folder.path(), "layout.json", layout.as_bytes());
        assert_same(
            &run(&engine, "[]", &catalog, &arena).unwrap(),
            expected,
            layout,
        );
    }
}

#[test]
fn malformed_json_names_its_line_even_in_an_unused_field() {
    let arena = Arena::new();
    let folder = tempfile::tempdir().unwrap();
    let bad = [
        r#"{"x":tru}"#,
        r#"{"x":01}"#,
        r#"{"x":1.}"#,
        r#"{"x":"\q"}"#,
        r#"{"x":[1,]}"#,
        r#"{"x":1,}"#,
        r#"{"x" 1}"#,
        r#"{"x":[1}"#,
        r#"{"x":"open}"#,
        r#"{"a":1e999}"#,
        r#"{"a":"\ud80"}"#,
        r#"{"a":{"$oid":"12"}}"#,
        "7",
        "}",
    ];
    for (line, engine) in bad
        .iter()
        .flat_map(|line| engines().map(|engine| (line, engine)))
    {
        let good = "{\"a\":1}\n".repeat(40);
        let catalog = catalog_of(
            folder.path(),
            "bad.jsonl",
            format!("{good}{line}\n{good}").as_bytes(),
        );
        let error = run(&engine, "[{$group: {_id: '$a'}}]", &catalog, &arena).unwrap_err();
        assert!(
            error.message().contains("bad.jsonl, line 41, column "),
            "{line}: {error}"
        );
        assert_eq!(
            run(&engine, "[{$limit: 40}]", &catalog, &arena)
                .unwrap()
                .len(),
            40,
            "{line}"
        );
    }
}

#[test]
fn a_file_that_is_cut_off_anywhere_is_an_error() {
    let arena = Arena::new();
    let folder = tempfile::tempdir().unwrap();
    let json = r#"[{"a": [1.5e3, "x\n", true]}, {"b": {"$date": "2024-01-01T00:00:00Z"}}]"#;
    let bson = to_bson(&parse(json, &arena)[..1]);
    for (name, whole, place) in [
        ("cut.json", json.as_bytes(), "line 1"),
        ("cut.bson", &bson, "byte 0"),
    ] {
        for (end, pipeline) in
            (1..whole.len()).flat_map(|end| [(end, "[]"), (end, "[{$count: 'n'}]")])
        {
            let error = run(
                &engine(1, 1),
                pipeline,
                &catalog_of(folder.path(), name, &whole[..end]),
                &arena,
            )
            .unwrap_err();
            assert!(
                error.message().contains(name) && error.message().contains(place),
                "cut at {end}: {error}"
            );
        }
    }
}

#[test]
fn damaged_bytes_give_documents_or_an_error_that_names_the_file() {
    let arena = Arena::new();
    let folder = tempfile::tempdir().unwrap();
    let mut rng = Rng::with_seed(1);
    let documents = parse(EVERY_TYPE, &arena);
    let mut errors = 0;
    for whole in [
        to_bson(documents),
        crate::harness::to_json(documents, text::JsonMode::Canonical),
    ] {
        for _ in 0..400 {
            let mut bytes = whole.clone();
            bytes[rng.usize(..whole.len())] = rng.u8(..);
            let pipeline = [
                "[{$set: {x: 1}}]",
                "[{$group: {_id: ['$nested.a.b', '$text', '$scoped']}}]",
            ][rng.usize(..2)];
            if let Err(error) = run(
                &engine(1, 2),
                pipeline,
                &catalog_of(folder.path(), "damaged", &bytes),
                &arena,
            ) {
                assert!(error.message().contains("damaged"), "{error}");
                errors += 1;
            }
        }
    }
    assert!(errors > 100);
}

#[test]
fn names_that_are_data_keep_their_documents_whole() {
    let arena = Arena::new();
    let folder = tempfile::tempdir().unwrap();
    let wide = |id: i32, extra| {
        let own = (&*arena.alloc_str(&format!("user{id}")), Value::Int(1));
        Value::object(&arena, [("_id", Value::Int(id)), own, ("copy", extra)])
    };
    let catalog = catalog_of(
        folder.path(),
        "wide.bson",
        &to_bson(&Vec::from_iter((0..700).map(|id| wide(id, Value::Missing)))),
    );
    let expected: Vec<_> = (0..700).rev().map(|id| wide(id, Value::Int(id))).collect();
    for engine in engines() {
        assert_same(
            &run(
                &engine,
                "[{$set: {copy: '$_id'}}, {$sort: {copy: -1}}]",
                &catalog,
                &arena,
            )
            .unwrap(),
            &expected,
            "wide",
        );
    }
}

#[test]
fn half_a_surrogate_pair_is_the_replacement_character() {
    let escapes = r#""\ud83c x \udf89\ud83c\u0041 \ud83c\ud83c\udf89 \ud83c\n\ud83c""#;
    let text = "'\u{fffd} x \u{fffd}\u{fffd}A \u{fffd}🎉 \u{fffd}\\n\u{fffd}'";
    let expected = format!("[{{v: {text}, '\u{fffd}': {{$ref: {text}}}, c: Code({text})}}]");
    let json = format!(
        r#"{{"v": {escapes}, "\udc00": {{"$ref": {escapes}}}, "c": {{"$code": {escapes}}}}}"#
    );
    let shell =
        format!(r#"{{v: {escapes}, '\u{{dc00}}': {{$ref: {escapes}}}, c: Code({escapes})}}"#);
    for file in [json, shell] {
        assert_gives(file.as_bytes(), "[]", &expected);
        assert_gives(
            file.as_bytes(),
            "[{$project: {v: 1, '\u{fffd}': 1, c: 1}}]",
            &expected,
        );
        assert_gives(
            file.as_bytes(),
            &format!("[{{$match: {{v: {escapes}}}}}]"),
            &expected,
        );
    }
}

#[test]
fn legacy_uuids_have_their_drivers_byte_orders() {
    let orders = [
        ("LUUID", "00112233445566778899aabbccddeeff"),
        ("PYUUID", "00112233445566778899aabbccddeeff"),
        ("JUUID", "7766554433221100ffeeddccbbaa9988"),
        ("NUUID", "33221100554477668899aabbccddeeff"),
        ("CSUUID", "33221100554477668899aabbccddeeff"),
    ];
    for (name, bytes) in orders {
        let uuid = "00112233-4455-6677-8899-aabbccddeeff";
        let file = format!(
            "/* 1 */\n{{\"u\" : {name}(\"{uuid}\")}}\n\n/* 2 */\n{{\"u\" : {name}(\"{{{uuid}}}\")}}"
        );
        let document = format!("{{u: HexData(3, '{bytes}')}}");
        assert_gives(file.as_bytes(), "[]", &format!("[{document}, {document}]"));
    }
}

#[test]
fn shell_text_loses_no_zero_and_no_backslash() {
    assert_refuses(b"{zip: 02134}", "[]", &["line 1", "cannot start with 0"]);
    assert_refuses(br"{path: 'C:\data'}", "[]", &["line 1", "invalid escape"]);
    assert_gives(
        br"{n: 0, x: -0.5, s: '\'\/\x1B'}",
        "[]",
        "[{n: 0, x: -0.5, s: \"'/\\u001b\"}]",
    );
}
