//! Arrays that are made from other arrays, or from a range.

use aggrow_value::{ArenaVec, Code, Result, Value, codes, ensure};

use super::array::{WRONG_ARGUMENT_COUNT, int, items};
use crate::Signature::{Any, Between, Exactly};
use crate::{Context, Function};

codes! {
    CONCAT_NEEDS_ARRAYS = 28664, REVERSE_NEEDS_ARRAY = 34435, START_NOT_NUMBER = 34443, START_NOT_INT = 34444,
    END_NOT_NUMBER = 34445, END_NOT_INT = 34446, STEP_NOT_NUMBER = 34447, STEP_NOT_INT = 34448, STEP_IS_ZERO = 34449,
    ZIP_NEEDS_ARRAYS = 34468,
}

/// The longest range that MongoDB makes.
const MAX_RANGE: usize = 6_553_597;

/// Stops an array that is doubled in a loop. It is far more than a document can hold.
const MAX_ITEMS: usize = 1 << 25;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("$concatArrays", Any, concat).stopping_at_null(),
    Function::new("$reverseArray", Exactly(1), reverse),
    Function::new("$range", Between(2, 3, WRONG_ARGUMENT_COUNT), range),
];

/// Takes the inputs, which end at the shortest.
pub const ZIP: Function =
    Function::new("$zip", Any, |cx, args| zip(cx, args, None)).stopping_at_null();

/// Takes the inputs, and then a default for each.
pub const ZIP_LONGEST: Function = Function::new("$zip", Any, |cx, args| {
    let (inputs, defaults) = args.split_at(args.len() / 2);
    zip(cx, inputs, Some(defaults))
});

/// Takes the inputs of `$zip`, and tells whether they are arrays of different lengths.
pub const ZIP_USES_DEFAULTS: Function = Function::new("$zipUsesDefaults", Any, |_, args| {
    let lengths = || args.iter().map(|input| Some(input.as_array()?.len()));
    let shortest = lengths().min().flatten();
    Ok(Value::Bool(
        shortest.is_some() && shortest < lengths().max().flatten(),
    ))
});

/// Takes the array of a group's values.
pub(crate) const CONCAT_GROUP: Function = Function::new("$concatArrays", Exactly(1), |cx, args| {
    Ok(Value::Array(flattened(cx, args[0])?.into_bump_slice()))
});

/// All items of a group's values, each of which must be an array.
pub(super) fn flattened<'a>(cx: &Context<'a>, group: Value<'a>) -> Result<ArenaVec<'a, Value<'a>>> {
    let mut all = ArenaVec::new_in(cx.arena);
    for &array in group.as_array().unwrap_or_default() {
        all.extend_from_slice_copy(items(cx, array, Code::TYPE_MISMATCH)?);
    }
    Ok(all)
}

fn check_len(cx: &Context<'_>, len: usize, most: usize) -> Result<()> {
    ensure!(
        len <= most,
        Code::EXCEEDED_MEMORY_LIMIT,
        "{} would make {len} items; the limit is {most}",
        cx.name
    );
    Ok(())
}

fn concat<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let mut len = 0;
    for &arg in args {
        if arg.is_nullish() {
            return Ok(Value::Null);
        }
        len += items(cx, arg, CONCAT_NEEDS_ARRAYS)?.len();
    }
    check_len(cx, len, MAX_ITEMS)?;
    let mut all = ArenaVec::with_capacity_in(len, cx.arena);
    args.iter()
        .filter_map(Value::as_array)
        .for_each(|items| all.extend_from_slice_copy(items));
    Ok(Value::Array(all.into_bump_slice()))
}

fn reverse<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    if args[0].is_nullish() {
        return Ok(Value::Null);
    }
    Ok(Value::array(
        cx.arena,
        items(cx, args[0], REVERSE_NEEDS_ARRAY)?
            .iter()
            .rev()
            .copied(),
    ))
}

fn range<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let start = i64::from(int(cx, args[0], START_NOT_NUMBER, START_NOT_INT)?);
    let end = i64::from(int(cx, args[1], END_NOT_NUMBER, END_NOT_INT)?);
    let step = i64::from(
        args.get(2)
            .map_or(Ok(1), |&step| int(cx, step, STEP_NOT_NUMBER, STEP_NOT_INT))?,
    );
    ensure!(step != 0, STEP_IS_ZERO, "$range needs a step other than 0");
    let distance = ((end - start) * step.signum()).max(0);
    let len = distance.unsigned_abs().div_ceil(step.unsigned_abs()) as usize;
    check_len(cx, len, MAX_RANGE)?;
    Ok(Value::Array(cx.arena.alloc_slice_fill_with(len, |index| {
        Value::integer(start + index as i64 * step)
    })))
}

fn zip<'a>(
    cx: &Context<'a>,
    inputs: &[Value<'a>],
    defaults: Option<&[Value<'a>]>,
) -> Result<Value<'a>> {
    let mut arrays = ArenaVec::with_capacity_in(inputs.len(), cx.arena);
    for &input in inputs {
        if input.is_nullish() {
            return Ok(Value::Null);
        }
        arrays.push(items(cx, input, ZIP_NEEDS_ARRAYS)?);
    }
    let lengths = arrays.iter().map(|items| items.len());
    let len = if defaults.is_some() {
        lengths.max()
    } else {
        lengths.min()
    }
    .unwrap_or(0);
    check_len(cx, len.saturating_mul(arrays.len()), MAX_ITEMS)?;
    let tuple = |index: usize| {
        let item = |(input, items): (usize, &&[Value<'a>])| {
            items.get(index).or_else(|| defaults?.get(input)).copied()
        };
        // A default that is missing takes no place.
        Value::array(
            cx.arena,
            arrays
                .iter()
                .enumerate()
                .filter_map(item)
                .filter(|item| !item.is_missing()),
        )
    };
    Ok(Value::Array(cx.arena.alloc_slice_fill_with(len, tuple)))
}
