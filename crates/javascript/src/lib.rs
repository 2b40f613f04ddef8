//! QuickJS in a sandbox, with BSON's types. It runs the code of `$function`, `$where` and `$accumulator`, and scripts.
//!
//! QuickJS's own library of files and processes is not compiled in, and no module can be loaded. Code can reach only the
//! language itself, and the functions that its host defines.
//!
//! Internal to aggrow: this interface changes without notice.

mod from_js;
mod heap;
mod interpreters;
mod sandbox;
mod to_js;
mod types;

pub use from_js::from_js;
pub use interpreters::Interpreters;
pub use sandbox::{JAVASCRIPT_FAILED, Limits, Sandbox, Thrown, install, throw};
pub use to_js::to_js;
