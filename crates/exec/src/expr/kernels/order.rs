//! The items of each array in another order, or a few from one end of it.

use std::cmp::Ordering;

use aggrow_column::{Arrays, Column, ContiguousArrays, KeyPrefixes, Kind};
use aggrow_functions::Context;
use aggrow_value::{Name, Value};

use super::operand::{arrays, constant};

/// A value for each item, with a prefix that decides most comparisons.
struct Key {
    values: Column,
    prefixes: Vec<u64>,
    descending: bool,
}

impl Key {
    /// It declines arrays, whose prefixes are those of `$sort`.
    fn new(cx: &Context<'_>, values: Column, descending: bool) -> Option<Key> {
        values.part(Kind::Array).is_none().then(|| Key {
            prefixes: KeyPrefixes::default().of(&values, descending, cx.collation),
            values,
            descending,
        })
    }
}

/// The items of each array in the order of the keys, in which ties keep their places.
fn sorted(cx: &Context<'_>, arrays: &ContiguousArrays, keys: &[Key]) -> Column {
    let by_keys = |&a: &u32, &b: &u32| {
        let [a, b] = [a as usize, b as usize];
        let by_key = |key: &Key| {
            key.prefixes[a].cmp(&key.prefixes[b]).then_with(|| {
                let order = key.values.compare(a, &key.values, b, cx.collation);
                if key.descending {
                    order.reverse()
                } else {
                    order
                }
            })
        };
        keys.iter()
            .map(by_key)
            .find(|order| order.is_ne())
            .unwrap_or(Ordering::Equal)
    };
    let mut places = Vec::from_iter(0..arrays.items.len() as u32);
    for row in 0..arrays.len() {
        places[arrays.range(row)].sort_by(by_keys);
    }
    arrays.with_items(arrays.items.take(&places.into()))
}

fn is_descending(direction: Value<'_>) -> Option<bool> {
    direction
        .as_f64()
        .filter(|sign| sign.abs() == 1.0)
        .map(|sign| sign < 0.0)
}

/// The values at a path that leads only through objects.
fn at_path(items: &Column, path: &str) -> Option<Column> {
    let field = |parent: Column, name: &str| {
        (parent.kind()?.is_object() && !name.is_empty())
            .then(|| parent.descend(&[Name::from(name)]))
    };
    Some(
        path.split('.')
            .try_fold(items.clone(), field)?
            .missing_as_null(),
    )
}

pub fn sort(cx: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    let arrays = arrays(&arguments[0])?;
    let keys = match constant(&arguments[1])? {
        Value::Object(fields @ [_, ..]) => {
            let key = |&(path, direction): &(&str, Value<'_>)| {
                Key::new(cx, at_path(&arrays.items, path)?, is_descending(direction)?)
            };
            fields.iter().map(key).collect::<Option<_>>()?
        }
        direction => vec![Key::new(
            cx,
            arrays.items.clone(),
            is_descending(direction)?,
        )?],
    };
    Some(sorted(cx, &arrays, &keys))
}

/// `$firstN` and `$lastN`.
pub fn by_position(arguments: &[Column], from_end: bool) -> Option<Column> {
    let [Column::Constant(n, _), Column::Array(arrays)] = arguments else {
        return None;
    };
    let n = u32::try_from(n.get().as_exact_i64()?)
        .ok()
        .filter(|&n| n > 0)?;
    Some(ends(arrays, n, from_end))
}

fn ends(arrays: &Arrays, n: u32, from_end: bool) -> Column {
    arrays.narrowed(arrays.lengths().map(|length| match from_end {
        true => length.saturating_sub(n)..length,
        false => 0..length.min(n),
    }))
}

/// `$minN` and `$maxN`, of items that are the same if they are equal.
pub fn by_value(cx: &Context<'_>, arguments: &[Column], descending: bool) -> Option<Column> {
    let arrays = arrays(&arguments[1])?;
    let are_plain = match &arrays.items {
        Column::Int(_) | Column::Long(_) | Column::Date(_) => true,
        Column::Double(doubles) => !doubles
            .values()
            .iter()
            .any(|n| n.to_bits() == (-0.0f64).to_bits()),
        _ => false,
    };
    are_plain.then_some(())?;
    let sorted = sorted(
        cx,
        &arrays,
        &[Key::new(cx, arrays.items.clone(), descending)?],
    );
    by_position(&[arguments[0].clone(), sorted], false)
}
