//! Rows that share a long value, and documents that are edited as BSON. The sizes are such that a copy for each row would
//! be refused. `tests/cliffs` counts the work.

use aggrow_value::Arena;

use crate::harness::{catalog_of, engine, engines, run};

fn shown(pipeline: &str, lines: &str) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    let catalog = catalog_of(folder.path(), "c.json", lines.as_bytes());
    let engine = engine(2, 8192).memory_limit(8 << 20);
    let arena = Arena::new();
    let documents = run(&engine, pipeline, &catalog, &arena).unwrap();
    documents.iter().map(ToString::to_string).collect()
}

fn parallel_arrays(len: i32) -> String {
    let items = Vec::from_iter(0..len);
    format!("{{\"a\": {items:?}, \"b\": {items:?}}}")
}

#[test]
fn loops_read_a_long_array_by_index_by_value_and_as_a_whole() {
    let pipeline = "[{$project: {
        by_index: {$max: {$map: {input: {$range: [0, {$size: '$a'}]}, in: {$arrayElemAt: ['$b', '$$this']}}}},
        by_value: {$size: {$filter: {input: '$a', cond: {$in: [{$multiply: ['$$this', 2]}, '$b']}}}},
        as_a_whole: {$size: {$filter: {input: '$a', cond: {$gt: ['$$this', {$avg: '$b'}]}}}},
        appended: {$size: {$reduce: {input: '$a', initialValue: [0], in: {$concatArrays: ['$$value', ['$$this']]}}}},
    }}]";
    assert_eq!(
        shown(pipeline, &parallel_arrays(60_000)),
        ["{ by_index: 59999, by_value: 30000, as_a_whole: 30000, appended: 60001 }"]
    );
}

#[test]
fn unwinding_beside_a_long_array_shares_it() {
    let pipeline = "[
        {$unwind: {path: '$a', includeArrayIndex: 'i'}},
        {$match: {b: {$gte: 59999}}},
        {$set: {rest: {$slice: ['$b', '$i', 60000]}}},
        {$group: {_id: null, sum: {$sum: {$first: '$rest'}}, max: {$min: {$max: '$b'}}}},
    ]";
    assert_eq!(
        shown(pipeline, &parallel_arrays(60_000)),
        ["{ _id: null, sum: 1799970000, max: 59999 }"]
    );
}

#[test]
fn a_group_takes_fewer_rows_at_once_if_their_inputs_are_large() {
    let lines: String = (0..400).map(|id| format!("{{\"n\": {id}}}\n")).collect();
    let pipeline = "[
        {$group: {_id: null, longest: {$max: {$range: [0, {$add: ['$n', 50000]}]}}}},
        {$project: {_id: 0, n: {$size: '$longest'}}},
    ]";
    assert_eq!(shown(pipeline, &lines), ["{ n: 50399 }"]);
}

#[test]
fn documents_with_few_names_in_common_keep_an_unwound_field_in_its_place() {
    let line = |id| format!("{{\"n{id}\": 1, \"a\": [1, 2], \"m{id}\": 1}}\n");
    let lines: String = (0..1000).map(line).collect();
    let unwound = |id| [1, 2].map(|item| format!("{{ n{id}: 1, a: {item}, m{id}: 1 }}"));
    let expected: Vec<String> = (0..1000).flat_map(unwound).collect();
    let folder = tempfile::tempdir().unwrap();
    let catalog = catalog_of(folder.path(), "c.json", lines.as_bytes());
    for engine in engines() {
        let arena = Arena::new();
        let documents = run(&engine, "[{$unwind: '$a'}]", &catalog, &arena).unwrap();
        assert_eq!(
            Vec::from_iter(documents.iter().map(ToString::to_string)),
            expected
        );
    }
}

#[test]
fn one_wide_document_does_not_change_the_order_of_fields_in_the_others() {
    let wide = Vec::from_iter((0..300).map(|field| format!("\"f{field}\": 1"))).join(", ");
    let lines = "{\"b\": [], \"c\": 1}\n".repeat(20) + &format!("{{{wide}}}");
    let cases = [
        (
            "{$set: {z: '$none', y: 1}}, {$set: {z: 1}}",
            "{ b: [], c: 1, z: 1, y: 1 }",
        ),
        (
            "{$unwind: {path: '$b', preserveNullAndEmptyArrays: true}}, {$set: {b: 1}}",
            "{ b: 1, c: 1 }",
        ),
    ];
    for (stages, expected) in cases {
        assert_eq!(shown(&format!("[{stages}]"), &lines)[0], expected);
    }
}

#[test]
fn wide_documents_have_their_fields_in_the_same_order_as_narrow_ones() {
    let cases = [
        ("{$set: {z: '$none', y: 1}}", "{ a: 1, b: [ 1, 2 ], y: 1 }"),
        (
            "{$set: {z: '$none', y: 1}}, {$unionWith: {pipeline: [{$documents: []}]}}, {$set: {z: 1}}",
            "{ a: 1, b: [ 1, 2 ], z: 1, y: 1 }",
        ),
        (
            "{$set: {y: 1}}, {$unset: ['a', 'q']}, {$set: {q: 2, a: 3}}",
            "{ a: 3, b: [ 1, 2 ], y: 1, q: 2 }",
        ),
        (
            "{$set: {y: 1}}, {$unset: 'a'}, {$set: {a: {$type: '$a'}}}",
            "{ a: 'missing', b: [ 1, 2 ], y: 1 }",
        ),
        (
            "{$set: {y: 1}}, {$unset: 'a'}, {$set: {a: '$none'}}",
            "{ b: [ 1, 2 ], y: 1 }",
        ),
        ("{$unwind: '$b'}", "{ a: 1, b: 1 }"),
    ];
    for width in [0, 2000] {
        let fields = |form: fn(usize) -> String| String::from_iter((0..width).map(form));
        let line = format!(
            "{{{}\"a\": 1, \"b\": [1, 2]}}",
            fields(|field| format!("\"f{field}\": 0, "))
        );
        for (stages, expected) in cases {
            let document = &shown(&format!("[{stages}]"), &line)[0];
            let others = fields(|field| format!("f{field}: 0, "));
            assert_eq!(document.replace(&others, ""), expected, "{stages}");
        }
    }
}

#[test]
fn the_items_of_one_document_are_edited_whatever_they_share() {
    let text = "x".repeat(2000);
    let item = |id| format!("{{\"n{id}\": \"{text}\"}}");
    let line = format!(
        "{{\"a\": [{}]}}",
        Vec::from_iter((0..200).map(item)).join(", ")
    );
    let pipeline = "[
        {$project: {a: {$map: {input: {$range: [0, 3000]}, in: {$arrayElemAt: ['$a', {$mod: ['$$this', 200]}]}}}}},
        {$set: {'a.z': 1}},
        {$project: {sum: {$sum: '$a.z'}, size: {$bsonSize: {$last: '$a'}}}},
    ]";
    assert_eq!(shown(pipeline, &line), ["{ sum: 3000, size: 2023 }"]);
}

#[test]
fn later_matches_in_a_long_text_follow_the_same_rules_as_in_a_short_one() {
    let line = format!("{{\"s\": \"{}\"}}", "é1٣ aÉ\u{a0}ſ_K\u{212a},".repeat(200));
    let patterns = r"\\w+ \\d \\s \\b. \\W (?i)k (?i)é [[:alpha:]] (?i)[[:upper:]] [[:space:]] \\p{L} (*UCP)\\w";
    for pattern in patterns.split(' ') {
        let found = |text: &str| {
            format!(
                "{{$let: {{vars: {{all: {{$regexFindAll: {{input: {text}, regex: '{pattern}'}}}}}}, in: '$$all.match'}}}}"
            )
        };
        let pipeline = format!(
            "[{{$project: {{long: {}, short: {}}}}},
              {{$project: {{same: {{$eq: ['$long', {{$reduce: {{input: {{$range: [0, 200]}}, initialValue: [], in: {{$concatArrays: ['$$value', '$short']}}}}}}]}}}}}}]",
            found("'$s'"),
            found("{$substrCP: ['$s', 0, 12]}"),
        );
        assert_eq!(shown(&pipeline, &line), ["{ same: true }"], "{pattern}");
    }
}
