//! A bucket holds up to about a thousand measurements that share their meta field.
//!
//! ```text
//! {_id, control: {version, min: {…}, max: {…}, count}, meta, data: {FIELD: its values, …}}
//! ```

use aggrow_column::{RowFilter, ScanRequest, is_plain_operand};
use aggrow_value::bson::{self, Element, Elements};
use aggrow_value::{Arena, Collation, Name, Result, Type, Value, compare, sort_key};

use super::{Series, damaged, unknown};

/// Version 1 is not compressed. The measurements of version 2 are sorted by time, and those of version 3 are not.
const LAST_VERSION: i64 = 3;

/// No column packs more values than this into a byte.
pub const MAX_VALUES_PER_BYTE: usize = 256;

pub struct Bucket<'a> {
    pub count: usize,
    pub meta: Option<Element<'a>>,
    pub data: &'a [u8],
    control: &'a [u8],
}

/// Of a document that has been checked.
fn find<'a>(document: &'a [u8], name: &str) -> Option<Element<'a>> {
    let mut elements = Elements::of(document).ok()?.flatten();
    elements.find(|element| element.name == name.as_bytes())
}

fn find_object<'a>(document: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let object = find(document, name).filter(|element| element.kind == Type::Object);
    object.map(|element| element.payload)
}

pub fn find_value<'a>(document: &'a [u8], name: &str, arena: &'a Arena) -> Value<'a> {
    let decode = |element: Element<'a>| bson::decode(element.kind, element.payload, arena).ok();
    let value = find(document, name).and_then(decode);
    value.unwrap_or(Value::Missing)
}

impl<'a> Bucket<'a> {
    pub fn parse(document: &'a [u8], series: &Series) -> Result<Bucket<'a>> {
        let parts = find_object(document, "control").zip(find_object(document, "data"));
        let (control, data) = parts.ok_or_else(|| damaged("it lacks its control or its data"))?;
        let arena = Arena::new();
        let version = find_value(control, "version", &arena);
        if !matches!(version.as_exact_i64(), Some(1..=LAST_VERSION)) {
            return Err(unknown(format_args!("version {version}")));
        }
        let times = find(data, &series.time_field);
        let times = times.ok_or_else(|| damaged("its data lacks the time field"))?;
        let count = match times.kind {
            Type::Object => Some(Elements::of(times.payload)?.count()),
            _ => (find_value(control, "count", &arena).as_exact_i64())
                .and_then(|count| usize::try_from(count).ok())
                .filter(|&count| count <= MAX_VALUES_PER_BYTE * times.payload.len()),
        };
        Ok(Bucket {
            count: count.ok_or_else(|| damaged("its count is not that of its measurements"))?,
            meta: find(document, "meta"),
            data,
            control,
        })
    }

    /// Whether the scan can do without all its measurements.
    pub fn is_ruled_out(&self, series: &Series, request: &ScanRequest) -> bool {
        let arena = Arena::new();
        let time = |end: &str| {
            let ends = find_object(self.control, end)?;
            match find_value(ends, &series.time_field, &arena) {
                Value::Date(millis) => Some(millis),
                _ => None,
            }
        };
        let times = Times {
            // It is rounded, and before 1970 some servers round it up.
            first: time("min").filter(|&millis| millis > 0).unwrap_or(i64::MIN),
            last: time("max").unwrap_or(i64::MAX),
        };
        let fails = |filter| {
            times.have_no_match(series, filter) || self.has_no_matching_meta(series, filter, &arena)
        };
        request.filter.as_ref().is_some_and(fails) || times.have_no_contender(series, request)
    }

    /// The one value that all its measurements have at a path. `None` if that is not in the meta field, or meets an array.
    fn shared_value<'v>(
        &self,
        series: &Series,
        path: &[Name],
        arena: &'v Arena,
    ) -> Option<Value<'v>>
    where
        'a: 'v,
    {
        let (first, inner) = path.split_first()?;
        if series.meta_field.as_ref() != Some(first) {
            return None;
        }
        let meta = match self.meta {
            Some(meta) => bson::decode(meta.kind, meta.payload, arena).ok()?,
            None => Value::Missing,
        };
        let single = |value: Value<'v>| value.as_array().is_none().then_some(value);
        (inner.iter()).try_fold(single(meta)?, |value, name| single(value.get(name)))
    }

    fn has_no_matching_meta(&self, series: &Series, filter: &RowFilter, arena: &Arena) -> bool {
        let value_at = |path: &[Name]| self.shared_value(series, path, arena);
        let order = |value, operand| compare(value, operand, Collation::SIMPLE);
        let fails_bound = filter.bounds.iter().any(|bound| {
            let operand = bound.operand.get();
            let fails = |value| !bound.accepts.contains(&order(value, operand));
            is_plain_operand(operand) && value_at(&bound.path).is_some_and(fails)
        });
        fails_bound
            || filter.memberships.iter().any(|membership| {
                let values = membership.values();
                let fails = |value| (values.binary_search_by(|&own| order(own, value))).is_err();
                value_at(&membership.path).is_some_and(fails)
            })
    }
}

/// Bounds on the times of a bucket's measurements.
struct Times {
    first: i64,
    last: i64,
}

impl Times {
    fn have_no_match(&self, series: &Series, filter: &RowFilter) -> bool {
        let mut on_time = filter.bounds.iter().filter(|own| series.is_time(&own.path));
        on_time.any(|bound| {
            let Value::Date(millis) = bound.operand.get() else {
                return false;
            };
            let possible = self.first.cmp(&millis)..=self.last.cmp(&millis);
            !bound.accepts.iter().any(|order| possible.contains(order))
        })
    }

    /// Whether none could enter a top-k by time.
    fn have_no_contender(&self, series: &Series, request: &ScanRequest) -> bool {
        let dynamic_filter = request.dynamic_filter.as_deref();
        let Some(top_k) =
            dynamic_filter.filter(|own| series.is_time(&own.path) && !own.has_more_keys)
        else {
            return false;
        };
        let best = if top_k.descending {
            self.last
        } else {
            self.first
        };
        let mut key = Vec::new();
        sort_key::write(Value::Date(best), Collation::SIMPLE, &mut key);
        if top_k.descending {
            key.iter_mut().for_each(|byte| *byte = !*byte);
        }
        sort_key::prefix(&key) > top_k.prefix()
    }
}
