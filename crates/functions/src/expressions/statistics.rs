//! Accumulators used as expressions: over their arguments, or over the items of their only one.

use std::cmp::Ordering;

use aggrow_value::{Sum, Value, compare};

use crate::Signature::Any;
use crate::{Context, Function};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("$sum", Any, |_, args| {
        Ok(Sum::from_iter(operands(args)).total())
    })
    .infallible(),
    Function::new("$avg", Any, |_, args| {
        Ok(Sum::from_iter(operands(args)).average())
    })
    .infallible(),
    Function::new("$min", Any, |cx, args| {
        Ok(extreme(cx, args, Ordering::Less))
    })
    .infallible()
    .commutative(),
    Function::new("$max", Any, |cx, args| {
        Ok(extreme(cx, args, Ordering::Greater))
    })
    .infallible()
    .commutative(),
    STD_DEV_POP,
    STD_DEV_SAMP,
];

pub(crate) const STD_DEV_POP: Function =
    Function::new("$stdDevPop", Any, |_, args| Ok(deviation(args, 0.0))).infallible();
pub(crate) const STD_DEV_SAMP: Function =
    Function::new("$stdDevSamp", Any, |_, args| Ok(deviation(args, 1.0))).infallible();

pub(super) fn operands<'a>(args: &[Value<'a>]) -> impl Iterator<Item = Value<'a>> {
    if let [Value::Array(items)] = args {
        items
    } else {
        args
    }
    .iter()
    .copied()
}

fn extreme<'a>(cx: &Context<'a>, args: &[Value<'a>], side: Ordering) -> Value<'a> {
    let values = operands(args).filter(|value| !value.is_nullish());
    values
        .reduce(|best, next| {
            if compare(next, best, cx.collation) == side {
                next
            } else {
                best
            }
        })
        .unwrap_or(Value::Null)
}

/// Welford's method. `correction` is what the count loses in the divisor.
fn deviation(args: &[Value<'_>], correction: f64) -> Value<'static> {
    let mut count = 0.0;
    let mut mean = 0.0;
    let mut squares = 0.0;
    for number in operands(args).filter_map(|value| value.as_f64()) {
        count += 1.0;
        let step = number - mean;
        mean += step / count;
        squares += step * (number - mean);
    }
    if count > correction {
        Value::Double((squares / (count - correction)).sqrt())
    } else {
        Value::Null
    }
}
