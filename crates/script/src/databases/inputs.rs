//! Which collection the command line's inputs are. A literal pipeline starts from them whatever it calls its collection, but
//! a script may name several.

use std::collections::BTreeSet;

use aggrow_value::{Code, Result, ensure};

use super::Databases;
use crate::source::mentions;

/// Their name where neither the script nor a file gives one.
const UNNAMED: &str = "input";

impl Databases {
    fn name_inputs(&mut self, name: &str) -> Result<()> {
        self.files.name_inputs(name)?;
        self.input_name = (!self.files.has_inputs()).then(|| name.to_owned());
        Ok(())
    }

    /// Gives the inputs the name of `--from`, or else that of their file if the script mentions it.
    pub fn name_inputs_for(&mut self, script: &str, given: Option<&str>) -> Result<()> {
        if !self.files.has_inputs() {
            return Ok(());
        }
        let names = self.files.input_names();
        let mentioned: BTreeSet<&str> = names
            .iter()
            .map(String::as_str)
            .filter(|name| mentions(script, name))
            .collect();
        ensure!(
            mentioned.len() <= 1,
            Code::INVALID_NAMESPACE,
            "the inputs are one collection, but the script has [{}]; give their folder with --db",
            Vec::from_iter(mentioned).join(", ")
        );
        given
            .or(mentioned.first().copied())
            .map_or(Ok(()), |name| self.name_inputs(name))
    }

    /// Names them after their file, for a listing, unless they have a name.
    pub fn name_inputs_by_file(&mut self) -> Result<()> {
        match &self.files.input_names()[..] {
            _ if !self.files.has_inputs() => Ok(()),
            [only] if only != "-" => self.name_inputs(only),
            _ => self.name_inputs(UNNAMED),
        }
    }

    /// Makes the inputs a collection that is about to be read, unless they are another or the script has made that one.
    pub fn claim_inputs(&mut self, database: &str, collection: &str) -> Result<()> {
        let is_taken =
            self.entry(database, collection).is_some() || self.files.has_given(collection);
        if !self.files.has_inputs() || !self.has_files(database) || is_taken {
            return Ok(());
        }
        ensure!(
            !self.files.has_member(collection),
            Code::INVALID_NAMESPACE,
            "{collection:?} could be the input, or the collection in --db; name the input with --from"
        );
        self.name_inputs(collection)
    }

    pub fn input_name(&self) -> Option<&str> {
        self.input_name.as_deref()
    }

    /// Whether there are inputs that are no collection yet.
    pub fn has_unnamed_inputs(&self) -> bool {
        self.files.has_inputs()
    }
}
