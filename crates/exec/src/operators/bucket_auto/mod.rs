//! `$bucketAuto`: the input is buffered, its keys are sorted to find the buckets, and a hash aggregate by each row's
//! bucket does the rest.

mod boundaries;
mod merged_objects;
mod sink;

pub use sink::{BucketAuto, BucketAutoSink, BucketOutput, OutputSource};
