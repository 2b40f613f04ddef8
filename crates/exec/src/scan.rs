//! The origins of a stream: a source with what was pushed into it, or `$documents`.

use std::cmp::Ordering;
use std::sync::Arc;

use aggrow_column::{Batch, Bound, Column, DynamicFilter, RowFilter, ScanRequest, Source};
use aggrow_functions::query::{Query, Test};
use aggrow_plan::{Expr, Predicate, PredicateExt, Scan, Stage};
use aggrow_value::{Span, Value, bail, codes, ensure};

use crate::constant_evaluator;
use crate::runtime::stream::{Stream, TaskContext, deferred};

codes! { DOCUMENTS_NOT_OBJECTS = 40228, DOCUMENTS_NOT_ARRAY = 5858203 }

pub fn scan(
    source: Arc<dyn Source>,
    scan: Scan,
    dynamic_filter: Option<Arc<DynamicFilter>>,
    row_ids: bool,
    needs_order: bool,
    context: TaskContext,
) -> Stream {
    let filter = scan
        .filter
        .map(|predicate| row_filter(predicate, context.clone()));
    let resources = context.resources.clone();
    let request = ScanRequest {
        check: Arc::new(move || resources.check()),
        paths: scan.paths,
        needs_order,
        filter,
        dynamic_filter,
        row_ids,
        batch_size: context.batch_size,
    };
    deferred(move || Ok(context.measured(source.scan(Arc::new(request)))))
}

/// Whether the order of a scan's fields can show in what those stages make. A `$group` reads them only by name.
pub fn shows_order(stages: &[Stage]) -> bool {
    let passes_on = |stage: &&Stage| matches!(stage, Stage::Match(_) | Stage::Unwind(_));
    !matches!(
        stages.iter().find(|stage| !passes_on(stage)),
        Some(Stage::Group(_))
    )
}

fn row_filter(predicate: Predicate, context: TaskContext) -> RowFilter {
    let bounds = predicate
        .conjuncts()
        .iter()
        .filter_map(|conjunct| match conjunct {
            Query::Field(path, Test::Compare(comparison, operand))
                if context.collation.is_simple() =>
            {
                let orders = [Ordering::Less, Ordering::Equal, Ordering::Greater];
                let accepts = orders
                    .into_iter()
                    .filter(|&order| comparison.accepts(order))
                    .collect();
                Some(Bound {
                    path: path.clone(),
                    operand: operand.clone(),
                    accepts,
                })
            }
            _ => None,
        });
    RowFilter {
        paths: predicate.paths(),
        bounds: bounds.collect(),
        keeps: Box::new(move |documents| {
            crate::expr::predicate::mask(&predicate, &Batch::new(documents.clone()), &context)
        }),
    }
}

pub fn documents(expr: Expr, span: Option<Span>, context: TaskContext) -> Stream {
    let make = move || {
        let constant = constant_evaluator(&context.resources)(&expr, &context.collation)?;
        let Value::Array(items) = constant.get() else {
            bail!(
                DOCUMENTS_NOT_ARRAY,
                "$documents takes an array, not {}",
                constant.get().type_name()
            );
        };
        for item in items {
            ensure!(
                item.as_object().is_some(),
                DOCUMENTS_NOT_OBJECTS,
                "$documents takes objects, not {item}"
            );
        }
        let documents: Column = items.iter().copied().collect();
        Ok(context.emit(documents.len(), move |rows| {
            Batch::new(documents.slice(rows))
        }))
    };
    deferred(move || make().map_err(|error| error.at(span)))
}
