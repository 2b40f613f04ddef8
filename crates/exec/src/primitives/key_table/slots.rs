//! The hash tables behind an interner. With many keys, each lookup is a cache miss. These tables tell where a key would
//! lie before it is looked up, so that the misses of many rows overlap; hashbrown's do not.

use aggrow_column::cpu;

pub const UNSEEN: u32 = u32::MAX;

const MIN_SLOTS: usize = 16;

/// A table up to this size is kept sparse. It stays in the cache, where a second probe costs more than the first, since
/// a processor cannot predict it.
const SPARSE_BYTES: usize = 384 << 10;

/// Ids by keys of `N` words, with linear probing. The high bits of a hash choose the slot, so growing keeps the order.
pub struct Slots<const N: usize> {
    /// Its length is zero or a power of two.
    slots: Vec<Slot<N>>,
    len: usize,
    /// It grows once it has this many keys.
    most: usize,
    /// What leaves the bits of a hash that choose a slot.
    shift: u32,
}

#[derive(Clone, Copy)]
struct Slot<const N: usize> {
    key: [u32; N],
    id: u32,
}

impl<const N: usize> Default for Slots<N> {
    fn default() -> Self {
        Slots {
            slots: Vec::new(),
            len: 0,
            most: 0,
            shift: u64::BITS - 1,
        }
    }
}

impl<const N: usize> Slots<N> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.slots[..])
    }

    #[inline(always)]
    fn home(&self, hash: u64) -> usize {
        (hash >> self.shift) as usize
    }

    #[inline(always)]
    pub fn prefetch(&self, hash: u64) {
        let slot = self.slots.as_ptr().wrapping_add(self.home(hash));
        cpu::prefetch(slot);
        cpu::prefetch(slot.wrapping_add(1));
    }

    /// The place of the first key from the hash's own slot on that passes the test, or else that of an empty slot.
    #[inline(always)]
    fn probe(&self, hash: u64, is_sought: impl Fn(&[u32; N]) -> bool) -> usize {
        let mut place = self.home(hash);
        while let Some(slot) = self.slots.get(place)
            && slot.id != UNSEEN
            && !is_sought(&slot.key)
        {
            place = (place + 1) & (self.slots.len() - 1);
        }
        place
    }

    #[inline(always)]
    pub fn get(&self, hash: u64, is_sought: impl Fn(&[u32; N]) -> bool) -> u32 {
        let slot = self.slots.get(self.probe(hash, is_sought));
        slot.map_or(UNSEEN, |slot| slot.id)
    }

    /// The id of a key, which is `next` if it is new. `hash_of` gives the hash of any key.
    #[inline(always)]
    pub fn id(
        &mut self,
        key: [u32; N],
        hash: u64,
        next: u32,
        is_sought: impl Fn(&[u32; N]) -> bool,
        hash_of: impl Fn(&[u32; N]) -> u64,
    ) -> u32 {
        if self.len >= self.most {
            self.rebuild(MIN_SLOTS.max(2 * self.slots.len()), hash_of, |_, _| true);
        }
        let place = self.probe(hash, is_sought);
        let slot = &mut self.slots[place];
        if slot.id == UNSEEN {
            *slot = Slot { key, id: next };
            self.len += 1;
        }
        slot.id
    }

    /// Drops the keys that `keeps` refuses. It sees each key with its id.
    pub fn retain(
        &mut self,
        hash_of: impl Fn(&[u32; N]) -> u64,
        keeps: impl FnMut(&[u32; N], u32) -> bool,
    ) {
        if !self.is_empty() {
            self.rebuild(self.slots.len(), hash_of, keeps);
        }
        if self.is_empty() {
            *self = Slots::default();
        }
    }

    #[inline(never)]
    fn rebuild(
        &mut self,
        count: usize,
        hash_of: impl Fn(&[u32; N]) -> u64,
        mut keeps: impl FnMut(&[u32; N], u32) -> bool,
    ) {
        let empty = Slot {
            key: [0; N],
            id: UNSEEN,
        };
        let old = std::mem::replace(&mut self.slots, vec![empty; count]);
        self.shift = u64::BITS - count.ilog2();
        self.len = 0;
        self.most = match self.bytes() {
            ..=SPARSE_BYTES => count / 4,
            _ => count / 8 * 5,
        };
        for slot in old {
            if slot.id != UNSEEN && keeps(&slot.key, slot.id) {
                let place = self.probe(hash_of(&slot.key), |_| false);
                self.slots[place] = slot;
                self.len += 1;
            }
        }
    }
}

/// Ids by keys of any length.
#[derive(Default)]
pub struct ByteSlots {
    /// The high half of a key's hash, and the two halves of its place in `bytes`.
    slots: Slots<3>,
    /// Each key after its length.
    bytes: Vec<u8>,
}

const LENGTH_BYTES: usize = size_of::<u32>();

#[inline(always)]
fn start_of(&[_, low, high]: &[u32; 3]) -> usize {
    (u64::from(high) << 32 | u64::from(low)) as usize
}

/// Most keys are short, and then two loads of each beat a call of `memcmp`.
#[inline(always)]
fn are_equal(a: &[u8], b: &[u8]) -> bool {
    fn ends<const N: usize>(bytes: &[u8]) -> [Option<&[u8; N]>; 2] {
        [bytes.first_chunk(), bytes.last_chunk()]
    }
    match a.len() {
        len if len != b.len() => false,
        8..16 => ends::<8>(a) == ends::<8>(b),
        16..=32 => ends::<16>(a) == ends::<16>(b),
        _ => a == b,
    }
}

#[inline(always)]
fn holds(bytes: &[u8], slot: &[u32; 3], hash: u64, key: &[u8]) -> bool {
    slot[0] == (hash >> 32) as u32 && {
        let (&length, rest) = bytes[start_of(slot)..]
            .split_first_chunk()
            .expect("a key has a length");
        are_equal(&rest[..u32::from_le_bytes(length) as usize], key)
    }
}

impl ByteSlots {
    pub fn bytes(&self) -> usize {
        self.slots.bytes() + self.bytes.capacity()
    }

    #[inline(always)]
    pub fn prefetch(&self, hash: u64) {
        self.slots.prefetch(hash);
    }

    /// Asks for the bytes of the key that is likely the one, once its slot has arrived.
    #[inline(always)]
    pub fn prefetch_key(&self, hash: u64) {
        let place = self
            .slots
            .probe(hash, |slot| slot[0] == (hash >> 32) as u32);
        if let Some(slot) = self.slots.slots.get(place) {
            let key = self.bytes.as_ptr().wrapping_add(start_of(&slot.key));
            cpu::prefetch(key);
            cpu::prefetch(key.wrapping_add(32));
        }
    }

    #[inline(always)]
    pub fn get(&self, key: &[u8], hash: u64) -> u32 {
        self.slots
            .get(hash, |slot| holds(&self.bytes, slot, hash, key))
    }

    /// The id of a key, which is `next` if it is new.
    #[inline(always)]
    pub fn id(&mut self, key: &[u8], hash: u64, next: u32) -> u32 {
        let start = self.bytes.len() as u64;
        let new = [(hash >> 32) as u32, start as u32, (start >> 32) as u32];
        let is_sought = |slot: &[u32; 3]| holds(&self.bytes, slot, hash, key);
        let id = self
            .slots
            .id(new, hash, next, is_sought, |slot| u64::from(slot[0]) << 32);
        if id == next {
            self.bytes.reserve(LENGTH_BYTES + key.len());
            self.bytes.extend((key.len() as u32).to_le_bytes());
            self.bytes.extend_from_slice(key);
        }
        id
    }
}
