//! The tests that run whole pipelines. They are one binary, which keeps the build quick.

mod cases;
mod command;
mod harness;
mod inputs;
mod joins;
mod messy;
mod model;
mod operators;
mod optimizer;
mod parquet_input;
mod windows;
