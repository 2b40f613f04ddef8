//! A join multiplies rows, so it works out how large its output will be before it makes any.

use std::iter::Sum;
use std::ops::Range;

use aggrow_column::{Column, Threshold};
use aggrow_value::{Code, Result, ensure};

use crate::runtime::context::TaskContext;

/// The pairs to aim at in one batch, however small they are. More would not stay in the processor's cache.
pub const MAX_PAIRS: Threshold = Threshold::new(1 << 16, 8);

/// A batch that is aimed at [`batch_bytes`](aggrow_column::MemoryPool::batch_bytes) may miss that by this factor.
const LEEWAY: usize = 4;

/// Rows of up to this size all count as the largest.
const SMALL_ROW_BYTES: usize = 256;

/// The most that a join keeps in one batch for several outer documents.
pub fn max_batch_bytes(context: &TaskContext) -> usize {
    LEEWAY * context.memory().batch_bytes()
}

/// Fails if a batch is too large. Its maker then tries fewer outer documents, or streams the rows of one.
pub fn admit_batch(bytes: usize, context: &TaskContext) -> Result<()> {
    ensure!(
        bytes <= max_batch_bytes(context),
        Code::EXCEEDED_MEMORY_LIMIT,
        "the rows of a join are too large for one batch"
    );
    Ok(())
}

/// Some foreign rows: how many they are, and about how many bytes they take once they are written out.
#[derive(Clone, Copy, Default)]
pub struct Volume {
    pub rows: usize,
    pub bytes: usize,
}

impl Sum for Volume {
    #[inline]
    fn sum<I: Iterator<Item = Volume>>(volumes: I) -> Volume {
        volumes.fold(Volume::default(), |total, more| Volume {
            rows: total.rows + more.rows,
            bytes: total.bytes + more.bytes,
        })
    }
}

/// For each outer row, at most what goes with it.
pub enum Volumes {
    /// The same for all, as in the usual join by `_id`, which so spends nothing on each row.
    Even(Volume),
    Uneven(Vec<Volume>),
}

impl Volumes {
    /// Their mean as bytes, if each foreign row counts for `row_overhead` more.
    pub fn mean_bytes(&self, row_overhead: usize) -> usize {
        let bytes = |volume: &Volume| volume.bytes + row_overhead * volume.rows;
        match self {
            Volumes::Even(volume) => bytes(volume),
            Volumes::Uneven(volumes) => volumes.iter().map(bytes).sum::<usize>() / volumes.len(),
        }
    }

    pub fn weighed(&self, weigh: impl Fn(&Volume) -> usize) -> RowSizes {
        match self {
            Volumes::Even(volume) => RowSizes::Even(weigh(volume)),
            Volumes::Uneven(volumes) => RowSizes::Uneven(volumes.iter().map(weigh).collect()),
        }
    }
}

/// How many bytes each row stands for.
pub enum RowSizes {
    /// None is much larger than the mean, so each counts as the largest, and a probe has nothing to look up.
    Even(usize),
    Uneven(Vec<usize>),
}

impl RowSizes {
    pub fn new(sizes: Vec<usize>) -> RowSizes {
        let largest = sizes.iter().copied().max().unwrap_or(0);
        let mean = sizes.iter().sum::<usize>() / sizes.len().max(1);
        if largest <= SMALL_ROW_BYTES.max(2 * mean) {
            RowSizes::Even(largest)
        } else {
            RowSizes::Uneven(sizes)
        }
    }

    #[inline]
    pub fn of(&self, row: u32) -> usize {
        match self {
            RowSizes::Even(bytes) => *bytes,
            RowSizes::Uneven(sizes) => sizes[row as usize],
        }
    }

    /// How many of those rows, from the first on, have at most `max_bytes` together.
    pub fn count_within(&self, rows: Range<usize>, max_bytes: usize) -> usize {
        match self {
            RowSizes::Even(bytes) => rows.len().min(max_bytes / (*bytes).max(1)),
            RowSizes::Uneven(sizes) => {
                let mut total = 0;
                let fits = |bytes: &&usize| {
                    total += **bytes;
                    total <= max_bytes
                };
                sizes[rows].iter().take_while(fits).count()
            }
        }
    }

    /// Its own memory.
    pub fn bytes(&self) -> usize {
        match self {
            RowSizes::Even(_) => 0,
            RowSizes::Uneven(sizes) => size_of::<usize>() * sizes.capacity(),
        }
    }
}

/// Gathers the sizes of one batch after another. Rows that are all small take no memory or time each.
#[derive(Default)]
pub struct RowSizesBuilder {
    /// How many rows came before `sizes`, and the size of the largest.
    small_rows: usize,
    small_bytes: usize,
    sizes: Vec<usize>,
}

impl RowSizesBuilder {
    pub fn push(&mut self, documents: &Column) {
        match documents.fixed_row_bytes() {
            Some(bytes) if bytes <= SMALL_ROW_BYTES && self.sizes.is_empty() => {
                self.small_rows += documents.len();
                self.small_bytes = self.small_bytes.max(bytes);
            }
            _ => self.sizes.extend(documents.row_bytes()),
        }
    }

    /// Its own memory.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.sizes[..])
    }

    /// The sum of the sizes.
    pub fn total(&self) -> usize {
        self.small_rows * self.small_bytes + self.sizes.iter().sum::<usize>()
    }

    pub fn finish(mut self) -> RowSizes {
        if self.sizes.is_empty() {
            return RowSizes::Even(self.small_bytes);
        }
        let small = std::iter::repeat_n(self.small_bytes, self.small_rows);
        self.sizes.splice(..0, small);
        RowSizes::new(self.sizes)
    }
}
