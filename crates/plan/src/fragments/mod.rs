//! A query in several processes runs as plan fragments, with an exchange between each and the next.
//!
//! The tasks of a fragment each have a stretch of the documents, and those stretches are in order. A fragment runs stages
//! that need no other stretch, and ends at one that does. The next fragment finishes that stage, or else the caller does,
//! with all that is left. So `$match, $group, $sort` is a scan with a partial group, a final group, and a sort.

mod broadcast;
mod order;

use aggrow_value::Variable;

use crate::{Expr, Group, Origin, Plan, Scan, Sort, Stage, TopK};

pub struct FragmentedPlan {
    scan: Scan,
    /// They keep the order of groups, and each has the stage that one process would run in its place, if any.
    stages: Vec<Stage>,
    originals: Vec<Option<Stage>>,
}

/// Where a fragment lies in the plan.
#[derive(Clone, Copy, Default)]
pub struct Position {
    /// The stage that it finishes; `None` for the fragment that scans.
    pub start: Option<usize>,
    /// A stage that is left to the caller, because what it would broadcast is too large.
    pub refused: Option<usize>,
}

pub struct Fragment {
    pub plan: Plan,
    /// Whether it receives the states of its first stage, a `$group`, and not documents.
    pub merges_groups: bool,
    pub broadcasts: Vec<Broadcast>,
    pub exchange: Exchange,
    /// The stage that it ends at, or the number of stages.
    pub end: usize,
    /// Whether a task may give something else when it is run again. Only the caller, who takes each result once, may
    /// then see it.
    pub is_volatile: bool,
}

/// A plan that the caller runs once, and whose result each task gets.
pub struct Broadcast {
    /// The stage that reads it.
    pub stage: usize,
    pub plan: Plan,
}

/// What the tasks of a fragment hand on.
pub enum Exchange {
    /// Documents, for the caller.
    Gather,
    /// Documents, to be partitioned by ranges of a sort's keys.
    Ranges(Ranges),
    /// The states of groups, partitioned by the hashes of their keys.
    Groups(Group),
}

#[derive(Clone)]
pub struct Ranges {
    pub sort: Sort,
    /// Whether only the first key counts, and documents in which it is equal stay together.
    pub is_by_partition: bool,
}

impl FragmentedPlan {
    /// `None` if the plan reads no collection, or sorts by row ids, which hold only within one process.
    pub fn new(plan: &Plan) -> Option<FragmentedPlan> {
        let Origin::Scan(scan) = &plan.origin else {
            return None;
        };
        if scan.has_row_ids {
            return None;
        }
        let (stages, originals) = order::kept(&plan.stages);
        Some(FragmentedPlan {
            scan: scan.clone(),
            stages,
            originals,
        })
    }

    pub fn scan(&self) -> &Scan {
        &self.scan
    }

    /// Whether that stage is the sort of a window with partitions.
    fn partitions(&self, at: usize) -> bool {
        matches!(&self.stages[at..], [Stage::Sort(sort) | Stage::TopK(TopK { sort, .. }), Stage::Window(_), ..]
            if sort.by.0[0].variable == Variable::KEY)
    }

    pub fn fragment(&self, Position { start, refused }: Position) -> Fragment {
        let mut plan = Plan::new(if start.is_some() {
            Origin::Input
        } else {
            Origin::Scan(self.scan.clone())
        });
        let mut end = start.map_or(0, |at| at + 1 + usize::from(self.partitions(at)));
        let mut broadcasts = Vec::new();
        plan.stages
            .extend_from_slice(&self.stages[start.unwrap_or(0)..end]);
        let mut inner_plans = Vec::new();
        while let Some(mut stage) = self
            .stages
            .get(end)
            .filter(|stage| stage.is_row_wise())
            .cloned()
        {
            if refused == Some(end) || !broadcast::take(&mut stage, &[], &mut inner_plans) {
                break;
            }
            broadcasts.extend(
                inner_plans[broadcasts.len()..]
                    .iter()
                    .map(|plan| Broadcast {
                        stage: end,
                        plan: plan.clone(),
                    }),
            );
            plan.stages.push(stage);
            end += 1;
        }
        let ranges = |sort: &Sort| {
            Exchange::Ranges(Ranges {
                sort: with_keys(sort),
                is_by_partition: self.partitions(end),
            })
        };
        let (partial, exchange) = match &self.stages[end..] {
            [Stage::Group(group), ..] => (None, Exchange::Groups(group.clone())),
            [Stage::Sort(sort), ..] => (None, ranges(sort)),
            [Stage::TopK(top), ..] => {
                let partial = TopK {
                    sort: with_keys(&top.sort),
                    skip: 0,
                    is_partial: true,
                    ..*top
                };
                (
                    Some(Stage::TopK(partial)),
                    if top.is_per_key {
                        ranges(&top.sort)
                    } else {
                        Exchange::Gather
                    },
                )
            }
            [Stage::Limit(count), ..] => (Some(Stage::Limit(*count)), Exchange::Gather),
            [Stage::Skip(skip), Stage::Limit(count), ..] => (
                Some(Stage::Limit(skip.saturating_add(*count))),
                Exchange::Gather,
            ),
            _ => (None, Exchange::Gather),
        };
        plan.stages.extend(partial);
        let is_volatile = plan.contains(&Expr::is_volatile)
            || (matches!(exchange, Exchange::Groups(_))
                && self.stages[end].contains(&Expr::is_volatile));
        let exchange = if is_volatile && matches!(exchange, Exchange::Ranges(_)) {
            Exchange::Gather
        } else {
            exchange
        };
        let merges_groups = start.is_some_and(|at| matches!(self.stages[at], Stage::Group(_)));
        Fragment {
            plan,
            merges_groups,
            broadcasts,
            exchange,
            end,
            is_volatile,
        }
    }

    /// What the caller runs if it takes over at a stage. Its input is in order once it has passed one that needs all.
    pub fn rest(&self, at: usize) -> Plan {
        let blocking = (at..self.stages.len()).find(|&at| !self.stages[at].is_row_wise());
        let ordered = blocking.map_or(self.stages.len(), |at| at + 1);
        let stages = self.stages[at..ordered]
            .iter()
            .chain(self.originals[ordered..].iter().flatten());
        Plan {
            origin: Origin::Input,
            stages: stages.cloned().collect(),
        }
    }

    /// The fragments as text, if every shuffle is large.
    pub fn lines(&self) -> Vec<String> {
        let mut lines = vec!["For each split:".to_owned()];
        let mut start = None;
        let indented = |lines: Vec<String>, skipped| {
            lines
                .into_iter()
                .skip(skipped)
                .map(|line| format!("  {line}"))
        };
        loop {
            let fragment = self.fragment(Position {
                start,
                refused: None,
            });
            lines.extend(indented(fragment.plan.lines(), start.is_some().into()));
            for (number, Broadcast { plan, .. }) in (1..).zip(&fragment.broadcasts) {
                lines.push(format!("  Broadcast {number}, from the caller:"));
                lines.extend(indented(indented(plan.lines(), 0).collect(), 0));
            }
            if let Exchange::Groups(group) = &fragment.exchange {
                lines.push(format!("  Partial {group}"));
            }
            lines.push(
                match fragment.exchange {
                    Exchange::Groups(_) if !fragment.is_volatile => {
                        "Shuffled by the hash of the key, for each bucket:"
                    }
                    Exchange::Ranges(ranges) if ranges.is_by_partition => {
                        "Shuffled by partition, for each range of them:"
                    }
                    Exchange::Ranges(_) => "Shuffled by the sort keys, for each range of them:",
                    _ => {
                        lines.push("Merged in the caller:".to_owned());
                        let rest = self.rest(fragment.end);
                        lines.extend(indented(rest.lines(), (!rest.stages.is_empty()).into()));
                        return lines;
                    }
                }
                .to_owned(),
            );
            start = Some(fragment.end);
        }
    }
}

/// The sort, for one whose output is sorted again.
fn with_keys(sort: &Sort) -> Sort {
    let mut sort = sort.clone();
    sort.by.collect_paths(&mut sort.keep);
    sort
}
