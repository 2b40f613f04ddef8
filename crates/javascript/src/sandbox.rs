//! One JavaScript context, its limits, and the passage of errors in and out of it.
//!
//! Code cannot catch its way past a limit. QuickJS asks the [`Guard`] every few thousand steps, inside regular expressions
//! too, and unwinds through every `catch` once that says to stop.

use std::cell::RefCell;
use std::rc::Rc;

use aggrow_column::MemoryConsumer;
use aggrow_value::{Code, Error, Result, Span, codes, error};
use rquickjs::context::EvalOptions;
use rquickjs::convert::{Coerced, List};
use rquickjs::object::Property;
use rquickjs::{Context, Ctx, Exception, Function, Object, Runtime, Value, qjs};

use crate::heap::Heap;
use crate::types::Types;

codes! { UNKNOWN_ERROR = 8, pub JAVASCRIPT_FAILED = 139 }

/// The name of the errors that the host throws, as mongosh has it.
const HOST_ERROR: &str = "MongoServerError";

/// The property of such an error that has its [`Span`].
const SPAN: &str = "_span";

pub struct Limits {
    pub memory: MemoryConsumer,
    /// How many sandboxes may take as much memory at the same time.
    pub peers: usize,
    /// The thread must have this much, and some more, left on its stack.
    pub stack_bytes: usize,
    /// Fails once the code must stop.
    pub check: Box<dyn Fn() -> Result<()>>,
}

pub(crate) struct Guard {
    pub limits: Limits,
    /// Why memory was refused, if it has been.
    refusal: RefCell<Option<Error>>,
}

impl Guard {
    pub fn admit(&self, bytes: usize) -> Result<()> {
        let Limits { memory, peers, .. } = &self.limits;
        memory
            .require_copies(*peers, bytes, "JavaScript", "its values")
            .inspect_err(|error| *self.refusal.borrow_mut() = Some(error.clone()))
    }

    pub fn check(&self) -> Result<()> {
        match &*self.refusal.borrow() {
            Some(refusal) => Err(refusal.clone()),
            None => (self.limits.check)(),
        }
    }
}

/// What ended some code.
pub struct Thrown {
    pub error: Error,
    /// QuickJS's stack trace, with a line such as `at f (name:3:14)` for each call. It may be empty.
    pub stack: String,
}

impl From<Error> for Thrown {
    fn from(error: Error) -> Thrown {
        Thrown {
            error,
            stack: String::new(),
        }
    }
}

pub struct Sandbox {
    context: Context,
    guard: Rc<Guard>,
}

impl Sandbox {
    /// A context with BSON's types. `dialect` gets the exports of `types.js`, and makes globals of those that it wants.
    pub fn new(
        limits: Limits,
        dialect: impl for<'js> FnOnce(&Ctx<'js>, Object<'js>) -> rquickjs::Result<()>,
    ) -> Result<Sandbox> {
        let guard = Rc::new(Guard {
            limits,
            refusal: RefCell::default(),
        });
        let failed = |cause| {
            error!(
                Code::EXCEEDED_MEMORY_LIMIT,
                "cannot start JavaScript: {cause}"
            )
        };
        let runtime = Runtime::new_with_alloc(Heap::new(&guard)).map_err(failed)?;
        runtime.set_max_stack_size(guard.limits.stack_bytes);
        let asked = guard.clone();
        runtime.set_interrupt_handler(Some(Box::new(move || asked.check().is_err())));
        let sandbox = Sandbox {
            context: Context::full(&runtime).map_err(failed)?,
            guard,
        };
        sandbox
            .run(|ctx| dialect(ctx, Types::install(ctx, &sandbox.guard)?))
            .map_err(|thrown| thrown.error)?;
        Ok(sandbox)
    }

    /// Once memory has been refused this fails at once, until [`Sandbox::recover`].
    pub fn run<T>(
        &self,
        work: impl for<'js> FnOnce(&Ctx<'js>) -> rquickjs::Result<T>,
    ) -> Result<T, Thrown> {
        if let Some(refusal) = self.guard.refusal.borrow().clone() {
            return Err(refusal.into());
        }
        // SAFETY: the runtime is alive. QuickJS measures the stack from here on, whichever thread this is.
        unsafe { qjs::JS_UpdateStackTop(self.context.get_runtime_ptr()) };
        self.context.with(|ctx| {
            let outcome = work(&ctx).map_err(|cause| caught(&ctx, cause));
            let is_refused = self.guard.refusal.borrow().is_some();
            if outcome.is_ok() && !is_refused {
                return outcome;
            }
            match self.guard.check() {
                Ok(()) => outcome,
                Err(error) => Err(Thrown {
                    error,
                    stack: outcome.err().map(|thrown| thrown.stack).unwrap_or_default(),
                }),
            }
        })
    }

    pub fn runtime(&self) -> &Runtime {
        self.context.runtime()
    }

    /// Lets code run again after it was refused memory, as at a prompt.
    pub fn recover(&self) {
        if self.guard.refusal.take().is_some() {
            self.runtime().run_gc();
        }
    }
}

/// Evaluates one of our own files, each of which is a function. A user's code never shares its name.
pub fn install<'js>(ctx: &Ctx<'js>, source: &str) -> rquickjs::Result<Function<'js>> {
    let mut options = EvalOptions::default();
    options.filename = Some("aggrow".to_owned());
    ctx.eval_with_options(source, options)
}

/// Throws an error that code can catch. If none does, [`Sandbox::run`] gives it back as it was.
pub fn throw(ctx: &Ctx<'_>, error: &Error) -> rquickjs::Error {
    let exception = Exception::from_message(ctx.clone(), error.message()).and_then(|exception| {
        exception.prop("name", Property::from(HOST_ERROR).writable())?;
        exception.set("code", error.code().0)?;
        if let Some(Span { start, len }) = error.span() {
            exception.prop(SPAN, Property::from(List((start, len))))?;
        }
        Ok(exception)
    });
    exception.map_or_else(|cause| cause, Exception::throw)
}

fn caught(ctx: &Ctx<'_>, cause: rquickjs::Error) -> Thrown {
    if !cause.is_exception() {
        return error!(JAVASCRIPT_FAILED, "TypeError: {cause}").into();
    }
    let thrown = described(ctx, ctx.catch());
    // Describing it may have run code that threw again.
    ctx.catch();
    thrown
}

fn described<'js>(ctx: &Ctx<'js>, value: Value<'js>) -> Thrown {
    let Some(exception) = value.as_exception() else {
        let json = ctx.json_stringify(&value).ok().flatten();
        let shown = json.and_then(|json| json.to_string_lossy().ok());
        return error!(
            UNKNOWN_ERROR,
            "uncaught exception: {}",
            shown.as_deref().unwrap_or("undefined")
        )
        .into();
    };
    let text = |name| {
        let text = exception.get::<_, Coerced<rquickjs::String>>(name);
        text.and_then(|text| text.0.to_string_lossy())
            .unwrap_or_default()
    };
    let name = text("name");
    let error = match exception.get("code") {
        Ok(code @ 2..) if name == HOST_ERROR => {
            let span = exception
                .get(SPAN)
                .map(|List((start, len))| Span { start, len });
            Error::new(Code(code), text("message")).at(span.ok())
        }
        _ => Error::new(JAVASCRIPT_FAILED, format!("{name}: {}", text("message"))),
    };
    Thrown {
        error,
        stack: text("stack"),
    }
}
