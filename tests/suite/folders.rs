//! Folders, globs, partitions and the names of collections.

use std::fs;
use std::path::PathBuf;

use aggrow::{Catalog, Format, Pipeline, internal};
use aggrow_value::Arena;
use tempfile::TempDir;

use crate::cluster::{layout, run_as_job};
use crate::command::aggrow;
use crate::harness::{assert_same, catalog_of, converted, engine, engines, gzip, run, to_bson};
use crate::inputs::parse;

const NAMESPACE_NOT_FOUND: i32 = 26;

/// A temporary folder of files.
struct Folder(TempDir);

impl Folder {
    /// Each text is written in the format that its name's ending says.
    fn of(files: &[(&str, &str)]) -> Folder {
        let folder = Folder(tempfile::tempdir().unwrap());
        for (name, text) in files {
            folder.write(name, &encoded(name, text));
        }
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: &[u8]) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    #[cfg(unix)]
    fn link(&self, name: &str, target: &str) {
        std::os::unix::fs::symlink(target, self.path(name)).unwrap();
    }

    fn inputs(&self, paths: &[&str]) -> aggrow::Result<Catalog> {
        let mut catalog = Catalog::new();
        for path in paths {
            catalog.add_input(self.path(path))?;
        }
        Ok(catalog)
    }

    fn database(&self, path: &str) -> aggrow::Result<Catalog> {
        let mut catalog = Catalog::new();
        catalog.set_database(self.path(path))?;
        Ok(catalog)
    }
}

fn encoded(name: &str, text: &str) -> Vec<u8> {
    let as_format = |format| {
        let scratch = tempfile::tempdir().unwrap();
        let catalog = catalog_of(scratch.path(), "in.json", text.as_bytes());
        converted(&engine(1, 64), &catalog, format)
    };
    match name.rsplit_once('.') {
        Some((inner, "gz")) => gzip(&encoded(inner, text)),
        Some((_, "bson")) => as_format(Format::Bson),
        Some((_, "parquet")) => as_format(Format::Parquet),
        _ => text.into(),
    }
}

/// Under every setting, and as a job.
#[track_caller]
fn gives(catalog: aggrow::Result<Catalog>, pipeline: &str, expected: &str) {
    let arena = Arena::new();
    let catalog = catalog.unwrap();
    let expected = parse(expected, &arena);
    for engine in engines() {
        let found = run(&engine, pipeline, &catalog, &arena).unwrap();
        assert_same(&found, expected, pipeline);
    }
    let job = run_as_job(&engine(1, 64), pipeline, &catalog, layout(2, 150), &arena);
    assert_same(&job.unwrap().0, expected, pipeline);
}

#[track_caller]
fn fails(catalog: aggrow::Result<Catalog>, pipeline: &str, words: &str) -> i32 {
    let arena = Arena::new();
    let error = catalog
        .and_then(|catalog| run(&engine(2, 64), pipeline, &catalog, &arena))
        .unwrap_err();
    assert!(error.message().contains(words), "{pipeline}: {error}");
    error.code()
}

fn metadata(name: &str) -> String {
    format!(r#"{{"indexes": [], "collectionName": "{name}", "type": "collection"}}"#)
}

#[test]
fn every_file_is_read_by_its_content() {
    let folder = Folder::of(&[
        ("p/_2024.json", "{n: 1}"),
        ("p/a.csv", "n,o\n2,\n"),
        ("p/a.csv.1", "n,o\n3,\n"),
        ("p/app.log-20240105.gz", "{n: 4}"),
        ("p/b.txt", "n,o\n5,6\n7,8\n"),
        ("p/deep/part-00003", "{n: 6}"),
        ("p/empty", ""),
        ("p/license_plates.txt", "{n: 7}"),
        ("p/photos.metadata.json", "{n: 8}"),
        ("p/prelude.json", "{n: 9}"),
    ]);
    folder.write("p/000000_0", &encoded("a.parquet", "{n: 0}"));
    let all = "[{$group: {_id: 0, n: {$push: '$n'}}}]";
    for path in ["p", "p/", "p/*", "p/**", "p/**/*", "[p]"] {
        let expected = "[{_id: 0, n: [0, 1, 2, 3, 4, 5, 7, 6, 7, 8, 9]}]";
        gives(folder.inputs(&[path]), all, expected);
    }
    gives(folder.inputs(&["p/*/"]), all, "[{_id: 0, n: [6]}]");
}

#[test]
fn known_files_without_data_are_left_out_unless_asked_for() {
    let folder = Folder::of(&[("p/a.json", "{n: 1}")]);
    let others = "_SUCCESS _metadata _common_metadata _committed_7 .a.json.crc a.json.md5 SHA256SUMS README readme.txt \
        LICENSE-MIT licence.txt notes.md a.json~ #a.json# a.json.bak ~$a.csv Thumbs.db d_$folder$ \
        _temporary/0/a.json .git/a.json __MACOSX/a.json";
    for name in others.split_whitespace() {
        folder.write(&format!("p/{name}"), b"{n: 2}");
    }
    for path in ["p", "p/*", "p/**/*.json", "p/a*"] {
        gives(folder.inputs(&[path]), "[]", "[{n: 1}]");
    }
    let names = folder.database("p").unwrap().collection_names().unwrap();
    assert_eq!(names, ["a"]);
    for path in ["p/a.json~", "p/*.bak", "p/.*/*", "p/_temporary/*/*.json"] {
        gives(folder.inputs(&[path]), "[]", "[{n: 2}]");
    }
    let expanded = ["p/README", "p/_SUCCESS", "p/a.json"];
    gives(folder.inputs(&expanded), "[]", "[{n: 1}]");
    for leftover in ["p/a.json~", "p/_temporary"] {
        fails(folder.inputs(&["p/a.json", leftover]), "[]", leftover);
    }
}

#[test]
fn any_other_file_is_an_error_that_names_it() {
    let strays = [
        ("report.pdf", "%PDF-1.4\n1 0 obj\n<< >>\n"),
        ("logo.png", "PNG\r\n\u{1a}\n\0\0\0\rIHDR"),
        (
            "notes.txt",
            "From Ann, on Monday\nDo not edit, please\nThanks, Bo\n",
        ),
        ("load.py", "import os, sys\nimport csv, json\n"),
        ("b.json.part", "{n: 2}"),
        ("_old/a.json", "{n: 2}"),
    ];
    for data in [
        ("p/a.json", "{n: 1}"),
        ("p/a.csv", "n,o\n1,2\n"),
        ("p/a.0", "{n: 1}"),
    ] {
        for (name, content) in strays {
            let folder = Folder::of(&[data, (&format!("p/{name}"), content)]);
            let entry = name.split('/').next().unwrap();
            fails(folder.inputs(&["p"]), "[]", entry);
            fails(folder.inputs(&["p/*"]), "[]", entry);
            gives(folder.inputs(&["p/a.*"]), "[{$count: 'n'}]", "[{n: 1}]");
        }
    }
}

#[cfg(unix)]
#[test]
fn links_never_multiply_documents() {
    let folder = Folder::of(&[
        ("p/k=1/a.json", "{n: 1}"),
        ("elsewhere/b.json", "{n: 2}"),
        ("unrelated.json", "{n: 3}"),
    ]);
    for (name, target) in [
        ("p/current", "."),
        ("p/up", ".."),
        ("p/first", "k=1"),
        ("p/a-latest.json", "k=1/a.json"),
        ("p/more", "../elsewhere"),
        ("p/more-again", "../elsewhere"),
        ("elsewhere/back", "../p"),
    ] {
        folder.link(name, target);
    }
    fs::hard_link(folder.path("p/k=1/a.json"), folder.path("p/hard.json")).unwrap();
    for path in ["p", "p/*", "p/**/*.json"] {
        gives(folder.inputs(&[path]), "[]", "[{n: 1, k: 1}, {n: 2}]");
    }
    let expanded = ["p/first/a.json", "p/k=1/a.json"];
    gives(folder.inputs(&expanded), "[]", "[{n: 1, k: 1}]");
    let twice = ["unrelated.json", "unrelated.json"];
    gives(folder.inputs(&twice), "[]", "[{n: 3}, {n: 3}]");

    folder.link("p/lost.json", "nowhere");
    fails(folder.inputs(&["p"]), "[]", "lost.json");
}

#[test]
fn equal_files_of_two_partitions_may_be_linked() {
    let folder = Folder::of(&[("p/k=1/a.json", "{}"), ("p/k=2/_SUCCESS", "")]);
    fs::hard_link(folder.path("p/k=1/a.json"), folder.path("p/k=2/a.json")).unwrap();
    gives(folder.inputs(&["p"]), "[]", "[{k: 1}, {k: 2}]");
}

#[test]
fn a_file_and_its_compressed_copy_count_once() {
    let long = "{n: 1}\n".repeat(20_000);
    let folder = Folder::of(&[
        ("same/a.json", &long),
        ("same/a.json.gz", &long),
        ("grown/a.json", "{n: 1} {n: 2}"),
        ("grown/a.json.gz", "{n: 1}"),
    ]);
    let count = "db.a.aggregate([{$count: 'n'}])";
    let arena = Arena::new();
    for catalog in [
        folder.inputs(&["same"]),
        folder.inputs(&["same/a.json.gz", "same/a.json"]),
        folder.database("same"),
    ] {
        let found = run(&engine(2, 8192), count, &catalog.unwrap(), &arena).unwrap();
        assert_same(&found, parse("[{n: 20000}]", &arena), count);
    }
    fails(folder.inputs(&["grown"]), count, "a.json.gz");
    fails(folder.database("grown"), count, "a.json.gz");
}

#[test]
fn a_table_with_a_log_is_refused_however_it_is_reached() {
    for (log, name) in [
        ("_delta_log/00000000000000000000.json", "Delta Lake"),
        ("metadata/v1.metadata.json", "Iceberg"),
        ("metadata/00001-9c1f.gz.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("_spark_metadata/0", "Spark stream"),
    ] {
        let folder = Folder::of(&[
            (&format!("lake/t/{log}"), "{}"),
            ("lake/t/data/k=1/a.parquet", "{n: 1}"),
            ("lake/t/data/k=1/b.parquet", "{n: 2}"),
            ("lake/other.csv", "n,o\n3,4\n"),
        ]);
        let files = ["lake/t/data/k=1/a.parquet", "lake/t/data/k=1/b.parquet"];
        let reaching =
            "lake lake/t lake/t/data lake/t/data/k=1 lake/* lake/**/*.parquet lake/t/data/*/a*";
        for path in reaching.split(' ') {
            assert_eq!(fails(folder.inputs(&[path]), "[]", name), 238, "{path}");
        }
        fails(folder.inputs(&files), "[]", name);
        fails(folder.database("lake/t"), "db.a.aggregate([])", name);
        gives(folder.inputs(&files[..1]), "[]", "[{n: 1}]");
        gives(folder.inputs(&["lake/**/*.csv"]), "[]", "[{n: 3, o: 4}]");
    }
}

/// A key, its folders' values, and what they are read as.
const PARTITIONS: &str = "
    month     01 09 11                          => 1, 9, 11
    day       001 365                           => 1, 365
    k         -5 0 __HIVE_DEFAULT_PARTITION__   => -5, 0, null
    k         1 5000000000                      => Long(1), Long(5000000000)
    k         1 99999999999999999999            => '1', '99999999999999999999'
    k         02134 50667                       => '02134', '50667'
    area_code 01 11                             => '01', '11'
    k         1 A%20B NULL a+b                  => '1', 'A B', null, 'a+b'
    k         +1 2                              => '+1', '2'
    k         12e3 5                            => '12e3', '5'
    k         1.0E10 1.5 2 nan                  => 1e10, 1.5, 2.0, null
    k         1.50 2.25                         => 1.5, 2.25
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
        files.iter().for_each(|file| folder.write(file, b"{}"));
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
            ("{y: '3'}", "6"),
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
        check(
            "[{$sort: {y: -1}}, {$limit: 2}]",
            "[{y: '3', n: 6, m: 'b'}, {n: 4, y: 2, m: 'a'}]",
        );
    }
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
fn a_database_has_a_collection_for_each_file_of_data() {
    let folder = Folder::of(&[
        ("db/events.json", "{n: 1}"),
        ("db/events.json.1.gz", "{n: 2}"),
        ("db/events.pdf", "%PDF-1.4"),
        ("db/users", "{n: 3}"),
        ("db/c++.bson", "{n: 4}"),
        ("db/report.pdf", "%PDF-1.4"),
        ("db/both.json", "{}"),
        ("db/logs.json", "{}"),
        ("db/logs.json.1.xz", "7zXZ\0"),
        ("db/both.bson", "{}"),
        ("db/parts.parquet/0.json", "{}"),
    ]);
    let db = || folder.database("db");
    let names = db().unwrap().collection_names().unwrap();
    assert_eq!(names, ["both", "c  ", "events", "logs", "users"]);
    gives(db(), "db.events.aggregate([])", "[{n: 1}, {n: 2}]");
    gives(db(), "db.users.aggregate([])", "[{n: 3}]");
    gives(db(), "db['c++'].aggregate([])", "[{n: 4}]");
    fails(db(), "db.report.aggregate([])", "report.pdf");
    fails(db(), "db.logs.aggregate([])", "logs.json.1.xz");
    fails(db(), "db.both.aggregate([])", "both.json");
    fails(db(), "db.parts.aggregate([])", "--collection parts=");

    let served = || db().map(|catalog| internal::only_listed(&catalog));
    gives(served(), "db.events.aggregate([])", "[{n: 1}, {n: 2}]");
    fails(
        served(),
        "db.users.aggregate([])",
        "not read as a collection",
    );
}

#[test]
fn a_dumps_collection_is_named_by_its_metadata() {
    let long = "x".repeat(250);
    let collections = [
        ("my+orders", "my orders"),
        ("a%2Bb", "a+b"),
        ("c+d", "c+d"),
        ("caf%C3%A9", "café"),
        ("xxx%24AbC", &long),
        ("_User", "_User"),
    ];
    let folder = Folder::of(&[]);
    for (stem, name) in collections {
        let documents = encoded("a.bson.gz", &format!("{{stem: '{stem}'}}"));
        folder.write(&format!("dump/shop/{stem}.bson.gz"), &documents);
        let noted = gzip(metadata(name).as_bytes());
        folder.write(&format!("dump/shop/{stem}.metadata.json.gz"), &noted);
    }
    for (stem, name) in collections {
        let expected = format!("[{{stem: '{stem}'}}]");
        let pipeline = format!("db['{name}'].aggregate([])");
        gives(folder.inputs(&["dump"]), &pipeline, &expected);
        let file = format!("dump/shop/{stem}.bson.gz");
        let union = format!("[{{$match: {{n: 0}}}}, {{$unionWith: '{name}'}}]");
        gives(folder.inputs(&[&file]), &union, &expected);
    }
    let missing = "db['my+orders'].aggregate([])";
    fails(folder.database("dump"), missing, "my orders");
    fails(folder.inputs(&[""]), "[]", "several collections");
}

#[test]
fn out_names_its_file_as_mongodump_would() {
    let long = "語".repeat(40);
    for (name, file) in [
        ("my orders", "my+orders"),
        ("a+b", "a%2Bb"),
        ("café/50%", "caf%C3%A9%2F50%25"),
        ("a.b-c_d~", "a.b-c_d~"),
        (&format!("{long} +"), &format!("{long}+%2B")),
    ] {
        let folder = Folder::of(&[]);
        let mut catalog = Catalog::new();
        catalog.set_output_folder(folder.path("out"));
        for (id, stage) in [(1, "$out"), (2, "$merge")] {
            let write = format!("[{{$documents: [{{_id: {id}}}]}}, {{{stage}: '{name}'}}]");
            run(&engine(1, 64), &write, &catalog, &Arena::new()).unwrap();
        }
        assert!(folder.path(&format!("out/{file}.bson")).is_file(), "{name}");
        let read = format!("db['{name}'].aggregate([])");
        gives(folder.database("out"), &read, "[{_id: 1}, {_id: 2}]");
    }
}

#[test]
fn a_dump_says_that_its_oplog_is_not_replayed() {
    let folder = Folder::of(&[
        ("dump/oplog.bson", "{op: 'n'}"),
        ("dump/shop/a.bson", "{_id: 1}"),
        ("dump/shop/a.metadata.json", &metadata("a")),
    ]);
    let arena = Arena::new();
    let list = "[{}, {db: '', collection: 'oplog', metadata: ''}, {db: 'shop', collection: 'a', metadata: ''}]";
    let list = to_bson(parse(list, &arena));
    folder.write(
        "archive",
        &[b"\x6d\xe2\x99\x81", &list[..], &[0xFF; 4]].concat(),
    );
    let warnings = |path| {
        let catalog = folder.inputs(&[path]).unwrap();
        let query = engine(1, 64).prepare(&Pipeline::from_text("[]"), &catalog);
        query.unwrap().warnings().concat()
    };
    for path in ["dump", "dump/shop", "archive"] {
        assert!(warnings(path).contains("not replayed"), "{path}");
    }
    fs::remove_file(folder.path("dump/oplog.bson")).unwrap();
    assert_eq!(warnings("dump"), "");
}

#[test]
fn a_collection_that_is_not_there_is_an_error_unless_strict() {
    let view = r#"{"options": {"viewOn": "usres", "pipeline": []}}"#;
    let folder = Folder::of(&[
        ("db/orders.json", ""),
        ("db/users.json", "{}"),
        ("db/view.metadata.json", view),
    ]);
    let on_orders = [
        "{$lookup: {from: 'usres', localField: 'u', foreignField: '_id', as: 'u'}}",
        "{$lookup: {from: 'users', as: 'u', pipeline: [{$unionWith: 'usres'}]}}",
        "{$graphLookup: {from: 'usres', startWith: 1, connectFromField: 'a', connectToField: 'b', as: 'u'}}",
        "{$unionWith: 'usres'}",
    ];
    let pipelines = on_orders
        .map(|stage| format!("db.orders.aggregate([{stage}])"))
        .into_iter()
        .chain(["db.usres.aggregate([])", "db.view.aggregate([])"].map(String::from));
    let catalog = folder.database("db").unwrap();
    let db = folder.path("db");
    let expected = folder.path("db/orders.json");
    for pipeline in pipelines {
        let listing = "[orders, users, view]; did you mean users?";
        let code = fails(Ok(catalog.clone()), &pipeline, listing);
        assert_eq!(code, NAMESPACE_NOT_FOUND);

        let arena = Arena::new();
        let strict = engine(2, 64).strict(true);
        assert_eq!(run(&strict, &pipeline, &catalog, &arena).unwrap(), []);

        let files = [
            "--db",
            db.to_str().unwrap(),
            "--expected",
            expected.to_str().unwrap(),
        ];
        let (status, _, errors) = aggrow(&[&["compare", &pipeline], &files[..]].concat(), "");
        assert!(status == 2 && errors.contains(listing), "{errors}");
    }
}
