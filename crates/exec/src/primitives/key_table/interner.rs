//! Numbers the distinct values of one column densely, from zero.
//!
//! Small integers index an array, and a dictionary's strings are looked up once for each code. Only the rest is hashed,
//! a block of rows at a time: their slots are all asked for before the first is read.

use std::sync::{Arc, OnceLock};

use aggrow_column::{Column, Dictionary, Rows, Threshold, cpu, masks};
use aggrow_value::Collation;
use arrow::array::StringViewArray;
use foldhash::quality::RandomState;

use super::identity::{self, Identity, Visitor};
use super::slots::{ByteSlots, Slots, UNSEEN};

/// Integers from zero to below this may index an array, with no hashing. It bounds that array to 16 MB.
const DIRECT_RANGE: Threshold = Threshold::new(1 << 22, 8);

/// With up to this many slots for each key, that array is about as small as a hash table.
const SLOTS_PER_KEY: usize = 16;

/// The rows whose cache misses overlap.
const BLOCK: usize = 64;

/// Tables of up to this size stay in a core's own cache, and gain nothing by prefetching.
const CACHED_BYTES: Threshold = Threshold::new(128 << 10, 256);

/// With this many rows for each run of equal keys, only the first of a run is looked up.
const ROWS_PER_RUN: Threshold = Threshold::new(8, 2);

/// The table for one column of keys. It has a part for each form of [`Identity`], and they have one count.
#[derive(Default)]
pub struct Interner {
    len: u32,
    /// The ids of all integers below its length. The others are in `integers`.
    direct: Vec<u32>,
    /// A bit for each slot of that which has an id. It is made when it is first needed after a change.
    direct_bits: OnceLock<Vec<u8>>,
    /// How long `direct` may be even if the keys are sparse.
    sparse_slots: usize,
    hasher: RandomState,
    integers: Slots<2>,
    object_ids: Slots<3>,
    fixed: Slots<4>,
    texts: ByteSlots,
    encoded: ByteSlots,
    latest_dictionary: Option<DictionaryIds>,
}

/// The ids of a dictionary's codes, as far as they have been met. The batches of one row group have one dictionary.
struct DictionaryIds {
    values: Arc<StringViewArray>,
    by_code: Vec<u32>,
    /// How many codes have not been met.
    unmet: usize,
}

/// Compares all words at once, with no call of `memcmp`.
#[inline(always)]
fn is<const N: usize>(sought: [u32; N]) -> impl Fn(&[u32; N]) -> bool {
    move |key| (0..N).fold(0, |differing, word| differing | (key[word] ^ sought[word])) == 0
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

    /// How many integers were too far apart to index an array.
    pub fn hashed_integers(&self) -> usize {
        self.integers.len()
    }

    /// The size of its hash tables.
    pub fn hashed_bytes(&self) -> usize {
        self.integers.bytes()
            + self.object_ids.bytes()
            + self.fixed.bytes()
            + self.texts.bytes()
            + self.encoded.bytes()
    }

    /// The memory that it has, and will need to grow.
    pub fn bytes(&self) -> usize {
        size_of::<u32>() * self.direct.capacity() + 2 * self.hashed_bytes()
    }

    /// Hashes some rows, and asks for what looking them up will read.
    #[inline(always)]
    fn prepare<'a>(
        &self,
        start: usize,
        hashes: &mut [u64],
        identity: impl Fn(usize) -> Identity<'a>,
    ) {
        let prefetches = self.hashed_bytes() > CACHED_BYTES.get();
        let mut has_texts = false;
        for (row, hash) in (start..).zip(&mut *hashes) {
            let identity = identity(row);
            *hash = identity.hash(&self.hasher);
            has_texts |= matches!(identity, Identity::Text(_));
            match identity {
                _ if !prefetches => {}
                Identity::Integer(_) => self.integers.prefetch(*hash),
                Identity::ObjectId(_) => self.object_ids.prefetch(*hash),
                Identity::Fixed(_) => self.fixed.prefetch(*hash),
                Identity::Text(_) => self.texts.prefetch(*hash),
                Identity::Encoded(_) => self.encoded.prefetch(*hash),
            }
        }
        if prefetches && has_texts {
            hashes
                .iter()
                .for_each(|&hash| self.texts.prefetch_key(hash));
        }
    }

    /// The id of a key, or `UNSEEN`.
    #[inline(always)]
    fn get(&self, identity: Identity<'_>, hash: u64) -> u32 {
        match identity {
            Identity::Integer(integer) if (integer as u64) < self.direct.len() as u64 => {
                self.direct[integer as usize]
            }
            Identity::Integer(integer) => self.integers.get(hash, is(bytemuck::cast(integer))),
            Identity::ObjectId(id) => self.object_ids.get(hash, is(id)),
            Identity::Fixed(bits) => self.fixed.get(hash, is(bytemuck::cast(bits))),
            Identity::Text(bytes) => self.texts.get(bytes, hash),
            Identity::Encoded(bytes) => self.encoded.get(bytes, hash),
        }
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

    /// The same for a large array that is mostly empty. Its bits stay in the cache, and turn most rows away.
    fn sparse_direct_ids<T: Copy + Into<i64>>(&self, integers: &[T]) -> Vec<u32> {
        let byte = |ids: &[u32]| {
            let bits = ids.iter().map(|&id| u8::from(id != UNSEEN));
            bits.rfold(0, |byte, bit| byte << 1 | bit)
        };
        let bits = self
            .direct_bits
            .get_or_init(|| self.direct.chunks(8).map(byte).chain([0]).collect());
        let (bits, last) = (&bits[..], bits.len() as u64 - 1);
        let is_known = move |integer: T| {
            let index = integer.into() as u64;
            bits[last.min(index / 8) as usize] >> (index % 8) & 1 == 1
        };
        let mut ids = vec![UNSEEN; integers.len()];
        for &row in Rows::of(&masks::of(integers, is_known)).iter() {
            ids[row as usize] = self.direct[integers[row as usize].into() as usize];
        }
        ids
    }

    pub fn find_integers<T: Copy + Into<i64>>(&self, integers: &[T]) -> Vec<u32> {
        if self.integers.is_empty() {
            let is_sparse = self.direct.len() > SLOTS_PER_KEY * self.len()
                && size_of_val(&self.direct[..]) > CACHED_BYTES.get();
            return match is_sparse {
                true => self.sparse_direct_ids(integers),
                false => self.direct_ids(integers),
            };
        }
        Finding(self).all(integers.len(), |row| {
            Identity::Integer(integers[row].into())
        })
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
            _ => identity::visit(column, collation, &mut Finding(self)),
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
        let hash_of = |&key: &[u32; 2]| Identity::Integer(bytemuck::cast(key)).hash(&self.hasher);
        self.integers.retain(hash_of, |&key, id| {
            let index = usize::try_from(bytemuck::cast::<_, u64>(key)).ok();
            let covered = index.and_then(|index| self.direct.get_mut(index));
            covered.map(|slot| *slot = id).is_none()
        });
    }

    #[inline(always)]
    fn direct_id(&mut self, index: usize) -> u32 {
        if index >= self.direct.len() {
            self.grow_direct((index + 1).next_power_of_two());
        }
        self.direct_bits.take();
        let id = self.direct[index].min(self.len);
        self.direct[index] = id;
        self.len += u32::from(id == self.len);
        id
    }

    #[inline(always)]
    fn id(&mut self, identity: Identity<'_>, hash: u64) -> u32 {
        macro_rules! in_slots {
            ($slots:ident, $form:ident, $key:expr) => {{
                let key = bytemuck::cast($key);
                let hash_of = |&own: &_| Identity::$form(bytemuck::cast(own)).hash(&self.hasher);
                self.$slots.id(key, hash, self.len, is(key), hash_of)
            }};
        }
        let id = match identity {
            Identity::Integer(integer) if (integer as u64) < self.direct_range() as u64 => {
                return self.direct_id(integer as usize);
            }
            Identity::Integer(integer) => in_slots!(integers, Integer, integer),
            Identity::ObjectId(id) => in_slots!(object_ids, ObjectId, id),
            Identity::Fixed(bits) => in_slots!(fixed, Fixed, bits),
            Identity::Text(bytes) => self.texts.id(bytes, hash, self.len),
            Identity::Encoded(bytes) => self.encoded.id(bytes, hash, self.len),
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
                vec![self.one(identity); *len]
            }
            Column::Dictionary(dictionary) => self.intern_dictionary(dictionary, collation),
            Column::Mixed(mixed) => mixed.merge_values(|_, part| self.intern(part, collation)),
            Column::Date(dates) if let Some(starts) = run_starts(column) => {
                let firsts = identity::visit(&column.take(&starts), collation, self);
                let ends = starts[1..].iter().map(|&start| start as usize);
                let mut ids = Vec::with_capacity(dates.len());
                for (id, end) in firsts.into_iter().zip(ends.chain([dates.len()])) {
                    ids.resize(end, id);
                }
                ids
            }
            Column::Int(ints) => self.intern_integers(ints.values()),
            Column::Long(longs) => self.intern_integers(longs.values()),
            _ => identity::visit(column, collation, self),
        }
    }

    pub fn intern_integers<T: Copy + Into<i64>>(&mut self, integers: &[T]) -> Vec<u32> {
        if !self.integers.is_empty() {
            return self.all(integers.len(), |row| {
                Identity::Integer(integers[row].into())
            });
        }
        // This pass only reads, so its cache misses overlap.
        let mut ids = self.direct_ids(integers);
        let range = self.direct_range() as u64;
        for &row in unseen(&ids).iter() {
            ids[row as usize] = match integers[row as usize].into() {
                integer if (integer as u64) < range => self.direct_id(integer as usize),
                integer => self.one(Identity::Integer(integer)),
            };
        }
        ids
    }

    fn intern_dictionary(
        &mut self,
        Dictionary { codes, values }: &Dictionary,
        collation: &Collation,
    ) -> Vec<u32> {
        let (mut by_code, mut unmet) = match self.latest_dictionary.take() {
            Some(latest) if Arc::ptr_eq(&latest.values, values) => (latest.by_code, latest.unmet),
            _ => (vec![UNSEEN; values.views().len()], values.views().len()),
        };
        let mut ids: Vec<u32> = codes.pick(&by_code);
        if unmet > 0
            && let new_rows = unseen(&ids)
            && !new_rows.is_empty()
        {
            let mut new_codes: Vec<u32> = new_rows.pick(codes);
            let mut count = 0;
            for at in 0..new_codes.len() {
                let code = new_codes[at];
                new_codes[count] = code;
                count += usize::from(std::mem::replace(&mut by_code[code as usize], 0) == UNSEEN);
            }
            new_codes.truncate(count);
            unmet -= count;
            let new = Dictionary {
                codes: new_codes.into(),
                values: values.clone(),
            };
            let new_ids = self.intern(&Column::String(new.strings()), collation);
            for (&code, id) in new.codes.iter().zip(new_ids) {
                by_code[code as usize] = id;
            }
            for &row in new_rows.iter() {
                ids[row as usize] = by_code[codes[row as usize] as usize];
            }
        }
        self.latest_dictionary = Some(DictionaryIds {
            values: values.clone(),
            by_code,
            unmet,
        });
        ids
    }
}

/// Where each run of equal values starts, if the runs are long, as those of a log's days or hours are.
fn run_starts(values: &Column) -> Option<Rows> {
    let starts = values.changes(Collation::SIMPLE);
    let are_long = (1..=values.len() / ROWS_PER_RUN.get()).contains(&starts.count_set_bits());
    are_long.then(|| Rows::of(&starts))
}

fn unseen(ids: &[u32]) -> Rows {
    Rows::of(&masks::of(ids, |id| id == UNSEEN))
}

/// Gives each row its id, which may be a new one.
impl Visitor for Interner {
    type Output = u32;

    fn one(&mut self, identity: Identity<'_>) -> u32 {
        self.id(identity, identity.hash(&self.hasher))
    }

    #[inline(never)]
    fn all<'a>(&mut self, len: usize, identity: impl Fn(usize) -> Identity<'a>) -> Vec<u32> {
        let mut ids = vec![UNSEEN; len];
        let mut hashes = [0; BLOCK];
        for (start, ids) in (0..).step_by(BLOCK).zip(ids.chunks_mut(BLOCK)) {
            self.prepare(start, &mut hashes[..ids.len()], &identity);
            for ((row, id), &hash) in (start..).zip(ids).zip(&hashes) {
                *id = self.id(identity(row), hash);
            }
        }
        ids
    }
}

/// Gives each row its id, or `UNSEEN`.
struct Finding<'a>(&'a Interner);

impl Visitor for Finding<'_> {
    type Output = u32;

    fn one(&mut self, identity: Identity<'_>) -> u32 {
        self.0.get(identity, identity.hash(&self.0.hasher))
    }

    #[inline(never)]
    fn all<'a>(&mut self, len: usize, identity: impl Fn(usize) -> Identity<'a>) -> Vec<u32> {
        let mut ids = vec![UNSEEN; len];
        let mut hashes = [0; BLOCK];
        for (start, ids) in (0..).step_by(BLOCK).zip(ids.chunks_mut(BLOCK)) {
            self.0.prepare(start, &mut hashes[..ids.len()], &identity);
            for ((row, id), &hash) in (start..).zip(ids).zip(&hashes) {
                *id = self.0.get(identity(row), hash);
            }
        }
        ids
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

#[cfg(test)]
#[test]
fn sparse_integers_are_found_as_the_table_grows() {
    let mut interner = Interner::new(0);
    let sought = Vec::from_iter((-70..70).chain(99_990..100_010).chain([i64::MIN, i64::MAX]));
    let mut keys = Vec::new();
    for key in [100_000, 0, 63, 99_999, 8] {
        keys.push(key);
        interner.direct_id(key as usize);
        let id = |own: &i64| keys.iter().position(|key| key == own);
        let ids = sought
            .iter()
            .map(|own| id(own).map_or(UNSEEN, |id| id as u32));
        assert_eq!(interner.find_integers(&sought), Vec::from_iter(ids));
    }
}

#[cfg(test)]
#[test]
fn runs_of_dates_have_the_ids_of_single_dates() {
    let mut interner = Interner::new(0);
    let runs = |all: [(u32, usize); 4]| all.into_iter().flat_map(|(own, len)| vec![own; len]);
    let dates = runs([(7, 40), (3, 1), (7, 30), (9, 1)]).map(i64::from);
    let column = Column::Date(Vec::from_iter(dates).into());
    let ids = Vec::from_iter(runs([(0, 40), (1, 1), (0, 30), (2, 1)]));
    assert_eq!(interner.intern(&column, Collation::SIMPLE), ids);
    assert_eq!(interner.find(&column, Collation::SIMPLE), ids);
}
