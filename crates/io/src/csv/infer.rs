//! Decides how a column is read, from its tally. Where the cells leave that open, the error names the flag that settles
//! it.

use aggrow_value::{Code, Error, Result, error};

use super::column_type::{ColumnType, Decoder};
use super::look::Traits as T;
use super::tally::Tally;
use crate::excerpt::excerpt;
use crate::reading::JoinKey;
use crate::{DateOrder, FieldUse, ReadOptions, Reading};

/// The type that the cells of a column agree on.
pub fn column_type(tally: &Tally) -> ColumnType {
    let seen = tally.seen;
    let is_ornate = seen.has(
        T::LIKE_CODE | T::CURRENCY | T::PERCENT | T::DECIMAL_COMMA | T::OPEN_COMMA | T::OPEN_ORDER,
    );
    let could_be_codes =
        !seen.has(T::QUANTITY) && (seen.has(T::LIKE_CODE) || !seen.has(T::ORDINARY));
    let kinds = [T::NUMBER, T::DATE, T::BOOL, T::TAGGED].map(|kind| seen.has(kind));
    match kinds {
        _ if 2 * tally.tagged > tally.values => ColumnType::Auto,
        _ if seen.is_text() => ColumnType::Text,
        [true, false, false, false] if could_be_codes => ColumnType::Text,
        [true, false, false, false] => ColumnType::Number,
        [false, true, false, false] => ColumnType::Date,
        [false, false, true, false] => ColumnType::Bool,
        [false, false, false, false] if seen.has(T::NAN) => ColumnType::Number,
        [false, false, false, false] | [true, true, ..] => ColumnType::Text,
        _ if is_ornate || (seen.has(T::BOOL) && seen.has(T::NUMBER)) => ColumnType::Text,
        _ => ColumnType::Auto,
    }
}

/// All that is known of one column of one file.
pub struct Evidence<'a> {
    pub name: &'a str,
    pub delimiter: u8,
    /// The type that a flag or the header names.
    pub named: Option<ColumnType>,
    /// Its cells in this file, and in all files of the collection.
    pub own: &'a Tally,
    pub all: &'a Tally,
    /// What each of the file's columns of numbers and dates shows, once those have been surveyed.
    pub neighbours: &'a [T],
    pub used: FieldUse,
    pub is_sheet: bool,
    pub has_stored_numbers: bool,
    pub options: &'a ReadOptions,
}

/// Whether the file's other columns could settle how this one is read.
pub fn needs_neighbours(own: &Tally, delimiter: u8) -> bool {
    let seen = own.seen;
    let is_mark_open = seen.has(T::OPEN_POINT | T::OPEN_COMMA) && shown_mark(seen).is_none();
    let may_be_lists = delimiter == b',' && seen.has(T::DECIMAL_COMMA);
    let is_order_open = seen.has(T::OPEN_ORDER) && possible_orders(seen).len() > 1;
    !seen.is_text() && (is_mark_open || may_be_lists || is_order_open)
}

fn shown_mark(seen: T) -> Option<u8> {
    match (seen.has(T::DECIMAL_POINT), seen.has(T::DECIMAL_COMMA)) {
        (true, false) => Some(b'.'),
        (false, true) => Some(b','),
        _ => None,
    }
}

fn possible_orders(seen: T) -> Vec<DateOrder> {
    let is_possible = |&order: &DateOrder| !seen.has(T::ruling_out(order));
    DateOrder::ALL.into_iter().filter(is_possible).collect()
}

impl Evidence<'_> {
    pub fn decoder(&self) -> Result<Decoder> {
        let kind = match &self.named {
            Some(kind) => kind.clone(),
            None => self.inferred_type()?,
        };
        match kind {
            ColumnType::QuotedText => self.check_use_of_text(self.own, T::QUOTED)?,
            ColumnType::Auto => self.check_units()?,
            _ => {}
        }
        let mut decoder = Decoder::new(kind);
        if decoder.kind.has_marks() {
            decoder.decimal_mark = self.decimal_mark()?;
        }
        if matches!(decoder.kind, ColumnType::Date | ColumnType::Auto) {
            decoder.date_order = self.date_order()?;
        }
        Ok(decoder)
    }

    /// An error at the first cell with one of the traits.
    fn fault(&self, tally: &Tally, traits: T, cause: &str) -> Error {
        let example = tally.example(traits).expect("the traits have been seen");
        error!(
            Code::FAILED_TO_PARSE,
            "{}, line {}: the column {:?} has {:?}, {cause}",
            example.file,
            example.line,
            excerpt(self.name),
            example.text
        )
    }

    fn flag(&self, kind: &str) -> String {
        format!(
            "--column-type {:?}",
            format!("{}={kind}", excerpt(self.name))
        )
    }

    fn inferred_type(&self) -> Result<ColumnType> {
        let kind = column_type(self.all);
        let seen = self.all.seen;
        match kind {
            ColumnType::Text => {
                let culprits = [T::CODE | T::WORDS, T::LIKE_CODE, T::NUMBER, T::DATE];
                let culprit = culprits.into_iter().find(|&traits| seen.has(traits));
                self.check_use_of_text(self.all, culprit.unwrap_or(T::NONE))?;
            }
            ColumnType::Number if self.could_be_lists() => {
                if self.used.as_quantity || self.used.for_order {
                    let cause = format!(
                        "which may be a number or a list of two; use --decimal comma, or {}",
                        self.flag("text")
                    );
                    return Err(self.fault(self.all, T::DECIMAL_COMMA, &cause));
                }
                return Ok(ColumnType::Text);
            }
            ColumnType::Number | ColumnType::Date | ColumnType::Bool
                if self.used.as_text && seen.is_typed() =>
            {
                let values = match kind {
                    ColumnType::Number => "numbers",
                    ColumnType::Date => "dates, such as ISODate(…) gives",
                    _ => "booleans",
                };
                let cause = format!(
                    "and so is {values}, but the pipeline takes it for text; {} reads it so",
                    self.flag("text")
                );
                return Err(self.fault(self.all, T::NUMBER | T::DATE | T::BOOL, &cause));
            }
            ColumnType::Number if self.used.as_date && seen.has(T::NUMBER) => {
                let cause = format!(
                    "and so is numbers, but the pipeline compares it with a date; {} reads days such as 20260115, \
                     and a spreadsheet's serial numbers need $dateAdd",
                    self.flag("date(20060102)")
                );
                return Err(self.fault(self.all, T::NUMBER, &cause));
            }
            ColumnType::Number => self.check_units()?,
            _ => {}
        }
        Ok(kind)
    }

    /// Between commas, `"1,2"` is as likely a list, unless some number shows that the comma is the decimal mark.
    fn could_be_lists(&self) -> bool {
        let is_shown = self.options.decimal_mark() == Some(b',')
            || self.all.seen.has(T::SURE_COMMA)
            || self.neighbours(|_| true).has(T::SURE_COMMA);
        self.all.delimiters.iter().eq(b",") && self.all.seen.has(T::DECIMAL_COMMA) && !is_shown
    }

    fn neighbours(&self, counts: impl Fn(T) -> bool) -> T {
        let counted = self.neighbours.iter().filter(|&&seen| counts(seen));
        counted.fold(T::NONE, |all, &seen| all | seen)
    }

    /// What the column shows in other files, if those were saved as this one was.
    fn other_files(&self) -> T {
        self.all.seen.when(self.all.delimiters.len() == 1)
    }

    /// A sum passes over text, and a comparison with a number never holds for it. Neither would show.
    fn check_use_of_text(&self, tally: &Tally, culprit: T) -> Result<()> {
        let seen = tally.seen;
        let has_digits = seen.has(T::NUMBER | T::DATE | T::CODE | T::HAS_DIGIT);
        let are_codes =
            seen.has(T::PADDED) || (seen.has(T::CODE) && !seen.has(T::NEAR_NUMBER | T::DATE));
        let are_iso_days = culprit == T::QUOTED && !seen.has(T::NUMBER | T::OPEN_ORDER);
        let has_values = tally.ordered > 0 && 2 * tally.ordered >= tally.values;
        let has_another_order = (has_values && !are_codes && !are_iso_days)
            || (seen.has(T::NEAR_DATE) && !seen.has(T::CODE));
        let usage = match self.used {
            FieldUse {
                as_quantity: true, ..
            } if has_digits => "takes it for numbers or dates",
            FieldUse {
                for_order: true, ..
            } if has_another_order => "orders by it",
            _ => return Ok(()),
        };
        let is_garbled = tally
            .example(culprit)
            .is_some_and(|example| example.text.contains('\u{fffd}'));
        let cause = match is_garbled {
            true => "which is not UTF-8; name the file's encoding, such as --encoding windows-1252"
                .to_owned(),
            false => format!(
                "{}and so is text, but the pipeline {usage}; {} reads it as text all the same, =number or =date as \
                 those, and =auto each cell by itself",
                match culprit {
                    T::QUOTED if self.is_sheet => "in a cell that is formatted as text, ",
                    T::QUOTED => "in quotes under a quoted name, ",
                    _ => "",
                },
                self.flag("text")
            ),
        };
        Err(self.fault(tally, culprit, &cause))
    }

    /// Each collection's columns get their types alone, so one `X9` among the ids of one would keep all from matching.
    pub fn check_joins(&self, kind: &ColumnType, reading: &Reading) -> Result<()> {
        let Some(example) = self.all.example(T::NUMBER | T::DATE) else {
            return Ok(());
        };
        let is_text = matches!(kind, ColumnType::Text | ColumnType::QuotedText);
        let own = JoinKey {
            file: example.file.clone(),
            column: self.name.to_owned(),
            used: self.used,
            is_text,
        };
        let Some(other) = reading
            .mismatch(own.clone())
            .filter(|_| *kind != ColumnType::Auto)
        else {
            return Ok(());
        };
        let [text, typed] = if is_text { [own, other] } else { [other, own] };
        Err(error!(
            Code::FAILED_TO_PARSE,
            "the column {:?} of {} is text, but is joined with {:?} of {}, which is not; --column-type {:?} makes both text",
            excerpt(&text.column),
            text.file,
            excerpt(&typed.column),
            typed.file,
            format!("{}=text", excerpt(&typed.column))
        ))
    }

    fn check_units(&self) -> Result<()> {
        let (culprit, cause) = match self.all.seen {
            seen if seen.has(T::PERCENT) => (
                T::PERCENT,
                "which may be meant as that number or as its hundredth",
            ),
            seen if seen.has(T::SECOND_CURRENCY) => (
                T::SECOND_CURRENCY,
                "and amounts in another currency before it",
            ),
            _ => return Ok(()),
        };
        let first = self
            .all
            .example(T::CURRENCY)
            .filter(|_| culprit == T::SECOND_CURRENCY);
        let first = first.map(|example| format!(", such as {:?}", example.text));
        let cause = format!(
            "{cause}{}; {} reads the bare numbers, and =text the cells as they are",
            first.unwrap_or_default(),
            self.flag("number")
        );
        Err(self.fault(self.all, culprit, &cause))
    }

    fn decimal_mark(&self) -> Result<u8> {
        let seen = self.own.seen;
        let text = self.flag("text");
        if let Some(mark) = self.options.decimal_mark() {
            let other = if mark == b'.' {
                T::DECIMAL_COMMA
            } else {
                T::DECIMAL_POINT
            };
            if seen.has(other) && self.named.is_none() {
                let cause = format!(
                    "which has not the mark that --decimal names; {text} reads the cells as they are"
                );
                return Err(self.fault(self.own, other, &cause));
            }
            return Ok(mark);
        }
        let advice = format!("name the file's decimal mark with --decimal, or use {text}");
        if self.has_stored_numbers {
            let commas = T::DECIMAL_COMMA | T::OPEN_COMMA;
            if !seen.has(commas) {
                return Ok(b'.');
            }
            return Err(self.fault(
                self.own,
                commas,
                &format!("as text among numbers; {advice}"),
            ));
        }
        if seen.has(T::DECIMAL_COMMA) && seen.has(T::DECIMAL_POINT) {
            let cause = format!("and other numbers have a decimal point; {advice}");
            return Err(self.fault(self.own, T::DECIMAL_COMMA, &cause));
        }
        let is_no_list = |seen: T| {
            self.delimiter != b',' || seen.has(T::SURE_COMMA) || !seen.has(T::DECIMAL_COMMA)
        };
        let shown = [seen, self.neighbours(is_no_list), self.other_files()];
        let shown = shown.into_iter().find_map(shown_mark);
        // Semicolons are the delimiter where the comma is taken.
        let doubts_point = self.delimiter == b';'
            || seen.has(T::CURRENCY)
            || (self.delimiter != b',' && seen.has(T::ROUND_THOUSANDS) && seen.has(T::INTEGER));
        let open = T::OPEN_COMMA | T::OPEN_POINT.when(doubts_point);
        match shown {
            None if seen.has(open) => {
                let cause =
                    format!("whose mark may start a fraction or set thousands apart; {advice}");
                Err(self.fault(self.own, open, &cause))
            }
            _ => Ok(shown.unwrap_or(b'.')),
        }
    }

    fn date_order(&self) -> Result<DateOrder> {
        let seen = self.own.seen;
        let text = self.flag("text");
        let has_year_first = self.options.date_order == Some(DateOrder::Ymd);
        if seen.has(T::DISPUTED_YEAR) && self.named.is_none() && !has_year_first {
            let cause = format!(
                "whose century cannot be told; {} puts the years below 69 in the 2000s, and =text keeps the cells",
                self.flag("date")
            );
            return Err(self.fault(self.own, T::DISPUTED_YEAR, &cause));
        }
        let orders = possible_orders(seen);
        if let Some(order) = self.options.date_order {
            if orders.contains(&order) || self.named.is_some() {
                return Ok(order);
            }
            let cause = format!(
                "which is no date in the order that --date-order names; {text} keeps the cells"
            );
            return Err(self.fault(self.own, T::ruling_out(order), &cause));
        }
        let only = |seen: T| <[DateOrder; 1]>::try_from(possible_orders(seen)).ok();
        // A date with slashes says nothing of one with dots.
        let is_alike = |other: T| other.has(T::DOTTED) == seen.has(T::DOTTED);
        let other_files = self.other_files();
        let wider = [
            T::NONE,
            self.neighbours(is_alike),
            other_files.when(is_alike(other_files)),
        ];
        let wider = wider.map(|others| seen | others);
        match (wider.into_iter().find_map(only), &orders[..]) {
            (Some([order]), _) => Ok(order),
            (None, []) => {
                let other = self.own.example(T::NOT_MDY).map(|example| &*example.text);
                let cause = format!(
                    "and also {:?}, with day and month the other way round; {text} keeps the cells",
                    other.unwrap_or_default()
                );
                Err(self.fault(self.own, T::NOT_DMY, &cause))
            }
            (None, [order, ..]) if !seen.has(T::OPEN_ORDER) => Ok(*order),
            (None, _) => {
                let cause = format!(
                    "and no cell tells the order of day, month and year; choose with --date-order dmy, mdy or ymd, or use {text}"
                );
                Err(self.fault(self.own, T::OPEN_ORDER, &cause))
            }
        }
    }
}
