//! Runs a pipeline here and on MongoDB, and tells a real difference from one that MongoDB allows.
//!
//! Internal to aggrow: this interface changes without notice.

mod answer;
mod comparison;
mod decide;
mod indexes;
mod judge;
mod legal;
mod load;
pub mod report;
mod runner;
mod server;
mod verdict;

pub use answer::{Answer, Trouble};
pub use comparison::{Outcome, Subject, Timing};
pub use server::{Scratch, Server};
pub use verdict::{Difference, Reason, Verdict};
