//! What stages do with the parts of a document: carry them along, look into them, or compute from them.

use aggrow_functions::accumulators::Method;
use aggrow_plan::{Accumulation, Action, Expr, Fields, Mode, Stage, Variable, WindowFunction};
use aggrow_value::{Name, PathSet};

pub fn overlaps(left: &PathSet, right: &PathSet) -> bool {
    match (left, right) {
        (PathSet::Whole, other) | (other, PathSet::Whole) => *other != PathSet::NONE,
        (PathSet::Fields(fields), _) => fields
            .iter()
            .any(|(name, left)| right.get(name).is_some_and(|right| overlaps(left, right))),
    }
}

pub fn paths_of(expr: &Expr) -> PathSet {
    let mut paths = PathSet::NONE;
    expr.collect_paths(&mut paths);
    paths
}

/// Adds what an expression reads, unless it only carries or counts what is `open` there.
fn inspected_by(expr: &Expr, open: &PathSet, paths: &mut PathSet) {
    match expr {
        Expr::Path(Variable::ROOT, path) => {
            let parent = path
                .split_last()
                .and_then(|(_, parent)| parent.iter().try_fold(open, |set, name| set.get(name)));
            if parent == Some(&PathSet::Whole) {
                paths.insert(path);
            }
        }
        Expr::Object(_) | Expr::Array(_) => expr
            .children()
            .into_iter()
            .for_each(|child| inspected_by(child, open, paths)),
        Expr::Call(call) if call.function.name == "$size" => {
            inspected_by(&call.arguments[0], open, paths)
        }
        _ => expr.collect_paths(paths),
    }
}

fn entered_by(fields: &Fields, open: &PathSet, path: &[Name], paths: &mut PathSet) {
    if *open == PathSet::Whole {
        paths.insert(path);
        return;
    }
    for (name, action) in fields {
        if let (Action::Nested(fields), Some(open)) = (action, open.get(name)) {
            entered_by(
                fields,
                open,
                &[path, std::slice::from_ref(name)].concat(),
                paths,
            );
        }
    }
}

/// The paths that a stage looks into, so that a token there would mislead it.
pub fn inspected(stage: &Stage, open: &PathSet) -> PathSet {
    let mut paths = PathSet::NONE;
    match stage {
        Stage::Project(projection) => {
            entered_by(&projection.fields, open, &[], &mut paths);
            for expr in &projection.expressions {
                inspected_by(expr, open, &mut paths);
            }
        }
        Stage::Replace(expr, _) => inspected_by(expr, open, &mut paths),
        Stage::Group(group) => {
            for part in &group.key.parts {
                part.collect_paths(&mut paths);
            }
            for accumulation in &group.accumulations {
                if let Some(sort_by) = &accumulation.sort_by {
                    sort_by.collect_paths(&mut paths);
                }
                match ["$push", "$first", "$last", "$top", "$bottom"]
                    .iter()
                    .any(|name| accumulation.accumulator.name.starts_with(name))
                {
                    true => inspected_by(&accumulation.input, open, &mut paths),
                    false => accumulation.input.collect_paths(&mut paths),
                }
            }
        }
        Stage::Limit(_) | Stage::Skip(_) | Stage::Union(_) | Stage::Facet(_) => {}
        _ if *open == PathSet::Whole => return PathSet::Whole,
        Stage::Unwind(unwind) => inspected_by(
            &Expr::Path(Variable::ROOT, unwind.path.clone()),
            open,
            &mut paths,
        ),
        _ => return stage.input_paths(PathSet::NONE),
    }
    paths
}

fn is_sum(accumulation: &Accumulation) -> bool {
    matches!(
        accumulation.accumulator.method,
        Method::Sum | Method::Average
    ) || accumulation.accumulator.name.starts_with("$stdDev")
}

fn computed(fields: &Fields, path: &[Name], found: &mut Vec<(Vec<Name>, usize)>) {
    for (name, action) in fields {
        let path = [path, std::slice::from_ref(name)].concat();
        match action {
            Action::Compute(index) => found.push((path, *index)),
            Action::Nested(inner) => computed(inner, &path, found),
            Action::Listed => {}
        }
    }
}

/// Each computed path, with the index of its expression.
pub fn computed_paths(fields: &Fields) -> Vec<(Vec<Name>, usize)> {
    let mut found = Vec::new();
    computed(fields, &[], &mut found);
    found
}

/// The score of a fusion is a sum too.
fn is_score(expr: &Expr) -> bool {
    expr.uses(Variable::SCORE) || expr.uses(Variable::SCORE_DETAILS)
}

/// The paths whose last digits depend on the order of a sum after a stage, given those before it.
pub fn inexact_after(stage: &Stage, before: &PathSet) -> PathSet {
    let reads = |expr: &Expr| overlaps(&paths_of(expr), before);
    let grouped = |keys: &[Expr], accumulations: &[Accumulation]| {
        let sums = accumulations
            .iter()
            .filter(|accumulation| is_sum(accumulation) || reads(&accumulation.input));
        let names = sums
            .map(|sum| sum.name.clone())
            .chain(keys.iter().any(reads).then(|| "_id".into()));
        PathSet::Fields(names.map(|name| (name, PathSet::Whole)).collect())
    };
    let mut after = before.clone();
    match stage {
        Stage::Group(group) => return grouped(&group.key.parts, &group.accumulations),
        Stage::BucketAuto(bucket) => {
            return grouped(std::slice::from_ref(&bucket.key), &bucket.accumulations);
        }
        Stage::Replace(expr, _) => {
            return if reads(expr) {
                PathSet::Whole
            } else {
                PathSet::NONE
            };
        }
        Stage::Project(projection) => {
            if let (Mode::Include, PathSet::Fields(fields)) = (projection.mode, &mut after) {
                fields
                    .retain(|(name, _)| projection.fields.iter().any(|(listed, _)| listed == name));
            }
            let paths = computed_paths(&projection.fields).into_iter();
            paths
                .filter(|(_, index)| {
                    let value = &projection.expressions[*index];
                    reads(value) || is_score(value)
                })
                .for_each(|(path, _)| after.insert(&path));
        }
        Stage::Window(window) => {
            for (path, index) in computed_paths(&window.fields) {
                let is_inexact = match &window.outputs[index].function {
                    WindowFunction::Accumulate(accumulation, _) => is_sum(accumulation),
                    function => matches!(
                        function,
                        WindowFunction::Covariance { .. } | WindowFunction::Integral(_)
                    ),
                };
                if is_inexact || reads(&window.outputs[index].input) {
                    after.insert(&path);
                }
            }
        }
        Stage::Lookup(lookup) => {
            let inner = lookup.foreign.stages.iter().chain(&lookup.body.stages);
            match inner.fold(PathSet::NONE, |paths, stage| inexact_after(stage, &paths)) {
                _ if stage.expressions().into_iter().any(reads) => after.insert(&lookup.output),
                inner if inner != PathSet::NONE => after.insert_under(&lookup.output, &inner),
                _ => {}
            }
        }
        _ => {}
    }
    after
}
