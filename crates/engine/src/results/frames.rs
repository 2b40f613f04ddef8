//! Results as Arrow record batches.

use std::io;
use std::sync::Arc;

use aggrow_column::Batch;
use aggrow_io::output::{PlainBatches, Spool};
use aggrow_io::{DeclaredSchema, Library};
use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;

use super::prefetch::OrderedPrefetch;
use crate::threads::RunThreads;
use crate::{Error, Format, Pipeline, Result, Results};

type Reader = Box<dyn RecordBatchReader + Send>;

impl Results {
    /// The documents as Arrow record batches, with a column for each field.
    ///
    /// The columns are known only once every document has been seen, so this runs the query to its end, and a large
    /// result waits in a temporary file. Missing is null, and numbers of several types become the widest. A field with
    /// other mixed types has a column for each, such as `price` and `price$string`, and
    /// [a warning](crate::Query::warnings) says so. An ObjectId has PyMongoArrow's extension type.
    pub fn batches(self) -> Result<Reader> {
        DataFrame::of(self, Library::Arrow)
    }

    /// The same with just those columns, from the first document on. Other fields are left out. A value that its column
    /// cannot hold is an error, which like any error of the query is an [`Error`] inside `ArrowError::ExternalError`.
    ///
    /// A number goes into an integer type if that holds it exactly, and is rounded for a float or a decimal.
    pub fn batches_with_schema(mut self, schema: SchemaRef) -> Result<Reader> {
        let declared = DeclaredSchema::new(schema.clone())?;
        self.store()?;
        Ok(Box::new(DeclaredBatches {
            prefetch: Some(self.prefetch(move |batch| declared.record_batch(&batch.documents))),
            schema,
            threads: self.threads,
            pipeline: self.pipeline,
        }))
    }
}

/// [`Results::batches`] for a library that does not have all of Arrow's types.
pub struct DataFrame;

impl DataFrame {
    /// Runs the query to its end.
    pub fn of(mut results: Results, library: Library) -> Result<Reader> {
        results.store()?;
        let encoder = results.encoder(Format::Arrow);
        let mut spool = Spool::new(&encoder, results.whole_profile.take());
        let encode = move |batch: Batch| encoder.encode(&batch.documents);
        results.for_each(encode, |encoded| {
            spool.push(encoded).map_err(Error::from_output)
        })?;
        // The query has ended, and the caller stops by taking no more.
        let process = results.threads.process();
        let check = Arc::new(move || process.check().map_err(io::Error::other));
        let pool = results.pool()?;
        Ok(Box::new(PlainBatches::new(spool, library, &pool, check)))
    }
}

struct DeclaredBatches {
    /// `None` after an error.
    prefetch: Option<OrderedPrefetch<aggrow_value::Result<RecordBatch>>>,
    schema: SchemaRef,
    threads: RunThreads,
    pipeline: Pipeline,
}

impl Iterator for DeclaredBatches {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        let batch = self.prefetch.as_mut()?.next(&mut self.threads)?.flatten();
        self.prefetch.take_if(|_| batch.is_err());
        Some(batch.map_err(|error| ArrowError::ExternalError(self.pipeline.locate(error).into())))
    }
}

impl RecordBatchReader for DeclaredBatches {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}
