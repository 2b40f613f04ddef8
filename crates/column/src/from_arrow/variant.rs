//! Parquet's VARIANT: a value of any type in each row, which a writer may have shredded into typed columns.
//!
//! ```text
//! rows                  {a: 1}   {a: "x", z: true}   7
//! metadata              the names that each row's bytes refer to by number
//! value                 null     bytes of {z: true}  bytes of 7
//! typed_value.a
//!     value             null     bytes of "x"        (typed_value is null)
//!     typed_value       1        null
//! ```
//!
//! Typed columns are used as they are, and only rows with bytes are decoded. An object's fields come in the order of
//! their names, which is the order that the encoding keeps, so shredding does not change a value.

use aggrow_value::{Arena, ArenaVec, Code, Decimal, Error, Result, Value, error, field};
use arrow::buffer::BooleanBuffer;
use parquet_variant::Variant;

use super::check_name;
use crate::{Builder, Column, Kind, Objects};

fn invalid(cause: impl std::fmt::Display) -> Error {
    error!(Code::FAILED_TO_PARSE, "invalid VARIANT: {cause}")
}

/// The values of a variant's group, which has been read as a plain struct.
pub fn column(group: &Objects) -> Result<Column> {
    let metadata = group
        .get("metadata")
        .ok_or_else(|| invalid("it has no metadata"))?;
    Ok(values(group, metadata)?.missing_as_null())
}

/// A column with `values` in the rows of the mask, and missing in the others.
fn spread(values: Column, mask: &BooleanBuffer) -> Column {
    match mask.len() - values.len() {
        0 => values,
        absent => Column::merge(
            mask.iter().map(usize::from),
            vec![Column::missing(absent), values],
        ),
    }
}

/// Joins a group's `value` and `typed_value`. A row that has neither is missing.
fn values(group: &Objects, metadata: &Column) -> Result<Column> {
    let typed = match group.get("typed_value") {
        Some(typed) => {
            let is_typed = typed.mask_kinds(|kind| kind != Kind::Null);
            let dense = unshredded(&typed.filter(&is_typed), &metadata.filter(&is_typed))?;
            spread(dense, &is_typed)
        }
        None => Column::missing(group.len),
    };
    let Some(encoded) = group
        .get("value")
        .filter(|value| value.kind() != Some(Kind::Null))
    else {
        return Ok(typed);
    };
    let is_encoded = encoded.mask_kinds(|kind| kind != Kind::Null);
    let mut decoded = Builder::default();
    let mut arena = Arena::new();
    for row in is_encoded.set_indices() {
        arena.reset();
        let names = bytes(metadata.value(row, &arena))?;
        let variant =
            Variant::try_new(names, bytes(encoded.value(row, &arena))?).map_err(invalid)?;
        decoded.push(joined(
            decode(variant, &arena)?,
            typed.value(row, &arena),
            &arena,
        )?);
    }
    let parts = vec![typed.filter(&!&is_encoded), decoded.finish()];
    Ok(Column::merge(is_encoded.iter().map(usize::from), parts))
}

fn bytes(value: Value<'_>) -> Result<&[u8]> {
    match value {
        Value::Binary(_, bytes) => Ok(bytes),
        other => Err(invalid(format_args!(
            "it has {} where bytes belong",
            other.type_name()
        ))),
    }
}

/// The values of a `typed_value` without nulls, in which each field and each item is a group again.
fn unshredded(typed: &Column, metadata: &Column) -> Result<Column> {
    Ok(match typed {
        Column::Object(groups) => {
            let mut fields = Vec::with_capacity(groups.fields.len());
            for (name, group) in &groups.fields {
                fields.push((name.clone(), inner_values(group, metadata)?));
            }
            fields.sort_by(|(left, _), (right, _)| left.cmp(right));
            Objects::uniform(groups.len, fields)
                .without_missing()
                .into()
        }
        Column::Array(arrays) => {
            let arrays = arrays.contiguous();
            let items = inner_values(&arrays.items, &metadata.take(&arrays.parents()))?;
            arrays.with_items(items.missing_as_null())
        }
        _ => typed.clone(),
    })
}

/// Some writers leave the group of a missing field null.
fn inner_values(groups: &Column, metadata: &Column) -> Result<Column> {
    let is_present = groups.mask_kinds(|kind| kind != Kind::Null);
    match groups.filter(&is_present) {
        none if none.is_empty() => Ok(Column::missing(groups.len())),
        Column::Object(group) => Ok(spread(
            values(&group, &metadata.filter(&is_present))?,
            &is_present,
        )),
        _ => Err(invalid("a shredded field or item is no group")),
    }
}

/// Only an object may have both a typed part and an encoded rest.
fn joined<'a>(rest: Value<'a>, typed: Value<'a>, arena: &'a Arena) -> Result<Value<'a>> {
    match (rest, typed) {
        (_, Value::Missing) => Ok(rest),
        (Value::Object(rest), Value::Object(typed)) => {
            let rest = rest
                .iter()
                .filter(|(name, _)| field(typed, name).is_missing());
            let mut fields = ArenaVec::from_iter_in(typed.iter().chain(rest).copied(), arena);
            fields.sort_unstable_by_key(|&(name, _)| name);
            Ok(Value::Object(fields.into_bump_slice()))
        }
        _ => Err(invalid("a row has both a value and a typed_value")),
    }
}

/// Each type is read as a column of that type is.
fn decode<'a>(variant: Variant<'a, 'a>, arena: &'a Arena) -> Result<Value<'a>> {
    Ok(match variant {
        Variant::Null => Value::Null,
        Variant::BooleanTrue => Value::Bool(true),
        Variant::BooleanFalse => Value::Bool(false),
        Variant::Int8(number) => Value::Int(number.into()),
        Variant::Int16(number) => Value::Int(number.into()),
        Variant::Int32(number) => Value::Int(number),
        Variant::Int64(number) => Value::Long(number),
        Variant::Float(number) => Value::Double(number.into()),
        Variant::Double(number) => Value::Double(number),
        Variant::Decimal4(number) => decimal(number.integer().into(), number.scale())?,
        Variant::Decimal8(number) => decimal(number.integer().into(), number.scale())?,
        Variant::Decimal16(number) => decimal(number.integer(), number.scale())?,
        Variant::Date(day) => Value::Date(
            day.and_time(Default::default())
                .and_utc()
                .timestamp_millis(),
        ),
        Variant::TimestampMicros(time) | Variant::TimestampNanos(time) => {
            Value::Date(time.timestamp_millis())
        }
        Variant::TimestampNtzMicros(time) | Variant::TimestampNtzNanos(time) => {
            Value::Date(time.and_utc().timestamp_millis())
        }
        Variant::Time(time) => {
            let midnight = Default::default();
            Value::Long(time.signed_duration_since(midnight).num_milliseconds())
        }
        Variant::String(text) => Value::String(text),
        Variant::ShortString(text) => Value::String(text.as_str()),
        Variant::Binary(bytes) => Value::Binary(0, bytes),
        Variant::Uuid(uuid) => Value::Binary(4, arena.alloc(uuid.into_bytes())),
        Variant::Object(object) => {
            let mut fields = ArenaVec::with_capacity_in(object.len(), arena);
            for (name, inner) in object.iter() {
                check_name(name)?;
                fields.push((name, decode(inner, arena)?));
            }
            Value::Object(fields.into_bump_slice())
        }
        Variant::List(list) => {
            let mut items = ArenaVec::with_capacity_in(list.len(), arena);
            for item in list.iter() {
                items.push(decode(item, arena)?);
            }
            Value::Array(items.into_bump_slice())
        }
    })
}

fn decimal(digits: i128, scale: u8) -> Result<Value<'static>> {
    let decimal = Decimal::scaled(digits, -i32::from(scale));
    decimal.map(Value::Decimal).ok_or_else(|| {
        error!(
            Code::OVERFLOW,
            "a BSON decimal cannot hold the digits {digits}"
        )
    })
}
