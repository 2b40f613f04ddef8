//! `$documents`: the origin of a stream whose documents are the items of an expression's array.

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use aggrow_column::{Batch, Column};
use aggrow_value::{Constant, Result, Span, Value, bail, codes, ensure};

use crate::expr::{PhysicalExpr, Scope};
use crate::runtime::context::TaskContext;
use crate::runtime::stream::{Stream, deferred, one_round};

codes! { DOCUMENTS_NOT_OBJECTS = 40228, DOCUMENTS_NOT_ARRAY = 5858203 }

pub struct Documents {
    pub array: PhysicalExpr,
    pub span: Option<Span>,
}

impl Documents {
    pub fn run(self: Arc<Self>, context: TaskContext) -> Stream {
        deferred(move || {
            let documents = self
                .evaluate(&context)
                .map_err(|error| error.at(self.span))?;
            Ok(one_round(context.emit_documents(documents)))
        })
    }

    fn evaluate(&self, context: &TaskContext) -> Result<Column> {
        let no_document = Batch::new(Column::Constant(Constant::fixed(Value::Object(&[])), 1));
        let array = self
            .array
            .compute(&Scope::new(&no_document, context))?
            .constant(0);
        let Value::Array(items) = array.get() else {
            bail!(
                DOCUMENTS_NOT_ARRAY,
                "$documents takes an array, not {}",
                array.get().type_name()
            );
        };
        for item in items {
            ensure!(
                item.as_object().is_some(),
                DOCUMENTS_NOT_OBJECTS,
                "$documents takes objects, not {item}"
            );
        }
        Ok(items.iter().copied().collect())
    }
}

impl Display for Documents {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "Documents {}", self.array)
    }
}
