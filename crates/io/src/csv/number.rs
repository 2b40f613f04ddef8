//! Numbers as tables write them: with a decimal point or comma, thousands set apart, a currency, or an accountant's
//! sign.

use aggrow_value::{Decimal, Value};
use wide::u8x16;

/// A double holds this many significant digits at the most. A longer number is a decimal, so that it loses none.
const DOUBLE_DIGITS: usize = 17;
/// An integer of this many digits is a double exactly, as is a power of ten that long. Their quotient is rounded once.
const EXACT_DIGITS: usize = 15;
/// No number that BSON can hold needs more characters, but for zeros.
const MAX_LENGTH: usize = 96;

/// The first byte of each full-width character in UTF-8.
pub const FULL_WIDTH_START: u8 = 0xEF;

/// A longer name comes before any that it starts or ends with.
#[rustfmt::skip]
const CURRENCIES: &[&str] = &[
    "US$", "CA$", "AU$", "NZ$", "HK$", "R$", "A$", "C$", "$", "€", "£", "¥", "￥", "₹", "₩", "₽", "₺", "₪", "₫", "฿", "₴",
    "zł", "Kč", "kr", "USD", "EUR", "GBP", "CHF", "JPY", "CNY", "INR", "CAD", "AUD", "SEK", "NOK", "DKK", "PLN", "BRL",
];
const SPACES: [char; 4] = [' ', '\u{a0}', '\u{202f}', '\u{2009}'];
const MINUS_SIGNS: [char; 3] = ['-', '\u{2212}', '－'];

/// A short number with nothing but a minus sign and one mark, as nearly all are.
pub struct Plain {
    digits: u64,
    pub is_negative: bool,
    /// Zero if it has none.
    pub mark: u8,
    scale: usize,
    /// Whether its mark could also set thousands apart, as in `1,234`.
    pub could_be_grouped: bool,
}

/// The number whose digits are the low halves of those bytes, the first being the lowest byte.
#[inline(always)]
fn eight_digits(bytes: u64) -> u64 {
    let pairs = (bytes & 0x0F0F_0F0F_0F0F_0F0F).wrapping_mul(10 << 8 | 1) >> 8;
    let fours = (pairs & 0x00FF_00FF_00FF_00FF).wrapping_mul(100 << 16 | 1) >> 16;
    (fours & 0x0000_FFFF_0000_FFFF).wrapping_mul(10_000 << 32 | 1) >> 32
}

impl Plain {
    #[inline(always)]
    pub fn of(text: &[u8]) -> Option<Plain> {
        let mut window = [0; 16];
        window.get_mut(..text.len())?.copy_from_slice(text);
        Plain::within(window, text.len())
    }

    /// That of the first `len` bytes. It has no loop over them, whose end a processor could not predict.
    #[inline(always)]
    pub fn within(window: [u8; 16], len: usize) -> Option<Plain> {
        let is_negative = window[0] == b'-';
        let len = len.wrapping_sub(is_negative.into());
        if !(1..=EXACT_DIGITS).contains(&len) {
            return None;
        }
        let unsigned = u128::from_le_bytes(window) >> (8 * u32::from(is_negative));
        let vector = u8x16::from_array(unsigned.to_le_bytes());
        let values = vector - u8x16::splat(b'0');
        let is_digit = values.min(u8x16::splat(9)).simd_eq(values);
        let others = !is_digit.to_bitmask() & !(u32::MAX << len);
        let has_mark = others != 0;
        let whole = (others | 1 << len).trailing_zeros() as usize;
        let mark = (unsigned >> (8 * whole)) as u8 * u8::from(has_mark);
        let scale = len - whole - usize::from(has_mark);
        let starts_with_zero = unsigned as u8 == b'0';
        let is_mark = (mark == b'.') | (mark == b',');
        let is_sound = (whole > 0)
            & (!starts_with_zero | (whole == 1))
            & (!has_mark | (is_mark & (scale > 0) & others.is_power_of_two()));
        if !is_sound {
            return None;
        }
        let fraction = u128::MAX << (8 * whole);
        let digits = unsigned & !fraction | unsigned >> 8 & fraction;
        let aligned = digits << (8 * (16 - whole - scale));
        Some(Plain {
            digits: eight_digits(aligned as u64) * 100_000_000
                + eight_digits((aligned >> 64) as u64),
            is_negative,
            mark,
            scale,
            could_be_grouped: (scale == 3) & (len <= 7) & !starts_with_zero,
        })
    }

    /// `None` if it has another mark.
    #[inline(always)]
    pub fn value(&self, mark: u8) -> Option<Value<'static>> {
        const POWERS: [f64; EXACT_DIGITS] = [
            1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14,
        ];
        let sign = if self.is_negative { -1 } else { 1 };
        let is_negative_zero = self.is_negative && self.digits == 0;
        if self.mark == 0 && !is_negative_zero {
            Some(Value::integer(sign * self.digits as i64))
        } else if self.mark == 0 || self.mark == mark {
            Some(Value::Double(
                sign as f64 * self.digits as f64 / POWERS[self.scale],
            ))
        } else {
            None
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Sign {
    None,
    Plus,
    Minus,
    /// `(5)` or `5-`.
    Accountants,
}

/// A cell without what stands around its digits.
pub struct Amount<'a> {
    numeral: &'a str,
    pub sign: Sign,
    pub currency: Option<&'static str>,
    pub is_percent: bool,
}

/// A number rewritten as the parsers take it.
pub struct Number {
    written: Written,
    significant_digits: usize,
    has_exponent: bool,
    pub has_fraction: bool,
    /// Whether it starts with a zero that it does not need, as codes do.
    pub is_padded: bool,
    /// Whether a code may be written so: `12E45`, `221 123` or `192.168.100.200`.
    pub is_like_code: bool,
}

impl Number {
    /// `None` if BSON cannot hold it.
    pub fn value(&self) -> Option<Value<'static>> {
        let text = self.written.as_str();
        let is_integer = !self.has_fraction && !self.has_exponent;
        match text.parse::<i64>() {
            Ok(0) if text.starts_with('-') => Some(Value::Double(-0.0)),
            Ok(integer) => Some(Value::integer(integer)),
            _ if is_integer || self.significant_digits > DOUBLE_DIGITS => {
                Decimal::parse_exact(text).map(Value::Decimal)
            }
            _ => Some(Value::Double(fast_float2::parse(text).ok()?)).filter(Value::is_finite),
        }
    }
}

impl<'a> Amount<'a> {
    pub fn of(text: &'a str) -> Option<Amount<'a>> {
        let mut amount = Amount {
            numeral: text,
            sign: Sign::None,
            currency: None,
            is_percent: false,
        };
        while let Some(rest) = amount.without_ornament() {
            amount.numeral = rest.trim_matches(SPACES);
        }
        let is_digit = |character| narrow(character).is_ascii_digit();
        amount.numeral.ends_with(is_digit).then_some(amount)
    }

    /// Notes one thing at either end of the numeral, and gives what is left.
    fn without_ornament(&mut self) -> Option<&'a str> {
        let text = self.numeral;
        if let [b'0'..=b'9', .., b'0'..=b'9'] | [b'0'..=b'9'] = text.as_bytes() {
            return None;
        }
        if self.sign == Sign::None {
            let bracketed = text
                .strip_prefix('(')
                .and_then(|text| text.strip_suffix(')'));
            let signs = [
                (text.strip_prefix(MINUS_SIGNS), Sign::Minus),
                (text.strip_prefix('+'), Sign::Plus),
                (bracketed, Sign::Accountants),
                (text.strip_suffix(MINUS_SIGNS), Sign::Accountants),
            ];
            if let Some((rest, sign)) = signs.into_iter().find(|(rest, _)| rest.is_some()) {
                self.sign = sign;
                return rest;
            }
        }
        if self.is_percent || self.currency.is_some() {
            return None;
        }
        if let Some(rest) = text.strip_suffix(['%', '％']) {
            self.is_percent = true;
            return Some(rest);
        }
        CURRENCIES.iter().find_map(|&name| {
            // `EUR100` and `USD-7` may be codes.
            let is_word = || name.ends_with(char::is_alphabetic);
            let after = text
                .strip_prefix(name)
                .filter(|rest| !is_word() || rest.starts_with(SPACES));
            let rest = after.or_else(|| text.strip_suffix(name))?;
            self.currency = Some(name);
            Some(rest)
        })
    }

    /// The number that it is with that decimal mark.
    pub fn number(&self, mark: u8) -> Option<Number> {
        let (digits, exponent) = split(self.numeral, |character| "eE".contains(character));
        let (whole, fraction) = split(digits, |character| narrow(character) == char::from(mark));
        let mut written = Written::new();
        if matches!(self.sign, Sign::Minus | Sign::Accountants) {
            written.push('-')?;
        }
        let is_padded = whole.len() > 1 && whole.starts_with('0');
        let mut is_like_code = false;
        match whole.chars().find(|&own| !narrow(own).is_ascii_digit()) {
            Some(_) if is_padded => return None,
            Some(separator) => is_like_code = written.push_groups(whole, separator)?,
            None if whole.is_empty() && fraction.is_some() => written.push('0')?,
            None => written.push_digits(whole)?,
        }
        if let Some(fraction) = fraction {
            written.push('.')?;
            written.push_digits(fraction)?;
        }
        let significant_digits = written.significant_digits();
        if let Some(exponent) = exponent {
            let unsigned = exponent.strip_prefix(['+', '-']).unwrap_or(exponent);
            is_like_code |= unsigned == exponent;
            written.push('e')?;
            if exponent.starts_with('-') {
                written.push('-')?;
            }
            written.push_digits(unsigned)?;
        }
        Some(Number {
            written,
            significant_digits,
            has_exponent: exponent.is_some(),
            has_fraction: fraction.is_some(),
            is_padded,
            is_like_code: is_like_code && fraction.is_none(),
        })
    }
}

/// The number in a cell, whatever stands around it.
#[inline]
pub fn parse(text: &[u8], mark: u8) -> Option<Value<'static>> {
    if let Some(value) = Plain::of(text).and_then(|plain| plain.value(mark)) {
        return Some(value);
    }
    if !text
        .iter()
        .any(|byte| byte.is_ascii_digit() || *byte == FULL_WIDTH_START)
    {
        let zero = || is_dash(text).then_some(Value::Int(0));
        return not_finite(text).map(Value::Double).or_else(zero);
    }
    Amount::of(str::from_utf8(text).ok()?)?
        .number(mark)?
        .value()
}

/// The same with every digit kept.
pub fn decimal(text: &str, mark: u8) -> Option<Decimal> {
    Decimal::parse_exact(Amount::of(text)?.number(mark)?.written.as_str())
}

/// Whether it is zero as accountants write it: `$ -` or `- €`.
pub fn is_dash(text: &[u8]) -> bool {
    let Some((before, after)) = str::from_utf8(text)
        .ok()
        .and_then(|text| text.split_once('-'))
    else {
        return false;
    };
    matches!([before.trim(), after.trim()], [name, ""] | ["", name] if CURRENCIES.contains(&name))
}

/// As mongoexport, JavaScript, Python and R write them.
pub fn not_finite(text: &[u8]) -> Option<f64> {
    match text {
        b"NaN" | b"nan" | b"-nan" | b"NAN" => Some(f64::NAN),
        b"Infinity" | b"+Inf" | b"Inf" | b"inf" => Some(f64::INFINITY),
        b"-Infinity" | b"-Inf" | b"-inf" => Some(f64::NEG_INFINITY),
        _ => None,
    }
}

/// The ASCII twin of a full-width digit or mark.
fn narrow(character: char) -> char {
    match character {
        '０'..='９' | '．' | '，' => char::from((character as u32 - 0xFEE0) as u8),
        _ => character,
    }
}

fn split(text: &str, is_separator: impl Fn(char) -> bool) -> (&str, Option<&str>) {
    text.split_once(is_separator)
        .map_or((text, None), |(before, after)| (before, Some(after)))
}

/// A number as the parsers take it.
struct Written {
    bytes: [u8; MAX_LENGTH],
    len: usize,
}

impl Written {
    fn new() -> Written {
        Written {
            bytes: [0; MAX_LENGTH],
            len: 0,
        }
    }

    fn push(&mut self, ascii: char) -> Option<()> {
        *self.bytes.get_mut(self.len)? = ascii as u8;
        self.len += 1;
        Some(())
    }

    /// Fails unless the text is one or more digits.
    fn push_digits(&mut self, text: &str) -> Option<()> {
        for digit in text.chars().map(narrow) {
            self.push(Some(digit).filter(char::is_ascii_digit)?)?;
        }
        (!text.is_empty()).then_some(())
    }

    /// Adds digits that are set apart in threes, or in twos before the last three as in India. Tells whether a code
    /// may be written so.
    fn push_groups(&mut self, whole: &str, separator: char) -> Option<bool> {
        if !".,'’".contains(narrow(separator)) && !SPACES.contains(&separator) {
            return None;
        }
        let last = whole.matches(separator).count();
        let mut has_pairs = false;
        for (index, group) in whole.split(separator).enumerate() {
            match group.chars().count() {
                3 => {}
                1 | 2 if index == 0 => {}
                2 if index < last && separator == ',' => has_pairs = true,
                _ => return None,
            }
            self.push_digits(group)?;
        }
        Some(has_pairs || separator == ' ' || whole.parse::<std::net::Ipv4Addr>().is_ok())
    }

    fn as_str(&self) -> &str {
        str::from_utf8(&self.bytes[..self.len]).expect("only ASCII is added")
    }

    fn significant_digits(&self) -> usize {
        let trimmed = self
            .as_str()
            .trim_matches(|digit| !matches!(digit, '1'..='9'));
        trimmed.bytes().filter(u8::is_ascii_digit).count()
    }
}

#[cfg(test)]
#[test]
fn a_plain_number_is_what_the_full_parser_reads() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut plain_ones = 0;
    for _ in 0..50_000 {
        let mut window = [0; 16].map(|_| match rng.u8(..12) {
            0 => b"-.,.,/: "[rng.usize(..8)],
            _ => rng.u8(b'0'..=b'9'),
        });
        if rng.bool() {
            window[0] = b'-';
        }
        let len = rng.usize(..=16);
        let text = str::from_utf8(&window[..len]).unwrap();
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        let parts: Vec<&str> = unsigned.splitn(2, ['.', ',']).collect();
        let is_digits = |part: &&str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_digit());
        let is_plain = parts.iter().all(is_digits)
            && (parts[0] == "0" || !parts[0].starts_with('0'))
            && unsigned.len() <= EXACT_DIGITS;
        let plain = Plain::within(window, len);
        assert_eq!(plain.is_some(), is_plain, "{text}");
        if let Some(plain) = plain {
            let mark = if text.contains(',') { b',' } else { b'.' };
            let full = Amount::of(text).and_then(|amount| amount.number(mark)?.value());
            assert_eq!(
                format!("{:?}", plain.value(mark)),
                format!("{full:?}"),
                "{text}"
            );
            plain_ones += 1;
        }
    }
    assert!(plain_ones > 10_000, "{plain_ones}");
}
