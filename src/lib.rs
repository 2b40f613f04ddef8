//! The `aggrow` command, for its binary and for the Python package. Internal: this interface changes without notice.

mod allocator;
mod arguments;
mod columns;
mod compare;
mod convert;
mod failure;
mod list;
mod output;
mod query;
mod script;
mod serve;
mod shell;
mod sources;
mod terminal;

use std::backtrace::Backtrace;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::sync::PoisonError;

use aggrow::{Engine, Format, Query};
use aggrow_engine::{PreparedQuery, printable_message};
use aggrow_script::Subject;
use arguments::{Arguments, Command, QueryArguments};
use clap::{CommandFactory, Parser};
use failure::{ERROR_FORMAT, Failure, PANIC};
use output::{MAX_ROWS, Output};
use sources::{Sources, is_same_file};
use terminal::Progress;

/// Parsing recurses as deep as a pipeline nests, which can outgrow a main thread's stack.
const STACK_BYTES: usize = 64 << 20;

/// Runs a command line, whose first word is the program, and gives the exit status. It takes over the process.
pub fn main(arguments: Vec<OsString>) -> u8 {
    let Arguments {
        command,
        error_format,
    } = parse(&arguments).unwrap_or_else(|error| error.exit());
    _ = ERROR_FORMAT.set(error_format);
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
    outcome.map_or_else(|failure| failure.report(), |()| 0)
}

/// clap quotes the word that it refuses, so its error is made again from words that are short and have no secrets.
fn parse(words: &[OsString]) -> Result<Arguments, clap::Error> {
    Arguments::try_parse_from(words).map_err(|error| {
        let shown = words
            .iter()
            .map(|word| printable_message(&word.to_string_lossy()));
        Arguments::try_parse_from(shown)
            .err()
            .unwrap_or_else(|| clap::Error::new(error.kind()))
    })
}

/// A pipeline in JSON passes for documents, so its file must not be among those that it reads.
fn prepare(
    arguments: &QueryArguments,
    engine: &Engine,
    subject: &Subject,
) -> Result<Query, Failure> {
    let Subject { pipeline, catalog } = subject;
    let query = engine.prepare(pipeline, catalog)?;
    let pipeline = Path::new(&arguments.pipeline);
    if catalog.is_input(pipeline) {
        let inputs = PreparedQuery::of(&query).inputs().unwrap_or_default();
        let mut files = inputs.iter().flat_map(|input| input.located.names());
        if files.any(|file| is_same_file(file.as_ref(), pipeline)) {
            return Err(Failure::Usage(format!(
                "{pipeline:?} is the pipeline's own file, and would be read as documents; \
                 move it, or choose files with a glob"
            )));
        }
    }
    Ok(query)
}

fn run_query(arguments: &QueryArguments, mut output: Output) -> Result<(), Failure> {
    let catalog = arguments.catalog()?;
    let sources = Sources {
        catalog: &catalog,
        inputs: &arguments.inputs,
        pipelines: &[arguments.pipeline.clone().into()],
    };
    output.protect(&sources)?;
    let ending = arguments.evaluate(&arguments.pipeline, &catalog, output.printing())?;
    match ending.result {
        Some(result) => {
            output.is_wrapped = result.is_wrapped;
            output.deliver(
                &prepare(arguments, &ending.engine, &result.subject)?,
                &sources,
            )
        }
        None if ending.status != 0 => Err(Failure::Status(ending.status)),
        None if output.has_file() => Err(Failure::Usage(
            "the script's last statement has no value, so -o has nothing to write".to_owned(),
        )),
        None => Ok(()),
    }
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
        } => run_query(
            &query,
            Output::new(&writing, output, Format::Shell)?.with_max_rows(MAX_ROWS),
        ),
        Command::Shell(arguments) => arguments.run(),
        Command::List {
            path,
            reading,
            writing,
        } => list::collections(
            &path,
            &reading,
            &Output::new(&writing, None, Format::Table)?,
        ),
        Command::Explain { query, analyze } => {
            let subject = query.last_query(&query.pipeline, &query.catalog()?)?;
            let query = prepare(&query, &query.engine(), &subject)?;
            let text = if analyze {
                analyzed(&query)
            } else {
                Ok(query.explain())
            };
            terminal::warn(&query);
            print(text?.as_bytes())
        }
        Command::Convert {
            input,
            output,
            reading,
            writing,
        } => convert::run(input, output, &reading, &writing),
        Command::Schema {
            inputs,
            db,
            reading,
            writing,
        } => {
            let output = Output::new(&writing, None, Format::Table)?;
            match db {
                Some(path) => list::schemas(&path, &reading, &output),
                None => list::schema(&inputs, &reading, &output),
            }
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

/// The text of `explain`, in which the physical plan has the figures of a run.
fn analyzed(query: &Query) -> aggrow::Result<String> {
    let _progress = Progress::start(query);
    let analysis = query.run()?.analyze()?;
    Ok(PreparedQuery::of(query).explain_logical() + &analysis)
}
