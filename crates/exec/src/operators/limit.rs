//! `$limit` and `$skip`. A limit that is satisfied asks for no more morsels, which stops the scan.

use std::fmt::{self, Display, Formatter};

use aggrow_column::{Batch, Morsels};
use aggrow_value::Result;

use crate::runtime::materialized::Materialized;
use crate::runtime::sink::Sink;
use crate::runtime::stream::{self, Stream};

/// The rows after the first `skip`, and at most `limit` of them. An error beyond those is never raised.
#[derive(Clone, Copy)]
pub struct Limit {
    pub skip: u64,
    pub limit: u64,
}

pub struct LimitSink {
    left: Limit,
    kept: Vec<Batch>,
}

impl LimitSink {
    pub fn new(limit: Limit) -> LimitSink {
        LimitSink {
            left: limit,
            kept: Vec::new(),
        }
    }
}

impl Sink for LimitSink {
    type Local = Option<Batch>;

    const IS_ORDERED: bool = true;

    fn local_state(&self) -> Option<Batch> {
        None
    }

    fn sink(&self, local: &mut Option<Batch>, batch: Batch, _: u64) -> Result<()> {
        *local = Some(batch);
        Ok(())
    }

    fn combine(&mut self, local: Option<Batch>) -> Result<()> {
        let Some(batch) = local else {
            return Ok(());
        };
        let len = batch.len() as u64;
        let skipped = self.left.skip.min(len);
        let kept = self.left.limit.min(len - skipped);
        self.left.skip -= skipped;
        self.left.limit -= kept;
        if kept > 0 {
            self.kept
                .push(batch.slice(skipped as usize..(skipped + kept) as usize));
        }
        Ok(())
    }

    fn rows_wanted(&self) -> u64 {
        match self.left.limit {
            0 => 0,
            limit => self.left.skip.saturating_add(limit),
        }
    }

    fn flush(&mut self) -> Option<Morsels> {
        Materialized::flush(&mut self.kept)
    }

    fn finalize(self) -> Result<Stream> {
        Ok(stream::empty())
    }
}

impl Display for Limit {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Limit {
                skip,
                limit: u64::MAX,
            } => write!(f, "Skip {skip}"),
            Limit { skip: 0, limit } => write!(f, "Limit {limit}"),
            Limit { skip, limit } => write!(f, "Limit {limit} skip={skip}"),
        }
    }
}
