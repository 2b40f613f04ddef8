//! The functions by which a projection finds the item of an array that a query matches.
//!
//! An expression holds only values, so each takes its query as it was written, as a constant, which is parsed
//! once when the expression is compiled. They are here, and not with the other functions, because they need that parser.

use aggrow_functions::find::PositionFinder;
use aggrow_functions::{Context, Function, Preparation, Signature};
use aggrow_value::{Collation, Result, Value};

use crate::parse::Parser;

/// Takes a document and a filter. Gives the index at which the filter matches an array, or else missing.
pub(super) static MATCH_POSITION: Function =
    Function::new("$matchPosition", Signature::Exactly(2), match_position).preparing(&[QUERY]);

/// Takes an array and `{"": {$elemMatch: ...}}`. Gives an array of the first item that matches, or else missing.
pub(super) static FIRST_MATCH: Function =
    Function::new("$firstMatch", Signature::Exactly(2), first_match).preparing(&[QUERY]);

const QUERY: Preparation = Preparation {
    argument: 1,
    form: "query",
    prepare: |cx, filter, _| Some(Box::new(finder(filter, cx.collation).ok()?)),
};

fn match_position<'a>(cx: &Context<'a>, arguments: &[Value<'a>]) -> Result<Value<'a>> {
    let index = position(cx, arguments[0], arguments[1])?;
    Ok(index.map_or(Value::Missing, |index| Value::Long(index as i64)))
}

fn first_match<'a>(cx: &Context<'a>, arguments: &[Value<'a>]) -> Result<Value<'a>> {
    let Value::Array(items) = arguments[0] else {
        return Ok(Value::Missing);
    };
    let index = position(cx, Value::Object(&[("", arguments[0])]), arguments[1])?;
    Ok(index.map_or(Value::Missing, |index| Value::Array(&items[index..=index])))
}

fn position(cx: &Context<'_>, document: Value<'_>, filter: Value<'_>) -> Result<Option<usize>> {
    match cx.prepared::<PositionFinder>(QUERY.argument) {
        Some(finder) => finder.find(document, cx.collation),
        None => finder(filter, cx.collation)?.find(document, cx.collation),
    }
}

pub(super) fn finder(filter: Value<'_>, collation: &Collation) -> Result<PositionFinder> {
    let fields = filter.as_object().unwrap_or_default();
    let query = Parser::query_without_expressions(fields, collation)?;
    Ok(PositionFinder::new(&query))
}
