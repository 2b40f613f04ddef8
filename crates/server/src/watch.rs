//! Stops the query that a connection's thread waits for, once its time is up or its client has gone.
//!
//! A cursor can move between connections, so the engine asks the thread that waits, and not the one that began.

use std::cell::{Cell, OnceCell};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use aggrow_value::{Error, Result, codes, ensure, error};

codes! { TIMED_OUT = 50, CANCELLED = 11601 }

thread_local! {
    static SOCKET: OnceCell<Arc<TcpStream>> = const { OnceCell::new() };
    static DEADLINE: Cell<Option<Instant>> = const { Cell::new(None) };
}

pub fn set_socket(socket: Arc<TcpStream>) {
    SOCKET.with(|own| {
        own.get_or_init(|| socket);
    });
}

fn is_late() -> bool {
    DEADLINE
        .get()
        .is_some_and(|deadline| Instant::now() >= deadline)
}

pub fn is_time_to_stop() -> bool {
    is_late() || SOCKET.with(|socket| socket.get().is_some_and(|socket| has_ended(socket)))
}

/// The same as an error, for a wait outside the engine.
pub fn check() -> Result<()> {
    ensure!(!is_time_to_stop(), CANCELLED, "the query was cancelled");
    Ok(())
}

/// Unlike a peek, this sees the end behind bytes that have not been read, such as the farewell of TLS.
#[cfg(target_os = "linux")]
fn has_ended(socket: &TcpStream) -> bool {
    let mut asked = libc::pollfd {
        fd: std::os::fd::AsRawFd::as_raw_fd(socket),
        events: libc::POLLRDHUP,
        revents: 0,
    };
    // SAFETY: it is given one valid entry, for a descriptor that is open, and does not wait.
    unsafe { libc::poll(&mut asked, 1, 0) > 0 }
}

#[cfg(not(target_os = "linux"))]
fn has_ended(socket: &TcpStream) -> bool {
    let peeked = socket
        .set_nonblocking(true)
        .and_then(|()| socket.peek(&mut [0]));
    let is_open = peeked.map_or_else(
        |cause| cause.kind() == std::io::ErrorKind::WouldBlock,
        |count| count > 0,
    );
    socket.set_nonblocking(false).is_err() || !is_open
}

/// The engine knows only that it was cancelled. This tells whether the time was the cause.
pub fn named(error: Error) -> Error {
    match error.code() {
        CANCELLED if is_late() => error!(TIMED_OUT, "the query was stopped at its time limit"),
        _ => error,
    }
}

/// Works for at most the time that is left, and takes what it used from that.
pub fn within<T>(left: &mut Option<Duration>, work: impl FnOnce() -> Result<T>) -> Result<T> {
    timed(left, || work().map_err(named))
}

/// The same for work that keeps its errors.
pub fn timed<T>(left: &mut Option<Duration>, work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    DEADLINE.set(left.and_then(|left| start.checked_add(left)));
    let outcome = work();
    DEADLINE.set(None);
    *left = left.map(|left| left.saturating_sub(start.elapsed()));
    outcome
}
