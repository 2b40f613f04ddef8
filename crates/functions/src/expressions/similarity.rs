//! How alike two vectors are. Each function takes the vectors, and whether to turn its measure into a score, which
//! grows with likeness.

use aggrow_value::{ArenaVec, Code, Error, Result, Value, bail, codes, ensure};

use crate::Signature::Exactly;
use crate::vector::{BINARY_VECTOR, LENGTHS_DIFFER, NOT_A_VECTOR, Similarity, extend_from_binary};
use crate::{Context, Function};

codes! { FIRST_NOT_NUMBERS = 10413203, SECOND_NOT_NUMBERS = 10413204 }

pub const SIMILARITY_COSINE: Function =
    Function::new("$similarityCosine", Exactly(3), |cx, args| {
        similarity(cx, args, cosine, Similarity::Cosine)
    });
pub const SIMILARITY_DOT_PRODUCT: Function =
    Function::new("$similarityDotProduct", Exactly(3), |cx, args| {
        similarity(cx, args, dot_product, Similarity::DotProduct)
    });
pub const SIMILARITY_EUCLIDEAN: Function =
    Function::new("$similarityEuclidean", Exactly(3), |cx, args| {
        similarity(cx, args, distance, Similarity::Euclidean)
    });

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
    kind: Similarity,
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
        kind.score(measure)
    } else {
        measure
    }))
}

fn items<'a>(cx: &Context<'a>, vector: Value<'a>) -> Result<&'a [Value<'a>]> {
    match vector {
        Value::Array(items) => Ok(items),
        Value::Binary(BINARY_VECTOR, bytes) => {
            let mut numbers = ArenaVec::new_in(cx.arena);
            if !extend_from_binary(&mut numbers, bytes) {
                return Err(Error::unsupported(
                    "binary vectors that are padded or malformed",
                ));
            }
            Ok(cx
                .arena
                .alloc_slice_fill_iter(numbers.into_iter().map(Value::Double)))
        }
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

/// What `$score` makes of its expression: any number as a double.
pub const AS_SCORE: Function =
    Function::new("$asScore", Exactly(1), |_, args| match args[0].as_f64() {
        Some(score) => Ok(Value::Double(score)),
        None => bail!(
            Code::TYPE_MISMATCH,
            "a score must be a number, not {}",
            args[0].type_name()
        ),
    });
