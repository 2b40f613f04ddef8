//! JSON becomes BSON while it is parsed, so a value's length is known only once it is written. This builder of Arrow's
//! view layout lets the caller write in place, which Arrow's own does not.

use std::hint::select_unpredictable;

use arrow::array::{BinaryViewArray, GenericByteViewArray, make_view};
use arrow::buffer::Buffer;
use arrow::datatypes::ByteViewType;
use wide::u8x16;

use crate::Limit;

/// The most that a view holds in itself.
const INLINE: usize = 12;
/// A view's offset has 32 bits, so a buffer is closed well before it overflows them.
const BUFFER_BYTES: usize = 1 << 30;
/// An estimate that falls short by a byte would double the buffer.
const MARGIN: f64 = 1.08;

#[derive(Default)]
pub(crate) struct Views {
    views: Vec<u128>,
    closed: Vec<Buffer>,
    bytes: Vec<u8>,
}

impl Views {
    /// With room for that many values, and that many bytes of those that no view holds in itself.
    pub fn with_capacity(len: usize, bytes: usize) -> Views {
        let bytes = Vec::with_capacity(if bytes > 0 {
            bytes.min(BUFFER_BYTES) + size_of::<u128>()
        } else {
            0
        });
        Views {
            views: Vec::with_capacity(len),
            closed: Vec::new(),
            bytes,
        }
    }

    pub fn len(&self) -> usize {
        self.views.len()
    }

    /// Makes room for that many times the bytes so far, and a little more.
    pub fn reserve_times(&mut self, times: f64) {
        let bytes = (self.bytes.len() as f64 * times * MARGIN) as usize;
        self.bytes
            .reserve_exact(bytes.min(BUFFER_BYTES).saturating_sub(self.bytes.len()));
    }

    #[inline]
    pub fn push(&mut self, value: &[u8]) {
        if value.len() <= INLINE {
            self.views.push(make_view(value, 0, 0));
        } else {
            self.push_with(|bytes| bytes.extend_from_slice(value));
        }
    }

    /// The same for the first `len` of the bytes, in whole vectors; or else `false`, if they are many or not ASCII.
    #[inline(always)]
    pub fn push_ascii(&mut self, bytes: &[u8], len: usize) -> bool {
        let Some(window) = bytes
            .first_chunk::<32>()
            .filter(|_| len <= 32 && self.bytes.len() < BUFFER_BYTES)
        else {
            return false;
        };
        let halves = window.as_chunks::<16>().0;
        let [low, high] =
            [0, 1].map(|half| u64::from(u8x16::from_array(halves[half]).to_bitmask()));
        if ((low | high << 16).trailing_zeros() as usize) < len {
            return false;
        }
        let start = u128::from_le_bytes(halves[0]) << 32 | len as u128;
        let offset = self.bytes.len();
        let inline = start & u128::MAX >> ((96usize.wrapping_sub(8 * len)) % 128);
        let pointer = u128::from(start as u64)
            | u128::from((offset as u64) << 32 | self.closed.len() as u64) << 64;
        append_prefix(
            &mut self.bytes,
            window,
            select_unpredictable(len <= INLINE, 0, len),
        );
        self.views
            .push(select_unpredictable(len <= INLINE, inline, pointer));
        true
    }

    /// Adds the first `shared` bytes of `prefix` and then `rest`. `prefix` has the first bytes of that value, and then
    /// zeros.
    #[inline(always)]
    pub fn push_joined(&mut self, prefix: u128, shared: usize, rest: &[u8]) {
        let start = prefix << 32 | (shared + rest.len()) as u128;
        if shared + rest.len() <= INLINE {
            self.views.push(start);
            return;
        }
        self.close_if_full();
        let offset = self.bytes.len();
        self.views.push(
            u128::from(start as u64)
                | u128::from((offset as u64) << 32 | self.closed.len() as u64) << 64,
        );
        append_prefix(&mut self.bytes, &prefix.to_le_bytes(), shared);
        self.bytes.extend_from_slice(rest);
    }

    #[inline(always)]
    fn close_if_full(&mut self) {
        if self.bytes.len() > BUFFER_BYTES {
            self.closed.push(std::mem::take(&mut self.bytes).into());
        }
    }

    /// Adds the value that `write` appends.
    #[inline]
    pub fn push_with<T>(&mut self, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        self.close_if_full();
        let start = self.bytes.len();
        let result = write(&mut self.bytes);
        Limit::VALUE_BYTES.enforce(self.bytes.len() - start);
        self.views.push(make_view(
            &self.bytes[start..],
            self.closed.len() as u32,
            start as u32,
        ));
        if self.bytes.len() - start <= INLINE {
            self.bytes.truncate(start);
        }
        result
    }

    pub fn finish_binary(self) -> BinaryViewArray {
        // SAFETY: they are no strings.
        unsafe { self.finish() }
    }

    /// # Safety
    /// For a string type, every value must be UTF-8.
    pub unsafe fn finish<T: ByteViewType>(mut self) -> GenericByteViewArray<T> {
        self.closed
            .extend((!self.bytes.is_empty()).then(|| self.bytes.into()));
        // SAFETY: each view was made from the bytes that it points to, and the caller vouches for their content.
        // Skipping Arrow's validation saves a second pass over every value.
        unsafe { GenericByteViewArray::new_unchecked(self.views.into(), self.closed.into(), None) }
    }
}

/// Appends the first `len` bytes of a window, by one move of them all. `extend_from_slice` would leave it to the inliner
/// whether that is a vector store or a call of `memcpy`, which costs a scan of BSON up to 8%.
#[inline(always)]
fn append_prefix<const N: usize>(bytes: &mut Vec<u8>, window: &[u8; N], len: usize) {
    bytes.reserve(N);
    bytes.spare_capacity_mut()[..N].write_copy_of_slice(window);
    // SAFETY: `N` more bytes have just been written.
    unsafe { bytes.set_len(bytes.len() + len.min(N)) };
}
