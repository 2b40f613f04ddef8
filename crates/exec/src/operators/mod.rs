//! The physical operators. Each is a [transform](crate::runtime::transform), a [sink](crate::runtime::sink) or the origin
//! of a stream. It is told what to do by the planner, is handed its children ready to run, and displays as its line in
//! `explain`.

pub mod aggregate;
pub mod annotate;
pub mod branches;
pub mod bucket_auto;
pub mod densify;
pub mod documents;
pub mod facet;
pub mod fetch;
pub mod filter;
pub mod join;
pub mod limit;
pub mod measure;
pub mod project;
pub mod redact;
pub mod replace;
pub mod scan;
pub mod search;
pub mod selection;
pub mod sort;
pub mod top_k;
pub mod unwind;
pub mod window;
pub mod write;
