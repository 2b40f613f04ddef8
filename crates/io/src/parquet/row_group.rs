//! Reads the top-level fields of one row group, each at its own pace.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use aggrow_column::{ArrowReader, Column, Reservation, Rows, ScanRequest};
use aggrow_value::{Name, PathSet, Result};

use super::decode::staged::{Pieces, Stage, Staging};
use super::decode::{Chunks, Decoder, Levels, in_column};
use super::library::LibraryField;
use super::pace::Pace;
use super::{ParquetSource, schema};
use crate::budget::{fits, saturated};
use crate::input::file::{Blob, io_error};

/// With fewer wanted rows than one in this many, skipping between them beats decoding all.
const SPARSE: usize = 128;

/// A fetched row keeps its whole page until it is copied, which is done after this many.
const FETCHED_AT_ONCE: usize = 16;

/// Pages that exceed a thread's share of the memory are staged by one thread at a time. It waits for no other meanwhile.
static HUGE_PAGES: Mutex<()> = Mutex::new(());

pub struct RowGroup {
    fields: Vec<Field>,
    pub pace: Pace,
    stage: Option<Stage>,
    request: Arc<ScanRequest>,
    /// For the pages and the dictionaries.
    reservation: Reservation,
}

struct Field {
    name: Name,
    leaves: Range<usize>,
    reader: ArrowReader,
    decoding: Decoding,
    is_staged: bool,
}

enum Decoding {
    Own(Decoder),
    Library(Box<LibraryField>),
    /// What the library has decoded.
    Staged(Pieces),
}

/// What has been read of one batch.
pub struct Progress {
    /// For each field that has been read whole.
    columns: Vec<Option<Column>>,
    /// At least what all that was read takes once it is written out.
    pub written_bytes: usize,
}

fn runs(start: usize, rows: &[u32]) -> Vec<Range<usize>> {
    let run = |run: &[u32]| start + run[0] as usize..start + run[0] as usize + run.len();
    rows.chunk_by(|a, b| a + 1 == *b).map(run).collect()
}

/// Some rows of a row group. Its fields are read one after another, so that few pages are held at a time.
pub fn fetch(
    source: &ParquetSource,
    blob: &Blob,
    index: usize,
    columns: &PathSet,
    rows: &[u32],
) -> Result<Vec<(Name, Column)>> {
    let metadata = &source.metadata;
    let chunks = Chunks {
        blob,
        group: metadata.metadata().row_group(index),
        needed: &schema::leaves(metadata, columns),
    };
    let mut fields = Vec::new();
    for (field, leaves) in chunks.needed(metadata.schema().fields(), 0) {
        let mut reader = source.assembler.reader();
        let mut parts = Vec::new();
        if let Some(mut decoder) = chunks.decoder(field, leaves.start) {
            for few in rows.chunks(FETCHED_AT_ONCE) {
                let part = decoder.read(&runs(0, few), &reader, &mut 0);
                parts.push(part.map_err(in_column(field.name()))?.compacted());
            }
        } else {
            let schema = metadata.parquet_schema();
            let wanted = runs(0, rows);
            let mut library = LibraryField::new(
                schema,
                &chunks,
                field,
                leaves,
                FETCHED_AT_ONCE,
                Some(&wanted),
            )?;
            for start in (0..rows.len()).step_by(FETCHED_AT_ONCE) {
                let few = start..rows.len().min(start + FETCHED_AT_ONCE);
                parts.push(library.read(few, &mut reader)?.compacted());
            }
        }
        fields.push((field.name().as_str().into(), Column::concat(&parts)));
    }
    Ok(fields)
}

impl RowGroup {
    pub fn new(
        source: &ParquetSource,
        blob: &Blob,
        index: usize,
        columns: &PathSet,
        request: &Arc<ScanRequest>,
    ) -> Result<RowGroup> {
        let metadata = &source.metadata;
        let chunks = Chunks {
            blob,
            group: metadata.metadata().row_group(index),
            needed: &schema::leaves(metadata, columns),
        };
        let pace = Pace::of(&chunks, metadata.schema().fields(), request)?;
        let mut fields = Vec::new();
        for (field, leaves) in chunks.needed(metadata.schema().fields(), 0) {
            let holdings = &pace.holdings[leaves.clone()];
            let has_long_levels = holdings.iter().any(|leaf| leaf.has_long_levels);
            let decoding = match chunks.decoder(field, leaves.start) {
                Some(decoder) if !has_long_levels => Decoding::Own(decoder),
                _ => {
                    let schema = metadata.parquet_schema();
                    let library =
                        LibraryField::new(schema, &chunks, field, leaves.clone(), pace.step, None)?;
                    Decoding::Library(library.into())
                }
            };
            fields.push(Field {
                name: field.name().as_str().into(),
                leaves,
                reader: source.assembler.reader(),
                decoding,
                is_staged: false,
            });
        }
        let stage = pace.is_staged.then(|| Stage::new(&source.reading));
        Ok(RowGroup {
            fields,
            stage: stage.transpose().map_err(|cause| io_error(&cause))?,
            pace,
            request: request.clone(),
            reservation: request.memory.reserve(),
        })
    }

    pub fn unread(&self) -> Progress {
        Progress {
            columns: vec![None; self.fields.len()],
            written_bytes: 0,
        }
    }

    /// Reads on for the fields that `columns` needs: some rows of a batch, or with `None` all. Gives those fields. Each
    /// is read at most once for a batch, and the batches come in order.
    pub fn read(
        &mut self,
        progress: &mut Progress,
        columns: &PathSet,
        batch: Range<usize>,
        rows: Option<&Rows>,
    ) -> Result<Vec<(Name, Column)>> {
        let mut fields = Vec::new();
        let written = &mut progress.written_bytes;
        for (field, read) in self.fields.iter_mut().zip(&mut progress.columns) {
            let Some(inner) = columns.get(&field.name) else {
                continue;
            };
            if let Some(stage) = self.stage.as_ref().filter(|_| !field.is_staged) {
                field.stage(&Staging {
                    stage,
                    pace: &self.pace,
                    first_row: batch.start,
                    request: &self.request,
                })?;
            }
            let column = match (read.as_ref(), rows, &mut field.decoding) {
                (Some(all), ..) => some(all.project(inner), rows),
                (None, Some(rows), Decoding::Own(decoder))
                    if rows.len() * SPARSE < batch.len() && !field.is_staged =>
                {
                    let column = decoder.read(&runs(batch.start, rows), &field.reader, written);
                    column.map_err(in_column(&field.name))?
                }
                (None, ..) => {
                    let all = field.read_whole(batch.clone(), written)?;
                    some(read.insert(all).clone(), rows)
                }
            };
            fields.push((field.name.clone(), column));
        }
        let held = self
            .fields
            .iter()
            .map(|own| own.held_bytes(&self.pace))
            .sum();
        if held != self.reservation.bytes() {
            self.reservation.set(held);
        }
        Ok(fields)
    }
}

pub fn some(column: Column, rows: Option<&Rows>) -> Column {
    rows.map_or_else(|| column.clone(), |rows| column.take(rows))
}

impl Field {
    fn read_whole(&mut self, rows: Range<usize>, written: &mut usize) -> Result<Column> {
        let column = match &mut self.decoding {
            Decoding::Own(decoder) => {
                let column = decoder.read(&[rows], &self.reader, written);
                return column.map_err(in_column(&self.name));
            }
            Decoding::Library(library) => library.read(rows, &mut self.reader)?,
            Decoding::Staged(pieces) => {
                let (_, column) = pieces.read(&rows)?;
                column
            }
        };
        *written += column.len() * self.name.len() + column.written_bytes();
        Ok(column)
    }

    fn held_bytes(&self, pace: &Pace) -> usize {
        match &self.decoding {
            Decoding::Own(decoder) => decoder.held_bytes(),
            Decoding::Library(_) if !pace.is_staged => {
                let leaves = &pace.holdings[self.leaves.clone()];
                saturated(leaves.iter().map(|leaf| leaf.bytes).sum())
            }
            Decoding::Library(_) | Decoding::Staged(_) => 0,
        }
    }

    /// Decodes all its batches to the temporary file, and lets go of its pages.
    fn stage(&mut self, staging: &Staging<'_>) -> Result<()> {
        let memory = &staging.request.memory;
        let leaves = staging.pace.holdings[self.leaves.clone()].iter();
        let held = match self.decoding {
            Decoding::Own(_) => leaves.map(|leaf| leaf.bytes).max().unwrap_or(0),
            _ => leaves.map(|leaf| leaf.bytes).sum(),
        };
        let take_turn = || HUGE_PAGES.lock().unwrap_or_else(PoisonError::into_inner);
        let _turn = (!fits(memory, held)).then(take_turn);
        let mut reservation = memory.reserve();
        reservation.set(saturated(held));
        match &mut self.decoding {
            Decoding::Own(decoder) => decoder
                .stage(staging, &self.reader)
                .map_err(in_column(&self.name))?,
            Decoding::Library(library) => {
                // It keeps the last dictionary, and so is dropped with the pages.
                let mut reader = self.reader.clone();
                let read = |rows| Ok((Levels::default(), library.read(rows, &mut reader)?));
                self.decoding = Decoding::Staged(staging.pieces(read)?);
            }
            Decoding::Staged(_) => {}
        }
        self.is_staged = true;
        Ok(())
    }
}
