//! The `aggrow` command.

mod arguments;
mod failure;
mod output;
mod query;

use std::backtrace::Backtrace;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::ExitCode;
use std::sync::{Mutex, PoisonError};

use arguments::{Arguments, Command};
use clap::Parser;
use failure::Failure;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Parsing recurses as deep as a pipeline nests, which can outgrow a main thread's stack.
const STACK_BYTES: usize = 64 << 20;

/// What the latest panic said. It is not printed at once, because the engine turns the Parquet library's panics on
/// damaged files into ordinary errors.
static PANIC: Mutex<String> = Mutex::new(String::new());

fn main() -> ExitCode {
    let Arguments { command, error_format } = Arguments::parse();
    std::panic::set_hook(Box::new(|panic| {
        *PANIC.lock().unwrap_or_else(PoisonError::into_inner) = format!("{panic}\n{}", Backtrace::capture());
    }));
    let outcome = match std::thread::Builder::new().stack_size(STACK_BYTES).spawn(|| run(command)) {
        Ok(thread) => {
            thread.join().unwrap_or_else(|_| Err(Failure::bug(&PANIC.lock().unwrap_or_else(PoisonError::into_inner))))
        }
        Err(cause) => Err(Failure::io(Path::new("starting a thread"), &cause)),
    };
    outcome.map_or_else(|failure| failure.report(error_format), |()| ExitCode::SUCCESS)
}

fn run(command: Command) -> Result<(), Failure> {
    match command {
        Command::Run { query, output, format } => {
            let format = output::choose_format(format, output.as_deref())?;
            let (prepared, catalog) = query.prepare()?;
            let results = query::start(&prepared)?;
            match output {
                Some(path) => output::write_file(results, format, &path, &catalog),
                None => Ok(results.write(format, BufWriter::new(io::stdout().lock()))?),
            }
        }
        Command::Explain { query, analyze } => {
            let (prepared, _) = query.prepare()?;
            let mut report = prepared.explain();
            if analyze {
                report += &query::start(&prepared)?.analyze()?;
            }
            io::stdout().write_all(report.as_bytes()).map_err(|cause| Failure::io(Path::new("standard output"), &cause))
        }
    }
}
