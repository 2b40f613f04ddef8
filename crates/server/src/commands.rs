//! Which command is which, and who may give it.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ::bson::spec::BinarySubtype;
use ::bson::{Binary, Bson, DateTime, Document, RawArrayBuf, RawDocumentBuf, rawdoc};
use aggrow_engine::printable;
use aggrow_value::{Arena, Code, Error, Field, Result, Value, bail, bson, codes, ensure, error};

use crate::connection::Connection;
use crate::cursors::Cursor;
use crate::listener::{Shared, log};
use crate::login::MECHANISM;
use crate::wire::{MAX_MESSAGE_BYTES, Message};
use crate::{MAX_DOCUMENT_BYTES, declarations, listings, queries, statistics, status, watch};

codes! {
    UNKNOWN_COMMAND = 59, pub READ_ONLY = 115, LEGACY_COMMAND = 352,
}

/// The protocol of MongoDB 8.0, which more drivers know than that of 8.3.
const WIRE_VERSION: i32 = 25;

const FIRST_BATCH: usize = 101;

const WRITES: &str = "\
    bulkWrite cloneCollectionAsCapped collMod compact convertToCapped createRole createSearchIndexes createUser delete \
    dropDatabase dropRole dropSearchIndex dropUser findAndModify findandmodify insert reIndex renameCollection update \
    updateSearchIndex updateUser";

/// The commands that read documents, and so wait for a turn. The first may leave a cursor open.
const CURSOR_QUERIES: &str = "aggregate find";
const OTHER_QUERIES: &str =
    "collStats collstats count createIndexes dbStats dbstats distinct explain getMore";

/// What a driver may add to any command.
const GENERIC: &str = "\
    $clusterTime $db $readPreference apiDeprecationErrors apiStrict apiVersion comment lsid maxTimeMS readConcern \
    writeConcern";

#[derive(Clone, Copy)]
pub struct Command<'a> {
    pub name: &'a str,
    pub fields: &'a [Field<'a>],
    pub database: &'a str,
    pub arena: &'a Arena,
    pub shared: &'a Shared,
}

impl<'a> Command<'a> {
    pub fn get(&self, name: &str) -> Value<'a> {
        Value::Object(self.fields).get(name)
    }

    pub fn collection(&self) -> Result<&'a str> {
        let name = self
            .get(self.name)
            .as_str()
            .filter(|name| !name.is_empty() && !name.contains('\0'));
        name.ok_or_else(|| {
            error!(
                Code::INVALID_NAMESPACE,
                "{} takes the name of a collection", self.name
            )
        })
    }

    /// Its own fields, without those that any command may have.
    pub fn own_fields(&self) -> impl Iterator<Item = Field<'a>> + use<'a> {
        self.fields
            .iter()
            .copied()
            .filter(|(name, _)| GENERIC.split(' ').all(|generic| generic != *name))
    }

    pub fn allow_only(&self, known: &str) -> Result<()> {
        let unknown = self
            .own_fields()
            .skip(1)
            .find(|(name, _)| known.split(' ').all(|known| known != *name));
        unknown.map_or(Ok(()), |(name, _)| {
            bail!(
                Code::UNKNOWN_ARGUMENT,
                "{} has no option {name:?}",
                self.name
            )
        })
    }

    /// An object, which is empty if it was left out.
    pub fn object(&self, name: &str) -> Result<&'a [Field<'a>]> {
        match self.get(name) {
            Value::Object(fields) => Ok(fields),
            Value::Missing | Value::Null => Ok(&[]),
            other => bail!(
                Code::TYPE_MISMATCH,
                "{name} takes an object, not {}",
                other.type_name()
            ),
        }
    }

    pub fn max_time(&self) -> Result<Option<Duration>> {
        let asked = whole_number("maxTimeMS", self.get("maxTimeMS"))?.filter(|&millis| millis > 0);
        Ok(asked
            .map(|millis| Duration::from_millis(millis as u64))
            .into_iter()
            .chain(self.shared.max_time)
            .min())
    }

    /// Opens a cursor within the command's time, and gives its first batch.
    pub fn with_cursor(&self, open: impl FnOnce() -> Result<Cursor>) -> Result<RawDocumentBuf> {
        let size = if self.name == "find" {
            self.get("batchSize")
        } else {
            self.get("cursor").get("batchSize")
        };
        let most = whole_number("batchSize", size)?.map_or(FIRST_BATCH, |most| most as usize);
        let mut time_left = self.max_time()?;
        let mut cursor = watch::within(&mut time_left, open)?;
        cursor.set_time(self.max_time()?, time_left);
        self.shared.cursors.start(
            cursor,
            most,
            self.get("singleBatch").is_truthy(),
            self.get("lsid"),
            self.shared,
        )
    }

    fn timed(&self, work: fn(&Self) -> Result<RawDocumentBuf>) -> Result<RawDocumentBuf> {
        watch::within(&mut self.max_time()?, || work(self))
    }
}

/// One that is not negative, if it was given.
pub fn whole_number(name: &str, value: Value<'_>) -> Result<Option<i64>> {
    if value.is_nullish() {
        return Ok(None);
    }
    let wrong = || {
        error!(
            Code::TYPE_MISMATCH,
            "{name} takes a number, not {}",
            value.type_name()
        )
    };
    let number = value.as_truncated_i64().ok_or_else(wrong)?;
    ensure!(number >= 0, Code::BAD_VALUE, "{name} cannot be negative");
    Ok(Some(number))
}

pub fn document(fields: &[Field<'_>]) -> Result<RawDocumentBuf> {
    let mut bytes = Vec::new();
    bson::write_document(&mut bytes, fields);
    RawDocumentBuf::from_bytes(bytes).map_err(internal)
}

fn internal(cause: ::bson::error::Error) -> Error {
    error!(Code::INTERNAL, "{cause}")
}

fn raw(document: &Document) -> Result<RawDocumentBuf> {
    document.try_into().map_err(internal)
}

pub fn to_value<'a>(document: &Document, arena: &'a Arena) -> Result<Value<'a>> {
    let bytes = arena.alloc_slice_copy(raw(document)?.as_bytes());
    bson::decode_document(bytes, arena).map(Value::Object)
}

pub fn to_bson(value: Value<'_>) -> Result<Bson> {
    let mut holder = Document::try_from(document(&[("", value)])?).map_err(internal)?;
    Ok(holder.remove("").unwrap_or_default())
}

pub fn answer(connection: &mut Connection<'_>, message: &Message<'_>) -> RawDocumentBuf {
    let arena = &Arena::new();
    let outcome = bson::decode_document(message.command, arena).and_then(|fields| {
        let whole = Value::Object(fields);
        let fields = whole
            .get("$query")
            .as_object()
            .filter(|_| message.is_legacy)
            .unwrap_or(fields);
        let name = fields.first().map_or("", |(name, _)| name);
        let database = whole.get("$db").as_str();
        let command = Command {
            name,
            fields,
            database: database.unwrap_or("admin"),
            arena,
            shared: connection.shared,
        };
        match name {
            "hello" | "isMaster" | "ismaster" => Ok(hello(&command, connection.number)),
            _ if message.is_legacy => bail!(
                LEGACY_COMMAND,
                "OP_QUERY is only for the handshake; use a newer driver"
            ),
            "saslStart" | "saslContinue" => {
                log_in(connection, &command).inspect_err(|_| log(connection.peer, "a login failed"))
            }
            _ if !connection.login.is_done() => {
                bail!(
                    Code::UNAUTHORIZED,
                    "{name} needs a login, with a user and a password"
                )
            }
            _ => run(connection, &command),
        }
    });
    match outcome {
        Ok(mut reply) => {
            reply.append(::bson::raw::cstr!("ok"), 1.0);
            reply
        }
        Err(error) => refusal(&error),
    }
}

pub fn refusal(error: &Error) -> RawDocumentBuf {
    let message = printable(error.message());
    let message = &message[..message.floor_char_boundary(4096)];
    rawdoc! {"ok": 0.0, "errmsg": message, "code": error.code().0, "codeName": code_name(error.code())}
}

/// Drivers and mongosh look at some of these.
fn code_name(Code(code): Code) -> String {
    let known = [
        (2, "BadValue"),
        (9, "FailedToParse"),
        (13, "Unauthorized"),
        (14, "TypeMismatch"),
        (18, "AuthenticationFailed"),
        (26, "NamespaceNotFound"),
        (27, "IndexNotFound"),
        (43, "CursorNotFound"),
        (48, "NamespaceExists"),
        (50, "MaxTimeMSExpired"),
        (59, "CommandNotFound"),
        (67, "CannotCreateIndex"),
        (72, "InvalidOptions"),
        (73, "InvalidNamespace"),
        (76, "NoReplicationEnabled"),
        (85, "IndexOptionsConflict"),
        (86, "IndexKeySpecsConflict"),
        (115, "CommandNotSupported"),
        (146, "ExceededMemoryLimit"),
        (166, "CommandNotSupportedOnView"),
        (175, "QueryPlanKilled"),
        (197, "InvalidIndexSpecificationOption"),
        (238, "NotImplemented"),
        (11000, "DuplicateKey"),
        (31082, "SearchNotEnabled"),
    ];
    known
        .iter()
        .find(|(own, _)| *own == code)
        .map_or_else(|| format!("Location{code}"), |(_, name)| name.to_string())
}

fn hello(command: &Command<'_>, connection: u64) -> RawDocumentBuf {
    rawdoc! {
        "helloOk": true,
        "ismaster": true,
        "isWritablePrimary": true,
        "readOnly": true,
        "maxBsonObjectSize": MAX_DOCUMENT_BYTES as i32,
        "maxMessageSizeBytes": MAX_MESSAGE_BYTES as i32,
        "maxWriteBatchSize": 100_000,
        "localTime": DateTime::now(),
        "logicalSessionTimeoutMinutes": 30,
        "connectionId": connection as i32,
        "minWireVersion": 0,
        "maxWireVersion": WIRE_VERSION,
        "saslSupportedMechs": command.shared.account.iter().map(|_| MECHANISM).collect::<RawArrayBuf>(),
    }
}

fn log_in(connection: &mut Connection<'_>, command: &Command<'_>) -> Result<RawDocumentBuf> {
    let payload = if let Value::Binary(_, bytes) = command.get("payload") {
        bytes
    } else {
        &[]
    };
    let (reply, is_done) = match command.name {
        "saslStart" => (
            connection.login.start(
                command.get("mechanism").as_str().unwrap_or_default(),
                payload,
            )?,
            false,
        ),
        _ => (connection.login.proceed(payload)?, true),
    };
    let payload = Binary {
        subtype: BinarySubtype::Generic,
        bytes: reply.into(),
    };
    Ok(rawdoc! {"conversationId": 1, "done": is_done, "payload": payload})
}

fn run(connection: &mut Connection<'_>, command: &Command<'_>) -> Result<RawDocumentBuf> {
    let Command { name, shared, .. } = *command;
    let collection = command.get(if name == "getMore" {
        "collection"
    } else {
        name
    });
    let namespace = command.namespace(collection.as_str().unwrap_or("$cmd"));
    let _operation = shared.activity.begin(connection.number, name, &namespace);
    shared.was_used.store(true, Relaxed);
    let is_among = |names: &str| names.split(' ').any(|own| own == name);
    if is_among(CURSOR_QUERIES) || is_among(OTHER_QUERIES) {
        watch::within(&mut command.max_time()?, || {
            if is_among(CURSOR_QUERIES) {
                shared.cursors.wait_for_room(shared)?;
            }
            connection.wait_for_turn()
        })?;
        // A `getMore` does this once it has its own cursor, which must not be among those that give way.
        if name != "getMore" {
            shared.cursors.make_room(shared);
        }
    }
    Ok(match name {
        "aggregate" if command.get("explain").is_truthy() => queries::explain(command, false)?,
        "aggregate" => command.with_cursor(|| queries::aggregate(command))?,
        "find" => command.with_cursor(|| queries::find(command))?,
        "count" => command.timed(queries::count)?,
        "distinct" => command.timed(queries::distinct)?,
        "explain" => command.timed(|command| {
            let fields = command.object("explain")?;
            let explained = Command {
                name: fields.first().map_or("", |(name, _)| name),
                fields,
                ..*command
            };
            queries::explain(
                &explained,
                command.get("verbosity").as_str() != Some("queryPlanner"),
            )
        })?,
        "getMore" => {
            let Value::Long(id) = command.get(name) else {
                bail!(Code::TYPE_MISMATCH, "getMore takes a long")
            };
            let most =
                whole_number("batchSize", command.get("batchSize"))?.filter(|&most| most > 0);
            shared.cursors.more(
                id,
                &namespace,
                most.map_or(usize::MAX, |most| most as usize),
                shared,
            )?
        }
        "killCursors" => {
            let ids = command
                .get("cursors")
                .as_array()
                .unwrap_or_default()
                .iter()
                .filter_map(Value::as_exact_i64);
            let (killed, others): (Vec<i64>, Vec<i64>) =
                ids.partition(|&id| shared.cursors.kill(id));
            let [killed, others] = [killed, others].map(RawArrayBuf::from_iter);
            rawdoc! {"cursorsKilled": killed, "cursorsNotFound": others, "cursorsAlive": [], "cursorsUnknown": []}
        }
        "endSessions" | "killSessions" => {
            shared
                .cursors
                .end_sessions(command.get(name).as_array().unwrap_or_default());
            rawdoc! {}
        }
        "listDatabases" => listings::databases(command)?,
        "listCollections" => command.with_cursor(|| listings::collections(command))?,
        "listIndexes" => command.with_cursor(|| listings::indexes(command))?,
        "dbStats" | "dbstats" => command.timed(|command| raw(&statistics::database(command)?))?,
        "collStats" | "collstats" => {
            command.timed(|command| raw(&statistics::collection(command)?))?
        }
        "currentOp" => queries::current_operations(command)?,
        "create" => command.timed(declarations::create)?,
        "createIndexes" => command.timed(declarations::create_indexes)?,
        "dropIndexes" => declarations::drop_indexes(command)?,
        "drop" => declarations::drop(command)?,
        _ if let Some(reply) = status::answer(connection, command)? => raw(&reply)?,
        _ if is_among(WRITES) => {
            bail!(READ_ONLY, "aggrow serve is read-only, and refuses {name}")
        }
        _ => bail!(UNKNOWN_COMMAND, "aggrow serve has no command {name:?}"),
    })
}
