//! What a job and its workers tell each other. Both ends are the same build, so this is no format.

use std::path::PathBuf;

use aggrow_io::{Notes, ReadOptions, Split};
use aggrow_value::{Code, error};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::snapshot::PlanningSnapshot;
use crate::{Error, QueryOptions, Request, Result};

/// Columns travel in the machine's own byte order, and keys are hashed in its own way.
pub fn build() -> String {
    format!(
        "{} for {}",
        env!("CARGO_PKG_VERSION"),
        std::env::consts::ARCH
    )
}

/// What all tasks of a job have in common. It follows the [`build`].
#[derive(Serialize, Deserialize)]
pub struct Description {
    pub request: Request,
    pub snapshot: PlanningSnapshot,
    /// The plan that those must give.
    pub plan: Vec<String>,
    pub reading: ReadOptions,
    pub options: QueryOptions,
    pub threads: usize,
    pub memory: Option<usize>,
    pub temp_dir: Option<PathBuf>,
}

#[derive(Serialize, Deserialize)]
pub struct TaskSpec {
    /// The [`Position`](aggrow_plan::fragments::Position) of the fragment.
    pub start: Option<usize>,
    pub refused: Option<usize>,
    pub number: usize,
    pub tasks: usize,
    pub partitions: usize,
    pub defers_errors: bool,
    pub max_unpartitioned_bytes: u64,
    pub work: Work,
}

#[derive(Serialize, Deserialize)]
pub enum Work {
    Split(Split),
    /// The fragment, on the task's inputs.
    Inputs,
    /// Partitioning what the fragment has sent, into the ranges with these bounds.
    Partition(Vec<u8>),
}

#[derive(Serialize, Deserialize)]
pub struct Report {
    /// What travels of all blocks, and the memory that each then takes.
    pub bytes: u64,
    pub sizes: Vec<u64>,
    pub sample: Option<Vec<u8>>,
    pub notes: Notes,
}

pub fn encode(message: &impl Serialize) -> Result<Vec<u8>> {
    let failed = |_| {
        Error::plain(error!(
            Code::BAD_VALUE,
            "a path that is not UTF-8 cannot be sent to a worker"
        ))
    };
    postcard::to_allocvec(message).map_err(failed)
}

pub fn decode_start<T: DeserializeOwned>(bytes: &[u8]) -> Result<(T, &[u8])> {
    postcard::take_from_bytes(bytes).map_err(|cause| {
        Error::plain(error!(
            Code::INTERNAL,
            "a task's message is damaged: {cause}"
        ))
    })
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    decode_start(bytes).map(|(message, _)| message)
}
