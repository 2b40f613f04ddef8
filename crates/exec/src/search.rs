//! The scores of a text search.

use aggrow_column::{Builder, Column};
use aggrow_functions::text::{Scorer, Search};
use aggrow_value::{PathSet, Result, Value};

/// A score for each document that matches, and missing for the others.
pub fn scores(search: &Search, documents: &Column) -> Result<Column> {
    let mut paths = PathSet::NONE;
    search.collect_paths(&mut paths);
    let (mut scorer, mut scores) = (Scorer::new(search), Builder::default());
    documents.project(&paths).try_for_each(|document, _| {
        scorer
            .score(document)
            .map(|score| scores.push(score.map_or(Value::Missing, Value::Double)))
    })?;
    Ok(scores.finish())
}
