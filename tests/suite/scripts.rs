//! mongosh scripts in `aggrow run`. `python/tests/test_shell.py` has the prompt.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::command::{Outcome, aggrow};
use crate::harness::repository;

fn run(script: &str, flags: &[&str]) -> Outcome {
    aggrow(&[&["run", script], flags].concat(), "")
}

#[track_caller]
fn output(script: &str, flags: &[&str]) -> String {
    let outcome = run(script, flags);
    assert_eq!((outcome.status, &*outcome.errors), (0, ""), "{script}");
    outcome.out
}

#[track_caller]
fn error(script: &str, flags: &[&str]) -> String {
    let outcome = run(script, flags);
    assert_eq!(outcome.status, 1, "{script}: {outcome:?}");
    outcome.errors
}

fn in_los_angeles(script: &str) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_aggrow"));
    let done = command
        .args(["run", script])
        .env("TZ", "America/Los_Angeles")
        .output()
        .unwrap();
    assert!(done.status.success(), "{script}: {done:?}");
    String::from_utf8(done.stdout).unwrap()
}

const DATASETS: &[&str] = &["--db", "datasets"];

pub fn write(folder: &Path, files: &[(&str, &str)]) {
    for (name, content) in files {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
}

#[test]
fn results_are_those_of_mongosh() {
    let recorded = fs::read_to_string(repository("tests/scripts/scripts.js")).unwrap();
    let scripts: Vec<&str> = recorded.split("\n//// ").skip(1).collect();
    assert!(!scripts.is_empty());
    for script in scripts {
        let expected = script.lines().filter_map(|line| line.strip_prefix("//=> "));
        let actual = in_los_angeles(&format!("// {script}"));
        assert_eq!(
            Vec::from_iter(actual.lines()),
            Vec::from_iter(expected),
            "{script}"
        );
    }
}

#[test]
fn a_literal_pipeline_means_what_it_does_in_mongosh() {
    let document = "{a: 1, b: undefined, a: 2, c: [None, True, False], d: new Date('2026-03-01T00:00:00'), \
        e: new Date('2026-03-01'), f: ISODate('2026-03-01T00:00:00')}";
    let expected = r#"{"a":2,"b":null,"c":[null,true,false],"d":{"$date":"2026-03-01T08:00:00Z"},"e":{"$date":"2026-03-01T00:00:00Z"},"f":{"$date":"2026-03-01T00:00:00Z"}}"#;
    for start in ["", "0;"] {
        let answer = in_los_angeles(&format!(
            "{start}db.aggregate([{{$documents: [{document}]}}])"
        ));
        assert_eq!(answer.trim_end(), expected);
    }
    let types = "db.aggregate([{$documents: [{a: {$type: 7.0}, b: {$type: 5000000000}}]}])";
    assert_eq!(output(types, &[]), "{\"a\":\"double\",\"b\":\"long\"}\n");
    assert_eq!(
        output(&format!("0;{types}"), &[]),
        "{\"a\":\"int\",\"b\":\"double\"}\n"
    );
    assert_eq!(
        output("[{$documents: [{a: 010, b: {$type: Date()}}]}]", &[]),
        "{\"a\":8,\"b\":\"string\"}\n"
    );
}

#[test]
fn a_pipeline_with_code_in_it_runs_on_the_input() {
    let forms = [
        "[{$match: {weight: {$gt: 2 * 10}}}, {$count: 'n'}]",
        "{$match: {weight: {$gt: 2 * 10}}},\n{$count: 'n'} // copied one by one",
        "{$match: {weight: {$gt: 20}}}\n{$count: 'n'}",
        "db.any.aggregate([{$match: {weight: {$gt: 2 * 10}, name: {$ne: 'pets'}}}, {$count: 'n'}])",
        "{aggregate: 'any', pipeline: [{$match: {weight: {$gt: 2 * 10}}}, {$count: 'n'}]};",
        "pipeline = [{'$match': {'weight': {'$gt': 20, '$ne': None}}}, {'$count': 'n'}]",
        "const least = 20;\nconst agg = [{$match: {weight: {$gt: least}}}, {$count: 'n'}];",
        "use shop\nconst db = db.getSiblingDB('shop');\n({n: db.any.countDocuments({weight: {$gt: {$numberLong: '20'}}})})",
        "async function main() { return {n: await db.pets.countDocuments({weight: {$gt: 20}})} }\nmain()",
    ];
    let expected = output(
        "[{$match: {weight: {$gt: 20}}}, {$count: 'n'}]",
        &["datasets/pets.json"],
    );
    for form in forms {
        assert_eq!(output(form, &["datasets/pets.json"]), expected, "{form}");
    }
    assert_eq!(
        aggrow(&["run", "-", "datasets/pets.json"], forms[0]).out,
        expected
    );
    assert_eq!(aggrow(&["run", "-", "-"], "").status, 2);
}

#[test]
fn an_input_is_one_collection_and_a_pipe_is_read_once() {
    let two = "db.a.findOne(); db.b.findOne()";
    assert!(error(two, &["datasets/pets.json"]).contains("no collection \"b\", only [a]"));
    let joined = "[db.scores.countDocuments(), db.pets.countDocuments()]";
    let flags = [
        "datasets/pets.json",
        "--collection",
        "scores=datasets/stores.jsonl",
    ];
    assert!(output(joined, &flags).ends_with("\n7\n"));
    let both = ["datasets/pets.json", "--db", "datasets"];
    assert!(error("db.scores.count()", &both).contains("could be the input"));
    assert_eq!(
        output(
            "db.scores.count()",
            &[&both[..], &["--from", "scores"]].concat()
        ),
        "7\n"
    );
    let files = ["datasets/pets.json", "datasets/scores.jsonl"];
    assert!(error(joined, &files).contains("the inputs are one collection"));
    let twice = aggrow(&["run", "db.c.findOne(); db.c.find()", "-"], "{\"a\": 1}");
    assert!(twice.errors.contains("can be read only once"), "{twice:?}");
}

#[test]
fn a_final_cursor_keeps_the_types_that_javascript_would_lose() {
    let answer = aggrow(
        &[
            "run",
            "const all = {}; db.c.find(all)",
            "-",
            "--format",
            "canonical",
        ],
        r#"{"b": 1.0, "2": 1}"#,
    );
    assert_eq!(
        answer.out,
        "{\"b\":{\"$numberDouble\":\"1.0\"},\"2\":{\"$numberInt\":\"1\"}}\n"
    );
}

#[test]
fn any_value_can_be_written_in_any_format() {
    let values = "print('first'); [1, 'a', {b: null}]";
    assert_eq!(output(values, &[]), "first\n1\n\"a\"\n{\"b\":null}\n");
    assert_eq!(
        output(values, &["--format", "shell"]),
        "first\n1\n'a'\n{ b: null }\n"
    );
    let array = run(values, &["--format", "json-array"]);
    assert_eq!(
        (&*array.out, &*array.errors),
        ("[\n1,\n\"a\",\n{\"b\":null}\n]\n", "first\n")
    );
    assert_eq!(output("0; [1, 2]", &["--format", "csv"]), "value\n1\n2\n");
    assert_eq!(
        output("0; [{b: 1, _id: 2}]", &["--format", "csv"]),
        "b,_id\n1,2\n"
    );
    assert_eq!(output("0; []", &["--format", "json-array"]), "[]\n");
    assert_eq!(
        output(
            "0; [{_id: 1, a_b: '<b>|*x*\\n[y](http://z)'}]",
            &["--format", "markdown"]
        ),
        "| \\_id | a_b |\n|--:|---|\n| 1 | \\<b\\>\\|\\*x\\*\\\\n\\[y\\](http\\://z) |\n"
    );
}

#[test]
fn a_variable_gets_its_value_from_the_command_line() {
    let flags = [
        "a=7",
        "b=Paris",
        "c=02134",
        "d='7'",
        "e=[1]",
        "f=NumberLong(1)",
    ]
    .map(|set| ["--set", set]);
    let answer = output("[a + 1, b, c, d, e, f._bsontype]", flags.as_flattened());
    assert_eq!(answer, "8\n\"Paris\"\n\"02134\"\n\"7\"\n[1]\n\"Long\"\n");
    assert_eq!(run("[a]", &["--set", "a=ObjectId('x')"]).status, 2);
}

#[test]
fn an_error_shows_its_place() {
    let scripts = [
        "const n = 1;\ndb.pets.find({_id: userId})",
        "const stages = [\n  {$limt: 1},\n];\ndb.pets.aggregate(stages)",
        "const n = 0;\ndb.pets.aggregate([{$set: {a: {$divide: ['$_id', n]}}}])",
        "const all = {};\ndb.pets.find(all).limt(db.pets.count())",
        "db.collection('pets')",
        "db.pets-old.find()",
        "test> db.pets.find()",
        "0;\ndb.pest.findOne()",
        "use shop\ndb.pets.find()",
        "0;\ndb.pets.updateOne({}, {})",
        "let a = 1;\nlet b = (a +;",
        "[{$match: {a: 1}} {$limit: 1}]",
        "[{$group: {_id: $type}}]",
        "'é'; require('fs')",
        "[1].forEach(async () => { throw new Error('lost') }); 1",
        "db.pets.find({_id: {$in: db.pets.find()}})",
    ];
    let errors = scripts.map(|script| error(script, DATASETS));
    insta::assert_snapshot!(errors.join("\n"));
}

#[test]
fn limits_stop_any_code() {
    let function = |body: &str| {
        format!(
            "[{{$documents: [{{a: {{$function: {{body: '{body}', args: [], lang: 'js'}}}}}}]}}]"
        )
    };
    let bodies = [
        (
            "for (;;) try { for (;;); } catch (e) {}",
            "--timeout=0.2",
            50,
        ),
        (
            "/(a+)+$/.test(\"a\".repeat(99) + \"b\")",
            "--timeout=0.2",
            50,
        ),
        (
            "var all = []; for (;;) try { all.push(new ArrayBuffer(1e7)) } catch (e) {}",
            "--memory-limit=1M",
            146,
        ),
        (
            "var a = [\"x\".repeat(1e4)]; for (var i = 0; i < 99; i++) a = [a, a]; a",
            "--memory-limit=1M",
            146,
        ),
        ("(function f() { return f() + 1 })()", "--timeout=600", 139),
    ];
    for (body, limit, code) in bodies {
        for script in [body.to_owned(), function(body)] {
            let message = error(&script, &[limit]);
            assert!(
                message.contains(&format!("(code {code})")),
                "{script}: {message}"
            );
        }
    }
    assert!(error("sleep(1e9)", &["--timeout=0.1"]).contains("(code 50)"));
}

#[test]
fn a_script_reaches_nothing_outside() {
    let names = "['std', 'os', 'process', 'require', 'fetch', 'load', 'scriptArgs'].filter(name => name in globalThis)";
    assert_eq!(output(names, &[]), "");
    error("await import('./Cargo.toml')", &[]);
}

#[test]
fn writes_last_for_the_run_and_change_no_input() {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), &[("shop/c.json", "{\"_id\": 1}")]);
    let [shop, out] =
        ["shop", "out"].map(|name| folder.path().join(name).to_str().unwrap().to_owned());
    let script = "db.c.insertOne({_id: 2}); db.c.aggregate([{$out: 'd'}]); db.c.drop(); [db.c.count(), db.d.count()]";
    assert_eq!(output(script, &["--db", &shop]), "0\n2\n");
    assert!(error("db.c.insertOne({_id: 1.0})", &["--db", &shop]).contains("(code 11000)"));
    assert_eq!(fs::read_dir(&shop).unwrap().count(), 1);
    assert_eq!(
        fs::read_to_string(folder.path().join("shop/c.json")).unwrap(),
        "{\"_id\": 1}"
    );

    assert_eq!(
        aggrow(&["explain", script, "--db", &shop, "--out-dir", &out], "").status,
        0
    );
    assert!(!Path::new(&out).exists());
    output(script, &["--db", &shop, "--out-dir", &out]);
    assert_eq!(
        output("db.d.find()", &["--db", &out]),
        "{\"_id\":1}\n{\"_id\":2}\n"
    );
    let again = "use('other'); db.e.insertOne({}); db.e.aggregate([{$out: 'd'}])";
    assert!(error(again, &["--db", &out, "--out-dir", &out]).contains("is an input"));

    let rivals = "db.c.aggregate([{$out: 'd'}]); use('other'); db.c.aggregate([{$out: 'd'}])";
    assert!(
        error(rivals, &["--db", &shop, "--out-dir", &out, "--strict"])
            .contains("holds a collection of shop")
    );

    let indexed = "db.c.createIndex({a: 1}); db.typo.findOne()";
    assert!(error(indexed, &["--db", &shop]).contains("no collection \"typo\""));
    assert_eq!(
        output(
            "use prod\ndb.c.count()",
            &["--db", &shop, "--database", "prod"]
        ),
        "1\n"
    );
}

#[test]
fn what_is_empty_or_lost_by_a_likely_slip_gets_a_warning() {
    let slips = [
        (
            "use shop\ndb.pets.createIndex({a: 1}); db.pets.count()",
            DATASETS,
            "--database shop",
        ),
        (
            "use shop\ndb.getCollectionNames()",
            DATASETS,
            "--database shop",
        ),
        (
            "db.old.drop(); db.pest.count()",
            DATASETS,
            "no collection \"pest\"",
        ),
        (
            "0; db.pets.aggregate([{$out: 'copy'}])",
            DATASETS,
            "without --out-dir",
        ),
        (
            "db.createCollection('c'); db.c.count()",
            &["datasets/pets.json"],
            "has not read its input",
        ),
        (
            "const id = 2; [id]",
            &["--set", "id=1"],
            "defines id itself",
        ),
    ];
    for (script, flags, warning) in slips {
        let outcome = run(script, flags);
        assert!(
            outcome.status == 0 && outcome.errors.contains(warning),
            "{script}: {outcome:?}"
        );
    }
}

#[test]
fn a_script_moves_among_the_databases_of_a_dump() {
    let folder = tempfile::tempdir().unwrap();
    let metadata = "{\"indexes\": []}";
    let files = [
        ("a/c.json", "{\"in\": \"a\"}"),
        ("a/c.metadata.json", metadata),
        ("b/c.json", "{\"in\": \"b\"}"),
        ("b/c.metadata.json", metadata),
        ("b/d.json", "{}"),
    ];
    write(folder.path(), &files);
    let flags = ["--db", folder.path().to_str().unwrap()];
    let each = "db.getMongo().getDBNames().map(name => db.getSiblingDB(name).c.findOne().in)";
    assert_eq!(output(each, &flags), "\"a\"\n\"b\"\n");
    assert_eq!(output("db.d.count(); db.c.findOne().in", &flags), "\"b\"\n");
    assert!(error("db.c.findOne()", &flags).contains("databases [a, b]"));
}

#[test]
fn explain_and_compare_take_the_last_query() {
    let script = "const first = db.pets.find().sort({name: 1}).limit(1 + 1); print(db.scores.count()); first";
    let explained = aggrow(&["explain", script, "--db", "datasets"], "");
    assert!(
        explained.out.starts_with("Plan:") && explained.out.contains("TopK k=2"),
        "{explained:?}"
    );

    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), &[("answer.json", "{\"_id\": 2}")]);
    let answer = folder.path().join("answer.json");
    let compare = |least: &str| {
        let script = format!(
            "db.c.insertMany([{{_id: 1}}, {{_id: 2}}]); db.c.find({{_id: {{$gt: {least}}}}}).toArray()"
        );
        aggrow(
            &["compare", &script, "--expected", answer.to_str().unwrap()],
            "",
        )
        .status
    };
    assert_eq!([compare("1"), compare("0")], [0, 1]);
}
