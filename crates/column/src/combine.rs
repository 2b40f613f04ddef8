//! Making one column from the rows of several.

use std::sync::Arc;

use aggrow_value::Name;
use arrow::array::Array;
use hashbrown::{HashMap, HashSet};

use crate::mixed::{Children, ranks};
use crate::object_builder::MAX_OPEN_FIELDS;
use crate::{Arrays, Column, Dictionary, Kind, Mixed, Objects, Shapes};

impl Column {
    /// The rows of the columns, one column after another.
    pub fn concat(columns: &[Column]) -> Column {
        let columns: Vec<&Column> = columns.iter().filter(|column| !column.is_empty()).collect();
        if let [only] = columns[..] {
            return only.clone();
        }
        let parts = |kind| columns.iter().filter_map(move |column| column.part(kind));
        if are_too_wide(parts(Kind::Object)) {
            return Column::concat(&columns.iter().map(|column| column.closed()).collect::<Vec<_>>());
        }
        let children: Children = Kind::ALL.map(|kind| concat_uniform(&parts(kind).collect::<Vec<_>>()));
        let mut kinds = Vec::new();
        if children.iter().flatten().count() > 1 {
            for column in columns {
                match column {
                    Column::Mixed(mixed) => kinds.extend_from_slice(mixed.kinds()),
                    uniform => kinds.resize(kinds.len() + uniform.len(), uniform.kind().unwrap_or(Kind::Missing)),
                }
            }
        }
        Mixed::assemble(kinds, children)
    }

    /// Deals rows out of the parts: each entry of `order` takes the next row of that part, until all are used.
    pub fn merge(order: impl Iterator<Item = usize>, parts: Vec<Column>) -> Column {
        let used = || parts.iter().filter(|part| !part.is_empty());
        let mut children = Children::default();
        let is_plain =
            used().all(|part| part.kind().is_some_and(|k| children[k as usize].replace(part.clone()).is_none()));
        if is_plain {
            let kinds: Vec<Kind> = parts.iter().map(|part| part.kind().unwrap_or(Kind::Missing)).collect();
            return Mixed::assemble(order.map(|part| kinds[part]).collect(), children);
        }
        if used().count() == 1 {
            return Column::concat(&parts);
        }
        let mut starts: Vec<u32> = parts.iter().map(|part| part.len() as u32).collect();
        starts.iter_mut().fold(0, |start, len| start + std::mem::replace(len, start));
        Column::concat(&parts).take(&ranks(order, &mut starts).into())
    }

    /// For each `(column, row)`, that row of that column.
    pub fn gather(columns: &[&Column], places: impl Iterator<Item = (u32, u32)> + Clone) -> Column {
        let mut rows = vec![Vec::new(); columns.len()];
        places.clone().for_each(|(column, row)| rows[column as usize].push(row));
        let parts = columns.iter().zip(rows).map(|(column, rows)| column.take(&rows.into()));
        Column::merge(places.map(|(column, _)| column as usize), parts.collect())
    }
}

/// Whether objects have so many different names between them that a column for each would be mostly missing.
fn are_too_wide<'a>(parts: impl Iterator<Item = &'a Column>) -> bool {
    let (mut names, mut widest) = (HashSet::new(), 0);
    for part in parts {
        if let Column::Object(objects) = part {
            names.extend(objects.fields.iter().map(|(name, _)| name));
            widest = widest.max(objects.fields.len());
        }
    }
    names.len() > widest + MAX_OPEN_FIELDS
}

/// Joins columns of one kind.
fn concat_uniform(parts: &[&Column]) -> Option<Column> {
    macro_rules! contents {
        ($parts:expr, $variant:ident) => {
            $parts.iter().filter_map(|part| if let Column::$variant(inner) = part { Some(inner) } else { None })
        };
    }
    let (&first, rest) = parts.split_first()?;
    let len = parts.iter().map(|part| part.len()).sum();
    match first {
        _ if rest.is_empty() => return Some(first.clone()),
        Column::Constant(one, _)
            if rest.iter().all(|p| matches!(p, Column::Constant(other, _) if other.is_identical(one))) =>
        {
            return Some(Column::Constant(one.clone(), len));
        }
        Column::Dictionary(Dictionary { values, .. })
            if rest
                .iter()
                .all(|part| matches!(part, Column::Dictionary(other) if Arc::ptr_eq(&other.values, values))) =>
        {
            let codes = contents!(parts, Dictionary).flat_map(|dictionary| dictionary.codes.iter().copied()).collect();
            return Some(Column::Dictionary(Dictionary { codes, values: values.clone() }));
        }
        _ => {}
    }
    let plain =
        |part: &&Column| if let Column::Dictionary(d) = part { Column::String(d.strings()) } else { part.expanded() };
    let parts: Vec<Column> = parts.iter().map(plain).collect();
    Some(match &parts[0] {
        Column::Bool(_) => Column::Bool(concat_arrays(contents!(parts, Bool))),
        Column::Int(_) => Column::Int(concat_arrays(contents!(parts, Int))),
        Column::Long(_) => Column::Long(concat_arrays(contents!(parts, Long))),
        Column::Double(_) => Column::Double(concat_arrays(contents!(parts, Double))),
        Column::Date(_) => Column::Date(concat_arrays(contents!(parts, Date))),
        Column::String(_) => Column::String(concat_arrays(contents!(parts, String))),
        Column::Document(_) => Column::Document(concat_arrays(contents!(parts, Document))),
        Column::Other(_) => Column::Other(concat_arrays(contents!(parts, Other))),
        Column::Object(_) => concat_objects(&contents!(parts, Object).collect::<Vec<_>>(), len).into(),
        Column::Array(_) => {
            let items: Vec<Column> = contents!(parts, Array).map(|arrays| arrays.items.clone()).collect();
            Arrays::with_lengths(contents!(parts, Array).flat_map(|arrays| arrays.lengths()), Column::concat(&items))
        }
        Column::Constant(..) | Column::Dictionary(_) | Column::Mixed(_) => {
            unreachable!("the parts are plain and uniform")
        }
    })
}

fn concat_arrays<'a, A: Array + Clone + 'static>(arrays: impl Iterator<Item = &'a A>) -> A {
    let arrays: Vec<&dyn Array> = arrays.map(|array| array as _).collect();
    let joined = arrow_select::concat::concat(&arrays).expect("the arrays have one type");
    joined.as_any().downcast_ref::<A>().expect("concat keeps the type").clone()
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
            let occurrence = *seen.entry(name).and_modify(|count| *count += 1).or_default();
            let index = *indexes.entry((name, occurrence)).or_insert_with(|| {
                children.push((name.clone(), parts.iter().map(|part| Column::missing(part.len)).collect()));
                children.len() as u32 - 1
            });
            children[index as usize].1[number] = child.clone();
            united.push(index);
        }
        let mut id = |order: Vec<u32>| {
            let next = shapes.len() as u32;
            *shapes.entry(order).or_insert(next)
        };
        shapes_of_parts.push(match &part.shapes {
            Some(own) => {
                own.orders.iter().map(|order| id(order.iter().map(|&i| united[i as usize]).collect())).collect()
            }
            None => vec![id(united)],
        });
    }
    let fields: Vec<_> = children.into_iter().map(|(name, pieces)| (name, Column::concat(&pieces))).collect();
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
    Objects { len, fields, shapes }
}
