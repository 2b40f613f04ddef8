//! What follows from a `$lookup`'s variables being constants to MongoDB.
//!
//! MongoDB plans a lookup's pipeline anew for each outer document, and folds whatever reads only the variables. We plan
//! it once. Folding has effects that a user can see, and these keep them:
//!
//! | In MongoDB | Here |
//! |---|---|
//! | Constants go last in `$add`, `$max` and the like, which can decide a type or a last digit | So do these |
//! | A constant decides an `$and` or an `$or` before another operand can fail | What would decide it runs first |
//! | A constant that fails does so even if no document reaches it | [`fallible_on_variables`] are checked |

use aggrow_functions::query::Query;
use aggrow_plan::{Call, Expr, Lookup, Origin, Plan, PredicateExt, Stage, Variable};

/// Visits the expressions of a lookup's pipeline. An inner `$lookup` is left to its own planning.
fn visit_expressions(lookup: &mut Lookup, visit: &mut dyn FnMut(&mut Expr)) {
    fn visit_plan(plan: &mut Plan, visit: &mut dyn FnMut(&mut Expr)) {
        match &mut plan.origin {
            Origin::Documents(array, _) => visit(array),
            Origin::Scan(scan) => scan
                .filter
                .iter_mut()
                .flat_map(PredicateExt::expressions_mut)
                .for_each(&mut *visit),
            Origin::Input => {}
        }
        for stage in plan
            .stages
            .iter_mut()
            .filter(|stage| !matches!(stage, Stage::Lookup(_)))
        {
            stage.expressions_mut().into_iter().for_each(&mut *visit);
            for inner in stage.plans_mut() {
                visit_plan(inner, visit);
            }
        }
    }
    visit_plan(&mut lookup.foreign, visit);
    visit_plan(&mut lookup.body, visit);
}

fn reads_any(expr: &Expr, variables: &[Variable]) -> bool {
    expr.contains(&|inner| matches!(inner, Expr::Path(variable, _) if variables.contains(variable)))
}

/// The pipeline's expressions whose folding could fail once the variables are known.
pub fn fallible_on_variables(lookup: &mut Lookup) -> Vec<Expr> {
    let variables = lookup.visible.clone();
    let mut found = Vec::new();
    visit_expressions(lookup, &mut |expr| {
        if expr.can_fail() && reads_any(expr, &variables) {
            found.push(expr.clone());
        }
    });
    found
}

/// Orders the operands in a lookup's pipeline as folding its variables would.
pub fn order_as_if_folded(lookup: &mut Lookup) {
    let variables = lookup.visible.clone();
    visit_expressions(lookup, &mut |expr| {
        if reads_any(expr, &variables) {
            let variables = variables.clone();
            Constants { variables }.rewrite(expr);
        }
    });
}

/// A plan inside a lookup's pipeline, in two parts.
pub struct Split {
    /// What is the same for every outer document, unless its origin is a `$documents` that varies.
    pub fixed: Plan,
    /// The stages after that.
    pub varying: Vec<Stage>,
}

pub fn split_at_variables(plan: &Plan, lookup: &Lookup) -> Split {
    let varies = |expr: &Expr| lookup.varies(expr);
    let mut fixed = plan.clone();
    if let Origin::Scan(scan) = &mut fixed.origin
        && let Some(filter) = scan.filter.take()
    {
        let (varying, others): (Vec<_>, Vec<_>) =
            filter.conjuncts().iter().cloned().partition(|condition| {
                let mut expressions = condition.expressions().into_iter();
                expressions.any(|expr| expr.contains(&varies))
            });
        scan.filter = (!others.is_empty()).then(|| Query::all(others));
        if !varying.is_empty() {
            let predicate = Query::all(varying);
            predicate.collect_paths(&mut scan.paths);
            fixed.stages.insert(0, Stage::Match(predicate));
        }
    }
    let stages = fixed.stages.iter();
    let count = stages.take_while(|stage| !stage.contains(&varies)).count();
    Split {
        varying: fixed.stages.split_off(count),
        fixed,
    }
}

/// The lookup's variables, and those that a `$let` computes from them.
struct Constants {
    variables: Vec<Variable>,
}

impl Constants {
    fn is_constant(&self, expr: &Expr) -> bool {
        !expr.contains(&|inner| match inner {
            Expr::Path(variable, _) => !self.variables.contains(variable),
            Expr::Call(call) => call.function.is_volatile,
            Expr::Loop(_) => true,
            _ => false,
        })
    }

    fn rewrite(&mut self, expr: &mut Expr) {
        if let Expr::Let(bindings, body) = expr {
            for (variable, value) in bindings {
                self.rewrite(value);
                if self.is_constant(value) {
                    self.variables.push(*variable);
                }
            }
            self.rewrite(body);
            return;
        }
        for child in expr.children_mut() {
            self.rewrite(child);
        }
        match expr {
            Expr::Call(call) if call.function.is_commutative => self.move_constants_last(call),
            Expr::And(operands) => self.decide_first(operands, false),
            Expr::Or(operands) => self.decide_first(operands, true),
            _ => {}
        }
    }

    fn move_constants_last(&self, call: &mut Call) {
        if call
            .arguments
            .iter()
            .all(|argument| self.is_constant(argument))
        {
            return;
        }
        let arguments = std::mem::take(&mut call.arguments).into_iter();
        let (constants, others): (Vec<_>, Vec<_>) =
            arguments.partition(|argument| self.is_constant(argument));
        call.arguments = others;
        if constants.len() > 1 {
            let combined = Call {
                arguments: constants,
                ..*call
            };
            call.arguments.push(Expr::Call(combined));
        } else {
            call.arguments.extend(constants);
        }
    }

    /// For an `$or` if a true operand is `decisive`, and for an `$and` if a false one is.
    fn decide_first(&self, operands: &mut Vec<Expr>, decisive: bool) {
        let (mut first, later): (Vec<_>, Vec<_>) = operands
            .drain(..)
            .partition(|operand| self.is_constant(operand));
        if let Some(failing) = later.iter().position(Expr::can_fail) {
            first.extend(
                later[failing + 1..]
                    .iter()
                    .filter_map(|operand| self.decider(operand, decisive)),
            );
        }
        operands.extend(first.into_iter().chain(later));
    }

    /// A constant that has that truth exactly when the expression would fold to it. `None` if it never would.
    fn decider(&self, expr: &Expr, truth: bool) -> Option<Expr> {
        match expr {
            _ if self.is_constant(expr) => Some(expr.clone()),
            Expr::And(operands) | Expr::Or(operands) => {
                let is_or = matches!(expr, Expr::Or(_));
                let deciders: Vec<Expr> = operands
                    .iter()
                    .filter_map(|operand| self.decider(operand, truth))
                    .collect();
                let needed = if is_or == truth { 1 } else { operands.len() };
                (deciders.len() >= needed).then(|| {
                    if is_or {
                        Expr::Or(deciders)
                    } else {
                        Expr::And(deciders)
                    }
                })
            }
            Expr::Let(bindings, body) => {
                let constants = bindings
                    .iter()
                    .filter(|(variable, _)| self.variables.contains(variable));
                Some(Expr::Let(
                    constants.cloned().collect(),
                    Box::new(self.decider(body, truth)?),
                ))
            }
            Expr::Call(call) if call.function.name == "$not" => Some(Expr::Call(Call {
                arguments: vec![self.decider(&call.arguments[0], !truth)?],
                ..*call
            })),
            _ => None,
        }
    }
}
