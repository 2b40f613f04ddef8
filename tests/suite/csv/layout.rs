//! Quotes, headers, units and totals: which text is a cell, and which rows are data.

use super::{SUM, gives, needs, piped};
use crate::command::Outcome;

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
    assert!(
        piped(beside_a_good_one, count, &[])
            .errors
            .contains("line 3")
    );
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
        let Outcome { out, errors, .. } = piped(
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
        assert_eq!(piped(table, SUM, &[]).out.trim(), thirty);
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
    let Outcome { status, errors, .. } = piped("a,a\n1,2\n", "[]", &[]);
    assert!(status == 1 && errors.contains("twice"), "{errors}");
}
