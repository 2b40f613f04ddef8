//! What a server remembers of its files from one query to the next: counts, indexes and the contents of archives.
//!
//! A *fact* is known by its type and its files. It is made on first use, holds for one version of those files, and
//! counts against the memory limit. When there is no room, those that have been unused for longest are dropped.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use aggrow_column::{MemoryConsumer, Reservation};
use aggrow_value::Result;

use crate::input::Input;

/// All facts together take at most one part in this many of the memory.
const MEMORY_FRACTION: usize = 4;
/// What a fact takes for each of its files, besides its own bytes.
const FILE_BYTES: usize = 512;

/// A file may change again within one tick of the clock that dates it, and keep its time. So nothing is remembered of
/// one that has changed more lately than this. Some file systems count in whole seconds, or in two.
const FINE_TICK: Duration = Duration::from_millis(50);
const COARSE_TICK: Duration = Duration::from_secs(2);

pub trait Fact: Any + Send + Sync {
    /// The memory that it holds.
    fn bytes(&self) -> usize {
        0
    }
}

pub struct Cache {
    memory: MemoryConsumer,
    entries: Mutex<HashMap<Key, Entry>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    kind: TypeId,
    files: Vec<FileKey>,
}

/// An archive's collections each have their own facts.
#[derive(Clone, PartialEq, Eq, Hash)]
struct FileKey {
    path: PathBuf,
    database: Option<String>,
    collection: Option<String>,
}

struct Entry {
    versions: Vec<Version>,
    /// `None` while it is being made.
    fact: Option<Arc<dyn Any + Send + Sync>>,
    last_used: Instant,
    reservation: Reservation,
}

/// What tells one content of a file from another.
#[derive(Clone, PartialEq)]
pub(crate) enum Version {
    Local {
        len: u64,
        changed: SystemTime,
        inode: u64,
    },
    Remote {
        tag: String,
    },
}

impl Version {
    pub fn of(input: &Input) -> Option<Version> {
        let input = input.stored();
        if input.is_remote() {
            let tag = input.stamp.as_ref()?.tag.clone()?;
            return Some(Version::Remote { tag });
        }
        let file = input.path.metadata().ok().filter(|file| file.is_file())?;
        // Unlike the time of modification, no program can set this one back.
        #[cfg(unix)]
        let (changed, inode) = {
            use std::os::unix::fs::MetadataExt;
            let since = Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec() as u32);
            (SystemTime::UNIX_EPOCH + since, file.ino())
        };
        #[cfg(not(unix))]
        let (changed, inode) = (file.modified().ok()?, 0);
        let tick = match changed
            .duration_since(SystemTime::UNIX_EPOCH)
            .ok()?
            .subsec_nanos()
        {
            0 => COARSE_TICK,
            _ => FINE_TICK,
        };
        let age = changed.elapsed().unwrap_or_else(|ahead| ahead.duration());
        (age > tick).then_some(Version::Local {
            len: file.len(),
            changed,
            inode,
        })
    }
}

/// Takes back the entry of a fact that was not made after all.
struct Unfinished<'a> {
    cache: &'a Cache,
    key: &'a Key,
}

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        let mut entries = self.cache.entries();
        if entries
            .get(self.key)
            .is_some_and(|entry| entry.fact.is_none())
        {
            entries.remove(self.key);
        }
    }
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cache").finish_non_exhaustive()
    }
}

impl Cache {
    pub fn new(memory: MemoryConsumer) -> Cache {
        Cache {
            memory,
            entries: Mutex::default(),
        }
    }

    fn entries(&self) -> MutexGuard<'_, HashMap<Key, Entry>> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The most that one fact, or all, may take.
    pub fn room(&self) -> usize {
        self.memory.limit() / MEMORY_FRACTION
    }

    /// What they take now.
    pub fn bytes(&self) -> usize {
        self.entries()
            .values()
            .map(|entry| entry.reservation.bytes())
            .sum()
    }

    /// The fact about those files as they are now. `None`, and `make` is not called, if it could not be remembered or
    /// another thread is making it.
    pub(crate) fn get_or_make<F: Fact>(
        &self,
        inputs: &[Input],
        make: impl FnOnce() -> Result<F>,
    ) -> Result<Option<Arc<F>>> {
        let Some(versions) = inputs.iter().map(Version::of).collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        let file_key = |input: &Input| FileKey {
            path: input.path.clone(),
            database: input.database.clone(),
            collection: input.collection.clone(),
        };
        let key = Key {
            kind: TypeId::of::<F>(),
            files: inputs.iter().map(file_key).collect(),
        };
        let mut entries = self.entries();
        match entries.get_mut(&key) {
            Some(entry) if entry.fact.is_none() => return Ok(None),
            Some(entry) if entry.versions == versions => {
                entry.last_used = Instant::now();
                return Ok(entry.fact.clone().and_then(|fact| fact.downcast().ok()));
            }
            // The other facts about those files are as stale.
            Some(_) => entries.retain(|other, entry| {
                other.files != key.files || entry.versions == versions || entry.fact.is_none()
            }),
            None => {}
        }
        let entry = Entry {
            versions,
            fact: None,
            last_used: Instant::now(),
            reservation: self.memory.reserve(),
        };
        entries.insert(key.clone(), entry);
        drop(entries);

        let _unfinished = Unfinished {
            cache: self,
            key: &key,
        };
        let fact = Arc::new(make()?);
        let bytes = fact.bytes() + FILE_BYTES * (1 + inputs.len());
        if bytes <= self.room() {
            let mut entries = self.entries();
            evict(&mut entries, self.room() - bytes);
            let entry = entries
                .get_mut(&key)
                .expect("only its maker removes an unfinished entry");
            entry.fact = Some(fact.clone());
            entry.reservation.set(bytes);
        }
        Ok(Some(fact))
    }
}

/// Drops facts until they take no more than that.
fn evict(entries: &mut HashMap<Key, Entry>, most_bytes: usize) {
    let mut bytes: usize = entries
        .values()
        .map(|entry| entry.reservation.bytes())
        .sum();
    while bytes > most_bytes {
        let finished = entries.iter().filter(|(_, entry)| entry.fact.is_some());
        let (oldest, entry) = finished
            .min_by_key(|(_, entry)| entry.last_used)
            .expect("some fact has those bytes");
        bytes -= entry.reservation.bytes();
        entries.remove(&oldest.clone());
    }
}
