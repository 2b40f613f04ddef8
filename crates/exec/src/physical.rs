//! Turns a logical plan into a stream of operators. Nothing runs until the stream is pulled.

use std::sync::Arc;

use aggrow_column::{CutOff, Source};
use aggrow_plan::{Origin, Plan, Scan, Stage};
use aggrow_value::{Collation, Result};

use crate::sort::{self, Ranking};
use crate::stream::{Operator, Stream};
use crate::{InOrder, Metrics, filter, group, limit, project, scan, unwind};

/// Where a plan's collections come from.
pub trait Catalog {
    /// The collection of that name, or the caller's input if the pipeline names none.
    fn source(&self, collection: Option<&str>) -> Result<Arc<dyn Source>>;
}

/// A query that is ready to run. Pull `output` inside the rayon pool that should do the work.
pub struct Execution {
    pub output: InOrder,
    /// One for each operator, in the order of the plan.
    pub metrics: Vec<Arc<Metrics>>,
}

pub fn execute(plan: Plan, catalog: &dyn Catalog, batch_size: usize) -> Result<Execution> {
    let mut builder = StreamBuilder { catalog, batch_size, collation: plan.collation.clone(), metrics: Vec::new() };
    let output = InOrder::new(builder.plan(plan)?);
    Ok(Execution { output, metrics: builder.metrics })
}

struct StreamBuilder<'a> {
    catalog: &'a dyn Catalog,
    batch_size: usize,
    collation: Collation,
    metrics: Vec<Arc<Metrics>>,
}

impl StreamBuilder<'_> {
    fn operator(&mut self, description: &impl ToString) -> Operator {
        let metrics = Arc::new(Metrics::new(description.to_string()));
        self.metrics.push(metrics.clone());
        Operator { collation: self.collation.clone(), batch_size: self.batch_size, metrics }
    }

    fn plan(&mut self, plan: Plan) -> Result<Stream> {
        let operator = self.operator(&plan.origin);
        let mut stages = plan.stages.into_iter().peekable();
        let origin = match plan.origin {
            Origin::Documents(expr, span) => scan::documents(expr, span, operator),
            Origin::Scan(scan) => self.scan(scan, stages.next_if(|stage| matches!(stage, Stage::TopK(_))), operator)?,
        };
        stages.try_fold(origin, |input, stage| self.stage(input, stage))
    }

    /// A scan, together with the top-k that follows it, if one does: they share a cut-off and row ids.
    fn scan(&mut self, mut scan: Scan, next: Option<Stage>, operator: Operator) -> Result<Stream> {
        let source = self.catalog.source(scan.collection.as_deref())?;
        let Some(stage @ Stage::TopK(top)) = &next else { return Ok(scan::scan(source, scan, None, false, operator)) };
        let fetch_from = (top.fetch_late && source.can_fetch()).then(|| source.clone());
        if fetch_from.is_none() {
            scan.paths.extend(&top.sort.keep);
        }
        let ranking = Ranking::new(top.sort.clone(), top.skip, top.k, fetch_from);
        let cut_off: Option<Arc<CutOff>> = self.collation.is_simple().then(|| ranking.cut_off.clone());
        let input = scan::scan(source, scan, cut_off, ranking.fetch_from.is_some(), operator);
        Ok(sort::rank(input, ranking, self.operator(stage)))
    }

    fn stage(&mut self, input: Stream, stage: Stage) -> Result<Stream> {
        let operator = self.operator(&stage);
        Ok(match stage {
            Stage::Match(predicate) => operator.transform(input, move |batch, collation| {
                Ok(batch.filter(&filter::mask(&predicate, batch, collation)?))
            }),
            Stage::Project(projection) => {
                operator.transform(input, move |batch, collation| project::project(&projection, batch, collation))
            }
            Stage::Unwind(stage) => operator.transform(input, move |batch, _| unwind::unwind(&stage, batch)),
            Stage::Group(stage) => group::group(input, stage, operator),
            Stage::Sort(stage) => sort::rank(input, Ranking::new(stage, 0, u64::MAX, None), operator),
            Stage::TopK(top) => sort::rank(input, Ranking::new(top.sort, top.skip, top.k, None), operator),
            Stage::Limit(count) => limit::slice(input, 0, count, operator),
            Stage::Skip(count) => limit::slice(input, count, u64::MAX, operator),
        })
    }
}
