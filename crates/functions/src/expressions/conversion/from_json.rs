//! `$convert` makes an array or an object of a string that holds strict JSON. MongoDB adds two rules to JSON's: a limit
//! on nesting, and what a repeated name means.

use std::collections::HashMap;

use aggrow_value::{Arena, ArenaVec, Value, text};

const MAX_DEPTH: usize = 200;

pub(super) fn parse<'a>(json: &'a str, arena: &'a Arena) -> Option<Value<'a>> {
    let json = json.strip_prefix('\u{feff}').unwrap_or(json);
    with_unique_names(text::parse_plain_json(json, arena)?, MAX_DEPTH, arena)
}

/// A repeated name keeps its first place and its last value. `None` if the value nests too deep.
fn with_unique_names<'a>(
    value: Value<'a>,
    depth_left: usize,
    arena: &'a Arena,
) -> Option<Value<'a>> {
    match value {
        Value::Array(items) => {
            let depth_left = depth_left.checked_sub(1)?;
            let mut unique = ArenaVec::with_capacity_in(items.len(), arena);
            for &item in items {
                unique.push(with_unique_names(item, depth_left, arena)?);
            }
            Some(Value::Array(unique.into_bump_slice()))
        }
        Value::Object(fields) => {
            let depth_left = depth_left.checked_sub(1)?;
            let mut unique = ArenaVec::with_capacity_in(fields.len(), arena);
            let mut places = HashMap::new();
            for &(name, inner) in fields {
                let field = (name, with_unique_names(inner, depth_left, arena)?);
                let place = *places.entry(name).or_insert(unique.len());
                match unique.get_mut(place) {
                    Some(earlier) => *earlier = field,
                    None => unique.push(field),
                }
            }
            Some(Value::Object(unique.into_bump_slice()))
        }
        _ => Some(value),
    }
}
