//! Fuses a `$sort` with the limit that reaches it, and with the skip after that, into one `TopK`.
//!
//! The rules before it have brought the limit across any `$project` and `$skip`.

use crate::{Plan, Stage, TopK};

pub fn apply(plan: &mut Plan) -> bool {
    let before = plan.stages.len();
    for stage in std::mem::take(&mut plan.stages) {
        match (plan.stages.last_mut(), stage) {
            (Some(Stage::Sort(sort)), Stage::Limit(k)) => {
                let top = TopK::new(sort.clone(), k);
                plan.stages.pop();
                plan.stages.push(Stage::TopK(top));
            }
            (Some(Stage::TopK(top)), Stage::Skip(skip)) => top.skip = top.skip.saturating_add(skip),
            (_, stage) => plan.stages.push(stage),
        }
    }
    plan.stages.len() < before
}
