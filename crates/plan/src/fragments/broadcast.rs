//! Takes the other collections out of a join, so that one process reads them for all.

use aggrow_value::Variable;

use crate::{Collection, Expr, Origin, Plan, Stage};

/// Moves each inner plan that reads a collection to `taken`. Gives `false` if one differs between outer documents.
pub fn take(stage: &mut Stage, around: &[Variable], taken: &mut Vec<Plan>) -> bool {
    let visible = match stage {
        Stage::Lookup(lookup) if lookup.failure.is_some() => return false,
        Stage::Lookup(lookup) => lookup.visible.clone(),
        _ => around.to_vec(),
    };
    let varies = |expr: &Expr| match expr {
        Expr::Path(variable, _) => visible.contains(variable),
        Expr::Call(call) => call.function.is_volatile,
        _ => false,
    };
    stage.plans_mut().into_iter().all(|plan| match plan.origin {
        Origin::Scan(_) if plan.contains(&varies) => false,
        Origin::Scan(_) => {
            taken.push(std::mem::replace(
                plan,
                Plan::scan(Collection::Broadcast(taken.len())),
            ));
            true
        }
        _ => plan
            .stages
            .iter_mut()
            .all(|inner| take(inner, &visible, taken)),
    })
}
