//! Snappy's raw format.
//!
//! Pages of short strings change between literals and copies every few bytes, in no pattern that a processor predicts.
//! So both are one move of a fixed size here, whose source is chosen without a branch. On such pages that is about 1.5
//! times as fast as the snap crate. With that crate the benchmark's `bottom3_per_genre` and `top100_nested_and_string`, which
//! read titles, take 10% longer as whole queries; most other questions are the same. Below 5% it would not be worth `unsafe`.

use std::hint::select_unpredictable as select;
use std::ptr::copy;

/// The most that a short element holds: a copy, or a literal whose length is in its tag.
const SHORT: usize = 64;

/// How far past its start the moves of a short element may reach.
const REACH: usize = SHORT + 16;

/// No element gives more bytes than this for each of its own.
const MAX_RATIO: usize = 22;

/// For each tag: its length, the mask of the offset in the next two bytes, and the rest of the offset. A short literal
/// has an offset that passes every check, and what is not a short element has one that fails.
static TAGS: [(u32, u16, u16); 256] = {
    let mut table = [(0, 0, 0); 256];
    let mut tag = 0;
    while tag < 256 {
        let rest = tag as u32 >> 2;
        table[tag] = match tag & 3 {
            0 if rest < 60 => (rest + 1, 0, SHORT as u16),
            1 => (4 + (rest & 7), 0xFF, (rest as u16 >> 3) << 8),
            2 => (rest + 1, 0xFFFF, 0),
            _ => (1, 0, 0),
        };
        tag += 1;
    }
    table
};

/// `None` if the bytes are damaged.
pub fn decompress(mut input: &[u8]) -> Option<Vec<u8>> {
    let digits = input.split_off(..=input.iter().take(5).position(|&byte| byte < 0x80)?)?;
    let len = digits
        .iter()
        .rev()
        .fold(0, |len: u64, &digit| len << 7 | u64::from(digit & 0x7F));
    let len = usize::try_from(len)
        .ok()
        .filter(|len| len / MAX_RATIO <= input.len())?;
    let mut output = Vec::new();
    output.try_reserve_exact(len).ok()?;
    while !input.is_empty() {
        if output.len() >= SHORT {
            input = short_elements(input, &mut output);
        }
        input = any_element(input, &mut output, len)?;
    }
    (output.len() == len).then_some(output)
}

/// Takes valid short elements while both buffers have room to spare, and gives the rest, which is not empty.
#[inline(always)]
fn short_elements<'a>(input: &'a [u8], output: &mut Vec<u8>) -> &'a [u8] {
    let from = input.as_ptr();
    let to = output.as_mut_ptr();
    let mut read = 0;
    let mut written = output.len();
    let read_limit = input.len().saturating_sub(REACH);
    let write_limit = output.capacity().saturating_sub(REACH);
    // SAFETY: the limits leave `REACH` bytes in both buffers, and a copy starts within what has been written. A move may
    // carry bytes that are not yet set, but only to places past its element, which later ones overwrite.
    unsafe {
        while read < read_limit && written < write_limit {
            let tag = usize::from(*from.add(read));
            let (length, mask, high) = TAGS[tag];
            let offset = usize::from(
                u16::from_le(from.add(read + 1).cast::<u16>().read_unaligned()) & mask | high,
            );
            if offset.wrapping_sub(1) >= written {
                break;
            }
            let length = length as usize;
            let is_literal = tag & 3 == 0;
            let target = to.add(written);
            let source = select(is_literal, from.add(read + 1), target.sub(offset));
            if offset >= length {
                copy(source, target, SHORT / 2);
                if length > SHORT / 2 {
                    copy(source.add(SHORT / 2), target.add(SHORT / 2), SHORT / 2);
                }
            } else {
                // The copy repeats a pattern. That is doubled until it is as long as a move.
                let mut done = 0;
                let mut period = offset;
                while done < length {
                    copy(target.add(done).sub(period), target.add(done), 16);
                    done += period.min(16);
                    if period < 16 {
                        period *= 2;
                    }
                }
            }
            written += length;
            read += select(is_literal, (tag >> 2) + 2, (tag & 3) + 1);
        }
        output.set_len(written);
    }
    &input[read..]
}

/// Takes one element, unless the output would grow past `len`, and gives the rest.
#[inline]
fn any_element<'a>(mut input: &'a [u8], output: &mut Vec<u8>, len: usize) -> Option<&'a [u8]> {
    let tag = usize::from(*input.split_off_first()?);
    let mut number = |size| {
        Some(
            input
                .split_off(..size)?
                .iter()
                .rev()
                .fold(0, |number, &byte| number << 8 | usize::from(byte)),
        )
    };
    let (length, offset) = match (tag & 3, tag >> 2) {
        (0, rest @ ..60) => (rest + 1, None),
        (0, rest) => (number(rest - 59)?.checked_add(1)?, None),
        (1, rest) => (4 + (rest & 7), Some(rest >> 3 << 8 | number(1)?)),
        (kind, rest) => (rest + 1, Some(number(2 * kind - 2)?)),
    };
    let end = output.len().checked_add(length).filter(|&end| end <= len)?;
    match offset {
        None => output.extend_from_slice(input.split_off(..length)?),
        Some(offset) => {
            let start = output.len().checked_sub(offset).filter(|_| offset > 0)?;
            while output.len() < end {
                output.extend_from_within(start..output.len().min(start + end - output.len()));
            }
        }
    }
    Some(input)
}

#[cfg(test)]
#[test]
fn it_agrees_with_the_library_on_sound_and_damaged_bytes() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut refused = 0;
    for _ in 0..3000 {
        let mut plain = vec![0];
        for _ in 0..rng.usize(..60) {
            let [length, offset] = [(); 2].map(|()| 1 + (rng.usize(..256) >> rng.usize(..8)));
            for _ in 0..length {
                plain.push(if offset % 3 == 0 {
                    rng.u8(..)
                } else {
                    plain[plain.len().saturating_sub(offset)]
                });
            }
        }
        let mut bytes = snap::raw::Encoder::new().compress_vec(&plain).unwrap();
        assert_eq!(decompress(&bytes), Some(plain));
        let at = rng.usize(..bytes.len());
        if rng.u8(..8) == 0 {
            bytes.truncate(at)
        } else {
            bytes[at] = rng.u8(..)
        }
        let expected = snap::raw::Decoder::new().decompress_vec(&bytes).ok();
        refused += usize::from(expected.is_none());
        assert_eq!(decompress(&bytes), expected);
    }
    assert!((300..2700).contains(&refused), "{refused}");
}
