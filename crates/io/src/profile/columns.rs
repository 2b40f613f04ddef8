//! Profiles a column at a time. A typed column adds its length to one count, and objects add each field order once.
//!
//! The result is the profile that the same values would give one by one as BSON, down to the order of the fields.

use aggrow_column::{Builder, Column, Kind, Objects};
use aggrow_value::Type;
use hashbrown::HashSet;

use super::room::{Location, Room};
use super::{ObjectProfile, Profile, is_huge, place};

/// Whether two fields have one name, which only BSON can tell apart.
fn has_repeated_name(objects: &Objects) -> bool {
    let mut names = HashSet::with_capacity(objects.fields.len());
    !objects.fields.iter().all(|(name, _)| names.insert(name))
}

/// The rows that are objects, in order and in one layout: [`Column::Object`] with distinct names, or else BSON.
pub fn objects_of(values: &Column) -> Option<Column> {
    match (values.part(Kind::Object), values.part(Kind::Document)) {
        (None, None) => None,
        (None, Some(documents)) => Some(documents.expanded()),
        (Some(part @ Column::Object(objects)), None) if !has_repeated_name(objects) => {
            Some(part.clone())
        }
        _ => {
            let objects = values.filter(&values.mask_kinds(Kind::is_object));
            let mut documents = Builder::default();
            for row in 0..objects.len() {
                documents.push_document(|out| objects.write_bson(row, out));
            }
            Some(documents.finish())
        }
    }
}

impl Profile {
    pub(super) fn add_column(&mut self, values: &Column, at: Location, room: &mut Room) {
        if let Some(objects) = objects_of(values) {
            self.add_uniform(&objects, at, room);
        }
        for kind in Kind::ALL {
            if let Some(part) = values.part(kind).filter(|_| !kind.is_object()) {
                self.add_uniform(part, at, room);
            }
        }
    }

    fn add_uniform(&mut self, values: &Column, at: Location, room: &mut Room) {
        let kind = match values {
            _ if values.is_empty() || room.has_failed() => return,
            Column::Constant(constant, _) => match constant.get().type_of() {
                Type::Missing => return,
                Type::Null => Type::Null,
                _ => return self.add_uniform(&values.expanded(), at, room),
            },
            Column::Bool(_) => Type::Bool,
            Column::Int(_) => Type::Int,
            Column::Double(doubles) => {
                for &double in doubles.values() {
                    self.doubles.add(double);
                }
                Type::Double
            }
            Column::Date(_) => Type::Date,
            Column::String(_) | Column::Dictionary(_) => Type::String,
            Column::ObjectId(_) => Type::ObjectId,
            Column::Long(longs) => {
                let magnitudes = longs.values().iter().map(|long| long.unsigned_abs());
                self.has_huge_long |= magnitudes.max().is_some_and(is_huge);
                Type::Long
            }
            Column::Decimal(decimals) => {
                for bits in decimals.values() {
                    self.add_decimal(bits);
                }
                Type::Decimal
            }
            Column::Object(objects) => {
                if let Some(profile) = self.open_objects(at, room) {
                    profile.add_columns(objects, at, room);
                }
                Type::Object
            }
            Column::Array(arrays) => {
                if let Some(items) = self.open_items(at, room) {
                    items.add_column(&arrays.contiguous().items, at, room);
                    room.items += arrays.item_count();
                    self.longest = self.longest.max(arrays.lengths().max().unwrap_or(0).into());
                }
                Type::Array
            }
            Column::Document(documents) => {
                for document in documents.iter().flatten() {
                    self.add(Type::Object, document, at, room);
                    if room.has_failed() {
                        break;
                    }
                }
                return;
            }
            Column::Other(others) => {
                for typed in others.iter().flatten() {
                    let kind = Type::from_byte(typed[0]).expect("a column's BSON is checked");
                    self.add(kind, &typed[1..], at, room);
                }
                return;
            }
            Column::Mixed(_) => return self.add_column(values, at, room),
        };
        self.counts[place(kind)] += values.len() as u64;
    }
}

/// An order of fields, and how many objects have just those.
struct UsedShape {
    fields: Vec<u32>,
    count: u64,
}

/// In the order of their first rows.
fn used_shapes(objects: &Objects) -> Vec<UsedShape> {
    let Some(shapes) = objects.clone().without_missing().shapes else {
        return vec![UsedShape {
            fields: (0..objects.fields.len() as u32).collect(),
            count: objects.len as u64,
        }];
    };
    let mut counts = vec![0; shapes.orders.len()];
    let mut used = Vec::new();
    for &id in shapes.ids.iter() {
        if counts[id as usize] == 0 {
            used.push(id as usize);
        }
        counts[id as usize] += 1;
    }
    let shape = |id: usize| UsedShape {
        fields: shapes.orders[id].clone(),
        count: counts[id],
    };
    used.into_iter().map(shape).collect()
}

impl ObjectProfile {
    fn add_columns(&mut self, objects: &Objects, at: Location, room: &mut Room) {
        // For each field that some row has had, its index in the profile if it has one.
        let mut indexes: Vec<Option<Option<u32>>> = vec![None; objects.fields.len()];
        for UsedShape { fields, count } in used_shapes(objects) {
            let mut shape = Vec::with_capacity(fields.len());
            for field in fields {
                let (name, values) = &objects.fields[field as usize];
                let index = indexes[field as usize].get_or_insert_with(|| {
                    let index = self.index(name.as_bytes(), at, room);
                    let (profile, inside) = self.values_at(index, at);
                    profile.add_column(values, inside, room);
                    index
                });
                shape.extend(*index);
            }
            self.add_shape(&shape, count, room);
            self.widest = self.widest.max(shape.len());
            self.has_empty |= shape.is_empty();
        }
    }
}
