//! Turns a `$push` of which the next stage takes only one end, by `$slice` or `$arrayElemAt`, into a heap of that end.

use std::collections::HashMap;

use aggrow_functions::accumulators::{PUSH_FIRST, PUSH_LAST};
use aggrow_value::{Constant, Name, PathSet, Value, Variable};

use crate::{Action, Call, Expr, Mode, Plan, Projection, Stage};

pub fn apply(plan: &mut Plan) -> bool {
    let mut changed = false;
    for at in 1..plan.stages.len() {
        let [.., Stage::Group(group), Stage::Project(next)] = &mut plan.stages[..=at] else {
            continue;
        };
        let mut uses = Uses {
            ends: HashMap::new(),
            whole: PathSet::NONE,
        };
        for expr in &next.expressions {
            uses.collect(expr);
        }
        for push in group
            .accumulations
            .iter_mut()
            .filter(|each| each.accumulator.name == "$push")
        {
            if let Some(count) = needed(next, &uses, &push.name) {
                push.accumulator = if count < 0 { &PUSH_LAST } else { &PUSH_FIRST };
                push.n = Some(Expr::Constant(Constant::fixed(Value::Long(count.abs()))));
                changed = true;
            }
        }
    }
    changed
}

/// How many items of an array the projection needs: its first, or if negative its last.
fn needed(projection: &Projection, uses: &Uses, name: &Name) -> Option<i64> {
    let is_dropped = match projection.fields.find(name) {
        Some(action) => matches!(action, Action::Compute(_)),
        None => projection.mode == Mode::Include,
    };
    let counts = uses
        .ends
        .get(name)
        .filter(|_| uses.whole.get(name).is_none())?;
    let is_one_end = counts
        .iter()
        .all(|count| count.signum() == counts[0].signum());
    counts
        .iter()
        .copied()
        .max_by_key(|count| count.abs())
        .filter(|&count| is_dropped && is_one_end && count != 0)
}

/// What some expressions need of the top-level fields.
struct Uses {
    /// For each use of only one end of an array, how many items it needs.
    ends: HashMap<Name, Vec<i64>>,
    /// What the other uses read.
    whole: PathSet,
}

impl Uses {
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
        ("$slice", &[start, count @ (1..)]) => Some(start + count),
        ("$arrayElemAt", &[index]) => Some(index + 1),
        _ => None,
    }
}
