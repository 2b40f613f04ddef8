//! Matches the start of a text against one layout of a date or a time.
//!
//! | In a layout | Matches |
//! |---|---|
//! | `Y`, `y`, `2`, `E` | A year of four digits, of one to four, of two, or with a sign and four or more |
//! | `M` `D` `H` `I` `S` | A month, day, hour, minute or second of two digits |
//! | `m` `d` `h` `i` `s` | The same with one or two digits; the day may have a suffix, as in `3rd` |
//! | `b`, `a` | A month by name or Roman numeral; by short name only |
//! | `k`, `p` | An hour of a 12-hour clock; `am` or `pm` |
//! | `V`, `u`, `j` | An ISO week; its day; a day of the year |
//! | `f`, `$` | The digits of a fraction of a second; the end of the text |
//! | `[..]` | One of those bytes; with `?`, `*` or `+` after it, as in a regular expression |
//!
//! Any other byte matches itself.

use std::ops::RangeInclusive;

use super::local::{month_from_name, month_from_roman};
use super::written::{Written, leading, microseconds, number};

/// What was read, and the text after it.
pub(super) type Match<'a> = (Written, &'a [u8]);

/// The first of the matches that leave the least text.
pub(super) fn longest<'a>(matches: impl Iterator<Item = Option<Match<'a>>>) -> Option<Match<'a>> {
    matches.flatten().min_by_key(|(_, rest)| rest.len())
}

/// The longest match of the layout, with its fields added to `so_far`.
pub(super) fn read<'a>(layout: &[u8], text: &'a [u8], so_far: Written) -> Option<Match<'a>> {
    let Some((&symbol, layout)) = layout.split_first() else {
        return Some((so_far, text));
    };
    let numeric =
        |widths: RangeInclusive<usize>, values: RangeInclusive<i64>, set: fn(&mut Written, i64)| {
            let (digits, _) = leading(text, *widths.end(), u8::is_ascii_digit);
            longest((*widths.start()..=digits.len()).rev().map(|width| {
                let value = number(&digits[..width]);
                let mut so_far = so_far;
                let mut rest = &text[width..];
                values.contains(&value).then_some(())?;
                let is_short_year = matches!(symbol, b'y' | b'2') && width < 4 && value < 100;
                set(
                    &mut so_far,
                    if is_short_year {
                        value + if value < 70 { 2000 } else { 1900 }
                    } else {
                        value
                    },
                );
                if symbol == b'd' {
                    rest = [b"st", b"nd", b"rd", b"th"]
                        .iter()
                        .find_map(|suffix| rest.strip_prefix(*suffix))
                        .unwrap_or(rest);
                }
                read(layout, rest, so_far)
            }))
        };
    let widths = if symbol.is_ascii_uppercase() {
        2..=2
    } else {
        1..=2
    };
    match symbol {
        b'Y' => numeric(4..=4, 0..=9999, |to, year| to.year = Some(year)),
        b'y' => numeric(1..=4, 0..=9999, |to, year| to.year = Some(year)),
        b'2' => numeric(2..=2, 0..=99, |to, year| to.year = Some(year)),
        b'M' | b'm' => numeric(widths, 0..=12, |to, month| to.month = Some(month)),
        b'D' | b'd' => numeric(widths, 0..=31, |to, day| to.day = Some(day)),
        b'H' | b'h' => numeric(widths, 0..=24, |to, hour| to.hour = Some(hour)),
        b'k' => numeric(widths, 1..=12, |to, hour| to.hour = Some(hour % 12)),
        b'I' | b'i' => numeric(widths, 0..=59, |to, minute| to.minute = minute),
        b'S' | b's' => numeric(widths, 0..=60, |to, second| to.second = second),
        b'V' => numeric(widths, 1..=53, |to, week| to.iso_week = Some(week)),
        b'u' => numeric(1..=1, 0..=7, |to, day| to.iso_day = Some(day)),
        // MongoDB takes this as a day of January, so only the first 31 are valid.
        b'j' => numeric(3..=3, 1..=366, |to, day| {
            to.month = Some(1);
            to.day = Some(day);
        }),
        b'E' => {
            let [sign @ (b'+' | b'-'), text @ ..] = text else {
                return None;
            };
            let (digits, rest) = leading(text, 12, u8::is_ascii_digit);
            let year =
                (digits.len() >= 4).then(|| number(digits) * if *sign == b'-' { -1 } else { 1 })?;
            read(
                layout,
                rest,
                Written {
                    year: Some(year),
                    ..so_far
                },
            )
        }
        b'f' => {
            let (digits @ [_, ..], rest) = leading(text, usize::MAX, u8::is_ascii_digit) else {
                return None;
            };
            read(
                layout,
                rest,
                Written {
                    microsecond: microseconds(digits),
                    ..so_far
                },
            )
        }
        b'b' | b'a' => {
            let (letters, _) = leading(
                text,
                if symbol == b'b' { "September" } else { "Sept" }.len(),
                u8::is_ascii_alphabetic,
            );
            longest((1..=letters.len()).map(|len| {
                let word = &letters[..len];
                let may_be_roman = symbol == b'b' && word.iter().all(u8::is_ascii_uppercase);
                let month = month_from_name(word)
                    .or_else(|| month_from_roman(word).filter(|_| may_be_roman))?;
                read(
                    layout,
                    &text[len..],
                    Written {
                        month: Some(month),
                        ..so_far
                    },
                )
            }))
        }
        b'p' => {
            let (hours, rest) = half_of_day(text)?;
            read(
                layout,
                rest,
                Written {
                    hour: so_far.hour.map(|hour| hour + hours),
                    ..so_far
                },
            )
        }
        b'$' => text.is_empty().then_some((so_far, text)),
        b'[' => {
            let (class, after) = leading(layout, usize::MAX, |&byte| byte != b']');
            let (least, most, layout) = match &after[1..] {
                [b'?', layout @ ..] => (0, 1, layout),
                [b'*', layout @ ..] => (0, usize::MAX, layout),
                [b'+', layout @ ..] => (1, usize::MAX, layout),
                layout => (1, 1, layout),
            };
            let (run, rest) = leading(text, most, |byte| class.contains(byte));
            if run.len() < least {
                None
            } else {
                read(layout, rest, so_far)
            }
        }
        _ => read(layout, text.strip_prefix(&[symbol])?, so_far),
    }
}

/// Reads `am`, `P.M.` or the like, which must end a word: the hours that it adds, and the rest.
fn half_of_day(text: &[u8]) -> Option<(i64, &[u8])> {
    let [half @ (b'a' | b'A' | b'p' | b'P'), rest @ ..] = text else {
        return None;
    };
    let [b'm' | b'M', rest @ ..] = rest.strip_prefix(b".").unwrap_or(rest) else {
        return None;
    };
    let rest = rest.strip_prefix(b".").unwrap_or(rest);
    matches!(rest, [] | [b' ' | b'\t', ..]).then_some((
        if half.eq_ignore_ascii_case(&b'p') {
            12
        } else {
            0
        },
        rest,
    ))
}
