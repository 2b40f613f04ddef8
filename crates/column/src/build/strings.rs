//! Kernels make a string for each row, with no allocation for any. A part of a string is a new view of the same bytes.

use std::hint::select_unpredictable;
use std::ops::Range;

use arrow::array::{ByteView, MAX_INLINE_VIEW_LEN, StringViewArray, make_view};

use crate::Column;
use crate::build::views::Views;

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

    /// Adds a copy of a string, which `edit` changes in place.
    #[inline]
    pub fn push_edited(&mut self, text: &str, edit: impl FnOnce(&mut str)) {
        self.0.push_with(|bytes| {
            let start = bytes.len();
            bytes.extend_from_slice(text.as_bytes());
            // SAFETY: these are the bytes of a `&str`.
            edit(unsafe { str::from_utf8_unchecked_mut(&mut bytes[start..]) });
        });
    }

    pub fn finish(self) -> Column {
        // SAFETY: it is given only `&str`.
        Column::String(unsafe { self.0.finish() })
    }
}

/// Parts of some strings, whose bytes stay shared.
pub struct Substrings<'a> {
    source: &'a StringViewArray,
    views: Vec<u128>,
}

impl<'a> Substrings<'a> {
    pub fn new(source: &'a StringViewArray) -> Substrings<'a> {
        Substrings {
            source,
            views: Vec::with_capacity(source.views().len()),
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
        let inline = |start: u128| {
            (start << 32 | u128::from(len)) & u128::MAX >> (96u32.wrapping_sub(8 * len) % 128)
        };
        if view as u32 <= MAX_INLINE_VIEW_LEN {
            self.views.push(inline(view >> 32 >> (8 * bytes.start)));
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
        let pointer = ByteView {
            length: len,
            prefix: start as u32,
            buffer_index,
            offset,
        };
        self.views.push(select_unpredictable(
            len <= MAX_INLINE_VIEW_LEN,
            inline(start),
            pointer.as_u128(),
        ));
    }

    pub fn finish(self) -> Column {
        let buffers = self.source.data_buffers().clone();
        // SAFETY: each view stands for a `&str` within a string of the source.
        Column::String(unsafe { StringViewArray::new_unchecked(self.views.into(), buffers, None) })
    }
}
