//! The server under a memory limit so low that every idle cursor is suspended, and every large reply waits on disk.

use std::collections::HashSet;
use std::path::Path;

use mongodb::bson::{Document, doc};
use mongodb::sync::Database;

use super::{Served, code};

const DOCUMENTS: i32 = 3000;

fn write_collection(folder: &Path, text: &str) {
    let line = |id| {
        format!(
            "{{\"_id\": {id}, \"g\": {}, \"t\": \"{text}{id}\"}}\n",
            id % 700
        )
    };
    let lines: String = (0..DOCUMENTS).map(line).collect();
    std::fs::write(folder.join("new.tmp"), lines).unwrap();
    std::fs::rename(folder.join("new.tmp"), folder.join("c.json")).unwrap();
}

fn serve(folder: &Path) -> (Served, Database) {
    let served = Served::start(folder, &["--memory-limit", "1M"]);
    let database = served.client("").default_database().unwrap();
    (served, database)
}

/// Reads the pipelines a batch at a time in turn, so that each cursor is idle while the others work.
fn read_in_turn(database: &Database, pipelines: &[Vec<Document>]) -> Vec<Vec<Document>> {
    let collection = database.collection::<Document>("c");
    let open =
        |pipeline: &Vec<Document>| collection.aggregate(pipeline.clone()).batch_size(250).run();
    let mut cursors: Vec<_> = pipelines
        .iter()
        .map(|pipeline| open(pipeline).unwrap())
        .collect();
    let mut results = vec![Vec::new(); pipelines.len()];
    for _ in 0..=DOCUMENTS {
        for (cursor, documents) in cursors.iter_mut().zip(&mut results) {
            documents.extend(cursor.next().transpose().unwrap());
        }
    }
    results
}

#[test]
fn suspended_cursors_give_what_they_would_have() {
    let folder = tempfile::tempdir().unwrap();
    write_collection(folder.path(), &"text".repeat(100));
    let (_served, database) = serve(folder.path());
    let pipelines = [
        vec![],
        vec![doc! {"$sort": {"g": -1}}],
        vec![doc! {"$group": {"_id": "$g", "mean": {"$avg": "$_id"}}}],
    ];
    let together = read_in_turn(&database, &pipelines);
    for (pipeline, documents) in pipelines.iter().zip(&together) {
        assert!(documents.len() >= 700);
        let alone = read_in_turn(&database, std::slice::from_ref(pipeline));
        assert!(alone[0] == *documents, "{pipeline:?}");
    }

    // Another run would have another order.
    let shuffle = vec![doc! {"$sample": {"size": DOCUMENTS}}];
    for documents in read_in_turn(&database, &[shuffle.clone(), shuffle]) {
        let ids = documents
            .iter()
            .map(|document| document.get_i32("_id").unwrap());
        assert_eq!(documents.len(), DOCUMENTS as usize);
        assert_eq!(ids.collect::<HashSet<_>>().len(), documents.len());
    }
}

#[test]
fn a_suspended_cursor_never_mixes_two_versions_of_a_file() {
    let folder = tempfile::tempdir().unwrap();
    write_collection(folder.path(), "old");
    let (_served, database) = serve(folder.path());
    let collection = database.collection::<Document>("c");
    let mut cursor = collection.find(doc! {}).batch_size(10).run().unwrap();
    collection.find_one(doc! {}).run().unwrap();
    write_collection(folder.path(), "new");
    assert_eq!(code(cursor.nth(10).unwrap().unwrap_err()), 175);
}

#[test]
fn an_error_in_a_suspended_cursor_comes_after_the_documents_before_it() {
    let folder = tempfile::tempdir().unwrap();
    write_collection(folder.path(), "text");
    let (_served, database) = serve(folder.path());
    let collection = database.collection::<Document>("c");
    let failing = doc! {"$set": {"r": {"$divide": [{"$rand": {}}, {"$subtract": ["$_id", 20]}]}}};
    let cursor = collection
        .aggregate([failing])
        .batch_size(10)
        .run()
        .unwrap();
    collection.find_one(doc! {}).run().unwrap();
    let mut results: Vec<_> = cursor.take(21).collect();
    assert_eq!(code(results.pop().unwrap().unwrap_err()), 2);
    assert_eq!(results.into_iter().flatten().count(), 20);
}

#[test]
fn a_query_that_cannot_be_repeated_holds_up_no_other_while_it_is_suspended() {
    let folder = tempfile::tempdir().unwrap();
    write_collection(folder.path(), "text");
    let (_served, database) = serve(folder.path());
    let collection = database.collection::<Document>("c");
    let endless = [
        doc! {"$set": {"a": {"$range": [0, 1_000_000]}}},
        doc! {"$unwind": "$a"},
        doc! {"$project": {"a": 1, "r": {"$rand": {}}}},
    ];
    let cursor = collection.aggregate(endless).batch_size(10).run().unwrap();
    assert!(collection.find_one(doc! {}).run().unwrap().is_some());
    let items = cursor
        .take(50)
        .map(|item| item.unwrap().get_i32("a").unwrap());
    assert!(items.eq(0..50));
}
