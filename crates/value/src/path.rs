//! Dotted field paths, and sets of them. A set says which parts of a document a query needs, so that a scan can skip the
//! rest.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use crate::{Code, NameMap, Result, codes, ensure};

codes! {
    EMPTY_NAME = 15998, NAME_STARTS_WITH_DOLLAR = 16410, NAME_HOLDS_NUL = 16411, NAME_HOLDS_DOT = 16412,
    EMPTY_PATH = 40352, PATH_ENDS_WITH_DOT = 40353, QUERY_PATH_TOO_LONG = 5729100,
}

const MAX_COMPONENTS: usize = 200;
/// No value nests deeper, and what follows a path recurses for each of its names.
const MAX_QUERY_COMPONENTS: usize = 1024;

/// The name of a field.
pub type Name = Arc<str>;

/// The names along a dotted path. The empty path is the value itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Path(Vec<Name>);

impl Path {
    /// A path as stages and expressions take it.
    pub fn parse(text: &str) -> Result<Path> {
        ensure!(!text.is_empty(), EMPTY_PATH, "a field path cannot be empty");
        ensure!(
            !text.ends_with('.'),
            PATH_ENDS_WITH_DOT,
            "the field path {text:?} ends with a dot"
        );
        let path = Path::split(text);
        ensure!(
            path.len() <= MAX_COMPONENTS,
            Code::OVERFLOW,
            "a field path has at most {MAX_COMPONENTS} parts"
        );
        for name in path.iter() {
            Path::check_name(name)?;
        }
        Ok(path)
    }

    /// A path as queries take it: any name is allowed.
    pub fn parse_in_query(text: &str) -> Result<Path> {
        ensure!(
            text.split('.').nth(MAX_QUERY_COMPONENTS).is_none(),
            QUERY_PATH_TOO_LONG,
            "a field path in a query has at most {MAX_QUERY_COMPONENTS} parts"
        );
        Ok(Path::split(text))
    }

    /// A path that needs no check.
    pub fn split(text: &str) -> Path {
        text.split('.').map(Name::from).collect()
    }

    /// Checks one name of a path.
    pub fn check_name(name: &str) -> Result<()> {
        ensure!(!name.is_empty(), EMPTY_NAME, "a field name cannot be empty");
        let is_allowed = !name.starts_with('$') || ["$id", "$ref", "$db"].contains(&name);
        ensure!(
            is_allowed,
            NAME_STARTS_WITH_DOLLAR,
            "the field name {name:?} cannot start with $; see $getField"
        );
        ensure!(
            !name.contains('\0'),
            NAME_HOLDS_NUL,
            "the field name {name:?} cannot hold a NUL character"
        );
        ensure!(
            !name.contains('.'),
            NAME_HOLDS_DOT,
            "the field name {name:?} cannot hold a dot; see $setField"
        );
        Ok(())
    }

    /// The array index that a name stands for in a query or a sort: digits, with no leading zero.
    pub fn index(name: &str) -> Option<usize> {
        let is_plain = name.bytes().all(|byte| byte.is_ascii_digit())
            && (name.len() == 1 || !name.starts_with('0'));
        if is_plain { name.parse().ok() } else { None }
    }

    /// The part before the first name that may be an array index. A query or a sort needs that value whole.
    pub fn before_index(&self) -> &[Name] {
        let first = self
            .iter()
            .skip(1)
            .position(|name| Path::index(name).is_some());
        &self[..first.map_or(self.len(), |at| at + 1)]
    }
}

impl Deref for Path {
    type Target = [Name];
    fn deref(&self) -> &[Name] {
        &self.0
    }
}

impl FromIterator<Name> for Path {
    fn from_iter<I: IntoIterator<Item = Name>>(names: I) -> Path {
        Path(names.into_iter().collect())
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("."))
    }
}

/// The parts of a value that something needs, as a trie of paths.
///
/// Cutting a value down to a set drops the other fields of objects, also inside arrays, and changes nothing else.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PathSet {
    Whole,
    Fields(NameMap<PathSet>),
}

impl PathSet {
    pub const NONE: PathSet = PathSet::Fields(NameMap::new());

    /// Adds all that is at a path.
    pub fn insert(&mut self, path: &[Name]) {
        self.insert_under(path, &PathSet::Whole);
    }

    /// Adds the parts `inner` of what is at a path.
    pub fn insert_under(&mut self, path: &[Name], inner: &PathSet) {
        let PathSet::Fields(fields) = self else {
            return;
        };
        match (path.split_first(), inner) {
            (None, PathSet::Whole) => *self = PathSet::Whole,
            (None, PathSet::Fields(more)) => {
                for (name, set) in more {
                    self.insert_under(std::slice::from_ref(name), set);
                }
            }
            (Some((name, rest)), _) => {
                let below = fields.find_or_push(name, || PathSet::NONE);
                below.insert_under(rest, inner);
            }
        }
    }

    pub fn extend(&mut self, other: &PathSet) {
        self.insert_under(&[], other);
    }

    /// The parts needed of one field, or `None` if it is not needed at all.
    pub fn get(&self, name: &str) -> Option<&PathSet> {
        match self {
            PathSet::Whole => Some(self),
            PathSet::Fields(fields) => fields.find(name),
        }
    }

    /// Whether the set holds anything at, above or below the path.
    pub fn touches(&self, path: &[Name]) -> bool {
        path.iter()
            .try_fold(self, |set, name| set.get(name))
            .is_some()
    }

    fn list(&self, prefix: &str, paths: &mut Vec<String>) {
        match self {
            PathSet::Fields(fields) if !fields.is_empty() || prefix.is_empty() => {
                let dot = if prefix.is_empty() { "" } else { "." };
                for (name, set) in fields {
                    set.list(&format!("{prefix}{dot}{name}"), paths);
                }
            }
            _ => paths.push(if prefix.is_empty() { "*" } else { prefix }.to_owned()),
        }
    }
}

impl fmt::Display for PathSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut paths = Vec::new();
        self.list("", &mut paths);
        paths.sort();
        write!(f, "[{}]", paths.join(", "))
    }
}
