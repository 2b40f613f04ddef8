//! What a batch is made of. Documents have no schema, so each batch chooses the layout of each of its columns.

pub mod arrays;
pub mod batch;
pub mod column;
pub mod fixed;
pub mod mixed;
pub mod objects;
