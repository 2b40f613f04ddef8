//! Keeps the order of a `$group`'s results when several processes make them.
//!
//! Each group carries the keys of its first row as metadata. Sorting by them costs a shuffle, so a later sort or group
//! takes them as its last keys where it can.

use aggrow_functions::accumulators::Method;
use aggrow_functions::{SortBy, SortKey};
use aggrow_value::{PathSet, Variable};

use crate::{Group, Sort, Stage, TopK};

/// Those of the sort that the input counts as having had, and then the position.
fn keys(group: &Group) -> Vec<SortKey> {
    let directions = group
        .order
        .iter()
        .flat_map(|sort| &sort.by.0)
        .map(|key| key.descending)
        .chain([false]);
    directions
        .enumerate()
        .map(|(key, descending)| SortKey::metadata(Variable::order(key), descending))
        .collect()
}

fn sort_by(keys: Vec<SortKey>) -> Sort {
    Sort {
        by: SortBy(keys),
        keep: PathSet::Whole,
        span: None,
    }
}

fn collects(group: &Group) -> bool {
    group
        .accumulations
        .iter()
        .any(|each| matches!(each.accumulator.method, Method::Collect { .. }))
}

/// The stages that do so, each with what it was before.
pub fn kept(stages: &[Stage]) -> (Vec<Stage>, Vec<Option<Stage>>) {
    let (mut stages, mut before): (Vec<_>, Vec<_>) = stages
        .iter()
        .map(|stage| (stage.clone(), Some(stage.clone())))
        .unzip();
    let mut next = 0;
    while let Some(stage) = stages.get(next) {
        next += 1;
        let Stage::Group(group) = stage else { continue };
        let keys = keys(group);
        let limit = match stages.get(next) {
            Some(&Stage::Limit(k)) => Some(k),
            _ => None,
        };
        match stages[next..].iter_mut().find(|stage| !stage.is_row_wise()) {
            Some(Stage::Sort(sort) | Stage::TopK(TopK { sort, .. })) => sort.by.0.extend(keys),
            Some(Stage::Group(group)) if !collects(group) => {
                group
                    .order
                    .get_or_insert_with(|| sort_by(Vec::new()))
                    .by
                    .0
                    .extend(keys);
            }
            _ => {
                let sort = sort_by(keys);
                let restoring = match limit {
                    Some(k) => Stage::TopK(TopK::new(sort, k)),
                    None => Stage::Sort(sort),
                };
                stages.insert(next, restoring);
                before.insert(next, None);
            }
        }
    }
    (stages, before)
}
