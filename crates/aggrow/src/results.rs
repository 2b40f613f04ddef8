//! The results of a running query.

use std::fmt::Write as _;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use aggrow_column::Batch;
use aggrow_exec::Execution;
use aggrow_io::Replacement;
use aggrow_value::text::JsonMode;

use crate::error::printable;
use crate::{Error, Result};

/// How documents are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Relaxed Extended JSON, one document on each line.
    Json,
    /// Canonical Extended JSON, one document on each line. It keeps every type.
    Canonical,
    /// The syntax of mongosh, for reading.
    Shell,
    /// BSON documents one after another, as mongodump writes them.
    Bson,
}

/// The documents that a query gives. They are computed as they are taken, so memory does not grow with their number.
pub struct Results {
    pub(crate) execution: Execution,
    /// The file that the documents go to, if the pipeline ends in `$out` or `$merge`.
    pub(crate) stored: Option<PathBuf>,
    pub(crate) pool: rayon::ThreadPool,
    pub(crate) warnings: Vec<String>,
    pub(crate) text: Arc<str>,
}

impl Results {
    /// What may surprise the user but is no error, such as a collection that the database lacks.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Writes all the documents. After an error, those before it have been written.
    ///
    /// A pipeline that ends in `$out` or `$merge` writes its own file, and has no documents.
    pub fn write(mut self, format: Format, mut out: impl Write) -> Result<()> {
        if let Some(path) = self.stored.take() {
            path.parent().map_or(Ok(()), std::fs::create_dir_all).map_err(|cause| failed(&path, &cause))?;
            return self.save(Format::Bson, path);
        }
        let format = match format {
            Format::Json => aggrow_io::Format::Json(JsonMode::Relaxed),
            Format::Canonical => aggrow_io::Format::Json(JsonMode::Canonical),
            Format::Shell => aggrow_io::Format::Shell,
            Format::Bson => aggrow_io::Format::Bson,
        };
        let encode = |batch: Batch| format.encode(&batch.documents);
        let written = self.for_each(encode, |bytes| out.write_all(&bytes).map_err(Error::from_output));
        written.and(out.flush().map_err(Error::from_output))
    }

    /// Writes all the documents to a file, which is replaced only once all went well.
    pub fn save(self, format: Format, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let replacement = Replacement::new(path).map_err(|cause| failed(path, &cause))?;
        self.write(format, BufWriter::new(replacement.file()))?;
        replacement.commit().map_err(|cause| failed(path, &cause))
    }

    /// Runs the query and drops its documents, to show each operator's rows and time. Its form may change.
    pub fn analyze(mut self) -> Result<String> {
        let start = Instant::now();
        self.for_each(drop, Ok)?;
        let mut report = format!("{:>12} {:>10}  Operator\n", "Rows", "Busy ms");
        for metrics in &self.execution.metrics {
            let milliseconds = metrics.time().as_secs_f64() * 1e3;
            _ = writeln!(report, "{:>12} {milliseconds:>10.1}  {}", metrics.rows(), printable(&metrics.operator));
        }
        _ = writeln!(
            report,
            "{:.1} ms on {} threads",
            start.elapsed().as_secs_f64() * 1e3,
            self.pool.current_num_threads()
        );
        Ok(report)
    }

    /// Applies `finish` to each batch in parallel, and `take` to what it gives, in order, on this thread.
    fn for_each<T: Send>(
        &mut self,
        finish: impl Fn(Batch) -> T + Sync,
        mut take: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let output = &mut self.execution.output;
        while let Some(wave) = self.pool.install(|| output.next_wave(u64::MAX, |batch| Ok(finish(batch)))) {
            wave.into_iter().try_for_each(|result| take(result.map_err(|error| Error::new(error, &self.text))?))?;
        }
        Ok(())
    }
}

fn failed(path: &Path, cause: &io::Error) -> Error {
    Error::from_output(io::Error::new(cause.kind(), printable(&format!("{}: {cause}", path.display()))))
}
