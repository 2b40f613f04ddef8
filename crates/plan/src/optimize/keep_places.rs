//! Once a stage has changed a document, MongoDB removes a field from it by leaving the value missing. A later stage
//! that sets the field then puts it in its old place. From a document as it was stored, a projection removes the place
//! too. This rule gives the same order, and marks only the projections after which it can show.
//!
//! ```text
//! {a: 1, b: 2}   {$unset: "a"}, {$set: {a: 3}}                    {b: 2, a: 3}
//! {a: 1, b: 2}   {$set: {c: 0}}, {$unset: "a"}, {$set: {a: 3}}    {a: 3, b: 2, c: 0}
//! ```

use aggrow_value::Path;

use crate::{Action, Expr, Mode, Origin, Plan, Stage};

pub fn apply(plan: &mut Plan) -> bool {
    let mut changed = false;
    let mut are_edited = matches!(plan.origin, Origin::Documents(..));
    for at in 0..plan.stages.len() {
        let (stage, later) = plan.stages[at..]
            .split_first_mut()
            .expect("there is a stage at that place");
        if let Stage::Project(projection) = stage
            && match projection.mode {
                Mode::Include => !are_edited && projection.expressions.is_empty(),
                Mode::Exclude => are_edited,
                Mode::Add => false,
            }
        {
            let is_listed = |path: Path| {
                let mut fields = projection.fields.iter();
                fields
                    .any(|(name, action)| *name == path[0] && !matches!(action, Action::Compute(_)))
            };
            projection.minds_places = later.iter().flat_map(Stage::written_paths).any(is_listed);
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
