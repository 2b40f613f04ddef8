//! The geospatial operators of a query, and `$geoNear`.
//!
//! `$near` is written inside a query but orders the documents, so it is taken out. Both it and `$geoNear` become a
//! `$match`, a [`Measure`] and a sort.

use std::sync::Arc;

use aggrow_functions::SortBy;
use aggrow_functions::geo::{GeoIndexes, Near, RegionTest, Relation};
use aggrow_functions::query::{Query, Test};
use aggrow_value::{
    Code, Field, Name, Path, PathSet, Result, Span, Value, Variable, bail, codes, ensure, error,
    suggestion,
};

use super::Parser;
use crate::{
    Action, Distance, Expr, Fields, Measure, Metric, Mode, Plan, Predicate, PredicateExt,
    Projection, QueryPoint, Stage, optimize,
};

codes! {
    NO_COLLECTION = 26, NO_SINGLE_INDEX = 27, DISTANCE_FIELD_NOT_STRING = 16606, INCLUDE_LOCS_NOT_STRING = 16607,
    OWN_COLLATION = 40227, GEO_NEAR_NOT_FIRST = 40603, HAS_START = 50856, HAS_NUM = 50857, HAS_LIMIT = 50858,
    NEAR_NOT_ALLOWED = 5626500, KEY_TOO_DEEP = 5729100, NO_NEAR = 5860400, NEAR_READS_FIELD = 5860402, OUTPUT_TOO_DEEP = 5984700,
    MIN_READS_FIELD = 7555701, MAX_READS_FIELD = 7555702,
}

const BAD: Code = Code::BAD_VALUE;

const OPTIONS: [&str; 10] = [
    "distanceField",
    "distanceMultiplier",
    "includeLocs",
    "key",
    "maxDistance",
    "minDistance",
    "near",
    "query",
    "spherical",
    "uniqueDocs",
];

/// How many names the path of a location may have, and that of a distance.
const MAX_KEY_DEPTH: usize = 180;
const MAX_OUTPUT_DEPTH: usize = 199;

/// What becomes of a `$near`.
pub(super) enum Nearness {
    Refused,
    /// The filter of a `find`, which has yet to be read, may have one.
    Allowed,
    Collecting(Vec<FoundNear>),
}

pub(super) struct FoundNear {
    path: Path,
    near: Near,
    span: Option<Span>,
}

pub(super) fn is_geospatial(index_kind: Value<'_>) -> bool {
    matches!(index_kind, Value::String("2d" | "2dsphere"))
}

fn relation(operator: &str) -> Option<Relation> {
    match operator {
        "$geoWithin" | "$within" => Some(Relation::Within),
        "$geoIntersects" => Some(Relation::Intersects),
        _ => None,
    }
}

/// Whether the query has a `$near` that every match must meet.
fn demands_near(query: &[Field<'_>]) -> bool {
    query.iter().any(|field| match field {
        ("$and", Value::Array(queries)) | ("$or", Value::Array(queries @ [_])) => queries
            .iter()
            .filter_map(Value::as_object)
            .any(demands_near),
        (_, Value::Object([(first, _), ..])) => Near::is_operator(first),
        _ => false,
    })
}

/// Has every measure of distances tell its location too.
pub(super) fn give_locations(plan: &mut Plan) {
    for stage in &mut plan.stages {
        if let Stage::Measure(Measure {
            metric: Metric::Distance(distance),
            ..
        }) = stage
        {
            distance.gives_location = true;
        }
        stage.plans_mut().into_iter().for_each(give_locations);
    }
}

impl Parser<'_> {
    /// The condition that the operators on a field make, if one of them is geospatial.
    pub(super) fn geo_operators<E>(
        &mut self,
        path: &Path,
        operators: &[Field<'_>],
    ) -> Result<Option<Query<E>>> {
        let is_geo = |(name, _): &&Field<'_>| Near::is_operator(name) || relation(name).is_some();
        let Some(&(name, operand)) = operators.iter().find(is_geo) else {
            return Ok(None);
        };
        let condition = self.at(name, |parser| {
            if let Some(relation) = relation(name) {
                ensure!(
                    operators.len() == 1,
                    BAD,
                    "{name} must be the only operator on its field; see $and"
                );
                let region = RegionTest::parse(relation, operand)?;
                return Ok(Query::Field(path.clone(), Test::Region(Arc::new(region))));
            }
            ensure!(operators[0].0 == name, BAD, "{name} must be the first operator on its field");
            let span = parser.span(name);
            let Nearness::Collecting(found) = &mut parser.near else {
                bail!(
                    NEAR_NOT_ALLOWED,
                    "{name} orders documents, so it stands only in the filter of a find on a collection; \
                     see $geoNear and $geoWithin"
                );
            };
            let near = Near::parse(operators)?;
            ensure!(found.is_empty(), BAD, "a query has at most one $near or $nearSphere");
            found.push(FoundNear { path: path.clone(), near, span });
            Ok(Query::And(Vec::new()))
        });
        condition.map(Some)
    }

    /// The stages of a query without `$text`.
    pub(super) fn filter_and_near(&mut self, query: &[Field<'_>]) -> Result<Vec<Stage>> {
        if let Nearness::Allowed = self.near {
            self.near = Nearness::Collecting(Vec::new());
        }
        let predicate = self.predicate(query)?;
        let found = match std::mem::replace(&mut self.near, Nearness::Refused) {
            Nearness::Collecting(mut found) => found.pop(),
            _ => None,
        };
        let Some(FoundNear { path, near, span }) = found else {
            return Ok(vec![Stage::Match(predicate)]);
        };
        if !demands_near(query) {
            return Err(error!(
                BAD,
                "$near cannot stand inside $or, $nor, $not or $elemMatch"
            )
            .at(span));
        }
        let is_required = self.settings.strict && !self.is_absent();
        let indexes = self.geo_indexes(&path, &predicate, is_required);
        indexes
            .check(&near, &path)
            .map_err(|error| error.at(span))?;
        Ok(self.by_distance(predicate, path, QueryPoint::Fixed(near), indexes, span))
    }

    fn is_absent(&self) -> bool {
        let metadata = self.place.metadata.as_ref();
        metadata.is_some_and(|metadata| metadata.get().get("isAbsent").is_truthy())
    }

    fn by_distance(
        &mut self,
        filter: Predicate,
        path: Path,
        target: QueryPoint,
        indexes: GeoIndexes,
        span: Option<Span>,
    ) -> Vec<Stage> {
        self.place.available.add(Variable::DISTANCE);
        self.place.available.add(Variable::LOCATION);
        let metric = Metric::Distance(Distance {
            target,
            indexes,
            gives_location: false,
        });
        let measure = Measure { path, metric, span };
        let sort = self.sorting(SortBy(vec![measure.sort_key()]), "");
        vec![Stage::Match(filter), Stage::Measure(measure), sort]
    }

    pub(super) fn geo_near(&mut self, name: &str, specification: Value<'_>) -> Result<Vec<Stage>> {
        self.check_geo_near_names(specification)?;
        let target = self.target(specification)?;
        let distance_field =
            self.output_path(specification, "distanceField", DISTANCE_FIELD_NOT_STRING)?;
        let location_field =
            self.output_path(specification, "includeLocs", INCLUDE_LOCS_NOT_STRING)?;
        let distance = scaled_distance(specification.get("distanceMultiplier"))?;
        let filter = match specification.get("query") {
            Value::Missing => Query::And(Vec::new()),
            Value::Object(query) => self.predicate(query)?,
            other => bail!(Code::TYPE_MISMATCH, "query is an object, not {other}"),
        };
        let key = match specification.get("key") {
            Value::Missing => None,
            Value::String("") => bail!(BAD, "key cannot be empty"),
            Value::String(key) => Some(self.path(key)?),
            other => bail!(
                Code::TYPE_MISMATCH,
                "key is the path of the locations, not {other}"
            ),
        };
        let is_short = key.as_ref().is_none_or(|key| key.len() <= MAX_KEY_DEPTH);
        ensure!(
            is_short,
            KEY_TOO_DEEP,
            "key has at most {MAX_KEY_DEPTH} parts"
        );
        let needs_index = self.settings.strict || key.is_none();
        ensure!(
            self.place.is_whole || !needs_index,
            GEO_NEAR_NOT_FIRST,
            "$geoNear must be the first stage{}",
            if self.settings.strict {
                ""
            } else {
                ", or name the field of the locations as key"
            }
        );
        ensure!(
            !self.is_absent(),
            NO_COLLECTION,
            "$geoNear needs a collection that exists"
        );
        let path = key.map_or_else(|| self.indexed_location(), Ok)?;
        let indexes = if self.place.is_whole {
            self.geo_indexes(&path, &filter, needs_index)
        } else {
            GeoIndexes::default()
        };
        if let QueryPoint::Fixed(near) = &target {
            indexes.check(near, &path)?;
        }
        let mut stages = self.by_distance(filter, path, target, indexes, self.span(name));
        self.reads_location |= location_field.is_some();
        stages.extend(distance_field.map(|path| put(&path, distance)));
        stages.extend(location_field.map(|path| put(&path, Expr::variable(Variable::LOCATION))));
        Ok(stages)
    }

    fn check_geo_near_names(&self, specification: Value<'_>) -> Result<()> {
        let is_list = matches!(specification, Value::Object(_) | Value::Array(_));
        ensure!(
            is_list,
            Code::EXPECTED_OBJECT,
            "$geoNear takes an object, not {specification}"
        );
        for &(name, _) in specification.as_object().unwrap_or_default() {
            let error = match name {
                "collation" => error!(OWN_COLLATION, "a collation belongs to the whole command"),
                "limit" => error!(HAS_LIMIT, "$geoNear takes no limit; put $limit after it"),
                "num" => error!(HAS_NUM, "$geoNear takes no num; put $limit after it"),
                "start" => error!(HAS_START, "$geoNear takes no start; put $skip after it"),
                _ if OPTIONS.contains(&name) => continue,
                _ => error!(
                    BAD,
                    "$geoNear has no option {name:?}{}",
                    suggestion(name, OPTIONS)
                ),
            };
            return Err(error.at(self.span(name)));
        }
        ensure!(
            !specification.get("near").is_missing(),
            NO_NEAR,
            "$geoNear needs a point as near"
        );
        Ok(())
    }

    /// The point and the distances are expressions, which may read the variables of a `$lookup`.
    fn target(&mut self, specification: Value<'_>) -> Result<QueryPoint> {
        let mut arguments = Vec::new();
        let parameters = [
            ("near", NEAR_READS_FIELD),
            ("minDistance", MIN_READS_FIELD),
            ("maxDistance", MAX_READS_FIELD),
        ];
        for (name, if_varying) in parameters {
            let mut argument = match specification.get(name) {
                Value::Missing if name == "maxDistance" => continue,
                Value::Missing => Expr::constant(Value::Int(0)),
                written => self.expression(written)?,
            };
            optimize::fold(&mut argument, self.settings.evaluate, &self.collation)?;
            ensure!(
                !argument.uses(Variable::ROOT)
                    && !argument.uses_search_metadata()
                    && !argument.is_volatile(),
                if_varying,
                "{name} must be a constant, or come from the variables of a $lookup"
            );
            arguments.push(argument);
        }
        let is_spherical = specification.get("spherical").is_truthy();
        let constants = arguments
            .iter()
            .map(|argument| Some(argument.as_constant()?.get()));
        Ok(match constants.collect::<Option<Vec<_>>>() {
            Some(values) => QueryPoint::Fixed(Near::of_stage(&values, is_spherical)?),
            None => QueryPoint::Varying {
                arguments: Expr::Array(arguments),
                is_spherical,
            },
        })
    }

    fn output_path(
        &mut self,
        specification: Value<'_>,
        name: &str,
        if_not_string: Code,
    ) -> Result<Option<Path>> {
        let path = match specification.get(name) {
            Value::Missing => return Ok(None),
            Value::String(text) => self.path(text)?,
            other => bail!(
                if_not_string,
                "{name} is the path of a new field, not {other}"
            ),
        };
        ensure!(
            path.len() <= MAX_OUTPUT_DEPTH,
            OUTPUT_TOO_DEEP,
            "{name} has at most {MAX_OUTPUT_DEPTH} parts"
        );
        Ok(Some(path))
    }

    /// The indexes that a query may use, each with the fields of its key.
    fn visible_indexes(&self) -> impl Iterator<Item = (Value<'_>, &[Field<'_>])> {
        let visible = self
            .indexes()
            .iter()
            .filter(|index| !index.get("hidden").is_truthy());
        visible.map(|&index| (index, index.get("key").as_object().unwrap_or_default()))
    }

    /// The field of the only `2d` index, or else of the only `2dsphere` one.
    fn indexed_location(&self) -> Result<Path> {
        for kind in ["2d", "2dsphere"] {
            let keys = self.visible_indexes().map(|(_, key)| key);
            let mut fields =
                keys.filter_map(|key| key.iter().find(|(_, own)| *own == Value::String(kind)));
            if let Some((path, _)) = fields.next() {
                ensure!(
                    fields.next().is_none(),
                    NO_SINGLE_INDEX,
                    "the collection has several {kind} indexes; name the field of the locations as key"
                );
                return Ok(Path::split(path));
            }
        }
        bail!(
            NO_SINGLE_INDEX,
            "$geoNear needs a 2d or 2dsphere index{}",
            if self.settings.strict {
                ""
            } else {
                ", or the field of the locations as key"
            }
        )
    }

    /// The indexes on a path. The filter must test the fields that come before it in a key, and those of a partial index.
    fn geo_indexes(&self, path: &Path, filter: &Predicate, is_required: bool) -> GeoIndexes {
        let tested = filter.paths();
        let is_tested = |(name, _): &Field<'_>| name.starts_with('$') || is_among(name, &tested);
        let path = path.to_string();
        let mut indexes = GeoIndexes {
            is_required,
            ..GeoIndexes::default()
        };
        for (index, key) in self.visible_indexes() {
            let Some(place) = key.iter().position(|(name, _)| *name == path) else {
                continue;
            };
            let partial = index
                .get("partialFilterExpression")
                .as_object()
                .unwrap_or_default();
            if !key[..place].iter().take(1).chain(partial).all(is_tested) {
                continue;
            }
            let bound = |name, default| index.get(name).as_f64().unwrap_or(default);
            match key[place].1 {
                Value::String("2d") => {
                    indexes.flat_range = Some([bound("min", -180.0), bound("max", 180.0)])
                }
                Value::String("2dsphere") => indexes.has_spherical = true,
                _ => {}
            }
        }
        indexes
    }
}

fn is_among(path: &str, paths: &PathSet) -> bool {
    paths.touches(&Path::split(path))
}

fn scaled_distance(multiplier: Value<'_>) -> Result<Expr> {
    let distance = Expr::variable(Variable::DISTANCE);
    if multiplier.is_missing() {
        return Ok(distance);
    }
    let Some(factor) = multiplier.as_f64() else {
        bail!(
            Code::TYPE_MISMATCH,
            "distanceMultiplier is a number, not {multiplier}"
        );
    };
    ensure!(
        factor >= 0.0,
        BAD,
        "distanceMultiplier must be 0 or more, not {multiplier}"
    );
    Ok(Expr::call_named(
        "$multiply",
        [distance, Expr::constant(Value::Double(factor))],
    ))
}

/// Sets a path. Unlike `$set`, it replaces an array on the way by an object.
fn put(path: &[Name], mut value: Expr) -> Stage {
    for (depth, name) in path.iter().enumerate().skip(1).rev() {
        let parent = Expr::Path(Variable::ROOT, path[..depth].iter().cloned().collect());
        let kept = Expr::choice(parent.clone().has_type("object"), parent, Expr::object([]));
        value = Expr::call_named("$mergeObjects", [kept, Expr::object([(&**name, value)])]);
    }
    let mut fields = Fields::new();
    fields.push(path[0].clone(), Action::Compute(0));
    Stage::Project(Projection::new(Mode::Add, fields, vec![value]))
}
