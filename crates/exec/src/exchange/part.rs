//! What one task hands to another: Arrow arrays of bytes, in which each row is a piece of frozen columns.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use aggrow_column::{Batch, Column, EncodedBatch, Morsel, Morsels, ScanRequest, Source, Threshold};
use aggrow_value::{Code, Error, PathSet, Result, Span, Value, error};
use arrow::array::{Array, LargeBinaryArray};
use arrow::buffer::{Buffer, OffsetBuffer};

use super::Sent;
use crate::Resources;

/// Pieces are joined into arrays of this size. A larger one is an array of its own, and is not copied.
const ARRAY_BYTES: Threshold = Threshold::new(8 << 20, 4 << 10);

/// The last byte of a piece.
const COLUMNS: u8 = 0;
const FAILURE: u8 = 1;

#[derive(Clone, Debug, Default)]
pub struct Part(pub Vec<LargeBinaryArray>);

fn tagged(tag: u8, columns: &[Column]) -> EncodedBatch {
    let mut piece = EncodedBatch::new(columns);
    piece.bytes.push(tag);
    piece
}

pub fn frozen(columns: &[Column]) -> EncodedBatch {
    tagged(COLUMNS, columns)
}

/// A piece that gives the error to whoever reads that far.
pub fn failure(error: &Error) -> EncodedBatch {
    let place = error
        .span()
        .into_iter()
        .flat_map(|span| [span.start, span.len])
        .map(|at| Value::Long(at as i64));
    tagged(
        FAILURE,
        &[[Value::Int(error.code().0), Value::String(error.message())]
            .into_iter()
            .chain(place)
            .collect()],
    )
}

pub fn thawed(piece: &[u8]) -> Result<Vec<Column>> {
    let damaged = || error!(Code::INTERNAL, "what a task has sent is damaged");
    let (&tag, bytes) = piece.split_last().ok_or_else(damaged)?;
    let columns = EncodedBatch::decode(bytes).ok_or_else(damaged)?;
    let ([fault], FAILURE) = (&columns[..], tag) else {
        return Ok(columns);
    };
    let number = |row| fault.constant(row).get().as_exact_i64().unwrap_or_default();
    let span = (fault.len() > 2).then(|| Span {
        start: number(2) as usize,
        len: number(3) as usize,
    });
    Err(Error::new(
        Code(number(0) as i32),
        fault.constant(1).get().as_str().unwrap_or_default(),
    )
    .at(span))
}

impl Part {
    pub fn bytes(&self) -> u64 {
        self.0
            .iter()
            .map(|pieces| pieces.values().len() as u64)
            .sum()
    }

    pub(crate) fn pieces(
        self,
    ) -> impl Iterator<Item = impl FnOnce() -> Result<Vec<Column>> + Send> + Send {
        self.0.into_iter().flat_map(|pieces| {
            (0..pieces.len()).map(move |row| {
                let pieces = pieces.clone();
                move || thawed(pieces.value(row))
            })
        })
    }

    /// Its pieces, each of which is a packed batch.
    pub(crate) fn morsels(self) -> Morsels {
        let pieces = self.pieces().enumerate();
        Box::new(
            pieces.map(|(number, thaw)| Morsel::lazy(number, || Ok(Batch::unpack(&thaw()?[0])))),
        )
    }
}

impl Source for Part {
    fn scan(&self, _: Arc<ScanRequest>) -> Morsels {
        self.clone().morsels()
    }

    fn can_fetch(&self) -> bool {
        false
    }

    fn fetch(&self, _: &[u64], _: &PathSet) -> Result<Column> {
        unreachable!("only a source that can fetch is asked to")
    }
}

#[derive(Default)]
struct Writer {
    part: Part,
    bytes: Vec<u8>,
    lengths: Vec<usize>,
    thawed_bytes: u64,
}

impl Writer {
    fn close(&mut self) {
        if !self.lengths.is_empty() {
            let (offsets, bytes) = (
                OffsetBuffer::from_lengths(self.lengths.drain(..)),
                std::mem::take(&mut self.bytes),
            );
            self.part.0.push(LargeBinaryArray::new(
                offsets,
                Buffer::from_vec(bytes),
                None,
            ));
        }
    }

    fn push(
        &mut self,
        EncodedBatch {
            bytes: mut piece,
            decoded_bytes: thawed_bytes,
        }: EncodedBatch,
    ) {
        self.thawed_bytes += thawed_bytes as u64;
        let is_large = piece.len() > ARRAY_BYTES.get() / 8;
        if is_large || self.bytes.len() + piece.len() > ARRAY_BYTES.get() {
            self.close();
            self.bytes
                .reserve(if is_large { 0 } else { ARRAY_BYTES.get() });
        }
        self.lengths.push(piece.len());
        if is_large {
            // Its spare room may be memory that was in use before, but a huge one is not worth a copy for that.
            piece.shrink_to(if piece.len() > ARRAY_BYTES.get() {
                usize::MAX
            } else {
                0
            });
            self.bytes = piece;
            self.close();
        } else {
            self.bytes.extend(piece);
        }
    }
}

/// The parts that a task is making.
pub struct Outbox {
    writers: Vec<Mutex<Writer>>,
    bytes: AtomicUsize,
    thawed_bytes: AtomicUsize,
    resources: Arc<Resources>,
}

impl Outbox {
    pub fn new(parts: usize, resources: &Arc<Resources>) -> Outbox {
        let writers = std::iter::repeat_with(Mutex::default).take(parts).collect();
        Outbox {
            writers,
            bytes: AtomicUsize::new(0),
            thawed_bytes: AtomicUsize::new(0),
            resources: resources.clone(),
        }
    }

    pub fn parts(&self) -> usize {
        self.writers.len()
    }

    pub fn thawed_bytes(&self) -> usize {
        self.thawed_bytes.load(Relaxed)
    }

    pub fn push(&self, part: usize, piece: EncodedBatch) -> Result<()> {
        let bytes = self.bytes.fetch_add(piece.bytes.len(), Relaxed) + piece.bytes.len();
        self.thawed_bytes.fetch_add(piece.decoded_bytes, Relaxed);
        self.writers[part]
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push(piece);
        self.resources.require(bytes, "a task", "what it sends")
    }

    pub fn finish(self, sample: Option<Vec<u8>>) -> Sent {
        let finish = |writer: Mutex<Writer>| {
            let mut writer = writer.into_inner().unwrap_or_else(PoisonError::into_inner);
            writer.close();
            (writer.part, writer.thawed_bytes)
        };
        let (parts, sizes) = self.writers.into_iter().map(finish).unzip();
        Sent {
            parts,
            sizes,
            sample,
        }
    }
}
