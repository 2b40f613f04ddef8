//! `{$set: {z: 1}}` changes one field, of documents that may have 20,000, or whose names are data. A column for each
//! name would cost far more than the documents do. So only the fields that the stage names are opened, and afterwards
//! each document is copied with those spliced in.
//!
//! ```text
//! document   {a: 1, z: 0, b: 2}      opened   {z: 0}
//! result     {a: 1, z: 1, b: 2}      edited   {z: 1}
//! ```

use std::collections::BTreeSet;
use std::sync::Arc;

use aggrow_value::bson::{self, Elements};
use aggrow_value::{Name, PathSet, Type};
use arrow::array::BinaryViewArray;
use hashbrown::HashMap;

use crate::layout::column::CHECKED;
use crate::{Builder, Column, Objects};

/// The names of the fields that hold an object or an array in any document. `None` if they are more than `most`.
pub(crate) fn container_names(documents: &BinaryViewArray, most: usize) -> Option<Vec<Name>> {
    let mut names = BTreeSet::new();
    for document in documents.iter().flatten() {
        for element in Elements::of(document).expect(CHECKED) {
            let element = element.expect(CHECKED);
            if matches!(element.kind, Type::Object | Type::Array) {
                names.insert(element.name);
            }
        }
        if names.len() > most {
            return None;
        }
    }
    let name = |bytes| Name::from(str::from_utf8(bytes).expect(CHECKED));
    Some(names.into_iter().map(name).collect())
}

/// The documents with only those fields, as columns.
pub(crate) fn opened(documents: &BinaryViewArray, names: &[&Name]) -> Objects {
    let mut paths = PathSet::NONE;
    for &name in names {
        paths.insert(std::slice::from_ref(name));
    }
    let mut builder = Builder::new(&paths);
    // Guessing the next name, as a scan does, gains nothing among so many.
    for document in documents.iter().flatten() {
        let object = builder.begin_object().expect("only some fields are needed");
        for element in Elements::of(document).expect(CHECKED) {
            let element = element.expect(CHECKED);
            if let Some(child) = object.field(element.name) {
                child
                    .push_bson(element.kind, element.payload, None)
                    .expect(CHECKED);
            }
        }
        object.end();
    }
    match builder.finish() {
        Column::Object(objects) => Arc::unwrap_or_clone(objects),
        _ => Objects::uniform(0, Vec::new()),
    }
}

fn write_field(name: &str, column: &Column, row: usize, out: &mut Vec<u8>) {
    let start = out.len();
    bson::begin_element(out, Type::Missing, name);
    out[start] = column.write_bson(row, out) as u8;
}

/// The documents with `edited` in the place of their fields of those names. `None` if that would lose something: the
/// second of two fields of one name, or the place of a missing one.
pub(crate) fn spliced(
    documents: &BinaryViewArray,
    names: &[&Name],
    edited: &Column,
) -> Option<Column> {
    let Column::Object(objects) = edited else {
        return None;
    };
    // Rows may share a long value, of which each document would get a copy.
    let is_small = edited.written_bytes() <= 4 * (documents.total_bytes_len() + edited.bytes());
    if !is_small || edited.has_places() {
        return None;
    }
    let numbers: HashMap<&[u8], usize> =
        names.iter().map(|name| name.as_bytes()).zip(0..).collect();
    let mut values = vec![None; names.len()];
    let mut is_met = vec![false; names.len()];
    let mut builder = Builder::default();
    for (row, document) in documents.iter().flatten().enumerate() {
        values.fill(None);
        is_met.fill(false);
        for (name, column) in objects.fields_of(row) {
            values[*numbers.get(name.as_bytes())?] = Some(column);
        }
        builder.push_document(|out| {
            let start = bson::begin_document(out);
            // The other fields are copied in runs.
            let mut copied = 4;
            let mut at = 4;
            for element in Elements::of(document).expect(CHECKED) {
                let element = element.expect(CHECKED);
                let end = at + element.name.len() + element.payload.len() + 2;
                if let Some(&number) = numbers.get(element.name) {
                    if std::mem::replace(&mut is_met[number], true) {
                        return None;
                    }
                    out.extend_from_slice(&document[copied..at]);
                    copied = end;
                    if let Some(column) = values[number] {
                        write_field(names[number], column, row, out);
                    }
                }
                at = end;
            }
            out.extend_from_slice(&document[copied..at]);
            for (name, column) in objects.fields_of(row) {
                if !is_met[numbers[name.as_bytes()]] {
                    write_field(name, column, row, out);
                }
            }
            bson::end_document(out, start);
            Some(())
        })?;
    }
    Some(builder.finish())
}
