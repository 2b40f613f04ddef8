//! The columns of CSV and of a table: one for each path.

use std::io;

use aggrow_value::{Type, Value};

use super::spool::Spooled;
use crate::csv::can_nest;
use crate::profile::{FieldProfile, ObjectProfile, Profile};

pub struct Flat<'a> {
    pub path: Vec<&'a str>,
    pub values: &'a Profile,
}

impl Flat<'_> {
    pub fn value<'v>(&self, document: Value<'v>) -> Value<'v> {
        self.path
            .iter()
            .fold(document, |value, name| value.get(name))
    }
}

/// Whether a header could name each of the fields.
fn can_split(objects: &ObjectProfile) -> bool {
    !objects.is_wide()
        && !objects.is_irregular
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

fn flatten<'a>(
    objects: &'a ObjectProfile,
    parent: &[&'a str],
    splits_sparse: bool,
    columns: &mut Vec<Flat<'a>>,
) {
    for FieldProfile { name, values } in &objects.fields {
        let path = [parent, &[&**name]].concat();
        let inner = values
            .objects
            .as_ref()
            .filter(|inner| can_nest(name) && can_split(inner));
        let inner =
            inner.filter(|inner| splits_sparse || !is_sparse(inner, values.count(Type::Object)));
        let has_others = values.total() > values.count(Type::Object) + values.count(Type::Null);
        // mongoimport refuses a header with both `a` and `a.b`.
        match inner.filter(|inner| !has_others && !inner.has_empty) {
            Some(inner) => flatten(inner, &path, splits_sparse, columns),
            None => columns.push(Flat { path, values }),
        }
    }
}

pub fn columns<'a>(spooled: &'a Spooled, splits_sparse: bool) -> io::Result<Vec<Flat<'a>>> {
    let Some(documents) = &spooled.profile.objects else {
        return Ok(Vec::new());
    };
    if documents.others.is_some() {
        return Err(io::Error::other(
            "the documents have too many different fields for a table; write JSON",
        ));
    }
    let mut columns = Vec::new();
    flatten(documents, &[], splits_sparse, &mut columns);
    Ok(columns)
}
