//! The choice for `$setWindowFields`: whether a long partition can be computed in overlapping chunks.

use aggrow_plan::{self as logical, FrameUnit, WindowFunction, WindowOutput};
use aggrow_value::{Collation, PathSet};

use crate::expr::Compiler;
use crate::operators::window::{Reach, Window, WindowColumn};

pub fn plan_window(window: &logical::Window, collation: &Collation) -> Window {
    let mut compiler = Compiler::new(window.outputs.iter().map(|output| &output.input), collation);
    let column = |output: &WindowOutput| WindowColumn {
        output: output.clone(),
        input: compiler.compile(&output.input),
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
        span: window.span,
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
            frame.lower.distance()?.as_exact_i64()?..=frame.upper.distance()?.as_exact_i64()?
        }
        _ => return None,
    };
    Some(Reach {
        before: (-distances.start()).max(0) as usize,
        after: (*distances.end()).max(0) as usize,
    })
}
