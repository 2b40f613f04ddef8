//! A table for keys of several parts, once it is known which parts have many values.
//!
//! A [`KeyTable`] looks up each part, and each pair of numbers. With `{user: long, minute: int, device: string}` that is
//! three lookups which miss the cache, since every pair with a user has as many values. Here the parts with few values
//! are paired first, and scattered integers stand for themselves, which leaves one.

use aggrow_column::{Column, Threshold, cpu};
use aggrow_value::Collation;

use super::identity::{self, Identity, Visitor};
use super::interner::Interner;
use super::table::{Interned, KeyTable};

/// A part stands for itself if it has had so many integers that had to be hashed.
const MIN_SCATTERED: Threshold = Threshold::new(1 << 12, 4);

/// The word of anything but an integer is its id above this. The few integers as low as those are given ids too.
const FIRST_ID: i64 = i64::MIN;
const LAST_ID: i64 = FIRST_ID + u32::MAX as i64;

pub struct ArrangedKeyTable {
    /// The parts that are numbered, from the one with the fewest values on, and their table if there are any.
    numbered_parts: Vec<usize>,
    numbered: Option<KeyTable>,
    /// The other parts, each with the ids of what is not an integer.
    scattered: Vec<(usize, Interner)>,
    /// The words of each key together, if there are several.
    combined: Option<Box<Interner>>,
}

impl ArrangedKeyTable {
    /// An empty table for keys like those of the model, unless that is as good.
    pub fn like(model: &KeyTable, sparse_bytes: usize) -> Option<ArrangedKeyTable> {
        let parts = model.parts();
        let (scattered, mut numbered): (Vec<usize>, Vec<usize>) = (0..parts.len())
            .partition(|&part| parts[part].hashed_integers() >= MIN_SCATTERED.get());
        numbered.sort_by_key(|&part| parts[part].len());
        let is_as_good =
            scattered.is_empty() && numbered.iter().skip(2).copied().eq(2..parts.len());
        if parts.len() == 1 || is_as_good {
            return None;
        }
        let words = scattered.len() + usize::from(!numbered.is_empty());
        Some(ArrangedKeyTable {
            numbered: (!numbered.is_empty())
                .then(|| KeyTable::with_sparse_bytes(numbered.len(), sparse_bytes)),
            numbered_parts: numbered,
            scattered: scattered
                .into_iter()
                .map(|part| (part, Interner::new(0)))
                .collect(),
            combined: (words > 1).then(|| Interner::new(0).into()),
        })
    }

    pub fn len(&self) -> usize {
        let numbered = || self.numbered.as_ref().map_or(0, KeyTable::len);
        self.combined
            .as_deref()
            .map_or_else(numbered, Interner::len)
    }

    /// The memory that it has, and will need to grow.
    pub fn bytes(&self) -> usize {
        let others = self.scattered.iter().map(|(_, others)| others);
        let interned: usize = others
            .chain(self.combined.as_deref())
            .map(Interner::bytes)
            .sum();
        interned + self.numbered.as_ref().map_or(0, KeyTable::bytes)
    }

    /// As [`KeyTable::intern`].
    pub fn intern(&mut self, columns: &[Column], collation: &Collation) -> Interned {
        let known = self.len();
        let numbered_columns = Vec::from_iter(
            self.numbered_parts
                .iter()
                .map(|&part| columns[part].clone()),
        );
        let numbered = self
            .numbered
            .as_mut()
            .map(|table| table.ids(&numbered_columns, collation));
        let Some(combined) = &mut self.combined else {
            return Interned::new(numbered.unwrap_or_default(), known..self.len());
        };
        let mut all = Vec::from_iter(numbered.map(|ids| cpu::map(&ids, i64::from)));
        for (part, others) in &mut self.scattered {
            all.push(words(&columns[*part], others, collation));
        }
        let len = columns[0].len();
        let ids = if let [first, second] = &all[..] {
            combined.all(len, |row| {
                Identity::Fixed(bytemuck::cast([first[row], second[row]]))
            })
        } else {
            let width = all.len();
            let mut rows = vec![0; len * width];
            for (index, words) in all.iter().enumerate() {
                for (row, &word) in rows.chunks_exact_mut(width).zip(words) {
                    row[index] = word;
                }
            }
            combined.all(len, |row| {
                Identity::Text(bytemuck::cast_slice(&rows[row * width..][..width]))
            })
        };
        Interned::new(ids, known..self.len())
    }
}

/// A long for each row, which is the same for equal values only.
fn words(column: &Column, others: &mut Interner, collation: &Collation) -> Vec<i64> {
    match column {
        Column::Int(ints) => cpu::map(ints.values(), i64::from),
        Column::Mixed(mixed) => mixed.merge_values(|_, part| words(part, others, collation)),
        _ => identity::visit(column, collation, &mut Words(others)),
    }
}

struct Words<'a>(&'a mut Interner);

impl Visitor for Words<'_> {
    type Output = i64;

    #[inline(always)]
    fn one(&mut self, identity: Identity<'_>) -> i64 {
        match identity {
            Identity::Integer(integer) if integer > LAST_ID => integer,
            _ => FIRST_ID + i64::from(self.0.one(identity)),
        }
    }
}

#[cfg(test)]
#[test]
fn it_tells_keys_apart_as_a_plain_table_does() {
    use aggrow_value::Value;

    let mut rng = fastrand::Rng::with_seed(1);
    let mut arranged_tables = 0;
    for _ in 0..200 {
        let spreads = Vec::from_iter((0..rng.usize(2..5)).map(|_| (rng.i64(1..12), rng.bool())));
        let mut batch = || {
            let part = |&(spread, is_scattered): &(i64, bool)| {
                let value = |_| match (rng.i64(0..spread), rng.u8(..12)) {
                    (number, _) if !is_scattered => Value::Long(number),
                    (number, 0) => Value::Double(-number as f64),
                    (number, 1) => Value::Long(FIRST_ID + number),
                    (number, 2) => Value::Date(-number),
                    (_, 3) => Value::String("a"),
                    (number, _) => Value::Int(-number as i32),
                };
                Column::from_iter((0..60).map(value))
            };
            Vec::from_iter(spreads.iter().map(part))
        };
        let mut model = KeyTable::new(spreads.len());
        model.intern(&batch(), Collation::SIMPLE);
        let Some(mut arranged) = ArrangedKeyTable::like(&model, 0) else {
            continue;
        };
        arranged_tables += 1;
        let mut plain = KeyTable::new(spreads.len());
        for columns in [batch(), batch()] {
            let actual = arranged.intern(&columns, Collation::SIMPLE);
            let expected = plain.intern(&columns, Collation::SIMPLE);
            assert_eq!(actual.ids, expected.ids);
            assert_eq!(actual.first_rows, expected.first_rows);
        }
    }
    assert!(arranged_tables > 50);
}
