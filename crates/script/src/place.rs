//! Finds the place in a script from QuickJS's stack trace, and words the errors that newcomers meet most.

use std::sync::Arc;

use aggrow_javascript::JAVASCRIPT_FAILED;
use aggrow_value::{Error, Span};

use crate::source::is_word;

/// What mongosh has, and a script here has not.
const OUTSIDE: [&str; 9] = [
    "Buffer",
    "Intl",
    "fetch",
    "fs",
    "load",
    "module",
    "process",
    "require",
    "setTimeout",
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

    /// The error with its place, and with advice where there is some.
    pub fn explained(&self, error: Error, stack: &str) -> Error {
        let place = self.place(stack);
        let message = error.message();
        let undefined = message
            .strip_prefix("ReferenceError: ")
            .and_then(|rest| rest.strip_suffix(" is not defined"));
        if let Some(name) = undefined {
            let advice = match name {
                _ if OUTSIDE.contains(&name) => {
                    "a script has the language itself and the database, and no more".to_owned()
                }
                _ if name.starts_with('$') => format!("a path needs quotes: \"{name}\""),
                _ => format!(
                    "give it a value with --set {name}=VALUE, or if it is a string, quotes: \"{name}\""
                ),
            };
            let place = self.next_place_of(name, place).or(place);
            return Error::new(JAVASCRIPT_FAILED, format!("{message}; {advice}")).at(place);
        }
        match place {
            Some(Span { start, len }) if message == "TypeError: not a function" && len > 0 => {
                let name = &self.text[start..start + len];
                Error::new(
                    JAVASCRIPT_FAILED,
                    format!("TypeError: {name} is not a function"),
                )
                .at(place)
            }
            _ => error.at(place),
        }
    }
}
