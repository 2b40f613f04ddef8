//! Opens objects that are held as BSON into the columns of a record, and finds those that the columns cannot hold.
//!
//! Regular objects are opened in one pass, with all the regular objects inside them. The pass stops at a record that
//! has a `$document` column, since only the BSON shows a name that is there twice or an array with odd names.

use std::sync::Arc;

use aggrow_column::{Builder, Column, Kind, Objects, Target, masks};
use aggrow_value::PathSet;
use arrow::array::{Array, BinaryViewArray};
use arrow::buffer::BooleanBuffer;
use hashbrown::HashMap;

use crate::profile::{elements, has_plain_indexes};
use crate::stored::{Absent, Form, Record, Slot};

/// The one pass guesses each name from the one before, and searches the record's names in turn when that fails. For a
/// record with more fields than this, or more that some objects lack, hashing is quicker.
const MAX_GUESSED_FIELDS: usize = 256;
const MAX_OPTIONAL_FIELDS: usize = 32;

pub struct Opened {
    /// If the record has an `$order`, no shape lists a field that its objects lack.
    pub columns: Arc<Objects>,
    /// The objects that the record's columns do not hold exactly.
    pub irregular: BooleanBuffer,
}

/// `indexes` has the place of each of the record's fields.
pub fn open(record: &Record, indexes: &HashMap<&[u8], u32>, objects: &Column) -> Opened {
    match objects {
        Column::Document(documents) if !record.opens_in_one_pass() => {
            open_by_hashing(record, indexes, documents)
        }
        Column::Document(_) => Opened {
            columns: columns_of(objects.project(&record.paths())),
            irregular: masks::filled(objects.len(), false),
        },
        _ => {
            let mut columns = columns_of(objects.clone());
            if record.order.is_some() {
                columns = Arc::new(Arc::unwrap_or_clone(columns).without_missing());
            }
            let mut irregular = masks::filled(columns.len, false);
            for (name, values) in &columns.fields {
                if !indexes.contains_key(name.as_bytes()) {
                    irregular = &irregular | &values.mask_kinds(|kind| kind != Kind::Missing);
                }
            }
            Opened { columns, irregular }
        }
    }
}

fn columns_of(objects: Column) -> Arc<Objects> {
    match objects {
        Column::Object(columns) => columns,
        _ => unreachable!("there are some objects, and they are open"),
    }
}

fn open_by_hashing(
    record: &Record,
    indexes: &HashMap<&[u8], u32>,
    documents: &BinaryViewArray,
) -> Opened {
    let mut builder = Builder::new(&record.paths());
    let push = |row| {
        let object = builder.begin_object().expect("the paths list fields");
        let mut is_irregular = false;
        let mut next = 0;
        for element in elements(documents.value(row)) {
            // Usually the fields are in the record's order.
            let index = match record.fields.get(next as usize) {
                Some((name, _)) if name.as_bytes() == element.name => Some(next),
                _ => indexes.get(element.name).copied(),
            };
            next = index.map_or(next, |index| index + 1);
            let Some(field) = index.and_then(|index| object.builder(Target::Field(index))) else {
                is_irregular = true;
                continue;
            };
            is_irregular |= !has_plain_indexes(element.kind, element.payload);
            field
                .push_bson(element.kind, element.payload, None)
                .expect("a column's BSON is checked");
        }
        object.end();
        is_irregular
    };
    let irregular = (0..documents.len()).map(push).collect();
    Opened {
        columns: columns_of(builder.finish()),
        irregular,
    }
}

impl Record {
    fn opens_in_one_pass(&self) -> bool {
        let optional = self
            .fields
            .iter()
            .filter(|(_, slot)| slot.absent == Absent::Missing);
        self.whole.is_none()
            && self.fields.len() <= MAX_GUESSED_FIELDS
            && optional.count() <= MAX_OPTIONAL_FIELDS
    }

    fn paths(&self) -> PathSet {
        let field = |(name, slot): &(String, Slot)| (name.as_str().into(), slot.paths());
        PathSet::Fields(self.fields.iter().map(field).collect())
    }
}

impl Slot {
    /// How far to open its objects, and those in its arrays.
    fn paths(&self) -> PathSet {
        let mut paths = PathSet::NONE;
        for (_, form) in &self.columns {
            match form {
                Form::Object(record) if record.opens_in_one_pass() => paths.extend(&record.paths()),
                // Objects that nest too deep for a record are in the raw column.
                Form::Object(_) | Form::Raw | Form::Encoded(_) => return PathSet::Whole,
                Form::Array(items) => paths.extend(&items.paths()),
                _ => {}
            }
        }
        paths
    }
}
