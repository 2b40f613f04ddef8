//! Integers in blocks, each as its least and the bits by which the others exceed that.
//!
//! Positions, ids, dates, codes and lengths lie close to their neighbours, and so shrink to a third or less.

use arrow::datatypes::ArrowNativeType;
use bitpacking::{BitPacker, BitPacker4x};
use bytemuck::Pod;

use super::{EncodedBatch, all, number};
use crate::cpu::vectorized;

const BLOCK: usize = BitPacker4x::BLOCK_LEN;

/// The packer takes this many bits of each integer at a time.
const WORD_BITS: u8 = 32;

pub trait Integer: ArrowNativeType + Pod + Ord + Into<i64> {
    fn wrapped(integer: i64) -> Self;
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Integer for $type {
            #[inline(always)]
            fn wrapped(integer: i64) -> $type {
                integer as $type
            }
        }
    )*};
}
integers!(u8, u32, i32, i64);

/// Where each word of that many bits starts, and its width.
#[inline(always)]
fn words(bits: u8) -> impl Iterator<Item = (u8, u8)> {
    (0..bits)
        .step_by(WORD_BITS.into())
        .map(move |shift| (shift, WORD_BITS.min(bits - shift)))
}

impl EncodedBatch {
    pub(super) fn put_integers<T: Integer>(&mut self, integers: &[T]) {
        let (blocks, rest) = integers.as_chunks::<BLOCK>();
        let packer = BitPacker4x::new();
        self.put(blocks.len());
        self.decoded_bytes += size_of_val(blocks);
        let mut own = [0; BLOCK];
        let mut packed = [0; 4 * BLOCK];
        vectorized(
            &mut self.bytes,
            #[inline(always)]
            |out| {
                for block in blocks {
                    let widen =
                        |(least, most): (T, T), &integer| (least.min(integer), most.max(integer));
                    let (least, most) = block.iter().fold((block[0], block[0]), widen);
                    let excess = |integer: T| integer.into().wrapping_sub(least.into()) as u64;
                    let bits = (u64::BITS - excess(most).leading_zeros()) as u8;
                    out.extend_from_slice(bytemuck::bytes_of(&least));
                    out.push(bits);
                    for (shift, width) in words(bits) {
                        own.iter_mut()
                            .zip(block)
                            .for_each(|(word, &integer)| *word = (excess(integer) >> shift) as u32);
                        let len = packer.compress(&own, &mut packed, width);
                        out.extend_from_slice(&packed[..len]);
                    }
                }
            },
        );
        self.put_all(rest);
    }
}

pub fn integers<T: Integer>(bytes: &mut &[u8]) -> Option<Vec<T>> {
    let blocks = number(bytes).filter(|&blocks| blocks <= bytes.len())?;
    let packer = BitPacker4x::new();
    let mut integers = Vec::with_capacity(blocks * BLOCK + if blocks > 0 { BLOCK } else { 0 });
    let mut own = [0; BLOCK];
    vectorized(
        &mut integers,
        #[inline(always)]
        |integers| {
            for _ in 0..blocks {
                let mut block =
                    [bytemuck::pod_read_unaligned::<T>(bytes.split_off(..size_of::<T>())?); BLOCK];
                for (shift, width) in words(*bytes.split_off_first().filter(|&&bits| bits <= 64)?) {
                    packer.decompress(
                        bytes.split_off(..BitPacker4x::compressed_block_size(width))?,
                        &mut own,
                        width,
                    );
                    let add = |integer: T, word: u32| {
                        T::wrapped(integer.into().wrapping_add(i64::from(word) << shift))
                    };
                    block
                        .iter_mut()
                        .zip(&own)
                        .for_each(|(integer, &word)| *integer = add(*integer, word));
                }
                integers.extend_from_slice(&block);
            }
            Some(())
        },
    )?;
    integers.extend(all::<T>(bytes)?);
    Some(integers)
}

#[cfg(test)]
#[test]
fn integers_of_every_width_come_back_from_about_that_many_bits() {
    fn check<T: Integer>(rng: &mut fastrand::Rng, bits: u32, least: i64) {
        let excess =
            |rng: &mut fastrand::Rng| rng.u64(..).checked_shr(64 - bits).unwrap_or(0) as i64;
        let own: Vec<T> = (0..10 * BLOCK + rng.usize(..3))
            .map(|_| T::wrapped(least.wrapping_add(excess(rng))))
            .collect();
        let mut encoded = EncodedBatch::default();
        encoded.put_integers(&own);
        assert!(
            encoded.bytes.len() <= own.len() * (bits as usize + 1) / 8,
            "{bits} bits"
        );
        assert_eq!(integers(&mut &encoded.bytes[..]), Some(own));
        assert_eq!(
            integers::<T>(&mut &encoded.bytes[..rng.usize(..encoded.bytes.len())]),
            None
        );
    }
    let rng = &mut fastrand::Rng::with_seed(1);
    for bits in 0..=64 {
        check::<i64>(rng, bits, i64::MIN);
        check::<i64>(rng, bits.min(63), -5);
        check::<i32>(rng, bits.min(32), i32::MIN.into());
        check::<u32>(rng, bits.min(32), (1 << 32) - (1 << bits.min(32)));
        check::<u8>(rng, bits.min(8), 0);
    }
}
