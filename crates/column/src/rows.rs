//! A list of row numbers.

use std::ops::Deref;

use arrow::array::UInt32Array;
use arrow::buffer::BooleanBuffer;

/// Rows of a column, in any order and perhaps repeated. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Rows(pub(crate) UInt32Array);

impl Rows {
    /// The rows whose bit is set.
    pub fn of(mask: &BooleanBuffer) -> Rows {
        let mut rows = Vec::with_capacity(mask.count_set_bits());
        rows.extend(mask.set_indices_u32());
        rows.into()
    }

    /// These rows' entries in a slice.
    pub fn pick<T: Copy, C: FromIterator<T>>(&self, from: &[T]) -> C {
        self.iter().map(|&row| from[row as usize]).collect()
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
    fn from_iter<I: IntoIterator<Item = u32>>(rows: I) -> Rows {
        Vec::from_iter(rows).into()
    }
}
