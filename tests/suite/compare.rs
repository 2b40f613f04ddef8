//! `aggrow compare`: what it excuses, what it catches, and what it leaves on a server.

use std::fs;

use aggrow_value::Arena;
use mongodb::bson::{Document, doc};
use mongodb::sync::Client;

use crate::command::{Outcome, aggrow, spawn};
use crate::harness::to_bson;
use crate::inputs::parse;
use crate::mongod::Mongod;

const INPUT: &str = "[{_id: 1, g: 'x', s: 1, v: 0.1}, {_id: 2, g: 'x', s: 2, v: 0.2}, {_id: 3, g: 'x', s: 2, v: 2.0},
    {_id: 4, g: 'y', s: 3, v: Long(5)}, {_id: 5, g: 'y', s: 2}]";

fn against(pipeline: &str, name: &str, expected: &[u8]) -> String {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    fs::write(&path, expected).unwrap();
    let Outcome {
        status,
        out,
        errors,
    } = aggrow(
        &[
            "compare",
            pipeline,
            "-",
            "--expected",
            path.to_str().unwrap(),
        ],
        INPUT,
    );
    assert_eq!(
        (status, &*errors),
        (
            (!out.starts_with("identical") && !out.starts_with("equivalent")).into(),
            ""
        ),
        "{out}"
    );
    out
}

/// Each line is a pipeline, or MongoDB's supposed answer and how the verdict starts.
const PLANTED: &str = "
    [{$sort: {s: 1}}, {$limit: 2}, {$project: {_id: 1}}]
        {_id: 1}, {_id: 2} => identical
        {_id: 1}, {_id: 5} => equivalent: another choice among tied
        {_id: 1}, {_id: 4} => different: document 2 differs at _id
        {_id: 2}, {_id: 1} => different
    [{$sort: {s: 1}}, {$skip: 2}, {$limit: 2}, {$project: {_id: 1}}]
        {_id: 5}, {_id: 2} => equivalent
        {_id: 5}, {_id: 5} => different
    [{$sort: {s: 1, _id: 1}}, {$limit: 3}, {$project: {_id: 1}}]
        {_id: 1}, {_id: 3}, {_id: 2} => different
    [{$match: {g: 'x'}}, {$group: {_id: '$g', low: {$bottomN: {n: 2, sortBy: {s: -1}, output: '$_id'}}}}]
        {_id: 'x', low: [3, 1]} => equivalent: another choice among tied
        {_id: 'x', low: [3, 2]} => different: document 1 differs at low.1
        {_id: 'x', low: [5, 1]} => different
    [{$sort: {s: -1}}, {$group: {_id: '$g', i: {$first: '$_id'}, v: {$first: '$v'}}}, {$match: {_id: 'x'}}]
        {_id: 'x', i: 3, v: 2.0} => equivalent
        {_id: 'x', i: 3, v: 0.2} => different
    [{$sort: {s: -1}}, {$group: {_id: '$g', best: {$first: '$$ROOT'}}}, {$replaceWith: '$best'}]
        {_id: 3, g: 'x', s: 2, v: 2.0}, {_id: 4, g: 'y', s: 3, v: Long(5)} => equivalent
        {_id: 3, g: 'x', s: 2, v: 2.0}, {_id: 5, g: 'y', s: 2} => different
    [{$skip: 2}, {$project: {_id: 0, g: 1, v: 1}}]
        {g: 'x', v: 2}, {g: 'y', v: Long(5)}, {g: 'y'} => different: document 1 differs at v
        {g: 'x', v: 2.0}, {g: 'y', v: 5}, {g: 'y'} => different
        {g: 'x', v: 2.0}, {g: 'y', v: Long(5)}, {g: 'y', v: null} => different: document 3 differs at v
        {v: 2.0, g: 'x'}, {g: 'y', v: Long(5)}, {g: 'y'} => different
    [{$project: {_id: 0, g: 1}}, {$sort: {g: 1}}]
        {g: 'x'}, {g: 'x'}, {g: 'x'}, {g: 'y'} => different: aggrow has 5 documents, and MongoDB 4
    [{$group: {_id: '$g', set: {$addToSet: '$s'}}}, {$set: {n: {$size: '$set'}}}]
        {_id: 'y', set: [2, 3], n: 2}, {_id: 'x', set: [2, 1], n: 2} => equivalent: an order
        {_id: 'y', set: [2, 2], n: 2}, {_id: 'x', set: [2, 1], n: 2} => different
    [{$group: {_id: '$g', n: {$sum: 1}}}, {$project: {a: '$absent', n: '$n'}}, {$set: {a: 0}}]
        {_id: 'y', a: 0, n: 2}, {_id: 'x', a: 0, n: 3} => equivalent: an order
        {_id: 'y', n: 2, a: 0}, {_id: 'x', n: 3, a: 0} => different
    [{$group: {_id: '$g', n: {$sum: 1}}}, {$project: {a: '$absent', n: '$n'}}, {$set: {a: 0}}, {$limit: 1}]
        {_id: 'y', a: 0, n: 2} => undecided
    [{$limit: 2}, {$group: {_id: 0, sum: {$sum: '$v'}, most: {$max: '$v'}, all: {$push: '$s'}}}]
        {_id: 0, sum: 0.3, most: 0.2, all: [1, 2]} => equivalent: the last digits
        {_id: 0, sum: 0.300001, most: 0.2, all: [1, 2]} => different
        {_id: 0, sum: 0.3, most: 0.20000000000000004, all: [1, 2]} => different
        {_id: 0, sum: 0.3, most: 0.2, all: [2, 1]} => different
    [{$sort: {s: 1}}, {$limit: 2}, {$group: {_id: 0, n: {$sum: '$_id'}}}]
        {_id: 0, n: 6} => undecided
    [{$sample: {size: 2}}, {$project: {_id: 1}}]
        {_id: 4}, {_id: 4} => different
    [{$limit: 0}]
        {$error: {code: 15958, message: ''}} => identical: both fail
        {$error: {code: 2, message: ''}} => different
        {_id: 1} => different: only one side fails";

#[test]
fn planted_faults_are_caught_and_allowed_differences_are_not() {
    let arena = Arena::new();
    let mut pipeline = "";
    for line in PLANTED.trim().lines().map(str::trim) {
        let Some((answer, verdict)) = line.split_once(" => ") else {
            pipeline = line;
            continue;
        };
        let out = against(
            pipeline,
            "answer.bson",
            &to_bson(parse(&format!("[{answer}]"), &arena)),
        );
        assert!(out.starts_with(verdict), "{pipeline}\n{line}\n{out}");
    }
}

#[test]
fn a_format_excuses_only_what_it_cannot_carry() {
    let cases = [
        ("a.json", r#"{"v":2.0} {"v":5}"#, "equivalent: a type"),
        ("a.json", r#"{"v":2} {"v":5}"#, "different"),
        (
            "a.json",
            r#"{"v":2.0} {"v":{"$numberInt":"5"}}"#,
            "different",
        ),
        (
            "a.txt",
            "[ { v: 2 }, { v: Long('5') } ]",
            "equivalent: a type",
        ),
        ("a.csv", "v\n2\n5\n", "equivalent: a type"),
        ("a.csv", "v\n2\n6\n", "different"),
    ];
    for (name, text, verdict) in cases {
        let out = against(
            "[{$skip: 2}, {$limit: 2}, {$project: {_id: 0, v: 1}}]",
            name,
            text.as_bytes(),
        );
        assert!(out.starts_with(verdict), "{text}: {out}");
    }
}

#[test]
fn a_damaged_input_is_trouble_and_no_difference() {
    let Outcome { status, errors, .. } = aggrow(
        &["compare", "[]", "-", "--expected", "datasets/pets.json"],
        "{\"a\": }",
    );
    assert!(status == 2 && errors.contains("line 1"), "{errors}");
}

#[test]
fn an_unreachable_server_is_one_line_without_the_password() {
    let port = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port();
    for uri in [
        format!("mongodb://u:hush@127.0.0.1:{port}/?serverSelectionTimeoutMS=200"),
        "mongodb://u:hush:@@".into(),
    ] {
        let Outcome { status, errors, .. } = aggrow(
            &["compare", "[]", "datasets/pets.json", "--mongodb", &uri],
            "",
        );
        assert!(
            status == 2 && errors.lines().count() == 1 && !errors.contains("hush"),
            "{errors}"
        );
    }
}

#[test]
#[ignore = "it needs a mongod"]
fn a_server_is_left_as_it_was_found() {
    let mongod = Mongod::start();
    let client = Client::with_uri_str(&mongod.uri).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let own = client.database("shop").collection::<Document>("c");
    own.insert_many([doc! {"_id": 1, "a": 1}, doc! {"_id": 2, "a": 2}])
        .run()
        .unwrap();
    // mongod makes `config` by itself, some time after its start.
    let databases = || {
        let mut names = client.list_database_names().run().unwrap();
        names.retain(|name| name != "config");
        names
    };
    let before = databases();
    let path = |name: &str| folder.path().join(name).to_str().unwrap().to_owned();
    let compare = |pipeline: &str, input: &str, flags: &[&str]| {
        let Outcome {
            status,
            out,
            errors,
        } = aggrow(
            &[&["compare", pipeline, "-", "--mongodb", &mongod.uri], flags].concat(),
            input,
        );
        Outcome {
            status,
            out: out + &errors,
            errors,
        }
    };
    let find = "{find: 'c', filter: {a: {$gt: 1}}, projection: {'a.$': 1}}";
    let found = compare(find, "{_id: 1, a: [1, 2]} {_id: 2, a: [0]}", &[]);
    assert_eq!(found.status, 0, "{}", found.out);
    let refused = compare(find, "{a: [1, 2]}", &[]);
    assert!(
        refused.status == 2 && refused.errors.contains("unique _id"),
        "{}",
        refused.out
    );
    let join =
        "db.c.aggregate([{$lookup: {from: 'c', localField: 'a', foreignField: 'a', as: 'same'}}])";
    let search = "[{$match: {$text: {$search: 'cats'}}}, {$set: {score: {$meta: 'textScore'}}}]";
    for input in [
        "{a: 'cat'} {a: 'Dog'}",
        "{_id: 1, a: 'cat'} {_id: 1, a: 'x'} {a: 'y'} {_id: [1], a: 'z'}",
    ] {
        for (pipeline, flags) in [
            (join, ["--collation", "{locale: 'en'}"]),
            (search, ["--text-index", "a"]),
        ] {
            let Outcome { status, out, .. } = compare(pipeline, input, &flags);
            assert!(
                status == 0 && out.starts_with("identical") && out.contains(" ms, MongoDB "),
                "{out}"
            );
        }
    }

    let existing = ["--existing", "--database", "shop"];
    let pipeline = "db.c.aggregate([{$limit: 5}, {$unset: 'b'}])";
    assert_eq!(
        compare(pipeline, "{_id: 1, a: 1} {_id: 2, a: 2}", &existing).status,
        0
    );
    let Outcome { status, out, .. } = compare(pipeline, "{_id: 1, a: 1} {_id: 2, a: 3}", &existing);
    assert!(
        status == 1 && out.contains("3 (int)") && out.contains("the server's collection differ"),
        "{out}"
    );
    assert_eq!(
        compare("db.c.aggregate([{$out: 'c'}])", "{a: 1}", &existing).status,
        2
    );

    // NaN in a window's median is one of the documented differences.
    let sliding = "[{$limit: 9}, {$setWindowFields: {sortBy: {_id: 1}, output: {m: {$median: {input: '$a', method: 'approximate'},
        window: {documents: [0, 1]}}}}}, {$limit: 8}]";
    let Outcome { status, out, .. } = compare(sliding, "{_id: 1, a: NaN} {_id: 2, a: 1}", &[]);
    assert!(
        status == 1 && out.contains("stage 2, $setWindowFields"),
        "{out}"
    );

    fs::create_dir(path("suite")).unwrap();
    fs::write(path("suite/<b>&.js"), "[{$sortByCount: '$g'}]").unwrap();
    fs::write(path("suite/fails.js"), "[{$limit: 0}]").unwrap();
    let flags = [
        "--record",
        &path("answers"),
        "--report",
        &path("r.html"),
        "--report",
        &path("r.json"),
    ];
    assert_eq!(compare(&path("suite"), INPUT, &flags).status, 0);
    let page = fs::read_to_string(path("r.html")).unwrap();
    assert!(page.contains("&lt;b&gt;&amp;") && !page.contains("<b>"));
    let report: serde_json::Value =
        serde_json::from_slice(&fs::read(path("r.json")).unwrap()).unwrap();
    assert_eq!(
        report["pipelines"][1]["reason"],
        "both fail with code 15958"
    );
    assert!(
        aggrow(
            &[
                "compare",
                &path("suite"),
                "-",
                "--expected",
                &path("answers")
            ],
            INPUT
        )
        .out
        .contains("2 identical")
    );

    let refused = mongod.uri.replace("//", "//nobody:hush@");
    let Outcome { status, errors, .. } = aggrow(
        &["compare", "[]", "datasets/pets.json", "--mongodb", &refused],
        "",
    );
    assert!(
        status == 2 && errors.contains("refused the login") && !errors.contains("hush"),
        "{errors}"
    );

    let mut endless = spawn(&[
        "compare",
        "[]",
        "datasets/pets.json",
        "--mongodb",
        &mongod.uri,
        "--runs",
        "1000000",
    ]);
    while databases() == before {
        assert!(endless.try_wait().unwrap().is_none());
    }
    std::process::Command::new("sh")
        .args(["-c", &format!("kill -INT {}", endless.id())])
        .status()
        .unwrap();
    assert_eq!(endless.wait().unwrap().code(), Some(130));
    assert_eq!(
        (databases(), own.count_documents(doc! {}).run().unwrap()),
        (before, 2)
    );
}
