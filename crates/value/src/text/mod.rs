//! The text forms of values: Extended JSON and the syntax of mongosh.

mod constructors;
pub mod extended;
mod json;
mod parser;
mod shell;

pub use json::{JsonMode, write_json};
pub use parser::{FromLocal, Parser, parse, parse_plain_json};
pub use shell::{needs_escape, write_shell};

/// Shows bytes as lowercase hexadecimal digits.
pub struct Hex<'a>(pub &'a [u8]);

impl std::fmt::Display for Hex<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let digit = |half: u8| b"0123456789abcdef"[usize::from(half)];
        let mut pairs = [[0; 2]; 16];
        self.0.chunks(pairs.len()).try_for_each(|bytes| {
            for (pair, &byte) in pairs.iter_mut().zip(bytes) {
                *pair = [digit(byte >> 4), digit(byte & 15)];
            }
            f.write_str(str::from_utf8(pairs[..bytes.len()].as_flattened()).expect("it is ASCII"))
        })
    }
}

/// Fills `out` from exactly twice as many hexadecimal digits.
pub fn parse_hex(text: &str, out: &mut [u8]) -> Option<()> {
    (text.len() == out.len() * 2).then_some(())?;
    for (byte, pair) in out.iter_mut().zip(text.as_bytes().chunks_exact(2)) {
        *byte = (char::from(pair[0]).to_digit(16)? << 4 | char::from(pair[1]).to_digit(16)?) as u8;
    }
    Some(())
}

/// Reads what follows the `\u` of an escape, with a second escape if the two are a surrogate pair. Gives the character
/// and the length of that text. Half a pair, which JavaScript leaves when it cuts a string, is U+FFFD as in mongoimport.
pub fn unicode_escape(text: &str) -> Option<(char, usize)> {
    let unit = |digits: &str| {
        let mut bytes = [0; 2];
        parse_hex(digits.get(..4)?, &mut bytes).map(|()| u16::from_be_bytes(bytes))
    };
    let first = unit(text)?;
    let second = text[4..].strip_prefix("\\u").and_then(unit);
    let decoded = char::decode_utf16([first].into_iter().chain(second)).next()?;
    let character = decoded.unwrap_or(char::REPLACEMENT_CHARACTER);
    Some((character, 6 * character.len_utf16() - 2))
}

/// Shows 16 bytes as a UUID, with its dashes.
pub struct Uuid<'a>(pub &'a [u8; 16]);

impl std::fmt::Display for Uuid<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [a, b, c, d, e] = [0..4, 4..6, 6..8, 8..10, 10..16].map(|range| Hex(&self.0[range]));
        write!(f, "{a}-{b}-{c}-{d}-{e}")
    }
}

/// Reads a UUID in its form with dashes.
pub fn parse_uuid(text: &str) -> Option<[u8; 16]> {
    let mut bytes = [0; 16];
    let mut groups = text.split('-');
    for range in [0..4, 4..6, 6..8, 8..10, 10..16] {
        parse_hex(groups.next()?, &mut bytes[range])?;
    }
    groups.next().is_none().then_some(bytes)
}
