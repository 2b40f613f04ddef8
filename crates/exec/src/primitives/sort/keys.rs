//! The values by which rows sort, as a column for each key.

use std::cmp::Ordering;

use aggrow_column::{Batch, Builder, Column, Objects, Rows};
use aggrow_functions::{SortBy, SortKey};
use aggrow_plan::Sort;
use aggrow_value::{Collation, PathSet, Result};

use crate::runtime::row_errors::first_error;

#[derive(Clone)]
pub struct KeyColumn {
    pub values: Column,
    pub descending: bool,
}

/// The most significant key comes first.
#[derive(Clone, Default)]
pub struct SortKeys {
    pub columns: Vec<KeyColumn>,
}

impl KeyColumn {
    pub fn ascending(values: Column) -> KeyColumn {
        KeyColumn {
            values,
            descending: false,
        }
    }
}

impl FromIterator<KeyColumn> for SortKeys {
    fn from_iter<I: IntoIterator<Item = KeyColumn>>(columns: I) -> SortKeys {
        SortKeys {
            columns: columns.into_iter().collect(),
        }
    }
}

impl SortKeys {
    pub fn single(values: &Column, descending: bool) -> SortKeys {
        SortKeys::from_iter([KeyColumn {
            values: values.clone(),
            descending,
        }])
    }

    /// The keys of documents. `reversed` turns the order around *after* each array has offered its element, which
    /// flipping the directions would not: that is how the last of an order differs from the first of its opposite.
    pub fn of(
        by: &SortBy,
        batch: &Batch,
        reversed: bool,
        collation: &Collation,
    ) -> Result<SortKeys> {
        let mut of_fields = field_keys(by, &batch.documents, collation)?.into_iter();
        let column = |key: &SortKey| {
            let values = if key.is_field() {
                of_fields.next().expect("each field has a column")
            } else {
                batch.metadata(key.variable)
            };
            KeyColumn {
                values: values.missing_as_null(),
                descending: key.descending != reversed,
            }
        };
        Ok(by.0.iter().map(column).collect())
    }

    /// The keys of a `$sort`. Its error is that of the first row that fails, and points at the stage.
    pub fn of_stage(sort: &Sort, batch: &Batch, collation: &Collation) -> Result<SortKeys> {
        let keys_of = |batch: &Batch| SortKeys::of(&sort.by, batch, false, collation);
        keys_of(batch).map_err(|error| first_error(batch, error, keys_of).error.at(sort.span))
    }

    /// How many rows there are; 0 if there is no key.
    pub fn rows(&self) -> usize {
        self.columns.first().map_or(0, |key| key.values.len())
    }

    pub fn map(&self, map: impl Fn(&Column) -> Column) -> SortKeys {
        let mapped = |key: &KeyColumn| KeyColumn {
            values: map(&key.values),
            descending: key.descending,
        };
        self.columns.iter().map(mapped).collect()
    }

    pub fn take(&self, rows: &Rows) -> SortKeys {
        self.map(|values| values.take(rows))
    }

    /// See [`take_compacted`].
    pub fn take_compacted(&self, rows: &Rows) -> SortKeys {
        self.map(|values| take_compacted(values, rows))
    }

    /// Each column is freed as soon as it has been copied, so that its memory serves the next.
    pub fn concat(mut parts: Vec<SortKeys>) -> SortKeys {
        let mut columns = Vec::new();
        while let Some(last) = parts.first().and_then(|first| first.columns.last()) {
            let descending = last.descending;
            let lasts = parts.iter_mut().filter_map(|part| part.columns.pop());
            let values = Column::concat(&Vec::from_iter(lasts.map(|key| key.values)));
            columns.insert(0, KeyColumn { values, descending });
        }
        SortKeys { columns }
    }

    pub fn bytes(&self) -> usize {
        self.columns.iter().map(|key| key.values.bytes()).sum()
    }

    /// One column of objects, to be spilled or sent. The names of its fields tell the directions.
    pub fn pack(self) -> Column {
        let len = self.rows();
        let field = |key: KeyColumn| (if key.descending { "-" } else { "+" }.into(), key.values);
        Objects::uniform(len, self.columns.into_iter().map(field).collect()).into()
    }

    /// Undoes [`SortKeys::pack`]. It takes the column, so that the keys can be the only holders of their memory.
    pub fn unpack(packed: Column) -> SortKeys {
        let Column::Object(keys) = packed else {
            return SortKeys::default();
        };
        let columns = keys.fields.iter().map(|(name, values)| KeyColumn {
            values: values.clone(),
            descending: &**name == "-",
        });
        columns.collect()
    }

    #[inline]
    pub fn compare(
        &self,
        row: usize,
        other: &SortKeys,
        other_row: usize,
        collation: &Collation,
    ) -> Ordering {
        for (key, other) in self.columns.iter().zip(&other.columns) {
            let order = key.values.compare(row, &other.values, other_row, collation);
            if order.is_ne() {
                return if key.descending {
                    order.reverse()
                } else {
                    order
                };
            }
        }
        Ordering::Equal
    }
}

/// A column for each key that is a field. An array sorts by one of its elements, which the definition picks row by row.
fn field_keys(by: &SortBy, documents: &Column, collation: &Collation) -> Result<Vec<Column>> {
    let mut paths = PathSet::NONE;
    by.collect_paths(&mut paths);
    let documents = documents.project(&paths);
    let fields = by.0.iter().filter(|key| key.is_field());
    if !fields.clone().any(|key| documents.meets_array(&key.path)) {
        return Ok(fields.map(|key| documents.descend(&key.path)).collect());
    }
    let by = SortBy(fields.cloned().collect());
    let mut builders: Vec<Builder> = by.0.iter().map(|_| Builder::default()).collect();
    documents.try_for_each(|document, arena| -> Result<()> {
        let values = by.values(document, collation, arena)?;
        for (builder, &value) in builders.iter_mut().zip(values) {
            builder.push(value);
        }
        Ok(())
    })?;
    Ok(builders.into_iter().map(Builder::finish).collect())
}

/// Those rows, which rise, with no hold on the memory of the others.
pub fn take_compacted(column: &Column, rows: &Rows) -> Column {
    if rows.len() == column.len() {
        column.compacted()
    } else {
        column.take(rows).compacted()
    }
}

/// A binary search over rows: how many of the numbers below `len` pass a test, which all lesser ones pass if one does.
pub fn partition_point(len: usize, passes: impl Fn(usize) -> bool) -> usize {
    let mut open = 0..len;
    while !open.is_empty() {
        let middle = open.start + open.len() / 2;
        if passes(middle) {
            open.start = middle + 1;
        } else {
            open.end = middle;
        }
    }
    open.start
}
