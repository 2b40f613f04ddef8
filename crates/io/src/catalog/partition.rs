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

/// The `key=value` folders in a path of folders. Of two with one key, the inner counts.
pub fn written(folders: &Path) -> Partition<String> {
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
    } else if are_decimals(&values) {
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

/// Leading zeros are padding in the two digits of a month or an hour, and in the three of a day of the year. In longer
/// values, and under a key that names a code, they are a part of the value.
fn are_integers(key: &str, texts: &[&str]) -> bool {
    let key = key.to_ascii_lowercase();
    let last_word = key.rsplit('_').next().unwrap_or_default();
    let padded_width = match last_word {
        "id" | "fips" | "zip" => 0,
        _ if last_word.ends_with("code") => 0,
        _ if key.contains("day") || key == "doy" => 3,
        _ => 2,
    };
    let is_padded = |text: &&str| is_digits(text) && text.len() <= padded_width;
    texts.iter().all(|text| is_plain_integer(text)) || texts.iter().all(is_padded)
}

/// Whether all are written as a program prints a double, or all with one number of places, as it prints a decimal.
/// `version=1.9` and `version=1.10` are neither.
fn are_decimals(texts: &[&str]) -> bool {
    let Some(numbers) = texts
        .iter()
        .map(|text| Decimal::parse(text))
        .collect::<Option<Vec<_>>>()
    else {
        return false;
    };
    let is_fixed = |number: &Decimal<'_>| {
        !number.has_exponent
            && number.whole.len() + number.fraction.len() <= EXACT_DIGITS
            && number.fraction.len() == numbers[0].fraction.len()
    };
    numbers.iter().all(Decimal::is_shortest) || numbers.iter().all(is_fixed)
}

struct Decimal<'a> {
    whole: &'a str,
    fraction: &'a str,
    has_exponent: bool,
}

impl Decimal<'_> {
    /// An exponent needs a point or a sign beside it, since `12e3` may be hexadecimal.
    fn parse(text: &str) -> Option<Decimal<'_>> {
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, ""));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let is_decimal = is_plain_integer(whole)
            && match mantissa.contains('.') {
                true => is_digits(fraction),
                false => !is_digits(exponent),
            };
        is_decimal.then_some(Decimal {
            whole,
            fraction,
            has_exponent: !exponent.is_empty(),
        })
    }

    fn is_shortest(&self) -> bool {
        let digits = format!("{}{}", self.whole, self.fraction);
        let significant = digits.trim_start_matches('0').len();
        let has_spare_zero = self.fraction != "0" && self.fraction.ends_with('0');
        !has_spare_zero && self.whole.len() <= EXACT_DIGITS && significant <= EXACT_DIGITS + 2
    }
}
