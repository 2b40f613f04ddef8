//! The functions of `$setWindowFields`.

use aggrow_functions::accumulators::{self, Accumulator, Method, count_to_pick};
use aggrow_functions::{Named, Parameter, SortBy};
use aggrow_value::{
    Code, Constant, Decimal, Result, Value, bail, codes, compare_numbers, ensure, error,
};

use super::window::time_unit;
use super::{Category, Parser};
use crate::{Expr, Frame, WindowFunction, WindowOutput};

codes! {
    FILL_NEEDS_ONE_KEY = 605001, RANK_NOT_ALONE = 5371601, RANK_NEEDS_ONE_KEY = 5371602, RANK_TAKES_NOTHING = 5371603,
    CANNOT_SLIDE = 5461500, UNIT_TOO_LONG = 5490710,
}

const MALFORMED: Code = Code::FAILED_TO_PARSE;

/// A function as it is written, in its stage.
struct Written<'v> {
    name: &'v str,
    arguments: Value<'v>,
    frame: Option<Frame>,
    sort_by: Option<&'v SortBy>,
}

type FunctionParser = fn(&mut Parser<'_>, &Written<'_>) -> Result<(WindowFunction, Expr)>;

/// Those that are no accumulators, and whether each takes a `window`.
const FUNCTIONS: &[(&str, bool, FunctionParser)] = &[
    ("$covariancePop", true, |parser, call| {
        Ok((
            WindowFunction::Covariance { is_sample: false },
            parser.expression(call.arguments)?,
        ))
    }),
    ("$covarianceSamp", true, |parser, call| {
        Ok((
            WindowFunction::Covariance { is_sample: true },
            parser.expression(call.arguments)?,
        ))
    }),
    ("$denseRank", false, |_, call| {
        ranking(call, WindowFunction::Rank { is_dense: true })
    }),
    ("$derivative", true, |parser, call| {
        over_time(parser, call, WindowFunction::Derivative)
    }),
    ("$documentNumber", false, |_, call| {
        ranking(call, WindowFunction::DocumentNumber)
    }),
    ("$expMovingAvg", false, moving_average),
    ("$integral", true, |parser, call| {
        over_time(parser, call, WindowFunction::Integral)
    }),
    ("$linearFill", false, |parser, call| {
        ensure!(
            call.has_one_key(),
            FILL_NEEDS_ONE_KEY,
            "linear filling needs a sortBy of one field"
        );
        Ok((
            WindowFunction::LinearFill,
            parser.expression(call.arguments)?,
        ))
    }),
    ("$locf", false, |parser, call| {
        Ok((
            WindowFunction::CarryForward,
            parser.expression(call.arguments)?,
        ))
    }),
    ("$minMaxScaler", true, scale),
    ("$rank", false, |_, call| {
        ranking(call, WindowFunction::Rank { is_dense: false })
    }),
    ("$shift", false, shift),
];

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    FUNCTIONS
        .iter()
        .map(|(name, ..)| *name)
        .chain(accumulators::ACCUMULATORS.iter().map(|known| known.name))
}

impl Written<'_> {
    fn has_one_key(&self) -> bool {
        self.sort_by.is_some_and(|by| by.0.len() == 1)
    }

    /// Its named arguments, of which the first `required` must be given.
    fn named(
        &self,
        parser: &Parser<'_>,
        parameters: &'static [Parameter],
        required: usize,
    ) -> Result<Vec<Value<'_>>> {
        let named = Named {
            parameters,
            if_not_object: MALFORMED,
            if_unknown: MALFORMED,
        };
        let values = parser.named(self.name, self.arguments, &named)?;
        for (parameter, value) in parameters.iter().zip(&values).take(required) {
            ensure!(
                !value.is_missing(),
                MALFORMED,
                "{} needs the argument {:?}",
                self.name,
                parameter.name
            );
        }
        Ok(values)
    }
}

impl Parser<'_> {
    pub(super) fn window_output(
        &mut self,
        field: &str,
        written: Value<'_>,
        sort_by: Option<&SortBy>,
    ) -> Result<WindowOutput> {
        let fields = written.as_object().unwrap_or_default();
        let Some(&(operator, arguments)) = fields.iter().find(|(name, _)| name.starts_with('$'))
        else {
            bail!(
                MALFORMED,
                "the field {field:?} needs a window function, such as {{$sum: ...}}"
            );
        };
        self.at(operator, |parser| {
            let name = names()
                .find(|known| *known == operator)
                .ok_or_else(|| Category::Window.unknown(operator, MALFORMED))?;
            let own = FUNCTIONS.iter().find(|(known, ..)| *known == name);
            let takes_window = own.is_none_or(|(_, takes_window, _)| *takes_window);
            if let Some((other, _)) = fields
                .iter()
                .filter(|(other, _)| *other != "window" || !takes_window)
                .nth(1)
            {
                let code = match name {
                    "$rank" | "$denseRank" | "$documentNumber" => RANK_NOT_ALONE,
                    "$minMaxScaler" if !other.starts_with('$') => Code::UNKNOWN_ARGUMENT,
                    _ => MALFORMED,
                };
                bail!(
                    code,
                    "{name} takes {} beside it",
                    if takes_window {
                        "only a window"
                    } else {
                        "nothing"
                    }
                );
            }
            let is_sorted = sort_by.is_some_and(|by| !by.0.is_empty())
                || !matches!(name, "$derivative" | "$integral");
            ensure!(is_sorted, MALFORMED, "{name} needs a sortBy");
            let window = written.get("window");
            ensure!(
                name != "$minMaxScaler" || window.is_missing() || window.as_object().is_some(),
                Code::TYPE_MISMATCH,
                "window is an object, not {window}"
            );
            let frame = (!window.is_missing())
                .then(|| parser.frame(window, sort_by))
                .transpose()?;
            let call = Written {
                name,
                arguments,
                frame,
                sort_by,
            };
            let (function, input) = match (own, accumulators::find(name)) {
                (Some((.., parse)), _) => parse(parser, &call)?,
                (None, accumulator) => accumulate(
                    parser,
                    &call,
                    accumulator.expect("it is in one of the tables"),
                    operator,
                )?,
            };
            Ok(WindowOutput {
                name,
                function,
                input,
                frame: call.frame.unwrap_or(Frame::WHOLE),
                span: parser.span(operator),
            })
        })
    }
}

fn accumulate(
    parser: &mut Parser<'_>,
    call: &Written<'_>,
    accumulator: &'static Accumulator,
    operator: &str,
) -> Result<(WindowFunction, Expr)> {
    let is_counting = matches!(accumulator.method, Method::Count);
    ensure!(
        !is_counting || call.arguments == Value::Object(&[]),
        MALFORMED,
        "$count takes {{}}"
    );
    let slides = call.frame.as_ref().is_some_and(Frame::slides);
    ensure!(
        !slides || call.name != "$mergeObjects",
        CANNOT_SLIDE,
        "the window of $mergeObjects starts \"unbounded\""
    );
    let mut accumulation = parser.accumulator_call("", accumulator, operator, call.arguments)?;
    let n = accumulation
        .n
        .take()
        .map(|n| parser.evaluate(&n))
        .transpose()?;
    let n = n.map_or(Ok(1), |n| count_to_pick(call.name, n.get()))?;
    let input = std::mem::replace(&mut accumulation.input, Expr::Constant(Constant::NULL));
    Ok((WindowFunction::Accumulate(Box::new(accumulation), n), input))
}

fn ranking(call: &Written<'_>, function: WindowFunction) -> Result<(WindowFunction, Expr)> {
    ensure!(
        call.arguments == Value::Object(&[]),
        RANK_TAKES_NOTHING,
        "{} takes {{}}",
        call.name
    );
    ensure!(
        call.has_one_key(),
        RANK_NEEDS_ONE_KEY,
        "{} needs a sortBy of one field",
        call.name
    );
    Ok((function, Expr::Constant(Constant::NULL)))
}

fn shift(parser: &mut Parser<'_>, call: &Written<'_>) -> Result<(WindowFunction, Expr)> {
    const PARAMETERS: &[Parameter] = &[
        Parameter::optional("output"),
        Parameter::optional("by"),
        Parameter::optional("default"),
    ];
    let arguments = call.named(parser, PARAMETERS, 2)?;
    let input = parser.expression(arguments[0])?;
    let by = arguments[1];
    let by = by
        .as_exact_i32()
        .ok_or_else(|| error!(MALFORMED, "$shift takes a 32-bit integer as by, not {by}"))?;
    let default = parser.constant(arguments[2].or_null(), MALFORMED, "the default of $shift")?;
    ensure!(call.sort_by.is_some(), MALFORMED, "$shift needs a sortBy");
    Ok((WindowFunction::Shift { by, default }, input))
}

fn moving_average(parser: &mut Parser<'_>, call: &Written<'_>) -> Result<(WindowFunction, Expr)> {
    const PARAMETERS: &[Parameter] = &[
        Parameter::optional("input"),
        Parameter::optional("N"),
        Parameter::optional("alpha"),
    ];
    let arguments = call.named(parser, PARAMETERS, 1)?;
    ensure!(
        call.sort_by.is_some(),
        MALFORMED,
        "$expMovingAvg needs a sortBy"
    );
    let alpha = match (arguments[1], arguments[2]) {
        (n, Value::Missing) if let Some(n @ 1..) = n.as_exact_i64() => {
            Decimal::from(2) / (Decimal::from(n) + 1.into())
        }
        (Value::Missing, alpha)
            if alpha
                .as_f64()
                .is_some_and(|alpha| 0.0 < alpha && alpha < 1.0) =>
        {
            alpha.as_decimal().expect("it is a number")
        }
        _ => bail!(
            MALFORMED,
            "$expMovingAvg takes either N, a positive integer, or alpha, between 0 and 1"
        ),
    };
    Ok((
        WindowFunction::MovingAverage(alpha),
        parser.expression(arguments[0])?,
    ))
}

fn over_time(
    parser: &mut Parser<'_>,
    call: &Written<'_>,
    function: fn(Option<i64>) -> WindowFunction,
) -> Result<(WindowFunction, Expr)> {
    const PARAMETERS: &[Parameter] = &[Parameter::optional("input"), Parameter::optional("unit")];
    let arguments = call.named(parser, PARAMETERS, 1)?;
    let unit = (!arguments[1].is_missing())
        .then(|| time_unit(arguments[1]))
        .transpose()?;
    let millis = unit.map(|unit| {
        unit.millis()
            .ok_or_else(|| error!(UNIT_TOO_LONG, "the unit is at most a week"))
    });
    let input = parser.expression(arguments[0])?;
    let function = function(millis.transpose()?);
    ensure!(
        call.has_one_key(),
        MALFORMED,
        "{} needs a sortBy of one field",
        call.name
    );
    ensure!(
        call.frame.is_some() || call.name == "$integral",
        MALFORMED,
        "{} needs a window",
        call.name
    );
    Ok((function, input))
}

fn scale(parser: &mut Parser<'_>, call: &Written<'_>) -> Result<(WindowFunction, Expr)> {
    let options = parser.options(
        call.name,
        call.arguments,
        Code::TYPE_MISMATCH,
        &["input", "min", "max"],
    )?;
    let input = parser.expression(options.required_any("input")?)?;
    let (least, most) = match (options.any("min"), options.any("max")) {
        (Some(least), Some(most)) => (least, most),
        (None, None) => (Value::Int(0), Value::Int(1)),
        _ => bail!(
            MALFORMED,
            "$minMaxScaler takes both min and max, or neither"
        ),
    };
    let least = parser.constant(least, MALFORMED, "min")?;
    let most = parser.constant(most, MALFORMED, "max")?;
    let is_below = |left: Value<'_>, right: Value<'_>| compare_numbers(left, right).is_lt();
    ensure!(
        is_below(least.get(), most.get()),
        MALFORMED,
        "min and max are numbers, and max is the greater"
    );
    let Frame { lower, upper, .. } = call.frame.clone().unwrap_or(Frame::WHOLE);
    let excludes_current = lower
        .distance()
        .is_some_and(|lower| is_below(Value::Int(0), lower))
        || upper
            .distance()
            .is_some_and(|upper| is_below(upper, Value::Int(0)));
    ensure!(
        !excludes_current,
        MALFORMED,
        "the window of $minMaxScaler must hold the current document"
    );
    Ok((WindowFunction::Scale(least, most), input))
}
