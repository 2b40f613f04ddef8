//! The rows that an expression runs on, and their variables.

use aggrow_column::{Batch, Column, Rows};
use aggrow_plan::{Expr, Variable};
use aggrow_value::{Collation, Name, PathSet};
use arrow::buffer::BooleanBuffer;

/// Narrowing a scope copies no column. Each variable keeps a list of rows instead, and only the paths that are then
/// read get gathered.
#[derive(Clone)]
pub struct Scope<'a> {
    pub len: usize,
    pub collation: &'a Collation,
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
    pub fn new(batch: &Batch, collation: &'a Collation) -> Scope<'a> {
        let mut scope = Scope { len: batch.len(), collation, bindings: Vec::new() };
        scope.bind(Variable::ROOT, batch.documents.clone());
        batch.metadata.iter().for_each(|(variable, column)| scope.bind(*variable, column.clone()));
        scope
    }

    /// A scope for those expressions, which opens BSON once for all that they read.
    pub fn reading<'e>(
        exprs: impl IntoIterator<Item = &'e Expr>,
        batch: &Batch,
        collation: &'a Collation,
    ) -> Scope<'a> {
        let mut paths = PathSet::NONE;
        exprs.into_iter().for_each(|expr| expr.collect_paths(&mut paths));
        Scope::new(&batch.with_documents(batch.documents.cut(&paths)), collation)
    }

    pub fn bind(&mut self, variable: Variable, column: Column) {
        self.bindings.push(Binding { variable, column, rows: None });
    }

    pub fn take(&self, rows: &Rows) -> Scope<'a> {
        let narrowed = |binding: &Binding| Binding {
            rows: Some(binding.rows.as_ref().map_or_else(|| rows.clone(), |earlier| rows.pick(earlier))),
            ..binding.clone()
        };
        Scope { len: rows.len(), collation: self.collation, bindings: self.bindings.iter().map(narrowed).collect() }
    }

    pub fn filter(&self, mask: &BooleanBuffer) -> Scope<'a> {
        if mask.count_set_bits() == self.len { self.clone() } else { self.take(&Rows::of(mask)) }
    }

    /// What a path gives in an expression.
    pub fn path(&self, variable: Variable, path: &[Name]) -> Column {
        let (column, rest) = self.nearest(variable, path);
        column.path(rest)
    }

    /// The column as far along a path as plain objects lead, and the rest of the path.
    pub fn nearest<'p>(&self, variable: Variable, mut path: &'p [Name]) -> (Column, &'p [Name]) {
        let binding = self.bindings.iter().rfind(|binding| binding.variable == variable);
        // Only metadata can be absent: the parser resolves every other variable.
        let Some(Binding { column, rows, .. }) = binding else { return (Column::missing(self.len), &[]) };
        let mut column = column;
        while let (Column::Object(objects), [name, rest @ ..]) = (column, path) {
            let Some(child) = objects.get(name) else { return (Column::missing(self.len), &[]) };
            (column, path) = (child, rest);
        }
        (rows.as_ref().map_or_else(|| column.clone(), |rows| column.take(rows)), path)
    }
}
