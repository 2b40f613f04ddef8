//! What a job and its workers tell each other. Both ends are the same build, so this is no format.

use std::path::PathBuf;

use aggrow_io::{Notes, ReadOptions, Split};
use aggrow_value::{Code, error};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::plain;
use crate::Result;
use crate::journal::Journal;
use crate::pipeline::Sent;

/// Columns travel in the machine's own byte order, and keys are hashed in its own way.
pub fn build() -> String {
    format!(
        "{} for {}",
        env!("CARGO_PKG_VERSION"),
        std::env::consts::ARCH
    )
}

/// What all tasks of a job share. It follows the [`build`].
#[derive(Serialize, Deserialize)]
pub struct Description {
    pub pipeline: Sent,
    pub journal: Journal,
    /// The plan that those must give.
    pub plan: Vec<String>,
    pub reading: ReadOptions,
    pub batch_size: usize,
    pub optimize: bool,
    pub disabled_rule: Option<String>,
    pub strict: bool,
    pub threads: usize,
    pub memory: Option<usize>,
    pub temp_dir: Option<PathBuf>,
}

#[derive(Serialize, Deserialize)]
pub struct Order {
    /// The place of the phase.
    pub start: Option<usize>,
    pub refused: Option<usize>,
    pub number: usize,
    pub tasks: usize,
    pub parts: usize,
    pub defers_errors: bool,
    pub whole_bytes: u64,
    pub work: Work,
}

#[derive(Serialize, Deserialize)]
pub enum Work {
    Split(Split),
    /// The phase, on the task's inputs.
    Inputs,
    /// Dealing out what the phase has sent, to the ranges with these bounds.
    Deal(Vec<u8>),
}

#[derive(Serialize, Deserialize)]
pub struct Report {
    /// What travels of all parts, and the memory that each then takes.
    pub bytes: u64,
    pub sizes: Vec<u64>,
    pub sample: Option<Vec<u8>>,
    pub notes: Notes,
}

pub fn encode(message: &impl Serialize) -> Result<Vec<u8>> {
    let failed = |_| {
        plain(error!(
            Code::BAD_VALUE,
            "a path that is not UTF-8 cannot be sent to a worker"
        ))
    };
    postcard::to_allocvec(message).map_err(failed)
}

pub fn decode_start<T: DeserializeOwned>(bytes: &[u8]) -> Result<(T, &[u8])> {
    postcard::take_from_bytes(bytes).map_err(|cause| {
        plain(error!(
            Code::INTERNAL,
            "a task's message is damaged: {cause}"
        ))
    })
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    decode_start(bytes).map(|(message, _)| message)
}
