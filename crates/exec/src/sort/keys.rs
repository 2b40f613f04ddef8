//! The values by which rows sort, as a column for each key.

use std::cmp::Ordering;

use aggrow_column::{Batch, Builder, Column, Objects, Rows};
use aggrow_functions::{SortBy, SortKey};
use aggrow_value::{Collation, PathSet, Result};

/// Each column with whether it is descending.
#[derive(Clone, Default)]
pub struct Keys(pub Vec<(Column, bool)>);

impl Keys {
    pub fn single(column: &Column, descending: bool) -> Keys {
        Keys(vec![(column.clone(), descending)])
    }

    /// The keys of documents. `reversed` turns the order around *after* each array has offered its element, which
    /// flipping the directions would not: that is how the last of an order differs from the first of its opposite.
    pub fn of(by: &SortBy, batch: &Batch, reversed: bool, collation: &Collation) -> Result<Keys> {
        let mut paths = PathSet::NONE;
        by.collect_paths(&mut paths);
        let (documents, fields) = (
            batch.documents.project(&paths),
            by.0.iter().filter(|key| key.is_field()),
        );
        let columns: Vec<Column> = if fields.clone().any(|key| documents.meets_array(&key.path)) {
            let by = SortBy(fields.cloned().collect());
            let mut builders: Vec<Builder> = by.0.iter().map(|_| Builder::default()).collect();
            documents.try_for_each(|document, arena| {
                let values = by.values(document, collation, arena);
                values.map(|values| {
                    builders
                        .iter_mut()
                        .zip(values)
                        .for_each(|(builder, &value)| builder.push(value))
                })
            })?;
            builders.into_iter().map(Builder::finish).collect()
        } else {
            fields.map(|key| documents.descend(&key.path)).collect()
        };
        let mut columns = columns.into_iter();
        let column = |key: &SortKey| {
            let own = key.is_field().then(|| columns.next()).flatten();
            (
                own.unwrap_or_else(|| batch.metadata(key.variable))
                    .missing_as_null(),
                key.descending != reversed,
            )
        };
        Ok(Keys(by.0.iter().map(column).collect()))
    }

    pub fn map(&self, map: impl Fn(&Column) -> Column) -> Keys {
        Keys(
            self.0
                .iter()
                .map(|(column, descending)| (map(column), *descending))
                .collect(),
        )
    }

    /// Those rows, which rise, without a hold on the others.
    pub fn keep(&self, rows: &Rows) -> Keys {
        self.map(|column| keep(column, rows))
    }

    /// Each column is freed as soon as it has been copied, so that its memory serves the next.
    pub fn concat(mut parts: Vec<Keys>) -> Keys {
        let mut joined = Vec::new();
        while let Some(&(_, descending)) = parts.first().and_then(|first| first.0.last()) {
            let columns: Vec<Column> = parts
                .iter_mut()
                .filter_map(|part| Some(part.0.pop()?.0))
                .collect();
            joined.insert(0, (Column::concat(&columns), descending));
        }
        Keys(joined)
    }

    pub fn bytes(&self) -> usize {
        self.0.iter().map(|(column, _)| column.bytes()).sum()
    }

    /// At least one key as one column, whose names tell the directions.
    pub fn pack(self) -> Column {
        let len = self.0[0].0.len();
        Objects::uniform(
            len,
            self.0
                .into_iter()
                .map(|(key, descending)| (if descending { "-" } else { "+" }.into(), key))
                .collect(),
        )
        .into()
    }

    pub fn unpack(packed: &Column) -> Keys {
        let Column::Object(keys) = packed else {
            return Keys::default();
        };
        Keys(
            keys.fields
                .iter()
                .map(|(name, key)| (key.clone(), &**name == "-"))
                .collect(),
        )
    }

    /// The same, leaving the keys as the only holders of their memory.
    pub fn into_unpacked(packed: Column) -> Keys {
        Keys::unpack(&packed)
    }

    #[inline]
    pub fn compare(
        &self,
        row: usize,
        other: &Keys,
        other_row: usize,
        collation: &Collation,
    ) -> Ordering {
        for ((column, descending), (other, _)) in self.0.iter().zip(&other.0) {
            let order = column.compare(row, other, other_row, collation);
            if order.is_ne() {
                return if *descending { order.reverse() } else { order };
            }
        }
        Ordering::Equal
    }
}

/// Those rows, which rise, without a hold on the others.
pub fn keep(column: &Column, rows: &Rows) -> Column {
    if rows.len() == column.len() {
        column.compacted()
    } else {
        column.take(rows).compacted()
    }
}
