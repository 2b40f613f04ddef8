//! Folders and dumps as databases, and the names of their collections.

use std::fs;

use aggrow::{Catalog, Pipeline};
use aggrow_value::Arena;

use super::{Folder, encoded, fails, gives};
use crate::command::{Outcome, aggrow};
use crate::harness::{engine, gzip, run, to_bson};
use crate::inputs::parse;

const NAMESPACE_NOT_FOUND: i32 = 26;

fn metadata(name: &str) -> String {
    format!(r#"{{"indexes": [], "collectionName": "{name}", "type": "collection"}}"#)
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
        ("db/logs.json.1.7z", "7z\0"),
        ("db/both.bson", "{}"),
        ("db/parts.parquet/0.json", "{}"),
    ]);
    let db = || folder.database("db");
    let names = db().unwrap().collection_names().unwrap();
    assert_eq!(names, ["both", "c++", "events", "logs", "users"]);
    gives(db(), "db.events.aggregate([])", "[{n: 1}, {n: 2}]");
    gives(db(), "db.users.aggregate([])", "[{n: 3}]");
    gives(db(), "db['c++'].aggregate([])", "[{n: 4}]");
    fails(db(), "db.report.aggregate([])", "report.pdf");
    fails(db(), "db.logs.aggregate([])", "logs.json.1.7z");
    fails(db(), "db.both.aggregate([])", "both.json");
    fails(db(), "db.parts.aggregate([])", "--collection parts=");

    let served = || {
        let mut catalog = aggrow_io::Catalog::from(db()?);
        catalog.keep_listed();
        Ok(catalog.into())
    };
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
    for path in ["dump", "dump/shop", "dump/shop/a.bson", "archive"] {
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
        let Outcome { status, errors, .. } =
            aggrow(&[&["compare", &pipeline], &files[..]].concat(), "");
        assert!(status == 2 && errors.contains(listing), "{errors}");
    }
}

#[test]
fn a_collection_is_never_a_silent_choice_among_its_files() {
    for rival in ["u/0.json", "u.json.tmp", "u.json.save", "u.json.bak.1"] {
        let folder = Folder::of(&[("u.json", "{}"), (rival, "{}"), ("v.json", "{n: 1}")]);
        fails(folder.database(""), "db.u.aggregate([])", "could be");
        gives(folder.database(""), "db.v.aggregate([])", "[{n: 1}]");
    }
}

#[cfg(unix)]
#[test]
fn a_link_does_not_double_a_collection() {
    let folder = Folder::of(&[("o.json", "{n: 1}")]);
    folder.link("o.json.1", "o.json");
    gives(folder.database(""), "db.o.aggregate([])", "[{n: 1}]");
}

#[test]
fn other_metadata_makes_no_dump() {
    let folder = Folder::of(&[
        ("a.json", "{n: 1}"),
        ("a.metadata.json", "{source: 'crm'}"),
        ("b.json", "{n: 2}"),
    ]);
    gives(folder.inputs(&[""]), "[]", "[{n: 1}, {n: 2}]");
}

#[test]
fn a_dump_stays_one_when_a_shell_has_listed_it() {
    let folder = Folder::of(&[
        ("dump/oplog.bson", "{op: 'n'}"),
        ("dump/prelude.json", "{}"),
        ("dump/shop/a.bson", "{_id: 1}"),
        ("dump/shop/a.metadata.json", &metadata("a")),
        ("dump/shop/b.bson", "{_id: 2}"),
        ("dump/shop/b.metadata.json", &metadata("b")),
    ]);
    let on_a = "db.a.aggregate([])";
    gives(folder.listed("dump"), on_a, "[{_id: 1}]");
    fails(folder.listed("dump/shop"), on_a, "several collections");
    fails(folder.inputs(&["dump/shop/*"]), "[]", "several collections");
    let all_bson = || folder.inputs(&["dump/**/*.bson"]);
    fails(all_bson(), on_a, "b.bson is another");
    gives(all_bson(), "[]", "[{_id: 1}, {_id: 2}]");
    gives(folder.inputs(&["dump/oplog.bson"]), "[]", "[{op: 'n'}]");

    let one = folder.inputs(&["dump/shop/a.bson"]).unwrap();
    assert!(one.is_input(folder.path("dump/shop/a.metadata.json")));
    assert!(!one.is_input(folder.path("dump/shop/b.metadata.json")));
}

#[test]
fn merge_starts_from_its_collections_file_however_that_is_named() {
    let merge = |name: &str, file: &str| {
        let folder = Folder::of(&[(file, "{_id: 1}")]);
        let mut catalog = Catalog::new();
        catalog.set_output_folder(folder.path(""));
        let write = format!("[{{$documents: [{{_id: 2}}]}}, {{$merge: '{name}'}}]");
        let outcome = run(&engine(1, 64), &write, &catalog, &Arena::new()).map(drop);
        assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 1, "{file}");
        outcome.map(|()| folder)
    };
    for name in ["Umsätze", "my orders", "a&b", "c++"] {
        let folder = merge(name, &format!("{name}.bson")).unwrap();
        let read = format!("db['{name}'].aggregate([])");
        gives(folder.database(""), &read, "[{_id: 1}, {_id: 2}]");
    }
    for (name, file) in [("a+b", "a+b.bson"), ("a", "a.bson.gz"), ("a", "a.json")] {
        let error = merge(name, file).err().unwrap();
        assert!(error.message().contains(file), "{error}");
    }
}
