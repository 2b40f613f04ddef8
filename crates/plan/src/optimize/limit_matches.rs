//! Ends the pipeline of a `$lookup` with a `$limit`, if the next stage takes only the first of its matches.
//!
//! ```text
//! {$lookup: {..., as: "buyer"}}, {$set: {buyer: {$first: "$buyer"}}}
//! ```

use super::ends::trim_each;
use crate::{Plan, Stage};

pub fn apply(plan: &mut Plan) -> bool {
    trim_each(plan, |stage, needed| {
        // A later match must not lose its error.
        let can_fail = stage.can_fail();
        match stage {
            Stage::Lookup(lookup)
                if let [name] = &lookup.output[..]
                    && let Some(count @ 1..) = needed(name)
                    && !can_fail
                    && !lookup
                        .key
                        .foreign_expressions()
                        .iter()
                        .any(|key| key.can_fail()) =>
            {
                lookup.body.stages.push(Stage::Limit(count as u64));
                true
            }
            _ => false,
        }
    })
}
