//! Conditional expressions. Each branch runs on the rows that reach it, so an untaken one raises no error.

use std::fmt::{self, Display, Formatter};

use aggrow_column::masks::filled;
use aggrow_column::{Column, Rows};
use aggrow_value::{Error, Result, Span, codes, error};
use arrow::buffer::BooleanBuffer;

use super::kernels::{choose, truth};
use super::node::{Node, Operation, list};
use super::scope::Scope;
use super::short_circuit::ShortCircuit;

codes! { NO_BRANCH_MATCHES = 40066, NO_CONSTANT_BRANCH_MATCHES = 40069 }

/// `$or` if a true operand is `decisive`, `$and` if a false one is.
pub struct Connective {
    pub operands: Vec<Operand>,
    pub decisive: bool,
}

pub struct Operand {
    pub node: Node,
    pub can_fail: bool,
}

impl Operation for Connective {
    fn compute(&self, scope: &Scope<'_>) -> Result<Column> {
        let mut rows = ShortCircuit::new(scope, self.decisive);
        for operand in &self.operands {
            let test = |scope: &Scope<'_>| Ok(truth(&operand.node.compute(scope)?));
            if rows.is_decided() {
                break;
            } else if operand.can_fail {
                rows.test_undecided(test)?;
            } else {
                rows.test_all(test)?;
            }
        }
        Ok(Column::bools(rows.finish()))
    }
}

impl Display for Connective {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let name = if self.decisive { "$or" } else { "$and" };
        write!(
            f,
            "{name}({})",
            list(self.operands.iter().map(|operand| &operand.node))
        )
    }
}

pub struct IfNullNode {
    pub operands: Vec<Node>,
}

impl Operation for IfNullNode {
    fn compute(&self, scope: &Scope<'_>) -> Result<Column> {
        let mut steps = Vec::new();
        let mut scope = scope.clone();
        let (last, earlier) = self.operands.split_last().expect("$ifNull has operands");
        for operand in earlier {
            let values = operand.compute(&scope)?;
            let nullish = values.nullish();
            if nullish.count_set_bits() == 0 {
                return Ok(unfold(steps, values));
            }
            scope = scope.filter(&nullish);
            let settled = !&nullish;
            steps.push(Step {
                values: values.filter(&settled),
                settled,
            });
        }
        Ok(unfold(steps, last.compute(&scope)?))
    }
}

impl Display for IfNullNode {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "$ifNull({})", list(&self.operands))
    }
}

/// `$switch` and `$cond`.
pub struct SwitchNode {
    pub branches: Vec<Branch>,
    pub default: Option<Node>,
    pub has_constant_cases: bool,
    /// Whether its cases are so few and cheap that testing all rows beats gathering those that are left.
    pub tests_all_rows: bool,
    pub span: Option<Span>,
}

pub struct Branch {
    pub case: Node,
    pub then: Node,
}

impl Operation for SwitchNode {
    fn compute(&self, scope: &Scope<'_>) -> Result<Column> {
        if self.tests_all_rows {
            return self.compute_by_masks(scope);
        }
        let mut steps = Vec::new();
        let mut scope = scope.clone();
        for Branch { case, then } in &self.branches {
            let settled = truth(&case.compute(&scope)?);
            let values = then.compute_where(&scope, &settled)?;
            scope = scope.filter(&!&settled);
            steps.push(Step { values, settled });
        }
        let rest = self.otherwise(&scope, &filled(scope.len, true))?;
        Ok(unfold(steps, rest))
    }
}

impl SwitchNode {
    fn compute_by_masks(&self, scope: &Scope<'_>) -> Result<Column> {
        let mut open = filled(scope.len, true);
        let mut branch_of_row = vec![self.branches.len() as u8; scope.len];
        let mut parts = Vec::new();
        for (number, Branch { case, then }) in (0..).zip(&self.branches) {
            let settled = &truth(&case.compute(scope)?) & &open;
            parts.push(then.compute_where(scope, &settled)?);
            for &row in Rows::of(&settled).iter() {
                branch_of_row[row as usize] = number;
            }
            open = &open ^ &settled;
        }
        parts.push(self.otherwise(scope, &open)?);
        Ok(Column::merge_by_tags(&branch_of_row, parts))
    }

    /// The results of the rows that no case has taken.
    fn otherwise(&self, scope: &Scope<'_>, open: &BooleanBuffer) -> Result<Column> {
        match &self.default {
            Some(default) => default.compute_where(scope, open),
            None if open.count_set_bits() == 0 => Ok(Column::missing(0)),
            None => Err(self.no_match()),
        }
    }

    fn no_match(&self) -> Error {
        let code = if self.has_constant_cases {
            NO_CONSTANT_BRANCH_MATCHES
        } else {
            NO_BRANCH_MATCHES
        };
        error!(code, "no branch of $switch matches, and it has no default").at(self.span)
    }
}

impl Display for SwitchNode {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let branches = self
            .branches
            .iter()
            .map(|Branch { case, then }| format!("{case} => {then}"));
        let default = self.default.iter().map(|default| format!("else {default}"));
        write!(f, "$switch({})", list(branches.chain(default)))
    }
}

/// Some of the rows that the steps before this one had left, and their results.
struct Step {
    settled: BooleanBuffer,
    values: Column,
}

/// Joins the results of steps with those of the rows that none settled.
fn unfold(steps: Vec<Step>, rest: Column) -> Column {
    steps
        .into_iter()
        .rfold(rest, |rest, step| choose(&step.settled, step.values, rest))
}
