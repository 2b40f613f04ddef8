//! Finds the gaps between the rows of `$densify`, and makes the documents that fill them.

use aggrow_column::{Batch, Builder, Column, Objects, Reservation, Rows};
use aggrow_functions::dates;
use aggrow_plan::{Densify, DensifyBounds};
use aggrow_value::{
    Arena, Collation, Error, Result, Value, arithmetic, bail, codes, compare, ensure,
};

use crate::primitives::key_table::{Interned, KeyTable};
use crate::primitives::paths::put;
use crate::runtime::context::TaskContext;

codes! { WRONG_TYPE = 5733201, TOO_MANY = 5897900, UNIT_MISMATCH = 6053600 }

/// What a partition takes apart from its key.
const PARTITION_BYTES: usize = 2 * size_of::<Point>();

/// An added row is missing in each column of the given rows, which costs one part in this many of their fixed bytes.
const MISSING_FRACTION: usize = 32;

type Point = Value<'static>;

/// The rows that are being filled in between; at the end, one for each partition.
pub struct Cursor {
    /// `None` at the end.
    given: Option<GivenRows>,
    /// The partition of each row that has a value, and the parts of its key.
    ids: Vec<u32>,
    keys: Vec<Column>,
    row: usize,
    /// How many rows with a value have been passed.
    keyed: usize,
    /// The most rows that one batch of the output adds.
    max_added: usize,
}

struct GivenRows {
    batch: Batch,
    /// For each row, the value that ends the gap before it.
    values: Column,
}

impl Cursor {
    pub fn is_at_end(&self) -> bool {
        self.row
            == self
                .given
                .as_ref()
                .map_or(self.ids.len(), |given| given.batch.len())
    }
}

/// A batch of the output, and the error of the row that would have come next.
pub struct Filled {
    pub batch: Batch,
    pub failure: Option<Error>,
}

/// From a least value to a greatest.
#[derive(Clone, Copy)]
struct Interval {
    lower: Point,
    upper: Point,
}

/// The rows of a batch in the making.
#[derive(Default)]
struct Draft {
    /// For each row, 1 if it is added and 0 if it is given.
    is_added: Vec<usize>,
    /// The value of each added row, and which of the cursor's keys it has.
    added: Builder,
    sources: Vec<u32>,
}

pub struct Gaps {
    stage: Densify,
    context: TaskContext,
    table: KeyTable,
    key_bytes: usize,
    reservation: Reservation,
    /// For each part of the key, its value in each partition, in chunks.
    keys: Vec<Vec<Column>>,
    /// For each partition that has been met, the next value that it needs; and those partitions, in that order.
    next: Vec<Point>,
    met: Vec<u32>,
    /// The least and the greatest value so far.
    extent: Option<Interval>,
    added: u64,
}

fn is_below(left: Value<'_>, right: Value<'_>) -> bool {
    compare(left, right, Collation::SIMPLE).is_lt()
}

/// A number or a date, which borrows nothing.
fn point(value: Value<'_>) -> Option<Point> {
    Some(match value {
        Value::Int(number) => Value::Int(number),
        Value::Long(number) => Value::Long(number),
        Value::Double(number) => Value::Double(number),
        Value::Decimal(number) => Value::Decimal(number),
        Value::Date(millis) => Value::Date(millis),
        _ => return None,
    })
}

impl Gaps {
    pub fn new(stage: Densify, context: &TaskContext) -> Gaps {
        let parts = stage.partition.len();
        let mut gaps = Gaps {
            stage,
            context: context.clone(),
            table: KeyTable::with_sparse_bytes(parts.max(1), context.memory().batch_bytes()),
            key_bytes: 0,
            reservation: context.reserve(),
            keys: vec![Vec::new(); parts],
            next: Vec::new(),
            met: Vec::new(),
            extent: None,
            added: 0,
        };
        // An explicit range with no partitions is filled even if there is no input.
        if let Some(range) = gaps.explicit_range()
            && parts == 0
        {
            gaps.next = vec![range.lower];
            gaps.met = vec![0];
        }
        gaps
    }

    fn explicit_range(&self) -> Option<Interval> {
        let DensifyBounds::Between(lower, upper) = &self.stage.bounds else {
            return None;
        };
        Some(Interval {
            lower: point(lower.get())?,
            upper: point(upper.get())?,
        })
    }

    /// A cursor at the start of the next batch of the input.
    pub fn enter(&mut self, batch: Batch) -> Result<Cursor> {
        let values = batch.documents.descend(&self.stage.field);
        let present = !&values.nullish();
        let keys: Vec<Column> = self
            .stage
            .partition
            .iter()
            .map(|path| batch.documents.path(path).filter(&present))
            .collect();
        let mut ids = vec![0; present.count_set_bits()];
        if !keys.is_empty() {
            let Interned {
                ids: interned,
                first_rows,
            } = self.table.intern(&keys, &self.context.collation);
            ids = interned;
            self.add_partitions(&keys, &first_rows.into())?;
        }
        let missing_bytes = batch.documents.fixed_bytes() / MISSING_FRACTION;
        Ok(Cursor {
            given: Some(GivenRows { batch, values }),
            ids,
            keys,
            row: 0,
            keyed: 0,
            max_added: self.context.rows_per_batch(1, missing_bytes),
        })
    }

    /// Keeps the keys of those rows, which start new partitions.
    fn add_partitions(&mut self, keys: &[Column], first_rows: &Rows) -> Result<()> {
        if first_rows.is_empty() {
            return Ok(());
        }
        for (chunks, part) in self.keys.iter_mut().zip(keys) {
            let chunk = part.take(first_rows).compacted();
            self.key_bytes += chunk.bytes();
            chunks.push(chunk);
        }
        let bytes = self.table.bytes() + self.key_bytes + PARTITION_BYTES * self.table.len();
        self.reservation.set(bytes);
        self.context
            .memory()
            .require(bytes, "$densify", "the keys of its partitions")
    }

    /// A cursor for the gaps after the last row.
    pub fn end(&self) -> Cursor {
        let ids = if let DensifyBounds::Partition = self.stage.bounds {
            Vec::new()
        } else {
            self.met.clone()
        };
        let keys = self
            .keys
            .iter()
            .map(|chunks| Column::concat(chunks).take(&ids.clone().into()))
            .collect();
        Cursor {
            given: None,
            ids,
            keys,
            row: 0,
            keyed: 0,
            max_added: self.context.batch_size,
        }
    }

    fn after(&self, value: Point) -> Result<Point> {
        let step = self.stage.step.get();
        match (value, self.stage.unit) {
            (Value::Date(date), Some(unit)) => {
                dates::add(date, unit, step.as_exact_i64().unwrap_or_default()).map(Value::Date)
            }
            _ => Ok(arithmetic::add(value, step).expect("both are numbers")),
        }
    }

    fn checked(&self, value: Value<'_>) -> Result<Point> {
        let field = &self.stage.field;
        let Some(value) = point(value) else {
            bail!(
                WRONG_TYPE,
                "$densify needs a number or a date in {field}, not {value}"
            )
        };
        let fits = value.is_number() == self.stage.unit.is_none();
        ensure!(
            fits,
            UNIT_MISMATCH,
            "{field} is {value}, and $densify takes a unit for dates, but none for numbers"
        );
        Ok(value)
    }

    /// Notes a partition's value. Gives whether the gap before it is filled now.
    fn meet(&mut self, id: usize, value: Point) -> Result<bool> {
        let least = self.extent.map_or(value, |extent| extent.lower);
        self.extent = Some(Interval {
            lower: least,
            upper: value,
        });
        self.next
            .resize(self.next.len().max(id + 1), Value::Missing);
        if !self.next[id].is_missing() {
            return Ok(true);
        }
        self.met.push(id as u32);
        let is_full = matches!(self.stage.bounds, DensifyBounds::Full);
        self.next[id] = self
            .explicit_range()
            .map_or(if is_full { least } else { value }, |range| range.lower);
        // MongoDB passes a partition's first value unseen if that is at most one step from the start.
        Ok(!is_full || !is_below(least, value) || is_below(self.after(least)?, value))
    }

    /// The value as it is added ahead of a document. There MongoDB computes the start of a range of numbers from the
    /// step, so that the int 0 with the step 1.5 is the double 0.
    fn ahead_of_document(&self, value: Point) -> Point {
        use arithmetic::{add, subtract};
        let step = self.stage.step.get();
        let is_start = |start: Point| start.is_number() && !is_below(start, value);
        let computed = match (&self.stage.bounds, self.extent) {
            (DensifyBounds::Full, Some(extent)) if is_start(extent.lower) => {
                subtract(value, step).and_then(|before| add(before, step))
            }
            (DensifyBounds::Between(lower, _), _) if point(lower.get()).is_some_and(is_start) => {
                subtract(step, step).and_then(|zero| add(value, zero))
            }
            _ => None,
        };
        computed.filter(|start| start.is_finite()).unwrap_or(value)
    }

    /// Moves the cursor on until the draft is full, or a row fails.
    fn advance(&mut self, cursor: &mut Cursor, draft: &mut Draft) -> Result<()> {
        let arena = Arena::new();
        while !cursor.is_at_end() {
            let value = cursor
                .given
                .as_ref()
                .map(|given| given.values.value(cursor.row, &arena));
            if value.is_none_or(|value| !value.is_nullish()) {
                let value = value.map(|value| self.checked(value)).transpose()?;
                let is_filled = self.fill_gap(cursor, value, draft)?;
                if !is_filled {
                    return Ok(());
                }
                cursor.keyed += 1;
            }
            if cursor.given.is_some() {
                draft.is_added.push(0);
            }
            cursor.row += 1;
        }
        Ok(())
    }

    /// Adds what the cursor's partition lacks before a value, or else before the end of its range. Gives `false` if the
    /// draft was full first.
    fn fill_gap(
        &mut self,
        cursor: &Cursor,
        value: Option<Point>,
        draft: &mut Draft,
    ) -> Result<bool> {
        let id = cursor.ids[cursor.keyed] as usize;
        if let Some(value) = value
            && !self.meet(id, value)?
        {
            return Ok(true);
        }
        // An explicit range leaves out its end, and any other includes the greatest value.
        let upper = self.explicit_range().map(|range| range.upper);
        let greatest = self
            .extent
            .map(|extent| extent.upper)
            .filter(|_| upper.is_none());
        let is_in_gap = |next| {
            [value, upper]
                .into_iter()
                .flatten()
                .all(|end| is_below(next, end))
                && greatest.is_none_or(|greatest| !is_below(greatest, next))
        };
        if value.is_some() && is_in_gap(self.next[id]) {
            self.next[id] = self.ahead_of_document(self.next[id]);
        }
        while is_in_gap(self.next[id]) {
            if draft.added.len() == cursor.max_added {
                return Ok(false);
            }
            draft.added.push(self.take_next(id, upper.or(greatest))?);
            draft.sources.push(cursor.keyed as u32);
            draft.is_added.push(1);
        }
        if let Some(value) = value
            && compare(value, self.next[id], Collation::SIMPLE).is_eq()
        {
            self.next[id] = self.after(value)?;
        }
        Ok(true)
    }

    /// The next batch: rows from the cursor on, with the added ones between them.
    pub fn fill(&mut self, cursor: &mut Cursor) -> Result<Filled> {
        let first = cursor.row;
        let mut draft = Draft::default();
        let failure = self.advance(cursor, &mut draft).err();
        let Draft {
            is_added,
            added,
            sources,
        } = draft;
        let sources = Rows::from(sources);
        let parts = cursor
            .keys
            .iter()
            .map(|part| part.take(&sources))
            .chain([added.finish()]);
        let mut documents: Column = Objects::uniform(sources.len(), Vec::new()).into();
        for (path, values) in self
            .stage
            .paths()
            .zip(parts)
            .filter(|_| !sources.is_empty())
        {
            documents = put(&documents, path, &values)?;
        }
        let given = cursor.given.as_ref().map_or(Column::missing(0), |given| {
            given.batch.slice(first..cursor.row).pack()
        });
        let parts = vec![given, Batch::new(documents).pack()];
        let batch = Batch::unpack(&Column::merge(is_added.into_iter(), parts));
        Ok(Filled { batch, failure })
    }

    fn take_next(&mut self, id: usize, end: Option<Point>) -> Result<Point> {
        let value = self.next[id];
        self.next[id] = self.after(value)?;
        self.added += 1;
        let limit = self.stage.limit;
        ensure!(
            self.added <= limit,
            TOO_MANY,
            "$densify would add over {limit} documents"
        );
        let is_endless = !is_below(value, self.next[id])
            || end.and_then(|end| end.as_f64()) == Some(f64::INFINITY);
        ensure!(
            !is_endless,
            TOO_MANY,
            "from {value} on, $densify would add documents without end"
        );
        Ok(value)
    }
}
