//! JSON, BSON and CSV have no index of their rows, so before threads can parse a file at once, it must be divided where
//! documents begin: a stream into [`chunks`], a file into [`blocks`], and a task's byte range at [`boundaries`].

pub mod blocks;
pub mod boundaries;
pub mod chunks;
pub mod row_source;
