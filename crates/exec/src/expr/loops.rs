//! `$map`, `$filter` and `$reduce`. The body runs on columns of items, not once for each item.

use std::fmt::{self, Display, Formatter};

use aggrow_column::{Column, ContiguousArrays, Kind, Rows, Threshold};
use aggrow_plan::Variable;
use aggrow_value::{Arena, Code, Constant, Result, Span, Value, bail, codes, ensure};
use arrow::buffer::{BooleanBuffer, MutableBuffer};
use arrow::util::bit_util::set_bit;

use super::append::Append;
use super::guard::check_nesting;
use super::kernels::{choose, truth};
use super::node::{Node, Operation};
use super::scope::Scope;
use crate::runtime::row_errors::first_error_in;

codes! {
    MAP_NEEDS_ARRAY = 16883, FILTER_NEEDS_ARRAY = 28651, REDUCE_NEEDS_ARRAY = 40080, LIMIT_NOT_INT = 327391,
    LIMIT_NOT_POSITIVE = 327392,
}

/// `$reduce` looks this often at how deep its value has become.
const NESTING_INTERVAL: usize = 256;

/// A value that doubles in each step would soon fill any memory.
const MAX_REDUCED_BYTES: usize = 256 << 20;

/// The body runs on this many items of one long array at a time, which keeps its columns small.
const RANGE_ITEMS: Threshold = Threshold::new(1 << 16, 1 << 6);

/// But in no more ranges than this, if they fit, since each may prepare a large value anew.
const MAX_RANGES: usize = 8;

pub struct LoopNode {
    pub name: &'static str,
    pub action: LoopAction,
    pub input: Node,
    pub item: Variable,
    /// `None` if the body does not read it.
    pub index: Option<Variable>,
    pub body: Node,
    /// Whether the body has a part that does not depend on the item.
    pub has_invariants: bool,
    /// Whether equal inputs give equal results.
    pub reads_only_input: bool,
    pub span: Option<Span>,
}

pub enum LoopAction {
    Map,
    Filter {
        limit: Option<Node>,
    },
    Reduce {
        initial: Node,
        value: Variable,
        appending: Option<AppendingBody>,
    },
}

/// The body of a `$reduce` that only appends to its value.
pub struct AppendingBody {
    pub append: Append,
    /// The array of what one step appends.
    pub operands: Node,
}

impl Operation for LoopNode {
    fn compute(&self, scope: &Scope<'_>) -> Result<Column> {
        self.run(scope).map_err(|error| error.at(self.span))
    }
}

impl LoopNode {
    fn run(&self, scope: &Scope<'_>) -> Result<Column> {
        let input = self.input.compute(scope)?;
        let repeats = self.reads_only_input.then(|| input.repeats());
        match repeats.flatten() {
            Some(repeats) => {
                repeats.compute_once(|rows| self.run_on(&input.take(rows), &scope.take(rows)))
            }
            None => self.run_on(&input, scope),
        }
    }

    fn run_on(&self, input: &Column, scope: &Scope<'_>) -> Result<Column> {
        let is_array = input.mask_kinds(|kind| kind == Kind::Array);
        if let Some(row) = (!&(&is_array | &input.nullish())).set_indices().next() {
            let code = match self.action {
                LoopAction::Map => MAP_NEEDS_ARRAY,
                LoopAction::Filter { .. } => FILTER_NEEDS_ARRAY,
                LoopAction::Reduce { .. } => REDUCE_NEEDS_ARRAY,
            };
            bail!(
                code,
                "{} needs an array as input, not {}",
                self.name,
                input.value(row, &Arena::new()).type_name()
            );
        }
        let Some(Column::Array(arrays)) = input.part(Kind::Array).map(Column::expanded) else {
            return Ok(Column::null(scope.len));
        };
        let arrays = scope.guard.contiguous(&arrays, self.name)?;
        let scope = scope.filter(&is_array);
        let results = match &self.action {
            LoopAction::Map => arrays.with_items(
                self.on_all_items(&self.body, &arrays, &scope)?
                    .missing_as_null(),
            ),
            LoopAction::Filter { limit: None } => {
                let passes = truth(&self.on_all_items(&self.body, &arrays, &scope)?);
                arrays.with_some_items(&arrays.items, &passes)
            }
            LoopAction::Filter { limit: Some(limit) } => {
                self.filter_up_to(limit, &arrays, &scope)?
            }
            LoopAction::Reduce {
                initial,
                value,
                appending,
            } => {
                let initial = initial.compute(&scope)?;
                match self.append_at_once(appending.as_ref(), &initial, &arrays, &scope)? {
                    Some(results) => results,
                    None => self.reduce(initial, *value, &arrays, &scope)?,
                }
            }
        };
        scope.guard.admit_values(&results, self.name)?;
        Ok(choose(
            &is_array,
            results,
            Column::null(input.len() - arrays.len()),
        ))
    }

    /// A value for each item of each array.
    fn on_all_items(
        &self,
        body: &Node,
        arrays: &ContiguousArrays,
        scope: &Scope<'_>,
    ) -> Result<Column> {
        let mut inner = scope
            .entering_loop(self.has_invariants)
            .take(&arrays.parents());
        inner.bind(self.item, arrays.items.clone());
        if let Some(variable) = self.index {
            let indexes: Vec<_> = arrays.indexes().map(|index| index as i32).collect();
            inner.bind(variable, Column::Int(indexes.into()));
        }
        if scope.guard.can_split {
            return body.compute(&inner);
        }
        let range_items = RANGE_ITEMS.get().max(inner.len / MAX_RANGES);
        let compute = |items: &Scope<'_>| body.compute_in_ranges(items, range_items);
        compute(&inner).map_err(|error| {
            if inner.len == 1 || error.code() == Code::EXCEEDED_MEMORY_LIMIT {
                return error;
            }
            // The error of the first item that fails is the one that MongoDB meets.
            first_error_in(inner.len, error, |items| compute(&inner.slice(items))).error
        })
    }

    /// `None` if the steps must run one by one. They skip the operands after a null, so only they can tell an error.
    fn append_at_once(
        &self,
        body: Option<&AppendingBody>,
        initial: &Column,
        arrays: &ContiguousArrays,
        scope: &Scope<'_>,
    ) -> Result<Option<Column>> {
        let Some(body) = body.filter(|body| body.append.can_start_from(initial)) else {
            return Ok(None);
        };
        let appended = self
            .on_all_items(&body.operands, arrays, scope)
            .and_then(|operands| {
                scope
                    .guard
                    .admit_bytes(operands.written_bytes(), self.name)?;
                body.append.apply(initial, arrays, &operands, scope)
            });
        match appended {
            Err(error) if error.code() == Code::EXCEEDED_MEMORY_LIMIT && scope.guard.can_split => {
                Err(error)
            }
            appended => Ok(appended.ok()),
        }
    }

    /// A scope with the item at one index of those rows' arrays.
    fn items_at<'a>(
        &self,
        arrays: &ContiguousArrays,
        scope: &Scope<'a>,
        rows: &Rows,
        index: usize,
    ) -> Scope<'a> {
        let items = rows
            .iter()
            .map(|&row| (arrays.range(row as usize).start + index) as u32);
        let mut inner = scope.take(rows);
        inner.bind(self.item, arrays.items.take(&items.collect()));
        if let Some(variable) = self.index {
            let index = Constant::fixed(Value::Int(index as i32));
            inner.bind(variable, Column::Constant(index, rows.len()));
        }
        inner
    }

    /// Goes an index at a time, since the condition must not run on items after the last that is wanted.
    fn filter_up_to(
        &self,
        limit: &Node,
        arrays: &ContiguousArrays,
        scope: &Scope<'_>,
    ) -> Result<Column> {
        let has_items = BooleanBuffer::collect_bool(scope.len, |row| !arrays.range(row).is_empty());
        let unread = Column::null(scope.len - has_items.count_set_bits());
        let limits = choose(
            &has_items,
            limit.compute(&scope.filter(&has_items))?,
            unread,
        );
        let mut wanted = Vec::with_capacity(scope.len);
        limits.try_for_each(|limit, _| -> Result<()> {
            wanted.push(wanted_items(limit)?);
            Ok(())
        })?;
        let scope = &scope.entering_loop(self.has_invariants);
        let mut kept = MutableBuffer::new_null(arrays.items.len());
        let mut rows: Rows = (0..scope.len as u32).collect();
        for index in 0.. {
            rows = rows
                .iter()
                .copied()
                .filter(|&row| wanted[row as usize] > 0 && index < arrays.range(row as usize).len())
                .collect();
            if rows.is_empty() {
                break;
            }
            let passes = truth(
                &self
                    .body
                    .compute(&self.items_at(arrays, scope, &rows, index))?,
            );
            for at in passes.set_indices() {
                wanted[rows[at] as usize] -= 1;
                set_bit(&mut kept, arrays.range(rows[at] as usize).start + index);
            }
        }
        Ok(arrays.with_some_items(
            &arrays.items,
            &BooleanBuffer::new(kept.into(), 0, arrays.items.len()),
        ))
    }

    /// Goes an index at a time, over the rows whose arrays are that long.
    fn reduce(
        &self,
        initial: Column,
        value: Variable,
        arrays: &ContiguousArrays,
        scope: &Scope<'_>,
    ) -> Result<Column> {
        let scope = &scope.entering_loop(self.has_invariants);
        let mut running = initial;
        let mut rows: Rows = (0..scope.len as u32).collect();
        let mut finished = Vec::new();
        let mut part_of_row = vec![0; scope.len];
        for index in 0.. {
            let goes_on = BooleanBuffer::collect_bool(rows.len(), |at| {
                index < arrays.range(rows[at] as usize).len()
            });
            if goes_on.count_set_bits() < rows.len() {
                let ends = !&goes_on;
                for at in ends.set_indices() {
                    part_of_row[rows[at] as usize] = finished.len();
                }
                finished.push(running.filter(&ends).compacted());
                running = running.filter(&goes_on);
                rows = Rows::of(&goes_on).pick(&rows);
            }
            if rows.is_empty() {
                break;
            }
            let mut inner = self.items_at(arrays, scope, &rows, index);
            inner.bind(value, running);
            running = self.body.compute(&inner)?;
            ensure!(
                running.extent().bytes <= MAX_REDUCED_BYTES,
                Code::EXCEEDED_MEMORY_LIMIT,
                "$reduce would make a value of over {} MiB",
                MAX_REDUCED_BYTES >> 20
            );
            if index % NESTING_INTERVAL == NESTING_INTERVAL - 1 {
                check_nesting(&running, self.name)?;
            }
        }
        Ok(Column::merge(part_of_row.into_iter(), finished))
    }
}

/// How many items the limit of a `$filter` lets through.
fn wanted_items(limit: Value<'_>) -> Result<i32> {
    if limit.is_nullish() {
        return Ok(i32::MAX);
    }
    let Some(count) = limit.as_exact_i32() else {
        bail!(
            LIMIT_NOT_INT,
            "$filter needs a 32-bit integer as limit, not {limit}"
        )
    };
    ensure!(
        count > 0,
        LIMIT_NOT_POSITIVE,
        "$filter needs a limit above 0, not {count}"
    );
    Ok(count)
}

impl Display for LoopNode {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}({} in {}, {}",
            self.name, self.item, self.input, self.body
        )?;
        match &self.action {
            LoopAction::Filter { limit: Some(limit) } => write!(f, ", limit={limit})"),
            LoopAction::Reduce { initial, value, .. } => write!(f, ", {value}={initial})"),
            _ => f.write_str(")"),
        }
    }
}
