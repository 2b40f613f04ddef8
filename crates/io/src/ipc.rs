//! Arrow IPC, as a file (Feather) or as a stream.

use std::sync::{Arc, Mutex, PoisonError};

use aggrow_column::{Column, Morsel, Morsels, ScanRequest, Source};
use aggrow_value::{Code, PathSet, Result, error};
use arrow::array::RecordBatchReader;
use arrow::ipc::reader::{FileReader, StreamReader};

use crate::Reading;
use crate::batches::{Typed, morsels};
use crate::file::{guarded, io_error};
use crate::input::Opened;
use crate::stored::Assembler;

const FORMAT: &str = "Arrow";

pub struct IpcSource {
    name: Arc<str>,
    opened: Mutex<Option<Opened>>,
    reading: Arc<Reading>,
}

impl IpcSource {
    pub fn new(name: &str, opened: Opened, reading: &Arc<Reading>) -> IpcSource {
        IpcSource {
            name: name.into(),
            opened: Some(opened).into(),
            reading: reading.clone(),
        }
    }

    fn reader(&self, paths: &PathSet) -> Result<(Box<dyn RecordBatchReader + Send>, Assembler)> {
        let opened = self
            .opened
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take();
        let opened =
            opened.ok_or_else(|| error!(Code::FILE_STREAM_FAILED, "it can be read only once"))?;
        if !opened.sample.starts_with(b"ARROW1") {
            let reader = guarded(FORMAT, || StreamReader::try_new(opened.into_stream(), None))?;
            let assembler = Assembler::new(&self.name, &reader.schema(), &self.reading)?;
            return Ok((Box::new(reader), assembler));
        }
        let blob = opened
            .into_blob(&self.reading)
            .map_err(|cause| io_error(&cause))?;
        let schema = guarded(FORMAT, || FileReader::try_new(blob.reader(0), None))?.schema();
        let assembler = Assembler::new(&self.name, &schema, &self.reading)?;
        let projection = needed(schema.fields(), &assembler.columns(paths));
        Ok((
            Box::new(guarded(FORMAT, || {
                FileReader::try_new(blob.reader(0), Some(projection))
            })?),
            assembler,
        ))
    }
}

fn needed(fields: &arrow::datatypes::Fields, columns: &PathSet) -> Vec<usize> {
    (0..fields.len())
        .filter(|&index| columns.get(fields[index].name()).is_some())
        .collect()
}

impl Source for IpcSource {
    fn scan(&self, request: Arc<ScanRequest>) -> Morsels {
        let (mut reader, assembler) = match self.reader(&request.all_paths()) {
            Ok(opened) => opened,
            Err(error) => {
                return Box::new(std::iter::once(Morsel::failed(0, error.within(&self.name))));
            }
        };
        let batches =
            std::iter::from_fn(move || guarded(FORMAT, || reader.next().transpose()).transpose());
        let typed = batches.map(move |batch| {
            Ok(Typed {
                batch: batch?,
                assembler: assembler.clone(),
            })
        });
        morsels(&self.name, typed, request)
    }

    fn can_fetch(&self) -> bool {
        false
    }

    fn fetch(&self, _: &[u64], _: &PathSet) -> Result<Column> {
        unreachable!("only a source that can fetch is asked to")
    }
}
