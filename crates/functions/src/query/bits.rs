//! `$bitsAllSet` and its three relatives.

use std::fmt;

use aggrow_value::Value;
use aggrow_value::bson::stored_bytes;

/// A test of some bits of an integer or of binary data. Bit 0 is the lowest of the integer, or of the first byte.
#[derive(Clone, Debug)]
pub struct Bits {
    /// Whether all of the bits must be as wanted, or any.
    pub needs_all: bool,
    pub wants_set: bool,
    pub positions: Vec<u32>,
}

impl Bits {
    /// The positions of the bits that are set in a mask.
    pub fn positions_in(mask: &[u8]) -> Vec<u32> {
        (0..)
            .take(mask.len() * 8)
            .filter(|&position| is_set(mask, position))
            .collect()
    }

    /// An integer extends its sign, and binary data extends with zeros.
    pub fn passes(&self, value: Value<'_>) -> bool {
        match value {
            Value::Binary(subtype, bytes) => {
                let bytes = stored_bytes(subtype, bytes);
                self.decide(|position| is_set(&bytes, position))
            }
            _ => value
                .as_exact_i64()
                .is_some_and(|long| self.decide(|position| long >> position.min(63) & 1 == 1)),
        }
    }

    fn decide(&self, is_set: impl Fn(u32) -> bool) -> bool {
        let is_wanted = |&position: &u32| is_set(position) == self.wants_set;
        if self.needs_all {
            self.positions.iter().all(is_wanted)
        } else {
            self.positions.iter().any(is_wanted)
        }
    }
}

fn is_set(bytes: &[u8], position: u32) -> bool {
    bytes
        .get(position as usize / 8)
        .is_some_and(|byte| byte >> (position % 8) & 1 == 1)
}

impl fmt::Display for Bits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let how_many = if self.needs_all { "All" } else { "Any" };
        let state = if self.wants_set { "Set" } else { "Clear" };
        write!(f, "$bits{how_many}{state} {:?}", self.positions)
    }
}
