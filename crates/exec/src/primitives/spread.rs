//! `$stdDevPop` and `$stdDevSamp`, of a group or of a window, need only this summary of their numbers. Two summaries
//! merge into that of all their numbers, so threads, spills and the parts of a window can each keep their own.

use aggrow_value::Value;

/// Numbers: how many, their mean, and the sum of their squared distances from it.
#[derive(Clone, Copy, Default)]
pub struct Spread {
    pub count: f64,
    pub mean: f64,
    pub squares: f64,
    pub has_infinite: bool,
}

impl Spread {
    #[inline]
    pub fn of(number: f64) -> Spread {
        Spread {
            count: 1.0,
            mean: number,
            squares: 0.0,
            has_infinite: !number.is_finite(),
        }
    }

    /// The formula of Chan, Golub and LeVeque, in the form that is Welford's where `other` is one number.
    #[inline]
    pub fn merge(self, other: Spread) -> Spread {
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

    pub fn deviation(self, is_sample: bool) -> Value<'static> {
        // A sample loses one degree of freedom.
        let freedom = self.count - f64::from(is_sample);
        match self {
            _ if freedom <= 0.0 => Value::Null,
            Spread {
                has_infinite: true, ..
            } => Value::Double(f64::NAN),
            _ => Value::Double((self.squares / freedom).sqrt()),
        }
    }
}
