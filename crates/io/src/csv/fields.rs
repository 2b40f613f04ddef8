//! The fields that a header's names stand for: `a.b` nests, `tags[0]` is an item, and `age.int32()` names a type.

use std::collections::{HashMap, HashSet};

use aggrow_value::{Code, MAX_DEPTH, Result, ensure};

use super::column_type::ColumnType;
use super::guard;
use crate::excerpt::excerpt;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    Field(String),
    Item(usize),
}

pub struct Column {
    /// As the header has it, without a type.
    pub name: String,
    pub path: Vec<Step>,
    /// The one that the header names.
    pub kind: Option<ColumnType>,
}

impl Column {
    /// The names along its path. The items of one array share these, and so their type.
    pub fn field_names(&self) -> impl Iterator<Item = &str> {
        self.path.iter().filter_map(|step| match step {
            Step::Field(name) => Some(&**name),
            Step::Item(_) => None,
        })
    }

    pub fn key(&self) -> String {
        self.field_names().collect::<Vec<_>>().join(".")
    }
}

pub fn columns<'a>(names: impl Iterator<Item = &'a str>) -> Result<Vec<Column>> {
    let mut columns = Vec::new();
    for (index, name) in names.enumerate() {
        ensure!(
            !name.contains('\0'),
            Code::FAILED_TO_PARSE,
            "BSON cannot hold a field name with a NUL character"
        );
        let (name, kind) = match name.trim_ascii() {
            "" => (format!("field{index}"), None),
            _ => split_type(guard::removed(name))?,
        };
        let path = steps(&name);
        columns.push(Column { name, path, kind });
    }
    let paths: Vec<Vec<Step>> = columns.iter().map(|column| column.path.clone()).collect();
    let starts = paths
        .iter()
        .flat_map(|path| (1..=path.len()).map(|len| &path[..len]));
    let starts: HashSet<&[Step]> = starts.collect();
    let names: HashSet<String> = columns.iter().map(|column| column.name.clone()).collect();
    for column in &mut columns {
        if is_numbered_twin(&column.name, &names) || skips_an_item(&column.path, &starts) {
            column.path = vec![Step::Field(column.name.clone())];
        }
    }
    Ok(columns)
}

fn split_type(name: &str) -> Result<(String, Option<ColumnType>)> {
    for (dot, _) in name.match_indices('.').filter(|_| name.ends_with(')')) {
        let field = &name[..dot];
        if !field.ends_with('\\')
            && let Some(kind) = ColumnType::parse(&name[dot + 1..])?
        {
            return Ok((field.to_owned(), Some(kind)));
        }
    }
    Ok((name.to_owned(), None))
}

/// pandas and R call the second column of a name `a.1`.
fn is_numbered_twin(name: &str, names: &HashSet<String>) -> bool {
    name.rsplit_once('.').is_some_and(|(first, number)| {
        number.parse::<usize>().is_ok_and(|number| number > 0) && names.contains(first)
    })
}

/// Without `Population[0]`, the number in `Population[1]` is a footnote's.
fn skips_an_item(path: &[Step], starts: &HashSet<&[Step]>) -> bool {
    path.iter().enumerate().any(|(at, step)| match step {
        Step::Item(index @ 1..) => {
            let has = |index| starts.contains(&[&path[..at], &[Step::Item(index)]].concat()[..]);
            !has(0) || !has(index - 1)
        }
        _ => false,
    })
}

/// A dot that ends the name or has a space beside it is punctuation, as is a dot or a bracket after a backslash.
fn steps(name: &str) -> Vec<Step> {
    let field = |text: &str| Step::Field(text.replace("\\.", ".").replace("\\[", "["));
    let mut parts = Vec::new();
    let mut start = 0;
    for (at, _) in name.match_indices('.') {
        if !name[..at].ends_with('\\') {
            parts.push(&name[start..at]);
            start = at + 1;
        }
    }
    parts.push(&name[start..]);
    let mut path = Vec::new();
    for mut part in parts {
        let at = path.len();
        while let Some((before, index)) = last_index(part) {
            path.insert(at, Step::Item(index));
            part = before;
        }
        if part.is_empty() || part.trim() != part || path.len() >= MAX_DEPTH / 2 {
            return vec![field(name)];
        }
        path.insert(at, field(part));
    }
    path
}

fn last_index(part: &str) -> Option<(&str, usize)> {
    let (before, digits) = part.strip_suffix(']')?.rsplit_once('[')?;
    let index = aggrow_value::Path::index(digits)?;
    (!before.ends_with('\\')).then_some((before, index))
}

/// Whether a header can name a field of that name inside another, or another inside it.
pub fn can_nest(name: &str) -> bool {
    !name.is_empty() && name.trim() == name && !name.ends_with('\\')
}

/// The names of a header that reads back as those paths, where there are any.
pub fn names(paths: &[&[&str]]) -> Vec<String> {
    let mut names: Vec<String> = paths.iter().map(|path| path.join(".")).collect();
    for index in misread(&names, paths) {
        let escaped = paths[index]
            .iter()
            .map(|name| name.replace('.', "\\.").replace('[', "\\["));
        names[index] = escaped.collect::<Vec<_>>().join(".");
    }
    names
}

/// The places of the names that do not read back as their paths.
pub fn misread(names: &[String], paths: &[&[&str]]) -> Vec<usize> {
    let Ok(columns) = columns(names.iter().map(String::as_str)) else {
        return (0..names.len()).collect();
    };
    let is_same = |index: usize| {
        let Column { path, kind, .. } = &columns[index];
        let fields = paths[index]
            .iter()
            .map(|&name| Step::Field(name.to_owned()));
        kind.is_none() && fields.eq(path.iter().cloned())
    };
    (0..names.len()).filter(|&index| !is_same(index)).collect()
}

/// A field. It has a column of its own, or fields or items below it; or several of those, if no row fills more than
/// one.
#[derive(Default)]
pub struct Node {
    pub name: String,
    pub column: Option<usize>,
    pub fields: Vec<Node>,
    pub items: Vec<Node>,
    places: HashMap<String, usize>,
}

impl Node {
    /// The document that has the columns at those places.
    pub fn tree(columns: &[Column], places: impl Iterator<Item = usize>) -> Result<Node> {
        let mut root = Node::default();
        for index in places {
            let Column { name, path, .. } = &columns[index];
            let leaf = path.iter().fold(&mut root, Node::child);
            ensure!(
                leaf.column.replace(index).is_none(),
                Code::FAILED_TO_PARSE,
                "the header has {:?} twice",
                excerpt(name)
            );
        }
        Ok(root)
    }

    /// Its column, if it has nothing below it.
    #[inline(always)]
    pub fn only_column(&self) -> Option<usize> {
        self.column
            .filter(|_| self.fields.is_empty() && self.items.is_empty())
    }

    /// Those of its own name and of all below it.
    pub fn name_bytes(&self) -> usize {
        let below = self.fields.iter().chain(&self.items);
        self.name.len() + below.map(Node::name_bytes).sum::<usize>()
    }

    fn child(&mut self, step: &Step) -> &mut Node {
        match step {
            Step::Item(index) => {
                let len = self.items.len().max(index + 1);
                self.items.resize_with(len, Node::default);
                &mut self.items[*index]
            }
            Step::Field(name) => {
                let place = *self.places.entry(name.clone()).or_insert(self.fields.len());
                if place == self.fields.len() {
                    self.fields.push(Node {
                        name: name.clone(),
                        ..Node::default()
                    });
                }
                &mut self.fields[place]
            }
        }
    }
}
