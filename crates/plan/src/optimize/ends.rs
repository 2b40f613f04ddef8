//! Finds the arrays of which the next stage takes only one end, by `$first`, `$last`, `$slice` or `$arrayElemAt`.

use std::collections::HashMap;

use aggrow_value::{Name, PathSet, Variable};

use super::demand;
use crate::{Action, Call, Expr, Mode, Plan, Projection, Stage};

/// Gives `trim` each group or lookup that a projection follows, and a function that tells how many items of a field are needed:
/// its first, or if negative its last. That is `None` if all may be. `trim` tells whether it has changed the stage.
pub fn trim_each(
    plan: &mut Plan,
    trim: impl Fn(&mut Stage, &dyn Fn(&Name) -> Option<i64>) -> bool,
) -> bool {
    let mut changed = false;
    let mut later = PathSet::Whole;
    for at in (1..plan.stages.len()).rev() {
        if let [
            ..,
            stage @ (Stage::Group(_) | Stage::Lookup(_)),
            Stage::Project(next),
        ] = &mut plan.stages[..=at]
        {
            let mut uses = Uses {
                ends: HashMap::new(),
                whole: PathSet::NONE,
            };
            for expr in &next.expressions {
                uses.collect(expr);
            }
            changed |= trim(stage, &|name| {
                let is_dropped = later.get(name).is_none() || drops(next, name);
                uses.end_of(name).filter(|_| is_dropped)
            });
        }
        later = demand::of_stage(&plan.stages[at], later);
    }
    changed
}

fn drops(projection: &Projection, name: &Name) -> bool {
    match projection.fields.find(name) {
        Some(action) => matches!(action, Action::Compute(_)),
        None => projection.mode == Mode::Include,
    }
}

/// What some expressions need of the top-level fields.
struct Uses {
    /// For each use of only one end of an array, how many items it needs.
    ends: HashMap<Name, Vec<i64>>,
    /// What the other uses read.
    whole: PathSet,
}

impl Uses {
    fn end_of(&self, name: &Name) -> Option<i64> {
        let counts = self
            .ends
            .get(name)
            .filter(|_| self.whole.get(name).is_none())?;
        let is_one_end = counts
            .iter()
            .all(|count| count.signum() == counts[0].signum());
        let most = counts.iter().copied().max_by_key(|count| count.abs());
        most.filter(|&count| is_one_end && count != 0)
    }

    fn collect(&mut self, expr: &Expr) {
        if let Expr::Call(call) = expr
            && let Some(Expr::Path(Variable::ROOT, path)) = call.arguments.first()
            && let [name] = &path[..]
            && let Some(count) = end_needed(call)
        {
            self.ends.entry(name.clone()).or_default().push(count);
        } else if let Expr::Path(..) = expr {
            expr.collect_paths(&mut self.whole);
        } else {
            expr.children()
                .into_iter()
                .for_each(|child| self.collect(child));
        }
    }
}

/// How many items of its first argument a call needs. `None` if it may need all.
fn end_needed(call: &Call) -> Option<i64> {
    let number = |expr: &Expr| expr.as_constant()?.get().as_exact_i32().map(i64::from);
    let numbers: Vec<i64> = call.arguments[1..]
        .iter()
        .map(number)
        .collect::<Option<_>>()?;
    match (call.function.name, &numbers[..]) {
        ("$slice", &[count]) | ("$slice", &[count @ ..0, _]) | ("$arrayElemAt", &[count @ ..0]) => {
            Some(count)
        }
        ("$first", []) => Some(1),
        ("$last", []) => Some(-1),
        ("$slice", &[start, count @ (1..)]) => Some(start + count),
        ("$arrayElemAt", &[index]) => Some(index + 1),
        _ => None,
    }
}
