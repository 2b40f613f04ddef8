//! The tests that run whole pipelines. They are one binary, which keeps the build quick.

mod cases;
mod cluster;
mod command;
mod compare;
mod conformance;
mod damage;
mod embedding;
mod formats;
mod fuzz;
mod harness;
mod inputs;
mod joins;
mod messy;
mod model;
mod mongod;
mod operators;
mod optimizer;
mod parquet_decoding;
mod parquet_input;
mod resources;
mod serve;
mod stored;
mod windows;
