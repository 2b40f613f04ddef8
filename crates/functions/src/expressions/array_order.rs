//! Sorted arrays, and the items at one end of an order. Of equal items, the earlier wins a place.

use std::cmp::Ordering;

use aggrow_value::{ArenaVec, Code, Path, Result, Value, bail, codes, compare, ensure, error};

use super::array::items;
use crate::accumulators::count_to_pick;
use crate::function::Evaluate;
use crate::{Context, Function, Named, Parameter, Signature};

codes! {
    SORT_NEEDS_ARRAY = 2942504, BAD_SORT_KEY = 2942505, BAD_DIRECTION = 2942506, BAD_SORT_BY = 2942507,
    PICK_NEEDS_ARRAY = 5788200, TOP_NEEDS_ARRAY = 721213, BOTTOM_NEEDS_ARRAY = 721217,
}

const SORT_BY: Parameter = Parameter::optional("sortBy").literal();

const fn required(name: &'static str, if_omitted: i32) -> Parameter {
    Parameter::required(name, Code(if_omitted))
}

const fn named(parameters: &'static [Parameter], if_not_object: i32, if_unknown: i32) -> Signature {
    Signature::Named(Named {
        parameters,
        if_not_object: Code(if_not_object),
        if_unknown: Code(if_unknown),
    })
}

const N_AND_INPUT: &[Parameter] = &[required("n", 5787906), required("input", 5787907)];
const BY_POSITION: Signature = named(N_AND_INPUT, 5787801, 5787901);
const BY_VALUE: Signature = named(N_AND_INPUT, 5787900, 5787901);
const SORT_ARRAY: Signature = named(
    &[
        required("input", 2942502),
        required("sortBy", 2942503).literal(),
    ],
    2942500,
    2942501,
);
const TOP: Signature = named(&[required("input", 7212115), SORT_BY], 7212113, 7212114);
const BOTTOM: Signature = named(&[required("input", 7212124), SORT_BY], 7212122, 7212123);
const TOP_N: Signature = named(
    &[required("n", 7212110), required("input", 7212111), SORT_BY],
    721218,
    721219,
);
const BOTTOM_N: Signature = named(
    &[required("n", 7212119), required("input", 7212120), SORT_BY],
    7212117,
    7212118,
);

/// The errors of `$topN` or `$bottomN`.
struct Faults {
    n_not_integer: Code,
    not_array: Code,
    n_negative: Code,
}

const TOP_N_FAULTS: Faults = Faults {
    n_not_integer: Code(721210),
    not_array: Code(721211),
    n_negative: Code(721212),
};
const BOTTOM_N_FAULTS: Faults = Faults {
    n_not_integer: Code(721214),
    not_array: Code(721215),
    n_negative: Code(721216),
};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("$firstN", BY_POSITION, |cx, args| {
        by_position(cx, args, End::First)
    }),
    Function::new("$lastN", BY_POSITION, |cx, args| {
        by_position(cx, args, End::Last)
    }),
    Function::new("$minN", BY_VALUE, |cx, args| by_value(cx, args, End::First)),
    Function::new("$maxN", BY_VALUE, |cx, args| by_value(cx, args, End::Last)),
    sorting("$sortArray", SORT_ARRAY, sort_array),
    sorting("$top", TOP, |cx, args| {
        one(cx, args, End::First, TOP_NEEDS_ARRAY)
    }),
    sorting("$bottom", BOTTOM, |cx, args| {
        one(cx, args, End::Last, BOTTOM_NEEDS_ARRAY)
    }),
    sorting("$topN", TOP_N, |cx, args| {
        many(cx, args, End::First, &TOP_N_FAULTS)
    }),
    sorting("$bottomN", BOTTOM_N, |cx, args| {
        many(cx, args, End::Last, &BOTTOM_N_FAULTS)
    }),
];

/// A function whose last argument is `sortBy`.
const fn sorting(name: &'static str, signature: Signature, evaluate: Evaluate) -> Function {
    Function::new(name, signature, evaluate).checked(|cx, args| {
        args.last()
            .copied()
            .flatten()
            .map_or(Ok(()), |by| Order::parse(cx, by).map(drop))
    })
}

#[derive(Clone, Copy, PartialEq)]
enum End {
    First,
    Last,
}

#[derive(Clone, Copy)]
struct Key<'a> {
    /// `None` stands for the whole item.
    path: Option<&'a str>,
    descending: bool,
}

/// An order of items. Unlike in `$sort`, a key that is an array compares whole, and a path does not map over arrays.
struct Order<'a>(&'a [Key<'a>]);

impl<'a> Order<'a> {
    const ASCENDING: Order<'a> = Order(&[Key {
        path: None,
        descending: false,
    }]);
    const DESCENDING: Order<'a> = Order(&[Key {
        path: None,
        descending: true,
    }]);

    fn parse(cx: &Context<'a>, sort_by: Value<'a>) -> Result<Order<'a>> {
        let is_descending = |direction: Value<'_>, code| match direction.as_f64() {
            Some(sign @ (1.0 | -1.0)) => Ok(sign < 0.0),
            _ => Err(error!(
                code,
                "{} sorts in the direction 1 or -1, not {direction}", cx.name
            )),
        };
        match sort_by {
            Value::Missing => Ok(Order::ASCENDING),
            Value::Object([]) => {
                bail!(BAD_SORT_KEY, "{} needs at least one key in sortBy", cx.name)
            }
            Value::Object(fields) => {
                let mut keys = ArenaVec::with_capacity_in(fields.len(), cx.arena);
                for &(path, direction) in fields {
                    ensure!(
                        !path.split('.').any(str::is_empty),
                        BAD_SORT_KEY,
                        "the key {path:?} has an empty name"
                    );
                    keys.push(Key {
                        path: Some(path),
                        descending: is_descending(direction, BAD_SORT_KEY)?,
                    });
                }
                Ok(Order(keys.into_bump_slice()))
            }
            _ if !sort_by.is_number() => {
                bail!(
                    BAD_SORT_BY,
                    "{} takes 1, -1 or an object of keys as sortBy, not {sort_by}",
                    cx.name
                )
            }
            _ => Ok(if is_descending(sort_by, BAD_DIRECTION)? {
                Order::DESCENDING
            } else {
                Order::ASCENDING
            }),
        }
    }

    /// At most `n` items from one end of the order, in that order.
    fn pick(
        &self,
        cx: &Context<'a>,
        items: &[Value<'a>],
        n: usize,
        end: End,
    ) -> &'a mut [Value<'a>] {
        let width = self.0.len();
        let keys = cx.arena.alloc_slice_fill_with(items.len() * width, |at| {
            self.0[at % width].of(items[at / width])
        });
        let by_keys = |left: usize, right: usize| {
            let mut orders = self.0.iter().enumerate().map(|(at, key)| {
                let order = compare(
                    keys[left * width + at],
                    keys[right * width + at],
                    cx.collation,
                );
                if key.descending {
                    order.reverse()
                } else {
                    order
                }
            });
            orders
                .find(|order| order.is_ne())
                .unwrap_or(Ordering::Equal)
        };
        let mut places = cx.arena.alloc_slice_fill_with(items.len(), |place| place);
        if n < places.len() {
            let from_end = |a, b| {
                if end == End::Last {
                    by_keys(b, a)
                } else {
                    by_keys(a, b)
                }
            };
            places.select_nth_unstable_by(n, |&a, &b| from_end(a, b).then(a.cmp(&b)));
            places = &mut places[..n];
        }
        places.sort_unstable_by(|&a, &b| by_keys(a, b).then(a.cmp(&b)));
        cx.arena
            .alloc_slice_fill_iter(places.iter().map(|&place| items[place]))
    }
}

impl Key<'_> {
    fn of<'a>(&self, item: Value<'a>) -> Value<'a> {
        let child = |parent: Value<'a>, name| match parent {
            Value::Array(items) => Path::index(name)
                .and_then(|at| items.get(at))
                .copied()
                .unwrap_or(Value::Missing),
            _ => parent.get(name),
        };
        match (self.path, item) {
            (None, _) => item,
            (Some(path), Value::Object(_)) => path.split('.').fold(item, child).or_null(),
            _ => Value::Null,
        }
    }
}

fn by_position<'a>(cx: &Context<'a>, args: &[Value<'a>], end: End) -> Result<Value<'a>> {
    let n = count_to_pick(cx.name, args[0])?;
    let items = items(cx, args[1], PICK_NEEDS_ARRAY)?;
    let n = n.min(items.len());
    Ok(Value::Array(if end == End::First {
        &items[..n]
    } else {
        &items[items.len() - n..]
    }))
}

/// The most extreme comes first, and the nullish are left out.
fn by_value<'a>(cx: &Context<'a>, args: &[Value<'a>], end: End) -> Result<Value<'a>> {
    let n = count_to_pick(cx.name, args[0])?;
    let items = items(cx, args[1], PICK_NEEDS_ARRAY)?;
    let present = ArenaVec::from_iter_in(
        items.iter().copied().filter(|item| !item.is_nullish()),
        cx.arena,
    );
    let picked = Order::ASCENDING.pick(cx, &present, n, end);
    if end == End::Last {
        picked.reverse();
    }
    Ok(Value::Array(picked))
}

fn sort_array<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let order = Order::parse(cx, args[1])?;
    if args[0].is_nullish() {
        return Ok(Value::Null);
    }
    Ok(Value::Array(order.pick(
        cx,
        items(cx, args[0], SORT_NEEDS_ARRAY)?,
        usize::MAX,
        End::First,
    )))
}

fn one<'a>(
    cx: &Context<'a>,
    args: &[Value<'a>],
    end: End,
    if_not_array: Code,
) -> Result<Value<'a>> {
    let order = Order::parse(cx, args[1])?;
    if args[0].is_nullish() {
        return Ok(Value::Null);
    }
    Ok(order
        .pick(cx, items(cx, args[0], if_not_array)?, 1, end)
        .first()
        .copied()
        .unwrap_or(Value::Null))
}

fn many<'a>(cx: &Context<'a>, args: &[Value<'a>], end: End, faults: &Faults) -> Result<Value<'a>> {
    let n = args[0];
    let input = args[1];
    let order = Order::parse(cx, args[2])?;
    if n.is_nullish() || input.is_nullish() {
        return Ok(Value::Null);
    }
    let Some(n) = n.as_exact_i64() else {
        bail!(
            faults.n_not_integer,
            "{} needs an integer n, not {n}",
            cx.name
        )
    };
    let items = items(cx, input, faults.not_array)?;
    ensure!(
        n >= 0,
        faults.n_negative,
        "{} needs an n of 0 or more, not {n}",
        cx.name
    );
    Ok(Value::Array(order.pick(
        cx,
        items,
        usize::try_from(n).unwrap_or(usize::MAX),
        end,
    )))
}
