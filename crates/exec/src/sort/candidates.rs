//! The rows that a sort or a heap is holding: their keys as bytes, and what is to be output for them as columns.

use aggrow_column::{Column, Rows};
use aggrow_value::sort_key;

/// Every key ends with its row's position, which breaks ties and makes all keys distinct.
const POSITION_BYTES: usize = 8;

/// Refers to a candidate. It is small, so that ordering entries rarely leaves the cache.
#[derive(Clone, Copy, Debug, Default)]
pub struct Entry {
    /// Eight bytes of the key: its head, until a sort moves on to later ones.
    pub word: u64,
    /// Which thread's candidates hold it. It is set when they are merged.
    pub part: u32,
    pub slot: u32,
}

pub struct Candidates {
    keys: Vec<u8>,
    /// Where each slot's key starts, and where the last one ends.
    bounds: Vec<usize>,
    /// The outputs, in the order of the slots.
    chunks: Vec<Column>,
}

impl Default for Candidates {
    fn default() -> Candidates {
        Candidates { keys: Vec::new(), bounds: vec![0], chunks: Vec::new() }
    }
}

impl Candidates {
    #[inline]
    pub fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    /// Takes a slot for the key that `write` appends. Its output must follow, by `push_outputs`.
    #[inline]
    pub fn push_key(&mut self, position: u64, write: impl FnOnce(&mut Vec<u8>)) -> Entry {
        let start = self.keys.len();
        write(&mut self.keys);
        let word = sort_key::head(&self.keys[start..]);
        self.keys.extend_from_slice(&position.to_be_bytes());
        self.bounds.push(self.keys.len());
        Entry { word, part: 0, slot: self.len() as u32 - 1 }
    }

    /// Gives the last slot back.
    #[inline]
    pub fn pop_key(&mut self) {
        self.bounds.pop();
        self.keys.truncate(self.bounds[self.len()]);
    }

    /// Adds the outputs of the newest slots, without pinning the batch that they come from.
    pub fn push_outputs(&mut self, outputs: &Column) {
        self.chunks.extend((!outputs.is_empty()).then(|| outputs.compacted()));
    }

    /// The key with its position.
    #[inline]
    pub fn key(&self, slot: u32) -> &[u8] {
        &self.keys[self.bounds[slot as usize]..self.bounds[slot as usize + 1]]
    }

    /// The key without its position.
    #[inline]
    pub fn sort_bytes(&self, slot: u32) -> &[u8] {
        let key = self.key(slot);
        &key[..key.len() - POSITION_BYTES]
    }

    pub fn position(&self, slot: u32) -> u64 {
        u64::from_be_bytes(*self.key(slot).last_chunk().expect("a key ends with a position"))
    }

    /// Whether `left` sorts before `right`. The usual outcome needs no branch that depends on the data.
    #[inline(always)]
    pub fn is_before(&self, left: Entry, right: Entry) -> bool {
        if left.word == right.word { self.is_key_before(left.slot, right.slot) } else { left.word < right.word }
    }

    #[inline(never)]
    fn is_key_before(&self, left: u32, right: u32) -> bool {
        self.key(left) < self.key(right)
    }

    /// The head that a later row must be below to beat this one. If the head is the whole key, an equal head is a tie,
    /// which the later row loses; so even input that is all ties never gets past the one compare.
    #[inline]
    pub fn head_to_beat(&self, entry: Entry) -> u64 {
        entry.word + u64::from(self.sort_bytes(entry.slot).len() > 8)
    }

    /// Drops all but these entries' slots, and renumbers them.
    pub fn retain<'a>(&mut self, entries: impl Iterator<Item = &'a mut Entry>) {
        let (mut kept, mut slots) = (Candidates::default(), Vec::new());
        for entry in entries {
            kept.keys.extend_from_slice(self.key(entry.slot));
            kept.bounds.push(kept.keys.len());
            slots.push(entry.slot);
            entry.slot = slots.len() as u32 - 1;
        }
        kept.push_outputs(&Column::concat(&self.chunks).take(&Rows::from(slots)));
        *self = kept;
    }

    /// Ends the input, and readies the outputs for [`gather`].
    pub fn seal(&mut self) {
        self.chunks = vec![Column::concat(&self.chunks)];
    }
}

/// The outputs of entries from sealed candidates.
pub fn gather(parts: &[&Candidates], entries: &[Entry]) -> Column {
    let outputs: Vec<&Column> = parts.iter().map(|part| &part.chunks[0]).collect();
    Column::gather(&outputs, entries.iter().map(|entry| (entry.part, entry.slot)))
}
