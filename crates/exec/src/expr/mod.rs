//! Evaluates an expression for all rows of a batch at once.

mod branch;
mod call;
mod compiled;
mod guard;
pub mod kernels;
mod loops;
pub mod predicate;
pub mod projection;
mod scope;

use std::sync::Arc;

use aggrow_column::{Arrays, Batch, Column, Objects};
use aggrow_plan::Expr;
use aggrow_value::{Collation, Constant, Result, Value};
pub use branch::{choose, truth};
pub use call::apply;
#[cfg(test)]
pub use call::by_definition;
pub use compiled::{Compiler, PhysicalExpr, PhysicalPredicate, PhysicalProjection};
pub use guard::Guard;
pub use scope::Scope;

use crate::runtime::resources::Resources;
use crate::runtime::split::split_to_fit;

/// Gives the value of an expression over one empty document.
pub fn constant_evaluator(
    resources: &Arc<Resources>,
) -> impl Fn(&Expr, &Collation) -> Result<Constant> {
    move |expr, collation| {
        let batch = Batch::new(Column::Constant(Constant::fixed(Value::Object(&[])), 1));
        Ok(Scope::within(&batch, collation, Some(resources))
            .compute(expr)?
            .constant(0))
    }
}

impl Scope<'_> {
    /// A value for each row. An error means that some row fails; with no rows there is none.
    pub fn evaluate(&self, expr: &Expr) -> Result<Column> {
        let (whole, mut parts, mut bytes) = (
            Guard {
                can_split: false,
                ..self.guard
            },
            Vec::new(),
            0,
        );
        for (rows, part) in split_to_fit(self.len, |rows| self.piece(rows).compute(expr)) {
            if rows.len() == self.len {
                return part;
            }
            bytes += parts.push_mut(part?).bytes();
            whole.admit_bytes(bytes, "an expression")?;
        }
        Ok(Column::concat(&parts))
    }

    /// The same, for a caller who tries fewer rows itself when these make too much.
    pub fn compute(&self, expr: &Expr) -> Result<Column> {
        if self.len == 0 {
            return Ok(Column::missing(0));
        }
        match expr {
            Expr::Constant(constant) => Ok(Column::Constant(constant.clone(), self.len)),
            Expr::Path(variable, path) => {
                self.guard
                    .admit_bytes(self.repeated_bytes(*variable, path), "an expression")?;
                Ok(self.path(*variable, path))
            }
            Expr::Object(fields) => {
                let children = fields
                    .iter()
                    .map(|(name, child)| Ok((name.clone(), self.compute(child)?)));
                let objects = Objects::uniform(self.len, children.collect::<Result<_>>()?).into();
                self.guard
                    .admit([&objects], "an object expression")
                    .map(|()| objects)
            }
            Expr::Array(items) => {
                let items = items
                    .iter()
                    .map(|item| Ok(self.compute(item)?.missing_as_null()))
                    .collect::<Result<Vec<_>>>()?;
                self.guard.admit(&items, "an array expression")?;
                let width = items.len();
                let interleaved = Column::merge((0..width).cycle().take(width * self.len), items);
                Ok(Arrays::with_lengths(
                    std::iter::repeat_n(width as u32, self.len),
                    interleaved,
                ))
            }
            Expr::Call(call) => call::evaluate(call, self).map_err(|error| error.at(call.span)),
            Expr::And(operands) => branch::connective(operands, false, self),
            Expr::Or(operands) => branch::connective(operands, true, self),
            Expr::IfNull(operands) => branch::if_null(operands, self),
            Expr::Switch(switch) => branch::switch(switch, self),
            Expr::Let(bindings, body) => {
                let mut inner = self.clone();
                for (variable, value) in bindings {
                    inner.bind(*variable, self.compute(value)?);
                }
                inner.compute(body)
            }
            Expr::Loop(each) => loops::evaluate(each, self).map_err(|error| error.at(each.span)),
        }
    }

    pub fn evaluate_all(&self, exprs: &[Expr]) -> Result<Vec<Column>> {
        exprs.iter().map(|expr| self.evaluate(expr)).collect()
    }
}
