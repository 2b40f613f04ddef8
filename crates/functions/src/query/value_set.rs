//! The constant array of an `$in`, built once so that no row has to walk it.
//!
//! Membership is MongoDB's equality: `1` equals `1.0`, and strings compare by the collation. The usual members have a
//! form that is the same exactly when they are equal, and are hashed by it. The rest are found by a binary search.

use std::fmt;
use std::sync::Arc;

use aggrow_value::{Collation, Constant, Value, compare};
use foldhash::HashSet;

/// Cheap to clone.
#[derive(Clone)]
pub struct ValueSet {
    members: Arc<Members>,
}

struct Members {
    collation: Collation,
    /// All of them, as a sorted array.
    sorted: Constant,
    /// The numbers, of any type, that are exactly a long.
    integers: HashSet<i64>,
    object_ids: HashSet<[u8; 12]>,
    /// `None` unless the collation is the simple one.
    texts: Option<HashSet<Box<str>>>,
}

impl ValueSet {
    pub fn new(mut values: Vec<Value<'_>>, collation: &Collation) -> ValueSet {
        values.sort_by(|&left, &right| compare(left, right, collation));
        let object_ids = values.iter().filter_map(|value| match *value {
            Value::ObjectId(id) => Some(id),
            _ => None,
        });
        let texts = values.iter().filter_map(|value| match *value {
            Value::String(text) | Value::Symbol(text) => Some(text.into()),
            _ => None,
        });
        let members = Arc::new(Members {
            collation: collation.clone(),
            sorted: Constant::new(Value::Array(&values)),
            integers: values.iter().filter_map(Value::as_exact_i64).collect(),
            object_ids: object_ids.collect(),
            texts: collation.is_simple().then(|| texts.collect()),
        });
        ValueSet { members }
    }

    /// The members, in order.
    pub fn values(&self) -> &[Value<'_>] {
        self.members.sorted.get().as_array().unwrap_or_default()
    }

    pub fn contains(&self, value: Value<'_>) -> bool {
        match value {
            Value::String(text) | Value::Symbol(text) => self.contains_text(text),
            Value::ObjectId(id) => self.contains_object_id(id),
            _ if let Some(integer) = value.as_exact_i64() => self.contains_integer(integer),
            _ => self.search(value),
        }
    }

    #[inline]
    pub fn contains_integer(&self, integer: i64) -> bool {
        self.members.integers.contains(&integer)
    }

    #[inline]
    pub fn contains_object_id(&self, id: [u8; 12]) -> bool {
        self.members.object_ids.contains(&id)
    }

    #[inline]
    pub fn contains_text(&self, text: &str) -> bool {
        match &self.members.texts {
            Some(texts) => texts.contains(text),
            None => self.search(Value::String(text)),
        }
    }

    fn search(&self, value: Value<'_>) -> bool {
        self.values()
            .binary_search_by(|&member| compare(member, value, &self.members.collation))
            .is_ok()
    }
}

impl fmt::Debug for ValueSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.members.sorted.fmt(f)
    }
}
