//! How alike two vectors are. Each function takes the vectors, and whether to turn its measure into a score, which
//! grows with likeness.

use aggrow_value::{ArenaVec, Code, Error, Result, Value, bail, codes, ensure};

use crate::Signature::Exactly;
use crate::{Context, Function};

codes! { NOT_A_VECTOR = 10413200, LENGTHS_DIFFER = 10413202, FIRST_NOT_NUMBERS = 10413203, SECOND_NOT_NUMBERS = 10413204 }

/// The subtype of binary data that holds a vector: its type of item, a count of padding bits, then the items.
const BINARY_VECTOR: u8 = 9;
const INT8: u8 = 0x03;
const PACKED_BITS: u8 = 0x10;
const FLOAT32: u8 = 0x27;

pub const SIMILARITY_COSINE: Function =
    Function::new("$similarityCosine", Exactly(3), |cx, args| {
        similarity(cx, args, cosine, halfway_to_one)
    });
pub const SIMILARITY_DOT_PRODUCT: Function =
    Function::new("$similarityDotProduct", Exactly(3), |cx, args| {
        similarity(cx, args, dot_product, halfway_to_one)
    });
pub const SIMILARITY_EUCLIDEAN: Function =
    Function::new("$similarityEuclidean", Exactly(3), |cx, args| {
        similarity(cx, args, distance, |distance| 1.0 / (1.0 + distance))
    });

fn halfway_to_one(measure: f64) -> f64 {
    (1.0 + measure) / 2.0
}

fn dot_product(left: &[f64], right: &[f64]) -> f64 {
    left.iter().zip(right).fold(0.0, |sum, (a, b)| sum + a * b)
}

fn cosine(left: &[f64], right: &[f64]) -> f64 {
    let [a, b] = [left, right].map(|vector| dot_product(vector, vector).sqrt());
    if a == 0.0 || b == 0.0 {
        0.0
    } else {
        dot_product(left, right) / (a * b)
    }
}

fn distance(left: &[f64], right: &[f64]) -> f64 {
    left.iter()
        .zip(right)
        .fold(0.0, |sum, (a, b)| sum + (a - b) * (a - b))
        .sqrt()
}

fn similarity<'a>(
    cx: &Context<'a>,
    args: &[Value<'a>],
    measure: fn(&[f64], &[f64]) -> f64,
    score: fn(f64) -> f64,
) -> Result<Value<'a>> {
    if args[0].is_nullish() || args[1].is_nullish() {
        return Ok(Value::Null);
    }
    let left = items(cx, args[0])?;
    let right = items(cx, args[1])?;
    let m = left.len();
    let n = right.len();
    ensure!(
        m == n,
        LENGTHS_DIFFER,
        "{} needs vectors of one length, not of {m} and {n}",
        cx.name
    );
    let measure = measure(
        &numbers(cx, left, FIRST_NOT_NUMBERS)?,
        &numbers(cx, right, SECOND_NOT_NUMBERS)?,
    );
    Ok(Value::Double(if args[2].is_truthy() {
        score(measure)
    } else {
        measure
    }))
}

fn items<'a>(cx: &Context<'a>, vector: Value<'a>) -> Result<&'a [Value<'a>]> {
    match vector {
        Value::Array(items) => Ok(items),
        Value::Binary(BINARY_VECTOR, [INT8, 0, bytes @ ..]) => Ok(cx
            .arena
            .alloc_slice_fill_iter(bytes.iter().map(|&byte| Value::Int((byte as i8).into())))),
        Value::Binary(BINARY_VECTOR, [FLOAT32, 0, bytes @ ..])
            if let (floats, []) = bytes.as_chunks() =>
        {
            let item = |&bytes| Value::Double(f32::from_le_bytes(bytes).into());
            Ok(cx.arena.alloc_slice_fill_iter(floats.iter().map(item)))
        }
        Value::Binary(BINARY_VECTOR, [PACKED_BITS, 0, bytes @ ..]) => {
            let bit = |at: usize| Value::Int((bytes[at / 8] >> (7 - at % 8) & 1).into());
            Ok(cx.arena.alloc_slice_fill_with(bytes.len() * 8, bit))
        }
        Value::Binary(BINARY_VECTOR, _) => Err(Error::unsupported(
            "binary vectors that are padded or malformed",
        )),
        _ => bail!(
            NOT_A_VECTOR,
            "{} needs arrays or binary vectors, not {}",
            cx.name,
            vector.type_name()
        ),
    }
}

fn numbers<'a>(cx: &Context<'a>, items: &[Value<'a>], code: Code) -> Result<ArenaVec<'a, f64>> {
    let mut numbers = ArenaVec::with_capacity_in(items.len(), cx.arena);
    for item in items {
        let Some(number) = item.as_f64() else {
            bail!(code, "{} needs vectors of numbers, not of {item}", cx.name)
        };
        numbers.push(number);
    }
    Ok(numbers)
}
