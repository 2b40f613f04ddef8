//! A sort or a group joins the buffers of thousands of batches while every other thread waits. Arrow's `concat` copies
//! on one thread, so a long copy is divided between all of them here.

use std::hint::select_unpredictable;
use std::mem::MaybeUninit;

use arrow::array::{ByteView, GenericByteViewArray, MAX_INLINE_VIEW_LEN};
use arrow::buffer::Buffer;
use arrow::datatypes::ByteViewType;
use rayon::prelude::*;

use crate::{Limit, Threshold};

/// Below this many bytes, dividing the copy costs more than it saves.
const PARALLEL_BYTES: Threshold = Threshold::new(1 << 21, 256);

/// Gives each slice its place in one vector, for `fill` to write.
///
/// # Safety
/// `fill` gets the number of a slice and as many places as that has items. It must write them all.
unsafe fn join_with<T, R: Send>(
    slices: &[&[T]],
    fill: impl Fn(usize, &mut [MaybeUninit<R>]) + Sync,
) -> Vec<R> {
    let len = slices.iter().map(|slice| slice.len()).sum();
    let mut joined = Vec::with_capacity(len);
    let mut rest = &mut joined.spare_capacity_mut()[..len];
    let places: Vec<_> = slices
        .iter()
        .map(|slice| {
            rest.split_off_mut(..slice.len())
                .expect("there is room for all")
        })
        .collect();
    let fill = |(number, places)| fill(number, places);
    if len * size_of::<R>() < PARALLEL_BYTES.get() {
        places.into_iter().enumerate().for_each(fill);
    } else {
        places.into_par_iter().enumerate().for_each(fill);
    }
    // SAFETY: the places cover the length, and each has been written. Zeroing first would be a serial pass.
    unsafe { joined.set_len(len) };
    joined
}

/// The items of the slices, one slice after another, each through a function that is given its slice's number.
pub fn join_mapped<T: Copy + Sync, R: Copy + Send>(
    slices: &[&[T]],
    map: impl Fn(usize, T) -> R + Sync,
) -> Vec<R> {
    let fill = |number: usize, places: &mut [MaybeUninit<R>]| {
        for (place, &item) in places.iter_mut().zip(slices[number]) {
            place.write(map(number, item));
        }
    };
    // SAFETY: each item writes its place.
    unsafe { join_with(slices, fill) }
}

pub fn join<'a, T: Copy + Send + Sync + 'a>(slices: impl IntoIterator<Item = &'a [T]>) -> Vec<T> {
    let slices: Vec<&[T]> = slices.into_iter().collect();
    let fill = |number: usize, places: &mut [MaybeUninit<T>]| {
        places.write_copy_of_slice(slices[number]);
    };
    // SAFETY: the copy writes every place.
    unsafe { join_with(&slices, fill) }
}

/// The same, and frees the vectors.
pub fn join_owned<T: Copy + Send + Sync>(mut vectors: Vec<Vec<T>>) -> Vec<T> {
    if vectors.len() == 1 {
        vectors.remove(0)
    } else {
        join(vectors.iter().map(Vec::as_slice))
    }
}

/// Unlike Arrow's `concat`, it lists once the buffers that neighbours share.
pub fn join_views<'a, T: ByteViewType>(
    arrays: impl Iterator<Item = &'a GenericByteViewArray<T>>,
) -> GenericByteViewArray<T> {
    let mut views = Vec::new();
    let mut buffers = Vec::new();
    let mut shifts = Vec::new();
    let mut last: &[Buffer] = &[];
    for array in arrays {
        // Arrays that were taken from one array have one list of buffers, which must not multiply.
        let own = &array.data_buffers()[..];
        if !std::ptr::eq(own, last) {
            buffers.extend_from_slice(own);
        }
        views.push(&array.views()[..]);
        shifts.push(Limit::BUFFERS.enforce(buffers.len()) - own.len() as u32);
        last = own;
    }
    let fill = |array: usize, places: &mut [MaybeUninit<u128>]| {
        let copied = places.write_copy_of_slice(views[array]);
        let shift = ByteView {
            buffer_index: shifts[array],
            ..ByteView::default()
        }
        .as_u128();
        if shift != 0 {
            for view in copied {
                *view += select_unpredictable(*view as u32 > MAX_INLINE_VIEW_LEN, shift, 0);
            }
        }
    };
    // SAFETY: the copy writes every place.
    let views = unsafe { join_with(&views, fill) };
    // SAFETY: each view points to the bytes that it pointed to in a valid array.
    unsafe { GenericByteViewArray::new_unchecked(views.into(), buffers.into(), None) }
}
