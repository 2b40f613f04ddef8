//! `$densify`: one pass over sorted rows, which keeps the next value that each partition needs.

use aggrow_column::{Batch, Builder, Column, Objects, Rows};
use aggrow_functions::dates;
use aggrow_plan::{Densify, DensifyBounds};
use aggrow_value::{
    Arena, Collation, Error, Result, Value, arithmetic, bail, codes, compare, ensure,
};

use crate::InOrder;
use crate::group::KeyTable;
use crate::reshape::put;
use crate::runtime::stream::{Collected, Stream, TaskContext};

codes! { WRONG_TYPE = 5733201, TOO_MANY = 5897900, UNIT_MISMATCH = 6053600 }

type Point = Value<'static>;

pub fn densify(input: Stream, stage: Densify, context: TaskContext) -> Stream {
    let (mut input, mut arrived) = (
        InOrder::new(input, &context.resources),
        Vec::new().into_iter(),
    );
    let (mut gaps, mut cursor, mut has_ended) = (Gaps::new(stage, &context), None::<Cursor>, false);
    Box::new(std::iter::from_fn(move || {
        let (mut output, mut rows) = (Collected::default(), 0);
        while output.error.is_none() && rows < context.batch_size * rayon::current_num_threads() {
            let outcome = match &mut cursor {
                Some(current) if current.row < current.len() => {
                    let filled = context.metrics.timed(|| gaps.fill(current));
                    filled.and_then(|Filled { batch, failure }| {
                        rows += batch.len();
                        output.batches.push(batch);
                        failure.map_or(Ok(()), Err)
                    })
                }
                _ if let Some(batch) = arrived.next() => {
                    Result::map(batch, |batch| cursor = Some(gaps.enter(batch)))
                }
                _ if has_ended => break,
                _ => {
                    match input.next_batches(u64::MAX) {
                        Some(wave) => arrived = wave.into_iter(),
                        None => (cursor, has_ended) = (Some(gaps.end()), true),
                    }
                    Ok(())
                }
            };
            output.error = outcome.err().map(|error| error.at(gaps.stage.span));
        }
        (rows > 0 || output.error.is_some()).then(|| Ok(context.measured(output.morsels())))
    }))
}

/// The rows that are being filled in between; at the end, one for each partition.
struct Cursor {
    /// Each row, and the value that ends the gap before it.
    given: Option<(Batch, Column)>,
    /// The partition of each row that has a value, and the parts of its key.
    ids: Vec<u32>,
    keys: Vec<Column>,
    row: usize,
    /// How many rows with a value have been passed.
    keyed: usize,
}

impl Cursor {
    fn len(&self) -> usize {
        self.given
            .as_ref()
            .map_or(self.ids.len(), |(batch, _)| batch.len())
    }
}

/// A batch of the output, and the error of the row that would have come next.
struct Filled {
    batch: Batch,
    failure: Option<Error>,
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

struct Gaps {
    stage: Densify,
    collation: Collation,
    batch_size: usize,
    table: KeyTable,
    /// For each part of the key, its value in each partition, in chunks.
    keys: Vec<Vec<Column>>,
    /// For each partition that has been met, the next value that it needs; and those partitions, in that order.
    next: Vec<Point>,
    met: Vec<u32>,
    /// The least and the greatest value so far.
    extent: Option<(Point, Point)>,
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
    fn new(stage: Densify, context: &TaskContext) -> Gaps {
        let parts = stage.partition.len();
        let (table, keys) = (KeyTable::new(parts.max(1)), vec![Vec::new(); parts]);
        let (collation, batch_size) = (context.collation.clone(), context.batch_size);
        let mut gaps = Gaps {
            stage,
            collation,
            batch_size,
            table,
            keys,
            next: Vec::new(),
            met: Vec::new(),
            extent: None,
            added: 0,
        };
        if let (Some((lower, _)), 0) = (gaps.between(), parts) {
            (gaps.next, gaps.met) = (vec![lower], vec![0]);
        }
        gaps
    }

    fn between(&self) -> Option<(Point, Point)> {
        let DensifyBounds::Between(lower, upper) = &self.stage.bounds else {
            return None;
        };
        point(lower.get()).zip(point(upper.get()))
    }

    fn enter(&mut self, batch: Batch) -> Cursor {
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
            let firsts;
            (ids, firsts) = self.table.intern(&keys, &self.collation);
            let firsts = Rows::from(firsts);
            self.keys
                .iter_mut()
                .zip(&keys)
                .for_each(|(chunks, part)| chunks.push(part.take(&firsts).compacted()));
        }
        Cursor {
            given: Some((batch, values)),
            ids,
            keys,
            row: 0,
            keyed: 0,
        }
    }

    fn end(&self) -> Cursor {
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
        let least = self.extent.map_or(value, |(least, _)| least);
        self.extent = Some((least, value));
        self.next
            .resize(self.next.len().max(id + 1), Value::Missing);
        if !self.next[id].is_missing() {
            return Ok(true);
        }
        self.met.push(id as u32);
        let is_full = matches!(self.stage.bounds, DensifyBounds::Full);
        self.next[id] = self
            .between()
            .map_or(if is_full { least } else { value }, |(lower, _)| lower);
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
            (DensifyBounds::Full, Some((least, _))) if is_start(least) => {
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
        let upper = self.between().map(|(_, upper)| upper);
        let arena = Arena::new();
        while cursor.row < cursor.len() {
            let value = cursor
                .given
                .as_ref()
                .map(|(_, values)| values.value(cursor.row, &arena));
            if value.is_none_or(|value| !value.is_nullish()) {
                let value = value.map(|value| self.checked(value)).transpose()?;
                let id = cursor.ids[cursor.keyed] as usize;
                let is_seen = value.map_or(Ok(true), |value| self.meet(id, value))?;
                let greatest = self
                    .extent
                    .map(|(_, greatest)| greatest)
                    .filter(|_| upper.is_none());
                let is_missing = |next| {
                    [value, upper]
                        .into_iter()
                        .flatten()
                        .all(|end| is_below(next, end))
                        && greatest.is_none_or(|greatest| !is_below(greatest, next))
                };
                if is_seen && value.is_some() && is_missing(self.next[id]) {
                    self.next[id] = self.ahead_of_document(self.next[id]);
                }
                while is_seen && is_missing(self.next[id]) {
                    if draft.added.len() == self.batch_size {
                        return Ok(());
                    }
                    draft.added.push(self.take_next(id, upper.or(greatest))?);
                    draft.sources.push(cursor.keyed as u32);
                    draft.is_added.push(1);
                }
                if let Some(value) = value.filter(|&value| {
                    is_seen && compare(value, self.next[id], Collation::SIMPLE).is_eq()
                }) {
                    self.next[id] = self.after(value)?;
                }
                cursor.keyed += 1;
            }
            draft.is_added.extend(cursor.given.as_ref().map(|_| 0));
            cursor.row += 1;
        }
        Ok(())
    }

    /// The next batch: rows from the cursor on, with the added ones between them.
    fn fill(&mut self, cursor: &mut Cursor) -> Result<Filled> {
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
        let given = cursor
            .given
            .as_ref()
            .map_or(Column::missing(0), |(batch, _)| {
                batch.slice(first..cursor.row).pack()
            });
        let parts = vec![given, Batch::new(documents).pack()];
        let batch = Batch::unpack(&Column::merge(is_added.into_iter(), parts));
        Ok(Filled { batch, failure })
    }

    fn take_next(&mut self, id: usize, end: Option<Point>) -> Result<Point> {
        let (value, limit) = (self.next[id], self.stage.limit);
        (self.next[id], self.added) = (self.after(value)?, self.added + 1);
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
