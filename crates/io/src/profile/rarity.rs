//! A column costs a cell in every row, however few have a value. With 100 names at each of three levels, no object has
//! many names, yet 20,000 documents have as many paths, and their columns would have 400 million cells.
//!
//! So writers count the columns that are *rare* in the whole result. If those are too many, the rarest get none.

use super::{MAX_NAMES_PER_FIELD, MAX_SPARE_NAMES, Profile};

/// A column is rare if fewer than one in so many of its cells has a value.
const RARITY: u64 = 20;

/// Real collections of many kinds of event come near this.
const MAX_RARE_COLUMNS: u64 = 1024;
/// So many cells cost too little to matter.
const FEW_CELLS: u64 = 1 << 20;

impl Profile {
    /// How many rare columns these documents may have, so that their cells stay in proportion to their values.
    pub fn max_rare_columns(&self) -> u64 {
        let cells = FEW_CELLS.max(MAX_NAMES_PER_FIELD * self.values_inside());
        MAX_RARE_COLUMNS.min(MAX_SPARE_NAMES as u64 + cells / self.total().max(1))
    }

    fn values_inside(&self) -> u64 {
        let fields = self.objects.iter().flat_map(|objects| &objects.fields);
        let inner = fields
            .map(|field| &field.values)
            .chain(self.items.as_deref());
        inner
            .map(|values| values.total() + values.values_inside())
            .sum()
    }
}

/// The least share of its cells that a column must fill.
#[derive(Clone, Copy)]
pub struct Rarity {
    one_in: u64,
}

impl Rarity {
    pub const COMMON: Rarity = Rarity { one_in: RARITY };

    /// What a writer tries before [`Rarity::COMMON`], the most generous first.
    pub fn steps() -> impl Iterator<Item = Rarity> {
        let steps = [u64::MAX, 10_000, 1000, 100];
        steps.into_iter().map(|one_in| Rarity { one_in })
    }

    pub fn admits(self, values: u64, cells: u64) -> bool {
        values.saturating_mul(self.one_in) >= cells
    }
}
