//! `$out` and `$merge`: the documents that a collection is to hold, as a server would store them.

use std::time::{SystemTime, UNIX_EPOCH};

use aggrow_column::{Batch, Builder, Column, Kind, Objects, Rows};
use aggrow_functions::expressions;
use aggrow_plan::{Collection, Merge, Plan, Store, WhenMatched, WhenNotMatched};
use aggrow_value::{
    Arena, ArenaVec, Collation, Error, Field, Name, Result, Value, bail, codes, ensure, equal,
};

use crate::InOrder;
use crate::expr::{Guard, Scope, apply, choose};
use crate::group::KeyTable;
use crate::physical::StreamBuilder;
use crate::runtime::stream::{Collected, LazyStep, Step, Stream, TaskContext, deferred};

codes! {
    DOLLAR_IN_ID = 52, INVALID_ID = 53, ID_CHANGED = 66, DUPLICATE_KEY = 11000, NO_MATCH = 13113, NOT_UNIQUE = 51183,
    ON_IS_ARRAY = 51185,
}

pub fn store(
    input: Stream,
    stage: Store,
    context: TaskContext,
    builder: &mut StreamBuilder,
) -> Result<Stream> {
    let span = stage.span;
    let documents = match stage.merge {
        None => input,
        Some(merge) => {
            let existing = builder.plan(Plan::scan(Collection::Stored(stage.destination)), None)?;
            let stages = if let WhenMatched::Update(stages) = &merge.when_matched {
                &stages[..]
            } else {
                &[]
            };
            let step = |stage: &aggrow_plan::Stage| {
                let context = builder.operator(stage);
                builder.step(stage.clone(), &context)
            };
            let (update, context) = (
                stages.iter().map(step).collect::<Result<Vec<LazyStep>>>()?,
                context.uncounted(),
            );
            deferred(move || {
                let hold = |rows, what| Collected::new(rows, &context, "$merge", what).whole();
                let (existing, incoming) = (
                    hold(existing, "the collection that it writes to")?,
                    hold(input, "its input")?,
                );
                let update = update.into_iter().map(|step| step()).collect();
                let merger = Merger {
                    merge,
                    update,
                    context: context.clone(),
                };
                let documents = merger
                    .run(existing.documents, incoming.documents)
                    .map_err(|error| error.at(span))?;
                Ok(context.emit(documents.len(), move |rows| {
                    Batch::new(documents.slice(rows))
                }))
            })
        }
    };
    let stored = context.transform(documents, move |batch, _| {
        as_stored(&batch.documents)
            .map(Batch::new)
            .map_err(|error| error.at(span))
    });
    let (mut stored, mut ids) = (InOrder::new(stored, &context.resources), KeyTable::new(1));
    Ok(Box::new(std::iter::from_fn(move || {
        let mut unique = |batch: Result<Batch>| {
            let batch = batch?;
            let column = batch.documents.descend(&id_path());
            let Some(row) =
                first_repeat(&mut ids, std::slice::from_ref(&column), Collation::SIMPLE)
            else {
                return context
                    .resources
                    .require(ids.bytes(), "$out or $merge", "every _id")
                    .map(|()| batch);
            };
            Err(Error::new(
                DUPLICATE_KEY,
                format!("two documents have the _id {:?}", column.constant(row)),
            )
            .at(span))
        };
        let batches = stored
            .next_batches(u64::MAX)?
            .into_iter()
            .map(&mut unique)
            .collect::<Result<_>>();
        Some(batches.map(|batches| {
            Collected {
                batches,
                error: None,
            }
            .morsels()
        }))
    })))
}

fn id_path() -> [Name; 1] {
    ["_id".into()]
}

/// Adds the keys to the table, and gives the first row whose key was there already.
fn first_repeat(table: &mut KeyTable, keys: &[Column], collation: &Collation) -> Option<usize> {
    let (ids, mut firsts) = table.intern(keys, collation);
    firsts.sort_unstable();
    (0..ids.len()).find(|&row| firsts.get(row) != Some(&(row as u32)))
}

/// Each document with a valid `_id` first, and with the present time for a top-level `Timestamp(0, 0)`.
fn as_stored(documents: &Column) -> Result<Column> {
    let seconds = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .map_or(0, |elapsed| elapsed.as_secs());
    let stamped = |part: &Column| {
        let mut values = Builder::default();
        part.for_each(|value| {
            values.push(if value == Value::Timestamp(0) {
                Value::Timestamp(seconds << 32 | 1)
            } else {
                value
            })
        });
        values.finish()
    };
    let mut edit = |objects: Objects, _| {
        let ids = objects
            .get("_id")
            .cloned()
            .unwrap_or(Column::missing(objects.len));
        for kind in [Kind::Array, Kind::Object, Kind::Document, Kind::Other] {
            ids.part(kind)
                .map_or(Ok(()), |part| part.try_for_each(|id, _| check_id(id)))?;
        }
        let lacks = ids.mask_kinds(|kind| kind == Kind::Missing);
        let create = expressions::find("$createObjectId").expect("it is in the table");
        let created = apply(
            create,
            0,
            &[],
            lacks.count_set_bits(),
            Collation::SIMPLE,
            Guard::NONE,
        )?;
        let mut objects = objects.filter_map(|_, child| {
            Some(child.map_parts(|part| {
                if part.kind() == Some(Kind::Other) {
                    stamped(part)
                } else {
                    part.clone()
                }
            }))
        });
        objects.set(&id_path()[0], choose(&lacks, created, ids.filter(&!&lacks)));
        objects.put_id_first();
        Ok(objects.into())
    };
    if documents.is_empty() {
        Ok(documents.clone())
    } else {
        documents.try_map_parts(|part| part.edit_objects(&mut edit))
    }
}

fn check_id(id: Value<'_>) -> Result<()> {
    ensure!(
        !matches!(id, Value::Array(_) | Value::Regex(_) | Value::Undefined),
        INVALID_ID,
        "an _id cannot be {id}"
    );
    let is_reserved =
        |(name, _): &Field<'_>| name.starts_with('$') && !matches!(*name, "$ref" | "$id" | "$db");
    ensure!(
        !id.as_object().unwrap_or_default().iter().any(is_reserved),
        DOLLAR_IN_ID,
        "a name in an _id cannot start with $"
    );
    Ok(())
}

struct Merger {
    merge: Merge,
    update: Vec<Step>,
    context: TaskContext,
}

impl Merger {
    fn keys(&self, documents: &Column) -> Result<Vec<Column>> {
        let key = |path: &aggrow_value::Path| {
            ensure!(
                !documents.meets_array(path),
                ON_IS_ARRAY,
                "$merge cannot identify a document by an array in {path}"
            );
            Ok(documents.descend(path).missing_as_null())
        };
        self.merge.on.iter().map(key).collect()
    }

    /// Works in rounds. The first has each key's first document, the second its second, and so on, so that a round
    /// touches no stored document twice and can run on whole columns.
    fn run(&self, existing: Column, mut incoming: Column) -> Result<Column> {
        if self.merge.on.iter().any(|path| **path == id_path()) {
            incoming = as_stored(&incoming)?;
        }
        let (mut table, keys) = (KeyTable::new(self.merge.on.len()), self.keys(&existing)?);
        if let Some(row) = first_repeat(&mut table, &keys, &self.context.collation) {
            bail!(
                NOT_UNIQUE,
                "on must identify one document, but the collection has {:?} twice",
                keys[0].constant(row)
            );
        }
        // For each key, the chunk and the row that hold its document.
        let mut places: Vec<Option<(u32, u32)>> = (0..existing.len() as u32)
            .map(|row| Some((0, row)))
            .collect();
        let (mut chunks, keys) = (vec![existing], self.keys(&incoming)?);
        let (ids, firsts) = table.intern(&keys, &self.context.collation);
        let mut order: Vec<u32> = (0..places.len() as u32)
            .chain(firsts.iter().map(|&row| ids[row as usize]))
            .collect();
        order[places.len()..].sort_by_key(|&id| firsts[id as usize - places.len()]);
        places.resize(table.len(), None);
        let (mut rounds, mut seen) = (Vec::<Vec<u32>>::new(), vec![0; table.len()]);
        for (row, &id) in (0..).zip(&ids) {
            rounds.resize(rounds.len().max(seen[id as usize] + 1), Vec::new());
            rounds[seen[id as usize]].push(row);
            seen[id as usize] += 1;
        }
        for rows in rounds {
            let place = |row: u32| places[ids[row as usize] as usize];
            let (matched, new): (Vec<u32>, Vec<u32>) =
                rows.into_iter().partition(|&row| place(row).is_some());
            let key = |row: u32| keys[0].constant(row as usize);
            let (matched, new) = (Rows::from(matched), Rows::from(new));
            let mut written = Vec::new();
            match (self.merge.when_not_matched, new.first()) {
                (WhenNotMatched::Fail, Some(&row)) => {
                    bail!(NO_MATCH, "$merge found no document for {:?}", key(row))
                }
                (WhenNotMatched::Insert, Some(_)) => {
                    written.push((as_stored(&incoming.take(&new))?, new))
                }
                _ => {}
            }
            match (&self.merge.when_matched, matched.first()) {
                (WhenMatched::Fail, Some(&row)) => {
                    bail!(DUPLICATE_KEY, "$merge found a document for {:?}", key(row))
                }
                (WhenMatched::KeepExisting, _) | (_, None) => {}
                _ => {
                    let stored = gather(
                        &chunks,
                        matched.iter().filter_map(|&row| place(row)).collect(),
                    );
                    let updated = self.updated(&stored, incoming.take(&matched))?;
                    if table.find(&self.keys(&updated)?, &self.context.collation)
                        != matched.pick::<_, Vec<_>>(&ids)
                    {
                        return Err(Error::unsupported("a $merge that changes the fields of on"));
                    }
                    written.push((updated, matched));
                }
            }
            for (documents, rows) in written {
                (0..).zip(rows.iter()).for_each(|(at, &row)| {
                    places[ids[row as usize] as usize] = Some((chunks.len() as u32, at))
                });
                chunks.push(documents);
            }
        }
        Ok(gather(
            &chunks,
            order
                .into_iter()
                .filter_map(|id| places[id as usize])
                .collect(),
        ))
    }

    fn updated(&self, stored: &Column, incoming: Column) -> Result<Column> {
        let mut changes = Batch::new(incoming);
        if let WhenMatched::Update(_) = self.merge.when_matched {
            let (scope, mut batch) = (
                Scope::new(&changes, &self.context),
                Batch::new(stored.clone()),
            );
            for (variable, value) in &self.merge.variables {
                batch = batch.with_metadata(*variable, scope.evaluate(value)?);
            }
            changes = self.update.iter().try_fold(batch, |batch, step| {
                step(batch).collect::<Result<Vec<_>>>().map(Batch::concat)
            })?;
        }
        let (mut results, mut arena) = (Builder::default(), Arena::new());
        for row in 0..stored.len() {
            arena.reset();
            let (old, new) = (
                stored.value(row, &arena),
                changes.documents.value(row, &arena),
            );
            let (id, new_id) = (old.get("_id"), new.get("_id"));
            let may_convert = !matches!(self.merge.when_matched, WhenMatched::Merge);
            let is_same = equal(id, new_id, Collation::SIMPLE)
                && (may_convert || id.type_of() == new_id.type_of());
            let keeps_id = new_id.is_missing() || is_same;
            ensure!(
                keeps_id,
                ID_CHANGED,
                "$merge cannot change the _id {id} to {new_id}"
            );
            let others = new
                .as_object()
                .unwrap_or_default()
                .iter()
                .copied()
                .filter(|(name, _)| *name != "_id");
            results.push(match self.merge.when_matched {
                WhenMatched::Merge => merged(old, others, &arena),
                _ => Value::object(
                    &arena,
                    [("_id", if new_id.is_missing() { id } else { new_id })]
                        .into_iter()
                        .chain(others),
                ),
            });
        }
        Ok(results.finish())
    }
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
            Some(field) => field.1 = value,
            None => fields.push((name, value)),
        }
    }
    fields[known..]
        .sort_by_key(|(name, _)| (aggrow_value::Path::index(name).unwrap_or(usize::MAX), *name));
    Value::Object(fields.into_bump_slice())
}

/// [`Column::gather`] at a cost that does not grow with the chunks that it leaves alone.
fn gather(chunks: &[Column], places: Vec<(u32, u32)>) -> Column {
    let mut used: Vec<u32> = places.iter().map(|&(chunk, _)| chunk).collect();
    used.sort_unstable();
    used.dedup();
    let columns: Vec<&Column> = used.iter().map(|&chunk| &chunks[chunk as usize]).collect();
    Column::gather(
        &columns,
        places
            .iter()
            .map(|&(chunk, row)| (used.partition_point(|&other| other < chunk) as u32, row)),
    )
}
