//! `$setWindowFields`. A sort comes before it, so each partition arrives whole and in order.
//!
//! The input is divided into *chunks*, usually of whole partitions, which threads compute apart. A frame is followed with
//! two stacks or an ordered set: it is never recomputed, and never subtracted from.

mod calculus;
mod carry;
mod chunk;
mod chunker;
mod cursor;
mod frames;
mod functions;
mod merged_objects;
mod output;
mod percentiles;
mod picks;
mod sequence;
mod sets;
mod sink;
mod spec;
mod statistics;
mod totals;

pub use sink::WindowSink;
pub use spec::{Reach, Window, WindowColumn};
