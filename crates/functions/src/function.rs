//! The description of an expression operator whose arguments are all evaluated first.
//!
//! Operators that bind variables or choose a branch are forms of the plan instead.
//!
//! An argument that is costly to read, such as a pattern or a time zone, is usually a constant. A function lists a
//! [`Preparation`] for it, which runs once for the query, and its definition asks [`Context::prepared`] before it reads
//! the argument itself. Preparing never fails: an invalid constant is left as it is, so the definition reports it, in
//! the rows that get that far and in no others.

use std::any::Any;
use std::fmt;

use aggrow_value::{Arena, Code, Collation, Result, Value};

use crate::javascript::JavaScript;

/// A definition: the result for one row's arguments. What it builds goes in the context's arena.
pub type Evaluate = for<'a> fn(&Context<'a>, &[Value<'a>]) -> Result<Value<'a>>;

/// A check before any row is read. It sees `Some` for each argument that is constant.
pub type Check = for<'a> fn(&Context<'a>, &[Option<Value<'a>>]) -> Result<()>;

/// A constant argument in the form that its definition works with.
pub type Prepared = Box<dyn Any + Send + Sync>;

/// Prepares one constant, or declines. It also sees `Some` for each argument of the call that is constant.
pub type Prepare = for<'a> fn(&Context<'a>, Value<'a>, &[Option<Value<'a>>]) -> Option<Prepared>;

/// How one argument is prepared, if it is a constant.
#[derive(Clone, Copy)]
pub struct Preparation {
    pub argument: usize,
    /// What it becomes, in a word, for `explain`.
    pub form: &'static str,
    pub prepare: Prepare,
}

/// What a definition may use besides its arguments.
pub struct Context<'a> {
    /// The operator's name, for messages.
    pub name: &'static str,
    pub arena: &'a Arena,
    pub collation: &'a Collation,
    /// One bit for each named parameter that the call leaves out.
    pub omitted: u32,
    /// By the place of the argument. It may be empty.
    pub prepared: &'a [Option<Prepared>],
    /// The run's engine, if it has one.
    pub javascript: Option<&'a dyn JavaScript>,
}

impl<'a> Context<'a> {
    /// For a call that leaves nothing out, and has nothing prepared.
    pub fn new(function: &Function, arena: &'a Arena, collation: &'a Collation) -> Context<'a> {
        Context {
            name: function.name,
            arena,
            collation,
            omitted: 0,
            prepared: &[],
            javascript: None,
        }
    }

    /// What the function's [`Preparation`] made of that argument.
    #[inline]
    pub fn prepared<T: Any>(&self, argument: usize) -> Option<&'a T> {
        self.prepared.get(argument)?.as_deref()?.downcast_ref()
    }

    /// Whether the call names that parameter. One that it leaves out has the value `Missing`.
    pub fn is_given(&self, parameter: usize) -> bool {
        self.omitted >> parameter & 1 == 0
    }
}

/// How an operator's arguments are written.
#[derive(Clone, Copy)]
pub enum Signature {
    /// An array of that many, where one argument may also stand alone.
    Exactly(usize),
    /// An array of at least and at most so many, else that error.
    Between(usize, usize, Code),
    /// An array of any length.
    Any,
    /// An object of named arguments, which reach the definition in the order of the parameters.
    Named(Named),
    /// Like `Named`, but the date may also stand alone or in an array of one. Any other array is `if_not_object`.
    DateInZone(Named),
}

#[derive(Clone, Copy)]
pub struct Named {
    pub parameters: &'static [Parameter],
    pub if_not_object: Code,
    pub if_unknown: Code,
}

#[derive(Clone, Copy)]
pub struct Parameter {
    pub name: &'static str,
    /// The error for leaving it out; `None` if it is optional.
    pub if_omitted: Option<Code>,
    /// Whether its value is taken as written, not as an expression.
    pub is_literal: bool,
    /// Whether it matters only as the result, like `onError`. Its errors count only in the rows that return it, which
    /// must be the only rows whose result can be missing.
    pub is_fallback: bool,
}

impl Parameter {
    pub const fn required(name: &'static str, if_omitted: Code) -> Parameter {
        Parameter {
            if_omitted: Some(if_omitted),
            ..Parameter::optional(name)
        }
    }

    pub const fn optional(name: &'static str) -> Parameter {
        Parameter {
            name,
            if_omitted: None,
            is_literal: false,
            is_fallback: false,
        }
    }

    pub const fn fallback(name: &'static str) -> Parameter {
        Parameter {
            is_fallback: true,
            ..Parameter::optional(name)
        }
    }

    pub const fn literal(self) -> Parameter {
        Parameter {
            is_literal: true,
            ..self
        }
    }
}

pub struct Function {
    pub name: &'static str,
    pub signature: Signature,
    pub evaluate: Evaluate,
    pub preparations: &'static [Preparation],
    pub check: Option<Check>,
    /// Whether the check runs on a call of only constants too. Otherwise such a call is just evaluated.
    pub is_always_checked: bool,
    /// Whether any arguments make it fail. Only what cannot fail may be moved or left out.
    pub can_fail: bool,
    /// Whether a nullish argument ends the call, so that the later ones are not evaluated.
    pub stops_at_null: bool,
    /// Whether its constant arguments are combined, and taken after the others. That decides between a null and an
    /// error, and between equal values.
    pub is_commutative: bool,
    /// Whether a nullish constant makes the call null before any row is read, even if the definition would ignore it.
    pub folds_at_null: bool,
    /// Whether equal arguments may give different results.
    pub is_volatile: bool,
}

impl Function {
    pub const fn new(name: &'static str, signature: Signature, evaluate: Evaluate) -> Function {
        Function {
            name,
            signature,
            evaluate,
            preparations: &[],
            check: None,
            is_always_checked: false,
            can_fail: true,
            stops_at_null: false,
            is_commutative: false,
            folds_at_null: false,
            is_volatile: false,
        }
    }

    pub fn is_fallback(&self, argument: usize) -> bool {
        matches!(self.signature, Signature::Named(named) if named.parameters[argument].is_fallback)
    }

    /// Prepares the constants of a call, for [`Context::prepared`].
    pub fn prepare<'a>(
        &self,
        cx: &Context<'a>,
        constants: &[Option<Value<'a>>],
    ) -> Vec<Option<Prepared>> {
        let prepare = |(argument, constant): (usize, &Option<Value<'a>>)| {
            (self.preparation(argument)?.prepare)(cx, (*constant)?, constants)
        };
        constants.iter().enumerate().map(prepare).collect()
    }

    pub fn preparation(&self, argument: usize) -> Option<&Preparation> {
        self.preparations
            .iter()
            .find(|preparation| preparation.argument == argument)
    }

    pub const fn infallible(self) -> Function {
        Function {
            can_fail: false,
            ..self
        }
    }

    pub const fn stopping_at_null(self) -> Function {
        Function {
            stops_at_null: true,
            ..self
        }
    }

    pub const fn commutative(self) -> Function {
        Function {
            is_commutative: true,
            ..self
        }
    }

    pub const fn folding_at_null(self) -> Function {
        Function {
            folds_at_null: true,
            ..self
        }
    }

    pub const fn preparing(self, preparations: &'static [Preparation]) -> Function {
        Function {
            preparations,
            ..self
        }
    }

    pub const fn volatile(self) -> Function {
        Function {
            is_volatile: true,
            ..self
        }
    }

    pub const fn checked(self, check: Check) -> Function {
        Function {
            check: Some(check),
            ..self
        }
    }

    pub const fn always_checked(self, check: Check) -> Function {
        Function {
            is_always_checked: true,
            ..self.checked(check)
        }
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
