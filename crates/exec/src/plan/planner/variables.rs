//! What follows from a `$lookup`'s variables being constants to MongoDB.
//!
//! MongoDB plans a lookup's pipeline anew for each outer document, and folds whatever reads only the variables. We plan
//! it once, and so must keep by other means the two effects that this folding has on errors.

use aggrow_plan::{Expr, Lookup, Origin, Plan, PredicateExt, Stage, Variable};

/// Whether MongoDB would fold it, given the values of those variables.
fn is_folded(expr: &Expr, variables: &[Variable]) -> bool {
    !expr.contains(&|inner| match inner {
        Expr::Path(variable, _) => !variables.contains(variable),
        Expr::Call(call) => call.function.is_volatile,
        Expr::Loop(_) => true,
        _ => false,
    })
}

/// Visits the expressions of a plan and of those inside it. An inner `$lookup` is left to its own planning.
fn visit_expressions(plan: &mut Plan, visit: &mut dyn FnMut(&mut Expr)) {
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
            visit_expressions(inner, visit);
        }
    }
}

/// A constant that decides an `$and` or an `$or` does so before any other operand can fail. So those operands that read
/// only the variables go first.
pub fn decide_by_variables_first(lookup: &mut Lookup) {
    fn reorder(expr: &mut Expr, variables: &[Variable]) {
        if let Expr::And(operands) | Expr::Or(operands) = expr {
            operands.sort_by_cached_key(|operand| !is_folded(operand, variables));
        }
        for child in expr.children_mut() {
            reorder(child, variables);
        }
    }
    for plan in [&mut lookup.foreign, &mut lookup.body] {
        visit_expressions(plan, &mut |expr| reorder(expr, &lookup.visible));
    }
}

/// A constant that fails does so even if no document reaches it. These are the ones that can.
pub fn per_document_constants(lookup: &Lookup) -> Vec<Expr> {
    fn collect(expr: &Expr, variables: &[Variable], constants: &mut Vec<Expr>) {
        let folded_children = match expr {
            _ if !expr.can_fail() => return,
            _ if is_folded(expr, variables) => {
                constants.push(expr.clone());
                return;
            }
            // Any other part of it may be ruled out by a constant condition.
            Expr::Switch(switch) if !switch.folds_dead_branches => {
                let first_case = switch.branches.first().map(|(case, _)| case);
                switch.default.iter().chain(first_case).collect()
            }
            _ => expr.children(),
        };
        for child in folded_children {
            collect(child, variables, constants);
        }
    }
    let mut constants = Vec::new();
    for plan in [&lookup.foreign, &lookup.body] {
        visit_expressions(&mut plan.clone(), &mut |expr| {
            collect(expr, &lookup.visible, &mut constants)
        });
    }
    constants
}
