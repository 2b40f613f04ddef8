//! The forms in which a caller takes a query's results. Each batch is encoded on the pool, in parallel, and only what
//! must be in order, such as writing, happens on the caller's thread.

mod cancel;
mod documents;
mod frames;
mod prefetch;
mod presentation;
mod watch;

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use aggrow_column::{Batch, Column};
use aggrow_exec::{Executor, OrderedStream, PhysicalPlan, Resources};
use aggrow_io::output::{self, Check, Compressor, Encoder, Replacement, Style, Writer};
use aggrow_io::{BatchProfile, FixedColumns, Profile, Profiler, Reading, Samples};
use bson::{Document, RawDocumentBuf};
use serde::de::DeserializeOwned;

pub use cancel::Canceller;
pub use documents::{BsonChunks, Documents};
pub use frames::DataFrame;
use prefetch::OrderedPrefetch;
pub use presentation::{Counts, Presentation};
use watch::{Condition, watch};

use crate::explain::Analysis;
use crate::threads::RunThreads;
use crate::{Error, Format, Pipeline, Result, printable_message};

/// The documents that a query gives. They are computed as they are taken, so memory does not grow with their number.
///
/// A pipeline that ends in `$out` or `$merge` writes its file when they are taken, and has none.
pub struct Results {
    /// `None` while the pool has it.
    pub(crate) output: Option<OrderedStream>,
    pub(crate) plan: Arc<PhysicalPlan>,
    pub(crate) threads: RunThreads,
    /// The file that the documents go to, if the pipeline ends in `$out` or `$merge`.
    pub(crate) stored: Option<PathBuf>,
    pub(crate) reading: Arc<Reading>,
    pub(crate) cancel_when: Option<Condition>,
    /// The profile of a result that these documents are a partition of.
    pub(crate) whole_profile: Option<Profile>,
    pub(crate) style: Style,
    pub(crate) fixed_columns: Option<Arc<OnceLock<FixedColumns>>>,
    pub(crate) pipeline: Pipeline,
}

impl Results {
    /// A way to stop the query while another call is taking its results.
    pub fn canceller(&self) -> Canceller {
        Canceller(self.threads.resources.clone())
    }

    /// The file that `$out` or `$merge` writes when the results are taken.
    pub fn stored_file(&self) -> Option<&Path> {
        self.stored.as_deref()
    }

    /// Makes text fit for a terminal: its control characters become escapes, and it may have colours.
    pub fn for_terminal(mut self, has_colour: bool) -> Results {
        self.style.is_terminal = true;
        self.style.has_colour = has_colour;
        self
    }

    /// Lets CSV keep text as it is, even if a spreadsheet would run it as a formula.
    pub fn with_raw_text(mut self) -> Results {
        self.style.keeps_formulas = true;
        self
    }

    /// Starts CSV with a byte order mark, without which Excel does not take it for UTF-8.
    pub fn with_byte_order_mark(mut self) -> Results {
        self.style.has_byte_order_mark = true;
        self
    }

    /// Has [`Results::write`] and [`Results::save`] write each ObjectId and UUID as text, at any depth.
    pub fn with_ids_as_text(mut self) -> Results {
        self.style.has_text_ids = true;
        self
    }

    /// The documents, one at a time.
    pub fn documents(self) -> Documents<Document> {
        Documents::new(self, |bytes| Document::from_reader(bytes))
    }

    /// The same as BSON that has not been decoded.
    pub fn raw_documents(self) -> Documents<RawDocumentBuf> {
        Documents::new(self, |bytes| RawDocumentBuf::from_bytes(bytes.to_vec()))
    }

    /// The same as values of any type that serde can make.
    pub fn deserialize<T: DeserializeOwned>(self) -> Documents<T> {
        Documents::new(self, |bytes| bson::deserialize_from_slice(bytes))
    }

    /// Writes all the documents. After an error, those before it may have been written. A timeout or a cancellation
    /// cannot end a call of `out` that waits; [`Results::save`] can leave a pipe that is not read.
    pub fn write(mut self, format: Format, out: impl Write) -> Result<()> {
        if self.store()? {
            Ok(())
        } else {
            self.write_to(format, out)
        }
    }

    /// Writes all the documents to a file, which is replaced only once all went well. A name that ends in `.gz` or
    /// `.zst` has it compressed. It refuses a read-only file, and [an ending](Format::check_path) that names another
    /// kind of file.
    pub fn save(mut self, format: Format, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        format.check_path(path)?;
        let stored = self.stored.clone();
        if !self.store()? {
            return self.replace(path, |results, out| results.write_to(format, out));
        }
        // There are no documents for the file, and it must not take the place of the one that was just written.
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let is_stored = stored.is_some_and(|stored| real(&stored) == real(path));
        if is_stored {
            Ok(())
        } else {
            self.replace(path, |_, _| Ok(()))
        }
    }

    /// Runs the query, and gives in place of its documents one for each path in them:
    /// `{path, types: {NAME: COUNT}, null: COUNT, missing: COUNT, min, max, examples}`, with a `note` if a name is not
    /// what it looks like. The range is that of the commonest type, and long text is cut.
    pub fn schema(mut self) -> Result<Results> {
        let mut profiler = Profiler::new(&self.threads.resources.consumer());
        let mut samples = Samples::default();
        let of_batch = |batch: Batch| (profile_of(&batch), Samples::of(&batch.documents));
        self.for_each(of_batch, |(profile, more)| {
            profiler.add(profile);
            samples.merge(more);
            Ok(())
        })?;
        let report = output::report(profiler.finish(), &samples);
        let output = Executor::output_of(report, &self.threads.resources);
        Ok(Results {
            output: Some(output),
            stored: None,
            ..self
        })
    }

    /// Runs the query and drops its documents. Gives the physical plan, with each operator's rows, time, memory and spilled
    /// bytes, and the values that it had to compute one at a time. It is for people: its form may change.
    pub fn analyze(self) -> Result<String> {
        Analysis::of(self).map(|analysis| analysis.to_string())
    }

    pub(crate) fn profile(&mut self) -> Result<Profile> {
        let mut profiler = Profiler::new(&self.threads.resources.consumer());
        self.for_each(
            |batch| profile_of(&batch),
            |batch| {
                profiler.add(batch);
                Ok(())
            },
        )?;
        Ok(profiler.finish())
    }

    /// Writes the file of `$out` or `$merge`, if there is one, which leaves no documents.
    fn store(&mut self) -> Result<bool> {
        let Some(path) = self.stored.take() else {
            return Ok(false);
        };
        output::make_folders(&path).map_err(|cause| failed(&path, &cause))?;
        self.replace(&path, |results, out| results.write_to(Format::Bson, out))?;
        self.output = Some(Executor::output_of(
            Column::missing(0),
            &self.threads.resources,
        ));
        Ok(true)
    }

    fn replace(
        &mut self,
        path: &Path,
        write: impl FnOnce(&mut Results, &mut dyn Write) -> Result<()>,
    ) -> Result<()> {
        let mut replacement = Replacement::new(path, &self.check())
            .map_err(|cause| self.output_error(in_file(path, &cause)))?;
        let mut out = Compressor::new(path, BufWriter::new(replacement.writer()))
            .map_err(|cause| failed(path, &cause))?;
        self.style.is_stored = true;
        write(
            self,
            &mut Named {
                out: out.writer(),
                path,
            },
        )?;
        out.finish()
            .and_then(|()| replacement.commit())
            .map_err(|cause| self.output_error(in_file(path, &cause)))
    }

    fn write_to(&mut self, format: Format, mut out: impl Write) -> Result<()> {
        let encoder = self.encoder(format);
        let mut writer = Writer::new(
            encoder.clone(),
            self.whole_profile.take(),
            self.pool()?,
            self.check(),
        );
        writer.fixed_columns = self.fixed_columns.take();
        let encode = move |batch: Batch| encoder.encode(&batch.documents);
        let resources = self.threads.resources.clone();
        let failed = |cause| output_error(&resources, cause);
        let written = self.for_each(encode, |encoded| {
            writer.push(encoded, &mut out).map_err(failed)
        });
        let written = written.and_then(|()| writer.finish(&mut out).map_err(failed));
        written.and(out.flush().map_err(failed))
    }

    fn check(&self) -> Check {
        watch(self.threads.resources.clone(), self.cancel_when.clone())
    }

    fn output_error(&self, cause: io::Error) -> Error {
        output_error(&self.threads.resources, cause)
    }

    fn pool(&mut self) -> Result<Arc<rayon::ThreadPool>> {
        self.threads.pool().map_err(Error::plain)
    }

    fn encoder(&self, format: Format) -> Encoder {
        Encoder::new(
            format.inner(),
            self.style,
            &self.reading,
            self.threads.resources.consumer(),
        )
    }

    fn prefetch<T: Send + 'static>(
        &mut self,
        finish: impl Fn(Batch) -> T + Send + Sync + 'static,
    ) -> OrderedPrefetch<T> {
        OrderedPrefetch::new(
            self.output.take().expect("results are taken once"),
            &mut self.threads,
            finish,
        )
    }

    /// Applies `finish` to each batch in parallel, and `take` to what it gives, in order, on this thread.
    pub(crate) fn for_each<T: Send + 'static>(
        &mut self,
        finish: impl Fn(Batch) -> T + Send + Sync + 'static,
        mut take: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let mut prefetch = self.prefetch(finish);
        std::iter::from_fn(|| prefetch.next(&mut self.threads))
            .try_for_each(|result| take(result.map_err(|error| self.pipeline.locate(error))?))
    }
}

fn profile_of(batch: &Batch) -> BatchProfile {
    BatchProfile::of(&batch.documents, batch.documents.written_bytes())
}

/// Writers fail when their query is stopped, and it is that which is reported.
fn output_error(resources: &Resources, cause: io::Error) -> Error {
    match resources.check() {
        Err(stop) => Error::plain(stop),
        Ok(()) => Error::from_output(cause),
    }
}

fn in_file(path: &Path, cause: &io::Error) -> io::Error {
    io::Error::new(
        cause.kind(),
        printable_message(&format!("{}: {cause}", path.display())),
    )
}

fn failed(path: &Path, cause: &io::Error) -> Error {
    Error::from_output(in_file(path, cause))
}

/// A writer whose errors name its file.
struct Named<'a, W> {
    out: W,
    path: &'a Path,
}

impl<W: Write> Write for Named<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out
            .write(bytes)
            .map_err(|cause| in_file(self.path, &cause))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush().map_err(|cause| in_file(self.path, &cause))
    }
}
