//! `$rankFusion` and `$scoreFusion`: several pipelines select documents from one collection, and each document gets one
//! score from what they all gave it.
//!
//! ```text
//! first pipeline, Replace {document, score0}
//! Union: second pipeline, Replace {document, score1}
//! Group by the document's identity: its first copy, and the greatest of each score
//! Annotate the combined score, Sort by it and by _id, Replace by the document
//! ```

mod options;

use aggrow_functions::expressions::SIGMOID;
use aggrow_functions::{SortBy, SortKey, accumulators};
use aggrow_value::{Path, Result, Value, Variable, bail};
pub(super) use options::misplaced;
use options::{Fusion, FusionKind};

use super::Parser;
use super::metadata::AvailableMetadata;
use super::score::{
    COMPUTED, DOCUMENT, Normalization, as_score, double, quoted_expression, scale, text, unwrap,
    weighted, window, wrap,
};
use super::variables::check_user_name;
use crate::{Accumulation, Collection, Expr, Group, GroupKey, Origin, Plan, Stage, WindowFunction};

/// It softens the lead of the first ranks.
const RANK_OFFSET: i32 = 60;

/// MongoDB's own words, which are part of its answer.
const RANK_DESCRIPTION: &str = "value output by reciprocal rank fusion algorithm, computed as sum of \
    (weight * (1 / (60 + rank))) across input pipelines from which this document is output, from:";
const SCORE_DESCRIPTION: &str = "the value calculated by combining the scores (either normalized or raw) across input \
    pipelines from which this document is output from:";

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
        Expr::choice(
            Expr::call_named("$gt", [value.clone(), zero.clone()]),
            value,
            zero,
        )
    }
}

impl Parser<'_> {
    pub(super) fn fusion(
        &mut self,
        name: &str,
        specification: Value<'_>,
        collection: &Collection,
    ) -> Result<Plan> {
        let fusion = self.read_fusion(name, specification)?;
        let mut available = AvailableMetadata::default();
        let mut plans = Vec::new();
        for (index, input) in fusion.inputs.iter().enumerate() {
            self.place.available = AvailableMetadata::default();
            plans.push(self.at(input.name, |parser| {
                parser.fusion_input(&fusion, index, collection)
            })?);
            available.add_others(&self.place.available);
        }
        let mut plan = plans.remove(0);
        let has_row_ids = plan.stages.iter().all(keeps_rows);
        plan.stages.extend(plans.into_iter().map(Stage::Union));
        plan.stages.push(Stage::Group(fusion.group(has_row_ids)));
        let score = as_score(self.combined_score(&fusion)?, self.span(name));
        plan.stages.push(Stage::Annotate(Variable::SCORE, score));
        available.add(Variable::SCORE);
        if fusion.has_details {
            plan.stages
                .push(Stage::Annotate(Variable::SCORE_DETAILS, fusion.details()));
            available.add(Variable::SCORE_DETAILS);
        }
        let id = SortKey::field(Path::split(&format!("{DOCUMENT}._id")), false);
        plan.stages.push(self.sorting(
            SortBy(vec![SortKey::metadata(Variable::SCORE, true), id]),
            name,
        ));
        plan.stages.push(unwrap());
        self.place.available = available;
        Ok(plan)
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
        let available = &self.place.available;
        let own_score = available.score.map(Expr::variable);
        let has_own_details = available.has(Variable::SCORE_DETAILS);
        let order = last_order(&plan.stages);
        plan.stages.push(wrap());
        let mut details = Vec::new();
        let (score, raw) = match fusion.method {
            FusionKind::Ranks => {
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
            FusionKind::Scores(normalization) => {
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
            let function = if fusion.method == FusionKind::Ranks {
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
        self.place.available = AvailableMetadata::default();
        let body = self.with_variables(&names, |parser| parser.expression(written))?;
        Ok(Expr::Let(bindings, Box::new(body)))
    }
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

/// Whether each document after it comes from another row of the scan.
fn keeps_rows(stage: &Stage) -> bool {
    !matches!(
        stage,
        Stage::Unwind(_)
            | Stage::Group(_)
            | Stage::BucketAuto(_)
            | Stage::Densify(_)
            | Stage::Union(_)
            | Stage::Facet(_)
    )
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

    /// A document is known by its `_id`. One that has none, as in most CSV and Parquet files, is known by its row id; or
    /// if a view has made it, by its content.
    fn group(&self, has_row_ids: bool) -> Group {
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
        let identity = if has_row_ids {
            Expr::variable(Variable::ROW_ID)
        } else {
            Expr::field(DOCUMENT)
        };
        let row = Expr::choice(has_id, null, identity);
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
            FusionKind::Ranks => fields.push(("description", text(RANK_DESCRIPTION))),
            FusionKind::Scores(normalization) => {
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
            FusionKind::Ranks => Expr::choice(
                raw.clone(),
                Expr::object([name.clone(), ("rank", raw), weight]),
                Expr::object([name, ("rank", text("NA"))]),
            ),
            FusionKind::Scores(_) => Expr::object([
                name,
                ("inputPipelineRawScore", raw),
                weight,
                ("value", Part::Score.of(index)),
            ]),
        };
        Expr::call_named("$mergeObjects", [own, Part::Details.of(index)])
    }
}
