//! Sizes at which the engine changes its way of working: a buffer is full, or work is worth dividing between threads.
//!
//! The values that make hot paths quick take hundreds of thousands of rows to reach. So a debug build shrinks them, and
//! a test on a few rows runs both sides of each. With `AGGROW_THRESHOLDS=release` it keeps the values that users get,
//! which lets the same build test those too. In a release build a threshold is a constant.

use std::sync::LazyLock;

#[derive(Clone, Copy)]
pub struct Threshold {
    release: usize,
    shrunken: usize,
}

impl Threshold {
    pub const fn new(release: usize, shrunken: usize) -> Threshold {
        Threshold { release, shrunken }
    }

    /// It stays the same for as long as the process runs.
    #[inline(always)]
    pub fn get(self) -> usize {
        if Threshold::are_shrunken() {
            self.shrunken
        } else {
            self.release
        }
    }

    #[inline(always)]
    pub fn are_shrunken() -> bool {
        cfg!(debug_assertions) && *ASKED_TO_SHRINK
    }
}

static ASKED_TO_SHRINK: LazyLock<bool> =
    LazyLock::new(|| match std::env::var_os("AGGROW_THRESHOLDS") {
        None => true,
        Some(value) if value == "release" => false,
        Some(value) => panic!("AGGROW_THRESHOLDS can only be `release`, and is {value:?}"),
    });
