//! The running total behind `$sum` and `$avg`.

use crate::{Decimal, Value};

/// A sum of doubles that carries its own rounding error, for about 106 bits of precision.
#[derive(Clone, Copy, Debug, Default)]
pub struct DoubleDouble {
    high: f64,
    low: f64,
}

impl DoubleDouble {
    /// Knuth's two-sum. Once `high` is not finite it is the answer, and `low` is ignored.
    #[inline]
    pub fn add(&mut self, number: f64) {
        let sum = self.high + number;
        let part = sum - self.high;
        self.low += (self.high - (sum - part)) + (number - part);
        self.high = sum;
    }

    /// The sum of many numbers. Each of several lanes takes its share, so that the additions are vectorized.
    #[inline(always)]
    pub fn of_all(numbers: &[f64]) -> DoubleDouble {
        // The loop over fewer would be unrolled instead.
        const LANES: usize = 64;
        let (chunks, rest) = numbers.as_chunks::<LANES>();
        let mut highs = [0.0; LANES];
        let mut lows = [0.0; LANES];
        for chunk in chunks {
            for index in 0..LANES {
                let mut lane = DoubleDouble {
                    high: highs[index],
                    low: lows[index],
                };
                lane.add(chunk[index]);
                highs[index] = lane.high;
                lows[index] = lane.low;
            }
        }
        let mut total = DoubleDouble::default();
        for (high, low) in highs.into_iter().zip(lows) {
            total.merge(DoubleDouble { high, low });
        }
        rest.iter().for_each(|&number| total.add(number));
        total
    }

    #[inline]
    pub fn merge(&mut self, other: DoubleDouble) {
        self.add(other.high);
        self.low += other.low;
    }

    fn add_integer(&mut self, integer: i128) {
        let rounded = integer as f64;
        self.add(rounded);
        self.add((integer - rounded as i128) as f64);
    }

    #[inline]
    pub fn value(self) -> f64 {
        if self.high.is_finite() {
            self.high + self.low
        } else {
            self.high
        }
    }

    fn to_decimal(self) -> Decimal {
        let high = self.value();
        let low = if high.is_finite() {
            self.low - (high - self.high)
        } else {
            0.0
        };
        Decimal::from_f64(high) + Decimal::from_f64(low)
    }
}

impl From<f64> for DoubleDouble {
    #[inline]
    fn from(high: f64) -> DoubleDouble {
        DoubleDouble { high, low: 0.0 }
    }
}

/// A total of numbers of any types. Its type follows the widest of them and the size of the total.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sum {
    pub count: u64,
    pub integers: i128,
    pub has_long: bool,
    pub doubles: Option<DoubleDouble>,
    pub decimals: Option<Decimal>,
}

impl Sum {
    /// Adds a number, and ignores any other value.
    #[inline]
    pub fn add(&mut self, value: Value<'_>) {
        match value {
            Value::Int(number) => self.integers += i128::from(number),
            Value::Long(number) => {
                self.integers += i128::from(number);
                self.has_long = true;
            }
            Value::Double(number) => self.doubles.get_or_insert_default().add(number),
            Value::Decimal(number) => {
                self.decimals = Some(self.decimals.unwrap_or(Decimal::ZERO) + number)
            }
            _ => return,
        }
        self.count += 1;
    }

    /// Adds the numbers of another total.
    #[inline]
    pub fn merge(&mut self, other: &Sum) {
        self.count += other.count;
        self.integers += other.integers;
        self.has_long |= other.has_long;
        if let Some(doubles) = other.doubles {
            self.doubles.get_or_insert_default().merge(doubles);
        }
        if let Some(decimals) = other.decimals {
            self.decimals = Some(self.decimals.map_or(decimals, |own| own + decimals));
        }
    }

    #[inline]
    fn binary_total(&self) -> DoubleDouble {
        let mut total = self.doubles.unwrap_or_default();
        if self.integers != 0 {
            total.add_integer(self.integers);
        }
        total
    }

    #[inline]
    pub fn total(&self) -> Value<'static> {
        if let Some(decimals) = self.decimals {
            if self.integers == 0 && self.doubles.is_none() {
                return Value::Decimal(decimals + Decimal::ZERO);
            }
            return Value::Decimal(decimals + self.binary_total().to_decimal());
        }
        match i64::try_from(self.integers) {
            Ok(total) if self.doubles.is_none() && self.has_long => Value::Long(total),
            Ok(total) if self.doubles.is_none() => Value::integer(total),
            _ => Value::Double(self.binary_total().value()),
        }
    }

    /// The total as bytes, which replace those in `out`.
    pub fn encode<'a>(&self, out: &'a mut Vec<u8>) -> &'a [u8] {
        out.clear();
        out.extend([self.has_long, self.doubles.is_some()].map(u8::from));
        out.extend(
            self.count
                .to_le_bytes()
                .into_iter()
                .chain(self.integers.to_le_bytes()),
        );
        out.extend(
            self.doubles
                .iter()
                .flat_map(|doubles| [doubles.high, doubles.low])
                .flat_map(f64::to_le_bytes),
        );
        out.extend(
            self.decimals
                .iter()
                .flat_map(|decimals| decimals.to_bytes()),
        );
        out
    }

    /// Undoes [`Sum::encode`].
    pub fn decode(mut bytes: &[u8]) -> Sum {
        fn next<const N: usize>(bytes: &mut &[u8]) -> [u8; N] {
            *bytes
                .split_off(..N)
                .and_then(<[u8]>::first_chunk)
                .expect("these are the bytes of a sum")
        }
        let [has_long, has_doubles] = next(&mut bytes).map(|flag| flag != 0);
        let bytes = &mut bytes;
        let count = u64::from_le_bytes(next(bytes));
        let integers = i128::from_le_bytes(next(bytes));
        let doubles = has_doubles
            .then(|| [(); 2].map(|()| f64::from_le_bytes(next(bytes))))
            .map(|[high, low]| DoubleDouble { high, low });
        Sum {
            count,
            integers,
            has_long,
            doubles,
            decimals: bytes.first_chunk().copied().map(Decimal::from_bytes),
        }
    }

    /// The mean, or null if there was no number.
    pub fn average(&self) -> Value<'static> {
        match self.total() {
            _ if self.count == 0 => Value::Null,
            Value::Decimal(total) => Value::Decimal(total / Decimal::from(self.count as i64)),
            _ => Value::Double(self.binary_total().value() / self.count as f64),
        }
    }
}

impl<'a> FromIterator<Value<'a>> for Sum {
    fn from_iter<I: IntoIterator<Item = Value<'a>>>(values: I) -> Sum {
        let mut sum = Sum::default();
        for value in values {
            sum.add(value);
        }
        sum
    }
}
