//! The table of expression operators, one file for each family.

mod arithmetic;
mod array;
pub(crate) mod array_building;
mod array_order;
mod bitwise;
mod conversion;
mod extended_json;
mod hash;
mod identifier;
mod logic;
pub(crate) mod object;
mod percentile;
mod power;
mod random;
mod regex_search;
mod rounding;
pub(crate) mod set;
mod similarity;
mod sorted_places;
pub(crate) mod statistics;
mod string;
mod substring_search;
mod trigonometry;

// These are not in the table, since the parser puts their arguments in order itself.
pub use array::IN_BY_BYTES;
pub use array_building::{ZIP, ZIP_LONGEST, ZIP_USES_DEFAULTS};
pub use identifier::CREATE_UUID;
pub use object::{GET_FIELD, SET_FIELD, UNSET_FIELD};
pub use percentile::{MEDIAN, PERCENTILE, check_fractions};
pub use power::SIGMOID;
pub use random::RAND;
pub use similarity::{AS_SCORE, SIMILARITY_COSINE, SIMILARITY_DOT_PRODUCT, SIMILARITY_EUCLIDEAN};

/// The parts of definitions that kernels share.
pub mod shared {
    pub use super::conversion::parse_double;
    pub use super::percentile::percentile;
    pub use super::regex_search::constant_regex;
    pub use super::rounding::{PLACES, round_double};
    pub use super::string::{MAX_TRIM_CHARS, is_blank, skip_characters};
}

use crate::Function;

static FAMILIES: &[&[Function]] = &[
    arithmetic::FUNCTIONS,
    array::FUNCTIONS,
    array_building::FUNCTIONS,
    array_order::FUNCTIONS,
    bitwise::FUNCTIONS,
    object::FUNCTIONS,
    power::FUNCTIONS,
    rounding::FUNCTIONS,
    set::FUNCTIONS,
    trigonometry::FUNCTIONS,
    conversion::FUNCTIONS,
    extended_json::FUNCTIONS,
    hash::FUNCTIONS,
    identifier::FUNCTIONS,
    regex_search::FUNCTIONS,
    string::FUNCTIONS,
    substring_search::FUNCTIONS,
    crate::dates::FUNCTIONS,
    logic::FUNCTIONS,
    statistics::FUNCTIONS,
];

pub fn all() -> impl Iterator<Item = &'static Function> {
    FAMILIES.iter().copied().flatten()
}

pub fn find(name: &str) -> Option<&'static Function> {
    all().find(|function| function.name == name)
}
