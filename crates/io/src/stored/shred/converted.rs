//! Values of several types as one flat Arrow type, a value at a time. One that the type cannot hold is an error.

use std::fmt::Write;
use std::sync::Arc;

use aggrow_column::Extension;
use aggrow_value::calendar::MILLIS_PER_DAY;
use aggrow_value::text::{JsonMode, write_json};
use aggrow_value::{Code, Decimal, Error, Result, Value, bson, error};
use arrow::array::{
    ArrayRef, BinaryBuilder, BinaryViewBuilder, FixedSizeBinaryBuilder, LargeBinaryBuilder,
    LargeStringBuilder, PrimitiveArray, StringBuilder, StringViewBuilder,
};
use arrow::datatypes::{
    self as types, ArrowNativeTypeOp, ArrowPrimitiveType, DataType, DecimalType, Field, TimeUnit,
    i256,
};

use super::{Sparse, nulls};
use crate::excerpt::excerpt;

/// Arrow's name for a field's type.
pub fn type_name(field: &Field) -> String {
    match (field.extension_type_name(), field.data_type()) {
        (Some(name), _) => name.to_owned(),
        (_, DataType::Struct(_)) => "Struct".to_owned(),
        (_, DataType::List(_) | DataType::LargeList(_)) => "List".to_owned(),
        (_, other) => other.to_string(),
    }
}

pub fn mismatch(value: Value<'_>, field: &Field) -> Error {
    error!(
        Code::TYPE_MISMATCH,
        "the schema has {}, which cannot hold the {} {}",
        type_name(field),
        value.type_name(),
        excerpt(&value.to_string())
    )
}

/// None of the values is null or missing. It fails for a type that it does not write, even if there are no values.
pub fn array(values: &Sparse, field: &Field) -> Result<ArrayRef> {
    // The builders of text and of bytes have no trait in common.
    macro_rules! built {
        ($builder:expr, $convert:expr) => {{
            let mut builder = $builder;
            let mut buffer = Default::default();
            each_row(values, |value| {
                let Some(value) = value else {
                    builder.append_null();
                    return Ok(());
                };
                $convert(value, &mut buffer).ok_or_else(|| mismatch(value, field))?;
                // The length of fixed bytes has been checked.
                _ = builder.append_value(&buffer);
                Ok(())
            })?;
            Ok(Arc::new(builder.finish()) as ArrayRef)
        }};
    }
    let extension = Extension::of(field);
    let subtype = Extension::subtype(field)?;
    let text = |value: Value<'_>, out: &mut String| write_text(value, extension, out);
    let mut digits = String::new();
    let mut bytes = |value: Value<'_>, out: &mut Vec<u8>| {
        write_bytes(value, extension, subtype, &mut digits, out)
    };
    let scaled_millis = |factor: i64| move |value: Value<'_>| millis(value)?.checked_mul(factor);
    match *field.data_type() {
        DataType::Int8 => integers::<types::Int8Type>(values, field),
        DataType::Int16 => integers::<types::Int16Type>(values, field),
        DataType::Int32 => integers::<types::Int32Type>(values, field),
        DataType::Int64 => integers::<types::Int64Type>(values, field),
        DataType::UInt8 => integers::<types::UInt8Type>(values, field),
        DataType::UInt16 => integers::<types::UInt16Type>(values, field),
        DataType::UInt32 => integers::<types::UInt32Type>(values, field),
        DataType::UInt64 => integers::<types::UInt64Type>(values, field),
        DataType::Float32 => primitives::<types::Float32Type>(values, field, |value| {
            let wide = value.as_f64()?;
            Some(wide as f32).filter(|narrow| narrow.is_finite() == wide.is_finite())
        }),
        DataType::Float64 => {
            primitives::<types::Float64Type>(values, field, |value| value.as_f64())
        }
        DataType::Decimal128(precision, scale) => {
            fixed_points::<types::Decimal128Type>(values, field, precision, scale, |digits| digits)
        }
        DataType::Decimal256(precision, scale) => {
            fixed_points::<types::Decimal256Type>(values, field, precision, scale, i256::from_i128)
        }
        DataType::Date32 => primitives::<types::Date32Type>(values, field, |value| {
            millis(value)?.div_euclid(MILLIS_PER_DAY).try_into().ok()
        }),
        DataType::Date64 => primitives::<types::Date64Type>(values, field, |value| {
            let millis = millis(value)?;
            millis.checked_sub(millis.rem_euclid(MILLIS_PER_DAY))
        }),
        DataType::Timestamp(TimeUnit::Second, _) => {
            primitives::<types::TimestampSecondType>(values, field, |value| {
                Some(millis(value)?.div_euclid(1000))
            })
        }
        DataType::Timestamp(TimeUnit::Millisecond, _) => {
            primitives::<types::TimestampMillisecondType>(values, field, millis)
        }
        DataType::Timestamp(TimeUnit::Microsecond, _) => {
            primitives::<types::TimestampMicrosecondType>(values, field, scaled_millis(1000))
        }
        DataType::Timestamp(TimeUnit::Nanosecond, _) => {
            primitives::<types::TimestampNanosecondType>(values, field, scaled_millis(1_000_000))
        }
        DataType::Utf8 => built!(StringBuilder::new(), text),
        DataType::LargeUtf8 => built!(LargeStringBuilder::new(), text),
        DataType::Utf8View => built!(StringViewBuilder::new(), text),
        DataType::Binary => built!(BinaryBuilder::new(), bytes),
        DataType::LargeBinary => built!(LargeBinaryBuilder::new(), bytes),
        DataType::BinaryView => built!(BinaryViewBuilder::new(), bytes),
        DataType::FixedSizeBinary(size @ 1..) => {
            let mut fixed = |value: Value<'_>, out: &mut Vec<u8>| {
                bytes(value, out).filter(|()| out.len() == size as usize)
            };
            built!(FixedSizeBinaryBuilder::new(size), fixed)
        }
        ref other => Err(Error::unsupported(format_args!("a column of {other}"))),
    }
}

/// Shows each row of the array, with its value if it has one.
fn each_row(values: &Sparse, mut visit: impl FnMut(Option<Value<'_>>) -> Result<()>) -> Result<()> {
    let mut rows = values.rows.iter();
    values.values.try_for_each(|value, _| {
        while rows.next() == Some(false) {
            visit(None)?;
        }
        visit(Some(value))
    })?;
    rows.try_for_each(|_| visit(None))
}

fn primitives<T: ArrowPrimitiveType>(
    values: &Sparse,
    field: &Field,
    mut convert: impl FnMut(Value<'_>) -> Option<T::Native>,
) -> Result<ArrayRef> {
    let mut natives = vec![T::Native::default(); values.len()];
    let mut rows = values.rows.set_indices();
    values.values.try_for_each(|value, _| {
        let row = rows.next().expect("each value has a row");
        natives[row] = convert(value).ok_or_else(|| mismatch(value, field))?;
        Ok::<_, Error>(())
    })?;
    let array = PrimitiveArray::<T>::new(natives.into(), nulls(&values.rows));
    Ok(Arc::new(array.with_data_type(field.data_type().clone())))
}

fn integers<T: ArrowPrimitiveType<Native: TryFrom<i64>>>(
    values: &Sparse,
    field: &Field,
) -> Result<ArrayRef> {
    primitives::<T>(values, field, |value| value.as_exact_i64()?.try_into().ok())
}

fn millis(value: Value<'_>) -> Option<i64> {
    match value {
        Value::Date(millis) => Some(millis),
        _ => None,
    }
}

/// A double is the decimal of its shortest text, so that 0.1 stays 0.1.
fn decimal(value: Value<'_>, buffer: &mut String) -> Option<Decimal> {
    let Value::Double(double) = value else {
        return value.as_decimal();
    };
    buffer.clear();
    write!(buffer, "{double:?}").ok()?;
    Decimal::parse_exact(buffer)
}

/// Digits beyond the scale are rounded, half to even.
fn fixed_points<T: DecimalType>(
    values: &Sparse,
    field: &Field,
    precision: u8,
    scale: i8,
    widen: fn(i128) -> T::Native,
) -> Result<ArrayRef> {
    let mut buffer = String::new();
    primitives::<T>(values, field, |value| {
        let mut number = decimal(value, &mut buffer)?;
        let exponent = -i32::from(scale);
        if number.parts()?.1 < exponent {
            number = number.quantize(exponent, aggrow_value::Rounding::HalfEven);
        }
        let (coefficient @ 1.., own_exponent) = number.parts()? else {
            return Some(T::Native::ZERO);
        };
        let zeros = widen(10)
            .pow_checked((own_exponent - exponent) as u32)
            .ok()?;
        let digits = widen(coefficient as i128).mul_checked(zeros).ok()?;
        T::is_valid_decimal_precision(digits, precision).then(|| match number.is_negative() {
            true => digits.neg_wrapping(),
            false => digits,
        })
    })
}

fn write_text(value: Value<'_>, extension: Option<Extension>, out: &mut String) -> Option<()> {
    let text = match (extension, value) {
        (None, Value::String(text)) | (Some(Extension::Code), Value::Code(text)) => text,
        (Some(Extension::DecimalText), _) => {
            let number = decimal(value, out)?;
            out.clear();
            return write!(out, "{number}").ok();
        }
        (Some(Extension::Json), _) => {
            let mut json = std::mem::take(out).into_bytes();
            json.clear();
            write_json(&mut json, value, JsonMode::Relaxed).ok()?;
            *out = String::from_utf8(json).ok()?;
            return Some(());
        }
        _ => return None,
    };
    out.clear();
    out.push_str(text);
    Some(())
}

fn write_bytes(
    value: Value<'_>,
    extension: Option<Extension>,
    subtype: u8,
    buffer: &mut String,
    out: &mut Vec<u8>,
) -> Option<()> {
    out.clear();
    match (extension, value) {
        (Some(Extension::ObjectId), Value::ObjectId(id)) => out.extend_from_slice(&id),
        (Some(Extension::Decimal128), _) => {
            out.extend_from_slice(&decimal(value, buffer)?.to_bytes());
        }
        (Some(Extension::Value), _) => {
            out.push(value.type_of() as u8);
            bson::write_value(out, value);
        }
        (None | Some(Extension::Binary | Extension::Uuid), Value::Binary(own, bytes))
            if own == subtype =>
        {
            out.extend_from_slice(bytes);
        }
        _ => return None,
    }
    Some(())
}
