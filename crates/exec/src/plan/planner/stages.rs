//! Walks a logical plan, and gives each stage its operators.

use std::sync::Arc;

use aggrow_column::Source;
use aggrow_plan::{self as logical, Collection, Plan, PredicateExt, Stage, WhenMatched};
use aggrow_value::{Collation, PathSet, Result, Variable};

use super::aggregate::{plan_aggregate, plan_bucket_auto};
use super::join::{few_outer_rows, plan_batched_body, plan_graph_join, plan_join, strategy};
use super::scan::{SharedScan, plan_scan, plan_top_k, shared_scan, with_rescans};
use super::shortcuts::{Shortcut, shortcut};
use super::variables::{Split, fallible_on_variables, order_as_if_folded, split_at_variables};
use super::window::plan_window;
use crate::exchange::Sender;
use crate::expr::{PhysicalExpr, PhysicalPredicate, PhysicalProjection};
use crate::operators::annotate::Annotate;
use crate::operators::documents::Documents;
use crate::operators::filter::Filter;
use crate::operators::join::{JoinStrategy, UnwindPieces};
use crate::operators::limit::Limit;
use crate::operators::measure::Measure;
use crate::operators::project::Project;
use crate::operators::redact::Redact;
use crate::operators::replace::Replace;
use crate::operators::search::TextScore;
use crate::operators::unwind::Unwind;
use crate::operators::write::{Merge, OnMatch, StoredForm};
use crate::plan::physical::{Catalog, Lookup, Node, Operator, Origin, PhysicalPlan, PlannedSource};
use crate::runtime::context::TaskContext;
use crate::runtime::transform::Transform;

#[derive(Clone, Copy)]
pub struct Planner<'a> {
    catalog: &'a dyn Catalog,
    collation: &'a Collation,
    /// The `$lookup` for each of whose outer documents the plan may run again.
    repeated_by: Option<&'a logical::Lookup>,
}

fn transform(transform: impl Transform) -> Operator {
    Operator::Transform(Arc::new(transform))
}

impl<'a> Planner<'a> {
    pub fn new(catalog: &'a dyn Catalog, collation: &'a Collation) -> Planner<'a> {
        Planner {
            catalog,
            collation,
            repeated_by: None,
        }
    }

    /// The plan of a whole query, which runs once. To learn whether there is a shortcut, its source may be read.
    pub fn plan_query(&self, plan: &Plan, context: &TaskContext) -> Result<PhysicalPlan> {
        let logical::Origin::Scan(scan) = &plan.origin else {
            return self.plan(plan);
        };
        let source = self.catalog.source(&scan.collection)?;
        match shortcut(scan, &plan.stages, &source, context)? {
            None => self.scan(scan, &plan.stages, source),
            Some(Shortcut::Plan(plan)) => self.plan(&plan),
            Some(Shortcut::Selection(selection, stages)) => {
                let mut plan = self.scan(scan, &stages, Arc::new(selection))?;
                if let Origin::Scan(scan, _) = &mut plan.origin.kind {
                    scan.is_by_index = true;
                }
                Ok(plan)
            }
        }
    }

    fn scan(
        &self,
        scan: &logical::Scan,
        stages: &[Stage],
        source: Arc<dyn Source>,
    ) -> Result<PhysicalPlan> {
        if let Some(plan) = with_rescans(scan, stages, &*source) {
            return self.plan(&plan);
        }
        if let Some(shared) = shared_scan(scan, stages, &*source) {
            return self.branches(shared, source);
        }
        let planned = plan_scan(scan, stages, &*source, self.collation);
        let mut operators = self.leading_operators(planned.leading_stages, stages)?;
        operators.extend(planned.operators);
        let origin = Origin::Scan(Box::new(planned.scan), PlannedSource::new(source));
        self.chain(origin, operators, planned.later_stages)
    }

    /// The operators of the first of some stages.
    fn leading_operators(&self, leading: &[Stage], stages: &[Stage]) -> Result<Vec<Operator>> {
        let mut operators = Vec::new();
        for (index, stage) in leading.iter().enumerate() {
            self.add_operators(stage, &stages[index + 1..], &mut operators)?;
        }
        Ok(operators)
    }

    /// One scan with the paths of all branches, each of which applies its own filter.
    fn branches(&self, shared: SharedScan<'_>, source: Arc<dyn Source>) -> Result<PhysicalPlan> {
        let (first, _) = shared.branches[0];
        let mut whole = logical::Scan {
            paths: PathSet::NONE,
            filter: None,
            ..first.clone()
        };
        let mut plans = Vec::new();
        for (scan, stages) in shared.branches {
            let planned = plan_scan(scan, stages, &*source, self.collation);
            whole.paths.extend(&planned.scan.paths);
            whole.has_row_ids |= planned.scan.has_row_ids;
            let mut operators = Vec::new();
            if let Some(filter) = planned.scan.filter {
                whole.paths.extend(&filter.paths);
                operators.push(transform(Filter {
                    predicate: Arc::unwrap_or_clone(filter.predicate),
                }));
            }
            operators.extend(self.leading_operators(planned.leading_stages, stages)?);
            operators.extend(planned.operators);
            plans.push(Arc::new(self.chain(
                Origin::Input,
                operators,
                planned.later_stages,
            )?));
        }
        let scan = plan_scan(&whole, &[], &*source, self.collation).scan;
        let origin = Origin::Scan(Box::new(scan), PlannedSource::new(source));
        self.chain(origin, vec![Operator::Branches(plans)], shared.later_stages)
    }

    pub fn plan(&self, plan: &Plan) -> Result<PhysicalPlan> {
        match &plan.origin {
            logical::Origin::Input => self.chain(Origin::Input, Vec::new(), &plan.stages),
            logical::Origin::Documents(array, span) => {
                let documents = Documents {
                    array: self.compile(array),
                    span: *span,
                };
                self.chain(
                    Origin::Documents(Arc::new(documents)),
                    Vec::new(),
                    &plan.stages,
                )
            }
            logical::Origin::Scan(scan) => {
                self.scan(scan, &plan.stages, self.catalog.source(&scan.collection)?)
            }
        }
    }

    /// A plan whose first stage is a `$group` that other processes began. In a reducer, the groups carry the keys of their
    /// order, since those of the other reducers lie between them.
    pub fn plan_merging(&self, plan: &Plan, reducer: Option<Sender>) -> Result<PhysicalPlan> {
        let [Stage::Group(group), later_stages @ ..] = &plan.stages[..] else {
            unreachable!("partial aggregates are for a $group")
        };
        let mut aggregate = plan_aggregate(group, self.collation);
        aggregate.emits_order = reducer.is_some();
        let aggregate = Arc::new(aggregate);
        self.chain(
            Origin::MergeAggregates { aggregate, reducer },
            Vec::new(),
            later_stages,
        )
    }

    fn chain(
        &self,
        origin: Origin,
        mut operators: Vec<Operator>,
        stages: &[Stage],
    ) -> Result<PhysicalPlan> {
        for (index, stage) in stages.iter().enumerate() {
            self.add_operators(stage, &stages[index + 1..], &mut operators)?;
        }
        Ok(PhysicalPlan {
            origin: Node::new(origin),
            operators: operators.into_iter().map(Node::new).collect(),
        })
    }

    fn inner(&self, plan: &Plan) -> Result<Arc<PhysicalPlan>> {
        let (Some(lookup), logical::Origin::Scan(_)) = (self.repeated_by, &plan.origin) else {
            return self.plan(plan).map(Arc::new);
        };
        let Split { fixed, varying } = split_at_variables(plan, lookup);
        let origin = Origin::Shared(self.once().inner(&fixed)?);
        self.chain(origin, Vec::new(), &varying).map(Arc::new)
    }

    /// The planner for a plan that runs only once.
    fn once(&self) -> Planner<'a> {
        Planner::new(self.catalog, self.collation)
    }

    fn compile(&self, expr: &logical::Expr) -> PhysicalExpr {
        PhysicalExpr::compile(expr, self.collation)
    }

    fn add_operators(
        &self,
        stage: &Stage,
        later: &[Stage],
        operators: &mut Vec<Operator>,
    ) -> Result<()> {
        let collation = self.collation;
        let last = match stage {
            Stage::Match(predicate) => transform(Filter {
                predicate: PhysicalPredicate::compile(predicate, collation),
            }),
            Stage::Project(projection) => transform(Project {
                projection: PhysicalProjection::compile(projection, collation),
            }),
            Stage::Replace(document, span) => transform(Replace {
                document: self.compile(document),
                span: *span,
            }),
            Stage::Redact(redact) => transform(Redact {
                current: redact.current,
                verdict: self.compile(&redact.verdict),
                span: redact.span,
            }),
            Stage::Annotate(variable, value) => transform(Annotate {
                variable: *variable,
                value: self.compile(value),
            }),
            Stage::Search(search) => transform(TextScore {
                search: search.clone(),
            }),
            Stage::Measure(measure) => Operator::Measure(Measure {
                logical: Arc::new(measure.clone()),
                arguments: stage
                    .expressions()
                    .first()
                    .map(|arguments| Arc::new(self.compile(arguments))),
                k: match later {
                    [Stage::TopK(top_k), ..] if top_k.sort.by.0 == [measure.sort_key()] => {
                        Some(top_k.k)
                    }
                    _ => None,
                },
                threshold: None,
            }),
            Stage::Unwind(unwind) => {
                let index = unwind.index.clone();
                let unwind = Arc::new(Unwind {
                    path: unwind.path.clone(),
                    preserve: unwind.preserve,
                    index: index.clone(),
                });
                match operators.last() {
                    Some(Operator::Lookup(lookup)) if lookup.join.is_unwound => {
                        transform(UnwindPieces { unwind, index })
                    }
                    _ => Operator::Transform(unwind),
                }
            }
            Stage::Limit(limit) => Operator::Limit(Limit {
                skip: 0,
                limit: *limit,
            }),
            Stage::Skip(skip) => Operator::Limit(Limit {
                skip: *skip,
                limit: u64::MAX,
            }),
            Stage::Sort(sort) => Operator::Sort(Arc::new(sort.clone())),
            Stage::TopK(top_k) => Operator::TopK(Arc::new(plan_top_k(top_k))),
            Stage::Group(group) => {
                Operator::HashAggregate(Arc::new(plan_aggregate(group, collation)))
            }
            Stage::BucketAuto(buckets) => {
                operators.push(transform(Annotate {
                    variable: Variable::KEY,
                    value: self.compile(&buckets.key),
                }));
                Operator::BucketAuto(Arc::new(plan_bucket_auto(buckets, collation)))
            }
            Stage::Window(window) => Operator::Window(Arc::new(plan_window(window, collation))),
            Stage::Densify(densify) => Operator::Densify(Box::new(densify.clone())),
            Stage::Lookup(lookup) => Operator::Lookup(Arc::new(self.lookup(lookup, later)?)),
            Stage::GraphLookup(graph) => self.graph_lookup(graph)?,
            Stage::Union(other) => Operator::Union(self.inner(other)?),
            Stage::Facet(branches) => {
                let branches = branches
                    .iter()
                    .map(|(name, plan)| Ok((name.clone(), self.inner(plan)?)));
                Operator::Facet(branches.collect::<Result<_>>()?)
            }
            Stage::Store(store) => {
                if let Some(merge) = &store.merge {
                    operators.push(self.merge(store, merge)?);
                }
                operators.push(transform(StoredForm { span: store.span }));
                Operator::UniqueIds {
                    destination: store.destination.clone(),
                    span: store.span,
                }
            }
        };
        operators.push(last);
        Ok(())
    }

    fn lookup(&self, lookup: &logical::Lookup, later: &[Stage]) -> Result<Lookup> {
        let mut lookup = lookup.clone();
        let checked = fallible_on_variables(&mut lookup);
        order_as_if_folded(&mut lookup);
        let batched_body = plan_batched_body(&lookup, self.collation);
        let is_batched = batched_body.is_some();
        let repeated = Planner {
            repeated_by: Some(&lookup),
            ..*self
        };
        let foreign = match strategy(&lookup) {
            JoinStrategy::Correlated => repeated.inner(&lookup.foreign)?,
            JoinStrategy::Hash | JoinStrategy::NestedLoop => self.once().inner(&lookup.foreign)?,
        };
        Ok(Lookup {
            join: Arc::new(plan_join(
                &lookup,
                later,
                is_batched,
                checked,
                self.collation,
            )),
            few_outer_rows: few_outer_rows(&lookup, &foreign, later),
            foreign,
            body: repeated.inner(&lookup.body)?,
            batched_body: batched_body.unwrap_or_default(),
        })
    }

    fn graph_lookup(&self, graph: &logical::GraphLookup) -> Result<Operator> {
        let operator = |foreign, restriction, is_correlated| Operator::GraphLookup {
            join: Arc::new(plan_graph_join(graph, restriction, self.collation)),
            foreign,
            is_correlated,
        };
        let varies_in =
            |lookup: &&logical::Lookup| graph.foreign.contains(&|expr| lookup.varies(expr));
        let Some(lookup) = self.repeated_by.filter(varies_in) else {
            return Ok(operator(self.once().inner(&graph.foreign)?, None, false));
        };
        let Split { fixed, varying } = split_at_variables(&graph.foreign, lookup);
        Ok(match (&fixed.origin, &varying[..]) {
            (logical::Origin::Scan(_), [Stage::Match(restriction)])
                if !restriction.can_fail() && !restriction.is_volatile() =>
            {
                operator(self.once().inner(&fixed)?, Some(restriction), false)
            }
            _ => operator(self.inner(&graph.foreign)?, None, true),
        })
    }

    fn merge(&self, store: &logical::Store, merge: &logical::Merge) -> Result<Operator> {
        let mut update = Plan::new(logical::Origin::Input);
        let on_match = match &merge.when_matched {
            WhenMatched::Replace => OnMatch::Replace,
            WhenMatched::KeepExisting => OnMatch::KeepExisting,
            WhenMatched::Merge => OnMatch::MergeFields,
            WhenMatched::Fail => OnMatch::Fail,
            WhenMatched::Update(stages) => {
                update.stages.clone_from(stages);
                OnMatch::Update
            }
        };
        let variables = merge
            .variables
            .iter()
            .map(|(variable, value)| (*variable, self.compile(value)));
        Ok(Operator::Merge {
            merge: Arc::new(Merge {
                destination: store.destination.clone(),
                on: merge.on.clone(),
                on_match,
                when_not_matched: merge.when_not_matched,
                variables: variables.collect(),
                span: store.span,
            }),
            existing: self.inner(&Plan::scan(Collection::Stored(store.destination.clone())))?,
            update: self.inner(&update)?,
        })
    }
}
