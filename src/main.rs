//! The `aggrow` binary.

use std::io::Write;
use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let status = aggrow_cli::main(std::env::args_os().collect());
    _ = std::io::stdout().flush();
    exit(status)
}

/// The allocator's exit handler gives memory back piece by piece, which the system is about to do at once.
#[cfg(unix)]
fn exit(status: u8) -> ExitCode {
    // SAFETY: all output has been written, and no other handler has work to do.
    unsafe { libc::_exit(status.into()) }
}

#[cfg(not(unix))]
fn exit(status: u8) -> ExitCode {
    status.into()
}
