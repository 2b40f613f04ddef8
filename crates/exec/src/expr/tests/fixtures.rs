//! Logical forms and batches from text. Nothing is optimized, so an invalid constant reaches the compiler.

use aggrow_column::{Batch, Column};
use aggrow_plan::parse::{Catalog, Command, Settings, parse};
use aggrow_plan::{Collection, Expr, Predicate, Projection, Stage};
use aggrow_value::{Arena, Collation, Constant, Result, text};

use crate::expr::constant_evaluator;
use crate::runtime::context::TaskContext;
use crate::runtime::resources::{Allowance, Resources};

struct NoMetadata;

impl Catalog for NoMetadata {
    fn metadata(&self, _: &Collection) -> Result<Option<Constant>> {
        Ok(None)
    }
}

fn stage(written: &str) -> Stage {
    let arena = Arena::new();
    let source = format!("[{written}]");
    let resources = Resources::new(Allowance::default());
    let settings = Settings {
        javascript_refusal: None,
        strict: false,
        evaluate: &constant_evaluator(&resources),
        catalog: &NoMetadata,
        text_index: &[],
        similarity: None,
    };
    let parsed = Command::from_text(&source, &arena, &aggrow_value::clock::from_local)
        .and_then(|command| parse(&command, settings));
    let (mut plan, _) = parsed.unwrap_or_else(|error| panic!("{error} in {source}"));
    plan.stages.remove(0)
}

/// The `$set` of those fields.
pub fn projection(fields: &str) -> Projection {
    match stage(&format!("{{$set: {{{fields}}}}}")) {
        Stage::Project(projection) => projection,
        other => panic!("{other} is no projection"),
    }
}

pub fn expressions(written: &[impl AsRef<str>]) -> Vec<Expr> {
    let fields: Vec<_> = written
        .iter()
        .enumerate()
        .map(|(index, expr)| format!("f{index}: {}", expr.as_ref()))
        .collect();
    projection(&fields.join(", ")).expressions
}

pub fn predicate(query: &str) -> Predicate {
    match stage(&format!("{{$match: {query}}}")) {
        Stage::Match(predicate) => predicate,
        other => panic!("{other} is no match"),
    }
}

pub fn batch(documents: &str) -> Batch {
    let arena = Arena::new();
    let documents = text::parse(documents, &arena).unwrap().as_array().unwrap();
    Batch::new(documents.iter().copied().collect())
}

pub fn context(collation: &Collation) -> TaskContext {
    TaskContext::new(
        collation.clone(),
        1024,
        &Resources::new(Allowance::default()),
    )
}

/// The simple collation, and one under which "a" is "A" and "01" is "1".
pub fn collations() -> [Collation; 2] {
    let arena = Arena::new();
    let loose = text::parse("{locale: 'en', strength: 1, numericOrdering: true}", &arena).unwrap();
    [Collation::default(), Collation::parse(loose).unwrap()]
}

/// Each row as text that shows its type too.
pub fn shown(column: &Column) -> Vec<String> {
    let mut rows = Vec::new();
    column.for_each(|value| rows.push(format!("{value:?}")));
    rows
}
