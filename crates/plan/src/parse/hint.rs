//! A command's `hint`. MongoDB then reads that index and nothing else, which shows in the answer: the documents come in
//! the index's order, and a sparse or a partial index lacks some. So a hint becomes a `$match` and a `$sort`.

use aggrow_functions::accumulators::{Method, PickOrder};
use aggrow_functions::geo::NO_PLAN;
use aggrow_functions::query::{Query, Test};
use aggrow_functions::{Comparison, SortBy, SortKey};
use aggrow_value::{
    Code, Collation, Constant, Error, Field, Path, Result, Type, Value, Variable, bail, ensure,
    equal,
};

use super::Parser;
use super::geo::is_geospatial;
use crate::{Group, Measure, Metric, Origin, Plan, Predicate, Stage};

/// Every collection has it, whether or not its metadata says so.
pub const ID_INDEX: Value<'static> = Value::Object(&[
    ("v", Value::Int(2)),
    ("key", Value::Object(&[("_id", Value::Int(1))])),
    ("name", Value::String("_id_")),
]);

/// The indexes in a collection's metadata.
pub fn indexes_of(metadata: Value<'_>) -> &[Value<'_>] {
    match metadata.get("indexes") {
        Value::Array(indexes @ [_, ..]) => indexes,
        _ => &[ID_INDEX],
    }
}

/// An index is listed with its collation, unless that is the simple one. The index on `_id` has its collection's.
pub fn index_collation(index: Value<'_>, metadata: Value<'_>) -> Result<Collation> {
    let has_collation = match index.get("name") == ID_INDEX.get("name") {
        true => metadata.get("options"),
        false => index,
    };
    Collation::parse_stored(has_collation.get("collation"))
}

#[derive(Clone, Copy, PartialEq)]
pub enum Hint<'a> {
    /// The order of the files.
    Natural { is_reversed: bool },
    /// An index's name or its key.
    Index(Value<'a>),
}

impl<'a> Hint<'a> {
    pub(super) fn parse(written: Value<'a>) -> Result<Option<Hint<'a>>> {
        Ok(match written {
            Value::Missing | Value::Null | Value::Object([]) => None,
            Value::Object(&[("$hint", name)]) => Some(Hint::Index(name)),
            Value::Object(fields) if !written.get("$natural").is_missing() => {
                let direction = written.get("$natural").as_f64();
                ensure!(
                    matches!(direction, Some(1.0 | -1.0)) && fields.len() == 1,
                    Code::BAD_VALUE,
                    "$natural stands alone, and is 1 or -1"
                );
                let is_reversed = direction == Some(-1.0);
                Some(Hint::Natural { is_reversed })
            }
            Value::Object(_) | Value::String(_) => Some(Hint::Index(written)),
            other => bail!(
                Code::FAILED_TO_PARSE,
                "a hint is the name or the key of an index, not {}",
                other.type_name()
            ),
        })
    }

    /// Whether it chooses that index.
    pub fn names(self, index: Value<'_>) -> bool {
        let Hint::Index(sought) = self else {
            return false;
        };
        let is_named = |part| equal(index.get(part), sought, Collation::SIMPLE);
        (is_named("name") || is_named("key")) && !index.get("hidden").is_truthy()
    }
}

impl Parser<'_> {
    pub(super) fn apply_hint(&mut self, hint: Hint<'_>, plan: &mut Plan) -> Result<()> {
        let Origin::Scan(scan) = &mut plan.origin else {
            return Ok(());
        };
        let has_search = |stage: &Stage| matches!(stage, Stage::Search(_));
        ensure!(
            !self.settings.strict || !plan.stages.iter().any(has_search),
            Code::BAD_VALUE,
            "$text chooses its own index, and takes no hint or $natural"
        );
        if let Some(path) = plan.stages.iter().find_map(measured_path) {
            let metadata = self.settings.catalog.metadata(&scan.collection)?;
            return self.check_hint_beside_near(
                hint,
                path,
                metadata.as_ref().map_or(Value::Missing, Constant::get),
            );
        }
        let needs_order = shows_order(&plan.stages);
        let first = match hint {
            Hint::Natural { is_reversed: true } if needs_order => {
                scan.has_row_ids = true;
                let key = SortKey::metadata(Variable::ROW_ID, true);
                vec![self.sorting(SortBy(vec![key]), "")]
            }
            Hint::Natural { .. } => Vec::new(),
            Hint::Index(sought) => {
                let metadata = self.settings.catalog.metadata(&scan.collection)?;
                let metadata = metadata.as_ref().map_or(Value::Missing, Constant::get);
                self.index_scan(sought, metadata, needs_order)?
            }
        };
        plan.stages.splice(..0, first);
        Ok(())
    }

    /// A query by distance has its own order, and reads only an index on its field.
    fn check_hint_beside_near(
        &self,
        hint: Hint<'_>,
        path: &Path,
        metadata: Value<'_>,
    ) -> Result<()> {
        let chosen = indexes_of(metadata)
            .iter()
            .find(|index| hint.names(**index));
        match chosen.map(|index| index.get("key").get(&path.to_string())) {
            _ if !self.settings.strict => Ok(()),
            Some(kind) if is_geospatial(kind) => Ok(()),
            Some(_) => bail!(NO_PLAN, "the hint is no geospatial index on {path}"),
            None => bail!(
                Code::BAD_VALUE,
                "a query by distance takes only its own index as a hint"
            ),
        }
    }

    /// The stages that give what an index does.
    fn index_scan(
        &mut self,
        sought: Value<'_>,
        metadata: Value<'_>,
        needs_order: bool,
    ) -> Result<Vec<Stage>> {
        let is_sought = |index: &&Value<'_>| Hint::Index(sought).names(**index);
        let found: Vec<_> = indexes_of(metadata).iter().filter(is_sought).collect();
        let index = match found[..] {
            [&only] => only,
            // A pasted query may name an index that its file knows nothing of.
            [] if !self.settings.strict => return Ok(Vec::new()),
            [] => bail!(
                Code::BAD_VALUE,
                "the hint {sought} is no index of the collection"
            ),
            _ => bail!(
                Code::BAD_VALUE,
                "several indexes have the key {sought}; give the name of one as the hint"
            ),
        };
        let refusal = |kind: &str| Error::unsupported(format_args!("a hint on {kind}"));
        let key = index.get("key").as_object().unwrap_or_default();
        let is_special = |&(path, kind): &Field<'_>| {
            path.contains("$**")
                || !(kind.is_number() || kind == Value::String("hashed") || is_geospatial(kind))
        };
        if key.iter().any(is_special) {
            return Err(refusal("a text or wildcard index"));
        }
        let partial = index.get("partialFilterExpression").as_object();
        if (needs_order || partial.is_some()) && index_collation(index, metadata)? != self.collation
        {
            return Err(refusal("an index with another collation than the query's"));
        }

        let mut stages = Vec::new();
        if let Some(filter) = partial {
            stages.push(Stage::Match(self.predicate(filter)?));
        }
        if index.get("sparse").is_truthy() {
            let exists = |(path, _): &Field<'_>| Query::Field(Path::split(path), Test::Exists);
            stages.push(Stage::Match(Query::Or(key.iter().map(exists).collect())));
        }
        let located = key.iter().filter(|(_, kind)| is_geospatial(*kind));
        if let tests @ [_, ..] = &Vec::from_iter(located.map(|(path, _)| has_location(path)))[..] {
            stages.push(Stage::Match(Query::Or(tests.to_vec())));
        }
        // The order of hashes and of cells is of no use to anyone.
        let ordered = key.iter().map_while(|(path, direction)| {
            Some(SortKey::field(Path::split(path), direction.as_f64()? < 0.0))
        });
        let by = SortBy(ordered.collect());
        if needs_order && !by.0.is_empty() {
            stages.push(self.sorting(by, ""));
        }
        Ok(stages)
    }
}

fn measured_path(stage: &Stage) -> Option<&Path> {
    match stage {
        Stage::Measure(Measure {
            path,
            metric: Metric::Distance(_),
            ..
        }) => Some(path),
        _ => None,
    }
}

/// What a document must have to be in a geospatial index.
fn has_location(path: &str) -> Predicate {
    let test = |test| Query::Field(Path::split(path), test);
    let empty = |value| test(Test::Compare(Comparison::Equal, Constant::fixed(value))).negated();
    Query::all([
        test(Test::Type(vec![Type::Object, Type::Array])),
        empty(Value::Object(&[])),
        test(Test::Size(0)).negated(),
    ])
}

/// Whether the order in which documents enter those stages can change what they give, apart from ties of a sort and the
/// order of groups.
fn shows_order(stages: &[Stage]) -> bool {
    fn rest(is_passed: fn(&Stage) -> bool, stages: &[Stage]) -> &[Stage] {
        &stages[stages.iter().take_while(|stage| is_passed(stage)).count()..]
    }
    let stages = rest(Stage::is_row_wise, stages);
    let after_limits = rest(
        |stage| matches!(stage, Stage::Skip(_) | Stage::Limit(_)),
        stages,
    );
    match (stages, after_limits) {
        (_, [Stage::Group(group), ..]) if only_counts(group) => false,
        ([Stage::Sort(_), ..], _) => false,
        ([Stage::Group(group), ..], _) => {
            let mut methods = group.accumulations.iter().map(|own| own.accumulator.method);
            methods.any(|method| match method {
                Method::Pick(pick) => {
                    matches!(pick.order, PickOrder::Position | PickOrder::Present)
                }
                Method::Collect { .. } => true,
                Method::Sum | Method::Count | Method::Average => false,
            })
        }
        _ => true,
    }
}

/// Whether it reads nothing of its documents.
fn only_counts(group: &Group) -> bool {
    let inputs = group.accumulations.iter().map(|own| &own.input);
    let mut expressions = group.key.parts.iter().chain(inputs);
    expressions.all(|expr| expr.as_constant().is_some())
}
