//! Turns a `$push` of which the next stage takes only one end into a heap of that end.

use aggrow_functions::accumulators::{PUSH_FIRST, PUSH_LAST};
use aggrow_value::{Constant, Value};

use super::ends::trim_each;
use crate::{Expr, Plan, Stage};

pub fn apply(plan: &mut Plan) -> bool {
    trim_each(plan, |stage, needed| {
        let Stage::Group(group) = stage else {
            return false;
        };
        let mut changed = false;
        for push in &mut group.accumulations {
            if push.accumulator.name == "$push"
                && let Some(count) = needed(&push.name)
            {
                push.accumulator = if count < 0 { &PUSH_LAST } else { &PUSH_FIRST };
                push.n = Some(Expr::Constant(Constant::fixed(Value::Long(count.abs()))));
                changed = true;
            }
        }
        changed
    })
}
