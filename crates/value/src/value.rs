//! One BSON value, borrowed from a column, a file's bytes or an arena.

use crate::{Arena, Decimal};

/// A named member of an object.
pub type Field<'a> = (&'a str, Value<'a>);

/// A BSON value, or the absence of one. It is `Copy`: whatever is large lives in an [`Arena`] or in the input.
///
/// Objects and arrays never hold `Missing`. `==` is identity of type and content; MongoDB's equality is
/// [`equal`](crate::equal).
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    Missing,
    MinKey,
    Undefined,
    Null,
    Int(i32),
    Long(i64),
    Double(f64),
    Decimal(Decimal),
    String(&'a str),
    Symbol(&'a str),
    Object(&'a [Field<'a>]),
    Array(&'a [Value<'a>]),
    /// The subtype and the bytes.
    Binary(u8, &'a [u8]),
    ObjectId([u8; 12]),
    Bool(bool),
    /// Milliseconds since 1970.
    Date(i64),
    /// Seconds in the high half, an ordinal in the low half.
    Timestamp(u64),
    /// The pattern and the flags.
    Regex(&'a (&'a str, &'a str)),
    DbPointer(&'a (&'a str, [u8; 12])),
    Code(&'a str),
    CodeWithScope(&'a (&'a str, &'a [Field<'a>])),
    MaxKey,
}

macro_rules! types {
    ($($name:ident = $byte:literal $alias:literal,)*) => {
        /// The type of a value. The discriminant is its byte in BSON.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u8)]
        pub enum Type { $($name = $byte,)* }

        impl Type {
            pub const ALL: &[Type] = &[$(Type::$name,)*];

            #[inline]
            pub fn from_byte(byte: u8) -> Option<Type> {
                match byte { $($byte => Some(Type::$name),)* _ => None }
            }

            /// The name that `$type` uses.
            pub fn name(self) -> &'static str {
                match self { $(Type::$name => $alias,)* }
            }
        }

        impl Value<'_> {
            #[inline]
            pub fn type_of(&self) -> Type {
                match self { $(Value::$name { .. } => Type::$name,)* }
            }
        }
    };
}

types! {
    Missing = 0 "missing",
    Double = 1 "double",
    String = 2 "string",
    Object = 3 "object",
    Array = 4 "array",
    Binary = 5 "binData",
    Undefined = 6 "undefined",
    ObjectId = 7 "objectId",
    Bool = 8 "bool",
    Date = 9 "date",
    Null = 10 "null",
    Regex = 11 "regex",
    DbPointer = 12 "dbPointer",
    Code = 13 "javascript",
    Symbol = 14 "symbol",
    CodeWithScope = 15 "javascriptWithScope",
    Int = 16 "int",
    Timestamp = 17 "timestamp",
    Long = 18 "long",
    Decimal = 19 "decimal",
    MaxKey = 127 "maxKey",
    MinKey = 255 "minKey",
}

impl Type {
    pub fn from_name(name: &str) -> Option<Type> {
        Type::ALL
            .iter()
            .copied()
            .find(|candidate| candidate.name() == name)
    }

    /// The type of a number as `$type` and `$convert` take it: its BSON byte, but -1 for MinKey.
    pub fn from_number(number: i64) -> Option<Type> {
        Type::from_byte(i8::try_from(number).ok()? as u8)
    }

    /// The place in MongoDB's order of types. Types of one rank compare by value. It is never 0 or 255, which lets
    /// sort keys use those as terminators.
    #[inline]
    pub const fn rank(self) -> u8 {
        match self {
            Type::MinKey => 1,
            Type::Missing | Type::Undefined => 2,
            Type::Null => 3,
            Type::Int | Type::Long | Type::Double | Type::Decimal => 4,
            Type::String | Type::Symbol => 5,
            Type::Object => 6,
            Type::Array => 7,
            Type::Binary => 8,
            Type::ObjectId => 9,
            Type::Bool => 10,
            Type::Date => 11,
            Type::Timestamp => 12,
            Type::Regex => 13,
            Type::DbPointer => 14,
            Type::Code => 15,
            Type::CodeWithScope => 16,
            Type::MaxKey => 17,
        }
    }
}

/// The first field of that name, or `Missing`.
pub fn field<'a>(fields: &[Field<'a>], name: &str) -> Value<'a> {
    fields
        .iter()
        .find(|(candidate, _)| *candidate == name)
        .map_or(Value::Missing, |&(_, value)| value)
}

impl<'a> Value<'a> {
    /// An object of the fields that are not missing.
    pub fn object(arena: &'a Arena, fields: impl IntoIterator<Item = Field<'a>>) -> Value<'a> {
        let present = fields.into_iter().filter(|(_, value)| !value.is_missing());
        Value::Object(crate::ArenaVec::from_iter_in(present, arena).into_bump_slice())
    }

    /// An array of the items, with null for a missing one.
    pub fn array(arena: &'a Arena, items: impl IntoIterator<Item = Value<'a>>) -> Value<'a> {
        Value::Array(
            crate::ArenaVec::from_iter_in(items.into_iter().map(Value::or_null), arena)
                .into_bump_slice(),
        )
    }

    /// An int if the number fits one, else a long.
    #[inline]
    pub fn integer(number: i64) -> Value<'a> {
        i32::try_from(number).map_or(Value::Long(number), Value::Int)
    }

    pub fn type_name(&self) -> &'static str {
        self.type_of().name()
    }

    #[inline]
    pub fn is_missing(&self) -> bool {
        matches!(self, Value::Missing)
    }

    /// Null, undefined or missing.
    #[inline]
    pub fn is_nullish(&self) -> bool {
        matches!(self, Value::Missing | Value::Null | Value::Undefined)
    }

    #[inline]
    pub fn is_number(&self) -> bool {
        matches!(
            self,
            Value::Int(_) | Value::Long(_) | Value::Double(_) | Value::Decimal(_)
        )
    }

    /// Whether it is a number, and neither infinite nor NaN.
    #[inline]
    pub fn is_finite(&self) -> bool {
        if let Value::Decimal(number) = self {
            number.is_finite()
        } else {
            self.as_f64().is_some_and(f64::is_finite)
        }
    }

    #[inline]
    pub fn is_nan(&self) -> bool {
        match self {
            Value::Double(number) => number.is_nan(),
            Value::Decimal(number) => number.is_nan(),
            _ => false,
        }
    }

    /// Whether an expression takes the value as true: all but false, zero and the nullish.
    #[inline]
    pub fn is_truthy(&self) -> bool {
        match *self {
            Value::Missing | Value::Null | Value::Undefined => false,
            Value::Bool(truth) => truth,
            Value::Int(number) => number != 0,
            Value::Long(number) => number != 0,
            Value::Double(number) => number != 0.0,
            Value::Decimal(number) => !number.is_zero(),
            _ => true,
        }
    }

    #[inline]
    pub fn or_null(self) -> Value<'a> {
        if self.is_missing() { Value::Null } else { self }
    }

    /// The field of an object; `Missing` if there is none or this is no object.
    pub fn get(&self, name: &str) -> Value<'a> {
        self.as_object()
            .map_or(Value::Missing, |fields| field(fields, name))
    }

    pub fn as_str(&self) -> Option<&'a str> {
        if let Value::String(text) = *self {
            Some(text)
        } else {
            None
        }
    }

    pub fn as_object(&self) -> Option<&'a [Field<'a>]> {
        if let Value::Object(fields) = *self {
            Some(fields)
        } else {
            None
        }
    }

    pub fn as_array(&self) -> Option<&'a [Value<'a>]> {
        if let Value::Array(items) = *self {
            Some(items)
        } else {
            None
        }
    }

    /// Any number as the nearest double.
    #[inline]
    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Value::Int(number) => Some(number.into()),
            Value::Long(number) => Some(number as f64),
            Value::Double(number) => Some(number),
            Value::Decimal(number) => Some(number.to_f64()),
            _ => None,
        }
    }

    /// Any number as a decimal. A double keeps 15 digits, as in MongoDB's arithmetic.
    pub fn as_decimal(&self) -> Option<Decimal> {
        match *self {
            Value::Int(number) => Some(i64::from(number).into()),
            Value::Long(number) => Some(number.into()),
            Value::Double(number) => Some(Decimal::from_f64_15_digits(number)),
            Value::Decimal(number) => Some(number),
            _ => None,
        }
    }

    /// A number of any type that is exactly a 64-bit integer.
    #[inline]
    pub fn as_exact_i64(&self) -> Option<i64> {
        match *self {
            Value::Int(number) => Some(number.into()),
            Value::Long(number) => Some(number),
            Value::Double(number) => {
                crate::arithmetic::truncate(number).filter(|&whole| whole as f64 == number)
            }
            Value::Decimal(number) => number.to_exact_i64(),
            _ => None,
        }
    }

    /// The whole part of a number of any type, if it fits 64 bits.
    #[inline]
    pub fn as_truncated_i64(&self) -> Option<i64> {
        match *self {
            Value::Double(number) => crate::arithmetic::truncate(number),
            Value::Decimal(number) => number.to_i64(crate::Rounding::TowardZero),
            _ => self.as_exact_i64(),
        }
    }

    /// A number of any type that is exactly a 32-bit integer.
    #[inline]
    pub fn as_exact_i32(&self) -> Option<i32> {
        self.as_exact_i64()?.try_into().ok()
    }

    /// A copy that borrows from `arena` alone.
    pub fn copy_to<'b>(&self, arena: &'b Arena) -> Value<'b> {
        let text = |text: &str| &*arena.alloc_str(text);
        let fields = |fields: &[Field]| {
            &*arena.alloc_slice_fill_iter(fields.iter().map(|(n, v)| (text(n), v.copy_to(arena))))
        };
        match *self {
            Value::String(string) => Value::String(text(string)),
            Value::Symbol(string) => Value::Symbol(text(string)),
            Value::Code(string) => Value::Code(text(string)),
            Value::Object(members) => Value::Object(fields(members)),
            Value::Array(items) => {
                Value::Array(arena.alloc_slice_fill_iter(items.iter().map(|v| v.copy_to(arena))))
            }
            Value::Binary(subtype, bytes) => Value::Binary(subtype, arena.alloc_slice_copy(bytes)),
            Value::Regex(&(pattern, flags)) => {
                Value::Regex(arena.alloc((text(pattern), text(flags))))
            }
            Value::DbPointer(&(name, id)) => Value::DbPointer(arena.alloc((text(name), id))),
            Value::CodeWithScope(&(code, scope)) => {
                Value::CodeWithScope(arena.alloc((text(code), fields(scope))))
            }
            _ => self
                .as_static()
                .expect("the arms above have all that borrows"),
        }
    }

    /// The same value, if it is of a type that borrows nothing.
    #[inline]
    pub fn as_static(&self) -> Option<Value<'static>> {
        Some(match *self {
            Value::Missing => Value::Missing,
            Value::MinKey => Value::MinKey,
            Value::Undefined => Value::Undefined,
            Value::Null => Value::Null,
            Value::Int(number) => Value::Int(number),
            Value::Long(number) => Value::Long(number),
            Value::Double(number) => Value::Double(number),
            Value::Decimal(number) => Value::Decimal(number),
            Value::ObjectId(id) => Value::ObjectId(id),
            Value::Bool(truth) => Value::Bool(truth),
            Value::Date(millis) => Value::Date(millis),
            Value::Timestamp(stamp) => Value::Timestamp(stamp),
            Value::MaxKey => Value::MaxKey,
            _ => return None,
        })
    }
}
