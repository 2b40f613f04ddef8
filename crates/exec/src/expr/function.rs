//! A function as one call uses it: bound to its kernel, with its constants prepared.
//!
//! Types belong to a batch, so the kernel may still decline. The function's definition then runs row by row.

use aggrow_column::{Builder, Column, Rows, Threshold};
use aggrow_functions::{Context, Function, Preparation, Prepared};
use aggrow_plan::Call;
use aggrow_value::bson::payload_size;
use aggrow_value::{Arena, Collation, Constant, Result, Value};

use super::coded::CodedResults;
use super::guard::Guard;
use super::kernels::{self, Kernel};
use crate::runtime::metrics::Metrics;

/// The guard is asked whenever the results have grown by this much.
const GUARD_INTERVAL_BYTES: usize = 1 << 16;

/// For that, each result counts as at least this much, so that a query of small results can be stopped too.
const LEAST_RESULT_BYTES: usize = 1 << 8;

/// A value that is constant only within a batch is prepared if it serves this many rows.
const MIN_PREPARED_ROWS: Threshold = Threshold::new(16, 2);

pub struct BoundFunction {
    pub function: &'static Function,
    /// One bit for each named parameter that the call leaves out.
    pub omitted: u32,
    pub kernel: Option<Kernel>,
    /// By the place of the argument. It may be empty.
    prepared: Vec<Option<Prepared>>,
    /// Which arguments were constant when it was prepared. It may be empty.
    constants: Vec<bool>,
    coded_results: CodedResults,
}

/// What a function runs under.
#[derive(Clone, Copy)]
pub struct Environment<'a> {
    pub collation: &'a Collation,
    pub guard: Guard<'a>,
    pub metrics: Option<&'a Metrics>,
}

/// A function's result for each row of its arguments, for an operator that has columns and no expression.
pub fn apply(
    function: &'static Function,
    omitted: u32,
    arguments: &[Column],
    len: usize,
    collation: &Collation,
    guard: Guard<'_>,
) -> Result<Column> {
    let environment = Environment {
        collation,
        guard,
        metrics: None,
    };
    BoundFunction::new(function, omitted).apply(arguments, len, environment)
}

fn is_constant(column: &Column) -> bool {
    matches!(column, Column::Constant(..))
}

impl BoundFunction {
    /// With nothing prepared.
    pub fn new(function: &'static Function, omitted: u32) -> BoundFunction {
        BoundFunction {
            function,
            omitted,
            kernel: kernels::find(function),
            prepared: Vec::new(),
            constants: Vec::new(),
            coded_results: CodedResults::default(),
        }
    }

    pub fn of(call: &Call, collation: &Collation) -> BoundFunction {
        let constants: Vec<_> = call
            .arguments
            .iter()
            .map(|argument| argument.as_constant().map(Constant::get))
            .collect();
        BoundFunction::prepared_for(call.function, call.omitted, &constants, collation)
    }

    fn prepared_for(
        function: &'static Function,
        omitted: u32,
        constants: &[Option<Value<'_>>],
        collation: &Collation,
    ) -> BoundFunction {
        let mut bound = BoundFunction::new(function, omitted);
        // A call of only constants is being folded, and runs once.
        if constants.iter().any(Option::is_none) {
            let arena = Arena::new();
            bound.prepared = function.prepare(&bound.context(&arena, collation), constants);
            bound.constants = constants.iter().map(Option::is_some).collect();
        }
        bound
    }

    /// What an argument was prepared as, in a word.
    pub fn prepared_form(&self, argument: usize) -> Option<&'static str> {
        self.prepared.get(argument)?.as_ref()?;
        Some(self.function.preparation(argument)?.form)
    }

    pub fn context<'a>(&'a self, arena: &'a Arena, collation: &'a Collation) -> Context<'a> {
        Context {
            omitted: self.omitted,
            prepared: &self.prepared,
            ..Context::new(self.function, arena, collation)
        }
    }

    /// The result for each row of the arguments.
    pub fn apply(
        &self,
        arguments: &[Column],
        len: usize,
        environment: Environment<'_>,
    ) -> Result<Column> {
        if self.function.is_volatile {
            return self.by_definition(arguments, len, environment);
        }
        if len > 0 && arguments.iter().all(is_constant) {
            return self.of_constants(arguments, len, environment);
        }
        if let Some(results) = self.of_dictionaries(arguments, environment) {
            return Ok(results);
        }
        let Some(kernel) = self.kernel else {
            return self.without_kernel(arguments, len, environment);
        };
        if let Some(results) = kernel(
            &self.context(&Arena::new(), environment.collation),
            arguments,
        ) {
            return Ok(results);
        }
        let Some(Column::Mixed(mixed)) = arguments
            .iter()
            .find(|column| matches!(column, Column::Mixed(_)))
        else {
            return self.without_kernel(arguments, len, environment);
        };
        mixed.try_map(|kind, child| {
            let rows = mixed.rows_of(kind);
            let arguments: Vec<_> = arguments.iter().map(|column| column.take(&rows)).collect();
            self.apply(&arguments, child.len(), environment)
        })
    }

    /// A large value that many rows share is read once, and is a constant for those rows.
    fn without_kernel(
        &self,
        arguments: &[Column],
        len: usize,
        environment: Environment<'_>,
    ) -> Result<Column> {
        let mut repeated = arguments.iter().enumerate();
        let Some((place, repeats)) =
            repeated.find_map(|(place, column)| Some((place, column.repeats()?)))
        else {
            return match self.with_constants_of(arguments, len, environment.collation) {
                Some(prepared) => prepared.by_definition(arguments, len, environment),
                None => self.by_definition(arguments, len, environment),
            };
        };
        let taken = |rows: &Rows| -> Vec<Column> {
            arguments.iter().map(|column| column.take(rows)).collect()
        };
        let mut bytes = 0;
        let of_group = |rows: &Rows| {
            let mut arguments = taken(rows);
            arguments[place] = Column::Constant(arguments[place].constant(0), rows.len());
            let results = self.apply(&arguments, rows.len(), environment)?.expanded();
            bytes += results.bytes();
            environment.guard.admit_bytes(bytes, self.function.name)?;
            Ok(results)
        };
        repeats.compute(of_group, |rows| {
            self.apply(&taken(rows), rows.len(), environment)
        })
    }

    /// The function prepared for a batch's constants, if it has some that its call lacks, and rows to gain on.
    fn with_constants_of(
        &self,
        arguments: &[Column],
        len: usize,
        collation: &Collation,
    ) -> Option<BoundFunction> {
        let is_unprepared = |preparation: &Preparation| {
            let place = preparation.argument;
            arguments.get(place).is_some_and(is_constant) && !self.is_constant_in_call(place)
        };
        if len < MIN_PREPARED_ROWS.get() || !self.function.preparations.iter().any(is_unprepared) {
            return None;
        }
        let constants = arguments.iter().map(|column| match column {
            Column::Constant(constant, _) => Some(constant.get()),
            _ => None,
        });
        let constants: Vec<_> = constants.collect();
        Some(BoundFunction::prepared_for(
            self.function,
            self.omitted,
            &constants,
            collation,
        ))
    }

    fn is_constant_in_call(&self, argument: usize) -> bool {
        self.constants
            .get(argument)
            .is_some_and(|&is_constant| is_constant)
    }

    /// One evaluation stands for all rows, and so is not counted as a fallback.
    fn of_constants(
        &self,
        arguments: &[Column],
        len: usize,
        environment: Environment<'_>,
    ) -> Result<Column> {
        let uncounted = Environment {
            metrics: None,
            ..environment
        };
        let result = self.by_definition(arguments, 1, uncounted)?;
        Ok(match len {
            1 => result,
            _ => Column::Constant(result.constant(0), len),
        })
    }

    /// An unused entry of a dictionary may fail, in which case the rows decide.
    fn of_dictionaries(
        &self,
        arguments: &[Column],
        environment: Environment<'_>,
    ) -> Option<Column> {
        let is_as_in_call =
            |(place, column)| is_constant(column) == self.is_constant_in_call(place);
        let may_keep = arguments.iter().enumerate().all(is_as_in_call);
        let compute = |entries: &[Column], len| self.apply(entries, len, environment).ok();
        self.coded_results.get(arguments, may_keep, compute)
    }

    pub fn by_definition(
        &self,
        arguments: &[Column],
        len: usize,
        environment: Environment<'_>,
    ) -> Result<Column> {
        if let Some(metrics) = environment.metrics {
            metrics.count_fallback(len);
        }
        let mut results = Builder::default();
        let mut arena = Arena::new();
        let mut bytes = 0;
        let mut unchecked = 0;
        let resources = environment.guard.resources;
        let javascript = resources.and_then(|resources| resources.javascript.as_deref());
        for row in 0..len {
            arena.reset();
            let values = arena
                .alloc_slice_fill_iter(arguments.iter().map(|column| column.value(row, &arena)));
            let context = Context {
                javascript,
                ..self.context(&arena, environment.collation)
            };
            let result = (self.function.evaluate)(&context, values)?;
            let size = payload_size(result);
            bytes += size;
            unchecked += size.max(LEAST_RESULT_BYTES);
            if unchecked >= GUARD_INTERVAL_BYTES {
                environment.guard.admit_bytes(bytes, self.function.name)?;
                unchecked = 0;
            }
            results.push(result);
        }
        Ok(results.finish())
    }
}
