//! What one task sends to another. It crosses as Arrow record batches, which a scheduler such as Ray carries without a
//! copy.

use std::sync::Arc;

use aggrow_exec::exchange;
use aggrow_value::{Code, error};
use arrow::array::{AsArray, RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow::datatypes::{DataType, Field, Schema};

use crate::{Error, Result};

/// The documents, or the states of groups, that a task has for one partition.
#[derive(Clone, Debug, Default)]
pub struct ShuffleBlock(pub(super) exchange::ShuffleBlock);

impl ShuffleBlock {
    /// The blocks whose record batches those are, joined.
    pub fn from_batches(batches: &[RecordBatch]) -> Result<ShuffleBlock> {
        let array = |batch: &RecordBatch| batch.columns().first()?.as_binary_opt().cloned();
        let Some(arrays) = batches.iter().map(array).collect() else {
            return Err(Error::plain(error!(
                Code::INTERNAL,
                "what a task has sent is damaged"
            )));
        };
        Ok(ShuffleBlock(exchange::ShuffleBlock { arrays }))
    }

    pub fn into_batches(self) -> impl RecordBatchReader + Send {
        let ShuffleBlock(exchange::ShuffleBlock { arrays }) = self;
        let field = Field::new("encoded", DataType::LargeBinary, false);
        let schema = Arc::new(Schema::new(vec![field]));
        let batch = |array| RecordBatch::try_new(schema.clone(), vec![Arc::new(array)]);
        let batches: Vec<_> = arrays.into_iter().map(batch).collect();
        RecordBatchIterator::new(batches, schema)
    }

    pub fn bytes(&self) -> u64 {
        self.0.bytes()
    }
}
