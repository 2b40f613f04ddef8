//! One pass over a JSON document: the needed paths go to columns, objects that are needed whole become BSON, and the
//! rest is skipped.

use aggrow_column::{Builder, FieldPredictor, ObjectBuilder, Target};
use aggrow_value::{MAX_DEPTH, Result, Type, Value, bson};

use super::plain::plain_end;
use super::scanner::{Scanner, invalid};
use crate::bson::put_id_first;

impl Scanner<'_> {
    /// Takes the top-level document that is next.
    #[inline]
    pub fn document(&mut self, builder: &mut Builder, keeps_order: bool) -> Result<()> {
        match builder.begin_object() {
            Some(object) => self.shred_fields(object, 0),
            None => builder.push_document(|out| {
                let start = out.len();
                self.transcode_fields(out, 0)?;
                if !keeps_order {
                    put_id_first(&mut out[start..]);
                }
                Ok(())
            }),
        }
    }

    fn shred_fields(&mut self, object: &mut ObjectBuilder, depth: usize) -> Result<()> {
        bson::check_depth(depth)?;
        let mut previous = FieldPredictor::START;
        loop {
            let bytes = self.bytes;
            let mut at = self.at;
            let skip = |at| plain_end(bytes, at).filter(|_| depth + 1 < MAX_DEPTH);
            let guessed = object
                .predictor
                .next_in_text(&mut previous, bytes, &mut at, skip);
            self.at = at;
            let target = match guessed {
                Some(target) => target,
                None => {
                    previous = self.unguessed(object, previous)?;
                    self.at += object.predictor.get(previous).len as usize;
                    object.predictor.get(previous).target
                }
            };
            match object.builder(target) {
                Some(child) => self.shred(child, depth + 1)?,
                None if target == Target::End => break,
                None => self.skip(depth + 1)?,
            }
        }
        object.end();
        Ok(())
    }

    #[inline(never)]
    fn unguessed(&mut self, object: &mut ObjectBuilder, previous: u32) -> Result<u32> {
        object
            .predictor
            .guess(previous, &self.bytes[self.at..])
            .map_or_else(|| self.learn(object, previous), Ok)
    }

    /// Parses what lies before the object's next value or its end, and stays before it.
    #[cold]
    fn learn(&mut self, object: &mut ObjectBuilder, previous: u32) -> Result<u32> {
        let start = self.at;
        let more = if previous == FieldPredictor::START {
            self.open(b'}', 0)?
        } else {
            self.more(b'}')?
        };
        let target = match more.then(|| self.name()).transpose()? {
            Some(name) if name.has_escapes => object.target(name.text()?.as_bytes()),
            Some(name) => object.target(name.raw),
            None => Target::End,
        };
        let end = std::mem::replace(&mut self.at, start);
        Ok(object
            .predictor
            .learn(previous, &self.bytes[start..end], target, Type::Missing))
    }

    #[inline(always)]
    fn shred(&mut self, builder: &mut Builder, depth: usize) -> Result<()> {
        match self.peek() {
            b'"' => {
                let rest = &self.bytes[self.at + 1..];
                let string = self.string()?;
                if string.has_escapes || !builder.push_ascii(rest, string.raw.len()) {
                    builder.push(Value::String(&string.text()?));
                }
            }
            b'{' | b'[' => self.shred_nested(builder, depth)?,
            _ => builder.push(self.scalar(true)?),
        }
        Ok(())
    }

    fn shred_nested(&mut self, builder: &mut Builder, depth: usize) -> Result<()> {
        if self.peek() == b'[' {
            let items = builder.begin_array();
            let mut more = self.open(b']', depth)?;
            while more {
                self.shred(items, depth + 1)?;
                more = self.more(b']')?;
            }
            builder.end_array();
            Ok(())
        } else if self.is_at_wrapper() {
            self.wrapper(depth, |value| builder.push(value))
        } else if let Some(object) = builder.begin_object() {
            self.shred_fields(object, depth)
        } else {
            builder.push_document(|out| self.transcode_fields(out, depth))
        }
    }

    fn transcode_fields(&mut self, out: &mut Vec<u8>, depth: usize) -> Result<()> {
        let start = bson::begin_document(out);
        let mut more = self.open(b'}', depth)?;
        while more {
            let element = out.len();
            let quoted = self.name()?;
            let name = quoted.text()?;
            if quoted.has_escapes && name.contains('\0') {
                return Err(invalid(
                    "BSON cannot hold a field name with a NUL character",
                ));
            }
            bson::begin_element(out, Type::Missing, &name);
            out[element] = self.transcode(out, depth + 1)? as u8;
            more = self.more(b'}')?;
        }
        bson::end_document(out, start);
        Ok(())
    }

    /// Appends the payload of the value that is next, and gives its type.
    fn transcode(&mut self, out: &mut Vec<u8>, depth: usize) -> Result<Type> {
        let mut write = |value: Value<'_>| {
            bson::write_value(out, value);
            value.type_of()
        };
        match self.peek() {
            b'"' => Ok(write(Value::String(&self.string()?.text()?))),
            b'{' if self.is_at_wrapper() => self.wrapper(depth, write),
            b'{' => self.transcode_fields(out, depth).map(|()| Type::Object),
            b'[' => {
                let start = bson::begin_document(out);
                let mut index = 0;
                let mut more = self.open(b']', depth)?;
                while more {
                    let element = out.len();
                    bson::write_index(out, Type::Missing, index);
                    out[element] = self.transcode(out, depth + 1)? as u8;
                    index += 1;
                    more = self.more(b']')?;
                }
                bson::end_document(out, start);
                Ok(Type::Array)
            }
            _ => self.scalar(true).map(write),
        }
    }
}
