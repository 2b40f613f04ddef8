//! Chooses and ranks row groups by their least and greatest values.
//!
//! Statistics leave out null and NaN, which are MongoDB's lowest values, so a least value bounds an ascending sort only
//! where neither can occur.

use std::cmp::Ordering;
use std::ops::Range;

use aggrow_column::{Bound, DynamicFilter, ScanRequest};
use aggrow_value::{Collation, Name, Path, Value, compare, sort_key};
use arrow::datatypes::{DataType, Fields, TimeUnit};
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::statistics::Statistics;

use super::schema::leaf_at;
use crate::stored::Mapping;

#[derive(Clone, Copy)]
pub struct Visit {
    pub index: usize,
    /// No document in it has a lower prefix than this.
    pub best_prefix: u64,
}

/// The row groups that may hold a match.
pub fn plan(
    metadata: &ArrowReaderMetadata,
    among: Range<usize>,
    mapping: Option<&Mapping>,
    request: &ScanRequest,
    dynamic_filter: Option<&DynamicFilter>,
) -> Vec<Visit> {
    let fields = metadata.schema().fields();
    let is_plain = |path: &Path| mapping.is_none_or(|mapping| mapping.is_plain_at(path));
    let dynamic_filter = dynamic_filter.filter(|dynamic_filter| is_plain(&dynamic_filter.path));
    let bounds = request
        .filter
        .as_ref()
        .map_or(&[][..], |filter| &filter.bounds);
    let groups = metadata
        .metadata()
        .row_groups()
        .iter()
        .enumerate()
        .filter(|(index, _)| among.contains(index));
    let matching = groups.filter(|(_, group)| {
        bounds
            .iter()
            .all(|bound| !is_plain(&bound.path) || may_match(bound, fields, group))
    });
    let visit = |(index, group)| Visit {
        index,
        best_prefix: dynamic_filter
            .and_then(|dynamic_filter| best_prefix(dynamic_filter, fields, group))
            .unwrap_or(0),
    };
    matching.map(visit).collect()
}

fn may_match(bound: &Bound, fields: &Fields, group: &RowGroupMetaData) -> bool {
    let operand = bound.operand.get();
    let Some((least, greatest, _)) = range(&bound.path, fields, group) else {
        return true;
    };
    if least.type_of().rank() != operand.type_of().rank() || operand.is_nan() {
        return true;
    }
    let possible =
        compare(least, operand, Collation::SIMPLE)..=compare(greatest, operand, Collation::SIMPLE);
    bound
        .accepts
        .iter()
        .any(|order: &Ordering| possible.contains(order))
}

fn best_prefix(
    dynamic_filter: &DynamicFilter,
    fields: &Fields,
    group: &RowGroupMetaData,
) -> Option<u64> {
    let (least, greatest, statistics) = range(&dynamic_filter.path, fields, group)?;
    let mut key = Vec::new();
    if dynamic_filter.descending {
        sort_key::write(greatest, Collation::SIMPLE, &mut key);
        key.iter_mut().for_each(|byte| *byte = !*byte);
    } else if statistics.null_count_opt() == Some(0) && !matches!(least, Value::Double(_)) {
        sort_key::write(least, Collation::SIMPLE, &mut key);
    }
    Some(sort_key::prefix(&key))
}

/// Bounds on the values at a path, but for null and NaN.
pub fn range<'a>(
    path: &[Name],
    fields: &Fields,
    group: &'a RowGroupMetaData,
) -> Option<(Value<'a>, Value<'a>, &'a Statistics)> {
    let (leaf, data_type) = leaf_at(fields, path)?;
    let statistics = group.columns().get(leaf)?.statistics()?;
    macro_rules! ends {
        ($typed:expr, $convert:expr) => {
            ($convert($typed.min_opt()?)?, $convert($typed.max_opt()?)?)
        };
    }
    let number = |number: f64| (!number.is_nan()).then_some(Value::Double(number));
    let (least, greatest) = match (data_type, statistics) {
        (DataType::Int8 | DataType::Int16 | DataType::Int32, Statistics::Int32(typed)) => {
            ends!(typed, |int: &i32| Some(Value::Int(*int)))
        }
        (DataType::Date32, Statistics::Int32(typed)) => {
            ends!(typed, |days: &i32| Some(Value::Date(
                *days as i64 * 86_400_000
            )))
        }
        (DataType::Int64, Statistics::Int64(typed)) => {
            ends!(typed, |long: &i64| Some(Value::Long(*long)))
        }
        (DataType::Timestamp(unit, _), Statistics::Int64(typed)) => {
            let per_milli = match unit {
                TimeUnit::Second => return None,
                TimeUnit::Millisecond => 1,
                TimeUnit::Microsecond => 1000,
                TimeUnit::Nanosecond => 1_000_000,
            };
            ends!(typed, |time: &i64| Some(Value::Date(
                time.div_euclid(per_milli)
            )))
        }
        (DataType::Float32, Statistics::Float(typed)) => {
            ends!(typed, |float: &f32| number(f64::from(*float)))
        }
        (DataType::Float64, Statistics::Double(typed)) => {
            ends!(typed, |double: &f64| number(*double))
        }
        // Old writers compared bytes as signed.
        (_, Statistics::ByteArray(_)) if statistics.is_min_max_deprecated() => return None,
        (_, Statistics::ByteArray(_)) if super::schema::is_text(data_type) => {
            let text =
                |bytes: Option<&'a [u8]>| std::str::from_utf8(bytes?).ok().map(Value::String);
            (
                text(statistics.min_bytes_opt())?,
                text(statistics.max_bytes_opt())?,
            )
        }
        _ => return None,
    };
    Some((least, greatest, statistics))
}
