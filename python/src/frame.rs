//! A data frame that has columns of Python objects. Those are encoded as BSON, a stretch of rows at a time, and only
//! for a scan that needs them.

use std::ops::Range;
use std::sync::Arc;

use aggrow::arrow::array::{ArrayRef, BinaryBuilder, RecordBatch, RecordBatchOptions};
use aggrow::arrow::datatypes::{DataType, Field, Schema};
use aggrow_column::{Extension, ScanRequest};
use aggrow_io::{Provided, RecordBatches, needs_column};
use aggrow_value::bson::Elements;
use aggrow_value::{Code, Result, error};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::errands::Errands;

/// A query with a `$limit` encodes little more than this.
const ROWS_AT_A_TIME: usize = 8192;

#[derive(FromPyObject)]
pub struct ObjectColumn {
    name: String,
    /// Among all the frame's columns.
    position: usize,
    /// Takes the start and the end of some rows, and gives a document whose only field is an array of their values.
    encode: Py<PyAny>,
}

pub struct ObjectTable {
    /// Its other columns.
    pub typed: Arc<[RecordBatch]>,
    /// In the order of their positions.
    pub objects: Vec<Arc<ObjectColumn>>,
    pub errands: Errands,
}

impl ObjectTable {
    pub fn into_provided(self) -> Provided {
        let frame = Arc::new(self);
        Provided::Stream(Arc::new(move |request| Ok(frame.clone().scan(request))))
    }

    fn scan(self: Arc<Self>, request: &ScanRequest) -> RecordBatches {
        let paths = request.all_paths();
        let are_needed: Vec<bool> = self
            .objects
            .iter()
            .map(|own| needs_column(&paths, &[&own.name]))
            .collect();
        let mut stretches = Vec::new();
        let mut first_row = 0;
        for batch in self.typed.iter() {
            for start in (0..batch.num_rows()).step_by(ROWS_AT_A_TIME) {
                let len = ROWS_AT_A_TIME.min(batch.num_rows() - start);
                stretches.push((first_row + start, batch.slice(start, len)));
            }
            first_row += batch.num_rows();
        }
        let check = request.check.clone();
        Box::new(stretches.into_iter().map(move |(start, typed)| {
            let rows = start..start + typed.num_rows();
            let mut fields = typed.schema().fields().to_vec();
            let mut arrays = typed.columns().to_vec();
            let mut skipped = 0;
            for (column, &is_needed) in self.objects.iter().zip(&are_needed) {
                if !is_needed {
                    skipped += 1;
                    continue;
                }
                let field =
                    Extension::Value.mark(Field::new(&column.name, DataType::Binary, false));
                fields.insert(column.position - skipped, field.into());
                arrays.insert(
                    column.position - skipped,
                    self.encoded(column, rows.clone(), &*check)?,
                );
            }
            let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
            RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), arrays, &options)
                .map_err(|cause| error!(Code::INTERNAL, "{cause}"))
        }))
    }

    fn encoded(
        &self,
        column: &Arc<ObjectColumn>,
        rows: Range<usize>,
        check: &dyn Fn() -> Result<()>,
    ) -> Result<ArrayRef> {
        let column = column.clone();
        let Range { start, end } = rows;
        let document: PyBackedBytes = self.errands.run(check, move |py| {
            Ok(column.encode.bind(py).call1((start, end))?.extract()?)
        })?;
        let mut values = BinaryBuilder::with_capacity(rows.len(), document.len());
        let mut typed = Vec::new();
        for array in Elements::of(&document)? {
            for item in Elements::of(array?.payload)? {
                let item = item?;
                typed.clear();
                typed.push(item.kind as u8);
                typed.extend_from_slice(item.payload);
                values.append_value(&typed);
            }
        }
        Ok(Arc::new(values.finish()))
    }
}
