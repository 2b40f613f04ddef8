//! The fields that folders such as `year=2024/month=01` give the documents below them.
//!
//! A folder's name has no type, so each key is read one way, decided by all of its values: `month=01` and `month=11` are
//! both numbers, and `zip=02134` makes `zip=50667` text.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use aggrow_value::{Value, calendar};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

/// How Hive and DuckDB write null, whatever the key's type.
const NULLS: [&str; 2] = ["__HIVE_DEFAULT_PARTITION__", "NULL"];

/// How others write it. Among text these are text.
const TYPED_NULLS: [&str; 7] = ["", "null", "None", "nan", "NaN", "NaT", "<NA>"];

/// The words of the keys whose numbers are padded with zeros.
const TIME_UNITS: &[&str] = &[
    "d", "day", "dd", "dom", "dow", "doy", "h", "hh", "hour", "hr", "m", "min", "minute", "mm",
    "mo", "mon", "month", "quarter", "sec", "second", "ss", "w", "week", "weekday", "wk", "ww",
    "y", "year", "yy",
];

/// The most digits that those are padded to, as a day of the year is.
const PADDED_DIGITS: usize = 3;

/// A double holds any decimal of this many digits.
const EXACT_DIGITS: usize = 15;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum PartitionValue {
    Null,
    Bool(bool),
    Int(i32),
    Long(i64),
    Double(f64),
    Date(i64),
    Text(String),
}

impl PartitionValue {
    pub fn get(&self) -> Value<'_> {
        match *self {
            PartitionValue::Null => Value::Null,
            PartitionValue::Bool(truth) => Value::Bool(truth),
            PartitionValue::Int(number) => Value::Int(number),
            PartitionValue::Long(number) => Value::Long(number),
            PartitionValue::Double(number) => Value::Double(number),
            PartitionValue::Date(millis) => Value::Date(millis),
            PartitionValue::Text(ref text) => Value::String(text),
        }
    }
}

/// Keys and their values, from the outermost folder inwards.
pub type Partition<V = PartitionValue> = Vec<(String, V)>;

/// The folder below which partitions count: the nearest at or above `root` that is none itself. A shell may have made
/// `sales/year=2024` of `sales/year=*`.
pub fn base(root: &Path) -> &Path {
    let is_partition = |folder: &&Path| {
        let name = folder.file_name().unwrap_or_default();
        name.to_string_lossy().contains('=')
    };
    let mut folders = root.ancestors();
    folders.find(|own| !is_partition(own)).unwrap_or(root)
}

/// The `key=value` folders between a base and a file. Of two with one key, the inner counts.
pub fn written(base: &Path, file: &Path) -> Partition<String> {
    let below = file.strip_prefix(base).ok();
    let folders = below.and_then(Path::parent).unwrap_or(Path::new(""));
    let decoded = |text: &str| {
        percent_decode_str(text)
            .decode_utf8()
            .map_or_else(|_| text.to_owned(), Into::into)
    };
    let mut partition = Partition::new();
    for folder in folders {
        if let Some((key, value)) = folder.to_string_lossy().split_once('=')
            && !key.is_empty()
        {
            let key = decoded(key).replace('\0', "");
            partition.retain(|(outer, _)| *outer != key);
            partition.push((key, decoded(value)));
        }
    }
    partition
}

/// The partitions of all of a collection's files, with one type for each key.
pub fn typed(partitions: &[Partition<String>]) -> Vec<Partition> {
    let mut texts: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for (key, text) in partitions.iter().flatten() {
        texts.entry(key).or_default().insert(text);
    }
    let parsers: BTreeMap<&str, Parser> = texts
        .into_iter()
        .map(|(key, texts)| (key, parser(key, texts)))
        .collect();
    let field = |(key, text): &(String, String)| {
        let value = parsers[&**key](text).unwrap_or(PartitionValue::Null);
        (key.clone(), value)
    };
    partitions
        .iter()
        .map(|partition| partition.iter().map(field).collect())
        .collect()
}

/// Gives `None` for a text that is not of its type.
type Parser = fn(&str) -> Option<PartitionValue>;

/// The first parser that takes every text which is not a null.
fn parser(key: &str, texts: BTreeSet<&str>) -> Parser {
    let is_value = |text: &&str| !NULLS.contains(text) && !TYPED_NULLS.contains(text);
    let values: Vec<&str> = texts.into_iter().filter(is_value).collect();
    let mut parsers: Vec<Parser> = vec![boolean, date];
    if are_integers(key, &values) {
        parsers.extend([int as Parser, long]);
    } else if values.iter().all(|text| is_printed_double(text)) {
        parsers.push(double);
    }
    let takes_all = |parse: &Parser| values.iter().all(|text| parse(text).is_some());
    let found = parsers.into_iter().find(takes_all);
    found.filter(|_| !values.is_empty()).unwrap_or(text)
}

fn boolean(text: &str) -> Option<PartitionValue> {
    let truth = text.to_ascii_lowercase().parse().ok();
    truth.map(PartitionValue::Bool)
}

fn date(text: &str) -> Option<PartitionValue> {
    calendar::parse_iso(text.as_bytes()).map(PartitionValue::Date)
}

fn int(text: &str) -> Option<PartitionValue> {
    text.parse().ok().map(PartitionValue::Int)
}

fn long(text: &str) -> Option<PartitionValue> {
    text.parse().ok().map(PartitionValue::Long)
}

fn double(text: &str) -> Option<PartitionValue> {
    let number = text.parse().ok().filter(|number: &f64| number.is_finite());
    number.map(PartitionValue::Double)
}

fn text(text: &str) -> Option<PartitionValue> {
    (!NULLS.contains(&text)).then(|| PartitionValue::Text(text.to_owned()))
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether it is written as a program prints an integer.
fn is_plain_integer(text: &str) -> bool {
    let digits = text.strip_prefix('-').unwrap_or(text);
    is_digits(digits) && (text == "0" || !digits.starts_with('0'))
}

/// Leading zeros are padding in a month or an hour. Under any other key they are a part of the value.
fn are_integers(key: &str, texts: &[&str]) -> bool {
    let is_padded = |text: &&str| is_digits(text) && text.len() <= PADDED_DIGITS;
    texts.iter().all(|text| is_plain_integer(text))
        || (names_time_unit(key) && texts.iter().all(is_padded))
}

/// As `month`, `event_hour`, `dayOfYear` and `dayofyear` do, and `holiday` does not.
fn names_time_unit(key: &str) -> bool {
    let mut spaced = String::new();
    for character in key.chars() {
        if character.is_uppercase() && spaced.ends_with(char::is_lowercase) {
            spaced.push(' ');
        }
        spaced.push(character);
    }
    let lowercase = spaced.to_lowercase();
    let mut words = lowercase.split(|character: char| !character.is_alphabetic());
    words.any(|word| TIME_UNITS.contains(&word) || word.starts_with("dayof"))
}

/// Whether it is written as a program prints a double, so that the number loses nothing. `v=1.10` is not. An exponent
/// needs a point or a sign beside it, since `12e3` may be hexadecimal.
fn is_printed_double(text: &str) -> bool {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, ""));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let is_decimal = match mantissa.contains('.') {
        true => is_digits(fraction),
        false => !is_digits(exponent),
    };
    let digits = format!("{whole}{fraction}");
    let significant = digits.trim_start_matches('0').len();
    let has_spare_zero = fraction != "0" && fraction.ends_with('0');
    is_plain_integer(whole)
        && is_decimal
        && !has_spare_zero
        && whole.len() <= EXACT_DIGITS
        && significant <= EXACT_DIGITS + 2
}
