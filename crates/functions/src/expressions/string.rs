//! Joining, measuring, cutting and trimming strings, and their case. As in MongoDB, case is that of ASCII alone.

use aggrow_value::{ArenaString, Code, Result, Rounding, Value, bail, codes, ensure, error};

use super::conversion::coerce_to_string;
use crate::Signature::{self, Any, Exactly};
use crate::{Context, Function, Named, Parameter};

codes! {
    STRING_TOO_LONG = 10334, CONCAT_NEEDS_STRINGS = 16702, BYTE_LENGTH_NEEDS_STRING = 34473,
    CHARACTER_LENGTH_NEEDS_STRING = 34471, BYTE_START_NOT_NUMBER = 16034, BYTE_COUNT_NOT_NUMBER = 16035,
    BYTE_START_NEGATIVE = 50752, START_INSIDE_CHARACTER = 28656, END_INSIDE_CHARACTER = 28657, OUT_OF_RANGE = 31109,
    START_NOT_NUMBER = 34450, START_NOT_INT = 34451, COUNT_NOT_NUMBER = 34452, COUNT_NOT_INT = 34453,
    COUNT_NEGATIVE = 34454, START_NEGATIVE = 34455, TRIM_NEEDS_STRING = 50699, CHARS_NOT_STRING = 50700,
    CHARS_TOO_LONG = 12066800,
}

/// MongoDB's limits, in bytes.
const MAX_STRING: usize = 16 << 20;
pub const MAX_TRIM_CHARS: usize = 4096;

const TRIM: Signature = Signature::Named(Named {
    parameters: &[
        Parameter::required("input", Code(50695)),
        Parameter::optional("chars"),
    ],
    if_not_object: Code(50696),
    if_unknown: Code(50694),
});

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("$concat", Any, concat).stopping_at_null(),
    Function::new("$strLenBytes", Exactly(1), byte_length),
    Function::new("$strLenCP", Exactly(1), character_length),
    Function::new("$substr", Exactly(3), byte_substring),
    Function::new("$substrBytes", Exactly(3), byte_substring),
    Function::new("$substrCP", Exactly(3), character_substring),
    Function::new("$strcasecmp", Exactly(2), compare_without_case),
    Function::new("$toLower", Exactly(1), |cx, args| {
        recased(cx, args[0], str::make_ascii_lowercase)
    }),
    Function::new("$toUpper", Exactly(1), |cx, args| {
        recased(cx, args[0], str::make_ascii_uppercase)
    }),
    Function::new("$trim", TRIM, |cx, args| {
        trim(cx, args, |text, unwanted| text.trim_matches(unwanted))
    }),
    Function::new("$ltrim", TRIM, |cx, args| {
        trim(cx, args, |text, unwanted| text.trim_start_matches(unwanted))
    }),
    Function::new("$rtrim", TRIM, |cx, args| {
        trim(cx, args, |text, unwanted| text.trim_end_matches(unwanted))
    }),
];

pub(super) fn string<'a>(cx: &Context<'_>, value: Value<'a>, code: Code) -> Result<&'a str> {
    value.as_str().ok_or_else(|| {
        error!(
            code,
            "{} needs a string, not {}",
            cx.name,
            value.type_name()
        )
    })
}

/// Checks the length of a string before it is built.
pub(super) fn check_length(cx: &Context<'_>, bytes: usize) -> Result<()> {
    ensure!(
        bytes < MAX_STRING,
        STRING_TOO_LONG,
        "{} would make a string of 16 MB or more",
        cx.name
    );
    Ok(())
}

/// The text after so many characters, or `None` if it has fewer.
#[inline]
pub fn skip_characters(text: &str, count: usize) -> Option<&str> {
    let mut characters = text.chars();
    if count > 0 {
        characters.nth(count - 1)?;
    }
    Some(characters.as_str())
}

fn concat<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let mut len = 0;
    for &part in args {
        if part.is_nullish() {
            return Ok(Value::Null);
        }
        len += string(cx, part, CONCAT_NEEDS_STRINGS)?.len();
    }
    check_length(cx, len)?;
    let mut joined = ArenaString::with_capacity_in(len, cx.arena);
    joined.extend(args.iter().filter_map(Value::as_str));
    Ok(Value::String(joined.into_bump_str()))
}

fn byte_length<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    Ok(Value::integer(
        string(cx, args[0], BYTE_LENGTH_NEEDS_STRING)?.len() as i64,
    ))
}

fn character_length<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    Ok(Value::integer(
        string(cx, args[0], CHARACTER_LENGTH_NEEDS_STRING)?
            .chars()
            .count() as i64,
    ))
}

/// A double is cut to its whole part. A decimal is rounded, and is the least long if it fits none.
fn byte_offset(cx: &Context<'_>, number: Value<'_>) -> Result<i64> {
    match number {
        Value::Decimal(decimal) => Ok(decimal.to_i64(Rounding::HalfEven).unwrap_or(i64::MIN)),
        _ => number
            .as_truncated_i64()
            .ok_or_else(|| error!(OUT_OF_RANGE, "{} cannot count {number} bytes", cx.name)),
    }
}

fn byte_substring<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let name = cx.name;
    let text = coerce_to_string(cx, args[0])?;
    ensure!(
        args[1].is_number(),
        BYTE_START_NOT_NUMBER,
        "{name} needs a number as its start, not {}",
        args[1]
    );
    ensure!(
        args[2].is_number(),
        BYTE_COUNT_NOT_NUMBER,
        "{name} needs a number as its length, not {}",
        args[2]
    );
    let Ok(start) = usize::try_from(byte_offset(cx, args[1])?) else {
        bail!(
            BYTE_START_NEGATIVE,
            "{name} needs a start of 0 or more, not {}",
            args[1]
        );
    };
    let count = usize::try_from(byte_offset(cx, args[2])?).unwrap_or(usize::MAX);
    let start = start.min(text.len());
    let end = start.saturating_add(count).min(text.len());
    ensure!(
        text.is_char_boundary(start),
        START_INSIDE_CHARACTER,
        "{name} starts inside a character, at byte {start}"
    );
    ensure!(
        text.is_char_boundary(end),
        END_INSIDE_CHARACTER,
        "{name} ends inside a character, at byte {end}"
    );
    Ok(Value::String(&text[start..end]))
}

fn character_substring<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let int = |value: Value<'_>, if_not_number, if_not_int| {
        let code = if value.is_number() {
            if_not_int
        } else {
            if_not_number
        };
        value
            .as_exact_i32()
            .ok_or_else(|| error!(code, "$substrCP needs a 32-bit integer, not {value}"))
    };
    let text = coerce_to_string(cx, args[0])?;
    let start = int(args[1], START_NOT_NUMBER, START_NOT_INT)?;
    let count = int(args[2], COUNT_NOT_NUMBER, COUNT_NOT_INT)?;
    ensure!(
        count >= 0,
        COUNT_NEGATIVE,
        "$substrCP needs a length of 0 or more, not {count}"
    );
    ensure!(
        start >= 0,
        START_NEGATIVE,
        "$substrCP needs a start of 0 or more, not {start}"
    );
    let rest = skip_characters(text, start as usize).unwrap_or_default();
    let after = skip_characters(rest, count as usize).unwrap_or_default();
    Ok(Value::String(&rest[..rest.len() - after.len()]))
}

fn compare_without_case<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let upper = |value| {
        coerce_to_string(cx, value).map(|text| text.bytes().map(|byte| byte.to_ascii_uppercase()))
    };
    Ok(Value::Int(upper(args[0])?.cmp(upper(args[1])?) as i32))
}

fn recased<'a>(cx: &Context<'a>, value: Value<'a>, recase: fn(&mut str)) -> Result<Value<'a>> {
    let text = cx.arena.alloc_str(coerce_to_string(cx, value)?);
    recase(text);
    Ok(Value::String(text))
}

/// MongoDB's white space: NUL is, and some of Unicode's is not.
#[inline]
pub fn is_blank(character: char) -> bool {
    matches!(character, '\0' | '\t'..='\r' | ' ' | '\u{a0}' | '\u{1680}' | '\u{2000}'..='\u{200a}')
}

fn trim<'a>(
    cx: &Context<'a>,
    args: &[Value<'a>],
    strip: impl Fn(&'a str, &dyn Fn(char) -> bool) -> &'a str,
) -> Result<Value<'a>> {
    if args[0].is_nullish() {
        return Ok(Value::Null);
    }
    let text = string(cx, args[0], TRIM_NEEDS_STRING)?;
    if !cx.is_given(1) {
        return Ok(Value::String(strip(text, &is_blank)));
    }
    if args[1].is_nullish() {
        return Ok(Value::Null);
    }
    let chars = string(cx, args[1], CHARS_NOT_STRING)?;
    let len = chars.len();
    ensure!(
        len <= MAX_TRIM_CHARS,
        CHARS_TOO_LONG,
        "{} takes up to {MAX_TRIM_CHARS} bytes of chars, not {len}",
        cx.name
    );
    Ok(Value::String(strip(text, &|character| {
        chars.contains(character)
    })))
}
