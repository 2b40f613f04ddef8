//! The stages that hold pipelines or read other collections: `$lookup`, `$graphLookup`, `$unionWith` and `$facet`.

use aggrow_functions::Named;
use aggrow_value::{
    Code, Error, Field, Name, Path, PathSet, Result, Value, Variable, bail, codes, ensure,
};

use super::Parser;
use super::forms::optional;
use super::pipeline::{named_collection, qualified_collection, stage_list};
use super::variables::check_user_name;
use crate::{Expr, GraphLookup, JoinKey, Lookup, Origin, Plan, Stage};

codes! {
    DEPTH_NOT_NUMBER = 40100, DEPTH_NEGATIVE = 40101, DEPTH_NOT_WHOLE = 40102, PATH_NOT_STRING = 40103,
    GRAPH_LACKS_ARGUMENT = 40105, NO_FACETS = 40169, FACET_NOT_ARRAY = 40170, FACET_STAGE_NOT_OBJECT = 40171,
    RESTRICTION_NOT_OBJECT = 40185,
}

const MALFORMED: Code = Code::FAILED_TO_PARSE;

const GRAPH: Named = Named {
    parameters: &[
        optional("from"),
        optional("startWith"),
        optional("connectFromField"),
        optional("connectToField"),
        optional("as"),
        optional("depthField"),
        optional("maxDepth"),
        optional("restrictSearchWithMatch"),
    ],
    if_not_object: MALFORMED,
    if_unknown: Code(40104),
};

impl Parser<'_> {
    /// The `let` of a stage: each variable's name, and its number with its value.
    pub(super) fn bindings<'v>(&mut self, written: &[Field<'v>]) -> Result<Bindings<'v>> {
        let bind = |&(name, value): &Field<'v>| {
            self.at(name, |_| check_user_name(name))?;
            let variable = self.variables.fresh();
            Ok(((name, variable), (variable, self.expression(value)?)))
        };
        written.iter().map(bind).collect()
    }

    pub(super) fn lookup(&mut self, name: &str, specification: Value<'_>) -> Result<Vec<Stage>> {
        let from = match specification.get("from") {
            Value::Missing => None,
            Value::String(from) => Some(self.at(from, |_| named_collection(from))?),
            other @ Value::Object(_) => {
                let parts = self.options("from", other, MALFORMED, &["db", "coll"])?;
                let database = parts.string("db")?;
                let collection = parts.string("coll")?;
                ensure!(
                    !self.settings.strict,
                    MALFORMED,
                    "in MongoDB, $lookup reads only its own database; give the collection's name as from"
                );
                let (Some(_), Some(collection)) = (database, collection) else {
                    bail!(
                        MALFORMED,
                        "$lookup takes a collection's name as from, or both db and coll"
                    );
                };
                Some(self.at(collection, |_| qualified_collection(database, collection))?)
            }
            other => bail!(
                MALFORMED,
                "$lookup takes a collection's name as from, not {other}"
            ),
        };
        let has_source = from.is_some() || !specification.get("pipeline").is_missing();
        ensure!(
            has_source,
            MALFORMED,
            "$lookup needs an object with a collection's name as from"
        );
        let names = [
            "from",
            "localField",
            "foreignField",
            "let",
            "pipeline",
            "as",
        ];
        let options = self.options(name, specification, MALFORMED, &names)?;
        let pipeline = options.any("pipeline").map(stage_list).transpose()?;
        let [local, foreign] = ["localField", "foreignField"].map(|name| options.string(name));
        let [local, foreign] = [local?, foreign?].map(|path| path.filter(|path| !path.is_empty()));
        let written = options.object("let")?;
        let output = options.required("as", |options, name| options.string(name))?;
        let key = match (local, foreign) {
            (Some(local), Some(foreign)) => JoinKey::Fields {
                local: self.path(local)?,
                foreign: self.path(foreign)?,
            },
            (None, None) if pipeline.is_some() => JoinKey::All,
            _ => bail!(
                MALFORMED,
                "$lookup needs both localField and foreignField, or a pipeline and neither"
            ),
        };
        ensure!(
            written.is_none() || pipeline.is_some(),
            MALFORMED,
            "$lookup takes let only with a pipeline"
        );
        let output = self.path(output)?;
        let (names, variables) = self.bindings(written.unwrap_or_default())?;
        let around = self.visible.len();
        self.visible
            .extend(variables.iter().map(|(variable, _)| variable));
        let (foreign, stages) = self.with_variables(&names, |parser| {
            parser.nested("$lookup", |parser| {
                if let (
                    JoinKey::Fields { .. },
                    Some(
                        [
                            Value::Object([(first @ ("$rankFusion" | "$scoreFusion"), _)]),
                            ..,
                        ],
                    ),
                ) = (&key, pipeline)
                {
                    // MongoDB would join only the first of its pipelines.
                    let refusal = Error::unsupported(format_args!(
                        "{first} beside localField; use let and $expr"
                    ));
                    return Err(refusal.at(parser.span(first)));
                }
                let (foreign, rest) = parser.start(from, pipeline.unwrap_or_default())?;
                ensure!(
                    !matches!(foreign.origin, Origin::Input),
                    MALFORMED,
                    "without from, $lookup needs $documents"
                );
                parser.place.is_first &= matches!(key, JoinKey::All);
                parser.place.is_whole &= matches!(key, JoinKey::All);
                Ok((foreign, parser.stages(rest)?))
            })
        })?;
        let body = Plan {
            origin: Origin::Input,
            stages,
        };
        let visible = self.visible.clone();
        self.visible.truncate(around);
        let lookup = Lookup {
            foreign,
            key,
            body,
            keep: PathSet::Whole,
            variables,
            visible,
            output,
            failure: None,
            span: self.span(name),
        };
        Ok(vec![Stage::Lookup(Box::new(lookup))])
    }

    pub(super) fn graph_lookup(
        &mut self,
        name: &str,
        specification: Value<'_>,
    ) -> Result<Vec<Stage>> {
        let from = specification
            .get("from")
            .as_str()
            .map(named_collection)
            .transpose()?;
        let is_named = from.is_some() || specification.as_object().is_none();
        ensure!(
            is_named,
            MALFORMED,
            "$graphLookup needs a collection's name as from"
        );
        let arguments = self.named(name, specification, &GRAPH)?;
        for (parameter, value) in GRAPH.parameters.iter().zip(&arguments).take(6).skip(2) {
            let is_valid = value.is_missing() || value.as_str().is_some();
            ensure!(
                is_valid,
                PATH_NOT_STRING,
                "$graphLookup takes a path as {}, not {value}",
                parameter.name
            );
        }
        let max_depth = match arguments[6] {
            Value::Missing => None,
            depth if !depth.is_number() => {
                bail!(DEPTH_NOT_NUMBER, "maxDepth is a number, not {depth}")
            }
            depth if depth.as_f64() <= Some(-1.0) => {
                bail!(DEPTH_NEGATIVE, "maxDepth cannot be negative")
            }
            depth if let Some(whole) = depth.as_exact_i64() => Some(whole as u64),
            depth => bail!(DEPTH_NOT_WHOLE, "maxDepth is a whole number, not {depth}"),
        };
        let restriction = arguments[7];
        let is_query = restriction.is_missing() || restriction.as_object().is_some();
        ensure!(
            is_query,
            RESTRICTION_NOT_OBJECT,
            "restrictSearchWithMatch is a query, not {restriction}"
        );
        for (parameter, value) in GRAPH.parameters.iter().zip(&arguments).take(5) {
            let is_given = !value.is_missing()
                && (*value != Value::String("") || parameter.name == "startWith");
            ensure!(
                is_given,
                GRAPH_LACKS_ARGUMENT,
                "$graphLookup needs the argument {:?}",
                parameter.name
            );
        }
        let foreign = self.nested("$graphLookup", |parser| {
            let (mut foreign, _) = parser.start(from, &[])?;
            foreign.stages.extend(
                restriction
                    .as_object()
                    .map(|query| parser.predicate(query))
                    .transpose()?
                    .map(Stage::Match),
            );
            Ok(foreign)
        })?;
        let start = self.expression(arguments[1])?;
        let mut path = |index: usize| {
            arguments[index]
                .as_str()
                .map(|path| self.path(path))
                .transpose()
        };
        let [from, to, output] = [path(2)?, path(3)?, path(4)?].map(Option::unwrap_or_default);
        let graph = GraphLookup {
            foreign,
            start,
            from,
            to,
            max_depth,
            depth: path(5)?,
            output,
            span: self.span(name),
        };
        Ok(vec![Stage::GraphLookup(Box::new(graph))])
    }

    pub(super) fn union_with(
        &mut self,
        name: &str,
        specification: Value<'_>,
    ) -> Result<Vec<Stage>> {
        let mut database = None;
        let (collection, pipeline) = match specification {
            Value::String(collection) => (Some(collection), None),
            _ => {
                let names: &[&str] = match self.settings.strict {
                    true => &["coll", "pipeline"],
                    false => &["db", "coll", "pipeline"],
                };
                let options = self.options(name, specification, MALFORMED, names)?;
                database = options.string("db")?;
                (
                    options.string("coll")?,
                    options.any("pipeline").map(stage_list).transpose()?,
                )
            }
        };
        let (plan, available) = self.nested("$unionWith", |parser| {
            let (mut plan, rest) = parser.start(
                collection
                    .map(|name| qualified_collection(database, name))
                    .transpose()?,
                pipeline.unwrap_or_default(),
            )?;
            ensure!(
                !matches!(plan.origin, Origin::Input),
                MALFORMED,
                "without coll, $unionWith needs $documents"
            );
            plan.stages.extend(parser.stages(rest)?);
            Ok((plan, parser.place.available.clone()))
        })?;
        Ok(self.place.available.unite(&available, plan))
    }

    pub(super) fn facet(&mut self, specification: Value<'_>) -> Result<Vec<Stage>> {
        let Value::Object(fields @ [_, ..]) = specification else {
            bail!(
                NO_FACETS,
                "$facet takes an object of one or more pipelines, not {specification}"
            );
        };
        let mut facets: Vec<(Name, Plan)> = Vec::new();
        for &(name, pipeline) in fields {
            let stages = self.at(name, |parser| {
                Path::check_name(name)?;
                let Value::Array(written) = pipeline else {
                    bail!(FACET_NOT_ARRAY, "a facet is an array of stages")
                };
                let is_stage = |stage: &Value<'_>| stage.as_object().is_some();
                ensure!(
                    written.iter().all(is_stage),
                    FACET_STAGE_NOT_OBJECT,
                    "the stages of a facet are objects"
                );
                parser.nested("$facet", |parser| parser.stages(stage_list(pipeline)?))
            })?;
            facets.push((
                name.into(),
                Plan {
                    origin: Origin::Input,
                    stages,
                },
            ));
        }
        Ok(vec![Stage::Facet(facets)])
    }
}

type Bindings<'v> = (Vec<(&'v str, Variable)>, Vec<(Variable, Expr)>);
