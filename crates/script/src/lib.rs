//! Runs mongosh scripts on files. JavaScript only builds commands and reads their results: every query runs on the engine,
//! and the cursor that a script ends in never passes through JavaScript.
//!
//! ```text
//! text -> source -> session -> mongosh/*.js (db, cursors, print) -> host -> databases -> the engine
//!                                                                             `-> scratch, constraints
//! ```
//!
//! Internal to aggrow: this interface changes without notice.

mod cursor;
mod databases;
mod host;
mod place;
mod scratch;
mod session;
mod source;
mod stop;

pub use databases::Subject;
pub use host::Console;
pub use session::{Ending, Reply, Session, Settings, Values};
pub use source::{is_complete, statements};
