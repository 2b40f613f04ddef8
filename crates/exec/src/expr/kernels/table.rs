//! Which function has which kernel. It is searched when a call is compiled, never for a batch.

use std::cmp::Ordering;
use std::f64::consts::PI;

use aggrow_column::{Case, Column};
use aggrow_functions::Comparison::{Equal, Greater, GreaterOrEqual, Less, LessOrEqual, NotEqual};
use aggrow_functions::dates::Local;
use aggrow_functions::{Context, Function, Signature};
use aggrow_value::{Rounding, Type};

use super::set::SetOperation;
use super::text::Unit::{Bytes, Characters};
use super::{array, boolean, comparison, conversion, date, maths, numeric};
use super::{object, order, regex, set, statistics, text, types};

/// Takes a column for each argument, of which at least one is not constant. The context is the one that the
/// definition gets, with the call's prepared constants.
pub type Kernel = fn(&Context<'_>, &[Column]) -> Option<Column>;

#[rustfmt::skip]
pub const KERNELS: &[(&str, Kernel)] = &[
    ("$add", numeric::add),
    ("$subtract", numeric::subtract),
    ("$multiply", numeric::multiply),
    ("$divide", numeric::divide),
    ("$mod", numeric::remainder),

    ("$abs", maths::abs),
    ("$ceil", |_, args| maths::whole(args, f64::ceil, Rounding::Up)),
    ("$floor", |_, args| maths::whole(args, f64::floor, Rounding::Down)),
    ("$round", |_, args| maths::round(args, f64::round_ties_even, Rounding::HalfEven)),
    ("$trunc", |_, args| maths::round(args, f64::trunc, Rounding::TowardZero)),
    ("$pow", maths::power),
    ("$log", maths::logarithm),
    ("$sqrt", |_, args| maths::real(args, |n| n >= 0.0, f64::sqrt)),
    ("$exp", |_, args| maths::real(args, |_| true, f64::exp)),
    ("$ln", |_, args| maths::real(args, |n| n > 0.0, f64::ln)),
    ("$log10", |_, args| maths::real(args, |n| n > 0.0, f64::log10)),
    ("$sin", |_, args| maths::real(args, f64::is_finite, f64::sin)),
    ("$cos", |_, args| maths::real(args, f64::is_finite, f64::cos)),
    ("$tan", |_, args| maths::real(args, f64::is_finite, f64::tan)),
    ("$asin", |_, args| maths::real(args, |n| n.abs() <= 1.0, f64::asin)),
    ("$acos", |_, args| maths::real(args, |n| n.abs() <= 1.0, f64::acos)),
    ("$atan", |_, args| maths::real(args, |_| true, f64::atan)),
    ("$atan2", maths::atan2),
    ("$degreesToRadians", |_, args| maths::real(args, |_| true, |n| n * (PI / 180.0))),
    ("$radiansToDegrees", |_, args| maths::real(args, |_| true, |n| n * (180.0 / PI))),

    ("$eq", |cx, args| comparison::expression(cx, args, Equal)),
    ("$ne", |cx, args| comparison::expression(cx, args, NotEqual)),
    ("$lt", |cx, args| comparison::expression(cx, args, Less)),
    ("$lte", |cx, args| comparison::expression(cx, args, LessOrEqual)),
    ("$gt", |cx, args| comparison::expression(cx, args, Greater)),
    ("$gte", |cx, args| comparison::expression(cx, args, GreaterOrEqual)),

    ("$not", boolean::not),
    ("$anyElementTrue", |_, args| boolean::of_items(args, true)),
    ("$allElementsTrue", |_, args| boolean::of_items(args, false)),

    ("$type", types::name),
    ("$isArray", types::is_array),
    ("$isNumber", types::is_number),

    ("$year", |cx, args| date::day_part(cx, args, Local::year)),
    ("$month", |cx, args| date::day_part(cx, args, Local::month)),
    ("$dayOfMonth", |cx, args| date::day_part(cx, args, Local::day_of_month)),
    ("$dayOfWeek", |cx, args| date::clock_part(cx, args, Local::day_of_week)),
    ("$dayOfYear", |cx, args| date::day_part(cx, args, Local::day_of_year)),
    ("$hour", |cx, args| date::clock_part(cx, args, Local::hour)),
    ("$minute", |cx, args| date::clock_part(cx, args, Local::minute)),
    ("$second", |cx, args| date::clock_part(cx, args, Local::second)),
    ("$millisecond", |cx, args| date::clock_part(cx, args, Local::millisecond)),
    ("$week", |cx, args| date::day_part(cx, args, Local::week)),
    ("$isoWeek", |cx, args| date::day_part(cx, args, Local::iso_week)),
    ("$isoDayOfWeek", |cx, args| date::clock_part(cx, args, Local::iso_day_of_week)),
    ("$isoWeekYear", date::iso_week_year),
    ("$dateToParts", date::to_parts),
    ("$dateFromParts", date::from_parts),
    ("$dateDiff", date::diff),
    ("$dateTrunc", date::trunc),
    ("$dateAdd", |cx, args| date::shift(cx, args, 1)),
    ("$dateSubtract", |cx, args| date::shift(cx, args, -1)),
    ("$dateToString", date::to_string),
    ("$dateFromString", date::from_string),

    ("$convert", conversion::convert),
    ("$toBool", |_, args| conversion::to(args, Type::Bool)),
    ("$toDate", |_, args| conversion::to(args, Type::Date)),
    ("$toDecimal", |_, args| conversion::to(args, Type::Decimal)),
    ("$asScore", conversion::as_score),
    ("$toDouble", |_, args| conversion::to(args, Type::Double)),
    ("$toInt", |_, args| conversion::to(args, Type::Int)),
    ("$toLong", |_, args| conversion::to(args, Type::Long)),
    ("$toObjectId", |_, args| conversion::to(args, Type::ObjectId)),
    ("$toString", |_, args| conversion::to(args, Type::String)),

    ("$concat", text::concat),
    ("$strLenBytes", |_, args| text::length(args, Bytes)),
    ("$strLenCP", |_, args| text::length(args, Characters)),
    ("$substr", |_, args| text::substring(args, Bytes)),
    ("$substrBytes", |_, args| text::substring(args, Bytes)),
    ("$substrCP", |_, args| text::substring(args, Characters)),
    ("$toLower", |_, args| text::recased(args, Case::Lower)),
    ("$toUpper", |_, args| text::recased(args, Case::Upper)),
    ("$trim", |cx, args| text::trim(cx, args, true, true)),
    ("$ltrim", |cx, args| text::trim(cx, args, true, false)),
    ("$rtrim", |cx, args| text::trim(cx, args, false, true)),
    ("$indexOfBytes", |_, args| text::index_of(args, Bytes)),
    ("$indexOfCP", |_, args| text::index_of(args, Characters)),
    ("$split", text::split),
    ("$replaceOne", |_, args| text::replace(args, 1)),
    ("$replaceAll", |_, args| text::replace(args, usize::MAX)),
    ("$regexMatch", regex::is_match),
    ("$regexFind", regex::find),
    ("$regexFindAll", regex::find_all),

    ("$size", array::size),
    ("$arrayElemAt", array::item_at),
    ("$first", |_, args| array::end_item(args, 0)),
    ("$last", |_, args| array::end_item(args, -1)),
    ("$slice", array::slice),
    ("$range", array::range),
    ("$reverseArray", array::reverse),
    ("$concatArrays", array::concat),

    ("$sortArray", order::sort),
    ("$firstN", |_, args| order::by_position(args, false)),
    ("$lastN", |_, args| order::by_position(args, true)),
    ("$minN", |cx, args| order::by_value(cx, args, false)),
    ("$maxN", |cx, args| order::by_value(cx, args, true)),

    ("$in", set::contains),
    ("$indexOfArray", set::index_of),
    ("$setUnion", |cx, args| set::combine(cx, args, SetOperation::Union)),
    ("$setIntersection", |cx, args| set::combine(cx, args, SetOperation::Intersection)),
    ("$setDifference", |cx, args| set::combine(cx, args, SetOperation::Difference)),
    ("$setEquals", |cx, args| set::combine(cx, args, SetOperation::Equals)),
    ("$setIsSubset", |cx, args| set::combine(cx, args, SetOperation::IsSubset)),

    ("$sum", statistics::sum),
    ("$avg", statistics::average),
    ("$min", |cx, args| statistics::extreme(cx, args, Ordering::Less)),
    ("$max", |cx, args| statistics::extreme(cx, args, Ordering::Greater)),
    ("$median", statistics::median),
    ("$percentile", statistics::percentiles),
    ("$bucket", statistics::bucket),

    ("$getField", object::get_field),
    ("$mergeObjects", object::merge),
    ("$objectToArray", object::to_array),
];

pub fn find(function: &Function) -> Option<Kernel> {
    // The accumulators of these names have definitions of their own, which take an array of a group's arrays.
    if matches!(
        (function.name, function.signature),
        ("$concatArrays" | "$setUnion", Signature::Exactly(1))
    ) {
        return None;
    }
    let (_, kernel) = KERNELS.iter().find(|(name, _)| *name == function.name)?;
    Some(*kernel)
}
