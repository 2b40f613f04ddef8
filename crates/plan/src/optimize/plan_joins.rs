//! Splits the pipeline of a `$lookup`: what is the same for every outer document runs once, and an equality between
//! its variables and the foreign document becomes the key of a hash join.
//!
//! A `$unionWith` inside that pipeline which has such an equality becomes a `$lookup` itself, so that it has an index too.
//!
//! It is required: a foreign document that the key rules out must raise no error in the other conditions.

use aggrow_functions::expressions;
use aggrow_functions::query::Query;
use aggrow_value::{Collation, Path, PathSet, Variable};

use super::move_matches_up;
use crate::{Call, Expr, JoinKey, Lookup, Origin, Plan, Predicate, PredicateExt, Stage, Unwind};

pub fn apply(plan: &mut Plan, collation: &Collation) -> bool {
    let mut changed = false;
    for stage in &mut plan.stages {
        if let Stage::Lookup(lookup) = stage {
            changed |= split(lookup, collation);
            changed |= index_unions(&mut lookup.body, &lookup.visible, collation);
        }
    }
    changed
}

/// `visible` are the variables of the lookups around the plan.
fn index_unions(plan: &mut Plan, visible: &[Variable], collation: &Collation) -> bool {
    let mut changed = false;
    for stage in &mut plan.stages {
        if let Stage::Union(other) = stage
            && let Some(joined) = as_join(other, visible, collation)
        {
            *other = joined;
            changed = true;
        }
        if let Stage::Union(_) | Stage::Facet(_) = stage {
            for inner in stage.plans_mut() {
                changed |= index_unions(inner, visible, collation);
            }
        }
    }
    changed
}

/// The same documents, as the unwound matches of one empty document. `None` unless that join would have a key.
fn as_join(plan: &Plan, visible: &[Variable], collation: &Collation) -> Option<Plan> {
    let output = Path::split("matches");
    let mut lookup = Lookup {
        foreign: Plan::new(plan.origin.clone()),
        key: JoinKey::All,
        body: Plan::new(Origin::Input),
        keep: PathSet::Whole,
        variables: Vec::new(),
        visible: visible.to_vec(),
        output: output.clone(),
        failure: None,
        span: None,
    };
    let mut stages = plan.stages.iter();
    let first_varying = stages.position(|stage| stage.contains(&|expr| lookup.varies(expr)))?;
    let (joined, later) = plan.stages.split_at(first_varying + 1);
    // An array has no place for a score, and a key would hide errors.
    let can_move = |stage: &Stage| {
        !stage.can_fail() && !matches!(stage, Stage::Search(_) | Stage::Annotate(..))
    };
    if !matches!(plan.origin, Origin::Scan(_)) || !joined.iter().all(can_move) {
        return None;
    }
    lookup.body.stages = joined.to_vec();
    let mut trial = lookup.clone();
    split(&mut trial, collation);
    if let JoinKey::All = trial.key {
        return None;
    }
    let unwind = Unwind {
        path: output.clone(),
        preserve: false,
        index: None,
    };
    let mut stages = vec![
        Stage::Lookup(Box::new(lookup)),
        Stage::Unwind(unwind),
        Stage::Replace(Expr::Path(Variable::ROOT, output), None),
    ];
    stages.extend_from_slice(later);
    Some(Plan {
        origin: Origin::Documents(Expr::Array(vec![Expr::Object(Vec::new())]), None),
        stages,
    })
}

fn split(lookup: &mut Lookup, collation: &Collation) -> bool {
    let before = lookup.foreign.stages.len();
    if let JoinKey::All = lookup.key {
        let is_fixed = |stage: &&Stage| !stage.contains(&|expr| lookup.varies(expr));
        let fixed = lookup.body.stages.iter().take_while(is_fixed).count();
        lookup
            .foreign
            .stages
            .extend(lookup.body.stages.drain(..fixed));
    }
    if let Some(Stage::Match(predicate)) = lookup.body.stages.first() {
        let staying = split_conditions(conditions(predicate), lookup);
        lookup.body.stages.splice(
            ..1,
            (!staying.is_empty()).then(|| Stage::Match(Query::all(staying))),
        );
    }
    let changed =
        lookup.foreign.stages.len() > before || !lookup.key.outer_expressions().is_empty();
    move_matches_up::apply(&mut lookup.foreign, collation);
    changed
}

/// The conjuncts, with the `$and` of an `$expr` taken apart too. Those that cannot fail come first, as they run.
fn conditions(predicate: &Predicate) -> Vec<Predicate> {
    fn flatten(expr: &Expr) -> Vec<Predicate> {
        if let Expr::And(operands) = expr {
            operands.iter().flat_map(flatten).collect()
        } else {
            vec![Query::Expr(expr.clone())]
        }
    }
    let each = |query: &Predicate| {
        if let Query::Expr(expr) = query {
            flatten(expr)
        } else {
            vec![query.clone()]
        }
    };
    let mut conditions: Vec<Predicate> = predicate.conjuncts().iter().flat_map(each).collect();
    conditions.sort_by_key(PredicateExt::can_fail);
    conditions
}

/// What is left to do of an `$in` that has become the key: to raise its error where there is no array. Searching the
/// array again for each match would take quadratic time.
fn unless_array(membership: &Call) -> Predicate {
    let is_array = Call {
        function: expressions::find("$isArray").expect("it is in the table"),
        arguments: vec![membership.arguments[1].clone()],
        ..*membership
    };
    Query::Expr(Expr::Or(vec![
        Expr::Call(is_array),
        Expr::Call(membership.clone()),
    ]))
}

/// Moves conditions into the foreign plan and the key, and gives those that must still run on each pair.
fn split_conditions(conditions: Vec<Predicate>, lookup: &mut Lookup) -> Vec<Predicate> {
    let varies = |expr: &Expr, lookup: &Lookup| expr.contains(&|inner| lookup.varies(inner));
    let mut staying: Vec<Predicate> = Vec::new();
    for condition in conditions {
        // What can fail may run on all foreign documents only if nothing before it guards it.
        let is_first = staying.is_empty() && matches!(lookup.key, JoinKey::All);
        if !condition
            .expressions()
            .into_iter()
            .any(|expr| varies(expr, lookup))
            && (is_first || !condition.can_fail())
        {
            lookup.foreign.stages.push(Stage::Match(condition));
            continue;
        }
        let sides = |outer: &Expr, foreign: &Expr| {
            let is_outer = !outer.uses(Variable::ROOT)
                && !outer.uses_search_metadata()
                && !outer.is_volatile();
            let is_foreign = !varies(foreign, lookup) && (is_first || !foreign.can_fail());
            (is_outer && is_foreign).then(|| (outer.clone(), foreign.clone()))
        };
        if let Query::Expr(Expr::Call(call)) = &condition
            && let [left, right] = &call.arguments[..]
        {
            match (
                call.function.name,
                sides(left, right),
                sides(right, left),
                &mut lookup.key,
            ) {
                ("$eq", Some(pair), _, JoinKey::Equal(pairs))
                | ("$eq", _, Some(pair), JoinKey::Equal(pairs)) => {
                    pairs.push(pair);
                    continue;
                }
                ("$eq", Some(pair), _, key @ JoinKey::All)
                | ("$eq", _, Some(pair), key @ JoinKey::All) => {
                    *key = JoinKey::Equal(vec![pair]);
                    continue;
                }
                ("$in", Some((outer, foreign)), _, key @ JoinKey::All) => {
                    *key = JoinKey::InForeign(outer, foreign);
                    staying.push(unless_array(call));
                    continue;
                }
                ("$in", _, Some((outer, foreign)), key @ JoinKey::All) => {
                    *key = JoinKey::InOuter(outer, foreign);
                    staying.push(unless_array(call));
                    continue;
                }
                _ => {}
            }
        }
        staying.push(condition);
    }
    staying
}
