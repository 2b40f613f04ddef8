//! The secrets of a URI, wherever it is given.

use aggrow_engine::printable;

use super::Scratch;

#[test]
fn passwords_and_secret_options_are_masked() {
    for (text, shown) in [
        ("mongodb://me:pw@a:1,b:2/db", "mongodb://me:***@a:1,b:2/db"),
        (
            "mongodb+srv://me@x.org:p@/w#?@h/: gone",
            "mongodb+srv://me@x.org:***@h/: gone",
        ),
        ("'redis://:two words@h'", "'redis://:***@h'"),
        ("mongodb://me:12 pw@h:1: gone", "mongodb://me:***@h:1: gone"),
        (
            "mongodb://me:a@b pw@h: ask a@b",
            "mongodb://me:***@h: ask a@b",
        ),
        ("mongodb://me:pw://x@h", "mongodb://me:***@h"),
        ("mongodb://me:a@b://x@h", "mongodb://me:***@h"),
        ("'ab://me:p'w@h', 'a@b'", "'ab://me:***@h', 'a@b'"),
        ("ab://h:1 cd://me:pw@h", "ab://h:1 cd://me:***@h"),
        ("mongodb//me:pw@h", "mongodb//me:***@h"),
        ("mongodb+srv;//me:pw@h", "mongodb+srv;//me:***@h"),
        ("mongodb:me:pw@h", "mongodb:me:***@h"),
        ("/home/mongodb:/me:1234@h", "/home/mongodb:/me:***@h"),
        ("\"mongodb://me:cut\"", "\"mongodb://me:***\""),
        (
            "['ab://me:p@h','cd://me:q@h']",
            "['ab://me:***@h','cd://me:***@h']",
        ),
        (
            "mongodb://h/?w=1&tlsCertificateKeyFilePassword=p&j=1",
            "mongodb://h/?w=1&tlsCertificateKeyFilePassword=***&j=1",
        ),
        (
            "mongodb://h/?authMechanismProperties=AWS_SESSION_TOKEN:t: gone",
            "mongodb://h/?authMechanismProperties=***: gone",
        ),
        (
            "https://h/a?X-Amz-Signature=é",
            "https://h/a?X-Amz-Signature=***",
        ),
    ] {
        assert_eq!(printable(text), shown);
        assert_eq!(printable(shown), shown);
    }
    for text in [
        "mongodb://ana@[::1]:27017/db?appName=x",
        "http://127.0.0.1:9000/a: ask ana@x.org",
        "s3://bucket: there is no such bucket",
        "s3://bucket/key=1/12:30@home.json",
        "C:/data:old@2",
        "/var/mongodb/a.json:12: ask ana@x.org",
        "é://",
    ] {
        assert_eq!(printable(text), text);
    }
}

#[test]
fn no_command_shows_them() {
    let scratch = Scratch::new();
    let long = format!(
        "mongodb://me:{}@127.0.0.1:1/?serverSelectionTimeoutMS=20",
        "hunter2".repeat(30)
    );
    for uri in [
        "mongodb://me:hunter2@127.0.0.1:1/shop?serverSelectionTimeoutMS=20",
        "mongodb://me:x[/ @hunter2@127.0.0.1:1/shop",
        "mongodb://127.0.0.1:1/shop?proxyPassword=hunter2&serverSelectionTimeoutMS=20",
        "mongodb://me:12 hunter2@127.0.0.1:1",
        "mongodb://me:a@b hunter2@127.0.0.1:1",
        "mongodb://me:hunter2://x@127.0.0.1:1",
        "mongodb//me:hunter2@127.0.0.1:1/shop",
        "s3://me:hunter2/x@bucket/a.json",
        &long,
    ] {
        for line in [
            "run URI a.json",
            "run [] URI",
            "run [] --db URI",
            "run [] a.json --collection other=URI",
            "run [] a.json -o URI",
            "run [] URI --error-format json",
            "run [] a.json --threads URI",
            "run [] a.json --uri=URI",
            "run [{$match:{a:'URI'}},{$limt:1}] a.json",
            "run [{$limt:'URI'}] a.json",
            "run [{$limit:'URI'}] a.json",
            "run [{$set:{a:{$toInt:'URI'}}}] a.json",
            "explain [{$match:{a:'URI'}}] a.json --analyze",
            "convert URI x.parquet",
            "convert a.json URI",
            "convert a.json x.json URI",
            "compare [] a.json --expected URI",
            "compare [] a.json --expected a.json --report URI",
            "compare [{$set:{a:'URI'}}] a.json --expected a.json --report report.json",
            "serve --port 0 --db URI",
            "URI",
        ] {
            let words = Vec::from_iter(line.split(' ').map(|word| word.replace("URI", uri)));
            let outcome = scratch.aggrow(&Vec::from_iter(words.iter().map(String::as_str)));
            let said = outcome.out + &outcome.errors;
            assert!(
                !said.is_empty() && !said.contains("hunter"),
                "{line}: {said}"
            );
        }
        let report = scratch.read("report.json");
        assert!(
            report.contains("***") && !report.contains("hunter"),
            "{report}"
        );
    }
}

#[test]
fn the_caret_stays_under_its_place() {
    let pipeline = "[{$match: {a: 'ab://me:long-password@h'}}, {$limt: 1}]";
    let excerpt = "\
1 | [{$match: {a: 'ab://me:***@h'}}, {$limt: 1}]
  |                                   ^^^^^";
    Scratch::new()
        .aggrow(&["run", pipeline, "a.json"])
        .assert_refuses(excerpt);
}
