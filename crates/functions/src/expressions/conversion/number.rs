//! Conversions to the four types of number.

use aggrow_value::bson::stored_bytes;
use aggrow_value::{Decimal, Error, Result, Rounding, Type, Value};

use super::options::{ByteOrder, Options};

/// The powers of ten between which a decimal128 has all of its digits.
const LEAST_MAGNITUDE: f64 = -6143.0;
const GREATEST_MAGNITUDE: f64 = 6144.0;

/// `None` if the value has no counterpart of that type.
pub(super) fn convert(
    input: Value<'_>,
    kind: Type,
    options: Options,
) -> Result<Option<Value<'static>>> {
    Ok(match (input, kind) {
        (Value::Bool(truth), _) => from_integer(truth.into(), kind),
        (Value::Int(int), _) => from_integer(int.into(), kind),
        (Value::Date(_), Type::Int) => None,
        (Value::Long(long) | Value::Date(long), _) => from_integer(long, kind),
        (Value::Double(double), Type::Double) => Some(Value::Double(double)),
        (Value::Double(double), Type::Int)
            if double > i32::MAX.into() || double < i32::MIN.into() =>
        {
            None
        }
        (Value::Decimal(decimal), Type::Double) => {
            let double = decimal.to_f64();
            (double.is_normal() || decimal.is_zero() || !decimal.is_finite())
                .then_some(Value::Double(double))
        }
        (Value::Double(_) | Value::Decimal(_), Type::Decimal) => {
            input.as_decimal().map(Value::Decimal)
        }
        (Value::Double(_) | Value::Decimal(_), _) => input
            .as_truncated_i64()
            .and_then(|long| from_integer(long, kind)),
        (Value::String(text), Type::Double) if options.base.is_none() => {
            parse_double(text)?.map(Value::Double)
        }
        (Value::String(text), Type::Decimal) if options.base.is_none() => {
            parse_decimal(text).map(Value::Decimal)
        }
        (Value::String(text), _) => i64::from_str_radix(text, options.base.unwrap_or(10))
            .ok()
            .and_then(|long| from_integer(long, kind)),
        (Value::Binary(subtype, bytes), _) => {
            from_bytes(&stored_bytes(subtype, bytes), kind, options.byte_order)
        }
        _ => None,
    })
}

fn from_integer(integer: i64, kind: Type) -> Option<Value<'static>> {
    match kind {
        Type::Int => integer.try_into().ok().map(Value::Int),
        Type::Long => Some(Value::Long(integer)),
        Type::Double => Some(Value::Double(integer as f64)),
        _ => Some(Value::Decimal(integer.into())),
    }
}

fn from_bytes(bytes: &[u8], kind: Type, order: ByteOrder) -> Option<Value<'static>> {
    let integer = match (kind, bytes.len()) {
        (Type::Double, 4) => {
            return Some(Value::Double(
                f32::from_le_bytes(order.swap(bytes.try_into().ok()?)).into(),
            ));
        }
        (Type::Double, 8) => {
            return Some(Value::Double(f64::from_le_bytes(
                order.swap(bytes.try_into().ok()?),
            )));
        }
        (Type::Int | Type::Long, 1) => (bytes[0] as i8).into(),
        (Type::Int | Type::Long, 2) => {
            i16::from_le_bytes(order.swap(bytes.try_into().ok()?)).into()
        }
        (Type::Int | Type::Long, 4) => {
            i32::from_le_bytes(order.swap(bytes.try_into().ok()?)).into()
        }
        (Type::Long, 8) => i64::from_le_bytes(order.swap(bytes.try_into().ok()?)),
        _ => return None,
    };
    from_integer(integer, kind)
}

/// Reads what C's `strtod` does, if it is in range. Hexadecimal digits count only after a sign, and a plus may
/// stand before a minus.
pub fn parse_double(text: &str) -> Result<Option<f64>> {
    let text = if text.starts_with("+-") {
        &text[1..]
    } else {
        text
    };
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    if let Ok(double) = text.parse::<f64>() {
        let mut mantissa = unsigned
            .bytes()
            .take_while(|byte| matches!(byte, b'0'..=b'9' | b'.'));
        let is_lost = !(double.is_finite() && double != 0.0) && mantissa.any(|digit| digit > b'0');
        return Ok((!is_lost).then_some(double));
    }
    let payload =
        strip_prefix_in_any_case(unsigned, "nan(").and_then(|rest| rest.strip_suffix(')'));
    if payload.is_some_and(|payload| {
        payload
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    }) {
        return Ok(Some(f64::NAN));
    }
    match strip_prefix_in_any_case(unsigned, "0x") {
        Some(digits) if unsigned != text => {
            Ok(parse_hexadecimal(digits)?
                .map(|size| if text.starts_with('-') { -size } else { size }))
        }
        _ => Ok(None),
    }
}

fn strip_prefix_in_any_case<'t>(text: &'t str, prefix: &str) -> Option<&'t str> {
    text.split_at_checked(prefix.len())
        .filter(|(start, _)| start.eq_ignore_ascii_case(prefix))
        .map(|(_, rest)| rest)
}

/// Reads a number such as `1.8p3`, whose exponent is one of two.
fn parse_hexadecimal(text: &str) -> Result<Option<f64>> {
    let (mantissa, exponent) = text.split_once(['p', 'P']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = [whole, fraction].concat();
    let is_hexadecimal = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
    let (true, Ok(exponent)) = (is_hexadecimal, exponent.parse::<i64>()) else {
        return Ok(None);
    };
    match (
        u128::from_str_radix(&digits, 16),
        exponent.saturating_sub(4 * fraction.len() as i64),
    ) {
        (Ok(digits), exponent @ -1022..=895) => {
            Ok(Some(digits as f64 * 2f64.powi(exponent as i32)))
        }
        _ => Err(Error::unsupported(
            "hexadecimal numbers of over 32 digits or near the ends of a double's range",
        )),
    }
}

/// Drops the digits past the 34th, but does not let a number overflow or underflow.
pub fn parse_decimal(text: &str) -> Option<Decimal> {
    let (decimal, is_exact) = Decimal::parse(text, Rounding::TowardZero)?;
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (false, Some(first)) = (
        is_exact,
        mantissa.find(|digit| ('1'..='9').contains(&digit)),
    ) else {
        return Some(decimal);
    };
    let point = mantissa.find('.').unwrap_or(mantissa.len());
    let magnitude =
        exponent.parse::<f64>().ok()? + point as f64 - first as f64 - f64::from(first < point);
    (LEAST_MAGNITUDE..=GREATEST_MAGNITUDE)
        .contains(&magnitude)
        .then_some(decimal)
}
