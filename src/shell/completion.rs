//! What Tab offers at the prompt, and when Enter starts another line.

use std::rc::Rc;

use aggrow_plan::parse::{Category, supported};
use aggrow_script::{Session, is_complete};
use aggrow_value::text::needs_escape;
use rustyline::completion::Completer;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Context, Helper};

pub struct Completion {
    session: Rc<Session>,
}

fn is_word(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '$')
}

fn is_path(name: &str) -> bool {
    name.chars()
        .all(|character| is_word(character) || character == '.')
}

/// Where the string starts that a text ends in.
fn opening_quote(text: &str) -> Option<usize> {
    let mut open = None;
    for (at, quote) in text.match_indices(['"', '\'']) {
        open = match open {
            None => Some((at, quote)),
            Some((_, own)) => open.filter(|_| own != quote),
        };
    }
    open.map(|(at, _)| at)
}

/// The collection of the last call in a text, as in `db.NAME.find(` or `db.getCollection("NAME").find(`.
fn collection_in(text: &str) -> Option<&str> {
    text.rmatch_indices("db").find_map(|(start, word)| {
        let rest = &text[start + word.len()..];
        match rest
            .strip_prefix(".getCollection(")
            .or(rest.strip_prefix('['))
        {
            Some(quoted) => quoted.split(['"', '\'']).nth(1),
            None => {
                let (call, _) = rest.strip_prefix('.')?.split_once('(')?;
                Some(call.rsplit_once('.')?.0)
            }
        }
    })
}

impl Completion {
    pub fn new(session: &Rc<Session>) -> Completion {
        Completion {
            session: session.clone(),
        }
    }

    fn names(&self, kind: &str) -> Vec<String> {
        self.session.names(kind, "")
    }

    fn fields(&self, before: &str) -> Vec<String> {
        collection_in(before)
            .map(|name| self.session.names("fields", name))
            .unwrap_or_default()
    }

    /// What may follow `db.`: a collection whose name is no identifier needs `getCollection`.
    fn members_of_database(&self, typed: &str) -> Vec<String> {
        let mut members = Vec::new();
        for name in self.names("collections") {
            let methods = if typed.starts_with(&format!("{name}.")) {
                self.names("collectionMethods")
            } else {
                Vec::new()
            };
            members.extend(methods.iter().map(|method| format!("{name}.{method}")));
            members.push(name);
        }
        if !typed.is_empty() {
            members.extend(self.names("databaseMethods"));
        }
        members.retain(|member| member.starts_with(typed));
        let spelled = |name: String| {
            let is_identifier = is_path(&name) && !name.starts_with(char::is_numeric);
            if is_identifier {
                name
            } else {
                format!("getCollection({name:?})")
            }
        };
        members.into_iter().map(spelled).collect()
    }

    /// All that could stand in the place of a word, which may have dots, after that text.
    fn choices(&self, before: &str, word: &str) -> Vec<String> {
        let owned = |names: &[&str]| names.iter().map(|&name| name.to_owned()).collect();
        let is_quoted = before.ends_with(['"', '\'']);
        let opening = before.trim_end_matches(['"', '\'', ' ']);
        match before.trim_start() {
            "use " => self.names("databases"),
            "show " => owned(&["collections", "dbs"]),
            "format " => super::text_formats()
                .map(|format| format.name().to_owned())
                .collect(),
            _ if ["getCollection(", "db[", "from:", "$unionWith:"]
                .iter()
                .any(|end| opening.ends_with(end)) =>
            {
                self.names("collections")
            }
            _ if word.starts_with('.') => {
                let is_collection = before.ends_with(']')
                    || before
                        .rsplit('.')
                        .next()
                        .is_some_and(|call| call.starts_with("getCollection("));
                let methods = self.names(if is_collection {
                    "collectionMethods"
                } else {
                    "cursorMethods"
                });
                methods.iter().map(|method| format!(".{method}")).collect()
            }
            _ if word.starts_with('$') && is_quoted && !opening.ends_with(['{', ',']) => self
                .fields(before)
                .iter()
                .map(|path| format!("${path}"))
                .collect(),
            _ if word.starts_with('$') => Category::ALL
                .into_iter()
                .flat_map(supported)
                .map(str::to_owned)
                .collect(),
            _ if is_quoted || opening.ends_with(['{', ',']) => self.fields(before),
            "" => [
                self.names("globals"),
                owned(&["exit", "format", "help", "it"]),
            ]
            .concat(),
            _ => self.names("globals"),
        }
    }
}

impl Completer for Completion {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        end: usize,
        _: &Context<'_>,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let before = match opening_quote(&line[..end]) {
            Some(quote) => &line[..=quote],
            None => {
                line[..end].trim_end_matches(|character| is_word(character) || character == '.')
            }
        };
        let word = &line[before.len()..end];
        let (start, mut choices) = match word.strip_prefix("db.") {
            Some(typed) => (end - typed.len(), self.members_of_database(typed)),
            None => {
                let mut choices = self.choices(before, word);
                choices.retain(|choice| choice.starts_with(word));
                (before.len(), choices)
            }
        };
        // The line editor writes them as they are.
        choices.retain(|choice| !choice.contains(needs_escape));
        choices.sort();
        choices.dedup();
        Ok((start, choices))
    }
}

impl Validator for Completion {
    fn validate(&self, context: &mut ValidationContext<'_>) -> rustyline::Result<ValidationResult> {
        Ok(if is_complete(context.input()) {
            ValidationResult::Valid(None)
        } else {
            ValidationResult::Incomplete
        })
    }
}

impl Hinter for Completion {
    type Hint = String;
}

impl Highlighter for Completion {}

impl Helper for Completion {}
