//! The window functions that summarize numbers.

use aggrow_column::{Arrays, Builder, Column};
use aggrow_value::arithmetic::{add, divide, multiply, subtract};
use aggrow_value::{Arena, Constant, DoubleDouble, Sum, Value};

use super::frames::{Frames, Move};

pub fn count(frames: &Frames) -> Column {
    frames
        .ranges
        .iter()
        .map(|range| Value::integer(range.len() as i64))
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

/// The sum of each frame. Ints and doubles have totals of their own, which are much smaller than one of any numbers.
fn finish_sums(values: &Column, frames: &Frames, finish: impl Fn(Sum) -> Value<'static>) -> Column {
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
        Column::Double(doubles) => {
            let merged = |mut left: DoubleDouble, right| {
                left.merge(right);
                left
            };
            let totals = frames
                .fold(
                    DoubleDouble::default(),
                    |row| DoubleDouble::from(doubles.values()[row]),
                    merged,
                )
                .zip(counts);
            totals
                .map(|(total, count)| {
                    finish(Sum {
                        count,
                        doubles: (count > 0).then_some(total),
                        ..Sum::default()
                    })
                })
                .collect()
        }
        _ => sums(frames, |row| values.value(row, &arena))
            .map(finish)
            .collect(),
    }
}

pub fn sum(values: &Column, frames: &Frames) -> Column {
    finish_sums(values, frames, |sum| {
        Sum {
            has_long: sum.has_long && !frames.slides,
            ..sum
        }
        .total()
    })
}

pub fn average(values: &Column, frames: &Frames) -> Column {
    finish_sums(values, frames, |sum| sum.average())
}

/// Numbers: how many, their mean, and the sum of their squared distances from it.
#[derive(Clone, Copy, Default)]
struct Spread {
    count: f64,
    mean: f64,
    squares: f64,
    has_infinite: bool,
}

impl Spread {
    fn of(number: f64) -> Spread {
        Spread {
            count: 1.0,
            mean: number,
            squares: 0.0,
            has_infinite: !number.is_finite(),
        }
    }

    /// The formula of Chan, Golub and LeVeque, in the form that is Welford's where `other` is one number.
    fn merge(self, other: Spread) -> Spread {
        if self.count == 0.0 || other.count == 0.0 {
            return if other.count == 0.0 { self } else { other };
        }
        let count = self.count + other.count;
        let step = other.mean - self.mean;
        let mean = self.mean + step * other.count / count;
        let squares = self.squares + other.squares + step * (other.mean - mean) * other.count;
        Spread {
            count,
            mean,
            squares,
            has_infinite: self.has_infinite | other.has_infinite,
        }
    }
}

pub fn deviation(values: &Column, frames: &Frames, is_sample: bool) -> Column {
    let arena = Arena::new();
    // A sample loses one degree of freedom.
    let lost = f64::from(is_sample);
    let result = |spread: Spread| match spread {
        _ if spread.count <= lost || (frames.slides && spread.has_infinite) => Value::Null,
        Spread { count: 1.0, .. } if frames.slides => Value::Int(0),
        Spread {
            has_infinite: true, ..
        } => Value::Double(f64::NAN),
        _ => Value::Double((spread.squares / (spread.count - lost)).sqrt()),
    };
    let of_row = |row| {
        values
            .value(row, &arena)
            .as_f64()
            .map(Spread::of)
            .unwrap_or_default()
    };
    frames
        .fold(Spread::default(), of_row, Spread::merge)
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

/// The median, or an array of the percentiles at those fractions. The window's numbers are counted by their places in the
/// order of the whole chunk.
pub fn percentiles(values: &Column, frames: &Frames, fractions: Option<&Constant>) -> Column {
    let arena = Arena::new();
    let number = |row: usize| {
        values
            .value(row, &arena)
            .as_f64()
            .filter(|number| !number.is_nan())
    };
    let mut sorted: Vec<(f64, usize)> = (0..values.len())
        .filter_map(|row| Some((number(row)?, row)))
        .collect();
    sorted.sort_unstable_by(|(a, _), (b, _)| a.total_cmp(b));
    let mut places = vec![None; values.len()];
    for (place, &(_, row)) in sorted.iter().enumerate() {
        places[row] = Some(place);
    }
    let wanted: Vec<f64> = match fractions.and_then(|fractions| fractions.get().as_array()) {
        Some(fractions) => fractions.iter().filter_map(Value::as_f64).collect(),
        None => vec![0.5],
    };
    let mut tree = Counts {
        nodes: vec![0; sorted.len() + 1],
        total: 0,
    };
    let mut results = Builder::default();
    frames.walk(|change| match change {
        Move::Enter(row) if let Some(place) = places[row] => tree.add(place, 1),
        Move::Leave(row) if let Some(place) = places[row] => tree.add(place, -1),
        Move::Enter(_) | Move::Leave(_) => {}
        Move::Arrive if tree.total == 0 => wanted.iter().for_each(|_| results.push(Value::Null)),
        Move::Arrive => {
            for fraction in &wanted {
                let rank = ((fraction * f64::from(tree.total)).ceil() as i32).clamp(1, tree.total);
                let (number, _) = sorted[tree.select(rank)];
                results.push(Value::Double(number));
            }
        }
    });
    if fractions.is_none() {
        return results.finish();
    }
    let lengths = std::iter::repeat_n(wanted.len() as u32, frames.ranges.len());
    Arrays::with_lengths(lengths, results.finish())
}

/// A Fenwick tree.
struct Counts {
    nodes: Vec<i32>,
    total: i32,
}

impl Counts {
    fn add(&mut self, place: usize, change: i32) {
        self.total += change;
        let mut node = place + 1;
        while node < self.nodes.len() {
            self.nodes[node] += change;
            node += node & node.wrapping_neg();
        }
    }

    /// The place of the number with that rank, counted from 1.
    fn select(&self, mut rank: i32) -> usize {
        let mut place = 0;
        for step in (0..=self.nodes.len().ilog2()).rev().map(|level| 1 << level) {
            if let Some(&count) = self.nodes.get(place + step).filter(|&&count| count < rank) {
                place += step;
                rank -= count;
            }
        }
        place
    }
}
