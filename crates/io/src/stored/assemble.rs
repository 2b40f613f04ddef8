//! From a file's columns to documents: by their layout if aggrow wrote them, and else as they stand.
//!
//! Another tool may have edited the values, and it knows nothing of the columns that describe them. So a value is
//! always what its own column holds. A tag only chooses among types that hold it exactly, `$order` only moves fields,
//! and `$document` only supplies the fields that have no column.

use std::sync::Arc;

use aggrow_column::{ArrowReader, Builder, Column, Dictionary, Kind, Objects, Shapes};
use aggrow_value::bson::{self, Element};
use aggrow_value::{Arena, Code, Error, Name, PathSet, Result, Type, Value, error};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::Schema;
use hashbrown::HashMap;

use super::lost_ids::LostIds;
use super::mapping::ValueColumns;
use super::{Layout, Mapping, values};
use crate::Reading;
use crate::bson::put_id_first;
use crate::excerpt::excerpt;
use crate::profile::{elements, has_plain_indexes};

/// Among more columns than this, one is found by a hash of its name.
const MAX_SEARCHED: usize = 32;

/// Converts the columns of one file.
#[derive(Clone)]
pub struct Assembler {
    pub mapping: Option<Arc<Mapping>>,
    reader: ArrowReader,
    lost_ids: LostIds,
    keeps_order: bool,
}

/// The error for a column that does not hold what the layout says.
pub(super) fn contradiction(column: &str) -> Error {
    let column = excerpt(column);
    error!(
        Code::FAILED_TO_PARSE,
        "column {column:?}: it does not hold what aggrow wrote there; the file is damaged, or another tool has edited it"
    )
}

/// The error for a column that was taken for one of the format's own by its name, and may be data.
pub(super) fn lookalike(column: &str) -> Error {
    let column = excerpt(column);
    error!(
        Code::FAILED_TO_PARSE,
        "column {column:?}: its name is that of a column in aggrow's own format, so it cannot be read as a field; rename it"
    )
}

impl Assembler {
    pub fn new(schema: &Schema, reading: &Reading) -> Result<Assembler> {
        let layout = Layout::of(schema)?.or_else(|| Layout::recovered(schema.fields()));
        let nulls_are_missing = reading.options.nulls_are_missing;
        let mapping = layout
            .map(|layout| layout.completed(schema.fields()))
            .map(|layout| Mapping::new(&layout, schema.fields(), nulls_are_missing))
            .transpose()?;
        let reader = match mapping {
            Some(_) => ArrowReader::with_ids(),
            None => ArrowReader::new(nulls_are_missing),
        };
        Ok(Assembler {
            mapping: mapping.map(Arc::new),
            reader,
            lost_ids: LostIds::of(schema, reading),
            keeps_order: reading.options.keeps_id_in_place,
        })
    }

    /// What turns the file's arrays into columns.
    pub fn reader(&self) -> ArrowReader {
        self.reader.clone()
    }

    /// The columns to read for those paths.
    pub fn columns(&self, paths: &PathSet) -> PathSet {
        self.mapping
            .as_ref()
            .map_or_else(|| paths.clone(), |mapping| mapping.columns(paths, true))
    }

    /// The same, if the order of fields counts only in the values that are needed whole.
    pub fn unordered_columns(&self, paths: &PathSet) -> PathSet {
        self.mapping
            .as_ref()
            .map_or_else(|| paths.clone(), |mapping| mapping.columns(paths, false))
    }

    /// `columns` has at least those for the paths.
    pub fn documents(
        &self,
        len: usize,
        columns: Vec<(Name, Column)>,
        paths: &PathSet,
    ) -> Result<Column> {
        let columns = self.reader.object(len, columns);
        let moves_id = !self.keeps_order;
        let documents = match &self.mapping {
            Some(mapping) if len > 0 => objects(mapping, &columns, paths, moves_id)?,
            _ => columns.into(),
        };
        self.lost_ids.check(&documents)?;
        Ok(documents.map_parts(|part| match part {
            Column::Object(objects) if moves_id => {
                let mut objects = Objects::clone(objects);
                objects.put_id_first();
                objects.into()
            }
            _ => part.clone(),
        }))
    }
}

/// The rows of a column that are not null, and which they are.
pub(super) fn present(column: &Column) -> (Column, BooleanBuffer) {
    let valid = column.mask_kinds(|kind| kind != Kind::Null);
    let mut kinds = Kind::ALL
        .iter()
        .filter(|&&kind| kind != Kind::Null)
        .filter_map(|&kind| column.part(kind));
    match (kinds.next(), kinds.next()) {
        (Some(only), None) => (only.clone(), valid),
        _ => (column.filter(&valid), valid),
    }
}

/// The objects that a struct's columns stand for.
pub(super) fn objects(
    mapping: &Mapping,
    columns: &Objects,
    paths: &PathSet,
    moves_id: bool,
) -> Result<Column> {
    let is_asked_for = |name: &&String| *paths != PathSet::Whole && paths.get(name).is_some();
    if let Some(name) = mapping.recovered.iter().find(is_asked_for) {
        return Err(lookalike(name));
    }
    let by_name: HashMap<&str, &Column> = match columns.fields.len() {
        ..=MAX_SEARCHED => HashMap::new(),
        _ => columns
            .fields
            .iter()
            .map(|(name, own)| (&**name, own))
            .collect(),
    };
    let column = |name: &str| by_name.get(name).copied().or_else(|| columns.get(name));
    let mut fields = Vec::new();
    // For each of the mapping's fields, its index among those that are read.
    let mut places = Vec::new();
    for (name, own) in &mapping.fields {
        places.push(paths.get(name).map(|_| fields.len() as u32));
        if let Some(inner) = paths.get(name) {
            let values = values::joined(own, &column, columns.len, inner)?;
            fields.push((name.clone(), values));
        }
    }
    let filled = |name: &str| {
        columns
            .get(name)
            .filter(|column| column.kind() != Some(Kind::Null))
    };

    let mut objects = Objects::uniform(columns.len, fields);
    if let Some(name) = &mapping.order
        && let Some(orders) = filled(name)
    {
        if !mapping.recovered.contains(name) {
            let numbered: Vec<_> = mapping
                .numbered
                .iter()
                .map(|&index| places[index?])
                .collect();
            objects.shapes = shapes(orders, &numbered, objects.fields.len())
                .map_err(|()| contradiction(name))?;
        } else if *paths == PathSet::Whole {
            // Only the metadata had the fields that its numbers stand for, so it is left out, unless it is data.
            let (orders, _) = present(orders);
            orders.try_for_each(|order, _| {
                let is_own = order.as_str().is_some_and(is_order);
                is_own.then_some(()).ok_or_else(|| lookalike(name))
            })?;
        }
    }
    let objects = objects.without_missing();

    let Some(name) = mapping
        .whole
        .as_ref()
        .filter(|_| mapping.needs_whole(paths))
    else {
        return Ok(objects.into());
    };
    let Some((whole, is_whole)) = filled(name).map(present) else {
        return Ok(objects.into());
    };
    let mut overlay = Overlay {
        mapping,
        places: &places,
        objects: &objects,
        is_written: Vec::new(),
    };
    let mut documents = Builder::default();
    let arena = Arena::new();
    for (at, row) in is_whole.set_indices().enumerate() {
        let Value::Binary(_, document) = whole.value(at, &arena) else {
            return Err(contradiction(name));
        };
        bson::check(Type::Object, document, 0).map_err(|_| contradiction(name))?;
        documents.push_document(|out| {
            let start = out.len();
            overlay.write(document, row, out);
            if moves_id {
                put_id_first(&mut out[start..]);
            }
        });
    }
    let others = Column::from(objects).filter(&!&is_whole);
    let parts = vec![others, documents.finish().project(paths)];
    Ok(Column::merge(is_whole.iter().map(usize::from), parts))
}

/// Lays the values of the columns over the BSON in `$document`, which has copies of them that an edit leaves stale.
struct Overlay<'a> {
    mapping: &'a Mapping,
    places: &'a [Option<u32>],
    objects: &'a Objects,
    /// For each field that is read, whether the current document has had it.
    is_written: Vec<bool>,
}

impl Overlay<'_> {
    fn write(&mut self, document: &[u8], row: usize, out: &mut Vec<u8>) {
        self.is_written.clear();
        self.is_written.resize(self.objects.fields.len(), false);
        let start = bson::begin_document(out);
        for element in elements(document) {
            let Some(&index) = self.mapping.indexes.get(element.name) else {
                copy(&element, out);
                continue;
            };
            // A field that was dropped, or is not needed, is left out.
            let Some(index) = index else { continue };
            let Some(place) = self.places[index] else {
                continue;
            };
            let (_, values) = &self.mapping.fields[index];
            let place = place as usize;
            let is_repeated = std::mem::replace(&mut self.is_written[place], true);
            let is_unedited = self.has_same_odd_array(&element, place, row)
                || (values.tag.is_none() && self.lacks_only_tag(&element, values, place, row));
            if is_repeated || is_unedited {
                copy(&element, out);
            } else {
                self.write_field(place, row, out);
            }
        }
        for place in (0..self.is_written.len()).filter(|&place| !self.is_written[place]) {
            self.write_field(place, row, out);
        }
        bson::end_document(out, start);
    }

    fn write_field(&self, place: usize, row: usize, out: &mut Vec<u8>) {
        let (name, column) = &self.objects.fields[place];
        let start = out.len();
        bson::begin_element(out, Type::Missing, name);
        match column.write_bson(row, out) {
            Type::Missing => out.truncate(start),
            kind => out[start] = kind as u8,
        }
    }

    /// Whether the column has all that it can of a null or an integer, without a tag. Among more than 4,096 names, some
    /// writers of version 1 overlooked such values when they chose the columns.
    fn lacks_only_tag(
        &self,
        element: &Element<'_>,
        values: &ValueColumns,
        place: usize,
        row: usize,
    ) -> bool {
        if !matches!(element.kind, Type::Null | Type::Int | Type::Long) {
            return false;
        }
        let (_, column) = &self.objects.fields[place];
        let arena = Arena::new();
        let stored = bson::decode(element.kind, element.payload, &arena);
        match (stored, column.value(row, &arena)) {
            (Ok(Value::Null), Value::Missing) => values.absent_is_missing,
            (Ok(Value::Int(int)), Value::Long(long)) => i64::from(int) == long,
            (Ok(integer), Value::Double(double)) => integer.as_f64() == Some(double),
            _ => false,
        }
    }

    /// Whether the element is an array with other names than its indexes, whose items the column still has.
    fn has_same_odd_array(&self, element: &Element<'_>, place: usize, row: usize) -> bool {
        if has_plain_indexes(element.kind, element.payload) {
            return false;
        }
        let renumbered = |value: Value<'_>| {
            let mut bytes = vec![value.type_of() as u8];
            bson::write_value(&mut bytes, value);
            bytes
        };
        let arena = Arena::new();
        let (_, column) = &self.objects.fields[place];
        let current = renumbered(column.value(row, &arena));
        bson::decode(element.kind, element.payload, &arena)
            .is_ok_and(|stored| renumbered(stored) == current)
    }
}

fn copy(element: &Element<'_>, out: &mut Vec<u8>) {
    out.push(element.kind as u8);
    out.extend_from_slice(element.name);
    out.push(0);
    out.extend_from_slice(element.payload);
}

/// Whether aggrow can have written it: it takes two fields to be out of order. Empty text is what a tool fills nulls
/// with.
fn is_order(text: &str) -> bool {
    let is_number = |part: &str| part.parse::<u32>().is_ok();
    text.is_empty() || (text.contains(',') && text.split(',').all(is_number))
}

/// The shapes that a column of orders such as `2,0` stands for. `places` has the index of each number's field among the
/// `count` that are read.
fn shapes(orders: &Column, places: &[Option<u32>], count: usize) -> Result<Option<Shapes>, ()> {
    let mut shapes: HashMap<Vec<u32>, u32> = HashMap::from([((0..count as u32).collect(), 0)]);
    let mut known = HashMap::<String, u32>::new();
    let mut is_damaged = false;
    let mut id = |order: &str| {
        *known.entry_ref(order).or_insert_with(|| {
            let shape = shape(order, places, count);
            is_damaged |= shape.is_none();
            let next = shapes.len() as u32;
            *shapes.entry(shape.unwrap_or_default()).or_insert(next)
        })
    };
    let mut ids = |part: &Column| -> Vec<u32> {
        match part {
            Column::Dictionary(Dictionary { codes, values })
                if values.views().len() < codes.len() =>
            {
                codes.pick(&values.iter().flatten().map(&mut id).collect::<Vec<_>>())
            }
            Column::Dictionary(dictionary) => {
                dictionary.strings().iter().flatten().map(&mut id).collect()
            }
            Column::String(orders) => orders.iter().flatten().map(&mut id).collect(),
            _ => vec![0; part.len()],
        }
    };
    let ids = match orders {
        Column::Mixed(mixed) => mixed.merge_values(|_, part| ids(part)),
        _ => ids(orders),
    };
    if is_damaged {
        return Err(());
    }
    Ok(Shapes::new(shapes, count, || ids))
}

/// The listed fields, and then the others: an edit may have given a value to one that the object lacked.
fn shape(order: &str, places: &[Option<u32>], count: usize) -> Option<Vec<u32>> {
    let mut is_listed = vec![false; count];
    let mut shape = Vec::with_capacity(count);
    for number in order.split_terminator(',') {
        if let Some(place) = *places.get(number.parse::<usize>().ok()?)?
            && !std::mem::replace(&mut is_listed[place as usize], true)
        {
            shape.push(place);
        }
    }
    shape.extend((0..count as u32).filter(|&place| !is_listed[place as usize]));
    Some(shape)
}
