//! `$mergeObjects` where the objects come one at a time and in order, as in a window or in `$bucketAuto`. Only the result
//! so far is kept.

use aggrow_value::{Arena, Constant, Field, Name, Value, bson};
use hashbrown::HashMap;

/// What a field takes apart from its name and the content of its value.
const FIELD_BYTES: usize = 128;

#[derive(Default)]
pub struct MergedObject {
    fields: Vec<MergedField>,
    places: HashMap<Name, usize>,
    bytes: usize,
}

struct MergedField {
    name: Name,
    value: Constant,
    /// That of the first object that had the field.
    first_position: i64,
}

impl MergedObject {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Adds the object at that position of the input. A name that comes again keeps its place. As in MongoDB, it takes
    /// the new value unless the object lies earlier in the input than the first that had the name.
    pub fn add(&mut self, object: &[Field<'_>], position: i64) {
        for &(name, value) in object {
            let Some(&place) = self.places.get(name) else {
                self.append(name.into(), value, position);
                continue;
            };
            let field = &mut self.fields[place];
            if position >= field.first_position {
                self.bytes -= bson::payload_size(field.value.get());
                self.bytes += bson::payload_size(value);
                field.value = Constant::new(value);
            }
        }
    }

    fn append(&mut self, name: Name, value: Value<'_>, first_position: i64) {
        self.bytes += FIELD_BYTES + name.len() + bson::payload_size(value);
        self.places.insert(name.clone(), self.fields.len());
        self.fields.push(MergedField {
            name,
            value: Constant::new(value),
            first_position,
        });
    }

    pub fn value<'a>(&'a self, arena: &'a Arena) -> Value<'a> {
        let fields = self.fields.iter();
        Value::object(arena, fields.map(|field| (&*field.name, field.value.get())))
    }
}
