//! A physical plan as text: one line for each operator, in the order that documents flow. Inner plans are indented.

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use super::physical::{Operator, Origin, PhysicalPlan};
use crate::runtime::metrics::Metrics;

pub struct PlanLine {
    /// With its indentation.
    pub text: String,
    /// `None` for the heading of an inner plan.
    pub metrics: Option<Arc<Metrics>>,
    pub is_scan: bool,
}

impl PhysicalPlan {
    pub fn lines(&self) -> Vec<PlanLine> {
        let mut lines = Vec::new();
        self.write_lines(0, &mut lines);
        lines
    }

    fn write_lines(&self, depth: usize, lines: &mut Vec<PlanLine>) {
        let line = |depth: usize, text: &dyn Display, metrics: Option<&Arc<Metrics>>| PlanLine {
            text: format!("{}{text}", "  ".repeat(depth)),
            metrics: metrics.cloned(),
            is_scan: false,
        };
        if let Origin::Shared(shared) = &self.origin.kind {
            shared.write_lines(depth, lines);
        }
        // An inner plan's heading says what its input is.
        if depth == 0 || !self.reads_input() {
            lines.push(PlanLine {
                is_scan: matches!(self.origin.kind, Origin::Scan(..)),
                ..line(depth, &self.origin.kind, Some(&self.origin.metrics))
            });
        }
        for node in &self.operators {
            lines.push(line(depth, &node.kind, Some(&node.metrics)));
            for (heading, inner) in node.kind.inner_plans() {
                let does_nothing = inner.reads_input() && inner.operators.is_empty();
                if !does_nothing {
                    lines.push(line(depth + 1, &format_args!("{heading}:"), None));
                    inner.write_lines(depth + 2, lines);
                }
            }
        }
    }

    fn reads_input(&self) -> bool {
        matches!(self.origin.kind, Origin::Input)
    }
}

impl Operator {
    /// Each with its heading.
    fn inner_plans(&self) -> Vec<(&str, &PhysicalPlan)> {
        match self {
            Operator::Lookup(lookup) => vec![
                ("build side", &lookup.foreign),
                ("on the matches", &lookup.body),
            ],
            Operator::GraphLookup { foreign, .. } => vec![("build side", foreign)],
            Operator::Union(other) => vec![("then", other)],
            Operator::Branches(branches) => {
                branches.iter().map(|plan| ("branch", &**plan)).collect()
            }
            Operator::Facet(branches) => branches
                .iter()
                .map(|(name, plan)| (&**name, &**plan))
                .collect(),
            Operator::Merge {
                existing, update, ..
            } => vec![("into", existing), ("on the matches", update)],
            _ => Vec::new(),
        }
    }
}

impl Display for Origin {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Origin::Scan(scan, _) => scan.fmt(f),
            Origin::Documents(documents) => documents.fmt(f),
            Origin::Shared(_) => f.write_str("Replay, for each outer document"),
            Origin::Input => f.write_str("Input"),
            Origin::MergeAggregates { aggregate, .. } => write!(f, "Final {aggregate}"),
        }
    }
}

impl Display for Operator {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Operator::Transform(transform) => transform.fmt(f),
            Operator::Measure(measure) => measure.fmt(f),
            Operator::Limit(limit) => limit.fmt(f),
            Operator::Sort(sort) => write!(f, "Sort {sort}"),
            Operator::TopK(top_k) => top_k.fmt(f),
            Operator::Fetch(paths) => write!(f, "Fetch paths={paths}"),
            Operator::HashAggregate(aggregate) => aggregate.fmt(f),
            Operator::BucketAuto(buckets) => buckets.fmt(f),
            Operator::Window(window) => window.fmt(f),
            Operator::Densify(densify) => densify.fmt(f),
            Operator::Lookup(lookup) => lookup.join.fmt(f),
            Operator::GraphLookup { join, .. } => join.fmt(f),
            Operator::Union(_) => f.write_str("Union"),
            Operator::Branches(_) => f.write_str("Branches, over one scan"),
            Operator::Facet(_) => f.write_str("Facet"),
            Operator::Merge { merge, .. } => merge.fmt(f),
            Operator::UniqueIds { destination, .. } => {
                write!(f, "CheckUniqueIds, to be written as {destination}")
            }
        }
    }
}
