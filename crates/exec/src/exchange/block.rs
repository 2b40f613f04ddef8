//! What one task hands to another: Arrow arrays of bytes, in which each row is a message.
//!
//! ```text
//! message   encoded columns | a tag: COLUMNS, or FAILURE if they are an error's code, text and place
//! ```

use std::sync::Arc;

use aggrow_column::{Batch, Column, EncodedBatch, Morsel, Morsels, ScanRequest, Source};
use aggrow_value::{Code, Error, PathSet, Result, Span, Value, error};
use arrow::array::{Array, LargeBinaryArray};

const COLUMNS: u8 = 0;
const FAILURE: u8 = 1;

#[derive(Clone, Debug, Default)]
pub struct ShuffleBlock {
    pub arrays: Vec<LargeBinaryArray>,
}

/// A block is asked for only when those before it have been used.
pub type ShuffleBlocks = Box<dyn Iterator<Item = Result<ShuffleBlock>> + Send>;

fn tagged(tag: u8, columns: &[Column]) -> EncodedBatch {
    let mut message = EncodedBatch::new(columns);
    message.bytes.push(tag);
    message
}

pub fn encode(columns: &[Column]) -> EncodedBatch {
    tagged(COLUMNS, columns)
}

/// A message that gives the error to whoever reads that far.
pub fn encode_failure(error: &Error) -> EncodedBatch {
    let mut values = vec![Value::Int(error.code().0), Value::String(error.message())];
    if let Some(span) = error.span() {
        values.extend([span.start, span.len].map(|at| Value::Long(at as i64)));
    }
    tagged(FAILURE, &[Column::from_iter(values)])
}

pub fn decode(message: &[u8]) -> Result<Vec<Column>> {
    let damaged = || error!(Code::INTERNAL, "what a task has sent is damaged");
    let (&tag, bytes) = message.split_last().ok_or_else(damaged)?;
    let columns = EncodedBatch::decode(bytes).ok_or_else(damaged)?;
    let ([failure], FAILURE) = (&columns[..], tag) else {
        return Ok(columns);
    };
    let number = |row| {
        failure
            .constant(row)
            .get()
            .as_exact_i64()
            .unwrap_or_default()
    };
    let span = (failure.len() > 2).then(|| Span {
        start: number(2) as usize,
        len: number(3) as usize,
    });
    let text = failure.constant(1);
    Err(Error::new(
        Code(number(0) as i32),
        text.get().as_str().unwrap_or_default(),
    )
    .at(span))
}

/// A message that has not been decoded, so that any thread can do that.
pub struct Message {
    array: LargeBinaryArray,
    row: usize,
}

impl Message {
    pub fn decode(&self) -> Result<Vec<Column>> {
        decode(self.array.value(self.row))
    }
}

impl ShuffleBlock {
    pub fn bytes(&self) -> u64 {
        self.arrays
            .iter()
            .map(|array| array.values().len() as u64)
            .sum()
    }

    pub(crate) fn messages(self) -> impl Iterator<Item = Message> + Send {
        let messages = |array: LargeBinaryArray| {
            (0..array.len()).map(move |row| Message {
                array: array.clone(),
                row,
            })
        };
        self.arrays.into_iter().flat_map(messages)
    }

    /// Its messages, each of which is a packed batch.
    pub(crate) fn morsels(self) -> Morsels {
        let morsel = |(number, message): (usize, Message)| {
            Morsel::lazy(number, move || Ok(Batch::unpack(&message.decode()?[0])))
        };
        Box::new(self.messages().enumerate().map(morsel))
    }
}

/// A block of documents that has been broadcast stands in for a collection.
impl Source for ShuffleBlock {
    fn scan(&self, _: Arc<ScanRequest>) -> Morsels {
        self.clone().morsels()
    }

    fn can_fetch(&self) -> bool {
        false
    }

    fn fetch(&self, _: &[u64], _: &PathSet) -> Result<Column> {
        unreachable!("only a source that can fetch is asked to")
    }
}
