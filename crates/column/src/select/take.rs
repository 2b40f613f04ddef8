//! Filters, sorts and joins all choose rows of a column by their numbers. Only what has a fixed size is copied: long
//! strings, BSON and the items of arrays stay shared, so repeating a row costs the same whatever it holds.

use std::cell::LazyCell;
use std::ops::{Deref, Range};
use std::sync::Arc;

use arrow::array::{Array, BooleanArray, StringViewArray};
use arrow::buffer::BooleanBuffer;
use arrow_select::filter::{FilterBuilder, FilterPredicate};

use super::same_type;
use crate::cpu::gather;
use crate::{Column, Dictionary, Objects, Rows, Shapes};

/// A filter that keeps this many rows for each that it drops is left to Arrow, which copies whole runs. With shorter
/// runs `take` is up to 1.8 times as fast, and it shares its row numbers with mixed columns and arrays.
const LONG_RUN: usize = 32;

/// Rows that share a longer string must show that by their views, for what bounds the size of a batch.
const MAX_CODED_BYTES: u32 = 128;

fn take<A: Array + Clone + 'static>(array: &A, rows: &Rows) -> A {
    same_type(arrow_select::take::take(array, rows.as_arrow(), None))
}

impl Dictionary {
    pub fn strings(&self) -> StringViewArray {
        take(&*self.values, &self.codes)
    }
}

impl Column {
    /// The same values, which are about to be repeated. Short strings become a dictionary, so that what follows can
    /// work once on each.
    pub fn coded(self) -> Column {
        match self {
            Column::String(strings) if strings.lengths().all(|len| len <= MAX_CODED_BYTES) => {
                Column::Dictionary(Dictionary {
                    codes: (0..strings.len() as u32).collect(),
                    values: Arc::new(strings),
                })
            }
            other => other,
        }
    }

    pub fn take(&self, rows: &Rows) -> Column {
        match self {
            Column::Constant(constant, _) => Column::Constant(constant.clone(), rows.len()),
            Column::Bool(array) => Column::Bool(take(array, rows)),
            // Our own loop is quicker than Arrow's, for having no branch.
            Column::Int(array) => Column::Int(gather(array.values(), rows).into()),
            Column::Long(array) => Column::Long(gather(array.values(), rows).into()),
            Column::Double(array) => Column::Double(gather(array.values(), rows).into()),
            Column::Date(array) => Column::Date(gather(array.values(), rows).into()),
            Column::String(array) => Column::String(take(array, rows)),
            Column::Dictionary(Dictionary { codes, values }) => Column::Dictionary(Dictionary {
                codes: rows.pick(codes),
                values: values.clone(),
            }),
            Column::Object(objects) => objects.take(rows).into(),
            Column::Document(array) => Column::Document(take(array, rows)),
            Column::Array(arrays) => arrays.take(rows).into(),
            Column::ObjectId(ids) => Column::ObjectId(ids.take(rows)),
            Column::Decimal(decimals) => Column::Decimal(decimals.take(rows)),
            Column::Other(array) => Column::Other(take(array, rows)),
            Column::Mixed(mixed) => mixed.take(rows),
        }
    }

    pub fn filter(&self, mask: &BooleanBuffer) -> Column {
        let kept = mask.count_set_bits();
        if kept == self.len() {
            return self.clone();
        }
        let rows = LazyCell::new(|| Rows::of(mask));
        if kept < LONG_RUN * (mask.len() - kept) {
            return self.take(&rows);
        }
        let runs = FilterBuilder::new(&BooleanArray::from(mask.clone()))
            .optimize()
            .build();
        self.filter_runs(&runs, &rows)
    }

    /// `rows` are the same rows as `runs`, for the layouts that Arrow lacks.
    fn filter_runs(&self, runs: &FilterPredicate, rows: &impl Deref<Target = Rows>) -> Column {
        let filtered =
            |numbers: &Rows| Rows::from_arrow(same_type(runs.filter(numbers.as_arrow())));
        match self {
            Column::Constant(constant, _) => Column::Constant(constant.clone(), runs.count()),
            Column::Dictionary(Dictionary { codes, values }) => Column::Dictionary(Dictionary {
                codes: filtered(codes),
                values: values.clone(),
            }),
            Column::Object(objects) => {
                let fields = objects.fields.iter();
                let fields =
                    fields.map(|(name, child)| (name.clone(), child.filter_runs(runs, rows)));
                let shapes = objects.shapes.as_ref().map(|old| Shapes {
                    ids: filtered(&old.ids),
                    orders: old.orders.clone(),
                });
                Objects {
                    len: runs.count(),
                    fields: fields.collect(),
                    shapes,
                }
                .into()
            }
            _ if let Some(array) = self.flat_array() => self.with_flat_array(runs.filter(array)),
            _ => self.take(rows),
        }
    }

    pub fn slice(&self, range: Range<usize>) -> Column {
        let start = range.start;
        let len = range.len();
        match self {
            _ if len == self.len() => self.clone(),
            Column::Int(array) => Column::Int(array.slice(start, len)),
            Column::Long(array) => Column::Long(array.slice(start, len)),
            Column::Double(array) => Column::Double(array.slice(start, len)),
            Column::Date(array) => Column::Date(array.slice(start, len)),
            Column::String(array) => Column::String(array.slice(start, len)),
            Column::Document(array) => Column::Document(array.slice(start, len)),
            Column::Dictionary(Dictionary { codes, values }) => Column::Dictionary(Dictionary {
                codes: codes.slice(range),
                values: values.clone(),
            }),
            Column::Constant(constant, _) => Column::Constant(constant.clone(), len),
            Column::Bool(array) => Column::Bool(array.slice(start, len)),
            Column::ObjectId(ids) => Column::ObjectId(ids.slice(range)),
            Column::Decimal(decimals) => Column::Decimal(decimals.slice(range)),
            Column::Other(array) => Column::Other(array.slice(start, len)),
            Column::Object(objects) => objects.slice(range).into(),
            Column::Array(arrays) => arrays.slice(range).into(),
            Column::Mixed(mixed) => mixed.take(&(range.start as u32..range.end as u32).collect()),
        }
    }
}
