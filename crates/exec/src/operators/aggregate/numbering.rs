//! How one thread numbers its groups.
//!
//! Where nearly every key is new, as in a search for duplicates, a hash table only repeats the work of the merge, which
//! matches all keys anyway and does so in partitions that fit the cache. Most batches then skip the table, and each of their
//! rows becomes a group. The others show whether that still pays, so there are never many more groups than keys.

use aggrow_column::{Column, Threshold};
use aggrow_value::Collation;

use crate::primitives::key_table::{ArrangedKeyTable, Interned, KeyTable};

/// Smaller hash tables are quick, and too young to tell how many keys there are.
const MIN_HASHED_BYTES: Threshold = Threshold::new(1 << 20, 1 << 10);

/// Keys count as nearly all new if fewer than one row in this many has a known one.
const ROWS_PER_REPEAT: Threshold = Threshold::new(16, 3);

/// At most this many rows skip the table for each key in it.
const SKIPS_PER_KEY: usize = 7;

pub struct Numbering {
    keys: Keys,
    sparse_bytes: usize,
    /// How many groups are not in the table. Their keys may repeat.
    unlisted: usize,
    /// The group of each key in the table, once some are unlisted.
    groups_of_keys: Vec<u32>,
    /// Whether nearly all keys were new in the last batch that was looked up.
    are_mostly_new: bool,
}

enum Keys {
    Plain(KeyTable),
    /// It has replaced a plain table that grew large, whose groups are now unlisted.
    Arranged(ArrangedKeyTable),
}

impl Numbering {
    /// See [`KeyTable::with_sparse_bytes`].
    pub fn new(parts: usize, sparse_bytes: usize) -> Numbering {
        Numbering {
            keys: Keys::Plain(KeyTable::with_sparse_bytes(parts, sparse_bytes)),
            sparse_bytes,
            unlisted: 0,
            groups_of_keys: Vec::new(),
            are_mostly_new: false,
        }
    }

    fn listed(&self) -> usize {
        match &self.keys {
            Keys::Plain(keys) => keys.len(),
            Keys::Arranged(keys) => keys.len(),
        }
    }

    pub fn len(&self) -> usize {
        self.listed() + self.unlisted
    }

    /// Whether no two groups have the same key.
    pub fn is_distinct(&self) -> bool {
        self.unlisted == 0
    }

    /// The memory that it has, and will need to grow.
    pub fn bytes(&self) -> usize {
        let table = match &self.keys {
            Keys::Plain(keys) => keys.bytes(),
            Keys::Arranged(keys) => keys.bytes(),
        };
        table + 2 * size_of_val(&self.groups_of_keys[..])
    }

    /// Adds groups without a look at their keys.
    pub fn add_unlisted(&mut self, count: usize) {
        if self.is_distinct() {
            self.groups_of_keys = (0..self.listed() as u32).collect();
        }
        self.unlisted += count;
    }

    /// Frees the table, so that what comes next can use its memory. Only the count of groups stays.
    pub fn close(&mut self) {
        self.replace_table(Keys::Plain(KeyTable::new(1)));
    }

    fn replace_table(&mut self, empty: Keys) {
        self.unlisted = self.len();
        self.groups_of_keys = Vec::new();
        self.keys = empty;
    }

    /// The group of each row. A key that it has had may get another group, unless that is ruled out by `is_exact`.
    pub fn number(&mut self, parts: &[Column], is_exact: bool, collation: &Collation) -> Interned {
        let first_group = self.len() as u32;
        let len = parts[0].len();
        if !is_exact && self.are_mostly_new && self.unlisted < SKIPS_PER_KEY * self.listed() {
            self.add_unlisted(len);
            return Interned {
                ids: (first_group..).take(len).collect(),
                first_rows: (0..len as u32).collect(),
            };
        }
        let (mut interned, is_large) = match &mut self.keys {
            Keys::Plain(keys) => (
                keys.intern(parts, collation),
                keys.hashed_bytes() >= MIN_HASHED_BYTES.get(),
            ),
            Keys::Arranged(keys) => (keys.intern(parts, collation), true),
        };
        let new = interned.first_rows.len();
        self.are_mostly_new = is_large && (len - new) * ROWS_PER_REPEAT.get() < len;
        if !self.is_distinct() {
            self.groups_of_keys.extend((first_group..).take(new));
            for id in &mut interned.ids {
                *id = self.groups_of_keys[*id as usize];
            }
        }
        if let Keys::Plain(keys) = &self.keys
            && is_large
            && !is_exact
            && let Some(arranged) = ArrangedKeyTable::like(keys, self.sparse_bytes)
        {
            self.replace_table(Keys::Arranged(arranged));
        }
        interned
    }
}
