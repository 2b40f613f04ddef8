//! A source that makes only the columns and the rows that a query needs, and results as Arrow.

use std::cmp::Ordering;
use std::sync::Arc;

use aggrow::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use aggrow::{Catalog, Collection, Engine, Pipeline, Scan, Source, SourceBatches, SourceError};

const BATCH_ROWS: usize = 1000;

/// Every `n` from 0 to three billion, with its `square`.
struct Squares;

impl Source for Squares {
    fn scan(&self, scan: &Scan) -> Result<SourceBatches, SourceError> {
        let lower_bounds = scan
            .conditions()
            .iter()
            .filter(|it| it.path == ["n"] && !it.accepts.contains(&Ordering::Less));
        let first = lower_bounds
            .filter_map(|bound| bound.value.as_i32())
            .fold(0, i32::max);
        let needs_square = scan.needs(&["square"]);
        Ok(Box::new(
            (i64::from(first)..3_000_000_000)
                .step_by(BATCH_ROWS)
                .map(move |start| {
                    let column = |value: fn(i64) -> i64| -> ArrayRef {
                        Arc::new(Int64Array::from_iter_values(
                            (start..).take(BATCH_ROWS).map(value),
                        ))
                    };
                    let square = needs_square.then(|| ("square", column(|n| n * n)));
                    Ok(RecordBatch::try_from_iter(
                        [("n", column(|n| n))].into_iter().chain(square),
                    )?)
                }),
        ))
    }
}

fn main() -> Result<(), SourceError> {
    let mut catalog = Catalog::new();
    catalog.set_input(Collection::from_source(Squares));
    let pipeline = Pipeline::from_text("[{$match: {n: {$gte: 2000000000}}}, {$limit: 3}]");
    for batch in Engine::new()
        .prepare(&pipeline, &catalog)?
        .run()?
        .batches()?
    {
        println!("{:?}", batch?.column_by_name("square"));
    }
    Ok(())
}
