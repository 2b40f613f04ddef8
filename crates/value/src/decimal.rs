//! IEEE 754 decimal128, on Intel's decimal library.
//!
//! Money has few digits. Sums, products and comparisons of such numbers are exact as integers, and skip the library.

use std::cmp::Ordering;
use std::fmt;
use std::ops::{Add, Div, Mul, Neg, RangeInclusive, Rem, Sub};

use dfp_number_sys::bid128_000 as bid;
use dfp_number_sys::{self as dfp, BID128};

unsafe extern "C" {
    /// In the library, but without a binding in `dfp-number-sys`.
    fn __binary64_to_bid128(number: f64, rounding: u32, flags: &mut u32) -> BID128;
}

const EXPONENT_BIAS: i32 = 6176;
const SIGN: u64 = 1 << 63;
const DIGITS: u32 = 34;
const EXPONENTS: RangeInclusive<i32> = -EXPONENT_BIAS..=6111;

/// A long times any of these has at most 33 digits. Each is exact as a double too.
const POWERS_OF_TEN: [i64; 15] = {
    let mut powers = [1; 15];
    let mut place = 1;
    while place < powers.len() {
        powers[place] = 10 * powers[place - 1];
        place += 1;
    }
    powers
};

/// A number as `digits` times ten to the `exponent`. A zero has lost its sign.
#[derive(Clone, Copy)]
pub struct Scaled {
    pub digits: i64,
    pub exponent: i32,
}

impl Scaled {
    /// Its digits under a lower exponent, unless that is much lower.
    #[inline(always)]
    pub fn digits_at(self, exponent: i32) -> Option<i128> {
        let power = POWERS_OF_TEN.get(usize::try_from(self.exponent - exponent).ok()?)?;
        Some(i128::from(self.digits) * i128::from(*power))
    }

    /// What its digits are divided by, if that is a small power of ten.
    #[inline(always)]
    fn divisor(self) -> Option<i64> {
        POWERS_OF_TEN
            .get(usize::try_from(-self.exponent).ok()?)
            .copied()
    }
}

/// A decimal128 in BSON's encoding: the low word, then the high one. `==` compares the bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decimal([u64; 2]);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Rounding {
    HalfEven = dfp::RND_NEAREST_EVEN,
    HalfAway = dfp::RND_NEAREST_AWAY,
    Down = dfp::RND_DOWNWARD,
    Up = dfp::RND_UPWARD,
    TowardZero = dfp::RND_TOWARD_ZERO,
}

impl Decimal {
    pub const ZERO: Decimal = Decimal::from_parts(false, 0, 0);
    pub const NAN: Decimal = Decimal([0, 0x7C << 56]);

    /// `coefficient` times ten to the `exponent`. Both must be in decimal128's range.
    #[inline]
    pub const fn from_parts(negative: bool, coefficient: u128, exponent: i32) -> Decimal {
        let high = (negative as u64) << 63
            | ((exponent + EXPONENT_BIAS) as u64) << 49
            | (coefficient >> 64) as u64;
        Decimal([coefficient as u64, high])
    }

    /// `digits` times ten to a small `exponent`, if 34 digits hold that exactly.
    #[inline]
    pub fn scaled(mut digits: i128, mut exponent: i32) -> Option<Decimal> {
        while digits.unsigned_abs() >= const { 10u128.pow(DIGITS) } {
            (digits % 10 == 0).then_some(())?;
            digits /= 10;
            exponent += 1;
        }
        Some(Decimal::from_parts(
            digits < 0,
            digits.unsigned_abs(),
            exponent,
        ))
    }

    /// The coefficient and exponent of a finite number. A coefficient that is out of range counts as zero.
    pub fn parts(self) -> Option<(u128, i32)> {
        let [low, high] = self.0;
        if high >> 61 & 3 == 3 {
            return self
                .is_finite()
                .then_some((0, (high >> 47 & 0x3FFF) as i32 - EXPONENT_BIAS));
        }
        let coefficient = u128::from(high & ((1 << 49) - 1)) << 64 | u128::from(low);
        let coefficient = if coefficient < 10u128.pow(DIGITS) {
            coefficient
        } else {
            0
        };
        Some((coefficient, (high >> 49 & 0x3FFF) as i32 - EXPONENT_BIAS))
    }

    /// `None` unless it is finite, and its digits fit a long.
    #[inline(always)]
    pub fn as_scaled(self) -> Option<Scaled> {
        let [low, high] = self.0;
        let fits = (high >> 61 & 3 != 3) & (high << 15 | low >> 63 == 0);
        let sign = high as i64 >> 63;
        fits.then_some(Scaled {
            digits: (low as i64 ^ sign).wrapping_sub(sign),
            exponent: (high >> 49 & 0x3FFF) as i32 - EXPONENT_BIAS,
        })
    }

    /// Its digits, and whether they fit a long and have the exponent of `model`, whose own do. It has no branch.
    #[inline(always)]
    pub fn digits_if_like(self, model: Decimal) -> (i64, bool) {
        let [low, high] = self.0;
        let sign = high as i64 >> 63;
        let is_alike = (high ^ model.0[1]) << 1 | low >> 63 == 0;
        ((low as i64 ^ sign).wrapping_sub(sign), is_alike)
    }

    /// The digits of both numbers under the lower of their exponents, and that exponent.
    #[inline(always)]
    fn aligned(self, other: Decimal) -> Option<([i128; 2], i32)> {
        let own = self.as_scaled()?;
        let other = other.as_scaled()?;
        if own.exponent == other.exponent {
            return Some(([own.digits.into(), other.digits.into()], own.exponent));
        }
        let exponent = own.exponent.min(other.exponent);
        let digits = [own.digits_at(exponent)?, other.digits_at(exponent)?];
        Some((digits, exponent))
    }

    #[inline(always)]
    fn exact_sum(self, other: Decimal) -> Option<Decimal> {
        let ([own, more], exponent) = self.aligned(other)?;
        let sum = own + more;
        let is_negative = (sum < 0) | (self.is_negative() & other.is_negative());
        Some(Decimal::from_parts(
            is_negative,
            sum.unsigned_abs(),
            exponent,
        ))
    }

    #[inline(always)]
    fn exact_product(self, other: Decimal) -> Option<Decimal> {
        let is_negative = self.is_negative() != other.is_negative();
        let own = self.as_scaled()?;
        let other = other.as_scaled()?;
        let product = (i128::from(own.digits) * i128::from(other.digits)).unsigned_abs();
        let exponent = own.exponent + other.exponent;
        let fits = product < const { 10u128.pow(DIGITS) } && EXPONENTS.contains(&exponent);
        fits.then(|| Decimal::from_parts(is_negative, product, exponent))
    }

    /// The number as a dividend and a divisor that are exact as doubles, so that their quotient is rounded once.
    #[inline(always)]
    fn as_fraction(self) -> Option<[f64; 2]> {
        let scaled = self.as_scaled()?;
        let divisor = scaled.divisor()?;
        let size = scaled.digits.abs();
        let dividend = f64::from_bits((size as f64).to_bits() | self.0[1] & SIGN);
        (size <= 1 << 53).then_some([dividend, divisor as f64])
    }

    #[inline]
    pub fn from_bytes(bytes: [u8; 16]) -> Decimal {
        let bits = u128::from_le_bytes(bytes);
        Decimal([bits as u64, (bits >> 64) as u64])
    }

    #[inline]
    pub fn to_bytes(self) -> [u8; 16] {
        (u128::from(self.0[1]) << 64 | u128::from(self.0[0])).to_le_bytes()
    }

    fn bid(self) -> BID128 {
        BID128::new(self.0[0], self.0[1])
    }

    fn from_bid(number: BID128) -> Decimal {
        // SAFETY: `BID128` is `repr(C)` around `[u64; 2]`, and offers no accessor for it.
        Decimal(unsafe { std::mem::transmute::<BID128, [u64; 2]>(number) })
    }

    /// The double's exact value, rounded to 34 digits.
    pub fn from_f64(number: f64) -> Decimal {
        // SAFETY: a pure function of its arguments, declared as the library's by-value build defines it.
        Decimal::from_bid(unsafe { __binary64_to_bid128(number, dfp::RND_NEAREST_EVEN, &mut 0) })
    }

    /// The double with exactly 15 significant digits, which is how MongoDB converts one: 2.5 is 2.50000000000000.
    pub fn from_f64_15_digits(number: f64) -> Decimal {
        let exact = Decimal::from_f64(number);
        let Some((coefficient @ 1.., exponent)) = exact.parts() else {
            return exact;
        };
        let rounded = exact.quantize(
            exponent + coefficient.ilog10() as i32 - 14,
            Rounding::HalfEven,
        );
        match rounded.parts() {
            Some((carried, exponent)) if carried.ilog10() == 15 => {
                rounded.quantize(exponent + 1, Rounding::HalfEven)
            }
            _ => rounded,
        }
    }

    /// Reads a number that needs no rounding.
    pub fn parse_exact(text: &str) -> Option<Decimal> {
        // A zero loses nothing when its exponent is clamped.
        let is_zero = || {
            text.bytes()
                .take_while(|byte| !b"eE".contains(byte))
                .all(|byte| b"+-.0".contains(&byte))
        };
        Decimal::parse(text, Rounding::HalfEven)
            .and_then(|(number, exact)| (exact || is_zero()).then_some(number))
    }

    /// Reads a decimal number, `Infinity` or `NaN`, and tells whether it is exact.
    pub fn parse(text: &str, rounding: Rounding) -> Option<(Decimal, bool)> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let exponent = exponent.strip_prefix(['+', '-']).unwrap_or(exponent);
        let is_number = whole.len() + fraction.len() > 0
            && !exponent.is_empty()
            && [whole, fraction, exponent]
                .iter()
                .all(|part| part.bytes().all(|byte| byte.is_ascii_digit()));
        if !is_number
            && !["inf", "infinity", "nan"]
                .iter()
                .any(|word| word.eq_ignore_ascii_case(unsigned))
        {
            return None;
        }
        let mut flags = 0;
        let number = Decimal::from_bid(bid::bid128_from_string(text, rounding as u32, &mut flags));
        Some((number, flags & dfp::EXE_INEXACT == 0))
    }

    #[inline]
    pub fn is_nan(self) -> bool {
        self.0[1] >> 58 & 0x1F == 0x1F
    }

    pub fn is_finite(self) -> bool {
        self.0[1] >> 59 & 0xF != 0xF
    }

    pub fn is_zero(self) -> bool {
        matches!(self.parts(), Some((0, _)))
    }

    #[inline]
    pub fn is_negative(self) -> bool {
        self.0[1] & SIGN != 0
    }

    pub fn abs(self) -> Decimal {
        Decimal([self.0[0], self.0[1] & !SIGN])
    }

    #[inline]
    pub fn to_f64(self) -> f64 {
        match self.as_fraction() {
            Some([dividend, divisor]) => dividend / divisor,
            None => self.library_f64(),
        }
    }

    fn library_f64(self) -> f64 {
        bid::bid128_to_binary64(self.bid(), dfp::RND_NEAREST_EVEN, &mut 0)
    }

    /// The greatest double that is not above the number, and whether it is below.
    #[inline(always)]
    pub fn floor_f64(self) -> (f64, bool) {
        let Some([dividend, divisor]) = self.as_fraction() else {
            return self.library_floor();
        };
        let nearest = dividend / divisor;
        // A fused multiply and add keeps the sign of what the division has rounded away.
        let excess = nearest.mul_add(divisor, -dividend);
        let step = i64::from(excess > 0.0) * if nearest < 0.0 { 1 } else { -1 };
        let floor = f64::from_bits(nearest.to_bits().wrapping_add_signed(step));
        (floor, excess != 0.0)
    }

    fn library_floor(self) -> (f64, bool) {
        let [floor, ceiling] = [dfp::RND_DOWNWARD, dfp::RND_UPWARD]
            .map(|to| bid::bid128_to_binary64(self.bid(), to, &mut 0));
        (floor, floor < ceiling)
    }

    /// The number rounded to an integer, if that fits 64 bits.
    pub fn to_i64(self, rounding: Rounding) -> Option<i64> {
        let whole = bid::bid128_round_integral_exact(self.bid(), rounding as u32, &mut 0);
        let mut flags = 0;
        let integer = bid::bid128_to_int64_int(whole, &mut flags);
        (flags & dfp::EXE_INVALID == 0).then_some(integer)
    }

    pub fn to_exact_i64(self) -> Option<i64> {
        if let Some(scaled) = self.as_scaled()
            && let Some(divisor) = scaled.divisor()
        {
            return (scaled.digits % divisor == 0).then(|| scaled.digits / divisor);
        }
        self.to_i64(Rounding::TowardZero)
            .filter(|&integer| self.compare(integer.into()).is_eq())
    }

    /// The number with that exponent, or NaN if it would need more than 34 digits.
    pub fn quantize(self, exponent: i32, rounding: Rounding) -> Decimal {
        let quantum = Decimal::from_parts(false, 1, exponent).bid();
        Decimal::from_bid(bid::bid128_quantize(
            self.bid(),
            quantum,
            rounding as u32,
            &mut 0,
        ))
    }

    /// The number with that exponent, or with the nearest one that 34 digits allow.
    pub fn round_to(self, exponent: i32, rounding: Rounding) -> Decimal {
        match self.parts() {
            None => self,
            Some((0, _)) => self.quantize(exponent, rounding),
            Some((coefficient, own)) => self.quantize(
                exponent.max(own + coefficient.ilog10() as i32 + 1 - DIGITS as i32),
                rounding,
            ),
        }
    }

    /// The power, written with all 34 digits.
    pub fn pow(self, exponent: Decimal) -> Decimal {
        let power = match self.to_exact_i64() {
            Some(2) => exponent.exp2(),
            Some(10) => exponent.exp10(),
            _ => Decimal::from_bid(bid::bid128_pow(
                self.bid(),
                exponent.bid(),
                dfp::RND_NEAREST_EVEN,
                &mut 0,
            )),
        };
        power + Decimal::from_parts(false, 0, -EXPONENT_BIAS)
    }

    pub fn atan2(self, x: Decimal) -> Decimal {
        Decimal::from_bid(bid::bid128_atan2(
            self.bid(),
            x.bid(),
            dfp::RND_NEAREST_EVEN,
            &mut 0,
        ))
    }

    /// Numeric order, with NaN lowest and equal to itself.
    #[inline(always)]
    pub fn compare(self, other: Decimal) -> Ordering {
        match self.aligned(other) {
            Some(([own, other], _)) => own.cmp(&other),
            None => self.library_order(other),
        }
    }

    fn library_order(self, other: Decimal) -> Ordering {
        if self.is_nan() || other.is_nan() {
            other.is_nan().cmp(&self.is_nan())
        } else if bid::bid128_quiet_less(self.bid(), other.bid(), &mut 0) {
            Ordering::Less
        } else if bid::bid128_quiet_greater(self.bid(), other.bid(), &mut 0) {
            Ordering::Greater
        } else {
            Ordering::Equal
        }
    }
}

macro_rules! unary {
    ($($name:ident $function:ident,)*) => {
        impl Decimal {
            $(pub fn $name(self) -> Decimal {
                Decimal::from_bid(bid::$function(self.bid(), dfp::RND_NEAREST_EVEN, &mut 0))
            })*
        }
    };
}

unary! {
    sqrt bid128_sqrt, exp bid128_exp, exp2 bid128_exp2, exp10 bid128_exp10, ln bid128_log,
    log10 bid128_log10, sin bid128_sin, cos bid128_cos, tan bid128_tan, asin bid128_asin, acos bid128_acos,
    atan bid128_atan, sinh bid128_sinh, cosh bid128_cosh, tanh bid128_tanh, asinh bid128_asinh, acosh bid128_acosh,
    atanh bid128_atanh,
}

macro_rules! binary {
    ($($name:ident $function:ident,)*) => {
        impl Decimal {
            $(fn $name(self, other: Decimal) -> Decimal {
                Decimal::from_bid(bid::$function(self.bid(), other.bid(), dfp::RND_NEAREST_EVEN, &mut 0))
            })*
        }
    };
}

binary! { library_sum bid128_add, library_difference bid128_sub, library_product bid128_mul, library_quotient bid128_div, }

impl Add for Decimal {
    type Output = Decimal;
    #[inline(always)]
    fn add(self, other: Decimal) -> Decimal {
        self.exact_sum(other)
            .unwrap_or_else(|| self.library_sum(other))
    }
}

impl Sub for Decimal {
    type Output = Decimal;
    #[inline]
    fn sub(self, other: Decimal) -> Decimal {
        self.exact_sum(-other)
            .unwrap_or_else(|| self.library_difference(other))
    }
}

impl Mul for Decimal {
    type Output = Decimal;
    #[inline]
    fn mul(self, other: Decimal) -> Decimal {
        self.exact_product(other)
            .unwrap_or_else(|| self.library_product(other))
    }
}

impl Div for Decimal {
    type Output = Decimal;
    fn div(self, other: Decimal) -> Decimal {
        self.library_quotient(other)
    }
}

impl Rem for Decimal {
    type Output = Decimal;
    fn rem(self, other: Decimal) -> Decimal {
        Decimal::from_bid(bid::bid128_fmod(self.bid(), other.bid(), &mut 0))
    }
}

impl Neg for Decimal {
    type Output = Decimal;
    #[inline]
    fn neg(self) -> Decimal {
        Decimal([self.0[0], self.0[1] ^ SIGN])
    }
}

impl From<i64> for Decimal {
    #[inline]
    fn from(number: i64) -> Decimal {
        Decimal::from_parts(number < 0, number.unsigned_abs().into(), 0)
    }
}

/// The text form of the BSON specification: plain where the exponent allows it, else scientific.
impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_nan() {
            return f.write_str("NaN");
        }
        f.write_str(if self.is_negative() { "-" } else { "" })?;
        let Some((coefficient, exponent)) = self.parts() else {
            return f.write_str("Infinity");
        };
        let mut buffer = itoa::Buffer::new();
        let digits = buffer.format(coefficient);
        let before_point = digits.len() as i32 + exponent;
        if exponent > 0 || before_point < -5 {
            let (first, rest) = digits.split_at(1);
            write!(
                f,
                "{first}{}{rest}E{:+}",
                if rest.is_empty() { "" } else { "." },
                before_point - 1
            )
        } else if exponent == 0 {
            f.write_str(digits)
        } else if before_point > 0 {
            let (whole, fraction) = digits.split_at(before_point as usize);
            write!(f, "{whole}.{fraction}")
        } else {
            write!(f, "0.{digits:0>width$}", width = -exponent as usize)
        }
    }
}

#[cfg(test)]
#[test]
fn exact_arithmetic_gives_the_bits_of_the_library() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut number = || {
        let exponent = match rng.u8(..20) {
            0 => rng.i32(EXPONENTS),
            1..4 => rng.i32(-20..20),
            _ => rng.i32(-4..=0),
        };
        let coefficient = (u128::from(rng.u64(..)) * u128::from(rng.u8(..5))) >> rng.u32(..68);
        match rng.u8(..50) {
            0 => Decimal([rng.u64(..), rng.u64(..)]),
            _ => Decimal::from_parts(rng.bool(), coefficient, exponent),
        }
    };
    let mut exact = 0;
    for _ in 0..100_000 {
        let a = number();
        let b = number();
        exact += usize::from(a.exact_sum(b).is_some());
        assert_eq!(a + b, a.library_sum(b), "{a} + {b}");
        assert_eq!(a - b, a.library_difference(b), "{a} - {b}");
        assert_eq!(a - a, a.library_difference(a), "{a} - {a}");
        assert_eq!(a * b, a.library_product(b), "{a} * {b}");
        assert_eq!(a.compare(b), a.library_order(b), "{a} against {b}");
        assert_eq!(a.to_f64().to_bits(), a.library_f64().to_bits(), "{a}");
        let bits = |(floor, is_below): (f64, bool)| (floor.to_bits(), is_below);
        assert_eq!(bits(a.floor_f64()), bits(a.library_floor()), "{a}");
        let whole = a.to_i64(Rounding::TowardZero);
        let expected = whole.filter(|&whole| a.library_order(whole.into()).is_eq());
        assert_eq!(a.to_exact_i64(), expected, "{a}");
    }
    assert!((50_000..95_000).contains(&exact), "{exact}");
}
