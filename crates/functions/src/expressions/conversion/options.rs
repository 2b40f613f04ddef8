//! The arguments of `$convert` that say what to make, and how.

use aggrow_value::{Code, Result, Type, Value, bail, codes, error};

use super::Format;

codes! {
    SUBTYPE_NOT_INT = 4341106, UNKNOWN_SUBTYPE = 4341107, SUBTYPE_NOT_NUMBER = 4341108, COLUMN_SUBTYPE = 12910300,
    FORMAT_NOT_STRING = 4341114, FORMAT_NEEDED = 4341115, UNKNOWN_FORMAT = 4341125, BASE_NOT_INT = 3501300,
    UNKNOWN_BASE = 3501301, BYTE_ORDER_NOT_STRING = 9130001, UNKNOWN_BYTE_ORDER = 9130002,
}

#[derive(Clone, Copy)]
pub(super) struct Target<'a> {
    pub kind: Type,
    /// As written: it is checked only by a conversion that uses it.
    pub subtype: Value<'a>,
}

impl Target<'_> {
    /// Reads a type or `{type, subtype}`; `None` if it is nullish.
    pub fn parse(to: Value<'_>) -> Result<Option<Target<'_>>> {
        let kind = match if let Value::Object(_) = to {
            to.get("type")
        } else {
            to
        } {
            _ if to.is_nullish() => return Ok(None),
            Value::String(name) => Type::from_name(name)
                .ok_or_else(|| error!(Code::BAD_VALUE, "there is no type {name:?}"))?,
            other => other
                .as_exact_i64()
                .and_then(Type::from_number)
                .ok_or_else(|| {
                    error!(
                        Code::FAILED_TO_PARSE,
                        "$convert needs the name or number of a type, not {other}"
                    )
                })?,
        };
        Ok(Some(Target {
            kind,
            subtype: to.get("subtype"),
        }))
    }
}

pub(super) fn parse_subtype(value: Value<'_>) -> Result<u8> {
    match value.as_exact_i32() {
        Some(7) => bail!(
            COLUMN_SUBTYPE,
            "$convert cannot make subtype 7, which is for compressed columns"
        ),
        Some(subtype @ (0..=9 | 128..=255)) => Ok(subtype as u8),
        Some(other) => bail!(UNKNOWN_SUBTYPE, "there is no binary subtype {other}"),
        None if value.is_missing() => Ok(0),
        None if value.is_number() => bail!(
            SUBTYPE_NOT_INT,
            "a subtype is a 32-bit integer, not {value}"
        ),
        None => bail!(SUBTYPE_NOT_NUMBER, "a subtype is a number, not {value}"),
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ByteOrder {
    Little,
    Big,
}

impl ByteOrder {
    /// Turns bytes of this order to little-endian, or back.
    pub fn swap<const N: usize>(self, mut bytes: [u8; N]) -> [u8; N] {
        if self == ByteOrder::Big {
            bytes.reverse();
        }
        bytes
    }
}

#[derive(Clone, Copy)]
pub(super) struct Options {
    pub base: Option<u32>,
    format: Option<Format>,
    pub byte_order: ByteOrder,
}

impl Options {
    pub const fn with_format(format: Format) -> Options {
        Options {
            base: None,
            format: Some(format),
            byte_order: ByteOrder::Little,
        }
    }

    pub fn parse(base: Value<'_>, format: Value<'_>, byte_order: Value<'_>) -> Result<Options> {
        let base = match base.as_exact_i32() {
            Some(base @ (2 | 8 | 10 | 16)) => Some(base as u32),
            Some(other) => bail!(
                UNKNOWN_BASE,
                "the base of $convert is 2, 8, 10 or 16, not {other}"
            ),
            None if base.is_nullish() => None,
            None => bail!(
                BASE_NOT_INT,
                "the base of $convert is an integer, not {base}"
            ),
        };
        let format = match format {
            Value::String("auto") => Some(Format::Auto),
            Value::String("base64") => Some(Format::Base64),
            Value::String("base64url") => Some(Format::Base64Url),
            Value::String("hex") => Some(Format::Hex),
            Value::String("utf8") => Some(Format::Utf8),
            Value::String("uuid") => Some(Format::Uuid),
            Value::String(_) => {
                bail!(
                    UNKNOWN_FORMAT,
                    "the format of $convert is auto, base64, base64url, hex, utf8 or uuid, not {format}"
                )
            }
            _ if format.is_nullish() => None,
            _ => bail!(
                FORMAT_NOT_STRING,
                "the format of $convert is a string, not {format}"
            ),
        };
        let byte_order = match byte_order {
            Value::String("little") => ByteOrder::Little,
            Value::String("big") => ByteOrder::Big,
            Value::String(_) => bail!(
                UNKNOWN_BYTE_ORDER,
                "byteOrder is 'little' or 'big', not {byte_order}"
            ),
            _ if byte_order.is_nullish() => ByteOrder::Little,
            _ => bail!(
                BYTE_ORDER_NOT_STRING,
                "byteOrder is a string, not {byte_order}"
            ),
        };
        Ok(Options {
            base,
            format,
            byte_order,
        })
    }

    pub fn format(&self) -> Result<Format> {
        self.format.ok_or_else(|| {
            error!(
                FORMAT_NEEDED,
                "$convert needs a format to go between strings and binary data"
            )
        })
    }
}
