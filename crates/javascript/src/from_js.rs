//! JavaScript's values as BSON's.
//!
//! mongosh writes a whole number that fits 32 bits as an int. A server writes every number as a double, unless it stands
//! in a field that held an int when its object was handed in. A result that is such an object, unchanged, stays as it was.

use aggrow_value::text::parse_hex;
use aggrow_value::{
    Arena, ArenaVec, Code, Collation, Decimal, Error, Field, MAX_DEPTH, Type, Value, codes, equal,
    error, field,
};
use rquickjs::convert::List;
use rquickjs::{Ctx, Exception, Object, Result};

use crate::throw;
use crate::to_js::Originals;
use crate::types::Types;

codes! { NUL_IN_NAME = 16985, TOO_DEEP = 17279 }

/// The limits are checked after this many values. Arrays that hold each other twice stand for more than any memory holds.
const CHECK_INTERVAL: usize = 1 << 8;

/// A value as mongosh would send it.
pub fn from_js<'js, 'a>(
    ctx: &Ctx<'js>,
    value: &rquickjs::Value<'js>,
    arena: &'a Arena,
) -> Result<Value<'a>> {
    FromJs::new(ctx, None, arena).value(value, 0)
}

pub(crate) struct FromJs<'c, 'js, 'a> {
    ctx: &'c Ctx<'js>,
    /// `None` for mongosh.
    originals: Option<Originals<'js, 'a>>,
    arena: &'a Arena,
    count: usize,
}

fn as_int(number: f64) -> Option<i32> {
    let int = number as i32;
    (f64::from(int).to_bits() == number.to_bits()).then_some(int)
}

impl<'c, 'js, 'a> FromJs<'c, 'js, 'a> {
    pub fn new(ctx: &'c Ctx<'js>, originals: Option<Originals<'js, 'a>>, arena: &'a Arena) -> Self {
        FromJs {
            ctx,
            originals,
            arena,
            count: 0,
        }
    }

    fn is_server(&self) -> bool {
        self.originals.is_some()
    }

    fn fail(&self, error: Error) -> rquickjs::Error {
        throw(self.ctx, &error)
    }

    fn check_limits(&mut self) -> Result<()> {
        self.count += 1;
        if !self.count.is_multiple_of(CHECK_INTERVAL) {
            return Ok(());
        }
        let types = Types::of(self.ctx);
        let admitted = types.guard.admit(self.arena.allocated_bytes());
        admitted
            .and_then(|()| types.guard.check())
            .map_err(|error| self.fail(error))
    }

    pub fn value(&mut self, value: &rquickjs::Value<'js>, depth: usize) -> Result<Value<'a>> {
        self.check_limits()?;
        if let Some(number) = value.as_number() {
            let int = as_int(number).filter(|_| !self.is_server());
            return Ok(int.map_or(Value::Double(number), Value::Int));
        }
        if value.is_string() {
            return self.text(value).map(Value::String);
        }
        if let Some(truth) = value.as_bool() {
            return Ok(Value::Bool(truth));
        }
        if value.is_undefined() && self.is_server() && depth > 0 {
            return Ok(Value::Undefined);
        }
        if value.is_null() || value.is_undefined() {
            return Ok(Value::Null);
        }
        if let Some(integer) = value.as_big_int().filter(|_| !self.is_server()) {
            return integer.clone().to_i64().map(Value::Long);
        }
        let Some(object) = value.as_object() else {
            return Err(self.fail(error!(
                Code::BAD_VALUE,
                "BSON cannot hold a {}",
                value.type_name()
            )));
        };
        if depth >= MAX_DEPTH {
            return Err(self.fail(error!(
                TOO_DEEP,
                "a value holds itself, or nests more than {MAX_DEPTH} levels deep"
            )));
        }
        if value.is_array() {
            return self.array(object, depth);
        }
        if value.is_proxy() || object.get_prototype() != Types::of(self.ctx).object_prototype {
            let lower = Types::of(self.ctx).lower.clone();
            if let Some(List((kind, first, second))) = lower.call((value,))? {
                return self.typed(kind, &first, &second, depth);
            }
        }
        self.object(object, depth).map(Value::Object)
    }

    /// Half a surrogate pair becomes U+FFFD.
    fn text(&self, value: &rquickjs::Value<'js>) -> Result<&'a str> {
        let text = value.get::<rquickjs::String>()?.to_cstring()?;
        let mut valid = aggrow_value::ArenaString::with_capacity_in(text.len(), self.arena);
        for chunk in text.as_bytes().utf8_chunks() {
            valid.push_str(chunk.valid());
            // Each of its three bytes is a chunk.
            if chunk.invalid().first() == Some(&0xED) {
                valid.push(char::REPLACEMENT_CHARACTER);
            }
        }
        Ok(valid.into_bump_str())
    }

    fn name(&self, value: &rquickjs::Value<'js>) -> Result<&'a str> {
        let name = self.text(value)?;
        if name.contains('\0') {
            return Err(self.fail(error!(
                NUL_IN_NAME,
                "BSON cannot hold a NUL character in {name:?}"
            )));
        }
        Ok(name)
    }

    fn array(&mut self, array: &Object<'js>, depth: usize) -> Result<Value<'a>> {
        let mut items = ArenaVec::new_in(self.arena);
        for index in 0..array.get::<_, u32>("length")? {
            items.push(self.value(&array.get(index)?, depth + 1)?);
        }
        Ok(Value::Array(items.into_bump_slice()))
    }

    fn object(&mut self, object: &Object<'js>, depth: usize) -> Result<&'a [Field<'a>]> {
        let original = self
            .originals
            .as_ref()
            .and_then(|all| all.get(object).copied());
        let mut fields = ArenaVec::new_in(self.arena);
        for property in object.props::<rquickjs::Value, rquickjs::Value>() {
            let (name, property) = property?;
            let name = self.name(&name)?;
            let was_int =
                || original.is_some_and(|fields| matches!(field(fields, name), Value::Int(_)));
            let value = match property.as_number().and_then(as_int) {
                Some(int) if was_int() => Value::Int(int),
                _ => self.value(&property, depth + 1)?,
            };
            fields.push((name, value));
        }
        // JavaScript lists names such as "2" before all others.
        let is_index = |name: &str| name.starts_with(|first: char| first.is_ascii_digit());
        if let Some(original) = original
            && fields.first().is_some_and(|(name, _)| is_index(name))
        {
            fields.sort_by_cached_key(|(name, _)| {
                original
                    .iter()
                    .position(|(own, _)| own == name)
                    .unwrap_or(original.len())
            });
        }
        if self.is_server() && depth == 0 {
            let is_unchanged = |original: &_| {
                equal(
                    Value::Object(original),
                    Value::Object(&fields),
                    Collation::SIMPLE,
                )
            };
            if let Some(original) = original.filter(|original| is_unchanged(original)) {
                return Ok(original);
            }
            fields.sort_by_key(|(name, _)| *name != "_id");
        }
        Ok(fields.into_bump_slice())
    }

    fn bytes(&self, digits: &rquickjs::Value<'js>) -> Result<Option<&'a [u8]>> {
        let digits = self.text(digits)?;
        let bytes = self.arena.alloc_slice_fill_copy(digits.len() / 2, 0);
        Ok(parse_hex(digits, bytes).map(|()| &*bytes))
    }

    fn object_id(&self, digits: &rquickjs::Value<'js>) -> Result<Option<[u8; 12]>> {
        Ok(self.bytes(digits)?.and_then(|bytes| bytes.try_into().ok()))
    }

    /// The value of the parts that `lower` gave.
    fn typed(
        &mut self,
        kind: u8,
        first: &rquickjs::Value<'js>,
        second: &rquickjs::Value<'js>,
        depth: usize,
    ) -> Result<Value<'a>> {
        let arena = self.arena;
        let value = match Type::from_byte(kind) {
            Some(Type::Int) => Some(Value::Int(first.get()?)),
            Some(Type::Double) => Some(Value::Double(first.get()?)),
            Some(Type::Long) => {
                let low = first.get::<i32>()? as u32;
                Some(Value::Long(
                    i64::from(second.get::<i32>()?) << 32 | i64::from(low),
                ))
            }
            Some(Type::Decimal) => Decimal::parse_exact(self.text(first)?).map(Value::Decimal),
            Some(Type::Binary) => {
                let subtype = second.get()?;
                self.bytes(first)?
                    .map(|bytes| Value::Binary(subtype, bytes))
            }
            Some(Type::ObjectId) => self.object_id(first)?.map(Value::ObjectId),
            Some(Type::Date) => Some(Value::Date(first.get::<f64>()? as i64)),
            Some(Type::Timestamp) => Some(Value::Timestamp(
                u64::from(first.get::<u32>()?) << 32 | u64::from(second.get::<u32>()?),
            )),
            Some(Type::Regex) => Some(Value::Regex(
                arena.alloc((self.name(first)?, self.name(second)?)),
            )),
            Some(Type::DbPointer) => {
                let name = self.text(first)?;
                self.object_id(second)?
                    .map(|id| Value::DbPointer(arena.alloc((name, id))))
            }
            Some(Type::Symbol) => Some(Value::Symbol(self.text(first)?)),
            Some(Type::Code) => Some(Value::Code(self.text(first)?)),
            Some(Type::CodeWithScope) => {
                let scope = self.object(&second.get()?, depth + 1)?;
                Some(Value::CodeWithScope(
                    arena.alloc((self.text(first)?, scope)),
                ))
            }
            // A `Map`, as its entries.
            Some(Type::Object) => {
                let mut fields = ArenaVec::new_in(arena);
                for List((name, value)) in first.get::<Vec<_>>()? {
                    fields.push((self.name(&name)?, self.value(&value, depth + 1)?));
                }
                Some(Value::Object(fields.into_bump_slice()))
            }
            Some(Type::MinKey) => Some(Value::MinKey),
            Some(Type::MaxKey) => Some(Value::MaxKey),
            _ => None,
        };
        value.ok_or_else(|| {
            Exception::throw_type(
                self.ctx,
                "a BSON value has been altered, and is no longer valid",
            )
        })
    }
}
