//! A value that owns its memory.

use std::fmt;
use std::sync::{Arc, Mutex};

use crate::{Arena, Value};

/// An owned [`Value`], cheap to clone and safe to share between threads.
#[derive(Clone)]
pub struct Constant {
    /// Borrows from `_arena`, and so is never handed out as `'static`.
    value: Value<'static>,
    /// Never locked: the mutex only makes the arena `Sync`.
    _arena: Option<Arc<Mutex<Arena>>>,
}

impl Constant {
    pub const MISSING: Constant = Constant::fixed(Value::Missing);
    pub const NULL: Constant = Constant::fixed(Value::Null);

    /// Wraps a value that borrows nothing.
    pub const fn fixed(value: Value<'static>) -> Constant {
        Constant {
            value,
            _arena: None,
        }
    }

    pub fn new(value: Value<'_>) -> Constant {
        let arena = Arena::new();
        // SAFETY: this makes a self-owning value, which safe Rust cannot express. The copy borrows only from the
        // arena's heap chunks, which neither move nor change until the last clone drops, and `get` ties every
        // borrow to `self`.
        let value =
            unsafe { std::mem::transmute::<Value<'_>, Value<'static>>(value.copy_to(&arena)) };
        Constant {
            value,
            _arena: (arena.allocated_bytes() > 0).then(|| Arc::new(Mutex::new(arena))),
        }
    }

    #[inline]
    pub fn get(&self) -> Value<'_> {
        self.value
    }

    /// Whether both have the same type and bits, so that one can stand for the other.
    pub fn is_identical(&self, other: &Constant) -> bool {
        let encoded = |constant: &Constant| {
            let mut bytes = Vec::new();
            crate::bson::write_element(&mut bytes, "", constant.get());
            bytes
        };
        self.value.type_of() == other.value.type_of() && encoded(self) == encoded(other)
    }
}

impl fmt::Debug for Constant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.value, f)
    }
}
