//! `$text`. It builds no index: it scores each document as it passes, and stems each distinct word of a batch once.

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use aggrow_column::{Batch, Batches, Builder, Column};
use aggrow_functions::text::{Scorer, Search};
use aggrow_value::{PathSet, Result, Value, Variable};

use crate::runtime::context::TaskContext;
use crate::runtime::transform::{Transform, map_rows};

pub struct TextScore {
    pub search: Arc<Search>,
}

impl TextScore {
    /// A score for each document that matches, and missing for the others.
    fn scores(&self, documents: &Column) -> Result<Column> {
        let mut paths = PathSet::NONE;
        self.search.collect_paths(&mut paths);
        let mut scorer = Scorer::new(&self.search);
        let mut scores = Builder::default();
        documents
            .project(&paths)
            .try_for_each(|document, _| -> Result<()> {
                scores.push(
                    scorer
                        .score(document)?
                        .map_or(Value::Missing, Value::Double),
                );
                Ok(())
            })?;
        Ok(scores.finish())
    }
}

impl Transform for TextScore {
    fn transform(self: Arc<Self>, batch: Batch, context: &TaskContext) -> Batches {
        map_rows(batch, context, move |rows, _| {
            let scores = self.scores(&rows.documents)?;
            Ok(rows.clone().with_metadata(Variable::TEXT_SCORE, scores))
        })
    }
}

impl Display for TextScore {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "TextScore {}", self.search)
    }
}
