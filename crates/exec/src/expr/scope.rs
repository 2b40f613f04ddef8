//! The rows that an expression runs on, and their variables.
//!
//! Branches and loops narrow a scope all the time, so that copies no column. Each variable keeps a list of rows
//! instead, and only the paths that are then read get gathered.

use std::ops::Range;
use std::sync::Arc;

use aggrow_column::{Batch, Column, Rows};
use aggrow_plan::Variable;
use aggrow_value::{Collation, Name, PathSet, Result};
use arrow::buffer::BooleanBuffer;

use super::guard::Guard;
use super::memo::{Invariants, Key, Memo, Selection, SubexpressionId};
use crate::runtime::context::TaskContext;
use crate::runtime::metrics::Metrics;
use crate::runtime::resources::Resources;

#[derive(Clone)]
pub struct Scope<'a> {
    pub len: usize,
    pub collation: &'a Collation,
    pub guard: Guard<'a>,
    /// Counts the values that go through a row-by-row definition.
    pub metrics: Option<&'a Metrics>,
    bindings: Vec<Binding>,
    memo: Memo,
    /// Set in the body of a loop that has invariant subexpressions.
    enclosing: Option<Enclosing<'a>>,
}

#[derive(Clone)]
struct Enclosing<'a> {
    outer: Arc<OuterScope<'a>>,
    /// Its row for each row of the inner scope. `None` if they are the same.
    rows: Option<Rows>,
}

/// The scope in which a loop stands.
struct OuterScope<'a> {
    scope: Scope<'a>,
    invariants: Invariants,
}

#[derive(Clone)]
struct Binding {
    variable: Variable,
    /// Tells it from other bindings of its variable, in the memo's keys.
    number: u64,
    values: Selection,
}

/// How far plain objects lead along a path.
struct Located<'s, 'p> {
    values: &'s Selection,
    column: &'s Column,
    rest: &'p [Name],
}

impl<'a> Scope<'a> {
    /// The rows of a batch, with its metadata and the operator's parameters as variables.
    pub fn new(batch: &Batch, context: &'a TaskContext) -> Scope<'a> {
        let mut scope = Scope::unbound(batch.len(), &context.collation, &context.resources);
        scope.metrics = Some(&context.metrics);
        for (variable, value) in context.parameters.iter() {
            scope.bind(*variable, Column::Constant(value.clone(), batch.len()));
        }
        scope.bind(Variable::ROOT, batch.documents.clone());
        for (variable, column) in &batch.metadata {
            scope.bind(*variable, column.clone());
        }
        scope
    }

    /// That many rows, outside any operator and with no variable.
    pub(super) fn unbound(
        len: usize,
        collation: &'a Collation,
        resources: &'a Resources,
    ) -> Scope<'a> {
        Scope {
            len,
            collation,
            guard: Guard {
                resources: Some(resources),
                can_split: len > 1,
            },
            metrics: None,
            bindings: Vec::new(),
            memo: Memo::default(),
            enclosing: None,
        }
    }

    /// A scope that opens BSON once, for all those paths.
    pub fn opening(paths: &PathSet, batch: &Batch, context: &'a TaskContext) -> Scope<'a> {
        Scope::new(
            &batch.with_documents(batch.documents.project(paths)),
            context,
        )
    }

    pub fn bind(&mut self, variable: Variable, column: Column) {
        self.bindings.push(Binding {
            variable,
            number: self.memo.number_binding(),
            values: Selection::all(column),
        });
    }

    /// Those rows. The new scope knows the common subexpressions that this one has computed so far.
    pub fn take(&self, rows: &Rows) -> Scope<'a> {
        let narrowed = |binding: &Binding| Binding {
            values: binding.values.take(rows),
            ..*binding
        };
        let enclosing = self.enclosing.as_ref().map(|enclosing| Enclosing {
            outer: enclosing.outer.clone(),
            rows: Some(match &enclosing.rows {
                Some(earlier) => rows.pick(earlier),
                None => rows.clone(),
            }),
        });
        Scope {
            len: rows.len(),
            enclosing,
            bindings: self.bindings.iter().map(narrowed).collect(),
            memo: self.memo.take(rows),
            ..*self
        }
    }

    pub fn filter(&self, mask: &BooleanBuffer) -> Scope<'a> {
        if mask.count_set_bits() == self.len {
            self.clone()
        } else {
            self.take(&Rows::of(mask))
        }
    }

    /// Some rows, which can be split further only if they are several.
    pub(super) fn slice(&self, rows: Range<usize>) -> Scope<'a> {
        let mut slice = if rows.len() == self.len {
            self.clone()
        } else {
            self.take(&rows.map(|row| row as u32).collect())
        };
        slice.guard.can_split = slice.len > 1;
        slice
    }

    /// The values of a common subexpression that reads those variables. `compute` runs only if they are not known.
    pub(super) fn memoized(
        &self,
        subexpression: SubexpressionId,
        variables: &[Variable],
        compute: impl FnOnce() -> Result<Column>,
    ) -> Result<Column> {
        let binding = self
            .bindings
            .iter()
            .rfind(|binding| variables.contains(&binding.variable));
        let key = Key {
            subexpression,
            binding: binding.map(|binding| binding.number),
        };
        // If it is too large to repeat, the subexpression itself decides whether that is an error.
        if let Some(known) = self.memo.get(key)
            && self
                .guard
                .admit_bytes(known.repeated_bytes(&known.column), "an expression")
                .is_ok()
        {
            return Ok(known.gather(&known.column));
        }
        let values = compute()?;
        self.memo.insert(key, values.clone());
        Ok(values)
    }

    /// The same rows, from which those of a loop's body are taken.
    pub(super) fn entering_loop(&self, has_invariants: bool) -> Scope<'a> {
        let enclosing = has_invariants.then(|| Enclosing {
            outer: Arc::new(OuterScope {
                scope: self.clone(),
                invariants: Invariants::default(),
            }),
            rows: None,
        });
        Scope {
            enclosing,
            ..self.clone()
        }
    }

    /// The values of a subexpression that the innermost loop does not change. `compute` runs in the scope around that
    /// loop, on the rows whose value is not known yet.
    pub(super) fn outside_loop(
        &self,
        subexpression: SubexpressionId,
        compute: impl FnOnce(&Scope<'a>) -> Result<Column>,
    ) -> Result<Column> {
        let Some(Enclosing {
            outer,
            rows: Some(rows),
        }) = &self.enclosing
        else {
            unreachable!("a body runs on rows that were taken from its loop's")
        };
        let OuterScope { scope, invariants } = &**outer;
        let of_rows = |rows: &Rows| compute(&scope.take(rows));
        let known = invariants.get(subexpression, scope.len, rows, of_rows)?;
        self.guard
            .admit_bytes(known.repeated_bytes(&known.column), "an expression")?;
        Ok(known.gather(&known.column))
    }

    /// What gathering a path allocates, if the scope repeats its rows; and else nothing.
    pub(super) fn repeated_bytes(&self, variable: Variable, path: &[Name]) -> usize {
        self.locate(variable, path)
            .map_or(0, |found| found.values.repeated_bytes(found.column))
    }

    /// What a path gives in an expression.
    pub fn path(&self, variable: Variable, path: &[Name]) -> Column {
        let (column, rest) = self.nearest(variable, path);
        column.path(rest)
    }

    /// The column as far along a path as plain objects lead, and the rest of the path.
    pub fn nearest<'p>(&self, variable: Variable, path: &'p [Name]) -> (Column, &'p [Name]) {
        match self.locate(variable, path) {
            Some(found) => (found.values.gather(found.column), found.rest),
            None => (Column::missing(self.len), &[]),
        }
    }

    /// Of the variables only metadata can be absent: the parser resolves all others.
    fn locate<'p>(&self, variable: Variable, mut path: &'p [Name]) -> Option<Located<'_, 'p>> {
        let binding = self
            .bindings
            .iter()
            .rfind(|binding| binding.variable == variable)?;
        let mut column = &binding.values.column;
        while let (Column::Object(objects), [name, rest @ ..]) = (column, path) {
            column = objects.get(name)?;
            path = rest;
        }
        Some(Located {
            values: &binding.values,
            column,
            rest: path,
        })
    }
}
