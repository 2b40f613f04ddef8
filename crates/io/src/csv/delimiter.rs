//! Which character separates a table's cells, as far as its start shows.

use aggrow_value::{Code, Result, bail};

use super::header::first_full_row;
use super::line::{Line, sample};
use super::records::Syntax;
use crate::Quoting;
use crate::input::Opened;

const DELIMITERS: [u8; 4] = *b",;\t|";

/// How well a delimiter makes a table of the sample. The greater is the better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Fit {
    /// Those that are as long as the header, which is one of them.
    rows: usize,
    columns: usize,
}

fn fit(opened: &Opened, start: usize, delimiter: u8) -> Option<Fit> {
    let syntax = Syntax {
        delimiter,
        quoting: Quoting::Double,
    };
    let lines = sample(opened, start, syntax);
    let first = first_full_row(&lines);
    let header = lines.get(first).filter(|header| header.width() > 1)?;
    let is_as_long =
        |line: &&Line| line.cells.len() >= header.width() && line.width() <= header.cells.len();
    let rows = lines[first..].iter().filter(is_as_long).count();
    let fit = Fit {
        rows,
        columns: header.cells.len(),
    };
    (first == 0 || rows > 1).then_some(fit)
}

/// Whether some delimiter makes a table of the sample.
pub fn is_table(opened: &Opened) -> bool {
    let fits = |&delimiter: &u8| fit(opened, 0, delimiter).is_some_and(|fit| fit.rows > 1);
    DELIMITERS.iter().any(fits)
}

pub fn find(opened: &Opened, start: usize, is_named_tsv: bool) -> Result<u8> {
    let fits = DELIMITERS.map(|delimiter| Some((fit(opened, start, delimiter)?, delimiter)));
    let mut fits: Vec<_> = fits.into_iter().flatten().collect();
    fits.sort_unstable_by(|a, b| b.cmp(a));
    let tab_fits = fits.iter().any(|&(_, delimiter)| delimiter == b'\t');
    match fits[..] {
        _ if is_named_tsv && (tab_fits || fits.is_empty()) => Ok(b'\t'),
        [(best, first), (next, second), ..]
            if best == next || (best.rows == next.rows && best.rows > 1) =>
        {
            bail!(
                Code::FAILED_TO_PARSE,
                "its delimiter could be {:?} or {:?}; choose with --delimiter",
                char::from(first),
                char::from(second)
            )
        }
        [(_, best), ..] => Ok(best),
        [] => Ok(b','),
    }
}
