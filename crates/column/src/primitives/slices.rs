//! Joining pieces into one vector, on all threads if it is long.

use arrow::array::{ByteView, GenericByteViewArray};
use arrow::datatypes::ByteViewType;
use rayon::prelude::*;

use crate::Threshold;

/// Below this many bytes, sharing the copy costs more than it saves.
const PARALLEL_BYTES: Threshold = Threshold::new(1 << 21, 256);

/// The items of the pieces, one piece after another, each through a function that is given its piece's number.
pub fn join_mapped<T: Copy + Sync, R: Copy + Send>(
    pieces: &[&[T]],
    map: impl Fn(usize, T) -> R + Sync,
) -> Vec<R> {
    let len = pieces.iter().map(|piece| piece.len()).sum();
    let mut joined = Vec::with_capacity(len);
    let mut rest = &mut joined.spare_capacity_mut()[..len];
    let places: Vec<_> = pieces
        .iter()
        .map(|piece| {
            rest.split_off_mut(..piece.len())
                .expect("there is room for all")
        })
        .collect();
    let fill = |(number, places): (usize, &mut [std::mem::MaybeUninit<R>])| {
        places
            .iter_mut()
            .zip(pieces[number])
            .for_each(|(place, &item)| _ = place.write(map(number, item)));
    };
    if len * size_of::<R>() < PARALLEL_BYTES.get() {
        places.into_iter().enumerate().for_each(fill);
    } else {
        places.into_par_iter().enumerate().for_each(fill);
    }
    // SAFETY: the pieces cover the length, and each has been written. Zeroing first would be a serial pass.
    unsafe { joined.set_len(len) };
    joined
}

pub fn join<'a, T: Copy + Send + Sync + 'a>(pieces: impl IntoIterator<Item = &'a [T]>) -> Vec<T> {
    join_mapped(&pieces.into_iter().collect::<Vec<_>>(), |_, item| item)
}

/// The same, and frees the pieces.
pub fn join_owned<T: Copy + Send + Sync>(mut pieces: Vec<Vec<T>>) -> Vec<T> {
    if pieces.len() == 1 {
        pieces.remove(0)
    } else {
        join(pieces.iter().map(Vec::as_slice))
    }
}

pub fn join_views<'a, T: ByteViewType>(
    arrays: impl Iterator<Item = &'a GenericByteViewArray<T>>,
) -> GenericByteViewArray<T> {
    let (mut views, mut buffers, mut shifts, mut last) =
        (Vec::new(), Vec::new(), Vec::new(), &[][..]);
    for array in arrays {
        // Pieces that were taken from one array have one list of buffers, which must not multiply.
        let own = &array.data_buffers()[..];
        if !std::ptr::eq(own, last) {
            buffers.extend_from_slice(own);
        }
        views.push(&array.views()[..]);
        shifts.push((buffers.len() - own.len()) as u32);
        last = own;
    }
    let views = join_mapped(&views, |piece, view| {
        let is_inline = view as u32 <= arrow::array::MAX_INLINE_VIEW_LEN;
        view + ByteView {
            buffer_index: if is_inline { 0 } else { shifts[piece] },
            ..ByteView::default()
        }
        .as_u128()
    });
    // SAFETY: each view points to the bytes that it pointed to in a valid array. Arrow's own concat is serial.
    unsafe { GenericByteViewArray::new_unchecked(views.into(), buffers.into(), None) }
}
