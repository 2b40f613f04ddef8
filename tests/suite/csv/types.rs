//! The type that a column gets from its cells, and the queries that are refused for it.

use std::fs;

use aggrow::Catalog;
use aggrow_value::{Arena, Value};
use fastrand::Rng;

use super::{SUM, gives, needs, piped};
use crate::cluster::{layout, run_as_job};
use crate::command::{Outcome, aggrow};
use crate::harness::{assert_same, catalog_of, engine, engines, run};
use crate::inputs::parse;

/// A column `v` of those cells has those values.
#[track_caller]
fn column_gives(cells: &[&str], values: &str) {
    let arena = Arena::new();
    let documents = (0..)
        .zip(parse(values, &arena))
        .map(|(id, value)| match value {
            Value::Null => format!("{{id: 'k{id}'}}"),
            _ => format!("{{id: 'k{id}', v: {value}}}"),
        });
    gives(
        &column(cells),
        &format!("[{}]", documents.collect::<Vec<_>>().join(",")),
    );
}

fn column(cells: &[&str]) -> String {
    let rows = (0..).zip(cells).map(|(id, cell)| format!("k{id};{cell}\n"));
    format!("id;v\n{}", rows.collect::<String>())
}

#[test]
fn a_column_has_one_type() {
    column_gives(&["50667", "02134"], "['50667', '02134']");
    column_gives(&["12", "12a", "true"], "['12', '12a', 'true']");
    column_gives(&["+4922112345", "4930123"], "['+4922112345', '4930123']");
    column_gives(&["12E45", "12345"], "['12E45', '12345']");
    column_gives(&["(212)", "(646)"], "['(212)', '(646)']");
    column_gives(&["192.168.100.200"], "['192.168.100.200']");
    column_gives(&["NA", "DE", "null"], "['NA', 'DE', 'null']");
    column_gives(
        &["[1]", "see above", "{}", "ok"],
        "['[1]', 'see above', '{}', 'ok']",
    );
    column_gives(&["[1]", "[]", "gift"], "[[1], [], 'gift']");
    column_gives(&["TRUE", "n/a", "false"], "[true, null, false]");
    column_gives(
        &["10", "n/a", "NULL", "#DIV/0!", "-", "2.5"],
        "[10, null, null, null, null, 2.5]",
    );
}

#[test]
fn the_last_cell_decides_as_the_first_would() {
    let rows: String = (10_000..70_000).map(|zip| format!("{zip},1\n")).collect();
    let table = format!("zip,n\n{rows}02134,1\n");
    let first = "{\"zip\":\"10000\",\"n\":1}\n";
    assert_eq!(piped(&table, "[{$limit: 1}]", &[]).out, first);
    let errors = piped(&table, "[{$match: {zip: 10000}}]", &[]).errors;
    assert!(
        errors.contains("line 60002") && errors.contains("02134"),
        "{errors}"
    );

    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.csv"), "zip,day\n10000,03/02/2026\n").unwrap();
    fs::write(folder.path().join("b.csv"), "day,zip\n15/01/2026,02134\n").unwrap();
    let mut catalog = Catalog::new();
    catalog.add_input(folder.path()).unwrap();
    let arena = Arena::new();
    let documents = run(&engine(2, 8), "[{$limit: 1}]", &catalog, &arena).unwrap();
    let expected = parse("[{zip: '10000', day: ISODate('2026-02-03')}]", &arena);
    assert_same(&documents, expected, "a folder");
    let (documents, rounds) = run_as_job(
        &engine(2, 8),
        "[{$limit: 1}]",
        &catalog,
        layout(2, 1),
        &arena,
    )
    .unwrap();
    assert_same(&documents, expected, "a task for each file");
    assert!(!rounds.is_empty());
}

#[test]
fn a_top_k_fetches_its_winners_with_the_types_of_all_rows() {
    let arena = Arena::new();
    let folder = tempfile::tempdir().unwrap();
    let table = "v,zip,note\n1,02134,x\n9,50667,\"a\nb\"\n2,10115,y\n";
    let catalog = catalog_of(folder.path(), "a.csv", table.as_bytes());
    for engine in engines() {
        let best = run(&engine, "[{$sort: {v: -1}}, {$limit: 1}]", &catalog, &arena).unwrap();
        assert_same(
            &best,
            parse("[{v: 9, zip: '50667', note: 'a\\nb'}]", &arena),
            table,
        );
    }
}

#[test]
fn amounts_are_numbers() {
    column_gives(
        &["$75", "$1,200.50", "($50.00)", "-$3"],
        "[75, 1200.5, -50.0, -3]",
    );
    column_gives(&["1.234,5 €", "12 €", "20,25- €"], "[1234.5, 12, -20.25]");
    column_gives(
        &["1 234,5", "1\u{a0}000", "\u{2212}2"],
        "[1234.5, 1000, -2]",
    );
    column_gives(&["1'234.5", "１２．５", "CHF 7"], "[1234.5, 12.5, 7]");
    column_gives(&["+5", "-3", "1e3", "(4)"], "[5, -3, 1000.0, -4]");
    column_gives(&["1,234", "1,234,567"], "[1234, 1234567]");
    column_gives(
        &["0.30000000000000004", "-0", "NaN", "-Inf"],
        "[0.30000000000000004, -0.0, NaN, -Infinity]",
    );
    gives("a;b\n1,234;0,5\n", "[{a: 1.234, b: 0.5}]");
}

#[test]
fn a_neighbour_settles_a_column_whether_or_not_the_query_needs_it() {
    let Outcome { out, .. } = piped("v;b\n1,234;0,5\n", SUM, &[]);
    assert_eq!(out, "{\"_id\":null,\"s\":1.234}\n");
}

#[test]
fn short_doubles_are_the_nearest() {
    let mut rng = Rng::with_seed(1);
    let cells: Vec<String> = (0..2000)
        .map(|_| {
            format!(
                "{}.{:0digits$}",
                rng.u32(..99_999),
                rng.u32(..),
                digits = rng.usize(4..11)
            )
        })
        .collect();
    let arena = Arena::new();
    let folder = tempfile::tempdir().unwrap();
    let catalog = catalog_of(
        folder.path(),
        "a.csv",
        format!("v\n{}", cells.join("\n")).as_bytes(),
    );
    let documents = run(&engine(1, 500), "[]", &catalog, &arena).unwrap();
    let read: Vec<_> = documents
        .iter()
        .map(|document| document.get("v").as_f64())
        .collect();
    assert_eq!(
        read,
        Vec::from_iter(cells.iter().map(|cell| cell.parse().ok()))
    );
}

#[test]
fn days_and_times_are_dates() {
    let day = [
        "2026-01-15",
        "2026/1/15",
        "2026.01.15",
        "15.01.2026",
        "15/1/2026",
        "1/15/2026",
        "1/15/26",
        "15 Jan 2026",
        "15-JAN-26",
        "January 15th, 2026",
        "Thu, 15 Jan 2026",
        "2026年1月15日",
    ];
    let time = [
        "2026-01-15T21:30",
        "2026-01-15 22:30:00+01",
        "2026-01-15 21:30:00 UTC",
        "1/15/2026 9:30 PM",
        "15.01.2026, 21:30:00,000",
        "Thu Jan 15 21:30:00 2026",
        "15/Jan/2026:16:30:00 -0500",
        "Thu Jan 15 2026 22:30:00 GMT+0100 (Central European Standard Time)",
        "2026-01-15 21:30:00 +0000 UTC",
    ];
    for (cells, date) in [
        (&day[..], "2026-01-15"),
        (&time[..], "2026-01-15T21:30:00Z"),
    ] {
        for cell in cells {
            column_gives(
                &[cell, "NaT", "NaN", "0000-00-00"],
                &format!("[ISODate('{date}'), null, null, null]"),
            );
        }
    }
    column_gives(
        &["03/02/2026", "15/01/2026"],
        "[ISODate('2026-02-03'), ISODate('2026-01-15')]",
    );
    column_gives(
        &["03/02/2026", "01/15/2026"],
        "[ISODate('2026-03-02'), ISODate('2026-01-15')]",
    );
    column_gives(&["1/15/2026 12:05 AM"], "[ISODate('2026-01-15T00:05:00Z')]");
    for cell in [
        "1.2.10",
        "2024.1.5",
        "2026-02-30",
        "09:30",
        "2026-01",
        "May",
        "2026-01-15 09:30 CST",
    ] {
        column_gives(&[cell], &format!("['{cell}']"));
    }
}

#[test]
fn numbers_are_not_compared_with_a_date_unseen() {
    let since = "{$match: {v: {$gte: ISODate('2026-01-15')}}}, {$count: 'n'}";
    let pipeline = format!("[{since}]");
    let as_days = ["--column-type", "v=date(20060102)"];
    needs(
        &column(&["20260114", "20260115"]),
        &pipeline,
        "with a date",
        &as_days,
        r#"{"n":1}"#,
    );
    let serials = column(&["46036", "46037"]);
    assert_eq!(piped(&serials, &pipeline, &[]).status, 1);
    let days = "{$dateAdd: {startDate: ISODate('1899-12-30'), unit: 'day', amount: '$v'}}";
    let converted = format!("[{{$set: {{v: {days}}}}}, {since}]");
    assert_eq!(piped(&serials, &converted, &[]).out, "{\"n\":1}\n");
}

#[test]
fn a_column_that_could_be_misread_needs_a_flag() {
    let values = "[{$project: {_id: 0, v: {$toString: '$v'}}}, {$limit: 1}]";
    let ambiguous = column(&["03/02/2026", "01/04/2026"]);
    let february = r#"{"v":"2026-02-03T00:00:00.000Z"}"#;
    needs(
        &ambiguous,
        values,
        "line 2",
        &["--date-order", "dmy"],
        february,
    );
    assert_eq!(piped(&ambiguous, "[{$count: 'n'}]", &[]).out, "{\"n\":2}\n");
    let as_text = ["--column-type", "v=text"];
    needs(
        &column(&["13/02/2026", "02/13/2026"]),
        values,
        "other way round",
        &as_text,
        r#"{"v":"13/02/2026"}"#,
    );
    needs(
        &column(&["1/15/50"]),
        values,
        "century",
        &as_text,
        r#"{"v":"1/15/50"}"#,
    );
    needs(
        &column(&["1.5", "2,5"]),
        values,
        "line 3",
        &as_text,
        r#"{"v":"1.5"}"#,
    );
    needs(
        &column(&["1,234"]),
        SUM,
        "1,234",
        &["--decimal", "comma"],
        r#"{"_id":null,"s":1.234}"#,
    );
    let as_numbers = ["--column-type", "v=number"];
    needs(
        &column(&["$1", "€2"]),
        SUM,
        "another currency",
        &as_numbers,
        r#"{"_id":null,"s":3}"#,
    );
    needs(
        &column(&["1%", "2 %"]),
        SUM,
        "1%",
        &as_numbers,
        r#"{"_id":null,"s":3}"#,
    );
    needs(
        &column(&["007", "012"]),
        SUM,
        "007",
        &as_numbers,
        r#"{"_id":null,"s":19}"#,
    );
}

#[test]
fn text_among_numbers_is_never_summed_as_nothing() {
    let table = column(&["9", "10", "pending", "2"]);
    column_gives(&["9", "10", "pending", "2"], "['9', '10', 'pending', '2']");
    let each_cell = ["--column-type", "v=auto"];
    for (pipeline, expected) in [
        (SUM, r#"{"_id":null,"s":21}"#),
        (
            "[{$set: {w: {$ifNull: ['$v', 0]}}}, {$group: {_id: 0, s: {$avg: '$w'}}}]",
            r#"{"_id":0,"s":7.0}"#,
        ),
        ("[{$match: {v: {$gt: 9}}}]", r#"{"id":"k1","v":10}"#),
        (
            "[{$match: {$expr: {$lt: ['$v', 5]}}}]",
            r#"{"id":"k3","v":2}"#,
        ),
        ("[{$sort: {v: 1}}, {$limit: 1}]", r#"{"id":"k3","v":2}"#),
    ] {
        needs(&table, pipeline, "line 4", &each_cell, expected);
    }
    let count = "[{$group: {_id: 0, n: {$sum: {$cond: [{$eq: ['$v', 'pending']}, 1, 0]}}}}]";
    assert_eq!(piped(&table, count, &[]).out, "{\"_id\":0,\"n\":1}\n");
    let converted =
        "[{$set: {v: {$convert: {input: '$v', to: 'int', onError: 0}}}}, {$match: {v: 2}}]";
    assert_eq!(
        piped(&table, converted, &[]).out,
        "{\"id\":\"k3\",\"v\":2}\n"
    );
    let Outcome { out, .. } = piped(&column(&["$1,5", "pending", "$2"]), SUM, &each_cell);
    assert_eq!(out, "{\"_id\":null,\"s\":3.5}\n");
    let marked = "id,\"v\"\n1,\"10\"\n";
    needs(
        marked,
        SUM,
        "in quotes",
        &["--column-type", "v=number"],
        r#"{"_id":null,"s":10}"#,
    );
    let parsed = "[{$project: {d: {$year: {$dateFromString: {dateString: '$v', onError: null}}}}}]";
    needs(
        &column(&["2026-01-15"]),
        parsed,
        "for text",
        &["--column-type", "v=text"],
        r#"{"d":2026}"#,
    );
    let by_text = "[{$match: {v: {$gte: '2026-01'}}}, {$count: 'n'}]";
    needs(
        &column(&["2026-01-15"]),
        by_text,
        "ISODate",
        &["--column-type", "v=text"],
        r#"{"n":1}"#,
    );
}

#[test]
fn only_like_columns_settle_a_convention() {
    gives("sizes,w\n\"1,2\",1.250\n", "[{sizes: '1,2', w: 1.25}]");
    gives("a,b\n\"1,2\",\"0,5\"\n", "[{a: 1.2, b: 0.5}]");
    let comma = ["--decimal", "comma"];
    needs(
        "k,v\na,\"1,5\"\n",
        SUM,
        "list",
        &comma,
        r#"{"_id":null,"s":1.5}"#,
    );
    needs(
        "k\tv\na\t1.200\nb\t950\n",
        SUM,
        "1.200",
        &comma,
        r#"{"_id":null,"s":2150}"#,
    );
    let Outcome { status, errors, .. } = piped("us,de\n1/15/2026,03.02.2026\n", "[]", &[]);
    assert!(status == 1 && errors.contains("03.02.2026"), "{errors}");
}

#[test]
fn a_join_of_text_with_numbers_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("o.csv"), "n,customer\n1,10\n").unwrap();
    fs::write(folder.path().join("c.csv"), "id,name\n10,ann\nX9,bob\n").unwrap();
    let join = "db.o.aggregate([{$lookup: {from: 'c', localField: 'customer', foreignField: 'id', as: 'c'}},
        {$project: {name: '$c.name'}}])";
    let call = ["run", join, "--db", folder.path().to_str().unwrap()];
    let Outcome { status, errors, .. } = aggrow(&call, "");
    assert!(status == 1 && errors.contains("customer=text"), "{errors}");
    let as_text = [&call[..], &["--column-type", "customer=text"]].concat();
    assert_eq!(aggrow(&as_text, "").out, "{\"name\":[\"ann\"]}\n");
}
