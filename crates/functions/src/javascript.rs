//! `$function`, `$where` and `$accumulator`. The engine that runs their code is optional, and so is behind a trait.
//!
//! Each is volatile, since code may read the clock or draw random numbers.

use std::fmt::Debug;

use aggrow_value::{Arena, Error, Result, Value, codes, ensure, error};

use crate::Signature::Exactly;
use crate::{Context, Function};

codes! { ARGS_NOT_ARRAY = 31266, INIT_ARGS_NOT_ARRAY = 4544711, ACCUMULATE_ARGS_NOT_ARRAY = 4544712 }

/// The JavaScript engine of one run. Any of the run's threads may call it.
pub trait JavaScript: Debug + Send + Sync {
    /// Fails if the code is no function, expression or function body.
    fn compile(&self, code: &str) -> Result<()>;

    fn call<'a>(&self, code: &str, arguments: &[Value<'a>], arena: &'a Arena) -> Result<Value<'a>>;

    /// Whether the code gives something true, with the document as `this` and as `obj`.
    fn test(&self, code: &str, document: Value<'_>) -> Result<bool>;

    /// Calls the code with the state and each array of arguments in turn. Each result is the next state.
    fn fold<'a>(
        &self,
        code: &str,
        state: Value<'a>,
        calls: &[Value<'a>],
        arena: &'a Arena,
    ) -> Result<Value<'a>>;
}

/// Takes the code and an array of arguments.
pub static FUNCTION: Function = Function::new("$function", Exactly(2), |cx, args| {
    let arguments = args[1].as_array().ok_or_else(|| {
        error!(
            ARGS_NOT_ARRAY,
            "$function needs an array as args, but it is {}", args[1]
        )
    })?;
    engine(cx)?.call(code(args[0]), arguments, cx.arena)
})
.volatile();

/// Takes the code and a document.
pub static WHERE: Function = Function::new("$where", Exactly(2), |cx, args| {
    engine(cx)?.test(code(args[0]), args[1]).map(Value::Bool)
})
.volatile();

/// Takes code, and fails if it does not compile.
pub static COMPILE: Function = Function::new("$compile", Exactly(1), |cx, args| {
    engine(cx)?.compile(code(args[0])).map(|()| Value::Null)
});

/// Gives one row's `accumulateArgs`, once they are known to be an array.
pub static ACCUMULATE_ARGUMENTS: Function =
    Function::new("$accumulateArgs", Exactly(1), |_, args| {
        ensure!(
            args[0].as_array().is_some(),
            ACCUMULATE_ARGS_NOT_ARRAY,
            "$accumulator needs an array as accumulateArgs, but it is {}",
            args[0]
        );
        Ok(args[0])
    });

/// Takes the code of `init`, `accumulate` and `finalize`, the `initArgs`, and the `accumulateArgs` of all of a group's rows.
pub static ACCUMULATOR: Function = Function::new("$accumulator", Exactly(5), accumulate).volatile();

fn accumulate<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let &[init, accumulate, finalize, init_arguments, calls] = args else {
        unreachable!("the parser gives five arguments");
    };
    let Value::Array(init_arguments) = init_arguments else {
        return Err(error!(
            INIT_ARGS_NOT_ARRAY,
            "$accumulator needs an array as initArgs, but it is {init_arguments}"
        ));
    };
    let engine = engine(cx)?;
    let first = engine.call(code(init), init_arguments, cx.arena)?;
    let calls = calls.as_array().unwrap_or_default();
    let last = engine.fold(code(accumulate), first, calls, cx.arena)?;
    match finalize {
        Value::String(finalize) => engine.call(finalize, &[last], cx.arena),
        _ => Ok(last),
    }
}

fn code(argument: Value<'_>) -> &str {
    argument
        .as_str()
        .expect("the parser gives code as a string")
}

fn engine<'a>(cx: &Context<'a>) -> Result<&'a dyn JavaScript> {
    cx.javascript
        .ok_or_else(|| Error::unsupported("JavaScript here"))
}
