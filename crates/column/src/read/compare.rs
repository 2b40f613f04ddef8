//! Sorts, heaps and windows compare single rows of columns. Where the types allow, their values are not built.

use std::cmp::Ordering;

use aggrow_value::bson::{self, Element, Elements};
use aggrow_value::{Arena, Collation, Result, Value, compare, compare_numbers};
use arrow::array::{Array, BooleanBufferBuilder};
use arrow::buffer::BooleanBuffer;

use crate::layout::column::CHECKED;
use crate::{Column, Dictionary, Kind, Objects, masks};

/// The order of two objects with the same names in the same order, such as the `_id`s of groups. `None` for others.
fn by_fields(
    [a, b]: [&Objects; 2],
    [row, other_row]: [usize; 2],
    collation: &Collation,
) -> Option<Ordering> {
    let are_alike = a.shapes.is_none() && b.shapes.is_none() && a.fields.len() == b.fields.len();
    are_alike.then_some(())?;
    let is_missing = |column: &Column, row| match column {
        Column::Mixed(mixed) => mixed.locate(row).0.kind() == Some(Kind::Missing),
        _ => column.kind() == Some(Kind::Missing),
    };
    for ((name, own), (other_name, other)) in a.fields.iter().zip(&b.fields) {
        if name != other_name || is_missing(own, row) || is_missing(other, other_row) {
            return None;
        }
        let order = own.compare(row, other, other_row, collation);
        if order.is_ne() {
            return Some(order);
        }
    }
    Some(Ordering::Equal)
}

impl Column {
    /// MongoDB's order of one of its rows and one of another column's.
    #[inline]
    pub fn compare(
        &self,
        row: usize,
        other: &Column,
        other_row: usize,
        collation: &Collation,
    ) -> Ordering {
        match (self, other) {
            (Column::Int(a), Column::Int(b)) => a.values()[row].cmp(&b.values()[other_row]),
            (Column::Long(a), Column::Long(b)) => a.values()[row].cmp(&b.values()[other_row]),
            (Column::Date(a), Column::Date(b)) => a.values()[row].cmp(&b.values()[other_row]),
            (Column::Double(a), Column::Double(b)) => compare_numbers(
                Value::Double(a.values()[row]),
                Value::Double(b.values()[other_row]),
            ),
            _ => self.compare_indirect(row, other, other_row, collation),
        }
    }

    fn compare_indirect(
        &self,
        row: usize,
        other: &Column,
        other_row: usize,
        collation: &Collation,
    ) -> Ordering {
        match (self, other) {
            _ if let (Some(a), Some(b)) = (self.text(row), other.text(other_row)) => {
                collation.compare(a, b)
            }
            (Column::Mixed(mixed), _) => {
                let (child, row) = mixed.locate(row);
                child.compare(row, other, other_row, collation)
            }
            (_, Column::Mixed(mixed)) => {
                let (child, other_row) = mixed.locate(other_row);
                self.compare(row, child, other_row, collation)
            }
            (Column::ObjectId(a), Column::ObjectId(b)) => {
                a.values()[row].cmp(&b.values()[other_row])
            }
            (Column::Decimal(a), Column::Decimal(b)) => compare_numbers(
                Value::Decimal(a.decimal(row)),
                Value::Decimal(b.decimal(other_row)),
            ),
            // Long arrays and objects are read only as far as they are equal.
            (Column::Array(a), Column::Array(b)) => {
                let mut orders = a.range(row).zip(b.range(other_row)).map(|(item, other)| {
                    a.shared_items()
                        .compare(item, b.shared_items(), other, collation)
                });
                let lengths = || a.range(row).len().cmp(&b.range(other_row).len());
                orders.find(|order| order.is_ne()).unwrap_or_else(lengths)
            }
            (Column::Object(a), Column::Object(b))
                if let Some(order) = by_fields([a, b], [row, other_row], collation) =>
            {
                order
            }
            (Column::Document(a), Column::Document(b)) => {
                compare_documents(a.value(row), b.value(other_row), collation)
            }
            _ => {
                let arena = Arena::new();
                compare(
                    self.value_against(other, row, &arena),
                    other.value_against(self, other_row, &arena),
                    collation,
                )
            }
        }
    }

    /// One row, or an empty array or object where its type alone decides how it compares with the other column's rows.
    fn value_against<'a>(&'a self, other: &Column, row: usize, arena: &'a Arena) -> Value<'a> {
        let is_object = |column: &Column| column.kind().is_some_and(Kind::is_object);
        match self {
            Column::Array(_) if other.kind() != Some(Kind::Array) => Value::Array(&[]),
            _ if is_object(self) && !is_object(other) => Value::Object(&[]),
            _ => self.value(row, arena),
        }
    }

    #[inline]
    fn text(&self, row: usize) -> Option<&str> {
        match self {
            Column::String(array) => Some(array.value(row)),
            Column::Dictionary(Dictionary { codes, values }) => {
                Some(values.value(codes[row] as usize))
            }
            _ => None,
        }
    }

    /// Which rows differ from the row before them. The first one does.
    pub fn changes(&self, collation: &Collation) -> BooleanBuffer {
        let differs = |row: usize| self.compare(row - 1, self, row, collation).is_ne();
        match self {
            Column::Constant(_, len) => BooleanBuffer::collect_bool(*len, |row| row == 0),
            Column::Int(array) => unequal_neighbours(array),
            Column::Long(array) => unequal_neighbours(array),
            Column::Date(array) => unequal_neighbours(array),
            Column::String(array) if collation.is_simple() => unequal_neighbours(array),
            Column::Dictionary(Dictionary { codes, .. }) => {
                let mut changes = vec![true; codes.len().min(1)];
                let rest = codes.get(1..).unwrap_or_default();
                changes.extend(codes.iter().zip(rest).map(|(before, code)| before != code));
                for row in masks::of(&changes, |change| change).set_indices().skip(1) {
                    changes[row] = differs(row);
                }
                masks::of(&changes, |change| change)
            }
            Column::ObjectId(ids) => {
                let ids = ids.values();
                BooleanBuffer::collect_bool(ids.len(), |row| row == 0 || ids[row - 1] != ids[row])
            }
            Column::Decimal(decimals) => {
                let bits = decimals.values();
                BooleanBuffer::collect_bool(bits.len(), |row| {
                    row == 0 || (bits[row - 1] != bits[row] && differs(row))
                })
            }
            _ => BooleanBuffer::collect_bool(self.len(), |row| row == 0 || differs(row)),
        }
    }
}

fn compare_documents(left: &[u8], right: &[u8], collation: &Collation) -> Ordering {
    let arena = Arena::new();
    let field = |element| {
        let Element {
            kind,
            name,
            payload,
        } = Result::expect(element, CHECKED);
        let name = str::from_utf8(name).expect(CHECKED);
        (name, bson::decode(kind, payload, &arena).expect(CHECKED))
    };
    let mut lefts = Elements::of(left).expect(CHECKED).map(field);
    let mut rights = Elements::of(right).expect(CHECKED).map(field);
    loop {
        let order = match (lefts.next(), rights.next()) {
            (Some(a), Some(b)) => compare(Value::Object(&[a]), Value::Object(&[b]), collation),
            (a, b) => return a.is_some().cmp(&b.is_some()),
        };
        if order.is_ne() {
            return order;
        }
    }
}

/// [`Column::changes`] for the types whose equality in Arrow is MongoDB's. Doubles are not one: Arrow tells the two
/// zeros apart.
fn unequal_neighbours(array: &dyn Array) -> BooleanBuffer {
    let mut changes = BooleanBufferBuilder::new(array.len());
    if let Some(pairs) = array.len().checked_sub(1) {
        let unequal = arrow_ord::cmp::neq(&array.slice(0, pairs), &array.slice(1, pairs));
        changes.append(true);
        changes.append_buffer(unequal.expect("they have one type and length").values());
    }
    changes.finish()
}
