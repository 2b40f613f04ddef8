//! The order of rows that are all at hand, with their ties.

use aggrow_column::Rows;
use aggrow_value::Collation;
use rayon::prelude::*;

use super::arrange;
use super::keys::Keys;
use crate::buckets::SHARE;

pub struct Ordered {
    /// The row at each place. Equal ones are in the order of their numbers.
    pub rows: Rows,
    /// For each place, how many distinct keys are below its own.
    pub classes: Vec<u32>,
}

impl Ordered {
    pub fn new(keys: &Keys, collation: &Collation) -> Ordered {
        let len = keys.0[0].0.len();
        let rows = arrange(keys, len, 0..len, collation);
        let rises = |place: usize| {
            keys.compare(
                rows[place - 1] as usize,
                keys,
                rows[place] as usize,
                collation,
            )
            .is_ne()
        };
        let steps = (0..len)
            .into_par_iter()
            .with_min_len(SHARE.get())
            .map(|place| u32::from(place > 0 && rises(place)));
        let mut classes: Vec<u32> = steps.collect();
        (1..len).for_each(|place| classes[place] += classes[place - 1]);
        Ordered { rows, classes }
    }

    /// The place of each row.
    pub fn places(&self) -> Vec<u32> {
        let mut places = vec![0; self.rows.len()];
        (0..)
            .zip(self.rows.iter())
            .for_each(|(place, &row)| places[row as usize] = place);
        places
    }
}
