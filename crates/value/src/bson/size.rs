//! The size that a document has in BSON, without writing it.

use crate::{Field, Value};

/// A document's length and its terminator, or a string's.
const FRAME: usize = 5;

/// An element's type byte, and the terminator of its name.
const ELEMENT: usize = 2;

pub fn document_size(fields: &[Field<'_>]) -> usize {
    FRAME
        + fields
            .iter()
            .map(|&(name, value)| ELEMENT + name.len() + payload_size(value))
            .sum::<usize>()
}

pub fn payload_size(value: Value<'_>) -> usize {
    match value {
        Value::Missing | Value::MinKey | Value::MaxKey | Value::Undefined | Value::Null => 0,
        Value::Bool(_) => 1,
        Value::Int(_) => 4,
        Value::Long(_) | Value::Double(_) | Value::Date(_) | Value::Timestamp(_) => 8,
        Value::ObjectId(id) => id.len(),
        Value::Decimal(_) => 16,
        Value::String(text) | Value::Symbol(text) | Value::Code(text) => FRAME + text.len(),
        // The old binary subtype repeats its length inside.
        Value::Binary(2, bytes) => FRAME + 4 + bytes.len(),
        Value::Binary(_, bytes) => FRAME + bytes.len(),
        Value::Regex((pattern, flags)) => pattern.len() + flags.len() + 2,
        Value::DbPointer((name, id)) => FRAME + name.len() + id.len(),
        Value::CodeWithScope((code, scope)) => 4 + FRAME + code.len() + document_size(scope),
        Value::Object(fields) => document_size(fields),
        Value::Array(items) => {
            let digits = |index: usize| index.checked_ilog10().unwrap_or(0) as usize + 1;
            let element = |(index, &item)| ELEMENT + digits(index) + payload_size(item);
            FRAME + items.iter().enumerate().map(element).sum::<usize>()
        }
    }
}
