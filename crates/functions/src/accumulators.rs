//! The table of accumulators. Each is one of a few methods, which the executor implements for all groups at once.

use aggrow_value::{Result, Value, codes, ensure, error};

use crate::expressions;
use crate::function::Function;

codes! { N_OUT_OF_RANGE = 31109, N_NOT_INTEGER = 5787902, N_NOT_WHOLE = 5787903, N_NOT_POSITIVE = 5787908 }

#[derive(Debug)]
pub struct Accumulator {
    pub name: &'static str,
    pub method: Method,
}

#[derive(Clone, Copy, Debug)]
pub enum Method {
    /// The total of the numbers.
    Sum,
    /// The number of rows.
    Count,
    /// The mean of the numbers.
    Average,
    /// The values of the rows at one end of an order.
    Pick(Pick),
    /// An array of the values that are not missing, in input order, and then perhaps a function of that array.
    Collect {
        distinct: bool,
        then: Option<&'static Function>,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Pick {
    pub order: PickOrder,
    pub from_end: bool,
    /// Whether it takes `n` and gives an array.
    pub many: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PickOrder {
    /// The order of the input.
    Position,
    /// The same, with missing values left out.
    Present,
    /// The order of the values themselves, with the nullish left out. The most extreme comes first.
    Value,
    /// A `sortBy` argument. Results are in that order, whichever end they are from.
    SortBy,
}

const fn pick(name: &'static str, order: PickOrder, from_end: bool, many: bool) -> Accumulator {
    Accumulator {
        name,
        method: Method::Pick(Pick {
            order,
            from_end,
            many,
        }),
    }
}

const fn collect(
    name: &'static str,
    distinct: bool,
    then: Option<&'static Function>,
) -> Accumulator {
    Accumulator {
        name,
        method: Method::Collect { distinct, then },
    }
}

pub static ACCUMULATORS: &[Accumulator] = &[
    Accumulator {
        name: "$sum",
        method: Method::Sum,
    },
    Accumulator {
        name: "$count",
        method: Method::Count,
    },
    Accumulator {
        name: "$avg",
        method: Method::Average,
    },
    pick("$first", PickOrder::Position, false, false),
    pick("$last", PickOrder::Position, true, false),
    pick("$firstN", PickOrder::Position, false, true),
    pick("$lastN", PickOrder::Position, true, true),
    pick("$min", PickOrder::Value, false, false),
    pick("$max", PickOrder::Value, true, false),
    pick("$minN", PickOrder::Value, false, true),
    pick("$maxN", PickOrder::Value, true, true),
    pick("$top", PickOrder::SortBy, false, false),
    pick("$bottom", PickOrder::SortBy, true, false),
    pick("$topN", PickOrder::SortBy, false, true),
    pick("$bottomN", PickOrder::SortBy, true, true),
    collect("$push", false, None),
    collect("$addToSet", true, None),
    collect(
        "$stdDevPop",
        false,
        Some(&expressions::statistics::STD_DEV_POP),
    ),
    collect(
        "$stdDevSamp",
        false,
        Some(&expressions::statistics::STD_DEV_SAMP),
    ),
    collect(
        "$mergeObjects",
        false,
        Some(&expressions::object::MERGE_OBJECTS),
    ),
    collect(
        "$concatArrays",
        false,
        Some(&expressions::array_building::CONCAT_GROUP),
    ),
    collect("$setUnion", true, Some(&expressions::set::UNION_GROUP)),
    collect("$median", false, Some(&expressions::MEDIAN)),
    collect("$percentile", false, Some(&expressions::PERCENTILE)),
];

/// The ends of what `$push` would give. Only the optimizer names them.
pub static PUSH_FIRST: Accumulator = pick("$pushFirst", PickOrder::Present, false, true);
pub static PUSH_LAST: Accumulator = pick("$pushLast", PickOrder::Present, true, true);

pub fn find(name: &str) -> Option<&'static Accumulator> {
    ACCUMULATORS
        .iter()
        .find(|accumulator| accumulator.name == name)
}

/// The `n` of an accumulator such as `$bottomN`.
pub fn count_to_pick(name: &str, n: Value<'_>) -> Result<usize> {
    let number = n
        .as_f64()
        .ok_or_else(|| error!(N_NOT_INTEGER, "{name} needs an integer n, but it is {n}"))?;
    let Some(count) = n.as_exact_i64() else {
        ensure!(
            number.abs() < i64::MAX as f64,
            N_OUT_OF_RANGE,
            "{name} needs an n that fits 64 bits, but it is {n}"
        );
        return Err(error!(
            N_NOT_WHOLE,
            "{name} needs an integer n, but it is {n}"
        ));
    };
    ensure!(
        count > 0,
        N_NOT_POSITIVE,
        "{name} needs an n above 0, but it is {n}"
    );
    Ok(usize::try_from(count).unwrap_or(usize::MAX))
}

/// The same for a constant `n`, where MongoDB takes any number from 1 to below 2 as 1, but for `$minN` and `$maxN`.
pub fn constant_count_to_pick(name: &str, pick: Pick, n: Value<'_>) -> Result<usize> {
    if pick.order != PickOrder::Value && n.as_truncated_i64() == Some(1) {
        Ok(1)
    } else {
        count_to_pick(name, n)
    }
}
