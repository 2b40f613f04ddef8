//! The arguments of a kernel, each brought to one machine type.

use std::borrow::Cow;

use aggrow_column::{Column, ContiguousArrays, Kind, cpu, masks};
use aggrow_value::{Decimal, Value};
use arrow::array::StringViewArray;
use arrow::buffer::BooleanBuffer;

/// A kernel has no guard, so it leaves a batch that would take more than this to the definition.
pub const MAX_ALLOCATED_BYTES: usize = 4 << 20;

pub fn constant(column: &Column) -> Option<Value<'_>> {
    match column {
        Column::Constant(constant, _) => Some(constant.get()),
        _ => None,
    }
}

/// The values of a call's arguments, if all but the first few are constant. Those few are missing.
pub fn settings(arguments: &[Column], varying: usize) -> Option<Vec<Value<'_>>> {
    let later = arguments[varying..].iter().map(constant);
    std::iter::repeat_n(Some(Value::Missing), varying)
        .chain(later)
        .collect()
}

pub fn has_kind(arguments: &[Column], kind: Kind) -> bool {
    arguments.iter().any(|column| column.kind() == Some(kind))
}

/// Strings to be read whole. A long one that many rows share is left to the definition, which reads it once.
pub fn strings(column: &Column) -> Option<StringViewArray> {
    match column {
        Column::String(strings) if column.repeats().is_none() => Some(strings.clone()),
        Column::Dictionary(dictionary) => Some(dictionary.strings()),
        _ => None,
    }
}

/// The same for arrays, which get items of their own.
pub fn arrays(column: &Column) -> Option<ContiguousArrays> {
    let Column::Array(arrays) = column else {
        return None;
    };
    let fits = arrays.contiguous_bytes() <= MAX_ALLOCATED_BYTES && column.repeats().is_none();
    fits.then(|| arrays.contiguous())
}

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
            Column::Int(values) => Some(Operand::Many(cpu::map(values.values(), i64::from).into())),
            Column::Long(values) => Some(Operand::Many(Cow::Borrowed(values.values()))),
            Column::Constant(constant, _) => match constant.get() {
                Value::Int(int) => Some(Operand::One(int.into())),
                Value::Long(long) => Some(Operand::One(long)),
                _ => None,
            },
            _ => None,
        }
    }

    pub fn dates(column: &Column) -> Option<Operand<'_, i64>> {
        match (column, constant(column)) {
            (Column::Date(dates), _) => Some(Operand::Many(Cow::Borrowed(dates.values()))),
            (_, Some(Value::Date(date))) => Some(Operand::One(date)),
            _ => None,
        }
    }
}

impl Operand<'_, [u8; 12]> {
    pub fn object_ids(column: &Column) -> Option<Operand<'_, [u8; 12]>> {
        match (column, constant(column)) {
            (Column::ObjectId(ids), _) => Some(Operand::Many(ids.values().into())),
            (_, Some(Value::ObjectId(id))) => Some(Operand::One(id)),
            _ => None,
        }
    }
}

impl Operand<'_, [u8; 16]> {
    /// The bits of decimals, or of ints or longs as decimals.
    pub fn decimals(column: &Column) -> Option<Operand<'_, [u8; 16]>> {
        match (column, constant(column)) {
            (Column::Decimal(decimals), _) => Some(Operand::Many(decimals.values().into())),
            (_, Some(Value::Decimal(decimal))) => Some(Operand::One(decimal.to_bytes())),
            _ => Some(Operand::integers(column)?.map(|long| Decimal::from(long).to_bytes())),
        }
    }
}

impl Operand<'_, f64> {
    /// Ints, longs or doubles. A long is rounded.
    pub fn doubles(column: &Column) -> Option<Operand<'_, f64>> {
        match column {
            Column::Int(values) => Some(Operand::Many(cpu::map(values.values(), f64::from).into())),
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

impl<T: Copy + Ord> Operand<'_, T> {
    /// The least value and the greatest.
    pub fn bounds(&self) -> Option<[T; 2]> {
        match self {
            Operand::One(value) => Some([*value; 2]),
            Operand::Many(values) => cpu::bounds(values),
        }
    }
}

impl<T: Copy> Operand<'_, T> {
    #[inline]
    pub fn at(&self, row: usize) -> T {
        match self {
            Operand::One(value) => *value,
            Operand::Many(values) => values[row],
        }
    }

    /// It looks at every value, which lets the loop vectorize.
    #[inline]
    pub fn any(&self, test: impl Fn(T) -> bool) -> bool {
        match self {
            Operand::One(value) => test(*value),
            Operand::Many(values) => cpu::vectorized(
                &mut (),
                #[inline(always)]
                |()| {
                    values
                        .iter()
                        .fold(false, |found, &value| found | test(value))
                },
            ),
        }
    }

    #[inline]
    pub fn map<R: Copy>(&self, map: impl Fn(T) -> R) -> Operand<'static, R> {
        match self {
            Operand::One(value) => Operand::One(map(*value)),
            Operand::Many(values) => Operand::Many(cpu::map(values, map).into()),
        }
    }

    pub fn into_vec(self, len: usize) -> Vec<T> {
        match self {
            Operand::One(value) => vec![value; len],
            Operand::Many(values) => values.into_owned(),
        }
    }

    #[inline]
    pub fn zip<R: Copy>(&self, other: &Self, len: usize, apply: impl Fn(T, T) -> R) -> Vec<R> {
        match (self, other) {
            (&Operand::One(a), &Operand::One(b)) => vec![apply(a, b); len],
            (&Operand::One(a), Operand::Many(b)) => cpu::map(b, move |b| apply(a, b)),
            (Operand::Many(a), &Operand::One(b)) => cpu::map(a, move |a| apply(a, b)),
            (Operand::Many(a), Operand::Many(b)) => cpu::zip(a, b, apply),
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

/// A result for each of `len` rows, unless one has none.
#[inline]
pub fn each_row<T>(len: usize, mut result: impl FnMut(usize) -> Option<T>) -> Option<Vec<T>> {
    let mut results = Vec::with_capacity(len);
    for row in 0..len {
        results.push(result(row)?);
    }
    Some(results)
}

/// Numbers of any binary type, if each is a 32-bit integer.
pub fn exact_ints(column: &Column) -> Option<Operand<'_, i32>> {
    Operand::ints(column).or_else(|| {
        let numbers = Operand::doubles(column)?;
        let are_exact = !numbers.any(|number| f64::from(number as i32) != number);
        are_exact.then(|| numbers.map(|number| number as i32))
    })
}
