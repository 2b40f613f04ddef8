//! Runs the code in a pipeline as a MongoDB server does. Each thread of a run has a sandbox of its own, which is made when it
//! is first needed and ends with the run. So no query sees another's globals.

use std::cell::RefCell;
use std::fmt;
use std::sync::Weak;

use aggrow_exec::Resources;
use aggrow_functions::javascript::JavaScript;
use aggrow_value::{Arena, Result, Value};
use hashbrown::HashMap;
use rquickjs::convert::Coerced;
use rquickjs::function::{Args, This};
use rquickjs::{Ctx, Function, Persistent};
use thread_local::ThreadLocal;

use crate::from_js::FromJs;
use crate::to_js::{Originals, ToJs};
use crate::{Limits, Sandbox, install, to_js};

/// It fits the default stack of a thread, which a caller's own pool may have.
const STACK_BYTES: usize = 1 << 20;

pub struct Interpreters {
    resources: Weak<Resources>,
    threads: ThreadLocal<Interpreter>,
}

/// The functions come first, since they must be dropped before their sandbox.
struct Interpreter {
    /// By their code.
    functions: RefCell<HashMap<String, Persistent<Function<'static>>>>,
    compile: Persistent<Function<'static>>,
    sandbox: Sandbox,
}

// SAFETY: every reference into its runtime, and every `Rc`, is owned by the interpreter, so they all move together. QuickJS
// keeps nothing for a thread but the top of its stack, which `Sandbox::run` sets each time.
unsafe impl Send for Interpreter {}

impl Interpreter {
    fn new(resources: &Weak<Resources>) -> Result<Interpreter> {
        let run = resources.upgrade().expect("a run outlives its calls");
        let watched = resources.clone();
        let limits = Limits {
            memory: run.consumer(),
            peers: rayon::current_num_threads(),
            stack_bytes: STACK_BYTES,
            check: Box::new(move || watched.upgrade().map_or(Ok(()), |run| run.check())),
        };
        let mut compile = None;
        let sandbox = Sandbox::new(limits, |ctx, types| {
            let function: Function = install(ctx, include_str!("server.js"))?.call((types,))?;
            compile = Some(Persistent::save(ctx, function));
            Ok(())
        })?;
        Ok(Interpreter {
            functions: RefCell::default(),
            compile: compile.expect("the sandbox has been set up"),
            sandbox,
        })
    }

    fn function<'js>(&self, ctx: &Ctx<'js>, code: &str) -> rquickjs::Result<Function<'js>> {
        if let Some(known) = self.functions.borrow().get(code) {
            return known.clone().restore(ctx);
        }
        let function: Function = self.compile.clone().restore(ctx)?.call((code,))?;
        let kept = Persistent::save(ctx, function.clone());
        self.functions.borrow_mut().insert(code.to_owned(), kept);
        Ok(function)
    }
}

impl Interpreters {
    pub fn for_run(resources: Weak<Resources>) -> Box<dyn JavaScript> {
        Box::new(Interpreters {
            resources,
            threads: ThreadLocal::new(),
        })
    }

    fn with<T>(
        &self,
        code: &str,
        work: impl for<'js> FnOnce(&Ctx<'js>, Function<'js>) -> rquickjs::Result<T>,
    ) -> Result<T> {
        let interpreter = self
            .threads
            .get_or_try(|| Interpreter::new(&self.resources))?;
        let outcome = interpreter
            .sandbox
            .run(|ctx| work(ctx, interpreter.function(ctx, code)?));
        outcome.map_err(|thrown| thrown.error)
    }
}

/// Calls a function with an empty object as `this`.
fn apply<'js, 'a>(
    ctx: &Ctx<'js>,
    function: &Function<'js>,
    state: Option<rquickjs::Value<'js>>,
    arguments: &[Value<'a>],
    converter: &mut ToJs<'_, 'js, 'a>,
) -> rquickjs::Result<rquickjs::Value<'js>> {
    let mut call = Args::new(ctx.clone(), arguments.len() + 1);
    call.this(rquickjs::Object::new(ctx.clone())?)?;
    call.push_args(state)?;
    for &argument in arguments {
        call.push_arg(converter.value(argument)?)?;
    }
    function.call_arg(call)
}

impl JavaScript for Interpreters {
    fn compile(&self, code: &str) -> Result<()> {
        self.with(code, |_, _| Ok(()))
    }

    fn call<'a>(&self, code: &str, arguments: &[Value<'a>], arena: &'a Arena) -> Result<Value<'a>> {
        self.with(code, |ctx, function| {
            let mut converter = ToJs::new(ctx, Some(Originals::new()));
            let result = apply(ctx, &function, None, arguments, &mut converter)?;
            FromJs::new(ctx, converter.originals, arena).value(&result, 0)
        })
    }

    fn test(&self, code: &str, document: Value<'_>) -> Result<bool> {
        self.with(code, |ctx, function| {
            let document = to_js(ctx, document)?;
            ctx.globals().set("obj", &document)?;
            function.call((This(document),)).map(|Coerced(truth)| truth)
        })
    }

    fn fold<'a>(
        &self,
        code: &str,
        state: Value<'a>,
        calls: &[Value<'a>],
        arena: &'a Arena,
    ) -> Result<Value<'a>> {
        self.with(code, |ctx, function| {
            let mut converter = ToJs::new(ctx, Some(Originals::new()));
            let mut state = converter.value(state)?;
            for call in calls {
                let arguments = call.as_array().unwrap_or_default();
                state = apply(ctx, &function, Some(state), arguments, &mut converter)?;
            }
            FromJs::new(ctx, converter.originals, arena).value(&state, 0)
        })
    }
}

impl fmt::Debug for Interpreters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Interpreters").finish_non_exhaustive()
    }
}
