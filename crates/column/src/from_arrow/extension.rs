//! Extension types: a name in a field's metadata that says what its bytes, text or numbers mean.
//!
//! Some are Arrow's own, and some come from PyMongoArrow and pandas. The names that start with `aggrow.` are for types
//! that the Arrow library lacks.

use aggrow_value::calendar::{MILLIS_PER_DAY, days_from_civil};
use aggrow_value::{Arena, Code, Decimal, Result, Type, Value, bail, bson, error, text};
use arrow::array::{Array, AsArray};
use arrow::datatypes::{DataType, Field, Int8Type, Int64Type};

use super::scalars::{self, binaries, checked, strings};
use crate::{Builder, Column, FixedBytes, masks};

const NAME_KEY: &str = "ARROW:extension:name";
const PARAMETERS_KEY: &str = "ARROW:extension:metadata";
const UUID_SUBTYPE: u8 = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Extension {
    Bool8,
    Uuid,
    Json,
    Variant,
    ObjectId,
    Decimal128,
    Binary,
    Code,
    /// The number of a pandas period, counted from 1970.
    Period,
    /// A document.
    Bson,
    /// Any value, as BSON's type byte and payload.
    Value,
    /// A decimal as its text.
    DecimalText,
    /// Parquet's months, days and milliseconds.
    Interval,
    Int128,
    UInt128,
    /// Values whose meaning is not known.
    Unknown,
}

const NAMES: [(Extension, &str); 16] = [
    (Extension::Bool8, "arrow.bool8"),
    (Extension::Uuid, "arrow.uuid"),
    (Extension::Json, "arrow.json"),
    (Extension::Variant, "arrow.parquet.variant"),
    (Extension::ObjectId, "pymongoarrow.objectid"),
    (Extension::Decimal128, "pymongoarrow.decimal128"),
    (Extension::Binary, "pymongoarrow.binary"),
    (Extension::Code, "pymongoarrow.code"),
    (Extension::Period, "pandas.period"),
    (Extension::Bson, "aggrow.bson"),
    (Extension::Value, "aggrow.value"),
    (Extension::DecimalText, "aggrow.decimal_text"),
    (Extension::Interval, "aggrow.interval"),
    (Extension::Int128, "aggrow.int128"),
    (Extension::UInt128, "aggrow.uint128"),
    (Extension::Unknown, "aggrow.unknown"),
];

impl Extension {
    /// `None` also for a name that is not listed here. Arrow's rule is that such a field has its storage type.
    pub fn of(field: &Field) -> Option<Extension> {
        let name = field.extension_type_name()?;
        let known = NAMES.iter().find(|(_, own)| *own == name);
        known.map(|&(extension, _)| extension)
    }

    /// The field with this extension type.
    pub fn mark(self, mut field: Field) -> Field {
        for (_, name) in NAMES.iter().filter(|(own, _)| *own == self) {
            field
                .metadata_mut()
                .insert(NAME_KEY.to_owned(), (*name).to_owned());
        }
        field
    }

    /// The same with parameters, such as `subtype=4`.
    pub fn mark_with(self, field: Field, parameters: &str) -> Field {
        let mut field = self.mark(field);
        field
            .metadata_mut()
            .insert(PARAMETERS_KEY.to_owned(), parameters.to_owned());
        field
    }

    /// The subtype of the binary data in a field.
    pub fn subtype(field: &Field) -> Result<u8> {
        match Extension::of(field) {
            Some(Extension::Binary) => subtype(field.extension_type_metadata().unwrap_or_default()),
            Some(Extension::Uuid) => Ok(UUID_SUBTYPE),
            _ => Ok(0),
        }
    }
}

fn subtype(parameters: &str) -> Result<u8> {
    let number = parameters.strip_prefix("subtype=");
    number
        .and_then(|number| number.parse().ok())
        .ok_or_else(|| {
            error!(
                Code::FAILED_TO_PARSE,
                "{parameters:?} names no binary subtype"
            )
        })
}

/// An extension type with the parameters that a field gives it.
#[derive(Clone, Copy)]
pub struct Meaning<'a> {
    pub extension: Extension,
    parameters: &'a str,
}

impl<'a> Meaning<'a> {
    pub const OBJECT_ID: Meaning<'static> = Meaning {
        extension: Extension::ObjectId,
        parameters: "",
    };

    pub fn of(field: &'a Field) -> Option<Meaning<'a>> {
        match (Extension::of(field), field.data_type()) {
            (Some(extension), _) => Some(Meaning {
                extension,
                parameters: field.extension_type_metadata().unwrap_or_default(),
            }),
            // The array's own type will not tell: filtering runs drops the metadata of their values.
            (None, DataType::RunEndEncoded(_, values)) => Meaning::of(values),
            (None, _) => None,
        }
    }

    /// Converts a flat array without nulls. One that is not of the extension's storage type is read as its own type:
    /// a tool that casts a column may leave its metadata.
    pub fn column(self, array: &dyn Array) -> Result<Column> {
        match (self.extension, array.data_type()) {
            (Extension::Unknown, _) => bail!(
                Code::NOT_IMPLEMENTED,
                "it has a logical type that aggrow does not know"
            ),
            (Extension::Bool8, DataType::Int8) => {
                let bytes = array.as_primitive::<Int8Type>().values();
                Ok(Column::bools(masks::of(bytes, |byte| byte != 0)))
            }
            (Extension::ObjectId, DataType::FixedSizeBinary(_))
                if let Some(ids) = FixedBytes::from_arrow(array.as_fixed_size_binary()) =>
            {
                Ok(Column::ObjectId(ids))
            }
            (Extension::Decimal128, DataType::FixedSizeBinary(_))
                if let Some(decimals) = FixedBytes::from_arrow(array.as_fixed_size_binary()) =>
            {
                Ok(Column::Decimal(decimals))
            }
            (Extension::Period, DataType::Int64) => self.periods(array),
            (Extension::Json, storage) if storage.is_string() => json(array),
            (Extension::Code, storage) if storage.is_string() => {
                Ok(strings(array).iter().flatten().map(Value::Code).collect())
            }
            _ => self.binary_column(array),
        }
    }

    fn binary_column(self, array: &dyn Array) -> Result<Column> {
        let Some(mut values) = binaries(array) else {
            return scalars::column(array);
        };
        match self.extension {
            Extension::Uuid => fixed(values, |uuid: &[u8; 16]| {
                Ok(Value::Binary(UUID_SUBTYPE, uuid))
            }),
            Extension::ObjectId => fixed(values, |&id| Ok(Value::ObjectId(id))),
            Extension::Decimal128 => fixed(values, |&bits| {
                Ok(Value::Decimal(Decimal::from_bytes(bits)))
            }),
            Extension::Int128 => fixed(values, |&bytes| long(i128::from_le_bytes(bytes))),
            Extension::UInt128 => fixed(values, |&bytes| long(u128::from_le_bytes(bytes))),
            Extension::Interval => fixed(values, interval),
            Extension::Binary => {
                let subtype = subtype(self.parameters)?;
                Ok(values.map(|bytes| Value::Binary(subtype, bytes)).collect())
            }
            Extension::Bson => {
                let mut documents = Builder::default();
                values.try_for_each(|bytes| documents.push_bson(Type::Object, bytes, Some(0)))?;
                Ok(documents.finish())
            }
            Extension::Value => {
                let mut decoded = Builder::default();
                for bytes in values {
                    let Some((kind, payload)) = bson::split_typed(bytes) else {
                        bail!(Code::INVALID_BSON, "a value is not BSON");
                    };
                    decoded.push_bson(kind, payload, Some(0))?;
                }
                Ok(decoded.finish())
            }
            _ => scalars::column(array),
        }
    }

    /// Each period as the date at which it starts.
    fn periods(self, array: &dyn Array) -> Result<Column> {
        let arena = Arena::new();
        let frequency = text::parse(self.parameters, &arena)?.get("freq");
        let by_months = |months: i64| {
            checked::<Int64Type, _>(array, |number| {
                let month = i64::from(i32::try_from(number).ok()?) * months;
                let day = days_from_civil(1970 + month.div_euclid(12), 1 + month.rem_euclid(12), 1);
                day.checked_mul(MILLIS_PER_DAY)
            })
        };
        let by_millis =
            |millis: i64| checked::<Int64Type, _>(array, |number| number.checked_mul(millis));
        let starts = match frequency.as_str() {
            Some("Y-DEC" | "A-DEC") => by_months(12),
            Some("Q-DEC") => by_months(3),
            Some("M") => by_months(1),
            // Week 0 started on Monday, 22 December 1969.
            Some("W-SUN") => checked::<Int64Type, _>(array, |week| {
                week.checked_mul(7 * MILLIS_PER_DAY)?
                    .checked_sub(10 * MILLIS_PER_DAY)
            }),
            Some("D") => by_millis(MILLIS_PER_DAY),
            Some("h" | "H") => by_millis(3_600_000),
            Some("min" | "T") => by_millis(60_000),
            Some("s" | "S") => by_millis(1000),
            _ => bail!(
                Code::NOT_IMPLEMENTED,
                "aggrow does not read pandas periods of the frequency {frequency}; convert them with to_timestamp()"
            ),
        };
        starts.map(Column::Date)
    }
}

/// Converts values that must have `N` bytes.
fn fixed<'a, const N: usize>(
    values: impl Iterator<Item = &'a [u8]>,
    convert: impl Fn(&'a [u8; N]) -> Result<Value<'a>>,
) -> Result<Column> {
    let value = |bytes: &'a [u8]| match bytes.try_into() {
        Ok(bytes) => convert(bytes),
        Err(_) => bail!(
            Code::FAILED_TO_PARSE,
            "a value has {} bytes, but its type has {N}",
            bytes.len()
        ),
    };
    values.map(value).collect()
}

fn long(number: impl TryInto<i64> + Copy + std::fmt::Display) -> Result<Value<'static>> {
    match number.try_into() {
        Ok(long) => Ok(Value::Long(long)),
        Err(_) => bail!(Code::OVERFLOW, "BSON cannot hold {number}"),
    }
}

fn interval(bytes: &[u8; 12]) -> Result<Value<'_>> {
    let parts = bytes.as_chunks().0;
    let [months, days, millis] = [0, 1, 2].map(|at| u32::from_le_bytes(parts[at]));
    scalars::interval(months as i32, days as i32, millis.into()).map(Value::Long)
}

fn json(array: &dyn Array) -> Result<Column> {
    let mut values = Builder::default();
    let mut arena = Arena::new();
    for written in strings(array).iter().flatten() {
        arena.reset();
        let mut parser = text::Parser::for_data(written, &arena);
        let value = parser
            .value()
            .and_then(|value| parser.finish().map(|()| value));
        values.push(value.map_err(|error| error.within("invalid JSON"))?);
    }
    Ok(values.finish())
}
