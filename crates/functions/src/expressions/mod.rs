//! The table of expression operators, one file for each family.

mod arithmetic;
mod array;
mod conversion;
mod logic;
pub(crate) mod statistics;

use crate::Function;

static FAMILIES: &[&[Function]] =
    &[arithmetic::FUNCTIONS, array::FUNCTIONS, conversion::FUNCTIONS, logic::FUNCTIONS, statistics::FUNCTIONS];

pub fn all() -> impl Iterator<Item = &'static Function> {
    FAMILIES.iter().copied().flatten()
}

pub fn find(name: &str) -> Option<&'static Function> {
    all().find(|function| function.name == name)
}
