//! The functions through which `mongosh/*.js` reaches the databases and the console. They are all that a script can reach.
//!
//! Their arguments become BSON before anything is borrowed, since reading an object may run a script's getters.

use std::cell::RefCell;
use std::collections::HashSet;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use aggrow_engine::{Distinct, PreparedQuery, Query, Request, ScriptPlace, SharedLimit};
use aggrow_io::output::VALUE_FIELD;
use aggrow_javascript::{from_js, throw, to_js};
use aggrow_plan::Collection;
use aggrow_value::text::{JsonMode, Parser, write_json};
use aggrow_value::{Arena, Code, Collation, Error, Result, Value, bson, ensure, error};
use rquickjs::function::Rest;
use rquickjs::{Ctx, Function, Object};

use crate::cursor::Cursor;
use crate::databases::{DEFAULT_NAME, Databases, Subject};
use crate::place::Script;
use crate::scratch::Scratch;
use crate::stop::Stop;
use aggrow_engine::indexes::{Rules, new_index};
use aggrow_plan::parse::VectorIndex;

/// How often a script that sleeps looks whether it has been stopped.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Where a script's text goes.
pub trait Console {
    /// A line of `print`.
    fn print(&self, text: &str) -> io::Result<()>;

    fn warn(&self, warning: &str);
}

pub struct Host {
    pub databases: RefCell<Databases>,
    pub console: Box<dyn Console>,
    pub stop: Arc<Stop>,
    pub limit: SharedLimit,
    /// The collection of a pipeline that names none.
    pub default_collection: Option<String>,
    pub run: RefCell<Run>,
    pub warnings: RefCell<HashSet<String>>,
}

/// What has come of the script, or at a prompt of the latest input.
#[derive(Default)]
pub struct Run {
    pub script: Script,
    pub last_query: Option<Subject>,
    pub has_queried: bool,
    /// Whether its last query ends in `$out` or `$merge`.
    pub ends_in_store: bool,
    /// Whether it has run a pipeline that names no collection.
    pub reads_input: bool,
    /// Whether it has printed or changed anything.
    pub has_effect: bool,
    /// The values of its result, each in a document, and whether any of them is no document itself.
    pub values: Scratch,
    pub has_other_values: bool,
}

type Native = for<'a> fn(&Host, &[Value<'a>], &'a Arena) -> Result<Value<'a>>;

/// Those whose first two arguments name a collection take `null` for the database in which the script started.
const NATIVES: &[(&str, Native)] = &[
    ("home", |host, _, arena| {
        let databases = host.databases.borrow();
        Ok(Value::String(
            arena.alloc_str(databases.home().unwrap_or(DEFAULT_NAME)),
        ))
    }),
    ("databaseNames", |host, _, arena| {
        host.databases.borrow_mut().name_inputs_by_file()?;
        Ok(strings(&host.databases.borrow().names()?, arena))
    }),
    ("collectionNames", |host, args, arena| {
        let mut databases = host.databases.borrow_mut();
        let database = databases.resolve(args[0].as_str(), None)?;
        databases.name_inputs_by_file()?;
        if let Err(lack) = databases.check_exists(&database) {
            host.warn(lack.message());
        }
        Ok(strings(&databases.collection_names(&database)?, arena))
    }),
    ("defaultCollection", |host, _, arena| {
        let databases = host.databases.borrow();
        let name = host
            .default_collection
            .as_deref()
            .or(databases.input_name());
        Ok(
            name.map_or(Value::Bool(databases.has_unnamed_inputs()), |name| {
                Value::String(arena.alloc_str(name))
            }),
        )
    }),
    ("claimInputs", |host, args, _| {
        host.on_collection(args, Databases::claim_inputs).map(done)
    }),
    ("metadata", |host, args, arena| {
        let metadata =
            host.on_collection(args, |all, database, name| all.metadata(database, name))?;
        Ok(metadata.map_or(Value::Null, |metadata| metadata.get().copy_to(arena)))
    }),
    ("size", |host, args, _| {
        let located = host.on_collection(args, |all, database, name| all.find(database, name))?;
        Ok(Value::Double(
            located.map_or(0, |located| located.bytes()) as f64
        ))
    }),
    ("describe", |host, args, _| {
        host.change(args, |all, database, name| {
            all.describe(database, name, args[2])
        })
    }),
    ("newIndex", |_, args, arena| {
        Ok(new_index(args[0], args[1], arena)?.unwrap_or(Value::Null))
    }),
    ("checkVectorIndex", |_, args, _| {
        VectorIndex::parse(args[0]).map(|_| Value::Null)
    }),
    ("checkUnique", |host, args, _| {
        host.change(args, |all, database, name| {
            all.check_unique(database, name, args[2])
        })
    }),
    ("insert", insert),
    ("drop", |host, args, _| {
        host.change(args, Databases::drop_collection)
    }),
    ("dropDatabase", |host, args, _| {
        let mut databases = host.databases.borrow_mut();
        let database = databases.resolve(args[0].as_str(), None)?;
        databases.drop_database(&database);
        host.run.borrow_mut().has_effect = true;
        Ok(Value::Null)
    }),
    // These take a database, a command and the stack trace of the call.
    ("choose", |host, args, _| {
        host.prepare(args, false).map(drop).map(done)
    }),
    ("store", |host, args, _| {
        let (database, query) = host.prepare(args, false)?;
        host.run.borrow_mut().has_effect = true;
        if PreparedQuery::of(&query).stores() {
            host.databases.borrow_mut().store(&database, &query)?;
        }
        host.report_warnings(&query);
        Ok(Value::Null)
    }),
    ("explain", |host, args, arena| {
        let (_, query) = host.prepare(args, false)?;
        let plan = if args[3].is_truthy() {
            PreparedQuery::of(&query).explain_logical() + &query.run()?.analyze()?
        } else {
            query.explain()
        };
        Ok(Value::String(arena.alloc_str(&plan)))
    }),
    ("distinctStages", |_, args, arena| {
        Ok(Value::array(arena, Distinct::new(args[0])?.stages(arena)))
    }),
    ("distinct", |host, args, arena| {
        let (_, query) = host.prepare(args, true)?;
        let values = Distinct::new(args[3])?.values(&query);
        host.report_warnings(&query);
        Ok(Value::array(
            arena,
            values?.iter().map(|value| value.get().copy_to(arena)),
        ))
    }),
    ("emit", emit),
    ("print", |host, args, _| {
        host.run.borrow_mut().has_effect = true;
        let printed = host.console.print(text(args[0])?);
        printed
            .map(done)
            .map_err(|cause| error!(Code::FILE_STREAM_FAILED, "cannot print: {cause}"))
    }),
    ("sleep", |host, args, _| {
        let time = Duration::from_millis(args[0].as_f64().unwrap_or_default() as u64);
        let start = Instant::now();
        while let Some(rest) = time.checked_sub(start.elapsed()) {
            host.stop.check()?;
            std::thread::sleep(rest.min(POLL_INTERVAL));
        }
        Ok(Value::Null)
    }),
    ("quit", |host, args, _| {
        _ = host
            .stop
            .status
            .set(args[0].as_truncated_i64().unwrap_or_default() as u8);
        host.stop.check().map(done)
    }),
    ("toJson", |_, args, arena| {
        let mode = if args[1].is_truthy() {
            JsonMode::Relaxed
        } else {
            JsonMode::Canonical
        };
        let mut json = Vec::new();
        write_json(&mut json, args[0], mode).expect("writing to memory cannot fail");
        Ok(Value::String(
            arena.alloc_str(&String::from_utf8_lossy(&json)),
        ))
    }),
    ("fromJson", |_, args, arena| {
        let value = Parser::for_data(text(args[0])?, arena).only_value();
        value.map_err(|error| Error::new(error.code(), error.message()))
    }),
];

fn done<'a>((): ()) -> Value<'a> {
    Value::Null
}

fn text(value: Value<'_>) -> Result<&str> {
    value
        .as_str()
        .ok_or_else(|| error!(Code::TYPE_MISMATCH, "expected a string, not {value}"))
}

fn strings<'a>(names: &[String], arena: &'a Arena) -> Value<'a> {
    Value::array(
        arena,
        names
            .iter()
            .map(|name| Value::String(arena.alloc_str(name))),
    )
}

fn insert<'a>(host: &Host, args: &[Value<'a>], _: &'a Arena) -> Result<Value<'a>> {
    let mut bytes = Vec::new();
    for document in args[2].as_array().unwrap_or_default() {
        let Value::Object(fields) = document else {
            return Err(error!(
                Code::TYPE_MISMATCH,
                "a document is an object, not {document}"
            ));
        };
        let mut fields = fields.to_vec();
        fields.sort_by_key(|(name, _)| *name != "_id");
        bson::write_document(&mut bytes, &fields);
    }
    let rules = Rules {
        is_ordered: args[3].get("ordered") != Value::Bool(false),
        validates: !args[3].get("bypassDocumentValidation").is_truthy(),
    };
    host.change(args, |all, database, name| {
        all.insert(database, name, &bytes, rules)
    })
}

/// Adds an array's items to the result.
fn emit<'a>(host: &Host, args: &[Value<'a>], _: &'a Arena) -> Result<Value<'a>> {
    let mut run = host.run.borrow_mut();
    let mut bytes = Vec::new();
    for &value in args[0].as_array().unwrap_or_default() {
        run.has_other_values |= value.as_object().is_none();
        bson::write_document(&mut bytes, &[(VALUE_FIELD, value)]);
    }
    run.values.append(&bytes, &host.limit).map(done)
}

impl Host {
    fn on_collection<T>(
        &self,
        args: &[Value<'_>],
        work: impl FnOnce(&mut Databases, &str, &str) -> Result<T>,
    ) -> Result<T> {
        let mut databases = self.databases.borrow_mut();
        let collection = text(args[1])?;
        let database = databases.resolve(args[0].as_str(), Some(collection))?;
        work(&mut databases, &database, collection)
    }

    fn change<'a>(
        &self,
        args: &[Value<'_>],
        work: impl FnOnce(&mut Databases, &str, &str) -> Result<()>,
    ) -> Result<Value<'a>> {
        self.run.borrow_mut().has_effect = true;
        self.on_collection(args, work).map(done)
    }

    /// The query of a command, which is the script's last from now on, and the name of its database.
    pub fn prepare(&self, args: &[Value<'_>], is_query: bool) -> Result<(String, Query)> {
        let mut databases = self.databases.borrow_mut();
        let mut run = self.run.borrow_mut();
        run.has_queried = true;
        let command = args[1];
        ensure!(
            command.as_object().is_some(),
            Code::TYPE_MISMATCH,
            "a command is an object, not {command}"
        );
        let collection = command
            .get("aggregate")
            .as_str()
            .or(command.get("find").as_str());
        let call = run.script.place(args[2].as_str().unwrap_or_default());
        let database = match databases.resolve(args[0].as_str(), collection) {
            Err(_) if command.get("aggregate").is_number() => DEFAULT_NAME.to_owned(),
            resolved => resolved.map_err(|error| error.at(call))?,
        };
        let place = ScriptPlace {
            text: run.script.text.clone(),
            call,
        };
        let mut subject = databases
            .subject(&database, command, place)
            .map_err(|error| error.at(call))?;
        if is_query {
            Request::mark_as_query(&mut subject.pipeline);
        }
        let query = databases.prepare(run.last_query.insert(subject))?;
        run.ends_in_store = PreparedQuery::of(&query).stores();
        run.reads_input |= collection.is_none() && !command.get("aggregate").is_number();
        for input in PreparedQuery::of(&query).inputs().unwrap_or_default() {
            let name = match &input.collection {
                Collection::Start => collection,
                Collection::Named(name) => Some(&**name),
                _ => None,
            };
            if let Some(name) = name
                && let Some(doubt) = databases.doubt_about(&database, name)?
            {
                self.warn(&doubt);
            }
        }
        Ok((database, query))
    }

    pub fn report_warnings(&self, query: &Query) {
        for warning in query.warnings() {
            self.warn(&warning);
        }
    }

    /// Each warning is given once.
    pub fn warn(&self, warning: &str) {
        if self.warnings.borrow_mut().insert(warning.to_owned()) {
            self.console.warn(warning);
        }
    }

    /// A query that was cancelled fails for the reason that the script was stopped.
    pub fn thrown(&self, ctx: &Ctx<'_>, error: Error) -> rquickjs::Error {
        throw(ctx, &self.stop.check().err().unwrap_or(error))
    }

    /// The object that `mongosh/*.js` knows as `host`.
    pub fn object<'js>(self: &Rc<Self>, ctx: &Ctx<'js>) -> rquickjs::Result<Object<'js>> {
        let object = Object::new(ctx.clone())?;
        for &(name, native) in NATIVES {
            let host = self.clone();
            let call = move |ctx: Ctx<'js>, given: Rest<rquickjs::Value<'js>>| {
                let arena = Arena::new();
                let args = arguments(&ctx, &given, &arena)?;
                let result = host
                    .stop
                    .check()
                    .and_then(|()| native(&host, &args, &arena));
                to_js(&ctx, result.map_err(|error| host.thrown(&ctx, error))?)
            };
            object.set(name, Function::new(ctx.clone(), call)?)?;
        }
        let host = self.clone();
        let open = move |ctx: Ctx<'js>, given: Rest<rquickjs::Value<'js>>| {
            let arena = Arena::new();
            let args = arguments(&ctx, &given, &arena)?;
            let cursor = Cursor::open(&host, &args).map_err(|error| host.thrown(&ctx, error))?;
            let cursor = RefCell::new(cursor);
            Function::new(ctx, move |ctx: Ctx<'js>| Cursor::next(&cursor, &ctx))
        };
        object.set("open", Function::new(ctx.clone(), open)?)?;
        object.set("collator", Function::new(ctx.clone(), collator)?)?;
        Ok(object)
    }
}

/// Four, of which those that were left out are null.
fn arguments<'js, 'a>(
    ctx: &Ctx<'js>,
    given: &[rquickjs::Value<'js>],
    arena: &'a Arena,
) -> rquickjs::Result<[Value<'a>; 4]> {
    let mut values = [Value::Null; 4];
    for (value, given) in values.iter_mut().zip(given) {
        *value = from_js(ctx, given, arena)?;
    }
    Ok(values)
}

/// The function that compares two strings under a collation.
fn collator<'js>(ctx: Ctx<'js>, options: rquickjs::Value<'js>) -> rquickjs::Result<Function<'js>> {
    let arena = Arena::new();
    let collation =
        Collation::parse(from_js(&ctx, &options, &arena)?).map_err(|error| throw(&ctx, &error))?;
    Function::new(ctx, move |left: String, right: String| {
        collation.compare(&left, &right) as i32
    })
}
