//! Once a stage has changed a document, MongoDB removes a field from it by leaving the value missing. A later stage
//! that sets the field then puts it in its old place. From a document as it was stored, a projection removes the place
//! too. This rule gives the same order, and marks only the projections after which it can show.
//!
//! ```text
//! {a: 1, b: 2}   {$unset: "a"}, {$set: {a: 3}}                    {b: 2, a: 3}
//! {a: 1, b: 2}   {$set: {c: 0}}, {$unset: "a"}, {$set: {a: 3}}    {a: 3, b: 2, c: 0}
//! ```
//!
//! Only columns can keep the place of a missing field, and very wide documents are slow to open as columns. So the rule
//! also finds the fields that need no such place: those that nothing else sets, and those for which null can stand in.

use std::collections::HashMap;

use aggrow_value::{Name, Path, PathSet};

use super::everywhere;
use crate::{Action, Expr, Mode, Origin, Places, Plan, Stage};

pub fn apply(query: &mut Plan) -> bool {
    let mut setters = HashMap::new();
    let are_all_known = count_setters(query, &mut setters);
    everywhere(query, &|plan| {
        if are_all_known {
            mark_needless(plan, &setters);
        }
        mark_shown(plan)
    })
}

/// Counts how often each name is in a path that a stage sets. Tells whether those are all, as they are unless
/// `$merge` sets fields in what it has stored.
fn count_setters(plan: &Plan, setters: &mut HashMap<Name, usize>) -> bool {
    let mut are_all_known = true;
    for stage in &plan.stages {
        let mut paths = stage.written_paths();
        match stage {
            Stage::GraphLookup(graph) => paths.extend(graph.depth.clone()),
            Stage::Store(store) if store.merge.is_some() => are_all_known = false,
            _ => {}
        }
        for name in paths.iter().flat_map(|path| path.iter()) {
            *setters.entry(name.clone()).or_default() += 1;
        }
        for inner in stage.plans() {
            are_all_known &= count_setters(inner, setters);
        }
    }
    are_all_known
}

/// It changes no answer, so it does not count as a change of the plan.
fn mark_needless(plan: &mut Plan, setters: &HashMap<Name, usize>) {
    let is_set_once = |(name, action): &(Name, Action)| {
        matches!(action, Action::Compute(_)) && setters.get(name) == Some(&1)
    };
    for stage in &mut plan.stages {
        if let Stage::Project(projection) = stage
            && projection.mode == Mode::Add
            && projection.fields.iter().all(is_set_once)
        {
            projection.places = Places::Needless;
        }
    }
}

/// Marks the inclusions and exclusions whose places a later stage shows.
fn mark_shown(plan: &mut Plan) -> bool {
    let mut changed = false;
    let mut are_edited = matches!(plan.origin, Origin::Documents(..));
    let uses = Vec::from_iter(plan.stages.iter().map(Uses::of));
    // For each top-level field, the last stage that sets it or something in it.
    let mut last_setters = HashMap::new();
    for (at, uses) in uses.iter().enumerate() {
        last_setters.extend(uses.written.iter().map(|path| (&path[0], at)));
    }
    for (at, stage) in plan.stages.iter_mut().enumerate() {
        if let Stage::Project(projection) = stage
            && let Some(places) = match projection.mode {
                Mode::Include if !are_edited && projection.expressions.is_empty() => {
                    Some(Places::Dropped)
                }
                Mode::Include => Some(Places::DroppedFromInput),
                Mode::Exclude => are_edited.then_some(Places::Kept),
                Mode::Add => None,
            }
        {
            for (name, action) in &projection.fields {
                let is_set_later = last_setters.get(name).is_some_and(|&setter| setter > at);
                match action {
                    Action::Compute(_) => continue,
                    _ if !is_set_later => continue,
                    Action::Listed
                        if projection.mode == Mode::Exclude
                            && is_overwritten_unread(name, &uses[at + 1..]) =>
                    {
                        projection.placeholders.push(name.clone());
                    }
                    _ => projection.places = places,
                }
                changed = true;
            }
        }
        are_edited |= edits(stage);
    }
    changed
}

/// What a stage reads and sets of each document.
struct Uses {
    read: PathSet,
    written: Vec<Path>,
}

impl Uses {
    fn of(stage: &Stage) -> Uses {
        // An inclusion looks at the fields that it lists, to give no place to those that are missing.
        let output = match stage {
            Stage::Project(projection) if projection.mode == Mode::Include => PathSet::Whole,
            _ => PathSet::NONE,
        };
        Uses {
            read: stage.input_paths(output),
            written: stage.written_paths(),
        }
    }
}

/// Whether the first of those stages to use a top-level field only sets it, whole.
fn is_overwritten_unread(name: &Name, stages: &[Uses]) -> bool {
    for uses in stages {
        if uses.read.get(name).is_some() {
            return false;
        }
        if let Some(path) = uses.written.iter().find(|path| path[0] == *name) {
            return path.len() == 1;
        }
    }
    false
}

/// Whether the stage's documents are no longer stored ones, or parts of those.
fn edits(stage: &Stage) -> bool {
    match stage {
        Stage::Project(projection) => !projection.expressions.is_empty(),
        Stage::Replace(expr, _) => !matches!(expr, Expr::Path(..)),
        Stage::Redact(_)
        | Stage::Unwind(_)
        | Stage::Group(_)
        | Stage::BucketAuto(_)
        | Stage::Window(_)
        | Stage::Lookup(_)
        | Stage::GraphLookup(_)
        | Stage::Facet(_) => true,
        _ => false,
    }
}
