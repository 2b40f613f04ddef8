//! Strings and BSON values: their lengths, the bytes of each that it does not share with the one before, and how many
//! it does share. Ids, links and sorted keys often start alike.

use arrow::array::{
    BinaryViewArray, ByteView, GenericByteViewArray, MAX_INLINE_VIEW_LEN as INLINE, StringViewArray,
};
use arrow::datatypes::ByteViewType;

use super::integers::integers;
use super::{EncodedBatch, slice};
use crate::build::views::Views;
use crate::cpu;

/// A value's prefix is this many of its first bytes, filled up with zeros. Only bytes of a prefix are shared, and not
/// all.
const PREFIX: usize = size_of::<u128>();

const AHEAD: usize = 8;

#[inline]
fn prefix_of(text: &[u8]) -> u128 {
    u128::from_le_bytes(text.first_chunk().copied().unwrap_or_else(|| {
        let mut prefix = [0; PREFIX];
        prefix[..text.len()].copy_from_slice(text);
        prefix
    }))
}

#[inline]
fn first_bytes(prefix: u128, len: usize) -> u128 {
    prefix & !u128::MAX.unbounded_shl(8 * len.min(PREFIX) as u32)
}

impl EncodedBatch {
    pub(super) fn put_texts<T: ByteViewType>(&mut self, array: &GenericByteViewArray<T>) {
        let views = &array.views()[..];
        let buffers = array.data_buffers();
        let lengths = cpu::map(views, |view| view as u32);
        self.put_integers(&lengths);
        self.put(0);
        let out = &mut self.bytes;
        let mut before = 0;
        let mut held = 0;
        let start = out.len();
        let long = |view: u128| {
            let ByteView {
                length,
                buffer_index,
                offset,
                ..
            } = view.into();
            (length > INLINE)
                .then(|| &buffers[buffer_index as usize][offset as usize..][..length as usize])
        };
        let put = |(row, &view): (usize, &u128)| {
            let len = view as u32 as usize;
            let text = long(view);
            let prefix = text.map_or(view >> 32, prefix_of);
            let shared =
                ((prefix ^ std::mem::replace(&mut before, prefix)).trailing_zeros() as usize / 8)
                    .min(len.min(PREFIX - 1));
            if let Some(text) = text {
                views
                    .get(row + AHEAD)
                    .and_then(|&view| long(view))
                    .inspect(|text| cpu::prefetch(text.as_ptr()));
                out.extend_from_slice(&text[shared..]);
                held += len;
            } else {
                let end = out.len() + len - shared;
                out.extend_from_slice(&(prefix >> (8 * shared)).to_le_bytes());
                out.truncate(end);
            }
            shared as u8
        };
        let shared: Vec<u8> = views.iter().enumerate().map(put).collect();
        let size = (out.len() - start).to_ne_bytes();
        out[start - size.len()..start].copy_from_slice(&size);
        let decoded_bytes =
            self.decoded_bytes + size_of_val(views) - size_of_val(&lengths[..]) + held;
        self.put_integers(&shared);
        self.decoded_bytes = decoded_bytes;
    }
}

/// The values, and the bytes that they were all made of.
fn views<'a>(bytes: &mut &'a [u8]) -> Option<(Views, &'a [u8])> {
    let lengths = integers::<u32>(bytes)?;
    let text = slice(bytes)?;
    let shared = integers::<u8>(bytes)?;
    let held: usize = lengths
        .iter()
        .map(|&len| if len > INLINE { len as usize } else { 0 })
        .sum();
    if shared.len() != lengths.len() || held > text.len() + PREFIX * lengths.len() {
        return None;
    }
    let mut views = Views::with_capacity(lengths.len(), held);
    let mut rest = text;
    let mut prefix = 0;
    for (&len, &shared) in lengths.iter().zip(&shared) {
        let len = len as usize;
        let shared = usize::from(shared) % PREFIX;
        prefix = first_bytes(
            first_bytes(prefix, shared) | prefix_of(rest) << (8 * shared),
            len,
        );
        views.push_joined(prefix, shared, rest.split_off(..len.checked_sub(shared)?)?);
    }
    Some((views, text))
}

pub fn binaries(bytes: &mut &[u8]) -> Option<BinaryViewArray> {
    views(bytes).map(|(views, _)| views.finish_binary())
}

pub fn strings(bytes: &mut &[u8]) -> Option<StringViewArray> {
    let (views, text) = views(bytes)?;
    // SAFETY: any sequence of ASCII bytes and zeros is UTF-8, and other values are checked.
    unsafe {
        if text.is_ascii() {
            Some(views.finish())
        } else {
            views.finish_binary().to_string_view().ok()
        }
    }
}

#[cfg(test)]
#[test]
fn strings_come_back_and_broken_utf8_does_not() {
    use arrow::array::Array;

    let mut rng = fastrand::Rng::with_seed(1);
    for round in 0..300 {
        let longest = rng.usize(..40);
        let letters = [['a', '\0', 'z'], ['a', 'é', 'è'], ['語'; 3]][round % 3];
        let start = "https://example.org/"[..rng.usize(..=20)].to_owned();
        let text = |_| {
            let start = start
                .chars()
                .take(if rng.bool() { 20 } else { rng.usize(..20) });
            String::from_iter(
                start.chain((0..rng.usize(..=longest)).map(|_| letters[rng.usize(..3)])),
            )
        };
        let own = StringViewArray::from_iter_values((0..2 * round).map(text));
        let mut encoded = EncodedBatch::default();
        encoded.put_texts(&own);
        let decoded = strings(&mut &encoded.bytes[..]).unwrap();
        decoded.to_data().validate_full().unwrap();
        assert_eq!(decoded, own);
    }
    let mut encoded = EncodedBatch::default();
    encoded.put_texts(&BinaryViewArray::from_iter_values("é".as_bytes().chunks(1)));
    assert!(strings(&mut &encoded.bytes[..]).is_none());
}
