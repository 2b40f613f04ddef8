//! Hands a `$sort` to the `$group` after it, where heaps can follow its order: for `$first`, `$last` and their kin.
//! The documents then need not be held, nor sorted.

use aggrow_functions::accumulators::Method;

use crate::{Accumulation, Plan, Stage};

pub fn apply(plan: &mut Plan) -> bool {
    let before = plan.stages.len();
    for mut stage in std::mem::take(&mut plan.stages) {
        // Of several errors, that of the first document in the sort's order would have to win.
        if let Stage::Group(group) = &mut stage
            && !group.key.parts.iter().any(|part| part.can_fail())
            && group.accumulations.iter().all(needs_no_sorted_input)
            && let Some(Stage::Sort(sort)) =
                plan.stages.pop_if(|last| matches!(last, Stage::Sort(_)))
        {
            group.order = Some(sort);
        }
        plan.stages.push(stage);
    }
    plan.stages.len() < before
}

fn needs_no_sorted_input(accumulation: &Accumulation) -> bool {
    !accumulation.can_fail() && !matches!(accumulation.accumulator.method, Method::Collect { .. })
}
