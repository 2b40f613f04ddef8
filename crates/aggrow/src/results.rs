//! The results of a running query.

use std::fmt::Write as _;
use std::io::{self, BufWriter, Write};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use aggrow_column::Batch;
use aggrow_exec::{Execution, InOrder, Metrics};
use aggrow_io::output::{self, Compressor, Encoder, Replacement, Style, Writer};
use aggrow_io::{Profile, Reading};
use aggrow_value::text::JsonMode;

use crate::cancel::{Running, Watched};
use crate::error::printable;
use crate::{Canceller, Error, Result};

/// How often a caller who waits for a wave looks whether the query has been stopped.
const PATIENCE: Duration = Duration::from_millis(20);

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
    /// Aligned columns, for reading.
    Table,
    /// A column for each path. Text that a spreadsheet would run as a formula gets a `'` before it.
    Csv,
    /// The same with tabs.
    Tsv,
    /// BSON documents one after another, as mongodump writes them.
    Bson,
    /// Parquet with typed columns, from which aggrow reads the very same documents.
    Parquet,
    /// The same as an Arrow IPC file.
    Arrow,
}

/// The documents that a query gives. They are computed as they are taken, so memory does not grow with their number.
pub struct Results {
    /// `None` while the pool has it.
    pub(crate) output: Option<InOrder>,
    pub(crate) metrics: Vec<Arc<Metrics>>,
    pub(crate) running: Running,
    /// The file that the documents go to, if the pipeline ends in `$out` or `$merge`.
    pub(crate) stored: Option<PathBuf>,
    pub(crate) pool: rayon::ThreadPool,
    pub(crate) reading: Arc<Reading>,
    pub(crate) style: Style,
    pub(crate) text: Arc<str>,
}

impl Results {
    /// A way to stop the query while another call is taking its results.
    pub fn canceller(&self) -> Canceller {
        Canceller(self.running.0.clone())
    }

    /// Makes text fit for a terminal: its control characters become escapes, and it may have colours.
    pub fn for_terminal(mut self, has_colour: bool) -> Results {
        (self.style.is_terminal, self.style.has_colour) = (true, has_colour);
        self
    }

    /// Lets CSV keep text as it is, even if a spreadsheet would run it as a formula.
    pub fn with_raw_text(mut self) -> Results {
        self.style.keeps_formulas = true;
        self
    }

    /// Writes all the documents. After an error, those before it may have been written.
    ///
    /// A pipeline that ends in `$out` or `$merge` writes its own file, and has no documents.
    pub fn write(mut self, format: Format, mut out: impl Write) -> Result<()> {
        if let Some(path) = self.stored.take() {
            path.parent().map_or(Ok(()), std::fs::create_dir_all).map_err(|cause| failed(&path, &cause))?;
            return self.save(Format::Bson, path);
        }
        let encoder = self.encoder(format);
        let mut writer = Writer::new(encoder.clone()).map_err(Error::from_output)?;
        let encode = move |batch: Batch| encoder.encode(&batch.documents);
        let written = self.for_each(encode, |encoded| writer.push(encoded, &mut out).map_err(Error::from_output));
        let written = written.and_then(|()| {
            let finished = writer.finish(&self.pool, &mut Watched(&mut out, &self.running.0));
            finished.or_else(|cause| self.check().and(Err(Error::from_output(cause))))
        });
        written.and(out.flush().map_err(Error::from_output))
    }

    /// Writes all the documents to a file, which is replaced only once all went well. A name that ends in `.gz` or
    /// `.zst` has it compressed.
    pub fn save(mut self, format: Format, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let replacement = Replacement::new(path).map_err(|cause| failed(path, &cause))?;
        let mut out =
            Compressor::new(path, BufWriter::new(replacement.file())).map_err(|cause| failed(path, &cause))?;
        self.style.is_stored = true;
        self.write(format, Named(out.writer(), path))?;
        out.finish().and_then(|()| replacement.commit()).map_err(|cause| failed(path, &cause))
    }

    /// Runs the query, and gives in place of its documents one for each path in them:
    /// `{path, types: {NAME: COUNT}, null: COUNT, missing: COUNT}`, with a `note` if a name is not what it looks like.
    pub fn schema(mut self) -> Result<Results> {
        let (encoder, mut profile) = (self.encoder(Format::Arrow), Profile::default());
        self.for_each(
            move |batch| encoder.encode(&batch.documents).profile,
            |more| {
                profile.merge(more);
                Ok(())
            },
        )?;
        let Execution { output, metrics } = Execution::of(output::report(profile), &self.running.0);
        Ok(Results { output: Some(output), metrics, stored: None, ..self })
    }

    /// Runs the query and drops its documents, to show each operator's rows and time, and the memory and the disk that
    /// all took. Its form may change.
    pub fn analyze(mut self) -> Result<String> {
        let start = Instant::now();
        self.for_each(drop, Ok)?;
        let mut report = format!("{:>12} {:>10}  Operator\n", "Rows", "Busy ms");
        for metrics in &self.metrics {
            let milliseconds = metrics.time().as_secs_f64() * 1e3;
            _ = writeln!(report, "{:>12} {milliseconds:>10.1}  {}", metrics.rows(), printable(&metrics.operator));
        }
        let (time, threads) = (start.elapsed().as_secs_f64() * 1e3, self.pool.current_num_threads());
        let ((peak, spilled), size) =
            (self.running.0.usage(), |bytes: f64| format!("{:.1} MiB", bytes / f64::from(1 << 20)));
        let spilled = if spilled > 0 { size(spilled as f64) } else { "nothing".to_owned() };
        _ = writeln!(
            report,
            "{time:.1} ms on {threads} threads, {} reserved at most, {spilled} spilled",
            size(peak as f64)
        );
        Ok(report)
    }

    fn encoder(&self, format: Format) -> Encoder {
        let format = match format {
            Format::Json => output::Format::Json(JsonMode::Relaxed),
            Format::Canonical => output::Format::Json(JsonMode::Canonical),
            Format::Shell => output::Format::Shell,
            Format::Table => output::Format::Table,
            Format::Csv => output::Format::Csv(b','),
            Format::Tsv => output::Format::Csv(b'\t'),
            Format::Bson => output::Format::Bson,
            Format::Parquet => output::Format::Parquet,
            Format::Arrow => output::Format::Arrow,
        };
        Encoder { format, style: self.style, reading: self.reading.clone() }
    }

    fn check(&self) -> Result<()> {
        self.running.0.check().map_err(|error| Error::new(error, &self.text))
    }

    /// Applies `finish` to each batch in parallel, and `take` to what it gives, in order, on this thread.
    ///
    /// The pool works on the next wave meanwhile. This thread does not wait for it to notice that the query has been
    /// stopped, which it does only between batches.
    fn for_each<T: Send + 'static>(
        &mut self,
        finish: impl Fn(Batch) -> T + Send + Sync + 'static,
        mut take: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let ((sender, waves), finish, first) = (mpsc::channel(), Arc::new(finish), self.output.take());
        let start = |mut output: InOrder| {
            let (sender, finish) = (sender.clone(), finish.clone());
            self.pool.spawn(move || {
                let wave = catch_unwind(AssertUnwindSafe(|| output.next_wave(u64::MAX, |batch| Ok(finish(batch)))));
                _ = sender.send((output, wave));
            });
        };
        start(first.expect("results are taken once"));
        loop {
            self.check()?;
            let Ok((output, wave)) = waves.recv_timeout(PATIENCE) else { continue };
            let Some(wave) = wave.unwrap_or_else(|panic| resume_unwind(panic)) else { return Ok(()) };
            if wave.iter().all(|result| result.is_ok()) {
                start(output);
            }
            wave.into_iter().try_for_each(|result| take(result.map_err(|error| Error::new(error, &self.text))?))?;
        }
    }
}

fn in_file(path: &Path, cause: &io::Error) -> io::Error {
    io::Error::new(cause.kind(), printable(&format!("{}: {cause}", path.display())))
}

fn failed(path: &Path, cause: &io::Error) -> Error {
    Error::from_output(in_file(path, cause))
}

/// A writer whose errors name its file.
struct Named<'a, W>(W, &'a Path);

impl<W: Write> Write for Named<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).map_err(|cause| in_file(self.1, &cause))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush().map_err(|cause| in_file(self.1, &cause))
    }
}
