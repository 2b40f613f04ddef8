//! One pass over a JSON document: the needed paths go to columns, objects that are needed whole become BSON, and the
//! rest is skipped.

use aggrow_column::{Builder, ObjectBuilder};
use aggrow_value::{Result, Type, Value, bson};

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
        let mut more = self.open(b'}', depth)?;
        while more {
            let name = self.name()?;
            let child = if name.has_escapes { object.field(name.text()?.as_bytes()) } else { object.field(name.raw) };
            match child {
                Some(child) => self.shred(child, depth + 1)?,
                None => self.skip(depth + 1)?,
            }
            more = self.more(b'}')?;
        }
        object.end();
        Ok(())
    }

    #[inline(always)]
    fn shred(&mut self, builder: &mut Builder, depth: usize) -> Result<()> {
        match self.peek() {
            b'"' => builder.push(Value::String(&self.string()?.text()?)),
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
            let (element, quoted) = (out.len(), self.name()?);
            let name = quoted.text()?;
            if quoted.has_escapes && name.contains('\0') {
                return Err(invalid("BSON cannot hold a field name with a NUL character"));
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
                let (mut index, mut more) = (0, self.open(b']', depth)?);
                while more {
                    let element = out.len();
                    bson::write_index(out, Type::Missing, index);
                    out[element] = self.transcode(out, depth + 1)? as u8;
                    (index, more) = (index + 1, self.more(b']')?);
                }
                bson::end_document(out, start);
                Ok(Type::Array)
            }
            _ => self.scalar(true).map(write),
        }
    }
}
