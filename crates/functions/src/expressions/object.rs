//! Fields of objects, objects as arrays of pairs, and sizes in bytes.

use std::collections::HashMap;

use aggrow_value::{ArenaVec, Code, Field, Result, Value, bail, bson, codes, ensure, error, field};

use super::array::items;
use super::sorted_places::SortedPlaces;
use super::statistics::operands;
use crate::Signature::{Any, Exactly};
use crate::{Context, Function, Preparation};

codes! {
    BSON_SIZE_NEEDS_OBJECT = 31393, PAIRS_NOT_ARRAY = 40386, TO_ARRAY_NEEDS_OBJECT = 40390, PAIR_NOT_OBJECT = 40391,
    PAIR_FIELD_COUNT = 40392, PAIR_FIELD_NAMES = 40393, K_NOT_STRING = 40394, KEY_NOT_STRING = 40395,
    PAIR_NOT_ARRAY = 40396, PAIR_ITEM_COUNT = 40397, NOT_A_PAIR = 40398, MERGE_NEEDS_OBJECTS = 40400,
    BINARY_SIZE_NEEDS_BYTES = 51276, NAME_NOT_STRING = 3041704, SET_FIELD_NEEDS_OBJECT = 4161105, NUL_IN_KEY = 4940400,
    NUL_IN_K = 4940401,
}

/// Up to this many fields, a search for each name is quicker than a hash table.
const FEW_FIELDS: usize = 48;

pub(super) const FUNCTIONS: &[Function] = &[
    MERGE_OBJECTS,
    Function::new("$objectToArray", Exactly(1), to_array),
    Function::new("$arrayToObject", Exactly(1), from_array),
    Function::new("$bsonSize", Exactly(1), bson_size),
    Function::new("$binarySize", Exactly(1), binary_size),
];

pub(crate) const MERGE_OBJECTS: Function = Function::new("$mergeObjects", Any, merge);

/// Takes the name and the object.
pub const GET_FIELD: Function =
    Function::new("$getField", Exactly(2), get_field).preparing(&[Preparation {
        argument: 1,
        form: "indexed",
        prepare: |_, object, _| {
            SortedPlaces::prepare(object.as_object()?, |(left, _), (right, _)| left.cmp(right))
        },
    }]);

/// Takes the object, the name and the value.
pub const SET_FIELD: Function = Function::new("$setField", Exactly(3), |cx, args| {
    set_field(cx, args, args[2])
});

/// Takes the object and the name.
pub const UNSET_FIELD: Function = Function::new("$unsetField", Exactly(2), |cx, args| {
    set_field(cx, args, Value::Missing)
});

fn fields<'a>(cx: &Context<'_>, value: Value<'a>, code: Code) -> Result<&'a [Field<'a>]> {
    value.as_object().ok_or_else(|| {
        error!(
            code,
            "{} needs an object, not {}",
            cx.name,
            value.type_name()
        )
    })
}

fn name<'a>(cx: &Context<'_>, value: Value<'a>, code: Code) -> Result<&'a str> {
    value.as_str().ok_or_else(|| {
        error!(
            code,
            "{} needs a string as a field's name, not {value}", cx.name
        )
    })
}

/// An object in the making. A name that comes again keeps its first place and takes the last value.
struct Merged<'a> {
    fields: ArenaVec<'a, Field<'a>>,
    /// The places of the fields past the first few.
    places: HashMap<&'a str, usize>,
}

impl<'a> Merged<'a> {
    fn new(cx: &Context<'a>) -> Merged<'a> {
        Merged {
            fields: ArenaVec::new_in(cx.arena),
            places: HashMap::new(),
        }
    }

    /// Where the field is, or is about to be set.
    fn place(&mut self, name: &'a str) -> usize {
        let end = self.fields.len();
        match self
            .fields
            .iter()
            .take(FEW_FIELDS)
            .position(|&(known, _)| known == name)
        {
            Some(place) => place,
            None if end < FEW_FIELDS => end,
            None => *self.places.entry(name).or_insert(end),
        }
    }

    fn set(&mut self, field @ (name, _): Field<'a>) {
        let place = self.place(name);
        self.set_at(place, field);
    }

    fn set_at(&mut self, place: usize, (name, value): Field<'a>) {
        match self.fields.get_mut(place) {
            Some((_, old)) => *old = value,
            None => self.fields.push((name, value)),
        }
    }

    fn finish(self) -> Value<'a> {
        Value::Object(self.fields.into_bump_slice())
    }
}

fn merge<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let mut merged = Merged::new(cx);
    for object in operands(args).filter(|operand| !operand.is_nullish()) {
        fields(cx, object, MERGE_NEEDS_OBJECTS)?
            .iter()
            .for_each(|&field| merged.set(field));
    }
    Ok(merged.finish())
}

fn to_array<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    if args[0].is_nullish() {
        return Ok(Value::Null);
    }
    let pair = |&(name, value): &Field<'a>| {
        Value::Object(cx.arena.alloc([("k", Value::String(name)), ("v", value)]))
    };
    Ok(Value::array(
        cx.arena,
        fields(cx, args[0], TO_ARRAY_NEEDS_OBJECT)?.iter().map(pair),
    ))
}

fn from_array<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    if args[0].is_nullish() {
        return Ok(Value::Null);
    }
    let pairs = items(cx, args[0], PAIRS_NOT_ARRAY)?;
    let mut merged = Merged::new(cx);
    for &pair in pairs {
        // The first pair sets the form of all.
        let (key, value, if_not_string, if_nul) = match (pairs[0], pair) {
            (Value::Array(_), Value::Array(&[key, value])) => {
                (key, value, KEY_NOT_STRING, NUL_IN_KEY)
            }
            (Value::Array(_), Value::Array(_)) => {
                bail!(PAIR_ITEM_COUNT, "a pair has two items, unlike {pair}")
            }
            (Value::Array(_), _) => bail!(
                PAIR_NOT_ARRAY,
                "the first pair is an array, but {pair} is not"
            ),
            (Value::Object(_), Value::Object(fields @ [_, _])) => {
                let key = field(fields, "k");
                let value = field(fields, "v");
                let is_whole = !key.is_missing() && !value.is_missing();
                ensure!(
                    is_whole,
                    PAIR_FIELD_NAMES,
                    "a pair has the fields k and v, unlike {pair}"
                );
                (key, value, K_NOT_STRING, NUL_IN_K)
            }
            (Value::Object(_), Value::Object(_)) => {
                bail!(PAIR_FIELD_COUNT, "a pair has two fields, unlike {pair}")
            }
            (Value::Object(_), _) => bail!(
                PAIR_NOT_OBJECT,
                "the first pair is an object, but {pair} is not"
            ),
            _ => bail!(
                NOT_A_PAIR,
                "$arrayToObject takes pairs, as [name, value] or {{k, v}}, not {pair}"
            ),
        };
        let key = name(cx, key, if_not_string)?;
        ensure!(
            !key.contains('\0'),
            if_nul,
            "the name {key:?} holds a NUL character"
        );
        merged.set((key, value));
    }
    Ok(merged.finish())
}

fn get_field<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let name = name(cx, args[0], NAME_NOT_STRING)?;
    if let (Some(places), Value::Object(fields)) = (cx.prepared::<SortedPlaces>(1), args[1]) {
        let order = |place: usize| {
            let (own, _) = fields[place];
            own.cmp(name)
        };
        let found = places.find(0, order).map(|place| fields[place]);
        return Ok(found.map_or(Value::Missing, |(_, value)| value));
    }
    Ok(if matches!(args[1], Value::Null | Value::Undefined) {
        Value::Null
    } else {
        args[1].get(name)
    })
}

fn set_field<'a>(cx: &Context<'a>, args: &[Value<'a>], value: Value<'a>) -> Result<Value<'a>> {
    if args[0].is_nullish() {
        return Ok(Value::Null);
    }
    let fields = fields(cx, args[0], SET_FIELD_NEEDS_OBJECT)?;
    let name = name(cx, args[1], NAME_NOT_STRING)?;
    let (before, after) = fields.split_at(
        fields
            .iter()
            .take_while(|&&(known, _)| known != name)
            .count(),
    );
    Ok(Value::object(
        cx.arena,
        before
            .iter()
            .copied()
            .chain([(name, value)])
            .chain(after.iter().skip(1).copied()),
    ))
}

fn bson_size<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    if args[0].is_nullish() {
        return Ok(Value::Null);
    }
    Ok(Value::integer(
        bson::document_size(fields(cx, args[0], BSON_SIZE_NEEDS_OBJECT)?) as i64,
    ))
}

fn binary_size<'a>(_: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    match args[0] {
        Value::String(text) => Ok(Value::integer(text.len() as i64)),
        Value::Binary(subtype, bytes) => Ok(Value::integer(
            bson::stored_bytes(subtype, bytes).len() as i64,
        )),
        other if other.is_nullish() => Ok(Value::Null),
        other => bail!(
            BINARY_SIZE_NEEDS_BYTES,
            "$binarySize needs a string or binData, not {}",
            other.type_name()
        ),
    }
}
