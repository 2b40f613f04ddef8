//! The value of one cell: by the type that its header names, as for mongoimport, or else by its looks.

use aggrow_value::{Arena, Code, Decimal, Error, Result, Value, calendar, error, text};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use jiff::fmt::strtime::BrokenDownTime;

use super::number;

#[derive(Clone, Debug, PartialEq)]
pub enum CellType {
    Auto,
    String,
    Bool,
    Int,
    Long,
    Double,
    Decimal,
    /// With its format for `strptime`.
    Date(String),
    Base64,
    Hex,
}

/// The parts of Go's reference time, which mongoimport takes as a date's layout, longest first.
const GO_LAYOUT: &str = "\
    January=%B Monday=%A Z07:00=%:z -07:00=%:z Z0700=%z -0700=%z .000000=%.f .999999=%.f 2006=%Y .000=%.f .999=%.f Jan=%b \
    Mon=%a _2=%e 01=%m 02=%d 03=%I 04=%M 05=%S 06=%y 15=%H PM=%p pm=%P 1=%m 2=%d 3=%I 4=%M 5=%S %=%%";

impl CellType {
    /// Splits a header such as `age.int32()`.
    pub fn split(header: &str) -> Result<(&str, CellType)> {
        let call = header
            .strip_suffix(')')
            .and_then(|call| call.split_once('('));
        let Some(((name, kind), argument)) =
            call.and_then(|(start, argument)| Some((start.rsplit_once('.')?, argument)))
        else {
            return Ok((header, CellType::Auto));
        };
        let kind = match (kind, argument) {
            ("auto", "") => CellType::Auto,
            ("string", "") => CellType::String,
            ("boolean", "") => CellType::Bool,
            ("int32", "") => CellType::Int,
            ("int64", "") => CellType::Long,
            ("double", "") => CellType::Double,
            ("decimal", "") => CellType::Decimal,
            ("date" | "date_go", layout) => CellType::Date(date_format(layout)),
            ("binary", "base64") => CellType::Base64,
            ("binary", "hex") => CellType::Hex,
            ("date_ms" | "date_oracle" | "binary", _) => {
                return Err(Error::unsupported(format_args!(
                    "the column type {kind}({argument})"
                )));
            }
            _ => return Ok((header, CellType::Auto)),
        };
        Ok((name, kind))
    }

    /// The value of a cell that is not empty, in a column with a type of its own.
    pub fn parse<'a>(&self, cell: &'a str, mark: u8, arena: &'a Arena) -> Result<Value<'a>> {
        let plain = || {
            if mark == b',' {
                &*arena.alloc_str(&cell.replace(',', "."))
            } else {
                cell
            }
        };
        let value = match self {
            CellType::Auto | CellType::String => Some(Value::String(cell)),
            CellType::Bool => truth(cell).or(["0", "1"]
                .iter()
                .position(|digit| *digit == cell)
                .map(|digit| Value::Bool(digit == 1))),
            CellType::Int => cell.parse().ok().map(Value::Int),
            CellType::Long => cell.parse().ok().map(Value::Long),
            CellType::Double => plain().parse().ok().map(Value::Double),
            CellType::Decimal => Decimal::parse_exact(plain()).map(Value::Decimal),
            CellType::Date(format) => date(format, cell).map(Value::Date),
            CellType::Base64 => BASE64
                .decode(cell)
                .ok()
                .map(|bytes| Value::Binary(0, arena.alloc_slice_copy(&bytes))),
            CellType::Hex => {
                let bytes = arena.alloc_slice_fill_copy(cell.len() / 2, 0);
                text::parse_hex(cell, bytes).map(|()| Value::Binary(0, bytes))
            }
        };
        value.ok_or_else(|| {
            error!(
                Code::FAILED_TO_PARSE,
                "{cell:?} does not have the type that its header names"
            )
        })
    }
}

fn date_format(mut layout: &str) -> String {
    let mut format = String::new();
    while let Some(first) = layout.chars().next() {
        let mut parts = GO_LAYOUT.split(' ').filter_map(|part| part.split_once('='));
        let (written, meaning) = parts
            .find(|(written, _)| layout.starts_with(written))
            .unwrap_or((&layout[..first.len_utf8()], &layout[..first.len_utf8()]));
        format += meaning;
        layout = &layout[written.len()..];
    }
    format
}

fn date(format: &str, cell: &str) -> Option<i64> {
    let zone = if format.ends_with("%:z") {
        "+00:00"
    } else {
        "+0000"
    };
    let zoned = cell
        .strip_suffix('Z')
        .filter(|_| format.ends_with('z'))
        .map(|start| start.to_owned() + zone);
    let parts = BrokenDownTime::parse(format, zoned.as_deref().unwrap_or(cell)).ok()?;
    let instant = parts
        .offset()
        .unwrap_or(jiff::tz::Offset::UTC)
        .to_timestamp(parts.to_datetime().ok()?)
        .ok()?;
    Some(instant.as_millisecond())
}

fn truth(cell: &str) -> Option<Value<'static>> {
    ["false", "true"]
        .iter()
        .position(|word| word.eq_ignore_ascii_case(cell))
        .map(|index| Value::Bool(index == 1))
}

/// What a cell that is no number stands for: the forms that mongoexport writes, and else itself.
pub fn by_looks<'a>(cell: &'a str, arena: &'a Arena) -> Value<'a> {
    let value = match cell.as_bytes() {
        b"NaN" => Some(Value::Double(f64::NAN)),
        b"+Inf" | b"Infinity" | b"inf" => Some(Value::Double(f64::INFINITY)),
        b"-Inf" | b"-Infinity" | b"-inf" => Some(Value::Double(f64::NEG_INFINITY)),
        [b'O', .., b')'] if let Some(id) = cell.strip_prefix("ObjectId(") => {
            text::extended::from_text(b"$oid", id[..id.len() - 1].trim_matches(['"', '\'']))
        }
        // Without its zone a time is no instant.
        [_, _, _, _, b'-', _, _, b'-', _, _, b'T' | b' ', time @ ..]
            if time.iter().any(|byte| b"Z+-".contains(byte)) =>
        {
            calendar::parse_iso(cell.as_bytes()).map(Value::Date)
        }
        [b'[', .., b']'] | [b'{', .., b'}']
            if serde_json::from_str::<serde::de::IgnoredAny>(cell).is_ok() =>
        {
            text::Parser::for_data(cell, arena).value().ok()
        }
        _ => truth(cell),
    };
    value.unwrap_or(Value::String(cell))
}

/// What a cell of a file with decimal points reads as.
pub fn read_back<'a>(cell: &'a str, arena: &'a Arena) -> Value<'a> {
    match cell.trim_ascii() {
        "" => Value::Missing,
        cell => number::parse(cell, b'.').unwrap_or_else(|| by_looks(cell, arena)),
    }
}
