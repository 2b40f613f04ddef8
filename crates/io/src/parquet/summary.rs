//! Stands in for a row group of which only the least and the greatest values matter, so that no page is read.
//!
//! Statistics are exact for integers and dates. Those of doubles leave out NaN, and those of strings may be cut short.

use std::ops::Range;

use aggrow_column::{Batch, Column, Detail, Objects, ScanRequest};
use aggrow_value::{Name, PathSet, Value};

use super::{ParquetSource, schema, statistics};

/// The batches in place of some rows of a row group. `None` if its statistics do not tell all that matters.
pub fn batches(
    source: &ParquetSource,
    request: &ScanRequest,
    index: usize,
    rows: &Range<usize>,
) -> Option<Vec<Batch>> {
    if request.detail == Detail::All || request.filter.is_some() || rows.len() < 2 {
        return None;
    }
    let mut summary = Summary {
        source,
        index,
        path: Vec::new(),
        leaves: 0,
    };
    let extremes = summary.extremes(&request.paths)?;
    // Our own files have further columns for the values that a typed column lacks or has widened.
    let needed = schema::leaves(
        &source.metadata,
        &source.assembler.unordered_columns(&request.paths),
    );
    let all = 0..source.metadata.parquet_schema().num_columns();
    if all.filter(|&leaf| needed.leaf_included(leaf)).count() != summary.leaves {
        return None;
    }
    let mut batches = vec![Batch::new(extremes)];
    if request.detail == Detail::ExtremesAndCount {
        for start in (2..rows.len()).step_by(request.batch_size) {
            let len = request.batch_size.min(rows.len() - start);
            batches.push(Batch::new(Objects::uniform(len, Vec::new()).into()));
        }
    }
    Some(batches)
}

struct Summary<'a> {
    source: &'a ParquetSource,
    index: usize,
    path: Vec<Name>,
    /// How many leaf columns have given their statistics.
    leaves: usize,
}

impl Summary<'_> {
    /// Two rows: the least values below the path, and the greatest.
    fn extremes(&mut self, paths: &PathSet) -> Option<Column> {
        let PathSet::Fields(fields) = paths else {
            return self.of_leaf();
        };
        let mut columns = Vec::new();
        for (name, inner) in fields.iter() {
            self.path.push(name.clone());
            columns.push((name.clone(), self.extremes(inner)?));
            self.path.pop();
        }
        Some(Objects::uniform(2, columns).into())
    }

    fn of_leaf(&mut self) -> Option<Column> {
        let ParquetSource {
            metadata,
            assembler,
            ..
        } = self.source;
        let group = metadata.metadata().row_group(self.index);
        let (least, greatest, _) =
            statistics::range(&self.path, metadata.schema().fields(), group)?;
        let mapping = assembler.mapping.as_deref();
        let is_exact = matches!(least, Value::Int(_) | Value::Long(_) | Value::Date(_))
            && mapping.is_none_or(|mapping| mapping.is_plain_at(&self.path));
        self.leaves += 1;
        is_exact.then(|| Column::from_iter([least, greatest]))
    }
}
