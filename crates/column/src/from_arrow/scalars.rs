//! Arrow's flat types. The arrays have no nulls.

use aggrow_value::calendar::MILLIS_PER_DAY;
use aggrow_value::{Code, Decimal, Result, Value, bail, ensure, error};
use arrow::array::{Array, AsArray, Int64Array, PrimitiveArray, StringViewArray};
use arrow::datatypes::{self as types, ArrowPrimitiveType, DataType, IntervalUnit, TimeUnit, i256};

use crate::Column;

pub fn column(array: &dyn Array) -> Result<Column> {
    Ok(match array.data_type() {
        DataType::Boolean => Column::bools(array.as_boolean().values().clone()),
        DataType::Int8 => Column::Int(widened::<types::Int8Type, _>(array)),
        DataType::Int16 => Column::Int(widened::<types::Int16Type, _>(array)),
        DataType::UInt8 => Column::Int(widened::<types::UInt8Type, _>(array)),
        DataType::UInt16 => Column::Int(widened::<types::UInt16Type, _>(array)),
        DataType::Int32 => Column::Int(shared::<types::Int32Type, _>(array)),
        DataType::UInt32 => Column::Long(widened::<types::UInt32Type, _>(array)),
        DataType::Int64 => Column::Long(shared::<types::Int64Type, _>(array)),
        DataType::UInt64 => Column::Long(checked::<types::UInt64Type, _>(array, |number| {
            number.try_into().ok()
        })?),
        DataType::Float16 => Column::Double(widened::<types::Float16Type, _>(array)),
        DataType::Float32 => Column::Double(widened::<types::Float32Type, _>(array)),
        DataType::Float64 => Column::Double(shared::<types::Float64Type, _>(array)),
        DataType::Date32 => Column::Date(checked::<types::Date32Type, _>(array, |days| {
            Some(i64::from(days) * MILLIS_PER_DAY)
        })?),
        DataType::Date64 => Column::Date(shared::<types::Date64Type, _>(array)),
        DataType::Timestamp(unit, _) => timestamps(array, *unit)?,
        DataType::Duration(unit) => Column::Long(durations(array, *unit)?),
        DataType::Time32(unit) | DataType::Time64(unit) => {
            Column::Long(times_of_day(array, *unit)?)
        }
        DataType::Interval(unit) => Column::Long(intervals(array, *unit)?),
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => Column::String(strings(array)),
        &DataType::Decimal32(_, scale) => {
            decimals::<types::Decimal32Type>(array, |n| Decimal::scaled(n.into(), exponent(scale)))?
        }
        &DataType::Decimal64(_, scale) => {
            decimals::<types::Decimal64Type>(array, |n| Decimal::scaled(n.into(), exponent(scale)))?
        }
        &DataType::Decimal128(_, scale) => {
            decimals::<types::Decimal128Type>(array, |n| Decimal::scaled(n, exponent(scale)))?
        }
        &DataType::Decimal256(_, scale) => {
            decimals::<types::Decimal256Type>(array, |n| wide_decimal(n, exponent(scale)))?
        }
        other => match binaries(array) {
            Some(values) => values.map(|bytes| Value::Binary(0, bytes)).collect(),
            None => bail!(
                Code::NOT_IMPLEMENTED,
                "BSON has no type for Arrow's {other}"
            ),
        },
    })
}

pub fn strings(array: &dyn Array) -> StringViewArray {
    let (views, buffers, _) = match array.data_type() {
        DataType::Utf8 => StringViewArray::from(array.as_string::<i32>()),
        DataType::LargeUtf8 => StringViewArray::from(array.as_string::<i64>()),
        _ => array.as_string_view().clone(),
    }
    .into_parts();
    // SAFETY: these are the parts of a valid array with no null. Dropping its all-valid mask this way spares a second
    // validation of every string.
    unsafe { StringViewArray::new_unchecked(views, buffers, None) }
}

/// The values of any of the binary types, or `None` for another type.
pub fn binaries(array: &dyn Array) -> Option<Box<dyn Iterator<Item = &[u8]> + '_>> {
    Some(match array.data_type() {
        DataType::Binary => Box::new(array.as_binary::<i32>().iter().flatten()),
        DataType::LargeBinary => Box::new(array.as_binary::<i64>().iter().flatten()),
        DataType::BinaryView => Box::new(array.as_binary_view().iter().flatten()),
        DataType::FixedSizeBinary(_) => Box::new(array.as_fixed_size_binary().iter().flatten()),
        _ => return None,
    })
}

/// An instant is cut to the millisecond in which it lies, also before 1970.
fn timestamps(array: &dyn Array, unit: TimeUnit) -> Result<Column> {
    let millis = |per_milli: i64| move |time: i64| Some(time.div_euclid(per_milli));
    Ok(Column::Date(match unit {
        TimeUnit::Second => {
            checked::<types::TimestampSecondType, _>(array, |time| time.checked_mul(1000))?
        }
        TimeUnit::Millisecond => shared::<types::TimestampMillisecondType, _>(array),
        TimeUnit::Microsecond => {
            checked::<types::TimestampMicrosecondType, _>(array, millis(1000))?
        }
        TimeUnit::Nanosecond => {
            checked::<types::TimestampNanosecondType, _>(array, millis(1_000_000))?
        }
    }))
}

/// A duration is cut towards zero, so that its sign does not change its size.
fn durations(array: &dyn Array, unit: TimeUnit) -> Result<Int64Array> {
    match unit {
        TimeUnit::Second => checked::<types::DurationSecondType, _>(array, |n| n.checked_mul(1000)),
        TimeUnit::Millisecond => Ok(shared::<types::DurationMillisecondType, _>(array)),
        TimeUnit::Microsecond => {
            checked::<types::DurationMicrosecondType, _>(array, |n| Some(n / 1000))
        }
        TimeUnit::Nanosecond => {
            checked::<types::DurationNanosecondType, _>(array, |n| Some(n / 1_000_000))
        }
    }
}

/// Milliseconds since midnight.
fn times_of_day(array: &dyn Array, unit: TimeUnit) -> Result<Int64Array> {
    match unit {
        TimeUnit::Second => {
            checked::<types::Time32SecondType, _>(array, |n| Some(i64::from(n) * 1000))
        }
        TimeUnit::Millisecond => Ok(widened::<types::Time32MillisecondType, _>(array)),
        TimeUnit::Microsecond => {
            checked::<types::Time64MicrosecondType, _>(array, |n| Some(n / 1000))
        }
        TimeUnit::Nanosecond => {
            checked::<types::Time64NanosecondType, _>(array, |n| Some(n / 1_000_000))
        }
    }
}

fn intervals(array: &dyn Array, unit: IntervalUnit) -> Result<Int64Array> {
    let longs: Int64Array = match unit {
        IntervalUnit::YearMonth => array
            .as_primitive::<types::IntervalYearMonthType>()
            .try_unary(|months| interval(months, 0, 0)),
        IntervalUnit::DayTime => array
            .as_primitive::<types::IntervalDayTimeType>()
            .try_unary(|own| interval(0, own.days, own.milliseconds.into())),
        IntervalUnit::MonthDayNano => array
            .as_primitive::<types::IntervalMonthDayNanoType>()
            .try_unary(|own| interval(own.months, own.days, own.nanoseconds / 1_000_000)),
    }?;
    Ok(shared::<types::Int64Type, _>(&longs))
}

/// The milliseconds of an interval. A day has 24 hours, as every day has in UTC.
pub fn interval(months: i32, days: i32, millis: i64) -> Result<i64> {
    ensure!(
        months == 0,
        Code::NOT_IMPLEMENTED,
        "BSON has no type for an interval of months ({months}), whose length in milliseconds is not fixed"
    );
    Ok(i64::from(days) * MILLIS_PER_DAY + millis)
}

fn shared<From, To>(array: &dyn Array) -> PrimitiveArray<To>
where
    From: ArrowPrimitiveType,
    To: ArrowPrimitiveType<Native = From::Native>,
{
    PrimitiveArray::new(array.as_primitive::<From>().values().clone(), None)
}

fn widened<From, To>(array: &dyn Array) -> PrimitiveArray<To>
where
    From: ArrowPrimitiveType<Native: Into<To::Native>>,
    To: ArrowPrimitiveType,
{
    let values = array.as_primitive::<From>().values();
    PrimitiveArray::new(crate::cpu::map(values, Into::into).into(), None)
}

pub fn checked<From: ArrowPrimitiveType, To: ArrowPrimitiveType>(
    array: &dyn Array,
    convert: impl Fn(From::Native) -> Option<To::Native>,
) -> Result<PrimitiveArray<To>> {
    let array: PrimitiveArray<From> = shared::<From, From>(array);
    array.try_unary(|value| {
        convert(value).ok_or_else(|| error!(Code::OVERFLOW, "BSON cannot hold {value:?}"))
    })
}

fn exponent(scale: i8) -> i32 {
    -i32::from(scale)
}

/// At a scale such as BigQuery's 38, even 12.5 has more digits than 128 bits hold, but most are trailing zeros.
fn wide_decimal(mut digits: i256, mut exponent: i32) -> Option<Decimal> {
    let ten = i256::from_i128(10);
    while digits.to_i128().is_none() && digits % ten == i256::ZERO {
        digits /= ten;
        exponent += 1;
    }
    Decimal::scaled(digits.to_i128()?, exponent)
}

fn decimals<T: ArrowPrimitiveType>(
    array: &dyn Array,
    convert: impl Fn(T::Native) -> Option<Decimal>,
) -> Result<Column> {
    let values = array.as_primitive::<T>().values();
    let mut decimals = vec![[0; 16]; values.len()];
    for (place, &digits) in decimals.iter_mut().zip(values) {
        let Some(decimal) = convert(digits) else {
            bail!(
                Code::OVERFLOW,
                "a BSON decimal cannot hold the digits {digits:?}"
            );
        };
        *place = decimal.to_bytes();
    }
    Ok(Column::Decimal(decimals.into()))
}
