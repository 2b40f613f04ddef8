//! The set of answers that MongoDB may give, found by running the plan one stage at a time on the real data.
//!
//! Between stages the documents are [runs](Run) of rows whose order is open. A value that is open in itself, such as a
//! set or a tied `$bottomN`, is a token that later stages carry. Where one needs more than that, aggrow's own choice
//! is followed and a doubt is noted: what then fits is still right, but what does not is no longer known to be wrong.

pub mod choice;
mod flow;
mod group;
mod reads;
mod stages;

use aggrow_plan::Plan;
use aggrow_value::{Arena, PathSet, Result};
use choice::{Choices, Run};

use crate::runner::Runner;

pub struct Legal<'a> {
    pub runs: Vec<Run<'a>>,
    pub choices: Choices<'a>,
    /// The paths whose last digits may differ.
    pub inexact: PathSet,
    pub doubt: Option<String>,
}

#[derive(Clone, Copy)]
pub struct Scope {
    /// Whether the server may have indexes beside that on `_id`, which decide the order of a scan.
    pub has_indexes: bool,
    /// Whether to look for ties inside groups, which holds a value of each document in memory.
    pub finds_ties: bool,
}

struct Walk<'a, 'r> {
    runner: &'r Runner,
    arena: &'a Arena,
    scope: Scope,
    choices: Choices<'a>,
    links: usize,
    doubt: Option<String>,
}

/// The plan has been through the required rules of the optimizer, and no others.
pub fn derive<'a>(
    plan: &Plan,
    runner: &Runner,
    scope: Scope,
    arena: &'a Arena,
) -> Result<Legal<'a>> {
    let mut walk = Walk {
        runner,
        arena,
        scope,
        choices: Choices::default(),
        links: 0,
        doubt: None,
    };
    let mut flow = walk.plan(plan, None)?;
    let runs = walk.documents(&mut flow)?;
    Ok(Legal {
        runs,
        choices: walk.choices,
        inexact: flow.inexact,
        doubt: walk.doubt,
    })
}

impl Walk<'_, '_> {
    fn doubt(&mut self, doubt: &str) {
        self.doubt.get_or_insert_with(|| doubt.to_owned());
    }
}
