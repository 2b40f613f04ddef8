//! Moves `$limit` and `$skip` ahead of the stages that turn each document into exactly one.
//!
//! It is required: a document that they drop must raise no error in a computed field.

use crate::{Plan, Stage};

pub fn apply(plan: &mut Plan) -> bool {
    let mut changed = false;
    for at in 0..plan.stages.len() {
        if matches!(plan.stages[at], Stage::Limit(_) | Stage::Skip(_)) {
            let crossed = plan.stages[..at]
                .iter()
                .rev()
                .take_while(|stage| stage.is_one_to_one())
                .count();
            plan.stages[at - crossed..=at].rotate_right(1);
            changed |= crossed > 0;
        }
    }
    changed
}
