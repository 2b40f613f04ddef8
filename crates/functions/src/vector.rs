//! `$vectorSearch`: how alike a document's vector and the query's are, as a score that grows with likeness.
//!
//! The arithmetic is in doubles, and its order is fixed, so a score is the same on every processor and from every format.

use std::fmt;

use aggrow_value::{Code, Error, Path, Result, Value, bail, codes, ensure, error, suggestion};

codes! { pub NOT_A_VECTOR = 10413200, pub LENGTHS_DIFFER = 10413202 }

/// The subtype of binary data that holds a vector: its type of item, a count of padding bits, then the items.
pub const BINARY_VECTOR: u8 = 9;
pub(crate) const INT8: u8 = 0x03;
pub(crate) const PACKED_BIT: u8 = 0x10;
pub(crate) const FLOAT32: u8 = 0x27;

/// How many partial sums there are. They fill several vector registers, whose additions then overlap.
const LANES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Similarity {
    Cosine,
    DotProduct,
    Euclidean,
}

impl Similarity {
    pub const NAMES: [&str; 3] = ["cosine", "dotProduct", "euclidean"];

    pub fn parse(name: &str) -> Result<Similarity> {
        match name {
            "cosine" => Ok(Similarity::Cosine),
            "dotProduct" => Ok(Similarity::DotProduct),
            "euclidean" => Ok(Similarity::Euclidean),
            _ => bail!(
                Code::BAD_VALUE,
                "a similarity is cosine, dotProduct or euclidean, not {name:?}{}",
                suggestion(name, Similarity::NAMES)
            ),
        }
    }

    /// The score for a cosine, a dot product or a distance.
    #[inline(always)]
    pub fn score(self, measure: f64) -> f64 {
        match self {
            Similarity::Cosine | Similarity::DotProduct => (1.0 + measure) / 2.0,
            Similarity::Euclidean => 1.0 / (1.0 + measure),
        }
    }
}

/// Appends the items of a binary vector. False if it is padded or malformed.
#[inline(always)]
pub fn extend_from_binary(items: &mut impl Extend<f64>, bytes: &[u8]) -> bool {
    match bytes {
        [FLOAT32, 0, bytes @ ..] if let (floats, []) = bytes.as_chunks() => {
            items.extend(
                floats
                    .iter()
                    .map(|&float| f64::from(f32::from_le_bytes(float))),
            );
        }
        [INT8, 0, bytes @ ..] => items.extend(bytes.iter().map(|&byte| f64::from(byte as i8))),
        [PACKED_BIT, 0, bytes @ ..] => {
            let bit = |at: usize| f64::from(bytes[at / 8] >> (7 - at % 8) & 1);
            items.extend((0..bytes.len() * 8).map(bit));
        }
        _ => return false,
    }
    true
}

/// Replaces the items by those of a vector. False if the value is none, or has an item that is not a number.
#[inline(always)]
pub fn read_vector(items: &mut Vec<f64>, value: Value<'_>) -> bool {
    items.clear();
    match value {
        Value::Binary(BINARY_VECTOR, bytes) => extend_from_binary(items, bytes),
        Value::Array(values) => {
            items.extend(values.iter().map_while(Value::as_f64));
            items.len() == values.len()
        }
        _ => false,
    }
}

#[derive(Debug)]
pub struct VectorQuery {
    vector: Vec<f64>,
    norm: f64,
    similarity: Similarity,
    /// Whether an index has declared the length. MongoDB then passes over the documents that have anything else.
    is_declared: bool,
}

impl VectorQuery {
    /// `dimensions` are those of the collection's index, if it has one.
    pub fn new(
        written: Value<'_>,
        similarity: Similarity,
        dimensions: Option<usize>,
    ) -> Result<VectorQuery> {
        let mut vector = Vec::new();
        let is_vector = read_vector(&mut vector, written);
        ensure!(
            is_vector && !vector.is_empty() && vector.iter().all(|&item| (item as f32).is_finite()),
            NOT_A_VECTOR,
            "queryVector is a binary vector, or an array of numbers that fit floats, not {written}"
        );
        if let Some(dimensions) = dimensions.filter(|&declared| declared != vector.len()) {
            bail!(
                LENGTHS_DIFFER,
                "queryVector has {} numbers, and the index has {dimensions} dimensions",
                vector.len()
            );
        }
        let [squares] = sums(&vector, &vector, |item, _| [item * item]);
        ensure!(
            similarity != Similarity::Cosine || squares > 0.0,
            Code::BAD_VALUE,
            "a queryVector of only zeros has no direction, which a cosine needs"
        );
        Ok(VectorQuery {
            vector,
            norm: squares.sqrt(),
            similarity,
            is_declared: dimensions.is_some(),
        })
    }

    pub fn dimensions(&self) -> usize {
        self.vector.len()
    }

    /// The score of a vector of the query's length. It is NaN if an item is NaN or huge.
    #[inline(always)]
    pub fn score(&self, items: &[f64]) -> f64 {
        let measure = match self.similarity {
            Similarity::Cosine => {
                let [product, squares] = sums(items, &self.vector, |a, b| [a * b, a * a]);
                match squares {
                    0.0 => 0.0,
                    f64::INFINITY => f64::NAN,
                    _ => product / (squares.sqrt() * self.norm),
                }
            }
            Similarity::DotProduct => sums(items, &self.vector, |a, b| [a * b])[0],
            Similarity::Euclidean => {
                sums(items, &self.vector, |a, b| [(a - b) * (a - b)])[0].sqrt()
            }
        };
        if measure.is_finite() {
            self.similarity.score(measure)
        } else {
            f64::NAN
        }
    }

    /// The score of any value; `None` if its document is not searched. `items` lends its memory.
    pub fn score_of(&self, value: Value<'_>, items: &mut Vec<f64>) -> Result<Option<f64>, Misfit> {
        if value.is_nullish() || value == Value::Array(&[]) {
            return Ok(None);
        }
        let misfit = if !read_vector(items, value) {
            Misfit::NotNumbers
        } else if items.len() != self.dimensions() {
            Misfit::Length(items.len())
        } else {
            match self.score(items) {
                score if score.is_nan() => Misfit::NotNumbers,
                score => return Ok(Some(score)),
            }
        };
        if self.is_declared {
            Ok(None)
        } else {
            Err(misfit)
        }
    }

    /// The error for what a document has at the path.
    pub fn refusal(&self, misfit: Misfit, document: Value<'_>, path: &Path) -> Error {
        let owner = match document.get("_id") {
            Value::Missing => "a document".to_owned(),
            id => format!("the document with the _id {id}"),
        };
        match misfit {
            Misfit::Length(length) => error!(
                LENGTHS_DIFFER,
                "{path} has {length} numbers in {owner}, and queryVector has {}",
                self.dimensions()
            ),
            Misfit::NotNumbers => {
                let value = path.iter().fold(document, |value, name| value.get(name));
                error!(
                    NOT_A_VECTOR,
                    "{path} is no vector of numbers that fit floats in {owner}: {value}"
                )
            }
        }
    }
}

/// Why a value has no score.
pub enum Misfit {
    NotNumbers,
    Length(usize),
}

/// Sums some terms of each pair of items.
#[inline(always)]
fn sums<const N: usize>(
    left: &[f64],
    right: &[f64],
    terms: impl Fn(f64, f64) -> [f64; N],
) -> [f64; N] {
    let (left_blocks, left_rest) = left.as_chunks::<LANES>();
    let (right_blocks, right_rest) = right.as_chunks::<LANES>();
    let mut partial = [[0.0; LANES]; N];
    for (left, right) in left_blocks.iter().zip(right_blocks) {
        for lane in 0..LANES {
            for (sum, term) in partial.iter_mut().zip(terms(left[lane], right[lane])) {
                sum[lane] += term;
            }
        }
    }
    let mut totals = partial.map(|lanes| lanes.iter().sum::<f64>());
    for (&left, &right) in left_rest.iter().zip(right_rest) {
        for (total, term) in totals.iter_mut().zip(terms(left, right)) {
            *total += term;
        }
    }
    totals
}

impl fmt::Display for VectorQuery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = Similarity::NAMES[self.similarity as usize];
        write!(f, "by {name} to {} numbers", self.dimensions())
    }
}
