//! Results as documents. The pool encodes whole batches as BSON; the server and Python take those chunks as they are, and
//! a Rust program has them decoded one document at a time.

use aggrow_value::{Code, error};

use super::prefetch::OrderedPrefetch;
use crate::threads::RunThreads;
use crate::{Error, Format, Pipeline, Result, Results};

/// Results as BSON, some whole documents at a time. Dropping it cancels the query.
pub struct BsonChunks {
    prefetch: OrderedPrefetch<Vec<u8>>,
    threads: RunThreads,
    pipeline: Pipeline,
}

impl BsonChunks {
    /// Starts to take the results. If the pipeline ends in `$out` or `$merge`, this writes its file.
    pub fn new(mut results: Results) -> Result<BsonChunks> {
        results.store()?;
        let encoder = results.encoder(Format::Bson);
        let prefetch = results.prefetch(move |batch| encoder.encode(&batch.documents).bytes);
        Ok(BsonChunks {
            prefetch,
            threads: results.threads,
            pipeline: results.pipeline,
        })
    }

    /// What the query has reserved now.
    pub fn reserved_bytes(&self) -> usize {
        self.threads.resources.consumer().reserved()
    }
}

impl Iterator for BsonChunks {
    type Item = Result<Vec<u8>>;

    fn next(&mut self) -> Option<Result<Vec<u8>>> {
        let chunk = self.prefetch.next(&mut self.threads)?;
        Some(chunk.map_err(|error| self.pipeline.locate(error)))
    }
}

/// The documents of a running query. An error of the query ends them; one that only fails to decode does not.
/// Dropping this cancels the query.
pub struct Documents<T> {
    chunks: Box<dyn Iterator<Item = Result<Vec<u8>>> + Send>,
    decode: fn(&[u8]) -> bson::error::Result<T>,
    chunk: Vec<u8>,
    at: usize,
    count: u64,
}

impl<T> Documents<T> {
    pub(crate) fn new(
        results: Results,
        decode: fn(&[u8]) -> bson::error::Result<T>,
    ) -> Documents<T> {
        let chunks: Box<dyn Iterator<Item = _> + Send> = match BsonChunks::new(results) {
            Ok(chunks) => Box::new(chunks),
            Err(error) => Box::new(std::iter::once(Err(error))),
        };
        Documents {
            chunks,
            decode,
            chunk: Vec::new(),
            at: 0,
            count: 0,
        }
    }
}

impl<T> Iterator for Documents<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        while self.at == self.chunk.len() {
            match self.chunks.next()? {
                Ok(chunk) => {
                    self.chunk = chunk;
                    self.at = 0;
                }
                Err(error) => return Some(Err(error)),
            }
        }
        let rest = &self.chunk[self.at..];
        let document = &rest[..u32::from_le_bytes(*rest.first_chunk()?) as usize];
        self.at += document.len();
        self.count += 1;
        let failed = |cause| {
            Error::plain(error!(
                Code::TYPE_MISMATCH,
                "result number {}: {cause}", self.count
            ))
        };
        Some((self.decode)(document).map_err(failed))
    }
}
