//! Holds the set of an `$in` to MongoDB's equality, on values that are equal across types or nearly so.

use aggrow_functions::query::ValueSet;
use aggrow_value::{Arena, Value, equal, text};

use super::fixtures::collations;

const VALUES: &str = r#"[
    0, -0.0, Decimal128("-0"), Decimal128("0E+6000"), 1, 1.0, Long(1), Decimal128("1.00"), 2.5, Decimal128("2.5"), 0.1,
    Decimal128("0.1"), NaN, Decimal128("NaN"), Infinity, Decimal128("Infinity"), 9007199254740992.0,
    Long("9007199254740992"), Long("9007199254740993"), Decimal128("9007199254740993"), Long("9223372036854775807"),
    9223372036854775808.0, Decimal128("9223372036854775808"), Long("-9223372036854775808"), -9223372036854775808.0,
    Decimal128("-9223372036854775808"), 1000, Decimal128("1E+3"), "", "a", "A", "á", "1", "01", null, undefined, true,
    new Date(1), ObjectId("000000000000000000000001"), ObjectId("000000000000000000000002"), [1], [1.0], ["a"], ["A"],
    [], {a: 1}, {a: Long(1)}, {A: 1}, /a/, MinKey(), MaxKey(),
]"#;

#[test]
fn sets_agree_with_equality() {
    let arena = Arena::new();
    let mut values = text::parse(VALUES, &arena)
        .unwrap()
        .as_array()
        .unwrap()
        .to_vec();
    values.push(Value::Symbol("a"));
    let mut rng = fastrand::Rng::with_seed(1);
    let mut sets: Vec<_> = values.iter().map(|&value| vec![value]).collect();
    sets.extend((0..50).map(|size| rng.choose_multiple(values.iter().copied(), size)));
    values.push(Value::Missing);
    for collation in collations() {
        for members in &sets {
            let set = ValueSet::new(members.clone(), &collation);
            for &value in &values {
                let expected = members
                    .iter()
                    .any(|&member| equal(member, value, &collation));
                assert_eq!(set.contains(value), expected, "{value:?} in {set:?}");
            }
        }
    }
}
