//! The order of strings, which every comparison, sort and group asks for. Without a collation it is that of their bytes,
//! and costs nothing; with one, ICU4X decides.

mod locale;
mod options;

use std::cmp::Ordering;
use std::sync::Arc;

use icu_collator::CollatorBorrowed;
use options::Options;

use crate::{Result, Value};

/// How strings compare. The default, MongoDB's `simple` collation, is by their UTF-8 bytes.
#[derive(Clone, Debug, Default)]
pub struct Collation(Option<Arc<Rules>>);

#[derive(Debug)]
struct Rules {
    options: Options,
    collator: CollatorBorrowed<'static>,
}

impl Collation {
    pub const SIMPLE: &'static Collation = &Collation(None);

    /// Reads a collation document such as `{locale: "fr", strength: 2}`.
    pub fn parse(specification: Value<'_>) -> Result<Collation> {
        let Some(options) = Options::parse(specification)? else {
            return Ok(Collation(None));
        };
        let collator = options.collator()?;
        Ok(Collation(Some(Arc::new(Rules { options, collator }))))
    }

    /// The same for a collection's or an index's. Its `version` is that of the server's ICU, which differs among builds.
    pub fn parse_stored(specification: Value<'_>) -> Result<Collation> {
        let Some(fields) = specification.as_object() else {
            return Collation::parse(specification);
        };
        let settings = fields
            .iter()
            .copied()
            .filter(|&(name, _)| name != "version");
        Collation::parse(Value::Object(&Vec::from_iter(settings)))
    }

    /// Whether strings compare by their bytes, which the string kernels rely on.
    #[inline]
    pub fn is_simple(&self) -> bool {
        self.0.is_none()
    }

    #[inline]
    pub fn compare(&self, left: &str, right: &str) -> Ordering {
        match &self.0 {
            None => left.cmp(right),
            Some(rules) => rules.collator.compare(left, right),
        }
    }

    /// Appends bytes that compare as the string does. None of them is zero.
    #[inline]
    pub fn write_key(&self, text: &str, out: &mut Vec<u8>) {
        match &self.0 {
            // UTF-8 has no byte above 0xF4, so adding one frees zero for the terminator.
            None => out.extend(text.bytes().map(|byte| byte + 1)),
            Some(rules) => {
                let Ok(()) = rules.collator.write_sort_key_to(text, out);
            }
        }
    }
}

/// Collations are equal if their documents are, once the locale's defaults are filled in.
impl PartialEq for Collation {
    fn eq(&self, other: &Collation) -> bool {
        self.0.as_ref().map(|rules| &rules.options) == other.0.as_ref().map(|rules| &rules.options)
    }
}
