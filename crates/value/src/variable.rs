//! Variables: the document, what travels beside it, and those that a pipeline defines.

use std::fmt;

/// A variable, numbered uniquely within its pipeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Variable(pub u32);

impl Variable {
    /// The document that the stage is reading.
    pub const ROOT: Variable = Variable(0);
    /// The number by which a source can fetch the document again.
    pub const ROW_ID: Variable = Variable(1);
    /// `{$meta: "textScore"}`.
    pub const TEXT_SCORE: Variable = Variable(2);
    /// `{$meta: "randVal"}`, by which `$sample` chooses.
    pub const RANDOM: Variable = Variable(3);
    /// The document's partition or bucket.
    pub const KEY: Variable = Variable(4);
    /// In the pipeline of a `$lookup`, the row of the document that it runs for.
    pub const OWNER: Variable = Variable(5);
    /// The first of those that a pipeline defines.
    pub const FIRST_DEFINED: Variable = Variable(6);
    const FIRST_ORDER: u32 = 1 << 31;

    /// One of the keys that put groups from several processes in the order of their first rows.
    pub const fn order(key: usize) -> Variable {
        Variable(Variable::FIRST_ORDER + key as u32)
    }
}

impl fmt::Display for Variable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match ["ROOT", "rowId", "textScore", "randVal", "key", "owner"].get(self.0 as usize) {
            Some(name) => write!(f, "$${name}"),
            None if let Some(key) = self.0.checked_sub(Variable::FIRST_ORDER) => {
                write!(f, "$$order{}", key + 1)
            }
            None => write!(f, "$$v{}", self.0 - Variable::FIRST_DEFINED.0 + 1),
        }
    }
}
