//! From text to words, and from a word to the term that it is indexed by.

use std::collections::HashSet;
use std::sync::{LazyLock, OnceLock};

use icu_normalizer::{ComposingNormalizer, DecomposingNormalizer};
use icu_properties::CodePointSetData;
use icu_properties::props::{
    BinaryProperty, Dash, Diacritic, Hyphen, PatternSyntax, QuotationMark, TerminalPunctuation,
    WhiteSpace,
};

use super::Language;

fn has<P: BinaryProperty>(character: char) -> bool {
    CodePointSetData::new::<P>().contains(character)
}

fn is_punctuation(character: char) -> bool {
    let properties = [
        has::<Dash>,
        has::<Hyphen>,
        has::<PatternSyntax>,
        has::<QuotationMark>,
        has::<TerminalPunctuation>,
        has::<WhiteSpace>,
    ];
    properties.iter().any(|has| has(character))
}

/// The words of a text. Only English keeps an apostrophe inside a word.
pub fn words(text: &str, language: Language) -> impl Iterator<Item = &str> {
    static ASCII: LazyLock<[bool; 128]> =
        LazyLock::new(|| std::array::from_fn(|code| is_punctuation(code as u8 as char)));
    let mut ascii = *ASCII;
    ascii[usize::from(b'\'')] = language != Language::ENGLISH;
    let separates = move |character: char| {
        ascii
            .get(character as usize)
            .copied()
            .unwrap_or_else(|| is_punctuation(character))
    };
    text.split(separates).filter(|word| !word.is_empty())
}

/// Which differences between letters count.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sensitivity {
    pub case: bool,
    pub diacritics: bool,
}

impl Sensitivity {
    /// The text without the differences that do not count.
    pub fn fold(self, text: &str, language: Language) -> String {
        self.fold_diacritics(if self.case {
            text.to_owned()
        } else {
            lowercase(text, language)
        })
    }

    fn fold_diacritics(self, text: String) -> String {
        if self.diacritics
            || text
                .bytes()
                .all(|byte| byte.is_ascii() && !b"^`".contains(&byte))
        {
            return text;
        }
        let bare = DecomposingNormalizer::new_nfd()
            .normalize_iter(text.chars())
            .filter(|&part| !has::<Diacritic>(part));
        ComposingNormalizer::new_nfc()
            .normalize_iter(bare)
            .collect()
    }

    /// The term for a word; `None` for a stop word.
    pub fn term(self, word: &str, language: Language) -> Option<String> {
        static STOP_WORDS: [OnceLock<HashSet<&str>>; Language::COUNT] =
            [const { OnceLock::new() }; Language::COUNT];
        let lower = lowercase(word, language);
        let is_ignored = STOP_WORDS[language.index()]
            .get_or_init(|| language.stop_words().collect())
            .contains(&*lower);
        (!is_ignored).then(|| {
            self.fold_diacritics(
                language
                    .stem(if self.case { word } else { &lower })
                    .into_owned(),
            )
        })
    }
}

/// Unicode's simple case folding, which never changes the number of characters.
fn lowercase(text: &str, language: Language) -> String {
    let mapper = icu_casemap::CaseMapper::new();
    let fold = |character: char| match character {
        'I' | 'İ' if language == Language::TURKISH => mapper.simple_fold_turkic(character),
        _ if character.is_ascii() => character.to_ascii_lowercase(),
        _ => mapper.simple_fold(character),
    };
    text.chars().map(fold).collect()
}
