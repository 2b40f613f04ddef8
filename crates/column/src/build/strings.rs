//! Kernels make a string for each row, with no allocation for any. A part of a string is a new view of the same bytes.

use std::hint::select_unpredictable;
use std::ops::Range;

use arrow::array::{ByteView, MAX_INLINE_VIEW_LEN, StringViewArray, make_view};
use wide::u8x16;

use crate::build::views::Views;
use crate::{Column, masks};

/// New strings.
pub struct StringBuilder(Views);

impl StringBuilder {
    /// With room for that many strings, and that many bytes of the long ones.
    pub fn with_capacity(len: usize, bytes: usize) -> StringBuilder {
        StringBuilder(Views::with_capacity(len, bytes))
    }

    #[inline]
    pub fn push(&mut self, text: &str) {
        self.0.push(text.as_bytes());
    }

    /// Adds one string, which has those parts.
    #[inline]
    pub fn push_parts<'a>(&mut self, parts: impl Iterator<Item = &'a str>) {
        self.0
            .push_with(|bytes| parts.for_each(|part| bytes.extend_from_slice(part.as_bytes())));
    }

    pub fn finish(self) -> Column {
        // SAFETY: it is given only `&str`.
        Column::String(unsafe { self.0.finish() })
    }
}

#[derive(Clone, Copy)]
pub enum Case {
    Lower,
    Upper,
}

/// The strings with their ASCII letters in that case. The long ones have `bytes` between them, which a `u32` holds.
pub fn recased(strings: &StringViewArray, bytes: usize, case: Case) -> Column {
    let first = u8x16::splat(match case {
        Case::Lower => b'A',
        Case::Upper => b'a',
    });
    let recase = |bytes: u128| {
        let vector = u8x16::from_array(bytes.to_le_bytes());
        let place = vector - first;
        let is_letter = place.min(u8x16::splat(25)).simd_eq(place);
        u128::from_le_bytes((vector ^ (is_letter & u8x16::splat(0x20))).to_array())
    };
    let mut text = Vec::with_capacity(bytes);
    let view = |(row, &view): (usize, &u128)| {
        // No length that a view holds in itself is a letter.
        if view as u32 <= MAX_INLINE_VIEW_LEN {
            return recase(view);
        }
        let view = ByteView {
            length: view as u32,
            prefix: (recase(view) >> 32) as u32,
            buffer_index: 0,
            offset: u32::try_from(text.len()).expect("the caller has counted the bytes"),
        };
        text.extend_from_slice(strings.value(row).as_bytes());
        view.as_u128()
    };
    let views = Vec::from_iter(strings.views().iter().enumerate().map(view));
    match case {
        Case::Lower => text.make_ascii_lowercase(),
        Case::Upper => text.make_ascii_uppercase(),
    }
    let buffers = Vec::from_iter((!text.is_empty()).then(|| text.into()));
    // SAFETY: each view stands for a copy of a string in which only ASCII has changed, and in the same way.
    Column::String(unsafe { StringViewArray::new_unchecked(views.into(), buffers.into(), None) })
}

/// The view of the `len` bytes that `start` begins with, which lie at that place.
#[inline(always)]
fn view_of(start: u128, len: u32, buffer_index: u32, offset: u32) -> u128 {
    let inline =
        (start << 32 | u128::from(len)) & u128::MAX >> (96u32.wrapping_sub(len << 3) % 128);
    let pointer = ByteView {
        length: len,
        prefix: start as u32,
        buffer_index,
        offset,
    };
    select_unpredictable(len <= MAX_INLINE_VIEW_LEN, inline, pointer.as_u128())
}

/// How many bytes are searched for a separator at a time.
const BLOCK: usize = 64;

/// Parts of some strings, whose bytes stay shared.
pub struct Substrings<'a> {
    source: &'a StringViewArray,
    views: Vec<u128>,
    /// A copy of a string that has too few bytes after it to be read in whole vectors.
    padded: Vec<u8>,
}

impl<'a> Substrings<'a> {
    pub fn new(source: &'a StringViewArray) -> Substrings<'a> {
        Substrings {
            source,
            views: Vec::with_capacity(source.views().len()),
            padded: Vec::new(),
        }
    }

    pub fn count(&self) -> usize {
        self.views.len()
    }

    /// Adds those bytes of one row. They must be whole characters.
    #[inline(always)]
    pub fn push(&mut self, row: usize, bytes: Range<usize>) {
        let part = &self.source.value(row)[bytes.clone()];
        let view = self.source.views()[row];
        let len = part.len() as u32;
        if view as u32 <= MAX_INLINE_VIEW_LEN {
            self.views
                .push(view_of(view >> 32 >> (8 * bytes.start), len, 0, 0));
            return;
        }
        let ByteView {
            buffer_index,
            offset,
            ..
        } = view.into();
        let offset = offset + bytes.start as u32;
        let buffer = &self.source.data_buffers()[buffer_index as usize];
        let Some(&start) = buffer[offset as usize..].first_chunk() else {
            self.views
                .push(make_view(part.as_bytes(), buffer_index, offset));
            return;
        };
        let start = u128::from_le_bytes(start);
        self.views.push(view_of(start, len, buffer_index, offset));
    }

    /// Adds the parts of one row between the occurrences of an ASCII character.
    #[inline(always)]
    pub fn push_split(&mut self, row: usize, separator: u8) {
        assert!(separator.is_ascii(), "parts must be whole characters");
        let ByteView {
            length,
            buffer_index,
            offset,
            ..
        } = self.source.views()[row].into();
        let len = length as usize;
        let onward = match length {
            ..=MAX_INLINE_VIEW_LEN => &[][..],
            _ => &self.source.data_buffers()[buffer_index as usize][offset as usize..],
        };
        let bytes = onward.get(..len + BLOCK).unwrap_or_else(|| {
            self.padded.resize(self.padded.len().max(len + BLOCK), 0);
            self.padded[..len].copy_from_slice(self.source.value(row).as_bytes());
            &self.padded
        });
        let mut push = |start: usize, end: usize| {
            let first = u128::from_le_bytes(*bytes[start..].first_chunk().expect("it is padded"));
            let offset = offset.wrapping_add(start as u32);
            self.views
                .push(view_of(first, (end - start) as u32, buffer_index, offset));
        };
        let mut start = 0;
        for (at, block) in (0..len).step_by(BLOCK).zip(bytes.as_chunks::<BLOCK>().0) {
            let within = u64::MAX >> BLOCK.saturating_sub(len - at);
            let mut found = masks::of_byte(block, separator) & within;
            while found != 0 {
                let end = at + found.trailing_zeros() as usize;
                push(start, end);
                start = end + 1;
                found &= found - 1;
            }
        }
        push(start, len);
    }

    pub fn finish(self) -> Column {
        let buffers = self.source.data_buffers().clone();
        // SAFETY: each view stands for a `&str` within a string of the source.
        Column::String(unsafe { StringViewArray::new_unchecked(self.views.into(), buffers, None) })
    }
}
