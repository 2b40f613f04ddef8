//! Expressions as the parser makes them and the optimizer rewrites them. The executor compiles them before they run.

use aggrow_functions::query::Query;
use aggrow_functions::{Function, expressions};
use aggrow_value::{Collation, Constant, Name, Path, PathSet, Result, Span, Value, Variable};

/// Evaluates an expression that reads no document. The executor supplies it, so that there is only one evaluator.
pub type Evaluator<'a> = &'a dyn Fn(&Expr, &Collation) -> Result<Constant>;

#[derive(Clone, Debug)]
pub enum Expr {
    Constant(Constant),
    /// What is at a path below a variable. The path maps over arrays.
    Path(Variable, Path),
    Object(Vec<(Name, Expr)>),
    Array(Vec<Expr>),
    Call(Call),
    And(Vec<Expr>),
    Or(Vec<Expr>),
    /// The first that is not nullish, or else the last.
    IfNull(Vec<Expr>),
    Switch(Box<Switch>),
    Let(Vec<(Variable, Expr)>, Box<Expr>),
    Loop(Box<Loop>),
}

#[derive(Clone, Debug)]
pub struct Call {
    pub function: &'static Function,
    pub arguments: Vec<Expr>,
    /// One bit for each named parameter that was left out.
    pub omitted: u32,
    pub span: Option<Span>,
}

/// `$switch` and `$cond`.
#[derive(Clone, Debug)]
pub struct Switch {
    /// Each a condition and its result.
    pub branches: Vec<(Expr, Expr)>,
    pub default: Option<Expr>,
    /// Whether a constant fails even in a branch that a constant condition rules out, as it does in `$cond`.
    pub folds_dead_branches: bool,
    pub span: Option<Span>,
}

/// `$map`, `$filter` and `$reduce`: a body that runs for each item of an array.
#[derive(Clone, Debug)]
pub struct Loop {
    pub kind: LoopKind,
    pub input: Expr,
    pub item: Variable,
    pub index: Variable,
    pub body: Expr,
    pub span: Option<Span>,
}

#[derive(Clone, Debug)]
pub enum LoopKind {
    Map,
    Filter { limit: Option<Expr> },
    Reduce { initial: Expr, value: Variable },
}

impl LoopKind {
    pub fn name(&self) -> &'static str {
        match self {
            LoopKind::Map => "$map",
            LoopKind::Filter { .. } => "$filter",
            LoopKind::Reduce { .. } => "$reduce",
        }
    }
}

/// The body of `children` and `children_mut`, which differ only in how they borrow.
macro_rules! children {
    ($expr:expr, $iter:ident, $($borrow:tt)+) => {
        match $expr {
            Expr::Constant(_) | Expr::Path(..) => Vec::new(),
            Expr::Object(fields) => fields.$iter().map(|(_, child)| child).collect(),
            Expr::Array(children) | Expr::And(children) | Expr::Or(children) | Expr::IfNull(children) => {
                children.$iter().collect()
            }
            Expr::Call(call) => call.arguments.$iter().collect(),
            Expr::Switch(switch) => {
                let Switch { branches, default, .. } = $($borrow)+ **switch;
                branches.$iter().flat_map(|(case, then)| [case, then]).chain(default).collect()
            }
            Expr::Let(bindings, body) => bindings.$iter().map(|(_, child)| child).chain([$($borrow)+ **body]).collect(),
            Expr::Loop(each) => match $($borrow)+ **each {
                Loop { input, body, kind: LoopKind::Filter { limit: Some(extra) }, .. }
                | Loop { input, body, kind: LoopKind::Reduce { initial: extra, .. }, .. } => vec![input, extra, body],
                Loop { input, body, .. } => vec![input, body],
            },
        }
    };
}

impl Expr {
    /// The whole document.
    pub fn root() -> Expr {
        Expr::Path(Variable::ROOT, Path::default())
    }

    pub fn variable(variable: Variable) -> Expr {
        Expr::Path(variable, Path::default())
    }

    /// What the document has at a dotted path.
    pub(crate) fn field(path: &str) -> Expr {
        Expr::Path(Variable::ROOT, Path::split(path))
    }

    pub(crate) fn constant(value: Value<'_>) -> Expr {
        Expr::Constant(Constant::new(value))
    }

    pub(crate) fn object<'n>(fields: impl IntoIterator<Item = (&'n str, Expr)>) -> Expr {
        Expr::Object(
            fields
                .into_iter()
                .map(|(name, value)| (name.into(), value))
                .collect(),
        )
    }

    /// A call that no pipeline has written out.
    pub(crate) fn call(function: &'static Function, arguments: impl Into<Vec<Expr>>) -> Expr {
        Expr::Call(Call {
            function,
            arguments: arguments.into(),
            omitted: 0,
            span: None,
        })
    }

    /// The same by the name of a function in the table.
    pub(crate) fn call_named(name: &str, arguments: impl Into<Vec<Expr>>) -> Expr {
        Expr::call(
            expressions::find(name).expect("it is in the table"),
            arguments,
        )
    }

    pub(crate) fn choice(condition: Expr, then: Expr, otherwise: Expr) -> Expr {
        Expr::Switch(Box::new(Switch {
            branches: vec![(condition, then)],
            default: Some(otherwise),
            folds_dead_branches: false,
            span: None,
        }))
    }

    /// Whether its value has the type of that name.
    pub(crate) fn has_type(self, name: &str) -> Expr {
        let own = Expr::call_named("$type", [self]);
        Expr::call_named("$eq", [own, Expr::constant(Value::String(name))])
    }

    pub fn is_root(&self) -> bool {
        matches!(self, Expr::Path(Variable::ROOT, path) if path.is_empty())
    }

    pub fn children(&self) -> Vec<&Expr> {
        children!(self, iter, &)
    }

    pub fn children_mut(&mut self) -> Vec<&mut Expr> {
        children!(self, iter_mut, &mut)
    }

    /// The variables that a `$let` or a loop defines for its body, which is its last child.
    pub fn bound_variables(&self) -> Vec<Variable> {
        match self {
            Expr::Let(bindings, _) => bindings.iter().map(|(variable, _)| *variable).collect(),
            Expr::Loop(each) => match each.kind {
                LoopKind::Reduce { value, .. } => vec![each.item, each.index, value],
                _ => vec![each.item, each.index],
            },
            _ => Vec::new(),
        }
    }

    pub fn as_constant(&self) -> Option<&Constant> {
        if let Expr::Constant(constant) = self {
            Some(constant)
        } else {
            None
        }
    }

    /// Whether this or any expression inside it is one of those sought.
    pub fn contains(&self, is_sought: &dyn Fn(&Expr) -> bool) -> bool {
        is_sought(self)
            || self
                .children()
                .into_iter()
                .any(|child| child.contains(is_sought))
    }

    pub fn uses(&self, variable: Variable) -> bool {
        self.contains(&|expr| matches!(expr, Expr::Path(used, _) if *used == variable))
    }

    /// Whether it reads one of the [`Variable::SEARCH_METADATA`].
    pub fn uses_search_metadata(&self) -> bool {
        Variable::SEARCH_METADATA
            .iter()
            .any(|&variable| self.uses(variable))
    }

    pub fn can_fail(&self) -> bool {
        self.contains(&|expr| match expr {
            Expr::Call(call) => call.function.can_fail,
            Expr::Switch(switch) => switch.default.is_none(),
            Expr::Loop(_) => true,
            _ => false,
        })
    }

    pub fn is_volatile(&self) -> bool {
        self.contains(&|expr| matches!(expr, Expr::Call(call) if call.function.is_volatile))
    }

    /// Adds what the expression reads of the document.
    pub fn collect_paths(&self, paths: &mut PathSet) {
        if let Expr::Path(Variable::ROOT, path) = self {
            paths.insert(path);
        }
        self.children()
            .into_iter()
            .for_each(|child| child.collect_paths(paths));
    }
}

/// The condition of a `$match`.
pub type Predicate = Query<Expr>;

/// What the optimizer asks of a [`Predicate`].
pub trait PredicateExt {
    fn expressions(&self) -> Vec<&Expr>;
    fn expressions_mut(&mut self) -> Vec<&mut Expr>;
    /// Adds what the predicate reads of the document.
    fn collect_paths(&self, paths: &mut PathSet);

    fn can_fail(&self) -> bool {
        self.expressions().into_iter().any(Expr::can_fail)
    }

    fn is_volatile(&self) -> bool {
        self.expressions().into_iter().any(Expr::is_volatile)
    }

    fn paths(&self) -> PathSet {
        let mut paths = PathSet::NONE;
        self.collect_paths(&mut paths);
        paths
    }
}

impl PredicateExt for Predicate {
    fn expressions(&self) -> Vec<&Expr> {
        match self {
            Query::And(queries) | Query::Or(queries) => {
                queries.iter().flat_map(Self::expressions).collect()
            }
            Query::Not(query) => query.expressions(),
            Query::Field(..) => Vec::new(),
            Query::Expr(expr) => vec![expr],
        }
    }

    fn expressions_mut(&mut self) -> Vec<&mut Expr> {
        match self {
            Query::And(queries) | Query::Or(queries) => {
                queries.iter_mut().flat_map(Self::expressions_mut).collect()
            }
            Query::Not(query) => query.expressions_mut(),
            Query::Field(..) => Vec::new(),
            Query::Expr(expr) => vec![expr],
        }
    }

    fn collect_paths(&self, paths: &mut PathSet) {
        match self {
            Query::And(queries) | Query::Or(queries) => {
                queries.iter().for_each(|query| query.collect_paths(paths))
            }
            Query::Not(query) => query.collect_paths(paths),
            Query::Field(path, _) => paths.insert(path.before_index()),
            Query::Expr(expr) => expr.collect_paths(paths),
        }
    }
}
