//! Runs pipelines through the public API, and reads their results back as values.

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use aggrow::{Catalog, Engine, Format, Pipeline};
use aggrow_value::text::{self, JsonMode};
use aggrow_value::{Arena, Type, Value, bson};
use flate2::write::GzEncoder;

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn engine(threads: usize, batch_size: usize) -> Engine {
    Engine::new()
        .threads(NonZeroUsize::new(threads).unwrap())
        .batch_size(NonZeroUsize::new(batch_size).unwrap())
}

/// Settings that must all give the same answer.
pub fn engines() -> [Engine; 5] {
    [
        engine(1, 8192),
        engine(2, 1),
        engine(4, 3),
        engine(2, 64).optimize(false),
        engine(2, 2).memory_limit(0),
    ]
}

pub fn run<'a>(
    engine: &Engine,
    pipeline: &str,
    catalog: &Catalog,
    arena: &'a Arena,
) -> aggrow::Result<Vec<Value<'a>>> {
    let mut bytes = Vec::new();
    let query = engine.prepare(&Pipeline::from_text(pipeline), catalog);
    let outcome = query.and_then(|query| query.run()?.write(Format::Bson, &mut bytes));
    outcome.inspect_err(|error| assert_ne!(error.code(), 1, "{pipeline}: {error}"))?;
    Ok(decoded(&bytes, arena))
}

pub fn split_documents(mut bytes: &[u8]) -> Vec<&[u8]> {
    let mut documents = Vec::new();
    while let Some(&length) = bytes.first_chunk() {
        let document;
        (document, bytes) = bytes.split_at(u32::from_le_bytes(length) as usize);
        documents.push(document);
    }
    assert!(bytes.is_empty(), "bytes follow the last document");
    documents
}

pub fn decoded<'a>(bytes: &[u8], arena: &'a Arena) -> Vec<Value<'a>> {
    let decode = |document| {
        bson::check(Type::Object, document, 0).unwrap();
        bson::decode(Type::Object, document, arena).unwrap()
    };
    split_documents(arena.alloc_slice_copy(bytes))
        .into_iter()
        .map(decode)
        .collect()
}

pub fn to_bson(documents: &[Value<'_>]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for &document in documents.iter() {
        bson::write_value(&mut bytes, document);
    }
    bytes
}

pub fn to_json(documents: &[Value<'_>], mode: JsonMode) -> Vec<u8> {
    let mut bytes = Vec::new();
    for &document in documents {
        text::write_json(&mut bytes, document, mode).unwrap();
        bytes.push(b'\n');
    }
    bytes
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Types, field order and the sign of zero count. Doubles may differ in their last two digits.
pub fn same(left: Value<'_>, right: Value<'_>) -> bool {
    match (left, right) {
        (Value::Double(a), Value::Double(b)) if a.is_normal() && b.is_normal() => {
            (a - b).abs() <= a.abs() * 1e-14
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(&a, &b)| same(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len()
                && a.iter()
                    .zip(b)
                    .all(|(&(a_name, a), &(b_name, b))| a_name == b_name && same(a, b))
        }
        (Value::Int(a), Value::Int(b)) => a == b,
        (Value::String(a), Value::String(b)) => a == b,
        _ => left.to_string() == right.to_string(),
    }
}

#[track_caller]
pub fn assert_same(actual: &[Value<'_>], expected: &[Value<'_>], context: &str) {
    for (index, (&actual, &expected)) in actual.iter().zip(expected).enumerate() {
        assert!(
            same(actual, expected),
            "{context}\ndocument {index} is\n{actual}\ninstead of\n{expected}"
        );
    }
    assert_eq!(
        actual.len(),
        expected.len(),
        "{context}: the number of documents"
    );
}

/// A catalog whose input is one file with that content.
pub fn catalog_of(folder: &Path, name: &str, content: &[u8]) -> Catalog {
    std::fs::write(folder.join(name), content).unwrap();
    let mut catalog = Catalog::new();
    catalog.add_input(folder.join(name)).unwrap();
    catalog
}

/// The catalog's input in that format.
pub fn converted(engine: &Engine, catalog: &Catalog, format: Format) -> Vec<u8> {
    let mut bytes = Vec::new();
    engine
        .prepare(&Pipeline::from_text("[]"), catalog)
        .unwrap()
        .run()
        .unwrap()
        .write(format, &mut bytes)
        .unwrap();
    bytes
}
