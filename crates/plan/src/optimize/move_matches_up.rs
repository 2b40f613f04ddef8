//! Moves each condition of a `$match` ahead of the stages that do not affect it, and joins adjacent matches.
//!
//! It is required: a document that an independent `$match` drops must raise no error in a computed field.

use aggrow_functions::query::Query;

use crate::{Plan, Predicate, PredicateExt, Stage, Variable};

pub fn apply(plan: &mut Plan) -> bool {
    let mut changed = false;
    for stage in std::mem::take(&mut plan.stages) {
        match stage {
            Stage::Match(predicate) => {
                changed |= append(&mut plan.stages, predicate.into_conjuncts())
            }
            other => plan.stages.push(other),
        }
    }
    changed
}

/// Puts the conditions after the stages, or as far before their end as they can go.
fn append(stages: &mut Vec<Stage>, conditions: Vec<Predicate>) -> bool {
    let (mut moving, mut staying) = (Vec::new(), Vec::new());
    for condition in conditions {
        // A condition that stays may be the guard of a later one that can fail.
        let is_guarded = !staying.is_empty() && condition.can_fail();
        let moves = !is_guarded
            && stages
                .last()
                .is_some_and(|stage| can_cross(&condition, stage));
        if moves {
            moving.push(condition)
        } else {
            staying.push(condition)
        }
    }
    let changed = !moving.is_empty();
    match stages.pop_if(|_| changed) {
        Some(Stage::Match(earlier)) => stages.push(Stage::Match(Query::all(
            [earlier].into_iter().chain(moving),
        ))),
        Some(mut crossed) => {
            if let Stage::Union(other) = &mut crossed {
                append(&mut other.stages, moving.clone());
            }
            append(stages, moving);
            stages.push(crossed);
        }
        None => {}
    }
    if !staying.is_empty() {
        stages.push(Stage::Match(Query::all(staying)));
    }
    changed
}

fn can_cross(condition: &Predicate, stage: &Stage) -> bool {
    match stage {
        Stage::Match(_) | Stage::Sort(_) => true,
        Stage::Project(projection) => projection.preserves(&condition.paths()),
        // `$unwind` drops and repeats documents, so a condition ahead of it runs on other ones.
        Stage::Unwind(unwind) => {
            let paths = condition.paths();
            let is_affected = [&unwind.path]
                .into_iter()
                .chain(&unwind.index)
                .any(|path| paths.touches(&path[..1]));
            !is_affected && !condition.can_fail() && !condition.is_volatile()
        }
        Stage::Lookup(lookup) => !condition.paths().touches(&lookup.output[..1]),
        Stage::GraphLookup(graph) => !condition.paths().touches(&graph.output[..1]),
        Stage::Search(_) => {
            !condition.can_fail()
                && !condition
                    .expressions()
                    .iter()
                    .any(|expr| expr.uses(Variable::TEXT_SCORE))
        }
        Stage::Union(_) => true,
        _ => false,
    }
}
