//! The window functions that summarize numbers.

use aggrow_column::{Arrays, Builder, Column, Kind};
use aggrow_value::{Arena, Constant, Decimal, Sum, Value};

use super::frames::{Frames, Move};

pub fn count(frames: &Frames) -> Column {
    frames.ranges.iter().map(|range| Value::integer(range.len() as i64)).collect()
}

pub fn sums<'a>(frames: &'a Frames, value: impl Fn(usize) -> Value<'a> + 'a) -> impl Iterator<Item = Sum> + 'a {
    frames.fold(Sum::default(), move |row| Sum::from_iter([value(row)]), |mut left, right| (left.merge(&right), left).1)
}

pub fn sum(values: &Column, frames: &Frames) -> Column {
    let arena = Arena::new();
    let narrowed = |sum: Sum| Sum { has_long: sum.has_long && !frames.slides, ..sum }.total();
    sums(frames, |row| values.value(row, &arena)).map(narrowed).collect()
}

pub fn average(values: &Column, frames: &Frames) -> Column {
    let arena = Arena::new();
    sums(frames, |row| values.value(row, &arena)).map(|sum| sum.average()).collect()
}

/// The arithmetic of doubles, or of decimals.
trait Real:
    Copy
    + std::ops::Add<Output = Self>
    + std::ops::Sub<Output = Self>
    + std::ops::Mul<Output = Self>
    + std::ops::Div<Output = Self>
{
    fn of(count: u32) -> Self;
}

impl Real for f64 {
    fn of(count: u32) -> f64 {
        count.into()
    }
}

impl Real for Decimal {
    fn of(count: u32) -> Decimal {
        i64::from(count).into()
    }
}

/// Pairs of numbers: their means, and the sum of the products of their distances from those.
#[derive(Clone, Copy)]
struct Moments<T> {
    count: u32,
    means: (T, T),
    products: T,
}

impl<T: Real> Moments<T> {
    fn new(pair: Option<(T, T)>) -> Moments<T> {
        Moments { count: pair.is_some().into(), means: pair.unwrap_or((T::of(0), T::of(0))), products: T::of(0) }
    }

    /// The formula of Chan, Golub and LeVeque, in the form that is Welford's where `other` is one pair.
    fn merge(self, other: Moments<T>) -> Moments<T> {
        if self.count == 0 || other.count == 0 {
            return if other.count == 0 { self } else { other };
        }
        let (count, weight) = (self.count + other.count, T::of(other.count));
        let steps = (other.means.0 - self.means.0, other.means.1 - self.means.1);
        let means = (self.means.0 + steps.0 * weight / T::of(count), self.means.1 + steps.1 * weight / T::of(count));
        Moments {
            count,
            means,
            products: self.products + other.products + steps.0 * (other.means.1 - means.1) * weight,
        }
    }

    fn covariance(self, is_sample: bool) -> Option<T> {
        (self.count > is_sample.into()).then(|| self.products / T::of(self.count - u32::from(is_sample)))
    }
}

fn moments<'a, T: Real + 'a>(
    frames: &'a Frames,
    pair: impl Fn(usize) -> Option<(T, T)> + 'a,
) -> impl Iterator<Item = Moments<T>> + 'a {
    frames.fold(Moments::new(None), move |row| Moments::new(pair(row)), Moments::merge)
}

pub fn deviation(values: &Column, frames: &Frames, is_sample: bool) -> Column {
    let arena = Arena::new();
    let number = |row| values.value(row, &arena).as_f64();
    let has_infinite = frames.fold(false, |row| number(row).is_some_and(|number| !number.is_finite()), |a, b| a | b);
    let result = |(moments, has_infinite): (Moments<f64>, bool)| match moments.covariance(is_sample) {
        _ if frames.slides && has_infinite => Value::Null,
        Some(_) if frames.slides && moments.count == 1 => Value::Int(0),
        Some(_) if has_infinite => Value::Double(f64::NAN),
        variance => variance.map_or(Value::Null, |variance| Value::Double(variance.sqrt())),
    };
    moments(frames, |row| number(row).map(|number| (number, number))).zip(has_infinite).map(result).collect()
}

/// What a window has besides finite numbers.
#[derive(Clone, Copy, Default)]
struct Oddities {
    has_decimal: bool,
    /// The sum of the products that are not finite.
    infinite: f64,
}

/// `pairs` holds arrays; all but those of two numbers are ignored.
pub fn covariance(pairs: &Column, frames: &Frames, is_sample: bool) -> Column {
    let (arena, arrays) = (Arena::new(), pairs.map_parts(Column::expanded));
    let pair = |row: usize| {
        let (column, row) = if let Column::Mixed(mixed) = &arrays { mixed.locate(row) } else { (&arrays, row) };
        let Column::Array(arrays) = column else { return None };
        let range = Some(arrays.range(row)).filter(|range| range.len() == 2)?;
        let (x, y) = (arrays.items.value(range.start, &arena), arrays.items.value(range.start + 1, &arena));
        (x.is_number() && y.is_number()).then_some((x, y))
    };
    let is_decimal = |value: Value<'_>| matches!(value, Value::Decimal(_));
    let finite = |row| pair(row).filter(|&(x, y)| x.is_finite() && y.is_finite());
    let oddity = |(x, y): (Value<'_>, Value<'_>)| {
        let infinite = [x, y].iter().filter(|value| !value.is_finite()).filter_map(Value::as_f64).sum();
        Oddities { has_decimal: is_decimal(x) || is_decimal(y), infinite }
    };
    let both = |a: Oddities, b: Oddities| Oddities {
        has_decimal: a.has_decimal | b.has_decimal,
        infinite: a.infinite + b.infinite,
    };
    let oddities = frames.fold(Oddities::default(), |row| pair(row).map(oddity).unwrap_or_default(), both);
    let has_decimals =
        matches!(arrays.part(Kind::Array), Some(Column::Array(all)) if all.items.part(Kind::Other).is_some());
    let exact = |row| finite(row).and_then(|(x, y)| x.as_decimal().zip(y.as_decimal()));
    let mut decimals = has_decimals.then(|| moments(frames, exact));
    let doubles = moments(frames, |row| finite(row).and_then(|(x, y)| x.as_f64().zip(y.as_f64())));
    let result = |(doubles, odd): (Moments<f64>, Oddities)| {
        let decimal = decimals.as_mut().and_then(Iterator::next).and_then(|moments| moments.covariance(is_sample));
        match (doubles.covariance(is_sample), decimal.filter(|_| odd.has_decimal)) {
            (None, _) => Value::Null,
            (Some(_), _) if doubles.count == 1 => Value::Double(0.0),
            (_, Some(_)) if odd.infinite != 0.0 => Value::Decimal(Decimal::from_f64(odd.infinite)),
            (_, Some(decimal)) => Value::Decimal(decimal),
            (Some(double), None) => Value::Double(if odd.infinite == 0.0 { double } else { odd.infinite }),
        }
    };
    doubles.zip(oddities).map(result).collect()
}

/// The median, or an array of those percentiles. A Fenwick tree counts the window's numbers by their places.
pub fn percentiles(values: &Column, frames: &Frames, shares: Option<&Constant>) -> Column {
    let arena = Arena::new();
    let number = |row: usize| Some((values.value(row, &arena).as_f64().filter(|number| !number.is_nan())?, row));
    let mut sorted: Vec<(f64, usize)> = (0..values.len()).filter_map(number).collect();
    sorted.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let mut places = vec![None; values.len()];
    sorted.iter().enumerate().for_each(|(place, &(_, row))| places[row] = Some(place));
    let wanted: Vec<f64> = shares
        .and_then(|shares| shares.get().as_array())
        .map_or(vec![0.5], |shares| shares.iter().filter_map(Value::as_f64).collect());
    let (mut tree, mut results) = (Counts { nodes: vec![0; sorted.len() + 1], total: 0 }, Builder::default());
    frames.walk(|change| match change {
        Move::Enter(row) => places[row].into_iter().for_each(|place| tree.add(place, 1)),
        Move::Leave(row) => places[row].into_iter().for_each(|place| tree.add(place, -1)),
        Move::Arrive if tree.total == 0 => wanted.iter().for_each(|_| results.push(Value::Null)),
        Move::Arrive => {
            let ranks = wanted.iter().map(|share| ((share * f64::from(tree.total)).ceil() as i32).clamp(1, tree.total));
            ranks.for_each(|rank| results.push(Value::Double(sorted[tree.select(rank)].0)));
        }
    });
    let lengths = std::iter::repeat_n(wanted.len() as u32, frames.ranges.len());
    if shares.is_some() { Arrays::with_lengths(lengths, results.finish()) } else { results.finish() }
}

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
                (place, rank) = (place + step, rank - count);
            }
        }
        place
    }
}
