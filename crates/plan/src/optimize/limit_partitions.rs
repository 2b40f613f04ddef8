//! Where a `$match` keeps only low values of `$documentNumber`, lets the window's sort keep only that many documents
//! of each partition.

use aggrow_functions::Comparison;
use aggrow_functions::query::{Query, Test};
use aggrow_value::Variable;

use crate::{Action, Plan, Predicate, Stage, TopK, Window, WindowFunction};

pub fn apply(plan: &mut Plan) -> bool {
    let mut changed = false;
    for at in 2..plan.stages.len() {
        if let [
            Stage::Sort(sort),
            Stage::Window(window),
            Stage::Match(predicate),
        ] = &plan.stages[at - 2..=at]
            && window
                .outputs
                .iter()
                .all(|output| matches!(output.function, WindowFunction::DocumentNumber))
            && let Some(k) = predicate
                .conjuncts()
                .iter()
                .filter_map(|condition| greatest(condition, window))
                .min()
        {
            let is_per_key = sort.by.0[0].variable == Variable::KEY;
            plan.stages[at - 2] = Stage::TopK(TopK {
                is_per_key,
                ..TopK::new(sort.clone(), k)
            });
            changed = true;
        }
    }
    changed
}

/// A number above which no document passes.
fn greatest(condition: &Predicate, window: &Window) -> Option<u64> {
    let Query::Field(path, Test::Compare(comparison, operand)) = condition else {
        return None;
    };
    let is_number = |(name, action): &(_, Action)| {
        matches!(action, Action::Compute(_)) && **path == *std::slice::from_ref(name)
    };
    let bound = operand
        .get()
        .as_exact_i64()
        .filter(|_| window.fields.iter().any(is_number))?;
    match comparison {
        Comparison::Less => Some(bound.max(2) as u64 - 1),
        Comparison::LessOrEqual | Comparison::Equal => Some(bound.max(1) as u64),
        _ => None,
    }
}
