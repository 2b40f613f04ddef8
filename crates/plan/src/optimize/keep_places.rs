//! Once a stage has changed a document, MongoDB removes a field from it by leaving the value missing. A later stage
//! that sets the field then puts it in its old place. From a document as it was stored, a projection removes the place
//! too. This rule gives the same order, and marks only the projections after which it can show.
//!
//! ```text
//! {a: 1, b: 2}   {$unset: "a"}, {$set: {a: 3}}                    {b: 2, a: 3}
//! {a: 1, b: 2}   {$set: {c: 0}}, {$unset: "a"}, {$set: {a: 3}}    {a: 3, b: 2, c: 0}
//! ```

use std::collections::HashMap;

use aggrow_value::Name;

use crate::{Action, Expr, Mode, Origin, Plan, Stage};

pub fn apply(plan: &mut Plan) -> bool {
    let mut changed = false;
    let mut are_edited = matches!(plan.origin, Origin::Documents(..));
    // For each top-level field, the last stage that sets it or something in it.
    let mut last_setters = HashMap::new();
    for (at, stage) in plan.stages.iter().enumerate() {
        last_setters.extend(
            stage
                .written_paths()
                .iter()
                .map(|path| (path[0].clone(), at)),
        );
    }
    for (at, stage) in plan.stages.iter_mut().enumerate() {
        if let Stage::Project(projection) = stage
            && match projection.mode {
                Mode::Include => !are_edited && projection.expressions.is_empty(),
                Mode::Exclude => are_edited,
                Mode::Add => false,
            }
        {
            let is_set_later = |(name, action): &(Name, Action)| {
                !matches!(action, Action::Compute(_))
                    && last_setters.get(name).is_some_and(|&setter| setter > at)
            };
            projection.minds_places = projection.fields.iter().any(is_set_later);
            changed |= projection.minds_places;
        }
        are_edited |= edits(stage);
    }
    changed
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
