//! Cuts a collection into splits, each of which one task reads.

use std::sync::Arc;

use aggrow_column::{MemoryConsumer, MemoryPool, Source};
use aggrow_value::{Error, PathSet, Result};
use serde::{Deserialize, Serialize};

use super::Located;
use super::copies::without_copies;
use crate::Reading;
use crate::csv::{Bounds, Tallies};
use crate::files::{self, Files};
use crate::input::{Input, Stamp};

/// A file below this size is not cut just to give every task some work.
const SMALL_BYTES: u64 = 4 << 20;

/// Files and byte ranges of files, in order.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Split {
    inputs: Vec<Input>,
    /// Those of the whole collection's CSV columns.
    tallies: Option<Tallies>,
}

impl Split {
    pub fn source(&self, reading: &Arc<Reading>) -> Arc<dyn Source> {
        let tallies = self.tallies.clone().map(Arc::new);
        Arc::new(Files::new(self.inputs.clone(), tallies, reading.clone()))
    }
}

/// Surveys the CSV files of all the splits, so that each task gives the columns at those paths the same types.
pub fn survey_together(
    splits: &mut [Split],
    paths: &PathSet,
    reading: &Arc<Reading>,
    check: &(dyn Fn() -> Result<()> + Sync),
) -> Result<()> {
    let inputs: Vec<Input> = splits
        .iter()
        .flat_map(|split| split.inputs.clone())
        .collect();
    let pool = Arc::new(MemoryPool::new(None, None));
    let memory = &MemoryConsumer::new(&pool, &Arc::default());
    let bounds = Bounds {
        check,
        memory,
        is_parallel: true,
    };
    let tallies = files::tallies(&inputs, paths, reading, bounds)?;
    for split in splits {
        split.tallies = tallies.clone();
    }
    Ok(())
}

/// The name only makes this likely. Of a file that cannot be cut after all, the first range is the whole.
fn can_be_cut(input: &Input) -> bool {
    let ending = input.path.extension().unwrap_or_default();
    let known = ["parquet", "bson", "json", "jsonl", "ndjson"];
    input.container.is_none() && known.iter().any(|own| ending.eq_ignore_ascii_case(own))
}

impl Located {
    /// Splits of about one size, as many as `count` asks for the total, or fewer. Files above `most_bytes` are cut.
    pub fn splits(&self, count: impl FnOnce(u64) -> usize, most_bytes: u64) -> Result<Vec<Split>> {
        if let Some(name) = self
            .provided
            .as_ref()
            .map(|(name, _)| name.clone())
            .or(self.pipes().next())
        {
            return Err(Error::unsupported(format_args!(
                "reading {name} on Ray, since it is no file"
            )));
        }
        let stamped = |input: &Input| Input {
            stamp: input.stamp.clone().or_else(|| {
                Some(Stamp {
                    len: input.len(),
                    tag: None,
                })
            }),
            ..input.clone()
        };
        let inputs: Vec<Input> = without_copies(&self.inputs)?.iter().map(stamped).collect();
        let total: u64 = inputs.iter().map(Input::len).sum();
        let mut splits = vec![Split::default(); count(total).max(1)];
        let size = total.div_ceil(splits.len() as u64).max(1);
        let last = splits.len() as u64 - 1;
        let mut start = 0;
        for input in inputs {
            let end = start + input.len();
            if can_be_cut(&input) && input.len() > SMALL_BYTES.min(most_bytes) {
                for number in start / size..=(end - 1) / size {
                    let range =
                        (number * size).max(start) - start..((number + 1) * size).min(end) - start;
                    splits[number as usize].inputs.push(Input {
                        byte_range: Some(range),
                        ..input.clone()
                    });
                }
            } else {
                splits[(start.midpoint(end) / size).min(last) as usize]
                    .inputs
                    .push(input);
            }
            start = end;
        }
        splits.retain(|split| !split.inputs.is_empty());
        Ok(splits)
    }
}
