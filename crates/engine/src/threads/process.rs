//! A forked process has none of its parent's threads, and would wait for them forever.

use aggrow_value::{Result, codes, ensure};

codes! { FORKED = 43 }

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Process(u32);

impl Process {
    pub fn current() -> Process {
        Process(std::process::id())
    }

    /// Fails in any other process.
    pub fn check(self) -> Result<()> {
        ensure!(
            self == Process::current(),
            FORKED,
            "the query was started before this process was forked, and cannot go on here; run it again"
        );
        Ok(())
    }
}
