//! The unit that flows between operators.

use std::ops::Range;

use aggrow_value::Name;
use arrow::buffer::BooleanBuffer;

use crate::{Column, Objects, Rows};

/// Some documents, and what is known about each besides its fields.
#[derive(Clone, Debug)]
pub struct Batch {
    /// Every row is an object.
    pub documents: Column,
    pub metadata: Vec<(Name, Column)>,
}

impl Batch {
    /// The metadata by which a source can fetch a document again.
    pub const ROW_ID: &str = "rowId";

    pub fn new(documents: Column) -> Batch {
        Batch { documents, metadata: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.documents.len()
    }

    pub fn is_empty(&self) -> bool {
        self.documents.is_empty()
    }

    pub fn metadata(&self, name: &str) -> Option<&Column> {
        self.metadata.iter().find(|(known, _)| &**known == name).map(|(_, column)| column)
    }

    /// Other documents for the same rows.
    pub fn with_documents(&self, documents: Column) -> Batch {
        Batch { documents, metadata: self.metadata.clone() }
    }

    fn map(&self, map: impl Fn(&Column) -> Column) -> Batch {
        let metadata = self.metadata.iter().map(|(name, column)| (name.clone(), map(column))).collect();
        Batch { documents: map(&self.documents), metadata }
    }

    pub fn take(&self, rows: &Rows) -> Batch {
        self.map(|column| column.take(rows))
    }

    pub fn filter(&self, mask: &BooleanBuffer) -> Batch {
        self.map(|column| column.filter(mask))
    }

    pub fn slice(&self, range: Range<usize>) -> Batch {
        self.map(|column| column.slice(range.clone()))
    }

    /// The whole batch as one column, for operators that move rows without looking at them.
    pub fn pack(self) -> Column {
        Objects::uniform(self.len(), [(Name::default(), self.documents)].into_iter().chain(self.metadata).collect())
            .into()
    }

    /// Undoes [`Batch::pack`].
    pub fn unpack(packed: &Column) -> Batch {
        match packed {
            Column::Object(objects) => {
                Batch { documents: objects.fields[0].1.clone(), metadata: objects.fields[1..].into() }
            }
            empty => Batch::new(empty.clone()),
        }
    }
}
