//! The data structures and algorithms that several operators are built from. They know no operator.

pub mod buckets;
pub mod key_table;
pub mod merged_object;
pub mod parallel;
pub mod paths;
pub mod sort;
pub mod spread;
pub mod top_k;
