//! `aggrow list` and `aggrow schema`, on whole databases.

use crate::command::aggrow;
use crate::scripts::write;

#[test]
fn a_dump_is_listed_though_one_collection_is_damaged() {
    let folder = tempfile::tempdir().unwrap();
    let files = [
        ("a/bad.json", "{\"x\": 1}\n{\"x\": ]\n"),
        ("a/c.json", "{}\n{}\n"),
        (
            "a/c.metadata.json",
            r#"{"indexes": [{"key": {"_id": 1}, "name": "_id_"}]}"#,
        ),
        (
            "b/v.metadata.json",
            r#"{"options": {"viewOn": "c", "pipeline": []}}"#,
        ),
    ];
    write(folder.path(), &files);
    let listed = aggrow(&["list", folder.path().to_str().unwrap()], "");
    let expected = [
        r#"{"database":"a","collection":"bad"}"#,
        r#"{"database":"a","collection":"c","documents":2,"bytes":6,"indexes":["_id_"]}"#,
        r#"{"database":"b","collection":"v","viewOn":"c"}"#,
    ];
    assert_eq!(Vec::from_iter(listed.out.lines()), expected);
    assert_eq!(listed.status, 1);
    assert!(listed.errors.contains("bad.json"), "{listed:?}");
}

#[test]
fn a_schema_has_the_range_and_examples_of_each_path_whatever_the_batches() {
    let folder = tempfile::tempdir().unwrap();
    let long = "z".repeat(64);
    let documents = format!(
        r#"{{"n": 5, "o": [{{"s": "b"}}]}} {{"n": "x", "o": [{{"s": "{long}zz"}}]}} {{"n": 5.0}} {{"n": -1.5}} {{"n": 9}}"#
    );
    write(
        folder.path(),
        &[("c.json", &documents.replace("} {", "}\n{"))],
    );
    let expected = [
        r#"{"path":"n","types":{"double":2,"int":2,"string":1},"null":0,"missing":0,"min":-1.5,"max":9,"examples":[5,"x",-1.5]}"#.to_owned(),
        r#"{"path":"o","types":{"array":2},"null":0,"missing":3}"#.to_owned(),
        r#"{"path":"o[]","types":{"object":2},"null":0,"missing":0}"#.to_owned(),
        format!(r#"{{"path":"o[].s","types":{{"string":2}},"null":0,"missing":0,"min":"b","max":"{long}…","examples":["b","{long}…"]}}"#),
    ];
    let database = folder.path().to_str().unwrap();
    for size in ["1", "8192"] {
        let schema = aggrow(
            &[
                "schema",
                "--db",
                database,
                "--from",
                "c",
                "--batch-size",
                size,
            ],
            "",
        );
        assert_eq!(Vec::from_iter(schema.out.lines()), expected);
    }
    let typed = folder.path().join("typed.parquet");
    let typed = typed.to_str().unwrap();
    assert_eq!(
        aggrow(&["convert", "datasets/movies.jsonl", typed], "").status,
        0
    );
    let [of_columns, of_rows] =
        [typed, "datasets/movies.jsonl"].map(|file| aggrow(&["schema", file], ""));
    assert_eq!(of_columns, of_rows);
    std::fs::remove_file(typed).unwrap();

    let all = aggrow(&["schema", "--db", database], "");
    assert_eq!(
        all.out.replace(r#""collection":"c","#, ""),
        expected.join("\n") + "\n"
    );
}
