//! The choices for a `$lookup`: its strategy, and whether its body runs for many outer documents at once.

use std::ops::Range;
use std::sync::Arc;

use aggrow_column::Threshold;
use aggrow_functions::{SortBy, SortKey};
use aggrow_plan::{Expr, GraphLookup, Group, GroupKey, JoinKey, Lookup, Predicate, Stage};
use aggrow_value::{Collation, Path, PathSet, Variable};

use super::aggregate::plan_aggregate;
use crate::expr::{Compiler, PhysicalExpr, PhysicalPredicate};
use crate::operators::filter::Filter;
use crate::operators::join::{
    GraphJoin, Join, JoinCondition, JoinStrategy, OwnerGroup, OwnerSlice,
};
use crate::plan::physical::{BatchedForm, Origin, PhysicalPlan};

/// A foreign side that has this many bytes for each outer row probably has rows that none of them matches.
const FOREIGN_BYTES_PER_OUTER_ROW: Threshold = Threshold::new(256, 16);

/// What a foreign side of unknown size counts as.
const USUAL_FOREIGN_BYTES: u64 = 8 << 20;

/// For fewer, the foreign side is so small that indexing all of it costs next to nothing.
const MIN_FEW_ROWS: Threshold = Threshold::new(1 << 10, 1);

pub fn strategy(lookup: &Lookup) -> JoinStrategy {
    // With a constant that fails, the foreign side is never needed.
    if lookup.failure.is_some() || lookup.foreign.contains(&|expr| lookup.varies(expr)) {
        JoinStrategy::Correlated
    } else if let JoinKey::All = lookup.key {
        JoinStrategy::NestedLoop
    } else {
        JoinStrategy::Hash
    }
}

pub fn plan_join(
    lookup: &Lookup,
    later: &[Stage],
    is_batched: bool,
    checked_expressions: Vec<Expr>,
    collation: &Collation,
) -> Join {
    let values = lookup.variables.iter().map(|(_, value)| value);
    let mut outer_paths = PathSet::NONE;
    values
        .clone()
        .for_each(|value| value.collect_paths(&mut outer_paths));
    lookup.key.collect_outer_paths(&mut outer_paths);
    let mut foreign_paths = PathSet::NONE;
    lookup.key.collect_foreign_paths(&mut foreign_paths);
    let mut compiler = Compiler::new(values, collation);
    let variables = lookup
        .variables
        .iter()
        .map(|(variable, value)| (*variable, compiler.compile(value)));
    let pipeline_contains = |is_sought: &dyn Fn(&Expr) -> bool| {
        lookup.foreign.contains(is_sought) || lookup.body.contains(is_sought)
    };
    let is_read = |variable: &Variable| pipeline_contains(&|expr| is_read_of(expr, *variable));
    let is_volatile = |expr: &Expr| matches!(expr, Expr::Call(call) if call.function.is_volatile);
    let mut stages = lookup.body.stages.iter();
    let unwind = match later {
        [Stage::Unwind(unwind), ..] if unwind.path == lookup.output => Some(unwind),
        _ => None,
    };
    let match_limit = match lookup.body.stages.first() {
        Some(&Stage::Limit(limit)) => u32::try_from(limit).ok(),
        _ => None,
    };
    Join {
        is_deterministic: !pipeline_contains(&is_volatile),
        has_inner_join: stages.any(|stage| !stage.plans().is_empty()),
        is_unwound: unwind.is_some(),
        is_inner: unwind.is_some_and(|unwind| !unwind.preserve && unwind.index.is_none()),
        match_limit,
        gives_matches: is_batched && lookup.body.stages.len() == usize::from(match_limit.is_some()),
        kept_paths: lookup.keep.clone(),
        read_variables: lookup.visible.iter().copied().filter(is_read).collect(),
        strategy: strategy(lookup),
        condition: condition(&lookup.key, collation),
        is_batched,
        variables: variables.collect(),
        outer_paths,
        foreign_paths,
        output: lookup.output.clone(),
        checked_expressions,
        failure: lookup.failure.clone(),
        span: lookup.span,
    }
}

/// Up to how many outer rows count as few beside the foreign ones, so that their keys should go into the foreign scan.
pub fn few_outer_rows(lookup: &Lookup, foreign: &PhysicalPlan, later: &[Stage]) -> Option<usize> {
    let Origin::Scan(_, source) = &foreign.origin.kind else {
        return None;
    };
    // The outer rows are read ahead and evaluated twice. A limit may never need most of them.
    let blocking = later
        .iter()
        .find(|stage| !stage.is_row_wise() && !matches!(stage, Stage::Skip(_)));
    let is_volatile = lookup
        .variables
        .iter()
        .any(|(_, value)| value.is_volatile());
    let applies = strategy(lookup) == JoinStrategy::Hash
        && foreign.operators.is_empty()
        && !is_volatile
        && !matches!(blocking, Some(Stage::Limit(_)));
    let bytes = source.bytes().unwrap_or(USUAL_FOREIGN_BYTES);
    let rows =
        usize::try_from(bytes / FOREIGN_BYTES_PER_OUTER_ROW.get() as u64).unwrap_or(usize::MAX);
    (applies && rows >= MIN_FEW_ROWS.get()).then_some(rows)
}

fn is_read_of(expr: &Expr, variable: Variable) -> bool {
    matches!(expr, Expr::Path(read, _) if *read == variable)
}

fn condition(key: &JoinKey, collation: &Collation) -> JoinCondition {
    let compile = |expr: &Expr| PhysicalExpr::compile(expr, collation);
    match key {
        JoinKey::All => JoinCondition::All,
        JoinKey::Fields { local, foreign } => JoinCondition::Fields {
            local: local.clone(),
            foreign: foreign.clone(),
        },
        JoinKey::Equal(pairs) => JoinCondition::Equal {
            outer: pairs.iter().map(|(outer, _)| compile(outer)).collect(),
            foreign: pairs.iter().map(|(_, foreign)| compile(foreign)).collect(),
        },
        JoinKey::InOuter(outer, foreign) => JoinCondition::InOuter {
            outer: compile(outer),
            foreign: compile(foreign),
        },
        JoinKey::InForeign(outer, foreign) => JoinCondition::InForeign {
            outer: compile(outer),
            foreign: compile(foreign),
        },
    }
}

/// A form for each stage of the body; or `None` if the body must run for one outer document at a time.
pub fn plan_batched_body(lookup: &Lookup, collation: &Collation) -> Option<Vec<BatchedForm>> {
    if strategy(lookup) == JoinStrategy::Correlated {
        return None;
    }
    let form = |(index, stage): (usize, &Stage)| {
        Some(match stage {
            Stage::Match(predicate) if index == 0 => {
                let predicate = PhysicalPredicate::compile(predicate, collation);
                BatchedForm::PairFilter(Arc::new(Filter { predicate }))
            }
            Stage::Sort(sort) => slice(Some(&sort.by), 0..u64::MAX),
            Stage::TopK(top_k) => slice(Some(&top_k.sort.by), top_k.skip..top_k.k),
            Stage::Limit(limit) => slice(None, 0..*limit),
            Stage::Skip(skip) => slice(None, *skip..u64::MAX),
            Stage::Group(group) => {
                let mut unread = lookup.visible.clone();
                unread.retain(|&variable| !stage.contains(&|expr| is_read_of(expr, variable)));
                BatchedForm::Group(Arc::new(group_by_owner(group, unread, collation)?))
            }
            Stage::GraphLookup(graph) if graph.foreign.contains(&|expr| lookup.varies(expr)) => {
                return None;
            }
            _ if stage.is_row_wise() => BatchedForm::Unchanged,
            _ => return None,
        })
    };
    lookup.body.stages.iter().enumerate().map(form).collect()
}

fn with_owner_first(by: &SortBy) -> SortBy {
    let mut by = by.clone();
    by.0.insert(0, SortKey::metadata(Variable::OWNER, false));
    by
}

fn slice(by: Option<&SortBy>, places: Range<u64>) -> BatchedForm {
    let by = by.map(with_owner_first);
    BatchedForm::Slice(Arc::new(OwnerSlice { by, places }))
}

/// `None` if an `n` is computed. It would see neither the variables nor the key that the pipeline gave it.
fn group_by_owner(
    group: &Group,
    unread_variables: Vec<Variable>,
    collation: &Collation,
) -> Option<OwnerGroup> {
    let mut sizes = group
        .accumulations
        .iter()
        .flat_map(|accumulation| &accumulation.n);
    if sizes.any(|n| n.as_constant().is_none()) {
        return None;
    }
    let variable = |variable| Expr::Path(variable, Path::default());
    let mut parts = vec![variable(Variable::OWNER)];
    let mut only_key = None;
    if let [only] = &group.key.parts[..] {
        only_key = Some(PhysicalExpr::compile(only, collation));
        parts.push(variable(Variable::KEY));
    } else {
        parts.extend_from_slice(&group.key.parts);
    }
    let names = Some(
        (0..parts.len())
            .map(|index| index.to_string().into())
            .collect(),
    );
    let mut by_owner = Group {
        key: GroupKey { parts, names },
        ..group.clone()
    };
    if let Some(sort) = &mut by_owner.order {
        sort.by = with_owner_first(&sort.by);
    }
    Some(OwnerGroup {
        only_key,
        aggregate: Arc::new(plan_aggregate(&by_owner, collation)),
        key_names: group.key.names.clone(),
        unread_variables,
    })
}

pub fn plan_graph_join(
    graph: &GraphLookup,
    restriction: Option<&Predicate>,
    collation: &Collation,
) -> GraphJoin {
    GraphJoin {
        start: PhysicalExpr::compile(&graph.start, collation),
        from: graph.from.clone(),
        to: graph.to.clone(),
        max_depth: graph.max_depth,
        restriction: restriction.map(|predicate| PhysicalPredicate::compile(predicate, collation)),
        depth: graph.depth.clone(),
        output: graph.output.clone(),
        span: graph.span,
    }
}
