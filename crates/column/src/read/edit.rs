//! `$set`, `$unwind` and their like change objects as columns. Objects that are BSON must be opened for that, and there
//! are three ways, from the best to the worst:
//!
//! 1. Documents that have most names in common are opened whole, and stay open.
//! 2. Of others, only the fields that the stage names are opened, and then [spliced](crate::build::splice) back in.
//! 3. Failing that, a few at a time are opened whole, and closed again.
//!
//! BSON gives each row a copy of what rows share, and cannot keep the place of a missing field. Where either matters, a
//! caller that `can_split` its batch gets code 146, and tries fewer rows until they can stay open.

use std::sync::Arc;

use aggrow_value::{Code, Name, Result, ensure};
use arrow::array::BinaryViewArray;

use crate::build::object_builder::MAX_OPEN_FIELDS;
use crate::build::splice;
use crate::{Column, ObjectBuilder, Objects, Threshold};

/// With more fields than this for each row, making their columns costs more than filling them.
const FIELDS_PER_ROW: usize = 4;

/// A document that this many rows share is opened whatever its width, since splicing would copy it for each.
const MANY_SHARERS: usize = 10;

/// Documents that are edited as BSON may grow to this size, or to this many times what they held.
const MAX_COPIED_BYTES: Threshold = Threshold::new(4 << 20, 64 << 10);
const MAX_GROWTH: usize = 4;

/// It also gets the number of the first row that it sees.
type Edit<'a> = &'a mut dyn FnMut(Objects, usize) -> Result<Column>;

/// The fields that an edit changes, adds or drops.
#[derive(Clone, Copy)]
pub struct EditedFields<'a> {
    pub names: &'a [&'a Name],
    /// Whether those that end up missing must keep their places.
    pub need_places: bool,
}

impl<'a> EditedFields<'a> {
    pub fn named(names: &'a [&'a Name]) -> EditedFields<'a> {
        EditedFields {
            names,
            need_places: true,
        }
    }
}

fn copies_too_much(written_bytes: usize, held_bytes: usize) -> bool {
    written_bytes > MAX_COPIED_BYTES.get().max(MAX_GROWTH * held_bytes)
}

fn split_if(should_split: bool) -> Result<()> {
    ensure!(
        !should_split,
        Code::EXCEEDED_MEMORY_LIMIT,
        "the documents cannot be edited in one batch"
    );
    Ok(())
}

impl Column {
    /// Changes a uniform column of objects, as columns.
    pub fn edit_objects(&self, can_split: bool, edit: Edit<'_>) -> Result<Column> {
        self.edit_from(0, can_split, edit)
    }

    /// The same for an `edit` that changes, adds or drops only those fields, and leaves them in order. It
    /// may be shown no others, and may be called again for the same rows.
    pub fn edit_fields(
        &self,
        fields: EditedFields<'_>,
        can_split: bool,
        edit: Edit<'_>,
    ) -> Result<Column> {
        let Column::Document(documents) = self else {
            return self.edit_objects(can_split, edit);
        };
        match self.opened_if_narrow(can_split)? {
            Some(objects) => edit(objects, 0),
            None => self.edit_by_splicing(documents, fields, can_split, edit),
        }
    }

    /// The same for an `edit` that changes or drops only fields that hold objects or arrays.
    pub fn edit_containers(&self, can_split: bool, edit: Edit<'_>) -> Result<Column> {
        let Column::Document(documents) = self else {
            return self.edit_objects(can_split, edit);
        };
        if let Some(objects) = self.opened_if_narrow(can_split)? {
            return edit(objects, 0);
        }
        let Some(names) = splice::container_names(documents, MAX_OPEN_FIELDS) else {
            return self.edit_objects(can_split, edit);
        };
        let names = Vec::from_iter(&names);
        self.edit_by_splicing(documents, EditedFields::named(&names), can_split, edit)
    }

    fn edit_by_splicing(
        &self,
        documents: &BinaryViewArray,
        fields: EditedFields<'_>,
        can_split: bool,
        edit: Edit<'_>,
    ) -> Result<Column> {
        split_if(can_split && copies_too_much(self.written_bytes(), self.bytes()))?;
        let edited = match edit(splice::opened(documents, fields.names), 0)? {
            Column::Object(objects) if !fields.need_places => {
                Arc::unwrap_or_clone(objects).without_missing().into()
            }
            edited => edited,
        };
        match splice::spliced(documents, fields.names, &edited) {
            Some(spliced) => Ok(spliced),
            None => self.edit_objects(can_split, edit),
        }
    }

    fn opened_if_narrow(&self, can_split: bool) -> Result<Option<Objects>> {
        self.opened(MAX_OPEN_FIELDS.max(FIELDS_PER_ROW * self.len()), can_split)
    }

    /// BSON documents as columns, unless they have too little in common or more than `most` names. One that rows share
    /// is opened once, but each row gets its own cells.
    fn opened(&self, most: usize, can_split: bool) -> Result<Option<Objects>> {
        let Column::Document(documents) = self else {
            return Ok(None);
        };
        let Some(repeats) = self.repeats() else {
            return Ok(ObjectBuilder::open(documents, most));
        };
        let distinct = self.take(&repeats.distinct_rows());
        let are_much_shared = self.len() >= MANY_SHARERS * distinct.len();
        let most = if are_much_shared { usize::MAX } else { most };
        let Some(opened) = distinct.opened(most, false)? else {
            return Ok(None);
        };
        let row_bytes: usize = opened
            .fields
            .iter()
            .map(|(_, child)| child.cell_bytes())
            .sum();
        split_if(can_split && copies_too_much(row_bytes * self.len(), distinct.bytes()))?;
        Ok(Some(opened.take(&repeats.places())))
    }

    fn edit_from(&self, start: usize, can_split: bool, edit: Edit<'_>) -> Result<Column> {
        let documents = match self.expanded() {
            Column::Object(objects) => return edit(Objects::clone(&objects), start),
            documents => documents,
        };
        if let Some(objects) = documents.opened(usize::MAX, can_split)? {
            return edit(objects, start);
        }
        let middle = documents.len() / 2;
        let mut halves = Vec::new();
        let mut written_bytes = 0;
        for rows in [0..middle, middle..documents.len()] {
            let first = start + rows.start;
            let half = documents.slice(rows).edit_from(first, can_split, edit)?;
            written_bytes += half.written_bytes();
            let is_too_large = copies_too_much(written_bytes, documents.bytes());
            split_if(can_split && (is_too_large || half.has_places()))?;
            halves.push(half.closed());
        }
        Ok(Column::concat(&halves))
    }
}
