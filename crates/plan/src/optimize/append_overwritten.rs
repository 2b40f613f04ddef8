//! MongoDB does not fetch a field that is overwritten before it is read, if an inclusion `$project` bounds what it needs.
//! The new value then comes last among the fields, and not in the old one's place. This rule gives the same order.

use aggrow_value::{Name, PathSet};

use crate::{Action, Fields, Mode, Origin, Plan, Projection, Stage, WindowFunction};

/// The top-level fields that a stage sets whole.
fn overwritten(stage: &Stage) -> Vec<Name> {
    let computed = |fields: &Fields| {
        fields
            .iter()
            .filter(|(_, action)| matches!(action, Action::Compute(_)))
            .map(|(name, _)| name.clone())
            .collect()
    };
    match stage {
        Stage::Project(projection) => computed(&projection.fields),
        Stage::Window(window) => computed(&window.fields),
        Stage::Lookup(lookup) if lookup.output.len() == 1 => lookup.output.to_vec(),
        Stage::GraphLookup(graph) if graph.output.len() == 1 => graph.output.to_vec(),
        _ => Vec::new(),
    }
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
    if !matches!(plan.origin, Origin::Scan(_)) || plan.stages.iter().any(ranks) {
        return false;
    }
    // What these read does not count, because MongoDB runs them before it drops any field.
    let mut start = plan
        .stages
        .iter()
        .take_while(|stage| matches!(stage, Stage::Match(_) | Stage::Search(_)))
        .count();
    start += plan.stages[start..]
        .iter()
        .take_while(|stage| matches!(stage, Stage::Sort(_)))
        .count();
    let (mut read, mut unread) = (PathSet::NONE, Fields::new());
    for (at, stage) in plan.stages.iter().enumerate().skip(start) {
        read.extend(&stage.input_paths(PathSet::NONE));
        match stage {
            _ if read == PathSet::Whole => break,
            Stage::Project(Projection {
                mode: Mode::Include,
                fields,
                ..
            }) => {
                let keeps = |name: &Name| {
                    fields
                        .iter()
                        .any(|(kept, action)| kept == name && !matches!(action, Action::Compute(_)))
                };
                unread.retain(|(name, _)| keeps(name));
                if unread.is_empty() {
                    break;
                }
                let first = plan.stages[..at]
                    .iter()
                    .position(|stage| !overwritten(stage).is_empty())
                    .unwrap_or(start);
                let exclusion = Projection {
                    mode: Mode::Exclude,
                    fields: unread,
                    expressions: Vec::new(),
                };
                plan.stages.insert(first, Stage::Project(exclusion));
                return true;
            }
            Stage::Group(_)
            | Stage::BucketAuto(_)
            | Stage::Replace(..)
            | Stage::Densify(_)
            | Stage::Union(_) => break,
            _ => {}
        }
        for name in overwritten(stage) {
            if read.get(&name).is_none() && unread.iter().all(|(known, _)| *known != name) {
                unread.push((name, Action::Listed));
            }
        }
    }
    false
}
