//! Results as the command shows them: fitted to a terminal, or as the bare values that a script ends in.

use std::io::{BufWriter, Write};
use std::sync::{Arc, OnceLock};

use aggrow_column::Batch;
use aggrow_io::FixedColumns;
use aggrow_io::output::{Relay, Writer};

use super::output_error;
use crate::{Format, Result, Results};

/// How results are shown.
#[derive(Clone, Default)]
pub struct Presentation {
    /// How many characters a line of a table may have.
    pub width: Option<usize>,
    /// Whether each document only holds a value, which JSON and the syntax of mongosh then write alone.
    pub is_wrapped: bool,
    /// The columns of Parquet or Arrow. Where they are not set yet, writing sets them from the documents.
    pub fixed_columns: Option<Arc<OnceLock<FixedColumns>>>,
}

/// How many documents a query gave, and how many of those were written.
#[derive(Clone, Copy, Default)]
#[allow(missing_docs)]
pub struct Counts {
    pub shown: usize,
    pub total: usize,
}

impl Presentation {
    /// Has the results written in this way.
    pub fn apply(self, mut results: Results) -> Results {
        results.style.width = self.width;
        results.style.is_wrapped = self.is_wrapped;
        results.fixed_columns = self.fixed_columns;
        results
    }

    /// As [`Results::write`], to something that may wait for ever, such as a pipe. It is written on a thread of its
    /// own, which a timeout or a cancellation leaves behind.
    pub fn write(results: Results, format: Format, out: impl Write + Send + 'static) -> Result<()> {
        let out = relayed(&results, out)?;
        results.write(format, out)
    }

    /// The same for only the first documents, of a query that stores none. The others are counted once those have been written.
    pub fn write_first(
        mut results: Results,
        most: usize,
        format: Format,
        out: impl Write + Send + 'static,
    ) -> Result<Counts> {
        let mut counts = Counts::default();
        let mut out = relayed(&results, out)?;
        let encoder = results.encoder(format);
        let pool = results.pool()?;
        let resources = results.threads.resources.clone();
        let failed = |cause| output_error(&resources, cause);
        let mut writer = Writer::new(encoder.clone(), None, pool.clone(), results.check());
        let mut prefetch = results.prefetch(|batch: Batch| batch.documents);
        let mut batches = std::iter::from_fn(|| prefetch.next(&mut results.threads))
            .map(|batch| batch.map_err(|error| results.pipeline.locate(error)));
        while counts.shown < most
            && let Some(documents) = batches.next().transpose()?
        {
            let first = documents.slice(0..documents.len().min(most - counts.shown));
            counts.shown += first.len();
            counts.total += documents.len();
            let encoded = pool.install(|| encoder.encode(&first));
            writer
                .push(encoded, &mut out)
                .and_then(|()| out.flush())
                .map_err(failed)?;
        }
        writer
            .finish(&mut out)
            .and_then(|()| out.flush())
            .map_err(failed)?;
        for documents in batches {
            counts.total += documents?.len();
        }
        Ok(counts)
    }
}

fn relayed(results: &Results, out: impl Write + Send + 'static) -> Result<BufWriter<Relay>> {
    let relay = Relay::open(|| Ok(out), &results.check());
    relay
        .map(BufWriter::new)
        .map_err(|cause| results.output_error(cause))
}
