//! Numbers distinct keys densely, from zero.

use std::hash::BuildHasher;
use std::sync::Arc;

use aggrow_column::{Column, Dictionary, Rows, Threshold, cpu, masks};
use aggrow_value::{Collation, Value};
use arrow::array::StringViewArray;
use foldhash::fast::RandomState;
use hashbrown::hash_table::Entry;
use hashbrown::{HashMap, HashTable};

use super::identity::{self, Identity};

const UNSEEN: u32 = u32::MAX;

/// Integers from zero to below this index an array, with no hashing. It bounds that array to 16 MB for each thread.
const DIRECT_RANGE: Threshold = Threshold::new(1 << 22, 8);

/// The table for one column of keys. It has a part for each form of [`Identity`], and they share one count.
#[derive(Default)]
pub struct Interner {
    len: u32,
    direct: Vec<u32>,
    integers: HashMap<i64, u32>,
    fixed: HashMap<[u64; 2], u32>,
    texts: ByteTable,
    encoded: ByteTable,
    /// The ids of the latest dictionary's codes, as far as they have been met.
    dictionary: Option<(Arc<StringViewArray>, Vec<u32>)>,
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
    /// The id of a key, or `UNSEEN`.
    #[inline(always)]
    fn get(&self, identity: Identity<'_>) -> u32 {
        let id = match identity {
            Identity::Integer(integer) if (integer as u64) < DIRECT_RANGE.get() as u64 => {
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

    fn find(&self, column: &Column, collation: &Collation) -> Vec<u32> {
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

    #[inline(always)]
    fn id(&mut self, identity: Identity<'_>) -> u32 {
        let id = match identity {
            Identity::Integer(integer) if (integer as u64) < DIRECT_RANGE.get() as u64 => {
                let index = integer as usize;
                if index >= self.direct.len() {
                    self.direct.resize((index + 1).next_power_of_two(), UNSEEN);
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

    fn ids(&mut self, column: &Column, collation: &Collation) -> Vec<u32> {
        match column {
            Column::Constant(constant, len @ 1..) => {
                vec![
                    self.id(identity::of_value(
                        constant.get(),
                        collation,
                        &mut Vec::new()
                    ));
                    *len
                ]
            }
            Column::Dictionary(dictionary) => self.dictionary_ids(dictionary, collation),
            Column::Mixed(mixed) => mixed.merge_values(|_, part| self.ids(part, collation)),
            Column::Int(ints) => self.integer_ids(ints.values()),
            Column::Long(longs) => self.integer_ids(longs.values()),
            _ => identity::map(
                column,
                collation,
                #[inline(always)]
                |identity| self.id(identity),
            ),
        }
    }

    fn integer_ids<T: Copy + Into<i64>>(&mut self, integers: &[T]) -> Vec<u32> {
        let mut ids = self.direct_ids(integers);
        complete(&mut ids, |row| {
            self.id(Identity::Integer(integers[row].into()))
        });
        ids
    }

    fn dictionary_ids(
        &mut self,
        Dictionary { codes, values }: &Dictionary,
        collation: &Collation,
    ) -> Vec<u32> {
        let known = self
            .dictionary
            .take()
            .filter(|(known, _)| Arc::ptr_eq(known, values));
        let (_, mut by_code) =
            known.unwrap_or_else(|| (values.clone(), vec![UNSEEN; values.views().len()]));
        let (mut ids, mut scratch): (Vec<u32>, _) = (codes.pick(&by_code), Vec::new());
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
        self.dictionary = Some((values.clone(), by_code));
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

/// Two ids as one integer, which is small if they are.
#[inline]
fn pair(first: u32, second: u32) -> i64 {
    let (first, second) = (i64::from(first), i64::from(second));
    if (first < 1 << 10) & (second < 1 << 8) {
        first << 8 | second
    } else {
        (first << 32 | second) ^ i64::MIN
    }
}

/// The table for keys of one or more parts. Each part is numbered on its own, with its own fast path, and then the
/// pairs of numbers are.
pub struct KeyTable {
    parts: Vec<Interner>,
    pairs: Vec<Interner>,
}

impl KeyTable {
    pub const ABSENT: u32 = UNSEEN;

    pub fn new(parts: usize) -> KeyTable {
        let interners = |count| (0..count).map(|_| Interner::default()).collect();
        KeyTable {
            parts: interners(parts),
            pairs: interners(parts - 1),
        }
    }

    pub fn len(&self) -> usize {
        self.pairs.last().unwrap_or(&self.parts[0]).len as usize
    }

    /// The memory that it has, and will need to grow.
    pub fn bytes(&self) -> usize {
        let of_bytes = |table: &ByteTable| table.slots.allocation_size() + table.bytes.capacity();
        let of = |own: &Interner| {
            let tables = own.integers.allocation_size()
                + own.fixed.allocation_size()
                + of_bytes(&own.texts)
                + of_bytes(&own.encoded);
            4 * own.direct.capacity() + 2 * tables
        };
        self.parts.iter().chain(&self.pairs).map(of).sum()
    }

    /// The id of each row's key, or [`KeyTable::ABSENT`].
    pub fn find(&self, columns: &[Column], collation: &Collation) -> Vec<u32> {
        let mut ids = self.parts[0].find(&columns[0], collation);
        for ((part, pairs), column) in self.parts[1..].iter().zip(&self.pairs).zip(&columns[1..]) {
            for (id, next) in ids.iter_mut().zip(part.find(column, collation)) {
                *id = pairs.get(Identity::Integer(pair(*id, next)));
            }
        }
        ids
    }

    /// The id of each row's key, and for each new id, in order, the first row that has it.
    pub fn intern(&mut self, columns: &[Column], collation: &Collation) -> (Vec<u32>, Vec<u32>) {
        let known = self.len();
        let mut ids = self.parts[0].ids(&columns[0], collation);
        for ((part, pairs), column) in self.parts[1..]
            .iter_mut()
            .zip(&mut self.pairs)
            .zip(&columns[1..])
        {
            let both = ids
                .iter()
                .zip(part.ids(column, collation))
                .map(|(&id, next)| pair(id, next));
            ids = pairs.integer_ids(&both.collect::<Vec<_>>());
        }
        // The last slot takes the rows of known keys, which spares the loop a branch.
        let mut first_rows = vec![0; self.len() - known + 1];
        let spare = first_rows.len() - 1;
        if spare > 0 {
            for (row, &id) in ids.iter().enumerate().rev() {
                first_rows[(id as usize).wrapping_sub(known).min(spare)] = row as u32;
            }
        }
        first_rows.pop();
        (ids, first_rows)
    }
}
