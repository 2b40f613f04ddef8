//! Turns each run of `$limit` and `$skip` into at most one limit and then one skip.
//!
//! Adjacent limits take the smaller, skips add up, and a limit that crosses a skip grows by it.

use crate::{Plan, Stage};

pub fn apply(plan: &mut Plan) -> bool {
    let mut changed = false;
    for stage in std::mem::take(&mut plan.stages) {
        changed |= append(&mut plan.stages, stage);
    }
    changed
}

fn append(stages: &mut Vec<Stage>, stage: Stage) -> bool {
    match (stages.last_mut(), stage) {
        (_, Stage::Skip(0)) => {}
        (Some(Stage::Limit(earlier)), Stage::Limit(limit)) => *earlier = limit.min(*earlier),
        (Some(Stage::Skip(earlier)), Stage::Skip(skip)) => *earlier = earlier.saturating_add(skip),
        (Some(&mut Stage::Skip(skip)), Stage::Limit(limit)) => {
            stages.pop();
            append(stages, Stage::Limit(limit.saturating_add(skip)));
            stages.push(Stage::Skip(skip));
        }
        (_, stage) => {
            stages.push(stage);
            return false;
        }
    }
    true
}
