//! Works out, from the last stage back, which paths are needed: the scan reads no others, and a sort carries none.

use aggrow_value::PathSet;

use crate::{Origin, Plan, Stage, TopK};

pub fn apply(plan: &mut Plan) -> bool {
    let (mut needed, mut changed) = (PathSet::Whole, false);
    for stage in plan.stages.iter_mut().rev() {
        if let Stage::Sort(sort) | Stage::TopK(TopK { sort, .. }) = stage {
            changed |= needed != PathSet::Whole;
            sort.keep = needed.clone();
        }
        needed = stage.input_paths(needed);
    }
    if let Origin::Scan(scan) = &mut plan.origin {
        changed |= needed != PathSet::Whole;
        scan.paths = needed;
    }
    changed
}
