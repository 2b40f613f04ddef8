//! Results as BSON, and as the values that it decodes to.

use std::sync::Arc;

use aggrow_value::{Code, error};

use crate::waves::Waves;
use crate::workers::Workers;
use crate::{Error, Result};

/// Results as BSON, some whole documents at a time.
pub struct Chunks {
    pub(crate) waves: Waves<Vec<u8>>,
    pub(crate) workers: Workers,
    pub(crate) text: Arc<str>,
}

impl Iterator for Chunks {
    type Item = Result<Vec<u8>>;

    fn next(&mut self) -> Option<Result<Vec<u8>>> {
        Some(
            self.waves
                .next(&mut self.workers)?
                .map_err(|error| Error::new(error, &self.text)),
        )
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
        chunks: Result<Chunks>,
        decode: fn(&[u8]) -> bson::error::Result<T>,
    ) -> Documents<T> {
        let chunks: Box<dyn Iterator<Item = _> + Send> = match chunks {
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
                Ok(chunk) => (self.chunk, self.at) = (chunk, 0),
                Err(error) => return Some(Err(error)),
            }
        }
        let rest = &self.chunk[self.at..];
        let document = &rest[..u32::from_le_bytes(*rest.first_chunk()?) as usize];
        (self.at, self.count) = (self.at + document.len(), self.count + 1);
        let failed = |cause| {
            Error::new(
                error!(Code::TYPE_MISMATCH, "result number {}: {cause}", self.count),
                "",
            )
        };
        Some((self.decode)(document).map_err(failed))
    }
}
