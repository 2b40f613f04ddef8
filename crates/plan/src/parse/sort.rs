//! Sort specifications. `$sort`, and the `sortBy` of `$bottomN` and of windows, have one syntax and one set of errors.

use aggrow_functions::{ArrayKeys, SortBy, SortKey};
use aggrow_value::{Code, Field, Path, PathSet, Result, Rounding, Value, bail, codes, ensure};

use super::Parser;
use crate::{Sort, Stage};

codes! {
    TOO_MANY_KEYS = 13103, DIRECTION_NOT_NUMBER = 15974, DIRECTION_NOT_ONE = 15975, ONLY_META = 17312,
    UNKNOWN_META = 31138, DUPLICATE_KEY = 7472500,
}

const MAX_KEYS: usize = 32;
const SORTABLE_METADATA: [&str; 6] = [
    "textScore",
    "randVal",
    "searchScore",
    "vectorSearchScore",
    "geoNearDistance",
    "score",
];

impl Parser<'_> {
    pub(super) fn sort_by(&mut self, fields: &[Field<'_>]) -> Result<SortBy> {
        check_key_count(fields.len())?;
        let mut keys: Vec<SortKey> = Vec::new();
        for &(name, direction) in fields {
            let key = self.at(name, |parser| {
                if let Value::Object([("$meta", kind @ Value::String(word))]) = direction
                    && SORTABLE_METADATA.contains(word)
                {
                    return Ok(SortKey::metadata(parser.metadata_variable(*kind)?, true));
                }
                let descending = is_descending(direction)?;
                let key = SortKey::field(Path::parse(name)?, descending);
                ensure!(
                    keys.iter().all(|earlier| earlier.path != key.path),
                    DUPLICATE_KEY,
                    "{name} is a sort key twice"
                );
                Ok(key)
            })?;
            keys.push(key);
        }
        Ok(SortBy(keys))
    }

    /// The sort that the stage of that name is, or starts with.
    pub(super) fn sorting(&self, mut by: SortBy, name: &str) -> Stage {
        // MongoDB takes a lone `_id` for one that was stored, and so for no array.
        if let [key] = &mut by.0[..]
            && key.path.to_string() == "_id"
        {
            key.arrays = ArrayKeys::Whole;
        }
        Stage::Sort(Sort {
            by,
            keep: PathSet::Whole,
            span: self.span(name),
        })
    }
}

pub(super) fn check_key_count(count: usize) -> Result<()> {
    ensure!(
        count <= MAX_KEYS,
        TOO_MANY_KEYS,
        "a sort has at most {MAX_KEYS} keys"
    );
    Ok(())
}

fn is_descending(direction: Value<'_>) -> Result<bool> {
    let expected = "a sort direction is 1 (ascending) or -1 (descending)";
    // MongoDB rounds a decimal, and cuts a double.
    let sign = if let Value::Decimal(number) = direction {
        number.to_i64(Rounding::HalfEven)
    } else {
        direction.as_truncated_i64()
    };
    match direction {
        Value::Object([("$meta", kind)]) => {
            bail!(UNKNOWN_META, "cannot sort by the metadata {kind}")
        }
        Value::Object([("$meta", _), ..]) => bail!(
            Code::FAILED_TO_PARSE,
            "$meta must be the only field of its object"
        ),
        Value::Object(_) => bail!(
            ONLY_META,
            "{expected}; to sort by an expression, put it in a field with $set"
        ),
        _ if !direction.is_number() => bail!(DIRECTION_NOT_NUMBER, "{expected}, not {direction}"),
        _ => match sign {
            Some(sign @ (1 | -1)) => Ok(sign < 0),
            _ => bail!(DIRECTION_NOT_ONE, "{expected}, not {direction}"),
        },
    }
}
