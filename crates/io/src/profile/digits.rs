//! How many digits the numbers at a path have, so that one decimal column of a data frame can hold them all.

use aggrow_value::Decimal;
use serde::{Deserialize, Serialize};

/// A decimal with all of these digits is nearly always a rounded result, such as a mean.
const FULL_DIGITS: i32 = 34;
/// These tell any two doubles apart.
const DOUBLE_DIGITS: i32 = 17;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Digits {
    /// The most before the point, and after it.
    pub whole: i32,
    pub scale: i32,
    /// The least scale that keeps each number exact, or as exact as a double if it was rounded already.
    pub needed_scale: i32,
    /// Whether some number is infinite or NaN.
    pub has_special: bool,
}

impl Digits {
    pub fn of_integers(whole: i32) -> Digits {
        Digits {
            whole,
            ..Digits::default()
        }
    }

    /// Zero has none.
    pub fn of(decimal: Decimal) -> Digits {
        let Some((coefficient, exponent)) = decimal.parts() else {
            return Digits {
                has_special: true,
                ..Digits::default()
            };
        };
        let Some(count) = coefficient.checked_ilog10().map(|log| log as i32 + 1) else {
            return Digits::default();
        };
        let spare = match count {
            FULL_DIGITS => FULL_DIGITS - DOUBLE_DIGITS,
            _ => 0,
        };
        Digits {
            whole: count + exponent,
            scale: -exponent,
            needed_scale: -exponent - spare,
            has_special: false,
        }
    }

    pub fn merge(&mut self, other: Digits) {
        self.whole = self.whole.max(other.whole);
        self.scale = self.scale.max(other.scale);
        self.needed_scale = self.needed_scale.max(other.needed_scale);
        self.has_special |= other.has_special;
    }
}

/// The range of some doubles, without their signs. They are held as bits, in whose order NaN is greatest.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Magnitudes {
    greatest: u64,
    /// One less than the least, so that zero wraps around and does not count.
    below_least: u64,
}

impl Default for Magnitudes {
    fn default() -> Magnitudes {
        Magnitudes {
            greatest: 0,
            below_least: u64::MAX,
        }
    }
}

impl Magnitudes {
    #[inline]
    pub fn add(&mut self, double: f64) {
        let bits = double.abs().to_bits();
        self.merge(Magnitudes {
            greatest: bits,
            below_least: bits.wrapping_sub(1),
        });
    }

    #[inline]
    pub fn merge(&mut self, other: Magnitudes) {
        self.greatest = self.greatest.max(other.greatest);
        self.below_least = self.below_least.min(other.below_least);
    }

    /// Enough for the shortest text of each.
    pub fn digits(self) -> Digits {
        let whole_digits = |bits: u64| {
            let (coefficient, exponent) = Decimal::from_f64(f64::from_bits(bits)).parts()?;
            Some(coefficient.checked_ilog10()? as i32 + 1 + exponent)
        };
        let least = whole_digits(self.below_least.wrapping_add(1));
        let scale = least.map_or(0, |whole| DOUBLE_DIGITS - whole);
        Digits {
            // The shortest text may round up to a power of ten.
            whole: whole_digits(self.greatest).map_or(0, |whole| whole + 1),
            scale,
            needed_scale: scale,
            has_special: !f64::from_bits(self.greatest).is_finite(),
        }
    }
}
