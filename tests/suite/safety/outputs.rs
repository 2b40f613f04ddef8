//! The files that are not overwritten, and those that are appended to.

use std::fs;

use aggrow::bson::doc;
use aggrow::{Catalog, Engine, Format, Pipeline};

use super::Scratch;

const DOCUMENT: &str = "{\"a\":1}\n";
/// No server is there: the refusal comes first.
const COMPARE: &str = "compare [] a.json --mongodb mongodb://127.0.0.1:1";

#[test]
fn an_ending_that_names_another_kind_of_file_is_refused() {
    let scratch = Scratch::new();
    for line in [
        "run [] a.json -o notes.docx",
        "run [] a.json -o Book.XLS",
        "run [] a.json -o drawing.psd",
        "run [] a.json -o out.json.xz",
        "run [] a.json -o out.tar.gz",
        "run [] a.json -o book.xls.1",
        "run [] a.json -o out.csv.gz.1",
        "run [] a.json -o stream.arrows",
        "run [] a.json --format csv -o book.xlsx",
        "run [] a.json --format json -o out.parquet",
        "run [] a.json --format table -o out.csv.gz",
        "convert a.json --format bson dump.archive",
        "convert a.json notes.docx",
        &format!("{COMPARE} --record answer.csv"),
        &format!("{COMPARE} --record notes.docx"),
    ] {
        let name = line.rsplit(' ').next().unwrap();
        scratch.write(name, "mine");
        let outcome = scratch.run(line);
        outcome.assert_refuses("format");
        assert_eq!(
            (outcome.status, &*scratch.read(name)),
            (2, "mine"),
            "{line}"
        );
    }
}

#[test]
fn an_ending_that_says_nothing_or_fits_is_taken() {
    let scratch = Scratch::new();
    for name in [
        "out",
        "out.txt",
        "out.2025-01-31",
        "tmp.Xq3bT0aZk1",
        "sales.north.2025",
    ] {
        scratch
            .run(&format!("run [] a.json -o {name}"))
            .assert_gives("");
        assert_eq!(scratch.read(name), DOCUMENT);
    }
    for flags in [
        "table -o out.md",
        "canonical -o out.json",
        "tsv -o out.csv",
        "parquet -o out.pq",
    ] {
        scratch
            .run(&format!("run [] a.json --format {flags}"))
            .assert_gives("");
    }
}

#[test]
fn short_and_numbered_endings_name_their_formats() {
    let scratch = Scratch::new();
    for (name, start) in [
        ("x.pq", "PAR1"),
        ("x.parq", "PAR1"),
        ("x.ipc", "ARROW1"),
        ("x.csv.1", "a\n1"),
        ("x.csv.2025-01-31", "a\n1"),
    ] {
        scratch
            .run(&format!("run [] a.json -o {name}"))
            .assert_gives("");
        let written = fs::read(scratch.path(name)).unwrap();
        assert!(written.starts_with(start.as_bytes()), "{name}");
    }
}

#[test]
fn the_pipeline_is_not_overwritten_under_any_name() {
    let scratch = Scratch::new();
    scratch.write("q.json", "[]");
    fs::hard_link(scratch.path("q.json"), scratch.path("link.json")).unwrap();
    for line in [
        "run q.json a.json -o q.json",
        "run ./q.json a.json -o link.json",
        "compare q.json a.json --expected a.json --report link.json",
        "compare q.json a.json --mongodb mongodb://127.0.0.1:1 --record q.json",
    ] {
        scratch.run(line).assert_refuses("the pipeline's own file");
        assert_eq!(scratch.read("q.json"), "[]");
    }

    let command = doc! {"aggregate": "a", "pipeline": [{"$out": "q"}]};
    scratch.write("q.bson", command.to_vec().unwrap());
    scratch
        .run("run q.bson a.json --out-dir .")
        .assert_refuses("the pipeline's own file");
}

#[test]
fn a_report_overwrites_no_answer() {
    let scratch = Scratch::new();
    scratch.write("suite/q.js", "[]");
    scratch.write("answers/q.json", DOCUMENT);
    scratch
        .run("compare suite a.json --expected answers --report answers/q.json")
        .assert_refuses("is an input");
    scratch
        .run(&format!("{COMPARE} --record both.json --report both.json"))
        .assert_refuses("both the record and a report");
}

#[test]
fn a_read_only_file_is_not_replaced() {
    let scratch = Scratch::new();
    for name in ["kept.json", "kept.bson"] {
        scratch.write(name, "mine");
        let mut permissions = scratch.path(name).metadata().unwrap().permissions();
        permissions.set_readonly(true);
        fs::set_permissions(scratch.path(name), permissions).unwrap();
    }
    for line in [
        "run [] a.json -o kept.json",
        "run [{$out:'kept'}] a.json --out-dir .",
        "convert a.json kept.bson",
        "compare [] a.json --expected a.json --report kept.json",
        &format!("{COMPARE} --record kept.bson"),
    ] {
        scratch.run(line).assert_refuses("read-only");
    }

    let pipeline = Pipeline::from_text("db.aggregate([{$documents: [{}]}])");
    let query = Engine::new().prepare(&pipeline, &Catalog::new()).unwrap();
    for (name, cause) in [("kept.json", "read-only"), ("new.xlsx", "format")] {
        let saved = query.run().unwrap().save(Format::Json, scratch.path(name));
        assert!(saved.unwrap_err().message().contains(cause));
    }
    assert_eq!(
        scratch.read("kept.json") + &scratch.read("kept.bson"),
        "minemine"
    );
}

#[cfg(target_os = "linux")]
#[test]
fn descriptors_are_written_where_they_stand() {
    let scratch = Scratch::new();
    let shell = |script: &str| {
        let mut command = std::process::Command::new("sh");
        scratch.finish(command.args(["-c", script, env!("CARGO_BIN_EXE_aggrow")]))
    };
    std::os::unix::fs::symlink("/dev/stdout", scratch.path("link")).unwrap();
    for target in [
        "/dev/stdout >> log",
        "/dev/stderr 2>> log",
        "/dev/fd/3 3>> log",
        "/proc/self/fd/1 >> log",
        "/proc/thread-self/fd/1 >> log",
        "link >> log",
    ] {
        scratch.write("log", "earlier\n");
        shell(&format!("\"$0\" run [] a.json -o {target}")).assert_gives("");
        assert_eq!(
            scratch.read("log"),
            format!("earlier\n{DOCUMENT}"),
            "{target}"
        );
    }
    shell("{ echo before; \"$0\" run [] a.json -o /dev/stdout; echo after; } > log")
        .assert_gives("");
    assert_eq!(scratch.read("log"), format!("before\n{DOCUMENT}after\n"));
    shell("\"$0\" run [] - -o a.json < a.json").assert_refuses("is an input");
}

#[cfg(unix)]
#[test]
fn a_link_stays_one_even_if_its_file_is_new() {
    let scratch = Scratch::new();
    std::os::unix::fs::symlink("new.json", scratch.path("link.json")).unwrap();
    scratch.run("run [] a.json -o link.json").assert_gives("");
    assert_eq!(scratch.read("new.json"), DOCUMENT);
}

#[test]
fn a_flipped_bit_in_zstd_is_an_error() {
    let scratch = Scratch::new();
    scratch.run("convert a.json a.json.zst").assert_gives("");
    let mut bytes = fs::read(scratch.path("a.json.zst")).unwrap();
    // So short a text is stored as it is.
    let digit = bytes.windows(2).position(|pair| pair == b"1}").unwrap();
    bytes[digit] ^= 2;
    scratch.write("a.json.zst", bytes);
    scratch.run("run [] a.json.zst").assert_refuses("checksum");
}
