//! `$merge`: the collection as it is, with the incoming documents inserted, or applied to those that they match.
//!
//! Several documents may have one key, and each must see what the one before it has left. So they are applied in
//! *passes*: the first has each key's first document, the second its second, and so on. A pass touches no stored document
//! twice, and so can work on whole columns.

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use aggrow_column::{Batch, Builder, Column, Rows};
use aggrow_plan::{Destination, WhenNotMatched};
use aggrow_value::{
    Arena, ArenaVec, Code, Collation, Error, Field, Path, Result, Span, Value, Variable, bail,
    codes, ensure, equal,
};
use hashbrown::HashMap;

use super::stored_form::as_stored;
use super::unique_ids::{DUPLICATE_KEY, first_repeat};
use crate::expr::{PhysicalExpr, Scope};
use crate::primitives::key_table::{Interned, KeyTable};
use crate::runtime::context::TaskContext;
use crate::runtime::materialized::Materialized;
use crate::runtime::row_errors::RowError;
use crate::runtime::subplan::Subplan;

codes! { ID_CHANGED = 66, NO_MATCH = 13113, NOT_UNIQUE = 51183, ON_IS_ARRAY = 51185 }

/// An update may make the documents of one merge this many times as large. Beyond that, fewer are merged at a time.
const MAX_GROWTH: usize = 2;

/// In a document with more fields, a name is found by its hash.
const MAX_SCANNED_FIELDS: usize = 32;

pub struct Merge {
    pub destination: Destination,
    /// The paths whose values identify a document.
    pub on: Vec<Path>,
    pub on_match: OnMatch,
    pub when_not_matched: WhenNotMatched,
    /// For the update. Each reads the incoming document.
    pub variables: Vec<(Variable, PhysicalExpr)>,
    pub span: Option<Span>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum OnMatch {
    Replace,
    KeepExisting,
    MergeFields,
    Fail,
    /// Runs a pipeline on the stored document.
    Update,
}

pub struct Merger {
    pub spec: Arc<Merge>,
    pub update: Subplan,
    pub context: TaskContext,
}

/// The documents that a merge leaves.
pub struct Merged {
    pub documents: Column,
    /// The row that each began as, if the incoming rows are counted after the stored ones. They rise.
    pub origins: Rows,
}

/// The documents of the collection while it changes. A new version of one is added in a new chunk, and a chunk is dropped
/// when all its versions are old.
struct Versions {
    chunks: Vec<Chunk>,
    /// For each key, where its document is now.
    places: Vec<Option<Place>>,
    bytes: usize,
}

struct Chunk {
    documents: Column,
    bytes: usize,
    /// How many of them are the latest.
    in_use: usize,
}

#[derive(Clone, Copy)]
struct Place {
    chunk: u32,
    row: u32,
}

impl Versions {
    fn write(&mut self, ids: &[u32], documents: Column) {
        let chunk = self.chunks.len() as u32;
        for (row, &id) in (0..).zip(ids) {
            if let Some(old) = self.places[id as usize].replace(Place { chunk, row }) {
                let old = &mut self.chunks[old.chunk as usize];
                old.in_use -= 1;
                if old.in_use == 0 {
                    old.documents = Column::missing(0);
                    self.bytes -= old.bytes;
                }
            }
        }
        let bytes = documents.bytes();
        self.bytes += bytes;
        self.chunks.push(Chunk {
            documents,
            bytes,
            in_use: ids.len(),
        });
    }

    /// The documents that those keys have. The cost does not grow with the chunks that it leaves alone.
    fn read(&self, ids: &[u32]) -> Column {
        let places: Vec<Place> = ids
            .iter()
            .filter_map(|&id| self.places[id as usize])
            .collect();
        let mut used: Vec<u32> = places.iter().map(|place| place.chunk).collect();
        used.sort_unstable();
        used.dedup();
        let columns: Vec<&Column> = used
            .iter()
            .map(|&chunk| &self.chunks[chunk as usize].documents)
            .collect();
        let among_used = |place: &Place| {
            (
                used.partition_point(|&chunk| chunk < place.chunk) as u32,
                place.row,
            )
        };
        Column::gather(&columns, places.iter().map(among_used))
    }
}

/// The incoming documents, with the parts of their keys and the id of each key.
struct Incoming {
    documents: Column,
    keys: Vec<Column>,
    ids: Vec<u32>,
}

/// The rows of each pass, given the id of each row's key.
fn passes(ids: &[u32], id_count: usize) -> Vec<Vec<u32>> {
    let mut passes: Vec<Vec<u32>> = Vec::new();
    let mut times_seen = vec![0; id_count];
    for (row, &id) in (0..).zip(ids) {
        let pass = times_seen[id as usize];
        if pass == passes.len() {
            passes.push(Vec::new());
        }
        passes[pass].push(row);
        times_seen[id as usize] += 1;
    }
    passes
}

impl Merger {
    fn keys(&self, documents: &Column) -> Result<Vec<Column>> {
        let key = |path: &Path| {
            ensure!(
                !documents.meets_array(path),
                ON_IS_ARRAY,
                "$merge cannot identify a document by an array in {path}"
            );
            Ok(documents.descend(path).missing_as_null())
        };
        self.spec.on.iter().map(key).collect()
    }

    /// The stored documents keep their order, and the new ones follow in theirs. An error is that of the earliest row,
    /// if the incoming rows are counted after the stored ones. With the code of the memory limit, it says only that
    /// fewer rows should be tried.
    pub fn merge(&self, stored: &Column, incoming: &Column) -> Result<Merged, RowError> {
        let first_rows = |count: usize| {
            let stored_count = count.min(stored.len());
            let incoming = incoming.slice(0..count - stored_count);
            self.merge_all(stored.slice(0..stored_count), incoming)
        };
        let mut failing = stored.len() + incoming.len();
        let mut error = match first_rows(failing) {
            Ok(merged) => return Ok(merged),
            Err(error) => error,
        };
        // Whether a row fails depends on those before it, so this bisects for the shortest start that fails.
        let mut passing = 0;
        while failing - passing > 1 && error.code() != Code::EXCEEDED_MEMORY_LIMIT {
            let middle = passing.midpoint(failing);
            match first_rows(middle) {
                Ok(_) => passing = middle,
                Err(earlier) => {
                    failing = middle;
                    error = earlier;
                }
            }
        }
        Err(RowError {
            row: passing,
            error: error.at(self.spec.span),
        })
    }

    fn merge_all(&self, existing: Column, documents: Column) -> Result<Merged> {
        let collation = &self.context.collation;
        let stored_count = existing.len() as u32;
        let max_bytes = MAX_GROWTH
            * (existing.bytes() + documents.bytes() + self.context.memory().batch_bytes());
        let mut table = KeyTable::with_sparse_bytes(self.spec.on.len(), 0);
        let existing_keys = self.keys(&existing)?;
        if let Some(row) = first_repeat(&mut table, &existing_keys, collation) {
            bail!(
                NOT_UNIQUE,
                "on must identify one document, but the collection has {:?} twice",
                existing_keys[0].constant(row)
            );
        }
        let existing_ids = table.find(&existing_keys, collation);
        let keys = self.keys(&documents)?;
        let Interned {
            ids,
            mut first_rows,
        } = table.intern(&keys, collation);
        first_rows.sort_unstable();
        let mut order = existing_ids.clone();
        order.extend(first_rows.iter().map(|&row| ids[row as usize]));
        let mut versions = Versions {
            chunks: Vec::new(),
            places: vec![None; table.len()],
            bytes: 0,
        };
        versions.write(&existing_ids, existing);
        let incoming = Incoming {
            documents,
            keys,
            ids,
        };
        for rows in passes(&incoming.ids, table.len()) {
            let has_match =
                |&row: &u32| versions.places[incoming.ids[row as usize] as usize].is_some();
            let (matched, unmatched): (Vec<u32>, Vec<u32>) = rows.into_iter().partition(has_match);
            self.apply_unmatched(&unmatched.into(), &incoming, &mut versions)?;
            self.apply_matched(&matched.into(), &incoming, &table, &mut versions)?;
            self.context.resources.check()?;
            ensure!(
                versions.bytes <= max_bytes || incoming.ids.len() == 1,
                Code::EXCEEDED_MEMORY_LIMIT,
                "the updated documents are too large to merge together"
            );
        }
        let origins = (0..stored_count).chain(first_rows.iter().map(|row| stored_count + row));
        let kept = origins
            .zip(&order)
            .filter(|&(_, &id)| versions.places[id as usize].is_some());
        Ok(Merged {
            origins: kept.map(|(origin, _)| origin).collect(),
            documents: versions.read(&order),
        })
    }

    fn apply_unmatched(
        &self,
        rows: &Rows,
        incoming: &Incoming,
        versions: &mut Versions,
    ) -> Result<()> {
        let Some(&first) = rows.first() else {
            return Ok(());
        };
        match self.spec.when_not_matched {
            WhenNotMatched::Discard => {}
            WhenNotMatched::Fail => {
                bail!(
                    NO_MATCH,
                    "$merge found no document for {:?}",
                    incoming.keys[0].constant(first as usize)
                )
            }
            WhenNotMatched::Insert => {
                let ids: Vec<u32> = rows.pick(&incoming.ids);
                versions.write(&ids, as_stored(&incoming.documents.take(rows))?);
            }
        }
        Ok(())
    }

    fn apply_matched(
        &self,
        rows: &Rows,
        incoming: &Incoming,
        table: &KeyTable,
        versions: &mut Versions,
    ) -> Result<()> {
        let Some(&first) = rows.first() else {
            return Ok(());
        };
        match self.spec.on_match {
            OnMatch::KeepExisting => {}
            OnMatch::Fail => {
                bail!(
                    DUPLICATE_KEY,
                    "$merge found a document for {:?}",
                    incoming.keys[0].constant(first as usize)
                )
            }
            OnMatch::Replace | OnMatch::MergeFields | OnMatch::Update => {
                let ids: Vec<u32> = rows.pick(&incoming.ids);
                let updated = self.updated(&versions.read(&ids), incoming.documents.take(rows))?;
                if table.find(&self.keys(&updated)?, &self.context.collation) != ids {
                    return Err(Error::unsupported("a $merge that changes the fields of on"));
                }
                versions.write(&ids, updated);
            }
        }
        Ok(())
    }

    /// What the update's pipeline makes of the stored documents.
    fn run_update(&self, stored: &Column, incoming: Column) -> Result<Column> {
        let scope = Scope::new(&Batch::new(incoming), &self.context);
        let mut batch = Batch::new(stored.clone());
        for (variable, value) in &self.spec.variables {
            batch = batch.with_metadata(*variable, value.evaluate(&scope)?);
        }
        let output = self.update.run_on(
            Materialized::of(vec![batch]).into_stream(),
            &self.context.parameters,
        );
        let output =
            Materialized::collect(output, &self.context, "$merge", "the updated documents");
        Ok(output.into_batch()?.documents)
    }

    fn updated(&self, stored: &Column, incoming: Column) -> Result<Column> {
        let changes = match self.spec.on_match {
            OnMatch::Update => self.run_update(stored, incoming)?,
            _ => incoming,
        };
        let merges_fields = self.spec.on_match == OnMatch::MergeFields;
        let mut results = Builder::default();
        let mut arena = Arena::new();
        for row in 0..stored.len() {
            arena.reset();
            let old = stored.value(row, &arena);
            let new = changes.value(row, &arena);
            let id = kept_id(old.get("_id"), new.get("_id"), !merges_fields)?;
            let fields = new.as_object().unwrap_or_default().iter().copied();
            let others = fields.filter(|(name, _)| *name != "_id");
            results.push(if merges_fields {
                merged(old, others, &arena)
            } else {
                Value::object(&arena, [("_id", id)].into_iter().chain(others))
            });
        }
        Ok(results.finish())
    }
}

/// The `_id` after an update, which must equal the old one. A replacement may change its numeric type.
fn kept_id<'a>(old: Value<'a>, new: Value<'a>, may_convert: bool) -> Result<Value<'a>> {
    if new.is_missing() {
        return Ok(old);
    }
    let is_same =
        equal(old, new, Collation::SIMPLE) && (may_convert || old.type_of() == new.type_of());
    ensure!(
        is_same,
        ID_CHANGED,
        "$merge cannot change the _id {old} to {new}"
    );
    Ok(new)
}

/// Sets fields as an update does: the known ones in their places, and then the others in the order of their names.
fn merged<'a>(
    old: Value<'a>,
    changes: impl Iterator<Item = Field<'a>>,
    arena: &'a Arena,
) -> Value<'a> {
    let mut fields =
        ArenaVec::from_iter_in(old.as_object().unwrap_or_default().iter().copied(), arena);
    let known = fields.len();
    let mut places = HashMap::new();
    let mut indexed = 0;
    for (name, value) in changes {
        let place = if fields.len() <= MAX_SCANNED_FIELDS {
            fields.iter().position(|(other, _)| *other == name)
        } else {
            for (place, (other, _)) in fields.iter().enumerate().skip(indexed) {
                places.entry(*other).or_insert(place);
            }
            indexed = fields.len();
            places.get(name).copied()
        };
        match place {
            Some(place) => fields[place] = (name, value),
            None => fields.push((name, value)),
        }
    }
    fields[known..].sort_by_key(|(name, _)| (Path::index(name).unwrap_or(usize::MAX), *name));
    Value::Object(fields.into_bump_slice())
}

impl Merge {
    pub fn is_by_id(&self) -> bool {
        let is_id = |path: &Path| matches!(&path[..], [name] if &**name == "_id");
        self.on.iter().any(is_id)
    }
}

impl Display for Merge {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let on = Vec::from_iter(self.on.iter().map(Path::to_string));
        write!(f, "Merge {} on=[{}]", self.destination, on.join(", "))
    }
}
