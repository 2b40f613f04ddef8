//! Radix partitioning: a stable counting sort that scatters items by group, by hash partition or by digit.

use std::ops::Range;

use rayon::prelude::*;

use super::parallel::{GRAIN, is_worth_threads};

pub struct Buckets<T> {
    /// Where each bucket starts, and where the last one ends.
    pub offsets: Vec<u32>,
    pub items: Vec<T>,
}

/// A vector that threads fill together, each at places of its own.
struct DisjointWriter<T>(*mut T);

// SAFETY: it only moves items to other threads.
unsafe impl<T: Send> Sync for DisjointWriter<T> {}

impl<T> DisjointWriter<T> {
    fn at(&self, place: u32) -> *mut T {
        self.0.wrapping_add(place as usize)
    }
}

const SAME_ITEMS: &str = "the items are the same both times";
const FEW_ITEMS: &str = "rows are numbered by 32 bits";

impl<T: Copy + Default> Buckets<T> {
    /// `items` gives each item with its bucket. It is called twice: to count, and to scatter.
    #[inline]
    pub fn scatter<I: Iterator<Item = (usize, T)>>(
        buckets: usize,
        items: impl Fn() -> I,
    ) -> Buckets<T> {
        let mut offsets = vec![0u32; buckets + 1];
        items().for_each(|(bucket, _)| offsets[bucket + 1] += 1);
        // Each bucket's cursor is kept one place late. It begins at the bucket's start, and so ends as the next one's.
        let mut total = 0u32;
        for cursor in &mut offsets {
            let count = *cursor;
            *cursor = total;
            total = total.checked_add(count).expect(FEW_ITEMS);
        }
        let mut scattered = vec![T::default(); total as usize];
        items().for_each(|(bucket, item)| {
            scattered[offsets[bucket + 1] as usize] = item;
            offsets[bucket + 1] += 1;
        });
        Buckets {
            offsets,
            items: scattered,
        }
    }

    /// The same on all threads, for few buckets. `items` gives those that belong to a range of the numbers below `len`.
    pub fn par_scatter<I>(
        buckets: usize,
        len: usize,
        items: impl Fn(Range<usize>) -> I + Sync,
    ) -> Buckets<T>
    where
        I: Iterator<Item = (usize, T)>,
        T: Send,
    {
        if !is_worth_threads(len) {
            return Buckets::scatter(buckets, || items(0..len));
        }
        let size = len
            .div_ceil(8 * rayon::current_num_threads())
            .max(GRAIN.get());
        let items_of = |task: usize| items(task * size..len.min((task + 1) * size));
        let count = |task| {
            let mut histogram = vec![0..0u32; buckets];
            items_of(task).for_each(|(bucket, _)| histogram[bucket].end += 1);
            histogram
        };
        // For each task and bucket, first how many items it has, and then the places that they go to.
        let mut places: Vec<Vec<Range<u32>>> =
            (0..len.div_ceil(size)).into_par_iter().map(count).collect();
        let mut offsets = vec![0];
        let mut total = 0u32;
        for bucket in 0..buckets {
            for own in places.iter_mut().map(|task| &mut task[bucket]) {
                let end = total.checked_add(own.end).expect(FEW_ITEMS);
                *own = total..end;
                total = end;
            }
            offsets.push(total);
        }
        let mut scattered = Vec::<T>::with_capacity(total as usize);
        let writer = &DisjointWriter(scattered.as_mut_ptr());
        places
            .into_par_iter()
            .enumerate()
            .for_each(|(task, mut places)| {
                items_of(task).for_each(|(bucket, item)| {
                    let place = places[bucket].next().expect(SAME_ITEMS);
                    // SAFETY: the places are within the capacity, and no two tasks have the same one.
                    unsafe { writer.at(place).write(item) };
                });
                assert!(places.iter().all(Range::is_empty), "{SAME_ITEMS}");
            });
        // SAFETY: the places cover the length, and all are written. Filling the vector first would be a serial pass.
        unsafe { scattered.set_len(total as usize) };
        Buckets {
            offsets,
            items: scattered,
        }
    }

    /// How many buckets there are.
    pub fn count(&self) -> usize {
        self.offsets.len() - 1
    }

    #[inline]
    pub fn get(&self, bucket: usize) -> &[T] {
        &self.items[self.range(bucket)]
    }

    #[inline]
    pub fn get_mut(&mut self, bucket: usize) -> &mut [T] {
        let range = self.range(bucket);
        &mut self.items[range]
    }

    #[inline]
    fn range(&self, bucket: usize) -> Range<usize> {
        self.offsets[bucket] as usize..self.offsets[bucket + 1] as usize
    }
}
