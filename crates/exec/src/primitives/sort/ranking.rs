//! The order of rows that are all at hand, with their ties.

use aggrow_column::Rows;
use aggrow_value::Collation;

use super::keys::SortKeys;
use super::radix::{dense_ranks, sort_indices};

pub struct Ranking {
    /// The row at each place. Equal ones are in the order of their numbers.
    pub rows: Rows,
    /// For each place, how many distinct keys are below its own.
    pub dense_ranks: Vec<u32>,
}

impl Ranking {
    pub fn new(keys: &SortKeys, collation: &Collation) -> Ranking {
        let rows = sort_indices(keys, collation);
        let dense_ranks = dense_ranks(keys, &rows, collation);
        Ranking { rows, dense_ranks }
    }

    /// The place of each row.
    pub fn places(&self) -> Vec<u32> {
        let mut places = vec![0; self.rows.len()];
        for (place, &row) in (0..).zip(self.rows.iter()) {
            places[row as usize] = place;
        }
        places
    }
}
