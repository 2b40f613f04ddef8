//! The locales that MongoDB has collations for, and their names in ICU4X.

use icu_collator::CollatorPreferences;
use icu_locale_core::Locale;

use crate::{Code, Error, Result, bail, ensure, suggestion};

const LOCALES: &str = "\
    af am ar as az be bg bn bo bs bs_Cyrl ca chr cs cy da de de_AT dsb dz ee el en en_US en_US_POSIX eo es et fa fa_AF \
    fi fil fo fr fr_CA ga gl gu ha haw he hi hr hsb hu hy id ig is it ja ka kk kl km kn ko kok ky lb lkt ln lo lt lv mk \
    ml mn mr ms mt my nb ne nl nn om or pa pl ps pt ro ru se si sk sl smn sq sr sr_Latn sv sw ta te th to tr ug uk ur \
    vi wae yi yo zh zh_Hant zu";

/// The locales whose letters ICU4X orders otherwise than MongoDB.
const DIFFERING: &str = "haw kl lkt lv se smn";

/// The locales that sort as Unicode's root order does.
const UNTAILORED: &str = "ca de de_AT en en_US fr fr_CA ga id it lb ms nl pt sw zu";

/// Each `@collation=` variant with the locales that have it, and its name in ICU4X if that has its data.
const VARIANTS: &[(&str, &str, Option<&str>)] = &[
    ("big5han", "zh zh_Hant", None),
    ("compat", "ar", Some("compat")),
    ("dictionary", "si", Some("dict")),
    ("emoji", LOCALES, None),
    ("eor", LOCALES, None),
    ("gb2312han", "zh zh_Hant", None),
    ("phonebook", "de de_AT", Some("phonebk")),
    ("phonetic", "ln", Some("phonetic")),
    ("pinyin", "zh_Hant", Some("pinyin")),
    ("search", LOCALES, None),
    ("searchjl", "ko", None),
    ("standard", "sv zh zh_Hant", None),
    ("traditional", "bn es fi kn vi", Some("trad")),
    ("unihan", "ja ko zh zh_Hant", Some("unihan")),
    ("zhuyin", "zh zh_Hant", Some("zhuyin")),
];

fn lists(names: &str, name: &str) -> bool {
    names.split(' ').any(|known| known == name)
}

/// The rules of a locale such as `de@collation=phonebook`.
pub fn preferences(written: &str) -> Result<CollatorPreferences> {
    let (locale, variant) = written
        .split_once("@collation=")
        .map_or((written, None), |(a, b)| (a, Some(b)));
    let hint = || match locale
        .split(['_', '-'])
        .next()
        .filter(|language| lists(LOCALES, language))
    {
        Some(language) => format!("; did you mean {language}?"),
        None => suggestion(locale, LOCALES.split(' ')),
    };
    ensure!(
        lists(LOCALES, locale),
        Code::BAD_VALUE,
        "there is no collation for the locale {locale:?}{}",
        hint()
    );
    if lists(DIFFERING, locale) {
        return Err(Error::unsupported(format_args!("the collation {written}")));
    }
    let mut tag = locale.replace('_', "-");
    if let Some(variant) = variant {
        match VARIANTS
            .iter()
            .find(|(name, locales, _)| *name == variant && lists(locales, locale))
        {
            Some((.., Some(keyword))) => tag += &format!("-u-co-{keyword}"),
            Some(_) => return Err(Error::unsupported(format_args!("the collation {written}"))),
            None => bail!(
                Code::BAD_VALUE,
                "the locale {locale} has no collation {variant:?}"
            ),
        }
    }
    Ok(tag
        .parse::<Locale>()
        .expect("the tables hold valid tags")
        .into())
}

/// The locale that has the same letters and compares accents in that direction. ICU4X has no switch for it, and only
/// Canadian French compares them from the end.
pub fn with_direction(locale: &str, backwards: bool) -> Result<&str> {
    match (locale, backwards) {
        ("fr_CA", false) => Ok("fr"),
        (_, false) => Ok(locale),
        (_, true) if lists(UNTAILORED, locale) => Ok("fr_CA"),
        (_, true) => Err(Error::unsupported(format_args!(
            "backwards: true with the locale {locale}"
        ))),
    }
}
