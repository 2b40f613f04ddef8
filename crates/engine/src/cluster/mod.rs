//! A query in several processes. A [`Job`] says which tasks to run, and a [`Worker`] runs one; whoever has a scheduler
//! carries their bytes and [`ShuffleBlock`]s between them. A task gives the same result however often it is run.

mod job;
mod messages;
mod output;
mod shuffle_block;
mod worker;

pub use job::{Job, Layout, Round, Step, Task};
pub use output::{ObjectUrl, ResultProfile};
pub use shuffle_block::ShuffleBlock;
pub use worker::{TaskInputs, TaskOutput, Worker};
