//! A sort, a join's index and a group's `$push` need all their batches as one column. The batches may differ in their
//! kinds, their dictionaries and their fields, so each kind is joined on its own.

use std::sync::Arc;

use aggrow_value::Name;
use arrow::array::{Array, PrimitiveArray, StringViewArray};
use arrow::datatypes::ArrowPrimitiveType;
use hashbrown::{HashMap, HashSet};
use rayon::prelude::*;

use super::same_type;
use crate::build::object_builder::{MAX_OPEN_FIELDS, is_too_sparse};
use crate::build::views::Views;
use crate::layout::mixed::Children;
use crate::{
    Arrays, Column, Dictionary, FixedBytes, Kind, Limit, Mixed, Objects, Shapes, Threshold, slices,
};

/// Fewer entries of dictionaries are not worth dividing between threads.
const PARALLEL_ENTRIES: Threshold = Threshold::new(1 << 14, 8);

impl Column {
    /// The rows of the columns, one column after another.
    pub fn concat(columns: &[Column]) -> Column {
        let columns: Vec<&Column> = columns.iter().filter(|column| !column.is_empty()).collect();
        if let [only] = columns[..] {
            return only.clone();
        }
        Limit::ROWS.enforce(columns.iter().map(|column| column.len()).sum());
        let parts = |kind| columns.iter().filter_map(move |column| column.part(kind));
        if are_too_wide(parts(Kind::Object)) {
            return Column::concat(
                &columns
                    .iter()
                    .map(|column| column.closed())
                    .collect::<Vec<_>>(),
            );
        }
        let children: Children =
            Kind::ALL.map(|kind| concat_uniform(&parts(kind).collect::<Vec<_>>()));
        let mut kinds = Vec::new();
        if children.iter().flatten().count() > 1 {
            for column in columns {
                match column {
                    Column::Mixed(mixed) => kinds.extend_from_slice(mixed.kinds()),
                    uniform => kinds.resize(
                        kinds.len() + uniform.len(),
                        uniform.kind().unwrap_or(Kind::Missing),
                    ),
                }
            }
        }
        Mixed::assemble(kinds, children)
    }
}

/// Whether objects have so many different names between them that a column for each would be mostly missing.
fn are_too_wide<'a>(mut parts: impl Iterator<Item = &'a Column> + Clone) -> bool {
    let mut names = HashSet::new();
    let mut widest = 0;
    let mut values = 0;
    let mut rows = 0;
    for part in parts.clone() {
        if let Column::Object(objects) = part {
            names.extend(objects.fields.iter().map(|(name, _)| name));
            widest = widest.max(objects.fields.len());
            values += objects.len * objects.fields.len();
            rows += objects.len;
        }
    }
    // BSON would lose the places of missing fields, so objects that have some are closed only if they must be.
    let has_unrelated_names = names.len() > widest + MAX_OPEN_FIELDS;
    is_too_sparse(names.len(), widest, values, rows)
        && (has_unrelated_names || !parts.any(Column::has_places))
}

/// Joins columns of one kind.
fn concat_uniform(parts: &[&Column]) -> Option<Column> {
    macro_rules! contents {
        ($parts:expr, $variant:ident) => {
            $parts.iter().filter_map(|part| {
                if let Column::$variant(inner) = part {
                    Some(inner)
                } else {
                    None
                }
            })
        };
    }
    let (&first, rest) = parts.split_first()?;
    let len = parts.iter().map(|part| part.len()).sum();
    match first {
        _ if rest.is_empty() => return Some(first.clone()),
        Column::Constant(one, _)
            if rest
                .iter()
                .all(|p| matches!(p, Column::Constant(other, _) if other.is_identical(one))) =>
        {
            return Some(Column::Constant(one.clone(), len));
        }
        Column::Dictionary(_) | Column::String(_)
            if let Some(joined) = concat_dictionaries(parts, len) =>
        {
            return Some(joined);
        }
        _ => {}
    }
    let plain = |part: &&Column| {
        if let Column::Dictionary(d) = part {
            Column::String(d.strings())
        } else {
            part.expanded()
        }
    };
    let parts: Vec<Column> = parts.iter().map(plain).collect();
    Some(match &parts[0] {
        Column::Bool(_) => {
            let arrays: Vec<&dyn Array> = parts.iter().filter_map(Column::flat_array).collect();
            Column::Bool(same_type(arrow_select::concat::concat(&arrays)))
        }
        Column::Int(_) => Column::Int(concat_numbers(contents!(parts, Int))),
        Column::Long(_) => Column::Long(concat_numbers(contents!(parts, Long))),
        Column::Double(_) => Column::Double(concat_numbers(contents!(parts, Double))),
        Column::Date(_) => Column::Date(concat_numbers(contents!(parts, Date))),
        Column::String(_) => Column::String(slices::join_views(contents!(parts, String))),
        Column::Document(_) => Column::Document(slices::join_views(contents!(parts, Document))),
        Column::ObjectId(_) => Column::ObjectId(
            slices::join(contents!(parts, ObjectId).map(FixedBytes::values)).into(),
        ),
        Column::Decimal(_) => {
            Column::Decimal(slices::join(contents!(parts, Decimal).map(FixedBytes::values)).into())
        }
        Column::Other(_) => Column::Other(slices::join_views(contents!(parts, Other))),
        Column::Object(_) => {
            concat_objects(&contents!(parts, Object).collect::<Vec<_>>(), len).into()
        }
        Column::Array(_) => {
            let parts: Vec<&Arrays> = contents!(parts, Array).map(Arc::as_ref).collect();
            Arrays::concat(&parts).into()
        }
        Column::Constant(..) | Column::Dictionary(_) | Column::Mixed(_) => {
            unreachable!("the parts are plain and uniform")
        }
    })
}

fn concat_numbers<'a, T: ArrowPrimitiveType>(
    arrays: impl Iterator<Item = &'a PrimitiveArray<T>>,
) -> PrimitiveArray<T> {
    PrimitiveArray::new(
        slices::join(arrays.map(|array| &array.values()[..])).into(),
        None,
    )
}

/// Codes into the union of the dictionaries. `None` if they are too large to be worth it, or many rows have none.
fn concat_dictionaries(parts: &[&Column], len: usize) -> Option<Column> {
    let plain = parts
        .iter()
        .filter(|part| !matches!(part, Column::Dictionary(_)))
        .map(|part| part.len());
    if plain.sum::<usize>() > len / 8 {
        return None;
    }
    // A short batch has let go of its dictionary, which must not cost all the others theirs.
    let coded = |part: &&Column| match part {
        Column::Dictionary(dictionary) => Some(dictionary.clone()),
        Column::String(own) => Some(Dictionary {
            codes: (0..own.len() as u32).collect(),
            values: Arc::new(own.clone()),
        }),
        _ => None,
    };
    let parts: Vec<Dictionary> = parts.iter().map(coded).collect::<Option<_>>()?;
    let mut codes = Vec::new();
    let mut numbers = Vec::new();
    let mut distinct = Vec::new();
    let mut known = HashMap::new();
    for dictionary in &parts {
        codes.push(&dictionary.codes[..]);
        let add = || {
            distinct.push(&dictionary.values);
            distinct.len() - 1
        };
        numbers.push(
            *known
                .entry(Arc::as_ptr(&dictionary.values))
                .or_insert_with(add),
        );
    }
    if let [only] = distinct[..] {
        return Some(Column::Dictionary(Dictionary {
            codes: slices::join(codes).into(),
            values: only.clone(),
        }));
    }
    if distinct.iter().map(|values| values.len()).sum::<usize>() > len / 2 {
        return None;
    }
    let (values, recoded) = united(&distinct);
    let tables: Vec<&[u32]> = numbers.iter().map(|&number| &recoded[number][..]).collect();
    let codes = slices::join_mapped(&codes, |part, code| tables[part][code as usize]);
    Some(Column::Dictionary(Dictionary {
        codes: codes.into(),
        values: Arc::new(values),
    }))
}

/// The distinct strings of some dictionaries, and for each of those the new code of each entry.
fn united(dictionaries: &[&Arc<StringViewArray>]) -> (StringViewArray, Vec<Vec<u32>>) {
    const UNKNOWN: u32 = u32::MAX;
    let mut known = HashMap::<&[u8], u32>::new();
    let mut values = Views::default();
    let mut recoded: Vec<Vec<u32>> = Vec::new();
    // The first ones usually have nearly all strings. So ever more are looked up in parallel, before the rest is added.
    while let rest @ [_, ..] = &dictionaries[recoded.len()..] {
        let some = &rest[..rest.len().min(recoded.len() + 1)];
        let code = |text: &[u8]| known.get(text).copied().unwrap_or(UNKNOWN);
        let codes = |&own: &&Arc<StringViewArray>| Vec::from_iter(own.bytes_iter().map(code));
        let entries: usize = some.iter().map(|own| own.len()).sum();
        let found: Vec<Vec<u32>> = match entries < PARALLEL_ENTRIES.get() {
            true => some.iter().map(codes).collect(),
            false => some.par_iter().map(codes).collect(),
        };
        for (own, mut codes) in some.iter().zip(found) {
            for (row, code) in codes.iter_mut().enumerate() {
                if *code == UNKNOWN {
                    let text = own.value(row).as_bytes();
                    *code = *known.entry(text).or_insert_with(|| {
                        values.push(text);
                        values.len() as u32 - 1
                    });
                }
            }
            recoded.push(codes);
        }
    }
    // SAFETY: the values come from arrays of strings.
    (unsafe { values.finish() }, recoded)
}

fn concat_objects(parts: &[&Arc<Objects>], len: usize) -> Objects {
    // The united fields are told apart by name, and by which of a part's fields of that name each is.
    let mut indexes: HashMap<(&Name, usize), u32> = HashMap::new();
    let mut children: Vec<(Name, Vec<Column>)> = Vec::new();
    let mut shapes: HashMap<Vec<u32>, u32> = HashMap::new();
    let mut shapes_of_parts = Vec::new();
    for (number, part) in parts.iter().enumerate() {
        let mut seen: HashMap<&Name, usize> = HashMap::new();
        let mut united = Vec::new();
        for (name, child) in &part.fields {
            let occurrence = *seen
                .entry(name)
                .and_modify(|count| *count += 1)
                .or_default();
            let index = *indexes.entry((name, occurrence)).or_insert_with(|| {
                children.push((
                    name.clone(),
                    parts.iter().map(|part| Column::missing(part.len)).collect(),
                ));
                children.len() as u32 - 1
            });
            let (_, columns) = &mut children[index as usize];
            columns[number] = child.clone();
            united.push(index);
        }
        let mut id = |order: Vec<u32>| {
            let next = shapes.len() as u32;
            *shapes.entry(order).or_insert(next)
        };
        shapes_of_parts.push(match &part.shapes {
            Some(own) => own
                .orders
                .iter()
                .map(|order| id(order.iter().map(|&i| united[i as usize]).collect()))
                .collect(),
            None => vec![id(united)],
        });
    }
    let fields: Vec<_> = children
        .into_iter()
        .map(|(name, parts)| (name, Column::concat(&parts)))
        .collect();
    let shapes = Shapes::new(shapes, fields.len(), || {
        let mut ids = Vec::with_capacity(len);
        for (part, renumbered) in parts.iter().zip(shapes_of_parts) {
            match &part.shapes {
                Some(own) => ids.extend(own.ids.iter().map(|&id| renumbered[id as usize])),
                None => ids.resize(ids.len() + part.len, renumbered[0]),
            }
        }
        ids
    });
    Objects {
        len,
        fields,
        shapes,
    }
}
