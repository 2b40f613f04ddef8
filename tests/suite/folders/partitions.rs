//! The fields that `key=value` folders give.

use aggrow_value::Arena;

use super::{Folder, encoded, fails, gives};
use crate::harness::{assert_same, engine, run};
use crate::inputs::parse;

/// A key, its folders' values, and what they are read as.
const PARTITIONS: &str = "
    month     01 09 11                          => 1, 9, 11
    day       001 365                           => 1, 365
    k         -5 0 __HIVE_DEFAULT_PARTITION__   => -5, 0, null
    k         1 5000000000                      => Long(1), Long(5000000000)
    k         1 99999999999999999999            => '1', '99999999999999999999'
    k         02134 50667                       => '02134', '50667'
    storeId   07 12                             => '07', '12'
    holiday_n 001 012                           => '001', '012'
    eventHour 00 9                              => 0, 9
    area_code 01 11                             => '01', '11'
    k         1 A%20B NULL a+b                  => '1', 'A B', null, 'a+b'
    k         +1 2                              => '+1', '2'
    k         12e3 5                            => '12e3', '5'
    k         1.0E10 1.5 2 nan                  => 1e10, 1.5, 2.0, null
    k         1.10 1.11 1.20                    => '1.10', '1.11', '1.20'
    k         1.10 1.9                          => '1.10', '1.9'
    k         False None true                   => false, null, true
    k         None null                         => 'None', 'null'
    k         2024-01-05 2024-01-05%2010%3A00   => ISODate('2024-01-05'), ISODate('2024-01-05T10:00:00Z')
    k         2024-01-05 2024-13-01             => '2024-01-05', '2024-13-01'";

#[test]
fn a_partition_key_has_one_type() {
    for line in PARTITIONS.trim().lines() {
        let (written, expected) = line.split_once("=>").unwrap();
        let mut words = written.split_whitespace();
        let key = words.next().unwrap();
        let folder = Folder::of(&[]);
        let files: Vec<String> = words.map(|text| format!("t/{key}={text}/0.json")).collect();
        for file in files.iter() {
            folder.write(file, b"{}");
        }
        let expanded: Vec<&str> = files.iter().map(String::as_str).collect();
        for paths in [&["t"][..], &["t/*/*.json"], &expanded] {
            gives(
                folder.inputs(paths),
                &format!("[{{$group: {{_id: 0, all: {{$push: '${key}'}}}}}}]"),
                &format!("[{{_id: 0, all: [{expected}]}}]"),
            );
        }
    }
}

#[test]
fn a_typed_key_is_not_compared_with_text_unseen() {
    let folder = Folder::of(&[
        ("t/month=01/0.parquet", "{n: 1}"),
        ("own/month=01/0.parquet", "{month: '01'}"),
    ]);
    let by_text = "[{$match: {month: '01'}}]";
    fails(folder.inputs(&["t"]), by_text, "compares it with text");
    gives(folder.inputs(&["own"]), by_text, "[{month: '01'}]");
}

#[test]
fn a_documents_own_field_wins_over_its_folder() {
    for ending in ["json", "bson", "parquet"] {
        let name = |folders: &str| format!("t/{folders}/0.{ending}");
        let folder = Folder::of(&[
            (&name("y=1/m=a"), "{n: 1} {n: 2}"),
            (&name("y=2/m=a"), "{y: 1, n: 3} {n: 4} {y: null, n: 5}"),
            (&name("y=3/m=b"), "{y: '3', n: 6}"),
        ]);
        let check = |pipeline, expected| gives(folder.inputs(&["t"]), pipeline, expected);
        check(
            "[{$skip: 1}]",
            "[{n: 2, y: 1, m: 'a'}, {y: 1, n: 3, m: 'a'}, {n: 4, y: 2, m: 'a'}, {y: null, n: 5, m: 'a'},
              {y: '3', n: 6, m: 'b'}]",
        );
        for (filter, numbers) in [
            ("{y: 1}", "1, 2, 3"),
            ("{y: 2}", "4"),
            ("{y: {$type: 'string'}}", "6"),
            ("{y: null}", "5"),
            ("{y: {$gte: 2}, m: 'a'}", "4"),
            ("{y: {$lt: 2}, n: {$gt: 1}}", "2, 3"),
        ] {
            gives(
                folder.inputs(&["t"]),
                &format!("[{{$match: {filter}}}, {{$group: {{_id: 0, n: {{$push: '$n'}}}}}}]"),
                &format!("[{{_id: 0, n: [{numbers}]}}]"),
            );
        }
        let by_text = "[{$match: {y: '3'}}]";
        fails(folder.inputs(&["t"]), by_text, "compares it with text");
        gives(
            folder.inputs(&["t/y=3"]),
            by_text,
            "[{y: '3', n: 6, m: 'b'}]",
        );
        check(
            "[{$sort: {y: -1}}, {$limit: 2}]",
            "[{y: '3', n: 6, m: 'b'}, {n: 4, y: 2, m: 'a'}]",
        );
    }
}

#[test]
fn the_extremes_of_parquet_count_a_folders_key() {
    let folder = Folder::of(&[
        ("t/y=9/0.parquet", "{n: 1, y: 2} {n: 2} {n: 3, y: 4}"),
        ("t/y=1/0.parquet", "{n: 4} {n: 5} {n: 6}"),
    ]);
    let pipeline = "[{$group: {_id: 0, y: {$max: '$y'}, n: {$max: '$n'}, rows: {$sum: 1}}}]";
    gives(
        folder.inputs(&["t"]),
        pipeline,
        "[{_id: 0, y: 9, n: 6, rows: 6}]",
    );
}

#[test]
fn the_parquet_of_another_partition_is_not_decoded() {
    let folder = Folder::of(&[("t/y=1/0.parquet", "{n: 1}")]);
    let mut damaged = encoded("0.parquet", "{n: 2}");
    damaged[4..20].fill(0xFF);
    folder.write("t/y=2/0.parquet", &damaged);
    fails(folder.inputs(&["t"]), "[]", "y=2");
    let arena = Arena::new();
    let catalog = folder.inputs(&["t"]).unwrap();
    let found = run(&engine(2, 64), "[{$match: {y: 1}}]", &catalog, &arena).unwrap();
    assert_same(&found, parse("[{n: 1, y: 1}]", &arena), "the first");
}

#[test]
fn a_text_key_is_not_taken_for_a_quantity_unseen() {
    let folder = Folder::of(&[
        ("t/zip=02134/0.parquet", "{n: 1}"),
        ("t/zip=50667/0.json", "{n: 2}"),
    ]);
    for stage in [
        "{$match: {zip: 50667}}",
        "{$match: {zip: {$gt: ISODate('2024-01-05')}}}",
        "{$group: {_id: 0, sum: {$sum: '$zip'}}}",
    ] {
        fails(
            folder.inputs(&["t"]),
            &format!("[{stage}]"),
            "sums that text",
        );
    }
    let as_text = "[{$match: {zip: '50667'}}]";
    gives(folder.inputs(&["t"]), as_text, "[{n: 2, zip: '50667'}]");
    let converted = "[{$set: {zip: {$toInt: '$zip'}}}, {$match: {zip: 50667}}]";
    gives(folder.inputs(&["t"]), converted, "[{n: 2, zip: 50667}]");
}

#[test]
fn a_key_with_one_value_outlives_the_shell() {
    let files = ["run=7/t/y=1/m=1/a.json", "run=7/t/y=1/m=2/a.json"];
    let folder = Folder::of(&files.map(|file| (file, "{}")));
    for paths in [
        &["run=7/t"][..],
        &["run=7/t/y=1"],
        &["run=7/t/y=1/*"],
        &files,
    ] {
        gives(folder.inputs(paths), "[]", "[{y: 1, m: 1}, {y: 1, m: 2}]");
    }
    gives(folder.inputs(&files[..1]), "[]", "[{y: 1, m: 1}]");
}
