//! Runs the argument PIPELINE up to the query that gives its result. A literal pipeline is that query itself.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use aggrow::Catalog;
use aggrow_script::{Console, Ending, Session, Settings, Subject, Values};

use crate::arguments::QueryArguments;
use crate::failure::Failure;
use crate::query::Program;
use crate::terminal;

/// How long after its time limit a script may take to notice. It cannot in the midst of a built-in function, or of a
/// `print` that nobody reads.
const GRACE: Duration = Duration::from_millis(500);

/// Where `print` writes.
#[derive(Clone, Copy)]
pub enum Printing {
    ToOutput,
    /// Standard output has something that text among it would spoil.
    ToErrors,
}

impl Console for Printing {
    fn print(&self, text: &str) -> io::Result<()> {
        let printed = match self {
            Printing::ToOutput => print_to(io::stdout(), text),
            Printing::ToErrors => print_to(io::stderr(), text),
        };
        if printed
            .as_ref()
            .is_err_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
        {
            Failure::ClosedPipe.exit();
        }
        printed
    }

    fn warn(&self, warning: &str) {
        terminal::warning(warning);
    }
}

fn print_to(mut out: impl Write + IsTerminal, text: &str) -> io::Result<()> {
    let text = if out.is_terminal() {
        terminal::escaped(text)
    } else {
        text.to_owned()
    };
    out.write_all((text + "\n").as_bytes())
}

/// Ends the process soon after that time, unless the sender has been dropped.
fn watchdog(time: Duration) -> Sender<()> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        if receiver.recv_timeout(time.saturating_add(GRACE)) == Err(RecvTimeoutError::Timeout) {
            Failure::timed_out(time).exit();
        }
    });
    sender
}

/// Of two syntax errors, that of the literal parser is clearer, unless JavaScript's parser came further.
fn clearer(of_script: aggrow::Error, of_literal: aggrow::Error) -> aggrow::Error {
    let line = |error: &aggrow::Error| error.position().map(|(line, _)| line);
    let end = |error: &aggrow::Error| error.span().map(|span| span.end);
    let is_slip = of_script.message().starts_with("SyntaxError")
        && line(&of_literal) >= line(&of_script)
        && end(&of_literal) >= of_script.span().map(|span| span.start)
        && !of_literal.message().starts_with("a pipeline is");
    if is_slip { of_literal } else { of_script }
}

impl QueryArguments {
    pub fn evaluate(
        &self,
        argument: &str,
        catalog: &Catalog,
        printing: Printing,
    ) -> Result<Ending, Failure> {
        let (text, fault) = match self.program(argument)? {
            Program::Script { text, fault } => (text, fault),
            Program::Literal(pipeline) => {
                let subject = Subject {
                    pipeline,
                    catalog: catalog.clone(),
                };
                return Ok(Ending {
                    last_query: Some(subject.clone()),
                    result: Some(Values {
                        subject,
                        is_wrapped: false,
                    }),
                    engine: self.engine(),
                    status: 0,
                });
            }
        };
        let _watchdog = self.reading.timeout.map(watchdog);
        let session = Session::new(Settings {
            engine: self.engine(),
            catalog: catalog.clone(),
            options: self.with_options(aggrow::Pipeline::from_text("")),
            default_collection: self.reading.from.clone(),
            variables: self.globals.clone(),
            console: Box::new(printing),
            is_interrupted: Arc::default(),
        })?;
        Ok(session.run(&text).map_err(|error| clearer(error, fault))?)
    }

    /// The query that `explain` and `compare` are about. A script's `$out` writes no file for them.
    pub fn last_query(&self, argument: &str, catalog: &Catalog) -> Result<Subject, Failure> {
        let mut files = aggrow_io::Catalog::from(catalog.clone());
        let output_folder = files.output_folder.take();
        let last = self
            .evaluate(argument, &files.into(), Printing::ToErrors)?
            .last_query;
        let Subject { pipeline, catalog } =
            last.ok_or_else(|| Failure::Usage("the script runs no query".to_owned()))?;
        let mut files = aggrow_io::Catalog::from(catalog);
        files.output_folder = output_folder;
        Ok(Subject {
            pipeline,
            catalog: files.into(),
        })
    }
}
