//! Hands the scan the conditions of a leading `$match` that cannot fail. A source can then skip whole blocks by
//! their statistics, and decode only the documents that pass.

use aggrow_functions::query::Query;

use crate::{Origin, Plan, PredicateExt, Stage};

pub fn apply(plan: &mut Plan) -> bool {
    let (Origin::Scan(scan), Some(Stage::Match(predicate))) =
        (&mut plan.origin, plan.stages.first_mut())
    else {
        return false;
    };
    let (staying, pushed): (Vec<_>, Vec<_>) = predicate
        .conjuncts()
        .iter()
        .cloned()
        .partition(PredicateExt::can_fail);
    if pushed.is_empty() {
        return false;
    }
    scan.filter = Some(Query::all(pushed));
    if staying.is_empty() {
        plan.stages.remove(0);
    } else {
        *predicate = Query::all(staying);
    }
    true
}
