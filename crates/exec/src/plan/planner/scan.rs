//! The choices for a scan, and for a top-k that comes right after it: a dynamic filter, late fetching, and sharing.

use std::cmp::Ordering;
use std::sync::Arc;

use aggrow_column::{Bound, Detail, Membership, Source};
use aggrow_functions::accumulators::{Method, PickOrder};
use aggrow_functions::query::{Query, Test};
use aggrow_plan::optimize::demand;
use aggrow_plan::{self as logical, Expr, Plan, Predicate, Stage};
use aggrow_value::{Collation, PathSet, Variable};

use crate::expr::PhysicalPredicate;
use crate::operators::scan::{Scan, ScanFilter};
use crate::operators::top_k::TopK;
use crate::plan::physical::Operator;

/// A fetched document costs a read of its own in a row format, and a page of each column in Parquet. Past this
/// many, carrying the paths through the scan is cheaper.
const MAX_FETCHED: u64 = 1000;

pub struct PlannedScan<'a> {
    pub scan: Scan,
    /// The stages between the scan and its top-k.
    pub leading_stages: &'a [Stage],
    /// Those of a top-k that was planned together with the scan.
    pub operators: Vec<Operator>,
    pub later_stages: &'a [Stage],
}

pub fn plan_scan<'a>(
    logical: &logical::Scan,
    stages: &'a [Stage],
    source: &dyn Source,
    collation: &Collation,
) -> PlannedScan<'a> {
    let mut scan = Scan {
        collection: logical.collection.clone(),
        paths: logical.paths.clone(),
        filter: logical
            .filter
            .as_ref()
            .map(|predicate| plan_filter(predicate, collation)),
        needs_field_order: shows_field_order(&logical.paths, stages),
        detail: detail(logical, stages),
        has_row_ids: logical.has_row_ids,
        dynamic_filter_key: None,
        is_by_index: false,
    };
    let (leading_stages, rest) = stages.split_at(
        stages
            .iter()
            .take_while(|stage| only_selects(stage))
            .count(),
    );
    let [Stage::TopK(logical), later_stages @ ..] = rest else {
        return PlannedScan {
            scan,
            leading_stages: &[],
            operators: Vec::new(),
            later_stages: stages,
        };
    };
    let first_key = &logical.sort.by.0[0];
    // Statistics are in the order of the simple collation, and a top-k for each key has no one threshold.
    if collation.is_simple()
        && first_key.is_field()
        && !logical.is_per_key
        && leading_stages.is_empty()
    {
        scan.dynamic_filter_key = Some(first_key.path.clone());
    }
    let mut top_k = plan_top_k(logical);
    let mut fetch = None;
    let mut key_paths = PathSet::NONE;
    logical.sort.by.collect_paths(&mut key_paths);
    for stage in leading_stages.iter().rev() {
        key_paths = demand::of_stage(stage, key_paths);
    }
    scan.paths.extend(&logical.sort.keep);
    if is_worth_fetching_late(logical, &key_paths) && source.can_fetch() {
        scan.paths = key_paths;
        scan.has_row_ids = true;
        top_k.sort.keep = PathSet::NONE;
        top_k.carries_keys = false;
        fetch = Some(Operator::Fetch(logical.sort.keep.clone()));
    }
    PlannedScan {
        scan,
        leading_stages,
        operators: [Operator::TopK(Arc::new(top_k))]
            .into_iter()
            .chain(fetch)
            .collect(),
        later_stages,
    }
}

/// Whether it only scores documents and drops some. What it reads is then all that a top-k after it needs.
fn only_selects(stage: &Stage) -> bool {
    matches!(
        stage,
        Stage::Match(_) | Stage::Search(_) | Stage::Measure(_) | Stage::Annotate(..)
    )
}

/// Plans of one collection whose documents follow one another, and the stages after them.
pub struct SharedScan<'a> {
    pub branches: Vec<(&'a logical::Scan, &'a [Stage])>,
    pub later_stages: &'a [Stage],
}

/// The pipelines of a fusion, or any like them, if one scan should serve them all. Each must be a top-k, so that the input
/// need not be held. A `$group` must follow, so that no branch runs that a limit would have spared. A columnar file is
/// better read once for each, with its own filter.
pub fn shared_scan<'a>(
    logical: &'a logical::Scan,
    stages: &'a [Stage],
    source: &dyn Source,
) -> Option<SharedScan<'a>> {
    let (own, mut later_stages) = stages.split_at(
        stages
            .iter()
            .position(|stage| matches!(stage, Stage::Union(_)))?,
    );
    let mut branches = vec![(logical, own)];
    while let [
        Stage::Union(Plan {
            origin: logical::Origin::Scan(scan),
            stages,
        }),
        rest @ ..,
    ] = later_stages
    {
        branches.push((scan, stages));
        later_stages = rest;
    }
    let can_share = |(scan, stages): &(&logical::Scan, &[Stage])| {
        scan.collection == logical.collection
            && matches!(
                stages.iter().find(|stage| !only_selects(stage)),
                Some(Stage::TopK(_))
            )
            && stages.iter().all(|stage| stage.plans().is_empty())
    };
    let gains = matches!(later_stages, [Stage::Group(_), ..]) && !source.reads_paths_apart();
    (gains && branches.iter().all(can_share)).then_some(SharedScan {
        branches,
        later_stages,
    })
}

/// For a scan that a `$facet` follows: the same plan, in which some branches have scans of their own. `None` if none gains.
pub fn with_rescans(
    logical: &logical::Scan,
    stages: &[Stage],
    source: &dyn Source,
) -> Option<Plan> {
    let [Stage::Facet(branches), later_stages @ ..] = stages else {
        return None;
    };
    branches
        .iter()
        .any(|(_, branch)| rescans(logical, branch, source))
        .then_some(())?;
    let scan_of = |paths| {
        logical::Origin::Scan(logical::Scan {
            paths,
            ..logical.clone()
        })
    };
    let mut branches = branches.clone();
    let mut shared = PathSet::NONE;
    for (_, branch) in &mut branches {
        let stages = branch.stages.iter().rev();
        let paths = stages.fold(PathSet::Whole, |needed, stage| {
            demand::of_stage(stage, needed)
        });
        if rescans(logical, branch, source) {
            branch.origin = scan_of(paths);
        } else {
            shared.extend(&paths);
        }
    }
    Some(Plan {
        origin: scan_of(shared),
        stages: [&[Stage::Facet(branches)], later_stages].concat(),
    })
}

pub fn plan_top_k(logical: &logical::TopK) -> TopK {
    TopK {
        sort: logical.sort.clone(),
        k: logical.k,
        skip: logical.skip,
        is_per_key: logical.is_per_key,
        is_partial: logical.is_partial,
        // The winners of a partial one keep their keys, since they will be sorted again.
        carries_keys: logical.is_partial,
    }
}

/// Whether there are few winners, of which more than the keys is needed.
fn is_worth_fetching_late(top_k: &logical::TopK, key_paths: &PathSet) -> bool {
    let mut needed = key_paths.clone();
    needed.extend(&top_k.sort.keep);
    needed != *key_paths && !top_k.is_per_key && top_k.k.saturating_sub(top_k.skip) <= MAX_FETCHED
}

/// Whether the order of a scan's fields can show in what those stages make. A `$group` reads them only by name, unless it
/// keeps objects of which the scan has only some paths.
fn shows_field_order(scanned: &PathSet, stages: &[Stage]) -> bool {
    let passes_them_on = |stage: &&Stage| matches!(stage, Stage::Match(_) | Stage::Unwind(_));
    let Some(Stage::Group(group)) = stages.iter().find(|stage| !passes_them_on(stage)) else {
        return true;
    };
    let mut with_kept = scanned.clone();
    for accumulation in &group.accumulations {
        if let Method::Pick(_) | Method::Collect { .. } = accumulation.accumulator.method {
            accumulation.input.collect_paths(&mut with_kept);
        }
    }
    with_kept != *scanned
}

/// What matters to one group of all documents that has only `$min` and `$max` of fields, and perhaps counts.
fn detail(scan: &logical::Scan, stages: &[Stage]) -> Detail {
    let [Stage::Group(group), ..] = stages else {
        return Detail::All;
    };
    let is_of_all = scan.filter.is_none()
        && group.order.is_none()
        && group
            .key
            .parts
            .iter()
            .all(|part| part.as_constant().is_some());
    let mut extremes = 0;
    for accumulation in &group.accumulations {
        match (accumulation.accumulator.method, &accumulation.input) {
            (Method::Pick(pick), Expr::Path(Variable::ROOT, _))
                if pick.order == PickOrder::Value && !pick.many =>
            {
                extremes += 1;
            }
            (Method::Count | Method::Sum, Expr::Constant(_)) => {}
            _ => return Detail::All,
        }
    }
    match extremes {
        _ if extremes == 0 || !is_of_all => Detail::All,
        all if all == group.accumulations.len() => Detail::Extremes,
        _ => Detail::ExtremesAndCount,
    }
}

/// Whether a branch of a `$facet` gains by a scan of its own: a top-k can then skip rows, and fetch its winners late.
/// The filter runs once more for each, so it must be cheap.
fn rescans(logical: &logical::Scan, branch: &Plan, source: &dyn Source) -> bool {
    let is_cheap = |conjunct: &Predicate| {
        matches!(
            conjunct,
            Query::Field(_, Test::Compare(..) | Test::In(_) | Test::Exists)
        )
    };
    let mut conjuncts = logical.filter.iter().flat_map(Predicate::conjuncts);
    matches!(
        (&branch.origin, &branch.stages[..]),
        (logical::Origin::Input, [Stage::TopK(_), ..])
    ) && conjuncts.all(is_cheap)
        && source.reads_paths_apart()
}

fn plan_filter(predicate: &Predicate, collation: &Collation) -> ScanFilter {
    let bound = |conjunct: &Predicate| match conjunct {
        Query::Field(path, Test::Compare(comparison, operand)) if collation.is_simple() => {
            let orders = [Ordering::Less, Ordering::Equal, Ordering::Greater];
            Some(Bound {
                path: path.clone(),
                operand: operand.clone(),
                accepts: orders
                    .into_iter()
                    .filter(|&order| comparison.accepts(order))
                    .collect(),
            })
        }
        _ => None,
    };
    let membership = |conjunct: &Predicate| match conjunct {
        Query::Field(path, Test::In(set)) if collation.is_simple() => {
            Membership::new(path, set.values())
        }
        _ => None,
    };
    ScanFilter {
        memberships: predicate
            .conjuncts()
            .iter()
            .filter_map(membership)
            .collect(),
        predicate: Arc::new(PhysicalPredicate::compile(predicate, collation)),
        paths: demand::of_predicate(predicate),
        bounds: predicate.conjuncts().iter().filter_map(bound).collect(),
    }
}
