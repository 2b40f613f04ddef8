//! Pipelines: where their documents come from, views included, and which stages may stand where.

use aggrow_value::{Code, Collation, Constant, Result, Value, bail, codes, ensure, error};

use super::geo::Nearness;
use super::metadata::AvailableMetadata;
use super::stage::STAGES;
use super::{Category, Parser};
use crate::{Collection, Origin, Plan, Stage};

codes! {
    VIEW_TOO_DEEP = 165, OTHER_COLLATION_THAN_VIEW = 167, NESTED_TOO_DEEP = 232, STORES_IN_UNION = 31441,
    STAGE_NOT_ALONE = 40323, UNKNOWN_STAGE = 40324, NOT_IN_FACET = 40600, NOT_LAST_STAGE = 40601, NOT_FIRST_STAGE = 40602,
    STORES_IN_LOOKUP = 51047, TOO_MANY_STAGES = 7749501,
}

const MAX_STAGES: usize = 1000;
/// How deep pipelines may nest, and views be defined on views.
const MAX_DEPTH: usize = 20;

const OUTSIDE_FACETS: &str = "\
    $changeStream $collStats $currentOp $documents $facet $geoNear $indexStats $listCatalog $listLocalSessions \
    $listSessions $merge $out $planCacheStats $search $searchMeta $vectorSearch";

const MAKE_DOCUMENTS: [&str; 6] = [
    "$bucket",
    "$bucketAuto",
    "$count",
    "$facet",
    "$group",
    "$sortByCount",
];

/// What the parser knows about the stage that it is reading.
#[derive(Clone, Default)]
pub(super) struct Place {
    /// The stages that hold this pipeline, outermost first.
    enclosing: Vec<&'static str>,
    /// Whether the stage reads a collection directly.
    pub is_first: bool,
    /// The same, or after stages that do nothing.
    pub is_whole: bool,
    /// Whether that collection is what the command runs on, or lies under that view.
    pub is_start: bool,
    /// That collection's metadata.
    pub metadata: Option<Constant>,
    /// Whether a stage of this pipeline has come before.
    has_stages: bool,
    pub available: AvailableMetadata,
    /// The database in which a plain name is sought, if that is not the command's.
    database: Option<String>,
}

impl Place {
    pub fn starts_facet(&self) -> bool {
        self.enclosing.last() == Some(&"$facet") && !self.has_stages
    }
}

pub(super) fn stage_list<'v>(pipeline: Value<'v>) -> Result<&'v [Value<'v>]> {
    let Value::Array(written) = pipeline else {
        bail!(
            Code::TYPE_MISMATCH,
            "a pipeline is an array of stages, not {}",
            pipeline.type_name()
        );
    };
    ensure!(
        written.len() <= MAX_STAGES,
        TOO_MANY_STAGES,
        "a pipeline has at most {MAX_STAGES} stages"
    );
    Ok(written)
}

/// MongoDB removes such a stage before it asks whether `$geoNear` is the first.
fn does_nothing(name: &str, specification: Value<'_>) -> bool {
    match name {
        "$match" => specification == Value::Object(&[]),
        "$skip" => specification.as_exact_i64() == Some(0),
        _ => false,
    }
}

/// The name of a collection, as a stage gives it.
pub(super) fn named_collection(name: &str) -> Result<Collection> {
    let is_valid = !name.is_empty() && !name.starts_with('.') && !name.contains('\0');
    ensure!(
        is_valid,
        Code::INVALID_NAMESPACE,
        "{name:?} cannot name a collection"
    );
    Ok(Collection::Named(name.to_owned()))
}

/// The same with its database, if that is given.
pub(super) fn qualified_collection(database: Option<&str>, name: &str) -> Result<Collection> {
    let collection = named_collection(name)?;
    Ok(
        database.map_or(collection, |database| Collection::Qualified {
            database: database.to_owned(),
            name: name.to_owned(),
        }),
    )
}

/// The default collation in a collection's metadata.
pub(super) fn default_collation(metadata: Option<&Constant>) -> Result<Collation> {
    Collation::parse_stored(metadata.map_or(Value::Missing, |metadata| {
        metadata.get().get("options").get("collation")
    }))
}

impl Parser<'_> {
    /// Parses the pipeline inside a stage.
    pub(super) fn nested<T>(
        &mut self,
        stage: &'static str,
        parse: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let outer = self.place.clone();
        ensure!(
            outer.enclosing.len() < MAX_DEPTH,
            NESTED_TOO_DEEP,
            "pipelines nest at most {MAX_DEPTH} deep"
        );
        let enclosing = [&outer.enclosing[..], &[stage]].concat();
        self.place = Place {
            enclosing,
            available: if stage == "$facet" {
                outer.available.clone()
            } else {
                AvailableMetadata::default()
            },
            database: outer.database.clone(),
            ..Place::default()
        };
        let result = parse(self);
        self.place.enclosing = outer.enclosing;
        self.place.database = outer.database;
        self.place.available = outer.available;
        self.place.metadata = outer.metadata;
        self.place.is_whole = false;
        result
    }

    /// The plan that reads a collection, or a leading `$documents`, and the stages that are left. With neither, its
    /// origin is [`Origin::Input`].
    pub(super) fn start<'v>(
        &mut self,
        collection: Option<Collection>,
        written: &'v [Value<'v>],
    ) -> Result<(Plan, &'v [Value<'v>])> {
        match (written, collection) {
            ([Value::Object([(name @ "$documents", documents)]), rest @ ..], collection) => self
                .at(name, |parser| {
                    parser.check_place(name, false)?;
                    let is_named = collection.is_some_and(|collection| {
                        collection != Collection::Start || parser.is_named
                    });
                    ensure!(
                        !is_named,
                        Code::INVALID_NAMESPACE,
                        "$documents needs a pipeline with no collection"
                    );
                    Ok((
                        Plan::new(Origin::Documents(
                            parser.expression(*documents)?,
                            parser.span(name),
                        )),
                        rest,
                    ))
                }),
            (
                [
                    Value::Object([(name @ ("$rankFusion" | "$scoreFusion"), options)]),
                    rest @ ..,
                ],
                Some(collection),
            ) => {
                let plan = self.at(name, |parser| parser.fusion(name, *options, &collection))?;
                Ok((plan, rest))
            }
            (_, Some(collection)) => Ok((self.open(collection, 0)?, written)),
            (_, None) => Ok((Plan::new(Origin::Input), written)),
        }
    }

    /// The plan that reads a collection or a view, which is `depth` views below the one that was named.
    pub(super) fn open(&mut self, collection: Collection, depth: usize) -> Result<Plan> {
        let collection = match (collection, self.place.database.clone()) {
            (Collection::Named(name), Some(database)) => Collection::Qualified { database, name },
            (collection, _) => collection,
        };
        if let Collection::Qualified { database, .. } = &collection {
            self.place.database = Some(database.clone());
        }
        let metadata = self.settings.catalog.metadata(&collection)?;
        let options = metadata
            .as_ref()
            .map_or(Value::Missing, |metadata| metadata.get().get("options"));
        self.place.is_start |= collection == Collection::Start;
        let Some(base) = options.get("viewOn").as_str() else {
            self.place.is_first = true;
            self.place.is_whole = true;
            self.place.metadata = metadata;
            return Ok(Plan::scan(collection));
        };
        ensure!(
            depth < MAX_DEPTH,
            VIEW_TOO_DEEP,
            "views are defined on views at most {MAX_DEPTH} deep, and not in a circle"
        );
        let is_same = default_collation(metadata.as_ref())? == self.collation;
        ensure!(
            is_same,
            OTHER_COLLATION_THAN_VIEW,
            "the view on {base:?} can only be read under its own collation"
        );
        let mut plan = self.open(named_collection(base)?, depth + 1)?;
        let written = if options.get("pipeline").is_missing() {
            &[]
        } else {
            stage_list(options.get("pipeline"))?
        };
        self.near = Nearness::Refused;
        plan.stages.extend(
            self.stages(written)
                .map_err(|error| error.within(format_args!("the view on {base:?}")))?,
        );
        Ok(plan)
    }

    pub(super) fn stages(&mut self, written: &[Value<'_>]) -> Result<Vec<Stage>> {
        let mut stages = Vec::new();
        for (index, &stage) in written.iter().enumerate() {
            let (name, specification) = self.stage_parts(index, stage)?;
            self.at(name, |parser| {
                parser.check_place(name, index + 1 == written.len())?;
                let is_misplaced = parser.is_named && !parser.is_nested();
                let code = if is_misplaced {
                    Code::INVALID_NAMESPACE
                } else {
                    NOT_FIRST_STAGE
                };
                ensure!(
                    name != "$documents",
                    code,
                    "$documents can only start a pipeline that has no collection"
                );
                let known = STAGES.iter().find(|(known, _)| *known == name);
                let (_, parse) =
                    known.ok_or_else(|| Category::Stage.unknown(name, UNKNOWN_STAGE))?;
                stages.extend(parse(parser, name, specification)?);
                parser.place.is_first = false;
                parser.place.has_stages = true;
                parser.place.is_whole &= does_nothing(name, specification);
                if MAKE_DOCUMENTS.contains(&name) {
                    parser.place.available.forget_score();
                }
                Ok(())
            })?;
        }
        Ok(stages)
    }

    pub(super) fn is_nested(&self) -> bool {
        !self.place.enclosing.is_empty()
    }

    pub(super) fn is_inside(&self, stage: &str) -> bool {
        self.place.enclosing.contains(&stage)
    }

    fn check_place(&self, name: &str, is_last: bool) -> Result<()> {
        let is_inside = |stage| self.is_inside(stage);
        let is_excluded =
            is_inside("$facet") && OUTSIDE_FACETS.split(' ').any(|excluded| excluded == name);
        ensure!(
            !is_excluded,
            NOT_IN_FACET,
            "{name} cannot stand inside $facet"
        );
        if matches!(name, "$out" | "$merge") {
            ensure!(
                !is_inside("$lookup"),
                STORES_IN_LOOKUP,
                "{name} cannot stand inside $lookup"
            );
            ensure!(
                !is_inside("$unionWith"),
                STORES_IN_UNION,
                "{name} cannot stand inside $unionWith"
            );
            ensure!(is_last, NOT_LAST_STAGE, "{name} can only be the last stage");
        }
        Ok(())
    }

    pub(super) fn stage_parts<'v>(
        &self,
        index: usize,
        stage: Value<'v>,
    ) -> Result<(&'v str, Value<'v>)> {
        let number = index + 1;
        match stage {
            Value::Object(&[only]) => Ok(only),
            Value::Object([]) => bail!(STAGE_NOT_ALONE, "stage {number} is empty"),
            Value::Object([(first, _), (second, _), ..]) => Err(error!(
                STAGE_NOT_ALONE,
                "{second} shares its object with {first}; each stage needs its own"
            )
            .at(self.span(second))),
            other => bail!(
                Code::TYPE_MISMATCH,
                "stage {number} must be an object, not {}",
                other.type_name()
            ),
        }
    }
}
