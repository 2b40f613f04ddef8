//! The "and" and "or" of expressions and of queries, in which a row is decided by the first test that gives the
//! decisive answer.

use aggrow_column::masks::{filled, spread};
use aggrow_value::Result;
use arrow::buffer::BooleanBuffer;

use super::scope::Scope;

pub struct ShortCircuit<'s, 'a> {
    scope: &'s Scope<'a>,
    /// True for "or", false for "and".
    decisive: bool,
    undecided: BooleanBuffer,
    /// Set if the latest test saw only the undecided rows. The next narrows its scope further, and so finds the common
    /// subexpressions that it computed.
    latest: Option<Narrowed<'a>>,
}

struct Narrowed<'a> {
    scope: Scope<'a>,
    /// Among the rows of that scope.
    undecided: BooleanBuffer,
}

impl<'s, 'a> ShortCircuit<'s, 'a> {
    pub fn new(scope: &'s Scope<'a>, decisive: bool) -> ShortCircuit<'s, 'a> {
        ShortCircuit {
            scope,
            decisive,
            undecided: filled(scope.len, true),
            latest: None,
        }
    }

    pub fn is_decided(&self) -> bool {
        self.undecided.count_set_bits() == 0
    }

    /// Runs a test on all rows, which saves gathering them. It must not be one that can fail.
    pub fn test_all(
        &mut self,
        test: impl FnOnce(&Scope<'a>) -> Result<BooleanBuffer>,
    ) -> Result<()> {
        self.undecided = &self.undecided & &self.left_open(test(self.scope)?);
        self.latest = None;
        Ok(())
    }

    /// Runs a test on the rows that are not decided yet.
    pub fn test_undecided(
        &mut self,
        test: impl FnOnce(&Scope<'a>) -> Result<BooleanBuffer>,
    ) -> Result<()> {
        let scope = match &self.latest {
            Some(latest) => latest.scope.filter(&latest.undecided),
            None => self.scope.filter(&self.undecided),
        };
        let undecided = self.left_open(test(&scope)?);
        self.undecided = spread(&self.undecided, &undecided);
        self.latest = Some(Narrowed { scope, undecided });
        Ok(())
    }

    fn left_open(&self, answers: BooleanBuffer) -> BooleanBuffer {
        if self.decisive { !&answers } else { answers }
    }

    /// The rows for which the whole is true.
    pub fn finish(self) -> BooleanBuffer {
        if self.decisive {
            !&self.undecided
        } else {
            self.undecided
        }
    }
}
