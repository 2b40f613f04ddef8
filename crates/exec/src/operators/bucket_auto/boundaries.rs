//! Divides sorted keys into buckets of about equal size. Equal keys stay together.

use aggrow_column::Column;
use aggrow_functions::buckets::Granularity;
use aggrow_value::{Arena, Result, Value, Variable, compare, compare_numbers};

use crate::runtime::context::TaskContext;
use crate::spill::SpillableBuffer;

/// The boundaries are copied into columns, so they are in memory this many times.
const COPIES: usize = 2;

pub struct Boundaries<'a> {
    /// The last key of each bucket.
    pub last_keys: Vec<Value<'a>>,
    /// The `min` of each bucket, and the `max` of the last.
    pub bounds: Vec<Value<'a>>,
}

/// The keys by their places in the order. They may be on disk, so only reading near the last place read is cheap.
pub struct SortedKeys {
    buffer: SpillableBuffer,
    /// Where each batch ends.
    ends: Vec<usize>,
    loaded_batch: Option<usize>,
    loaded_keys: Column,
}

impl SortedKeys {
    /// The buffer has rows, whose keys are their [`Variable::KEY`].
    pub fn new(buffer: SpillableBuffer) -> Result<SortedKeys> {
        if let Some(error) = buffer.error {
            return Err(error);
        }
        let mut ends = Vec::new();
        let mut end = 0;
        for batch in &buffer.batches {
            end += batch.len();
            ends.push(end);
        }
        Ok(SortedKeys {
            buffer,
            ends,
            loaded_batch: None,
            loaded_keys: Column::missing(0),
        })
    }

    fn len(&self) -> usize {
        self.ends[self.ends.len() - 1]
    }

    fn get<'a>(&mut self, place: usize, arena: &'a Arena) -> Result<Value<'a>> {
        let number = self.ends.partition_point(|&end| end <= place);
        if self.loaded_batch != Some(number) {
            self.loaded_keys = self.buffer.batches[number].load()?.metadata(Variable::KEY);
            self.loaded_batch = Some(number);
        }
        let row = place + self.loaded_keys.len() - self.ends[number];
        Ok(self.loaded_keys.value(row, &Arena::new()).copy_to(arena))
    }

    /// The first place from `start` on whose key fails a test. It gallops: its steps grow, and then shrink.
    fn skip_while(
        &mut self,
        mut start: usize,
        passes: impl Fn(Value<'_>) -> bool,
    ) -> Result<usize> {
        let mut step = 1;
        let mut is_growing = true;
        while step > 0 {
            if start + step <= self.len() && passes(self.get(start + step - 1, &Arena::new())?) {
                start += step;
            } else {
                is_growing = false;
            }
            step = if is_growing { step * 2 } else { step / 2 };
        }
        Ok(start)
    }

    /// At most `count` buckets.
    pub fn divide<'a>(
        mut self,
        count: usize,
        granularity: Option<&Granularity>,
        context: &TaskContext,
        arena: &'a Arena,
    ) -> Result<Boundaries<'a>> {
        let collation = &context.collation;
        let len = self.len();
        let size = ((len as f64 / count as f64).round() as usize).max(1);
        let mut first = self.get(0, arena)?;
        if let Some(granularity) = granularity {
            Granularity::check(first)?;
            Granularity::check(self.get(len - 1, arena)?)?;
            first = granularity.round(first, false)?;
        }
        let mut bounds = vec![first];
        let mut last_keys = Vec::new();
        let mut end = 0;
        while end < len {
            let least_end = if last_keys.len() + 1 == count {
                len
            } else {
                len.min(end + size)
            };
            let scratch = Arena::new();
            let last = self.get(least_end - 1, &scratch)?;
            end = self.skip_while(least_end, |key| compare(key, last, collation).is_eq())?;
            if let Some(granularity) = granularity {
                let mut bound = granularity.round(last, true)?.copy_to(arena);
                end = self.skip_while(end, |key| compare_numbers(key, bound).is_lt())?;
                // Zero rounds up to zero, so a bucket of zeros ends where the next one starts.
                if end < len && !bound.is_truthy() {
                    bound = granularity.round(self.get(end, arena)?, false)?;
                }
                bounds.push(bound);
            } else {
                bounds.push(self.get(end.min(len - 1), arena)?);
            }
            last_keys.push(self.get(end - 1, arena)?);
            let bytes = arena.allocated_bytes() + 2 * size_of_val(&bounds[..]);
            context
                .memory()
                .require(COPIES * bytes, "$bucketAuto", "the bounds of its buckets")?;
        }
        Ok(Boundaries { last_keys, bounds })
    }
}
