//! Writing Parquet and Arrow.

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

use super::spool::{Piece, Spooled};
use crate::ipc::CHECKSUMS_KEY;
use crate::parquet::checksums::{self, Chunk};
use crate::stored::{KEY, Layout, shred};

/// A row group is closed at either size, the second being that of its BSON.
const GROUP_ROWS: usize = 120_000;
const GROUP_BYTES: usize = 48 << 20;
/// A column whose distinct values take more than this is written plain, which is then quicker to read.
const DICTIONARY_BYTES: usize = 128 << 10;

fn row_groups(pieces: &[Piece]) -> Vec<(usize, &[Piece])> {
    let (mut rows, mut bytes) = (0, 0);
    let groups = pieces.split_inclusive(|piece| {
        (rows, bytes) = (rows + piece.rows, bytes + piece.bytes);
        let is_full = rows >= GROUP_ROWS || bytes >= GROUP_BYTES;
        (rows, bytes) = if is_full { (0, 0) } else { (rows, bytes) };
        is_full
    });
    groups.enumerate().collect()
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
    let encode = |&(index, pieces): &(usize, &[Piece])| -> io::Result<Vec<Chunk>> {
        let mut writers = factory.create_column_writers(index)?;
        for piece in pieces {
            let (batch, mut writers) = (
                spooled.read(piece, |documents| shred(&layout, documents))?,
                writers.iter_mut(),
            );
            for (field, array) in schema.fields().iter().zip(batch.columns()) {
                compute_leaves(field, array)?
                    .iter()
                    .zip(&mut writers)
                    .try_for_each(|(leaf, writer)| writer.write(leaf))?;
            }
        }
        let chunks = writers.into_iter().map(|writer| writer.close());
        Ok(checksums::add(
            chunks.collect::<Result<_, _>>()?,
            &columns,
            &properties,
        )?)
    };
    spooled.in_order(&row_groups(&spooled.pieces), encode, |chunks| {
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
    let encode = |piece: &Piece| spooled.read(piece, |documents| shred(&layout, documents));
    let mut checksums = Vec::new();
    spooled.in_order(&spooled.pieces, encode, |batch| {
        file.get_mut().reset();
        file.write(&batch).map_err(failed)?;
        checksums.push(file.get_ref().crc().sum());
        Ok(())
    })?;
    file.write_metadata(CHECKSUMS_KEY, serde_json::to_string(&checksums)?);
    file.finish().map_err(failed)
}
