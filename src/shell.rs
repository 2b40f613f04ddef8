//! `aggrow shell`: a prompt at which each input runs as a script would, and its value is shown a page at a time.

mod completion;

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use aggrow::{Catalog, Engine, Format, Pipeline};
use aggrow_engine::{SharedLimit, coloured};
use aggrow_script::{Reply, Session, Settings, Values, statements};
use aggrow_value::Constant;
use clap::Args;
use completion::Completion;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Editor};

use crate::arguments::{ReadArguments, WriteArguments, named_value};
use crate::failure::Failure;
use crate::output::Output;
use crate::script::Printing;
use crate::sources::Sources;
use crate::terminal;

const HISTORY_VARIABLE: &str = "AGGROW_HISTORY";
const HISTORY_FILE: &str = ".aggrow_history";
const HISTORY_SIZE: usize = 1000;

/// As in mongosh.
const PAGE_SIZE: usize = 20;

pub const EXAMPLES: &str = "\
Examples:
  aggrow shell dump
  aggrow shell orders.parquet --format table";

const HELP: &str = "\
show dbs, show collections   what there is
use NAME                     another database
db.NAME.find(), aggregate()  queries, as in mongosh; Tab completes
it                           the next page of the last result
format table                 another format, such as shell or json
exit                         or Ctrl-D; Ctrl-C stops only a query";

#[derive(Args)]
pub struct ShellArguments {
    /// A dump, a folder whose files are collections, or one file
    path: Option<PathBuf>,

    /// A global variable
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = named_value)]
    globals: Vec<(String, Constant)>,

    /// The folder in which $out and $merge also write NAME.bson
    #[arg(long, value_name = "PATH")]
    out_dir: Option<PathBuf>,

    /// Refuse what MongoDB refuses and aggrow would accept
    #[arg(long)]
    strict: bool,

    #[command(flatten)]
    reading: ReadArguments,

    #[command(flatten)]
    writing: WriteArguments,
}

struct Shell {
    session: Rc<Session>,
    /// It writes the pages, which are at hand, and so has no timeout.
    engine: Engine,
    writing: WriteArguments,
    page_size: usize,
}

/// An empty variable turns the history off.
fn history_file() -> Option<PathBuf> {
    match std::env::var_os(HISTORY_VARIABLE) {
        Some(path) => (!path.is_empty()).then(|| path.into()),
        None => Some(std::env::home_dir()?.join(HISTORY_FILE)),
    }
}

fn terminal_failed(cause: impl std::error::Error + Send + Sync + 'static) -> Failure {
    Failure::io(Path::new("the terminal"), &io::Error::other(cause))
}

impl ShellArguments {
    fn open(mut self) -> Result<Shell, Failure> {
        let mut catalog: Catalog = match &self.path {
            Some(path) => self.reading.database(path, false)?,
            None => self.reading.catalog(&[], false)?,
        };
        if let Some(folder) = &self.out_dir {
            catalog.set_output_folder(folder);
        }
        let is_interrupted = Arc::new(AtomicBool::new(false));
        let interrupt = is_interrupted.clone();
        ctrlc::set_handler(move || interrupt.store(true, Relaxed)).map_err(terminal_failed)?;
        let mut engine = self.reading.engine().strict(self.strict);
        let session = Session::new(Settings {
            engine: engine.clone(),
            catalog,
            options: Pipeline::from_text(""),
            default_collection: None,
            variables: self.globals,
            console: Box::new(Printing::ToOutput),
            is_interrupted,
        })?;
        *SharedLimit::timeout(&mut engine) = None;
        let usual_size = if io::stdout().is_terminal() {
            PAGE_SIZE
        } else {
            0
        };
        let page_size = self.writing.max_rows.take().unwrap_or(usual_size);
        self.writing.format.get_or_insert(Format::Shell);
        Ok(Shell {
            session: Rc::new(session),
            engine,
            writing: self.writing,
            page_size: if page_size == 0 {
                u32::MAX as usize
            } else {
                page_size
            },
        })
    }

    /// Inputs that come from a pipe make the exit status 1 if any of them fails.
    pub fn run(self) -> Result<(), Failure> {
        let mut shell = self.open()?;
        let config = Config::builder()
            .completion_type(CompletionType::List)
            .max_history_size(HISTORY_SIZE);
        let mut editor: Editor<Completion, FileHistory> = config
            .and_then(|config| Editor::with_config(config.build()))
            .map_err(terminal_failed)?;
        editor.set_helper(Some(Completion::new(&shell.session)));
        let is_interactive = io::stdin().is_terminal();
        let history = history_file().filter(|_| is_interactive);
        if let Some(file) = &history {
            _ = editor.load_history(file);
        }
        if is_interactive {
            terminal::note("Try show collections, or help.");
        }
        let mut status = 0;
        loop {
            let input = match editor.readline(&shell.prompt()) {
                Ok(input) => input,
                Err(ReadlineError::Interrupted) => continue,
                Err(ReadlineError::Eof) => break,
                Err(cause) => return Err(terminal_failed(cause)),
            };
            _ = editor.add_history_entry(&input);
            if let Some(file) = &history {
                _ = editor.append_history(file);
            }
            match shell.obey(input.trim()) {
                Ok(()) => {}
                Err(Failure::Status(own)) => {
                    status = status.max(own);
                    break;
                }
                Err(Failure::ClosedPipe) => break,
                Err(failure) => {
                    failure.report();
                    status = (!is_interactive).into();
                }
            }
        }
        if status == 0 {
            Ok(())
        } else {
            Err(Failure::Status(status))
        }
    }
}

fn print(text: &str) -> Result<(), Failure> {
    writeln!(io::stdout(), "{text}")
        .map_err(|cause| Failure::io(Path::new("standard output"), &cause))
}

fn elapsed(time: Duration) -> String {
    match time.as_secs_f64() {
        seconds @ ..1.0 => format!("{:.0} ms", (seconds * 1000.0).ceil()),
        seconds => format!("{seconds:.2} s"),
    }
}

impl Shell {
    fn prompt(&self) -> String {
        format!(
            "{}> ",
            terminal::escaped(&self.session.names("database", "").concat())
        )
    }

    fn obey(&mut self, input: &str) -> Result<(), Failure> {
        match Vec::from_iter(input.trim_end_matches(';').split_whitespace())[..] {
            [] => Ok(()),
            ["help"] => print(HELP),
            ["exit" | "quit" | ".exit"] => Err(Failure::Status(0)),
            ["format", name] => self.set_format(name),
            ["cls" | "clear"] => console::Term::stdout()
                .clear_screen()
                .map_err(terminal_failed),
            _ => statements(input)
                .into_iter()
                .try_for_each(|statement| self.evaluate(statement)),
        }
    }

    fn set_format(&mut self, name: &str) -> Result<(), Failure> {
        let format = text_formats().find(|format| format.name() == name);
        let known = || Vec::from_iter(text_formats().map(Format::name)).join(", ");
        self.writing.format =
            Some(format.ok_or_else(|| Failure::Usage(format!("the formats are {}", known())))?);
        Ok(())
    }

    fn evaluate(&self, input: &str) -> Result<(), Failure> {
        let is_terminal = io::stdout().is_terminal();
        let shown = |text: &str| {
            if is_terminal {
                terminal::escaped(text)
            } else {
                text.to_owned()
            }
        };
        let start = Instant::now();
        let reply = self.session.reply(
            input,
            self.page_size,
            self.writing.format != Some(Format::Shell),
        )?;
        let mut notes =
            Vec::from_iter(self.session.has_queried().then(|| elapsed(start.elapsed())));
        match reply {
            Reply::Nothing => {}
            Reply::Quit(status) => return Err(Failure::Status(status)),
            Reply::Text(text) => print(&shown(&text))?,
            Reply::Value(text) => print(&coloured(
                shown(&text),
                is_terminal && terminal::has_colour(),
            ))?,
            Reply::Page { values, has_more } => {
                self.write(&values)?;
                notes.extend(has_more.then(|| "type it for more".to_owned()));
            }
        }
        if is_terminal && !notes.is_empty() {
            terminal::note(&notes.join("; "));
        }
        Ok(())
    }

    fn write(
        &self,
        Values {
            subject,
            is_wrapped,
        }: &Values,
    ) -> Result<(), Failure> {
        let mut output = Output::new(&self.writing, None, Format::Shell)?;
        output.is_wrapped = *is_wrapped;
        let query = self.engine.prepare(&subject.pipeline, &subject.catalog)?;
        output.deliver(&query, &Sources::new(&subject.catalog, &[]))
    }
}

fn text_formats() -> impl Iterator<Item = Format> {
    Format::ALL
        .into_iter()
        .filter(|format| !matches!(format, Format::Bson | Format::Parquet | Format::Arrow))
}
