//! Reads a date whose format is not given.
//!
//! A text is a series of tokens in any order: a date, a time, a zone, a weekday. At each place the longest token that
//! fits is taken.

use aggrow_value::calendar::parse_iso;
use aggrow_value::{Error, Result};

use super::Zone;
use super::layout::{self, Match};
use super::local::weekday_from_name;
use super::written::{self, Written, leading, microseconds, number, skip, unreadable};

#[derive(Clone, Copy, PartialEq)]
enum Token {
    /// A date, a time or both.
    Fields,
    /// A year and a month, which stand for the month's first day.
    Month,
    /// A year, which replaces an earlier one.
    Year,
    /// Four digits: the year if a time came before.
    YearOrTime,
    Zone,
}

/// In the notation of [`layout`]. Of two that match the same text, the earlier counts.
const LAYOUTS: &[(Token, &[&str])] = &[
    (
        Token::Fields,
        &[
            "k[ \t]*p",
            "k[:.]I[ \t]*p",
            "k[:.]i[:.]S[ \t]*p",
            "k:I:S[:.]fp",
        ],
    ),
    (
        Token::Fields,
        &[
            "[tT]h",
            "[tT]?h[:.]i",
            "[tT]?h[:.]i[:.]s",
            "[tT]?h[:.]i[:.]s.f",
            "[tT]?HIS",
        ],
    ),
    (Token::YearOrTime, &["[tT]?HI"]),
    (
        Token::Fields,
        &[
            "m/d",
            "m/d/y",
            "E-M-D",
            "Y/M/D/",
            "Y/m/d",
            "y-m-d",
            "d[.\t-]m[.-]Y",
            "d[.\t]m.2",
        ],
    ),
    (Token::Month, &["Y-m", "b[ .\t-]*Y", "Y[ .\t-]*b"]),
    (
        Token::Fields,
        &[
            "d[ \t.-]*b[ .-]*y",
            "b[ .\t-]*d[,.stndrh\t ]+y",
            "b[ .\t-]*d[,.stndrh\t ]+",
            "b[ .\t-]*d$",
        ],
    ),
    (
        Token::Fields,
        &[
            "d[ .\t-]*b",
            "a-D-y",
            "y-a-D",
            "YMD",
            "Y[.-]?j",
            "Y[-]?WV",
            "Y[-]?WV[-]?u",
        ],
    ),
    (
        Token::Fields,
        &[
            "YMD[tT]hIS",
            "YMDTh:I:S",
            "Y-m-dTh:i:s",
            "Y-M-DTH:I:S.f",
            "Y:M:D H:I:S",
            "d/a/Y:H:I:S",
        ],
    ),
    (
        Token::Fields,
        &[
            "b[ .\t-]*d[,.stndrh\t ]+h[:.]i",
            "b[ .\t-]*d[,.stndrh\t ]+h[:.]i[:.]s",
        ],
    ),
    (
        Token::Fields,
        &[
            "b[ .\t-]*d[,.stndrh\t ]+k[:.]I[ \t]*p",
            "b[ .\t-]*d[,.stndrh\t ]+k[:.]i[:.]S[ \t]*p",
        ],
    ),
    (Token::Year, &["Y"]),
];

/// The offsets, in the same notation.
const OFFSETS: &[&str] = &["[+-]h", "[+-]h[:]?i", "[+-]HIS", "[+-]H:I:S"];

/// Words with which MongoDB moves a date, as in `2024-01-31 +1 day`. Each may also end with `s`.
const RELATIVE: &str = "ago back day eighth eleventh fifth first forthnight fortnight fourth front hour last microsecond \
    midnight millisecond min minute month ms msec next ninth noon now previous sec second seventh sixth tenth third \
    this today tomorrow tues twelfth usec wednes week weekday thur year yesterday";

/// The date that a text names, in UTC unless it has an offset.
pub fn parse_default(text: &str) -> Result<i64> {
    parse(text, &Zone::UTC)
}

pub(super) fn parse(text: &str, zone: &Zone) -> Result<i64> {
    // Before 1970, the two parsers cut a fraction of a millisecond in different directions.
    if zone.is_utc()
        && let Some(date @ 0..) = parse_iso(text.as_bytes())
    {
        return Ok(date);
    }
    if is_relative(text) {
        return Err(Error::unsupported(format_args!(
            "relative dates such as {text:?}"
        )));
    }
    let spaced;
    let plain = if text.is_ascii() {
        text
    } else {
        spaced = text.replace(['\u{a0}', '\u{202f}'], " ");
        &spaced
    };
    let plain = plain
        .trim_matches([' ', '\t', '\n', '\r', '\x0b', '\x0c'])
        .as_bytes();
    if let [b'@', seconds @ ..] = plain {
        return since_1970(seconds)
            .filter(|_| zone.is_utc())
            .ok_or_else(|| unsupported(text));
    }
    let mut reader = Reader::default();
    reader.read(plain).map_err(|why| unreadable(text, why))?;
    let date = reader.written.date(text, zone)?;
    if reader.is_unsure {
        Err(unsupported(text))
    } else {
        Ok(date)
    }
}

fn unsupported(text: &str) -> Error {
    Error::unsupported(format_args!("reading {text:?} as a date without a format"))
}

/// Whether a text has digits and may count from a date: by a word for that, or by a number of weekdays.
fn is_relative(text: &str) -> bool {
    let counts_weekdays = |(at, _): (usize, _)| {
        let rest = skip(&text.as_bytes()[at + 1..], |byte| b" \t".contains(byte));
        let (word, _) = leading(rest, usize::MAX, u8::is_ascii_alphabetic);
        weekday_from_name(word).is_some()
    };
    let mut digits = text.match_indices(|c: char| c.is_ascii_digit()).peekable();
    digits.peek().is_some()
        && (text
            .split(|c: char| !c.is_ascii_alphabetic())
            .any(is_relative_word)
            || digits.any(counts_weekdays))
}

fn is_relative_word(word: &str) -> bool {
    let singular = word.strip_suffix(['s', 'S']).unwrap_or(word);
    let is_listed =
        |known: &str| word.eq_ignore_ascii_case(known) || singular.eq_ignore_ascii_case(known);
    word.len() > 1 && RELATIVE.split(' ').any(is_listed)
}

/// Reads seconds since 1970, such as `-12.5`, as milliseconds.
fn since_1970(text: &[u8]) -> Option<i64> {
    let (sign, text) = text.strip_prefix(b"-").map_or((1, text), |text| (-1, text));
    let (whole @ [_, ..], rest) = leading(text, 15, u8::is_ascii_digit) else {
        return None;
    };
    let (fraction, []) = leading(
        rest.strip_prefix(b".")
            .or(rest.is_empty().then_some(rest))?,
        6,
        u8::is_ascii_digit,
    ) else {
        return None;
    };
    Some(sign * (number(whole) * 1000 + microseconds(fraction) / 1000))
}

#[derive(Default)]
struct Reader {
    written: Written,
    has_date: bool,
    /// Whether MongoDB may take the text for another date than we do.
    is_unsure: bool,
}

/// The longest token with digits in it at the start of a text.
fn numeric_token(text: &[u8]) -> Option<(Token, Match<'_>)> {
    let matches = |layouts: &'static [&str], text| {
        layout::longest(
            layouts
                .iter()
                .map(|layout| layout::read(layout.as_bytes(), text, Written::default())),
        )
    };
    let offset = matches(OFFSETS, text.strip_prefix(b"GMT").unwrap_or(text))
        .map(|found| (Token::Zone, found));
    let others = LAYOUTS
        .iter()
        .filter_map(|&(token, layouts)| Some((token, matches(layouts, text)?)));
    others.chain(offset).min_by_key(|(_, (_, rest))| rest.len())
}

impl Reader {
    fn read(&mut self, mut text: &[u8]) -> Result<(), &'static str> {
        loop {
            text = skip(text, |byte| b" \t\n\0,.".contains(byte));
            if text.is_empty() {
                return Ok(());
            }
            let (word, after_word) = leading(text, usize::MAX, u8::is_ascii_alphabetic);
            text = match numeric_token(text) {
                Some((Token::Zone, (_, rest))) => {
                    self.zone(&text[..text.len() - rest.len()])?;
                    rest
                }
                Some((token, (found, rest))) if rest.len() <= after_word.len() => {
                    self.add(token, found)?;
                    rest
                }
                _ if let Some(weekday) = weekday_from_name(word) => {
                    // After a time, a weekday makes MongoDB forget that time.
                    self.is_unsure |= self.written.hour.is_some();
                    self.written.weekday = Some(weekday);
                    after_word
                }
                _ if let Some((Written { month, .. }, [])) =
                    layout::read(b"b", word, Written::default()) =>
                {
                    self.is_unsure |= word.len() == 1;
                    self.add(
                        Token::Fields,
                        Written {
                            month,
                            ..Written::default()
                        },
                    )
                    .or_else(|why| {
                        // The Roman numerals of one letter are zones too.
                        if word.len() == 1 { Ok(()) } else { Err(why) }
                    })?;
                    after_word
                }
                _ if word.is_empty() => self.zone(text)?,
                _ => {
                    self.zone(word)?;
                    skip(after_word, |&byte| byte == b')')
                }
            };
        }
    }

    fn zone<'a>(&mut self, text: &'a [u8]) -> Result<&'a [u8], &'static str> {
        let (offset, rest) =
            written::zone(text).ok_or("a part of it is no date, time or offset")?;
        if self.written.offset.replace(offset).is_some() {
            Err("it has two time zones")
        } else {
            Ok(rest)
        }
    }

    fn add(&mut self, token: Token, mut found: Written) -> Result<(), &'static str> {
        let all = &mut self.written;
        match token {
            Token::Month => found.day = Some(1),
            Token::YearOrTime if all.hour.is_some() => {
                found = Written {
                    year: found.hour.map(|hour| hour * 100 + found.minute),
                    ..Written::default()
                };
            }
            // MongoDB reads such a time ten seconds early.
            Token::YearOrTime => self.is_unsure = true,
            _ => {}
        }
        if found.hour.is_some() {
            if all.hour.is_some() {
                return Err("it has two times");
            }
            all.hour = found.hour;
            all.minute = found.minute;
            all.second = found.second;
            all.microsecond = found.microsecond;
        }
        if found.month.or(found.iso_week).is_some() {
            if std::mem::replace(&mut self.has_date, true) {
                return Err("it has two dates");
            }
            all.month = found.month;
            all.day = found.day;
            all.iso_week = found.iso_week;
            all.iso_day = found.iso_day;
        }
        self.is_unsure |=
            all.iso_week.is_some() && found.iso_week.is_none() && found.year.is_some();
        all.year = found.year.or(all.year);
        Ok(())
    }
}
