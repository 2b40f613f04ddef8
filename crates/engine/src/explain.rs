//! The text of `explain` and of `explain --analyze`.

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;
use std::time::{Duration, Instant};

use aggrow_column::{Column, Morsels, ScanRequest, Source};
use aggrow_exec::PlanLine;
use aggrow_plan::Collection;
use aggrow_value::{PathSet, Result};

use crate::binding::Binding;
use crate::{Results, printable};

/// Lines of a plan, fit for a terminal.
pub fn indented(lines: Vec<String>) -> String {
    lines
        .iter()
        .map(|line| format!("  {}\n", printable(line)))
        .collect()
}

/// A query's collections, for a plan that will not run. The planner may look at how a file starts, but it takes no pipe,
/// and leaves no mark on the query's progress or its warnings.
pub struct UnreadSources(pub Arc<Binding>);

impl aggrow_exec::Catalog for UnreadSources {
    fn source(&self, collection: &Collection) -> Result<Arc<dyn Source>> {
        let reading = Arc::new(self.0.reading.unnoted().with_cache(None));
        let source = self
            .0
            .locate(collection)
            .and_then(|located| located.source(&reading));
        Ok(source.unwrap_or_else(|_| Arc::new(AnyFile)))
    }
}

/// Stands for an input that was not given, since a pipeline can be explained without one.
struct AnyFile;

impl Source for AnyFile {
    fn scan(&self, _: Arc<ScanRequest>) -> Morsels {
        unreachable!("its plan does not run")
    }

    fn can_fetch(&self) -> bool {
        true
    }

    fn fetch(&self, _: &[u64], _: &PathSet) -> Result<Column> {
        unreachable!("its plan does not run")
    }
}

/// A physical plan that has run.
pub struct Analysis {
    lines: Vec<PlanLine>,
    /// How many documents it gave.
    pub returned: u64,
    /// How long that took.
    pub elapsed: Duration,
    thread_count: usize,
    /// The most that all operators had reserved at once.
    peak_bytes: usize,
}

impl Analysis {
    /// Runs a query, and drops its documents.
    pub fn of(mut results: Results) -> crate::Result<Analysis> {
        let start = Instant::now();
        let mut returned = 0;
        let count = |rows| {
            returned += rows as u64;
            Ok(())
        };
        results.for_each(|batch| batch.len(), count)?;
        let elapsed = start.elapsed();
        let plan = results.plan.clone();
        Ok(Analysis {
            thread_count: results.threads.pool()?.current_num_threads(),
            peak_bytes: results.threads.resources.peak_bytes(),
            lines: results.threads.run(move || Ok(plan.lines()))?,
            returned,
            elapsed,
        })
    }

    /// How many documents its scans read.
    pub fn examined(&self) -> u64 {
        let scans = self.lines.iter().filter(|line| line.is_scan);
        let metrics = scans.filter_map(|line| line.metrics.as_ref());
        metrics.map(|metrics| metrics.examined_rows()).sum()
    }
}

fn size(bytes: u64) -> String {
    match bytes {
        0 => "0".to_owned(),
        1..0x10_0000 => format!("{} KiB", bytes.div_ceil(1 << 10)),
        _ => format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20)),
    }
}

fn milliseconds(time: Duration) -> String {
    format!("{:.1}", time.as_secs_f64() * 1e3)
}

fn write_row(f: &mut Formatter<'_>, figures: [impl Display; 5], operator: &str) -> fmt::Result {
    for figure in figures {
        write!(f, "{figure:>11} ")?;
    }
    writeln!(f, " {}", printable(operator))
}

impl Display for Analysis {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "Physical plan:")?;
        write_row(
            f,
            ["Rows", "Busy ms", "Memory", "Spilled", "Row by row"],
            "Operator",
        )?;
        let mut spilled = 0;
        for line in &self.lines {
            let Some(metrics) = &line.metrics else {
                write_row(f, [""; 5], &line.text)?;
                continue;
            };
            spilled += metrics.spilled_bytes();
            let figures = [
                metrics.rows().to_string(),
                milliseconds(metrics.time()),
                size(metrics.peak_bytes() as u64),
                size(metrics.spilled_bytes()),
                metrics.fallback_rows().to_string(),
            ];
            write_row(f, figures, &line.text)?;
        }
        let amount = |bytes| {
            if bytes > 0 {
                size(bytes)
            } else {
                "nothing".to_owned()
            }
        };
        writeln!(
            f,
            "{} ms on {} threads, {} reserved at most, {} spilled",
            milliseconds(self.elapsed),
            self.thread_count,
            amount(self.peak_bytes as u64),
            amount(spilled)
        )
    }
}
