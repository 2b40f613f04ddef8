//! Arrays taken as sets. A set is held sorted, and of equal items it keeps the first.

use aggrow_value::{ArenaVec, Code, Constant, Result, Value, codes, compare, equal};

use super::array::{items, prepared_set};
use super::array_building::flattened;
use crate::Signature::{Any, Between, Exactly};
use crate::query::ValueSet;
use crate::{Context, Function, Preparation};

codes! {
    ALL_NEEDS_ARRAY = 17040, ANY_NEEDS_ARRAY = 17041, SUPERSET_NOT_ARRAY = 17042, UNION_NEEDS_ARRAYS = 17043,
    EQUALS_NEEDS_ARRAYS = 17044, EQUALS_NEEDS_TWO = 17045, SUBSET_NOT_ARRAY = 17046, INTERSECTION_NEEDS_ARRAYS = 17047,
    MINUEND_NOT_ARRAY = 17048, SUBTRAHEND_NOT_ARRAY = 17049, CONSTANT_SUPERSET_NOT_ARRAY = 17311,
    EQUALS_CONSTANT_NOT_ARRAY = 5887502,
}

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("$setUnion", Any, union)
        .stopping_at_null()
        .commutative(),
    Function::new("$setIntersection", Any, intersection)
        .preparing(&[sorted_set(0), sorted_set(1)])
        .stopping_at_null()
        .commutative(),
    Function::new("$setDifference", Exactly(2), difference).preparing(&[sorted_set(1)]),
    Function::new(
        "$setEquals",
        Between(2, usize::MAX, EQUALS_NEEDS_TWO),
        equals,
    )
    .preparing(&[sorted_set(0), sorted_set(1)])
    .always_checked(|cx, args| {
        args.iter()
            .flatten()
            .try_for_each(|&constant| items(cx, constant, EQUALS_CONSTANT_NOT_ARRAY).map(drop))
    }),
    Function::new("$setIsSubset", Exactly(2), is_subset)
        .preparing(&[prepared_set(1)])
        .checked(|cx, args| {
            args[1].map_or(Ok(()), |all| {
                items(cx, all, CONSTANT_SUPERSET_NOT_ARRAY).map(drop)
            })
        }),
    Function::new("$allElementsTrue", Exactly(1), |cx, args| {
        Ok(Value::Bool(
            items(cx, args[0], ALL_NEEDS_ARRAY)?
                .iter()
                .all(Value::is_truthy),
        ))
    }),
    Function::new("$anyElementTrue", Exactly(1), |cx, args| {
        Ok(Value::Bool(
            items(cx, args[0], ANY_NEEDS_ARRAY)?
                .iter()
                .any(Value::is_truthy),
        ))
    }),
];

/// Takes the array of a group's values.
pub(crate) const UNION_GROUP: Function = Function::new("$setUnion", Exactly(1), |cx, args| {
    Ok(Set::new(cx, flattened(cx, args[0])?).into())
});

/// A constant array at that place is sorted once.
const fn sorted_set(argument: usize) -> Preparation {
    Preparation {
        argument,
        form: "set",
        prepare: |cx, array, _| {
            let set = Set::of(cx, array.as_array()?);
            Some(Box::new(Constant::new(set.into())))
        },
    }
}

#[derive(Clone, Copy)]
struct Set<'a> {
    items: &'a [Value<'a>],
}

impl<'a> Set<'a> {
    fn new(cx: &Context<'a>, mut items: ArenaVec<'a, Value<'a>>) -> Set<'a> {
        items.sort_by(|&left, &right| compare(left, right, cx.collation));
        items.dedup_by(|left, right| equal(*left, *right, cx.collation));
        Set {
            items: items.into_bump_slice(),
        }
    }

    fn of(cx: &Context<'a>, items: &[Value<'a>]) -> Set<'a> {
        Set::new(cx, ArenaVec::from_iter_in(items.iter().copied(), cx.arena))
    }

    /// An argument that must be an array.
    fn at(cx: &Context<'a>, args: &[Value<'a>], argument: usize, code: Code) -> Result<Set<'a>> {
        Ok(match cx.prepared::<Constant>(argument) {
            Some(sorted) => Set {
                items: items(cx, sorted.get(), code)?,
            },
            None => Set::of(cx, items(cx, args[argument], code)?),
        })
    }

    fn filter(self, cx: &Context<'a>, keeps: impl Fn(Value<'a>) -> bool) -> Set<'a> {
        let kept = self.items.iter().copied().filter(|&item| keeps(item));
        Set {
            items: ArenaVec::from_iter_in(kept, cx.arena).into_bump_slice(),
        }
    }

    fn position(&self, cx: &Context<'_>, sought: Value<'_>) -> Option<usize> {
        self.items
            .binary_search_by(|&item| compare(item, sought, cx.collation))
            .ok()
    }

    fn contains(&self, cx: &Context<'_>, sought: Value<'_>) -> bool {
        self.position(cx, sought).is_some()
    }
}

impl<'a> From<Set<'a>> for Value<'a> {
    fn from(set: Set<'a>) -> Value<'a> {
        Value::Array(set.items)
    }
}

fn union<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let mut all = ArenaVec::new_in(cx.arena);
    for &arg in args {
        if arg.is_nullish() {
            return Ok(Value::Null);
        }
        all.extend_from_slice_copy(items(cx, arg, UNION_NEEDS_ARRAYS)?);
    }
    Ok(Set::new(cx, all).into())
}

fn intersection<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let mut common: Option<Set<'a>> = None;
    for (argument, arg) in args.iter().enumerate() {
        if arg.is_nullish() {
            return Ok(Value::Null);
        }
        let mut next = Set::at(cx, args, argument, INTERSECTION_NEEDS_ARRAYS)?;
        match &mut common {
            Some(common) => {
                // Of equal items, such as 1 and 1.0, that of the smaller set stays.
                if next.items.len() < common.items.len() {
                    std::mem::swap(common, &mut next);
                }
                *common = common.filter(cx, |item| next.contains(cx, item));
            }
            None => common = Some(next),
        }
    }
    Ok(common.map_or(Value::Array(&[]), Value::from))
}

/// Keeps the order of the first array.
fn difference<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    if args.iter().any(Value::is_nullish) {
        return Ok(Value::Null);
    }
    let left = items(cx, args[0], MINUEND_NOT_ARRAY)?;
    let right = Set::at(cx, args, 1, SUBTRAHEND_NOT_ARRAY)?;
    let rest = Set::of(cx, left).filter(cx, |item| !right.contains(cx, item));
    let is_pending = cx.arena.alloc_slice_fill_copy(rest.items.len(), true);
    let is_next = |item: &Value<'a>| {
        rest.position(cx, *item)
            .is_some_and(|at| std::mem::take(&mut is_pending[at]))
    };
    Ok(Value::array(cx.arena, left.iter().copied().filter(is_next)))
}

fn equals<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let set = |argument| Set::at(cx, args, argument, EQUALS_NEEDS_ARRAYS).map(Value::from);
    let first = set(0)?;
    for argument in 1..args.len() {
        if !equal(first, set(argument)?, cx.collation) {
            return Ok(Value::Bool(false));
        }
    }
    Ok(Value::Bool(true))
}

fn is_subset<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let some = items(cx, args[0], SUBSET_NOT_ARRAY)?;
    if let Some(all) = cx.prepared::<ValueSet>(1) {
        return Ok(Value::Bool(some.iter().all(|&item| all.contains(item))));
    }
    let all = Set::of(cx, items(cx, args[1], SUPERSET_NOT_ARRAY)?);
    Ok(Value::Bool(some.iter().all(|&item| all.contains(cx, item))))
}
