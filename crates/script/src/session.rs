//! One JavaScript context with mongosh's globals, in which a script or the inputs of a prompt run.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use aggrow_engine::{Catalog, Engine, Pipeline, Result, ScriptPlace, SharedLimit};
use aggrow_io::output::VALUE_FIELD;
use aggrow_javascript::{Limits, Sandbox, Thrown, install, to_js};
use aggrow_value::Constant;
use rquickjs::context::EvalOptions;
use rquickjs::function::IntoArgs;
use rquickjs::{Ctx, Exception, FromJs, Function, Object, Promise, Value};

use crate::databases::{Databases, Subject};
use crate::host::{Console, Host, Run};
use crate::place::Script;
use crate::scratch::catalog_of;
use crate::source::Source;
use crate::stop::Stop;

/// It allows about as deep a recursion as mongosh does. The caller's thread must have more.
const STACK_BYTES: usize = 8 << 20;

/// Each adds to an object that the later ones read.
const MODULES: [&str; 8] = [
    include_str!("mongosh/errors.js"),
    include_str!("mongosh/inspect.js"),
    include_str!("mongosh/locale.js"),
    include_str!("mongosh/cursor.js"),
    include_str!("mongosh/collection.js"),
    include_str!("mongosh/database.js"),
    include_str!("mongosh/globals.js"),
    include_str!("mongosh/results.js"),
];

pub struct Settings {
    /// Its memory limit is for JavaScript and the queries together, and its timeout for a whole script.
    pub engine: Engine,
    pub catalog: Catalog,
    /// A pipeline whose options, such as a collation, every query gets.
    pub options: Pipeline,
    /// The collection of a pipeline that names none.
    pub default_collection: Option<String>,
    /// Global variables.
    pub variables: Vec<(String, Constant)>,
    pub console: Box<dyn Console>,
    /// Setting it stops what is running.
    pub is_interrupted: Arc<AtomicBool>,
}

/// A result that is ready to be written.
pub struct Values {
    pub subject: Subject,
    /// Whether each of its documents only holds a value, since not all of the values are documents.
    pub is_wrapped: bool,
}

/// How a script ended.
pub struct Ending {
    /// Its last value, unless that is `undefined`.
    pub result: Option<Values>,
    pub last_query: Option<Subject>,
    /// It has what is left of the script's time.
    pub engine: Engine,
    /// What the script gave to `quit()`.
    pub status: u8,
}

/// What a prompt shows for an input.
pub enum Reply {
    Nothing,
    /// A string, as it is.
    Text(String),
    /// Another value, in the syntax of mongosh.
    Value(String),
    Page {
        values: Box<Values>,
        has_more: bool,
    },
    Quit(u8),
}

pub struct Session {
    sandbox: Sandbox,
    host: Rc<Host>,
    engine: Engine,
    /// The names of the variables that it was given.
    variables: Vec<String>,
    inputs: Cell<usize>,
}

/// Calls one of the functions that `mongosh/results.js` gives.
fn hook<'js, T: FromJs<'js>>(
    ctx: &Ctx<'js>,
    name: &str,
    arguments: impl IntoArgs<'js>,
) -> rquickjs::Result<T> {
    let function: Function = ctx
        .userdata::<Object>()
        .expect("a session has hooks")
        .get(name)?;
    function.call(arguments)
}

impl Session {
    pub fn new(settings: Settings) -> Result<Session> {
        let mut engine = settings.engine;
        let limit = SharedLimit::attach(&mut engine);
        // A cursor may outlive an input's time, so queries are stopped with the script and have no clock of their own.
        let mut untimed = engine.clone();
        let stop = Arc::new(Stop::new(
            SharedLimit::timeout(&mut untimed).take(),
            settings.is_interrupted,
        ));
        let watched = stop.clone();
        let untimed = untimed.cancel_when(move || watched.check().is_err());
        let watched = stop.clone();
        let limits = Limits {
            memory: limit.memory(),
            peers: 1,
            stack_bytes: STACK_BYTES,
            check: Box::new(move || watched.check()),
        };
        let host = Rc::new(Host {
            databases: Databases::new(
                untimed,
                limit.clone(),
                settings.catalog.into(),
                settings.options,
            )
            .into(),
            console: settings.console,
            stop,
            limit,
            default_collection: settings.default_collection,
            run: RefCell::default(),
            warnings: RefCell::default(),
        });
        let sandbox = Sandbox::new(limits, |ctx, shell| {
            shell.set("host", host.object(ctx)?)?;
            for module in MODULES {
                install(ctx, module)?.call::<_, ()>((shell.clone(),))?;
            }
            ctx.store_userdata(shell.get::<_, Object>("hooks")?)?;
            let mut variables = settings.variables.iter();
            variables
                .try_for_each(|(name, value)| ctx.globals().set(name, to_js(ctx, value.get())?))
        })?;
        sandbox
            .runtime()
            .set_host_promise_rejection_tracker(Some(Box::new(
                |ctx, promise, reason, is_handled| {
                    if hook::<()>(&ctx, "rejected", (promise, reason, is_handled)).is_err() {
                        ctx.catch();
                    }
                },
            )));
        Ok(Session {
            sandbox,
            host,
            engine,
            variables: settings
                .variables
                .into_iter()
                .map(|(name, _)| name)
                .collect(),
            inputs: Cell::new(0),
        })
    }

    /// Runs a text, and then `finish` on its last value. `None` if it has quit.
    fn evaluate<T>(
        &self,
        text: &str,
        is_prompt: bool,
        finish: impl for<'js> FnOnce(&Ctx<'js>, Value<'js>, Source) -> rquickjs::Result<T>,
    ) -> Result<Option<T>> {
        let mut source = Source::new(text, is_prompt);
        self.inputs.set(self.inputs.get() + 1);
        let name = format!("script-{}", self.inputs.get());
        *self.host.run.borrow_mut() = Run {
            script: Script {
                text: text.into(),
                name: name.clone(),
                indent: source.indent,
            },
            ..Run::default()
        };
        let mut options = EvalOptions::default();
        options.strict = false;
        options.promise = true;
        options.filename = Some(name);
        let outcome = self.sandbox.run(|ctx| {
            hook::<()>(ctx, "begin", (text,))?;
            let evaluation: Promise =
                ctx.eval_with_options(std::mem::take(&mut source.code), options)?;
            let mut value: Value = settled(ctx, &evaluation)?.get::<Object>()?.get("value")?;
            if let Some(promise) = value.as_promise() {
                value = settled(ctx, promise)?;
            }
            if let Err(failed) = ctx.drain_jobs() {
                return Err(ctx.throw(failed.into_value(ctx)?));
            }
            hook::<()>(ctx, "end", ())?;
            finish(ctx, value, source)
        });
        match outcome {
            _ if self.host.stop.status.get().is_some() => Ok(None),
            Ok(finished) => Ok(Some(finished)),
            Err(Thrown { error, stack }) => {
                let methods = if Script::is_about_a_call(&error) {
                    self.names("methods", "")
                } else {
                    Vec::new()
                };
                let script = &self.host.run.borrow().script;
                let place = ScriptPlace {
                    text: script.text.clone(),
                    call: None,
                };
                Err(place.locate(script.explained(error, &stack, &methods)))
            }
        }
    }

    /// What the script has emitted.
    fn values(&self) -> Values {
        let run = self.host.run.borrow();
        let stages = if run.has_other_values {
            "[]".to_owned()
        } else {
            format!("[{{$replaceWith: '${VALUE_FIELD}'}}]")
        };
        Values {
            subject: Subject {
                pipeline: Pipeline::from_text(&stages),
                catalog: catalog_of(run.values.documents()).into(),
            },
            is_wrapped: run.has_other_values,
        }
    }

    fn status(&self) -> u8 {
        self.host.stop.status.get().copied().unwrap_or_default()
    }

    fn warn_of_slips(&self) {
        let run = self.host.run.borrow();
        let databases = self.host.databases.borrow();
        if databases.has_unnamed_inputs() && !run.reads_input {
            self.host.warn("the script has not read its input");
        }
        if run.ends_in_store && !databases.saves_files() {
            self.host
                .warn("without --out-dir, what $out or $merge stores lasts only for the run");
        }
    }

    /// Runs a whole script. A cursor that it ends in has not been started.
    pub fn run(self, script: &str) -> Result<Ending> {
        self.host
            .databases
            .borrow_mut()
            .name_inputs_for(script, self.host.default_collection.as_deref())?;
        let kind = self.evaluate(script, false, |ctx, value, source| {
            for name in source
                .declared
                .iter()
                .filter(|name| self.variables.contains(name))
            {
                self.host.warn(&format!(
                    "the script defines {name} itself, so --set does not"
                ));
            }
            let is_idle = {
                let run = self.host.run.borrow();
                run.last_query.is_none() && !run.has_effect
            };
            hook::<Option<String>>(
                ctx,
                "finish",
                (value, source.is_bare, is_idle, source.declared),
            )
        })?;
        self.warn_of_slips();
        let last_query = self.host.run.borrow().last_query.clone();
        let result = match kind.as_ref().map(Option::as_deref) {
            Some(Some("query")) => last_query.clone().map(|subject| Values {
                subject,
                is_wrapped: false,
            }),
            Some(Some(_)) => Some(self.values()),
            Some(None) if !self.host.run.borrow().has_effect => {
                self.host
                    .console
                    .warn("the script printed nothing, and its last statement has no value");
                None
            }
            _ => None,
        };
        Ok(Ending {
            result,
            last_query,
            status: self.status(),
            engine: self.engine,
        })
    }

    /// Runs one input of a prompt. Of a cursor it takes a page; with `tabulates`, documents and arrays are pages too.
    pub fn reply(&self, input: &str, page_size: usize, tabulates: bool) -> Result<Reply> {
        self.restart()?;
        let shown = self.evaluate(input, true, |ctx, value, _| {
            let shown: Object = hook(ctx, "present", (value, page_size, tabulates))?;
            let text = |name| {
                shown
                    .get::<_, Option<rquickjs::String>>(name)?
                    .map(|text| text.to_string_lossy())
                    .transpose()
            };
            Ok(
                match (text("text")?, text("value")?, shown.get("hasMore")?) {
                    (Some(text), ..) => Reply::Text(text),
                    (_, Some(value), _) => Reply::Value(value),
                    (.., Some(has_more)) => Reply::Page {
                        values: Box::new(self.values()),
                        has_more,
                    },
                    _ => Reply::Nothing,
                },
            )
        })?;
        Ok(shown.unwrap_or_else(|| Reply::Quit(self.status())))
    }

    /// Whether the latest input has run or continued a query.
    pub fn has_queried(&self) -> bool {
        self.host.run.borrow().has_queried
    }

    fn restart(&self) -> Result<()> {
        self.host.stop.restart();
        self.sandbox.recover();
        Ok(self.host.databases.borrow_mut().name_inputs_by_file()?)
    }

    /// The names of a kind that `mongosh/results.js` knows, such as `collections` or the `fields` of one.
    pub fn names(&self, kind: &str, collection: &str) -> Vec<String> {
        let names = self.restart().ok().and_then(|()| {
            self.sandbox
                .run(|ctx| hook(ctx, "names", (kind, collection)))
                .ok()
        });
        names.unwrap_or_default()
    }
}

/// The value of a promise, once the jobs that it waits for have run.
fn settled<'js>(ctx: &Ctx<'js>, promise: &Promise<'js>) -> rquickjs::Result<Value<'js>> {
    promise.finish().map_err(|cause| match cause {
        rquickjs::Error::WouldBlock => Exception::throw_message(
            ctx,
            "the script waits for a promise that nothing will settle",
        ),
        other => other,
    })
}
