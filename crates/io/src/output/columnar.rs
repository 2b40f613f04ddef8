//! Writes Parquet and Arrow files. Row groups and record batches are made in parallel, and written in order.

use std::io::{self, Write};
use std::sync::Arc;

use arrow::datatypes::Schema;
use arrow::ipc::writer::FileWriter;
use flate2::CrcWriter;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::compute_leaves;
use parquet::basic::Compression;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;

use super::spool::{Block, Spooled};
use crate::ipc::CHECKSUMS_KEY;
use crate::parquet::checksums::{self, Chunk};
use crate::stored::{KEY, Layout};

/// A row group is closed at either size, the second being that of its BSON.
const GROUP_ROWS: usize = 120_000;
const GROUP_BYTES: usize = 48 << 20;
/// A column whose distinct values take more than this is written plain, which is then quicker to read.
const DICTIONARY_BYTES: usize = 128 << 10;

struct RowGroup<'a> {
    index: usize,
    blocks: &'a [Block],
}

fn row_groups(blocks: &[Block]) -> Vec<RowGroup<'_>> {
    let mut groups = Vec::new();
    let mut start = 0;
    let mut rows = 0;
    let mut bytes = 0;
    for (end, block) in (1..).zip(blocks) {
        rows += block.rows;
        bytes += block.bson_bytes;
        if rows >= GROUP_ROWS || bytes >= GROUP_BYTES || end == blocks.len() {
            groups.push(RowGroup {
                index: groups.len(),
                blocks: &blocks[start..end],
            });
            start = end;
            rows = 0;
            bytes = 0;
        }
    }
    groups
}

fn schema_with_layout(layout: &Layout) -> Schema {
    layout
        .schema()
        .with_metadata([(KEY.to_owned(), layout.to_json())])
}

pub fn parquet(spooled: &Spooled, out: &mut dyn Write) -> io::Result<()> {
    let layout = Layout::new(&spooled.profile);
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_dictionary_page_size_limit(DICTIONARY_BYTES)
        .set_key_value_metadata(Some(vec![KeyValue::new(KEY.to_owned(), layout.to_json())]));
    // pyarrow keeps the metadata of the Arrow schema when it rewrites a file, and no other.
    let schema = Arc::new(schema_with_layout(&layout));
    // The library wants a writer that can cross threads, so it gets a buffer, which is emptied after each row group.
    let (mut file, factory) =
        ArrowWriter::try_new(Vec::new(), schema.clone(), Some(properties.build()))?
            .into_serialized_writer()?;
    let columns = Arc::new(file.schema_descr().clone());
    let properties = file.properties().clone();
    let encode = |group: &RowGroup<'_>| -> io::Result<Vec<Chunk>> {
        let mut writers = factory.create_column_writers(group.index)?;
        for block in group.blocks {
            let batch = spooled.shred(block, &layout)?;
            let mut writers = writers.iter_mut();
            for (field, array) in schema.fields().iter().zip(batch.columns()) {
                for (leaf, writer) in compute_leaves(field, array)?.iter().zip(&mut writers) {
                    writer.write(leaf)?;
                }
            }
        }
        let chunks = writers.into_iter().map(|writer| writer.close());
        Ok(checksums::add(
            chunks.collect::<Result<_, _>>()?,
            &columns,
            &properties,
        )?)
    };
    spooled.in_order(&row_groups(&spooled.blocks), encode, |chunks| {
        let mut group = file.next_row_group()?;
        chunks
            .into_iter()
            .try_for_each(|chunk| chunk.append_to(&mut group))?;
        group.close()?;
        out.write_all(file.inner_mut().drain(..).as_slice())
    })?;
    out.write_all(&file.into_inner()?)
}

pub fn arrow(spooled: &Spooled, out: &mut dyn Write) -> io::Result<()> {
    let failed = |cause| {
        if let arrow::error::ArrowError::IoError(_, cause) = cause {
            cause
        } else {
            io::Error::other(cause)
        }
    };
    let layout = Layout::new(&spooled.profile);
    let schema = schema_with_layout(&layout);
    let mut file = FileWriter::try_new(CrcWriter::new(out), &schema).map_err(failed)?;
    let encode = |block: &Block| spooled.shred(block, &layout);
    let mut checksums = Vec::new();
    spooled.in_order(&spooled.blocks, encode, |batch| {
        file.get_mut().reset();
        file.write(&batch).map_err(failed)?;
        checksums.push(file.get_ref().crc().sum());
        Ok(())
    })?;
    file.write_metadata(CHECKSUMS_KEY, serde_json::to_string(&checksums)?);
    file.finish().map_err(failed)
}
