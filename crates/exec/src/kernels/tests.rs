//! Holds every kernel to its function's definition, on every pairing of some awkward columns.

use aggrow_column::Column;
use aggrow_functions::{Signature, expressions};
use aggrow_value::{Arena, Collation, text};

use super::KERNELS;
use crate::eval::{apply, by_definition};

/// Columns of four rows each.
const COLUMNS: &str = r#"[
    [1, -2, 3, 40], [0, 2147483647, -2147483648, 7], [Long(1), Long(-2), Long(3), Long(1000)],
    [Long("9223372036854775807"), Long("-9223372036854775808"), Long("9007199254740993"), Long(0)],
    [1.0, -2.5, 3.0, 1e300], [0.0, -0.0, NaN, -Infinity], [9007199254740992.0, 0.1, Infinity, 2147483647.0],
    [1, 2.5, Long(3), Decimal128("4")], [1, null, 2.5, ""], ["", "a", "a longer string than a view", "b"], ["b", "a", "", "é"],
    [new Date(0), new Date(-1), new Date(1700000000000), new Date(86399999)], [true, false, false, true],
    [[], [1, 2], [2147483647, 1], [-3]], [[0.1, 0.2], [], [1e308, 1e308], [1.5]], [[1, "x"], [[2]], [], [Long(2), 0.5]],
]"#;

fn shown(result: aggrow_value::Result<Column>) -> Option<Vec<String>> {
    let mut rows = Vec::new();
    result.ok()?.for_each(|value| rows.push(value.to_string()));
    Some(rows)
}

#[test]
fn kernels_agree_with_definitions() {
    let arena = Arena::new();
    let written = text::parse(COLUMNS, &arena).unwrap().as_array().unwrap();
    let mut columns: Vec<Column> =
        written.iter().map(|rows| rows.as_array().unwrap().iter().copied().collect()).collect();
    let constants: Vec<_> =
        columns.iter().flat_map(|c| (0..4).map(|row| Column::Constant(c.constant(row), 4))).collect();
    columns.extend(constants);
    for (names, kernel) in KERNELS {
        for function in names.iter().map(|name| expressions::find(name).unwrap()) {
            let pairs = columns.iter().flat_map(|a| columns.iter().map(|b| vec![a.clone(), b.clone()]));
            let calls = columns.iter().map(|column| vec![column.clone()]).chain(pairs);
            let mut accepted = 0;
            for arguments in calls.filter(|arguments| match function.signature {
                Signature::Exactly(count) => arguments.len() == count,
                Signature::Between(least, most, _) => (least..=most).contains(&arguments.len()),
                _ => true,
            }) {
                accepted += usize::from(kernel(function.name, &arguments, Collation::SIMPLE).is_some());
                let expected = shown(by_definition(function, 0, &arguments, 4, Collation::SIMPLE));
                let actual = shown(apply(function, 0, &arguments, 4, Collation::SIMPLE));
                assert_eq!(actual, expected, "{function:?} of {arguments:?}");
            }
            assert!(accepted > 0, "no column here reaches the kernel of {function:?}");
        }
    }
}
