//! `$convert` and the operators that are short for it, between the usual scalars.

use std::fmt::{Display, Write};

use aggrow_column::{Column, Kind, Rows, StringBuilder, cpu};
use aggrow_functions::Context;
use aggrow_functions::dates::parse_default;
use aggrow_functions::expressions::shared::parse_double;
use aggrow_value::calendar::Iso;
use aggrow_value::text::{Hex, parse_hex};
use aggrow_value::{Decimal, Type, arithmetic};
use arrow::array::Array;

use super::boolean::truth;
use super::date::instants;
use super::operand::{Operand, constant, each_row, strings};

/// The first milliseconds of the years 0 and 10000.
const WRITABLE_DATES: std::ops::Range<i64> = -62_167_219_200_000..253_402_300_800_000;

/// The place of `base` among the parameters of `$convert`. It and those after it change how values are read.
const FIRST_OPTION: usize = 4;

pub fn convert(cx: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    let has_options = (FIRST_OPTION..arguments.len()).any(|option| cx.is_given(option));
    let target = Type::from_name(constant(&arguments[1])?.as_str()?)?;
    (!has_options).then(|| to(arguments, target))?
}

/// Converts the first argument.
pub fn to(arguments: &[Column], target: Type) -> Option<Column> {
    let input = &arguments[0];
    let len = input.len();
    Some(match (input.kind()?, target) {
        (Kind::Missing | Kind::Null | Kind::Other, _) => return None,
        (_, Type::Bool) => Column::bools(truth(input)),
        (Kind::String, Type::String)
        | (Kind::Int, Type::Int)
        | (Kind::Double, Type::Double)
        | (Kind::ObjectId, Type::ObjectId) => input.clone(),
        (_, Type::String) => texts(input)?,
        (Kind::String, Type::Double) => {
            Column::Double(parsed(input, |text| parse_double(text).ok()?)?.into())
        }
        (Kind::String, Type::Date) => {
            Column::Date(parsed(input, |text| parse_default(text).ok())?.into())
        }
        (Kind::String, Type::ObjectId) => {
            let id = |text: &str| {
                let mut id = [0; 12];
                parse_hex(text, &mut id).map(|()| id)
            };
            Column::ObjectId(parsed(input, id)?.into())
        }
        (Kind::Date | Kind::ObjectId, Type::Date) => {
            Column::Date(instants(input)?.into_vec(len).into())
        }
        (Kind::Long | Kind::Double, Type::Date) => Column::Date(longs(input)?.into()),
        (Kind::Date, Type::Int) => return None,
        (_, Type::Int) => {
            // A double must be in range before it is cut.
            let is_outside = |number: f64| number > i32::MAX.into() || number < i32::MIN.into();
            if Operand::doubles(input).is_some_and(|numbers| numbers.any(is_outside)) {
                return None;
            }
            let longs = longs(input)?;
            Column::Int(each_row(len, |row| i32::try_from(longs[row]).ok())?.into())
        }
        (_, Type::Long) => Column::Long(longs(input)?.into()),
        (Kind::Decimal, Type::Double) => {
            let decimals = Operand::decimals(input)?;
            let double = |row| {
                let decimal = Decimal::from_bytes(decimals.at(row));
                Some(decimal.to_f64()).filter(|double| double.is_normal() || decimal.is_zero())
            };
            Column::Double(each_row(len, double)?.into())
        }
        (_, Type::Double) => Column::Double(cpu::map(&longs(input)?, |long| long as f64).into()),
        (_, Type::Decimal) => Column::Decimal(Operand::decimals(input)?.into_vec(len).into()),
        _ => return None,
    })
}

fn parsed<T>(column: &Column, parse: impl Fn(&str) -> Option<T>) -> Option<Vec<T>> {
    let strings = strings(column)?;
    each_row(strings.len(), |row| parse(strings.value(row)))
}

fn longs(column: &Column) -> Option<Vec<i64>> {
    match column {
        Column::Bool(truths) => Some(truths.values().iter().map(i64::from).collect()),
        Column::Date(dates) => Some(dates.values().to_vec()),
        Column::Double(doubles) => each_row(doubles.len(), |row| {
            arithmetic::truncate(doubles.values()[row])
        }),
        Column::String(_) | Column::Dictionary(_) => parsed(column, |text| text.parse().ok()),
        _ => Some(Operand::integers(column)?.into_vec(column.len())),
    }
}

fn shown(values: impl ExactSizeIterator<Item = impl Display>) -> Column {
    let mut results = StringBuilder::with_capacity(values.len(), 0);
    let mut text = String::new();
    for value in values {
        text.clear();
        write!(text, "{value}").expect("a string takes any text");
        results.push(&text);
    }
    results.finish()
}

fn numerals(integers: impl Iterator<Item = i64>) -> Column {
    let mut results = StringBuilder::with_capacity(0, 0);
    let mut buffer = itoa::Buffer::new();
    integers.for_each(|integer| results.push(buffer.format(integer)));
    results.finish()
}

fn texts(column: &Column) -> Option<Column> {
    Some(match column {
        Column::Bool(truths) => shown([false, true].iter())
            .coded()
            .take(&truths.values().iter().map(u32::from).collect()),
        Column::Date(dates)
            if dates
                .values()
                .iter()
                .all(|date| WRITABLE_DATES.contains(date)) =>
        {
            shown(dates.values().iter().copied().map(Iso))
        }
        Column::ObjectId(ids) => shown(ids.values().iter().map(|id| Hex(id))),
        Column::Decimal(decimals) => shown(decimals.decimals()),
        _ => {
            let integers = Operand::integers(column)?.into_vec(column.len());
            let [least, most] = cpu::bounds(&integers)?;
            if most.abs_diff(least) >= integers.len() as u64 / 2 {
                return Some(numerals(integers.into_iter()));
            }
            // Years, counts and ratings are few, so each is written once.
            let codes = Rows::from(cpu::map(&integers, |integer| (integer - least) as u32));
            numerals(least..=most).coded().take(&codes)
        }
    })
}

pub fn as_score(_: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    let scores = Operand::doubles(&arguments[0])?.into_vec(arguments[0].len());
    Some(Column::Double(scores.into()))
}
