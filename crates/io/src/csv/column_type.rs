//! How the cells of a column become values.

use aggrow_value::{Arena, Code, Decimal, Error, Result, Value, bson, error, text};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use jiff::fmt::strtime::BrokenDownTime;
use serde::{Deserialize, Serialize};

use super::date::Date;
use super::look::Traits;
use super::number::Plain;
use super::records::Cell;
use super::{guard, look, number};
use crate::DateOrder;
use crate::excerpt::excerpt;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ColumnType {
    Text,
    /// Integers and doubles, with whatever sign or unit stands around them.
    Number,
    /// In any spelling that aggrow knows.
    Date,
    /// With its format for `strptime`.
    FormattedDate(String),
    Bool,
    Int,
    Long,
    Double,
    Decimal,
    Base64,
    Hex,
    /// Each cell by its own look.
    Auto,
    /// The same, but a cell in quotes is text. aggrow writes so the text that looks like something else.
    QuotedText,
}

/// A column's type, and the conventions that its cells follow.
#[derive(Clone)]
pub struct Decoder {
    pub kind: ColumnType,
    pub decimal_mark: u8,
    pub date_order: DateOrder,
}

/// The parts of Go's reference time, which mongoimport takes as a date's layout, longest first.
const GO_LAYOUT: &str = "\
    January=%B Monday=%A Z07:00=%:z -07:00=%:z Z0700=%z -0700=%z .000000=%.f .999999=%.f 2006=%Y .000=%.f .999=%.f Jan=%b \
    Mon=%a _2=%e 01=%m 02=%d 03=%I 04=%M 05=%S 06=%y 15=%H PM=%p pm=%P 1=%m 2=%d 3=%I 4=%M 5=%S %=%%";

impl ColumnType {
    /// A type as `--column-type` or mongoimport names it: `text`, `int32()` or `date(2006-01-02)`. `None` if there is
    /// none.
    pub fn parse(name: &str) -> Result<Option<ColumnType>> {
        let call = name.strip_suffix(')').and_then(|call| call.split_once('('));
        let (kind, argument) = call.unwrap_or((name, ""));
        Ok(Some(match (kind, argument) {
            ("text" | "string", "") => ColumnType::Text,
            ("number", "") => ColumnType::Number,
            ("date", "") => ColumnType::Date,
            ("date" | "date_go", layout) => ColumnType::FormattedDate(date_format(layout)),
            ("boolean", "") => ColumnType::Bool,
            ("int32", "") => ColumnType::Int,
            ("int64", "") => ColumnType::Long,
            ("double", "") => ColumnType::Double,
            ("decimal", "") => ColumnType::Decimal,
            ("binary", "base64") => ColumnType::Base64,
            ("binary", "hex") => ColumnType::Hex,
            ("auto", "") => ColumnType::Auto,
            ("date_ms" | "date_oracle" | "binary", _) => {
                return Err(Error::unsupported(format_args!("the column type {name}")));
            }
            _ => return Ok(None),
        }))
    }

    /// Whether its cells may have a decimal mark.
    pub fn has_marks(&self) -> bool {
        use ColumnType::*;
        matches!(self, Number | Int | Long | Double | Decimal | Auto)
    }
}

impl Decoder {
    pub fn new(kind: ColumnType) -> Decoder {
        Decoder {
            kind,
            decimal_mark: b'.',
            date_order: DateOrder::Dmy,
        }
    }

    /// Whether the cell gives its document a field.
    #[inline]
    pub fn has_value(&self, cell: Cell<'_>) -> bool {
        let text = cell.text.trim_ascii();
        match self.kind {
            ColumnType::QuotedText => cell.is_quoted || !text.is_empty(),
            ColumnType::Text | ColumnType::Base64 | ColumnType::Hex => !cell.text.is_empty(),
            ColumnType::Date | ColumnType::FormattedDate(_) | ColumnType::Bool => {
                !look::is_no_value(text) && !text.eq_ignore_ascii_case(b"nan")
            }
            _ => !look::is_no_value(text),
        }
    }

    /// Whether a cell of text is neither empty nor guarded.
    #[inline(always)]
    pub fn is_usual_text(text: &[u8]) -> bool {
        !matches!(text, [] | [b'\'', ..])
    }

    /// The value of a cell that is plain text or a plain number, as most are. `None` leaves it to [`Decoder::value`].
    #[inline(always)]
    pub fn usual_value<'a>(&self, cell: Cell<'a>) -> Option<Value<'a>> {
        match self.kind {
            ColumnType::Number => Plain::of(cell.text)?.value(self.decimal_mark),
            ColumnType::Text if Decoder::is_usual_text(cell.text) => {
                bson::utf8(cell.text).ok().map(Value::String)
            }
            _ => None,
        }
    }

    /// The value of a cell that has one.
    #[inline]
    pub fn value<'a>(&self, cell: Cell<'a>, arena: &'a Arena) -> Result<Value<'a>> {
        let trimmed = cell.text.trim_ascii();
        let value = match &self.kind {
            ColumnType::Number => number::parse(trimmed, self.decimal_mark),
            ColumnType::Date => self.date(trimmed),
            ColumnType::Text => Some(Value::String(guard::removed(utf8(cell.text)?))),
            ColumnType::QuotedText if cell.is_quoted => {
                Some(Value::String(guard::removed(utf8(cell.text)?)))
            }
            ColumnType::QuotedText => Some(look::alone(utf8(cell.text)?, arena)),
            ColumnType::Auto => Some(self.value_alone(utf8(cell.text)?, arena)),
            _ => self.rarer_value(utf8(trimmed)?, arena),
        };
        value.ok_or_else(|| {
            let shown = excerpt(&String::from_utf8_lossy(cell.text));
            error!(
                Code::FAILED_TO_PARSE,
                "{shown:?} does not have the type that was named for its column"
            )
        })
    }

    /// What a cell is by its own look, in the conventions of its column.
    fn value_alone<'a>(&self, cell: &'a str, arena: &'a Arena) -> Value<'a> {
        let trimmed = cell.as_bytes().trim_ascii();
        let traits = match trimmed {
            [b'[' | b'{' | b'O', ..] => Traits::NONE,
            _ => look::traits(trimmed),
        };
        let value = if traits.has(Traits::NUMBER) && !traits.has(Traits::LIKE_CODE) {
            number::parse(trimmed, self.decimal_mark)
        } else if traits.has(Traits::DATE) {
            self.date(trimmed)
        } else {
            None
        };
        value.unwrap_or_else(|| look::alone(cell, arena))
    }

    #[inline]
    fn date(&self, cell: &[u8]) -> Option<Value<'static>> {
        Date::of(cell)?.millis(self.date_order).map(Value::Date)
    }

    fn rarer_value<'a>(&self, cell: &str, arena: &'a Arena) -> Option<Value<'a>> {
        let number = || number::parse(cell.as_bytes(), self.decimal_mark);
        match &self.kind {
            ColumnType::Bool => match cell {
                "0" | "1" => Some(Value::Bool(cell == "1")),
                _ => look::truth(cell.as_bytes()).map(Value::Bool),
            },
            ColumnType::Int => number()?.as_exact_i32().map(Value::Int),
            ColumnType::Long => number()?.as_exact_i64().map(Value::Long),
            ColumnType::Double => number()?.as_f64().map(Value::Double),
            ColumnType::Decimal => number::decimal(cell, self.decimal_mark)
                .or_else(|| Decimal::parse_exact(cell))
                .map(Value::Decimal),
            ColumnType::FormattedDate(format) => date(format, cell).map(Value::Date),
            ColumnType::Base64 => {
                let bytes = BASE64.decode(cell).ok()?;
                Some(Value::Binary(0, arena.alloc_slice_copy(&bytes)))
            }
            _ => {
                let bytes = arena.alloc_slice_fill_copy(cell.len() / 2, 0);
                text::parse_hex(cell, bytes).map(|()| Value::Binary(0, bytes))
            }
        }
    }
}

#[inline]
pub fn utf8(text: &[u8]) -> Result<&str> {
    bson::utf8(text).map_err(|_| {
        error!(
            Code::FAILED_TO_PARSE,
            "this text is not UTF-8; name the file's encoding, such as --encoding windows-1252"
        )
    })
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
