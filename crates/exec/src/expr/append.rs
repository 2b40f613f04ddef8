//! A `$reduce` that appends to its value, as this one does to flatten an array:
//!
//! ```text
//! {$reduce: {input: "$lists", initialValue: [], in: {$concatArrays: ["$$value", "$$this"]}}}
//! ```
//!
//! Step by step it would copy the value once for each item. But the function is associative, so one call with the
//! operands of all steps gives the same.

use aggrow_column::{Builder, Column, ContiguousArrays, Kind};
use aggrow_functions::{Context, Function};
use aggrow_plan::{Expr, Switch, Variable};
use aggrow_value::bson::payload_size;
use aggrow_value::{Arena, ArenaVec, Constant, Result, Value};

use super::scope::Scope;

struct Associative {
    name: &'static str,
    /// The kind of value that it appends to.
    takes: fn(Kind) -> bool,
    /// An operand that leaves any such value exactly as it is.
    identity: Option<Value<'static>>,
}

const ASSOCIATIVE: &[Associative] = &[
    Associative {
        name: "$concatArrays",
        takes: |kind| kind == Kind::Array,
        identity: Some(Value::Array(&[])),
    },
    Associative {
        name: "$concat",
        takes: |kind| kind == Kind::String,
        identity: Some(Value::String("")),
    },
    Associative {
        name: "$setUnion",
        takes: |kind| kind == Kind::Array,
        identity: None,
    },
    Associative {
        name: "$mergeObjects",
        takes: Kind::is_object,
        identity: None,
    },
];

/// The function by which a body appends.
#[derive(Clone, Copy)]
pub struct Append {
    function: &'static Function,
    associative: &'static Associative,
}

impl Append {
    /// If the body only appends to `value`: how, and an expression for the array of one step's other operands.
    pub fn find(body: &Expr, value: Variable) -> Option<(Append, Expr)> {
        let append = Append::called_by(body)?;
        Some((append, append.operands(body, value)?))
    }

    fn called_by(body: &Expr) -> Option<Append> {
        match body {
            Expr::Call(call) => {
                let function = call.function;
                let associative = ASSOCIATIVE.iter().find(|own| own.name == function.name)?;
                Some(Append {
                    function,
                    associative,
                })
            }
            Expr::Switch(switch) => {
                let results = switch.branches.iter().map(|(_, then)| then);
                results.chain(&switch.default).find_map(Append::called_by)
            }
            _ => None,
        }
    }

    fn operands(self, step: &Expr, value: Variable) -> Option<Expr> {
        let is_value =
            |expr: &Expr| matches!(expr, Expr::Path(own, path) if *own == value && path.is_empty());
        match step {
            _ if is_value(step) => {
                let identity = Expr::Constant(Constant::fixed(self.associative.identity?));
                Some(Expr::Array(vec![identity]))
            }
            Expr::Call(call) if call.function.name == self.function.name => {
                let [first, rest @ ..] = &call.arguments[..] else {
                    return None;
                };
                let appends = is_value(first) && !rest.is_empty();
                let is_independent = !rest.iter().any(|operand| operand.uses(value));
                (appends && is_independent).then(|| Expr::Array(rest.to_vec()))
            }
            Expr::Switch(switch) => {
                let mut switch = Switch::clone(switch);
                if switch.branches.iter().any(|(case, _)| case.uses(value)) {
                    return None;
                }
                let results = switch.branches.iter_mut().map(|(_, then)| then);
                for result in results.chain(&mut switch.default) {
                    *result = self.operands(result, value)?;
                }
                Some(Expr::Switch(Box::new(switch)))
            }
            _ => None,
        }
    }

    /// Whether one call gives what the steps would, if it gives anything.
    pub fn can_start_from(self, initial: &Column) -> bool {
        initial.mask_kinds(self.associative.takes).count_set_bits() == initial.len()
    }

    /// Each row's value after all its steps. `operands` has an array for each item of `arrays`.
    pub fn apply(
        self,
        initial: &Column,
        arrays: &ContiguousArrays,
        operands: &Column,
        scope: &Scope<'_>,
    ) -> Result<Column> {
        if let Some(metrics) = scope.metrics {
            metrics.count_fallback(scope.len);
        }
        let mut results = Builder::default();
        let mut arena = Arena::new();
        let mut bytes = 0;
        for row in 0..scope.len {
            arena.reset();
            let mut arguments = ArenaVec::new_in(&arena);
            arguments.push(initial.value(row, &arena));
            for item in arrays.range(row) {
                let step = operands.value(item, &arena);
                arguments.extend_from_slice_copy(step.as_array().unwrap_or_default());
            }
            let context = Context::new(self.function, &arena, scope.collation);
            let result = match arguments[..] {
                [initial] => initial,
                _ => (self.function.evaluate)(&context, &arguments)?,
            };
            bytes += payload_size(result);
            scope.guard.admit_bytes(bytes, "$reduce")?;
            results.push(result);
        }
        Ok(results.finish())
    }
}
