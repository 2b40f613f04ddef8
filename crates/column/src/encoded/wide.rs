//! Each field of an object is a column, which costs the same for one row as for thousands. A sort of documents with
//! 20,000 fields moves a few of them at a time, and would spend its time and memory on columns, so it turns them to BSON.

use crate::{Column, Kind, Objects};

/// What a column takes apart from its rows.
const COLUMN_BYTES: usize = 160;

impl Column {
    /// What any of its rows take, however few they are. It is large for wide or deep documents.
    pub fn fixed_bytes(&self) -> usize {
        let children = match self {
            Column::Object(objects) => objects
                .fields
                .iter()
                .map(|(_, child)| child.fixed_bytes())
                .sum(),
            Column::Array(arrays) => arrays.shared_items().fixed_bytes(),
            Column::Mixed(mixed) => mixed.children().map(|(_, child)| child.fixed_bytes()).sum(),
            _ => 0,
        };
        COLUMN_BYTES + children
    }

    /// The same values with their objects as BSON, unless that would lose the place of a missing field.
    pub fn closed_if_lossless(&self) -> Column {
        if self.has_places() {
            self.clone()
        } else {
            self.closed()
        }
    }

    /// Whether an object at any depth lists a field that it lacks.
    pub(crate) fn has_places(&self) -> bool {
        match self {
            Column::Object(objects) => {
                lists_missing_field(objects)
                    || objects.fields.iter().any(|(_, child)| child.has_places())
            }
            Column::Array(arrays) => arrays.measurable().shared_items().has_places(),
            Column::Mixed(mixed) => mixed.children().any(|(_, child)| child.has_places()),
            _ => false,
        }
    }
}

fn lists_missing_field(objects: &Objects) -> bool {
    let is_missing = |child: &Column, row: usize| match child {
        Column::Mixed(mixed) => mixed.kinds()[row] == Kind::Missing,
        uniform => uniform.kind() == Some(Kind::Missing),
    };
    let mut children = objects.fields.iter();
    let has_missing = children.any(|(_, child)| child.part(Kind::Missing).is_some());
    has_missing
        && (0..objects.len).any(|row| {
            objects
                .fields_of(row)
                .any(|(_, child)| is_missing(child, row))
        })
}
