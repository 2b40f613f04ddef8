//! Holds the tests of a `$match` that run on columns to their definitions.

use aggrow_column::Column;
use aggrow_functions::Regex;
use aggrow_functions::query::{Query, matches_at};
use aggrow_value::{Arena, Collation};
use fastrand::Rng;

use super::fixtures::{batch, context, predicate};
use crate::expr::PhysicalPredicate;
use crate::expr::kernels::matching;

/// The values of a field come from one or two of these.
#[rustfmt::skip]
const POOLS: &[&[&str]] = &[
    &["1", "2", "-7", "0"], &["Long(3)", "Long(-4)"], &["2.0", "NaN", "2.5"], &["'ab'", "'b'", "''"], &["null", "true"],
    &["[]", "[1, 2]", "[3]", "[2, -7, 0]"], &["['ab', 'c']", "[]"], &["[[1], [2, 3]]", "[[]]", "[1, [2], null]"],
    &["[{x: 1, y: 'b'}, {x: 2, y: 'ab'}]", "[{x: 2, y: 'b'}]", "[]"],
    &["[{x: [1, 2]}, {y: 'b'}]", "[{x: {z: 2}}, 2]", "[[{x: 2}]]", "[{x: [{z: 2}, {z: 1}], '0': 2}]"],
    &["{x: 2}", "{x: [1, 2], y: 'b'}"], &["Decimal128('2.00')", "Decimal128('1.50')"],
];

#[rustfmt::skip]
const TESTS: &[&str] = &[
    "{$eq: 2}", "{$gt: 1}", "{$lte: 'b'}", "{$eq: null}", "{$eq: []}", "{$gt: []}", "{$eq: [1, 2]}", "{$lt: MaxKey()}",
    "{$gte: Decimal128('2')}", "{$size: 0}", "{$size: 2}", "{$type: 'array'}", "{$type: 'number'}", "{$mod: [2, 0]}",
    "{$mod: [-3, -1]}", "{$regex: '^a'}", "{$elemMatch: {$gt: 1, $lt: 3}}", "{$elemMatch: {$not: {$gt: 1}}}",
    "{$elemMatch: {$size: 1}}", "{$elemMatch: {$elemMatch: {$eq: 2}}}", "{$elemMatch: {x: 2, y: 'b'}}",
    "{$elemMatch: {}}", "{$elemMatch: {x: {$ne: 2}}}", "{$elemMatch: {$or: [{'x.z': 2}, {y: {$exists: false}}]}}",
    "{$elemMatch: {'0': 2}}", "{$elemMatch: {x: {$elemMatch: {z: 1}}}}", "{$elemMatch: {'x.1': 2}}",
];

#[test]
fn field_tests_agree_with_definitions() {
    let context = context(Collation::SIMPLE);
    let mut rng = Rng::with_seed(0);
    let mut matched = 0;
    for _ in 0..60 {
        let values = [*rng.choice(POOLS).unwrap(), *rng.choice(POOLS).unwrap()];
        let values = values[..rng.usize(1..=2)].concat();
        let documents = (0..12).map(|_| format!("{{a: {}}}", rng.choice(&values).unwrap()));
        let documents = format!("[{}]", Vec::from_iter(documents).join(", "));
        let batch = batch(&documents);
        for written in TESTS
            .iter()
            .flat_map(|test| ["a", "a.x"].map(|path| format!("{{'{path}': {test}}}")))
        {
            let query = predicate(&written);
            let Query::Field(path, test) = &query else {
                panic!("{written} is not one test")
            };
            let arena = Arena::new();
            let documents = (0..batch.len()).map(|row| batch.documents.value(row, &arena));
            let matches = |document| matches_at(document, path, test, Collation::SIMPLE).unwrap();
            let expected = Vec::from_iter(documents.map(matches));
            let compiled = PhysicalPredicate::compile(&query, Collation::SIMPLE);
            let mask = compiled.mask(&batch, &context).unwrap();
            assert_eq!(Vec::from_iter(&mask), expected, "{written} on {batch:?}");
            matched += mask.count_set_bits();
        }
    }
    assert!(matched > 1_000, "only {matched} rows matched");
}

#[test]
fn the_literals_of_a_pattern_decide_as_the_engine_does() {
    #[rustfmt::skip]
    const PATTERN: &[&str] = &[
        "a", "b", "k", "S", "ab", "é", "\\.", ".", ".*", ".*?", ".+", "^", "$", "a*", "b?", "a+", "b{2}", "a{,1}", "{", "|",
        "(a|b)", "(?:ab)?", "(?i)", "(?=a)", "[ab]", "[^]a]", "[)|]", "\\w", "\\b", "\\Q.\\E", "\n", " ",
        "[[:<:]]", "[[:>:]]", "[[:upper:]]", "[^[:alpha:]]", "(?-a)", "\\p{Lu}", "[\\W]", "\\B",
    ];
    const TEXT: &[&str] = &[
        "a", "b", "A", "k", "\u{212a}", "s", "\u{17f}", "é", "É", ".", "\n", "\r", " ",
    ];
    let mut rng = Rng::with_seed(0);
    let drawn = |rng: &mut Rng, pieces: &[&str], most: usize| -> String {
        let count = rng.usize(..=most);
        (0..count).map(|_| *rng.choice(pieces).unwrap()).collect()
    };
    let mut texts = Vec::from_iter((0..150).map(|_| drawn(&mut rng, TEXT, 4)));
    texts.extend((0..50).map(|_| drawn(&mut rng, &TEXT[..3], 5)));
    // After these, the same short texts meet the pattern as it is compiled for much text.
    texts.extend((0..90).map(|_| drawn(&mut rng, TEXT, 90)));
    texts.extend_from_within(..200);
    let values = texts.iter().map(|text| aggrow_value::Value::String(text));
    let column = Column::from_iter(values);
    let mut matched = 0;
    for _ in 0..2_000 {
        let flags = *rng.choice(&["", "", "i", "s", "m", "x", "is"]).unwrap();
        let Ok(regex) = Regex::new(&drawn(&mut rng, PATTERN, 4), flags) else {
            continue;
        };
        let mask = matching(&column, &regex).unwrap();
        for (text, actual) in texts.iter().zip(&mask) {
            assert_eq!(
                actual,
                regex.is_match(text).unwrap(),
                "{regex:?} on {text:?}"
            );
        }
        matched += mask.count_set_bits();
    }
    assert!(matched > 50_000, "only {matched} texts matched");
}
