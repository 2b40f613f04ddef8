//! Where `$bucket` puts a value, and how `$bucketAuto` rounds its boundaries.

use aggrow_value::arithmetic::multiply;
use aggrow_value::{
    Code, Decimal, Result, Value, bail, codes, compare, compare_numbers, ensure, error, suggestion,
};

use crate::Signature::Exactly;
use crate::{Context, Function};

codes! {
    NO_BUCKET = 40066, NO_BUCKET_FOR_CONSTANT = 40069, UNKNOWN_GRANULARITY = 40257, NOT_A_NUMBER = 40258, IS_NAN = 40259,
    IS_NEGATIVE = 40260, IS_INFINITE = 11785400,
}

/// Takes a value, the rising boundaries, and the default, which is missing if there is none.
pub const BUCKET: Function = Function::new("$bucket", Exactly(3), |cx, args| {
    bucket(cx, args, NO_BUCKET)
})
.always_checked(|cx, constants| {
    let Some(args) = constants.iter().copied().collect::<Option<Vec<_>>>() else {
        return Ok(());
    };
    bucket(cx, &args, NO_BUCKET_FOR_CONSTANT).map(drop)
});

fn bucket<'a>(cx: &Context<'a>, args: &[Value<'a>], if_outside: Code) -> Result<Value<'a>> {
    let boundaries = args[1].as_array().unwrap_or_default();
    let passed =
        boundaries.partition_point(|&boundary| compare(boundary, args[0], cx.collation).is_le());
    if (1..boundaries.len()).contains(&passed) {
        return Ok(boundaries[passed - 1]);
    }
    ensure!(
        !args[2].is_missing(),
        if_outside,
        "{} is outside the boundaries, and $bucket has no default",
        args[0]
    );
    Ok(args[2])
}

/// One decade of each series of preferred numbers (ISO 3 and IEC 60063), as far as MongoDB has them.
const SERIES: &[(&str, &str)] = &[
    ("1-2-5", "10 20 50"),
    ("R5", "10 16 25 40 63"),
    ("R10", "100 125 160 200 250 315 400 500 630 800"),
    (
        "R20",
        "100 112 125 140 160 180 200 224 250 280 315 355 400 450 500 560 630 710 800 900",
    ),
    (
        "R40",
        "100 106 112 118 125 132 140 150 160 170 180 190 200 212 224 236 250 265 280 300 315 355 375 400 425 450 475 \
         500 530 560 600 630 670 710 750 800 850 900 950",
    ),
    (
        "R80",
        "103 109 115 122 128 136 145 155 165 175 185 195 206 218 230 243 258 272 290 307 325 345 365 387 412 437 462 \
         487 515 545 575 615 650 690 730 775 825 875 925 975",
    ),
    ("E6", "10 15 22 33 47 68"),
    ("E12", "10 12 15 18 22 27 33 39 47 56 68 82"),
    (
        "E24",
        "10 11 12 13 15 16 18 20 22 24 27 30 33 36 39 43 47 51 56 62 68 75 82 91",
    ),
];

/// The series that follow their formula: that many equal ratios to a decade, each rounded to three digits.
const GEOMETRIC: [(&str, i32); 3] = [("E48", 48), ("E96", 96), ("E192", 192)];
const POWERS_OF_TWO: &str = "POWERSOF2";

#[derive(Clone, Debug)]
pub struct Granularity {
    pub name: String,
    /// Empty for the powers of two.
    series: Vec<f64>,
}

impl Granularity {
    pub fn parse(name: &str) -> Result<Granularity> {
        let series = if let Some((_, series)) = SERIES.iter().find(|(known, _)| *known == name) {
            series
                .split(' ')
                .filter_map(|number| number.parse().ok())
                .collect()
        } else if let Some(&(_, steps)) = GEOMETRIC.iter().find(|(known, _)| *known == name) {
            let exact = (0..steps)
                .map(|step| (100.0 * 10f64.powf(f64::from(step) / f64::from(steps))).round());
            // The standard departs from the formula once.
            exact
                .map(|number| if number == 919.0 { 920.0 } else { number })
                .collect()
        } else if name == POWERS_OF_TWO {
            Vec::new()
        } else {
            let names = SERIES
                .iter()
                .map(|(name, _)| *name)
                .chain(GEOMETRIC.map(|(name, _)| name));
            let hint = suggestion(name, names.chain([POWERS_OF_TWO]));
            return Err(error!(
                UNKNOWN_GRANULARITY,
                "there is no granularity {name:?}{hint}"
            ));
        };
        Ok(Granularity {
            name: name.to_owned(),
            series,
        })
    }

    /// Checks that a value can be rounded.
    pub fn check(value: Value<'_>) -> Result<()> {
        let rule = "with a granularity, $bucketAuto needs numbers that are not negative";
        let Some(number) = value.as_f64() else {
            bail!(NOT_A_NUMBER, "{rule}, not {value}")
        };
        ensure!(!number.is_nan(), IS_NAN, "{rule}, not NaN");
        ensure!(number >= 0.0, IS_NEGATIVE, "{rule}, not {value}");
        Ok(())
    }

    /// The next number of the series above, or below, a value that has passed the check. Zero stays as it is.
    pub fn round<'a>(&self, value: Value<'a>, upward: bool) -> Result<Value<'a>> {
        ensure!(
            value.is_finite(),
            IS_INFINITE,
            "a granularity cannot round {value}"
        );
        Ok(match (&self.series[..], value) {
            _ if !value.is_truthy() => value,
            ([], _) => power_of_two(value, upward),
            (_, Value::Decimal(_)) => self.in_series(value, upward, Value::Decimal(1.into())),
            _ => self.in_series(
                Value::Double(value.as_f64().unwrap_or_default()),
                upward,
                Value::Double(1.0),
            ),
        })
    }

    /// Scales a decade at a time, as MongoDB does: the rounding errors of that show in its boundaries.
    fn in_series(
        &self,
        value: Value<'_>,
        upward: bool,
        mut scale: Value<'static>,
    ) -> Value<'static> {
        let scaled =
            |number: f64, scale| multiply(Value::Double(number), scale).expect("both are numbers");
        let times_ten = |scale| multiply(scale, Value::Int(10)).expect("both are numbers");
        let tenth = |scale| match scale {
            Value::Decimal(scale) => Value::Decimal(scale / 10.into()),
            _ => Value::Double(scale.as_f64().unwrap_or_default() / 10.0),
        };
        let is_above = |number, scale| compare_numbers(scaled(number, scale), value).is_gt();
        let is_below = |number, scale| compare_numbers(scaled(number, scale), value).is_lt();
        let first = self.series[0];
        let last = self.series[self.series.len() - 1];
        let index = if upward {
            while !is_above(last, scale) {
                scale = times_ten(scale);
            }
            while is_above(last, tenth(scale)) {
                scale = tenth(scale);
            }
            self.series
                .partition_point(|&number| !is_above(number, scale))
        } else {
            while !is_below(first, scale) {
                scale = tenth(scale);
            }
            while scale.is_truthy() && is_below(first, times_ten(scale)) {
                scale = times_ten(scale);
            }
            self.series
                .partition_point(|&number| is_below(number, scale))
                - 1
        };
        scaled(self.series[index], scale)
    }
}

fn power_of_two(value: Value<'_>, upward: bool) -> Value<'static> {
    let next = |logarithm: f64| if upward { logarithm.floor() + 1.0 } else { logarithm.ceil() - 1.0 } as i32;
    let exponent = match (value, value.as_exact_i64()) {
        (_, Some(whole)) if upward => whole.ilog2() as i32 + 1,
        (_, Some(whole)) => (whole - 1)
            .checked_ilog2()
            .map_or(-1, |exponent| exponent as i32),
        (Value::Decimal(number), _) if !number.to_f64().is_normal() => {
            next(number.log10().to_f64() * 10f64.log2())
        }
        _ => next(value.as_f64().unwrap_or_default().log2()),
    };
    match value {
        Value::Decimal(_) => Value::Decimal(Decimal::from(2).pow(i64::from(exponent).into())),
        _ if (0..63).contains(&exponent) => Value::integer(1 << exponent),
        _ => Value::Double(2f64.powf(exponent.into())),
    }
}
