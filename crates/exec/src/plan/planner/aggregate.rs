//! The choices for `$group` and `$bucketAuto`: which algorithm serves each accumulator.

use std::sync::Arc;

use aggrow_functions::accumulators::{Method, Pick, PickOrder};
use aggrow_plan::{self as logical, Accumulation, Expr, Group, GroupKey};
use aggrow_value::{Collation, Name, Path, PathSet, Variable};

use crate::expr::{Compiler, PhysicalExpr};
use crate::operators::aggregate::{
    AggregateFunction, Algorithm, Collection, HashAggregate, HeapSize, Heaps,
};
use crate::operators::bucket_auto::{BucketAuto, BucketOutput, OutputSource};

pub fn plan_aggregate(group: &Group, collation: &Collation) -> HashAggregate {
    let inputs = group
        .accumulations
        .iter()
        .map(|accumulation| &accumulation.input);
    let mut compiler = Compiler::new(group.key.parts.iter().chain(inputs), collation);
    let keys = group
        .key
        .parts
        .iter()
        .map(|part| compiler.compile(part))
        .collect();
    let function = |accumulation: &Accumulation| AggregateFunction {
        field: accumulation.name.clone(),
        accumulator: accumulation.accumulator.name,
        input: compiler.compile(&accumulation.input),
        algorithm: algorithm(accumulation, group, collation),
        span: accumulation.span,
    };
    HashAggregate {
        keys,
        key_names: group.key.names.clone(),
        functions: group.accumulations.iter().map(function).collect(),
        order: group.order.clone(),
        order_starts_with_key: order_starts_with_key(group),
        paths: group.paths(),
        emits_order: false,
    }
}

/// As in `{$sort: {user: 1, time: 1}}, {$group: {_id: "$user"}}`. Equal values at a longer path, or in a key of several
/// parts, may still sort apart.
fn order_starts_with_key(group: &Group) -> bool {
    let first = group.order.as_ref().and_then(|sort| sort.by.0.first());
    matches!((first, &group.key.parts[..]), (Some(first), [Expr::Path(Variable::ROOT, path)])
        if first.is_field() && path.len() == 1 && first.path == *path)
}

fn algorithm(accumulation: &Accumulation, group: &Group, collation: &Collation) -> Algorithm {
    match accumulation.accumulator.method {
        Method::Sum | Method::Count => Algorithm::Sum,
        Method::Average => Algorithm::Average,
        Method::Pick(pick) => {
            Algorithm::Heaps(Arc::new(heaps(pick, accumulation, group, collation)))
        }
        Method::Collect {
            distinct: false,
            then: None,
        } => Algorithm::Collect(Collection::Values),
        Method::Collect {
            distinct: true,
            then: None,
        } => Algorithm::Collect(Collection::DistinctValues),
        Method::Collect {
            then: Some(function),
            ..
        } => match function.name {
            "$stdDevPop" => Algorithm::Deviation { is_sample: false },
            "$stdDevSamp" => Algorithm::Deviation { is_sample: true },
            "$mergeObjects" => Algorithm::MergeObjects(function),
            "$concatArrays" => Algorithm::Collect(Collection::Items(function)),
            "$setUnion" => Algorithm::Collect(Collection::DistinctItems(function)),
            "$median" | "$percentile" => Algorithm::Collect(Collection::Numbers {
                function,
                parameter: accumulation.parameter.clone(),
            }),
            name => unreachable!("{name} has no algorithm"),
        },
    }
}

fn heaps(pick: Pick, accumulation: &Accumulation, group: &Group, collation: &Collation) -> Heaps {
    let ranks_by_output = matches!(pick.order, PickOrder::Value | PickOrder::Present);
    Heaps {
        pick,
        size: match &accumulation.n {
            None => HeapSize::One,
            Some(Expr::Constant(n)) => HeapSize::Constant(n.clone()),
            Some(n) => HeapSize::PerGroup(PhysicalExpr::compile(n, collation)),
        },
        sort_by: accumulation.sort_by.clone(),
        // An output that can fail must do so for a losing row too.
        defers_output: !ranks_by_output && !accumulation.input.can_fail(),
        // After a fused sort, ties go by that sort's keys, which a running extreme does not keep.
        keeps_extremes: pick.order == PickOrder::Value && !pick.many && group.order.is_none(),
    }
}

pub fn plan_bucket_auto(buckets: &logical::BucketAuto, collation: &Collation) -> BucketAuto {
    let mut aggregated = Vec::new();
    let mut outputs = Vec::new();
    let mut paths = PathSet::NONE;
    for (index, accumulation) in buckets.accumulations.iter().enumerate() {
        accumulation.collect_paths(&mut paths);
        let source = if accumulation.accumulator.name == "$mergeObjects" {
            OutputSource::MergedObjects {
                input: PhysicalExpr::compile(&accumulation.input, collation),
                span: accumulation.span,
            }
        } else {
            let field = Name::from(index.to_string());
            aggregated.push(Accumulation {
                name: field.clone(),
                ..accumulation.clone()
            });
            OutputSource::Aggregate(field)
        };
        outputs.push(BucketOutput {
            name: accumulation.name.clone(),
            source,
        });
    }
    let by_bucket = Group {
        key: GroupKey {
            parts: vec![Expr::Path(Variable::KEY, Path::default())],
            names: None,
        },
        accumulations: aggregated,
        order: None,
    };
    BucketAuto {
        count: buckets.count,
        granularity: buckets.granularity.clone(),
        paths,
        aggregate: Arc::new(plan_aggregate(&by_bucket, collation)),
        outputs,
        span: buckets.span,
    }
}
