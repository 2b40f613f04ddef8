//! An error quotes what it is about, which may be a string of 10 MB or an array of a million items. Messages are cut
//! while they are formatted, so such a value is never copied.
//!
//! The place is at the start of a message and the cause often at its end, so it is the middle that goes: of each long
//! argument, and then of the whole. A [`Value`](crate::Value) is shown only as far as its start.

use std::cell::Cell;
use std::fmt::{self, Write};

const GAP: &str = " ... ";

/// How many bytes of a long text stay.
#[derive(Clone, Copy)]
struct Ends {
    head: usize,
    tail: usize,
}

const ARGUMENT: Ends = Ends {
    head: 300,
    tail: 200,
};
const MESSAGE: Ends = Ends {
    head: 700,
    tail: 500,
};
const VALUE_BYTES: usize = 200;

thread_local! {
    /// A formatter cannot tell a value who is asking, and results need all of it.
    static IS_FORMATTING: Cell<bool> = const { Cell::new(false) };
}

/// Sets [`IS_FORMATTING`] until it is dropped, also by a panic.
struct Formatting {
    was_formatting: bool,
}

impl Drop for Formatting {
    fn drop(&mut self) {
        IS_FORMATTING.set(self.was_formatting);
    }
}

pub(crate) fn is_formatting() -> bool {
    IS_FORMATTING.get()
}

/// As `format!`, for a message.
#[cold]
pub fn format(arguments: fmt::Arguments<'_>) -> String {
    let _formatting = Formatting {
        was_formatting: IS_FORMATTING.replace(true),
    };
    let mut message = Message::default();
    message
        .write_fmt(arguments)
        .expect("a message takes any text");
    shortened(&message.text)
}

/// The text, without its middle if it is too long for a message.
pub fn shortened(text: &str) -> String {
    let mut short = String::new();
    push_ends(text, MESSAGE, &mut short);
    short
}

fn push_ends(text: &str, ends: Ends, out: &mut String) {
    if text.len() <= ends.head + GAP.len() + ends.tail {
        return out.push_str(text);
    }
    let (before, mut tail) = text.split_at(text.ceil_char_boundary(text.len() - ends.tail));
    // Secrets are hidden later, in whatever looks like a URI. The end of one that has lost its start does not.
    if before.contains(":/") || before.contains("//") || before.contains("mongodb") {
        let after_user = tail.rsplit('@').next().unwrap_or_default();
        tail = after_user.split_once(' ').map_or("", |(_, rest)| rest);
    }
    out.push_str(&text[..text.floor_char_boundary(ends.head)]);
    out.push_str(GAP);
    out.push_str(tail);
}

#[derive(Default)]
struct Message {
    text: String,
}

impl Write for Message {
    fn write_str(&mut self, argument: &str) -> fmt::Result {
        push_ends(argument, ARGUMENT, &mut self.text);
        // A list, or a string with many escapes, comes in short pieces.
        if self.text.len() > 16 * MESSAGE.head {
            let long = std::mem::take(&mut self.text);
            let ends = Ends {
                tail: 4 * MESSAGE.tail,
                ..MESSAGE
            };
            push_ends(&long, ends, &mut self.text);
        }
        Ok(())
    }
}

/// Takes the start of a text, and then fails so that no more of it is made.
#[derive(Default)]
struct Start {
    text: String,
}

impl Write for Start {
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        let end = piece.floor_char_boundary(VALUE_BYTES - self.text.len());
        self.text.push_str(&piece[..end]);
        (end == piece.len()).then_some(()).ok_or(fmt::Error)
    }
}

/// Writes as much of a value as a message shows.
pub(crate) fn write_start(f: &mut fmt::Formatter<'_>, value: impl fmt::Display) -> fmt::Result {
    let mut start = Start::default();
    let is_whole = write!(start, "{value}").is_ok();
    f.write_str(&start.text)?;
    f.write_str(if is_whole { "" } else { GAP.trim_end() })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Code, Value, error};

    #[test]
    fn the_words_around_long_arguments_stay() {
        let long = "é".repeat(100_000);
        let items = vec![Value::Int(7); 100_000];
        let array = Value::Array(&items);
        let error = error!(Code::BAD_VALUE, "field {long:?} holds {array}, no number");
        let message = error.within(&long).to_string();
        assert!(message.len() < 1300, "{message}");
        assert!(message.starts_with("éé") && message.contains("é: field \"é"));
        assert!(message.contains("é\" holds [ 7, 7,"), "{message}");
        assert!(message.ends_with(" ..., no number"), "{message}");
        assert_eq!(array.to_string().len(), 300_002);
    }

    #[test]
    fn a_text_of_many_pieces_keeps_its_ends() {
        let message = format(format_args!("from {:?} to", "\n".repeat(100_000)));
        assert!(message.len() < 1300);
        assert!(message.starts_with("from \"\\n") && message.ends_with("\\n\" to"));
    }

    #[test]
    fn a_cut_leaves_no_end_of_a_secret() {
        let secret = "Z".repeat(5000);
        for uri in [
            format!("mongodb://user:{secret} Z@host/db"),
            format!("mongodb://host/?password={secret}"),
        ] {
            let message = shortened(&format!("{uri}: no such file"));
            assert!(message.ends_with("Z ... no such file"), "{message}");
        }
    }
}
