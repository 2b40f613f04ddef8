//! Documents that wait in a temporary file until their schema is known.

use std::fs::File;
use std::io::{self, Read, Write};
use std::sync::Arc;

use aggrow_column::Threshold;
use rayon::ThreadPool;
use rayon::prelude::*;

use super::Encoded;
use crate::Reading;
use crate::input::file::Blob;
use crate::profile::Profile;

/// A piece is closed at either size. It becomes one record batch.
const PIECE_BYTES: usize = 2 << 20;
const PIECE_ROWS: usize = 8192;
/// Documents stay in memory until they take this much.
const HELD_BYTES: Threshold = Threshold::new(8 << 20, 4 << 10);
/// The most tasks under way at once, which bounds the memory on a machine with many cores.
const MAX_TASKS: usize = 8;

#[derive(Clone, Copy, Default)]
pub struct Piece {
    offset: u64,
    pub bytes: usize,
    pub rows: usize,
}

pub struct Spool {
    /// What has not been written to the file.
    held: Vec<u8>,
    file: Option<File>,
    pieces: Vec<Piece>,
    profile: Profile,
    /// The profile of a result that these documents are a part of, so that all parts get the same columns.
    whole: Option<Profile>,
    reading: Arc<Reading>,
}

impl Spool {
    pub fn new(reading: &Arc<Reading>, whole: Option<Profile>) -> Spool {
        let (held, file, profile) = Default::default();
        Spool {
            held,
            file,
            pieces: vec![Piece::default()],
            profile,
            whole,
            reading: reading.clone(),
        }
    }

    pub fn push(
        &mut self,
        Encoded {
            bytes,
            rows,
            profile,
        }: Encoded,
    ) -> io::Result<()> {
        let last = self.pieces.last_mut().expect("one is always open");
        (last.bytes, last.rows) = (last.bytes + bytes.len(), last.rows + rows);
        if last.bytes >= PIECE_BYTES || last.rows >= PIECE_ROWS {
            let offset = last.offset + last.bytes as u64;
            self.pieces.push(Piece {
                offset,
                ..Piece::default()
            });
        }
        self.profile.merge(profile);
        if self.held.len() + bytes.len() < HELD_BYTES.get() && self.file.is_none() {
            self.held.extend(bytes);
            return Ok(());
        }
        let file = self
            .file
            .take()
            .map_or_else(|| self.reading.temporary_file(), Ok)?;
        let file = self.file.insert(file);
        let written = [std::mem::take(&mut self.held), bytes]
            .iter()
            .try_for_each(|bytes| file.write_all(bytes));
        written.map_err(|cause| self.reading.in_temporary_file(cause))
    }

    pub fn finish(mut self, pool: &Arc<ThreadPool>) -> Spooled {
        self.pieces.retain(|piece| piece.rows > 0);
        let len = self.pieces.iter().map(|piece| piece.bytes as u64).sum();
        let blob = self.file.map_or_else(
            || Blob::of(self.held.into()),
            |file| Blob::new(file, len, Arc::default()),
        );
        let profile = self.whole.unwrap_or(self.profile);
        Spooled {
            blob,
            pieces: self.pieces,
            profile,
            pool: pool.clone(),
            reading: self.reading,
        }
    }
}

pub struct Spooled {
    blob: Blob,
    pub pieces: Vec<Piece>,
    pub profile: Profile,
    pool: Arc<ThreadPool>,
    pub reading: Arc<Reading>,
}

impl Spooled {
    /// Shows a piece's documents.
    pub fn read<T>(
        &self,
        piece: &Piece,
        visit: impl FnOnce(&mut dyn Iterator<Item = &[u8]>) -> T,
    ) -> io::Result<T> {
        let mut bytes = vec![0; piece.bytes];
        self.blob
            .reader(piece.offset)
            .read_exact(&mut bytes)
            .map_err(|cause| self.reading.in_temporary_file(cause))?;
        let mut rest = &bytes[..];
        Ok(visit(&mut std::iter::from_fn(|| {
            rest.split_off(..u32::from_le_bytes(*rest.first_chunk()?) as usize)
        })))
    }

    /// How many tasks are done at a time.
    pub fn wave(&self) -> usize {
        (2 * self.pool.current_num_threads()).min(MAX_TASKS)
    }

    /// Does the tasks in parallel, a few at a time, and hands their results to `take` in order.
    pub fn in_order<T: Sync, R: Send>(
        &self,
        tasks: &[T],
        work: impl Fn(&T) -> io::Result<R> + Sync,
        mut take: impl FnMut(R) -> io::Result<()>,
    ) -> io::Result<()> {
        for wave in tasks.chunks(self.wave()) {
            let results: Vec<_> = self
                .pool
                .install(|| wave.par_iter().with_max_len(1).map(&work).collect());
            results.into_iter().try_for_each(|result| take(result?))?;
        }
        Ok(())
    }
}
