//! Reads and checks the options of a fusion, and which stages its pipelines may have.

use aggrow_value::{
    Code, Error, Field, Path, Result, Value, bail, codes, ensure, error, suggestion,
};

use crate::Stage;
use crate::parse::options::Options;
use crate::parse::pipeline::stage_list;
use crate::parse::score::Normalization;
use crate::parse::{Category, Parser};

codes! {
    WEIGHT_NOT_NUMBER = 13118, NAME_HAS_DOT = 16412, NEGATIVE_WEIGHT = 9460300, TOO_MANY_WEIGHTS = 9460301,
    UNKNOWN_WEIGHT = 9967500, EXPRESSION_WITHOUT_METHOD = 10017300, EXPRESSION_AND_WEIGHTS = 10017301,
    FUSION_NOT_FIRST = 10170100, SCORE_IN_RANK_FUSION = 10614800,
}

const MALFORMED: Code = Code::FAILED_TO_PARSE;

/// The stages that only choose and order documents.
const SELECTIONS: &str = "$geoNear $limit $match $sample $score $search $skip $sort $vectorSearch";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum FusionKind {
    Ranks,
    Scores(Normalization),
}

/// The codes for a pipeline that cannot be an input.
pub(super) struct Refusals {
    if_empty: Code,
    if_nested: Code,
    if_not_selection: Code,
    pub if_unordered: Code,
}

impl FusionKind {
    pub fn refusals(self) -> Refusals {
        match self {
            FusionKind::Ranks => Refusals {
                if_empty: Code(9834300),
                if_nested: Code(10473002),
                if_not_selection: Code(9191103),
                if_unordered: Code(9191100),
            },
            FusionKind::Scores(_) => Refusals {
                if_empty: Code(9402503),
                if_nested: Code(10473003),
                if_not_selection: Code(9402502),
                if_unordered: Code(9402500),
            },
        }
    }
}

pub(super) struct Fusion<'v> {
    pub method: FusionKind,
    /// In the order of their names.
    pub inputs: Vec<Input<'v>>,
    /// What combines the scores, in place of their average.
    pub expression: Option<Value<'v>>,
    pub has_details: bool,
}

pub(super) struct Input<'v> {
    pub name: &'v str,
    pub stages: &'v [Value<'v>],
    pub weight: f64,
}

/// A fusion that starts a pipeline on a collection is read by [`Parser::start`].
pub(in crate::parse) fn misplaced(
    parser: &mut Parser<'_>,
    name: &str,
    _: Value<'_>,
) -> Result<Vec<Stage>> {
    if parser.place.starts_facet() {
        return Err(Error::unsupported(format_args!("{name} inside $facet")));
    }
    ensure!(
        parser.has_collection || parser.is_nested(),
        Code::INVALID_NAMESPACE,
        "{name} must start a pipeline on a collection, and cannot define a view"
    );
    bail!(FUSION_NOT_FIRST, "{name} can only be the first stage")
}

impl Parser<'_> {
    pub(super) fn read_fusion<'v>(
        &mut self,
        name: &'v str,
        specification: Value<'v>,
    ) -> Result<Fusion<'v>> {
        let is_by_rank = name == "$rankFusion";
        let (input_names, combination_names): (&[&str], &[&str]) = match is_by_rank {
            true => (&["pipelines"], &["weights"]),
            false => (
                &["pipelines", "normalization"],
                &["weights", "method", "expression"],
            ),
        };
        let options = self.options(
            name,
            specification,
            MALFORMED,
            &["input", "combination", "scoreDetails"],
        )?;
        let has_details = options.flag("scoreDetails")?;
        let input = Value::Object(options.required("input", Options::object)?);
        let input = self.options("input", input, MALFORMED, input_names)?;
        let mut inputs = self.fusion_inputs(input.required("pipelines", Options::object)?)?;
        let method = match is_by_rank {
            true => FusionKind::Ranks,
            false => FusionKind::Scores(Normalization::parse(
                input.required("normalization", Options::string)?,
            )?),
        };
        let written = options.object("combination")?;
        let combination = Value::Object(written.unwrap_or_default());
        let combination = self.options("combination", combination, MALFORMED, combination_names)?;
        if is_by_rank && written.is_some() {
            combination.required("weights", Options::object)?;
        }
        let expression = combining_expression(combination)?;
        self.set_weights(
            &mut inputs,
            combination.object("weights")?.unwrap_or_default(),
        )?;
        Ok(Fusion {
            method,
            inputs,
            expression,
            has_details,
        })
    }

    fn fusion_inputs<'v>(&mut self, pipelines: &[Field<'v>]) -> Result<Vec<Input<'v>>> {
        ensure!(
            !pipelines.is_empty(),
            Code::BAD_VALUE,
            "a fusion needs at least one pipeline"
        );
        let mut inputs: Vec<Input<'v>> = Vec::new();
        for &(name, pipeline) in pipelines {
            let stages = self.at(name, |_| {
                let stages = stage_list(pipeline)?;
                Path::check_name(name)?;
                ensure!(
                    !name.contains('.'),
                    NAME_HAS_DOT,
                    "the name of a pipeline cannot hold a dot"
                );
                let is_new = inputs.iter().all(|earlier| earlier.name != name);
                ensure!(
                    is_new,
                    Code::BAD_VALUE,
                    "two pipelines have the name {name:?}"
                );
                Ok(stages)
            })?;
            inputs.push(Input {
                name,
                stages,
                weight: 1.0,
            });
        }
        inputs.sort_by_key(|input| input.name);
        Ok(inputs)
    }

    fn set_weights(&mut self, inputs: &mut [Input<'_>], weights: &[Field<'_>]) -> Result<()> {
        let names = Vec::from_iter(inputs.iter().map(|input| input.name));
        let mut unknown = None;
        for &(name, written) in weights {
            let Some(input) = inputs.iter_mut().find(|input| input.name == name) else {
                unknown = unknown.or(Some(name));
                continue;
            };
            input.weight = self.at(name, |_| match written.as_f64() {
                Some(weight) if weight >= 0.0 => Ok(weight),
                Some(_) => bail!(NEGATIVE_WEIGHT, "a weight must be 0 or more, not {written}"),
                None => bail!(WEIGHT_NOT_NUMBER, "a weight is a number, not {written}"),
            })?;
        }
        let Some(name) = unknown else {
            return Ok(());
        };
        let is_extra = weights.len() > names.len()
            && names
                .iter()
                .all(|own| weights.iter().any(|(name, _)| name == own));
        let code = if is_extra {
            TOO_MANY_WEIGHTS
        } else {
            UNKNOWN_WEIGHT
        };
        Err(error!(
            code,
            "no pipeline has the name {name:?}{}",
            suggestion(name, names)
        )
        .at(self.span(name)))
    }

    /// Fails unless the stages only choose and order documents.
    pub(super) fn check_selection(
        &mut self,
        method: FusionKind,
        stages: &[Value<'_>],
    ) -> Result<()> {
        let refusals = method.refusals();
        let parts = stages
            .iter()
            .enumerate()
            .map(|(index, &stage)| self.stage_parts(index, stage));
        let parts = parts.collect::<Result<Vec<_>>>()?;
        let Some(&(first, _)) = parts.first() else {
            bail!(
                refusals.if_empty,
                "the pipeline of a fusion cannot be empty"
            );
        };
        for (index, &(name, options)) in parts.iter().enumerate() {
            self.at(name, |_| {
                if let "$rankFusion" | "$scoreFusion" = name {
                    let code = if index == 0 { refusals.if_nested } else { FUSION_NOT_FIRST };
                    bail!(code, "a fusion cannot stand inside another");
                }
                ensure!(
                    name != "$score" || method != FusionKind::Ranks,
                    SCORE_IN_RANK_FUSION,
                    "$rankFusion reads no scores; see $scoreFusion"
                );
                let sets = |option| name == "$geoNear" && !options.get(option).is_missing();
                let is_selection = SELECTIONS.split(' ').any(|known| known == name);
                let is_stage = Category::Stage.known().any(|known| known == name);
                ensure!(
                    (is_selection || !is_stage) && !sets("distanceField") && !sets("includeLocs"),
                    refusals.if_not_selection,
                    "the pipeline of a fusion only chooses and orders documents, and this {name} would change them"
                );
                Ok(())
            })?;
        }
        let is_ranked = matches!(first, "$geoNear" | "$search" | "$vectorSearch")
            || parts.iter().any(|(name, _)| *name == "$sort");
        ensure!(
            is_ranked || method != FusionKind::Ranks,
            refusals.if_unordered,
            "this pipeline gives no ranks: it needs a $sort, or to start with $geoNear or $vectorSearch"
        );
        Ok(())
    }
}

fn combining_expression<'v>(combination: Options<'v>) -> Result<Option<Value<'v>>> {
    let method = combination.string("method")?.unwrap_or("avg");
    ensure!(
        matches!(method, "avg" | "expression"),
        Code::BAD_VALUE,
        "method is \"avg\" or \"expression\", not {method:?}"
    );
    let expression = combination.any("expression");
    ensure!(
        expression.is_some() == (method == "expression"),
        EXPRESSION_WITHOUT_METHOD,
        "an expression and method: \"expression\" go together"
    );
    ensure!(
        expression.is_none() || combination.object("weights")?.is_none(),
        EXPRESSION_AND_WEIGHTS,
        "a combination has an expression or weights, not both"
    );
    Ok(expression)
}
