//! The functions that make typed values in mongosh and in the older shell.

use std::ops::Range;

use super::extended::{binary, object_id, regex, timestamp};
use super::{parse_hex, parse_uuid};
use crate::Value::{Array, Double, Int, Long, Object, String as Text};
use crate::{Arena, Code, Decimal, Result, Value, bail, calendar, clock, error, suggestion};

type Constructor = for<'a> fn(&[Value<'a>], &'a Arena) -> Option<Value<'a>>;

const CONSTRUCTORS: &[(&[&str], Constructor)] = &[
    (&["ObjectId", "ObjectID"], |arguments, _| match arguments {
        [Text(text)] => object_id(text).map(Value::ObjectId),
        _ => None,
    }),
    (&["ISODate", "Date"], |arguments, _| match arguments {
        [] => Some(Value::Date(clock::now())),
        [Text(text)] => calendar::parse_iso(text.as_bytes()).map(Value::Date),
        [millis] => millis.as_exact_i64().map(Value::Date),
        _ => None,
    }),
    (&["NumberInt", "Int32"], |arguments, _| {
        integer(arguments)?.try_into().ok().map(Int)
    }),
    (&["NumberLong", "Long"], |arguments, _| {
        integer(arguments).map(Long)
    }),
    (&["Double"], |arguments, _| match arguments {
        [Text(text)] => text.parse().ok().map(Double),
        [number] => number.as_f64().map(Double),
        _ => None,
    }),
    (
        &["NumberDecimal", "Decimal128"],
        |arguments, _| match arguments {
            [Text(text)] => Decimal::parse_exact(text).map(Value::Decimal),
            [Double(number)] => Decimal::parse_exact(&number.to_string()).map(Value::Decimal),
            [number] => number.as_decimal().map(Value::Decimal),
            _ => None,
        },
    ),
    (&["Timestamp"], |arguments, _| match *arguments {
        [parts @ Object(_)] => timestamp(parts.get("t"), parts.get("i")),
        [seconds, ordinal] => timestamp(seconds, ordinal),
        _ => None,
    }),
    (
        &["BinData", "Binary.createFromBase64"],
        |arguments, arena| match *arguments {
            [Int(subtype), Text(text)] | [Text(text), Int(subtype)] => {
                binary(subtype.try_into().ok()?, text, arena)
            }
            [Text(text)] => binary(0, text, arena),
            _ => None,
        },
    ),
    (
        &["HexData", "Binary.createFromHexString"],
        |arguments, arena| match *arguments {
            [Int(subtype), Text(text)] | [Text(text), Int(subtype)] => {
                hexadecimal(subtype.try_into().ok()?, text, arena)
            }
            [Text(text)] => hexadecimal(0, text, arena),
            _ => None,
        },
    ),
    (&["MD5"], |arguments, arena| {
        hexadecimal(5, arguments.first()?.as_str()?, arena)
    }),
    (&["UUID"], |arguments, arena| {
        Some(Value::Binary(4, arena.alloc(uuid(arguments)?)))
    }),
    // Robo 3T's spellings of subtype 3, whose bytes each of the old drivers put in an order of its own.
    (&["LUUID", "PYUUID"], |arguments, arena| {
        legacy_uuid(arguments, &[], arena)
    }),
    (&["JUUID"], |arguments, arena| {
        legacy_uuid(arguments, &[0..8, 8..16], arena)
    }),
    (&["NUUID", "CSUUID"], |arguments, arena| {
        legacy_uuid(arguments, &[0..4, 4..6, 6..8], arena)
    }),
    (
        &["RegExp", "BSONRegExp"],
        |arguments, arena| match arguments {
            [Text(pattern)] => regex(pattern, "", arena),
            [Text(pattern), Text(flags)] => regex(pattern, flags, arena),
            _ => None,
        },
    ),
    (&["Code"], |arguments, arena| match *arguments {
        [Text(code)] => Some(Value::Code(code)),
        [Text(code), Object(scope)] => Some(Value::CodeWithScope(arena.alloc((code, scope)))),
        _ => None,
    }),
    (&["BSONSymbol"], |arguments, _| {
        arguments.first()?.as_str().map(Value::Symbol)
    }),
    (&["DBPointer"], |arguments, arena| match *arguments {
        [Text(name), Value::ObjectId(id)] => Some(Value::DbPointer(arena.alloc((name, id)))),
        _ => None,
    }),
    (&["DBRef"], |arguments, arena| {
        let fields = ["$ref", "$id", "$db"]
            .into_iter()
            .zip(arguments.iter().copied());
        matches!(arguments, [Text(_), _] | [Text(_), _, Text(_)])
            .then(|| Value::object(arena, fields))
    }),
    (&["MinKey"], |arguments, _| {
        arguments.is_empty().then_some(Value::MinKey)
    }),
    (&["MaxKey"], |arguments, _| {
        arguments.is_empty().then_some(Value::MaxKey)
    }),
];

fn integer(arguments: &[Value<'_>]) -> Option<i64> {
    match arguments {
        [Text(text)] => text.parse().ok(),
        [number] => number.as_exact_i64(),
        _ => None,
    }
}

/// With or without dashes, and perhaps in the braces of .NET.
fn uuid(arguments: &[Value<'_>]) -> Option<[u8; 16]> {
    let [Text(text)] = arguments else {
        return None;
    };
    let in_braces = text
        .strip_prefix('{')
        .and_then(|rest| rest.strip_suffix('}'));
    let digits = in_braces.unwrap_or(text);
    let mut bytes = [0; 16];
    parse_hex(digits, &mut bytes)
        .map(|()| bytes)
        .or_else(|| parse_uuid(digits))
}

fn legacy_uuid<'a>(
    arguments: &[Value<'_>],
    reversed: &[Range<usize>],
    arena: &'a Arena,
) -> Option<Value<'a>> {
    let bytes = arena.alloc(uuid(arguments)?);
    for range in reversed {
        bytes[range.clone()].reverse();
    }
    Some(Value::Binary(3, bytes))
}

fn hexadecimal<'a>(subtype: u8, text: &str, arena: &'a Arena) -> Option<Value<'a>> {
    let bytes = arena.alloc_slice_fill_copy(text.len() / 2, 0);
    parse_hex(text, bytes).map(|()| Value::Binary(subtype, bytes))
}

pub(super) fn construct<'a>(
    name: &str,
    arguments: &'a [Value<'a>],
    arena: &'a Arena,
) -> Result<Value<'a>> {
    let Some((_, constructor)) = CONSTRUCTORS.iter().find(|(names, _)| names.contains(&name))
    else {
        let hint = suggestion(
            name,
            CONSTRUCTORS
                .iter()
                .flat_map(|(names, _)| names.iter().copied()),
        );
        bail!(Code::FAILED_TO_PARSE, "{name}() is not a BSON type{hint}");
    };
    constructor(arguments, arena).ok_or_else(|| {
        error!(
            Code::FAILED_TO_PARSE,
            "{name}() cannot take the arguments {}",
            Array(arguments)
        )
    })
}
