//! Writing BSON, as whole values or element by element, so that a column can write its rows without making values of them.

use std::borrow::Cow;

use crate::{Field, Type, Value};

/// Starts a document or an array, and gives the mark that [`end_document`] needs.
#[inline]
pub fn begin_document(out: &mut Vec<u8>) -> usize {
    out.extend_from_slice(&[0; 4]);
    out.len() - 4
}

#[inline]
pub fn end_document(out: &mut Vec<u8>, start: usize) {
    out.push(0);
    set_length(out, start);
}

#[inline]
fn set_length(out: &mut [u8], start: usize) {
    let length = (out.len() - start) as u32;
    out[start..start + 4].copy_from_slice(&length.to_le_bytes());
}

/// Writes what comes before a field's payload.
#[inline]
pub fn begin_element(out: &mut Vec<u8>, kind: Type, name: &str) {
    out.push(kind as u8);
    out.extend_from_slice(name.as_bytes());
    out.push(0);
}

/// Writes what comes before the payload of an array's item.
#[inline]
pub fn write_index(out: &mut Vec<u8>, kind: Type, index: usize) {
    if index < 10 {
        out.extend_from_slice(&[kind as u8, b'0' + index as u8, 0]);
    } else {
        begin_element(out, kind, itoa::Buffer::new().format(index));
    }
}

/// Writes a field, unless it is missing.
pub fn write_element(out: &mut Vec<u8>, name: &str, value: Value<'_>) {
    if !value.is_missing() {
        begin_element(out, value.type_of(), name);
        write_value(out, value);
    }
}

pub fn write_document(out: &mut Vec<u8>, fields: &[Field<'_>]) {
    let start = begin_document(out);
    for &(name, value) in fields {
        write_element(out, name, value);
    }
    end_document(out, start);
}

#[inline]
fn write_text(out: &mut Vec<u8>, text: &str) {
    out.extend_from_slice(&(text.len() as u32 + 1).to_le_bytes());
    out.extend_from_slice(text.as_bytes());
    out.push(0);
}

/// Writes the payload of a value.
pub fn write_value(out: &mut Vec<u8>, value: Value<'_>) {
    match value {
        Value::Missing | Value::MinKey | Value::Undefined | Value::Null | Value::MaxKey => {}
        Value::Int(number) => out.extend_from_slice(&number.to_le_bytes()),
        Value::Long(number) | Value::Date(number) => out.extend_from_slice(&number.to_le_bytes()),
        Value::Double(number) => out.extend_from_slice(&number.to_le_bytes()),
        Value::Decimal(number) => out.extend_from_slice(&number.to_bytes()),
        Value::Timestamp(stamp) => out.extend_from_slice(&stamp.to_le_bytes()),
        Value::ObjectId(id) => out.extend_from_slice(&id),
        Value::Bool(truth) => out.push(truth.into()),
        Value::String(text) | Value::Symbol(text) | Value::Code(text) => write_text(out, text),
        Value::Object(fields) => write_document(out, fields),
        Value::Array(items) => {
            let start = begin_document(out);
            for (index, &item) in items.iter().enumerate() {
                write_index(out, item.type_of(), index);
                write_value(out, item);
            }
            end_document(out, start);
        }
        Value::Binary(subtype, bytes) => {
            let bytes = stored_bytes(subtype, bytes);
            out.extend_from_slice(&(bytes.len() as u32).to_le_bytes());
            out.push(subtype);
            out.extend_from_slice(&bytes);
        }
        Value::Regex(&(pattern, flags)) => {
            for part in [pattern, flags] {
                out.extend_from_slice(part.as_bytes());
                out.push(0);
            }
        }
        Value::DbPointer((name, id)) => {
            write_text(out, name);
            out.extend_from_slice(id);
        }
        Value::CodeWithScope(&(code, scope)) => {
            let start = begin_document(out);
            write_text(out, code);
            write_document(out, scope);
            set_length(out, start);
        }
    }
}

/// The deprecated subtype of binary data that repeats its length inside.
pub const OLD_BINARY_SUBTYPE: u8 = 2;

/// Binary data as BSON stores it, which is what MongoDB's operators see.
pub fn stored_bytes(subtype: u8, bytes: &[u8]) -> Cow<'_, [u8]> {
    match subtype {
        OLD_BINARY_SUBTYPE => [&(bytes.len() as u32).to_le_bytes(), bytes].concat().into(),
        _ => bytes.into(),
    }
}
