//! A script computes its commands, so a place in a command is no place in the script. But the name or the string that is at
//! fault is usually written there, and only once.

use std::sync::Arc;

use aggrow_value::Span;

use super::Error;

/// A script, and the call in it that is running.
#[derive(Clone, Debug)]
pub struct ScriptPlace {
    /// The whole script.
    pub text: Arc<str>,
    /// The name of the method.
    pub call: Option<Span>,
}

impl ScriptPlace {
    /// The public error for one whose span, if it has any, is in the script.
    pub fn locate(&self, error: aggrow_value::Error) -> Error {
        let mut error = Error::new(error.at(self.call), &self.text);
        if let Some(place) = &mut error.place {
            place.whole = "script";
        }
        error
    }

    /// The same for one whose span is in a command that the script made.
    pub(crate) fn of_command(&self, error: &aggrow_value::Error, command: &str) -> Error {
        let word = error
            .span()
            .and_then(|span| command.get(span.start..span.start + span.len));
        let span = word.and_then(|word| self.only_place_of(word));
        self.locate(aggrow_value::Error::new(error.code(), error.message()).at(span))
    }

    fn only_place_of(&self, word: &str) -> Option<Span> {
        let is_word =
            |character: char| character.is_alphanumeric() || matches!(character, '_' | '$');
        let stands_alone = |&start: &usize| {
            !self.text[..start].ends_with(is_word)
                && !self.text[start + word.len()..].starts_with(is_word)
        };
        let mut places = self
            .text
            .match_indices(word)
            .map(|(start, _)| start)
            .filter(stands_alone);
        let start = places.next().filter(|_| places.next().is_none())?;
        Some(Span {
            start,
            len: word.len(),
        })
    }
}
