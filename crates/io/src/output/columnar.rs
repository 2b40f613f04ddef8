//! Writes Parquet and Arrow files. Row groups and record batches are made in parallel, and written in order.

use std::io::{self, Write};
use std::sync::{Arc, OnceLock};

use aggrow_column::MemoryConsumer;
use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::ipc::writer::FileWriter;
use flate2::CrcWriter;
use parquet::arrow::arrow_writer::compute_leaves;
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::{Compression, Type as PhysicalType};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::SchemaDescriptor;

use super::parts::{Growth, Part};
use super::spool::{Spooled, Task};
use crate::Profile;
use crate::ipc::CHECKSUMS_KEY;
use crate::parquet::checksums::{self, Chunk};
use crate::stored::{DeclaredSchema, FixedColumns, KEY, Layout};

/// A row group is closed at either size, the second being that of its BSON.
const GROUP_ROWS: usize = 120_000;
const GROUP_BYTES: usize = 48 << 20;
/// It is also closed at one part in so many of the memory limit, once it has the least size.
const GROUP_FRACTION: usize = 16;
const MIN_GROUP_BYTES: usize = 4 << 20;
/// That grows with the columns, since what the footer says of each column of each group stays in memory to the end.
const MIN_CHUNK_BYTES: usize = 4 << 10;
const FOOTER_CHUNK_BYTES: usize = 1 << 10;
/// A row group's pages are copied to get their checksums, and again into the file.
const PAGE_COPIES: usize = 3;

/// A column whose distinct values take more than this is written plain, which is then quicker to read.
const DICTIONARY_BYTES: usize = 128 << 10;
/// The most columns that have a dictionary, since its table is large from the start.
const MAX_DICTIONARIES: usize = 256;
/// About what the writer of a column takes, and what a dictionary adds.
const WRITER_BYTES: usize = 8 << 10;
const DICTIONARY_WRITER_BYTES: usize = 80 << 10;

/// The columns of a file.
pub struct Columns {
    schema: SchemaRef,
    filling: Filling,
    growth: Growth,
}

enum Filling {
    Stored(Layout),
    Fixed(DeclaredSchema),
}

impl Columns {
    /// Those of the stored format, unless they are fixed. The first documents that there are decide fixed ones.
    pub fn new(profile: Profile, fixed: Option<&OnceLock<FixedColumns>>) -> io::Result<Columns> {
        let has_fields = profile
            .objects
            .as_ref()
            .is_some_and(|objects| !objects.fields.is_empty());
        let Some(fixed) = fixed.filter(|fixed| has_fields || fixed.get().is_some()) else {
            let layout = Layout::new(&profile);
            // pyarrow keeps the metadata of the Arrow schema when it rewrites a file, and no other.
            let metadata = [(KEY.to_owned(), layout.to_json())];
            return Ok(Columns {
                schema: Arc::new(layout.schema().with_metadata(metadata)),
                growth: Growth::of_layout(&layout),
                filling: Filling::Stored(layout),
            });
        };
        let fixed = fixed.get_or_init(|| FixedColumns::of(&profile));
        let schema = Arc::new(fixed.schema());
        let declared = fixed
            .check(&profile)
            .and_then(|()| DeclaredSchema::new(schema.clone()));
        Ok(Columns {
            schema,
            filling: Filling::Fixed(declared.map_err(io::Error::other)?),
            growth: Growth::of_cells(fixed.count()),
        })
    }

    fn record_batch(&self, spooled: &Spooled, part: &Part) -> io::Result<Option<RecordBatch>> {
        match &self.filling {
            Filling::Stored(layout) => spooled.shred(part, layout),
            Filling::Fixed(declared) => {
                let batch = spooled
                    .read(part)?
                    .map(|documents| declared.record_batch(&documents));
                batch.transpose().map_err(io::Error::other)
            }
        }
    }
}

struct RowGroup<'a> {
    index: usize,
    parts: &'a [Part],
    working_bytes: usize,
}

impl Task for RowGroup<'_> {
    fn working_bytes(&self) -> usize {
        self.working_bytes
    }
}

/// A row group that has been encoded.
struct Pages {
    chunks: Vec<Chunk>,
    /// Their size, with room for their checksums.
    bytes: usize,
}

fn row_groups<'a>(parts: &'a [Part], columns: usize, memory: &MemoryConsumer) -> Vec<RowGroup<'a>> {
    let least_bytes = MIN_GROUP_BYTES.max(columns * MIN_CHUNK_BYTES);
    let writers = columns * WRITER_BYTES + columns.min(MAX_DICTIONARIES) * DICTIONARY_WRITER_BYTES;
    let mut groups = Vec::new();
    let mut start = 0;
    let mut rows = 0;
    let mut bytes = 0;
    for (end, part) in (1..).zip(parts) {
        rows += part.rows;
        bytes += part.value_bytes;
        let fills_memory = bytes >= least_bytes && !memory.allows(GROUP_FRACTION, bytes);
        let has_enough_rows = rows >= GROUP_ROWS && bytes >= columns * MIN_CHUNK_BYTES;
        if has_enough_rows || bytes >= GROUP_BYTES || fills_memory || end == parts.len() {
            let parts = &parts[start..end];
            let largest = parts.iter().map(Task::working_bytes).max().unwrap_or(0);
            groups.push(RowGroup {
                index: groups.len(),
                parts,
                working_bytes: writers + largest + PAGE_COPIES * bytes,
            });
            start = end;
            rows = 0;
            bytes = 0;
        }
    }
    groups
}

fn properties(schema: &SchemaRef, columns: &SchemaDescriptor) -> WriterProperties {
    let layout = schema.metadata().get(KEY);
    let metadata = layout.map(|layout| vec![KeyValue::new(KEY.to_owned(), layout.clone())]);
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_write_batch_size(8192)
        .set_dictionary_page_size_limit(DICTIONARY_BYTES)
        .set_key_value_metadata(metadata);
    if columns.num_columns() > MAX_DICTIONARIES {
        // An index of each column's pages would double the footer.
        properties = properties
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_dictionary_enabled(false);
        // Strings gain most from a dictionary.
        let mut columns = columns.columns().to_vec();
        columns.sort_by_key(|column| column.physical_type() != PhysicalType::BYTE_ARRAY);
        for column in &columns[..MAX_DICTIONARIES] {
            properties = properties.set_column_dictionary_enabled(column.path().clone(), true);
        }
    }
    properties.build()
}

pub fn parquet(design: &Columns, spooled: &Spooled, out: &mut dyn Write) -> io::Result<()> {
    let schema = &design.schema;
    let properties = properties(schema, &ArrowSchemaConverter::new().convert(schema)?);
    // The library wants a writer that can cross threads, so it gets a buffer, which is emptied after each row group.
    let (mut file, factory) = ArrowWriter::try_new(Vec::new(), schema.clone(), Some(properties))?
        .into_serialized_writer()?;
    let columns = Arc::new(file.schema_descr().clone());
    let properties = file.properties().clone();
    let encode = |group: &RowGroup<'_>| -> io::Result<Option<Pages>> {
        let mut is_empty = true;
        let mut writers = factory.create_column_writers(group.index)?;
        for part in group.parts {
            let Some(batch) = design.record_batch(spooled, part)? else {
                continue;
            };
            is_empty = false;
            let mut writers = writers.iter_mut();
            for (field, array) in schema.fields().iter().zip(batch.columns()) {
                for (leaf, writer) in compute_leaves(field, array)?.iter().zip(&mut writers) {
                    writer.write(leaf)?;
                }
            }
        }
        if is_empty {
            return Ok(None);
        }
        let chunks = writers.into_iter().map(|writer| writer.close());
        let chunks: Vec<_> = chunks.collect::<Result<_, _>>()?;
        let bytes: u64 = chunks.iter().map(|chunk| chunk.close().bytes_written).sum();
        Ok(Some(Pages {
            chunks: checksums::add(chunks, &columns, &properties)?,
            bytes: bytes as usize + bytes as usize / 16,
        }))
    };
    let parts = design.growth.parts(&spooled.blocks);
    let groups = row_groups(&parts, columns.num_columns(), spooled.memory());
    let mut footer = spooled.memory().reserve();
    spooled.in_order(&groups, encode, |pages| {
        let Some(Pages { chunks, bytes }) = pages else {
            return Ok(());
        };
        footer.set(footer.bytes() + chunks.len() * FOOTER_CHUNK_BYTES);
        file.inner_mut().reserve(bytes);
        let mut group = file.next_row_group()?;
        chunks
            .into_iter()
            .try_for_each(|chunk| chunk.append_to(&mut group))?;
        group.close()?;
        out.write_all(&std::mem::take(file.inner_mut()))
    })?;
    out.write_all(&file.into_inner()?)
}

pub fn arrow(design: &Columns, spooled: &Spooled, out: &mut dyn Write) -> io::Result<()> {
    let failed = |cause| {
        if let arrow::error::ArrowError::IoError(_, cause) = cause {
            cause
        } else {
            io::Error::other(cause)
        }
    };
    let mut file = FileWriter::try_new(CrcWriter::new(out), &design.schema).map_err(failed)?;
    let encode = |part: &Part| design.record_batch(spooled, part);
    let parts = design.growth.parts(&spooled.blocks);
    let mut checksums = Vec::new();
    spooled.in_order(&parts, encode, |batch| {
        let Some(batch) = batch else {
            return Ok(());
        };
        file.get_mut().reset();
        file.write(&batch).map_err(failed)?;
        checksums.push(file.get_ref().crc().sum());
        Ok(())
    })?;
    file.write_metadata(CHECKSUMS_KEY, serde_json::to_string(&checksums)?);
    file.finish().map_err(failed)
}
