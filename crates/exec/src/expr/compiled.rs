//! Compiles logical expressions to the form in which operators hold them, so that nothing that depends only on the
//! query is done again for each batch.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use aggrow_column::{Batch, Column};
use aggrow_functions::Comparison;
use aggrow_plan::{Call, Expr, Loop, LoopKind, Switch};
use aggrow_value::{Collation, Constant, PathSet, Result, Value, Variable};

use super::append::Append;
use super::branch::{Branch, Connective, IfNullNode, Operand, SwitchNode};
use super::call::CallNode;
use super::common::{CommonSubexpressions, Identities, Identity};
use super::function::BoundFunction;
use super::invariant::InvariantNode;
use super::loops::{AppendingBody, LoopAction, LoopNode};
use super::memo::SubexpressionId;
use super::node::{Node, compute_all};
use super::scope::Scope;
use super::values::{ArrayNode, CommonNode, ConstantNode, LetNode, ObjectNode, PathNode};
use crate::runtime::context::TaskContext;
use crate::runtime::resources::Resources;

/// An appending `$reduce` compiles a part of its body twice, so each level of them doubles the nodes.
const MAX_APPENDING_DEPTH: usize = 3;

/// With more, most rows are settled long before the last case.
const FEW_BRANCHES: usize = 12;

/// Compiles the expressions of one operator. `explain` reads best if they are compiled in the order that it prints.
pub struct Compiler {
    collation: Collation,
    common: CommonSubexpressions,
    /// The common subexpressions that have been compiled.
    compiled: BTreeMap<Identity, Compiled>,
    /// By the call's number, so that equal calls prepare their constants once.
    functions: BTreeMap<usize, Arc<BoundFunction>>,
    /// The loops whose bodies are being compiled, from the outermost.
    loops: Vec<OpenLoop>,
}

struct OpenLoop {
    /// Its own, and those that its body has bound on the way to the current node.
    variables: Vec<Variable>,
    has_invariants: bool,
}

impl OpenLoop {
    /// Whether an expression is the same for all items, and costs more than repeating its value.
    fn can_hoist(&self, expr: &Expr) -> bool {
        let is_cheap = match expr {
            Expr::Constant(_) => true,
            // The document has been opened, so only a path that goes on may have to follow arrays or BSON.
            Expr::Path(Variable::ROOT, path) => path.len() <= 1,
            Expr::Path(_, path) => path.is_empty(),
            _ => false,
        };
        let varies = |expr: &Expr| matches!(expr, Expr::Path(variable, _) if self.variables.contains(variable));
        !is_cheap && !expr.contains(&varies) && !expr.is_volatile()
    }
}

#[derive(Clone, Copy)]
struct Compiled {
    id: SubexpressionId,
    label: usize,
}

impl Compiler {
    /// `exprs` are all that the operator will compile, and evaluate in one scope.
    pub fn new<'e>(exprs: impl IntoIterator<Item = &'e Expr>, collation: &Collation) -> Compiler {
        Compiler {
            collation: collation.clone(),
            common: CommonSubexpressions::find(exprs),
            compiled: BTreeMap::new(),
            functions: BTreeMap::new(),
            loops: Vec::new(),
        }
    }

    pub fn compile(&mut self, expr: &Expr) -> PhysicalExpr {
        let identities = self.common.identify(expr);
        let mut paths = PathSet::NONE;
        expr.collect_paths(&mut paths);
        PhysicalExpr {
            root: Arc::new(self.node(expr, &identities)),
            paths: Arc::new(paths),
        }
    }

    fn node(&mut self, expr: &Expr, identities: &Identities) -> Node {
        let Some(mut open) = self.loops.pop_if(|open| open.can_hoist(expr)) else {
            return self.node_in_place(expr, identities);
        };
        let node = self.node(expr, identities);
        open.has_invariants = true;
        self.loops.push(open);
        Node::new(InvariantNode {
            id: SubexpressionId::fresh(),
            node,
        })
    }

    fn node_in_place(&mut self, expr: &Expr, identities: &Identities) -> Node {
        let Some(identity) = identities
            .of(expr)
            .filter(|identity| self.common.is_repeated(identity))
        else {
            return self.operation(expr, identities);
        };
        let next = self.compiled.len() + 1;
        let is_first = !self.compiled.contains_key(identity);
        let Compiled { id, label } =
            *self
                .compiled
                .entry(identity.clone())
                .or_insert_with(|| Compiled {
                    id: SubexpressionId::fresh(),
                    label: next,
                });
        Node::new(CommonNode {
            id,
            variables: identity.variables.clone(),
            node: self.operation(expr, identities),
            label,
            is_first,
        })
    }

    fn nodes(&mut self, exprs: &[Expr], identities: &Identities) -> Vec<Node> {
        exprs
            .iter()
            .map(|expr| self.node(expr, identities))
            .collect()
    }

    fn named_nodes<N: Clone>(
        &mut self,
        exprs: &[(N, Expr)],
        identities: &Identities,
    ) -> Vec<(N, Node)> {
        exprs
            .iter()
            .map(|(name, expr)| (name.clone(), self.node(expr, identities)))
            .collect()
    }

    fn operation(&mut self, expr: &Expr, identities: &Identities) -> Node {
        match expr {
            Expr::Constant(constant) => Node::new(ConstantNode(constant.clone())),
            Expr::Path(variable, path) => Node::new(PathNode {
                variable: *variable,
                path: path.clone(),
            }),
            Expr::Object(fields) => Node::new(ObjectNode {
                fields: self.named_nodes(fields, identities),
            }),
            Expr::Array(items) => Node::new(ArrayNode {
                items: self.nodes(items, identities),
            }),
            Expr::Call(call) => Node::new(CallNode {
                function: self.bind(call, identities.of(expr)),
                arguments: self.nodes(&call.arguments, identities),
                span: call.span,
            }),
            Expr::And(operands) => self.connective(operands, false, identities),
            Expr::Or(operands) => self.connective(operands, true, identities),
            Expr::IfNull(operands) => Node::new(IfNullNode {
                operands: self.nodes(operands, identities),
            }),
            Expr::Switch(switch) => self.switch(switch, identities),
            Expr::Let(bindings, body) => {
                let bindings = self.named_nodes(bindings, identities);
                if let Some(open) = self.loops.last_mut() {
                    open.variables.extend(expr.bound_variables());
                }
                let body = self.node(body, identities);
                Node::new(LetNode { bindings, body })
            }
            Expr::Loop(each) => self.each(each, expr.bound_variables(), identities),
        }
    }

    fn bind(&mut self, call: &Call, identity: Option<&Identity>) -> Arc<BoundFunction> {
        let bind = || Arc::new(BoundFunction::of(call, &self.collation));
        match identity {
            Some(identity) => self
                .functions
                .entry(identity.number)
                .or_insert_with(bind)
                .clone(),
            None => bind(),
        }
    }

    fn connective(&mut self, operands: &[Expr], decisive: bool, identities: &Identities) -> Node {
        let operands = operands.iter().map(|operand| Operand {
            node: self.node(operand, identities),
            can_fail: operand.can_fail(),
        });
        Node::new(Connective {
            operands: operands.collect(),
            decisive,
        })
    }

    fn switch(&mut self, switch: &Switch, identities: &Identities) -> Node {
        let branches = switch.branches.iter().map(|(case, then)| Branch {
            case: self.node(case, identities),
            then: self.node(then, identities),
        });
        Node::new(SwitchNode {
            branches: branches.collect(),
            default: switch
                .default
                .as_ref()
                .map(|default| self.node(default, identities)),
            has_constant_cases: switch
                .branches
                .iter()
                .all(|(case, _)| case.as_constant().is_some()),
            tests_all_rows: switch.branches.len() <= FEW_BRANCHES
                && switch
                    .branches
                    .iter()
                    .skip(1)
                    .all(|(case, _)| only_compares(case)),
            span: switch.span,
        })
    }

    fn each(&mut self, each: &Loop, variables: Vec<Variable>, identities: &Identities) -> Node {
        let input = self.node(&each.input, identities);
        self.loops.push(OpenLoop {
            variables,
            has_invariants: false,
        });
        let body = self.node(&each.body, identities);
        let appending = self.appending_body(each);
        let open = self.loops.pop().expect("it was pushed above");
        let action = match &each.kind {
            LoopKind::Map => LoopAction::Map,
            LoopKind::Filter { limit } => LoopAction::Filter {
                limit: limit.as_ref().map(|limit| self.node(limit, identities)),
            },
            LoopKind::Reduce { initial, value } => LoopAction::Reduce {
                initial: self.node(initial, identities),
                value: *value,
                appending,
            },
        };
        Node::new(LoopNode {
            name: each.kind.name(),
            input,
            item: each.item,
            index: each.body.uses(each.index).then_some(each.index),
            body,
            action,
            has_invariants: open.has_invariants,
            reads_only_input: reads_only_input(each),
            span: each.span,
        })
    }

    fn appending_body(&mut self, each: &Loop) -> Option<AppendingBody> {
        let LoopKind::Reduce { value, .. } = each.kind else {
            return None;
        };
        let (append, operands) = Append::find(&each.body, value)?;
        if reduce_depth(&operands) > MAX_APPENDING_DEPTH {
            return None;
        }
        let operands = self.node(&operands, &Identities::default());
        Some(AppendingBody { append, operands })
    }
}

/// Whether an expression is made of comparisons and logic alone, and so is cheap and cannot fail.
fn only_compares(expr: &Expr) -> bool {
    !expr.contains(&|inner| match inner {
        Expr::Constant(_) | Expr::Path(..) | Expr::And(_) | Expr::Or(_) => false,
        Expr::Call(call) => Comparison::from_name(call.function.name).is_none(),
        _ => true,
    })
}

/// How deep `$reduce` nests in an expression.
fn reduce_depth(expr: &Expr) -> usize {
    let below = expr.children().into_iter().map(reduce_depth).max();
    let is_reduce =
        matches!(expr, Expr::Loop(each) if matches!(each.kind, LoopKind::Reduce { .. }));
    below.unwrap_or(0) + usize::from(is_reduce)
}

/// Whether a loop gives equal results for equal inputs.
fn reads_only_input(each: &Loop) -> bool {
    fn is_closed(expr: &Expr, bound: &mut Vec<Variable>) -> bool {
        bound.extend(expr.bound_variables());
        match expr {
            Expr::Path(variable, _) => bound.contains(variable),
            Expr::Call(call) if call.function.is_volatile => false,
            _ => expr.children().iter().all(|child| is_closed(child, bound)),
        }
    }
    let mut bound = vec![each.item, each.index];
    let extra = match &each.kind {
        LoopKind::Map => None,
        LoopKind::Filter { limit } => limit.as_ref(),
        LoopKind::Reduce { initial, value } => {
            bound.push(*value);
            Some(initial)
        }
    };
    let mut exprs = extra.into_iter().chain([&each.body]);
    exprs.all(|expr| is_closed(expr, &mut bound))
}

/// A compiled expression. Cheap to clone.
#[derive(Clone, Debug)]
pub struct PhysicalExpr {
    root: Arc<Node>,
    paths: Arc<PathSet>,
}

impl PhysicalExpr {
    /// An expression that has no subexpression in common with another.
    pub fn compile(expr: &Expr, collation: &Collation) -> PhysicalExpr {
        Compiler::new([expr], collation).compile(expr)
    }

    /// A value for each row. An error means that some row fails; with no rows there is none.
    pub fn evaluate(&self, scope: &Scope<'_>) -> Result<Column> {
        self.root.compute_in_ranges(scope, scope.len)
    }

    /// The same, for a caller who tries fewer rows itself when these make too much.
    pub fn compute(&self, scope: &Scope<'_>) -> Result<Column> {
        self.root.compute(scope)
    }

    /// The same for expressions whose values are all held at once.
    pub fn compute_all(exprs: &[PhysicalExpr], scope: &Scope<'_>) -> Result<Vec<Column>> {
        compute_all(exprs.iter().map(|expr| &*expr.root), scope)
    }

    /// What it reads of the document.
    pub fn paths(&self) -> PathSet {
        PathSet::clone(&self.paths)
    }

    /// Evaluates it alone on a batch.
    pub fn evaluate_on(&self, batch: &Batch, context: &TaskContext) -> Result<Column> {
        self.evaluate(&Scope::opening(&self.paths, batch, context))
    }
}

impl fmt::Display for PhysicalExpr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.root.fmt(f)
    }
}

/// Gives the value of an expression over one empty document.
pub fn constant_evaluator(
    resources: &Arc<Resources>,
) -> impl Fn(&Expr, &Collation) -> Result<Constant> {
    move |expr, collation| {
        let mut scope = Scope::unbound(1, collation, resources);
        scope.bind(
            Variable::ROOT,
            Column::Constant(Constant::fixed(Value::Object(&[])), 1),
        );
        // For one row, a search for common subexpressions costs more than it saves.
        let compiled = Compiler::new([], collation).compile(expr);
        Ok(compiled.compute(&scope)?.constant(0))
    }
}
