//! The one error type: MongoDB's code, our words, and a place in the pipeline.

use std::fmt;

use crate::message;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// MongoDB's number for a kind of fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Code(pub i32);

/// The codes that many operators share. A code that one operator raises is declared beside it, with `codes!`.
impl Code {
    pub const INTERNAL: Code = Code(1);
    pub const BAD_VALUE: Code = Code(2);
    pub const FAILED_TO_PARSE: Code = Code(9);
    pub const UNAUTHORIZED: Code = Code(13);
    pub const TYPE_MISMATCH: Code = Code(14);
    pub const OVERFLOW: Code = Code(15);
    pub const INVALID_BSON: Code = Code(22);
    pub const NO_SUCH_PATH: Code = Code(29);
    pub const FILE_STREAM_FAILED: Code = Code(39);
    pub const INVALID_NAMESPACE: Code = Code(73);
    pub const EXCEEDED_MEMORY_LIMIT: Code = Code(146);
    pub const NOT_IMPLEMENTED: Code = Code(238);
    pub const CONVERSION_FAILURE: Code = Code(241);
    pub const EXPECTED_OBJECT: Code = Code(10065);
    pub const MISSING_ARGUMENT: Code = Code(40414);
    pub const UNKNOWN_ARGUMENT: Code = Code(40415);
}

/// Declares named error codes: `codes! { LIMIT_IS_ZERO = 15958 }`.
#[macro_export]
macro_rules! codes {
    ($($visibility:vis $name:ident = $number:literal),* $(,)?) => {
        $($visibility const $name: $crate::Code = $crate::Code($number);)*
    };
}

/// An [`Error`] from a code and a format string. Long arguments are cut: see [`message`].
#[macro_export]
macro_rules! error {
    ($code:expr, $($message:tt)+) => {
        $crate::Error::new($code, $crate::message::format(format_args!($($message)+)))
    };
}

/// Returns an [`Error`] made from a code and a format string.
#[macro_export]
macro_rules! bail {
    ($($error:tt)+) => { return Err($crate::error!($($error)+)) };
}

/// Returns an [`Error`] unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        match $condition {
            true => {}
            false => $crate::bail!($($error)+),
        }
    };
}

/// A range of bytes in the text of a pipeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub start: usize,
    pub len: usize,
}

impl Span {
    /// Where `part` lies in `source`, if it is a slice of it. The text parser borrows names and strings from its
    /// input, so parsed values know their own places.
    pub fn locate(source: &str, part: &str) -> Option<Span> {
        let start = (part.as_ptr() as usize).checked_sub(source.as_ptr() as usize)?;
        (start + part.len() <= source.len()).then_some(Span {
            start,
            len: part.len(),
        })
    }
}

/// A fault in a pipeline or in its data. It is boxed to keep a `Result` small on hot paths.
#[derive(Clone, Debug)]
pub struct Error(Box<Fault>);

#[derive(Clone, Debug)]
struct Fault {
    code: Code,
    message: String,
    span: Option<Span>,
}

impl Error {
    #[cold]
    pub fn new(code: Code, message: impl Into<String>) -> Error {
        Error(Box::new(Fault {
            code,
            message: message::shortened(&message.into()),
            span: None,
        }))
    }

    /// The refusal of something that MongoDB can do and aggrow cannot.
    pub fn unsupported(what: impl fmt::Display) -> Error {
        error!(Code::NOT_IMPLEMENTED, "aggrow does not support {what}")
    }

    /// Points the error at a place, unless it has one already: the innermost place is the most exact.
    pub fn at(mut self, span: Option<Span>) -> Error {
        self.0.span = self.0.span.or(span);
        self
    }

    /// Puts the name of a place outside the pipeline, such as a file and a line, before the message.
    pub fn within(self, place: impl fmt::Display) -> Error {
        let place = message::format(format_args!("{place}"));
        Error::new(self.code(), format!("{place}: {}", self.message()))
    }

    pub fn code(&self) -> Code {
        self.0.code
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    pub fn span(&self) -> Option<Span> {
        self.0.span
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())
    }
}

impl std::error::Error for Error {}

/// A longer name is no slip of the hand, and comparing takes the product of the lengths.
const MAX_MISSPELT_BYTES: usize = 256;

/// `"; did you mean X?"` for the known name nearest to a misspelt one, or nothing if none is near.
pub fn suggestion<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    if wrong.len() > MAX_MISSPELT_BYTES {
        return String::new();
    }
    let wrong = wrong.to_lowercase();
    let distances = known
        .into_iter()
        .map(|name| (strsim::osa_distance(&wrong, &name.to_lowercase()), name));
    match distances.min_by_key(|&(distance, _)| distance) {
        Some((distance, name)) if distance <= wrong.len() / 3 => format!("; did you mean {name}?"),
        _ => String::new(),
    }
}
