//! What all the cells of a column show together.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::look::{self, Traits};
use super::records::{Cell, may_need_quotes};

/// How much of a cell a message shows.
const SHOWN_CHARACTERS: usize = 60;

/// The first cell that showed some traits.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Example {
    traits: Traits,
    pub file: String,
    pub line: u64,
    pub text: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    pub seen: Traits,
    /// The cells that have a value, those of them that are numbers or dates, and those that name their own type.
    pub values: u64,
    pub ordered: u64,
    pub tagged: u64,
    /// Those of the files that it covers.
    pub delimiters: BTreeSet<u8>,
    currency: Option<String>,
    examples: Vec<Example>,
}

impl Tally {
    /// Adds a cell that comes so many times. `line` is asked only for one that shows something new.
    #[inline]
    pub fn add(&mut self, cell: Cell<'_>, times: u64, line: impl FnOnce() -> u64) {
        self.add_known(cell, look::traits(cell.text), times, line);
    }

    /// The same for a cell whose text is known to have those traits.
    #[inline(always)]
    pub fn add_known(
        &mut self,
        cell: Cell<'_>,
        mut traits: Traits,
        times: u64,
        line: impl FnOnce() -> u64,
    ) {
        self.values += times * u64::from(traits != Traits::NONE);
        self.ordered += times * u64::from(traits.has(Traits::NUMBER | Traits::DATE));
        self.tagged += times * u64::from(traits.has(Traits::TAGGED));
        if cell.is_quoted {
            traits |= Traits::QUOTED | Traits::NEEDLESSLY_QUOTED.when(!may_need_quotes(cell.text));
        } else {
            traits |= Traits::BARE.when(traits != Traits::NONE)
                | Traits::BARE_TEXT.when(traits.is_text());
        }
        if traits.has(Traits::CURRENCY) {
            let currency = look::currency(&String::from_utf8_lossy(cell.text));
            traits |= self.note_currency(currency);
        }
        if traits.without(self.seen) != Traits::NONE {
            let text = String::from_utf8_lossy(cell.text);
            self.note(Example {
                traits,
                file: String::new(),
                line: line(),
                text: text.chars().take(SHOWN_CHARACTERS).collect(),
            });
        }
    }

    fn note_currency(&mut self, currency: Option<&str>) -> Traits {
        let Some(currency) = currency else {
            return Traits::NONE;
        };
        let first = self.currency.get_or_insert_with(|| currency.to_owned());
        Traits::SECOND_CURRENCY.when(first != currency)
    }

    fn note(&mut self, example: Example) {
        if example.traits.without(self.seen) != Traits::NONE {
            self.seen |= example.traits;
            self.examples.push(example);
        }
    }

    /// Says of its examples which file they are in, and how many lines come before those that they counted.
    pub fn place(&mut self, file: &str, earlier_lines: u64) {
        for example in &mut self.examples {
            example.file = file.to_owned();
            example.line += earlier_lines;
        }
    }

    /// Adds the tally of later cells.
    pub fn merge(&mut self, later: &Tally) {
        self.values += later.values;
        self.ordered += later.ordered;
        self.tagged += later.tagged;
        self.delimiters.extend(&later.delimiters);
        let second = self.note_currency(later.currency.as_deref());
        for example in &later.examples {
            let mut example = example.clone();
            example.traits |= second.when(example.traits.has(Traits::CURRENCY));
            self.note(example);
        }
    }

    /// The same cells as codes, whatever they look like.
    pub fn as_codes(&self) -> Tally {
        let mut codes = self.clone();
        codes.tagged = 0;
        codes.seen |= Traits::CODE;
        for example in &mut codes.examples {
            example.traits |= Traits::CODE;
        }
        codes
    }

    /// The first cell with one of those traits.
    pub fn example(&self, traits: Traits) -> Option<&Example> {
        self.examples
            .iter()
            .find(|example| example.traits.has(traits))
    }
}
