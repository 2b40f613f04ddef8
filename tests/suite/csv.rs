//! CSV and TSV as people save them.

mod layout;
mod types;
mod writing;

use aggrow_value::Arena;

use crate::command::{Outcome, aggrow};
use crate::harness::{assert_same, catalog_of, engines, run};
use crate::inputs::parse;

const SUM: &str = "[{$group: {_id: null, s: {$sum: '$v'}}}]";

/// The file gives those documents under every engine.
#[track_caller]
fn gives(table: &str, expected: &str) {
    let arena = Arena::new();
    let folder = tempfile::tempdir().unwrap();
    let catalog = catalog_of(folder.path(), "a.csv", table.as_bytes());
    for engine in engines() {
        let documents = run(&engine, "[]", &catalog, &arena);
        let documents = documents.unwrap_or_else(|error| panic!("{table}: {error}"));
        assert_same(&documents, parse(expected, &arena), table);
    }
}

fn piped(table: &str, pipeline: &str, flags: &[&str]) -> Outcome {
    let arguments = [&["run", pipeline, "-", "--input-format", "csv"], flags].concat();
    aggrow(&arguments, table)
}

/// The pipeline fails with those words, and with the flags it gives that JSON.
#[track_caller]
fn needs(table: &str, pipeline: &str, words: &str, flags: &[&str], expected: &str) {
    let Outcome {
        status,
        out,
        errors,
    } = piped(table, pipeline, &[]);
    assert_eq!((status, &*out), (1, ""), "{table}");
    assert!(
        errors.contains(words) && errors.contains(flags[0]),
        "{table}: {errors}"
    );
    let Outcome { out, errors, .. } = piped(table, pipeline, flags);
    assert_eq!(out.replace('\n', ""), expected, "{table}: {errors}");
}
