//! Row numbers and offsets have 32 bits, which halves the memory that sorts, joins and arrays move. Every count that
//! becomes one is checked here, in release builds too, since a count that wrapped would give a wrong answer.
//!
//! A reader of input returns the error. Operations on columns cannot otherwise fail, so they treat it as `Vec` treats
//! a capacity that overflows, and unwind. The payload is the [`Error`], which whoever catches the panics of a query
//! returns as it is.

use aggrow_value::{Code, Error, Result, error};

/// The greatest count of something, and what is counted.
#[derive(Clone, Copy)]
pub struct Limit {
    most: u32,
    counted: &'static str,
}

impl Limit {
    pub const ROWS: Limit = Limit {
        most: u32::MAX,
        counted: "rows in one column",
    };

    /// Arrow's offsets are signed.
    pub const ITEMS: Limit = Limit {
        most: i32::MAX as u32,
        counted: "items in the arrays of one batch",
    };

    /// The lengths of Arrow's views and of BSON are signed.
    pub const VALUE_BYTES: Limit = Limit {
        most: i32::MAX as u32,
        counted: "bytes in one value",
    };

    pub const BUFFERS: Limit = Limit {
        most: i32::MAX as u32,
        counted: "buffers of text in one column",
    };

    #[inline]
    pub fn allows(self, count: usize) -> bool {
        count <= self.most as usize
    }

    /// The count in 32 bits.
    #[inline]
    pub fn check(self, count: usize) -> Result<u32> {
        if self.allows(count) {
            Ok(count as u32)
        } else {
            Err(self.exceeded(count))
        }
    }

    /// The same, but it unwinds with the error.
    #[inline]
    pub fn enforce(self, count: usize) -> u32 {
        self.check(count)
            .unwrap_or_else(|error| std::panic::resume_unwind(Box::new(error)))
    }

    #[cold]
    fn exceeded(self, count: usize) -> Error {
        let Limit { most, counted } = self;
        error!(
            Code::EXCEEDED_MEMORY_LIMIT,
            "there would be {count} {counted}, and at most {most} fit"
        )
    }
}
