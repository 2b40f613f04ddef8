//! Reading BSON. No input, however damaged, makes these functions panic or read out of bounds.

use crate::{
    Arena, ArenaVec, Code, Decimal, Error, Field, MAX_DEPTH, Result, Type, Value, ensure, error,
};

#[cold]
fn invalid(cause: &str) -> Error {
    error!(Code::INVALID_BSON, "invalid BSON: {cause}")
}

#[cold]
pub fn overrun() -> Error {
    invalid("a field runs past the end of its document")
}

/// A field of a document, not yet decoded. Its payload has the length that its type demands.
#[derive(Clone, Copy)]
pub struct Element<'a> {
    pub kind: Type,
    pub name: &'a [u8],
    pub payload: &'a [u8],
}

/// The fields of a document or the items of an array. It trusts a length that is in bounds, and looks no deeper.
pub struct Elements<'a> {
    rest: &'a [u8],
}

impl<'a> Elements<'a> {
    /// Those that fill some bytes.
    pub fn within(rest: &'a [u8]) -> Elements<'a> {
        Elements { rest }
    }

    #[inline]
    pub fn of(document: &'a [u8]) -> Result<Elements<'a>> {
        match document {
            [_, _, _, _, rest @ .., 0] if length(document) == Some(document.len()) => {
                Ok(Elements { rest })
            }
            _ => Err(invalid("a document does not end where its length says")),
        }
    }
}

#[inline]
fn length(bytes: &[u8]) -> Option<usize> {
    i32::from_le_bytes(*bytes.first_chunk()?).try_into().ok()
}

/// The position of the first zero. Names are short, so one word-sized test beats a call to `memchr`.
#[inline]
fn terminator(bytes: &[u8]) -> Option<usize> {
    let mut at = 0;
    while let Some(&word) = bytes[at..].first_chunk() {
        let word = u64::from_le_bytes(word);
        let zeros = word.wrapping_sub(0x0101_0101_0101_0101) & !word & 0x8080_8080_8080_8080;
        if zeros != 0 {
            return Some(at + zeros.trailing_zeros() as usize / 8);
        }
        at += 8;
    }
    Some(at + bytes[at..].iter().position(|&byte| byte == 0)?)
}

/// The length of the payload that the bytes start with. It may lie past their end.
#[inline(always)]
pub fn payload_length(kind: Type, bytes: &[u8]) -> Option<usize> {
    Some(match kind {
        Type::Int => 4,
        Type::Double | Type::Date | Type::Long | Type::Timestamp => 8,
        Type::String | Type::Code | Type::Symbol => length(bytes)? + 4,
        Type::Object | Type::Array | Type::CodeWithScope => length(bytes)?,
        Type::ObjectId => 12,
        Type::Bool => 1,
        Type::Null | Type::Undefined | Type::MinKey | Type::MaxKey => 0,
        Type::Decimal => 16,
        Type::Binary => length(bytes)? + 5,
        Type::DbPointer => length(bytes)? + 16,
        Type::Regex => {
            let flags = terminator(bytes)? + 1;
            flags + terminator(&bytes[flags..])? + 1
        }
        Type::Missing => return None,
    })
}

impl<'a> Iterator for Elements<'a> {
    type Item = Result<Element<'a>>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let (&byte, rest) = std::mem::take(&mut self.rest).split_first()?;
        let Some(kind) = Type::from_byte(byte) else {
            return Some(Err(invalid("a field has an unknown type")));
        };
        if let Some(end) = terminator(rest)
            && let (name, [_, rest @ ..]) = rest.split_at(end)
            && let Some((payload, rest)) =
                payload_length(kind, rest).and_then(|len| rest.split_at_checked(len))
        {
            self.rest = rest;
            return Some(Ok(Element {
                kind,
                name,
                payload,
            }));
        }
        Some(Err(overrun()))
    }
}

#[inline]
pub fn utf8(bytes: &[u8]) -> Result<&str> {
    if bytes.is_ascii() {
        // SAFETY: ASCII is UTF-8. This inlined test spares most short strings a call to the validator.
        return Ok(unsafe { std::str::from_utf8_unchecked(bytes) });
    }
    simdutf8::basic::from_utf8(bytes).map_err(|_| invalid("text is not UTF-8"))
}

/// The payload of a string.
#[inline]
pub fn text(payload: &[u8]) -> Result<&str> {
    match payload {
        [_, _, _, _, bytes @ .., 0] => utf8(bytes),
        _ => Err(invalid("a string does not end where its length says")),
    }
}

#[inline]
fn fixed<const N: usize>(payload: &[u8]) -> Result<[u8; N]> {
    payload
        .try_into()
        .map_err(|_| invalid("a value has the wrong size"))
}

/// Decodes a document that has passed [`check`], which is what bounds the recursion.
pub fn decode_document<'a>(document: &'a [u8], arena: &'a Arena) -> Result<&'a [Field<'a>]> {
    let mut fields = ArenaVec::with_capacity_in((document.len() / 8).min(16), arena);
    for element in Elements::of(document)? {
        let Element {
            kind,
            name,
            payload,
        } = element?;
        fields.push((utf8(name)?, decode(kind, payload, arena)?));
    }
    Ok(fields.into_bump_slice())
}

fn damaged() -> Error {
    invalid("the parts of a value do not add up to its length")
}

fn code_and_scope(payload: &[u8]) -> Result<(&str, &[u8])> {
    let inner = payload.get(4..).ok_or_else(damaged)?;
    let (code, scope) = length(inner)
        .and_then(|len| inner.split_at_checked(len + 4))
        .ok_or_else(damaged)?;
    Ok((text(code)?, scope))
}

/// Decodes a payload that has passed [`check`].
pub fn decode<'a>(kind: Type, payload: &'a [u8], arena: &'a Arena) -> Result<Value<'a>> {
    Ok(match kind {
        Type::Missing => Value::Missing,
        Type::MinKey => Value::MinKey,
        Type::Undefined => Value::Undefined,
        Type::Null => Value::Null,
        Type::MaxKey => Value::MaxKey,
        Type::Int => Value::Int(i32::from_le_bytes(fixed(payload)?)),
        Type::Long => Value::Long(i64::from_le_bytes(fixed(payload)?)),
        Type::Double => Value::Double(f64::from_le_bytes(fixed(payload)?)),
        Type::Decimal => Value::Decimal(Decimal::from_bytes(fixed(payload)?)),
        Type::Date => Value::Date(i64::from_le_bytes(fixed(payload)?)),
        Type::Timestamp => Value::Timestamp(u64::from_le_bytes(fixed(payload)?)),
        Type::ObjectId => Value::ObjectId(fixed(payload)?),
        Type::String => Value::String(text(payload)?),
        Type::Symbol => Value::Symbol(text(payload)?),
        Type::Code => Value::Code(text(payload)?),
        Type::Bool => match payload {
            [byte @ (0 | 1)] => Value::Bool(*byte == 1),
            _ => return Err(invalid("a boolean is neither 0 nor 1")),
        },
        Type::Object => Value::Object(decode_document(payload, arena)?),
        Type::Array => {
            let mut items = ArenaVec::with_capacity_in((payload.len() / 8).min(16), arena);
            for element in Elements::of(payload)? {
                let element = element?;
                items.push(decode(element.kind, element.payload, arena)?);
            }
            Value::Array(items.into_bump_slice())
        }
        // The old binary subtype repeats its length inside.
        Type::Binary => match payload {
            [_, _, _, _, 2, rest @ ..] if length(rest).is_some_and(|len| len + 4 == rest.len()) => {
                Value::Binary(2, &rest[4..])
            }
            [_, _, _, _, subtype @ (..2 | 3..), bytes @ ..] => Value::Binary(*subtype, bytes),
            _ => return Err(damaged()),
        },
        Type::Regex => {
            let (pattern, flags) = utf8(payload)?.split_once('\0').ok_or_else(damaged)?;
            Value::Regex(arena.alloc((pattern, flags.trim_end_matches('\0'))))
        }
        Type::DbPointer => {
            let (name, id) = payload.split_last_chunk().ok_or_else(damaged)?;
            Value::DbPointer(arena.alloc((text(name)?, *id)))
        }
        Type::CodeWithScope => {
            let (code, scope) = code_and_scope(payload)?;
            Value::CodeWithScope(arena.alloc((code, decode_document(scope, arena)?)))
        }
    })
}

/// Checks a payload that lies `depth` levels down, and all that is in it, so that decoding it cannot fail.
#[inline]
pub fn check(kind: Type, payload: &[u8], depth: usize) -> Result<()> {
    match kind {
        Type::Int | Type::Long | Type::Double | Type::Date | Type::ObjectId | Type::Null => Ok(()),
        Type::String => text(payload).map(drop),
        Type::Object | Type::Array => check_document(payload, depth),
        Type::CodeWithScope => check_document(code_and_scope(payload)?.1, depth),
        _ => decode(kind, payload, &Arena::new()).map(drop),
    }
}

#[inline]
pub fn check_depth(depth: usize) -> Result<()> {
    ensure!(
        depth < MAX_DEPTH,
        Code::OVERFLOW,
        "a document nests more than {MAX_DEPTH} levels deep"
    );
    Ok(())
}

fn check_document(document: &[u8], depth: usize) -> Result<()> {
    check_depth(depth)?;
    for element in Elements::of(document)? {
        let Element {
            kind,
            name,
            payload,
        } = element?;
        utf8(name)?;
        check(kind, payload, depth + 1)?;
    }
    Ok(())
}

/// The type and the payload of a value that is stored as those two, if the payload has that type's length.
pub fn split_typed(bytes: &[u8]) -> Option<(Type, &[u8])> {
    let (&kind, payload) = bytes.split_first()?;
    let document = [
        &(payload.len() as u32 + 7).to_le_bytes()[..],
        &[kind, 0],
        payload,
        &[0],
    ]
    .concat();
    let element = Elements::of(&document).ok()?.next()?.ok()?;
    (element.payload.len() == payload.len()).then_some((element.kind, payload))
}

/// The documents that lie one after another in bytes that aggrow wrote.
pub fn documents(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let len = u32::from_le_bytes(*bytes.first_chunk()?);
        bytes.split_off(..len as usize)
    })
}
