//! Operators pass on many rows at a time, so that the cost of each decision is spread over them. Scores, sort keys and
//! row ids travel beside the documents, where no projection can see or drop them.

use std::ops::Range;

use aggrow_value::{Name, Variable};
use arrow::buffer::BooleanBuffer;

use crate::{Column, Objects, Rows};

/// Some documents, and what is known about each besides its fields.
#[derive(Clone, Debug)]
pub struct Batch {
    /// Every row is an object.
    pub documents: Column,
    pub metadata: Vec<(Variable, Column)>,
}

impl Batch {
    pub fn new(documents: Column) -> Batch {
        Batch {
            documents,
            metadata: Vec::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.documents.len()
    }

    pub fn is_empty(&self) -> bool {
        self.documents.is_empty()
    }

    /// A variable's value in each row; missing where the batch has none.
    pub fn metadata(&self, variable: Variable) -> Column {
        let found = self.metadata.iter().find(|(known, _)| *known == variable);
        found.map_or(Column::missing(self.len()), |(_, column)| column.clone())
    }

    pub fn with_metadata(self, variable: Variable, column: Column) -> Batch {
        let mut batch = self.without_metadata(variable);
        batch.metadata.push((variable, column));
        batch
    }

    pub fn without_metadata(mut self, variable: Variable) -> Batch {
        self.metadata.retain(|(known, _)| *known != variable);
        self
    }

    /// Other documents for the same rows.
    pub fn with_documents(&self, documents: Column) -> Batch {
        Batch {
            documents,
            metadata: self.metadata.clone(),
        }
    }

    pub(crate) fn map(&self, map: impl Fn(&Column) -> Column) -> Batch {
        let metadata = self
            .metadata
            .iter()
            .map(|(variable, column)| (*variable, map(column)))
            .collect();
        Batch {
            documents: map(&self.documents),
            metadata,
        }
    }

    /// Adds a number to its row ids, if it has any, for a source that is one part of another.
    pub fn with_row_ids_from(mut self, start: i64) -> Batch {
        for (variable, ids) in &mut self.metadata {
            if let (Variable::ROW_ID, Column::Long(local), 1..) = (*variable, ids, start) {
                *local = local.unary(|id| start + id);
            }
        }
        self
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

    /// The rows of the batches, one batch after another.
    pub fn concat(batches: impl IntoIterator<Item = Batch>) -> Batch {
        Batch::unpack(&Column::concat(
            &batches.into_iter().map(Batch::pack).collect::<Vec<_>>(),
        ))
    }

    /// The whole batch as one column, for operators that move rows without looking at them.
    pub fn pack(self) -> Column {
        let len = self.len();
        let metadata = self
            .metadata
            .into_iter()
            .map(|(Variable(number), column)| (number.to_string().into(), column));
        Objects::uniform(
            len,
            [(Name::default(), self.documents)]
                .into_iter()
                .chain(metadata)
                .collect(),
        )
        .into()
    }

    /// Undoes [`Batch::pack`].
    pub fn unpack(packed: &Column) -> Batch {
        let Column::Object(objects) = packed else {
            return Batch::new(packed.clone());
        };
        let numbered =
            |(name, column): &(Name, Column)| Some((Variable(name.parse().ok()?), column.clone()));
        let (_, documents) = &objects.fields[0];
        Batch {
            documents: documents.clone(),
            metadata: objects.fields.iter().filter_map(numbered).collect(),
        }
    }
}
