//! The text forms of values: Extended JSON and the syntax of mongosh.

mod constructors;
pub mod extended;
mod json;
mod parser;
mod shell;

pub use json::{JsonMode, write_json};
pub use parser::{Parser, parse};
pub use shell::{needs_escape, write_shell};

/// Shows bytes as lowercase hexadecimal digits.
pub struct Hex<'a>(pub &'a [u8]);

impl std::fmt::Display for Hex<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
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
    let (mut bytes, mut groups) = ([0; 16], text.split('-'));
    for range in [0..4, 4..6, 6..8, 8..10, 10..16] {
        parse_hex(groups.next()?, &mut bytes[range])?;
    }
    groups.next().is_none().then_some(bytes)
}
