//! Lets a `$group` skip restoring the order of its groups, where the next stage only totals them.

use aggrow_functions::accumulators::Method;

use crate::{Group, Plan, Stage};

pub fn apply(plan: &mut Plan) -> bool {
    let mut changed = false;
    for at in 1..plan.stages.len() {
        if let [.., Stage::Group(group), Stage::Group(next)] = &mut plan.stages[..=at]
            && ignores_order(next)
        {
            group.ordered = false;
            changed = true;
        }
    }
    changed
}

/// An expression that can fail observes the order, because the earliest row's error wins.
fn ignores_order(group: &Group) -> bool {
    group.key.parts.iter().all(|part| part.as_constant().is_some())
        && group.accumulations.iter().all(|accumulation| {
            matches!(accumulation.accumulator.method, Method::Sum | Method::Count | Method::Average)
                && !accumulation.input.can_fail()
        })
}
