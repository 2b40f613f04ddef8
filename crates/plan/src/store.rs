//! `$out` and `$merge`. Either gives all the documents that its collection is to hold, and the caller writes them.

use std::fmt;

use aggrow_value::{Path, Span, Variable};

use crate::{Expr, Stage};

#[derive(Clone, Debug)]
pub struct Store {
    pub destination: Destination,
    /// `None` for `$out`, which replaces the collection.
    pub merge: Option<Merge>,
    pub span: Option<Span>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Destination {
    pub database: Option<String>,
    pub collection: String,
}

#[derive(Clone, Debug)]
pub struct Merge {
    /// The paths whose values identify a document.
    pub on: Vec<Path>,
    pub when_matched: WhenMatched,
    pub when_not_matched: WhenNotMatched,
    /// Each reads the new document.
    pub variables: Vec<(Variable, Expr)>,
}

#[derive(Clone, Debug)]
pub enum WhenMatched {
    Replace,
    KeepExisting,
    Merge,
    Fail,
    /// Stages that turn the stored document into exactly one.
    Update(Vec<Stage>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WhenNotMatched {
    Insert,
    Discard,
    Fail,
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(database) = &self.database {
            write!(f, "{database}.")?;
        }
        f.write_str(&self.collection)
    }
}
