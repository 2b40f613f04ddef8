//! Cuts a plan into phases for several processes.
//!
//! The tasks of a phase each have a stretch of the documents, and those stretches are in order. A phase runs stages
//! that need no other stretch, and ends at one that does. The next phase finishes that stage, or else the caller does,
//! with all that is left.

mod broadcast;
mod order;

use aggrow_value::Variable;

use crate::optimize::MAX_FETCHED;
use crate::{Expr, Group, Origin, Plan, Scan, Sort, Stage, TopK};

pub struct Cut {
    scan: Scan,
    /// They keep the order of groups, and each has the stage that one process would run in its place, if any.
    stages: Vec<Stage>,
    plain: Vec<Option<Stage>>,
}

/// Where a phase lies in the plan.
#[derive(Clone, Copy)]
pub struct Place {
    /// The stage that it finishes; `None` for the phase that scans.
    pub start: Option<usize>,
    /// A stage that is left to the caller, because what it would broadcast is too large.
    pub refused: Option<usize>,
}

pub struct Phase {
    pub plan: Plan,
    /// Whether it receives the states of its first stage, a `$group`, and not documents.
    pub merges_groups: bool,
    /// What the plan's broadcasts are the results of, each with its stage.
    pub broadcasts: Vec<(usize, Plan)>,
    pub exchange: Exchange,
    /// The stage that it ends at, or the number of stages.
    pub end: usize,
    /// Whether a task may give something else when it is run again. Only the caller, who takes each result once, may
    /// then see it.
    pub is_volatile: bool,
}

/// What the tasks of a phase hand on.
pub enum Exchange {
    /// Documents, for the caller.
    Gather,
    /// Documents, to be dealt out by ranges of a sort's keys.
    Ranges(Ranges),
    /// The states of groups, dealt out by the hashes of their keys.
    Groups(Group),
}

#[derive(Clone)]
pub struct Ranges {
    pub sort: Sort,
    /// Whether only the first key counts, and documents in which it is equal stay together.
    pub is_by_partition: bool,
}

impl Cut {
    /// `None` if the plan reads no collection.
    pub fn new(plan: &Plan) -> Option<Cut> {
        let Origin::Scan(scan) = &plan.origin else {
            return None;
        };
        let (stages, plain) = order::kept(&plan.stages);
        Some(Cut {
            scan: scan.clone(),
            stages,
            plain,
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

    pub fn phase(&self, Place { start, refused }: Place) -> Phase {
        let mut plan = Plan::new(if start.is_some() {
            Origin::Input
        } else {
            Origin::Scan(self.scan.clone())
        });
        let (mut end, mut broadcasts) = (
            start.map_or(0, |at| at + 1 + usize::from(self.partitions(at))),
            Vec::new(),
        );
        plan.stages
            .extend_from_slice(&self.stages[start.unwrap_or(0)..end]);
        let mut shared = Vec::new();
        while let Some(mut stage) = self
            .stages
            .get(end)
            .filter(|stage| stage.is_row_wise())
            .cloned()
        {
            if refused == Some(end) || !broadcast::take(&mut stage, &[], &mut shared) {
                break;
            }
            broadcasts.extend(
                shared[broadcasts.len()..]
                    .iter()
                    .map(|plan| (end, plan.clone())),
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
                let fetch_late = top.fetch_late && top.k <= MAX_FETCHED;
                let partial = TopK {
                    sort: with_keys(&top.sort),
                    skip: 0,
                    fetch_late,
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
        Phase {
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
            .chain(self.plain[ordered..].iter().flatten());
        Plan {
            origin: Origin::Input,
            stages: stages.cloned().collect(),
        }
    }

    /// The phases as text, if every shuffle is large.
    pub fn lines(&self) -> Vec<String> {
        let (mut lines, mut start) = (vec!["For each split:".to_owned()], None);
        let indented = |lines: Vec<String>, skipped| {
            lines
                .into_iter()
                .skip(skipped)
                .map(|line| format!("  {line}"))
        };
        loop {
            let phase = self.phase(Place {
                start,
                refused: None,
            });
            lines.extend(indented(phase.plan.lines(), start.is_some().into()));
            for (number, (_, plan)) in (1..).zip(&phase.broadcasts) {
                lines.push(format!("  Broadcast {number}, from the caller:"));
                lines.extend(indented(indented(plan.lines(), 0).collect(), 0));
            }
            if let Exchange::Groups(group) = &phase.exchange {
                lines.push(format!("  Partial {group}"));
            }
            lines.push(
                match phase.exchange {
                    Exchange::Groups(_) if !phase.is_volatile => {
                        "Shuffled by the hash of the key, for each bucket:"
                    }
                    Exchange::Ranges(ranges) if ranges.is_by_partition => {
                        "Shuffled by partition, for each range of them:"
                    }
                    Exchange::Ranges(_) => "Shuffled by the sort keys, for each range of them:",
                    _ => {
                        lines.push("Merged in the caller:".to_owned());
                        let rest = self.rest(phase.end);
                        lines.extend(indented(rest.lines(), (!rest.stages.is_empty()).into()));
                        return lines;
                    }
                }
                .to_owned(),
            );
            start = Some(phase.end);
        }
    }
}

/// The sort, for one whose output is sorted again.
fn with_keys(sort: &Sort) -> Sort {
    let mut sort = sort.clone();
    sort.by.collect_paths(&mut sort.keep);
    sort
}
