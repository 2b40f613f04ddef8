//! The optimizer: named rules, each in its own file, applied once and in order.
//!
//! A rule never changes an answer and never adds an error. The few that decide *which* errors surface are part of
//! the language, and always run.

mod append_overwritten;
mod coalesce_limits;
mod conditions;
pub mod demand;
mod ends;
mod fold_constants;
mod fuse_sort_into_group;
mod fuse_top_k;
mod keep_places;
mod limit_matches;
mod limit_partitions;
mod move_limits_up;
mod move_matches_up;
mod plan_joins;
mod push_filter_into_scan;
mod push_paths_into_scan;
mod trim_push;

use aggrow_value::{Collation, Result};
pub use fold_constants::check_constants;
pub(crate) use fold_constants::fold;

use crate::{Evaluator, Plan, Stage};

pub struct Rule {
    pub name: &'static str,
    /// Whether answers depend on it, so that it cannot be turned off.
    pub is_required: bool,
    /// Rewrites the plan, and tells whether it changed anything.
    apply: fn(&mut Plan, Evaluator<'_>, &Collation) -> Result<bool>,
}

macro_rules! rule {
    ($name:ident, $is_required:literal) => {
        Rule {
            name: stringify!($name),
            is_required: $is_required,
            apply: |plan, _, _| Ok(everywhere(plan, &$name::apply)),
        }
    };
    ($name:ident, $is_required:literal, with collation) => {
        Rule {
            name: stringify!($name),
            is_required: $is_required,
            apply: |plan, _, collation| Ok(everywhere(plan, &|plan| $name::apply(plan, collation))),
        }
    };
}

pub static RULES: &[Rule] = &[
    Rule {
        name: "fold_constants",
        is_required: true,
        apply: fold_constants::apply,
    },
    rule!(move_matches_up, true, with collation),
    Rule {
        name: "keep_places",
        is_required: true,
        apply: |plan, _, _| Ok(keep_places::apply(plan)),
    },
    rule!(append_overwritten, true),
    rule!(plan_joins, true, with collation),
    rule!(limit_matches, false),
    rule!(move_limits_up, true),
    rule!(coalesce_limits, false),
    rule!(fuse_top_k, false),
    rule!(trim_push, false),
    rule!(fuse_sort_into_group, false),
    rule!(limit_partitions, false),
    rule!(push_filter_into_scan, false),
    Rule {
        name: "push_paths_into_scan",
        is_required: false,
        apply: |plan, _, _| Ok(push_paths_into_scan::apply(plan)),
    },
];

/// Applies a rule to a plan, and then to each plan inside it.
fn everywhere(plan: &mut Plan, apply: &dyn Fn(&mut Plan) -> bool) -> bool {
    let changed = apply(plan);
    plan.stages
        .iter_mut()
        .flat_map(Stage::plans_mut)
        .fold(changed, |changed, inner| everywhere(inner, apply) | changed)
}

/// Applies the required rules and those that `is_enabled` accepts. Gives the names of the rules that fired.
pub fn optimize(
    plan: &mut Plan,
    evaluate: Evaluator<'_>,
    collation: &Collation,
    is_enabled: &dyn Fn(&str) -> bool,
) -> Result<Vec<&'static str>> {
    apply_rules(plan, evaluate, collation, &|rule| {
        rule.is_required || is_enabled(rule.name)
    })
}

/// Applies only the chosen rules. The plan has been through the required ones, or they are among them.
pub fn apply_rules(
    plan: &mut Plan,
    evaluate: Evaluator<'_>,
    collation: &Collation,
    is_chosen: &dyn Fn(&Rule) -> bool,
) -> Result<Vec<&'static str>> {
    let mut fired = Vec::new();
    for rule in RULES.iter().filter(|rule| is_chosen(rule)) {
        if (rule.apply)(plan, evaluate, collation)? {
            fired.push(rule.name);
        }
    }
    Ok(fired)
}
