//! Simple-8b packs small integers into words of 64 bits. The lowest four bits of a word select the width of its slots.
//!
//! ```text
//! selectors 1 to 14       slot … slot | selector
//! selectors 7 and 8       slot … slot | extension | selector     with an extension, a slot is: value | shift
//! selector 15             count | selector                       the last slot again, 120 times (count + 1)
//! ```
//!
//! A slot of all ones is a *skip*: the measurement lacks the field.

use aggrow_value::Result;

use super::unknown;

const RUN_SELECTOR: u64 = 15;
const RUN_UNIT: u32 = 120;

/// The widths of the slots, by selector, and then by the extensions of selectors 7 and 8.
const WIDTHS: [u32; 14] = [1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 30, 60];
const SHIFTED_BY_BITS: [u32; 9] = [6, 7, 8, 9, 11, 14, 18, 28, 56];
const SHIFTED_BY_NIBBLES: [u32; 7] = [8, 9, 11, 14, 18, 28, 56];
const SHIFTED_FAR: [u32; 6] = [9, 11, 14, 18, 28, 56];

/// The slots of some words. `None` stands for a skip.
#[derive(Clone)]
pub struct Slots<'a> {
    words: &'a [[u8; 8]],
    /// What is left of the current word, and how many slots that is.
    bits: u64,
    left: u32,
    /// Zero in a run.
    width: u32,
    /// How many bits of a slot are its shift, and how many bits each step of that stands for.
    shift_width: u32,
    shift_unit: u32,
    last: Option<u128>,
}

impl<'a> Slots<'a> {
    /// A run before any other slot repeats zero.
    pub const NONE: Slots<'a> = Slots {
        words: &[],
        bits: 0,
        left: 0,
        width: 0,
        shift_width: 0,
        shift_unit: 0,
        last: Some(0),
    };

    /// Goes on with more words, whose first may be a run of the last slot so far.
    pub fn refill(&mut self, words: &'a [[u8; 8]]) {
        self.words = words;
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.left == 0 && self.words.is_empty()
    }

    /// There must be one.
    #[inline(always)]
    pub fn take(&mut self) -> Result<Option<u128>> {
        if self.left == 0 {
            self.next_word()?;
        }
        self.left -= 1;
        if self.width > 0 {
            let mask = (1 << self.width) - 1;
            let slot = self.bits & mask;
            self.bits >>= self.width;
            let shift = (slot as u32 & ((1 << self.shift_width) - 1)) * self.shift_unit;
            self.last = (slot != mask).then(|| u128::from(slot >> self.shift_width) << shift);
        }
        Ok(self.last)
    }

    fn next_word(&mut self) -> Result<()> {
        let (&word, rest) = self.words.split_first().expect("a slot is left");
        self.words = rest;
        let word = u64::from_le_bytes(word);
        let selector = word & 15;
        let extension = (word >> 4 & 15) as usize;
        let (width, shift_width, shift_unit) = match (selector, extension) {
            (RUN_SELECTOR, _) => {
                self.width = 0;
                self.left = RUN_UNIT * (extension as u32 + 1);
                return Ok(());
            }
            (7, 1..=9) => (SHIFTED_BY_BITS[extension - 1], 4, 1),
            (8, 1..=7) => (SHIFTED_BY_NIBBLES[extension - 1], 4, 4),
            (8, 8..=13) => (SHIFTED_FAR[extension - 8], 5, 4),
            (0, _) | (7 | 8, 1..) => {
                return Err(unknown(format_args!("the selector {:#04x}", word as u8)));
            }
            _ => (WIDTHS[selector as usize - 1], 0, 0),
        };
        let head = if matches!(selector, 7 | 8) { 8 } else { 4 };
        self.bits = word >> head;
        self.left = (64 - head) / width;
        self.width = width;
        self.shift_width = shift_width;
        self.shift_unit = shift_unit;
        Ok(())
    }
}
