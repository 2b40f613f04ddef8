//! Numbers as tables write them: with a decimal point or a decimal comma, and perhaps with their thousands set apart.

use aggrow_value::{Decimal, Value};

/// A double holds this many significant digits at the most. A longer number is a decimal, so that it loses none.
const DOUBLE_DIGITS: usize = 17;

/// The number that the text is with that decimal mark. `007`, `+49` and `12E45` are codes, and no numbers.
pub fn parse(text: &str, mark: u8) -> Option<Value<'static>> {
    let unsigned = text.strip_prefix(['-', '\u{2212}']).unwrap_or(text);
    let (digits, exponent) = unsigned
        .split_once(['e', 'E'])
        .map_or((unsigned, None), |(digits, exponent)| {
            (digits, Some(exponent))
        });
    let (whole, fraction) = digits
        .split_once(char::from(mark))
        .map_or((digits, None), |(whole, fraction)| (whole, Some(fraction)));
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let is_plain = is_digits(whole) || (whole.is_empty() && fraction.is_some());
    let is_valid = (is_plain || is_grouped(whole, mark))
        && (whole.len() <= 1 || !whole.starts_with('0'))
        && fraction.is_none_or(is_digits)
        && exponent.is_none_or(|exponent| {
            exponent
                .strip_prefix(['+', '-'])
                .map_or(fraction.is_some() && is_digits(exponent), is_digits)
        });
    if !is_valid {
        return None;
    }
    let rewritten;
    let text = if is_plain && text.is_ascii() && (mark == b'.' || fraction.is_none()) {
        text
    } else {
        let whole: String = whole.chars().filter(char::is_ascii_digit).collect();
        let [fraction, exponent] = [(".", fraction), ("e", exponent)]
            .map(|(sign, part)| part.map(|part| sign.to_owned() + part).unwrap_or_default());
        rewritten = format!(
            "{}{whole}{fraction}{exponent}",
            if unsigned.len() < text.len() { "-" } else { "" }
        );
        &rewritten
    };
    let significant = || {
        digits
            .trim_matches(|digit| !matches!(digit, '1'..='9'))
            .bytes()
            .filter(u8::is_ascii_digit)
            .count()
    };
    match text.parse::<i64>() {
        Ok(0) if text.starts_with('-') => Some(Value::Double(-0.0)),
        Ok(integer) => Some(Value::integer(integer)),
        _ if (fraction.is_some() || exponent.is_some())
            && (digits.len() <= DOUBLE_DIGITS || significant() <= DOUBLE_DIGITS) =>
        {
            fast_float2::parse(text)
                .ok()
                .filter(|double: &f64| double.is_finite())
                .map(Value::Double)
        }
        _ => Decimal::parse_exact(text).map(Value::Decimal),
    }
}

/// Whether it is digits in threes, set apart by the other mark, or by a sign that has no other use.
fn is_grouped(whole: &str, mark: u8) -> bool {
    [
        if mark == b'.' { ',' } else { '.' },
        '\'',
        '’',
        '\u{a0}',
        '\u{202f}',
    ]
    .into_iter()
    .any(|separator| {
        let is_group = |(index, group): (usize, &str)| {
            group.bytes().all(|byte| byte.is_ascii_digit())
                && (group.len() == 3 || (index == 0 && (1..3).contains(&group.len())))
        };
        whole.contains(separator) && whole.split(separator).enumerate().all(is_group)
    })
}

/// The decimal mark that the text is a number with, if it is one with only that mark, and has that mark.
pub fn evidence(text: &str) -> Option<u8> {
    match [b'.', b','].map(|mark| parse(text, mark).is_some()) {
        [true, false] if text.contains('.') => Some(b'.'),
        [false, true] if text.contains(',') => Some(b','),
        _ => None,
    }
}

/// Whether it is an amount as a spreadsheet shows one: `$12`, `12 %`, `(5.25)`, `5.25-`, or full-width digits.
pub fn is_formatted(text: &str, mark: u8) -> bool {
    let is_ornament = |sign: char| "$€£¥₹%() \u{a0}\u{202f}-".contains(sign);
    let bare = text.trim_matches(is_ornament);
    let is_wide = |digit: char| ('０'..='９').contains(&digit);
    (bare.len() < text.len() && parse(bare, mark).is_some())
        || (text.starts_with(is_wide)
            && text
                .chars()
                .all(|sign| is_wide(sign) || ".,．，".contains(sign)))
}
