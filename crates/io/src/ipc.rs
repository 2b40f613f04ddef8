//! Arrow IPC, as a file (Feather) or as a stream. A morsel is a record batch.

use std::sync::{Arc, Mutex, PoisonError};

use aggrow_column::{Batch, Column, Morsel, Morsels, ScanRequest, Source};
use aggrow_value::{Code, PathSet, Result, error};
use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::ipc::reader::{FileReader, StreamReader};

use crate::Reading;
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
        IpcSource { name: name.into(), opened: Some(opened).into(), reading: reading.clone() }
    }

    fn reader(&self, paths: &PathSet) -> Result<(Box<dyn RecordBatchReader + Send>, Assembler)> {
        let opened = self.opened.lock().unwrap_or_else(PoisonError::into_inner).take();
        let opened = opened.ok_or_else(|| error!(Code::FILE_STREAM_FAILED, "it can be read only once"))?;
        if !opened.sample.starts_with(b"ARROW1") {
            let reader = guarded(FORMAT, || StreamReader::try_new(opened.into_stream(), None))?;
            let assembler = Assembler::new(&self.name, &reader.schema(), &self.reading)?;
            return Ok((Box::new(reader), assembler));
        }
        let blob = opened.into_blob(&self.reading).map_err(|cause| io_error(&cause))?;
        let schema = guarded(FORMAT, || FileReader::try_new(blob.reader(0), None))?.schema();
        let assembler = Assembler::new(&self.name, &schema, &self.reading)?;
        let projection = needed(schema.fields(), &assembler.columns(paths));
        Ok((Box::new(guarded(FORMAT, || FileReader::try_new(blob.reader(0), Some(projection)))?), assembler))
    }
}

fn needed(fields: &arrow::datatypes::Fields, columns: &PathSet) -> Vec<usize> {
    (0..fields.len()).filter(|&index| columns.get(fields[index].name()).is_some()).collect()
}

impl Source for IpcSource {
    fn scan(&self, request: Arc<ScanRequest>) -> Morsels {
        let (name, paths) = (self.name.clone(), Arc::new(request.all_paths()));
        let (mut reader, assembler) = match self.reader(&paths) {
            Ok((reader, assembler)) => (Some(reader), assembler),
            Err(error) => return Box::new(std::iter::once(Morsel::failed(0, error.within(name)))),
        };
        let columns = assembler.columns(&paths);
        Box::new((0..).map_while(move |number| {
            let (place, mut batches) = (format!("{name}, record batch {number}"), reader.take()?);
            let project = |batch: RecordBatch| batch.project(&needed(batch.schema_ref().fields(), &columns));
            let batch = match guarded(FORMAT, || batches.next().map(|batch| batch.and_then(project)).transpose()) {
                Ok(batch) => batch?,
                Err(error) => return Some(Morsel::failed(number, error.within(place))),
            };
            reader = Some(batches);
            let (assembler, request, paths) = (assembler.clone(), request.clone(), paths.clone());
            let mut converter = assembler.reader();
            Some(Morsel::new(
                number,
                (0..batch.num_rows()).step_by(request.batch_size).map(move |start| {
                    let rows = batch.slice(start, request.batch_size.min(batch.num_rows() - start));
                    converter.next_batch();
                    let fields = rows.schema_ref().fields().iter().zip(rows.columns());
                    let fields =
                        fields.map(|(field, array)| Ok((field.name().as_str().into(), converter.field(field, array)?)));
                    let documents = fields
                        .collect::<Result<_>>()
                        .and_then(|fields| assembler.documents(rows.num_rows(), fields, &paths));
                    request.filtered(Batch::new(documents.map_err(|error| error.within(&place))?))
                }),
            ))
        }))
    }

    fn can_fetch(&self) -> bool {
        false
    }

    fn fetch(&self, _: &[u64], _: &PathSet) -> Result<Column> {
        unreachable!("only a source that can fetch is asked to")
    }
}
