//! ObjectIds and decimals are the keys and the money of MongoDB's data, so joins, groups and sums need typed loops over
//! them. Both lie as Arrow's `FixedSizeBinary` does, with the width in the type so that a loop moves whole values.

use std::ops::Range;

use aggrow_value::Decimal;
use arrow::array::{Array, FixedSizeBinaryArray};
use arrow::buffer::Buffer;

use crate::{Rows, cpu};

/// Values of `N` bytes each, one after another. Cheap to clone.
#[derive(Clone, Debug)]
pub struct FixedBytes<const N: usize> {
    buffer: Buffer,
}

/// Their bytes compare as the ids do.
pub type ObjectIds = FixedBytes<12>;

/// IEEE 754 decimal128 in the binary integer encoding, little-endian, as in BSON. Equal numbers may differ in their
/// bytes, as 1.0 and 1.00 do.
pub type Decimals = FixedBytes<16>;

impl<const N: usize> FixedBytes<N> {
    /// Shares a buffer of whole values.
    pub fn new(buffer: Buffer) -> Self {
        assert!(buffer.len().is_multiple_of(N), "a value is cut short");
        FixedBytes { buffer }
    }

    /// Shares the values of an array that has no nulls. `None` if they have another width.
    pub fn from_arrow(array: &FixedSizeBinaryArray) -> Option<Self> {
        (array.value_length() as usize == N)
            .then(|| FixedBytes::new(array.values().slice_with_length(0, N * array.len())))
    }

    pub fn buffer(&self) -> &Buffer {
        &self.buffer
    }

    #[inline]
    pub fn values(&self) -> &[[u8; N]] {
        self.buffer.as_chunks().0
    }

    pub fn len(&self) -> usize {
        self.buffer.len() / N
    }

    pub fn is_empty(&self) -> bool {
        self.buffer.is_empty()
    }

    pub(crate) fn slice(&self, range: Range<usize>) -> Self {
        FixedBytes::new(
            self.buffer
                .slice_with_length(N * range.start, N * range.len()),
        )
    }

    /// Arrow's `take` calls `memcpy` for each value of 12 bytes.
    pub(crate) fn take(&self, rows: &Rows) -> Self {
        rows.pick::<_, Vec<_>>(self.values()).into()
    }
}

impl Decimals {
    #[inline]
    pub fn decimal(&self, row: usize) -> Decimal {
        Decimal::from_bytes(self.values()[row])
    }

    pub fn decimals(&self) -> impl ExactSizeIterator<Item = Decimal> {
        self.values().iter().map(|&bits| Decimal::from_bytes(bits))
    }

    /// The digits of each and their one exponent, if they have one, as sums of money do, and longs hold the digits.
    pub fn uniform_digits(&self) -> Option<(Vec<i64>, i32)> {
        let first = self.decimals().next()?;
        let exponent = first.as_scaled()?.exponent;
        let mut are_alike = true;
        let digits = cpu::map(self.values(), |bits| {
            let (digits, is_alike) = Decimal::from_bytes(bits).digits_if_like(first);
            are_alike &= is_alike;
            digits
        });
        are_alike.then_some((digits, exponent))
    }

    /// The digits of each under the lowest of their exponents, if longs hold them. They compare as the numbers do.
    pub fn common_digits(&self) -> Option<Vec<i64>> {
        if let Some((digits, _)) = self.uniform_digits() {
            return Some(digits);
        }
        let mut lowest = i32::MAX;
        for decimal in self.decimals() {
            lowest = lowest.min(decimal.as_scaled()?.exponent);
        }
        let mut all = Vec::with_capacity(self.len());
        for decimal in self.decimals() {
            all.push(decimal.as_scaled()?.digits_at(lowest)?.try_into().ok()?);
        }
        Some(all)
    }
}

impl<const N: usize> From<Vec<[u8; N]>> for FixedBytes<N> {
    fn from(values: Vec<[u8; N]>) -> Self {
        FixedBytes::new(Buffer::from_vec(values.into_flattened()))
    }
}
