//! `$text`: whether a document matches a search, and with what score. No index is built; each document is read.

mod language;
mod search;
mod words;

use aggrow_value::{Code, Name, Path, PathSet, Result, Value, bail, codes, error};
pub use language::Language;
pub use search::{Scorer, Search};

codes! { LANGUAGE_NOT_STRING = 17261, UNKNOWN_LANGUAGE = 17262 }

/// The name that stands for every string of a document.
const WILDCARD: &str = "$**";

/// Which strings of a document a search sees.
#[derive(Clone, Debug)]
pub struct TextIndex {
    weights: Vec<(Path, f64)>,
    /// Whether strings at other paths count too, with a weight of 1.
    has_wildcard: bool,
    language: Language,
    /// The field in which a document, or an object in it, names another language.
    language_field: Name,
}

impl TextIndex {
    /// An index in English on those paths.
    pub fn new<'a>(weights: impl IntoIterator<Item = (&'a str, f64)>) -> TextIndex {
        let (wildcards, weights): (Vec<_>, Vec<_>) =
            weights.into_iter().partition(|(path, _)| *path == WILDCARD);
        TextIndex {
            weights: weights
                .into_iter()
                .map(|(path, weight)| (Path::split(path), weight))
                .collect(),
            has_wildcard: !wildcards.is_empty(),
            language: Language::ENGLISH,
            language_field: "language".into(),
        }
    }

    /// Reads an index as `listIndexes` shows it or `createIndexes` takes it. `None` if it is of another kind.
    pub fn parse(index: Value<'_>) -> Result<Option<TextIndex>> {
        let keys = index.get("key").as_object().unwrap_or_default();
        let mut fields = keys
            .iter()
            .filter(|(_, kind)| kind.as_str() == Some("text"))
            .peekable();
        if fields.peek().is_none() {
            return Ok(None);
        }
        if let Some(version @ ..3) = index.get("textIndexVersion").as_exact_i64() {
            return Err(aggrow_value::Error::unsupported(format_args!(
                "text indexes of version {version}"
            )));
        }
        let weighted = index.get("weights").as_object().unwrap_or_default();
        let weights = weighted
            .iter()
            .map(|(path, weight)| (*path, weight.as_f64().unwrap_or(1.0).trunc()));
        let mut parsed = TextIndex::new(
            weights.chain(
                fields
                    .filter(|(path, _)| *path != "_fts")
                    .map(|(path, _)| (*path, 1.0)),
            ),
        );
        if let Some(name) = index.get("default_language").as_str() {
            parsed.language = Language::parse(name, Code::BAD_VALUE)?;
        }
        parsed.language_field = index
            .get("language_override")
            .as_str()
            .map_or(parsed.language_field, Name::from);
        Ok(Some(parsed))
    }

    /// Adds what a search reads of a document.
    pub fn collect_paths(&self, paths: &mut PathSet) {
        if self.has_wildcard {
            *paths = PathSet::Whole;
        }
        for (path, _) in &self.weights {
            paths.insert(path);
            (0..path.len()).for_each(|depth| {
                paths.insert(&[&path[..depth], std::slice::from_ref(&self.language_field)].concat())
            });
        }
    }

    /// Shows each indexed string below a value, with its language and its weight. `path` leads to the value.
    fn visit<'a>(
        &self,
        value: Value<'a>,
        path: &mut Vec<&'a str>,
        language: Language,
        show: &mut dyn FnMut(&'a str, Language, f64),
    ) -> Result<()> {
        let leads_to = |indexed: &Path| {
            path.len() <= indexed.len() && path.iter().zip(&**indexed).all(|(a, b)| *a == &**b)
        };
        let mut reachable = self.weights.iter().filter(|(indexed, _)| leads_to(indexed));
        match value {
            Value::String(text) => {
                let weight = reachable
                    .find(|(indexed, _)| indexed.len() == path.len())
                    .map(|(_, weight)| *weight);
                weight
                    .or(self.has_wildcard.then_some(1.0))
                    .into_iter()
                    .for_each(|weight| show(text, language, weight));
            }
            Value::Array(items) => {
                for &item in items
                    .iter()
                    .filter(|item| self.has_wildcard || item.as_array().is_none())
                {
                    self.visit(item, path, language, show)?;
                }
            }
            Value::Object(fields)
                if self.has_wildcard
                    || reachable.any(|(indexed, _)| indexed.len() > path.len()) =>
            {
                let language = self.language_of(value)?.unwrap_or(language);
                for &(name, inner) in fields
                    .iter()
                    .filter(|(name, _)| !self.has_wildcard || *name != &*self.language_field)
                {
                    path.push(name);
                    self.visit(inner, path, language, show)?;
                    path.pop();
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn language_of(&self, object: Value<'_>) -> Result<Option<Language>> {
        let field = &self.language_field;
        match object.get(field) {
            Value::Missing => Ok(None),
            Value::String(name) => Language::parse(name, UNKNOWN_LANGUAGE).map(Some).map_err(|cause| {
                error!(cause.code(), "a text index takes the field {field:?} as the document's language, and {cause}")
            }),
            other => {
                bail!(LANGUAGE_NOT_STRING, "a text index takes the field {field:?} as a language, but it is {other}")
            }
        }
    }
}
