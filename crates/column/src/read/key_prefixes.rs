//! A top-k rules out most rows by one comparison of integers: the first eight bytes of their sort keys. Of two rows
//! with different prefixes, the one with the lower sorts first.

use std::sync::Arc;

use aggrow_value::{Collation, Decimal, Type, Value, sort_key};
use arrow::array::StringViewArray;

use crate::{Column, Dictionary, cpu};

/// Computes prefixes for the batches of one key.
#[derive(Default)]
pub struct KeyPrefixes {
    /// Those of the latest dictionary, which the next batch is likely to share.
    dictionary: Option<(Arc<StringViewArray>, Vec<u64>)>,
}

impl KeyPrefixes {
    pub fn of(&mut self, column: &Column, descending: bool, collation: &Collation) -> Vec<u64> {
        let flip = if descending { u64::MAX } else { 0 };
        match column {
            Column::Int(array) => cpu::map(array.values(), |int| {
                sort_key::prefix_of_double(int.into()) ^ flip
            }),
            Column::Long(array) => {
                cpu::map(array.values(), |long| sort_key::prefix_of_long(long) ^ flip)
            }
            Column::Double(array) => cpu::map(array.values(), |double| {
                sort_key::prefix_of_double(double) ^ flip
            }),
            Column::Date(array) => cpu::map(array.values(), |millis| {
                sort_key::prefix_of_date(millis) ^ flip
            }),
            Column::String(array) if collation.is_simple() => array
                .bytes_iter()
                .map(|text| prefix_of_text(text, flip))
                .collect(),
            Column::Dictionary(Dictionary { codes, values })
                if values.views().len() < 4 * codes.len() =>
            {
                let known = self
                    .dictionary
                    .take()
                    .filter(|(known, _)| Arc::ptr_eq(known, values));
                let all = match known {
                    Some((_, all)) => all,
                    None => self.of(&Column::String((**values).clone()), descending, collation),
                };
                let prefixes = codes.pick(&all);
                self.dictionary = Some((values.clone(), all));
                prefixes
            }
            Column::Dictionary(dictionary) => {
                self.of(&Column::String(dictionary.strings()), descending, collation)
            }
            Column::ObjectId(ids) => {
                let rank = u64::from(Type::ObjectId.rank()) << 56;
                cpu::map(ids.values(), |id| {
                    (rank | sort_key::prefix(&id) >> 8) ^ flip
                })
            }
            Column::Decimal(decimals) => cpu::map(
                decimals.values(),
                #[inline(always)]
                |bits| sort_key::prefix_of_decimal(Decimal::from_bytes(bits)) ^ flip,
            ),
            Column::Constant(constant, len @ 2..) => self
                .of(
                    &Column::Constant(constant.clone(), 1),
                    descending,
                    collation,
                )
                .repeat(*len),
            Column::Mixed(mixed) => {
                mixed.merge_values(|_, part| self.of(part, descending, collation))
            }
            _ => {
                let mut prefixes = Vec::with_capacity(column.len());
                let mut key = Vec::new();
                column.for_each(|value| {
                    prefixes.push(written_prefix(value, collation, flip, &mut key))
                });
                prefixes
            }
        }
    }
}

/// The prefix of any value, by way of its whole key, for which `key` lends its memory.
#[inline]
fn written_prefix(value: Value<'_>, collation: &Collation, flip: u64, key: &mut Vec<u8>) -> u64 {
    key.clear();
    sort_key::write(value.or_null(), collation, key);
    sort_key::prefix(key) ^ (flip & leading(key.len()))
}

/// The bits of a word's first bytes.
#[inline]
fn leading(bytes: usize) -> u64 {
    if bytes < 8 {
        !(u64::MAX >> (8 * bytes))
    } else {
        u64::MAX
    }
}

/// The prefix of a string under the simple collation: its rank, then each byte plus one, then a zero.
#[inline]
fn prefix_of_text(text: &[u8], flip: u64) -> u64 {
    let letters = (sort_key::prefix(text) >> 8) + (0x0001_0101_0101_0101 & leading(text.len() + 1));
    (u64::from(Type::String.rank()) << 56 | letters) ^ (flip & leading(text.len() + 2))
}
