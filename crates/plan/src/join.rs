//! The plans of `$lookup` and `$graphLookup`. A lookup is kept as a foreign side, a key and a body, so that the optimizer
//! can move work out of the body, which runs for each document, into the foreign side, which runs once.

use aggrow_value::{Error, Path, PathSet, Span, Variable};

use crate::{Expr, Plan};

/// For each document: the foreign documents that the key pairs it with go through the body, and the results become
/// an array in it.
#[derive(Clone, Debug)]
pub struct Lookup {
    /// It runs once, unless it [varies](Lookup::varies).
    pub foreign: Plan,
    pub key: JoinKey,
    pub body: Plan,
    /// What the body and the later stages need of a foreign document, and the join must therefore carry.
    pub keep: PathSet,
    /// Each reads the outer document.
    pub variables: Vec<(Variable, Expr)>,
    /// Those, and the variables of the lookups around this one.
    pub visible: Vec<Variable>,
    pub output: Path,
    /// A constant inside that fails, and does so only if a document arrives.
    pub failure: Option<Error>,
    pub span: Option<Span>,
}

#[derive(Clone, Debug)]
pub enum JoinKey {
    /// Every foreign document goes with every outer one.
    All,
    /// A value at the local path matches at the foreign one, as in a query.
    Fields { local: Path, foreign: Path },
    /// In each pair, an expression of the variables equals one of the foreign document.
    Equal(Vec<(Expr, Expr)>),
    /// The foreign expression is an item of the outer one.
    InOuter(Expr, Expr),
    /// The outer expression is an item of the foreign one.
    InForeign(Expr, Expr),
}

impl Lookup {
    /// Whether this expression itself may give something else for each outer document.
    pub fn varies(&self, expr: &Expr) -> bool {
        match expr {
            Expr::Path(variable, _) => self.visible.contains(variable),
            Expr::Call(call) => call.function.is_volatile,
            _ => false,
        }
    }
}

impl JoinKey {
    /// Pairs of an outer expression and a foreign one.
    fn sides(&self) -> Vec<(&Expr, &Expr)> {
        match self {
            JoinKey::All | JoinKey::Fields { .. } => Vec::new(),
            JoinKey::Equal(pairs) => pairs
                .iter()
                .map(|(outer, foreign)| (outer, foreign))
                .collect(),
            JoinKey::InOuter(outer, foreign) | JoinKey::InForeign(outer, foreign) => {
                vec![(outer, foreign)]
            }
        }
    }

    pub fn outer_expressions(&self) -> Vec<&Expr> {
        self.sides().into_iter().map(|(outer, _)| outer).collect()
    }

    pub fn outer_expressions_mut(&mut self) -> Vec<&mut Expr> {
        match self {
            JoinKey::All | JoinKey::Fields { .. } => Vec::new(),
            JoinKey::Equal(pairs) => pairs.iter_mut().map(|(outer, _)| outer).collect(),
            JoinKey::InOuter(outer, _) | JoinKey::InForeign(outer, _) => vec![outer],
        }
    }

    pub fn foreign_expressions(&self) -> Vec<&Expr> {
        self.sides()
            .into_iter()
            .map(|(_, foreign)| foreign)
            .collect()
    }

    pub fn collect_outer_paths(&self, paths: &mut PathSet) {
        if let JoinKey::Fields { local, .. } = self {
            paths.insert(local.before_index());
        }
    }

    pub fn collect_foreign_paths(&self, paths: &mut PathSet) {
        if let JoinKey::Fields { foreign, .. } = self {
            paths.insert(foreign.before_index());
        }
        for expr in self.foreign_expressions() {
            expr.collect_paths(paths);
        }
    }
}

/// For each document, the foreign documents that can be reached from `start`.
#[derive(Clone, Debug)]
pub struct GraphLookup {
    pub foreign: Plan,
    pub start: Expr,
    /// A document leads to those whose value at `to` is its own at `from`.
    pub from: Path,
    pub to: Path,
    pub max_depth: Option<u64>,
    /// Where to put each found document's distance.
    pub depth: Option<Path>,
    pub output: Path,
    pub span: Option<Span>,
}
