//! `{$mergeObjects: "$settings"}`: for each group and name, where the name first came and the last value that it had.
//!
//! ```text
//! rows     0: {a: 1, b: 2}   1: {b: 3}   2: {c: 4, a: 5}
//! fields   a: first (0, 0), last (2, 1), 5     b: first (0, 1), last (1, 0), 3     c: first (2, 0), last (2, 0), 4
//! ```
//!
//! So the state is as large as the result, and two states merge in any order. A batch is read from its last row to its
//! first, so that only the values that win in it are copied.

use aggrow_column::{Builder, Column, Kind, Objects, Rows};
use aggrow_functions::Function;
use aggrow_value::{Arena, ArenaVec, Collation, Name, Result, Type, Value, bson};
use hashbrown::HashMap;
use rayon::prelude::*;

use super::accumulator::{Accumulator, AccumulatorInput, downcast_all};
use super::merge::{Block, GroupMerge};
use super::state_rows::{
    StateRows, numbers_column, numbers_of, pack_columns, positions_column, positions_of,
    unpack_columns,
};
use crate::primitives::buckets::Buckets;

/// What a field takes in the table and while it is merged, apart from its value; and the same for a name.
const FIELD_BYTES: usize = 192;
const NAME_BYTES: usize = 96;

const CHECKED: &str = "the values were written from columns";

pub struct MergedObjects {
    /// The function of a group's values, which words the error for one that is no object.
    definition: &'static Function,
    names: Vec<Name>,
    name_numbers: HashMap<Name, u32>,
    name_bytes: usize,
    fields: Vec<GroupField>,
    field_numbers: HashMap<FieldKey, u32>,
    /// The BSON payloads of the values, and how many of these bytes belong to values that were replaced.
    payloads: Vec<u8>,
    replaced_bytes: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct FieldKey {
    group: u32,
    name: u32,
}

/// Where a field is in the input: the position of its row, and its index in that row's object.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    position: u64,
    index: u32,
}

struct GroupField {
    key: FieldKey,
    first: Place,
    /// Where its value comes from.
    last: Place,
    kind: Type,
    start: usize,
    len: usize,
}

impl MergedObjects {
    pub fn new(definition: &'static Function) -> MergedObjects {
        MergedObjects {
            definition,
            names: Vec::new(),
            name_numbers: HashMap::new(),
            name_bytes: 0,
            fields: Vec::new(),
            field_numbers: HashMap::new(),
            payloads: Vec::new(),
            replaced_bytes: 0,
        }
    }

    fn name_number(&mut self, name: &str) -> u32 {
        if let Some(&number) = self.name_numbers.get(name) {
            return number;
        }
        let number = self.names.len() as u32;
        let name = Name::from(name);
        self.name_bytes += NAME_BYTES + name.len();
        self.name_numbers.insert(name.clone(), number);
        self.names.push(name);
        number
    }

    /// Notes that a group had a field from one place to another. `write` appends its last value, if that wins.
    #[inline]
    fn set(
        &mut self,
        key: FieldKey,
        first: Place,
        last: Place,
        write: impl FnOnce(&mut Vec<u8>) -> Type,
    ) {
        let next = self.fields.len() as u32;
        let number = *self.field_numbers.entry(key).or_insert(next) as usize;
        let mut first = first;
        if let Some(known) = self.fields.get_mut(number) {
            first = first.min(known.first);
            known.first = first;
            if last < known.last {
                return;
            }
            self.replaced_bytes += known.len;
        }
        let start = self.payloads.len();
        let kind = write(&mut self.payloads);
        let len = self.payloads.len() - start;
        let field = GroupField {
            key,
            first,
            last,
            kind,
            start,
            len,
        };
        match self.fields.get_mut(number) {
            Some(known) => *known = field,
            None => self.fields.push(field),
        }
    }

    /// Adds objects that are columns. `rows` has the row of each in the batch.
    fn add_objects(&mut self, objects: &Objects, rows: &Rows, input: &AccumulatorInput<'_>) {
        let names = Vec::from_iter(
            objects
                .fields
                .iter()
                .map(|(name, _)| self.name_number(name)),
        );
        let is_present =
            |(_, child): &(Name, Column)| child.mask_kinds(|kind| kind != Kind::Missing);
        let present = Vec::from_iter(objects.fields.iter().map(is_present));
        let all = Vec::from_iter(0..names.len() as u32);
        for (own, &row) in rows.iter().enumerate().rev() {
            let order = match &objects.shapes {
                Some(shapes) => &shapes.orders[shapes.ids[own] as usize],
                None => &all,
            };
            let group = input.groups[row as usize];
            let position = input.position + u64::from(row);
            for (index, &field) in (0..).zip(order) {
                let field = field as usize;
                if present[field].value(own) {
                    let (_, child) = &objects.fields[field];
                    let key = FieldKey {
                        group,
                        name: names[field],
                    };
                    let place = Place { position, index };
                    self.set(key, place, place, |out| child.write_bson(own, out));
                }
            }
        }
    }

    /// The same for objects in any other layout.
    fn add_documents(&mut self, documents: &Column, rows: &Rows, input: &AccumulatorInput<'_>) {
        let mut arena = Arena::new();
        for (own, &row) in rows.iter().enumerate().rev() {
            arena.reset();
            let group = input.groups[row as usize];
            let position = input.position + u64::from(row);
            let fields = documents.value(own, &arena).as_object().unwrap_or_default();
            for (index, &(name, value)) in (0..).zip(fields) {
                let key = FieldKey {
                    group,
                    name: self.name_number(name),
                };
                let place = Place { position, index };
                self.set(key, place, place, |out| {
                    bson::write_value(out, value);
                    value.type_of()
                });
            }
        }
    }

    fn payload(&self, field: &GroupField) -> &[u8] {
        &self.payloads[field.start..][..field.len]
    }

    fn value<'a>(&'a self, field: &GroupField, arena: &'a Arena) -> Value<'a> {
        bson::decode(field.kind, self.payload(field), arena).expect(CHECKED)
    }

    /// Frees the values that were replaced, once they outweigh the others.
    fn drop_replaced(&mut self) {
        let kept_bytes = self.payloads.len() - self.replaced_bytes;
        if self.replaced_bytes <= kept_bytes + self.fields.len() {
            return;
        }
        let mut kept = Vec::with_capacity(kept_bytes);
        for field in &mut self.fields {
            let payload = &self.payloads[field.start..][..field.len];
            field.start = kept.len();
            kept.extend_from_slice(payload);
        }
        self.payloads = kept;
        self.replaced_bytes = 0;
    }
}

/// A field of one thread, with its merged group.
#[derive(Clone, Copy, Default)]
struct ThreadField {
    group: u32,
    thread: u32,
    number: u32,
}

/// Merges the fields that the threads have for one group.
fn merged_object<'a>(
    threads: &'a [MergedObjects],
    own: &mut [ThreadField],
    arena: &'a Arena,
) -> Value<'a> {
    let state = |field: &ThreadField| &threads[field.thread as usize];
    let entry = |field: &ThreadField| &state(field).fields[field.number as usize];
    let name = |field: &ThreadField| &*state(field).names[entry(field).key.name as usize];
    own.sort_unstable_by_key(|field| (name(field), entry(field).last));
    let winner = |same: &[ThreadField]| {
        let first = same.iter().map(|field| entry(field).first).min();
        (first, same[same.len() - 1])
    };
    let mut winners =
        ArenaVec::from_iter_in(own.chunk_by(|a, b| name(a) == name(b)).map(winner), arena);
    winners.sort_unstable_by_key(|&(first, _)| first);
    let fields = winners
        .iter()
        .map(|(_, field)| (name(field), state(field).value(entry(field), arena)));
    Value::object(arena, fields)
}

impl Accumulator for MergedObjects {
    fn update(&mut self, input: &AccumulatorInput<'_>) -> Result<()> {
        let values = input.values()?;
        let is_valid = &values.mask_kinds(Kind::is_object) | &values.nullish();
        input.check_values(&values, &is_valid, self.definition)?;
        for kind in [Kind::Object, Kind::Document] {
            let Some(part) = values.part(kind) else {
                continue;
            };
            let rows = Rows::of(&values.mask_kinds(|own| own == kind));
            match part.expanded() {
                Column::Object(objects) => self.add_objects(&objects, &rows, input),
                documents => self.add_documents(&documents, &rows, input),
            }
        }
        self.drop_replaced();
        Ok(())
    }

    fn bytes(&self) -> usize {
        let kept_bytes = self.payloads.len() - self.replaced_bytes;
        self.payloads.capacity() + kept_bytes + FIELD_BYTES * self.fields.len() + self.name_bytes
    }

    fn export(self: Box<Self>) -> StateRows {
        let fields = || self.fields.iter();
        let names = Column::from_iter(self.names.iter().map(|name| Value::String(name)));
        let mut values = Builder::default();
        for field in fields() {
            values
                .push_bson(field.kind, self.payload(field), None)
                .expect(CHECKED);
        }
        StateRows {
            groups: fields().map(|field| field.key.group).collect(),
            values: pack_columns([
                names.take(&fields().map(|field| field.key.name).collect()),
                positions_column(fields().map(|field| field.first.position).collect()),
                numbers_column(fields().map(|field| field.first.index).collect()),
                positions_column(fields().map(|field| field.last.position).collect()),
                numbers_column(fields().map(|field| field.last.index).collect()),
                values.finish(),
            ]),
        }
    }

    fn import(&mut self, state: StateRows, _: usize, _: &Collation) {
        let Some(
            [
                names,
                first_positions,
                first_indexes,
                last_positions,
                last_indexes,
                values,
            ],
        ) = unpack_columns(state.values)
        else {
            return;
        };
        let places = |positions, indexes| {
            let pairs = positions_of(positions).into_iter().zip(numbers_of(indexes));
            pairs.map(|(position, index)| Place { position, index })
        };
        let firsts = places(first_positions, first_indexes);
        let lasts = places(last_positions, last_indexes);
        let arena = Arena::new();
        for (row, (first, last)) in firsts.zip(lasts).enumerate() {
            let name = names.value(row, &arena).as_str().unwrap_or_default();
            let key = FieldKey {
                group: state.groups[row],
                name: self.name_number(name),
            };
            self.set(key, first, last, |out| values.write_bson(row, out));
        }
        self.drop_replaced();
    }

    fn merge(
        self: Box<Self>,
        others: Vec<Box<dyn Accumulator>>,
        merge: &GroupMerge<'_>,
    ) -> Result<Vec<Column>> {
        let threads = downcast_all(*self, others);
        let mut all = Vec::new();
        for ((thread, state), targets) in (0..).zip(&threads).zip(&merge.targets) {
            all.extend((0..).zip(&state.fields).map(|(number, field)| ThreadField {
                group: targets[field.key.group as usize],
                thread,
                number,
            }));
        }
        let by_block = merge.scatter_to_blocks(all.len(), |range| {
            all[range].iter().map(|&field| (field.group, field))
        });
        let results = |Block { number, groups }| {
            let fields = || {
                let own = by_block.get(number).iter();
                own.map(|&field| (field.group as usize - groups.start, field))
            };
            let mut by_group = Buckets::scatter(groups.len(), fields);
            let mut objects = Builder::default();
            let mut arena = Arena::new();
            for group in 0..groups.len() {
                arena.reset();
                objects.push(merged_object(&threads, by_group.get_mut(group), &arena));
            }
            objects.finish()
        };
        Ok(merge.blocks().map(results).collect())
    }
}
