//! Finds the subexpressions that occur more than once, as `$price * $quantity` does in a `$group` that takes both its
//! sum and its maximum.
//!
//! This is value numbering: a node's number follows from its own kind and its children's numbers, so equal trees get
//! equal numbers. Constants are equal only in type and bits, so `1` is not `1.0`.
//!
//! The parser gives each `$let` and loop variables of its own, so two loops that read the same differ in those. A bound
//! variable is therefore numbered by the height of what binds it, which is how deep such forms nest from there down.
//! That is the same wherever a tree stands, and differs between a form and those inside it.

use std::collections::{BTreeMap, BTreeSet};

use aggrow_functions::Function;
use aggrow_plan::{Expr, Variable};
use aggrow_value::{Name, Path, bson};
use hashbrown::HashMap;

/// Two subexpressions with one identity have the same value, wherever their variables have.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Identity {
    pub number: usize,
    /// Those that it reads and does not bind itself, in order.
    pub variables: Vec<Variable>,
}

/// The identities of the nodes of one expression, by their addresses. Constants and paths have none, since they cost
/// no more than a look in the memo; nor has what is volatile.
#[derive(Default)]
pub struct Identities(HashMap<*const Expr, Identity>);

impl Identities {
    pub fn of(&self, expr: &Expr) -> Option<&Identity> {
        self.0.get(&std::ptr::from_ref(expr))
    }
}

/// The common subexpressions of some expressions.
#[derive(Default)]
pub struct CommonSubexpressions {
    numbers: HashMap<Shape, usize>,
    seen: BTreeSet<Identity>,
    repeated: BTreeSet<Identity>,
}

#[derive(PartialEq, Eq, Hash)]
struct Shape {
    label: Label,
    children: Vec<usize>,
}

/// A node without its children. How many it has tells whether a `$switch` has a default, or a `$filter` a limit.
#[derive(PartialEq, Eq, Hash)]
enum Label {
    /// As an element of BSON, which is empty for a missing value.
    Constant(Vec<u8>),
    Path(VariableName, Path),
    Object(Vec<Name>),
    Array,
    /// Names do not tell all functions apart.
    Call {
        address: usize,
        omitted: u32,
    },
    And,
    Or,
    IfNull,
    Switch,
    Let,
    Loop(&'static str),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum VariableName {
    Free(u32),
    Bound { height: usize, place: usize },
}

/// What is known of a node once it has been numbered.
struct Numbered {
    number: usize,
    variables: BTreeSet<Variable>,
    is_volatile: bool,
}

impl CommonSubexpressions {
    pub fn find<'e>(exprs: impl IntoIterator<Item = &'e Expr>) -> CommonSubexpressions {
        let mut common = CommonSubexpressions::default();
        for expr in exprs {
            let identities = common.number_all(expr);
            common.count(expr, &identities, None);
        }
        common
    }

    /// The identities in an expression, or none if nothing is repeated anyway.
    pub fn identify(&mut self, expr: &Expr) -> Identities {
        if self.repeated.is_empty() {
            return Identities::default();
        }
        self.number_all(expr)
    }

    pub fn is_repeated(&self, identity: &Identity) -> bool {
        self.repeated.contains(identity)
    }

    fn number_all(&mut self, expr: &Expr) -> Identities {
        let mut identities = Identities::default();
        self.number(expr, &BTreeMap::new(), &mut identities);
        identities
    }

    fn number(
        &mut self,
        expr: &Expr,
        names: &BTreeMap<Variable, VariableName>,
        identities: &mut Identities,
    ) -> Numbered {
        let mut children = expr.children();
        let bound = expr.bound_variables();
        let body = children.pop_if(|_| !bound.is_empty());
        let mut numbered: Vec<_> = children
            .into_iter()
            .map(|child| self.number(child, names, identities))
            .collect();
        if let Some(body) = body {
            let height = height(expr);
            let mut names = names.clone();
            for (place, &variable) in bound.iter().enumerate() {
                names.insert(variable, VariableName::Bound { height, place });
            }
            let mut body = self.number(body, &names, identities);
            body.variables.retain(|variable| !bound.contains(variable));
            numbered.push(body);
        }

        let shape = Shape {
            label: label(expr, names),
            children: numbered.iter().map(|child| child.number).collect(),
        };
        let next = self.numbers.len();
        let number = *self.numbers.entry(shape).or_insert(next);
        let is_volatile = matches!(expr, Expr::Call(call) if call.function.is_volatile)
            || numbered.iter().any(|child| child.is_volatile);
        let mut variables: BTreeSet<_> = numbered
            .into_iter()
            .flat_map(|child| child.variables)
            .collect();
        match expr {
            Expr::Path(variable, _) => variables.extend([*variable]),
            Expr::Constant(_) => {}
            _ if is_volatile => {}
            _ => {
                let variables = variables.iter().copied().collect();
                identities.0.insert(expr, Identity { number, variables });
            }
        }
        Numbered {
            number,
            variables,
            is_volatile,
        }
    }

    /// `repeat` is the nearest repetition around this node. What is inside one was counted in the first occurrence,
    /// unless it reads a variable that the repetition binds.
    fn count<'i>(
        &mut self,
        expr: &Expr,
        identities: &'i Identities,
        mut repeat: Option<&'i Identity>,
    ) {
        if let Some(identity) = identities.of(expr) {
            let was_counted = repeat.is_some_and(|repeat| {
                identity
                    .variables
                    .iter()
                    .all(|variable| repeat.variables.contains(variable))
            });
            if !was_counted && !self.seen.insert(identity.clone()) {
                self.repeated.insert(identity.clone());
                repeat = Some(identity);
            }
        }
        for child in expr.children() {
            self.count(child, identities, repeat);
        }
    }
}

/// How deep the forms that bind variables nest in an expression.
fn height(expr: &Expr) -> usize {
    let below = expr.children().into_iter().map(height).max().unwrap_or(0);
    below + usize::from(matches!(expr, Expr::Let(..) | Expr::Loop(_)))
}

fn label(expr: &Expr, names: &BTreeMap<Variable, VariableName>) -> Label {
    match expr {
        Expr::Constant(constant) => {
            let mut bytes = Vec::new();
            bson::write_element(&mut bytes, "", constant.get());
            Label::Constant(bytes)
        }
        Expr::Path(variable, path) => {
            let Variable(number) = *variable;
            let name = names
                .get(variable)
                .copied()
                .unwrap_or(VariableName::Free(number));
            Label::Path(name, path.clone())
        }
        Expr::Object(fields) => {
            Label::Object(fields.iter().map(|(name, _)| name.clone()).collect())
        }
        Expr::Array(_) => Label::Array,
        Expr::Call(call) => Label::Call {
            address: std::ptr::from_ref::<Function>(call.function).addr(),
            omitted: call.omitted,
        },
        Expr::And(_) => Label::And,
        Expr::Or(_) => Label::Or,
        Expr::IfNull(_) => Label::IfNull,
        Expr::Switch(_) => Label::Switch,
        Expr::Let(..) => Label::Let,
        Expr::Loop(each) => Label::Loop(each.kind.name()),
    }
}
