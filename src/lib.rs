//! The `aggrow` command, for its binary and for the Python package. Internal: this interface changes without notice.

mod arguments;
mod compare;
mod failure;
mod output;
mod query;
mod serve;
mod terminal;

use std::backtrace::Backtrace;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::sync::PoisonError;

use aggrow::{Format, Results};
use arguments::{Arguments, Command, OutputFormat};
use clap::{CommandFactory, Parser};
use failure::{Failure, PANIC};
use output::Output;
use terminal::Progress;

/// Parsing recurses as deep as a pipeline nests, which can outgrow a main thread's stack.
const STACK_BYTES: usize = 64 << 20;

/// Runs a command line, whose first word is the program, and gives the exit status. It takes over the process.
pub fn main(arguments: Vec<OsString>) -> u8 {
    let Arguments {
        command,
        error_format,
    } = Arguments::parse_from(arguments);
    // SAFETY: ignoring a signal runs no code. A file that outgrows its quota then gives an error, as a full disk does.
    #[cfg(unix)]
    unsafe {
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN)
    };
    std::panic::set_hook(Box::new(|panic| {
        *PANIC.lock().unwrap_or_else(PoisonError::into_inner) =
            format!("{panic}\n{}", Backtrace::capture());
    }));
    let outcome = match std::thread::Builder::new()
        .stack_size(STACK_BYTES)
        .spawn(|| run(command))
    {
        Ok(thread) => thread.join().unwrap_or_else(|_| Err(Failure::bug(""))),
        Err(cause) => Err(Failure::io(Path::new("starting a thread"), &cause)),
    };
    outcome.map_or_else(|failure| failure.report(error_format), |()| 0)
}

fn run(command: Command) -> Result<(), Failure> {
    let print = |text: &[u8]| {
        io::stdout()
            .write_all(text)
            .map_err(|cause| Failure::io(Path::new("standard output"), &cause))
    };
    match command {
        Command::Run {
            query,
            output,
            writing,
        } => {
            let (output, (query, catalog)) = (
                Output::new(&writing, output, OutputFormat::Shell)?,
                query.prepare()?,
            );
            output.deliver(&query, &catalog, Ok)
        }
        Command::Explain { query, analyze } => {
            let (query, _) = query.prepare()?;
            let analysis = analyze
                .then(|| (Progress::start(&query), query.run()?.analyze()).1)
                .transpose();
            terminal::warn(&query);
            print((query.explain() + &analysis?.unwrap_or_default()).as_bytes())
        }
        Command::Convert {
            input,
            output,
            reading,
            writing,
        } => {
            if writing.format.is_none()
                && Format::of_path(&output).is_none()
                && output != Path::new("-")
            {
                return Err(Failure::Usage(format!(
                    "the ending of {output:?} names no format; give --format"
                )));
            }
            let output = Output::new(&writing, Some(output), OutputFormat::Shell)?;
            let (query, catalog) = reading.everything(&[input])?;
            output.deliver(&query, &catalog, Ok)
        }
        Command::Schema {
            inputs,
            reading,
            writing,
        } => {
            let (output, (query, catalog)) = (
                Output::new(&writing, None, OutputFormat::Table)?,
                reading.everything(&inputs)?,
            );
            output.deliver(&query, &catalog, Results::schema)
        }
        Command::Compare(arguments) => arguments.run(),
        Command::Serve(arguments) => arguments.run(),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "aggrow", &mut script);
            print(&script)
        }
    }
}
