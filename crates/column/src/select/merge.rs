//! The branches of `$cond`, the kinds of a mixed column and the runs of a sort are each worked on apart. Afterwards
//! their rows must return to one order.

use aggrow_value::Value;

use crate::layout::mixed::Children;
use crate::{Column, Kind, Mixed, cpu};

impl Column {
    /// Each entry of `order` takes the next row of that part, until all are used.
    pub fn merge(order: impl Iterator<Item = usize>, parts: Vec<Column>) -> Column {
        if let Some(ByKind { kinds, children }) = ByKind::of(&parts) {
            return Mixed::assemble(order.map(|part| kinds[part]).collect(), children);
        }
        if let Some(constants) = scalar_constants(&parts) {
            return constants.take(&order.map(|part| part as u32).collect());
        }
        let all = Column::concat(&parts);
        if parts.iter().filter(|part| !part.is_empty()).count() == 1 {
            return all;
        }
        let mut next = Vec::with_capacity(parts.len());
        let mut start = 0;
        for part in &parts {
            next.push(start);
            start += part.len() as u32;
        }
        let row = |part: usize| {
            let row = next[part];
            next[part] += 1;
            row
        };
        all.take(&order.map(row).collect())
    }

    /// The same as [`Column::merge`] for an order of bytes, and vectorized where each part is of one kind.
    pub fn merge_by_tags(tags: &[u8], parts: Vec<Column>) -> Column {
        let Some(ByKind { kinds, children }) = ByKind::of(&parts) else {
            return Column::merge(tags.iter().map(|&tag| tag.into()), parts);
        };
        let mut merged = vec![Kind::Missing; tags.len()];
        for (number, &kind) in (0..).zip(&kinds) {
            if kind == Kind::Missing {
                continue;
            }
            let fill = move |(own, &tag): (&mut Kind, &u8)| {
                *own = if tag == number { kind } else { *own };
            };
            cpu::vectorized(
                &mut merged[..],
                #[inline(always)]
                |merged| merged.iter_mut().zip(tags).for_each(fill),
            );
        }
        Mixed::assemble(merged, children)
    }

    /// For each `(column, row)`, that row of that column.
    pub fn gather(columns: &[&Column], places: impl Iterator<Item = (u32, u32)> + Clone) -> Column {
        if let Some(first) = columns.first()
            && columns.iter().all(|column| column.kind() == first.kind())
            && let Some(arrays) = columns
                .iter()
                .map(|column| column.flat_array())
                .collect::<Option<Vec<_>>>()
        {
            let places: Vec<_> = places
                .map(|(column, row)| (column as usize, row as usize))
                .collect();
            return first.with_flat_array(arrow_select::interleave::interleave(&arrays, &places));
        }
        // Arrow's `interleave` needs one type, and these differ in their kinds, dictionaries or fields.
        let mut rows = vec![Vec::new(); columns.len()];
        for (column, row) in places.clone() {
            rows[column as usize].push(row);
        }
        let parts = columns
            .iter()
            .zip(rows)
            .map(|(column, rows)| column.take(&rows.into()));
        Column::merge(places.map(|(column, _)| column as usize), parts.collect())
    }
}

/// A row for each part, if each is one scalar throughout, as the results of `$cond` often are.
fn scalar_constants(parts: &[Column]) -> Option<Column> {
    let some = parts.iter().find(|part| !part.is_empty())?;
    let scalar = |part| match if Column::is_empty(part) { some } else { part } {
        Column::Constant(constant, _) => Some(constant.get())
            .filter(|value| !matches!(value, Value::Object(_) | Value::Array(_))),
        _ => None,
    };
    let scalars: Vec<Value<'_>> = parts.iter().map(scalar).collect::<Option<_>>()?;
    Some(Column::from_iter(scalars).coded())
}

/// Parts as the children of a mixed column.
struct ByKind {
    /// The kind of each part.
    kinds: Vec<Kind>,
    children: Children,
}

impl ByKind {
    /// `None` if a row would have to be moved.
    fn of(parts: &[Column]) -> Option<ByKind> {
        let mut kinds = Vec::new();
        let mut children = Children::default();
        for part in parts {
            if part.is_empty() {
                kinds.push(Kind::Missing);
                continue;
            }
            let kind = part.kind()?;
            kinds.push(kind);
            let child = &mut children[kind as usize];
            *child = match (child.take(), part) {
                (None, _) => Some(part.clone()),
                (Some(Column::Constant(one, len)), Column::Constant(other, more))
                    if one.is_identical(other) =>
                {
                    Some(Column::Constant(one, len + more))
                }
                _ => return None,
            };
        }
        Some(ByKind { kinds, children })
    }
}
