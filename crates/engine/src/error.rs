//! The public error. The crates beneath know only a span of bytes; a user needs the line, the column and a caret, in text
//! that shows no password and that a terminal will not obey.

mod script_place;
mod secrets;

use std::fmt;
use std::io;
use std::ops::Range;

use aggrow_value::{Code, Span, message};
pub use script_place::ScriptPlace;
use secrets::Secrets;

/// The most characters shown on each side of an error's place.
const CONTEXT: usize = 50;

/// How many bytes on each side of an error's place are searched for secrets.
const SEARCHED_BYTES: usize = 32 << 10;

/// A result whose error is aggrow's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A fault in a pipeline, in its data, or in writing its results.
#[derive(Debug)]
pub struct Error {
    code: i32,
    message: String,
    place: Option<Box<Place>>,
    output: Option<io::Error>,
}

#[derive(Debug)]
struct Place {
    line: usize,
    column: usize,
    span: Range<usize>,
    excerpt: String,
    /// What the text is, in a word.
    whole: &'static str,
}

impl Error {
    /// MongoDB's code for the same fault. 238 means that aggrow does not implement what was asked for,
    /// and 1 that it, or a [`Source`](crate::Source), has a bug.
    pub fn code(&self) -> i32 {
        self.code
    }

    /// The cause, in a sentence. A fault in the data starts with its file, and its line or byte.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The line and the column in the pipeline's text, counted from 1.
    pub fn position(&self) -> Option<(usize, usize)> {
        self.place.as_ref().map(|place| (place.line, place.column))
    }

    /// The same place as bytes of that text.
    pub fn span(&self) -> Option<Range<usize>> {
        self.place.as_ref().map(|place| place.span.clone())
    }

    /// The error of the writer, if writing the results failed.
    pub fn output_error(&self) -> Option<&io::Error> {
        self.output.as_ref()
    }

    pub(crate) fn new(error: aggrow_value::Error, source: &str) -> Error {
        let place = error
            .span()
            .and_then(|span| Place::find(source, span))
            .map(Box::new);
        Error {
            code: error.code().0,
            message: printable_message(error.message()),
            place,
            output: None,
        }
    }

    /// For a fault that has no place in a pipeline.
    pub(crate) fn plain(error: aggrow_value::Error) -> Error {
        Error::new(error, "")
    }

    pub(crate) fn from_output(cause: io::Error) -> Error {
        let message = message::shortened(&format!("cannot write the results: {cause}"));
        Error {
            code: Code::FILE_STREAM_FAILED.0,
            message,
            place: None,
            output: Some(cause),
        }
    }
}

/// The text as any message shows it: without the secrets of its URIs, and with its control characters written as
/// escapes, so that a terminal shows them and does not obey them.
pub fn printable(text: &str) -> String {
    escaped(&Secrets::of(text).hidden_in(0..text.len()))
}

/// The same for an error or a warning, which loses its middle if it is too long to read.
pub fn printable_message(text: &str) -> String {
    message::shortened(&printable(&message::shortened(text)))
}

fn escaped(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if aggrow_value::text::needs_escape(character) {
            shown.extend(character.escape_default())
        } else {
            shown.push(character)
        }
    }
    shown
}

impl Place {
    fn find(source: &str, span: Span) -> Option<Place> {
        let (before, rest) = source.split_at_checked(span.start)?;
        let line = before.matches('\n').count() + 1;
        let before = before.rsplit('\n').next()?;
        let rest = rest.lines().next().unwrap_or_default();
        let column = before.chars().count() + 1;

        // Secrets are found in far more than is shown, since a URI that has been cut no longer looks like one.
        let start = before.ceil_char_boundary(before.len().saturating_sub(SEARCHED_BYTES));
        let before = &before[start..];
        let rest = &rest[..rest.floor_char_boundary(SEARCHED_BYTES)];
        let text = format!("{before}{rest}");
        let secrets = Secrets::of(&text);
        let end = before.len() + rest.get(..span.len).unwrap_or(rest).len();
        let marked = secrets.hidden_in(before.len()..end).chars().count();
        let marked = marked.clamp(1, CONTEXT);
        let rest = secrets.hidden_in(before.len()..text.len());
        let before: Vec<char> = secrets.hidden_in(0..before.len()).chars().collect();

        let ellipsis = |is_cut| if is_cut { "..." } else { "" };
        let shown = |text: String| escaped(&text.replace('\t', " "));
        let leading = shown(
            before[before.len().saturating_sub(CONTEXT)..]
                .iter()
                .collect(),
        );
        let leading = format!("{}{leading}", ellipsis(before.len() > CONTEXT));
        let trailing = shown(rest.chars().take(marked + CONTEXT).collect())
            + ellipsis(rest.chars().count() > marked + CONTEXT);
        let gutter = line.to_string().len();
        let indent = leading.chars().count();
        let excerpt = format!(
            "{line} | {leading}{trailing}\n{:gutter$} | {:indent$}{}",
            "",
            "",
            "^".repeat(marked)
        );
        Some(Place {
            line,
            column,
            span: span.start..span.start + span.len,
            excerpt,
            whole: "pipeline",
        })
    }
}

/// The message and the code; then, for a fault in the pipeline's text, its line with a caret under the place.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (code {})", self.message, self.code)?;
        let Some(place) = &self.place else {
            return Ok(());
        };
        write!(
            f,
            "\nin the {} at line {}, column {}:\n{}",
            place.whole, place.line, place.column, place.excerpt
        )
    }
}

impl std::error::Error for Error {}

#[doc(hidden)]
impl From<aggrow_value::Error> for Error {
    fn from(error: aggrow_value::Error) -> Error {
        Error::plain(error)
    }
}

#[doc(hidden)]
impl From<Error> for aggrow_value::Error {
    fn from(error: Error) -> aggrow_value::Error {
        let span = error.span().map(|span| Span {
            start: span.start,
            len: span.len(),
        });
        aggrow_value::Error::new(Code(error.code), error.message).at(span)
    }
}
