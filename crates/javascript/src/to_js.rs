//! BSON values as JavaScript's. Ints and doubles become numbers, as they do both in mongosh and in a server.

use aggrow_value::text::Hex;
use aggrow_value::{Field, Value};
use hashbrown::HashMap;
use rquickjs::object::Property;
use rquickjs::{Array, Ctx, IntoJs, Object, Result};

use crate::types::Types;

/// The fields that each object had when it was handed to a server's code. A server gives such an object back with its
/// ints and its order of fields.
pub(crate) type Originals<'js, 'a> = HashMap<Object<'js>, &'a [Field<'a>]>;

pub fn to_js<'js>(ctx: &Ctx<'js>, value: Value<'_>) -> Result<rquickjs::Value<'js>> {
    ToJs::new(ctx, None).value(value)
}

pub(crate) struct ToJs<'c, 'js, 'a> {
    ctx: &'c Ctx<'js>,
    pub originals: Option<Originals<'js, 'a>>,
}

impl<'c, 'js, 'a> ToJs<'c, 'js, 'a> {
    pub fn new(ctx: &'c Ctx<'js>, originals: Option<Originals<'js, 'a>>) -> Self {
        ToJs { ctx, originals }
    }

    pub fn value(&mut self, value: Value<'a>) -> Result<rquickjs::Value<'js>> {
        let ctx = self.ctx;
        match value {
            Value::Missing | Value::Null => rquickjs::Null.into_js(ctx),
            Value::Undefined => rquickjs::Undefined.into_js(ctx),
            Value::Bool(truth) => truth.into_js(ctx),
            Value::Int(number) => number.into_js(ctx),
            Value::Double(number) => Ok(rquickjs::Value::new_float(ctx.clone(), number)),
            Value::String(text) | Value::Symbol(text) => text.into_js(ctx),
            Value::Object(fields) => self.object(fields).map(Object::into_value),
            Value::Array(items) => {
                let array = Array::new(ctx.clone())?;
                for (index, &item) in items.iter().enumerate() {
                    array.set(index, self.value(item)?)?;
                }
                Ok(array.into_value())
            }
            Value::Long(number) => self.revive(value, number as i32, (number >> 32) as i32),
            Value::Decimal(number) => self.revive(value, number.to_string(), ()),
            Value::Binary(subtype, bytes) => self.revive(value, Hex(bytes).to_string(), subtype),
            Value::ObjectId(id) => self.revive(value, Hex(&id).to_string(), ()),
            Value::Date(millis) => self.revive(value, millis as f64, ()),
            Value::Timestamp(stamp) => self.revive(value, (stamp >> 32) as u32, stamp as u32),
            Value::Regex(&(pattern, flags)) => self.revive(value, pattern, flags),
            Value::DbPointer(&(name, id)) => self.revive(value, name, Hex(&id).to_string()),
            Value::Code(code) => self.revive(value, code, ()),
            Value::CodeWithScope(&(code, scope)) => {
                let scope = self.object(scope)?;
                self.revive(value, code, scope)
            }
            Value::MinKey | Value::MaxKey => self.revive(value, (), ()),
        }
    }

    /// Fields are defined and not assigned, so that one named `__proto__` is data like any other.
    fn object(&mut self, fields: &'a [Field<'a>]) -> Result<Object<'js>> {
        let object = Object::new(self.ctx.clone())?;
        for &(name, value) in fields {
            let property = Property::from(self.value(value)?);
            object.prop(name, property.writable().enumerable().configurable())?;
        }
        if let Some(originals) = &mut self.originals {
            originals.insert(object.clone(), fields);
        }
        Ok(object)
    }

    fn revive(
        &self,
        value: Value<'_>,
        first: impl IntoJs<'js>,
        second: impl IntoJs<'js>,
    ) -> Result<rquickjs::Value<'js>> {
        Types::of(self.ctx)
            .revive
            .call((value.type_of() as u8, first, second))
    }
}
