//! `$score`, and what it has in common with `$scoreFusion`: normalizations, and the text of an expression in details.

use aggrow_functions::SortBy;
use aggrow_functions::expressions::{AS_SCORE, SIGMOID};
use aggrow_value::{Code, Constant, Result, Span, Value, Variable, bail, ensure, suggestion};

use super::Parser;
use crate::{Action, Call, Expr, Fields, Frame, Stage, Window, WindowFunction, WindowOutput};

/// MongoDB's own words, which are part of its answer.
const DESCRIPTION: &str = "the score calculated from multiplying a weight in the range [0,1] with either a normalized or \
    nonnormalized value:";

/// A window can only write to a field. So that it overwrites none, each document is wrapped in another, under this name.
pub(super) const DOCUMENT: &str = "document";
/// The field beside it that a window writes.
pub(super) const COMPUTED: &str = "computed";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Normalization {
    None,
    Sigmoid,
    MinMaxScaler,
}

impl Normalization {
    const NAMES: [&str; 3] = ["none", "sigmoid", "minMaxScaler"];

    pub fn parse(name: &str) -> Result<Normalization> {
        match name {
            "none" => Ok(Normalization::None),
            "sigmoid" => Ok(Normalization::Sigmoid),
            "minMaxScaler" => Ok(Normalization::MinMaxScaler),
            _ => bail!(
                Code::BAD_VALUE,
                "normalization is none, sigmoid or minMaxScaler, not {name:?}{}",
                suggestion(name, Normalization::NAMES)
            ),
        }
    }

    pub fn name(self) -> Expr {
        text(Normalization::NAMES[self as usize])
    }
}

pub(super) fn text(text: &str) -> Expr {
    Expr::constant(Value::String(text))
}

pub(super) fn double(number: f64) -> Expr {
    Expr::constant(Value::Double(number))
}

pub(super) fn weighted(score: Expr, weight: f64) -> Expr {
    Expr::call_named("$multiply", [score, double(weight)])
}

pub(super) fn as_score(score: Expr, span: Option<Span>) -> Expr {
    Expr::Call(Call {
        function: &AS_SCORE,
        arguments: vec![score],
        omitted: 0,
        span,
    })
}

pub(super) fn wrap() -> Stage {
    Stage::Replace(Expr::object([(DOCUMENT, Expr::root())]), None)
}

pub(super) fn unwrap() -> Stage {
    Stage::Replace(Expr::field(DOCUMENT), None)
}

/// Sets [`COMPUTED`] to a function over all documents.
pub(super) fn window(
    name: &'static str,
    function: WindowFunction,
    input: Expr,
    sort_by: SortBy,
) -> Stage {
    let mut fields = Fields::new();
    fields.push(COMPUTED.into(), Action::Compute(0));
    let output = WindowOutput {
        name,
        function,
        input,
        frame: Frame::WHOLE,
        span: None,
    };
    Stage::Window(Window {
        is_partitioned: false,
        sort_by,
        outputs: vec![output],
        fields,
        span: None,
    })
}

/// Sets [`COMPUTED`] to the score, scaled so that the least is 0 and the greatest 1.
pub(super) fn scale(score: Expr) -> Stage {
    let [least, greatest] = [0, 1].map(|bound| Constant::fixed(Value::Int(bound)));
    window(
        "$minMaxScaler",
        WindowFunction::Scale(least, greatest),
        score,
        SortBy(Vec::new()),
    )
}

impl Parser<'_> {
    pub(super) fn score(&mut self, name: &str, specification: Value<'_>) -> Result<Vec<Stage>> {
        let names = ["score", "normalization", "weight", "scoreDetails"];
        let options = self.options(name, specification, Code::FAILED_TO_PARSE, &names)?;
        let normalization =
            Normalization::parse(options.string("normalization")?.unwrap_or("none"))?;
        let weight = options
            .number("weight")?
            .and_then(|weight| weight.as_f64())
            .unwrap_or(1.0);
        // MongoDB reads NaN as 0.
        let weight = if weight.is_nan() { 0.0 } else { weight };
        ensure!(
            (0.0..=1.0).contains(&weight),
            Code::BAD_VALUE,
            "weight is from 0 to 1, not {weight}"
        );
        let has_details = options.flag("scoreDetails")?;
        let written = options.required_any("score")?;
        let span = self.span(name);

        let mut stages = vec![Stage::Annotate(
            Variable::SCORE,
            as_score(self.expression(written)?, span),
        )];
        let raw = Expr::variable(Variable::SCORE);
        let mut score = match normalization {
            Normalization::None => raw.clone(),
            Normalization::Sigmoid => Expr::call(&SIGMOID, [raw.clone()]),
            Normalization::MinMaxScaler => {
                stages.extend([wrap(), scale(raw.clone())]);
                as_score(Expr::field(COMPUTED), span)
            }
        };
        if weight != 1.0 {
            score = weighted(score, weight);
        }
        if has_details {
            let details = Expr::object([
                ("value", score.clone()),
                ("description", text(DESCRIPTION)),
                ("rawScore", raw),
                ("normalization", normalization.name()),
                ("weight", double(weight)),
                ("expression", quoted_expression(written)),
                ("details", Expr::Array(Vec::new())),
            ]);
            stages.push(Stage::Annotate(Variable::SCORE_DETAILS, details));
            self.place.available.add(Variable::SCORE_DETAILS);
        }
        if normalization != Normalization::None || weight != 1.0 {
            stages.push(Stage::Annotate(Variable::SCORE, score));
        }
        if normalization == Normalization::MinMaxScaler {
            stages.push(unwrap());
        }
        self.place.available.add(Variable::SCORE);
        Ok(stages)
    }
}

/// An expression as MongoDB's score details show it.
pub(super) fn quoted_expression(written: Value<'_>) -> Expr {
    text(&format!("{{ string: {} }}", spelled(written)).replace('"', "'"))
}

fn spelled(value: Value<'_>) -> String {
    let list = |open, items: Vec<String>, close| match &items[..] {
        [] => format!("{open}{close}"),
        _ => format!("{open} {} {close}", items.join(", ")),
    };
    match value {
        Value::Object(fields) => {
            let fields = fields
                .iter()
                .map(|&(name, value)| format!("{name}: {}", spelled(value)));
            list('{', fields.collect(), '}')
        }
        Value::Array(items) => list('[', items.iter().copied().map(spelled).collect(), ']'),
        Value::String(text) => format!("'{text}'"),
        Value::Long(number) => number.to_string(),
        Value::Decimal(number) => number.to_string(),
        Value::Date(millis) => format!("new Date({millis})"),
        Value::Double(number) => spelled_double(number),
        _ => value.to_string(),
    }
}

/// As C's `%.16g`, with `.0` after a whole number.
fn spelled_double(number: f64) -> String {
    let scientific = format!("{number:.15e}");
    let Some((digits, exponent)) = scientific.split_once('e') else {
        return scientific.to_lowercase();
    };
    let exponent: i32 = exponent.parse().expect("it was just written");
    if !(-4..16).contains(&exponent) {
        return format!(
            "{}e{exponent:+03}",
            digits.trim_end_matches('0').trim_end_matches('.')
        );
    }
    let fixed = format!("{number:.*}", (15 - exponent).max(1) as usize);
    let trimmed = fixed.trim_end_matches('0');
    format!("{trimmed}{}", if trimmed.ends_with('.') { "0" } else { "" })
}
