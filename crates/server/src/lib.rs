//! MongoDB's wire protocol over a folder of files, read-only.
//!
//! Internal to aggrow: this interface changes without notice.

mod activity;
mod commands;
mod connection;
mod cursors;
mod databases;
mod declarations;
mod declared;
mod listener;
mod listings;
mod login;
mod queries;
mod replies;
mod results;
mod spool;
mod statistics;
mod status;
mod turns;
mod watch;
pub mod wire;
mod withheld;

pub use listener::{Server, Settings};
pub use login::Account;

/// A connection that panics leaves what all share in a usable state.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// The largest document that MongoDB's clients take.
const MAX_DOCUMENT_BYTES: usize = 16 << 20;

fn random<const N: usize>() -> aggrow_value::Result<[u8; N]> {
    let mut bytes = [0; N];
    let failed = |cause| {
        aggrow_value::error!(
            aggrow_value::Code::INTERNAL,
            "there is no randomness: {cause}"
        )
    };
    getrandom::fill(&mut bytes).map(|()| bytes).map_err(failed)
}
