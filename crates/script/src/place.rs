//! Finds the place in a script from QuickJS's stack trace, and words the errors that newcomers meet most.

use std::sync::Arc;

use aggrow_javascript::JAVASCRIPT_FAILED;
use aggrow_value::{Error, Span, suggestion};

use crate::source::is_word;

/// What mongosh has, and a script here has not.
const OUTSIDE: [&str; 9] = [
    "Intl",
    "fetch",
    "fs",
    "load",
    "module",
    "process",
    "require",
    "setTimeout",
    "structuredClone",
];

/// The text of one input, as the engine knows it.
#[derive(Default)]
pub struct Script {
    pub text: Arc<str>,
    /// Its name in stack traces.
    pub name: String,
    /// How many bytes the engine's first line has before the text's.
    pub indent: usize,
}

impl Script {
    /// The word at which the innermost call in this text stands.
    pub fn place(&self, stack: &str) -> Option<Span> {
        let (_, place) = stack.split_once(&format!("{}:", self.name))?;
        let mut numbers = place.split([':', ')', '\n']).map(str::parse::<usize>);
        let line = numbers.next()?.ok()?;
        let column = numbers.next()?.ok()?;
        let lines = self.text.split_inclusive('\n');
        let line_start: usize = lines.take(line.saturating_sub(1)).map(str::len).sum();
        let indent = if line == 1 { self.indent } else { 0 };
        let start = line_start + column.saturating_sub(1 + indent);
        let start = self
            .text
            .floor_char_boundary(start.min(self.text.trim_end().len()));
        let rest = &self.text[start..];
        let len = rest
            .find(|character| !is_word(character))
            .unwrap_or(rest.len());
        Some(Span { start, len })
    }

    /// The first place of a word, from the line of that span on.
    fn next_place_of(&self, word: &str, from: Option<Span>) -> Option<Span> {
        let before = &self.text[..from?.start];
        let line_start = before.rfind('\n').map_or(0, |end| end + 1);
        let places = self.text[line_start..].match_indices(word);
        let is_variable = |&start: &usize| {
            let before = &self.text[..start];
            let after = &self.text[start + word.len()..];
            let is_inside = before.ends_with(is_word) || after.starts_with(is_word);
            let is_field =
                before.ends_with(['.', '"', '\'']) || after.trim_start().starts_with(':');
            !is_inside && !is_field
        };
        let start = places.map(|(at, _)| line_start + at).find(is_variable)?;
        Some(Span {
            start,
            len: word.len(),
        })
    }

    /// Whether [`Script::explained`] needs the names of the methods that there are.
    pub fn is_about_a_call(error: &Error) -> bool {
        error.message() == "TypeError: not a function"
    }

    /// QuickJS tells the line of a call, but not its method. It is the nearest there that nothing defines.
    fn unknown_method(&self, near: Span, methods: &[String]) -> Option<Span> {
        let line_start = self.text[..near.start].rfind('\n').map_or(0, |end| end + 1);
        let line = self.text[line_start..].lines().next()?;
        let is_defined = |name: &str| {
            let mut places = self.text.match_indices(name);
            methods.iter().any(|method| method == name)
                || places.any(|(at, _)| {
                    !self.text[..at].ends_with('.')
                        && self.text[at + name.len()..].starts_with([':', '(', ' '])
                })
        };
        let unknown = |(dot, _): (usize, &str)| {
            let (name, _) = line[dot + 1..].split_once('(')?;
            let is_unknown = !name.is_empty() && name.chars().all(is_word) && !is_defined(name);
            is_unknown.then_some(Span {
                start: line_start + dot + 1,
                len: name.len(),
            })
        };
        line.match_indices('.')
            .filter_map(unknown)
            .min_by_key(|span| span.start.abs_diff(near.start))
    }

    fn advice_on_undefined(&self, name: &str, place: Option<Span>) -> String {
        let (before, rest) = self.text.split_at(place.map_or(0, |place| place.start));
        let before = before.rsplit('\n').next().unwrap_or_default();
        let hyphenated = before
            .rsplit_once("db.")
            .map(|(_, start)| start)
            .filter(|start| start.ends_with('-') && !start.contains('('));
        match hyphenated {
            Some(start) => {
                format!("a name with a hyphen needs db.getCollection(\"{start}{name}\")")
            }
            None if before.is_empty() && rest.starts_with(&format!("{name}>")) => {
                "leave out the prompt".to_owned()
            }
            None if OUTSIDE.contains(&name) => {
                "of Node.js, a script has only the language itself".to_owned()
            }
            None if name.starts_with('$') => format!("a path needs quotes: \"{name}\""),
            None => format!(
                "give it a value with --set {name}=VALUE, or if it is a string, quotes: \"{name}\""
            ),
        }
    }

    /// The error with its place, and with advice where there is some.
    pub fn explained(&self, error: Error, stack: &str, methods: &[String]) -> Error {
        let place = self.place(stack);
        let message = error.message();
        let undefined = message
            .strip_prefix("ReferenceError: ")
            .and_then(|rest| rest.strip_suffix(" is not defined"));
        if let Some(name) = undefined {
            let place = self.next_place_of(name, place).or(place);
            let advice = self.advice_on_undefined(name, place);
            return Error::new(JAVASCRIPT_FAILED, format!("{message}; {advice}")).at(place);
        }
        let call = place.filter(|_| Script::is_about_a_call(&error));
        let Some(method) = call.and_then(|near| self.unknown_method(near, methods)) else {
            return error.at(place);
        };
        let name = &self.text[method.start..method.start + method.len];
        let hint = match name {
            // The drivers' name for it.
            "collection" => "; mongosh has getCollection".to_owned(),
            _ => suggestion(name, methods.iter().map(String::as_str)),
        };
        Error::new(
            JAVASCRIPT_FAILED,
            format!("TypeError: {name} is not a function{hint}"),
        )
        .at(Some(method))
    }
}
