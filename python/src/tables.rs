//! Arrow streams, taken from other libraries and given to them.

use std::collections::HashSet;
use std::ffi::CStr;
use std::sync::Arc;

use aggrow::Collection;
use aggrow::arrow::array::{
    RecordBatch, RecordBatchIterator, RecordBatchOptions, RecordBatchReader,
};
use aggrow::arrow::datatypes::{Schema, SchemaRef};
use aggrow::arrow::error::ArrowError;
use aggrow::arrow::ffi::FFI_ArrowSchema;
use aggrow::arrow::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use aggrow_io::DeclaredSchema;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::producer::Producer;
use crate::waiting::{BAD_VALUE, FILE_STREAM_FAILED, exception, wait};

const STREAM: &CStr = c"arrow_array_stream";
const SCHEMA: &CStr = c"arrow_schema";

pub type Reader = Box<dyn RecordBatchReader + Send>;

pub fn unreadable(py: Python<'_>, cause: &ArrowError) -> PyErr {
    exception(
        py,
        FILE_STREAM_FAILED,
        &format!("cannot read the Arrow stream: {cause}"),
    )
}

pub fn reader_of(capsule: &Bound<'_, PyCapsule>) -> PyResult<RecordBatchStreamReader> {
    let py = capsule.py();
    let stream = capsule.pointer_checked(Some(STREAM))?;
    // SAFETY: by the Arrow PyCapsule interface, a capsule of that name holds such a stream. Moving it out leaves one
    // that is marked as released, which is what the capsule's destructor expects.
    let reader = unsafe { RecordBatchStreamReader::from_raw(stream.as_ptr().cast()) };
    let reader = reader.map_err(|cause| unreadable(py, &cause))?;
    let schema = reader.schema();
    let mut seen = HashSet::new();
    let mut names = schema.fields().iter().map(|field| field.name());
    match names.find(|&name| !seen.insert(name)) {
        Some(twice) => Err(exception(
            py,
            BAD_VALUE,
            &format!("two columns have the name {twice:?}; rename one"),
        )),
        None => Ok(reader),
    }
}

/// A schema that results can be written in.
pub fn schema_of(capsule: &Bound<'_, PyCapsule>) -> PyResult<SchemaRef> {
    let py = capsule.py();
    let pointer = capsule.pointer_checked(Some(SCHEMA))?;
    // SAFETY: by the same interface, a capsule of that name holds such a schema, which is only borrowed here.
    let exported: &FFI_ArrowSchema = unsafe { pointer.cast().as_ref() };
    let schema = Schema::try_from(exported)
        .map_err(|cause| exception(py, BAD_VALUE, &format!("cannot read the schema: {cause}")))?;
    let schema = Arc::new(schema);
    wait(py, || Ok(DeclaredSchema::new(schema.clone())?))?;
    Ok(schema)
}

pub fn capsule_of(py: Python<'_>, reader: Reader) -> PyResult<Bound<'_, PyCapsule>> {
    PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(reader), STREAM)
}

/// Takes all the batches, so that an error is raised with its code, and not as another library words it.
pub fn collected(reader: Reader) -> aggrow::Result<Reader> {
    let schema = reader.schema();
    let own_error = |cause| match cause {
        ArrowError::ExternalError(inner) if inner.is::<aggrow::Error>() => *inner
            .downcast::<aggrow::Error>()
            .expect("it is of that type"),
        other => aggrow_value::error!(aggrow_value::Code::FILE_STREAM_FAILED, "{other}").into(),
    };
    let batches: Vec<_> = reader.collect::<Result<_, _>>().map_err(own_error)?;
    Ok(Box::new(RecordBatchIterator::new(
        batches.into_iter().map(Ok),
        schema,
    )))
}

/// A query that starts when its first batch is asked for. Some libraries take a stream only to see its schema.
pub struct Unstarted {
    query: aggrow::Query,
    schema: SchemaRef,
    running: Option<Reader>,
}

impl Unstarted {
    pub fn new(query: aggrow::Query, schema: SchemaRef) -> Unstarted {
        Unstarted {
            query,
            schema,
            running: None,
        }
    }

    fn advance(&mut self) -> aggrow::Result<Option<Result<RecordBatch, ArrowError>>> {
        if self.running.is_none() {
            self.running = Some(self.query.run()?.batches_with_schema(self.schema.clone())?);
        }
        Ok(self.running.as_mut().and_then(Iterator::next))
    }
}

impl Iterator for Unstarted {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        // The caller may hold the GIL, which the query's own source may need.
        let next = Python::try_attach(|py| {
            wait(py, || self.advance()).map_err(|raised| raised.to_string())
        });
        let next = next.unwrap_or_else(|| Err("the interpreter is exiting".to_owned()));
        next.unwrap_or_else(|text| Some(Err(ArrowError::ExternalError(text.into()))))
    }
}

impl RecordBatchReader for Unstarted {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}

/// All the batches of a stream, which any number of queries can read.
#[pyclass(frozen, module = "aggrow._native")]
pub struct Table(pub Arc<[RecordBatch]>);

#[pymethods]
impl Table {
    #[new]
    fn new(capsule: &Bound<'_, PyCapsule>) -> PyResult<Table> {
        let py = capsule.py();
        let reader = reader_of(capsule)?;
        let batches = py.detach(|| reader.collect::<Result<_, _>>());
        batches.map(Table).map_err(|cause| unreadable(py, &cause))
    }

    #[staticmethod]
    fn without_columns(rows: usize) -> Table {
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch = RecordBatch::try_new_with_options(Schema::empty().into(), Vec::new(), &options);
        Table([batch.expect("no column disagrees")].into())
    }
}

/// A stream that one scan can read. Another gets an error.
#[pyclass(frozen, module = "aggrow._native")]
pub struct Stream(pub Collection);

#[pymethods]
impl Stream {
    #[new]
    fn new(capsule: &Bound<'_, PyCapsule>) -> PyResult<Stream> {
        let producer = Producer(Some(reader_of(capsule)?));
        Ok(Stream(Collection::from_reader(producer)))
    }
}
