//! One conformance case: some collections, a command, and what MongoDB answered.

use std::fs;
use std::path::{Path, PathBuf};

use aggrow_value::bson::{self, Element, Elements};
use aggrow_value::text::JsonMode;
use aggrow_value::{Arena, Value};

use super::answer::{Freedom, same_documents};
use crate::harness::{decoded, split_documents, to_json};

const INTERNAL_ERROR: i32 = 1;
const TIME_LIMIT: i32 = 50;

/// What a run gave.
pub enum Outcome {
    Documents(Vec<u8>),
    Error {
        code: i32,
        message: String,
    },
    /// The command ended by a signal, or with a status that no input may cause.
    Crashed(String),
}

pub enum Verdict {
    Equal,
    /// With what aggrow said.
    Different(String),
    /// A panic or a hang, which no floor excuses.
    Crashed(String),
}

/// Only the fields that describe a case are decoded. The others may hold text that is not UTF-8.
pub struct Case<'a> {
    pub bytes: &'a [u8],
    pub arena: &'a Arena,
}

fn elements(document: &[u8]) -> impl Iterator<Item = Element<'_>> {
    Elements::of(document).unwrap().map(Result::unwrap)
}

fn field<'a>(document: &'a [u8], name: &str) -> Option<Element<'a>> {
    elements(document).find(|element| element.name == name.as_bytes())
}

fn items<'a>(document: &'a [u8], name: &str) -> Vec<&'a [u8]> {
    let array = field(document, name).unwrap().payload;
    elements(array).map(|item| item.payload).collect()
}

impl<'a> Case<'a> {
    fn value(&self, document: &'a [u8], name: &str) -> Value<'a> {
        field(document, name).map_or(Value::Missing, |element| {
            bson::decode(element.kind, element.payload, self.arena).unwrap()
        })
    }

    pub fn id(&self) -> &'a str {
        self.value(self.bytes, "id").as_str().unwrap()
    }

    pub fn command(&self) -> &'a [u8] {
        field(self.bytes, "command").unwrap().payload
    }

    /// The folder that the command reads: the public files, or the case's collections as mongodump lays them out.
    pub fn database(&self, real_files: &Path, scratch: &Path) -> PathBuf {
        if self.value(self.bytes, "real_files").is_truthy() {
            return real_files.to_owned();
        }
        let folder = scratch.join("test");
        fs::create_dir(&folder).unwrap();
        for collection in items(self.bytes, "collections") {
            let get = |name| self.value(collection, name);
            let name = get("name").as_str().unwrap();
            let metadata = [
                ("collectionName", get("name")),
                ("type", get("type")),
                ("options", get("options")),
                ("indexes", get("indexes")),
            ];
            let metadata = to_json(&[Value::Object(&metadata)], JsonMode::Canonical);
            fs::write(folder.join(format!("{name}.metadata.json")), metadata).unwrap();
            if get("type").as_str() == Some("collection") {
                let documents = items(collection, "documents").concat();
                fs::write(folder.join(format!("{name}.bson")), documents).unwrap();
            }
        }
        folder
    }

    pub fn judge(&self, outcome: Outcome) -> Verdict {
        match outcome {
            Outcome::Crashed(said) => Verdict::Crashed(said),
            Outcome::Error { code, message } => {
                let said = format!("error {code}: {message}");
                match code {
                    INTERNAL_ERROR | TIME_LIMIT => Verdict::Crashed(said),
                    _ if self.expects_error(code) => Verdict::Equal,
                    _ => Verdict::Different(said),
                }
            }
            Outcome::Documents(bytes) if self.expects_documents(&bytes) => Verdict::Equal,
            Outcome::Documents(bytes) => {
                Verdict::Different(Value::Array(&decoded(&bytes, self.arena)).to_string())
            }
        }
    }

    /// Where MongoDB's two engines give different codes, the case lists both.
    fn expects_error(&self, code: i32) -> bool {
        field(self.bytes, "error").is_some_and(|error| {
            let codes = self.value(error.payload, "codes").as_array().unwrap();
            codes.iter().any(|own| own.as_exact_i32() == Some(code))
        })
    }

    fn expects_documents(&self, documents: &[u8]) -> bool {
        let freedom = Freedom {
            document_order: self.value(self.bytes, "any_order").is_truthy(),
            item_order: self.value(self.bytes, "unordered_arrays").is_truthy(),
        };
        field(self.bytes, "error").is_none()
            && same_documents(
                &items(self.bytes, "documents"),
                &split_documents(documents),
                freedom,
            )
    }
}
