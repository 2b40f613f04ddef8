//! A filter, a sort and a join each end in a list of row numbers, by which every column is then taken.

use std::ops::{Deref, Range};

use arrow::array::UInt32Array;
use arrow::buffer::BooleanBuffer;

use crate::cpu::{gather, vectorized};
use crate::masks;

/// Rows of a column, in any order and perhaps repeated. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Rows(UInt32Array);

/// For each byte, the places of its set bits.
static SET_BITS: [[u8; 8]; 256] = {
    let mut table = [[0; 8]; 256];
    let mut byte = 0;
    while byte < 256 {
        let mut bits = byte as u8;
        let mut count = 0;
        while bits != 0 {
            table[byte][count] = bits.trailing_zeros() as u8;
            bits &= bits - 1;
            count += 1;
        }
        byte += 1;
    }
    table
};

impl Rows {
    /// From an array without nulls.
    pub(crate) fn from_arrow(rows: UInt32Array) -> Rows {
        Rows(rows)
    }

    pub(crate) fn as_arrow(&self) -> &UInt32Array {
        &self.0
    }

    /// The rows whose bit is set.
    pub fn of(mask: &BooleanBuffer) -> Rows {
        let total = mask.count_set_bits();
        let mut rows = vec![0; total + 8];
        // Eight places are written for each byte, so no branch depends on how many bits it has.
        vectorized(
            &mut rows[..],
            #[inline(always)]
            |rows| {
                let mut count = 0;
                for (start, word) in (0u32..)
                    .step_by(64)
                    .zip(masks::words(mask))
                    .filter(|&(_, word)| word != 0)
                {
                    for (start, byte) in (start..).step_by(8).zip(word.to_le_bytes()) {
                        let places = SET_BITS[byte as usize].map(|place| start + u32::from(place));
                        rows[count..count + 8].copy_from_slice(&places);
                        count += byte.count_ones() as usize;
                    }
                }
            },
        );
        rows.truncate(total);
        rows.into()
    }

    /// These rows' entries in a slice. It is Arrow's `take` for items of any type.
    #[inline]
    pub fn pick<T: Copy, C: From<Vec<T>>>(&self, from: &[T]) -> C {
        gather(from, self).into()
    }

    pub fn slice(&self, range: Range<usize>) -> Rows {
        Rows(self.0.slice(range.start, range.len()))
    }
}

impl Deref for Rows {
    type Target = [u32];

    #[inline]
    fn deref(&self) -> &[u32] {
        self.0.values()
    }
}

impl From<Vec<u32>> for Rows {
    fn from(rows: Vec<u32>) -> Rows {
        Rows(rows.into())
    }
}

impl FromIterator<u32> for Rows {
    #[inline]
    fn from_iter<I: IntoIterator<Item = u32>>(rows: I) -> Rows {
        Vec::from_iter(rows).into()
    }
}
