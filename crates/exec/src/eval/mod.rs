//! Evaluates an expression for all rows of a batch at once.

mod branch;
mod call;
mod loops;
mod scope;

use aggrow_column::{Arrays, Batch, Column, Objects};
use aggrow_plan::Expr;
use aggrow_value::{Collation, Constant, Result, Value};
pub use branch::{choose, truth};
#[cfg(test)]
pub use call::by_definition;
pub use call::{MAX_ITEMS, apply};
pub use scope::Scope;

/// The value of an expression over one empty document.
pub fn evaluate_constant(expr: &Expr, collation: &Collation) -> Result<Constant> {
    let batch = Batch::new(Column::Constant(Constant::fixed(Value::Object(&[])), 1));
    Ok(Scope::new(&batch, collation).evaluate(expr)?.constant(0))
}

impl Scope<'_> {
    /// A value for each row. An error means that some row fails; with no rows there is none.
    pub fn evaluate(&self, expr: &Expr) -> Result<Column> {
        if self.len == 0 {
            return Ok(Column::missing(0));
        }
        match expr {
            Expr::Constant(constant) => Ok(Column::Constant(constant.clone(), self.len)),
            Expr::Path(variable, path) => Ok(self.path(*variable, path)),
            Expr::Object(fields) => {
                let children = fields.iter().map(|(name, child)| Ok((name.clone(), self.evaluate(child)?)));
                Ok(Objects::uniform(self.len, children.collect::<Result<_>>()?).into())
            }
            Expr::Array(items) => {
                let items =
                    items.iter().map(|item| Ok(self.evaluate(item)?.missing_as_null())).collect::<Result<Vec<_>>>()?;
                let width = items.len();
                let interleaved = Column::merge((0..width).cycle().take(width * self.len), items);
                Ok(Arrays::with_lengths(std::iter::repeat_n(width as u32, self.len), interleaved))
            }
            Expr::Call(call) => call::evaluate(call, self).map_err(|error| error.at(call.span)),
            Expr::And(operands) => branch::connective(operands, false, self),
            Expr::Or(operands) => branch::connective(operands, true, self),
            Expr::IfNull(operands) => branch::if_null(operands, self),
            Expr::Switch(switch) => branch::switch(switch, self),
            Expr::Let(bindings, body) => {
                let mut inner = self.clone();
                for (variable, value) in bindings {
                    inner.bind(*variable, self.evaluate(value)?);
                }
                inner.evaluate(body)
            }
            Expr::Loop(each) => loops::evaluate(each, self).map_err(|error| error.at(each.span)),
        }
    }

    pub fn evaluate_all(&self, exprs: &[Expr]) -> Result<Vec<Column>> {
        exprs.iter().map(|expr| self.evaluate(expr)).collect()
    }
}
