//! A pipeline as it was given.

use std::num::NonZeroU32;
use std::sync::Arc;

use aggrow_plan::parse::{self, Command, Settings, Target};
use aggrow_plan::{Collection, Evaluator, Expr, Plan};
use aggrow_value::{Arena, Collation, Constant, Result, Type, Value, clock, text};
use serde::{Deserialize, Serialize};

use crate::Catalog;
use crate::binding::Binding;
use crate::collection::encoded;
use crate::field_uses;
use crate::journal::Pen;

/// An aggregation pipeline. [`Engine::prepare`](crate::Engine::prepare) parses it, and reports its faults.
#[derive(Clone, Debug)]
pub struct Pipeline {
    text: Arc<str>,
    pub(crate) bson: Option<Vec<u8>>,
    options: Vec<(String, String)>,
    /// As BSON.
    values: Option<Vec<u8>>,
    collection: Option<String>,
    pub(crate) text_index: Vec<(String, u32)>,
}

impl Pipeline {
    /// An array of stages, a `db.NAME.aggregate([...])` call or an aggregate command, in JSON, Extended JSON or the
    /// syntax of mongosh.
    pub fn from_text(text: &str) -> Pipeline {
        Pipeline {
            text: text.into(),
            bson: None,
            options: Vec::new(),
            values: None,
            collection: None,
            text_index: Vec::new(),
        }
    }

    /// An aggregate command as one BSON document.
    pub fn from_bson(command: &[u8]) -> Pipeline {
        Pipeline {
            bson: Some(command.to_vec()),
            ..Pipeline::from_text("")
        }
    }

    /// Stages as a driver takes them.
    pub fn from_stages(
        stages: impl IntoIterator<Item = bson::Document>,
    ) -> crate::Result<Pipeline> {
        let command = bson::doc! {"pipeline": stages.into_iter().collect::<Vec<_>>()};
        Ok(Pipeline::from_bson(&encoded(&command, "the pipeline")?))
    }

    /// Sets variables to the fields of a document or a struct, beside those of the command's `let`. They are values,
    /// never expressions, so a string that starts with `$` stays a string.
    pub fn with_values(self, values: &impl Serialize) -> crate::Result<Pipeline> {
        Ok(Pipeline {
            values: Some(encoded(values, "the variables")?),
            ..self
        })
    }

    /// Names the collection to run on, if the pipeline names none.
    pub fn with_collection(self, name: &str) -> Pipeline {
        Pipeline {
            collection: Some(name.to_owned()),
            ..self
        }
    }

    /// Replaces the command's `let` by a document such as `{minimum: 5}`.
    pub fn with_variables(mut self, document: &str) -> Pipeline {
        self.options.push(("let".to_owned(), document.to_owned()));
        self
    }

    /// Replaces the command's collation by a document such as `{locale: "fr", strength: 2}`.
    pub fn with_collation(mut self, document: &str) -> Pipeline {
        self.options
            .push(("collation".to_owned(), document.to_owned()));
        self
    }

    /// Adds a field, or `$**` for all, to a text index that replaces the collection's own. Its words count `weight` times.
    pub fn with_text_field(mut self, path: &str, weight: NonZeroU32) -> Pipeline {
        self.text_index.push((path.to_owned(), weight.get()));
        self
    }

    /// What the spans of errors refer to.
    pub(crate) fn text(&self) -> &Arc<str> {
        &self.text
    }

    pub(crate) fn command<'a>(&'a self, arena: &'a Arena) -> Result<Command<'a>> {
        let mut command = match &self.bson {
            Some(bytes) => Command::from_bson(bytes, arena)?,
            None => Command::from_text(&self.text, arena)?,
        };
        for (name, document) in &self.options {
            command.set_option(
                name,
                text::parse(document, arena).map_err(|error| error.within(name))?,
            )?;
        }
        if let Some(values) = &self.values {
            aggrow_value::bson::check(Type::Object, values, 0)?;
            let given = aggrow_value::bson::decode_document(values, arena)?;
            let literals = given
                .iter()
                .map(|&(name, value)| (name, Value::object(arena, [("$literal", value)])));
            let others = command
                .variables
                .iter()
                .filter(|(name, _)| given.iter().all(|(own, _)| own != name));
            command.set_option("let", Value::object(arena, literals.chain(others.copied())))?;
        }
        if let (Target::Unnamed, Some(name)) = (&command.target, &self.collection) {
            command.target = Target::Collection(name.clone());
        }
        Ok(command)
    }

    pub(crate) fn parse(
        &self,
        catalog: &Catalog,
        strict: bool,
        evaluate: Evaluator<'_>,
        pen: &Pen,
    ) -> Result<(Plan, Collation, Binding)> {
        let (arena, _clock) = (Arena::new(), clock::Stopped::at(pen.journal.borrow().time));
        let evaluate = &|expr: &Expr, collation: &Collation| match expr.is_volatile() {
            true => Ok(pen
                .answer(|| evaluate(expr, collation).map(Some))?
                .unwrap_or(Constant::MISSING)),
            false => evaluate(expr, collation),
        };
        let command = self.command(&arena)?;
        let start = if let Target::Collection(name) = &command.target {
            Some(name.clone())
        } else {
            None
        };
        let binding = Binding::new(&catalog.0, start, strict)?;
        binding
            .reading
            .set_field_uses(field_uses::of(command.pipeline));
        let settings = Settings {
            strict,
            evaluate,
            catalog: &Noted(&binding, pen),
            text_index: &self.text_index,
        };
        let (plan, collation) = parse::parse(&command, settings)?;
        Ok((plan, collation, binding))
    }
}

struct Noted<'a>(&'a Binding, &'a Pen);

impl parse::Catalog for Noted<'_> {
    fn metadata(&self, collection: &Collection) -> Result<Option<Constant>> {
        self.1.answer(|| self.0.metadata(collection))
    }
}

/// A pipeline on its way to another process.
#[derive(Serialize, Deserialize)]
pub(crate) struct Sent {
    text: String,
    bson: Option<Vec<u8>>,
    options: Vec<(String, String)>,
    values: Option<Vec<u8>>,
    collection: Option<String>,
    text_index: Vec<(String, u32)>,
}

impl Sent {
    pub fn new(
        Pipeline {
            text,
            bson,
            options,
            values,
            collection,
            text_index,
        }: Pipeline,
    ) -> Sent {
        Sent {
            text: text.to_string(),
            bson,
            options,
            values,
            collection,
            text_index,
        }
    }

    pub fn received(self) -> Pipeline {
        let Sent {
            text,
            bson,
            options,
            values,
            collection,
            text_index,
        } = self;
        Pipeline {
            text: text.into(),
            bson,
            options,
            values,
            collection,
            text_index,
        }
    }
}
