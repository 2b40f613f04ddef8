//! Hands a `$sort` to the `$group` after it, where heaps can follow its order: for `$first`, `$last` and their kin.
//! The documents then need not be held, nor sorted.

use aggrow_functions::accumulators::{Method, constant_count_to_pick};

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
    let Accumulation {
        accumulator,
        input,
        n,
        sort_by,
        ..
    } = accumulation;
    let can_fail = input.can_fail() || sort_by.as_ref().is_some_and(|by| by.can_fail());
    match accumulator.method {
        _ if can_fail => false,
        Method::Sum | Method::Count | Method::Average => true,
        Method::Pick(pick) => n.iter().all(|n| {
            n.as_constant()
                .is_some_and(|n| constant_count_to_pick(accumulator.name, pick, n.get()).is_ok())
        }),
        Method::Collect { .. } => false,
    }
}
