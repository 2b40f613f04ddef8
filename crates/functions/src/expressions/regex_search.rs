//! `$regexMatch`, `$regexFind` and `$regexFindAll`.

use aggrow_value::{ArenaVec, Code, Result, Value, bail, codes, ensure};

use super::string::string;
use crate::regex::{ConstantPattern, Searcher};
use crate::{Context, Function, Named, Parameter, Preparation, Regex, Signature};

codes! {
    INPUT_NOT_STRING = 51104, BAD_REGEX = 51105, OPTIONS_NOT_STRING = 51106, FLAGS_TWICE = 51107,
    NUL_IN_PATTERN = 51109, NUL_IN_OPTIONS = 51110, RESULT_TOO_LARGE = 51151,
}

/// The matches and groups that one call may return. Their number is the product of two lengths.
const MAX_RESULTS: usize = 1 << 24;

const SEARCH: Signature = Signature::Named(Named {
    parameters: &[
        Parameter::required("input", Code(31022)),
        Parameter::required("regex", Code(31023)),
        Parameter::optional("options"),
    ],
    if_not_object: Code(51103),
    if_unknown: Code(31024),
});

/// The pattern is compiled if the options are constant too.
const PATTERN: Preparation = Preparation {
    argument: 1,
    form: "regex",
    prepare: |cx, regex, constants| {
        let (pattern, flags) = pattern(cx, regex, constants[2]?).ok()??;
        ConstantPattern::prepare(pattern, flags)
    },
};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("$regexMatch", SEARCH, is_match)
        .preparing(&[PATTERN])
        .checked(check_pattern),
    Function::new("$regexFind", SEARCH, find_first)
        .preparing(&[PATTERN])
        .checked(check_pattern),
    Function::new("$regexFindAll", SEARCH, find_all)
        .preparing(&[PATTERN])
        .checked(check_pattern),
];

/// The pattern of a call, if it is a valid constant.
pub fn constant_regex<'a>(cx: &Context<'a>) -> Option<&'a Regex> {
    Some(&cx.prepared::<ConstantPattern>(PATTERN.argument)?.regex)
}

pub(super) fn check_result_size(cx: &Context<'_>, results: usize) -> Result<()> {
    ensure!(
        results <= MAX_RESULTS,
        RESULT_TOO_LARGE,
        "{} finds over {MAX_RESULTS} matches and groups",
        cx.name
    );
    Ok(())
}

/// The pattern and its flags; `None` if the pattern is nullish.
fn pattern<'a>(
    cx: &Context<'_>,
    regex: Value<'a>,
    options: Value<'a>,
) -> Result<Option<(&'a str, &'a str)>> {
    let name = cx.name;
    let (pattern, own_flags) = match regex {
        Value::String(pattern) => (Some(pattern), ""),
        Value::Regex(&(pattern, flags)) => (Some(pattern), flags),
        _ if regex.is_nullish() => (None, ""),
        _ => bail!(
            BAD_REGEX,
            "{name} needs a string or a regular expression as regex, not {regex}"
        ),
    };
    let flags = if options.is_nullish() {
        own_flags
    } else {
        string(cx, options, OPTIONS_NOT_STRING)?
    };
    ensure!(
        options.is_nullish() || own_flags.is_empty(),
        FLAGS_TWICE,
        "{name} has flags in both regex and options"
    );
    ensure!(
        !pattern.unwrap_or_default().contains('\0'),
        NUL_IN_PATTERN,
        "the pattern of {name} holds a NUL"
    );
    ensure!(
        !flags.contains('\0'),
        NUL_IN_OPTIONS,
        "the options of {name} hold a NUL"
    );
    Ok(pattern.map(|pattern| (pattern, flags)))
}

fn check_pattern<'a>(cx: &Context<'a>, args: &[Option<Value<'a>>]) -> Result<()> {
    let (Some(regex), Some(options)) = (args[1], args[2]) else {
        return Ok(());
    };
    search(cx, &[Value::Null, regex, options], |_, _| Ok(())).map(drop)
}

/// Runs a search, unless the input or the pattern is nullish.
fn search<'a, T>(
    cx: &Context<'a>,
    args: &[Value<'a>],
    run: impl FnOnce(&mut Searcher, &'a str) -> Result<T>,
) -> Result<Option<T>> {
    let text = || {
        (!args[0].is_nullish())
            .then(|| string(cx, args[0], INPUT_NOT_STRING))
            .transpose()
    };
    let search = |searcher: &mut Searcher| text()?.map(|text| run(searcher, text)).transpose();
    if let Some(constant) = cx.prepared::<ConstantPattern>(1) {
        return constant.with(search);
    }
    match pattern(cx, args[1], args[2])? {
        Some((pattern, flags)) => Searcher::with(pattern, flags, search),
        None => text().map(|_| None),
    }
}

fn is_match<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    Ok(Value::Bool(
        search(cx, args, |searcher, text| searcher.is_match(text))?.unwrap_or(false),
    ))
}

fn find_first<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    Ok(matches(cx, args, 1)?
        .first()
        .copied()
        .unwrap_or(Value::Null))
}

fn find_all<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    matches(cx, args, usize::MAX).map(Value::Array)
}

/// No search but the first starts at the end of the text.
fn matches<'a>(cx: &Context<'a>, args: &[Value<'a>], most: usize) -> Result<&'a [Value<'a>]> {
    let mut matches = ArenaVec::new_in(cx.arena);
    search(cx, args, |searcher, text| {
        let mut from = 0;
        let mut counted_bytes = 0;
        let mut characters = 0;
        let mut results = 0;
        while let Some(found) = searcher.find(text, from)? {
            characters += text[counted_bytes..found.start].chars().count();
            counted_bytes = found.start;
            from = Searcher::after(text, &found);
            let groups = searcher
                .groups(text)
                .map(|group| group.map_or(Value::Null, Value::String));
            let captures = ArenaVec::from_iter_in(groups, cx.arena).into_bump_slice();
            results += 1 + captures.len();
            check_result_size(cx, results)?;
            matches.push(Value::Object(cx.arena.alloc([
                ("match", Value::String(&text[found])),
                ("idx", Value::integer(characters as i64)),
                ("captures", Value::Array(captures)),
            ])));
            if matches.len() == most || from >= text.len() {
                break;
            }
        }
        Ok(())
    })?;
    Ok(matches.into_bump_slice())
}
