//! What either side makes of a pipeline, and how that is saved.

use std::path::Path;

use aggrow_engine::{
    Catalog, Engine, Format, Pipeline, PreparedQuery, Query, ReadOptions, printable,
};
use aggrow_io::Loss;
use aggrow_value::{Arena, Type, Value, bson};

/// A saved error is the only document of its file, and has only this field.
const ERROR_FIELD: &str = "$error";

#[derive(Clone, Debug)]
pub enum Answer {
    /// BSON documents one after another.
    Documents(Vec<u8>),
    Error(i32, String),
}

/// Why no comparison could be made, as text that is safe on a terminal.
#[derive(Debug)]
pub struct Trouble(pub String);

impl<E: std::error::Error> From<E> for Trouble {
    fn from(error: E) -> Trouble {
        Trouble(
            error
                .to_string()
                .lines()
                .map(printable)
                .collect::<Vec<_>>()
                .join("\n"),
        )
    }
}

pub(crate) type Result<T> = std::result::Result<T, Trouble>;

pub(crate) fn split(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        bytes.split_off(..u32::from_le_bytes(*bytes.first_chunk()?) as usize)
    })
}

pub(crate) fn decode<'a>(
    bytes: &'a [u8],
    arena: &'a Arena,
) -> aggrow_value::Result<Vec<Value<'a>>> {
    split(bytes)
        .map(|document| bson::decode(Type::Object, document, arena))
        .collect()
}

pub(crate) fn encode(document: Value<'_>) -> Vec<u8> {
    let mut bytes = Vec::new();
    bson::write_value(&mut bytes, document);
    bytes
}

pub(crate) fn documents(query: &Query) -> aggrow_engine::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    query.run()?.write(Format::Bson, &mut bytes).map(|()| bytes)
}

fn everything(path: &Path) -> aggrow_engine::Result<Query> {
    let mut catalog = Catalog::new();
    let mut options = ReadOptions::default();
    options.keeps_id_in_place = true;
    catalog.set_read_options(&options)?;
    catalog.add_input(path)?;
    Engine::new().prepare(&Pipeline::from_text("[]"), &catalog)
}

impl Answer {
    /// With what the file's format has lost.
    pub(crate) fn open(path: &Path) -> Result<(Answer, Loss)> {
        let query = everything(path)?;
        let arena = Arena::new();
        let bytes = documents(&query)?;
        let first = split(&bytes)
            .next()
            .filter(|first| first.len() == bytes.len())
            .unwrap_or_default();
        let error = match decode(first, &arena)?[..] {
            [Value::Object(&[(ERROR_FIELD, error)])] => error
                .get("code")
                .as_exact_i32()
                .zip(error.get("message").as_str()),
            _ => None,
        };
        let error = error.map(|(code, message)| Answer::Error(code, printable(message)));
        Ok((
            error.unwrap_or(Answer::Documents(bytes)),
            PreparedQuery::of(&query).input_loss(),
        ))
    }

    pub fn save(&self, format: Format, path: &Path) -> Result<()> {
        let file = tempfile::Builder::new().suffix(".bson").tempfile()?;
        match self {
            Answer::Documents(bytes) => std::fs::write(&file, bytes)?,
            Answer::Error(code, message) => {
                let error = [
                    ("code", Value::Int(*code)),
                    ("message", Value::String(message)),
                ];
                std::fs::write(
                    &file,
                    encode(Value::Object(&[(ERROR_FIELD, Value::Object(&error))])),
                )?;
            }
        }
        Ok(everything(file.path())?.run()?.save(format, path)?)
    }

    pub(crate) fn count(&self) -> Option<usize> {
        if let Answer::Documents(bytes) = self {
            Some(split(bytes).count())
        } else {
            None
        }
    }

    pub(crate) fn summary(&self) -> String {
        match self {
            Answer::Documents(bytes) => format!("{} documents", split(bytes).count()),
            Answer::Error(code, message) => format!("error {code}: {message}"),
        }
    }
}
