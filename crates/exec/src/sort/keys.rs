//! The sort keys of a batch: a cheap head for every row, and the full bytes for the rows that need them.

use aggrow_column::{Batch, Builder, Column, Kind};
use aggrow_functions::{SortBy, SortKey};
use aggrow_value::{Arena, Collation, PathSet, Result, Type, sort_key};

pub struct SortKeys<'a> {
    /// Each with whether it is descending.
    columns: Vec<(Column, bool)>,
    collation: &'a Collation,
    arena: Arena,
}

/// The keys of documents, each with whether it is descending. `reversed` turns the order around *after* each array has
/// offered its element, which flipping the directions would not: that is how the last of an order differs from the
/// first of its opposite.
pub fn key_columns(by: &SortBy, batch: &Batch, reversed: bool, collation: &Collation) -> Result<Vec<(Column, bool)>> {
    let mut paths = PathSet::NONE;
    by.collect_paths(&mut paths);
    let (documents, fields) = (batch.documents.cut(&paths), by.0.iter().filter(|key| key.is_field()));
    let columns: Vec<Column> = if fields.clone().any(|key| documents.meets_array(&key.path)) {
        let by = SortBy(fields.cloned().collect());
        let mut builders: Vec<Builder> = by.0.iter().map(|_| Builder::default()).collect();
        documents.try_for_each(|document, arena| {
            let values = by.values(document, collation, arena);
            values.map(|values| builders.iter_mut().zip(values).for_each(|(builder, &value)| builder.push(value)))
        })?;
        builders.into_iter().map(Builder::finish).collect()
    } else {
        fields.map(|key| documents.descend(&key.path)).collect()
    };
    let mut columns = columns.into_iter();
    let column = |key: &SortKey| {
        let own = key.is_field().then(|| columns.next()).flatten();
        (own.unwrap_or_else(|| batch.metadata(key.variable)).missing_as_null(), key.descending != reversed)
    };
    Ok(by.0.iter().map(column).collect())
}

impl<'a> SortKeys<'a> {
    pub fn new(columns: Vec<(Column, bool)>, collation: &'a Collation) -> SortKeys<'a> {
        SortKeys { columns, collation, arena: Arena::new() }
    }

    pub fn of(by: &SortBy, batch: &Batch, reversed: bool, collation: &'a Collation) -> Result<SortKeys<'a>> {
        Ok(SortKeys::new(key_columns(by, batch, reversed, collation)?, collation))
    }

    /// For each row, the head of its first key. Of two rows with different heads, the one with the lower sorts first.
    pub fn heads(&self) -> Vec<u64> {
        let (column, descending) = &self.columns[0];
        heads(column, *descending, self.collation)
    }

    /// Appends the bytes by which a row sorts.
    #[inline]
    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        for (column, descending) in &self.columns {
            let start = out.len();
            sort_key::write(column.value(row, &self.arena), self.collation, out);
            if *descending {
                invert(&mut out[start..]);
            }
        }
    }
}

#[inline]
fn invert(bytes: &mut [u8]) {
    let (words, rest) = bytes.as_chunks_mut::<8>();
    words.iter_mut().for_each(|word| *word = (!u64::from_ne_bytes(*word)).to_ne_bytes());
    rest.iter_mut().for_each(|byte| *byte = !*byte);
}

fn heads(column: &Column, descending: bool, collation: &Collation) -> Vec<u64> {
    let flip = if descending { u64::MAX } else { 0 };
    match column {
        Column::Int(array) => array.values().iter().map(|&int| sort_key::head_of_double(int.into()) ^ flip).collect(),
        Column::Long(array) => array.values().iter().map(|&long| sort_key::head_of_long(long) ^ flip).collect(),
        Column::Double(array) => array.values().iter().map(|&double| sort_key::head_of_double(double) ^ flip).collect(),
        Column::Date(array) => array.values().iter().map(|&millis| sort_key::head_of_date(millis) ^ flip).collect(),
        Column::String(array) if collation.is_simple() => {
            array.bytes_iter().map(|text| head_of_text(text, flip)).collect()
        }
        Column::Dictionary(dictionary) if dictionary.values.views().len() < 2 * column.len() => {
            dictionary.codes.pick(&heads(&Column::String((*dictionary.values).clone()), descending, collation))
        }
        Column::Dictionary(dictionary) => heads(&Column::String(dictionary.strings()), descending, collation),
        Column::Constant(constant, len @ 2..) => {
            heads(&Column::Constant(constant.clone(), 1), descending, collation).repeat(*len)
        }
        Column::Mixed(mixed) => {
            let parts =
                Kind::ALL.map(|kind| mixed.child(kind).map_or(Vec::new(), |part| heads(part, descending, collation)));
            let mut merged = Vec::with_capacity(column.len());
            mixed.merge_values(&parts, &mut merged);
            merged
        }
        _ => {
            let (mut heads, mut key) = (Vec::with_capacity(column.len()), Vec::new());
            column.for_each(|value| {
                key.clear();
                sort_key::write(value, collation, &mut key);
                if descending {
                    invert(&mut key);
                }
                heads.push(sort_key::head(&key));
            });
            heads
        }
    }
}

/// The head of a string under the simple collation: its rank, then each byte plus one, then a zero.
#[inline]
fn head_of_text(text: &[u8], flip: u64) -> u64 {
    let used = |bytes: usize| !u64::MAX.checked_shr(8 * bytes as u32).unwrap_or(0);
    let letters = (sort_key::head(text) >> 8) + (0x0001_0101_0101_0101 & used(text.len().min(7) + 1));
    (u64::from(Type::String.rank()) << 56 | letters) ^ (flip & used(text.len().min(6) + 2))
}
