//! What one cell looks like. That is evidence about its column, and does not yet decide how the cell is read.

use std::ops::{BitOr, BitOrAssign};

use aggrow_value::{Arena, Value, bson, calendar, text};
use serde::{Deserialize, Serialize};

use super::date::Date;
use super::number::{self, Amount, FULL_WIDTH_START, Plain, Sign};
use crate::DateOrder;

/// A set of the things that a cell can show.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Traits(u64);

impl Traits {
    pub const NONE: Traits = Traits(0);

    // A cell has at most one of these.
    pub const NUMBER: Traits = Traits(1);
    pub const DATE: Traits = Traits(1 << 1);
    pub const BOOL: Traits = Traits(1 << 2);
    /// JSON or `ObjectId(…)`, which name their own types.
    pub const TAGGED: Traits = Traits(1 << 3);
    /// One word with a digit in it, such as `02134` or `A12`.
    pub const CODE: Traits = Traits(1 << 4);
    pub const WORDS: Traits = Traits(1 << 5);
    /// A double among numbers, and no value among dates.
    pub const NAN: Traits = Traits(1 << 6);

    /// Words that have a digit among them.
    pub const HAS_DIGIT: Traits = Traits(1 << 7);
    pub const DECIMAL_POINT: Traits = Traits(1 << 8);
    pub const DECIMAL_COMMA: Traits = Traits(1 << 9);
    /// `1.234` and `1,234`: a number with either decimal mark.
    pub const OPEN_POINT: Traits = Traits(1 << 10);
    pub const OPEN_COMMA: Traits = Traits(1 << 11);
    /// A number that may be a code, such as `+49`.
    pub const LIKE_CODE: Traits = Traits(1 << 12);
    /// A number that no code looks like: it has a fraction, a minus sign or a currency.
    pub const QUANTITY: Traits = Traits(1 << 13);
    /// A number without an accountant's sign. Alone, `(212)` is no negative number.
    pub const ORDINARY: Traits = Traits(1 << 14);
    pub const CURRENCY: Traits = Traits(1 << 15);
    pub const SECOND_CURRENCY: Traits = Traits(1 << 16);
    pub const PERCENT: Traits = Traits(1 << 17);

    pub const NOT_DMY: Traits = Traits(1 << 18);
    pub const NOT_MDY: Traits = Traits(1 << 19);
    pub const NOT_YMD: Traits = Traits(1 << 20);
    /// A date that is another day in another order.
    pub const OPEN_ORDER: Traits = Traits(1 << 21);
    pub const DISPUTED_YEAR: Traits = Traits(1 << 22);

    pub const QUOTED: Traits = Traits(1 << 23);
    pub const NEEDLESSLY_QUOTED: Traits = Traits(1 << 24);

    /// A value without quotes, and text without them.
    pub const BARE: Traits = Traits(1 << 25);
    pub const BARE_TEXT: Traits = Traits(1 << 33);

    /// A decimal comma that no list of two numbers has: `0,5`, `12,50` or `1,05`.
    pub const SURE_COMMA: Traits = Traits(1 << 26);
    pub const INTEGER: Traits = Traits(1 << 27);
    /// `1.200`. Beside an integer it is no fraction as programs print them.
    pub const ROUND_THOUSANDS: Traits = Traits(1 << 28);
    /// A date such as `03.02.2026`.
    pub const DOTTED: Traits = Traits(1 << 29);
    /// Text that starts as a number does, such as `1.5K`, and text that starts with a date.
    pub const NEAR_NUMBER: Traits = Traits(1 << 30);
    pub const NEAR_DATE: Traits = Traits(1 << 31);
    /// Digits that start with a zero.
    pub const PADDED: Traits = Traits(1 << 32);

    pub fn ruling_out(order: DateOrder) -> Traits {
        match order {
            DateOrder::Dmy => Traits::NOT_DMY,
            DateOrder::Mdy => Traits::NOT_MDY,
            DateOrder::Ymd => Traits::NOT_YMD,
        }
    }

    /// Whether it has any of the others.
    #[inline]
    pub fn has(self, others: Traits) -> bool {
        self.0 & others.0 != 0
    }

    #[inline]
    pub fn without(self, others: Traits) -> Traits {
        Traits(self.0 & !others.0)
    }

    #[inline]
    pub fn when(self, holds: bool) -> Traits {
        if holds { self } else { Traits::NONE }
    }

    pub fn is_text(self) -> bool {
        self.has(Traits::CODE | Traits::WORDS)
    }

    /// Whether it is a value that no column is likely to be named.
    pub fn is_typed(self) -> bool {
        self.has(Traits::NUMBER | Traits::DATE | Traits::BOOL | Traits::TAGGED)
    }
}

impl BitOr for Traits {
    type Output = Traits;

    #[inline]
    fn bitor(self, others: Traits) -> Traits {
        Traits(self.0 | others.0)
    }
}

impl BitOrAssign for Traits {
    #[inline]
    fn bitor_assign(&mut self, others: Traits) {
        self.0 |= others.0;
    }
}

/// A cell's traits. One that is blank, or says that there is no value, has none.
#[inline]
pub fn traits(cell: &[u8]) -> Traits {
    let cell = cell.trim_ascii();
    if is_surely_words(cell) {
        return Traits::WORDS;
    }
    Plain::of(cell).map_or_else(|| other_traits(cell), |plain| plain_traits(&plain, cell))
}

#[inline(always)]
pub fn plain_traits(plain: &Plain, cell: &[u8]) -> Traits {
    let mark = match (plain.mark, plain.could_be_grouped) {
        (b'.', false) => Traits::DECIMAL_POINT,
        (b',', false) => {
            let is_sure = matches!(cell, [b'0' | b'-', ..] | [.., b'0'] | [.., b',', b'0', _]);
            Traits::DECIMAL_COMMA | Traits::SURE_COMMA.when(is_sure)
        }
        (b'.', true) => Traits::OPEN_POINT | Traits::ROUND_THOUSANDS.when(cell.ends_with(b"0")),
        (b',', true) => Traits::OPEN_COMMA,
        _ => Traits::INTEGER,
    };
    let is_quantity = plain.is_negative || plain.mark != 0;
    Traits::NUMBER | Traits::ORDINARY | mark | Traits::QUANTITY.when(is_quantity)
}

/// Without a digit, only words such as `true`, `false`, `inf`, `null` and `undefined` stand for a value.
#[inline]
fn is_surely_words(cell: &[u8]) -> bool {
    let first = cell.first().map_or(0, u8::to_ascii_lowercase);
    let is_mark = |byte: &u8| byte.is_ascii_digit() || *byte == b'(';
    first.is_ascii_lowercase()
        && !matches!(first, b't' | b'f' | b'i' | b'n' | b'u')
        && !cell.iter().any(is_mark)
}

fn other_traits(cell: &[u8]) -> Traits {
    if calendar::parse_iso(cell).is_some() {
        return Traits::DATE;
    }
    if is_tagged(cell) {
        return Traits::TAGGED;
    }
    if is_no_value(cell) {
        return Traits::NONE;
    }
    if !cell.iter().any(u8::is_ascii_digit) && cell[0] != FULL_WIDTH_START {
        return match number::not_finite(cell) {
            Some(double) if double.is_nan() => Traits::NAN,
            Some(_) => Traits::NUMBER | Traits::ORDINARY,
            None if number::is_dash(cell) => Traits::NUMBER | Traits::ORDINARY,
            None if truth(cell).is_some() => Traits::BOOL,
            None => Traits::WORDS,
        };
    }
    let has_space = cell.contains(&b' ');
    // The name of a month is followed by a space, and so is a currency's that has only letters.
    let is_name = cell[0].is_ascii_alphabetic() && !has_space && !cell.contains(&b'$');
    let typed = match is_name {
        true if cell.get(3).is_some_and(|byte| b"-/".contains(byte)) => date_traits(cell),
        true => None,
        false => date_traits(cell).or_else(|| amount_traits(cell)),
    };
    typed.unwrap_or_else(|| match cell[0] {
        b'<' | b'>' | b'~' => Traits::WORDS | Traits::HAS_DIGIT,
        first if has_space => {
            let word = cell.split(|&byte| byte == b' ').next().unwrap_or_default();
            let is_near_date = first.is_ascii_digit() && date_traits(word).is_some();
            Traits::WORDS | Traits::HAS_DIGIT | Traits::NEAR_DATE.when(is_near_date)
        }
        first => {
            Traits::CODE
                | Traits::NEAR_NUMBER.when(first.is_ascii_digit() && cell.len() < SHORTEST_ID)
        }
    })
}

/// A word this long that starts with a digit is a hash or an id, and no mistyped number.
const SHORTEST_ID: usize = 12;

fn amount_traits(cell: &[u8]) -> Option<Traits> {
    let amount = Amount::of(bson::utf8(cell).ok()?)?;
    let (number, mark) = match (amount.number(b'.'), amount.number(b',')) {
        (Some(point), Some(comma)) if point.has_fraction == comma.has_fraction => {
            (point, Traits::NONE)
        }
        (Some(point), Some(_)) if point.has_fraction => (point, Traits::OPEN_POINT),
        (Some(_), Some(comma)) => (comma, Traits::OPEN_COMMA),
        (Some(point), None) => (point, Traits::DECIMAL_POINT),
        (None, comma) => (comma?, Traits::DECIMAL_COMMA | Traits::SURE_COMMA),
    };
    if number.is_padded || number.value().is_none() {
        return Some(Traits::CODE | Traits::PADDED);
    }
    let has_unit = amount.currency.is_some() || amount.is_percent;
    let is_quantity = number.has_fraction || amount.sign == Sign::Minus || has_unit;
    Some(
        Traits::NUMBER
            | mark
            | Traits::LIKE_CODE.when(number.is_like_code || amount.sign == Sign::Plus)
            | Traits::QUANTITY.when(is_quantity)
            | Traits::ORDINARY.when(amount.sign != Sign::Accountants)
            | Traits::CURRENCY.when(amount.currency.is_some())
            | Traits::PERCENT.when(amount.is_percent),
    )
}

pub fn currency(cell: &str) -> Option<&'static str> {
    Amount::of(cell.trim_ascii())?.currency
}

fn date_traits(cell: &[u8]) -> Option<Traits> {
    let Date::Parts(parts) = Date::of(cell)? else {
        return Some(Traits::DATE);
    };
    let readings = DateOrder::ALL.map(|order| parts.millis(order));
    let first = readings.into_iter().flatten().next()?;
    let mut traits = Traits::DATE | Traits::DISPUTED_YEAR.when(parts.has_disputed_year());
    if parts.is_order_open() {
        traits |= Traits::DOTTED.when(parts.has_dots);
        for (order, reading) in DateOrder::ALL.into_iter().zip(readings) {
            traits |= match reading {
                Some(millis) => Traits::OPEN_ORDER.when(millis != first),
                None => Traits::ruling_out(order),
            };
        }
    }
    Some(traits)
}

/// Whether the cell is blank, or is how some program or person says that there is no value.
#[inline]
pub fn is_no_value(cell: &[u8]) -> bool {
    #[rustfmt::skip]
    const SPELLINGS: &[&str] = &[
        "n/a", "na", "n.a.", "null", "none", "nil", "nat", "<na>", "(null)", "<null>", "\\n", "undefined", "-",
        "--", "---", "–", "—", "?", ".", "..", "...", "\u{a0}", "#n/a", "#n/a n/a", "#na", "#nv", "#n/d", "#n/b",
    ];
    match cell {
        [] | b"[NULL]" | b"0000-00-00" | b"0000-00-00 00:00:00" => true,
        // A spreadsheet's error in any language, such as `#DIV/0!` or `#WERT!`.
        [b'#', name @ .., b'!' | b'?'] => !name.iter().any(u8::is_ascii_lowercase),
        [b'E', b'r', b'r', b':', b'5', _, _] => true,
        _ if cell.len() > "undefined".len() => false,
        [
            b'n' | b'N' | b'u' | b'U' | b'<' | b'(' | b'\\' | b'#' | b'?' | 0x80..,
            ..,
        ]
        | [b'-' | b'.']
        | [b'-' | b'.', b'-' | b'.', ..] => SPELLINGS
            .iter()
            .any(|spelling| cell.eq_ignore_ascii_case(spelling.as_bytes())),
        _ => false,
    }
}

pub fn truth(cell: &[u8]) -> Option<bool> {
    if cell.eq_ignore_ascii_case(b"true") {
        Some(true)
    } else {
        cell.eq_ignore_ascii_case(b"false").then_some(false)
    }
}

fn object_id(cell: &[u8]) -> Option<Value<'static>> {
    let inside = cell.strip_prefix(b"ObjectId(")?.strip_suffix(b")")?;
    let digits = bson::utf8(inside).ok()?.trim_matches(['"', '\'']);
    text::extended::from_text(b"$oid", digits)
}

fn is_json(cell: &[u8]) -> bool {
    matches!(cell, [b'[', .., b']'] | [b'{', .., b'}'])
        && serde_json::from_slice::<serde::de::IgnoredAny>(cell).is_ok()
}

fn is_tagged(cell: &[u8]) -> bool {
    is_json(cell) || object_id(cell).is_some()
}

/// What a cell is when taken alone: one of the forms that mongoexport writes, or else text.
pub fn alone<'a>(cell: &'a str, arena: &'a Arena) -> Value<'a> {
    let trimmed = cell.trim_ascii();
    let bytes = trimmed.as_bytes();
    if is_json(bytes) {
        let parsed = text::Parser::for_data(trimmed, arena).value();
        return parsed.unwrap_or(Value::String(cell));
    }
    let traits = traits(bytes);
    let is_ornate = traits.has(
        Traits::LIKE_CODE
            | Traits::CURRENCY
            | Traits::PERCENT
            | Traits::DECIMAL_COMMA
            | Traits::OPEN_COMMA,
    );
    let value = match traits {
        _ if bytes.is_empty() => Some(Value::Missing),
        _ if traits.has(Traits::ORDINARY) && !is_ornate => number::parse(bytes, b'.'),
        _ if traits.has(Traits::DATE) => calendar::parse_iso(bytes).map(Value::Date),
        _ => number::not_finite(bytes)
            .map(Value::Double)
            .or_else(|| truth(bytes).map(Value::Bool))
            .or_else(|| object_id(bytes)),
    };
    value.unwrap_or(Value::String(super::guard::removed(cell)))
}
