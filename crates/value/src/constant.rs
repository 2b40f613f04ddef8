//! A plan outlives the text that it was parsed from and is read by many threads, so the values in it own their memory.

use std::fmt;
use std::sync::Arc;

use self_cell::{MutBorrow, self_cell};

use crate::{Arena, Value};

self_cell!(
    /// A value beside the arena that it borrows from. `MutBorrow` lends the arena once, which makes the pair `Sync`.
    struct OwnedValue {
        owner: MutBorrow<Arena>,
        #[covariant]
        dependent: Value,
    }
);

/// An owned [`Value`], cheap to clone and safe to share between threads.
#[derive(Clone)]
pub struct Constant(Storage);

#[derive(Clone)]
enum Storage {
    /// Null, missing, numbers and all else that borrows nothing take no allocation.
    Inline(Value<'static>),
    Owned(Arc<OwnedValue>),
}

impl Constant {
    pub const MISSING: Constant = Constant::fixed(Value::Missing);
    pub const NULL: Constant = Constant::fixed(Value::Null);

    /// Wraps a value that borrows nothing.
    pub const fn fixed(value: Value<'static>) -> Constant {
        Constant(Storage::Inline(value))
    }

    pub fn new(value: Value<'_>) -> Constant {
        if let Some(scalar) = value.as_static() {
            return Constant::fixed(scalar);
        }
        let owned = OwnedValue::new(MutBorrow::new(Arena::new()), |arena| {
            value.copy_to(arena.borrow_mut())
        });
        Constant(Storage::Owned(Arc::new(owned)))
    }

    #[inline]
    pub fn get(&self) -> Value<'_> {
        match &self.0 {
            Storage::Inline(value) => *value,
            Storage::Owned(owned) => *owned.borrow_dependent(),
        }
    }

    /// Whether both have the same type and bits, so that one can stand for the other.
    pub fn is_identical(&self, other: &Constant) -> bool {
        let encoded = |constant: &Constant| {
            let mut bytes = Vec::new();
            crate::bson::write_element(&mut bytes, "", constant.get());
            bytes
        };
        self.get().type_of() == other.get().type_of() && encoded(self) == encoded(other)
    }
}

impl fmt::Debug for Constant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.get(), f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_outlives_its_source_and_its_first_owner() {
        let written = "{a: ['text', /x/i, {b: 1}]}";
        let clone = {
            let arena = Arena::new();
            let source = written.to_owned();
            let first = Constant::new(crate::text::parse(&source, &arena).unwrap());
            first.clone()
        };
        let check = move || {
            assert_eq!(
                clone.get(),
                crate::text::parse(written, &Arena::new()).unwrap()
            )
        };
        std::thread::spawn(check).join().unwrap();
    }

    #[test]
    fn what_borrows_nothing_is_kept_inline() {
        for value in [
            Value::Missing,
            Value::Null,
            Value::Long(7),
            Value::ObjectId([1; 12]),
        ] {
            assert!(matches!(Constant::new(value), Constant(Storage::Inline(own)) if own == value));
        }
    }
}
