//! Filters and branches decide with a bit for each row, so that 64 rows are combined in one instruction.

use arrow::buffer::{BooleanBuffer, Buffer};
use wide::u8x16;

use crate::cpu::vectorized;

pub fn filled(len: usize, value: bool) -> BooleanBuffer {
    if value {
        BooleanBuffer::new_set(len)
    } else {
        BooleanBuffer::new_unset(len)
    }
}

fn from_words(mut words: Vec<u64>, len: usize) -> BooleanBuffer {
    words.iter_mut().for_each(|word| *word = word.to_le());
    BooleanBuffer::new(Buffer::from_vec(words), 0, len)
}

/// The mask, 64 rows at a time. The last word is filled with zeros.
#[inline]
pub fn words(mask: &BooleanBuffer) -> impl Iterator<Item = u64> {
    let chunks = mask.bit_chunks();
    chunks
        .iter()
        .chain((chunks.remainder_len() > 0).then(|| chunks.remainder_bits()))
}

/// Which items pass a test. The loop is vectorized if the test has no branch, and is then three to six times as fast
/// as the comparisons of arrow-ord, which are compiled for narrower vectors.
#[inline]
pub fn of<T: Copy>(items: &[T], test: impl Fn(T) -> bool) -> BooleanBuffer {
    let (blocks, rest) = items.as_chunks::<64>();
    let mut words = vec![0; blocks.len() + 1];
    vectorized(
        &mut words[..],
        #[inline(always)]
        |words| {
            for (word, block) in words.iter_mut().zip(blocks) {
                let mut truths = [0; 64];
                for (truth, &item) in truths.iter_mut().zip(block) {
                    *truth = if test(item) { 0xFF } else { 0 };
                }
                for (index, &vector) in truths.as_chunks::<16>().0.iter().enumerate() {
                    *word |= u64::from(u8x16::from_array(vector).to_bitmask()) << (16 * index);
                }
            }
        },
    );
    words[blocks.len()] = rest
        .iter()
        .rev()
        .fold(0, |word, &item| word << 1 | u64::from(test(item)));
    from_words(words, items.len())
}

/// A bit for each byte of the block that is that one.
#[inline(always)]
pub fn of_byte(block: &[u8; 64], byte: u8) -> u64 {
    let bits = |quarter: usize| {
        let vector = u8x16::from_array(block.as_chunks().0[quarter]);
        u64::from(vector.simd_eq(u8x16::splat(byte)).to_bitmask()) << (16 * quarter)
    };
    bits(0) | bits(1) | bits(2) | bits(3)
}

/// A function that tells how many bits are set before a row, or before the end.
pub fn ranks(mask: &BooleanBuffer) -> impl Fn(usize) -> usize + use<> {
    let mut counted = Vec::with_capacity(mask.len() / 64 + 2);
    let mut before = 0;
    for word in words(mask).chain([0]) {
        counted.push((before, word));
        before += word.count_ones() as usize;
    }
    #[inline(always)]
    move |row| {
        let (before, word) = counted[row / 64];
        before + (word & !(u64::MAX << (row % 64))).count_ones() as usize
    }
}

/// Moves the bits of `inner` to the places of the set bits of `outer`.
pub fn spread(outer: &BooleanBuffer, inner: &BooleanBuffer) -> BooleanBuffer {
    match inner.count_set_bits() {
        0 => return BooleanBuffer::new_unset(outer.len()),
        all if all == inner.len() => return outer.clone(),
        _ if inner.len() == outer.len() => return inner.clone(),
        _ => {}
    }
    let bits = words(inner).chain([0, 0]).collect::<Vec<_>>();
    let mut at = 0;
    let spread = |places: u64| {
        let next = (u128::from(bits[at / 64]) | u128::from(bits[at / 64 + 1]) << 64) >> (at % 64);
        at += places.count_ones() as usize;
        deposit(next as u64, places)
    };
    from_words(words(outer).map(spread).collect(), outer.len())
}

#[inline]
fn deposit(bits: u64, places: u64) -> u64 {
    #[cfg(target_arch = "x86_64")]
    if crate::cpu::has_avx2() {
        // SAFETY: the processor has BMI2.
        return unsafe { std::arch::x86_64::_pdep_u64(bits, places) };
    }
    deposit_portably(bits, places)
}

fn deposit_portably(mut bits: u64, mut places: u64) -> u64 {
    let mut word = 0;
    while places != 0 {
        word |= places & places.wrapping_neg() & (bits & 1).wrapping_neg();
        bits >>= 1;
        places &= places - 1;
    }
    word
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Rows;

    #[test]
    fn masks_agree_with_a_loop_over_the_rows() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let bytes = Vec::from_iter((0..rng.usize(..300)).map(|_| rng.u8(..)));
            let bound = rng.u8(..);
            let start = rng.usize(..=bytes.len());
            let outer = of(&bytes, |byte| byte < bound).slice(start, bytes.len() - start);
            let rows: Vec<u32> = (0..)
                .zip(&bytes[start..])
                .filter(|&(_, &byte)| byte < bound)
                .map(|(row, _)| row)
                .collect();
            assert_eq!(*Rows::of(&outer), rows);
            assert!(
                rows.iter()
                    .map(|&row| row as usize)
                    .map(ranks(&outer))
                    .eq(0..rows.len())
            );
            let inner: BooleanBuffer = rows.iter().map(|_| rng.bool()).collect();
            assert_eq!(
                *Rows::of(&spread(&outer, &inner)),
                Rows::of(&inner).pick::<_, Vec<_>>(&rows)
            );
            let bits = rng.u64(..);
            let places = rng.u64(..);
            assert_eq!(deposit(bits, places), deposit_portably(bits, places));
        }
    }
}
