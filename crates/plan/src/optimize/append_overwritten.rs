//! MongoDB does not fetch a field that is overwritten before it is read, if an inclusion `$project` bounds what it needs.
//! The new value then comes last among the fields, and not in the old one's place. This rule gives the same order.

use aggrow_value::{Name, Path, PathSet};

use crate::{Action, Fields, Mode, Origin, Plan, Projection, Stage, WindowFunction};

/// The top-level fields that a stage sets whole.
fn overwritten(stage: &Stage) -> Vec<Name> {
    let whole = |path: Path| (path.len() == 1).then(|| path[0].clone());
    stage
        .written_paths()
        .into_iter()
        .filter_map(whole)
        .collect()
}

/// With such a stage anywhere, MongoDB fetches whole documents.
fn ranks(stage: &Stage) -> bool {
    let Stage::Window(window) = stage else {
        return false;
    };
    let mut functions = window.outputs.iter().map(|output| &output.function);
    functions.any(|function| {
        matches!(
            function,
            WindowFunction::Rank { .. } | WindowFunction::DocumentNumber
        )
    })
}

pub fn apply(plan: &mut Plan) -> bool {
    let mut changed = false;
    for at in 0..plan.stages.len() {
        if let [Stage::Union(other), later @ ..] = &mut plan.stages[at..] {
            changed |= apply_in_union(other, later);
        }
    }
    if !matches!(plan.origin, Origin::Scan(_)) {
        return changed;
    }
    let stages: Vec<&Stage> = plan.stages.iter().collect();
    let Some(unfetched) = unfetched(&stages) else {
        return changed;
    };
    plan.stages.insert(unfetched.place, unfetched.exclusion);
    true
}

/// MongoDB copies the projections that follow a `$unionWith` into its pipeline, so they bound what that fetches too.
fn apply_in_union(other: &mut Plan, later: &[Stage]) -> bool {
    let copied = later
        .iter()
        .take_while(|stage| matches!(stage, Stage::Project(_) | Stage::Match(_)));
    let stages: Vec<&Stage> = other.stages.iter().chain(copied).collect();
    let own = other.stages.len();
    match unfetched(&stages) {
        Some(unfetched) if unfetched.bound >= own && matches!(other.origin, Origin::Scan(_)) => {
            other
                .stages
                .insert(unfetched.place.min(own), unfetched.exclusion);
            true
        }
        _ => false,
    }
}

struct Unfetched {
    /// Removes the fields.
    exclusion: Stage,
    /// Where that goes among the stages.
    place: usize,
    /// Where the inclusion is.
    bound: usize,
}

/// How many stages MongoDB runs before it drops any field, so that what they read does not count.
fn run_while_fetching(stages: &[&Stage]) -> usize {
    let filters = stages
        .iter()
        .take_while(|stage| matches!(stage, Stage::Match(_) | Stage::Search(_)))
        .count();
    let sorts = stages[filters..]
        .iter()
        .take_while(|stage| matches!(stage, Stage::Sort(_)))
        .count();
    match stages.get(filters + sorts) {
        // The last sort is the window's own.
        Some(Stage::Window(window)) if !window.sort_by.0.is_empty() => {
            filters + sorts.saturating_sub(1)
        }
        _ => filters + sorts,
    }
}

fn unfetched(stages: &[&Stage]) -> Option<Unfetched> {
    if stages.iter().copied().any(ranks) {
        return None;
    }
    let mut read = PathSet::NONE;
    let mut unread = Fields::new();
    for (at, stage) in stages.iter().enumerate().skip(run_while_fetching(stages)) {
        read.extend(&stage.input_paths(PathSet::NONE));
        match stage {
            _ if read == PathSet::Whole => return None,
            Stage::Project(Projection {
                mode: Mode::Include,
                fields,
                ..
            }) => {
                let keeps = |name: &Name| {
                    fields
                        .find(name)
                        .is_some_and(|action| !matches!(action, Action::Compute(_)))
                };
                unread.retain(|(name, _)| keeps(name));
                if unread.is_empty() {
                    return None;
                }
                let place = stages.iter().position(|stage| {
                    matches!(stage, Stage::Union(_)) || !overwritten(stage).is_empty()
                })?;
                return Some(Unfetched {
                    exclusion: Stage::Project(Projection::new(Mode::Exclude, unread, Vec::new())),
                    place,
                    bound: at,
                });
            }
            Stage::Replace(expr, _) if expr.is_root() => {}
            Stage::Group(_) | Stage::BucketAuto(_) | Stage::Replace(..) => return None,
            _ => {}
        }
        for name in overwritten(stage) {
            if read.get(&name).is_none() && unread.find(&name).is_none() {
                unread.push(name, Action::Listed);
            }
        }
    }
    None
}
