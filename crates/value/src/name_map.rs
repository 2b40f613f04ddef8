//! A projection and a set of paths keep their fields in order, and are searched by name. Most have a few fields, for
//! which a scan is quickest. A generated pipeline may have 100,000, so a long list also has a hash index.

use std::collections::HashMap;
use std::fmt;
use std::ops::Deref;

use crate::Name;

/// A longer list has an index.
const MAX_SCANNED: usize = 16;

/// Named values, in order. Of two with one name, a search finds the first.
#[derive(Clone)]
pub struct NameMap<T> {
    entries: Vec<(Name, T)>,
    index: Option<Box<Index>>,
}

#[derive(Clone, Default)]
struct Index {
    positions: HashMap<Name, usize>,
}

impl<T> NameMap<T> {
    pub const fn new() -> NameMap<T> {
        NameMap {
            entries: Vec::new(),
            index: None,
        }
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        match &self.index {
            Some(index) => index.positions.get(name).copied(),
            None => self.entries.iter().position(|(own, _)| &**own == name),
        }
    }

    pub fn find(&self, name: &str) -> Option<&T> {
        let (_, value) = &self.entries[self.position(name)?];
        Some(value)
    }

    pub fn find_mut(&mut self, name: &str) -> Option<&mut T> {
        let position = self.position(name)?;
        let (_, value) = &mut self.entries[position];
        Some(value)
    }

    /// The value of that name, which is first added at the end if there is none.
    pub fn find_or_push(&mut self, name: &Name, make: impl FnOnce() -> T) -> &mut T {
        let position = self.position(name).unwrap_or_else(|| {
            self.push(name.clone(), make());
            self.entries.len() - 1
        });
        let (_, value) = &mut self.entries[position];
        value
    }

    pub fn push(&mut self, name: Name, value: T) {
        self.entries.push((name, value));
        let indexed = match self.index {
            Some(_) => self.entries.len() - 1,
            None => 0,
        };
        self.index_from(indexed);
    }

    pub fn retain(&mut self, keeps: impl FnMut(&(Name, T)) -> bool) {
        self.entries.retain(keeps);
        self.index = None;
        self.index_from(0);
    }

    fn index_from(&mut self, start: usize) {
        if self.entries.len() > MAX_SCANNED {
            let index = self.index.get_or_insert_default();
            for (position, (name, _)) in (start..).zip(&self.entries[start..]) {
                index.positions.entry(name.clone()).or_insert(position);
            }
        }
    }
}

impl<T> Default for NameMap<T> {
    fn default() -> NameMap<T> {
        NameMap::new()
    }
}

impl<T> Deref for NameMap<T> {
    type Target = [(Name, T)];

    fn deref(&self) -> &[(Name, T)] {
        &self.entries
    }
}

impl<T> From<Vec<(Name, T)>> for NameMap<T> {
    fn from(entries: Vec<(Name, T)>) -> NameMap<T> {
        let mut map = NameMap {
            entries,
            index: None,
        };
        map.index_from(0);
        map
    }
}

impl<T, const N: usize> From<[(Name, T); N]> for NameMap<T> {
    fn from(entries: [(Name, T); N]) -> NameMap<T> {
        Vec::from(entries).into()
    }
}

impl<T> FromIterator<(Name, T)> for NameMap<T> {
    fn from_iter<I: IntoIterator<Item = (Name, T)>>(entries: I) -> NameMap<T> {
        Vec::from_iter(entries).into()
    }
}

impl<T> IntoIterator for NameMap<T> {
    type Item = (Name, T);
    type IntoIter = std::vec::IntoIter<(Name, T)>;

    fn into_iter(self) -> Self::IntoIter {
        self.entries.into_iter()
    }
}

impl<'a, T> IntoIterator for &'a NameMap<T> {
    type Item = &'a (Name, T);
    type IntoIter = std::slice::Iter<'a, (Name, T)>;

    fn into_iter(self) -> Self::IntoIter {
        self.entries.iter()
    }
}

impl<T: PartialEq> PartialEq for NameMap<T> {
    fn eq(&self, other: &NameMap<T>) -> bool {
        self.entries == other.entries
    }
}

impl<T: Eq> Eq for NameMap<T> {}

impl<T: fmt::Debug> fmt::Debug for NameMap<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.entries.fmt(f)
    }
}

#[cfg(test)]
#[test]
fn a_search_finds_the_first_of_a_name_with_and_without_an_index() {
    for count in [2, MAX_SCANNED / 2, MAX_SCANNED, 100] {
        let mut map = NameMap::new();
        for number in 0..2 * count {
            map.push((number % count).to_string().into(), number);
        }
        assert!((0..count).all(|number| map.find(&number.to_string()) == Some(&number)));
        map.retain(|&(_, number)| number > 0);
        assert_eq!(map.find("0"), Some(&count));
        assert_eq!(map.position("1"), Some(0));
        assert_eq!(map.find("other"), None);
    }
}
