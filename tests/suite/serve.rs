//! `aggrow serve`, through MongoDB's Rust driver. `python/tests` has PyMongo and mongosh.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use aggrow_value::{Arena, Value};
use mongodb::bson::{Bson, Document, RawDocumentBuf, doc};
use mongodb::error::ErrorKind;
use mongodb::sync::{Client, Database};

use crate::command::{Outcome, aggrow};
use crate::harness::{repository, to_bson};
use crate::inputs::parse;
use crate::mongod::Mongod;

mod pressure;

struct Served {
    process: Child,
    uri: String,
}

impl Served {
    fn start(folder: &Path, flags: &[&str]) -> Served {
        let mut command = Command::new(env!("CARGO_BIN_EXE_aggrow"));
        command
            .args(["serve", "--port", "0", "--db"])
            .arg(folder)
            .args(flags)
            .env("AGGROW_PASSWORD", "sesame");
        let mut served = Served {
            process: command
                .stdout(Stdio::piped())
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
            uri: String::new(),
        };
        BufReader::new(served.process.stdout.take().unwrap())
            .read_line(&mut served.uri)
            .unwrap();
        served.uri.truncate(served.uri.trim_end().len());
        served
    }

    fn client(&self, password: &str) -> Client {
        Client::with_uri_str(self.uri.replace('@', &format!(":{password}@"))).unwrap()
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

fn code(error: mongodb::error::Error) -> i32 {
    if let ErrorKind::Command(refusal) = *error.kind {
        refusal.code
    } else {
        panic!("{error}")
    }
}

#[test]
fn a_clients_javascript_runs_only_if_a_flag_allows_it() {
    let count = |served: &Served, code: &str| {
        let db = served.client("").default_database().unwrap();
        let reply = db
            .run_command(doc! {"count": "pets", "query": {"$where": code}})
            .run();
        reply.map(|reply| reply.get_i32("n").unwrap())
    };
    let plain = Served::start(&repository("datasets"), &[]);
    assert_eq!(code(count(&plain, "true").unwrap_err()), 238);

    let served = Served::start(&repository("datasets"), &["--javascript", "--threads", "1"]);
    assert_eq!(
        count(&served, "left = this.type; left == 'cat'").unwrap(),
        3
    );
    assert_eq!(count(&served, "typeof left == 'undefined'").unwrap(), 7);
}

#[test]
fn the_rust_driver_lists_finds_aggregates_and_is_refused_a_write() {
    let served = Served::start(&repository("datasets"), &["--user", "ana"]);
    let error = served
        .client("wrong")
        .list_database_names()
        .run()
        .unwrap_err();
    assert!(
        matches!(*error.kind, ErrorKind::Authentication { .. }),
        "{error}"
    );

    let client = served.client("sesame");
    let db = client.default_database().unwrap();
    assert_eq!(client.list_database_names().run().unwrap(), ["datasets"]);
    assert_eq!(
        db.list_collection_names().run().unwrap(),
        ["cafes", "movies", "pets", "scores", "stores"]
    );
    let movies = db.collection::<Document>("movies");
    let ids = |found: mongodb::sync::Cursor<Document>| {
        Vec::from_iter(found.map(|it| it.unwrap().get_i32("_id").unwrap()))
    };
    assert_eq!(
        ids(movies
            .find(doc! {})
            .sort(doc! {"_id": -1})
            .limit(2)
            .run()
            .unwrap()),
        [399, 398]
    );
    assert_eq!(
        ids(movies.find(doc! {}).batch_size(7).run().unwrap()),
        Vec::from_iter(0..400)
    );
    assert_eq!(
        movies
            .count_documents(doc! {"_id": {"$lt": 30}})
            .run()
            .unwrap(),
        30
    );
    assert_eq!(movies.list_index_names().run().unwrap(), ["_id_"]);
    let last = doc! {"$group": {"_id": 0, "last": {"$bottomN": {"n": 2, "sortBy": {"_id": 1}, "output": "$_id"}}}};
    assert_eq!(
        movies
            .aggregate([last.clone()])
            .run()
            .unwrap()
            .next()
            .unwrap()
            .unwrap(),
        doc! {"_id": 0, "last": [398, 399]}
    );
    let explain = doc! {"explain": {"aggregate": "movies", "pipeline": [last], "cursor": {}}};
    assert!(
        db.run_command(explain).run().unwrap()["executionStats"]
            .to_string()
            .contains("$bottomN")
    );
    assert_eq!(code(movies.insert_one(doc! {}).run().unwrap_err()), 115);
    assert_eq!(
        code(movies.aggregate([doc! {"$out": "copy"}]).run().unwrap_err()),
        115
    );
}

#[test]
fn a_malformed_message_closes_its_own_connection_alone() {
    let served = Served::start(&repository("datasets"), &[]);
    let db = served.client("").default_database().unwrap();
    let header =
        |length: u32, operation: u32| [length, 1, 0, operation].map(u32::to_le_bytes).concat();
    for bytes in [
        b"GET / HTTP/1.1\r\n\r\n".to_vec(),
        header(16, 2013),
        [header(26, 2002), vec![0; 10]].concat(),
        [header(26, 2013), vec![0, 0, 0, 0, 0, 6, 0, 0, 0, 0]].concat(),
        [
            header(30, 2013),
            vec![1, 0, 0, 0, 0, 5, 0, 0, 0, 0, 1, 2, 3, 4],
        ]
        .concat(),
    ] {
        let mut socket = TcpStream::connect(served.uri.split('/').nth(2).unwrap()).unwrap();
        socket.write_all(&bytes).unwrap();
        assert!(matches!(socket.read(&mut [0]), Ok(0) | Err(_)));
        assert_eq!(
            db.collection::<Document>("pets")
                .estimated_document_count()
                .run()
                .unwrap(),
            7
        );
    }
}

#[test]
fn stored_passwords_and_keys_are_given_out_by_no_route() {
    let withheld = [
        "system.users",
        "system.keys",
        "$admin.system.users",
        "oplog",
        "oplog.rs",
    ];
    let dump = tempfile::tempdir().unwrap();
    let folder = dump.path().join("renamed");
    std::fs::create_dir(&folder).unwrap();
    let write = |name: String, bytes: &[u8]| std::fs::write(folder.join(name), bytes).unwrap();
    let user = doc! {"_id": 1, "credentials": "hash"}.to_vec().unwrap();
    for (number, name) in withheld.iter().enumerate() {
        write(format!("{name}.bson"), &user);
        let view = serde_json::json!({"options": {"viewOn": name, "pipeline": []}});
        write(
            format!("view{number}.metadata.json"),
            view.to_string().as_bytes(),
        );
    }
    write("users.bson".into(), &user);
    write("filesystem.users.bson".into(), &user);

    for path in [dump.path(), &folder] {
        let served = Served::start(path, &[]);
        let db = served.client("").database("renamed");
        for (number, name) in withheld.into_iter().enumerate() {
            let from_users = |stage| doc! {"aggregate": "users", "pipeline": [stage], "cursor": {}};
            let routes = [
                doc! {"find": name},
                doc! {"find": format!("view{number}")},
                doc! {"count": name, "query": {"credentials": "hash"}},
                doc! {"distinct": name, "key": "credentials"},
                doc! {"aggregate": name, "pipeline": [], "cursor": {}},
                from_users(doc! {"$unionWith": name}),
                from_users(doc! {"$lookup": {"from": name, "pipeline": [], "as": "all"}}),
                from_users(doc! {"$graphLookup": {
                    "from": name, "startWith": 1, "connectFromField": "_id", "connectToField": "_id", "as": "all",
                }}),
            ];
            for command in routes {
                let refusal = db.run_command(command.clone()).run().map_err(code);
                assert_eq!(refusal, Err(13), "{command}");
            }
        }
        let collections = db
            .list_collection_names()
            .filter(doc! {"type": "collection"});
        assert_eq!(collections.run().unwrap(), ["filesystem.users", "users"]);
        let statistics = db.run_command(doc! {"dbStats": 1}).run().unwrap();
        assert_eq!(statistics.get_i64("objects").unwrap(), 2);
    }
}

#[test]
fn secrets_are_known_by_their_content_under_any_name() {
    let folder = tempfile::tempdir().unwrap();
    let shop = folder.path().join("shop");
    std::fs::create_dir(&shop).unwrap();
    let write = |name: &str, text: &str| std::fs::write(shop.join(name), text).unwrap();
    let bytes = r#"{"$binary": {"base64": "AAAA", "subType": "00"}}"#;
    let user = r#"{"user": "ana", "credentials": {"SCRAM-SHA-256": {"storedKey": "k"}}}"#;
    let secrets = [
        (
            "datakeys",
            format!(r#"{{"keyMaterial": {bytes}, "masterKey": {{}}}}"#),
        ),
        ("system_users", format!("{{}}\n{user}")),
        (
            "signing",
            format!(r#"{{"purpose": "HMAC", "key": {bytes}}}"#),
        ),
        ("writes", r#"{"op": "i", "ns": "a.b", "o": {}}"#.to_owned()),
    ];
    for (name, text) in &secrets {
        write(&format!("{name}.json"), text);
    }
    write(
        "people.csv",
        "user,credentials.SCRAM-SHA-1.storedKey\nana,k\n",
    );
    write(
        "view.metadata.json",
        r#"{"options": {"viewOn": "datakeys", "pipeline": [{"$project": {"k": "$keyMaterial"}}]}}"#,
    );
    let ordinary = r#"{"credentials": "MD", "keyMaterial": "brass"}"#;
    write("tempUsers.json", ordinary);
    write("oplog_stats.json", ordinary);

    let served = Served::start(&shop, &[]);
    let db = served.client("").database("shop");
    let run = |command: Document| db.run_command(command).run().map_err(code);
    for name in secrets
        .iter()
        .map(|(name, _)| *name)
        .chain(["people", "view"])
    {
        let union =
            doc! {"aggregate": "tempUsers", "pipeline": [{"$unionWith": name}], "cursor": {}};
        for command in [doc! {"find": name}, doc! {"count": name}, union] {
            assert_eq!(run(command.clone()), Err(13), "{command}");
        }
    }
    for name in ["tempUsers", "oplog_stats"] {
        let found = db.collection::<Document>(name).find_one(doc! {}).run();
        assert_eq!(
            found.unwrap().unwrap().get_str("credentials").unwrap(),
            "MD"
        );
    }
    assert_eq!(
        run(doc! {"dbStats": 1})
            .unwrap()
            .get_i64("objects")
            .unwrap(),
        2
    );

    write("tempUsers.json", user);
    assert_eq!(run(doc! {"find": "tempUsers"}), Err(13));
}

#[test]
fn the_password_file_cannot_be_a_collection() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("password.csv");
    std::fs::write(&file, "sesame\n").unwrap();
    let [folder, file] = [folder.path(), &file].map(|path| path.to_str().unwrap());
    let access = ["--user", "ana", "--password-file", file];
    let arguments = [&["serve", "--port", "0", "--db", folder][..], &access].concat();
    let Outcome { status, errors, .. } = aggrow(&arguments, "");
    assert!(
        status == 2 && errors.contains("would be served"),
        "{errors}"
    );
}

/// What a command gives: its documents, its count or its values, as text that tells types and order; or its error.
fn outcome(db: &Database, command: Value<'_>) -> Result<String, i32> {
    let command = RawDocumentBuf::from_bytes(to_bson(&[command])).unwrap();
    let mut reply = db.run_raw_command(command).run().map_err(code)?;
    let batch = reply
        .get_document_mut("cursor")
        .ok()
        .and_then(|cursor| cursor.remove("firstBatch"));
    Ok(format!(
        "{:?}",
        batch
            .or(reply.remove("n"))
            .or(reply.remove("values"))
            .unwrap_or(Bson::Null)
    ))
}

#[test]
#[ignore = "it needs a mongod"]
fn find_count_and_distinct_agree_with_mongodb() {
    let mongod = Mongod::start();
    let arena = Arena::new();
    let folder = tempfile::tempdir().unwrap();
    let [documents, commands @ ..] = parse(include_str!("commands.js"), &arena) else {
        panic!("it has documents")
    };
    std::fs::write(
        folder.path().join("c.bson"),
        to_bson(documents.as_array().unwrap()),
    )
    .unwrap();
    let served = Served::start(folder.path(), &["--batch-size", "2"]);
    let ours = served.client("").default_database().unwrap();
    let theirs = Client::with_uri_str(&mongod.uri)
        .unwrap()
        .database("served");
    outcome(
        &theirs,
        Value::Object(&[("insert", Value::String("c")), ("documents", *documents)]),
    )
    .unwrap();
    let differences = commands.iter().filter_map(|&command| {
        let actual = outcome(&ours, command);
        let expected = outcome(&theirs, command);
        (actual != expected)
            .then(|| format!("{command}\n  gives {actual:?}\n    not {expected:?}\n"))
    });
    let differences: String = differences.collect();
    assert!(differences.is_empty(), "{differences}");
}
