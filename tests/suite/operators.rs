//! The list of operators in the docs is the code's own, and each of them has a recorded case.

use std::fs;

use aggrow_plan::parse::{Category, supported};

use crate::cases::case_files;
use crate::harness::repository;

fn paragraph(start: &str, names: &[&str]) -> String {
    let mut lines = vec![start.to_owned()];
    for name in names {
        if lines.last().unwrap().len() + name.len() > 116 {
            lines.push(String::new());
        }
        lines.last_mut().unwrap().push_str(&format!(" `{name}`"));
    }
    lines
        .iter()
        .map(|line| format!("{}\n", line.trim_start()))
        .collect()
}

#[test]
fn the_docs_list_the_operators_of_the_tables() {
    let mut page = "# Operators

This page lists the stages and operators of MongoDB 8.3, and says which of them aggrow supports. A pipeline that uses a
refused one fails with code 238:

```console
$ aggrow run '[{$indexStats: {}}]' datasets/pets.json
error: aggrow does not support the stage $indexStats: it describes a running server, and files have none (code 238)
in the pipeline at line 1, column 3:
1 | [{$indexStats: {}}]
  |   ^^^^^^^^^^^
```

The lists are generated from the code's tables by `INSTA_UPDATE=always cargo test`.
"
    .to_owned();
    for category in Category::ALL {
        let (yes, no): (Vec<_>, Vec<_>) = category
            .known()
            .partition(|name| supported(category).contains(name));
        let (initial, rest) = category.noun().split_at(1);
        page += &format!(
            "\n## {}{rest}s\n\n{}",
            initial.to_uppercase(),
            paragraph("Supported:", &yes)
        );
        if !no.is_empty() {
            page += &format!("\n{}", paragraph("Refused:", &no));
        }
    }
    let path = repository("docs/operators.md");
    if std::env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always") {
        fs::write(&path, &page).unwrap();
    }
    assert!(
        fs::read_to_string(path).unwrap() == page,
        "docs/operators.md is stale: INSTA_UPDATE=always cargo test"
    );
}

#[test]
fn every_operator_has_a_case() {
    let cases: String = case_files()
        .iter()
        .map(|path| fs::read_to_string(path).unwrap())
        .collect();
    let names = Category::ALL.into_iter().flat_map(supported);
    // No mongod without Atlas can answer `$vectorSearch`, so `nearest.rs` holds it to a model.
    let untested: Vec<_> = names
        .filter(|&name| name != "$vectorSearch")
        .filter(|name| !cases.contains(&format!("{name}:")))
        .collect();
    assert!(
        untested.is_empty(),
        "tests/cases has no case for {untested:?}"
    );
}
