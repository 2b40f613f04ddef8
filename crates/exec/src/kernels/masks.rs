//! Bit masks over rows.

use arrow::buffer::{BooleanBuffer, MutableBuffer};
use arrow::util::bit_util::set_bit;

pub fn filled(len: usize, value: bool) -> BooleanBuffer {
    if value { BooleanBuffer::new_set(len) } else { BooleanBuffer::new_unset(len) }
}

/// Moves the bits of `inner` to the places of the set bits of `outer`.
pub fn spread(outer: &BooleanBuffer, inner: &BooleanBuffer) -> BooleanBuffer {
    if inner.len() == outer.len() {
        return inner.clone();
    }
    let mut bits = MutableBuffer::new_null(outer.len());
    outer.set_indices().zip(inner).filter(|&(_, bit)| bit).for_each(|(row, _)| set_bit(&mut bits, row));
    BooleanBuffer::new(bits.into(), 0, outer.len())
}
