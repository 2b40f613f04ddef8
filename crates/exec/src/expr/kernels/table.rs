//! Which function has which kernel. It is searched when a call is compiled, never for a batch.

use aggrow_column::Column;
use aggrow_functions::Comparison::{Equal, Greater, GreaterOrEqual, Less, LessOrEqual, NotEqual};
use aggrow_functions::dates::Local;
use aggrow_functions::{Context, Function};

use super::{array, boolean, comparison, date, numeric, types};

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
    ("$abs", numeric::abs),
    ("$ceil", numeric::ceil),
    ("$floor", numeric::floor),

    ("$eq", |cx, args| comparison::expression(cx, args, Equal)),
    ("$ne", |cx, args| comparison::expression(cx, args, NotEqual)),
    ("$lt", |cx, args| comparison::expression(cx, args, Less)),
    ("$lte", |cx, args| comparison::expression(cx, args, LessOrEqual)),
    ("$gt", |cx, args| comparison::expression(cx, args, Greater)),
    ("$gte", |cx, args| comparison::expression(cx, args, GreaterOrEqual)),

    ("$not", boolean::not),

    ("$type", types::name),
    ("$isArray", types::is_array),
    ("$isNumber", types::is_number),

    ("$year", |cx, args| date::part(cx, args, Local::year)),
    ("$month", |cx, args| date::part(cx, args, Local::month)),
    ("$dayOfMonth", |cx, args| date::part(cx, args, Local::day_of_month)),
    ("$dayOfWeek", |cx, args| date::part(cx, args, Local::day_of_week)),
    ("$dayOfYear", |cx, args| date::part(cx, args, Local::day_of_year)),
    ("$hour", |cx, args| date::part(cx, args, Local::hour)),
    ("$minute", |cx, args| date::part(cx, args, Local::minute)),
    ("$second", |cx, args| date::part(cx, args, Local::second)),
    ("$millisecond", |cx, args| date::part(cx, args, Local::millisecond)),
    ("$week", |cx, args| date::part(cx, args, Local::week)),
    ("$isoWeek", |cx, args| date::part(cx, args, Local::iso_week)),
    ("$isoDayOfWeek", |cx, args| date::part(cx, args, Local::iso_day_of_week)),
    ("$isoWeekYear", date::iso_week_year),
    ("$dateDiff", date::diff),
    ("$dateTrunc", date::trunc),
    ("$toDate", date::to_date),

    ("$size", array::size),
    ("$arrayElemAt", array::item_at),
    ("$first", |_, args| array::end_item(args, 0)),
    ("$last", |_, args| array::end_item(args, -1)),
    ("$slice", array::slice),
    ("$range", array::range),
    ("$sum", array::sum),
];

pub fn find(function: &Function) -> Option<Kernel> {
    let (_, kernel) = KERNELS.iter().find(|(name, _)| *name == function.name)?;
    Some(*kernel)
}
