//! The nodes that only name values or put them together: constants, paths, literals, `$let`, and common
//! subexpressions.

use std::fmt::{self, Display, Formatter};

use aggrow_column::{Arrays, Column, Objects};
use aggrow_plan::Variable;
use aggrow_value::{Constant, Name, Path, Result};

use super::memo::SubexpressionId;
use super::node::{Node, Operation, compute_all, list};
use super::scope::Scope;

pub struct ConstantNode(pub Constant);

impl Operation for ConstantNode {
    fn compute(&self, scope: &Scope<'_>) -> Result<Column> {
        Ok(Column::Constant(self.0.clone(), scope.len))
    }

    fn as_constant(&self) -> Option<&Constant> {
        Some(&self.0)
    }

    fn is_view(&self) -> bool {
        true
    }
}

impl Display for ConstantNode {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.0.get().fmt(f)
    }
}

pub struct PathNode {
    pub variable: Variable,
    pub path: Path,
}

impl Operation for PathNode {
    fn compute(&self, scope: &Scope<'_>) -> Result<Column> {
        let bytes = scope.repeated_bytes(self.variable, &self.path);
        scope.guard.admit_bytes(bytes, "an expression")?;
        Ok(scope.path(self.variable, &self.path))
    }

    fn is_view(&self) -> bool {
        true
    }
}

impl Display for PathNode {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.variable {
            variable if self.path.is_empty() => variable.fmt(f),
            Variable::ROOT => write!(f, "${}", self.path),
            variable => write!(f, "{variable}.{}", self.path),
        }
    }
}

pub struct ObjectNode {
    pub fields: Vec<(Name, Node)>,
}

impl Operation for ObjectNode {
    fn compute(&self, scope: &Scope<'_>) -> Result<Column> {
        let names = self.fields.iter().map(|(name, _)| name.clone());
        let children = compute_all(self.fields.iter().map(|(_, child)| child), scope)?;
        let objects = Objects::uniform(scope.len, names.zip(children).collect()).into();
        scope.guard.admit_values(&objects, "an object expression")?;
        Ok(objects)
    }
}

impl Display for ObjectNode {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let fields = self
            .fields
            .iter()
            .map(|(name, child)| format!("{name}: {child}"));
        write!(f, "{{{}}}", list(fields))
    }
}

pub struct ArrayNode {
    pub items: Vec<Node>,
}

impl Operation for ArrayNode {
    fn compute(&self, scope: &Scope<'_>) -> Result<Column> {
        const MAKER: &str = "an array expression";
        let items = compute_all(self.items.iter(), scope)?;
        let items: Vec<Column> = items.iter().map(Column::missing_as_null).collect();
        // A constant has no cells until it is among other items.
        let cells = items
            .iter()
            .map(|item| item.cell_bytes().max(size_of::<u128>()));
        let bytes = scope.len * cells.sum::<usize>();
        scope.guard.admit_bytes(bytes, MAKER)?;
        let width = items.len();
        let interleaved = Column::merge((0..width).cycle().take(width * scope.len), items);
        let lengths = std::iter::repeat_n(width as u32, scope.len);
        let arrays = Arrays::with_lengths(lengths, interleaved);
        scope.guard.admit_values(&arrays, MAKER)?;
        Ok(arrays)
    }
}

impl Display for ArrayNode {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "[{}]", list(&self.items))
    }
}

pub struct LetNode {
    pub bindings: Vec<(Variable, Node)>,
    pub body: Node,
}

impl Operation for LetNode {
    fn compute(&self, scope: &Scope<'_>) -> Result<Column> {
        let mut inner = scope.clone();
        let values = compute_all(self.bindings.iter().map(|(_, value)| value), scope)?;
        for ((variable, _), values) in self.bindings.iter().zip(values) {
            inner.bind(*variable, values);
        }
        self.body.compute(&inner)
    }
}

impl Display for LetNode {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let bindings = self
            .bindings
            .iter()
            .map(|(variable, value)| format!("{variable}={value}"));
        write!(f, "$let({} in {})", list(bindings), self.body)
    }
}

/// One occurrence of a common subexpression. Each has its own nodes, so that an error points at the one that ran.
pub struct CommonNode {
    pub id: SubexpressionId,
    /// Those that it reads and does not bind itself.
    pub variables: Vec<Variable>,
    pub node: Node,
    /// `explain` prints the first occurrence as `#1:` and the subexpression, and the others as `#1`.
    pub label: usize,
    pub is_first: bool,
}

impl Operation for CommonNode {
    fn compute(&self, scope: &Scope<'_>) -> Result<Column> {
        scope.memoized(self.id, &self.variables, || self.node.compute(scope))
    }
}

impl Display for CommonNode {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "#{}", self.label)?;
        if self.is_first {
            write!(f, ":{}", self.node)?;
        }
        Ok(())
    }
}
