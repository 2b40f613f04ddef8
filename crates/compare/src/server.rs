//! The connection to MongoDB, and the scratch database, which is all that is ever written there.

use std::sync::{Arc, Mutex, PoisonError};

use aggrow_engine::printable;
use aggrow_io::live::connection;
use aggrow_value::Value;
use hashbrown::HashMap;
use mongodb::bson::{RawDocumentBuf, doc};
use mongodb::error::{Error, ErrorKind};
use mongodb::sync::{Client, Database};

use crate::answer::{Result, encode};
use crate::load::Loaded;
use crate::{Answer, Trouble};

/// Errors that come from the server's state and not from the pipeline: unauthorized, timeouts, shutdown, interruption.
const OUTSIDE_CODES: [i32; 7] = [13, 50, 91, 175, 8000, 11600, 11601];

pub struct Server {
    database: Database,
    /// `None` if the server's own collections are read.
    pub scratch: Option<Arc<Scratch>>,
    pub version: String,
    pub is_debug_build: bool,
    /// By the names of their collections.
    pub(crate) loaded: HashMap<String, Loaded>,
}

/// A database with a random name. It is `None` once it has been removed, so that no late write brings it back.
pub struct Scratch {
    database: Mutex<Option<Database>>,
}

impl Scratch {
    /// Gives its name if it could not be removed.
    pub fn remove(&self) -> std::result::Result<(), String> {
        let mut database = self.database.lock().unwrap_or_else(PoisonError::into_inner);
        database.take().map_or(Ok(()), |database| {
            database
                .drop()
                .run()
                .map_err(|_| database.name().to_owned())
        })
    }
}

fn trouble(error: &Error) -> Trouble {
    Trouble(printable(connection::worded(error).message()))
}

impl Server {
    /// With `existing`, reads the database of that name, or else the connection string's, and writes nothing.
    pub fn connect(uri: &str, existing: Option<Option<&str>>) -> Result<Server> {
        let mut options =
            connection::options(uri).map_err(|error| Trouble(printable(error.message())))?;
        let name = match existing {
            None => {
                // What was just written is not on a secondary yet.
                options.selection_criteria = None;
                format!("aggrow_compare_{:016x}{:08x}", fastrand::u64(..), std::process::id())
            }
            Some(name) => name.map(str::to_owned).or(options.default_database.clone()).ok_or_else(|| {
                Trouble("--existing needs a database, at the end of the connection string or as --database".to_owned())
            })?,
        };
        let database = Client::with_options(options)
            .map_err(|error| trouble(&error))?
            .database(&name);
        let build = database
            .run_command(doc! {"buildInfo": 1})
            .run()
            .map_err(|error| trouble(&error))?;
        if existing.is_none()
            && !database
                .list_collection_names()
                .run()
                .map_err(|error| trouble(&error))?
                .is_empty()
        {
            return Err(Trouble(format!("the database {name} exists already")));
        }
        Ok(Server {
            scratch: existing.is_none().then(|| {
                Arc::new(Scratch {
                    database: Mutex::new(Some(database.clone())),
                })
            }),
            database,
            version: printable(build.get_str("version").unwrap_or("of an unknown version")),
            is_debug_build: build.get_bool("debug").unwrap_or(false),
            loaded: HashMap::new(),
        })
    }

    pub(crate) fn write<T>(
        &self,
        write: impl FnOnce(&Database) -> mongodb::error::Result<T>,
    ) -> Result<T> {
        let scratch = self.scratch.as_ref().map(|scratch| {
            scratch
                .database
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
        });
        let database = scratch
            .as_deref()
            .and_then(Option::as_ref)
            .ok_or_else(|| Trouble("there is no scratch database".to_owned()))?;
        write(database).map_err(|error| trouble(&error))
    }

    pub(crate) fn command(&self, command: Value<'_>) -> Result<()> {
        let command = RawDocumentBuf::from_bytes(encode(command))?;
        self.write(|database| database.run_raw_command(command).run().map(drop))
    }

    pub(crate) fn aggregate(&self, command: &[u8]) -> Result<Answer> {
        let command = RawDocumentBuf::from_bytes(command.to_vec())?;
        let documents = self
            .database
            .run_raw_cursor_command(command)
            .run()
            .and_then(|mut cursor| {
                let mut bytes = Vec::new();
                while cursor.advance()? {
                    bytes.extend_from_slice(cursor.current().as_bytes());
                }
                Ok(bytes)
            });
        documents
            .map(Answer::Documents)
            .or_else(|error| match &*error.kind {
                ErrorKind::Command(refusal) if !OUTSIDE_CODES.contains(&refusal.code) => {
                    Ok(Answer::Error(refusal.code, printable(&refusal.message)))
                }
                _ => Err(trouble(&error)),
            })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some(scratch) = &self.scratch {
            _ = scratch.remove();
        }
    }
}
