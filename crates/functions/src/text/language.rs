//! The languages of a text index: their stop words and their stemmers.

use std::borrow::Cow;

use aggrow_value::{Code, Result, error, suggestion};
use rust_stemmers::{Algorithm, Stemmer};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Language(usize);

struct Definition {
    name: &'static str,
    code: &'static str,
    stemmer: Option<Algorithm>,
    /// The words that a MongoDB server was seen to ignore, with spaces between.
    stop_words: &'static str,
}

macro_rules! languages {
    ($($name:literal $code:literal $stemmer:ident,)*) => {
        [
            Definition { name: "none", code: "none", stemmer: None, stop_words: "" },
            $(Definition {
                name: $name,
                code: $code,
                stemmer: Some(Algorithm::$stemmer),
                stop_words: include_str!(concat!("stop_words/", $name, ".txt")),
            },)*
        ]
    };
}

static LANGUAGES: [Definition; Language::COUNT] = languages! {
    "english" "en" English, "danish" "da" Danish, "dutch" "nl" Dutch, "finnish" "fi" Finnish, "french" "fr" French,
    "german" "de" German, "hungarian" "hu" Hungarian, "italian" "it" Italian, "norwegian" "nb" Norwegian,
    "portuguese" "pt" Portuguese, "romanian" "ro" Romanian, "russian" "ru" Russian, "spanish" "es" Spanish,
    "swedish" "sv" Swedish, "turkish" "tr" Turkish,
};

impl Language {
    pub(super) const COUNT: usize = 16;
    pub(super) const ENGLISH: Language = Language(1);
    pub(super) const TURKISH: Language = Language(15);

    pub fn parse(name: &str, if_unknown: Code) -> Result<Language> {
        let is_named = |known: &Definition| {
            [known.name, known.code]
                .iter()
                .any(|known| known.eq_ignore_ascii_case(name))
        };
        LANGUAGES
            .iter()
            .position(is_named)
            .map(Language)
            .ok_or_else(|| {
                let hint = suggestion(name, LANGUAGES.iter().map(|known| known.name));
                error!(if_unknown, "text search has no language {name:?}{hint}")
            })
    }

    pub(super) fn index(self) -> usize {
        self.0
    }

    pub(super) fn stop_words(self) -> impl Iterator<Item = &'static str> {
        LANGUAGES[self.0].stop_words.split_whitespace()
    }

    pub(super) fn stem(self, word: &str) -> Cow<'_, str> {
        // MongoDB's Hungarian stemmer knows ő and ű only by the letters that stand for them in Latin-1.
        let swapped = |word: &str| -> String {
            let pairs = [('ő', 'õ'), ('õ', 'ő'), ('ű', 'û'), ('û', 'ű')];
            word.chars()
                .map(|letter| {
                    pairs
                        .iter()
                        .find(|&&(from, _)| from == letter)
                        .map_or(letter, |&(_, to)| to)
                })
                .collect()
        };
        match LANGUAGES[self.0].stemmer {
            None => word.into(),
            Some(Algorithm::Hungarian) => {
                swapped(&Stemmer::create(Algorithm::Hungarian).stem(&swapped(word))).into()
            }
            Some(algorithm) => Stemmer::create(algorithm).stem(word),
        }
    }
}
