//! Conversions to binary data, and its text formats.

use aggrow_value::bson::{OLD_BINARY_SUBTYPE, stored_bytes};
use aggrow_value::text::{Uuid, parse_hex, parse_uuid};
use aggrow_value::{Arena, Error, Result, Value};
use base64::display::Base64Display;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::{Engine, alphabet};

use super::options::{Options, parse_subtype};
use super::show;

pub const UUID_SUBTYPE: u8 = 4;

const LENIENT: GeneralPurposeConfig =
    GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true);
const BASE64_READER: GeneralPurpose = GeneralPurpose::new(&alphabet::STANDARD, LENIENT);
const BASE64_URL_READER: GeneralPurpose = GeneralPurpose::new(
    &alphabet::URL_SAFE,
    LENIENT.with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// How bytes are written in a string.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// A UUID as one, and all else in base64. It cannot be read.
    Auto,
    Base64,
    Base64Url,
    Hex,
    Utf8,
    Uuid,
}

impl Format {
    pub fn write<'a>(self, arena: &'a Arena, subtype: u8, bytes: &[u8]) -> Option<&'a str> {
        let bytes = &*stored_bytes(subtype, bytes);
        match self {
            Format::Auto | Format::Uuid
                if let (UUID_SUBTYPE, Ok(uuid)) = (subtype, bytes.try_into()) =>
            {
                Some(show(arena, Uuid(uuid)))
            }
            Format::Uuid => None,
            Format::Auto | Format::Base64 => {
                Some(show(arena, Base64Display::new(bytes, &STANDARD)))
            }
            Format::Base64Url => Some(show(arena, Base64Display::new(bytes, &URL_SAFE_NO_PAD))),
            Format::Hex => Some(show(
                arena,
                std::fmt::from_fn(|f| bytes.iter().try_for_each(|byte| write!(f, "{byte:02X}"))),
            )),
            Format::Utf8 => Some(arena.alloc_str(str::from_utf8(bytes).ok()?)),
        }
    }

    pub fn read<'a>(self, arena: &'a Arena, text: &'a str) -> Option<&'a [u8]> {
        let decode = |reader: &GeneralPurpose| {
            let bytes = arena.alloc_slice_fill_copy(base64::decoded_len_estimate(text.len()), 0);
            let len = reader.decode_slice(text, bytes).ok()?;
            Some(&bytes[..len])
        };
        match self {
            Format::Auto => None,
            Format::Base64 => decode(&BASE64_READER),
            Format::Base64Url => decode(&BASE64_URL_READER),
            Format::Hex => {
                let bytes = arena.alloc_slice_fill_copy(text.len() / 2, 0);
                parse_hex(text, bytes).map(|()| &*bytes)
            }
            Format::Utf8 => Some(text.as_bytes()),
            Format::Uuid => Some(arena.alloc(parse_uuid(text)?)),
        }
    }
}

pub(super) fn convert<'a>(
    arena: &'a Arena,
    input: Value<'a>,
    subtype: Value<'_>,
    options: Options,
) -> Result<Option<Value<'a>>> {
    let order = options.byte_order;
    let bytes: Option<&[u8]> = match input {
        Value::Binary(own, _) => return Ok((own == parse_subtype(subtype)?).then_some(input)),
        Value::Int(int) => Some(arena.alloc(order.swap(int.to_le_bytes()))),
        Value::Long(long) => Some(arena.alloc(order.swap(long.to_le_bytes()))),
        Value::Double(double) => Some(arena.alloc(order.swap(double.to_le_bytes()))),
        Value::String(text) => {
            let format = options.format()?;
            let is_uuid = parse_subtype(subtype)? == UUID_SUBTYPE;
            format
                .read(arena, text)
                .filter(|_| (format == Format::Uuid) == is_uuid)
        }
        _ => None,
    };
    let Some(bytes) = bytes else { return Ok(None) };
    let subtype = parse_subtype(subtype)?;
    // MongoDB leaves out the inner length, and so makes a value that drivers reject.
    if subtype == OLD_BINARY_SUBTYPE {
        return Err(Error::unsupported(
            "conversion to the deprecated binary subtype 2",
        ));
    }
    Ok(Some(Value::Binary(subtype, bytes)))
}
