//! A search string, and the score that it gives a document.

use std::collections::HashMap;
use std::fmt;

use aggrow_value::{PathSet, Result, Value};
use foldhash::fast::RandomState;

use super::words::{Sensitivity, words};
use super::{Language, TextIndex};

/// What a string gains by being nothing but the term.
const WHOLE_STRING_BONUS: f64 = 1.1;

#[derive(Clone, Debug)]
pub struct Search {
    index: TextIndex,
    written: String,
    sensitivity: Sensitivity,
    /// The terms that score, in order, with case and diacritics folded as in an index.
    scoring: Vec<String>,
    /// A match has one of these, and none of the unwanted.
    wanted: Vec<String>,
    unwanted: Vec<String>,
    /// Each phrase, and whether a match must have it or must lack it.
    phrases: Vec<(String, bool)>,
}

impl Search {
    /// Reads words, `"phrases"`, and either with a `-` before it. The sensitivities are to case and to diacritics.
    pub fn new(
        index: TextIndex,
        text: &str,
        language: Option<Language>,
        [case, diacritics]: [bool; 2],
    ) -> Search {
        let language = language.unwrap_or(index.language);
        let sensitivity = Sensitivity { case, diacritics };
        let mut search = Search {
            index,
            written: text.to_owned(),
            sensitivity,
            scoring: Default::default(),
            wanted: Default::default(),
            unwanted: Default::default(),
            phrases: Default::default(),
        };
        // A hyphen after a space negates all up to the next space, and a phrase that starts before that.
        let mut is_negated = false;
        let mut follows_space = true;
        let count = text.split('"').count();
        for (number, part) in text.split('"').enumerate() {
            if number % 2 == 1 {
                search
                    .phrases
                    .extend((number + 1 < count).then(|| (part.to_owned(), !is_negated)));
                match is_negated {
                    true => is_negated = !part.contains(is_space),
                    false => search.add_words(part, language, false),
                }
                continue;
            }
            for (at, run) in part.split(is_space).enumerate() {
                is_negated =
                    (is_negated && at == 0) || ((follows_space || at > 0) && run.starts_with('-'));
                search.add_words(run, language, is_negated);
            }
            follows_space = false;
        }
        search.scoring.sort();
        search.scoring.dedup();
        search
    }

    fn add_words(&mut self, text: &str, language: Language, is_negated: bool) {
        for word in words(text, language) {
            let terms = if is_negated {
                &mut self.unwanted
            } else {
                &mut self.wanted
            };
            terms.extend(self.sensitivity.term(word, language));
            self.scoring.extend(
                Sensitivity::default()
                    .term(word, language)
                    .filter(|_| !is_negated),
            );
        }
    }

    pub fn collect_paths(&self, paths: &mut PathSet) {
        self.index.collect_paths(paths);
    }

    fn meaning(&self, word: &str, language: Language) -> Option<Meaning> {
        let indexed = Sensitivity::default().term(word, language)?;
        let exact = self.sensitivity.term(word, language)?;
        Some(Meaning {
            term: self.scoring.binary_search(&indexed).ok(),
            is_wanted: self.wanted.contains(&exact),
            is_unwanted: self.unwanted.contains(&exact),
        })
    }
}

fn is_space(character: char) -> bool {
    character.is_ascii_whitespace() || character == '\x0B'
}

impl fmt::Display for Search {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} terms={:?}", self.written, self.scoring)
    }
}

/// What a word that is no stop word means to a search.
#[derive(Clone, Copy)]
struct Meaning {
    term: Option<usize>,
    is_wanted: bool,
    is_unwanted: bool,
}

/// Scores documents. It remembers each word, so that it stems none twice.
pub struct Scorer<'a> {
    search: &'a Search,
    meanings: [HashMap<Box<str>, Option<Meaning>, RandomState>; Language::COUNT],
    terms: Vec<Tally>,
}

/// What is known of one term.
#[derive(Clone, Copy, Default)]
struct Tally {
    /// How often the current string has it.
    count: i32,
    /// In the document so far.
    score: f64,
}

impl<'a> Scorer<'a> {
    pub fn new(search: &'a Search) -> Scorer<'a> {
        Scorer {
            search,
            meanings: Default::default(),
            terms: vec![Tally::default(); search.scoring.len()],
        }
    }

    /// `None` if the document does not match.
    pub fn score(&mut self, document: Value<'_>) -> Result<Option<f64>> {
        let Search {
            index,
            phrases,
            sensitivity,
            ..
        } = self.search;
        let mut has_wanted = false;
        let mut has_unwanted = false;
        let mut path = Vec::new();
        self.terms.fill(Tally::default());
        index.visit(
            document,
            &mut path,
            index.language,
            &mut |text, language, weight| {
                let (wanted, unwanted) = self.add(text, language, weight);
                has_wanted |= wanted;
                has_unwanted |= unwanted;
            },
        )?;
        let score: f64 = self.terms.iter().map(|term| term.score).sum();
        if !has_wanted || has_unwanted || score == 0.0 {
            return Ok(None);
        }
        for (phrase, is_wanted) in phrases {
            let mut is_found = false;
            index.visit(
                document,
                &mut path,
                index.language,
                &mut |text, language, _| {
                    is_found = is_found
                        || sensitivity
                            .fold(text, language)
                            .contains(&sensitivity.fold(phrase, language));
                },
            )?;
            if is_found != *is_wanted {
                return Ok(None);
            }
        }
        Ok(Some(score))
    }

    /// Scores one string, and tells whether it has a wanted word and an unwanted one. Each repeat of a term counts
    /// half as much as the one before, and a term counts up to double as its density in the string grows.
    fn add(&mut self, text: &str, language: Language, weight: f64) -> (bool, bool) {
        let mut total = 0.0;
        let mut has_wanted = false;
        let mut has_unwanted = false;
        let known = &mut self.meanings[language.index()];
        for word in words(text, language) {
            let meaning = match known.get(word) {
                Some(meaning) => *meaning,
                None => *known
                    .entry(word.into())
                    .or_insert(self.search.meaning(word, language)),
            };
            let Some(Meaning {
                term,
                is_wanted,
                is_unwanted,
            }) = meaning
            else {
                continue;
            };
            total += 1.0;
            has_wanted |= is_wanted;
            has_unwanted |= is_unwanted;
            if let Some(term) = term {
                self.terms[term].count += 1;
            }
        }
        for (Tally { count, score }, term) in self
            .terms
            .iter_mut()
            .zip(&self.search.scoring)
            .filter(|(found, _)| found.count > 0)
        {
            let frequency = 2.0 - 0.5f64.powi(*count - 1);
            let density = 0.5 * f64::from(*count) / total + 0.5;
            *score += weight
                * frequency
                * density
                * if text.eq_ignore_ascii_case(term) {
                    WHOLE_STRING_BONUS
                } else {
                    1.0
                };
            *count = 0;
        }
        (has_wanted, has_unwanted)
    }
}
