//! The node that calls a function.
//!
//! Arguments are evaluated for all rows at once, though MongoDB skips some: those after a null that ends the call, and
//! a fallback such as `onError` in the rows that do not return it. Only when such an argument fails is it evaluated
//! again, on the rows that need it.

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use aggrow_column::{Column, Kind};
use aggrow_functions::Signature;
use aggrow_value::{Result, Span};

use super::function::{BoundFunction, Environment};
use super::kernels::choose;
use super::node::{BY_ROW, HeldValues, Node, Operation, list};
use super::scope::Scope;

pub struct CallNode {
    pub function: Arc<BoundFunction>,
    pub arguments: Vec<Node>,
    pub span: Option<Span>,
}

impl Operation for CallNode {
    fn compute(&self, scope: &Scope<'_>) -> Result<Column> {
        self.compute_arguments(scope)
            .and_then(|arguments| self.apply(&arguments, scope))
            .map_err(|error| error.at(self.span))
    }
}

impl CallNode {
    fn apply(&self, arguments: &[Column], scope: &Scope<'_>) -> Result<Column> {
        let environment = Environment {
            collation: scope.collation,
            guard: scope.guard,
            metrics: scope.metrics,
        };
        self.function.apply(arguments, scope.len, environment)
    }

    fn compute_arguments(&self, scope: &Scope<'_>) -> Result<Vec<Column>> {
        let function = self.function.function;
        let mut arguments = Vec::with_capacity(self.arguments.len());
        let mut failed_fallbacks = Vec::new();
        let mut held = HeldValues::new(self.arguments.len());
        for (index, argument) in self.arguments.iter().enumerate() {
            let values = match argument.compute(scope) {
                Err(_) if function.is_fallback(index) => {
                    failed_fallbacks.push(index);
                    Column::null(scope.len)
                }
                Err(_)
                    if function.stops_at_null
                        && let Some(ended) =
                            arguments.iter().map(Column::nullish).reduce(|a, b| &a | &b) =>
                {
                    let values = argument.compute(&scope.filter(&!&ended))?;
                    choose(&ended, Column::null(ended.count_set_bits()), values)
                }
                values => values?,
            };
            arguments.push(held.admit(argument, values, scope)?);
        }
        for index in failed_fallbacks {
            arguments[index] = self.fallback_where_returned(index, &arguments, scope)?;
        }
        Ok(arguments)
    }

    /// Evaluates a fallback on the rows that return it. A trial in which it alone is missing shows which they are.
    fn fallback_where_returned(
        &self,
        fallback: usize,
        arguments: &[Column],
        scope: &Scope<'_>,
    ) -> Result<Column> {
        let in_trial = |(index, column): (usize, &Column)| {
            if index == fallback {
                Column::missing(scope.len)
            } else if self.function.function.is_fallback(index) {
                Column::null(scope.len)
            } else {
                column.clone()
            }
        };
        let trial: Vec<_> = arguments.iter().enumerate().map(in_trial).collect();
        let returned = self
            .apply(&trial, scope)?
            .mask_kinds(|kind| kind == Kind::Missing);
        let values = self.arguments[fallback].compute(&scope.filter(&returned))?;
        let unused = Column::null(scope.len - values.len());
        Ok(choose(&returned, values, unused))
    }
}

/// A prepared constant is wrapped in what it became: `$hour(date=$at, timezone=zone("Asia/Tokyo"))`.
impl Display for CallNode {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let bound = &*self.function;
        let shown = |(index, argument): (usize, &Node)| {
            let value = match bound.prepared_form(index) {
                Some(form) => format!("{form}({argument})"),
                None => argument.to_string(),
            };
            match bound.function.signature {
                Signature::Named(named) | Signature::DateInZone(named) => {
                    let is_given = bound.omitted >> index & 1 == 0;
                    is_given.then(|| format!("{}={value}", named.parameters[index].name))
                }
                _ => Some(value),
            }
        };
        let mark = if bound.kernel.is_some() { "" } else { BY_ROW };
        let arguments = list(self.arguments.iter().enumerate().filter_map(shown));
        write!(f, "{}{mark}({arguments})", bound.function.name)
    }
}
