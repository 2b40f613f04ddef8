//! What the scans of one query have in common: the options that they read by, and the progress, warnings and skipped
//! rows that they report from many threads.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use aggrow_column::MemoryPool;
use aggrow_value::Error;
use serde::{Deserialize, Serialize};

use crate::csv::ColumnType;
use crate::{Cache, ReadOptions};

/// What a pipeline does with the fields of some name that would go wrong, unseen, if their type were another.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct FieldUse {
    /// It sums them, or compares them with a number or a date.
    pub as_quantity: bool,
    /// It compares them with a date.
    pub as_date: bool,
    /// It sorts by them, or takes their least or greatest.
    pub for_order: bool,
    /// It compares them with text.
    pub as_text: bool,
    /// It compares them with an ObjectId.
    pub as_object_id: bool,
    /// A bit for each `$lookup` that has them as its `localField`, and as its `foreignField`.
    pub local_in: u64,
    pub foreign_in: u64,
}

/// A CSV column that some `$lookup` joins by.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct JoinKey {
    pub file: String,
    pub column: String,
    pub used: FieldUse,
    pub is_text: bool,
}

/// What a file's format cannot carry, from least to most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Loss {
    #[default]
    None,
    /// Relaxed JSON: a small long is an int.
    Longs,
    /// A shell's printout: a whole double is an integer too.
    WholeNumbers,
    /// CSV: types, null against missing, and the order of fields.
    Types,
}

#[derive(Debug, Default)]
pub struct Reading {
    pub options: ReadOptions,
    pub cache: Option<Arc<Cache>>,
    /// Those of the options, parsed.
    pub(crate) column_types: Vec<(String, ColumnType)>,
    /// The bytes of the files that scans will read, and those that they have.
    pub total_bytes: AtomicU64,
    pub read_bytes: AtomicU64,
    /// Whether a server must give its documents in the order of storage, and not in that of an index.
    pub(crate) needs_storage_order: AtomicBool,
    temp_dir: OnceLock<PathBuf>,
    memory_limit: OnceLock<usize>,
    /// By the last names of the fields.
    field_uses: OnceLock<HashMap<String, FieldUse>>,
    join_keys: Mutex<Vec<JoinKey>>,
    /// For a sheet's name and whether a workbook has it, the first such workbook.
    #[cfg(feature = "xlsx")]
    sheets: Mutex<HashMap<(String, bool), String>>,
    notes: Mutex<Notes>,
    loss: Mutex<Loss>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Notes {
    warnings: Vec<String>,
    /// The same, since each of very many files may have one.
    #[serde(skip)]
    known: HashSet<String>,
    skipped: u64,
    /// The fault of one skipped row.
    example: Option<String>,
}

impl Reading {
    pub fn new(options: ReadOptions) -> Reading {
        let column_types = options.parsed_column_types();
        Reading {
            column_types: column_types.expect("the catalog has checked its options"),
            options,
            ..Reading::default()
        }
    }

    /// One that reads in the same way, and leaves no mark on this one's progress or its warnings.
    pub fn unnoted(&self) -> Reading {
        Reading::new(self.options.clone()).with_cache(self.cache.clone())
    }

    pub fn with_cache(self, cache: Option<Arc<Cache>>) -> Reading {
        Reading { cache, ..self }
    }

    pub fn set_temp_dir(&self, folder: &Path) {
        self.temp_dir.get_or_init(|| folder.to_owned());
    }

    pub fn keep_storage_order(&self) {
        self.needs_storage_order.store(true, Relaxed);
    }

    pub fn set_memory_limit(&self, bytes: usize) {
        self.memory_limit.get_or_init(|| bytes);
    }

    /// For judging what must be held whole where there is no scan to ask, as while files are listed.
    pub(crate) fn memory(&self) -> MemoryPool {
        MemoryPool::new(self.memory_limit.get().copied(), None)
    }

    pub fn set_field_uses(&self, uses: HashMap<String, FieldUse>) {
        self.field_uses.get_or_init(|| uses);
    }

    pub(crate) fn field_use(&self, last_name: &str) -> FieldUse {
        let used = self.field_uses.get().and_then(|uses| uses.get(last_name));
        used.copied().unwrap_or_default()
    }

    /// Notes a column, and gives one of another file that it is joined with, if only one of the two is text.
    pub(crate) fn mismatch(&self, key: JoinKey) -> Option<JoinKey> {
        if key.used.local_in | key.used.foreign_in == 0 {
            return None;
        }
        let mut known = self
            .join_keys
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let is_mismatch = |other: &&JoinKey| {
            let joins = key.used.local_in & other.used.foreign_in
                | key.used.foreign_in & other.used.local_in;
            joins != 0 && other.file != key.file && other.is_text != key.is_text
        };
        let other = known.iter().find(is_mismatch).cloned();
        if !known.contains(&key) {
            known.push(key);
        }
        other
    }

    /// Notes whether a workbook has the sheet that is asked for, and gives another of which the opposite holds.
    #[cfg(feature = "xlsx")]
    pub(crate) fn sheet_dissenter(
        &self,
        sheet: &str,
        is_there: bool,
        workbook: &str,
    ) -> Option<String> {
        let mut known = self.sheets.lock().unwrap_or_else(PoisonError::into_inner);
        known
            .entry((sheet.to_owned(), is_there))
            .or_insert_with(|| workbook.to_owned());
        known.get(&(sheet.to_owned(), !is_there)).cloned()
    }

    pub(crate) fn temp_dir(&self) -> &Path {
        self.temp_dir.get_or_init(std::env::temp_dir)
    }

    pub(crate) fn temporary_file(&self) -> io::Result<File> {
        tempfile::tempfile_in(self.temp_dir()).map_err(|cause| self.in_temporary_file(cause))
    }

    /// One that stays in memory while it is small.
    #[cfg(feature = "xlsx")]
    pub(crate) fn spooled_file(&self) -> tempfile::SpooledTempFile {
        const SMALL_BYTES: usize = 256 << 10;
        tempfile::spooled_tempfile_in(SMALL_BYTES, self.temp_dir())
    }

    pub(crate) fn in_temporary_file(&self, cause: io::Error) -> io::Error {
        io::Error::other(format!(
            "a temporary file in {}: {cause}",
            self.temp_dir().display()
        ))
    }

    pub fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Adds what another process has noted.
    pub fn absorb(
        &self,
        Notes {
            warnings,
            skipped,
            example,
            ..
        }: Notes,
    ) {
        for warning in warnings {
            self.warn(warning);
        }
        let own = &mut *self.notes();
        own.skipped += skipped;
        own.example = own.example.take().or(example);
    }

    /// Notes a warning, unless it has been noted.
    pub fn warn(&self, warning: String) {
        let mut notes = self.notes();
        if notes.known.insert(warning.clone()) {
            notes.warnings.push(warning);
        }
    }

    pub(crate) fn lose(&self, loss: Loss) {
        let mut most = self.loss.lock().unwrap_or_else(PoisonError::into_inner);
        *most = loss.max(*most);
    }

    /// The most that any of the files that were read has lost.
    pub fn loss(&self) -> Loss {
        *self.loss.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn skip(&self, fault: impl FnOnce() -> Error) {
        let mut notes = self.notes();
        notes.skipped += 1;
        notes.example.get_or_insert_with(|| fault().to_string());
    }

    pub fn warnings(&self) -> Vec<String> {
        let Notes {
            warnings,
            skipped,
            example,
            ..
        } = &*self.notes();
        let skipped = example.as_ref().map(|fault| match skipped {
            1 => format!("skipped 1 bad row: {fault}"),
            _ => format!("skipped {skipped} bad rows, such as {fault}"),
        });
        warnings.iter().cloned().chain(skipped).collect()
    }
}
