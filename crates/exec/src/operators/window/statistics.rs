//! The window functions that summarize numbers.

use std::ops::Range;

use aggrow_column::Column;
use aggrow_value::arithmetic::{add, divide, multiply, subtract};
use aggrow_value::{Arena, DoubleDouble, Sum, Value};

use super::frames::Frames;
use crate::primitives::spread::Spread;

/// `carried`, here and below, is that of the rows that the chunk's first partition has dropped.
pub fn count(frames: &Frames, carried: usize) -> Column {
    let count = |(range, is_carried): (&Range<usize>, bool)| {
        Value::integer((range.len() + usize::from(is_carried) * carried) as i64)
    };
    frames
        .ranges
        .iter()
        .zip(frames.are_carried_into())
        .map(count)
        .collect()
}

pub fn sums<'a>(
    frames: &'a Frames,
    value: impl Fn(usize) -> Value<'a> + 'a,
) -> impl Iterator<Item = Sum> + 'a {
    frames.fold(
        Sum::default(),
        move |row| Sum::from_iter([value(row)]),
        |mut left, right| {
            left.merge(&right);
            left
        },
    )
}

#[inline(always)]
fn double_totals<'a>(
    doubles: &'a [f64],
    frames: &'a Frames,
) -> impl Iterator<Item = DoubleDouble> + 'a {
    let merged = |mut left: DoubleDouble, right| {
        left.merge(right);
        left
    };
    frames.fold(DoubleDouble::default(), |row| doubles[row].into(), merged)
}

/// The sum of each frame. Ints and doubles have totals of their own, which are much smaller than one of any numbers.
fn finish_sums(
    values: &Column,
    frames: &Frames,
    carried: Sum,
    finish: impl Fn(Sum) -> Value<'static>,
) -> Column {
    let mut are_carried = frames.are_carried_into();
    let mut finish = |mut sum: Sum| {
        if carried.count > 0 && are_carried.next() == Some(true) {
            sum.merge(&carried);
        }
        finish(sum)
    };
    let arena = Arena::new();
    let counts = frames.ranges.iter().map(|range| range.len() as u64);
    match values {
        Column::Int(ints) => {
            let totals = frames
                .fold(0, |row| i64::from(ints.values()[row]), |a, b| a + b)
                .zip(counts);
            totals
                .map(|(total, count)| {
                    finish(Sum {
                        count,
                        integers: total.into(),
                        ..Sum::default()
                    })
                })
                .collect()
        }
        Column::Double(doubles) => double_totals(doubles.values(), frames)
            .zip(counts)
            .map(|(total, count)| {
                finish(Sum {
                    count,
                    doubles: (count > 0).then_some(total),
                    ..Sum::default()
                })
            })
            .collect(),
        _ => sums(frames, |row| values.value(row, &arena))
            .map(finish)
            .collect(),
    }
}

/// The results for doubles, as nearly always, without a value of any other type on the way. `finish` gets a total and
/// its count. `None` if something is carried, or a frame is empty, since the result may then be no double.
fn of_doubles(
    values: &Column,
    frames: &Frames,
    carried: &Sum,
    finish: impl Fn(f64, usize) -> f64,
) -> Option<Column> {
    let Column::Double(doubles) = values else {
        return None;
    };
    if carried.count > 0 || frames.ranges.iter().any(Range::is_empty) {
        return None;
    }
    let totals = double_totals(doubles.values(), frames).zip(&frames.ranges);
    let results = totals.map(|(total, rows)| finish(total.value(), rows.len()));
    Some(Column::Double(Vec::from_iter(results).into()))
}

pub fn sum(values: &Column, frames: &Frames, carried: Sum) -> Column {
    of_doubles(values, frames, &carried, |total, _| total).unwrap_or_else(|| {
        finish_sums(values, frames, carried, |sum| {
            Sum {
                has_long: sum.has_long && !frames.slides,
                ..sum
            }
            .total()
        })
    })
}

pub fn average(values: &Column, frames: &Frames, carried: Sum) -> Column {
    of_doubles(values, frames, &carried, |total, count| {
        total / count as f64
    })
    .unwrap_or_else(|| finish_sums(values, frames, carried, |sum| sum.average()))
}

pub fn deviation(values: &Column, frames: &Frames, is_sample: bool, carried: Spread) -> Column {
    let arena = Arena::new();
    let result = |spread: Spread| match spread {
        _ if frames.slides && spread.has_infinite => Value::Null,
        Spread { count: 1.0, .. } if frames.slides && !is_sample => Value::Int(0),
        _ => spread.deviation(is_sample),
    };
    let of_row = |row| match values {
        Column::Double(doubles) => Spread::of(doubles.values()[row]),
        _ => values
            .value(row, &arena)
            .as_f64()
            .map(Spread::of)
            .unwrap_or_default(),
    };
    frames
        .fold(Spread::default(), of_row, Spread::merge)
        .zip(frames.are_carried_into())
        .map(|(own, is_carried)| if is_carried { carried.merge(own) } else { own })
        .map(result)
        .collect()
}

/// Pairs of numbers of any types.
#[derive(Clone, Copy, Default)]
struct Pairs {
    /// Of the finite pairs: their totals, and the sum of the products of their distances from their means.
    totals: [Sum; 2],
    products: Sum,
    /// The sum of what the other pairs make of the result.
    infinite: Sum,
}

impl Pairs {
    fn of(x: Value<'_>, y: Value<'_>) -> Pairs {
        if x.is_finite() && y.is_finite() {
            return Pairs {
                totals: [x, y].map(|number| Sum::from_iter([number])),
                ..Pairs::default()
            };
        }
        Pairs {
            infinite: [x, y]
                .into_iter()
                .filter(|number| !number.is_finite())
                .collect(),
            ..Pairs::default()
        }
    }

    /// As [`Spread::merge`], but each mean is a total over a count: the digits of a decimal result depend on that.
    fn merge(self, other: Pairs) -> Pairs {
        let mut merged = self;
        merged
            .totals
            .iter_mut()
            .zip(&other.totals)
            .for_each(|(own, more)| own.merge(more));
        merged.products.merge(&other.products);
        merged.infinite.merge(&other.infinite);
        let [x, y] = other.totals.map(|sum| {
            if sum.count == 1 {
                sum.total()
            } else {
                sum.average()
            }
        });
        let steps =
            subtract(x, self.totals[0].average()).zip(subtract(y, merged.totals[1].average()));
        let product = steps.and_then(|(x, y)| {
            multiply(
                multiply(x, y)?,
                Value::integer(other.totals[0].count as i64),
            )
        });
        merged.products.add(product.unwrap_or(Value::Null));
        merged
    }

    fn covariance(self, is_sample: bool) -> Value<'static> {
        match self.totals[0].count {
            count if count <= is_sample.into() => Value::Null,
            1 => Value::Double(0.0),
            _ if self.infinite.count > 0 => {
                add(self.infinite.total(), self.products.total()).unwrap_or(Value::Null)
            }
            count => divide(
                self.products.total(),
                Value::Double((count - u64::from(is_sample)) as f64),
            )
            .unwrap_or(Value::Null),
        }
    }
}

/// `pairs` holds arrays; all but those of two numbers are ignored.
pub fn covariance(pairs: &Column, frames: &Frames, is_sample: bool) -> Column {
    let arena = Arena::new();
    let arrays = pairs.map_parts(Column::expanded);
    let pair = |row: usize| {
        let (column, row) = if let Column::Mixed(mixed) = &arrays {
            mixed.locate(row)
        } else {
            (&arrays, row)
        };
        let Column::Array(arrays) = column else {
            return None;
        };
        let mut items = Some(arrays.values(row, &arena)).filter(|items| items.len() == 2)?;
        let x = items.next()?;
        let y = items.next()?;
        (x.is_number() && y.is_number()).then(|| Pairs::of(x, y))
    };
    let folded = frames.fold(
        Pairs::default(),
        |row| pair(row).unwrap_or_default(),
        Pairs::merge,
    );
    folded.map(|pairs| pairs.covariance(is_sample)).collect()
}
