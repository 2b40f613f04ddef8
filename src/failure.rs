//! The ways in which a command can fail, and how each is reported.

use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use aggrow_engine::printable_message;

use crate::arguments::ErrorFormat;
use crate::terminal::label;

const INTERNAL_ERROR: i32 = 1;
const BAD_VALUE: i32 = 2;
const NO_SUCH_PATH: i32 = 29;
const FILE_STREAM_FAILED: i32 = 39;
const TIMED_OUT: i32 = 50;

/// How long standard error may take to accept the report of a timeout.
const REPORTING_TIME: Duration = Duration::from_secs(1);

/// What the latest panic said. It is not printed at once, because the engine turns the Parquet and Arrow libraries'
/// panics on damaged files into ordinary errors.
pub static PANIC: Mutex<String> = Mutex::new(String::new());

/// As `--error-format` asks.
pub static ERROR_FORMAT: OnceLock<ErrorFormat> = OnceLock::new();

pub enum Failure {
    Engine(aggrow::Error),
    /// A fault outside the engine, with MongoDB's code for it.
    Fault(i32, String),
    /// The command line is wrong.
    Usage(String),
    /// Whoever was reading the output has stopped, as `head` does.
    ClosedPipe,
    /// All has been said, and only the exit status is left.
    Status(u8),
}

impl From<aggrow_compare::Trouble> for Failure {
    fn from(aggrow_compare::Trouble(message): aggrow_compare::Trouble) -> Failure {
        Failure::Usage(message)
    }
}

impl From<aggrow::Error> for Failure {
    fn from(error: aggrow::Error) -> Failure {
        let is_closed = error
            .output_error()
            .is_some_and(|cause| cause.kind() == ErrorKind::BrokenPipe);
        match error.code() {
            _ if is_closed => Failure::ClosedPipe,
            INTERNAL_ERROR => Failure::bug(error.message()),
            _ => Failure::Engine(error),
        }
    }
}

impl Failure {
    pub fn io(path: &Path, cause: &io::Error) -> Failure {
        let message = format!("{}: {cause}", path.to_string_lossy().escape_debug());
        match cause.kind() {
            ErrorKind::BrokenPipe => Failure::ClosedPipe,
            ErrorKind::NotFound => Failure::Fault(NO_SUCH_PATH, message),
            _ => Failure::Fault(FILE_STREAM_FAILED, message),
        }
    }

    /// The same with the place at which writing failed. A fault in reading has its place already.
    pub fn within(self, place: &str) -> Failure {
        match self {
            Failure::Engine(error) if error.output_error().is_some() => {
                Failure::Fault(error.code(), format!("{place}: {}", error.message()))
            }
            other => other,
        }
    }

    /// The latest panic, or else what the engine said.
    pub fn bug(said: &str) -> Failure {
        let panic = PANIC.lock().unwrap_or_else(PoisonError::into_inner);
        let description = if panic.is_empty() { said } else { &panic };
        Failure::Fault(
            INTERNAL_ERROR,
            format!("this is a bug in aggrow: {description}"),
        )
    }

    /// For what the library refuses before any work, because of how it was called.
    pub fn usage(error: aggrow::Error) -> Failure {
        Failure::Usage(error.message().to_owned())
    }

    /// After a timeout, ends the process soon even if nothing can be reported: standard error may be the same pipe as
    /// the output that nobody reads.
    pub fn limit_reporting(&self) {
        let code = match self {
            Failure::Engine(error) => error.code(),
            Failure::Fault(code, _) => *code,
            _ => return,
        };
        if code == TIMED_OUT {
            std::thread::spawn(|| {
                std::thread::sleep(REPORTING_TIME);
                std::process::exit(1)
            });
        }
    }

    pub fn timed_out(time: Duration) -> Failure {
        Failure::Fault(
            TIMED_OUT,
            format!("the script was stopped at its time limit of {time:?}"),
        )
    }

    /// Reports it and ends the process, from wherever there is no way back to `main`.
    pub fn exit(&self) -> ! {
        self.limit_reporting();
        std::process::exit(self.report().into())
    }

    pub fn text(&self) -> String {
        match self {
            Failure::Engine(error) => error.to_string(),
            Failure::Fault(_, message) | Failure::Usage(message) => message.clone(),
            Failure::ClosedPipe | Failure::Status(_) => String::new(),
        }
    }

    /// Gives the exit status.
    pub fn report(&self) -> u8 {
        let (code, message, text, status) = match self {
            Failure::ClosedPipe => return 0,
            Failure::Status(status) => return *status,
            Failure::Engine(error) => {
                let place = error
                    .position()
                    .map(|(line, column)| format!(" (line {line}, column {column})"));
                (
                    error.code(),
                    format!("{}{}", error.message(), place.unwrap_or_default()),
                    error.to_string(),
                    1,
                )
            }
            // A bug is no fault of the pipeline or the data, and has the status of a Rust panic.
            Failure::Fault(INTERNAL_ERROR, message) => {
                (INTERNAL_ERROR, message.clone(), message.clone(), 101)
            }
            Failure::Fault(code, message) => (
                *code,
                message.clone(),
                format!("{message} (code {code})"),
                1,
            ),
            Failure::Usage(message) => (BAD_VALUE, message.clone(), message.clone(), 2),
        };
        let [message, text] = [message, text].map(|lines| {
            let shown: Vec<String> = lines.lines().map(printable_message).collect();
            shown.join("\n")
        });
        _ = match ERROR_FORMAT.get().unwrap_or(&ErrorFormat::Text) {
            ErrorFormat::Text => writeln!(io::stderr(), "{} {text}", label("error", 31)),
            ErrorFormat::Json => writeln!(
                io::stderr(),
                "{}",
                serde_json::json!({"code": code, "message": message})
            ),
        };
        status
    }
}
