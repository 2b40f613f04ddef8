//! Indexes as a script or a server's client declares them. None is built: they are noted in a collection's metadata,
//! where `$text` and `hint` find them, and a unique one is checked.

mod constraints;
mod definition;

pub use constraints::{Admission, Constraints, Rules};
pub use definition::new_index;
