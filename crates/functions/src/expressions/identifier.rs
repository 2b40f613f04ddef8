//! Making UUIDs and ObjectIds, and reading the parts of timestamps and binary data.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use aggrow_value::{Code, Result, Value, bail, codes, error};

use super::conversion::UUID_SUBTYPE;
use crate::Signature::{self, Exactly};
use crate::{Context, Function, Named};

codes! {
    SUBTYPE_NEEDS_BINARY = 10389300, SECOND_NEEDS_TIMESTAMP = 5687301, INCREMENT_NEEDS_TIMESTAMP = 5687302,
}

const EMPTY_OBJECT: Signature = Signature::Named(Named {
    parameters: &[],
    if_not_object: Code::FAILED_TO_PARSE,
    if_unknown: Code::FAILED_TO_PARSE,
});

pub const CREATE_UUID: Function = Function::new("$createUUID", Exactly(0), create_uuid).volatile();

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("$createObjectId", EMPTY_OBJECT, create_object_id).volatile(),
    Function::new("$subtype", Exactly(1), subtype),
    Function::new("$tsSecond", Exactly(1), |cx, args| {
        timestamp_half(cx, args[0], 32, SECOND_NEEDS_TIMESTAMP)
    }),
    Function::new("$tsIncrement", Exactly(1), |cx, args| {
        timestamp_half(cx, args[0], 0, INCREMENT_NEEDS_TIMESTAMP)
    }),
];

/// From the operating system, since identifiers must differ between processes too.
fn random_bytes<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .map_err(|cause| error!(Code::INTERNAL, "the system has no random bytes: {cause}"))?;
    Ok(bytes)
}

/// Version 4 of RFC 9562.
fn create_uuid<'a>(cx: &Context<'a>, _: &[Value<'a>]) -> Result<Value<'a>> {
    let uuid = cx.arena.alloc(random_bytes::<16>()?);
    uuid[6] = uuid[6] & 0x0F | 0x40;
    uuid[8] = uuid[8] & 0x3F | 0x80;
    Ok(Value::Binary(UUID_SUBTYPE, uuid))
}

/// Four bytes of seconds, five that are random for each process, and three of a counter that starts at random.
fn create_object_id<'a>(_: &Context<'a>, _: &[Value<'a>]) -> Result<Value<'a>> {
    static PROCESS: LazyLock<Result<([u8; 5], AtomicU32)>> =
        LazyLock::new(|| Ok((random_bytes()?, u32::from_le_bytes(random_bytes()?).into())));
    let (process, counter) = PROCESS.as_ref().map_err(Clone::clone)?;
    let mut id = [0; 12];
    id[..4].copy_from_slice(&(jiff::Timestamp::now().as_second() as u32).to_be_bytes());
    id[4..9].copy_from_slice(process);
    id[9..].copy_from_slice(&counter.fetch_add(1, Ordering::Relaxed).to_be_bytes()[1..]);
    Ok(Value::ObjectId(id))
}

fn subtype<'a>(_: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    match args[0] {
        Value::Binary(subtype, _) => Ok(Value::Int(subtype.into())),
        other if other.is_nullish() => Ok(Value::Null),
        other => bail!(
            SUBTYPE_NEEDS_BINARY,
            "$subtype needs binary data, not {}",
            other.type_name()
        ),
    }
}

fn timestamp_half<'a>(
    cx: &Context<'a>,
    value: Value<'a>,
    shift: u32,
    code: Code,
) -> Result<Value<'a>> {
    match value {
        Value::Timestamp(stamp) => Ok(Value::Long(((stamp >> shift) as u32).into())),
        _ if value.is_nullish() => Ok(Value::Null),
        _ => bail!(
            code,
            "{} needs a timestamp, not {}",
            cx.name,
            value.type_name()
        ),
    }
}
