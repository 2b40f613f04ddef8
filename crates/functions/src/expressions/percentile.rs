//! Medians and percentiles. Each is exact: the least number that at least that fraction of the numbers do not exceed.

use aggrow_value::{ArenaVec, Result, Value, bail, codes, ensure};

use crate::Signature::Exactly;
use crate::{Context, Function};

codes! { P_NOT_ARRAY = 7750301, P_NOT_NUMBER = 7750302, P_OUT_OF_RANGE = 7750303 }

/// Takes the input.
pub const MEDIAN: Function = Function::new("$median", Exactly(1), |cx, args| {
    Ok(select(&mut numbers(cx, args[0]), 0.5))
})
.infallible();

/// Takes the input, and fractions that have passed [`check_fractions`].
pub const PERCENTILE: Function = Function::new("$percentile", Exactly(2), |cx, args| {
    let mut numbers = numbers(cx, args[0]);
    let fractions = args[1]
        .as_array()
        .unwrap_or_default()
        .iter()
        .filter_map(Value::as_f64);
    Ok(Value::array(
        cx.arena,
        fractions.map(|fraction| select(&mut numbers, fraction)),
    ))
})
.infallible();

/// Checks the argument `p`.
pub fn check_fractions(p: Value<'_>) -> Result<()> {
    let expected = "$percentile takes an array of numbers from 0 to 1 as p";
    let Value::Array(fractions @ [_, ..]) = p else {
        bail!(P_NOT_ARRAY, "{expected}, not {p}")
    };
    for fraction in fractions {
        let Some(number) = fraction.as_f64() else {
            bail!(P_NOT_NUMBER, "{expected}, and {fraction} is no number")
        };
        ensure!(
            (0.0..=1.0).contains(&number),
            P_OUT_OF_RANGE,
            "{expected}, and {fraction} is out of range"
        );
    }
    Ok(())
}

/// The numbers of an array, but for NaN; or one number that stands alone.
fn numbers<'a>(cx: &Context<'a>, input: Value<'a>) -> ArenaVec<'a, f64> {
    match input {
        Value::Array(items) => ArenaVec::from_iter_in(
            items
                .iter()
                .filter_map(Value::as_f64)
                .filter(|number| !number.is_nan()),
            cx.arena,
        ),
        _ => ArenaVec::from_iter_in(input.as_f64(), cx.arena),
    }
}

fn select(numbers: &mut [f64], fraction: f64) -> Value<'static> {
    percentile(numbers, fraction).map_or(Value::Null, Value::Double)
}

/// It reorders the numbers, and gives `None` if there are none.
pub fn percentile(numbers: &mut [f64], fraction: f64) -> Option<f64> {
    if numbers.is_empty() {
        return None;
    }
    let rank = ((fraction * numbers.len() as f64).ceil() as usize).clamp(1, numbers.len());
    let (_, selected, _) = numbers.select_nth_unstable_by(rank - 1, f64::total_cmp);
    Some(*selected)
}
