//! Counts how often things are done: a common subexpression once for each row, and a constant once for the query.
//!
//! The count of fallbacks tells how many values a function without a kernel has computed.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use aggrow_column::Batch;
use aggrow_functions::{Context, Function, Preparation, Signature};
use aggrow_plan::{Call, Expr, PredicateExt, Variable};
use aggrow_value::{Arena, Code, Collation, Constant, Value};

use super::fixtures::{batch, context, expressions, predicate, projection, shown};
use crate::expr::function::BoundFunction;
use crate::expr::{Compiler, PhysicalExpr, PhysicalPredicate, PhysicalProjection, Scope};

fn documents() -> Batch {
    batch(
        "[{n: 0, t: 'a', a: ['x']}, {n: 1, t: 'b', a: ['y', 'z']}, {n: 2, t: 'c', a: []}, {n: 3, t: 'd', a: ['w', 'x']}]",
    )
}

/// Takes the place of `$toUpper`, so that this file does not depend on which functions have kernels.
static BY_ROW: Function = Function::new("$same", Signature::Exactly(1), |_, args| Ok(args[0]));

fn without_kernel(expr: &mut Expr) {
    if let Expr::Call(call) = expr
        && call.function.name == "$toUpper"
    {
        call.function = &BY_ROW;
    }
    expr.children_mut().into_iter().for_each(without_kernel);
}

fn fallbacks_of_fields(fields: &str) -> u64 {
    let context = context(Collation::SIMPLE);
    let mut projection = projection(fields);
    projection.expressions.iter_mut().for_each(without_kernel);
    let compiled = PhysicalProjection::compile(&projection, Collation::SIMPLE);
    compiled.apply(&documents(), &context).unwrap();
    context.metrics.fallback_rows()
}

fn fallbacks_of_query(query: &str) -> u64 {
    let context = context(Collation::SIMPLE);
    let mut predicate = predicate(query);
    predicate
        .expressions_mut()
        .into_iter()
        .for_each(without_kernel);
    let compiled = PhysicalPredicate::compile(&predicate, Collation::SIMPLE);
    compiled.mask(&documents(), &context).unwrap();
    context.metrics.fallback_rows()
}

#[test]
fn a_common_subexpression_is_evaluated_once() {
    let cases = [
        ("x: UPPER", 4),
        ("x: UPPER, y: UPPER", 4),
        ("x: [UPPER, UPPER], y: {$eq: [UPPER, 'A']}", 4),
        ("x: UPPER, y: {$cond: ['$n', UPPER, 0]}", 4),
        ("x: {$cond: ['$n', [UPPER, UPPER], UPPER]}", 4),
        (
            "x: {$let: {vars: {v: '$n'}, in: ['$$v', UPPER]}}, y: UPPER",
            4,
        ),
        ("x: UPPER, y: {$map: {input: '$a', in: UPPER}}", 4),
        (
            "x: {$and: ['$n', {$gt: [UPPER, '']}, {$lt: [UPPER, 'z']}]}",
            3,
        ),
        (
            "x: {$map: {input: '$a', in: [{$toUpper: '$$this'}, {$toUpper: '$$this'}]}}",
            5,
        ),
        (
            "x: {$map: {input: '$a', in: {$toUpper: '$$this'}}},
             y: {$size: {$map: {input: '$a', as: 'other', in: {$toUpper: '$$other'}}}}",
            5,
        ),
    ];
    for (fields, expected) in cases {
        assert_eq!(
            fallbacks_of_fields(&fields.replace("UPPER", "{$toUpper: '$t'}")),
            expected,
            "{fields}"
        );
    }
    let query = "{n: {$gt: 0}, $and: [{$expr: {$gt: [UPPER, 'b']}}, {$expr: {$lt: [UPPER, 'z']}}]}";
    assert_eq!(
        fallbacks_of_query(&query.replace("UPPER", "{$toUpper: '$t'}")),
        3
    );
}

#[test]
fn what_a_loop_does_not_change_is_evaluated_once_for_each_document_that_reaches_it() {
    let cases = [
        ("{$map: {input: '$a', in: ['$$this', UPPER]}}", 3),
        (
            "{$map: {input: '$a', in: {$cond: [{$eq: ['$$this', 'x']}, UPPER, 0]}}}",
            2,
        ),
        (
            "{$map: {input: '$a', in: {$map: {input: '$a', as: 'b', in: ['$$this', '$$b', UPPER]}}}}",
            3,
        ),
        (
            "{$reduce: {input: '$a', initialValue: 0, in: ['$$value', UPPER]}}",
            3,
        ),
        (
            "{$filter: {input: '$a', cond: {$gt: [UPPER, '$$this']}, limit: 5}}",
            3,
        ),
    ];
    for (expr, expected) in cases {
        let field = format!("x: {}", expr.replace("UPPER", "{$toUpper: '$t'}"));
        assert_eq!(fallbacks_of_fields(&field), expected, "{expr}");
    }
}

#[test]
fn a_large_value_is_read_once_for_the_rows_that_share_it() {
    let context = context(Collation::SIMPLE);
    let items = Vec::from_iter(0..5000);
    let one = batch(&format!("[{{a: {items:?}}}]"));
    let repeated = one.take(&vec![0; 1000].into());
    let fields = "x: {$max: '$a'}, y: {$size: {$map: {input: '$a', in: {$sqrt: '$$this'}}}}";
    let compiled = PhysicalProjection::compile(&projection(fields), Collation::SIMPLE);
    let output = compiled.apply(&repeated, &context).unwrap();
    let maxima = output.documents.descend(&["x".into()]);
    assert_eq!(
        shown(&maxima),
        vec![format!("{:?}", Value::Int(4999)); 1000]
    );
    assert!(context.metrics.fallback_rows() <= 5001);
}

#[test]
fn only_values_that_go_through_a_definition_are_counted() {
    assert_eq!(fallbacks_of_fields("x: {$add: ['$n', 1]}"), 0);
    assert_eq!(fallbacks_of_fields("x: {$toUpper: 'a'}"), 0);
    assert_eq!(fallbacks_of_fields("x: {$toUpper: '$absent'}"), 0);
    assert_eq!(fallbacks_of_query("{n: {$in: [1, 2]}, t: {$in: ['b']}}"), 0);
    assert_eq!(
        fallbacks_of_query("{n: {$gt: 1}, 'a.0': {$type: 'string'}}"),
        2
    );
}

fn values(written: &[&str]) -> Vec<Vec<String>> {
    let context = context(Collation::SIMPLE);
    let exprs = expressions(written);
    let mut compiler = Compiler::new(&exprs, Collation::SIMPLE);
    let scope = Scope::new(&documents(), &context);
    exprs
        .iter()
        .map(|expr| shown(&compiler.compile(expr).evaluate(&scope).unwrap()))
        .collect()
}

#[test]
fn what_only_looks_alike_is_evaluated_apart() {
    let pairs = [
        ["{$add: [{$rand: {}}, 1]}", "{$add: [{$rand: {}}, 1]}"],
        ["{$add: ['$n', 1]}", "{$add: ['$n', 1.0]}"],
        ["{$add: ['$n', 1]}", "{$add: ['$n', Long(1)]}"],
        ["{$multiply: ['$n', 0.0]}", "{$multiply: ['$n', -0.0]}"],
        [
            "{$add: ['$n', Decimal128('1')]}",
            "{$add: ['$n', Decimal128('1.0')]}",
        ],
        [
            "{$let: {vars: {v: '$n'}, in: ['$$v']}}",
            "{$let: {vars: {v: '$t'}, in: ['$$v']}}",
        ],
        [
            "{$let: {vars: {v: '$n', w: '$t'}, in: ['$$v']}}",
            "{$let: {vars: {v: '$n', w: '$t'}, in: ['$$w']}}",
        ],
        [
            "{$map: {input: '$a', as: 'v', in: {$map: {input: '$a', as: 'w', in: ['$$v']}}}}",
            "{$map: {input: '$a', as: 'v', in: {$map: {input: '$a', as: 'w', in: ['$$w']}}}}",
        ],
        [
            "{$convert: {input: '$x', to: 'int'}}",
            "{$convert: {input: '$x', to: 'int', onNull: '$$REMOVE'}}",
        ],
    ];
    for pair in pairs {
        let values = values(&pair);
        assert_ne!(values[0], values[1], "{pair:?}");
    }
}

#[test]
fn a_scope_tells_compilers_and_bindings_apart() {
    let context = context(Collation::SIMPLE);
    let exprs = expressions(&[
        "[{$add: ['$n', 1]}, {$add: ['$n', 1]}]",
        "[{$add: ['$n', 2]}, {$add: ['$n', 2]}]",
    ]);
    let plus_one = PhysicalExpr::compile(&exprs[0], Collation::SIMPLE);
    let plus_two = PhysicalExpr::compile(&exprs[1], Collation::SIMPLE);
    let first = |expr: &PhysicalExpr, scope: &Scope<'_>| {
        format!("{:?}", expr.evaluate(scope).unwrap().constant(0))
    };
    let scope = Scope::new(&batch("[{n: 0}]"), &context);
    assert_eq!(first(&plus_one, &scope), "[ 1, 1 ]");
    assert_eq!(first(&plus_two, &scope), "[ 2, 2 ]");
    let mut rebound = scope.clone();
    rebound.bind(Variable::ROOT, batch("[{n: 10}]").documents);
    assert_eq!(first(&plus_one, &rebound), "[ 11, 11 ]");
    assert_eq!(first(&plus_one, &scope), "[ 1, 1 ]");
}

#[test]
fn a_constant_is_prepared_once() {
    static PREPARED: AtomicUsize = AtomicUsize::new(0);
    static DOUBLED: Function = Function::new("$doubled", Signature::Exactly(2), |cx, _| {
        Ok(cx.prepared(1).copied().map_or(Value::Null, Value::Int))
    })
    .preparing(&[Preparation {
        argument: 1,
        form: "double",
        prepare: |_, constant, _| {
            PREPARED.fetch_add(1, Relaxed);
            Some(Box::new(2 * constant.as_exact_i32()?))
        },
    }]);
    let call = Expr::Call(Call {
        function: &DOUBLED,
        arguments: vec![
            Expr::root(),
            Expr::Constant(Constant::fixed(Value::Int(21))),
        ],
        omitted: 0,
        span: None,
    });
    let twice = Expr::Array(vec![call.clone(), call]);
    let compiled = PhysicalExpr::compile(&twice, Collation::SIMPLE);
    let context = context(Collation::SIMPLE);
    for _ in 0..3 {
        let results = compiled
            .clone()
            .evaluate_on(&documents(), &context)
            .unwrap();
        assert_eq!(shown(&results), ["Array([Int(42), Int(42)])"; 4]);
    }
    assert_eq!(PREPARED.load(Relaxed), 1);
}

/// Each call runs with its prepared arguments replaced by what no definition accepts.
#[test]
fn definitions_read_what_was_prepared() {
    let calls = expressions(&[
        "{$in: ['$t', {$literal: ['a']}]}",
        "{$setIsSubset: ['$a', {$literal: ['a']}]}",
        "{$regexMatch: {input: '$t', regex: 'A', options: 'i'}}",
        "{$regexFind: {input: '$t', regex: /a/}}",
        "{$regexFindAll: {input: '$t', regex: /a/}}",
        "{$week: {date: '$d', timezone: 'Asia/Tokyo'}}",
        "{$dateToParts: {date: '$d', timezone: 'Asia/Tokyo'}}",
        "{$dateFromParts: {year: '$n', timezone: 'Asia/Tokyo'}}",
        "{$dateToString: {date: '$d', timezone: 'Asia/Tokyo', format: '%H'}}",
        "{$dateFromString: {dateString: '$day', timezone: 'Asia/Tokyo', format: '%d.%m.%Y'}}",
        "{$dateAdd: {startDate: '$d', unit: 'day', amount: 1, timezone: 'Asia/Tokyo'}}",
        "{$dateSubtract: {startDate: '$d', unit: 'day', amount: 1, timezone: 'Asia/Tokyo'}}",
        "{$dateDiff: {startDate: '$d', endDate: '$d', unit: 'week', timezone: '+01', startOfWeek: 'mon'}}",
        "{$dateTrunc: {date: '$d', unit: 'week', timezone: '+01', startOfWeek: 'mon'}}",
    ]);
    let arena = Arena::new();
    let documents =
        batch("[{n: 2000, t: 'a', a: ['a'], d: new Date(0), day: '01.02.2003'}]").documents;
    for expr in &calls {
        let Expr::Call(call) = expr else {
            panic!("{expr} is no call")
        };
        let bound = BoundFunction::of(call, Collation::SIMPLE);
        let values = call.arguments.iter().map(|argument| match argument {
            Expr::Path(_, path) => documents.value(0, &arena).get(&path[0]),
            constant => constant.as_constant().unwrap().get(),
        });
        let mut arguments: Vec<_> = values.collect();
        let prepared = bound.context(&arena, Collation::SIMPLE);
        let plain = Context {
            prepared: &[],
            ..prepared
        };
        let expected = (call.function.evaluate)(&plain, &arguments).unwrap();
        for preparation in call.function.preparations {
            arguments[preparation.argument] = Value::MaxKey;
        }
        assert!(
            (call.function.evaluate)(&plain, &arguments).is_err(),
            "{expr}"
        );
        assert_eq!(
            (call.function.evaluate)(&prepared, &arguments).unwrap(),
            expected,
            "{expr}"
        );
    }
}

#[test]
fn an_invalid_constant_fails_only_in_rows_that_read_it() {
    let exprs =
        expressions(&["{$cond: ['$n', {$hour: {date: '$d', timezone: 'Mars/Olympus'}}, 0]}"]);
    let compiled = PhysicalExpr::compile(&exprs[0], Collation::SIMPLE);
    let context = context(Collation::SIMPLE);
    let failure = |documents| {
        compiled
            .evaluate_on(&batch(documents), &context)
            .err()
            .map(|error| error.code())
    };
    assert_eq!(failure("[]"), None);
    assert_eq!(failure("[{n: 0, d: new Date(0)}, {n: 1, d: null}]"), None);
    assert_eq!(failure("[{n: 1, d: new Date(0)}]"), Some(Code(40485)));
}
