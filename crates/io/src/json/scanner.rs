//! The tokens of JSON, and a skip that checks the grammar of what it passes.

use std::borrow::Cow;

use aggrow_value::{Arena, Code, Error, MAX_DEPTH, Result, Value, bson, error, text};
use wide::u8x16;

use super::plain::{plain_end, specials};
use crate::chunking::chunks::Chunk;

const POWERS_OF_TEN: [f64; 16] = [
    1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
];

const SHIFTS: [u64; 9] = [
    1,
    10,
    100,
    1_000,
    10_000,
    100_000,
    1_000_000,
    10_000_000,
    100_000_000,
];

/// After an error, `at` is its place. The zeros that pad a chunk stop every token, so no loop checks for the end.
pub struct Scanner<'a> {
    pub bytes: &'a [u8],
    len: usize,
    pub at: usize,
}

/// A string as it is written, without its quotes.
#[derive(Clone, Copy)]
pub struct Quoted<'a> {
    pub raw: &'a [u8],
    pub has_escapes: bool,
}

#[cold]
pub fn invalid(cause: impl std::fmt::Display) -> Error {
    error!(Code::FAILED_TO_PARSE, "invalid JSON: {cause}")
}

#[cold]
pub fn not_utf_8() -> Error {
    invalid("a string is not UTF-8; name the file's encoding, such as --encoding windows-1252")
}

impl<'a> Quoted<'a> {
    #[inline]
    pub fn text(self) -> Result<Cow<'a, str>> {
        let raw = bson::utf8(self.raw).map_err(|_| not_utf_8())?;
        if self.has_escapes {
            Ok(Cow::Owned(unescape(raw)))
        } else {
            Ok(Cow::Borrowed(raw))
        }
    }
}

/// The escapes have been checked.
fn unescape(raw: &str) -> String {
    let mut text = String::with_capacity(raw.len());
    let mut rest = raw;
    while let Some((plain, escape)) = rest.split_once('\\') {
        text.push_str(plain);
        let (character, length) = match escape.as_bytes()[0] {
            b'u' if let Some((character, length)) = text::unicode_escape(&escape[1..]) => {
                (character, 1 + length)
            }
            b'n' => ('\n', 1),
            b't' => ('\t', 1),
            b'r' => ('\r', 1),
            b'b' => ('\u{8}', 1),
            b'f' => ('\u{c}', 1),
            other => (other.into(), 1),
        };
        text.push(character);
        rest = &escape[length..];
    }
    text.push_str(rest);
    text
}

impl<'a> Scanner<'a> {
    #[inline]
    pub fn new(chunk: &'a Chunk, at: usize) -> Scanner<'a> {
        Scanner {
            bytes: chunk.padded(),
            len: chunk.len,
            at,
        }
    }

    /// The next byte that is not space.
    #[inline(always)]
    pub fn peek(&mut self) -> u8 {
        loop {
            let byte = self.bytes[self.at];
            if byte > b' ' || !matches!(byte, b' ' | b'\n' | b'\r' | b'\t') {
                return byte;
            }
            self.at += 1;
        }
    }

    #[inline(always)]
    pub fn eat(&mut self, byte: u8) -> bool {
        let found = self.bytes[self.at] == byte || self.peek() == byte;
        if found {
            self.at += 1;
        }
        found
    }

    #[cold]
    pub fn unexpected(&mut self, expected: &str) -> Error {
        if self.at >= self.len {
            self.at = self.bytes[..self.len].trim_ascii_end().len();
            return invalid(format_args!(
                "the text is incomplete: it is cut off where {expected} should come"
            ));
        }
        let rest = String::from_utf8_lossy(&self.bytes[self.at..self.len.min(self.at + 4)]);
        invalid(format_args!(
            "expected {expected}, but found {:?}",
            rest.chars().next().unwrap_or_default()
        ))
    }

    /// Takes an opening bracket, and tells whether anything comes before the closing one.
    #[inline(always)]
    pub fn open(&mut self, close: u8, depth: usize) -> Result<bool> {
        bson::check_depth(depth)?;
        self.at += 1;
        Ok(self.bytes[self.at] == b'"' || !self.eat(close))
    }

    /// Takes a comma or the closing bracket, and tells whether more is to come.
    #[inline(always)]
    pub fn more(&mut self, close: u8) -> Result<bool> {
        let byte = self.peek();
        if byte != b',' && byte != close {
            return Err(self.unexpected(if close == b'}' {
                "',' or '}'"
            } else {
                "',' or ']'"
            }));
        }
        self.at += 1;
        Ok(byte == b',')
    }

    /// Takes a field's name and its colon.
    #[inline(always)]
    pub fn name(&mut self) -> Result<Quoted<'a>> {
        if self.peek() != b'"' {
            return Err(self.unexpected("a field's name in double quotes"));
        }
        let name = self.string()?;
        if self.eat(b':') {
            Ok(name)
        } else {
            Err(self.unexpected("':'"))
        }
    }

    /// Takes the string whose opening quote is next.
    #[inline(always)]
    pub fn string(&mut self) -> Result<Quoted<'a>> {
        let start = self.at + 1;
        let end = self.special(start);
        if self.bytes[end] == b'"' {
            self.at = end + 1;
            return Ok(Quoted {
                raw: &self.bytes[start..end],
                has_escapes: false,
            });
        }
        self.at = end;
        self.escaped_string(start)
    }

    /// The first quote, backslash or control character from `at` on.
    #[inline(always)]
    fn special(&self, mut at: usize) -> usize {
        loop {
            let vector =
                u8x16::from_array(*self.bytes[at..].first_chunk().expect("the chunk is padded"));
            let found = specials(vector);
            if found != 0 {
                return at + found.trailing_zeros() as usize;
            }
            at += 16;
        }
    }

    fn escaped_string(&mut self, start: usize) -> Result<Quoted<'a>> {
        loop {
            self.at += match &self.bytes[self.at..self.at + 6] {
                [b'"', ..] => break,
                [
                    b'\\',
                    b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't',
                    ..,
                ] => 2,
                [b'\\', b'u', digits @ ..] if digits.iter().all(u8::is_ascii_hexdigit) => 6,
                [b'\\', ..] => {
                    return Err(invalid("a backslash in a string starts no valid escape"));
                }
                _ => return Err(self.unexpected("the closing quote of a string")),
            };
            self.at = self.special(self.at);
        }
        self.at += 1;
        Ok(Quoted {
            raw: &self.bytes[start..self.at - 1],
            has_escapes: true,
        })
    }

    /// Takes digits, and appends them to a number, which wraps if there are over 19.
    #[inline(always)]
    fn digits(&mut self, mut number: u64) -> Result<(u64, usize)> {
        let start = self.at;
        let mut at = start;
        // Eight at a time, so that no branch depends on how many there are.
        loop {
            let word =
                u64::from_le_bytes(*self.bytes[at..].first_chunk().expect("the chunk is padded"))
                    ^ 0x3030_3030_3030_3030;
            let count = ((word.wrapping_add(0x7676_7676_7676_7676) | word) & 0x8080_8080_8080_8080)
                .trailing_zeros()
                / 8;
            let digits = word.unbounded_shl(64 - 8 * count);
            let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00FF_00FF_00FF_00FF;
            let quads = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_FFFF_0000_FFFF;
            number = number
                .wrapping_mul(SHIFTS[count as usize])
                .wrapping_add(quads.wrapping_mul(10_000 << 32 | 1) >> 32);
            at += count as usize;
            if count < 8 {
                break;
            }
        }
        self.at = at;
        if at == start {
            Err(self.unexpected("a digit"))
        } else {
            Ok((number, at - start))
        }
    }

    /// Takes a number, or a word such as `true`. It need not be one that BSON can hold unless it `is_needed`.
    #[inline(always)]
    pub fn scalar(&mut self, is_needed: bool) -> Result<Value<'static>> {
        let start = self.at;
        let is_negative = self.bytes[start] == b'-';
        let first = self.bytes[start + usize::from(is_negative)];
        if !first.is_ascii_digit() {
            return self.word();
        }
        self.at += usize::from(is_negative);
        let (whole, count) = self.digits(0)?;
        if first == b'0' && count > 1 {
            self.at = start;
            return Err(invalid("a number cannot start with 0"));
        }
        let mut mantissa = whole;
        let mut decimals = 0;
        if self.bytes[self.at] == b'.' {
            self.at += 1;
            (mantissa, decimals) = self.digits(whole)?;
        }
        if self.bytes[self.at] | 0x20 == b'e' {
            self.at += 1 + usize::from(matches!(self.bytes[self.at + 1], b'+' | b'-'));
            self.digits(0)?;
        } else if decimals == 0 && count <= 18 {
            return Ok(Value::integer(if is_negative {
                -(whole as i64)
            } else {
                whole as i64
            }));
        } else if count + decimals < POWERS_OF_TEN.len() {
            // Both are exact as doubles, so their quotient is rounded correctly.
            let magnitude = mantissa as i64 as f64 / POWERS_OF_TEN[decimals];
            return Ok(Value::Double(if is_negative {
                -magnitude
            } else {
                magnitude
            }));
        }
        if is_needed {
            long_number(&self.bytes[start..self.at]).inspect_err(|_| self.at = start)
        } else {
            Ok(Value::Null)
        }
    }

    /// The words of JSON, and those that Python and JavaScript write for doubles that it lacks.
    fn word(&mut self) -> Result<Value<'static>> {
        let (value, length) = match &self.bytes[self.at..] {
            [b't', b'r', b'u', b'e', ..] => (Value::Bool(true), 4),
            [b'f', b'a', b'l', b's', b'e', ..] => (Value::Bool(false), 5),
            [b'n', b'u', b'l', b'l', ..] => (Value::Null, 4),
            [b'N', b'a', b'N', ..] => (Value::Double(f64::NAN), 3),
            rest if rest.starts_with(b"Infinity") => (Value::Double(f64::INFINITY), 8),
            rest if rest.starts_with(b"-Infinity") => (Value::Double(f64::NEG_INFINITY), 9),
            _ => return Err(self.unexpected("a value")),
        };
        self.at += length;
        Ok(value)
    }

    /// Passes a value.
    #[inline(always)]
    pub fn skip(&mut self, depth: usize) -> Result<()> {
        match self.peek() {
            b'"' => self.string().map(drop),
            b'{' | b'[' => self.skip_nested(depth),
            _ => self.scalar(false).map(drop),
        }
    }

    fn skip_nested(&mut self, depth: usize) -> Result<()> {
        let close = self.bytes[self.at] + 2;
        let mut more = self.open(close, depth)?;
        while more {
            if close == b'}' {
                self.name()?;
            }
            match plain_end(self.bytes, self.at).filter(|_| depth + 1 < MAX_DEPTH) {
                Some(end) => self.at = end,
                None => self.skip(depth + 1)?,
            }
            more = self.more(close)?;
        }
        Ok(())
    }

    /// Whether the object that is next starts with a `$` key, and so may be a type wrapper.
    #[inline(always)]
    pub fn is_at_wrapper(&self) -> bool {
        self.bytes[self.at + 1..]
            .trim_ascii_start()
            .starts_with(b"\"$")
    }

    /// Takes an object that starts with a `$` key, and shows the value that it stands for.
    #[inline]
    pub fn wrapper<T>(&mut self, depth: usize, visit: impl FnOnce(Value<'_>) -> T) -> Result<T> {
        let start = self.at;
        self.at += 1;
        let key = self.name()?;
        if self.peek() == b'"'
            && let Some(value) = text::extended::from_text(key.raw, &self.string()?.text()?)
            && self.eat(b'}')
        {
            return Ok(visit(value));
        }
        self.at = start;
        self.skip_nested(depth)?;
        let arena = Arena::new();
        let written = bson::utf8(&self.bytes[start..self.at]).map_err(|_| not_utf_8());
        let value = written.and_then(|written| text::Parser::for_data(written, &arena).value());
        value.map(visit).inspect_err(|_| self.at = start)
    }
}

fn long_number(written: &[u8]) -> Result<Value<'static>> {
    let text = bson::utf8(written)?;
    match (text.parse(), fast_float2::parse::<f64, _>(written)) {
        (Ok(integer), _) => Ok(Value::integer(integer)),
        (_, Ok(double)) if double.is_finite() => Ok(Value::Double(double)),
        _ => Err(invalid(format_args!("{text} is too large for a double"))),
    }
}
