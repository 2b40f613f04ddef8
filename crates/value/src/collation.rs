//! The order of strings.

use std::cmp::Ordering;

use crate::{Error, Result, Value};

/// How strings compare. The default, MongoDB's `simple` collation, is by their UTF-8 bytes.
#[derive(Clone, Debug, Default)]
pub struct Collation {}

impl Collation {
    pub const SIMPLE: &'static Collation = &Collation {};

    /// Reads a collation document such as `{locale: "simple"}`.
    pub fn parse(specification: Value<'_>) -> Result<Collation> {
        match specification {
            Value::Object([] | [("locale", Value::String("simple"))]) => Ok(Collation {}),
            _ => Err(Error::unsupported("collations other than {locale: \"simple\"}")),
        }
    }

    /// Whether strings compare by their bytes, which the string kernels rely on.
    #[inline]
    pub fn is_simple(&self) -> bool {
        true
    }

    #[inline]
    pub fn compare(&self, left: &str, right: &str) -> Ordering {
        left.cmp(right)
    }

    /// Appends bytes that compare as the string does. None of them is zero.
    #[inline]
    pub fn write_key(&self, text: &str, out: &mut Vec<u8>) {
        // UTF-8 has no byte above 0xF4, so adding one frees zero for the terminator.
        out.extend(text.bytes().map(|byte| byte + 1));
    }
}
