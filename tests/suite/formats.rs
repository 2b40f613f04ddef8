//! Text as people save it, dumps, and the formats for people and spreadsheets.

use std::fs;

use aggrow::Catalog;
use aggrow_value::Arena;
use crc::{CRC_64_XZ, Crc};

use crate::command::{Outcome, aggrow};
use crate::harness::{assert_same, catalog_of, engine, engines, gzip, run, to_bson};
use crate::inputs::parse;

#[test]
fn text_reads_the_same_however_it_was_saved() {
    let arena = Arena::new();
    let folder = tempfile::tempdir().unwrap();
    let expected =
        "[{zip: '02134', at: {city: 'Köln; \"Süd\"'}, sum: 1234.5}, {zip: '10115', sum: -0.25}]";
    let texts = [
        "zip,at.city,sum\n02134,\"Köln; \"\"Süd\"\"\",1234.5\n10115,,-0.25\n",
        "Sales by town\n\nzip;at.city;sum\n02134;\"Köln; \"\"Süd\"\"\";1.234,5\n\n10115;;-0,25",
        "zip\tat.city.string()\tsum.double()\n02134\t\"Köln; \"\"Süd\"\"\"\t1234.5\n10115\t\t-.25\n",
        "/* 1 */\n{\n \"zip\" : \"02134\", at: {city: 'Köln; \"Süd\"'}, sum: 1234.5\n}\n\n/* 2 */\n{zip: '10115', sum: -0.25}",
        "[\n  { zip: '02134', at: { city: 'Köln; \"Süd\"' }, sum: 1234.5 },\n  { zip: '10115', sum: -0.25 }\n]\n",
    ];
    for text in texts {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let wide: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for (bytes, engine) in [text.into(), windows.into_bytes(), gzip(&wide), wide]
            .iter()
            .zip(engines())
        {
            let documents = run(
                &engine,
                "[]",
                &catalog_of(folder.path(), "saved", bytes),
                &arena,
            )
            .unwrap();
            assert_same(&documents, parse(expected, &arena), text);
        }
    }
}

#[test]
fn a_shell_printout_that_stops_early_is_an_error() {
    let Outcome { status, errors, .. } =
        aggrow(&["run", "[]", "-"], "{a: 1}\nType \"it\" for more\n");
    assert!(status == 1 && errors.contains("incomplete"), "{errors}");
}

#[test]
fn bad_rows_are_skipped_only_when_asked_and_are_counted() {
    let text = "{\"a\":1}\n{\"a\":}\n{\"a\":2}\n{\"a\":\"x}\n{\"a\":3}\n";
    assert_eq!(aggrow(&["run", "[]", "-"], text).status, 1);
    let Outcome {
        status,
        out,
        errors,
    } = aggrow(&["run", "[]", "-", "--skip-bad-rows"], text);
    assert_eq!((status, &*out), (0, "{\"a\":1}\n{\"a\":2}\n{\"a\":3}\n"));
    assert!(errors.contains("skipped 2"), "{errors}");
}

#[test]
fn an_archive_is_read_whole_or_not_at_all() {
    let arena = Arena::new();
    let folder = tempfile::tempdir().unwrap();
    let bson = |documents: &str| to_bson(parse(arena.alloc_str(&format!("[{documents}]")), &arena));
    let block = |name: &str, documents: &str| {
        bson(&format!(
            "{{db: 'd', collection: '{name}', EOF: false, CRC: Long(0)}}, {documents}"
        ))
    };
    let end = |name: &str, documents: &str| {
        let sum = Crc::<u64>::new(&CRC_64_XZ).checksum(&bson(documents)) as i64;
        bson(&format!(
            "{{db: 'd', collection: '{name}', EOF: true, CRC: Long('{sum}')}}"
        ))
    };
    let parts = [
        bson(
            "{version: '0.1'}, {db: 'd', collection: 'a', metadata: ''}, {db: 'd', collection: 'b', metadata: ''}",
        ),
        block("a", "{k: 'first'}"),
        block("b", "{k: 'last', n: 5}"),
        end("b", "{k: 'last', n: 5}"),
        block("a", "{k: 'last'}"),
        end("a", "{k: 'first'}, {k: 'last'}"),
    ];
    let whole = [
        &b"\x6d\xe2\x99\x81"[..],
        &parts.map(|part| [part, vec![0xFF; 4]].concat()).concat(),
    ]
    .concat();
    let read = |bytes: &[u8]| {
        let path = folder.path().join("dump");
        let mut catalog = Catalog::new();
        fs::write(&path, bytes).unwrap();
        catalog.add_input(path)?;
        let join =
            "db.a.aggregate([{$lookup: {from: 'b', localField: 'k', foreignField: 'k', as: 'b'}}])";
        run(&engine(2, 1), join, &catalog, &arena)
    };
    let expected = parse(
        "[{k: 'first', b: []}, {k: 'last', b: [{k: 'last', n: 5}]}]",
        &arena,
    );
    assert_same(&read(&gzip(&whole)).unwrap(), expected, "the archive");
    for cut in (4..whole.len() - 4).step_by(7) {
        let error = read(&whole[..cut]).unwrap_err();
        assert!(
            error.message().contains("incomplete"),
            "cut at {cut}: {error}"
        );
    }
    let mut changed = whole.clone();
    changed[whole
        .windows(5)
        .position(|bytes| bytes == b"first")
        .unwrap()] = b'F';
    assert!(read(&changed).unwrap_err().message().contains("checksum"));
}

#[test]
fn text_stays_text_in_a_spreadsheet_and_in_a_table() {
    let text = r#"{"=h": "=1+1", "n": -5, "o": {"t": "a\u001b[2J,b"}}"#;
    let written =
        |flags: &[&str]| aggrow(&[&["convert", "-", "-", "--format"], flags].concat(), text).out;
    assert_eq!(written(&["csv"]), "'=h,n,o.t\n'=1+1,-5,\"a\u{1b}[2J,b\"\n");
    assert!(written(&["csv", "--raw-text"]).starts_with("=h,n,o.t\n=1+1,"));
    let mixed = aggrow(
        &["convert", "-", "-", "--format", "csv"],
        "{o: {a: 1}} {o: 2}",
    )
    .out;
    assert_eq!(mixed, "o\n\"{\"\"a\"\":1}\"\n2\n");
    let table = written(&["table"]);
    assert!(
        table.contains("[2J,b") && !table.contains('\u{1b}'),
        "{table}"
    );
}

#[test]
fn the_schema_counts_types_and_shows_invisible_characters() {
    let Outcome { status, out, .. } = aggrow(
        &["schema", "-"],
        "{\"a\":1,\"b\u{200b}\":[{\"c\":null}]}\n{\"a\":\"x\"}\n{}",
    );
    assert_eq!(status, 0);
    insta::assert_snapshot!(out);
}

#[test]
fn compressed_output_reads_back() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["out.json.gz", "out.bson.zst", "out.tsv.gz"] {
        let path = folder.path().join(name);
        assert_eq!(
            aggrow(
                &["convert", "-", path.to_str().unwrap()],
                "{\"a\":1,\"b\":\"x\"}"
            )
            .status,
            0
        );
        assert_eq!(
            aggrow(&["run", "[]", path.to_str().unwrap()], "").out,
            "{\"a\":1,\"b\":\"x\"}\n"
        );
    }
}
