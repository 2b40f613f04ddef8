//! What a sheet's formulas show that their values do not: which rows are totals, and whether anything was calculated.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use aggrow_value::{Code, Error, Result, ensure, error};
use calamine::DataRef;
use rust_xlsxwriter::column_number_to_name;

use super::cells::Address;
use crate::Reading;

#[rustfmt::skip]
const AGGREGATES: [&str; 9] = ["AGGREGATE(", "AVERAGE(", "COUNT(", "COUNTA(", "MAX(", "MEDIAN(", "MIN(", "SUBTOTAL(", "SUM("];

#[derive(Default)]
pub struct Formulas {
    first: Option<Address>,
    has_other_than_zero: bool,
    /// The rows in which a cell aggregates its own column, or is computed from such a row, as a tax is from a net total.
    totals: BTreeSet<u32>,
    /// Those that aggregate the rows below them.
    leading_totals: BTreeSet<u32>,
}

fn uncalculated(address: Address) -> Error {
    error!(
        Code::FAILED_TO_PARSE,
        "cell {address} has a formula that has never been calculated; recalculate the workbook in a spreadsheet, and save it"
    )
}

/// The rows of a reference such as `$B$2:B9`, if it lies in just that column of this sheet.
fn rows_in(reference: &str, letters: &str) -> Option<RangeInclusive<u32>> {
    let row = |cell: &str| {
        let digits = cell.trim_start_matches('$').strip_prefix(letters)?;
        digits
            .trim_start_matches('$')
            .parse::<u32>()
            .ok()?
            .checked_sub(1)
    };
    let (first, last) = reference.split_once(':').unwrap_or((reference, reference));
    Some(row(first)?..=row(last)?)
}

impl Formulas {
    pub fn note(&mut self, address: Address, formula: &str, value: &DataRef<'_>) -> Result<()> {
        if *value == DataRef::Empty {
            return Err(uncalculated(address));
        }
        self.first.get_or_insert(address);
        self.has_other_than_zero |= match value {
            DataRef::Float(number) => *number != 0.0,
            DataRef::DateTime(time) => time.as_f64() != 0.0,
            _ => true,
        };
        let letters = column_number_to_name(address.column as u16);
        let aggregates = || AGGREGATES.iter().any(|name| formula.contains(name));
        let words = formula.split(|sign: char| !sign.is_alphanumeric() && !"$:!".contains(sign));
        for rows in words.filter_map(|word| rows_in(word, &letters)) {
            let is_total = match rows.start() == rows.end() {
                true => self.totals.contains(rows.start()),
                false => !rows.contains(&address.row) && aggregates(),
            };
            if is_total {
                self.totals.insert(address.row);
                self.leading_totals
                    .extend((*rows.start() > address.row).then_some(address.row));
            }
        }
        // The row of totals of an Excel table names its column.
        if formula.starts_with("SUBTOTAL(") && formula.ends_with("])") {
            self.totals.insert(address.row);
        }
        Ok(())
    }

    /// A program that cannot calculate saves each formula as zero, and asks for the workbook to be calculated.
    pub fn refuse_placeholders(&self, asks_for_calculation: bool) -> Result<()> {
        match self.first {
            Some(first) if asks_for_calculation && !self.has_other_than_zero => {
                Err(uncalculated(first))
            }
            _ => Ok(()),
        }
    }

    /// The rows to leave out, by the rule for the totals of CSV. `rows` are all that have values. Those that other options
    /// leave out stay, since the options count them.
    pub fn left_out(
        mut self,
        rows: &[u32],
        name: &str,
        reading: &Reading,
    ) -> Result<BTreeSet<u32>> {
        let options = &reading.options;
        let data = &rows[..rows.len().saturating_sub(options.skip_footer.unwrap_or(0))];
        let has_given_start = options.header_line.is_some() || options.skip_rows.is_some();
        self.totals.retain(|row| {
            data.binary_search(row).is_ok()
                && !(has_given_start && self.leading_totals.contains(row))
        });
        let Some(first) = self
            .totals
            .first()
            .filter(|_| options.skips_totals != Some(false))
        else {
            return Ok(BTreeSet::new());
        };
        let number = first + 1;
        ensure!(
            options.skips_totals.is_some() || data.last() == Some(first),
            Code::FAILED_TO_PARSE,
            "row {number} is a total of others, by its formula; \
             --totals skip leaves such rows out, and --totals keep reads them as data"
        );
        reading.warn(match self.totals.len() {
            1 => format!("{name}: row {number} is a total of others, and is left out"),
            count => format!("{name}: {count} rows of totals are left out, from row {number} on"),
        });
        Ok(self.totals)
    }
}
