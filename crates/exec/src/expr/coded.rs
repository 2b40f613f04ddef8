//! A function whose arguments are dictionaries and constants has few distinct calls, however many rows there are.
//!
//! ```text
//! {$concat: ["$store", "/", "$region"]}     100 stores x 6 regions: 600 calls, and a dictionary of their results
//! ```
//!
//! The batches of a row group share their dictionaries, so each thread keeps its latest results.

use std::cell::RefCell;
use std::sync::Arc;

use aggrow_column::{Column, Dictionary, Rows, cpu};
use arrow::array::{Array, StringViewArray};
use thread_local::ThreadLocal;

/// Results that may serve later batches can be this many for each row of one.
const KEPT_CALLS_PER_ROW: usize = 4;

/// No reservation counts what is kept, so it must be small.
const MAX_KEPT_BYTES: usize = 1 << 20;

/// Dictionaries of up to this many entries are compared by their content.
const FEW_ENTRIES: usize = 256;

#[derive(Default)]
pub struct CodedResults(ThreadLocal<RefCell<Option<Kept>>>);

struct Kept {
    dictionaries: Vec<Arc<StringViewArray>>,
    /// `None` if a call has failed. It may be one that no row makes.
    results: Option<Column>,
}

impl Kept {
    fn is_for(&self, dictionaries: &[&Dictionary]) -> bool {
        let is_same = |(own, other): (&Arc<StringViewArray>, &&Dictionary)| {
            Arc::ptr_eq(own, &other.values) || (own.len() <= FEW_ENTRIES && *own == other.values)
        };
        self.dictionaries.len() == dictionaries.len()
            && self.dictionaries.iter().zip(dictionaries).all(is_same)
    }
}

impl CodedResults {
    /// The result for each row, if the arguments are of that form and no call fails. `compute` gets the arguments of
    /// each distinct call, and their number. `may_keep` says that the constants are the same in every batch.
    pub fn get(
        &self,
        arguments: &[Column],
        may_keep: bool,
        compute: impl FnOnce(&[Column], usize) -> Option<Column>,
    ) -> Option<Column> {
        let mut dictionaries = Vec::new();
        for argument in arguments {
            match argument {
                Column::Dictionary(dictionary) => dictionaries.push(dictionary),
                Column::Constant(..) => {}
                _ => return None,
            }
        }
        let len = dictionaries
            .first()
            .map(|first| first.codes.len())
            .filter(|&len| len > 0)?;
        let sizes = dictionaries
            .iter()
            .map(|dictionary| dictionary.values.len());
        let calls = sizes.fold(1, usize::saturating_mul);
        let bytes: usize = dictionaries
            .iter()
            .map(|own| own.values.get_buffer_memory_size())
            .sum();
        let may_keep = may_keep && bytes <= MAX_KEPT_BYTES;
        let kept = self.0.get_or_default();
        let known = kept
            .take()
            .filter(|kept| may_keep && kept.is_for(&dictionaries));
        let most_calls = match dictionaries.len() {
            1 if may_keep => KEPT_CALLS_PER_ROW * len,
            1 => len,
            _ => len / 2,
        };
        let results = match known {
            Some(known) => known.results,
            None if calls < most_calls => {
                compute(&distinct_calls(arguments, calls), calls).map(Column::coded)
            }
            None => return None,
        };
        if may_keep
            && results
                .as_ref()
                .is_none_or(|results| results.bytes() <= MAX_KEPT_BYTES)
        {
            kept.replace(Some(Kept {
                dictionaries: dictionaries.iter().map(|own| own.values.clone()).collect(),
                results: results.clone(),
            }));
        }
        Some(results?.take(&call_of_each_row(&dictionaries)))
    }
}

/// The arguments of each combination of entries. Those of the last dictionary change quickest.
fn distinct_calls(arguments: &[Column], calls: usize) -> Vec<Column> {
    let mut run = calls;
    let entries = |argument: &Column| match argument {
        Column::Dictionary(Dictionary { values, .. }) => {
            run /= values.len();
            let entries = Column::String((**values).clone());
            if values.len() == calls {
                return entries;
            }
            entries.take(
                &(0..calls)
                    .map(|call| (call / run % values.len()) as u32)
                    .collect(),
            )
        }
        Column::Constant(constant, _) => Column::Constant(constant.clone(), calls),
        _ => unreachable!("there are only dictionaries and constants"),
    };
    arguments.iter().map(entries).collect()
}

fn call_of_each_row(dictionaries: &[&Dictionary]) -> Rows {
    let with_next = |calls: Rows, next: &&Dictionary| {
        let size = next.values.len() as u32;
        Rows::from(cpu::zip(&calls, &next.codes, |call, code| {
            call * size + code
        }))
    };
    dictionaries[1..]
        .iter()
        .fold(dictionaries[0].codes.clone(), with_next)
}
