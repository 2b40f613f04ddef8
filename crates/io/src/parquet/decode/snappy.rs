//! Snappy's block format, which most Parquet pages have.
//!
//! Decompression is most of a scan, and what it costs is mispredicted branches. So a literal and a copy take one path
//! here, which moves 32 bytes whatever their length.

use std::hint::select_unpredictable;

use aggrow_column::cpu::vectorized;

use super::varint;

/// What the quick path moves at a time.
const BLOCK: usize = 32;

/// An element of three bytes gives at most 64.
const MAX_RATIO: usize = 22;

/// For each tag: the length of its element, or more than a block if it is a rare kind; and a short copy's high offset.
static TAGS: [(u8, u16); 256] = {
    let (mut tags, mut tag) = ([(u8::MAX, 0); 256], 0);
    while tag < 256 {
        match tag & 3 {
            0 | 2 => tags[tag] = (tag as u8 / 4 + 1, 0),
            1 => tags[tag] = (tag as u8 / 4 % 8 + 4, (tag as u16 / 32) << 8),
            _ => {}
        }
        tag += 1;
    }
    tags
};

/// `None` if the input is damaged.
pub fn decompress(input: &[u8]) -> Option<Vec<u8>> {
    let mut at = 0;
    let len = varint(input, &mut at).filter(|&len| len / MAX_RATIO <= input.len())?;
    let mut out = Vec::with_capacity(len + BLOCK);
    while at < input.len() {
        at = vectorized(
            &mut out,
            #[inline(always)]
            |out| short_elements(input, at, out, len),
        );
        at = any_element(input, at, &mut out, len)?;
    }
    (out.len() == len).then_some(out)
}

/// Takes elements of at most a block that do not overlap their own output, and never the input's last one.
#[inline(always)]
fn short_elements(input: &[u8], mut at: usize, out: &mut Vec<u8>, len: usize) -> usize {
    assert!(out.capacity() >= len + BLOCK);
    let (source, target, mut written) = (input.as_ptr(), out.as_mut_ptr(), out.len());
    while at + BLOCK + 1 < input.len() && written <= len {
        // SAFETY: the tag and a block after it are in the input, and the output has room for a block after `written`.
        // A copy starts at a byte that has been written, and its first `length` bytes have all been. The rest of the
        // block moves as bytes that may be uninitialized, and lies beyond the new length.
        unsafe {
            let tag = usize::from(*source.add(at));
            let (kind, (length, high)) = (tag & 3, TAGS[tag]);
            let low = u16::from_le(source.add(at + 1).cast::<u16>().read_unaligned());
            let (length, offset) =
                (usize::from(length), usize::from(high | low & (0xFFFF_00FF_0000u64 >> (16 * kind)) as u16));
            let (is_literal, is_valid_copy) = (kind == 0, (length <= offset) & (offset <= written));
            if !((length <= BLOCK) & (is_literal | is_valid_copy)) {
                break;
            }
            let from = select_unpredictable(is_literal, source.add(at + 1), target.add(written - offset).cast_const());
            std::ptr::copy(from, target.add(written), BLOCK);
            written += length;
            at += select_unpredictable(is_literal, tag / 4 + 2, kind + 1);
        }
    }
    // SAFETY: all bytes below `written` have been written.
    unsafe { out.set_len(written) };
    at
}

#[inline]
fn any_element(input: &[u8], at: usize, out: &mut Vec<u8>, len: usize) -> Option<usize> {
    let (tag, room) = (usize::from(*input.get(at)?), len.checked_sub(out.len())?);
    let extra = [(tag / 4).saturating_sub(59), 1, 2, 4][tag & 3];
    let number =
        input.get(at + 1..at + 1 + extra)?.iter().rev().fold(0, |number, &byte| number << 8 | usize::from(byte));
    let at = at + 1 + extra;
    if tag & 3 == 0 {
        let length = if extra == 0 { tag / 4 } else { number }.checked_add(1).filter(|&length| length <= room)?;
        out.extend_from_slice(input.get(at..at + length)?);
        return Some(at + length);
    }
    let (length, offset) =
        if tag & 3 == 1 { (tag / 4 % 8 + 4, (tag / 32) << 8 | number) } else { (tag / 4 + 1, number) };
    let (start, end) = (out.len().checked_sub(offset).filter(|_| offset > 0 && length <= room)?, out.len() + length);
    while out.len() < end {
        out.extend_from_within(start..out.len().min(start + end - out.len()));
    }
    Some(at)
}

#[cfg(test)]
mod tests {
    #[test]
    fn agrees_with_the_snap_crate_on_sound_and_damaged_input() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let (mut plain, longest) = (vec![rng.u8(..)], 1 << rng.usize(1..9));
            for _ in 0..rng.usize(..60) {
                let (length, offset, is_new) = (rng.usize(..longest), rng.usize(1..=plain.len()), rng.bool());
                (0..length).for_each(|_| plain.push(if is_new { rng.u8(..) } else { plain[plain.len() - offset] }));
            }
            let mut packed = snap::raw::Encoder::new().compress_vec(&plain).unwrap();
            assert_eq!(super::decompress(&packed), Some(plain));
            let place = rng.usize(2..packed.len());
            packed[place] = rng.u8(..);
            assert_eq!(super::decompress(&packed), snap::raw::Decoder::new().decompress_vec(&packed).ok());
        }
    }
}
