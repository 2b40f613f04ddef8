//! The columns of CSV and of a table: one for each path.

use std::io;

use aggrow_column::Column;
use aggrow_value::{Arena, Name, NameMap, PathSet, Type, Value};

use crate::csv::can_nest;
use crate::profile::{FieldProfile, MAX_NAMES, ObjectProfile, Profile, Rarity};

pub struct Flat<'a> {
    pub path: Vec<&'a str>,
    pub values: &'a Profile,
}

pub struct FlatColumns<'a> {
    pub all: Vec<Flat<'a>>,
    fields: NameMap<Cells>,
    paths: PathSet,
}

/// The columns of one field.
struct Cells {
    /// The first of them.
    column: usize,
    /// Its own fields, if it is split.
    inner: Option<NameMap<Cells>>,
}

fn paths_of(fields: &NameMap<Cells>) -> PathSet {
    let field = |(name, cells): &(Name, Cells)| {
        (
            name.clone(),
            cells.inner.as_ref().map_or(PathSet::Whole, paths_of),
        )
    };
    PathSet::Fields(fields.iter().map(field).collect())
}

impl<'a> FlatColumns<'a> {
    fn new(all: Vec<Flat<'a>>, fields: NameMap<Cells>) -> FlatColumns<'a> {
        FlatColumns {
            paths: paths_of(&fields),
            all,
            fields,
        }
    }

    /// The cells of each column. Of two fields with one name, they have the first.
    pub fn cells(&self, documents: &Column) -> Vec<Column> {
        let mut cells = vec![Column::missing(documents.len()); self.all.len()];
        fill(&self.fields, &documents.project(&self.paths), &mut cells);
        cells
    }

    /// Shows the cells of each document, if there are any documents.
    pub fn for_each_row(&self, documents: Option<Column>, mut visit: impl FnMut(&[Value<'_>])) {
        let Some(documents) = documents else {
            return;
        };
        let cells = self.cells(&documents);
        let mut arena = Arena::new();
        for row in 0..documents.len() {
            arena.reset();
            visit(
                arena.alloc_slice_fill_iter(cells.iter().map(|column| column.value(row, &arena))),
            );
        }
    }
}

fn fill(fields: &NameMap<Cells>, objects: &Column, cells: &mut [Column]) {
    let mut place = |own: &Cells, values: &Column| match &own.inner {
        None => cells[own.column] = values.clone(),
        Some(inner) => fill(inner, values, cells),
    };
    match objects {
        Column::Object(objects) => {
            for (name, values) in objects.fields.iter().rev() {
                fields
                    .find(name)
                    .into_iter()
                    .for_each(|own| place(own, values));
            }
        }
        _ => {
            for (name, own) in fields {
                place(own, &objects.descend(std::slice::from_ref(name)));
            }
        }
    }
}

/// Whether a header could name each of the fields of that many objects.
fn can_split(objects: &ObjectProfile, count: u64) -> bool {
    !objects.is_wide(count)
        && !objects.is_irregular
        && !objects.has_empty
        && objects.fields.iter().all(|field| can_nest(&field.name))
}

/// Whether columns for the fields of that many objects would be mostly empty.
fn is_sparse(objects: &ObjectProfile, count: u64) -> bool {
    let present: u64 = objects
        .fields
        .iter()
        .map(|field| field.values.total())
        .sum();
    2 * present <= count * objects.fields.len() as u64
}

/// One attempt at the columns.
struct Splitter<'a> {
    documents: u64,
    splits_sparse: bool,
    /// An object with a rarer field stays in one cell.
    rarity: Rarity,
    columns: Vec<Flat<'a>>,
}

impl<'a> Splitter<'a> {
    fn flatten(&mut self, objects: &'a ObjectProfile, parent: &[&'a str]) -> NameMap<Cells> {
        let mut fields = NameMap::new();
        for FieldProfile { name, values, .. } in &objects.fields {
            let path = [parent, &[&**name]].concat();
            let column = self.columns.len();
            let split = self.split(values).filter(|_| can_nest(name));
            let inner = split.map(|inner| self.flatten(inner, &path));
            if inner.is_none() {
                self.columns.push(Flat { path, values });
            }
            fields.push(name.clone(), Cells { column, inner });
        }
        fields
    }

    /// The objects among the values, if their fields get columns.
    fn split(&self, values: &'a Profile) -> Option<&'a ObjectProfile> {
        let objects = values.objects.as_deref()?;
        let count = values.count(Type::Object);
        // mongoimport refuses a header with both `a` and `a.b`.
        let has_others = values.total() > count + values.count(Type::Null);
        let is_frequent =
            |field: &FieldProfile| self.rarity.admits(field.values.total(), self.documents);
        let is_split = !has_others
            && !values.has_unopened
            && can_split(objects, count)
            && (self.splits_sparse || !is_sparse(objects, count))
            && objects.fields.iter().all(is_frequent);
        is_split.then_some(objects)
    }
}

pub fn columns(profile: &Profile, splits_sparse: bool) -> io::Result<FlatColumns<'_>> {
    let Some(objects) = &profile.objects else {
        return Ok(FlatColumns::new(Vec::new(), NameMap::new()));
    };
    if objects.others.is_some() {
        return Err(io::Error::other(format!(
            "the documents have too many different fields for a table, which takes {MAX_NAMES} at \
             the top level, or fewer if their names are very long; write JSON"
        )));
    }
    let documents = profile.total();
    let flatten = |rarity| {
        let mut splitter = Splitter {
            documents,
            splits_sparse,
            rarity,
            columns: Vec::new(),
        };
        let fields = splitter.flatten(objects, &[]);
        FlatColumns::new(splitter.columns, fields)
    };
    let is_rare = |column: &&Flat<'_>| {
        column.path.len() > 1 && !Rarity::COMMON.admits(column.values.total(), documents)
    };
    let fits = |columns: &FlatColumns<'_>| {
        columns.all.iter().filter(is_rare).count() as u64 <= profile.max_rare_columns()
    };
    let generous = Rarity::steps().map(flatten).find(fits);
    Ok(generous.unwrap_or_else(|| flatten(Rarity::COMMON)))
}
