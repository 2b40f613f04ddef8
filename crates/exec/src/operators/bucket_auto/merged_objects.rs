//! `$mergeObjects` in `$bucketAuto`. MongoDB merges a bucket's objects in the order of their keys, and which value wins
//! depends on their order in the input too. Such states do not merge, so one thread follows the sorted rows.

use aggrow_column::{Batch, Builder, Column, Reservation};
use aggrow_value::{Arena, Result, Variable, bail, codes};

use crate::expr::{PhysicalExpr, Scope};
use crate::primitives::merged_object::MergedObject;
use crate::runtime::context::TaskContext;
use crate::runtime::row_errors::first_error;

codes! { BUCKET_NEEDS_OBJECTS = 8745900 }

pub struct BucketObjects<'a> {
    input: &'a PhysicalExpr,
    /// The objects of the buckets that are complete, and that of the next.
    complete: Builder,
    complete_bytes: usize,
    current: MergedObject,
    context: &'a TaskContext,
}

impl<'a> BucketObjects<'a> {
    pub fn new(input: &'a PhysicalExpr, context: &'a TaskContext) -> BucketObjects<'a> {
        BucketObjects {
            input,
            complete: Builder::default(),
            complete_bytes: 0,
            current: MergedObject::default(),
            context,
        }
    }

    /// Adds the next rows in the order of the keys. Each has the number of its bucket as its [`Variable::KEY`], and its
    /// place in the input as its [`Variable::ROW_ID`].
    pub fn add(&mut self, batch: &Batch, reservation: &mut Reservation) -> Result<()> {
        let evaluate = |rows: &Batch| self.input.evaluate(&Scope::new(rows, self.context));
        let values = evaluate(batch).map_err(|error| first_error(batch, error, evaluate).error)?;
        let (Column::Int(buckets), Column::Long(positions)) = (
            batch.metadata(Variable::KEY),
            batch.metadata(Variable::ROW_ID),
        ) else {
            unreachable!("the rows are numbered")
        };
        let other_bytes = reservation.bytes() - self.bytes();
        let mut arena = Arena::new();
        for row in 0..batch.len() {
            if buckets.value(row) as usize > self.complete.len() {
                self.end_bucket();
            }
            arena.reset();
            match values.value(row, &arena) {
                value if value.is_nullish() => {}
                value if let Some(fields) = value.as_object() => {
                    self.current.add(fields, positions.value(row))
                }
                value => bail!(
                    BUCKET_NEEDS_OBJECTS,
                    "$mergeObjects needs an object, not {}",
                    value.type_name()
                ),
            }
        }
        reservation.set(other_bytes + self.bytes());
        self.context
            .memory()
            .require(reservation.bytes(), "$bucketAuto", "its merged objects")
    }

    /// What it holds, and will need to finish.
    fn bytes(&self) -> usize {
        2 * (self.complete_bytes + self.current.bytes())
    }

    fn end_bucket(&mut self) {
        let object = std::mem::take(&mut self.current);
        self.complete_bytes += object.bytes();
        self.complete.push(object.value(&Arena::new()));
    }

    /// An object for each bucket.
    pub fn finish(mut self) -> Column {
        self.end_bucket();
        self.complete.finish()
    }
}
