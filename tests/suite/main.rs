//! The tests that run whole pipelines. They are one binary, which keeps the build quick.

mod cases;
mod harness;
