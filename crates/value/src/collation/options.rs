//! The `collation` document of a command, a collection or a view. It is read into options that can be compared, since a view
//! can be read only under its own collation.

use icu_collator::options::{
    AlternateHandling, CaseLevel, CollatorOptions, MaxVariable, ResolvedCollatorOptions, Strength,
};
use icu_collator::preferences::{CollationCaseFirst, CollationNumericOrdering};
use icu_collator::{Collator, CollatorBorrowed, CollatorPreferences};

use super::locale;
use crate::{Code, Result, Value, bail, codes, ensure, error, suggestion};

codes! { OTHER_VERSION = 161 }

/// The release of ICU that MongoDB names in a collation.
const VERSION: &str = "57.1";

const NAMES: [&str; 10] = [
    "locale",
    "strength",
    "caseLevel",
    "caseFirst",
    "numericOrdering",
    "alternate",
    "maxVariable",
    "backwards",
    "normalization",
    "version",
];

/// A collation with its locale's defaults filled in.
#[derive(Debug, PartialEq)]
pub struct Options {
    locale: String,
    strength: Strength,
    case_level: CaseLevel,
    case_first: CollationCaseFirst,
    numeric: CollationNumericOrdering,
    alternate: AlternateHandling,
    max_variable: MaxVariable,
    backwards: bool,
}

impl Options {
    /// `None` for the simple collation.
    pub fn parse(document: Value<'_>) -> Result<Option<Options>> {
        let Value::Object(fields @ [_, ..]) = document else {
            return Ok(None);
        };
        for (name, _) in fields {
            let hint = || suggestion(name, NAMES);
            ensure!(
                NAMES.contains(name),
                Code::UNKNOWN_ARGUMENT,
                "a collation has no option {name:?}{}",
                hint()
            );
        }
        let case_orders = [
            CollationCaseFirst::Upper,
            CollationCaseFirst::Lower,
            CollationCaseFirst::False,
        ];
        let case_first = choice(
            document,
            "caseFirst",
            ["upper", "lower", "off"],
            case_orders,
        )?;
        let handlings = [AlternateHandling::NonIgnorable, AlternateHandling::Shifted];
        let alternate = choice(
            document,
            "alternate",
            ["non-ignorable", "shifted"],
            handlings,
        )?;
        let max_variable = choice(
            document,
            "maxVariable",
            ["punct", "space"],
            [MaxVariable::Punctuation, MaxVariable::Space],
        )?;
        let case_level = flag(document, "caseLevel")?;
        let numeric = flag(document, "numericOrdering")?;
        let strength = strength(document.get("strength"))?;
        let backwards = flag(document, "backwards")?;
        ensure!(
            document.get("backwards") != Value::Null,
            Code::TYPE_MISMATCH,
            "backwards is true or false, not null"
        );
        flag(document, "normalization")?;
        let version = text(document, "version")?.unwrap_or(VERSION);
        let Some(locale) = text(document, "locale")? else {
            bail!(Code::MISSING_ARGUMENT, "a collation needs a locale")
        };
        if locale == "simple" {
            return Ok(None);
        }
        let usual = defaults(locale::preferences(locale)?)?;
        ensure!(
            version == VERSION,
            OTHER_VERSION,
            "the only version of a collation is {VERSION}, not {version:?}"
        );
        let options = Options {
            locale: locale.to_owned(),
            strength: strength.unwrap_or(Strength::Tertiary),
            case_level: if case_level == Some(true) {
                CaseLevel::On
            } else {
                CaseLevel::Off
            },
            case_first: case_first.unwrap_or(usual.case_first),
            numeric: if numeric == Some(true) {
                CollationNumericOrdering::True
            } else {
                CollationNumericOrdering::False
            },
            alternate: alternate.unwrap_or(usual.alternate_handling),
            max_variable: max_variable.unwrap_or(usual.max_variable),
            backwards: backwards.unwrap_or(locale == "fr_CA"),
        };
        let sees_case =
            options.strength > Strength::Secondary || options.case_level == CaseLevel::On;
        let orders_case = options.case_first != CollationCaseFirst::False;
        ensure!(
            sees_case || !orders_case,
            Code::BAD_VALUE,
            "caseFirst needs caseLevel, or a strength above 2"
        );
        let sees_accents = options.strength > Strength::Primary;
        ensure!(
            sees_accents || !options.backwards,
            Code::BAD_VALUE,
            "backwards needs a strength above 1"
        );
        Ok(Some(options))
    }

    pub fn collator(&self) -> Result<CollatorBorrowed<'static>> {
        let mut preferences =
            locale::preferences(locale::with_direction(&self.locale, self.backwards)?)?;
        preferences.case_first = Some(self.case_first);
        preferences.numeric_ordering = Some(self.numeric);
        let mut options = CollatorOptions::default();
        options.strength = Some(self.strength);
        options.case_level = Some(self.case_level);
        options.alternate_handling = Some(self.alternate);
        options.max_variable = Some(self.max_variable);
        load(preferences, options)
    }
}

fn load(
    preferences: CollatorPreferences,
    options: CollatorOptions,
) -> Result<CollatorBorrowed<'static>> {
    Collator::try_new(preferences, options)
        .map_err(|cause| error!(Code::INTERNAL, "cannot load a collation: {cause}"))
}

fn defaults(preferences: CollatorPreferences) -> Result<ResolvedCollatorOptions> {
    Ok(load(preferences, CollatorOptions::default())?.resolved_options())
}

fn strength(level: Value<'_>) -> Result<Option<Strength>> {
    use Strength::*;
    let code = if level.is_number() {
        Code::BAD_VALUE
    } else {
        Code::TYPE_MISMATCH
    };
    match level.as_truncated_i64() {
        _ if level.is_nullish() => Ok(None),
        Some(level @ 1..=5) => Ok(Some(
            [Primary, Secondary, Tertiary, Quaternary, Identical][level as usize - 1],
        )),
        _ => bail!(
            code,
            "the strength of a collation is a number from 1 to 5, not {level}"
        ),
    }
}

fn flag(document: Value<'_>, name: &str) -> Result<Option<bool>> {
    match document.get(name) {
        Value::Bool(truth) => Ok(Some(truth)),
        absent if absent.is_nullish() => Ok(None),
        other => bail!(Code::TYPE_MISMATCH, "{name} is true or false, not {other}"),
    }
}

fn text<'a>(document: Value<'a>, name: &str) -> Result<Option<&'a str>> {
    let value = document.get(name);
    ensure!(
        value.is_nullish() || value.as_str().is_some(),
        Code::TYPE_MISMATCH,
        "{name} is a string, not {value}"
    );
    Ok(value.as_str())
}

fn choice<T: Copy, const N: usize>(
    document: Value<'_>,
    name: &str,
    words: [&str; N],
    meanings: [T; N],
) -> Result<Option<T>> {
    let Some(word) = text(document, name)? else {
        return Ok(None);
    };
    let index = words.iter().position(|known| *known == word);
    Ok(Some(
        meanings[index
            .ok_or_else(|| error!(Code::BAD_VALUE, "{name} is one of {words:?}, not {word:?}"))?],
    ))
}
