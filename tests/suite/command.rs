//! The `aggrow` command, as a user meets it.

use std::fs;
use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};

use crate::harness::repository;

pub fn spawn(arguments: &[&str]) -> Child {
    let mut command = Command::new(env!("CARGO_BIN_EXE_aggrow"));
    command
        .args(arguments)
        .current_dir(repository(""))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command.spawn().unwrap()
}

/// How a run of the command ended.
#[derive(Debug, PartialEq)]
pub struct Outcome {
    pub status: i32,
    pub out: String,
    pub errors: String,
}

pub fn aggrow(arguments: &[&str], stdin: &str) -> Outcome {
    let mut child = spawn(arguments);
    child
        .stdin
        .take()
        .unwrap()
        .write_all(stdin.as_bytes())
        .unwrap();
    let output = child.wait_with_output().unwrap();
    Outcome {
        status: output.status.code().unwrap(),
        out: String::from_utf8(output.stdout).unwrap(),
        errors: String::from_utf8(output.stderr).unwrap(),
    }
}

#[test]
fn the_example_pipelines_run() {
    for entry in fs::read_dir(repository("datasets/pipelines")).unwrap() {
        let path = entry.unwrap().path();
        let Outcome {
            status,
            out,
            errors,
        } = aggrow(&["run", path.to_str().unwrap(), "--db", "datasets"], "");
        assert_eq!((status, errors.as_str()), (0, ""));
        insta::assert_snapshot!(path.file_stem().unwrap().to_str().unwrap(), out);
    }
}

#[test]
fn a_pipeline_is_taken_in_each_of_its_forms() {
    let forms = [
        r#"[{"$match": {"$expr": {"$gt": ["$a", "$$least"]}}}]"#,
        "{$match: {$expr: {$gt: ['$a', '$$least']}}}",
        "// pasted\ndb.getCollection('any').aggregate([{$match: {$expr: {$gt: ['$a', '$$least',]}}} /* ! */], {}).pretty();",
        "{aggregate: 'any', pipeline: [{$match: {$expr: {$gt: ['$a', '$$least']}}}], cursor: {}}",
    ];
    for form in forms {
        let outcome = aggrow(
            &["run", form, "-", "--let", "{least: 1}"],
            "{\"a\": 1}\n{\"a\": 2}",
        );
        assert_eq!(
            outcome,
            Outcome {
                status: 0,
                out: "{\"a\":2}\n".to_owned(),
                errors: String::new()
            },
            "{form}"
        );
    }
}

#[test]
fn errors_point_at_their_place() {
    let pipelines = [
        "[{$sort: {score: -1}},\n {$limt: 3}]",
        "[{$group: {_id: '$game', low: {$bottomN: {n: 2, sortby: {score: 1}, output: '$player'}}}}]",
        "[{$match: {score: {$gt 5}}}]",
        "[{$set: {half: {$divide: ['$score', '$player']}}}]",
        "[{$indexStats: {}}]",
    ];
    let errors = pipelines.map(|pipeline| {
        let Outcome { status, errors, .. } =
            aggrow(&["run", pipeline, "datasets/scores.jsonl"], "");
        assert_eq!(status, 1);
        errors
    });
    insta::assert_snapshot!(errors.join("\n"));
}

#[test]
fn exit_statuses_tell_a_fault_from_a_wrong_call() {
    let Outcome { status, errors, .. } = aggrow(
        &[
            "run",
            "[{$limit: 0}]",
            "datasets/pets.json",
            "--error-format",
            "json",
        ],
        "",
    );
    assert_eq!(
        (
            status,
            serde_json::from_str::<serde_json::Value>(&errors).unwrap()["code"].as_i64()
        ),
        (1, Some(15958))
    );
    let Outcome {
        status,
        out,
        errors,
    } = aggrow(&["run", "[]", "-"], "{\"a\": 1}\n{\"a\": }");
    assert_eq!((status, out.as_str()), (1, "{\"a\":1}\n"));
    assert!(
        errors.contains("standard input, line 2, column 7"),
        "{errors}"
    );
    assert_eq!(aggrow(&["run", "[]", "absent.json"], "").status, 1);
    assert_eq!(
        aggrow(&["run", "[]", "datasets/pets.json", "--threads", "0"], "").status,
        2
    );
}

#[test]
fn bottom_n_without_output_is_an_extension() {
    let pipeline = "[{$group: {_id: 0, r: {$bottomN: {n: 1, sortBy: {a: 1}}}}}]";
    assert_eq!(
        aggrow(&["run", pipeline, "-"], "{\"a\":2}{\"a\":1}").out,
        "{\"_id\":0,\"r\":[{\"a\":2}]}\n"
    );
    assert!(
        aggrow(&["run", pipeline, "--strict"], "")
            .errors
            .contains("5788004")
    );
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let mut child = spawn(&[&["run", "[]"], &["datasets/movies.jsonl"; 40][..]].concat());
    child
        .stdout
        .take()
        .unwrap()
        .read_exact(&mut [0; 10])
        .unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!(
        (output.status.code(), &output.stderr[..]),
        (Some(0), &b""[..])
    );
}

#[test]
fn an_output_file_is_replaced_whole_or_not_at_all() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("out.bson");
    let path = file.to_str().unwrap();
    assert_eq!(
        aggrow(&["run", "[]", "-", "-o", path], "{\"a\": 1}").status,
        0
    );
    assert_eq!(
        aggrow(&["run", "[]", "-", "-o", path], "{\"a\": 2} oops").status,
        1
    );
    assert_eq!(
        aggrow(&["run", "[{$unset: 'a'}]", path, "-o", path], "").status,
        2
    );
    assert_eq!(fs::read(&file).unwrap(), b"\x0c\0\0\0\x10a\0\x01\0\0\0\0");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
fn out_writes_only_inside_its_folder_and_never_an_input() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path().to_str().unwrap();
    let code = |arguments: &[&str]| {
        aggrow(arguments, "")
            .errors
            .split("(code ")
            .nth(1)
            .map(|rest| rest[..2].to_owned())
    };
    let make = "db.aggregate([{$documents: [{a: Timestamp(0, 0)}]}, {$out: 'x/../../y'}])";
    assert_eq!(code(&["run", make]).as_deref(), Some("72"));
    assert_eq!(
        aggrow(&["run", make, "--out-dir", folder], ""),
        Outcome {
            status: 0,
            out: String::new(),
            errors: String::new()
        }
    );
    let written = scratch.path().join("x%2F..%2F..%2Fy.bson");
    let before = fs::read(&written).unwrap();

    let read = "db['x/../../y'].aggregate([{$project: {_id: {$type: '$_id'}, a: {$gt: [{$tsSecond: '$a'}, 0]}}}])";
    assert_eq!(
        aggrow(&["run", read, "--db", folder], "").out,
        "{\"_id\":\"objectId\",\"a\":true}\n"
    );
    assert_eq!(
        code(&["run", make, "--db", folder, "--out-dir", folder]).as_deref(),
        Some("72")
    );
    let failing = "db.aggregate([{$documents: [{_id: 1}, {_id: 1}]}, {$out: 'x/../../y'}])";
    assert_eq!(aggrow(&["run", failing, "--out-dir", folder], "").status, 1);
    assert_eq!(
        (
            fs::read(&written).unwrap(),
            fs::read_dir(folder).unwrap().count()
        ),
        (before, 1)
    );
}

#[test]
fn a_text_index_can_be_given_with_weights() {
    let search =
        "[{$match: {$text: {$search: 'cats'}}}, {$project: {score: {$meta: 'textScore'}}}]";
    let documents = r#"{"title": "A cat"} {"body": "A cat"} {"other": "A cat"}"#;
    let Outcome { out, .. } = aggrow(
        &[
            "run",
            search,
            "-",
            "--text-index",
            "title:5",
            "--text-index",
            "body",
        ],
        documents,
    );
    assert_eq!(out, "{\"score\":5.0}\n{\"score\":1.0}\n");
}

#[test]
fn a_pipe_is_not_read_twice() {
    let Outcome { status, errors, .. } =
        aggrow(&["run", "db.c.aggregate([{$unionWith: 'c'}])", "-"], "");
    assert!(status == 1 && errors.contains("only once"), "{errors}");
}

#[cfg(unix)]
#[test]
fn a_file_that_cannot_grow_is_an_error_and_keeps_what_it_had() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("out.bson");
    let limited = r#"ulimit -f 8; exec "$@""#;
    fs::write(&file, "before").unwrap();
    for (flags, named) in [
        (&[][..], "out.bson"),
        (&["--memory-limit", "0"], "a temporary file"),
    ] {
        let mut command = Command::new("sh");
        command
            .args([
                "-c",
                limited,
                "sh",
                env!("CARGO_BIN_EXE_aggrow"),
                "run",
                "[{$sort: {year: 1}}]",
            ])
            .args(flags);
        let output = command
            .arg(repository("datasets/movies.jsonl"))
            .arg("-o")
            .arg(&file)
            .output()
            .unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert!(String::from_utf8(output.stderr).unwrap().contains(named));
        assert_eq!(fs::read_to_string(&file).unwrap(), "before");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_killed_run_leaves_no_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().to_str().unwrap();
    let out = folder.path().join("out.bson");
    let sort = [
        "run",
        "[{$sort: {a: 1}}]",
        "-",
        "--batch-size",
        "64",
        "--memory-limit",
        "0",
    ];
    let mut child = spawn(
        &[
            &sort[..],
            &["--temp-dir", path, "-o", out.to_str().unwrap()],
        ]
        .concat(),
    );
    // A pipe holds less than this, so most of it has been read and spilled once it is written.
    child
        .stdin
        .as_mut()
        .unwrap()
        .write_all("{\"a\": 1}\n".repeat(40_000).as_bytes())
        .unwrap();
    let open = fs::read_dir(format!("/proc/{}/fd", child.id()))
        .unwrap()
        .flatten();
    let in_folder = open
        .filter(|entry| fs::read_link(entry.path()).is_ok_and(|file| file.starts_with(path)))
        .count();
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(in_folder >= 2);
    assert_eq!(fs::read_dir(path).unwrap().count(), 0);
}

#[test]
fn an_output_file_does_not_empty_the_one_that_out_wrote() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().to_str().unwrap();
    let file = folder.path().join("z.bson");
    let arguments = [
        "run",
        "[{$out: 'z'}]",
        "-",
        "--out-dir",
        path,
        "-o",
        file.to_str().unwrap(),
    ];
    assert_eq!(aggrow(&arguments, r#"{"_id": 1}"#).status, 0);
    assert_eq!(fs::read(file).unwrap().len(), 14);
}
