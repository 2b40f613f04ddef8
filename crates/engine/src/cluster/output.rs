//! A result that stays in partitions, each of which a worker writes. They must agree on the columns beforehand, and the
//! caller must see that their folder is free, and clear it if one of them fails.

use std::path::Path;

use aggrow_io::{Profile, output};

use super::messages::{decode, encode};
use crate::{Error, Query, Result};

/// The paths and types in some results, which decide their columns.
#[derive(Default)]
pub struct ResultProfile(pub(super) Profile);

impl ResultProfile {
    /// Runs the query to its end.
    pub fn of(query: &Query) -> Result<ResultProfile> {
        query.run()?.profile().map(ResultProfile)
    }

    /// Adds that of the next partition.
    pub fn merge(&mut self, next: ResultProfile) {
        let ResultProfile(own) = self;
        let ResultProfile(next) = next;
        *own = Profile::merged([std::mem::take(own), next]);
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<ResultProfile> {
        decode(bytes).map(ResultProfile)
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        encode(&self.0)
    }
}

/// A path that starts with `s3://`.
pub struct ObjectUrl<'a>(pub &'a Path);

impl ObjectUrl<'_> {
    /// Whether there is an object at it, or below it.
    pub fn has_objects(&self) -> Result<bool> {
        output::has_objects(self.0).map_err(Error::plain)
    }

    pub fn remove(&self) -> Result<()> {
        output::remove_object(self.0).map_err(Error::plain)
    }
}
