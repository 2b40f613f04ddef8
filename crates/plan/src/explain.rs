//! Plans as text: one line for each operator, in the order that documents flow. Inner plans are indented.

use std::fmt::{self, Display, Formatter};

use aggrow_functions::Signature;
use aggrow_value::PathSet;

use crate::{
    Accumulation, Action, Collection, Densify, DensifyBounds, Expr, Fields, Frame, FrameUnit,
    Group, JoinKey, LoopKind, Mode, Origin, Plan, Projection, Sort, Stage, Variable,
    WindowFunction, WindowOutput,
};

fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    items
        .into_iter()
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(", ")
}

impl Plan {
    pub fn lines(&self) -> Vec<String> {
        let mut lines = vec![self.origin.to_string()];
        for stage in &self.stages {
            lines.push(stage.to_string());
            let is_idle = |plan: &&Plan| {
                matches!((stage, &plan.origin), (Stage::Lookup(_), Origin::Input))
                    && plan.stages.is_empty()
            };
            let inner = stage
                .plans()
                .into_iter()
                .filter(|plan| !is_idle(plan))
                .flat_map(Plan::lines);
            lines.extend(inner.map(|line| format!("  {line}")));
        }
        lines
    }
}

impl Display for Origin {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Origin::Documents(expr, _) => write!(f, "Documents {expr}"),
            Origin::Input => f.write_str("Input"),
            Origin::Scan(scan) => {
                match &scan.collection {
                    Collection::Start => write!(f, "Scan paths={}", scan.paths)?,
                    Collection::Named(name) => write!(f, "Scan {name} paths={}", scan.paths)?,
                    Collection::Qualified { database, name } => {
                        write!(f, "Scan {database}.{name} paths={}", scan.paths)?
                    }
                    Collection::Stored(destination) => write!(f, "Scan {destination}")?,
                    Collection::Broadcast(number) => write!(f, "Scan broadcast {}", number + 1)?,
                }
                scan.filter
                    .iter()
                    .try_for_each(|filter| write!(f, " filter={filter}"))
            }
        }
    }
}

impl Display for Stage {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Stage::Match(predicate) => write!(f, "Match {predicate}"),
            Stage::Project(projection) => projection.fmt(f),
            Stage::Unwind(unwind) => {
                write!(
                    f,
                    "Unwind {}{}",
                    unwind.path,
                    if unwind.preserve { " preserving" } else { "" }
                )?;
                unwind
                    .index
                    .iter()
                    .try_for_each(|index| write!(f, " index={index}"))
            }
            Stage::Group(group) => group.fmt(f),
            Stage::Sort(sort) => write!(f, "Sort {sort}"),
            Stage::TopK(top) => {
                let skip = if top.skip > 0 {
                    format!(" skip={}", top.skip)
                } else {
                    String::new()
                };
                let each = if top.is_per_key { " for each key" } else { "" };
                write!(f, "TopK k={}{each}{skip} {}", top.k, top.sort)
            }
            Stage::Limit(count) => write!(f, "Limit {count}"),
            Stage::Skip(count) => write!(f, "Skip {count}"),
            Stage::Replace(expr, _) => write!(f, "Replace {expr}"),
            Stage::Redact(redact) => write!(f, "Redact {} by {}", redact.current, redact.verdict),
            Stage::Annotate(variable, expr) => write!(f, "Annotate {variable}={expr}"),
            Stage::Search(search) => write!(f, "Search {search}"),
            Stage::Measure(measure) => measure.fmt(f),
            Stage::BucketAuto(buckets) => {
                write!(f, "BucketAuto {} count={}", buckets.key, buckets.count)?;
                if let Some(series) = &buckets.granularity {
                    write!(f, " granularity={}", series.name)?;
                }
                write!(f, ", {}", list(&buckets.accumulations))
            }
            Stage::Window(window) => write!(
                f,
                "Window {}",
                describe_fields(&window.fields, "", &window.outputs)
            ),
            Stage::Densify(densify) => densify.fmt(f),
            Stage::Lookup(lookup) => {
                write!(f, "Lookup as={} {}", lookup.output, lookup.key)?;
                lookup
                    .variables
                    .iter()
                    .try_for_each(|(variable, expr)| write!(f, ", {variable}={expr}"))
            }
            Stage::GraphLookup(graph) => {
                write!(
                    f,
                    "GraphLookup as={} start={} from={} to={}",
                    graph.output, graph.start, graph.from, graph.to
                )?;
                graph
                    .max_depth
                    .iter()
                    .try_for_each(|depth| write!(f, " maxDepth={depth}"))
            }
            Stage::Union(_) => f.write_str("Union"),
            Stage::Facet(facets) => {
                write!(f, "Facet {}", list(facets.iter().map(|(name, _)| name)))
            }
            Stage::Store(store) => match &store.merge {
                Some(merge) => write!(f, "Merge {} on=[{}]", store.destination, list(&merge.on)),
                None => write!(f, "Out {}", store.destination),
            },
        }
    }
}

impl Display for JoinKey {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            JoinKey::All => f.write_str("all"),
            JoinKey::Fields { local, foreign } => write!(f, "hash=[{local} = {foreign}]"),
            JoinKey::Equal(pairs) => write!(
                f,
                "hash=[{}]",
                list(pairs.iter().map(|(a, b)| format!("{a} = {b}")))
            ),
            JoinKey::InOuter(outer, foreign) => write!(f, "hash=[{foreign} in {outer}]"),
            JoinKey::InForeign(outer, foreign) => write!(f, "hash=[{outer} in {foreign}]"),
        }
    }
}

impl Display for WindowOutput {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.describe(&self.input, f)
    }
}

impl WindowOutput {
    /// Writes the function and its frame, with that form of its input.
    pub fn describe(&self, input: &dyn Display, f: &mut Formatter<'_>) -> fmt::Result {
        match self.function {
            WindowFunction::Rank { .. } | WindowFunction::DocumentNumber => {
                write!(f, "{}()", self.name)?
            }
            _ => write!(f, "{}({input})", self.name)?,
        }
        let unit = match self.frame {
            _ if self.frame.is_whole() => return Ok(()),
            Frame {
                unit: FrameUnit::Documents,
                ..
            } => "documents",
            Frame {
                unit: FrameUnit::Range,
                ..
            } => "range",
            Frame {
                unit: FrameUnit::Time(unit),
                ..
            } => unit.name(),
        };
        let bounds = [&self.frame.lower, &self.frame.upper];
        write!(
            f,
            " {unit}=[{}]",
            list(bounds.map(|bound| {
                bound
                    .distance()
                    .map_or("unbounded".into(), |at| at.to_string())
            }))
        )
    }
}

impl Display for Densify {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "Densify {} step={:?}", self.field, self.step)?;
        if let Some(unit) = &self.unit {
            write!(f, " {}", unit.name())?;
        }
        match &self.bounds {
            DensifyBounds::Full => f.write_str(" bounds=full")?,
            DensifyBounds::Partition => f.write_str(" bounds=partition")?,
            DensifyBounds::Between(lower, upper) => write!(f, " bounds=[{lower:?}, {upper:?}]")?,
        }
        if self.partition.is_empty() {
            Ok(())
        } else {
            write!(f, " partition=[{}]", list(&self.partition))
        }
    }
}

/// The paths of a tree of actions, each with the value that it is set to.
pub fn describe_fields(fields: &Fields, prefix: &str, values: &[impl Display]) -> String {
    list(fields.iter().map(|(name, action)| match action {
        Action::Listed => format!("{prefix}{name}"),
        Action::Compute(index) => format!("{prefix}{name}={}", values[*index]),
        Action::Nested(fields) => describe_fields(fields, &format!("{prefix}{name}."), values),
    }))
}

impl Display for Sort {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "by={}", self.by)?;
        if self.keep == PathSet::Whole {
            Ok(())
        } else {
            write!(f, " keep={}", self.keep)
        }
    }
}

impl Display for Mode {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Mode::Include => "Project",
            Mode::Exclude => "Unset",
            Mode::Add => "Set",
        })
    }
}

impl Display for Projection {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let fields = describe_fields(&self.fields, "", &self.expressions);
        write!(f, "{} {fields}", self.mode)
    }
}

impl Display for Group {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str("Group _id=")?;
        match &self.key.names {
            Some(names) => {
                Expr::Object(names.iter().cloned().zip(self.key.parts.clone()).collect()).fmt(f)?
            }
            None => self.key.parts[0].fmt(f)?,
        }
        if let Some(sort) = &self.order {
            write!(f, " in order {}", sort.by)?;
        }
        self.accumulations
            .iter()
            .try_for_each(|accumulation| write!(f, ", {accumulation}"))
    }
}

impl Display for Accumulation {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}({}", self.name, self.accumulator.name, self.input)?;
        if let Some(n) = &self.n {
            write!(f, ", n={n}")?;
        }
        if let Some(by) = &self.sort_by {
            write!(f, ", by={by}")?;
        }
        f.write_str(")")
    }
}

impl Display for Expr {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Expr::Constant(constant) => constant.get().fmt(f),
            Expr::Path(variable, path) if path.is_empty() => variable.fmt(f),
            Expr::Path(Variable::ROOT, path) => write!(f, "${path}"),
            Expr::Path(variable, path) => write!(f, "{variable}.{path}"),
            Expr::Object(fields) => write!(
                f,
                "{{{}}}",
                list(fields.iter().map(|(name, x)| format!("{name}: {x}")))
            ),
            Expr::Array(items) => write!(f, "[{}]", list(items)),
            Expr::Call(call)
                if let Signature::Named(named) | Signature::DateInZone(named) =
                    call.function.signature =>
            {
                let given = call
                    .arguments
                    .iter()
                    .enumerate()
                    .filter(|(index, _)| call.omitted >> index & 1 == 0);
                let arguments = given.map(|(index, argument)| {
                    format!("{}={argument}", named.parameters[index].name)
                });
                write!(f, "{}({})", call.function.name, list(arguments))
            }
            Expr::Call(call) => write!(f, "{}({})", call.function.name, list(&call.arguments)),
            Expr::And(operands) => write!(f, "$and({})", list(operands)),
            Expr::Or(operands) => write!(f, "$or({})", list(operands)),
            Expr::IfNull(operands) => write!(f, "$ifNull({})", list(operands)),
            Expr::Switch(switch) => {
                let branches = switch
                    .branches
                    .iter()
                    .map(|(case, then)| format!("{case} => {then}"));
                write!(
                    f,
                    "$switch({})",
                    list(branches.chain(switch.default.iter().map(|x| format!("else {x}"))))
                )
            }
            Expr::Let(bindings, body) => {
                write!(
                    f,
                    "$let({} in {body})",
                    list(bindings.iter().map(|(name, x)| format!("{name}={x}")))
                )
            }
            Expr::Loop(each) => {
                write!(
                    f,
                    "{}({} in {}, {}",
                    each.kind.name(),
                    each.item,
                    each.input,
                    each.body
                )?;
                match &each.kind {
                    LoopKind::Filter { limit: Some(limit) } => write!(f, ", limit={limit})"),
                    LoopKind::Reduce { initial, value } => write!(f, ", {value}={initial})"),
                    _ => f.write_str(")"),
                }
            }
        }
    }
}
