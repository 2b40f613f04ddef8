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
    Arena, ArenaVec, Collation, Error, Field, Path, Result, Span, Value, Variable, bail, codes,
    ensure, equal,
};

use super::stored_form::as_stored;
use super::unique_ids::{DUPLICATE_KEY, first_repeat};
use crate::expr::{PhysicalExpr, Scope};
use crate::primitives::key_table::{Interned, KeyTable};
use crate::runtime::context::TaskContext;
use crate::runtime::materialized::{Collector, Materialized};
use crate::runtime::sink::Sink;
use crate::runtime::stream::{Stream, one_round};
use crate::runtime::subplan::Subplan;

codes! { ID_CHANGED = 66, NO_MATCH = 13113, NOT_UNIQUE = 51183, ON_IS_ARRAY = 51185 }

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

pub struct MergeSink {
    incoming: Collector,
    merger: Merger,
}

struct Merger {
    spec: Arc<Merge>,
    /// Reads the collection as it is.
    existing: Subplan,
    update: Subplan,
    context: TaskContext,
}

impl MergeSink {
    pub fn new(
        spec: &Arc<Merge>,
        existing: Subplan,
        update: Subplan,
        context: &TaskContext,
    ) -> MergeSink {
        MergeSink {
            incoming: Collector::new(context, "$merge", "its input"),
            merger: Merger {
                spec: spec.clone(),
                existing,
                update,
                context: context.clone(),
            },
        }
    }
}

impl Sink for MergeSink {
    type Local = Option<Batch>;

    const IS_ORDERED: bool = true;

    fn local_state(&self) -> Option<Batch> {
        None
    }

    fn sink(&self, local: &mut Option<Batch>, batch: Batch, _: u64) -> Result<()> {
        *local = Some(batch);
        Ok(())
    }

    fn combine(&mut self, local: Option<Batch>) -> Result<()> {
        local.map_or(Ok(()), |batch| self.incoming.push(batch))
    }

    fn finalize(self) -> Result<Stream> {
        let Merger {
            spec,
            existing,
            context,
            ..
        } = &self.merger;
        let existing = existing.run(&context.parameters);
        let existing = Materialized::collect(
            existing,
            context,
            "$merge",
            "the collection that it writes to",
        )
        .into_batch()?;
        let merged = self
            .merger
            .merge(existing.documents, self.incoming.into_batch().documents);
        Ok(one_round(context.emit_documents(
            merged.map_err(|error| error.at(spec.span))?,
        )))
    }
}

/// The documents of the collection while it changes. A new version of one is added, and the old one stays unused.
struct Versions {
    chunks: Vec<Column>,
    /// For each key, where its document is now.
    places: Vec<Option<Place>>,
}

#[derive(Clone, Copy)]
struct Place {
    chunk: u32,
    row: u32,
}

impl Versions {
    fn write(&mut self, ids: impl IntoIterator<Item = u32>, documents: Column) {
        let chunk = self.chunks.len() as u32;
        for (row, id) in (0..).zip(ids) {
            self.places[id as usize] = Some(Place { chunk, row });
        }
        self.chunks.push(documents);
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
            .map(|&chunk| &self.chunks[chunk as usize])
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

    /// The stored documents keep their order, and the new ones follow in theirs.
    fn merge(&self, existing: Column, mut documents: Column) -> Result<Column> {
        let collation = &self.context.collation;
        if self
            .spec
            .on
            .iter()
            .any(|path| matches!(&path[..], [name] if &**name == "_id"))
        {
            documents = as_stored(&documents)?;
        }
        let mut table = KeyTable::new(self.spec.on.len());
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
        };
        versions.write(existing_ids, existing);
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
        }
        Ok(versions.read(&order))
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
                versions.write(ids, as_stored(&incoming.documents.take(rows))?);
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
                versions.write(ids, updated);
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
    for (name, value) in changes {
        match fields.iter_mut().find(|(other, _)| *other == name) {
            Some((_, old_value)) => *old_value = value,
            None => fields.push((name, value)),
        }
    }
    fields[known..].sort_by_key(|(name, _)| (Path::index(name).unwrap_or(usize::MAX), *name));
    Value::Object(fields.into_bump_slice())
}

impl Display for Merge {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let on = Vec::from_iter(self.on.iter().map(Path::to_string));
        write!(f, "Merge {} on=[{}]", self.destination, on.join(", "))
    }
}
