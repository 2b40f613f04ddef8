//! Writing values in the syntax of mongosh. The text reads back with the same types, and holds no control character.

use std::fmt::{self, Display, Write};

use base64::display::Base64Display;
use base64::engine::general_purpose::STANDARD as BASE64;

use super::json::double_text;
use super::{Hex, Uuid};
use crate::calendar::Iso;
use crate::{Value, message};

const LINE_WIDTH: usize = 80;

/// Whether a character could move the cursor, restyle a terminal or reorder the text around it.
pub fn needs_escape(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}')
}

struct Quoted<'a>(&'a str);

impl Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('\'')?;
        for character in self.0.chars() {
            match character {
                '\'' | '\\' | '\n' | '\r' | '\t' => write!(f, "{}", character.escape_default())?,
                _ if needs_escape(character) => write!(f, "\\u{:04x}", u32::from(character))?,
                _ => f.write_char(character)?,
            }
        }
        f.write_char('\'')
    }
}

struct Key<'a>(&'a str);

impl Display for Key<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_identifier = self.0.starts_with(|c: char| !c.is_ascii_digit())
            && self
                .0
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$'));
        if is_identifier {
            f.write_str(self.0)
        } else {
            Quoted(self.0).fmt(f)
        }
    }
}

/// A value on one line. In the message of an error, only its start.
impl Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if message::is_formatting() {
            message::write_start(f, Whole(*self))
        } else {
            Whole(*self).fmt(f)
        }
    }
}

struct Whole<'a>(Value<'a>);

impl Display for Whole<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let &Whole(value) = self;
        match value {
            Value::Missing => f.write_str("missing"),
            Value::MinKey => f.write_str("MinKey()"),
            Value::MaxKey => f.write_str("MaxKey()"),
            Value::Undefined => f.write_str("undefined"),
            Value::Null => f.write_str("null"),
            Value::Bool(truth) => write!(f, "{truth}"),
            Value::Int(number) => write!(f, "{number}"),
            Value::Long(number) => write!(f, "Long('{number}')"),
            Value::Double(number) => f.write_str(double_text(number, &mut zmij::Buffer::new())),
            Value::Decimal(number) => write!(f, "Decimal128('{number}')"),
            Value::String(text) => Quoted(text).fmt(f),
            Value::Symbol(text) => write!(f, "BSONSymbol({})", Quoted(text)),
            Value::Object([]) => f.write_str("{}"),
            Value::Object(fields) => {
                for (index, (name, value)) in fields.iter().enumerate() {
                    write!(
                        f,
                        "{} {}: {}",
                        if index == 0 { '{' } else { ',' },
                        Key(name),
                        Whole(*value)
                    )?;
                }
                f.write_str(" }")
            }
            Value::Array([]) => f.write_str("[]"),
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    write!(f, "{} {}", if index == 0 { '[' } else { ',' }, Whole(*item))?;
                }
                f.write_str(" ]")
            }
            Value::Binary(4, bytes) if let Ok(bytes) = bytes.try_into() => {
                write!(f, "UUID('{}')", Uuid(bytes))
            }
            Value::Binary(subtype, bytes) => {
                write!(
                    f,
                    "Binary.createFromBase64('{}', {subtype})",
                    Base64Display::new(bytes, &BASE64)
                )
            }
            Value::ObjectId(id) => write!(f, "ObjectId('{}')", Hex(&id)),
            Value::Date(millis) => write!(f, "ISODate('{}')", Iso(millis)),
            Value::Timestamp(stamp) => write!(
                f,
                "Timestamp({{ t: {}, i: {} }})",
                stamp >> 32,
                stamp as u32
            ),
            Value::Regex(&(pattern, flags)) if is_literal(pattern, flags) => {
                write!(f, "/{pattern}/{flags}")
            }
            Value::Regex(&(pattern, flags)) => {
                write!(f, "BSONRegExp({}, {})", Quoted(pattern), Quoted(flags))
            }
            Value::DbPointer(&(name, id)) => {
                write!(f, "DBPointer({}, {})", Quoted(name), Value::ObjectId(id))
            }
            Value::Code(code) => write!(f, "Code({})", Quoted(code)),
            Value::CodeWithScope(&(code, scope)) => {
                write!(f, "Code({}, {})", Quoted(code), Value::Object(scope))
            }
        }
    }
}

/// Whether a regular expression reads back unchanged from between slashes.
fn is_literal(pattern: &str, flags: &str) -> bool {
    pattern.starts_with(|c| c != '*')
        && !pattern.ends_with('\\')
        && !pattern.contains(|c| c == '/' || needs_escape(c))
        && pattern.rfind('[')
            <= pattern
                .rfind(']')
                .filter(|&at| !pattern[..at].ends_with('\\'))
        && flags.chars().all(|flag| "imsux".contains(flag))
}

/// Accepts only as many bytes as it has room for.
struct Room(usize);

impl Write for Room {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0 = self.0.checked_sub(text.len()).ok_or(fmt::Error)?;
        Ok(())
    }
}

/// Writes a value, breaking the objects and arrays that do not fit a line.
pub fn write_shell(out: &mut impl Write, value: Value<'_>) -> fmt::Result {
    write_indented(out, value, 0, 0)
}

fn write_indented(
    out: &mut impl Write,
    value: Value<'_>,
    indent: usize,
    taken: usize,
) -> fmt::Result {
    let fits = write!(Room(LINE_WIDTH.saturating_sub(indent + taken)), "{value}").is_ok();
    let inner = indent + 2;
    match value {
        Value::Object(fields @ [_, ..]) if !fits => {
            for (index, &(name, value)) in fields.iter().enumerate() {
                write!(
                    out,
                    "{}\n{:inner$}{}: ",
                    if index == 0 { '{' } else { ',' },
                    "",
                    Key(name)
                )?;
                write_indented(out, value, inner, name.len() + 2)?;
            }
            write!(out, "\n{:indent$}}}", "")
        }
        Value::Array(items @ [_, ..]) if !fits => {
            for (index, &item) in items.iter().enumerate() {
                write!(out, "{}\n{:inner$}", if index == 0 { '[' } else { ',' }, "")?;
                write_indented(out, item, inner, 0)?;
            }
            write!(out, "\n{:indent$}]", "")
        }
        _ => write!(out, "{value}"),
    }
}
