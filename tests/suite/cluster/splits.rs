//! A file that several tasks read, each a range of its bytes.

use super::*;

#[test]
fn byte_ranges_of_a_file_have_each_document_once() {
    let folder = tempfile::tempdir().unwrap();
    let arena = Arena::new();
    let inner = to_bson(&[Value::object(&arena, [("_id", Value::Int(7))]); 3]);
    let document = |id: i32| {
        let nested = Value::object(&arena, [("_id", Value::Int(id))]);
        let text = Value::String(arena.alloc_str(&"}\n{".repeat(id as usize % 7 * 20)));
        let fields = [
            ("items", Value::array(&arena, [nested; 2])),
            ("bytes", Value::Binary(0, &inner)),
            ("text", text),
        ];
        Value::object(
            &arena,
            [("_id", Value::Int(id))]
                .into_iter()
                .chain(fields)
                .chain([("last", nested)]),
        )
    };
    let documents: Vec<_> = (0..150).map(document).collect();
    let lines = String::from_utf8(to_json(&documents, JsonMode::Canonical)).unwrap();
    let whole = catalog_of(folder.path(), "whole.bson", &to_bson(&documents));
    for (name, bytes, is_cut) in [
        ("a.bson", to_bson(&documents), true),
        ("a.jsonl", lines.clone().into_bytes(), true),
        (
            "b.json",
            format!(
                "\u{feff}{}",
                lines
                    .replace("{\"_", "{\r\n\"_")
                    .replace("}\n", "}\r\n\r\n ")
            )
            .into_bytes(),
            true,
        ),
        (
            "c.json",
            format!("[{}]", lines.trim_end().replace('\n', ",\n")).into_bytes(),
            false,
        ),
        ("d.json", lines.replace('\n', "").into_bytes(), false),
        (
            "e.json",
            converted(&engine(1, 64), &whole, Format::Arrow),
            false,
        ),
    ] {
        let catalog = catalog_of(folder.path(), name, &bytes);
        for (batch_size, partition_bytes) in [(1, 9000), (64, 700), (8192, 3001)] {
            let (actual, rounds) = run_as_job(
                &engine(2, batch_size),
                "[]",
                &catalog,
                layout(2, partition_bytes),
                &arena,
            )
            .unwrap();
            assert_same(&actual, &documents, name);
            assert_eq!(
                rounds[0].sent.iter().filter(|&&bytes| bytes > 0).count() > 1,
                is_cut,
                "{name}"
            );
        }
    }
}

#[test]
fn a_boundary_inside_a_document_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let arena = Arena::new();
    let inner = to_bson(&vec![
        Value::object(&arena, [("_id", Value::Int(7))]);
        200_000
    ]);
    let dump = to_bson(&[Value::object(
        &arena,
        [("_id", Value::Int(1)), ("dump", Value::Binary(0, &inner))],
    )]);
    let catalog = catalog_of(folder.path(), "a.bson", &dump);
    let error = run_as_job(
        &engine(2, 8192),
        "[{$count: 'n'}]",
        &catalog,
        layout(2, 2 << 20),
        &arena,
    )
    .unwrap_err();
    assert!(
        error.message().contains("a.bson, document at byte 0"),
        "{error}"
    );
}
