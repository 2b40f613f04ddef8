//! Rounding, powers, logarithms and circular functions.

use aggrow_column::{Column, Kind, cpu};
use aggrow_functions::Context;
use aggrow_functions::expressions::shared::{PLACES, round_double};
use aggrow_value::{Decimal, Rounding};

use super::numeric::{narrowed, typed_as};
use super::operand::{Operand, constant, each_row, has_kind};

fn of_decimals(decimals: &[[u8; 16]], map: impl Fn(Decimal) -> Decimal) -> Column {
    let results = decimals
        .iter()
        .map(|&bits| map(Decimal::from_bytes(bits)).to_bytes());
    Column::Decimal(Vec::from_iter(results).into())
}

pub fn abs(_: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    Some(match &arguments[0] {
        Column::Double(doubles) => Column::Double(cpu::map(doubles.values(), f64::abs).into()),
        Column::Int(ints) => narrowed(&cpu::map(ints.values(), |int| i64::from(int).abs())),
        Column::Long(longs) => {
            Column::Long(each_row(longs.len(), |row| longs.values()[row].checked_abs())?.into())
        }
        Column::Decimal(decimals) => of_decimals(decimals.values(), Decimal::abs),
        _ => return None,
    })
}

/// `$ceil` and `$floor`.
pub fn whole(
    arguments: &[Column],
    round: impl Fn(f64) -> f64,
    rounding: Rounding,
) -> Option<Column> {
    Some(match &arguments[0] {
        Column::Double(doubles) => Column::Double(cpu::map(doubles.values(), round).into()),
        whole @ (Column::Int(_) | Column::Long(_)) => whole.clone(),
        Column::Decimal(decimals) => {
            of_decimals(decimals.values(), |number| number.quantize(0, rounding))
        }
        _ => return None,
    })
}

/// `$round` and `$trunc`, to a constant place.
pub fn round(
    arguments: &[Column],
    to_whole: impl Fn(f64) -> f64,
    rounding: Rounding,
) -> Option<Column> {
    let place = match arguments.get(1) {
        Some(place) => constant(place)?
            .as_exact_i32()
            .filter(|place| PLACES.contains(place))?,
        None => 0,
    };
    Some(match &arguments[0] {
        Column::Double(doubles) if place == 0 => {
            Column::Double(cpu::map(doubles.values(), to_whole).into())
        }
        Column::Double(doubles) => Column::Double(
            cpu::map(
                doubles.values(),
                #[inline(always)]
                |number| round_double(number, place, rounding),
            )
            .into(),
        ),
        whole @ (Column::Int(_) | Column::Long(_)) if place >= 0 => whole.clone(),
        Column::Decimal(decimals) => of_decimals(decimals.values(), |number| {
            number.round_to(-place, rounding)
        }),
        _ => return None,
    })
}

/// A function of one number whose result is a double. It declines if a number is outside its domain.
pub fn real(
    arguments: &[Column],
    domain: impl Fn(f64) -> bool,
    function: impl Fn(f64) -> f64,
) -> Option<Column> {
    let numbers = Operand::doubles(&arguments[0]).filter(|numbers| !numbers.any(|n| !domain(n)))?;
    Some(Column::Double(
        numbers.map(function).into_vec(arguments[0].len()).into(),
    ))
}

pub fn logarithm(_: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    let is_positive = |number: f64| number > 0.0;
    let numbers = Operand::doubles(&arguments[0]).filter(|all| !all.any(|n| !is_positive(n)))?;
    let bases =
        Operand::doubles(&arguments[1]).filter(|all| !all.any(|n| !is_positive(n) || n == 1.0))?;
    let logarithms = numbers.zip(
        &bases.map(f64::ln),
        arguments[0].len(),
        |number, of_base| number.ln() / of_base,
    );
    Some(Column::Double(logarithms.into()))
}

pub fn power(_: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    let [bases, exponents] = arguments else {
        return None;
    };
    let len = bases.len();
    if has_kind(arguments, Kind::Double) {
        let bases = Operand::doubles(bases)?;
        let exponents = Operand::doubles(exponents)?;
        let may_fail = bases.any(|base| base == 0.0) && exponents.any(|exponent| exponent < 0.0);
        return (!may_fail).then(|| Column::Double(bases.zip(&exponents, len, f64::powf).into()));
    }
    let bases = Operand::integers(bases)?;
    let exponents = Operand::integers(exponents)?;
    let powers = each_row(len, |row| {
        bases
            .at(row)
            .checked_pow(exponents.at(row).try_into().ok()?)
    })?;
    Some(typed_as(powers, arguments))
}

pub fn atan2(_: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    let [y, x] = [
        Operand::doubles(&arguments[0])?,
        Operand::doubles(&arguments[1])?,
    ];
    Some(Column::Double(
        y.zip(&x, arguments[0].len(), f64::atan2).into(),
    ))
}
