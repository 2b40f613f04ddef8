//! The choice for `$setWindowFields`: whether a long partition can be computed in overlapping chunks.

use aggrow_functions::accumulators::{Method, PickOrder};
use aggrow_plan::{self as logical, FrameUnit, WindowFunction, WindowOutput};
use aggrow_value::{Collation, PathSet};

use crate::expr::Compiler;
use crate::operators::window::{Reach, Window, WindowColumn};

/// What a function needs for each row, and what one needs that orders the rows by their values.
const WORKING_BYTES: usize = 24;
const ORDERING_BYTES: usize = 56;

pub fn plan_window(window: &logical::Window, collation: &Collation) -> Window {
    let mut compiler = Compiler::new(window.outputs.iter().map(|output| &output.input), collation);
    let column = |output: &WindowOutput| WindowColumn {
        output: output.clone(),
        input: compiler.compile(&output.input),
        working_bytes: if orders_rows(&output.function) {
            ORDERING_BYTES
        } else {
            WORKING_BYTES
        },
    };
    let mut paths = PathSet::NONE;
    window.collect_paths(&mut paths);
    let widen = |widest: Reach, output| {
        let own = reach(output)?;
        Some(Reach {
            before: widest.before.max(own.before),
            after: widest.after.max(own.after),
        })
    };
    Window {
        is_partitioned: window.is_partitioned,
        sort_by: window.sort_by.clone(),
        columns: window.outputs.iter().map(column).collect(),
        fields: window.fields.clone(),
        paths,
        reach: window.outputs.iter().try_fold(Reach::default(), widen),
        is_running: window.outputs.iter().any(is_running),
        span: window.span,
    }
}

fn orders_rows(function: &WindowFunction) -> bool {
    let WindowFunction::Accumulate(accumulation, _) = function else {
        return matches!(function, WindowFunction::Scale(..));
    };
    match accumulation.accumulator.method {
        Method::Pick(pick) => pick.order != PickOrder::Position,
        Method::Collect { distinct: true, .. } => true,
        _ => matches!(accumulation.accumulator.name, "$median" | "$percentile"),
    }
}

/// Whether a function looks back to the start of its partition, and needs only a few rows or totals of what it sees.
fn is_running(output: &WindowOutput) -> bool {
    match &output.function {
        WindowFunction::Rank { .. }
        | WindowFunction::DocumentNumber
        | WindowFunction::CarryForward => true,
        WindowFunction::Accumulate(accumulation, _) if !output.frame.slides() => {
            !matches!(accumulation.accumulator.method, Method::Collect { .. })
                || matches!(accumulation.accumulator.name, "$stdDevPop" | "$stdDevSamp")
        }
        _ => false,
    }
}

/// How far from its own row a function looks, if there is a bound. One that can fail has none, since the rows in the
/// margin of a chunk would fail in frames that are cut short.
fn reach(output: &WindowOutput) -> Option<Reach> {
    if output.input.can_fail() || output.input.is_volatile() {
        return None;
    }
    let frame = &output.frame;
    let distances = match &output.function {
        WindowFunction::Shift { by, .. } => i64::from(*by)..=i64::from(*by),
        WindowFunction::Accumulate(accumulation, _)
            if frame.unit == FrameUnit::Documents && !accumulation.can_refuse() =>
        {
            let upper = frame.upper.distance()?.as_exact_i64()?;
            if is_running(output) {
                upper.min(-1)..=upper
            } else {
                frame.lower.distance()?.as_exact_i64()?..=upper
            }
        }
        WindowFunction::Accumulate(..) => return None,
        // A carry needs a row that both chunks have.
        _ if is_running(output) => -1..=0,
        _ => return None,
    };
    Some(Reach {
        before: (-distances.start()).max(0) as usize,
        after: (*distances.end()).max(0) as usize,
    })
}
