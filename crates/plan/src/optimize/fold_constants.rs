//! Evaluates what reads no document, once. A constant that fails does so here: in an untaken branch too, and on
//! empty input too, as in MongoDB.

use aggrow_functions::{Context, Function};
use aggrow_value::{Arena, Collation, Constant, Result};

use crate::{Call, Evaluator, Expr, Origin, Plan, Stage, Variable};

pub fn apply(plan: &mut Plan, evaluate: Evaluator) -> Result<bool> {
    let mut folder = Folder { evaluate, collation: &plan.collation, known: Vec::new(), changed: false };
    if let Origin::Documents(documents, _) = &mut plan.origin {
        folder.fold(documents)?;
    }
    plan.stages.iter_mut().flat_map(Stage::expressions_mut).try_for_each(|expr| folder.fold(expr))?;
    Ok(folder.changed)
}

struct Folder<'a> {
    evaluate: Evaluator,
    collation: &'a Collation,
    /// The variables that are bound to constants.
    known: Vec<(Variable, Constant)>,
    changed: bool,
}

impl Folder<'_> {
    fn fold(&mut self, expr: &mut Expr) -> Result<()> {
        let Some(simpler) = self.simplified(expr)? else { return Ok(()) };
        // A literal array or object is a constant to its author already.
        self.changed |= !matches!(expr, Expr::Array(_) | Expr::Object(_));
        *expr = simpler;
        Ok(())
    }

    fn simplified(&mut self, expr: &mut Expr) -> Result<Option<Expr>> {
        match expr {
            Expr::Constant(_) => return Ok(None),
            Expr::Path(variable, _) => {
                let Some((variable, value)) = self.known.iter().find(|(known, _)| known == variable) else {
                    return Ok(None);
                };
                return self
                    .evaluated(&Expr::Let(vec![(*variable, Expr::Constant(value.clone()))], expr.clone().into()));
            }
            Expr::Let(bindings, body) => {
                for (variable, value) in bindings.iter_mut() {
                    self.fold(value)?;
                    self.known.extend(value.as_constant().map(|constant| (*variable, constant.clone())));
                }
                self.fold(body)?;
                bindings.retain(|(variable, _)| body.uses(*variable));
                return Ok(bindings.is_empty().then(|| (**body).clone()));
            }
            _ => expr.children_mut().into_iter().try_for_each(|child| self.fold(child))?,
        }
        if let Expr::Call(call @ Call { function: Function { is_always_checked: true, .. }, .. }) = &*expr {
            self.check(call)?;
        }
        match &*expr {
            Expr::Call(call) if call.function.is_volatile => Ok(None),
            _ if expr.children().iter().all(|child| child.as_constant().is_some()) => self.evaluated(expr),
            Expr::Call(call) => self.check(call).map(|()| None),
            _ => Ok(None),
        }
    }

    fn evaluated(&self, expr: &Expr) -> Result<Option<Expr>> {
        Ok(Some(Expr::Constant((self.evaluate)(expr, self.collation)?)))
    }

    fn check(&self, call: &Call) -> Result<()> {
        let Some(check) = call.function.check else { return Ok(()) };
        let arena = Arena::new();
        let context =
            Context { name: call.function.name, arena: &arena, collation: self.collation, omitted: call.omitted };
        let constants: Vec<_> =
            call.arguments.iter().map(|argument| argument.as_constant().map(Constant::get)).collect();
        check(&context, &constants).map_err(|error| error.at(call.span))
    }
}
