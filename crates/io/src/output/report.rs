//! A profile as documents, one for each path.

use std::cmp::Reverse;

use aggrow_column::{Builder, Column};
use aggrow_value::text::needs_escape;
use aggrow_value::{Arena, Type, Value};

use crate::profile::{FieldProfile, Profile, Sample, Samples};

/// Where names are data, only those that one in so many objects has are listed. The others are summed up as `*`.
const RARITY: u64 = 100;

/// `{path, types: {name: count}, null, missing, min, max, examples}`, and a `note` where a name is not what it looks like.
pub fn report(documents: Profile, samples: &Samples) -> Column {
    let mut rows = Builder::default();
    list_inside(documents, Some(samples.root()), "", &mut rows);
    rows.finish()
}

fn is_invisible(character: char) -> bool {
    needs_escape(character)
        || (character.is_whitespace() && character != ' ')
        || matches!(character, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}'..='\u{2064}')
}

fn note(name: &str) -> Option<String> {
    let mut oddities: Vec<String> = name
        .chars()
        .filter(|&letter| is_invisible(letter))
        .map(|letter| format!("the invisible U+{:04X}", u32::from(letter)))
        .collect();
    let others = [
        (name.starts_with(' '), "a space first"),
        (name.ends_with(' '), "a space last"),
        (name.contains('.'), "a dot"),
        (name.is_empty(), "no character"),
    ];
    oddities.extend(
        others
            .into_iter()
            .filter(|(applies, _)| *applies)
            .map(|(_, oddity)| oddity.to_owned()),
    );
    (!oddities.is_empty()).then(|| format!("the name has {}", oddities.join(", ")))
}

fn list(
    values: Profile,
    sample: Option<&Sample>,
    path: &str,
    missing: u64,
    note: Option<String>,
    rows: &mut Builder,
) {
    let count = |count: u64| Value::integer(count as i64);
    let mut kinds: Vec<Type> = Type::ALL
        .iter()
        .copied()
        .filter(|&kind| kind != Type::Null && values.count(kind) > 0)
        .collect();
    kinds.sort_by_key(|&kind| Reverse(values.count(kind)));
    let types: Vec<_> = kinds
        .into_iter()
        .map(|kind| (kind.name(), count(values.count(kind))))
        .collect();
    let unopened = || "there are too many paths to list all that is inside".to_owned();
    let note = note.or_else(|| values.has_unopened.then(unopened));
    let row = [
        ("path", Value::String(path)),
        ("types", Value::Object(&types)),
        ("null", count(values.count(Type::Null))),
        ("missing", count(missing)),
    ];
    let arena = Arena::new();
    let count_of_rank = |rank| {
        let kinds = Type::ALL.iter().filter(|kind| kind.rank() == rank);
        kinds.map(|&kind| values.count(kind)).sum()
    };
    let range = sample.and_then(|sample| sample.range(count_of_rank, &arena));
    let optional = [
        ("min", range.map(|[least, _]| least)),
        ("max", range.map(|[_, greatest]| greatest)),
        (
            "examples",
            sample.and_then(|sample| sample.examples(&arena)),
        ),
        ("note", note.as_deref().map(Value::String)),
    ];
    let present = optional
        .into_iter()
        .filter_map(|(name, value)| Some((name, value?)));
    rows.push(Value::object(&arena, row.into_iter().chain(present)));
    list_inside(values, sample, path, rows);
}

fn list_inside(mut values: Profile, sample: Option<&Sample>, path: &str, rows: &mut Builder) {
    let count = values.count(Type::Object);
    let prefix = if path.is_empty() {
        String::new()
    } else {
        format!("{path}.")
    };
    if let Some(mut objects) = values.objects.take() {
        let is_wide = objects.is_wide(count);
        let mut others = Vec::from_iter(objects.others.take());
        for FieldProfile {
            name,
            values,
            is_partial,
        } in objects.fields
        {
            let present = values.total();
            if is_partial || (is_wide && (present == 1 || present * RARITY < count)) {
                others.push(values);
            } else {
                list(
                    values,
                    sample.and_then(|sample| sample.field(&name)),
                    &format!("{prefix}{name}"),
                    count - present,
                    note(&name),
                    rows,
                );
            }
        }
        if !others.is_empty() {
            let note = Some("many rare names".to_owned());
            list(
                Profile::merged(others),
                None,
                &format!("{prefix}*"),
                0,
                note,
                rows,
            );
        }
    }
    if let Some(items) = values.items.filter(|items| items.total() > 0) {
        list(
            *items,
            sample.and_then(Sample::items),
            &format!("{path}[]"),
            0,
            None,
            rows,
        );
    }
}
