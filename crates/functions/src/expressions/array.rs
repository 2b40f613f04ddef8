//! Sizes and parts of arrays, and searches in them.

use aggrow_value::{Code, Collation, Result, Value, codes, compare, ensure, equal, error};

use super::sorted_places::SortedPlaces;
use crate::Signature::{Between, Exactly};
use crate::query::ValueSet;
use crate::{Context, Function, Preparation, Prepared};

codes! {
    SIZE_NEEDS_ARRAY = 17124, pub(super) WRONG_ARGUMENT_COUNT = 28667, ITEM_NEEDS_ARRAY = 28689, INDEX_NOT_NUMBER = 28690,
    INDEX_NOT_INT = 28691, SLICE_NEEDS_ARRAY = 28724, SLICE_START_NOT_NUMBER = 28725, SLICE_START_NOT_INT = 28726,
    SLICE_COUNT_NOT_NUMBER = 28727, SLICE_COUNT_NOT_INT = 28728, SLICE_COUNT_NOT_POSITIVE = 28729, IN_NEEDS_ARRAY = 40081,
    INDEX_OF_NEEDS_ARRAY = 40090, INDEX_OF_CONSTANT_NOT_ARRAY = 50809, BOUND_NOT_INT = 9711600, BOUND_NEGATIVE = 9711601,
}

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("$size", Exactly(1), size),
    Function::new("$slice", Between(2, 3, WRONG_ARGUMENT_COUNT), slice),
    Function::new("$arrayElemAt", Exactly(2), |cx, args| {
        item_at(cx, args[0], args[1])
    }),
    Function::new("$first", Exactly(1), |cx, args| {
        item_at(cx, args[0], Value::Int(0))
    }),
    Function::new("$last", Exactly(1), |cx, args| {
        item_at(cx, args[0], Value::Int(-1))
    }),
    Function::new("$in", Exactly(2), contains).preparing(&[prepared_set(1)]),
    Function::new(
        "$indexOfArray",
        Between(2, 4, WRONG_ARGUMENT_COUNT),
        index_of,
    )
    .preparing(&[Preparation {
        argument: 0,
        form: "indexed",
        prepare: |cx, array, _| {
            let items = array.as_array()?;
            SortedPlaces::prepare(items, |&left, &right| compare(left, right, cx.collation))
        },
    }])
    .checked(|cx, args| match args[0] {
        Some(array) if !array.is_nullish() => {
            items(cx, array, INDEX_OF_CONSTANT_NOT_ARRAY).map(drop)
        }
        _ => Ok(()),
    }),
];

/// A constant array at that place becomes a [`ValueSet`].
pub(super) const fn prepared_set(argument: usize) -> Preparation {
    Preparation {
        argument,
        form: "set",
        prepare: |cx, array, _| set_of(array, cx.collation),
    }
}

fn set_of(array: Value<'_>, collation: &Collation) -> Option<Prepared> {
    Some(Box::new(ValueSet::new(
        array.as_array()?.to_vec(),
        collation,
    )))
}

/// The items of an argument that must be an array.
pub(super) fn items<'a>(cx: &Context<'_>, value: Value<'a>, code: Code) -> Result<&'a [Value<'a>]> {
    value.as_array().ok_or_else(|| {
        error!(
            code,
            "{} needs an array, not {}",
            cx.name,
            value.type_name()
        )
    })
}

/// An argument that must be a number of any type with the value of a 32-bit integer.
pub(super) fn int(
    cx: &Context<'_>,
    value: Value<'_>,
    if_not_number: Code,
    if_not_int: Code,
) -> Result<i32> {
    let code = if value.is_number() {
        if_not_int
    } else {
        if_not_number
    };
    value
        .as_exact_i32()
        .ok_or_else(|| error!(code, "{} needs a 32-bit integer, not {value}", cx.name))
}

fn size<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    Ok(Value::integer(
        items(cx, args[0], SIZE_NEEDS_ARRAY)?.len() as i64
    ))
}

fn slice<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    if args[0].is_nullish() || args[1].is_nullish() {
        return Ok(Value::Null);
    }
    let items = items(cx, args[0], SLICE_NEEDS_ARRAY)?;
    let position = int(cx, args[1], SLICE_START_NOT_NUMBER, SLICE_START_NOT_INT)?;
    let distance = items.len().min(position.unsigned_abs() as usize);
    let (before, after) = items.split_at(if position < 0 {
        items.len() - distance
    } else {
        distance
    });
    Ok(Value::Array(match args.get(2) {
        None if position < 0 => after,
        None => before,
        Some(count) if count.is_nullish() => return Ok(Value::Null),
        Some(&count) => {
            let count = int(cx, count, SLICE_COUNT_NOT_NUMBER, SLICE_COUNT_NOT_INT)?;
            ensure!(
                count > 0,
                SLICE_COUNT_NOT_POSITIVE,
                "$slice needs a count above 0, not {count}"
            );
            &after[..after.len().min(count as usize)]
        }
    }))
}

fn item_at<'a>(cx: &Context<'a>, array: Value<'a>, index: Value<'a>) -> Result<Value<'a>> {
    if array.is_nullish() || index.is_nullish() {
        return Ok(Value::Null);
    }
    let items = items(cx, array, ITEM_NEEDS_ARRAY)?;
    let index = int(cx, index, INDEX_NOT_NUMBER, INDEX_NOT_INT)? as isize;
    let start = if index < 0 { items.len() } else { 0 };
    Ok(start
        .checked_add_signed(index)
        .and_then(|index| items.get(index))
        .copied()
        .unwrap_or(Value::Missing))
}

fn contains<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    if let Some(set) = cx.prepared::<ValueSet>(1) {
        return Ok(Value::Bool(set.contains(args[0])));
    }
    let items = items(cx, args[1], IN_NEEDS_ARRAY)?;
    Ok(Value::Bool(
        items.iter().any(|&item| equal(args[0], item, cx.collation)),
    ))
}

fn index_of<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    if args[0].is_nullish() {
        return Ok(Value::Null);
    }
    let items = items(cx, args[0], INDEX_OF_NEEDS_ARRAY)?;
    let mut bounds = [0, items.len()];
    for (bound, &given) in bounds.iter_mut().zip(&args[2..]) {
        let index = int(cx, given, BOUND_NOT_INT, BOUND_NOT_INT)?;
        ensure!(
            index >= 0,
            BOUND_NEGATIVE,
            "$indexOfArray needs an index of 0 or more, not {index}"
        );
        *bound = items.len().min(index as usize);
    }
    let [start, end] = bounds;
    let found = match cx.prepared::<SortedPlaces>(0) {
        Some(places) => {
            let first = places.find(start, |index| compare(items[index], args[1], cx.collation));
            first.filter(|&index| index < end)
        }
        None => (start..end).find(|&index| equal(items[index], args[1], cx.collation)),
    };
    Ok(Value::integer(found.map_or(-1, |index| index as i64)))
}

/// `$in` under the simple collation, whatever the pipeline's.
pub const IN_BY_BYTES: Function = Function::new("$inByBytes", Exactly(2), |cx, args| {
    if let Some(set) = cx.prepared::<ValueSet>(1) {
        return Ok(Value::Bool(set.contains(args[0])));
    }
    Ok(Value::Bool(
        args[1]
            .as_array()
            .unwrap_or_default()
            .iter()
            .any(|&item| equal(item, args[0], Collation::SIMPLE)),
    ))
})
.preparing(&[Preparation {
    prepare: |_, array, _| set_of(array, Collation::SIMPLE),
    ..prepared_set(1)
}])
.infallible();
