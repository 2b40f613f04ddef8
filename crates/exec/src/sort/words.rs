//! One sort key as integers that compare as its values do. They hold only within one column, which lets a number or
//! a dictionary's string be exactly one.

use aggrow_column::{Column, Dictionary, Kind, Mixed, Rows};
use aggrow_value::{Collation, sort_key};
use arrow::array::{BinaryViewArray, BinaryViewBuilder};
use arrow::buffer::ScalarBuffer;
use rayon::prelude::*;

use super::Ordered;
use super::keys::Keys;
use crate::buckets::shares;

/// The bytes of a longer key in each word. The word's last byte tells how many there are, or that more follow.
pub const WORD_BYTES: usize = 7;

pub struct Words {
    pub form: Form,
    /// All ones for a descending key.
    pub flip: u64,
}

pub enum Form {
    Int(ScalarBuffer<i32>),
    Long(ScalarBuffer<i64>),
    Double(ScalarBuffer<f64>),
    /// Codes, and the word of each.
    Coded(Rows, Vec<u32>),
    Made(Vec<u64>),
    Bytes(BinaryViewArray),
}

/// Runs `$body` with `$word` as the function from a row to its word at a depth, in a copy for each form.
macro_rules! with_word {
    ($words:expr, $depth:expr, |$word:ident| $body:expr) => {{
        use $crate::sort::words::{Form, Words, word_of_bytes};
        let (&Words { ref form, flip }, depth): (&Words, usize) = ($words, $depth);
        match form {
            Form::Int(ints) => {
                let $word = |row: usize| u64::from(ints[row] as u32 ^ 1 << 31) ^ flip;
                $body
            }
            Form::Long(longs) => {
                let $word = |row: usize| longs[row] as u64 ^ 1 << 63 ^ flip;
                $body
            }
            Form::Double(doubles) => {
                let $word = |row: usize| aggrow_value::sort_key::ordered_bits(doubles[row]) ^ flip;
                $body
            }
            Form::Coded(codes, words) => {
                let $word = |row: usize| u64::from(words[codes[row] as usize]) ^ flip;
                $body
            }
            Form::Made(words) => {
                let $word = |row: usize| words[row] ^ flip;
                $body
            }
            Form::Bytes(keys) => {
                let $word = |row: usize| word_of_bytes(&keys.value(row)[depth..]) ^ flip;
                $body
            }
        }
    }};
}
pub(super) use with_word;

#[inline]
pub fn word_of_bytes(bytes: &[u8]) -> u64 {
    sort_key::prefix(bytes) & !0xFF | bytes.len().min(WORD_BYTES + 1) as u64
}

impl Words {
    /// `None` if all rows are equal.
    pub fn new(column: &Column, descending: bool, collation: &Collation) -> Option<Words> {
        let form = match column {
            Column::Constant(..) => return None,
            Column::Int(array) => Form::Int(array.values().clone()),
            Column::Long(array) => Form::Long(array.values().clone()),
            Column::Date(array) => Form::Long(array.values().clone()),
            Column::Double(array) => Form::Double(array.values().clone()),
            Column::Bool(array) => Form::Made(array.values().iter().map(u64::from).collect()),
            Column::String(array) if collation.is_simple() => {
                Form::Bytes(array.clone().to_binary_view())
            }
            Column::Dictionary(Dictionary { codes, values })
                if values.views().len() < codes.len() =>
            {
                Form::Coded(
                    codes.clone(),
                    classes(&Column::String((**values).clone()), collation),
                )
            }
            Column::Dictionary(dictionary) => {
                return Words::new(&Column::String(dictionary.strings()), descending, collation);
            }
            Column::ObjectId(ids) => Form::Bytes(BinaryViewArray::from_iter_values(ids.values())),
            Column::Mixed(mixed) if let Some(words) = of_plain_kinds(mixed, collation) => {
                Form::Made(words)
            }
            _ => Form::Bytes(sort_keys(column, collation)),
        };
        Some(Words {
            form,
            flip: if descending { u64::MAX } else { 0 },
        })
    }

    /// Whether rows with that word have more words after it.
    pub fn goes_on(&self, word: u64) -> bool {
        matches!(self.form, Form::Bytes(_)) && (word ^ self.flip) as u8 > WORD_BYTES as u8
    }

    /// Whether it is cheap to see that the rows are in order already.
    pub fn is_sorted(&self, len: usize) -> bool {
        !matches!(self.form, Form::Bytes(_))
            && with_word!(self, 0, |word| shares(len - 1)
                .all(|mut rows| rows.all(|row| word(row) <= word(row + 1))))
    }
}

/// For each row, how many distinct values are below its own.
fn classes(column: &Column, collation: &Collation) -> Vec<u32> {
    let order = Ordered::new(&Keys::single(column, false), collation);
    let mut classes = vec![0; column.len()];
    order
        .rows
        .iter()
        .zip(order.classes)
        .for_each(|(&row, class)| classes[row as usize] = class);
    classes
}

/// Numbers leave 2^52 words free at each end, where null, strings, booleans and dates go by their ranks.
fn of_plain_kinds(mixed: &Mixed, collation: &Collation) -> Option<Vec<u64>> {
    let is_plain = |(kind, part): (Kind, &Column)| match part.expanded() {
        Column::Long(longs) => longs
            .values()
            .iter()
            .all(|long| long.unsigned_abs() <= 1 << 53),
        _ => matches!(
            kind,
            Kind::Null | Kind::Int | Kind::Double | Kind::String | Kind::Bool | Kind::Date
        ),
    };
    let number = |number: f64| sort_key::ordered_bits(number) + 1;
    let words = |kind: Kind, part: &Column| match part.expanded() {
        Column::Int(ints) => ints
            .values()
            .iter()
            .map(|&int| number(int.into()))
            .collect(),
        Column::Long(longs) => longs
            .values()
            .iter()
            .map(|&long| number(long as f64))
            .collect(),
        Column::Double(doubles) => doubles
            .values()
            .iter()
            .map(|&double| number(double))
            .collect(),
        _ if kind == Kind::Null => vec![0; part.len()],
        _ => {
            let rank = [Kind::String, Kind::Bool, Kind::Date]
                .iter()
                .take_while(|&&lower| lower != kind)
                .count() as u64;
            classes(part, collation)
                .iter()
                .map(|&class| number(f64::INFINITY) + 1 + (rank << 32 | u64::from(class)))
                .collect()
        }
    };
    mixed
        .children()
        .all(is_plain)
        .then(|| mixed.merge_values(words))
}

fn sort_keys(column: &Column, collation: &Collation) -> BinaryViewArray {
    let write = |rows: std::ops::Range<usize>| {
        let (mut keys, mut key) = (BinaryViewBuilder::with_capacity(rows.len()), Vec::new());
        column.slice(rows).for_each(|value| {
            key.clear();
            sort_key::write(value, collation, &mut key);
            keys.append_value(&key);
        });
        keys.finish()
    };
    let parts: Vec<BinaryViewArray> = shares(column.len()).map(write).collect();
    aggrow_column::slices::join_views(parts.iter())
}
