//! `$vectorSearch`, and the definition of a vector index. The search is always exact: a `$match`, a [`Measure`], a sort
//! and a limit.

use std::sync::Arc;

use aggrow_functions::SortBy;
use aggrow_functions::vector::{Similarity, VectorQuery};
use aggrow_value::{
    Code, Constant, Error, Field, Result, Value, Variable, bail, codes, ensure, error,
};

use super::Parser;
use super::options::Options;
use crate::{Measure, Metric, Stage};

codes! { NO_INDEX = 27, NOT_FIRST_STAGE = 40602 }

const BAD: Code = Code::BAD_VALUE;

const OPTIONS: [&str; 9] = [
    "exact",
    "filter",
    "index",
    "limit",
    "model",
    "numCandidates",
    "path",
    "query",
    "queryVector",
];

const FILTER_OPERATORS: &str = "$and $eq $exists $gt $gte $in $lt $lte $ne $nin $nor $not $or";

const MAX_CANDIDATES: u64 = 10_000;
const MAX_DIMENSIONS: i32 = 8192;

/// A search index of the type `vectorSearch`.
pub struct VectorIndex<'v> {
    vectors: Vec<VectorField<'v>>,
    filter_paths: Vec<&'v str>,
}

#[derive(Clone, Copy)]
struct VectorField<'v> {
    path: &'v str,
    dimensions: usize,
    similarity: Similarity,
}

impl<'v> VectorIndex<'v> {
    /// Reads `{fields: [{type: "vector", path, numDimensions, similarity}, {type: "filter", path}]}`.
    pub fn parse(definition: Value<'v>) -> Result<VectorIndex<'v>> {
        let mut index = VectorIndex {
            vectors: Vec::new(),
            filter_paths: Vec::new(),
        };
        for field in definition.get("fields").as_array().unwrap_or_default() {
            let Value::String(path) = field.get("path") else {
                bail!(BAD, "a field of a vector index needs a path: {field}");
            };
            match field.get("type") {
                Value::String("filter") => index.filter_paths.push(path),
                Value::String("vector") => index.vectors.push(VectorField::parse(path, *field)?),
                other => bail!(
                    BAD,
                    "the type of {path} is \"vector\" or \"filter\", not {other}"
                ),
            }
        }
        ensure!(
            !index.vectors.is_empty(),
            BAD,
            "a vector index needs fields, one of which has the type \"vector\""
        );
        Ok(index)
    }

    /// Fails for what MongoDB cannot filter by.
    fn check_filter(&self, filter: &[Field<'_>]) -> Result<()> {
        for &(name, value) in filter {
            let is_operator = FILTER_OPERATORS.split(' ').any(|known| known == name);
            ensure!(
                is_operator || self.filter_paths.contains(&name),
                BAD,
                "a filter has only comparisons and logic, on the index's fields of the type \"filter\", and no {name}"
            );
            let inner = value.as_array().unwrap_or(std::slice::from_ref(&value));
            inner
                .iter()
                .filter_map(Value::as_object)
                .try_for_each(|inner| self.check_filter(inner))?;
        }
        Ok(())
    }
}

impl<'v> VectorField<'v> {
    fn parse(path: &'v str, field: Value<'v>) -> Result<VectorField<'v>> {
        let Some(dimensions @ 1..=MAX_DIMENSIONS) = field.get("numDimensions").as_exact_i32()
        else {
            bail!(
                BAD,
                "{path} needs numDimensions, from 1 to {MAX_DIMENSIONS}"
            );
        };
        Ok(VectorField {
            path,
            dimensions: dimensions as usize,
            similarity: Similarity::parse(field.get("similarity").as_str().unwrap_or_default())?,
        })
    }
}

fn count(options: Options<'_>, name: &str) -> Result<Option<u64>> {
    let read = |number: Value<'_>| match number.as_exact_i64() {
        Some(count @ 1..) => Ok(count as u64),
        _ => bail!(BAD, "{name} is a whole number above 0, not {number}"),
    };
    options.number(name)?.map(read).transpose()
}

/// `numCandidates` changes no answer, but a query that MongoDB would refuse for it is refused.
fn check_candidates(options: Options<'_>, limit: u64) -> Result<()> {
    match (options.flag("exact")?, count(options, "numCandidates")?) {
        (true, None) => Ok(()),
        (true, Some(_)) => bail!(BAD, "an exact search takes no numCandidates"),
        (false, None) => bail!(
            Code::MISSING_ARGUMENT,
            "$vectorSearch needs numCandidates, or exact: true"
        ),
        (false, Some(candidates)) if (limit..=MAX_CANDIDATES).contains(&candidates) => Ok(()),
        (false, Some(_)) => bail!(BAD, "numCandidates is from the limit to {MAX_CANDIDATES}"),
    }
}

impl Parser<'_> {
    pub(super) fn vector_search(
        &mut self,
        name: &str,
        specification: Value<'_>,
    ) -> Result<Vec<Stage>> {
        let options = self.options(name, specification, Code::FAILED_TO_PARSE, &OPTIONS)?;
        if options.any("query").or(options.any("model")).is_some() {
            return Err(Error::unsupported(
                "turning text into a vector; give its embedding as queryVector",
            ));
        }
        let path = options.required("path", Options::string)?;
        let vector = options.required_any("queryVector")?;
        let limit = options.required("limit", count)?;
        let index_name = options.string("index")?;
        let filter = options.object("filter")?.unwrap_or_default();
        options.flag("exact")?;
        count(options, "numCandidates")?;
        if self.settings.strict {
            ensure!(
                self.place.is_first,
                NOT_FIRST_STAGE,
                "$vectorSearch must be the first stage"
            );
            options.required("index", Options::string)?;
            check_candidates(options, limit)?;
        }
        let definition = self.search_index(index_name, path);
        let index = definition
            .as_ref()
            .map(|own| VectorIndex::parse(own.get()))
            .transpose()?;
        let field = index
            .iter()
            .flat_map(|index| &index.vectors)
            .find(|field| field.path == path);
        if let (true, Some(index)) = (self.settings.strict, &index) {
            index.check_filter(filter)?;
        }
        let similarity = self
            .settings
            .similarity
            .or(field.map(|field| field.similarity));
        let similarity = similarity.ok_or_else(|| {
            let sought = index_name.map_or(String::new(), |name| format!(" {name:?}"));
            error!(
                NO_INDEX,
                "no vector index{sought} says how to compare {path}; give --similarity cosine, dotProduct or euclidean, \
                 or declare one with createSearchIndex in a script"
            )
        })?;
        let query = VectorQuery::new(vector, similarity, field.map(|field| field.dimensions))?;
        let filter = self.predicate(filter)?;
        let measure = Measure {
            path: self.path(path)?,
            metric: Metric::Similarity(Arc::new(query)),
            span: self.span(path).or(self.span(name)),
        };
        self.place.available.add(Variable::VECTOR_SCORE);
        let sort = self.sorting(SortBy(vec![measure.sort_key()]), name);
        Ok(vec![
            Stage::Match(filter),
            Stage::Measure(measure),
            sort,
            Stage::Limit(limit),
        ])
    }

    /// The definition of the index of that name, or without a name, of the first that has the path.
    fn search_index(&self, name: Option<&str>, path: &str) -> Option<Constant> {
        let metadata = self.place.metadata.as_ref()?.get();
        let is_sought = |index: &&Value<'_>| match name {
            Some(name) => index.get("name") == Value::String(name),
            None => VectorIndex::parse(index.get("latestDefinition"))
                .is_ok_and(|index| index.vectors.iter().any(|field| field.path == path)),
        };
        let index = metadata
            .get("searchIndexes")
            .as_array()?
            .iter()
            .find(is_sought)?;
        Some(Constant::new(index.get("latestDefinition")))
    }
}
