//! Documents that last for the run. They are BSON in a temporary file with no name, so they take no memory and leave nothing
//! behind. The file only grows, so a query that has started sees the documents that there were then.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::sync::Arc;

use aggrow_engine::{BsonChunks, Engine, Pipeline, SharedLimit};
use aggrow_io::{Catalog, Provided};
use aggrow_value::{Code, Result, Value, bson, error};

#[derive(Default)]
pub struct Scratch {
    /// It is made for the first document.
    file: Option<Arc<File>>,
    len: u64,
}

impl Scratch {
    pub fn append(&mut self, documents: &[u8], limit: &SharedLimit) -> Result<()> {
        self.write(documents, limit).map_err(|cause| {
            error!(
                Code::FILE_STREAM_FAILED,
                "cannot write a temporary file: {cause}"
            )
        })
    }

    fn write(&mut self, documents: &[u8], limit: &SharedLimit) -> io::Result<()> {
        if documents.is_empty() {
            return Ok(());
        }
        let mut file: &File = match &self.file {
            Some(file) => file,
            None => self.file.insert(Arc::new(limit.temp_file()?)),
        };
        file.seek(SeekFrom::Start(self.len))?;
        file.write_all(documents)?;
        self.len += documents.len() as u64;
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn documents(&self) -> Provided {
        match &self.file {
            Some(file) => Provided::Spooled(file.clone(), self.len),
            None => Provided::Bson(Default::default()),
        }
    }
}

/// A catalog whose input is those documents, just as they are.
pub fn catalog_of(documents: Provided) -> Catalog {
    let mut catalog = Catalog::default();
    catalog.options.keeps_id_in_place = true;
    catalog.provided.insert(None, documents);
    catalog
}

pub fn encoded(document: Value<'_>) -> Vec<u8> {
    let mut bytes = Vec::new();
    bson::write_value(&mut bytes, document);
    bytes
}

/// Runs a command that is aggrow's own, and not the script's.
pub fn run(engine: &Engine, command: Value<'_>, catalog: Catalog) -> Result<BsonChunks> {
    let query = engine.prepare(&Pipeline::from_bson(&encoded(command)), &catalog.into())?;
    Ok(BsonChunks::new(query.run()?)?)
}
