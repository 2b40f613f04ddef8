//! Strict JSON, for the conversion of a string to an array or an object. Extended JSON's wrappers stay objects.

use std::collections::HashMap;

use aggrow_value::{Arena, ArenaVec, Value};

/// MongoDB's limit.
const MAX_DEPTH: usize = 200;

pub(super) fn parse<'a>(text: &'a str, arena: &'a Arena) -> Option<Value<'a>> {
    let mut reader = Reader {
        rest: text.strip_prefix('\u{feff}').unwrap_or(text),
        arena,
    };
    let value = reader.value(MAX_DEPTH)?;
    reader.skip_blanks();
    reader.rest.is_empty().then_some(value)
}

struct Reader<'a> {
    rest: &'a str,
    arena: &'a Arena,
}

impl<'a> Reader<'a> {
    fn skip_blanks(&mut self) {
        self.rest = self.rest.trim_start_matches([' ', '\t', '\n', '\r']);
    }

    fn eat(&mut self, token: &str) -> bool {
        self.skip_blanks();
        self.rest
            .strip_prefix(token)
            .map(|rest| self.rest = rest)
            .is_some()
    }

    fn take(&mut self, len: usize) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(len);
        taken
    }

    fn value(&mut self, depth_left: usize) -> Option<Value<'a>> {
        match () {
            _ if self.eat("[") => self.array(depth_left.checked_sub(1)?),
            _ if self.eat("{") => self.object(depth_left.checked_sub(1)?),
            _ if self.eat("true") => Some(Value::Bool(true)),
            _ if self.eat("false") => Some(Value::Bool(false)),
            _ if self.eat("null") => Some(Value::Null),
            _ if self.rest.starts_with('"') => self.string().map(Value::String),
            _ => self.number(),
        }
    }

    /// Reads members with commas between them, up to the closing bracket.
    fn members(
        &mut self,
        close: &str,
        mut member: impl FnMut(&mut Self) -> Option<()>,
    ) -> Option<()> {
        let mut is_first = true;
        while !self.eat(close) {
            (std::mem::take(&mut is_first) || self.eat(",")).then_some(())?;
            member(self)?;
        }
        Some(())
    }

    fn array(&mut self, depth_left: usize) -> Option<Value<'a>> {
        let mut items = ArenaVec::new_in(self.arena);
        self.members("]", |reader| {
            reader.value(depth_left).map(|item| items.push(item))
        })?;
        Some(Value::Array(items.into_bump_slice()))
    }

    /// A repeated name keeps its first place and its last value.
    fn object(&mut self, depth_left: usize) -> Option<Value<'a>> {
        let (mut fields, mut places) = (ArenaVec::new_in(self.arena), HashMap::new());
        self.members("}", |reader| {
            let name = reader
                .string()
                .filter(|name| !name.contains('\0') && reader.eat(":"))?;
            let field = (name, reader.value(depth_left)?);
            let place = *places.entry(name).or_insert(fields.len());
            match fields.get_mut(place) {
                Some(earlier) => *earlier = field,
                None => fields.push(field),
            }
            Some(())
        })?;
        Some(Value::Object(fields.into_bump_slice()))
    }

    fn string(&mut self) -> Option<&'a str> {
        self.skip_blanks();
        let mut strings = serde_json::Deserializer::from_str(self.rest).into_iter::<String>();
        let string = strings.next()?.ok()?;
        self.take(strings.byte_offset());
        Some(self.arena.alloc_str(&string))
    }

    fn number(&mut self) -> Option<Value<'a>> {
        let len = self
            .rest
            .bytes()
            .take_while(|byte| b"0123456789+-.eE".contains(byte))
            .count();
        let text = self.take(len);
        // Rust's grammar of numbers is wider than JSON's.
        text.parse::<serde_json::Number>().ok()?;
        text.parse()
            .map(Value::integer)
            .ok()
            .or_else(|| text.parse().map(Value::Double).ok())
    }
}
