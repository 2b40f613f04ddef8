//! The columns of CSV and of a table: one for each path.

use std::io;

use aggrow_value::{Arena, Type, Value, bson};

use super::spool::{Piece, Spooled};
use crate::csv::can_nest;
use crate::profile::{ObjectProfile, Profile};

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
        && objects.fields.iter().all(|(name, _)| can_nest(name))
}

/// Whether columns for the fields of that many objects would be mostly empty.
fn is_sparse(objects: &ObjectProfile, count: u64) -> bool {
    objects
        .fields
        .iter()
        .map(|(_, values)| values.total())
        .sum::<u64>()
        * 2
        <= count * objects.fields.len() as u64
}

fn flatten<'a>(
    objects: &'a ObjectProfile,
    parent: &[&'a str],
    splits_sparse: bool,
    columns: &mut Vec<Flat<'a>>,
) {
    for (name, values) in &objects.fields {
        let (path, inner) = (
            [parent, &[&**name]].concat(),
            values
                .objects
                .as_ref()
                .filter(|inner| can_nest(name) && can_split(inner)),
        );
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
    let (Some(documents), mut columns) = (&spooled.profile.objects, Vec::new()) else {
        return Ok(Vec::new());
    };
    if documents.others.is_some() {
        return Err(io::Error::other(
            "the documents have too many different fields for a table; write JSON",
        ));
    }
    flatten(documents, &[], splits_sparse, &mut columns);
    Ok(columns)
}

/// Shows each of a piece's documents.
pub fn each(
    spooled: &Spooled,
    piece: &Piece,
    mut visit: impl FnMut(Value<'_>, &Arena),
) -> io::Result<()> {
    let mut arena = Arena::new();
    spooled.read(piece, |documents| {
        for document in documents {
            arena.reset();
            visit(
                bson::decode(Type::Object, document, &arena).expect("it was written from a column"),
                &arena,
            );
        }
    })
}
