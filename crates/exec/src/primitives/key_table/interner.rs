//! Numbers the distinct values of one column densely, from zero.
//!
//! Small integers index an array, and a dictionary's strings are looked up once for each code. Only the rest is hashed.

use std::hash::BuildHasher;
use std::sync::Arc;

use aggrow_column::{Column, Dictionary, Rows, Threshold, cpu, masks};
use aggrow_value::{Collation, Value};
use arrow::array::StringViewArray;
use foldhash::fast::RandomState;
use hashbrown::hash_table::Entry;
use hashbrown::{HashMap, HashTable};

use super::identity::{self, Identity};

pub const UNSEEN: u32 = u32::MAX;

/// Integers from zero to below this may index an array, with no hashing. It bounds that array to 16 MB.
const DIRECT_RANGE: Threshold = Threshold::new(1 << 22, 8);

/// With up to this many slots for each key, that array is about as small as a hash table.
const SLOTS_PER_KEY: usize = 16;

/// The table for one column of keys. It has a part for each form of [`Identity`], and they have one count.
#[derive(Default)]
pub struct Interner {
    len: u32,
    /// The ids of all integers below its length. The others are in `integers`.
    direct: Vec<u32>,
    /// How long that may be even if the keys are sparse.
    sparse_slots: usize,
    integers: HashMap<i64, u32>,
    fixed: HashMap<[u64; 2], u32>,
    texts: ByteTable,
    encoded: ByteTable,
    latest_dictionary: Option<DictionaryIds>,
}

/// The ids of a dictionary's codes, as far as they have been met. The batches of one row group have one dictionary.
struct DictionaryIds {
    values: Arc<StringViewArray>,
    by_code: Vec<u32>,
}

#[derive(Default)]
struct ByteTable {
    hasher: RandomState,
    slots: HashTable<ByteSlot>,
    bytes: Vec<u8>,
}

struct ByteSlot {
    hash: u64,
    start: usize,
    len: u32,
    id: u32,
}

impl ByteTable {
    fn allocated_bytes(&self) -> usize {
        self.slots.allocation_size() + self.bytes.capacity()
    }

    #[inline]
    fn get(&self, key: &[u8]) -> Option<&u32> {
        let hash = self.hasher.hash_one(key);
        let is_key = |slot: &ByteSlot| {
            slot.hash == hash && self.bytes[slot.start..][..slot.len as usize] == *key
        };
        self.slots.find(hash, is_key).map(|slot| &slot.id)
    }

    /// The key's id, which is `next` if it is new.
    #[inline]
    fn id(&mut self, key: &[u8], next: u32) -> u32 {
        let hash = self.hasher.hash_one(key);
        let is_key = |slot: &ByteSlot| {
            slot.hash == hash && self.bytes[slot.start..][..slot.len as usize] == *key
        };
        match self.slots.entry(hash, is_key, |slot| slot.hash) {
            Entry::Occupied(slot) => slot.get().id,
            Entry::Vacant(slot) => {
                slot.insert(ByteSlot {
                    hash,
                    start: self.bytes.len(),
                    len: key.len() as u32,
                    id: next,
                });
                self.bytes.extend_from_slice(key);
                next
            }
        }
    }
}

impl Interner {
    /// Sparse integers may take `sparse_bytes` before they are hashed instead.
    pub fn new(sparse_bytes: usize) -> Interner {
        Interner {
            sparse_slots: sparse_bytes / size_of::<u32>(),
            ..Interner::default()
        }
    }

    pub fn len(&self) -> usize {
        self.len as usize
    }

    /// The memory that it has, and will need to grow.
    pub fn bytes(&self) -> usize {
        let hashed = self.integers.allocation_size()
            + self.fixed.allocation_size()
            + self.texts.allocated_bytes()
            + self.encoded.allocated_bytes();
        size_of::<u32>() * self.direct.capacity() + 2 * hashed
    }

    /// The id of a key, or `UNSEEN`.
    #[inline(always)]
    pub fn get(&self, identity: Identity<'_>) -> u32 {
        let id = match identity {
            Identity::Integer(integer) if (integer as u64) < self.direct.len() as u64 => {
                self.direct.get(integer as usize)
            }
            Identity::Integer(integer) => self.integers.get(&integer),
            Identity::Fixed(bits) => self.fixed.get(&[bits as u64, (bits >> 64) as u64]),
            Identity::Text(bytes) => self.texts.get(bytes),
            Identity::Encoded(bytes) => self.encoded.get(bytes),
        };
        id.copied().unwrap_or(UNSEEN)
    }

    fn direct_ids<T: Copy + Into<i64>>(&self, integers: &[T]) -> Vec<u32> {
        let direct = &self.direct[..];
        let id = move |integer: T| {
            usize::try_from(integer.into())
                .ok()
                .and_then(|index| direct.get(index))
        };
        cpu::map(integers, move |integer| *id(integer).unwrap_or(&UNSEEN))
    }

    fn find_integers<T: Copy + Into<i64>>(&self, integers: &[T]) -> Vec<u32> {
        let mut ids = self.direct_ids(integers);
        if !self.integers.is_empty() {
            complete(&mut ids, |row| {
                self.get(Identity::Integer(integers[row].into()))
            });
        }
        ids
    }

    /// The id of each row, or `UNSEEN`.
    pub fn find(&self, column: &Column, collation: &Collation) -> Vec<u32> {
        match column {
            Column::Dictionary(Dictionary { codes, values })
                if values.views().len() < codes.len() =>
            {
                codes.pick(&self.find(&Column::String((**values).clone()), collation))
            }
            Column::Dictionary(dictionary) => {
                self.find(&Column::String(dictionary.strings()), collation)
            }
            Column::Mixed(mixed) => mixed.merge_values(|_, part| self.find(part, collation)),
            Column::Int(ints) => self.find_integers(ints.values()),
            Column::Long(longs) => self.find_integers(longs.values()),
            _ => identity::map(column, collation, |identity| self.get(identity)),
        }
    }

    /// How long the array may be now. It is a power of two, and never falls.
    #[inline(always)]
    fn direct_range(&self) -> usize {
        let slots = self.sparse_slots.max(SLOTS_PER_KEY * self.len());
        1 << slots.clamp(1, DIRECT_RANGE.get()).ilog2()
    }

    /// Moves the hashed integers that the longer array covers into it.
    #[cold]
    fn grow_direct(&mut self, slots: usize) {
        self.direct.resize(slots, UNSEEN);
        let covered = self
            .integers
            .extract_if(|&integer, _| (integer as u64) < slots as u64);
        for (integer, id) in covered {
            self.direct[integer as usize] = id;
        }
        if self.integers.is_empty() {
            self.integers.shrink_to_fit();
        }
    }

    #[inline(always)]
    fn id(&mut self, identity: Identity<'_>) -> u32 {
        let id = match identity {
            Identity::Integer(integer) if (integer as u64) < self.direct_range() as u64 => {
                let index = integer as usize;
                if index >= self.direct.len() {
                    self.grow_direct((index + 1).next_power_of_two());
                }
                self.direct[index] = self.direct[index].min(self.len);
                self.direct[index]
            }
            Identity::Integer(integer) => *self.integers.entry(integer).or_insert(self.len),
            Identity::Fixed(bits) => *self
                .fixed
                .entry([bits as u64, (bits >> 64) as u64])
                .or_insert(self.len),
            Identity::Text(bytes) => self.texts.id(bytes, self.len),
            Identity::Encoded(bytes) => self.encoded.id(bytes, self.len),
        };
        self.len += u32::from(id == self.len);
        id
    }

    /// The id of each row. New values get the next ids.
    pub fn intern(&mut self, column: &Column, collation: &Collation) -> Vec<u32> {
        match column {
            Column::Constant(constant, len @ 1..) => {
                let mut scratch = Vec::new();
                let identity = identity::of_value(constant.get(), collation, &mut scratch);
                vec![self.id(identity); *len]
            }
            Column::Dictionary(dictionary) => self.intern_dictionary(dictionary, collation),
            Column::Mixed(mixed) => mixed.merge_values(|_, part| self.intern(part, collation)),
            Column::Int(ints) => self.intern_integers(ints.values()),
            Column::Long(longs) => self.intern_integers(longs.values()),
            _ => identity::map(
                column,
                collation,
                #[inline(always)]
                |identity| self.id(identity),
            ),
        }
    }

    pub fn intern_integers<T: Copy + Into<i64>>(&mut self, integers: &[T]) -> Vec<u32> {
        let mut ids = self.direct_ids(integers);
        complete(&mut ids, |row| {
            self.id(Identity::Integer(integers[row].into()))
        });
        ids
    }

    fn intern_dictionary(
        &mut self,
        Dictionary { codes, values }: &Dictionary,
        collation: &Collation,
    ) -> Vec<u32> {
        let mut by_code = match self.latest_dictionary.take() {
            Some(latest) if Arc::ptr_eq(&latest.values, values) => latest.by_code,
            _ => vec![UNSEEN; values.views().len()],
        };
        let mut ids: Vec<u32> = codes.pick(&by_code);
        let mut scratch = Vec::new();
        complete(&mut ids, |row| {
            let code = codes[row] as usize;
            if by_code[code] == UNSEEN {
                by_code[code] = self.id(identity::of_value(
                    Value::String(values.value(code)),
                    collation,
                    &mut scratch,
                ));
            }
            by_code[code]
        });
        self.latest_dictionary = Some(DictionaryIds {
            values: values.clone(),
            by_code,
        });
        ids
    }
}

/// Fills in the ids that a first pass did not find. That pass only reads, so its cache misses overlap.
#[inline]
fn complete(ids: &mut [u32], mut id: impl FnMut(usize) -> u32) {
    for &row in Rows::of(&masks::of(ids, |id| id == UNSEEN)).iter() {
        ids[row as usize] = id(row as usize);
    }
}

#[cfg(test)]
#[test]
fn integers_keep_their_ids_when_they_become_dense() {
    let mut interner = Interner::new(0);
    let keys: Vec<i64> = [3_000_000, 7, -1].into_iter().chain(0..7).collect();
    let ids = Vec::from_iter(0..keys.len() as u32);
    assert_eq!(interner.intern_integers(&keys), ids);
    assert_eq!(interner.intern_integers(&keys), ids);
    assert_eq!(interner.find_integers(&keys), ids);
    assert!(interner.bytes() < 1000);
}
