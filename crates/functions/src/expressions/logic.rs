//! Comparisons, negation and tests of type.

use std::cmp::Ordering;

use aggrow_value::Value::{self, Bool};
use aggrow_value::compare;

use crate::Signature::Exactly;
use crate::{Context, Function};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("$eq", Exactly(2), |cx, args| {
        Ok(Bool(order(cx, args).is_eq()))
    })
    .infallible(),
    Function::new("$ne", Exactly(2), |cx, args| {
        Ok(Bool(order(cx, args).is_ne()))
    })
    .infallible(),
    Function::new("$lt", Exactly(2), |cx, args| {
        Ok(Bool(order(cx, args).is_lt()))
    })
    .infallible(),
    Function::new("$lte", Exactly(2), |cx, args| {
        Ok(Bool(order(cx, args).is_le()))
    })
    .infallible(),
    Function::new("$gt", Exactly(2), |cx, args| {
        Ok(Bool(order(cx, args).is_gt()))
    })
    .infallible(),
    Function::new("$gte", Exactly(2), |cx, args| {
        Ok(Bool(order(cx, args).is_ge()))
    })
    .infallible(),
    Function::new("$cmp", Exactly(2), |cx, args| {
        Ok(Value::Int(order(cx, args) as i32))
    })
    .infallible(),
    Function::new("$not", Exactly(1), |_, args| Ok(Bool(!args[0].is_truthy()))).infallible(),
    Function::new("$isArray", Exactly(1), |_, args| {
        Ok(Bool(args[0].as_array().is_some()))
    })
    .infallible(),
    Function::new("$isNumber", Exactly(1), |_, args| {
        Ok(Bool(args[0].is_number()))
    })
    .infallible(),
    Function::new("$type", Exactly(1), |_, args| {
        Ok(Value::String(args[0].type_name()))
    })
    .infallible(),
];

fn order(cx: &Context<'_>, args: &[Value<'_>]) -> Ordering {
    compare(args[0], args[1], cx.collation)
}
