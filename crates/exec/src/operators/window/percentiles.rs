//! `$median` and `$percentile` over a window. The numbers of a chunk are ordered once, and a window counts its own by
//! their places in that order.

use aggrow_column::Column;
use aggrow_value::{Arena, Constant, Value};

use super::cursor::{Follower, Lists};
use super::picks::NOWHERE;

pub struct Percentiles {
    /// `None` for the median, which is no array.
    fractions: Option<Vec<f64>>,
    /// The place of each row's number.
    places: Vec<u32>,
    counts: Counts,
    is_changed: bool,
    /// Its values are the numbers in their order, and then a null.
    lists: Lists,
}

impl Percentiles {
    pub fn new(values: &Column, fractions: Option<&Constant>) -> Percentiles {
        let arena = Arena::new();
        let number = |row: usize| {
            values
                .value(row, &arena)
                .as_f64()
                .filter(|number| !number.is_nan())
        };
        let mut sorted: Vec<(f64, usize)> = (0..values.len())
            .filter_map(|row| Some((number(row)?, row)))
            .collect();
        sorted.sort_unstable_by(|(a, _), (b, _)| a.total_cmp(b));
        let mut places = vec![NOWHERE; values.len()];
        for (place, &(_, row)) in (0..).zip(&sorted) {
            places[row] = place;
        }
        let counts = Counts {
            nodes: vec![0; sorted.len() + 1],
            total: 0,
        };
        let numbers = sorted.into_iter().map(|(number, _)| Value::Double(number));
        let fractions = fractions.and_then(|fractions| fractions.get().as_array());
        Percentiles {
            fractions: fractions.map(|all| all.iter().filter_map(Value::as_f64).collect()),
            places,
            counts,
            is_changed: false,
            lists: Lists::new(&numbers.chain([Value::Null]).collect()),
        }
    }

    fn count(&mut self, row: usize, change: i32) {
        if self.places[row] != NOWHERE {
            self.counts.add(self.places[row] as usize, change);
            self.is_changed = true;
        }
    }
}

impl Follower for Percentiles {
    fn enter(&mut self, row: usize) {
        self.count(row, 1);
    }

    fn leave(&mut self, row: usize) {
        self.count(row, -1);
    }

    fn is_changed(&self) -> bool {
        self.is_changed
    }

    fn write(&mut self) -> usize {
        self.is_changed = false;
        let counts = &self.counts;
        let place = |fraction: &f64| match counts.total {
            0 => counts.nodes.len() as u32 - 1,
            total => {
                counts.select(((fraction * f64::from(total)).ceil() as i32).clamp(1, total)) as u32
            }
        };
        let fractions = self.fractions.as_deref().unwrap_or(&[0.5]);
        self.lists.push(fractions.iter().map(place))
    }

    fn take(&mut self) -> Column {
        match self.fractions {
            Some(_) => self.lists.take(),
            None => self.lists.take_items(),
        }
    }
}

/// A Fenwick tree.
struct Counts {
    nodes: Vec<i32>,
    total: i32,
}

impl Counts {
    fn add(&mut self, place: usize, change: i32) {
        self.total += change;
        let mut node = place + 1;
        while node < self.nodes.len() {
            self.nodes[node] += change;
            node += node & node.wrapping_neg();
        }
    }

    /// The place of the number with that rank, counted from 1.
    fn select(&self, mut rank: i32) -> usize {
        let mut place = 0;
        for step in (0..=self.nodes.len().ilog2()).rev().map(|level| 1 << level) {
            if let Some(&count) = self.nodes.get(place + step).filter(|&&count| count < rank) {
                place += step;
                rank -= count;
            }
        }
        place
    }
}
