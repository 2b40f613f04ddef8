//! Stable counting sorts: the way that items are filed by group, by partition or by digit.

use std::ops::Range;

use aggrow_column::Threshold;
use rayon::prelude::*;

/// The items that one thread files at a time. Below two of these, sharing costs more than it saves.
pub const SHARE: Threshold = Threshold::new(1 << 16, 32);

pub struct Buckets<T> {
    /// Where each bucket starts, and where the last one ends.
    pub offsets: Vec<u32>,
    pub items: Vec<T>,
}

/// Where threads write to places that are each one's own.
struct Places<T>(*mut T);

// SAFETY: it only moves items to other threads.
unsafe impl<T: Send> Sync for Places<T> {}

impl<T: Copy + Default> Buckets<T> {
    /// `items` is called twice, and gives each with its bucket.
    #[inline]
    pub fn new<I: Iterator<Item = (usize, T)>>(
        buckets: usize,
        items: impl Fn() -> I,
    ) -> Buckets<T> {
        let mut offsets = vec![0; buckets + 1];
        items().for_each(|(bucket, _)| offsets[bucket + 1] += 1);
        // Each bucket's cursor starts at its start, one place late, and so ends as the next bucket's start.
        let total = offsets
            .iter_mut()
            .fold(0, |start, count| start + std::mem::replace(count, start));
        let mut filed = vec![T::default(); total as usize];
        items().for_each(|(bucket, item)| {
            filed[offsets[bucket + 1] as usize] = item;
            offsets[bucket + 1] += 1;
        });
        Buckets {
            offsets,
            items: filed,
        }
    }

    /// The same on all threads, for few buckets. `items` gives those with some of the numbers below `len`.
    pub fn shared<I>(
        buckets: usize,
        len: usize,
        items: impl Fn(Range<usize>) -> I + Sync,
    ) -> Buckets<T>
    where
        I: Iterator<Item = (usize, T)>,
        T: Send,
    {
        if len < 2 * SHARE.get() {
            return Buckets::new(buckets, || items(0..len));
        }
        let size = len
            .div_ceil(8 * rayon::current_num_threads())
            .max(SHARE.get());
        let share = |number: usize| items(number * size..len.min((number + 1) * size));
        let count = |number| {
            let mut rooms = vec![0..0u32; buckets];
            share(number).for_each(|(bucket, _)| rooms[bucket].end += 1);
            rooms
        };
        let mut rooms: Vec<Vec<Range<u32>>> =
            (0..len.div_ceil(size)).into_par_iter().map(count).collect();
        let (mut offsets, mut total) = (vec![0], 0u32);
        for bucket in 0..buckets {
            for room in rooms.iter_mut().map(|rooms| &mut rooms[bucket]) {
                *room = total
                    ..total
                        .checked_add(room.end)
                        .expect("rows are numbered by 32 bits");
                total = room.end;
            }
            offsets.push(total);
        }
        let mut filed = Vec::<T>::with_capacity(total as usize);
        let places = &Places(filed.as_mut_ptr());
        rooms
            .into_par_iter()
            .enumerate()
            .for_each(|(number, mut rooms)| {
                share(number).for_each(|(bucket, item)| {
                    let place = rooms[bucket]
                        .next()
                        .expect("the items are the same both times");
                    // SAFETY: the rooms are within the capacity, and no two overlap.
                    unsafe { Places::at(places, place).write(item) };
                });
                assert!(
                    rooms.iter().all(Range::is_empty),
                    "the items are the same both times"
                );
            });
        // SAFETY: the rooms cover the length, and all are full. Filling the vector first would be a serial pass.
        unsafe { filed.set_len(total as usize) };
        Buckets {
            offsets,
            items: filed,
        }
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
    pub fn range(&self, bucket: usize) -> Range<usize> {
        self.offsets[bucket] as usize..self.offsets[bucket + 1] as usize
    }
}

impl<T> Places<T> {
    fn at(&self, place: u32) -> *mut T {
        self.0.wrapping_add(place as usize)
    }
}

/// The numbers below `len`, in runs for the threads to take.
pub fn shares(len: usize) -> impl IndexedParallelIterator<Item = Range<usize>> {
    (0..len.div_ceil(SHARE.get()))
        .into_par_iter()
        .map(move |number| number * SHARE.get()..len.min((number + 1) * SHARE.get()))
}
