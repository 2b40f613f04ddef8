//! Moves each condition of a `$match` ahead of the stages that do not affect it, and joins adjacent matches.
//!
//! It is required: a document that an independent `$match` drops must raise no error in a computed field.
//!
//! ```text
//! {$group: {_id: "$shop", mean: {$avg: {$divide: ["$total", "$items"]}}}}, {$match: {_id: "north"}}
//! ```
//!
//! Here `shop` is tested ahead of the group, so another shop's sale of no items fails nothing.

use aggrow_functions::query::Query;
use aggrow_value::Collation;

use super::conditions::{ahead_of_group, ahead_of_projection, implied_ahead_of_redact, within};
use crate::{Plan, Predicate, PredicateExt, Stage, Unwind};

pub fn apply(plan: &mut Plan, collation: &Collation) -> bool {
    let mut changed = false;
    let mut stages = std::mem::take(&mut plan.stages).into_iter().peekable();
    while let Some(stage) = stages.next() {
        let Stage::Match(predicate) = stage else {
            plan.stages.push(stage);
            continue;
        };
        // Adjacent matches move together, so that no condition is tried once for each of them.
        let mut conditions = predicate.into_conjuncts();
        while let Some(Stage::Match(next)) = stages.next_if(|next| matches!(next, Stage::Match(_)))
        {
            let more = next.into_conjuncts();
            changed |= !conditions.is_empty() && !more.is_empty();
            conditions.extend(more);
        }
        changed |= append(&mut plan.stages, conditions, collation);
    }
    changed
}

/// Puts the conditions after the stages, or as far before their end as they can go.
fn append(stages: &mut Vec<Stage>, conditions: Vec<Predicate>, collation: &Collation) -> bool {
    if conditions.is_empty() {
        return false;
    }
    if let Some(Stage::Match(earlier)) = stages.pop_if(|last| matches!(last, Stage::Match(_))) {
        let mut joined = earlier.into_conjuncts();
        joined.extend(conditions);
        append(stages, joined, collation);
        return true;
    }
    let count = conditions.len();
    let conditions = move_into_lookup(stages, conditions, collation);
    let changed = conditions.len() < count;
    let mut moving = Vec::new();
    let mut staying = Vec::new();
    let can_spare_error = matches!(stages.last(), Some(Stage::Group(_) | Stage::Redact(_)))
        && stages.iter().any(Stage::can_fail);
    for condition in conditions {
        // A condition that stays may be the guard of a later one that can fail.
        let is_guarded = !staying.is_empty() && condition.can_fail();
        match ahead_of_last(&condition, stages, can_spare_error, collation) {
            Some(moved) if !is_guarded => moving.push(moved),
            _ => staying.push(condition),
        }
    }
    if matches!(stages.last(), Some(Stage::Redact(_))) && can_spare_error {
        moving.extend(staying.iter().filter_map(implied_ahead_of_redact));
    }
    let has_moved = !moving.is_empty();
    if let Some(mut crossed) = stages.pop_if(|_| has_moved) {
        if let Stage::Union(other) = &mut crossed {
            append(&mut other.stages, moving.clone(), collation);
        }
        append(stages, moving, collation);
        stages.push(crossed);
    }
    if !staying.is_empty() {
        stages.push(Stage::Match(Query::all(staying)));
    }
    changed || has_moved
}

/// After a `$lookup` whose array is unwound, the conditions on an item go to the end of the lookup's own pipeline.
/// Gives the others.
fn move_into_lookup(
    stages: &mut [Stage],
    conditions: Vec<Predicate>,
    collation: &Collation,
) -> Vec<Predicate> {
    let [.., Stage::Lookup(lookup), Stage::Unwind(unwind)] = stages else {
        return conditions;
    };
    if unwind.path != lookup.output || unwind.preserve || unwind.index.is_some() {
        return conditions;
    }
    let mut inner = Vec::new();
    let mut outer = Vec::new();
    for condition in conditions {
        match within(&condition, &lookup.output) {
            Some(moved) => inner.push(moved),
            None => outer.push(condition),
        }
    }
    append(&mut lookup.body.stages, inner, collation);
    outer
}

/// The condition that has the same effect ahead of the last stage, if there is one.
fn ahead_of_last(
    condition: &Predicate,
    stages: &[Stage],
    can_spare_error: bool,
    collation: &Collation,
) -> Option<Predicate> {
    let is_unaffected = match stages.last()? {
        Stage::Project(projection) => return ahead_of_projection(condition, projection),
        // There are more documents to test than groups, so it moves only where that may spare an error.
        Stage::Group(group) if can_spare_error => {
            return ahead_of_group(condition, &group.key, collation);
        }
        Stage::Sort(_) | Stage::Union(_) => true,
        Stage::Unwind(unwind) => can_cross_unwind(condition, unwind),
        Stage::Lookup(lookup) => !condition.paths().touches(&lookup.output[..1]),
        Stage::GraphLookup(graph) => !condition.paths().touches(&graph.output[..1]),
        Stage::Search(_) | Stage::Measure(_) => {
            !condition.can_fail()
                && !condition
                    .expressions()
                    .iter()
                    .any(|expr| expr.uses_search_metadata())
        }
        _ => false,
    };
    is_unaffected.then(|| condition.clone())
}

/// `$unwind` drops and repeats documents, so a condition ahead of it runs on other ones.
fn can_cross_unwind(condition: &Predicate, unwind: &Unwind) -> bool {
    let paths = condition.paths();
    // Setting the index makes objects of whatever is on its way.
    let reads_index = unwind.index.iter().any(|path| paths.touches(&path[..1]));
    !paths.touches(&unwind.path)
        && !reads_index
        && !condition.can_fail()
        && !condition.is_volatile()
}
