//! ObjectIds and UUIDs as text, at any depth. A warehouse has no type for them, and shows their bytes as noise.

use std::io::Write;

use aggrow_column::{Arrays, Builder, Column};
use aggrow_value::text::{Hex, Uuid};
use aggrow_value::{Constant, Type, Value, bson};

use super::INFALLIBLE;
use crate::profile::{BinaryForm, elements};

const UUID_SUBTYPE: u8 = 4;

pub fn uuid_text(value: Value<'_>) -> Option<Uuid<'_>> {
    match value {
        Value::Binary(UUID_SUBTYPE, bytes) => bytes.try_into().ok().map(Uuid),
        _ => None,
    }
}

pub fn with_text_ids(value: Value<'_>) -> Constant {
    ids_as_text(&Column::from_iter([value])).constant(0)
}

pub fn ids_as_text(values: &Column) -> Column {
    values.map_parts(|part| match &part.expanded() {
        Column::Object(objects) => objects
            .filter_map(|_, field| Some(ids_as_text(field)))
            .into(),
        Column::Array(arrays) => {
            let arrays = arrays.contiguous();
            Arrays::with_lengths(arrays.lengths(), ids_as_text(&arrays.items))
        }
        Column::Document(documents) => {
            let mut builder = Builder::default();
            for document in documents.iter().flatten() {
                builder.push_document(|out| rewrite(document, out));
            }
            builder.finish()
        }
        scalars @ (Column::ObjectId(_) | Column::Other(_)) => {
            let mut builder = Builder::default();
            let mut text = Vec::new();
            scalars.for_each(|value| {
                text.clear();
                match value {
                    Value::ObjectId(id) => write!(text, "{}", Hex(&id)),
                    _ if let Some(uuid) = uuid_text(value) => write!(text, "{uuid}"),
                    _ => return builder.push(value),
                }
                .expect(INFALLIBLE);
                builder.push(Value::String(bson::utf8(&text).expect("it is digits")));
            });
            builder.finish()
        }
        _ => part.clone(),
    })
}

/// Appends a document or an array of BSON that has been checked.
fn rewrite(document: &[u8], out: &mut Vec<u8>) {
    let start = bson::begin_document(out);
    for bson::Element {
        kind,
        name,
        payload,
    } in elements(document)
    {
        let is_uuid = kind == Type::Binary && BinaryForm::of(payload) == BinaryForm::Uuid;
        let is_id = is_uuid || kind == Type::ObjectId;
        out.push(if is_id { Type::String } else { kind } as u8);
        out.extend_from_slice(name);
        out.push(0);
        match (kind, payload.last_chunk()) {
            (Type::Object | Type::Array, _) => rewrite(payload, out),
            (Type::ObjectId, _) => write_string(Hex(payload), out),
            (_, Some(bytes)) if is_uuid => write_string(Uuid(bytes), out),
            _ => out.extend_from_slice(payload),
        }
    }
    bson::end_document(out, start);
}

fn write_string(text: impl std::fmt::Display, out: &mut Vec<u8>) {
    let start = out.len();
    write!(out, "\0\0\0\0{text}\0").expect(INFALLIBLE);
    let len = (out.len() - start - size_of::<u32>()) as u32;
    out[start..][..size_of::<u32>()].copy_from_slice(&len.to_le_bytes());
}
