//! CSV and TSV as people save them.

use std::fs;

use aggrow::{Catalog, Format};
use aggrow_value::{Arena, Value, text};
use fastrand::Rng;

use crate::cluster::{layout, run_as_job};
use crate::command::aggrow;
use crate::harness::{assert_same, catalog_of, converted, engine, engines, run, to_bson};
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

fn piped(table: &str, pipeline: &str, flags: &[&str]) -> (i32, String, String) {
    let arguments = [&["run", pipeline, "-", "--input-format", "csv"], flags].concat();
    aggrow(&arguments, table)
}

/// The pipeline fails with those words, and with the flags it gives that JSON.
#[track_caller]
fn needs(table: &str, pipeline: &str, words: &str, flags: &[&str], expected: &str) {
    let (status, out, errors) = piped(table, pipeline, &[]);
    assert_eq!((status, &*out), (1, ""), "{table}");
    assert!(
        errors.contains(words) && errors.contains(flags[0]),
        "{table}: {errors}"
    );
    let (_, out, errors) = piped(table, pipeline, flags);
    assert_eq!(out.replace('\n', ""), expected, "{table}: {errors}");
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
    assert_eq!(piped(&table, "[{$limit: 1}]", &[]).1, first);
    let errors = piped(&table, "[{$match: {zip: 10000}}]", &[]).2;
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
    let (_, out, _) = piped("v;b\n1,234;0,5\n", SUM, &[]);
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
    assert_eq!(piped(&serials, &pipeline, &[]).0, 1);
    let days = "{$dateAdd: {startDate: ISODate('1899-12-30'), unit: 'day', amount: '$v'}}";
    let converted = format!("[{{$set: {{v: {days}}}}}, {since}]");
    assert_eq!(piped(&serials, &converted, &[]).1, "{\"n\":1}\n");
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
    assert_eq!(piped(&ambiguous, "[{$count: 'n'}]", &[]).1, "{\"n\":2}\n");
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
    assert_eq!(piped(&table, count, &[]).1, "{\"_id\":0,\"n\":1}\n");
    let converted =
        "[{$set: {v: {$convert: {input: '$v', to: 'int', onError: 0}}}}, {$match: {v: 2}}]";
    assert_eq!(piped(&table, converted, &[]).1, "{\"id\":\"k3\",\"v\":2}\n");
    let (_, out, _) = piped(&column(&["$1,5", "pending", "$2"]), SUM, &each_cell);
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
fn quotes_neither_join_rows_nor_change_text() {
    let notes = |table: &str, notes: &[&str]| {
        let documents = (1..)
            .zip(notes)
            .map(|(id, note)| format!("{{id: {id}, note: {note:?}}}"));
        gives(
            table,
            &format!("[{}]", documents.collect::<Vec<_>>().join(",")),
        );
    };
    notes(
        "id\tnote\n1\t\"open\n2\tplain\n3\tend\"\n",
        &["\"open", "plain", "end\""],
    );
    notes("id\tnote\n1\t\"open\n2\tplain\n", &["\"open", "plain"]);
    notes("id\tnote\n1\t\"Yes\"\n2\tplain\n", &["\"Yes\"", "plain"]);
    notes(
        "id\tnote\n1\t\"a, b\"\n2\t5\" disk\n",
        &["\"a, b\"", "5\" disk"],
    );
    notes("id\tnote\n1\t\"a, b\"\n2\tplain\n", &["a, b", "plain"]);
    notes(
        "id\tnote\n1\t\"two\nlines\"\n2\t\"say \"\"hi\"\"\"\n",
        &["two\nlines", "say \"hi\""],
    );
    notes(
        "id,note\n1,\"Best\" offer\n2,\"a,b\"\n",
        &["\"Best\" offer", "a,b"],
    );
    notes(
        "id,note\n1,\"say \\\"hi\\\", ok\"\n2,\"a\\\\b\"\n",
        &["say \"hi\", ok", "a\\b"],
    );
    notes("id,note\n1,\"C:\\dir\\\"\n", &["C:\\dir\\"]);
    notes("id, note\n1, \"Lee, A\" \n2, \" b \"\n", &["Lee, A", " b "]);
    notes(
        "id,note\n1,\"12 Main St\nRome, NY\"\n",
        &["12 Main St\nRome, NY"],
    );

    let count = "[{$count: 'n'}]";
    let unquoted = ["--quoting", "none"];
    needs(
        "id,\"note\n1,a\n2,b\"\n",
        count,
        "line 1",
        &unquoted,
        r#"{"n":2}"#,
    );
    let beside_a_good_one = "id,note\n1,\"a, b\"\n2,\"open\n3,plain\n4,5 inch\"\n";
    assert!(piped(beside_a_good_one, count, &[]).2.contains("line 3"));
    needs(
        "id,note\n1,\"open\n2,plain\n3,end\"\n",
        count,
        "line 2",
        &unquoted,
        r#"{"n":3}"#,
    );
    needs(
        "id,note\n1,\"x\n2,y\n3,\"z\n",
        count,
        "line 2",
        &unquoted,
        r#"{"n":3}"#,
    );
    needs(
        "id,note\n1,x\n2,\"cut",
        count,
        "line 3",
        &unquoted,
        r#"{"n":2}"#,
    );
    needs(
        "id,note\n1,\"say \"hi\" ok\"\n",
        count,
        "line 2",
        &unquoted,
        r#"{"n":1}"#,
    );
}

#[test]
fn the_same_bad_rows_are_skipped_at_every_batch_size() {
    let row = |id: usize| match id % 50 {
        7 => format!("{id},\"stray\n"),
        8 => format!("{id},\"two\nlines\"\n"),
        9 => format!("{id},too,long\n"),
        _ => format!("{id},x\n"),
    };
    let table = format!("id,note\n{}", (0..500).map(row).collect::<String>());
    for size in ["1", "3", "8192"] {
        let (_, out, errors) = piped(
            &table,
            "[{$count: 'n'}]",
            &["--skip-bad-rows", "--batch-size", size],
        );
        assert_eq!(out, "{\"n\":480}\n");
        assert!(errors.contains("skipped 20"), "{errors}");
    }
}

#[test]
fn a_row_of_data_is_never_the_header() {
    let two = "[{name: 'ann', v: 1}, {name: 'bob', v: 2}]";
    gives("Scores\nname,v\nann,1\nbob,2\n", two);
    gives("name,v\nann,1\nname,v\n\u{feff}name,v\n,\nbob,2\n", two);
    gives(
        "By,Lee\n\na,b,c\nx,y,1\nx,z,2\n",
        "[{a: 'x', b: 'y', c: 1}, {a: 'x', b: 'z', c: 2}]",
    );
    gives(
        "Towns\n\nname,city\nann,rome\n",
        "[{name: 'ann', city: 'rome'}]",
    );
    gives(
        "land,2020,2021\nfr,5,6\n",
        "[{land: 'fr', '2020': 5, '2021': 6}]",
    );
    gives(",v\n0,5\n", "[{field0: 0, v: 5}]");

    let count = "[{$count: 'n'}]";
    let headless = ["--header-line", "0"];
    for first in ["1,pending", "ann,n/a", "ann,2000"] {
        needs(
            &format!("{first}\nbob,25\n"),
            count,
            "line 1",
            &headless,
            r#"{"n":2}"#,
        );
    }
    needs(
        "ann,09:30\nbob,10:15\n",
        count,
        "line 1",
        &headless,
        r#"{"n":2}"#,
    );
    let third = ["--header-line", "3"];
    needs(
        "Report,Sales\n\nitem,v\na,1\n",
        count,
        "line 3",
        &third,
        r#"{"n":1}"#,
    );
    gives("Account:;DE1;\n;;\nname;v;\nann;1;\nbob;2;\n", two);
    needs(
        "name,city\nann,rome\nbob,oslo,east\ncid,bern,west\ndan,riga,north\n",
        count,
        "line 3",
        &headless,
        r#"{"n":5}"#,
    );
    needs("ann,30\nbob,25\n", count, "line 1", &headless, r#"{"n":2}"#);
    needs(
        "ann,1990\nbob,1985\n",
        count,
        "line 1",
        &headless,
        r#"{"n":2}"#,
    );
    needs(
        "ann,2026-01-15\nbob,2026-01-16\n",
        count,
        "line 1",
        &headless,
        r#"{"n":2}"#,
    );
    needs(
        "ann,rome\nbob,rome\n",
        count,
        "line 1",
        &headless,
        r#"{"n":2}"#,
    );
    needs(
        "Towns\nname,city\nann,rome\n",
        count,
        "line 2",
        &["--header-line", "2"],
        r#"{"n":1}"#,
    );
}

#[test]
fn units_totals_and_notes_are_no_data() {
    let two = "[{item: 'a', v: 10}, {item: 'b', v: 20}]";
    gives("item,v\n,kg\na,10\nb,20\n", two);
    gives("item,v\na,10\nb,20\nTotal,30\n", two);
    gives("item,v\na,10\nb,20\n\nSumme:,30.00\n,\n", two);
    gives(
        "item,v\na,1\nb,2\nc,3\n",
        "[{item: 'a', v: 1}, {item: 'b', v: 2}, {item: 'c', v: 3}]",
    );
    gives(
        "item,v\nUp,96\nTotal Recall,113\n",
        "[{item: 'Up', v: 96}, {item: 'Total Recall', v: 113}]",
    );

    let thirty = r#"{"_id":null,"s":30}"#;
    needs(
        "v,w\nfurlongs,stones\n10,1\n20,2\n",
        SUM,
        "line 2",
        &["--skip-rows", "1"],
        thirty,
    );
    let footer = ["--skip-footer", "1"];
    for last in ["(2 rows)\n", "\nSource,\n", "Total,30\nSource: ERP,\n"] {
        needs(
            &format!("item,v\na,10\nb,20\n{last}"),
            SUM,
            "last row",
            &footer,
            thirty,
        );
    }
    needs(
        "item,v,w\na,10,1\nb,20,2\nc,3",
        SUM,
        "incomplete",
        &footer,
        thirty,
    );
    let skip = ["--totals", "skip"];
    for last in [
        "Total,31",
        ",30",
        "NULL,30",
        "All,30",
        "Total 2026,30",
        "Average,15",
        "Total,30\nMean,15",
    ] {
        needs(
            &format!("item,v\na,10\nb,20\n{last}\n"),
            SUM,
            "line 4",
            &skip,
            thirty,
        );
    }
    needs(
        "item,v,w\na,5,4\nb,5,3\nc,20,2\nx,30,9\n",
        SUM,
        "line 5",
        &skip,
        thirty,
    );
    needs(
        "item,v\nTotal,30\na,10\nb,20\n",
        SUM,
        "line 2",
        &skip,
        thirty,
    );
    let subtotals = "r,item,v\nN,a,10\nN,b,15\nN Total,,25\nS,c,5\nS,Total,5\nGrand Total,,30\n";
    needs(subtotals, SUM, "line 4", &skip, thirty);
    needs(
        "item,v,fines\nShell,10,0\nTotal,20,0\n",
        SUM,
        "line 3",
        &["--totals", "keep"],
        thirty,
    );
    for table in [
        "id,item,v\n1,Shirt,5\n2,Hose,15\n3,Overall,10\n",
        "stat,v\nmin,1\nmax,25\nmean,4\n",
    ] {
        assert_eq!(piped(table, SUM, &[]).1.trim(), thirty);
    }
}

#[test]
fn a_byte_order_mark_does_not_hide_a_quote() {
    gives(
        "\u{feff}\"id, full\",\"v\"\n\"1\",\"2.5\"\n",
        "[{'id, full': 1, v: 2.5}]",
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
    let (status, _, errors) = piped("us,de\n1/15/2026,03.02.2026\n", "[]", &[]);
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
    let (status, _, errors) = aggrow(&call, "");
    assert!(status == 1 && errors.contains("customer=text"), "{errors}");
    let as_text = [&call[..], &["--column-type", "customer=text"]].concat();
    assert_eq!(aggrow(&as_text, "").1, "{\"name\":[\"ann\"]}\n");
}

#[test]
fn headers_name_arrays_and_objects() {
    gives(
        "tags[0],tags[1],items[0].n,m[0][0]\n1,02,2,5\n,7,n/a,\n",
        "[{tags: ['1', '02'], items: [{n: 2}], m: [[5]]}, {tags: [null, '7']}]",
    );
    gives(
        "a,a.1,b.1,size[cm],pop[1],No.\n1,2,3,4,5,6\n",
        "[{a: 1, 'a.1': 2, b: {'1': 3}, 'size[cm]': 4, 'pop[1]': 5, 'No.': 6}]",
    );
    gives(
        "n.int64(),d.date(02.01.2006),_id\n5,03.02.2026,1\n",
        "[{_id: 1, n: Long(5), d: ISODate('2026-02-03')}]",
    );
    let (status, _, errors) = piped("a,a\n1,2\n", "[]", &[]);
    assert!(status == 1 && errors.contains("twice"), "{errors}");
}

#[track_caller]
fn reads_back(documents: &[Value<'_>]) {
    let arena = Arena::new();
    let folder = tempfile::tempdir().unwrap();
    let original = catalog_of(folder.path(), "a.bson", &to_bson(documents));
    for (format, name) in [(Format::Csv, "a.csv"), (Format::Tsv, "a.tsv")] {
        let written = converted(&engine(2, 2), &original, format);
        let shown = String::from_utf8_lossy(&written);
        let copy = catalog_of(folder.path(), name, &written);
        let read = run(&engine(2, 2), "[]", &copy, &arena);
        assert_same(
            &read.unwrap_or_else(|error| panic!("{shown}\n{error}")),
            documents,
            &shown,
        );
    }
}

#[test]
fn what_is_written_reads_back() {
    for documents in [
        "[{phone: '+49 221', '=h': \"'=1\", n: -5}]",
        "[{'a.b': 1, a: {b: 2, 'c.d': 3}, 'a.1': 4, 't[0]': 5, 'x.string()': 6, ' y': 7}]",
        "[{zip: '50667'}, {}, {zip: '10115'}]",
        "[{day: '2026-01-15', 'a b': '2026-01-15 09:30', n: 1}]",
        "[{'2020': 2020, 'true': true}]",
        "[{a: 1, b: 'x'}, {}, {a: 2.0, b: ''}, {a: 1e300, b: 3}]",
        "[{item: 'a', v: 10}, {item: 'b', v: 20}, {item: 'Total', v: 30}]",
        "[{'a.string()': '12'}]",
        "[{k: 'a', v: 0}, {k: 'b', v: 500}, {k: 'c'}, {k: 'd', v: 500}]",
        "[{w: 1.234, sizes: '1,5'}]",
        "[{size: 'M'}, {size: '38', q: 1}]",
        "[{id: 1, address: 'Main St 1\\n2,Rome'}]",
        "[{a: 'a', b: 'b'}, {a: 'kg', b: 'x'}]",
        "[{_id: ObjectId('65a1b2c3d4e5f60718293a4b'), at: new Date(-1), l: [1, {a: 'x'}], j: '[1]', b: BinData(0, 'AA==')}]",
    ] {
        reads_back(parse(documents, &Arena::new()));
    }
}

#[test]
fn any_mix_of_awkward_strings_reads_back() {
    let arena = Arena::new();
    let values = r#"['', ' ', 'x', ' x ', '7', '007', '1,234', '$5', '5%', 'n/a', 'NaN', 'true', '03/02/2026', '[1]', '"',
        '"a" b', 'a\\"', 'a\nb', 'a\tb', '=1', "'", "'-", 'kg', 'Total', 7, 2.5]"#;
    let values = text::parse(values, &arena).unwrap().as_array().unwrap();
    let mut rng = Rng::with_seed(2);
    for _ in 0..150 {
        let few = [(); 3].map(|()| values[rng.usize(..values.len())]);
        let document = |id| {
            let [a, b] = [(); 2].map(|()| few[rng.usize(..3)]);
            Value::object(&arena, [("a", a), ("id", Value::Int(id)), ("b", b)])
        };
        reads_back(&(0..3).map(document).collect::<Vec<_>>());
    }
}
