//! Loops over plain slices and bits, which the kernels of every crate share. They know nothing of columns.

pub mod cpu;
pub mod masks;
pub mod rows;
pub mod slices;
pub mod threshold;
