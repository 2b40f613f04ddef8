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
    /// `{$meta: "score"}`, as `$score` or a fusion sets it.
    pub const SCORE: Variable = Variable(6);
    /// `{$meta: "scoreDetails"}`.
    pub const SCORE_DETAILS: Variable = Variable(7);
    /// `{$meta: "vectorSearchScore"}`.
    pub const VECTOR_SCORE: Variable = Variable(8);
    /// `{$meta: "geoNearDistance"}`.
    pub const DISTANCE: Variable = Variable(9);
    /// `{$meta: "geoNearPoint"}`: the location that has that distance.
    pub const LOCATION: Variable = Variable(10);
    /// The first of those that a pipeline defines.
    pub const FIRST_DEFINED: Variable = Variable(11);
    const FIRST_ORDER: u32 = 1 << 31;

    /// What a search or a scoring stage has found out about a document.
    pub const SEARCH_METADATA: [Variable; 6] = [
        Variable::TEXT_SCORE,
        Variable::SCORE,
        Variable::SCORE_DETAILS,
        Variable::VECTOR_SCORE,
        Variable::DISTANCE,
        Variable::LOCATION,
    ];

    /// The name of one that aggrow defines itself.
    pub fn system_name(self) -> Option<&'static str> {
        const NAMES: [&str; Variable::FIRST_DEFINED.0 as usize] = [
            "ROOT",
            "rowId",
            "textScore",
            "randVal",
            "key",
            "owner",
            "score",
            "scoreDetails",
            "vectorSearchScore",
            "geoNearDistance",
            "geoNearPoint",
        ];
        NAMES.get(self.0 as usize).copied()
    }

    /// One of the keys that put groups from several processes in the order of their first rows.
    pub const fn order(key: usize) -> Variable {
        Variable(Variable::FIRST_ORDER + key as u32)
    }
}

impl fmt::Display for Variable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.system_name() {
            Some(name) => write!(f, "$${name}"),
            None if let Some(key) = self.0.checked_sub(Variable::FIRST_ORDER) => {
                write!(f, "$$order{}", key + 1)
            }
            None => write!(f, "$$v{}", self.0 - Variable::FIRST_DEFINED.0 + 1),
        }
    }
}
