//! With 50 customers and five million sales, a join should index only the sales of those customers. So the keys of a
//! small outer side become a filter of the foreign scan, which can then skip whole blocks and leave other columns unread.

use std::cmp::Ordering;

use aggrow_column::{Batch, Bound, Column, Kind, Membership, RowFilter, cpu, masks};
use aggrow_value::{Arena, Collation, Constant, Path};
use arrow::buffer::BooleanBuffer;

use super::sought::{KeyedRows, keyed_rows};
use super::spec::{Join, JoinCondition};
use super::task::JoinTask;
use crate::primitives::key_table::KeyTable;
use crate::runtime::context::TaskContext;

/// Keeps the foreign rows that some outer row may match. `None` if one matches all, or fails, or the keys take too much.
pub fn key_filter(task: &JoinTask, outer: &[Batch]) -> Option<RowFilter> {
    let context = task.context.clone();
    let join = task.join.clone();
    let mut table =
        KeyTable::with_sparse_bytes(join.condition.key_parts()?, context.memory().batch_bytes());
    let mut reservation = context.reserve();
    let mut extremes = Vec::new();
    let mut few_keys = Some(Vec::new());
    let mut key_count = 0;
    for batch in outer {
        let sought = task.evaluate(batch, &context).ok()?.keys;
        let keys = sought
            .keys
            .filter(|_| sought.unkeyed.count_set_bits() == 0)?;
        table.intern(&keys.parts, &context.collation);
        extremes.push(least_and_greatest(&keys.parts[0]));
        key_count += keys.parts[0].len();
        few_keys.take_if(|_| key_count > Membership::MAX_VALUES);
        if let Some(few_keys) = &mut few_keys {
            few_keys.push(keys.parts[0].clone());
        }
        reservation.set(table.bytes());
        if reservation.should_spill() {
            return None;
        }
    }
    let path = match &join.condition {
        JoinCondition::Fields { foreign, .. } if context.collation.is_simple() => Some(foreign),
        _ => None,
    };
    let extremes = extremes.into_iter().collect::<Option<Vec<_>>>();
    let bounds = path
        .zip(extremes)
        .map(|(path, extremes)| bounds(path, &Column::concat(&extremes)));
    let membership = path
        .zip(few_keys)
        .and_then(|(path, keys)| membership(path, &keys));
    Some(RowFilter {
        paths: join.foreign_paths.clone(),
        bounds: bounds.unwrap_or_default(),
        memberships: Vec::from_iter(membership),
        keeps: Box::new(move |documents| {
            let _reserved = &reservation;
            Ok(may_match(&join, &table, documents, &context))
        }),
    })
}

/// A batch with a key that fails is kept whole, so that the join meets its error.
fn may_match(
    join: &Join,
    table: &KeyTable,
    documents: &Column,
    context: &TaskContext,
) -> BooleanBuffer {
    let mut all = keyed_rows(join, Batch::new(documents.clone()), context);
    let len = documents.len();
    let Some(Ok(KeyedRows {
        keys, wildcards, ..
    })) = all
        .next()
        .filter(|keyed| keyed.as_ref().is_ok_and(|keyed| keyed.rows.len() == len))
    else {
        return masks::filled(len, true);
    };
    let ids = table.find(&keys.parts, &context.collation);
    let is_sought = masks::of(&ids, |id| id != KeyTable::ABSENT);
    if keys.is_single(len) && wildcards.is_empty() {
        return is_sought;
    }
    let mut kept = vec![false; len];
    for row in is_sought
        .set_indices()
        .map(|key| keys.rows[key])
        .chain(wildcards.iter().copied())
    {
        kept[row as usize] = true;
    }
    masks::of(&kept, |kept| kept)
}

/// Those two rows, if all the values are of one type that statistics can have.
fn least_and_greatest(values: &Column) -> Option<Column> {
    let order =
        |&a: &u32, &b: &u32| values.compare(a as usize, values, b as usize, Collation::SIMPLE);
    match values {
        Column::Int(ints) => Some(Column::Int(cpu::bounds(ints.values())?.to_vec().into())),
        Column::Long(longs) => Some(Column::Long(cpu::bounds(longs.values())?.to_vec().into())),
        // A constant can be an integer too.
        _ if let Kind::Int | Kind::Long | Kind::Date | Kind::String = values.kind()? => {
            let rows = 0..values.len() as u32;
            let ends = vec![rows.clone().min_by(order)?, rows.max_by(order)?];
            Some(values.take(&ends.into()))
        }
        _ => None,
    }
}

fn membership(path: &Path, keys: &[Column]) -> Option<Membership> {
    let arena = Arena::new();
    let mut values = Vec::new();
    for column in keys {
        values.extend((0..column.len()).map(|row| column.value(row, &arena)));
    }
    Membership::new(path, &values)
}

/// What a foreign row meets if it has one of the values at that path.
fn bounds(path: &Path, values: &Column) -> Vec<Bound> {
    let Some(ends) = least_and_greatest(values) else {
        return Vec::new();
    };
    let bound = |operand: Constant, side| Bound {
        path: path.clone(),
        operand,
        accepts: vec![Ordering::Equal, side],
    };
    vec![
        bound(ends.constant(0), Ordering::Greater),
        bound(ends.constant(1), Ordering::Less),
    ]
}
