//! One sort key as 64-bit words that compare as its values do, which is what a radix sort needs.
//!
//! The words hold only within one column. That lets a number, or a dictionary's string, be exactly one word. Longer
//! keys take seven bytes to a word:
//!
//! ```text
//! "aggregate"   depth 0: a g g r e g a 8     the last byte is the count of bytes,
//!               depth 7: t e 0 0 0 0 0 2     or 8 if more follow
//! ```

use std::ops::Range;

use aggrow_column::{Column, Dictionary, Kind, Mixed, Rows};
use aggrow_value::{Collation, sort_key};
use arrow::array::{BinaryViewArray, BinaryViewBuilder};
use arrow::buffer::ScalarBuffer;
use rayon::prelude::*;

use super::keys::KeyColumn;
use crate::primitives::parallel::par_ranges;

pub const WORD_BYTES: usize = 7;

/// Gives for each row how many distinct values are below its own. That takes a sort, which the caller has.
pub type Rank = fn(&Column, &Collation) -> Vec<u32>;

pub struct NormalizedKey {
    pub form: Form,
    /// All ones for a descending key.
    pub flip: u64,
}

pub enum Form {
    Int(ScalarBuffer<i32>),
    Long(ScalarBuffer<i64>),
    Double(ScalarBuffer<f64>),
    /// A dictionary's codes, and the rank of each code.
    Coded(Rows, Vec<u32>),
    /// The word of each row.
    Words(Vec<u64>),
    Bytes(BinaryViewArray),
}

/// Runs `$body` with `$word` as the function from a row to its word at a depth, in a copy for each form.
macro_rules! with_word {
    ($key:expr, $depth:expr, |$word:ident| $body:expr) => {{
        use $crate::primitives::sort::normalized::{Form, NormalizedKey, word_of_bytes};
        let key: &NormalizedKey = $key;
        let flip = key.flip;
        let depth: usize = $depth;
        match &key.form {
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
            Form::Coded(codes, ranks) => {
                let $word = |row: usize| u64::from(ranks[codes[row] as usize]) ^ flip;
                $body
            }
            Form::Words(words) => {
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

impl NormalizedKey {
    /// `None` if all rows are equal.
    pub fn new(key: &KeyColumn, collation: &Collation, rank: Rank) -> Option<NormalizedKey> {
        Some(NormalizedKey {
            form: Form::of(&key.values, collation, rank)?,
            flip: if key.descending { u64::MAX } else { 0 },
        })
    }

    /// Whether rows with that word have more words after it.
    pub fn has_more_after(&self, word: u64) -> bool {
        matches!(self.form, Form::Bytes(_)) && (word ^ self.flip) as u8 > WORD_BYTES as u8
    }

    /// Whether it is cheap to see that the rows are in order already.
    pub fn is_sorted(&self, len: usize) -> bool {
        if let Form::Bytes(_) = self.form {
            return false;
        }
        with_word!(self, 0, |word| {
            par_ranges(len - 1).all(|mut rows| rows.all(|row| word(row) <= word(row + 1)))
        })
    }
}

impl Form {
    fn of(column: &Column, collation: &Collation, rank: Rank) -> Option<Form> {
        Some(match column {
            Column::Constant(..) => return None,
            Column::Int(array) => Form::Int(array.values().clone()),
            Column::Long(array) => Form::Long(array.values().clone()),
            Column::Date(array) => Form::Long(array.values().clone()),
            Column::Double(array) => Form::Double(array.values().clone()),
            Column::Bool(array) => Form::Words(array.values().iter().map(u64::from).collect()),
            Column::String(array) if collation.is_simple() => {
                Form::Bytes(array.clone().to_binary_view())
            }
            Column::Dictionary(Dictionary { codes, values })
                if values.views().len() < codes.len() =>
            {
                let ranks = rank(&Column::String((**values).clone()), collation);
                Form::Coded(codes.clone(), ranks)
            }
            Column::Dictionary(dictionary) => {
                return Form::of(&Column::String(dictionary.strings()), collation, rank);
            }
            Column::ObjectId(ids) => Form::Bytes(BinaryViewArray::from_iter_values(ids.values())),
            Column::Decimal(decimals) if let Some(digits) = decimals.common_digits() => {
                Form::Long(digits.into())
            }
            Column::Mixed(mixed) if mixed.children().all(fits_one_word) => {
                Form::Words(mixed_words(mixed, collation, rank))
            }
            _ => Form::Bytes(sort_keys(column, collation)),
        })
    }
}

/// About what a sort writes out to compare those values. It is nothing where it compares them in place.
pub fn written_key_bytes(column: &Column, collation: &Collation) -> usize {
    let is_in_place = |kind: Kind| match kind {
        Kind::String => collation.is_simple(),
        Kind::Object | Kind::Document | Kind::Array | Kind::Other => false,
        _ => true,
    };
    let mut kinds = Kind::ALL
        .into_iter()
        .filter(|&kind| column.part(kind).is_some());
    if kinds.all(is_in_place) {
        0
    } else {
        column.written_bytes()
    }
}

/// Whether [`mixed_words`] can take that child of a mixed column.
fn fits_one_word((kind, child): (Kind, &Column)) -> bool {
    match child.expanded() {
        Column::Long(longs) => longs
            .values()
            .iter()
            .all(|long| long.unsigned_abs() <= 1 << 53),
        _ => matches!(
            kind,
            Kind::Null | Kind::Int | Kind::Double | Kind::String | Kind::Bool | Kind::Date
        ),
    }
}

/// Numbers become doubles, which leave 2^52 words free at each end. Null goes below them; strings, booleans and dates go
/// above, by their ranks.
fn mixed_words(mixed: &Mixed, collation: &Collation, rank: Rank) -> Vec<u64> {
    let number = |number: f64| sort_key::ordered_bits(number) + 1;
    mixed.merge_values(|kind, child| match child.expanded() {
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
        _ if kind == Kind::Null => vec![0; child.len()],
        _ => {
            let kinds_below: u64 = match kind {
                Kind::String => 0,
                Kind::Bool => 1,
                _ => 2,
            };
            let first = number(f64::INFINITY) + 1 + (kinds_below << 32);
            let ranks = rank(child, collation).into_iter();
            ranks.map(|rank| first + u64::from(rank)).collect()
        }
    })
}

/// The general form: the bytes that compare as any value does.
fn sort_keys(column: &Column, collation: &Collation) -> BinaryViewArray {
    let write = |rows: Range<usize>| {
        let mut keys = BinaryViewBuilder::with_capacity(rows.len());
        let mut key = Vec::new();
        column.slice(rows).for_each(|value| {
            key.clear();
            sort_key::write(value, collation, &mut key);
            keys.append_value(&key);
        });
        keys.finish()
    };
    let parts: Vec<BinaryViewArray> = par_ranges(column.len()).map(write).collect();
    aggrow_column::slices::join_views(parts.iter())
}
