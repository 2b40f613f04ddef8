//! Reading JSON, Extended JSON and the literals of mongosh, which are a superset of both.

use std::collections::HashMap;

use super::{constructors, extended, unicode_escape};
use crate::{
    Arena, ArenaString, ArenaVec, Code, Error, Field, MAX_DEPTH, Result, Span, Value, clock, error,
};

/// Reads text that holds one value.
pub fn parse<'a>(source: &'a str, arena: &'a Arena) -> Result<Value<'a>> {
    Parser::new(source, arena).only_value()
}

/// Reads strict JSON, with no type wrappers. `None` if the text is anything else.
pub fn parse_plain_json<'a>(source: &'a str, arena: &'a Arena) -> Option<Value<'a>> {
    // Our grammar is wider than JSON's. serde_json can only check it: as a reader it loses the type of `-0`, rounds some
    // doubles otherwise, and stops at 128 levels.
    serde_json::from_str::<serde::de::IgnoredAny>(source).ok()?;
    let mut parser = Parser {
        dialect: Dialect::PlainJson,
        ..Parser::new(source, arena)
    };
    parser.value().ok()
}

/// A recursive-descent parser. Names and strings without escapes are slices of the source, so [`Span::locate`]
/// finds them there. Every error has a span.
pub struct Parser<'a> {
    source: &'a str,
    at: usize,
    depth: usize,
    arena: &'a Arena,
    dialect: Dialect,
    from_local: FromLocal<'a>,
}

/// Turns a local time into a moment, as [`clock::from_local`] does.
pub type FromLocal<'a> = &'a dyn Fn(i64) -> Result<i64>;

#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    /// Any value, as it is written.
    Value,
    /// What mongosh would make of the text: a repeated key keeps its last value, `undefined` is null, and a `new Date`
    /// without a zone is local. What means something else again in JavaScript is an error.
    Pipeline,
    /// Stored documents, in which `{$regex, $options}` is a value, as legacy Extended JSON has it, and not a query.
    Data,
    /// `{"$oid": ...}` and its kin are objects like any other, and half a surrogate pair is an error.
    PlainJson,
}

fn is_word_character(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '$')
}

/// A repeated name stays in its first place, with its last value.
fn keep_last_values(fields: &mut ArenaVec<'_, Field<'_>>) {
    let mut last_values: HashMap<_, _> = fields.iter().copied().collect();
    fields.retain_mut(|(name, value)| last_values.remove(name).map(|last| *value = last).is_some());
}

/// Whether an ISO 8601 date has a time and no offset.
fn is_local(date: &str) -> bool {
    let time = date.split_once(['T', ' ']).map(|(_, time)| time);
    time.is_some_and(|time| !time.contains(['Z', '+', '-']))
}

impl<'a> Parser<'a> {
    pub fn new(source: &'a str, arena: &'a Arena) -> Parser<'a> {
        Parser {
            source,
            at: 0,
            depth: 0,
            arena,
            dialect: Dialect::Value,
            from_local: &clock::from_local,
        }
    }

    /// A parser of what is written for mongosh.
    pub fn for_pipeline(
        source: &'a str,
        arena: &'a Arena,
        from_local: FromLocal<'a>,
    ) -> Parser<'a> {
        Parser {
            dialect: Dialect::Pipeline,
            from_local,
            ..Parser::new(source, arena)
        }
    }

    /// A parser of stored documents.
    pub fn for_data(source: &'a str, arena: &'a Arena) -> Parser<'a> {
        Parser {
            dialect: Dialect::Data,
            ..Parser::new(source, arena)
        }
    }

    fn rest(&self) -> &'a str {
        &self.source[self.at..]
    }

    fn span_from(&self, start: usize) -> Option<Span> {
        Some(Span {
            start,
            len: self.at - start,
        })
    }

    /// The next character that is neither space nor comment.
    pub fn peek(&mut self) -> Option<char> {
        loop {
            let rest = self
                .rest()
                .trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
            self.at = self.source.len() - rest.len();
            self.at += match rest.as_bytes() {
                [b'/', b'/', ..] => rest.find(['\n', '\r']).unwrap_or(rest.len()),
                [b'/', b'*', ..] if let Some(end) = rest[2..].find("*/") => end + 4,
                _ => return rest.chars().next(),
            };
        }
    }

    /// Takes the character if it comes next.
    pub fn eat(&mut self, wanted: char) -> bool {
        let found = self.peek() == Some(wanted);
        self.at += if found { wanted.len_utf8() } else { 0 };
        found
    }

    pub fn expect(&mut self, wanted: char) -> Result<()> {
        if self.eat(wanted) {
            Ok(())
        } else {
            Err(self.unexpected(&format!("'{wanted}'")))
        }
    }

    /// The error for what comes next, where `expected` should.
    pub fn unexpected(&mut self, expected: &str) -> Error {
        let (found, len) = match self.peek() {
            Some(quote @ ('“' | '”' | '‘' | '’')) => {
                (format!("the typographic quote {quote}"), quote.len_utf8())
            }
            Some(character) => (format!("{character:?}"), character.len_utf8()),
            None => ("the end of the text".to_owned(), 0),
        };
        let start = if len == 0 {
            self.source.trim_end().len()
        } else {
            self.at
        };
        error!(
            Code::FAILED_TO_PARSE,
            "expected {expected}, but found {found}"
        )
        .at(Some(Span { start, len }))
    }

    /// Checks that nothing is left.
    pub fn finish(&mut self) -> Result<()> {
        if self.peek().is_none() {
            Ok(())
        } else {
            Err(self.unexpected("the end of the text"))
        }
    }

    /// Reads a value, and checks that nothing is left.
    pub fn only_value(mut self) -> Result<Value<'a>> {
        let value = self.value()?;
        self.finish()?;
        Ok(value)
    }

    /// Takes an identifier, which is empty if none comes next.
    pub fn word(&mut self) -> &'a str {
        self.peek();
        self.take_while(is_word_character)
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        let len = rest
            .find(|character| !wanted(character))
            .unwrap_or(rest.len());
        self.at += len;
        &rest[..len]
    }

    pub fn value(&mut self) -> Result<Value<'a>> {
        let next = self.peek();
        let start = self.at;
        if self.depth >= MAX_DEPTH {
            let error = error!(
                Code::OVERFLOW,
                "the text nests more than {MAX_DEPTH} levels deep"
            );
            return Err(error.at(self.span_from(start)));
        }
        self.depth += 1;
        let value = match next {
            Some('{') => self.object(),
            Some('[') => self.list('[', ']').map(Value::Array),
            Some('"' | '\'' | '`') => self.strings().map(Value::String),
            Some('/') => self.regex(),
            Some('-' | '+' | '.' | '0'..='9') => self.number(),
            Some(character) if is_word_character(character) => self.keyword_or_call(),
            _ => Err(self.unexpected("a value")),
        };
        self.depth -= 1;
        value.map_err(|error| error.at(self.span_from(start)))
    }

    /// Values between brackets, with commas between them and perhaps after the last.
    pub fn list(&mut self, open: char, close: char) -> Result<&'a [Value<'a>]> {
        let mut items = ArenaVec::new_in(self.arena);
        self.expect(open)?;
        while !self.eat(close) {
            items.push(self.value()?);
            self.separator(close)?;
        }
        Ok(items.into_bump_slice())
    }

    fn separator(&mut self, close: char) -> Result<()> {
        let is_there = self.eat(',') || self.peek() == Some(close);
        if is_there {
            Ok(())
        } else {
            Err(self.unexpected(&format!("',' or '{close}'")))
        }
    }

    fn object(&mut self) -> Result<Value<'a>> {
        let fields = self.document()?;
        if self.dialect == Dialect::PlainJson {
            return Ok(Value::Object(fields));
        }
        let legacy = match fields {
            [
                ("$regex", Value::String(pattern)),
                ("$options", Value::String(flags)),
            ] if self.dialect == Dialect::Data => extended::regex(pattern, flags, self.arena),
            _ => None,
        };
        legacy.map_or_else(|| extended::unwrap(fields, self.arena), Ok)
    }

    /// The fields of an object that is no type wrapper, whatever their names.
    pub fn document(&mut self) -> Result<&'a [Field<'a>]> {
        let mut fields = ArenaVec::new_in(self.arena);
        self.expect('{')?;
        while !self.eat('}') {
            let start = self.at;
            let name = match self.peek() {
                Some('"' | '\'') => self.string()?,
                Some(character) if is_word_character(character) => {
                    self.take_while(|c| is_word_character(c) || c == '.')
                }
                _ => return Err(self.unexpected("a field name or '}'")),
            };
            if name.contains('\0') {
                let error = error!(
                    Code::FAILED_TO_PARSE,
                    "BSON cannot hold a field name with a NUL character"
                );
                return Err(error.at(self.span_from(start)));
            }
            self.expect(':')?;
            fields.push((name, self.value()?));
            self.separator('}')?;
        }
        if self.dialect == Dialect::Pipeline && fields.len() > 1 {
            keep_last_values(&mut fields);
        }
        Ok(fields.into_bump_slice())
    }

    /// One string, or several joined by `+`, as mongosh prints long ones.
    fn strings(&mut self) -> Result<&'a str> {
        let first = self.string()?;
        if self.peek() != Some('+') {
            return Ok(first);
        }
        let mut joined = ArenaString::from_str_in(first, self.arena);
        while self.eat('+') {
            if !matches!(self.peek(), Some('"' | '\'' | '`')) {
                return Err(self.unexpected("a string"));
            }
            joined.push_str(self.string()?);
        }
        Ok(joined.into_bump_str())
    }

    fn string(&mut self) -> Result<&'a str> {
        let start = self.at;
        let quote = char::from(self.source.as_bytes()[start]);
        self.at += 1;
        let mut unescaped = ArenaString::new_in(self.arena);
        loop {
            let plain = self.take_while(|c| c != quote && c != '\\' && (c != '\n' || quote == '`'));
            if quote == '`' && plain.contains("${") {
                return Err(
                    Error::unsupported("JavaScript in template strings").at(self.span_from(start))
                );
            }
            if self.rest().starts_with(quote) {
                self.at += 1;
                if plain.len() + 2 == self.at - start {
                    return Ok(plain);
                }
                unescaped.push_str(plain);
                return Ok(unescaped.into_bump_str());
            }
            if !self.rest().starts_with('\\') || self.rest().len() == 1 {
                return Err(
                    error!(Code::FAILED_TO_PARSE, "this string has no closing quote")
                        .at(self.span_from(start)),
                );
            }
            unescaped.push_str(plain);
            let escape = self.at;
            let invalid = |parser: &Self| {
                error!(Code::FAILED_TO_PARSE, "invalid escape").at(parser.span_from(escape))
            };
            unescaped.push(self.escape().ok_or_else(|| invalid(self))?);
        }
    }

    fn escape(&mut self) -> Option<char> {
        let letter = self.rest()[1..].chars().next()?;
        self.at += 1 + letter.len_utf8();
        match letter {
            'n' => Some('\n'),
            't' => Some('\t'),
            'r' => Some('\r'),
            'b' => Some('\u{8}'),
            'f' => Some('\u{c}'),
            'v' => Some('\u{b}'),
            '0' => Some('\0'),
            'x' => char::from_u32(self.hexadecimal(2)?),
            'u' if self.rest().starts_with('{') => {
                self.at += 1;
                let point = self.hexadecimal(self.rest().find('}')?)?;
                self.at += 1;
                (point <= char::MAX.into())
                    .then(|| char::from_u32(point).unwrap_or(char::REPLACEMENT_CHARACTER))
            }
            'u' => {
                let (character, length) = unicode_escape(self.rest())?;
                let is_half_pair = character == char::REPLACEMENT_CHARACTER
                    && !self.rest()[..4].eq_ignore_ascii_case("fffd");
                self.at += length;
                (!is_half_pair || self.dialect != Dialect::PlainJson).then_some(character)
            }
            // JavaScript would drop the backslash of `C:\data`. No shell prints such an escape.
            other if self.dialect == Dialect::Data && other.is_alphanumeric() => None,
            other => Some(other),
        }
    }

    fn hexadecimal(&mut self, digits: usize) -> Option<u32> {
        let text = self
            .rest()
            .get(..digits)
            .filter(|text| !text.starts_with('+'))?;
        self.at += digits;
        u32::from_str_radix(text, 16).ok()
    }

    fn regex(&mut self) -> Result<Value<'a>> {
        let body = &self.rest()[1..];
        let mut in_class = false;
        let mut escaped = false;
        let end = body
            .bytes()
            .take_while(|&byte| byte != b'\n')
            .position(|byte| {
                let plain = !escaped;
                escaped = plain && byte == b'\\';
                in_class = if plain && matches!(byte, b'[' | b']') {
                    byte == b'['
                } else {
                    in_class
                };
                plain && !in_class && byte == b'/'
            });
        let what = if body.starts_with('*') {
            "comment"
        } else {
            "regular expression"
        };
        let end =
            end.ok_or_else(|| error!(Code::FAILED_TO_PARSE, "this {what} is never closed"))?;
        self.at += end + 2;
        // JavaScript's global flag means nothing to a single match, and the drivers drop it.
        let flags = self
            .take_while(|flag| flag.is_ascii_alphabetic())
            .replace('g', "");
        extended::regex(&body[..end], &flags, self.arena).ok_or_else(|| {
            error!(
                Code::FAILED_TO_PARSE,
                "BSON cannot hold a regular expression with a NUL character"
            )
        })
    }

    /// An integer is an int or a long, as it fits. A point, an exponent or a greater size makes a double.
    fn number(&mut self) -> Result<Value<'a>> {
        let start = self.at;
        self.at += 1;
        self.take_while(|c| c.is_ascii_alphanumeric() || matches!(c, '.' | '_'));
        if self.source[..self.at].ends_with(['e', 'E']) && self.rest().starts_with(['+', '-']) {
            self.at += 1;
            self.take_while(|c| c.is_ascii_digit());
        }
        let written = &self.source[start..self.at];
        let text = if written.contains('_') {
            self.arena.alloc_str(&written.replace('_', ""))
        } else {
            written
        };
        let integer = match text.strip_prefix("0x") {
            Some(digits) => i64::from_str_radix(digits, 16),
            None => text.parse(),
        };
        if self.dialect == Dialect::Data && text == "-0" {
            // Only a double is printed so.
            return Ok(Value::Double(-0.0));
        }
        if matches!(self.dialect, Dialect::Data | Dialect::Pipeline)
            && matches!(
                text.trim_start_matches(['-', '+']).as_bytes(),
                [b'0', b'0'..=b'9', ..]
            )
        {
            // It may be a code that has lost its quotes, or JavaScript's octal.
            return Err(error!(
                Code::FAILED_TO_PARSE,
                "a number cannot start with 0"
            ));
        }
        if let Ok(integer) = integer {
            return Ok(Value::integer(integer));
        }
        match text.parse::<f64>() {
            Ok(number) if number.is_finite() || text.ends_with("Infinity") => {
                Ok(Value::Double(number))
            }
            _ => Err(error!(
                Code::FAILED_TO_PARSE,
                "{written} is not a number that BSON can hold"
            )),
        }
    }

    fn keyword_or_call(&mut self) -> Result<Value<'a>> {
        let mut name = self.take_while(|c| is_word_character(c) || c == '.');
        let is_new = name == "new";
        if is_new {
            name = self.word();
        }
        let is_pipeline = self.dialect == Dialect::Pipeline;
        let end = self.at;
        if self.peek() == Some('(') && name != "function" {
            let arguments = self.list('(', ')')?;
            let value = constructors::construct(name, arguments, self.arena)?;
            return match (value, arguments) {
                _ if !is_pipeline || name != "Date" => Ok(value),
                _ if !is_new => Err(error!(
                    Code::FAILED_TO_PARSE,
                    "Date() without new gives text in mongosh; write new Date() or ISODate()"
                )),
                (Value::Date(shown), [Value::String(text)]) if is_local(text) => {
                    (self.from_local)(shown).map(Value::Date)
                }
                _ => Ok(value),
            };
        }
        self.at = end;
        Ok(match name {
            "true" => Value::Bool(true),
            "false" => Value::Bool(false),
            "null" => Value::Null,
            "True" if is_pipeline => Value::Bool(true),
            "False" if is_pipeline => Value::Bool(false),
            "None" | "undefined" if is_pipeline => Value::Null,
            "undefined" => Value::Undefined,
            "NaN" => Value::Double(f64::NAN),
            "Infinity" => Value::Double(f64::INFINITY),
            "MinKey" => Value::MinKey,
            "MaxKey" => Value::MaxKey,
            "function" => {
                return Err(Error::unsupported(
                    "a function among values; give its code as a string",
                ));
            }
            _ => {
                return Err(error!(
                    Code::FAILED_TO_PARSE,
                    "{name} is not a value; a string needs quotes: \"{name}\""
                ));
            }
        })
    }
}
