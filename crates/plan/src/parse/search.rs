//! `$match` with its `$text`. A search is written inside a query but scores every document, so it is taken out
//! and becomes a stage of its own.

use std::sync::Arc;

use aggrow_functions::geo::NO_PLAN;
use aggrow_functions::query::Query;
use aggrow_functions::text::{Language, Search, TextIndex};
use aggrow_value::{Code, Field, Result, Value, Variable, bail, codes, ensure, error};

use super::Parser;
use super::metadata::META_UNAVAILABLE;
use crate::{Predicate, Stage};

codes! {
    NO_SEARCH_STRING = 4, NO_TEXT_INDEX = 27, MATCH_NOT_OBJECT = 15959, TEXT_NOT_FIRST = 17313,
}

const TEXT_OPTIONS: [&str; 4] = [
    "$search",
    "$language",
    "$caseSensitive",
    "$diacriticSensitive",
];

/// Collects the operand of each `$text` in a query, with whether a `$nor` is around it.
fn find_searches<'v>(query: &[Field<'v>], is_negated: bool, found: &mut Vec<(Field<'v>, bool)>) {
    for &(name, value) in query {
        match (name, value) {
            ("$text", _) => found.push(((name, value), is_negated)),
            ("$and" | "$or" | "$nor", Value::Array(queries)) => {
                for inner in queries.iter().filter_map(Value::as_object) {
                    find_searches(inner, is_negated || name == "$nor", found);
                }
            }
            _ => {}
        }
    }
}

impl Parser<'_> {
    /// A search becomes a stage that scores the documents, and in the query, the condition that there is a score.
    pub(super) fn matching(&mut self, query: Value<'_>) -> Result<Vec<Stage>> {
        let Value::Object(fields) = query else {
            bail!(
                MATCH_NOT_OBJECT,
                "$match takes an object, not {}",
                query.type_name()
            );
        };
        let mut searches = Vec::new();
        find_searches(fields, false, &mut searches);
        let Some(&((name, operand), is_negated)) = searches.first() else {
            return self.filter_and_near(fields);
        };
        self.at(name, |parser| {
            ensure!(
                searches.len() == 1,
                Code::BAD_VALUE,
                "a query has at most one $text"
            );
            ensure!(
                !is_negated,
                Code::BAD_VALUE,
                "$text cannot stand inside $nor"
            );
            parser.allows_text = true;
            let predicate = parser.predicate(fields);
            parser.allows_text = false;
            let predicate = predicate?;
            let search = parser.search(operand)?;
            let is_planned = !parser.settings.strict || parser.has_indexed_alternatives(&predicate);
            ensure!(
                is_planned,
                NO_PLAN,
                "beside $text, the other branches of an $or need indexes"
            );
            Ok(vec![
                Stage::Search(Arc::new(search)),
                Stage::Match(predicate),
            ])
        })
    }

    fn search(&self, operand: Value<'_>) -> Result<Search> {
        let Value::Object(fields) = operand else {
            bail!(Code::BAD_VALUE, "$text takes an object, not {operand}")
        };
        let [text, language, case, diacritics] = TEXT_OPTIONS.map(|name| operand.get(name));
        ensure!(
            !text.is_missing(),
            NO_SEARCH_STRING,
            "$text needs a string as $search"
        );
        let Value::String(text) = text else {
            bail!(Code::TYPE_MISMATCH, "$search is a string, not {text}")
        };
        let language = match language {
            Value::Missing | Value::String("") => None,
            Value::String(name) => Some(Language::parse(name, Code::BAD_VALUE)?),
            other => bail!(Code::TYPE_MISMATCH, "$language is a string, not {other}"),
        };
        for flag in [case, diacritics] {
            let is_valid = matches!(flag, Value::Missing | Value::Bool(_));
            ensure!(
                is_valid,
                Code::TYPE_MISMATCH,
                "a sensitivity of $text is true or false, not {flag}"
            );
        }
        if let Some((name, _)) = fields.iter().find(|(name, _)| !TEXT_OPTIONS.contains(name)) {
            bail!(Code::BAD_VALUE, "$text has no option {name:?}");
        }
        let code = if self.is_inside("$facet") && !self.place.is_first {
            META_UNAVAILABLE
        } else {
            TEXT_NOT_FIRST
        };
        ensure!(
            self.place.is_first,
            code,
            "$text can only stand in a $match that reads a collection directly"
        );
        Ok(Search::new(
            self.text_index()?,
            text,
            language,
            [case, diacritics].map(|flag| flag.is_truthy()),
        ))
    }

    pub(super) fn indexes(&self) -> &[Value<'_>] {
        self.place
            .metadata
            .as_ref()
            .and_then(|metadata| metadata.get().get("indexes").as_array())
            .unwrap_or_default()
    }

    fn text_index(&self) -> Result<TextIndex> {
        if let (given @ [_, ..], true) = (self.settings.text_index, self.place.is_start) {
            return Ok(TextIndex::new(
                given
                    .iter()
                    .map(|(path, weight)| (path.as_str(), f64::from(*weight))),
            ));
        }
        let found = self
            .indexes()
            .iter()
            .find_map(|&index| TextIndex::parse(index).transpose());
        found.ok_or_else(|| {
            error!(
                NO_TEXT_INDEX,
                "$text needs a text index; name its fields with --text-index"
            )
        })?
    }

    /// Whether MongoDB could answer each `$or` that holds the search from indexes alone, as it must.
    fn has_indexed_alternatives(&self, query: &Predicate) -> bool {
        let starts_with = |index: &Value<'_>, path: &str| matches!(index.get("key"), Value::Object([(first, _), ..]) if *first == path);
        match query {
            Query::Expr(expr) => expr.uses(Variable::TEXT_SCORE),
            Query::And(queries) => queries
                .iter()
                .any(|query| self.has_indexed_alternatives(query)),
            Query::Or(queries) => queries
                .iter()
                .all(|query| self.has_indexed_alternatives(query)),
            Query::Not(query) => self.has_indexed_alternatives(query),
            Query::Field(path, _) => {
                let path = path.to_string();
                path == "_id" || self.indexes().iter().any(|index| starts_with(index, &path))
            }
        }
    }
}
