//! `$replaceWith`: the column that an expression gives becomes the documents.

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use aggrow_column::{Batch, Batches};
use aggrow_value::{Result, Span, bail, codes};

use crate::expr::{PhysicalExpr, Scope};
use crate::runtime::context::TaskContext;
use crate::runtime::transform::{Transform, map_rows};

codes! { ROOT_NOT_OBJECT = 40228 }

pub struct Replace {
    pub document: PhysicalExpr,
    pub span: Option<Span>,
}

impl Replace {
    fn apply(&self, batch: &Batch, context: &TaskContext) -> Result<Batch> {
        let scope = Scope::opening(&self.document.paths(), batch, context);
        let documents = self.document.compute(&scope)?;
        scope.guard.admit_values(&documents, "$replaceWith")?;
        let are_not_objects = documents.mask_kinds(|kind| !kind.is_object());
        if let Some(row) = are_not_objects.set_indices().next() {
            bail!(
                ROOT_NOT_OBJECT,
                "a document can only be replaced by an object, not {:?}",
                documents.constant(row)
            );
        }
        Ok(batch.with_documents(documents))
    }
}

impl Transform for Replace {
    fn transform(self: Arc<Self>, batch: Batch, context: &TaskContext) -> Batches {
        map_rows(batch, context, move |rows, context| {
            self.apply(rows, context)
                .map_err(|error| error.at(self.span))
        })
    }
}

impl Display for Replace {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "Replace {}", self.document)
    }
}
