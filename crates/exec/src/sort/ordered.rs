//! The order of rows that are all at hand.

use aggrow_column::{Column, Rows};
use aggrow_value::Collation;
use rayon::prelude::*;

use super::candidates::{Candidates, Entry};
use super::keys::SortKeys;
use super::order::arrange;
use crate::tuned;

/// The rows whose keys one thread writes.
const PART_ROWS: usize = tuned(1 << 16, 16);

pub struct Ordered {
    /// The row at each place. Equal ones are in the order of their numbers.
    pub rows: Rows,
    /// For each place, how many distinct keys are below its own.
    pub classes: Vec<u32>,
}

impl Ordered {
    /// Each column comes with whether it is descending.
    pub fn new(columns: &[(Column, bool)], collation: &Collation) -> Ordered {
        let len = columns[0].0.len();
        let mut entries = vec![Entry::default(); len];
        let write = |(part, entries): (usize, &mut [Entry])| {
            let (keys, mut candidates) = (SortKeys::new(columns.to_vec(), collation), Candidates::default());
            for (row, entry) in (part * PART_ROWS..).zip(entries) {
                *entry = Entry { part: part as u32, ..candidates.push_key(row as u64, |out| keys.write(row, out)) };
            }
            candidates
        };
        let parts: Vec<Candidates> = entries.par_chunks_mut(PART_ROWS).enumerate().map(write).collect();
        arrange(&mut entries, 0..len, &parts.iter().collect::<Vec<_>>());
        let key = |place: usize| parts[entries[place].part as usize].sort_bytes(entries[place].slot);
        let steps = (0..len)
            .into_par_iter()
            .with_min_len(PART_ROWS)
            .map(|place| u32::from(place > 0 && key(place) != key(place - 1)));
        let mut classes: Vec<u32> = steps.collect();
        (1..len).for_each(|place| classes[place] += classes[place - 1]);
        Ordered { rows: entries.iter().map(|entry| entry.part * PART_ROWS as u32 + entry.slot).collect(), classes }
    }

    /// The place of each row.
    pub fn places(&self) -> Vec<u32> {
        let mut places = vec![0; self.rows.len()];
        (0..).zip(self.rows.iter()).for_each(|(place, &row)| places[row as usize] = place);
        places
    }
}
