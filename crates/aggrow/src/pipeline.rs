//! A pipeline as it was given.

use std::sync::Arc;

use aggrow_plan::Plan;
use aggrow_plan::parse::{self, Command, Settings};
use aggrow_value::{Arena, Result, text};

/// An aggregation pipeline. [`Engine::prepare`](crate::Engine::prepare) parses it, and reports its faults.
#[derive(Clone, Debug)]
pub struct Pipeline {
    text: Arc<str>,
    bson: Option<Vec<u8>>,
    options: Vec<(&'static str, String)>,
}

impl Pipeline {
    /// An array of stages, a `db.NAME.aggregate([...])` call or an aggregate command, in JSON, Extended JSON or the
    /// syntax of mongosh.
    pub fn from_text(text: &str) -> Pipeline {
        Pipeline { text: text.into(), bson: None, options: Vec::new() }
    }

    /// An aggregate command as one BSON document.
    pub fn from_bson(command: &[u8]) -> Pipeline {
        Pipeline { bson: Some(command.to_vec()), ..Pipeline::from_text("") }
    }

    /// Replaces the command's `let` by a document such as `{minimum: 5}`.
    pub fn with_variables(mut self, document: &str) -> Pipeline {
        self.options.push(("let", document.to_owned()));
        self
    }

    /// Replaces the command's collation by a document such as `{locale: "simple"}`.
    pub fn with_collation(mut self, document: &str) -> Pipeline {
        self.options.push(("collation", document.to_owned()));
        self
    }

    /// What the spans of errors refer to.
    pub(crate) fn text(&self) -> &Arc<str> {
        &self.text
    }

    pub(crate) fn parse(&self, settings: Settings) -> Result<Plan> {
        let arena = Arena::new();
        let mut command = match &self.bson {
            Some(bytes) => Command::from_bson(bytes, &arena)?,
            None => Command::from_text(&self.text, &arena)?,
        };
        for (name, document) in &self.options {
            command.set_option(name, text::parse(document, &arena).map_err(|error| error.within(name))?)?;
        }
        parse::parse(&command, settings)
    }
}
