//! Follows what is needed of a value back to what it is made from.
//!
//! ```text
//! {$first: "$found"}, of which name is needed        needs found.name
//! {$size: "$found"}                                  needs found, but none of its fields
//! ```
//!
//! A value that is cut down to a [`PathSet`] keeps its type, its truth and the length of each array. So a function that
//! only moves values needs of them what is needed of its result, and one that only asks about those three needs no field.

use std::collections::HashMap;

use aggrow_functions::accumulators::{Method, PickOrder};
use aggrow_functions::query::{Query, Test};
use aggrow_functions::{Comparison, Signature};
use aggrow_value::{Name, Path, PathSet, Value, Variable};

use crate::{Accumulation, Action, Call, Expr, Fields, LoopKind, Predicate, Stage};

const WHOLE: &PathSet = &PathSet::Whole;

/// What a stage must read of its input to give those parts of its output, and all its errors.
pub fn of_stage(stage: &Stage, output: PathSet) -> PathSet {
    let mut demand = Demand::default();
    let mut paths = PathSet::NONE;
    match stage {
        Stage::Match(predicate) => {
            demand.predicate(predicate);
            paths = output;
        }
        Stage::Project(projection) => {
            demand.fields(&projection.fields, &projection.expressions, Some(&output));
            paths = projection.kept_paths(output);
        }
        Stage::Replace(document, _) => demand.expr(document, &output),
        Stage::Group(group) => {
            if let Some(sort) = &group.order {
                sort.by.collect_paths(&mut paths);
            }
            for part in &group.key.parts {
                demand.expr(part, WHOLE);
            }
            demand.accumulations(&group.accumulations, &output);
        }
        Stage::BucketAuto(buckets) => {
            demand.expr(&buckets.key, WHOLE);
            demand.accumulations(&buckets.accumulations, &output);
        }
        _ => return stage.input_paths(output),
    }
    paths.extend(demand.of(Variable::ROOT));
    paths
}

/// What a condition needs of a document.
pub fn of_predicate(predicate: &Predicate) -> PathSet {
    let mut demand = Demand::default();
    demand.predicate(predicate);
    demand.take(Variable::ROOT)
}

/// What is needed of each variable's value.
#[derive(Default)]
struct Demand(HashMap<Variable, PathSet>);

impl Demand {
    fn of(&mut self, variable: Variable) -> &mut PathSet {
        self.0.entry(variable).or_insert(PathSet::NONE)
    }

    fn take(&mut self, variable: Variable) -> PathSet {
        self.0.remove(&variable).unwrap_or(PathSet::NONE)
    }

    fn fields(&mut self, fields: &Fields, expressions: &[Expr], needed: Option<&PathSet>) {
        for (name, action) in fields {
            let needed = needed.and_then(|needed| needed.get(name));
            match action {
                Action::Listed => {}
                Action::Compute(index) => self.field(&expressions[*index], needed),
                Action::Nested(inner) => self.fields(inner, expressions, needed),
            }
        }
    }

    /// One that nothing reads counts only for its errors.
    fn field(&mut self, value: &Expr, needed: Option<&PathSet>) {
        if needed.is_some() || value.can_fail() {
            self.expr(value, needed.unwrap_or(&PathSet::NONE));
        }
    }

    fn accumulations(&mut self, accumulations: &[Accumulation], output: &PathSet) {
        for accumulation in accumulations {
            let moves_values = match accumulation.accumulator.method {
                Method::Pick(pick) => pick.order != PickOrder::Value,
                _ => matches!(
                    accumulation.accumulator.name,
                    "$push" | "$mergeObjects" | "$concatArrays"
                ),
            };
            let needed = match output.get(&accumulation.name) {
                _ if !moves_values => WHOLE,
                needed => needed.unwrap_or(const { &PathSet::NONE }),
            };
            self.expr(&accumulation.input, needed);
            if let Some(sort_by) = &accumulation.sort_by {
                sort_by.collect_paths(self.of(Variable::ROOT));
            }
        }
    }

    fn expr(&mut self, expr: &Expr, needed: &PathSet) {
        match expr {
            Expr::Constant(_) => {}
            Expr::Path(variable, path) => self.of(*variable).insert_under(path, needed),
            Expr::Object(fields) => {
                for (name, value) in fields {
                    self.field(value, needed.get(name));
                }
            }
            Expr::Array(parts) | Expr::IfNull(parts) => self.each(parts, needed),
            Expr::And(operands) | Expr::Or(operands) => self.each(operands, &PathSet::NONE),
            Expr::Switch(switch) => {
                for (case, then) in &switch.branches {
                    self.expr(case, &PathSet::NONE);
                    self.expr(then, needed);
                }
                self.each(switch.default.as_slice(), needed);
            }
            Expr::Let(bindings, body) => {
                self.expr(body, needed);
                for (variable, value) in bindings {
                    let needed = self.of(*variable).clone();
                    self.expr(value, &needed);
                }
            }
            Expr::Loop(each) => {
                match &each.kind {
                    LoopKind::Map => self.expr(&each.body, needed),
                    LoopKind::Filter { limit } => {
                        self.expr(&each.body, &PathSet::NONE);
                        self.each(limit.as_slice(), WHOLE);
                        self.of(each.item).extend(needed);
                    }
                    LoopKind::Reduce { initial, .. } => {
                        self.expr(&each.body, WHOLE);
                        self.expr(initial, WHOLE);
                    }
                }
                let items = self.of(each.item).clone();
                self.expr(&each.input, &items);
            }
            Expr::Call(call) => {
                for (place, argument) in call.arguments.iter().enumerate() {
                    self.expr(argument, &of_argument(call, place, needed));
                }
            }
        }
    }

    fn each(&mut self, exprs: &[Expr], needed: &PathSet) {
        exprs.iter().for_each(|expr| self.expr(expr, needed));
    }

    fn predicate(&mut self, predicate: &Predicate) {
        let mut paths = self.take(Variable::ROOT);
        add_query(predicate, &mut paths, &mut |expr| {
            self.expr(expr, &PathSet::NONE)
        });
        self.of(Variable::ROOT).extend(&paths);
    }
}

/// Whether comparing a value with this one can tell nothing about the fields of any object in it. Other scalars cannot
/// either, but what is compared with them is rarely an object.
fn is_blank(value: Value<'_>) -> bool {
    matches!(value, Value::Null | Value::Array([]))
}

/// What a call needs of one argument.
fn of_argument(call: &Call, place: usize, needed: &PathSet) -> PathSet {
    let constant = |place: usize| Some(call.arguments.get(place)?.as_constant()?.get());
    let is_input = || match call.function.signature {
        Signature::Named(named) => named.parameters[place].name == "input",
        _ => false,
    };
    match (call.function.name, place) {
        ("$size" | "$isArray" | "$isNumber" | "$type" | "$not", _) => PathSet::NONE,
        (name, _)
            if Comparison::from_name(name).is_some()
                && constant(1 - place).is_some_and(is_blank) =>
        {
            PathSet::NONE
        }
        (
            "$first" | "$last" | "$arrayElemAt" | "$slice" | "$reverseArray" | "$setField"
            | "$unsetField",
            0,
        )
        | ("$concatArrays" | "$mergeObjects", _) => needed.clone(),
        ("$firstN" | "$lastN", _) if is_input() => needed.clone(),
        ("$getField", 1) if let Some(Value::String(name)) = constant(0) => {
            PathSet::Fields([(Name::from(name), needed.clone())].into())
        }
        ("$sortArray" | "$top" | "$bottom" | "$topN" | "$bottomN", _)
            if is_input()
                && let Some(Value::Object(keys)) = constant(call.arguments.len() - 1) =>
        {
            let mut items = needed.clone();
            for (key, _) in keys {
                items.insert(Path::split(key).before_index());
            }
            items
        }
        _ => PathSet::Whole,
    }
}

fn add_query<E>(query: &Query<E>, paths: &mut PathSet, of_expr: &mut dyn FnMut(&E)) {
    match query {
        Query::And(queries) | Query::Or(queries) => {
            queries
                .iter()
                .for_each(|query| add_query(query, paths, of_expr));
        }
        Query::Not(query) => add_query(query, paths, of_expr),
        Query::Field(path, test) => match (path.before_index(), test) {
            (whole, _) if whole.len() == path.len() => paths.insert_under(path, &of_test(test)),
            // The index may be the name of a field too, so the path stays as it is.
            (array, Test::Exists) if array.len() + 1 == path.len() => {
                paths.insert_under(path, &PathSet::NONE)
            }
            (array, _) => paths.insert(array),
        },
        Query::Expr(expr) => of_expr(expr),
    }
}

fn of_test(test: &Test) -> PathSet {
    match test {
        Test::Exists | Test::Size(_) | Test::Type(_) => PathSet::NONE,
        Test::Compare(_, operand) if is_blank(operand.get()) => PathSet::NONE,
        Test::ItemFields(query) => {
            let mut items = PathSet::NONE;
            add_query(query, &mut items, &mut |_| {});
            // An item that is an array counts as an object whose names are its indexes.
            let has_index = |(name, _): &(Name, PathSet)| Path::index(name).is_some();
            match &items {
                PathSet::Fields(fields) if fields.iter().any(has_index) => PathSet::Whole,
                _ => items,
            }
        }
        _ => PathSet::Whole,
    }
}
