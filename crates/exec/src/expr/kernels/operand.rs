//! A numeric argument of a kernel, brought to one machine type.

use std::borrow::Cow;

use aggrow_column::{Column, masks};
use aggrow_value::Value;
use arrow::buffer::BooleanBuffer;

pub enum Operand<'a, T: Copy> {
    One(T),
    Many(Cow<'a, [T]>),
}

impl Operand<'_, i32> {
    pub fn ints(column: &Column) -> Option<Operand<'_, i32>> {
        match column {
            Column::Int(values) => Some(Operand::Many(Cow::Borrowed(values.values()))),
            Column::Constant(constant, _) if let Value::Int(int) = constant.get() => {
                Some(Operand::One(int))
            }
            _ => None,
        }
    }
}

impl Operand<'_, i64> {
    /// Ints or longs.
    pub fn integers(column: &Column) -> Option<Operand<'_, i64>> {
        match column {
            Column::Int(values) => Some(Operand::Many(
                values.values().iter().map(|&int| i64::from(int)).collect(),
            )),
            Column::Long(values) => Some(Operand::Many(Cow::Borrowed(values.values()))),
            Column::Constant(constant, _) => match constant.get() {
                Value::Int(int) => Some(Operand::One(int.into())),
                Value::Long(long) => Some(Operand::One(long)),
                _ => None,
            },
            _ => None,
        }
    }
}

impl Operand<'_, f64> {
    /// Ints, longs or doubles. A long is rounded.
    pub fn doubles(column: &Column) -> Option<Operand<'_, f64>> {
        match column {
            Column::Int(values) => Some(Operand::Many(
                values.values().iter().map(|&int| f64::from(int)).collect(),
            )),
            Column::Long(values) => Some(Operand::Many(
                values.values().iter().map(|&long| long as f64).collect(),
            )),
            Column::Double(values) => Some(Operand::Many(Cow::Borrowed(values.values()))),
            Column::Constant(constant, _) => match constant.get() {
                Value::Decimal(_) => None,
                number => number.as_f64().map(Operand::One),
            },
            _ => None,
        }
    }
}

impl<T: Copy> Operand<'_, T> {
    /// It looks at every value, which lets the loop vectorize.
    #[inline]
    pub fn any(&self, test: impl Fn(T) -> bool) -> bool {
        match self {
            Operand::One(value) => test(*value),
            Operand::Many(values) => values
                .iter()
                .fold(false, |found, &value| found | test(value)),
        }
    }

    #[inline]
    pub fn zip<R: Copy>(
        &self,
        other: &Self,
        len: usize,
        mut apply: impl FnMut(T, T) -> R,
    ) -> Vec<R> {
        match (self, other) {
            (Operand::One(a), Operand::One(b)) => vec![apply(*a, *b); len],
            (Operand::One(a), Operand::Many(b)) => b.iter().map(|&b| apply(*a, b)).collect(),
            (Operand::Many(a), Operand::One(b)) => a.iter().map(|&a| apply(a, *b)).collect(),
            (Operand::Many(a), Operand::Many(b)) => {
                a.iter().zip(b.iter()).map(|(&a, &b)| apply(a, b)).collect()
            }
        }
    }

    #[inline]
    pub fn mask(&self, other: &Self, len: usize, test: impl Fn(T, T) -> bool) -> BooleanBuffer {
        match (self, other) {
            (&Operand::One(a), Operand::Many(b)) => masks::of(b, move |b| test(a, b)),
            (Operand::Many(a), &Operand::One(b)) => masks::of(a, move |a| test(a, b)),
            _ => masks::of(&self.zip(other, len, test), |truth| truth),
        }
    }
}
