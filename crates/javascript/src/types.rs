//! What the conversions need of `types.js`, which defines a class for each BSON type that JavaScript lacks.

use std::rc::Rc;

use aggrow_functions::Context;
use aggrow_functions::expressions::{self, CREATE_UUID};
use aggrow_value::{Arena, Collation, Value};
use rquickjs::function::Rest;
use rquickjs::runtime::UserDataGuard;
use rquickjs::{Ctx, Exception, Function, JsLifetime, Object};

use crate::sandbox::Guard;
use crate::{from_js, install, throw, to_js};

pub(crate) struct Types<'js> {
    /// Takes a type's byte and the parts of a value, and gives an instance.
    pub revive: Function<'js>,
    /// The reverse, as an array. It gives `undefined` for any other object.
    pub lower: Function<'js>,
    pub object_prototype: Option<Object<'js>>,
    pub guard: Rc<Guard>,
}

// SAFETY: `Changed` is this same type, with only its lifetime replaced.
unsafe impl<'js> JsLifetime<'js> for Types<'js> {
    type Changed<'to> = Types<'to>;
}

impl<'js> Types<'js> {
    /// Gives the exports of `types.js`.
    pub fn install(ctx: &Ctx<'js>, guard: &Rc<Guard>) -> rquickjs::Result<Object<'js>> {
        let evaluate = Function::new(ctx.clone(), evaluate)?;
        let exports: Object = install(ctx, include_str!("types.js"))?.call((evaluate,))?;
        install(ctx, include_str!("dates.js"))?.call::<_, ()>((exports.clone(),))?;
        let types = Types {
            revive: exports.get("revive")?,
            lower: exports.get("lower")?,
            object_prototype: exports.get_prototype(),
            guard: guard.clone(),
        };
        ctx.store_userdata(types)?;
        Ok(exports)
    }

    pub fn of<'a>(ctx: &'a Ctx<'js>) -> UserDataGuard<'a, Types<'js>> {
        ctx.userdata().expect("every sandbox has them")
    }
}

/// The value of one of MongoDB's expression operators, by which the classes make ids and read decimals.
fn evaluate<'js>(
    ctx: Ctx<'js>,
    name: String,
    arguments: Rest<rquickjs::Value<'js>>,
) -> rquickjs::Result<rquickjs::Value<'js>> {
    let function = expressions::find(&name).or((name == CREATE_UUID.name).then_some(&CREATE_UUID));
    let function = function.ok_or_else(|| Exception::throw_internal(&ctx, "no such operator"))?;
    let arena = Arena::new();
    let arguments = arguments
        .iter()
        .map(|argument| from_js(&ctx, argument, &arena));
    let arguments: Vec<Value<'_>> = arguments.collect::<rquickjs::Result<_>>()?;
    let result = (function.evaluate)(
        &Context::new(function, &arena, Collation::SIMPLE),
        &arguments,
    );
    to_js(&ctx, result.map_err(|error| throw(&ctx, &error))?)
}
