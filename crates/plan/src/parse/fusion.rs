//! `$rankFusion` and `$scoreFusion`: several pipelines select documents from one collection, and each document gets one
//! score from what they all gave it.
//!
//! ```text
//! first pipeline, Replace {document, score0}
//! Union: second pipeline, Replace {document, score1}
//! Group by the document's identity: its first copy, and the greatest of each score
//! Annotate the combined score, Sort by it and by _id, Replace by the document
//! ```

use aggrow_functions::expressions::SIGMOID;
use aggrow_functions::{SortBy, SortKey, accumulators};
use aggrow_value::{
    Code, Error, Field, Path, Result, Value, Variable, bail, codes, ensure, error, suggestion,
};

use super::Category;
use super::Parser;
use super::metadata::Findings;
use super::options::Options;
use super::pipeline::stage_list;
use super::score::{
    COMPUTED, DOCUMENT, Normalization, as_score, double, quoted_expression, scale, text, unwrap,
    weighted, window, wrap,
};
use super::variables::check_user_name;
use crate::{Accumulation, Collection, Expr, Group, GroupKey, Origin, Plan, Stage, WindowFunction};

codes! {
    WEIGHT_NOT_NUMBER = 13118, NAME_HAS_DOT = 16412, NEGATIVE_WEIGHT = 9460300, TOO_MANY_WEIGHTS = 9460301,
    UNKNOWN_WEIGHT = 9967500, EXPRESSION_WITHOUT_METHOD = 10017300, EXPRESSION_AND_WEIGHTS = 10017301,
    FUSION_NOT_FIRST = 10170100, SCORE_IN_RANK_FUSION = 10614800,
}

const MALFORMED: Code = Code::FAILED_TO_PARSE;

/// It softens the lead of the first ranks.
const RANK_OFFSET: i32 = 60;

/// The stages that only choose and order documents.
const SELECTIONS: &str = "$geoNear $limit $match $sample $score $search $skip $sort $vectorSearch";

/// MongoDB's own words, which are part of its answer.
const RANK_DESCRIPTION: &str = "value output by reciprocal rank fusion algorithm, computed as sum of \
    (weight * (1 / (60 + rank))) across input pipelines from which this document is output, from:";
const SCORE_DESCRIPTION: &str = "the value calculated by combining the scores (either normalized or raw) across input \
    pipelines from which this document is output from:";

#[derive(Clone, Copy, PartialEq)]
enum Method {
    Ranks,
    Scores(Normalization),
}

/// The codes for a pipeline that cannot be an input.
struct Refusals {
    if_empty: Code,
    if_nested: Code,
    if_not_selection: Code,
    if_unordered: Code,
}

impl Method {
    fn refusals(self) -> Refusals {
        match self {
            Method::Ranks => Refusals {
                if_empty: Code(9834300),
                if_nested: Code(10473002),
                if_not_selection: Code(9191103),
                if_unordered: Code(9191100),
            },
            Method::Scores(_) => Refusals {
                if_empty: Code(9402503),
                if_nested: Code(10473003),
                if_not_selection: Code(9402502),
                if_unordered: Code(9402500),
            },
        }
    }
}

struct Fusion<'v> {
    method: Method,
    /// In the order of their names.
    inputs: Vec<Input<'v>>,
    /// What combines the scores, in place of their average.
    expression: Option<Value<'v>>,
    has_details: bool,
}

struct Input<'v> {
    name: &'v str,
    stages: &'v [Value<'v>],
    weight: f64,
}

/// What an input gives each of its documents.
#[derive(Clone, Copy)]
enum Part {
    Score,
    /// Its rank, or its score before it was normalized and weighted.
    Raw,
    Details,
}

impl Part {
    fn name(self, input: usize) -> String {
        format!("{}{input}", ["score", "raw", "details"][self as usize])
    }

    /// After the group. MongoDB counts a score that is missing or negative as 0.
    fn of(self, input: usize) -> Expr {
        let value = Expr::field(&self.name(input));
        if let Part::Details = self {
            return value;
        }
        let zero = Expr::constant(Value::Int(0));
        Expr::choice(Expr::call_named("$gt", [value.clone(), zero.clone()]), value, zero)
    }
}

/// A fusion that starts a pipeline on a collection is read by [`Parser::start`].
pub(super) fn misplaced(parser: &mut Parser<'_>, name: &str, _: Value<'_>) -> Result<Vec<Stage>> {
    if parser.place.starts_facet() {
        return Err(Error::unsupported(format_args!("{name} inside $facet")));
    }
    ensure!(
        parser.has_collection || parser.is_nested(),
        Code::INVALID_NAMESPACE,
        "{name} needs a collection"
    );
    bail!(FUSION_NOT_FIRST, "{name} can only be the first stage")
}

impl Parser<'_> {
    pub(super) fn fusion(
        &mut self,
        name: &str,
        specification: Value<'_>,
        collection: &Collection,
    ) -> Result<Plan> {
        let fusion = self.read_fusion(name, specification)?;
        let mut findings = Findings::default();
        let mut plans = Vec::new();
        for (index, input) in fusion.inputs.iter().enumerate() {
            self.place.findings = Findings::default();
            plans.push(self.at(input.name, |parser| {
                parser.fusion_input(&fusion, index, collection)
            })?);
            findings.add_others(&self.place.findings);
        }
        let mut plan = plans.remove(0);
        plan.stages.extend(plans.into_iter().map(Stage::Union));
        plan.stages.push(Stage::Group(fusion.group()));
        let score = as_score(self.combined_score(&fusion)?, self.span(name));
        plan.stages.push(Stage::Annotate(Variable::SCORE, score));
        findings.add(Variable::SCORE);
        if fusion.has_details {
            plan.stages
                .push(Stage::Annotate(Variable::SCORE_DETAILS, fusion.details()));
            findings.add(Variable::SCORE_DETAILS);
        }
        let id = SortKey::field(Path::split(&format!("{DOCUMENT}._id")), false);
        plan.stages.push(self.sorting(
            SortBy(vec![SortKey::metadata(Variable::SCORE, true), id]),
            name,
        ));
        plan.stages.push(unwrap());
        self.place.findings = findings;
        Ok(plan)
    }

    fn read_fusion<'v>(&mut self, name: &'v str, specification: Value<'v>) -> Result<Fusion<'v>> {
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
            true => Method::Ranks,
            false => Method::Scores(Normalization::parse(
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
    fn check_selection(&mut self, method: Method, stages: &[Value<'_>]) -> Result<()> {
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
                    name != "$score" || method != Method::Ranks,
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
            is_ranked || method != Method::Ranks,
            refusals.if_unordered,
            "this pipeline gives no ranks: it needs a $sort, or to start with $geoNear or $vectorSearch"
        );
        Ok(())
    }

    /// The plan that gives one pipeline's documents, each wrapped with its [`Part`]s.
    fn fusion_input(
        &mut self,
        fusion: &Fusion<'_>,
        index: usize,
        collection: &Collection,
    ) -> Result<Plan> {
        let input = &fusion.inputs[index];
        self.check_selection(fusion.method, input.stages)?;
        let mut plan = self.open(collection.clone(), 0)?;
        if let Origin::Scan(scan) = &mut plan.origin {
            scan.has_row_ids = true;
        }
        plan.stages.extend(self.stages(input.stages)?);
        let findings = &self.place.findings;
        let own_score = findings.score.map(Expr::variable);
        let has_own_details = findings.has(Variable::SCORE_DETAILS);
        let order = last_order(&plan.stages);
        plan.stages.push(wrap());
        let mut details = Vec::new();
        let (score, raw) = match fusion.method {
            Method::Ranks => {
                let unread = Expr::constant(Value::Null);
                plan.stages.push(window(
                    "$rank",
                    WindowFunction::Rank { is_dense: false },
                    unread,
                    order,
                ));
                details.extend(own_score.map(|score| ("value", score)));
                let rank = Expr::field(COMPUTED);
                (weighted(reciprocal(rank.clone()), input.weight), rank)
            }
            Method::Scores(normalization) => {
                let Some(raw) = own_score else {
                    bail!(
                        fusion.method.refusals().if_unordered,
                        "this pipeline gives no scores: it needs a $score, or to start with $text or $vectorSearch"
                    );
                };
                let score = match normalization {
                    Normalization::None => weighted(raw.clone(), input.weight),
                    Normalization::Sigmoid => {
                        weighted(Expr::call(&SIGMOID, [raw.clone()]), input.weight)
                    }
                    // MongoDB scales after it has weighted, so here every positive weight is the same.
                    Normalization::MinMaxScaler => {
                        plan.stages.push(scale(weighted(raw.clone(), input.weight)));
                        Expr::field(COMPUTED)
                    }
                };
                (score, raw)
            }
        };
        let inner = match has_own_details {
            true => Expr::variable(Variable::SCORE_DETAILS),
            false => Expr::Array(Vec::new()),
        };
        details.push(("details", inner));
        let mut fields = vec![(DOCUMENT.into(), Expr::field(DOCUMENT))];
        let parts = fusion
            .parts()
            .iter()
            .zip([score, raw, Expr::object(details)]);
        fields.extend(parts.map(|(part, value)| (part.name(index).into(), value)));
        plan.stages.push(Stage::Replace(Expr::Object(fields), None));
        Ok(plan)
    }

    fn combined_score(&mut self, fusion: &Fusion<'_>) -> Result<Expr> {
        let scores = Vec::from_iter((0..fusion.inputs.len()).map(|index| Part::Score.of(index)));
        let Some(written) = fusion.expression else {
            let function = if fusion.method == Method::Ranks {
                "$add"
            } else {
                "$avg"
            };
            return Ok(Expr::call_named(function, scores));
        };
        let document = self.variables.fresh();
        let mut names = vec![("ROOT", document), ("CURRENT", document)];
        let mut bindings = vec![(document, Expr::field(DOCUMENT))];
        for (input, score) in fusion.inputs.iter().zip(scores) {
            self.at(input.name, |_| check_user_name(input.name))?;
            let variable = self.variables.fresh();
            names.push((input.name, variable));
            bindings.push((variable, score));
        }
        self.place.findings = Findings::default();
        let body = self.with_variables(&names, |parser| parser.expression(written))?;
        Ok(Expr::Let(bindings, Box::new(body)))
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

/// The keys of the last sort, for documents that have since been wrapped. Those that tie in them share a rank.
fn last_order(stages: &[Stage]) -> SortBy {
    let sort = stages.iter().rev().find_map(|stage| match stage {
        Stage::Sort(sort) => Some(sort.by.0.clone()),
        _ => None,
    });
    let mut keys = sort.unwrap_or_default();
    for key in keys.iter_mut().filter(|key| key.is_field()) {
        *key = SortKey::field(
            Path::split(&format!("{DOCUMENT}.{}", key.path)),
            key.descending,
        );
    }
    SortBy(keys)
}

fn reciprocal(rank: Expr) -> Expr {
    let [one, offset] = [1, RANK_OFFSET].map(|number| Expr::constant(Value::Int(number)));
    Expr::call_named("$divide", [one, Expr::call_named("$add", [rank, offset])])
}

impl Fusion<'_> {
    fn parts(&self) -> &'static [Part] {
        match self.has_details {
            true => &[Part::Score, Part::Raw, Part::Details],
            false => &[Part::Score],
        }
    }

    /// A document is known by its `_id`. One that has none, as in most CSV and Parquet files, is known by its row id.
    fn group(&self) -> Group {
        let accumulation = |accumulator, name: &str| Accumulation {
            name: name.into(),
            accumulator: accumulators::find(accumulator).expect("it is in the table"),
            input: Expr::field(name),
            n: None,
            sort_by: None,
            parameter: None,
            span: None,
        };
        let mut accumulations = vec![accumulation("$first", DOCUMENT)];
        for index in 0..self.inputs.len() {
            accumulations.extend(
                self.parts()
                    .iter()
                    .map(|part| accumulation("$max", &part.name(index))),
            );
        }
        let id = Expr::field(&format!("{DOCUMENT}._id"));
        let null = Expr::constant(Value::Null);
        let has_id = Expr::call_named("$gt", [id.clone(), null.clone()]);
        let row = Expr::choice(has_id, null, Expr::variable(Variable::ROW_ID));
        let key = GroupKey {
            parts: vec![id, row],
            names: Some(vec!["id".into(), "row".into()]),
        };
        Group {
            key,
            accumulations,
            order: None,
        }
    }

    fn details(&self) -> Expr {
        let mut fields = vec![("value", Expr::variable(Variable::SCORE))];
        match self.method {
            Method::Ranks => fields.push(("description", text(RANK_DESCRIPTION))),
            Method::Scores(normalization) => {
                let combination = match self.expression {
                    Some(written) => vec![
                        ("method", text("custom expression")),
                        ("expression", quoted_expression(written)),
                    ],
                    None => vec![("method", text("average"))],
                };
                fields.push(("description", text(SCORE_DESCRIPTION)));
                fields.push(("normalization", normalization.name()));
                fields.push(("combination", Expr::object(combination)));
            }
        }
        let inputs = (0..self.inputs.len()).map(|index| self.details_of(index));
        fields.push(("details", Expr::Array(inputs.collect())));
        Expr::object(fields)
    }

    fn details_of(&self, index: usize) -> Expr {
        let input = &self.inputs[index];
        let name = ("inputPipelineName", text(input.name));
        let weight = ("weight", double(input.weight));
        let raw = Part::Raw.of(index);
        let own = match self.method {
            Method::Ranks => Expr::choice(
                raw.clone(),
                Expr::object([name.clone(), ("rank", raw), weight]),
                Expr::object([name, ("rank", text("NA"))]),
            ),
            Method::Scores(_) => Expr::object([
                name,
                ("inputPipelineRawScore", raw),
                weight,
                ("value", Part::Score.of(index)),
            ]),
        };
        Expr::call_named("$mergeObjects", [own, Part::Details.of(index)])
    }
}
