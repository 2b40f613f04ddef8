//! Finding one string in another, to give its place, to split there or to replace it.

use std::ops::Range;

use aggrow_value::{ArenaString, ArenaVec, Code, Error, Result, Value, bail, codes, ensure, error};

use super::regex_search::check_result_size;
use super::string::{check_length, skip_characters, string};
use crate::Signature::{self, Between, Exactly};
use crate::regex::{ConstantPattern, Searcher};
use crate::{Context, Function, Named, Parameter, Preparation};

codes! {
    WRONG_ARGUMENT_COUNT = 28667, SPLIT_NEEDS_STRING = 40085, BAD_SEPARATOR = 40086, EMPTY_SEPARATOR = 40087,
    BYTES_NEED_STRING = 40091, BYTES_NEED_SUBSTRING = 40092, CHARACTERS_NEED_STRING = 40093,
    CHARACTERS_NEED_SUBSTRING = 40094, INDEX_NOT_INT = 40096, INDEX_NEGATIVE = 40097,
    REPLACEMENT_NOT_STRING = 10503902, BAD_FIND = 10503903, INPUT_NOT_STRING = 10503904,
}

const REPLACE: Signature = Signature::Named(Named {
    parameters: &[
        Parameter::required("input", Code(51749)),
        Parameter::required("find", Code(51748)),
        Parameter::required("replacement", Code(51747)),
    ],
    if_not_object: Code(51751),
    if_unknown: Code(51750),
});

/// What `$split` and the replacements look for. A string is no pattern to them.
const PATTERN: Preparation = Preparation {
    argument: 1,
    form: "regex",
    prepare: |_, sought, _| match sought {
        Value::Regex((pattern, flags)) => ConstantPattern::prepare(pattern, flags),
        _ => None,
    },
};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new(
        "$indexOfBytes",
        Between(2, 4, WRONG_ARGUMENT_COUNT),
        byte_index,
    ),
    Function::new(
        "$indexOfCP",
        Between(2, 4, WRONG_ARGUMENT_COUNT),
        character_index,
    ),
    Function::new("$split", Exactly(2), split).preparing(&[PATTERN]),
    Function::new("$replaceOne", REPLACE, |cx, args| replace(cx, args, 1)).preparing(&[PATTERN]),
    Function::new("$replaceAll", REPLACE, |cx, args| {
        replace(cx, args, usize::MAX)
    })
    .preparing(&[PATTERN]),
];

fn with_searcher<T>(
    cx: &Context<'_>,
    pattern: &str,
    flags: &str,
    search: impl FnOnce(&mut Searcher) -> Result<T>,
) -> Result<T> {
    match cx.prepared::<ConstantPattern>(PATTERN.argument) {
        Some(constant) => constant.with(search),
        None => Searcher::with(pattern, flags, search),
    }
}

/// The optional start and end of a search.
fn bounds(cx: &Context<'_>, args: &[Value<'_>]) -> Result<Range<usize>> {
    let bound = |argument: usize, default| {
        let Some(value) = args.get(argument) else {
            return Ok(default);
        };
        let int = value.as_exact_i32();
        let int = int.ok_or_else(|| {
            error!(
                INDEX_NOT_INT,
                "{} needs a 32-bit integer, not {value}", cx.name
            )
        })?;
        usize::try_from(int).map_err(|_| {
            error!(
                INDEX_NEGATIVE,
                "{} needs an index of 0 or more, not {int}", cx.name
            )
        })
    };
    Ok(bound(2, 0)?..bound(3, usize::MAX)?)
}

fn index_or_minus_one(index: Option<usize>) -> Value<'static> {
    Value::integer(index.map_or(-1, |index| index as i64))
}

/// The whole of the substring must lie within the bounds.
fn byte_index<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    if args[0].is_nullish() {
        return Ok(Value::Null);
    }
    let text = string(cx, args[0], BYTES_NEED_STRING)?;
    let wanted = string(cx, args[1], BYTES_NEED_SUBSTRING)?;
    let Range { start, end } = bounds(cx, args)?;
    let within = text.as_bytes().get(start..end.min(text.len()));
    let offset = within.and_then(|within| memchr::memmem::find(within, wanted.as_bytes()));
    Ok(index_or_minus_one(offset.map(|offset| start + offset)))
}

/// Only the first character of the substring must lie within the bounds.
fn character_index<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    if args[0].is_nullish() {
        return Ok(Value::Null);
    }
    let text = string(cx, args[0], CHARACTERS_NEED_STRING)?;
    let wanted = string(cx, args[1], CHARACTERS_NEED_SUBSTRING)?;
    let Range { start, end } = bounds(cx, args)?;
    if text.is_empty() && wanted.is_empty() && start == 0 {
        return Ok(Value::Int(0));
    }
    let rest = skip_characters(text, start).filter(|rest| !rest.is_empty());
    let index = rest.and_then(|rest| Some(start + rest[..rest.find(wanted)?].chars().count()));
    Ok(index_or_minus_one(index.filter(|&index| index < end)))
}

/// The groups of a regular expression come between the parts.
fn split<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    if args[0].is_nullish() || args[1].is_nullish() {
        return Ok(Value::Null);
    }
    let text = string(cx, args[0], SPLIT_NEEDS_STRING)?;
    match args[1] {
        Value::String("") => bail!(
            EMPTY_SEPARATOR,
            "$split needs a separator that is not empty"
        ),
        Value::String(separator) => Ok(Value::array(
            cx.arena,
            text.split(separator).map(Value::String),
        )),
        Value::Regex((pattern, flags)) => with_searcher(cx, pattern, flags, |searcher| {
            let mut parts = ArenaVec::new_in(cx.arena);
            let mut taken = 0;
            let mut from = 0;
            while let Some(found) = searcher.find(text, from)? {
                parts.push(Value::String(&text[taken..found.start]));
                parts.extend(
                    searcher
                        .groups(text)
                        .map(|group| Value::String(group.unwrap_or_default())),
                );
                check_result_size(cx, parts.len())?;
                taken = found.end;
                from = Searcher::after(text, &found);
            }
            parts.push(Value::String(&text[taken..]));
            Ok(Value::Array(parts.into_bump_slice()))
        }),
        other => bail!(
            BAD_SEPARATOR,
            "$split needs a string or a regular expression as separator, not {other}"
        ),
    }
}

fn replace<'a>(cx: &Context<'a>, args: &[Value<'a>], most: usize) -> Result<Value<'a>> {
    let optional = |value: Value<'a>, code| {
        (!value.is_nullish())
            .then(|| string(cx, value, code))
            .transpose()
    };
    let text = optional(args[0], INPUT_NOT_STRING)?;
    let find = args[1];
    let is_searchable = find.is_nullish() || matches!(find, Value::String(_) | Value::Regex(_));
    ensure!(
        is_searchable,
        BAD_FIND,
        "{} needs a string or a regular expression to find, not {find}",
        cx.name
    );
    let (Some(text), Some(replacement)) = (text, optional(args[2], REPLACEMENT_NOT_STRING)?) else {
        return Ok(Value::Null);
    };
    let mut replaced = ArenaString::new_in(cx.arena);
    let mut taken = 0;
    let mut replace_at = |found: Range<usize>| {
        replaced.extend([&text[taken..found.start], replacement]);
        taken = found.end;
        check_length(cx, replaced.len())
    };
    match find {
        // MongoDB puts the replacement between the bytes of a character, which leaves invalid UTF-8.
        Value::String("") if most > 1 && !text.is_ascii() && !replacement.is_empty() => {
            return Err(Error::unsupported(
                "$replaceAll of the empty string in text that is not ASCII",
            ));
        }
        Value::String(find) => text
            .match_indices(find)
            .take(most)
            .try_for_each(|(start, _)| replace_at(start..start + find.len()))?,
        Value::Regex((pattern, flags)) => with_searcher(cx, pattern, flags, |searcher| {
            let mut from = 0;
            for _ in 0..most {
                let Some(found) = searcher.find(text, from)? else {
                    break;
                };
                from = Searcher::after(text, &found);
                replace_at(found)?;
            }
            Ok(())
        })?,
        _ => return Ok(Value::Null),
    }
    check_length(cx, replaced.len() + text.len() - taken)?;
    replaced.push_str(&text[taken..]);
    Ok(Value::String(replaced.into_bump_str()))
}
