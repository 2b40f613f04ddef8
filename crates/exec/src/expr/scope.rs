//! The rows that an expression runs on, and their variables.

use std::ops::Range;

use aggrow_column::{Batch, Column, Rows};
use aggrow_plan::{Expr, Variable};
use aggrow_value::{Collation, Name, PathSet};
use arrow::buffer::BooleanBuffer;

use super::Guard;
use crate::runtime::resources::Resources;
use crate::runtime::stream::TaskContext;

/// Narrowing a scope copies no column. Each variable keeps a list of rows instead, and only the paths that are then
/// read get gathered.
#[derive(Clone)]
pub struct Scope<'a> {
    pub len: usize,
    pub collation: &'a Collation,
    pub guard: Guard<'a>,
    bindings: Vec<Binding>,
}

#[derive(Clone)]
struct Binding {
    variable: Variable,
    column: Column,
    /// The column's row for each row of the scope; `None` if they are the same.
    rows: Option<Rows>,
}

impl<'a> Scope<'a> {
    pub fn new(batch: &Batch, context: &'a TaskContext) -> Scope<'a> {
        Scope::within(batch, &context.collation, Some(&context.resources))
    }

    pub fn within(
        batch: &Batch,
        collation: &'a Collation,
        resources: Option<&'a Resources>,
    ) -> Scope<'a> {
        let guard = Guard {
            resources,
            can_split: batch.len() > 1,
        };
        let mut scope = Scope {
            len: batch.len(),
            collation,
            guard,
            bindings: Vec::new(),
        };
        scope.bind(Variable::ROOT, batch.documents.clone());
        batch
            .metadata
            .iter()
            .for_each(|(variable, column)| scope.bind(*variable, column.clone()));
        scope
    }

    /// A scope that opens BSON once, for all those paths.
    pub fn opening(paths: &PathSet, batch: &Batch, context: &'a TaskContext) -> Scope<'a> {
        Scope::new(
            &batch.with_documents(batch.documents.project(paths)),
            context,
        )
    }

    /// A scope for those expressions, which opens BSON once for all that they read.
    pub fn reading<'e>(
        exprs: impl IntoIterator<Item = &'e Expr>,
        batch: &Batch,
        context: &'a TaskContext,
    ) -> Scope<'a> {
        let mut paths = PathSet::NONE;
        exprs
            .into_iter()
            .for_each(|expr| expr.collect_paths(&mut paths));
        Scope::new(
            &batch.with_documents(batch.documents.project(&paths)),
            context,
        )
    }

    pub fn bind(&mut self, variable: Variable, column: Column) {
        self.bindings.push(Binding {
            variable,
            column,
            rows: None,
        });
    }

    pub fn take(&self, rows: &Rows) -> Scope<'a> {
        let narrowed = |binding: &Binding| Binding {
            rows: Some(
                binding
                    .rows
                    .as_ref()
                    .map_or_else(|| rows.clone(), |earlier| rows.pick(earlier)),
            ),
            ..binding.clone()
        };
        Scope {
            len: rows.len(),
            bindings: self.bindings.iter().map(narrowed).collect(),
            ..*self
        }
    }

    /// Some rows, which count as documents of their own.
    pub(super) fn piece(&self, rows: Range<usize>) -> Scope<'a> {
        let piece = if rows.len() == self.len {
            self.clone()
        } else {
            self.take(&rows.map(|row| row as u32).collect())
        };
        Scope {
            guard: Guard {
                can_split: piece.len > 1,
                ..self.guard
            },
            ..piece
        }
    }

    /// About how much a path takes, if the scope repeats its rows, as that of a loop's items does; and else nothing.
    pub(super) fn repeated_bytes(&self, variable: Variable, path: &[Name]) -> usize {
        match self.locate(variable, path) {
            Some((column, Some(rows), _)) if rows.len() > column.len() => column.bytes_of(rows),
            _ => 0,
        }
    }

    pub fn filter(&self, mask: &BooleanBuffer) -> Scope<'a> {
        if mask.count_set_bits() == self.len {
            self.clone()
        } else {
            self.take(&Rows::of(mask))
        }
    }

    /// What a path gives in an expression.
    pub fn path(&self, variable: Variable, path: &[Name]) -> Column {
        let (column, rest) = self.nearest(variable, path);
        column.path(rest)
    }

    /// The column as far along a path as plain objects lead, and the rest of the path.
    pub fn nearest<'p>(&self, variable: Variable, path: &'p [Name]) -> (Column, &'p [Name]) {
        let Some((column, rows, rest)) = self.locate(variable, path) else {
            return (Column::missing(self.len), &[]);
        };
        (
            rows.map_or_else(|| column.clone(), |rows| column.take(rows)),
            rest,
        )
    }

    /// Of the variables only metadata can be absent: the parser resolves all others.
    fn locate<'p>(
        &self,
        variable: Variable,
        mut path: &'p [Name],
    ) -> Option<(&Column, Option<&Rows>, &'p [Name])> {
        let binding = self
            .bindings
            .iter()
            .rfind(|binding| binding.variable == variable)?;
        let mut column = &binding.column;
        while let (Column::Object(objects), [name, rest @ ..]) = (column, path) {
            (column, path) = (objects.get(name)?, rest);
        }
        Some((column, binding.rows.as_ref(), path))
    }
}
