//! A PyMongo collection. It is read through its own client, which has the caller's login and settings.

use std::sync::Arc;

use aggrow_column::ScanRequest;
use aggrow_io::live::{Chunks, Find, LiveCollection};
use aggrow_value::{Constant, Result};
use bytes::Bytes;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;

use crate::errands::Errands;

pub struct PyMongoCollection {
    pub name: String,
    pub metadata: Constant,
    pub bytes: Option<u64>,
    /// Takes a filter and a projection as BSON or `None`. It gives a function that gives the next chunk, or `None`.
    pub find: Arc<Py<PyAny>>,
    pub errands: Errands,
}

impl LiveCollection for PyMongoCollection {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn metadata(&self) -> Result<Constant> {
        Ok(self.metadata.clone())
    }

    fn bytes(&self) -> Option<u64> {
        self.bytes
    }

    fn find(&self, parts: Find, request: &Arc<ScanRequest>) -> Result<Chunks> {
        let find = self.find.clone();
        let errands = self.errands.clone();
        let check = request.check.clone();
        let cursor = errands.run(&*check, move |py| {
            let bytes = |part: Option<Vec<u8>>| part.map(|part| PyBytes::new(py, &part));
            find.call1(py, (bytes(parts.filter), bytes(parts.projection)))
        })?;
        let cursor = Arc::new(cursor);
        Ok(Box::new(std::iter::from_fn(move || {
            let cursor = cursor.clone();
            let next = errands.run(&*check, move |py| {
                let chunk: Option<PyBackedBytes> = cursor.bind(py).call0()?.extract()?;
                Ok(chunk.map(Bytes::from_owner))
            });
            next.transpose()
        })))
    }
}
