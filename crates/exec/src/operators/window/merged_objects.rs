//! `$mergeObjects` over a window, whose frames only grow within a partition.

use aggrow_column::{Builder, Column, Kind};
use aggrow_functions::{Context, Function};
use aggrow_value::{Arena, Collation, Result, Value};

use super::cursor::{Follower, FrameCursor};
use super::frames::Frames;
use crate::primitives::merged_object::MergedObject;

struct RunningObject {
    values: Column,
    object: MergedObject,
    is_changed: bool,
    results: Builder,
    arena: Arena,
}

/// The definition words the error for a value that is no object.
pub fn merged(definition: &Function, values: &Column, frames: Frames) -> Result<FrameCursor> {
    let arena = Arena::new();
    let is_valid = &values.mask_kinds(Kind::is_object) | &values.nullish();
    if let Some(row) = frames.covered().find(|&row| !is_valid.value(row)) {
        let objects = Value::array(&arena, [values.value(row, &arena)]);
        (definition.evaluate)(
            &Context::new(definition, &arena, Collation::SIMPLE),
            &[objects],
        )?;
    }
    let running = RunningObject {
        values: values.clone(),
        object: MergedObject::default(),
        is_changed: false,
        results: Builder::default(),
        arena,
    };
    Ok(FrameCursor::new(frames, running))
}

impl Follower for RunningObject {
    fn enter(&mut self, row: usize) {
        self.arena.reset();
        if let Some(fields) = self.values.value(row, &self.arena).as_object() {
            self.object.add(fields, row as i64);
            self.is_changed = true;
        }
    }

    /// All rows leave together, at the end of their partition.
    fn leave(&mut self, _: usize) {
        self.object = MergedObject::default();
        self.is_changed = true;
    }

    fn is_changed(&self) -> bool {
        self.is_changed
    }

    fn write(&mut self) -> usize {
        self.is_changed = false;
        self.arena.reset();
        self.results.push(self.object.value(&self.arena));
        self.object.bytes()
    }

    fn take(&mut self) -> Column {
        std::mem::take(&mut self.results).finish()
    }
}
