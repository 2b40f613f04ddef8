//! Plans as text: one line for each operator, in the order that documents flow.

use std::fmt::{self, Display, Formatter};

use aggrow_functions::Signature;
use aggrow_value::PathSet;

use crate::{
    Accumulation, Action, Expr, Fields, Group, LoopKind, Mode, Origin, Plan, Projection, Sort, Stage, Variable,
};

fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

impl Display for Plan {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.origin)?;
        self.stages.iter().try_for_each(|stage| writeln!(f, "{stage}"))
    }
}

impl Display for Origin {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Origin::Documents(expr, _) => write!(f, "Documents {expr}"),
            Origin::Scan(scan) => {
                write!(f, "Scan {} paths={}", scan.collection.as_deref().unwrap_or("input"), scan.paths)?;
                scan.filter.iter().try_for_each(|filter| write!(f, " filter={filter}"))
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
                write!(f, "Unwind {}{}", unwind.path, if unwind.preserve { " preserving" } else { "" })?;
                unwind.index.iter().try_for_each(|index| write!(f, " index={index}"))
            }
            Stage::Group(group) => group.fmt(f),
            Stage::Sort(sort) => write!(f, "Sort {sort}"),
            Stage::TopK(top) => {
                let skip = if top.skip > 0 { format!(" skip={}", top.skip) } else { String::new() };
                write!(f, "TopK k={}{skip} {}{}", top.k, top.sort, if top.fetch_late { " fetch=late" } else { "" })
            }
            Stage::Limit(count) => write!(f, "Limit {count}"),
            Stage::Skip(count) => write!(f, "Skip {count}"),
        }
    }
}

impl Display for Sort {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "by={}", self.by)?;
        if self.keep == PathSet::Whole { Ok(()) } else { write!(f, " keep={}", self.keep) }
    }
}

impl Display for Projection {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        fn flatten(fields: &Fields, prefix: &str, expressions: &[Expr]) -> String {
            list(fields.iter().map(|(name, action)| match action {
                Action::Listed => format!("{prefix}{name}"),
                Action::Compute(index) => format!("{prefix}{name}={}", expressions[*index]),
                Action::Nested(fields) => flatten(fields, &format!("{prefix}{name}."), expressions),
            }))
        }
        let name = match self.mode {
            Mode::Include => "Project",
            Mode::Exclude => "Unset",
            Mode::Add => "Set",
        };
        write!(f, "{name} {}", flatten(&self.fields, "", &self.expressions))
    }
}

impl Display for Group {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(if self.ordered { "Group _id=" } else { "Group unordered _id=" })?;
        match &self.key.names {
            Some(names) => Expr::Object(names.iter().cloned().zip(self.key.parts.clone()).collect()).fmt(f)?,
            None => self.key.parts[0].fmt(f)?,
        }
        self.accumulations.iter().try_for_each(|accumulation| write!(f, ", {accumulation}"))
    }
}

impl Display for Accumulation {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}({}", self.name, self.accumulator.name, self.input)?;
        self.n.iter().try_for_each(|n| write!(f, ", n={n}"))?;
        self.sort_by.iter().try_for_each(|by| write!(f, ", by={by}"))?;
        f.write_str(")")
    }
}

impl Display for Variable {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if *self == Variable::ROOT { f.write_str("$$ROOT") } else { write!(f, "$$v{}", self.0) }
    }
}

impl Display for Expr {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Expr::Constant(constant) => constant.get().fmt(f),
            Expr::Path(variable, path) if path.is_empty() => variable.fmt(f),
            Expr::Path(Variable::ROOT, path) => write!(f, "${path}"),
            Expr::Path(variable, path) => write!(f, "{variable}.{path}"),
            Expr::Object(fields) => write!(f, "{{{}}}", list(fields.iter().map(|(name, x)| format!("{name}: {x}")))),
            Expr::Array(items) => write!(f, "[{}]", list(items)),
            Expr::Call(call)
                if let Signature::Named(named) | Signature::DateInZone(named) = call.function.signature =>
            {
                let given = call.arguments.iter().enumerate().filter(|(index, _)| call.omitted >> index & 1 == 0);
                let arguments = given.map(|(index, argument)| format!("{}={argument}", named.parameters[index].name));
                write!(f, "{}({})", call.function.name, list(arguments))
            }
            Expr::Call(call) => write!(f, "{}({})", call.function.name, list(&call.arguments)),
            Expr::And(operands) => write!(f, "$and({})", list(operands)),
            Expr::Or(operands) => write!(f, "$or({})", list(operands)),
            Expr::IfNull(operands) => write!(f, "$ifNull({})", list(operands)),
            Expr::Switch(switch) => {
                let branches = switch.branches.iter().map(|(case, then)| format!("{case} => {then}"));
                write!(f, "$switch({})", list(branches.chain(switch.default.iter().map(|x| format!("else {x}")))))
            }
            Expr::Let(bindings, body) => {
                write!(f, "$let({} in {body})", list(bindings.iter().map(|(name, x)| format!("{name}={x}"))))
            }
            Expr::Loop(each) => {
                write!(f, "{}({} in {}, {}", each.kind.name(), each.item, each.input, each.body)?;
                match &each.kind {
                    LoopKind::Filter { limit: Some(limit) } => write!(f, ", limit={limit})"),
                    LoopKind::Reduce { initial, value } => write!(f, ", {value}={initial})"),
                    _ => f.write_str(")"),
                }
            }
        }
    }
}
