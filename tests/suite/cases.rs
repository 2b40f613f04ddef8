//! Runs the files in `tests/cases`, whose answers are MongoDB's. `tests/cases/README.md` describes them.

use std::fs;
use std::path::{Path, PathBuf};

use aggrow::{Catalog, Format, Pipeline};
use aggrow_value::text::{self, JsonMode};
use aggrow_value::{Arena, Value};

use crate::cluster::{layout, run_as_job};
use crate::harness::{engine, engines, repository, run, same, to_bson, to_json};

pub fn case_files() -> Vec<PathBuf> {
    let paths = fs::read_dir(repository("tests/cases"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    paths
        .filter(|path| path.extension().is_some_and(|ending| ending == "txt"))
        .collect()
}

/// Each directive with its line number, its keyword, and the rest of it with its indented lines.
fn directives(text: &str) -> Vec<(usize, &str, String)> {
    let mut directives: Vec<(usize, &str, String)> = Vec::new();
    for (number, line) in (1..)
        .zip(text.lines())
        .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
    {
        match line.split_once(' ').unwrap_or((line, "")) {
            ("", rest) => directives.last_mut().unwrap().2.extend(["\n", rest]),
            (keyword, rest) => directives.push((number, keyword, rest.to_owned())),
        }
    }
    directives
}

/// Writes a collection as BSON in one database and as JSON in another. A document without `_id` gets its index.
fn write_collection(databases: &[PathBuf; 2], name: &str, documents: &str) {
    let arena = Arena::new();
    let documents = (0..)
        .zip(text::parse(documents, &arena).unwrap().as_array().unwrap())
        .map(|(index, document)| {
            let id = if document.get("_id").is_missing() {
                Value::Int(index)
            } else {
                Value::Missing
            };
            Value::object(
                &arena,
                [("_id", id)]
                    .into_iter()
                    .chain(document.as_object().unwrap().iter().copied()),
            )
        });
    let documents: Vec<_> = documents.collect();
    fs::write(
        databases[0].join(format!("{name}.bson")),
        to_bson(&documents),
    )
    .unwrap();
    fs::write(
        databases[1].join(format!("{name}.json")),
        to_json(&documents, JsonMode::Canonical),
    )
    .unwrap();
}

/// What differs from the recorded answer, under any settings.
fn difference(
    databases: &[PathBuf; 2],
    pipeline: &str,
    keyword: &str,
    answer: &str,
) -> Option<String> {
    let arena = Arena::new();
    let any_order = keyword == "unordered";
    let pipeline = if pipeline.starts_with('[') {
        format!("db.c.aggregate({pipeline})")
    } else {
        pipeline.to_owned()
    };
    let sorted = |documents: &mut [Value<'_>]| {
        documents.sort_by_cached_key(|document| any_order.then(|| document.to_string()))
    };
    let ways = engines()
        .into_iter()
        .map(|engine| (engine, false))
        .chain([(engine(1, 2), true)]);
    ways.zip(databases.iter().cycle())
        .find_map(|((engine, is_job), database)| {
            let mut catalog = Catalog::new();
            catalog.set_database(database).unwrap();
            let engine = engine.strict(true);
            let output = tempfile::tempdir().unwrap();
            catalog.set_output_folder(output.path());
            let mut results = match is_job {
                true => run_as_job(&engine, &pipeline, &catalog, layout(2, 150), &arena)
                    .map(|(documents, _)| documents),
                false => run(&engine, &pipeline, &catalog, &arena),
            };
            if keyword == "stores" && results.as_ref().is_ok_and(Vec::is_empty) {
                catalog = Catalog::new();
                catalog.set_database(output.path()).unwrap();
                results = run(&engine, "db.t.aggregate([])", &catalog, &arena);
            }
            match (results, answer.strip_prefix("error ")) {
                (Err(error), Some(code)) if error.code().to_string() == code => None,
                (Err(error), _) => Some(format!("{error}\nunder {engine:?}, as a job: {is_job}")),
                (Ok(documents), Some(_)) => Some(format!(
                    "{}\nunder {engine:?}, as a job: {is_job}",
                    Value::Array(&documents)
                )),
                (Ok(mut documents), None) => {
                    let mut expected = text::parse(answer, &arena)
                        .unwrap()
                        .as_array()
                        .unwrap()
                        .to_vec();
                    sorted(&mut expected);
                    sorted(&mut documents);
                    let actual = Value::Array(&documents);
                    (!same(actual, Value::Array(&expected)))
                        .then(|| format!("{actual}\nunder {engine:?}, as a job: {is_job}"))
                }
            }
        })
}

fn failures(path: &Path) -> Vec<String> {
    let scratch = tempfile::tempdir().unwrap();
    let databases = ["bson", "json"].map(|name| scratch.path().join(name));
    for folder in databases.iter() {
        fs::create_dir(folder).unwrap();
    }
    let text = fs::read_to_string(path).unwrap();
    let mut failures = Vec::new();
    let mut directives = directives(&text).into_iter();
    while let Some((line, keyword, rest)) = directives.next() {
        let place = format!("{}:{line}", path.display());
        let (name, named) = rest.split_once([' ', '\n']).unwrap_or_default();
        match keyword {
            "documents" => write_collection(&databases, "c", &rest),
            "collection" => write_collection(&databases, name, named),
            "metadata" => databases
                .iter()
                .for_each(|to| fs::write(to.join(format!("{name}.metadata.json")), named).unwrap()),
            "run" | "unordered" | "stores" => {
                let Some((_, "=>", answer)) = directives.next() else {
                    panic!("{place}: no answer is recorded")
                };
                let got = difference(&databases, rest.trim(), keyword, answer.trim());
                failures.extend(
                    got.map(|got| format!("{place}: {rest}\nMongoDB: {answer}\n aggrow: {got}\n")),
                );
            }
            other => panic!("{place}: unknown directive {other}"),
        }
    }
    failures
}

/// Text keeps only the last of a repeated key, so these cannot be in the case files. The answers are mongod's.
#[test]
fn a_command_in_bson_may_repeat_a_key() {
    let arena = Arena::new();
    let answer = |stage: &str| {
        let command = format!("{{pipeline: [{{$documents: [{{x: 3}}]}}, {stage}]}}");
        let pipeline = Pipeline::from_bson(&to_bson(&[text::parse(&command, &arena).unwrap()]));
        let query = engine(1, 8)
            .prepare(&pipeline, &Catalog::new())
            .map_err(|error| error.code())?;
        let mut json = Vec::new();
        query.run().unwrap().write(Format::Json, &mut json).unwrap();
        Ok(String::from_utf8(json).unwrap())
    };
    assert_eq!(
        answer("{$lookup: {from: 'f', as: 'j', as: 'k', pipeline: []}}"),
        Err(40413)
    );
    assert_eq!(
        answer("{$setWindowFields: {output: {r: {$sum: 1, $sum: 2}}}}"),
        Err(9)
    );
    let buckets = answer(
        "{$bucketAuto: {groupBy: '$x', buckets: 1, output: {n: {$sum: 1}, n: {$max: '$x'}}}}",
    );
    assert_eq!(
        buckets.unwrap(),
        "{\"_id\":{\"min\":3,\"max\":3},\"n\":1,\"n\":3}\n"
    );
}

#[test]
fn answers_are_mongodbs() {
    let files = case_files();
    assert!(!files.is_empty());
    let failures: Vec<String> = files.iter().flat_map(|path| failures(path)).collect();
    assert!(
        failures.is_empty(),
        "{} cases differ:\n\n{}",
        failures.len(),
        failures.join("\n")
    );
}
