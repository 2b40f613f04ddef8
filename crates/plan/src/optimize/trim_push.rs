//! Turns a `$push` of which the next stage takes only one end, by `$slice` or `$arrayElemAt`, into a heap of that end.

use aggrow_functions::accumulators::{PUSH_FIRST, PUSH_LAST};
use aggrow_value::{Constant, Name, PathSet, Value, Variable};

use crate::{Action, Expr, Mode, Plan, Projection, Stage};

pub fn apply(plan: &mut Plan) -> bool {
    let mut changed = false;
    for at in 1..plan.stages.len() {
        let [.., Stage::Group(group), Stage::Project(next)] = &mut plan.stages[..=at] else {
            continue;
        };
        for push in group
            .accumulations
            .iter_mut()
            .filter(|each| each.accumulator.name == "$push")
        {
            if let Some(count) = needed(next, &push.name) {
                push.accumulator = if count < 0 { &PUSH_LAST } else { &PUSH_FIRST };
                push.n = Some(Expr::Constant(Constant::fixed(Value::Long(count.abs()))));
                changed = true;
            }
        }
    }
    changed
}

/// How many items of an array the projection needs: its first, or if negative its last.
fn needed(projection: &Projection, name: &Name) -> Option<i64> {
    let is_dropped = match projection.fields.iter().find(|(listed, _)| listed == name) {
        Some((_, action)) => matches!(action, Action::Compute(_)),
        None => projection.mode == Mode::Include,
    };
    let mut counts = Vec::new();
    for expr in &projection.expressions {
        collect(expr, name, &mut counts)?;
    }
    let is_one_end = counts
        .iter()
        .all(|count| count.signum() == counts[0].signum());
    counts
        .into_iter()
        .max_by_key(|count| count.abs())
        .filter(|&count| is_dropped && is_one_end && count != 0)
}

/// Adds what each use of the array needs. `None` if one may need all of it.
fn collect(expr: &Expr, name: &Name, counts: &mut Vec<i64>) -> Option<()> {
    if let Expr::Call(call) = expr
        && let [Expr::Path(Variable::ROOT, path), rest @ ..] = &call.arguments[..]
        && **path == [name.clone()]
    {
        let number = |expr: &Expr| expr.as_constant()?.get().as_exact_i32().map(i64::from);
        counts.push(
            match (
                call.function.name,
                &rest.iter().map(number).collect::<Option<Vec<_>>>()?[..],
            ) {
                ("$slice", &[count])
                | ("$slice", &[count @ ..0, _])
                | ("$arrayElemAt", &[count @ ..0]) => count,
                ("$slice", &[start, count @ (1..)]) => start + count,
                ("$arrayElemAt", &[index]) => index + 1,
                _ => return None,
            },
        );
        return Some(());
    }
    if let Expr::Path(..) = expr {
        let mut paths = PathSet::NONE;
        expr.collect_paths(&mut paths);
        return paths.get(name).is_none().then_some(());
    }
    expr.children()
        .into_iter()
        .try_for_each(|child| collect(child, name, counts))
}
