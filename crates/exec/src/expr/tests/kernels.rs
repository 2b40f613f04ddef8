//! Holds every kernel to its function's definition, on every pairing of some awkward columns.

use aggrow_column::Column;
use aggrow_functions::{Function, Signature, expressions};
use aggrow_plan::{Call, Expr};
use aggrow_value::{Arena, Collation, Constant, Value, text};

use crate::expr::function::{BoundFunction, Environment};
use crate::expr::guard::Guard;
use crate::expr::kernels::KERNELS;

/// Columns of four rows each.
const COLUMNS: &str = r#"[
    [1, -2, 3, 40], [0, 2147483647, -2147483648, 7], [Long(1), Long(-2), Long(3), Long(1000)],
    [Long("9223372036854775807"), Long("-9223372036854775808"), Long("9007199254740993"), Long(0)],
    [1.0, -2.5, 3.0, 1e300], [0.0, -0.0, NaN, -Infinity], [9007199254740992.0, 0.1, Infinity, 2147483647.0],
    [1, 2.5, Long(3), Decimal128("4")], [1, null, 2.5, ""], ["", "a", "a longer string than a view", "b"], ["b", "a", "", "é"],
    [new Date(0), new Date(-1), new Date(1700000000000), new Date(86399999)], [true, false, false, true],
    [new Date(Long("9223372036854775807")), new Date(Long("-9223372036854775808")), new Date(1609459200000), new Date(1)],
    [[], [1, 2], [2147483647, 1], [-3]], [[0.1, 0.2], [], [1e308, 1e308], [1.5]], [[1, "x"], [[2]], [], [Long(2), 0.5]],
]"#;

/// Constants for the named parameters that take no column, where `undefined` leaves the argument out.
const SETTINGS: &str = r#"{
    timezone: [undefined, "UTC", "-03:30", "Asia/Tehran", null], startOfWeek: [undefined, "tue", null],
    unit: ["millisecond", "second", "hour", "day", "week", "month"], binSize: [undefined, 7, 0, 1e12],
}"#;

/// Each call to try: which arguments it leaves out, and the arguments.
fn calls(function: &Function, columns: &[Column]) -> Vec<(u32, Vec<Column>)> {
    let (Signature::Named(named) | Signature::DateInZone(named)) = function.signature else {
        let pairs = columns
            .iter()
            .flat_map(|a| columns.iter().map(|b| vec![a.clone(), b.clone()]));
        let calls = columns
            .iter()
            .map(|column| vec![column.clone()])
            .chain(pairs);
        let fits = |arguments: &Vec<Column>| match function.signature {
            Signature::Exactly(count) => arguments.len() == count,
            Signature::Between(least, most, _) => (least..=most).contains(&arguments.len()),
            _ => true,
        };
        return calls.filter(fits).map(|arguments| (0, arguments)).collect();
    };
    let arena = Arena::new();
    let settings = text::parse(SETTINGS, &arena).unwrap();
    let mut calls = vec![(0, Vec::new())];
    for (index, parameter) in named.parameters.iter().enumerate() {
        let constant = |value| Column::Constant(Constant::new(value), 4);
        let choices: Vec<(u32, Column)> = match settings.get(parameter.name) {
            Value::Array(values) => {
                let choice = |&value| match value {
                    Value::Undefined => (1 << index, constant(Value::Missing)),
                    _ => (0, constant(value)),
                };
                values
                    .iter()
                    .map(choice)
                    .chain([(0, constant(Value::Missing))])
                    .collect()
            }
            _ => {
                let is_date = |column: &&Column| matches!(column.value(0, &arena), Value::Date(_));
                columns
                    .iter()
                    .filter(is_date)
                    .take(4)
                    .chain(&columns[..1])
                    .map(|column| (0, column.clone()))
                    .collect()
            }
        };
        let extended = |(omitted, arguments): (u32, Vec<Column>)| {
            choices.iter().map(move |(bit, column)| {
                (
                    omitted | bit,
                    [&arguments[..], std::slice::from_ref(column)].concat(),
                )
            })
        };
        calls = calls.into_iter().flat_map(extended).collect();
    }
    calls
}

/// A call whose arguments are constant where those columns are.
fn call_of(function: &'static Function, omitted: u32, arguments: &[Column]) -> Call {
    let written = |column: &Column| match column {
        Column::Constant(constant, _) => Expr::Constant(constant.clone()),
        _ => Expr::root(),
    };
    Call {
        function,
        arguments: arguments.iter().map(written).collect(),
        omitted,
        span: None,
    }
}

fn shown(result: aggrow_value::Result<Column>) -> Option<Vec<String>> {
    let mut rows = Vec::new();
    result.ok()?.for_each(|value| rows.push(value.to_string()));
    Some(rows)
}

#[test]
fn kernels_agree_with_definitions() {
    let arena = Arena::new();
    let written = text::parse(COLUMNS, &arena).unwrap().as_array().unwrap();
    let mut columns: Vec<Column> = written
        .iter()
        .map(|rows| rows.as_array().unwrap().iter().copied().collect())
        .collect();
    let constants: Vec<_> = columns
        .iter()
        .flat_map(|c| (0..4).map(|row| Column::Constant(c.constant(row), 4)))
        .collect();
    columns.extend(constants);
    let environment = Environment {
        collation: Collation::SIMPLE,
        guard: Guard::NONE,
        metrics: None,
    };
    for (name, kernel) in KERNELS {
        let function = expressions::find(name).unwrap();
        let mut accepted = 0;
        for (omitted, arguments) in calls(function, &columns) {
            let plain = BoundFunction::new(function, omitted);
            let expected = shown(plain.by_definition(&arguments, 4, environment));
            let prepared =
                BoundFunction::of(&call_of(function, omitted, &arguments), Collation::SIMPLE);
            for bound in [plain, prepared] {
                let context = bound.context(&arena, Collation::SIMPLE);
                accepted += usize::from(kernel(&context, &arguments).is_some());
                let actual = shown(bound.apply(&arguments, 4, environment));
                assert_eq!(actual, expected, "{function:?} of {arguments:?}");
            }
        }
        assert!(
            accepted > 0,
            "no column here reaches the kernel of {function:?}"
        );
    }
}
