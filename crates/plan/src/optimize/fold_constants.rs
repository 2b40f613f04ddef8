//! Evaluates what reads no document, once. A constant that fails does so here: in an untaken branch too, and on
//! empty input too, as in MongoDB.

use std::collections::{BTreeMap, BTreeSet};

use aggrow_functions::{Context, Function};
use aggrow_value::{Arena, Collation, Constant, Result, Value};

use crate::{Call, Evaluator, Expr, Lookup, Origin, Plan, PredicateExt, Stage, Switch, Variable};

pub fn apply(plan: &mut Plan, evaluate: Evaluator<'_>, collation: &Collation) -> Result<bool> {
    let mut folder = Folder {
        evaluate,
        collation,
        known: BTreeMap::new(),
        changed: false,
    };
    folder.fold_plan(plan)?;
    Ok(folder.changed)
}

/// Raises the error that folding those expressions would, if those variables were constants.
pub fn check_constants(
    exprs: &[Expr],
    known: &[(Variable, Constant)],
    evaluate: Evaluator<'_>,
    collation: &Collation,
) -> Result<()> {
    let mut folder = Folder {
        evaluate,
        collation,
        known: known.iter().cloned().collect(),
        changed: false,
    };
    exprs
        .iter()
        .try_for_each(|expr| folder.fold(&mut expr.clone()))
}

/// Folds one expression.
pub(crate) fn fold(expr: &mut Expr, evaluate: Evaluator<'_>, collation: &Collation) -> Result<()> {
    Folder {
        evaluate,
        collation,
        known: BTreeMap::new(),
        changed: false,
    }
    .fold(expr)
}

fn is_given_null(call: &Call) -> bool {
    let is_null = |argument: &Expr| {
        argument
            .as_constant()
            .is_some_and(|constant| constant.get().is_nullish())
    };
    call.arguments
        .iter()
        .enumerate()
        .any(|(index, argument)| call.omitted >> index & 1 == 0 && is_null(argument))
}

fn collect_variables(expr: &Expr, used: &mut BTreeSet<Variable>) {
    if let Expr::Path(variable, _) = expr {
        used.insert(*variable);
    }
    for child in expr.children() {
        collect_variables(child, used);
    }
}

struct Folder<'a> {
    evaluate: Evaluator<'a>,
    collation: &'a Collation,
    /// The variables that are bound to constants.
    known: BTreeMap<Variable, Constant>,
    changed: bool,
}

impl Folder<'_> {
    fn fold_plan(&mut self, plan: &mut Plan) -> Result<()> {
        match &mut plan.origin {
            Origin::Documents(documents, _) => self.fold(documents)?,
            Origin::Scan(scan) => {
                scan.filter
                    .iter_mut()
                    .flat_map(PredicateExt::expressions_mut)
                    .try_for_each(|expr| self.fold(expr))?;
            }
            Origin::Input => {}
        }
        for stage in &mut plan.stages {
            if let Stage::Lookup(lookup) = stage {
                lookup.failure = self.fold_lookup(lookup).err().or(lookup.failure.take());
                continue;
            }
            stage
                .expressions_mut()
                .into_iter()
                .try_for_each(|expr| self.fold(expr))?;
            stage
                .plans_mut()
                .into_iter()
                .try_for_each(|inner| self.fold_plan(inner))?;
        }
        Ok(())
    }

    fn fold_lookup(&mut self, lookup: &mut Lookup) -> Result<()> {
        for (variable, value) in &mut lookup.variables {
            self.fold(value)?;
            self.known.extend(
                value
                    .as_constant()
                    .map(|constant| (*variable, constant.clone())),
            );
        }
        lookup
            .key
            .outer_expressions_mut()
            .into_iter()
            .try_for_each(|expr| self.fold(expr))?;
        self.fold_plan(&mut lookup.foreign)?;
        self.fold_plan(&mut lookup.body)
    }

    fn fold(&mut self, expr: &mut Expr) -> Result<()> {
        let Some(simpler) = self.simplified(expr)? else {
            return Ok(());
        };
        // A literal array or object is a constant to its author already.
        self.changed |= !matches!(expr, Expr::Array(_) | Expr::Object(_));
        *expr = simpler;
        Ok(())
    }

    fn simplified(&mut self, expr: &mut Expr) -> Result<Option<Expr>> {
        match expr {
            Expr::Constant(_) => return Ok(None),
            Expr::Path(variable, _) => {
                let Some(value) = self.known.get(variable) else {
                    return Ok(None);
                };
                return self.evaluated(&Expr::Let(
                    vec![(*variable, Expr::Constant(value.clone()))],
                    expr.clone().into(),
                ));
            }
            Expr::Let(bindings, body) => {
                for (variable, value) in bindings.iter_mut() {
                    self.fold(value)?;
                    self.known.extend(
                        value
                            .as_constant()
                            .map(|constant| (*variable, constant.clone())),
                    );
                }
                self.fold(body)?;
                let mut used = BTreeSet::new();
                collect_variables(body, &mut used);
                bindings.retain(|(variable, _)| used.contains(variable));
                return Ok(bindings.is_empty().then(|| (**body).clone()));
            }
            Expr::Switch(switch) if !switch.folds_dead_branches => {
                self.fold_live_branches(switch)?
            }
            _ => expr
                .children_mut()
                .into_iter()
                .try_for_each(|child| self.fold(child))?,
        }
        if let Expr::Call(
            call @ Call {
                function:
                    Function {
                        is_always_checked: true,
                        ..
                    },
                ..
            },
        ) = &*expr
        {
            self.check(call)?;
        }
        let has_constant = |operands: &[Expr], truth| {
            operands
                .iter()
                .filter_map(Expr::as_constant)
                .any(|constant| constant.get().is_truthy() == truth)
        };
        let decided = |truth| Ok(Some(Expr::Constant(Constant::fixed(Value::Bool(truth)))));
        match &*expr {
            Expr::And(operands) if has_constant(operands, false) => decided(false),
            Expr::Or(operands) if has_constant(operands, true) => decided(true),
            Expr::Loop(_) => Ok(None),
            Expr::Call(call) if call.function.is_volatile => Ok(None),
            _ if expr
                .children()
                .iter()
                .all(|child| child.as_constant().is_some()) =>
            {
                self.evaluated(expr)
            }
            Expr::Call(call) if call.function.is_commutative => self.with_constants_last(call),
            Expr::Call(call) if call.function.folds_at_null && is_given_null(call) => {
                Ok(Some(Expr::Constant(Constant::new(Value::Null))))
            }
            Expr::Call(call) => self.check(call).map(|()| None),
            _ => Ok(None),
        }
    }

    /// Clears the results that a constant condition rules out, and drops the branches after one that always matches.
    fn fold_live_branches(&mut self, switch: &mut Switch) -> Result<()> {
        switch
            .default
            .iter_mut()
            .try_for_each(|default| self.fold(default))?;
        for (index, (case, then)) in switch.branches.iter_mut().enumerate() {
            self.fold(case)?;
            let truth = case
                .as_constant()
                .map(|constant| constant.get().is_truthy());
            if truth == Some(false) {
                *then = Expr::Constant(Constant::NULL);
            }
            self.fold(then)?;
            if truth == Some(true) {
                switch.branches.truncate(index + 1);
                break;
            }
        }
        Ok(())
    }

    fn with_constants_last(&self, call: &Call) -> Result<Option<Expr>> {
        let is_constant = |argument: &Expr| argument.as_constant().is_some();
        if !call.arguments.iter().rev().skip(1).any(is_constant) {
            return Ok(None);
        }
        let (constants, mut arguments): (Vec<_>, Vec<_>) =
            call.arguments.iter().cloned().partition(is_constant);
        match constants.len() {
            1 => arguments.extend(constants),
            _ => arguments.extend(self.evaluated(&Expr::Call(Call {
                arguments: constants,
                ..*call
            }))?),
        }
        Ok(Some(Expr::Call(Call { arguments, ..*call })))
    }

    fn evaluated(&self, expr: &Expr) -> Result<Option<Expr>> {
        Ok(Some(Expr::Constant((self.evaluate)(expr, self.collation)?)))
    }

    fn check(&self, call: &Call) -> Result<()> {
        let Some(check) = call.function.check else {
            return Ok(());
        };
        let arena = Arena::new();
        let context = Context {
            omitted: call.omitted,
            ..Context::new(call.function, &arena, self.collation)
        };
        let constants: Vec<_> = call
            .arguments
            .iter()
            .map(|argument| argument.as_constant().map(Constant::get))
            .collect();
        check(&context, &constants).map_err(|error| error.at(call.span))
    }
}
