//! Conditional expressions. Each branch runs on the rows that reach it, so an untaken one raises no error.

use aggrow_column::Column;
use aggrow_column::masks::{filled, spread};
use aggrow_plan::{Expr, Switch};
use aggrow_value::{Arena, Result, codes, error};
use arrow::buffer::BooleanBuffer;

use super::Scope;

codes! { NO_BRANCH_MATCHES = 40066, NO_CONSTANT_BRANCH_MATCHES = 40069 }

/// Which rows an expression takes as true.
pub fn truth(column: &Column) -> BooleanBuffer {
    let arena = Arena::new();
    match column {
        Column::Bool(values) => values.values().clone(),
        Column::Constant(constant, len) => filled(*len, constant.get().is_truthy()),
        Column::Object(_) | Column::Document(_) | Column::Array(_) => filled(column.len(), true),
        Column::Mixed(_) => {
            let Ok(mask) = column.mask_parts(|part| Ok::<_, std::convert::Infallible>(truth(part)));
            mask
        }
        _ => BooleanBuffer::collect_bool(column.len(), |row| column.value(row, &arena).is_truthy()),
    }
}

/// `$or` if a true operand is `decisive`, `$and` if a false one is.
pub fn connective(operands: &[Expr], decisive: bool, scope: &Scope<'_>) -> Result<Column> {
    let mut open = filled(scope.len, true);
    for operand in operands {
        let mask = match operand.can_fail() {
            true => spread(&open, &truth(&scope.filter(&open).compute(operand)?)),
            false => truth(&scope.compute(operand)?),
        };
        open = &open & &if decisive { !&mask } else { mask };
    }
    Ok(Column::bools(if decisive { !&open } else { open }))
}

/// Rows of `then` where the mask is set, and of `otherwise` where it is not.
pub fn choose(mask: &BooleanBuffer, then: Column, otherwise: Column) -> Column {
    Column::merge(mask.iter().map(usize::from), vec![otherwise, then])
}

pub fn if_null(operands: &[Expr], scope: &Scope<'_>) -> Result<Column> {
    let mut steps = Vec::new();
    let mut scope = scope.clone();
    let (last, earlier) = operands.split_last().expect("$ifNull has operands");
    for operand in earlier {
        let values = scope.compute(operand)?;
        let nullish = values.nullish();
        scope = scope.filter(&nullish);
        let present = !&nullish;
        steps.push((values.filter(&present), present));
    }
    Ok(unfold(steps, scope.compute(last)?))
}

pub fn switch(switch: &Switch, scope: &Scope<'_>) -> Result<Column> {
    let mut steps = Vec::new();
    let mut scope = scope.clone();
    for (case, then) in &switch.branches {
        let taken = truth(&scope.compute(case)?);
        let values = scope.filter(&taken).compute(then)?;
        scope = scope.filter(&!&taken);
        steps.push((values, taken));
    }
    let rest = match &switch.default {
        Some(default) => scope.compute(default)?,
        None if scope.len == 0 => Column::missing(0),
        None => {
            let is_constant = switch
                .branches
                .iter()
                .all(|(case, _)| case.as_constant().is_some());
            let code = if is_constant {
                NO_CONSTANT_BRANCH_MATCHES
            } else {
                NO_BRANCH_MATCHES
            };
            return Err(
                error!(code, "no branch of $switch matches, and it has no default").at(switch.span),
            );
        }
    };
    Ok(unfold(steps, rest))
}

/// Joins the results of steps, each of which settled some of the rows that the steps before it had left.
fn unfold(steps: Vec<(Column, BooleanBuffer)>, rest: Column) -> Column {
    steps.into_iter().rfold(rest, |rest, (values, settled)| {
        choose(&settled, values, rest)
    })
}
