//! Text for a terminal: the data's control characters become escapes, and the only control sequences are our colours.

use std::borrow::Cow;

use aggrow_value::text::needs_escape;

use super::Style;

fn escape_where(text: &str, is_escaped: impl Fn(char) -> bool) -> Cow<'_, str> {
    if !text.contains(&is_escaped) {
        return text.into();
    }
    let escape = |character: char| match character {
        _ if !is_escaped(character) => character.to_string(),
        '\n' | '\r' | '\t' => character.escape_default().to_string(),
        _ => format!("\\u{:04x}", u32::from(character)),
    };
    text.chars().map(escape).collect()
}

pub fn escaped(text: &str) -> Cow<'_, str> {
    escape_where(text, needs_escape)
}

/// JSON escapes only the first 32 characters of its own accord. The others can stand only inside its strings.
pub fn json(lines: Vec<u8>, style: Style) -> Vec<u8> {
    if !style.is_terminal {
        return lines;
    }
    let lines = String::from_utf8_lossy(&lines);
    coloured(
        escape_where(&lines, |character| {
            character != '\n' && needs_escape(character)
        })
        .into_owned(),
        style.has_colour,
    )
    .into_bytes()
}

/// JSON or the syntax of mongosh, with strings in green and other plain values in yellow.
pub fn coloured(text: String, has_colour: bool) -> String {
    if !has_colour {
        return text;
    }
    let mut out = String::with_capacity(2 * text.len());
    let mut rest = text.as_str();
    while let Some(first) = rest.chars().next() {
        let is_word = |character: char| character.is_alphanumeric() || "_$.+-".contains(character);
        let mut is_escaped = false;
        let mut closes = |character| {
            let was_escaped = std::mem::replace(&mut is_escaped, false);
            is_escaped = !was_escaped && character == '\\';
            !was_escaped && (character == first || character == '\n')
        };
        let (length, colour) = match first {
            '"' | '\'' | '/' => (
                rest[1..]
                    .find(&mut closes)
                    .map_or(rest.len(), |end| end + 2),
                Some(32),
            ),
            _ if is_word(first) => (
                rest.find(|character| !is_word(character))
                    .unwrap_or(rest.len()),
                Some(33),
            ),
            _ => (first.len_utf8(), None),
        };
        let (token, after) = rest.split_at(length);
        match colour.filter(|_| !after.starts_with([':', '('])) {
            Some(colour) => out += &format!("\x1b[{colour}m{token}\x1b[0m"),
            None => out += token,
        }
        rest = after;
    }
    out
}
