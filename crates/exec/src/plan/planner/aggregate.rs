//! The choices for `$group` and `$bucketAuto`: which algorithm serves each accumulator.

use std::sync::Arc;

use aggrow_functions::accumulators::{MERGE_BUCKET, Method, Pick, PickOrder};
use aggrow_plan::{self as logical, Accumulation, Expr, Group, GroupKey};
use aggrow_value::{Collation, Name, Path, PathSet, Variable};

use crate::expr::{Compiler, PhysicalExpr};
use crate::operators::aggregate::{AggregateFunction, Algorithm, HashAggregate, HeapSize, Heaps};
use crate::operators::bucket_auto::{BucketAuto, BucketOutput};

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
        paths: group.paths(),
        emits_order: false,
    }
}

fn algorithm(accumulation: &Accumulation, group: &Group, collation: &Collation) -> Algorithm {
    match accumulation.accumulator.method {
        Method::Sum | Method::Count => Algorithm::Sum,
        Method::Average => Algorithm::Average,
        Method::Pick(pick) => {
            Algorithm::Heaps(Arc::new(heaps(pick, accumulation, group, collation)))
        }
        Method::Collect { distinct, then } => Algorithm::Collect {
            is_distinct: distinct,
            then,
            parameter: accumulation.parameter.clone(),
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
    let variable = |variable| Expr::Path(variable, Path::default());
    let mut in_input_order = Vec::new();
    let mut in_key_order = Vec::new();
    let mut outputs = Vec::new();
    let mut paths = PathSet::NONE;
    for (index, accumulation) in buckets.accumulations.iter().enumerate() {
        accumulation.collect_paths(&mut paths);
        let output = BucketOutput {
            name: accumulation.name.clone(),
            is_in_key_order: accumulation.accumulator.name == MERGE_BUCKET.name,
            aggregate_field: Name::from(index.to_string()),
        };
        let mut accumulation = accumulation.clone();
        accumulation.name = output.aggregate_field.clone();
        if output.is_in_key_order {
            accumulation.accumulator = &MERGE_BUCKET;
            accumulation.input = Expr::Array(vec![variable(Variable::ROW_ID), accumulation.input]);
            in_key_order.push(accumulation);
        } else {
            in_input_order.push(accumulation);
        }
        outputs.push(output);
    }
    let by_bucket = |accumulations| {
        let key = GroupKey {
            parts: vec![variable(Variable::KEY)],
            names: None,
        };
        Arc::new(plan_aggregate(
            &Group {
                key,
                accumulations,
                order: None,
            },
            collation,
        ))
    };
    BucketAuto {
        count: buckets.count,
        granularity: buckets.granularity.clone(),
        paths,
        in_input_order: by_bucket(in_input_order),
        in_key_order: by_bucket(in_key_order),
        outputs,
        span: buckets.span,
    }
}
