//! What a comparison tells its user: whether two answers agree, and which of the freedoms that MongoDB leaves explain it.

use std::collections::BTreeSet;
use std::fmt;

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Identical,
    SameError(i32),
    Equivalent(BTreeSet<Reason>),
    /// They differ, and for that reason it is not known whether MongoDB allows it.
    Undecided(String, Difference),
    Different(Difference),
}

/// Why answers that are not identical are both right.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    Order,
    Tie,
    LastDigits,
    Format,
    GeneratedIds,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Difference {
    pub summary: String,
    /// Pairs of what is shown and its value: the documents, the path, and what each side has there.
    pub details: Vec<(&'static str, String)>,
}

impl Verdict {
    pub fn agrees(&self) -> bool {
        !matches!(self, Verdict::Undecided(..) | Verdict::Different(_))
    }

    pub fn name(&self) -> &'static str {
        match self {
            Verdict::Identical | Verdict::SameError(_) => "identical",
            Verdict::Equivalent(_) => "equivalent",
            Verdict::Undecided(..) => "undecided",
            Verdict::Different(_) => "different",
        }
    }

    pub fn reason(&self) -> String {
        match self {
            Verdict::Identical => String::new(),
            Verdict::SameError(code) => format!("both fail with code {code}"),
            Verdict::Equivalent(reasons) => reasons
                .iter()
                .map(Reason::to_string)
                .collect::<Vec<_>>()
                .join("; "),
            Verdict::Undecided(doubt, difference) => format!("{}, but {doubt}", difference.summary),
            Verdict::Different(difference) => difference.summary.clone(),
        }
    }

    pub fn details(&self) -> &[(&'static str, String)] {
        match self {
            Verdict::Undecided(_, difference) | Verdict::Different(difference) => {
                &difference.details
            }
            _ => &[],
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Reason::Order => "an order that MongoDB leaves open",
            Reason::Tie => "another choice among tied sort keys",
            Reason::LastDigits => "the last digits of a sum",
            Reason::Format => "a type that the expected file's format cannot carry",
            Reason::GeneratedIds => "an _id that the server gave to documents without one",
        })
    }
}
