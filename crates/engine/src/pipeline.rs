//! A pipeline as it was given. It is kept unparsed, because a plan depends on the catalog and on the time, and because
//! errors point into its text.

use std::num::NonZeroU32;
use std::sync::Arc;

use aggrow_plan::parse::{self, Command, Settings, Similarity, Target};
use aggrow_plan::{Collection, Evaluator, Expr, Plan};
use aggrow_value::text::{FromLocal, Parser};
use aggrow_value::{Arena, Collation, Constant, Result, Type, Value, clock};
use serde::{Deserialize, Serialize};

use crate::binding::Binding;
use crate::collection::encoded;
use crate::snapshot::Recorder;
use crate::{Catalog, Error, QueryOptions, ScriptPlace, field_uses};

/// An aggregation pipeline. [`Engine::prepare`](crate::Engine::prepare) parses it, and reports its faults.
#[derive(Clone, Debug)]
pub struct Pipeline(pub(crate) Arc<Request>);

/// The content of a [`Pipeline`]: a command, and what the caller has set beside it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Request {
    /// What the spans of errors refer to.
    text: String,
    /// The command, if it is not in `text`.
    bson: Option<Vec<u8>>,
    /// Options of the command by their names, each as text.
    options: Vec<(String, String)>,
    /// The values of variables, as BSON.
    values: Option<Vec<u8>>,
    collection: Option<String>,
    text_index: Vec<(String, u32)>,
    similarity: Option<String>,
    /// Whether it stands for a `count` or a `distinct`.
    is_query: bool,
    /// Where a script gave the command, which errors then point to.
    #[serde(skip)]
    script: Option<ScriptPlace>,
}

pub(crate) struct Parsed {
    pub plan: Plan,
    pub collation: Collation,
    pub binding: Binding,
}

impl Pipeline {
    /// An array of stages, a `db.NAME.aggregate([...])` call, or an `aggregate` or `find` command, in JSON, Extended JSON
    /// or the syntax of mongosh.
    pub fn from_text(text: &str) -> Pipeline {
        Pipeline(Arc::new(Request {
            text: text.to_owned(),
            ..Request::default()
        }))
    }

    /// An `aggregate` or `find` command as one BSON document.
    pub fn from_bson(command: &[u8]) -> Pipeline {
        Request::default().with_command(command.to_vec())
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
    pub fn with_values(mut self, values: &impl Serialize) -> crate::Result<Pipeline> {
        self.request_mut().values = Some(encoded(values, "the variables")?);
        Ok(self)
    }

    /// Names the collection to run on, if the pipeline names none.
    pub fn with_collection(mut self, name: &str) -> Pipeline {
        self.request_mut().collection = Some(name.to_owned());
        self
    }

    /// Replaces the command's `let` by a document such as `{minimum: 5}`.
    pub fn with_variables(mut self, document: &str) -> Pipeline {
        self.request_mut()
            .options
            .push(("let".to_owned(), document.to_owned()));
        self
    }

    /// Replaces the command's collation by a document such as `{locale: "fr", strength: 2}`.
    pub fn with_collation(mut self, document: &str) -> Pipeline {
        self.request_mut()
            .options
            .push(("collation".to_owned(), document.to_owned()));
        self
    }

    /// Replaces the command's hint by an index's key such as `{year: 1}`, its name in quotes, or `{$natural: -1}`.
    pub fn with_hint(mut self, hint: &str) -> Pipeline {
        self.request_mut()
            .options
            .push(("hint".to_owned(), hint.to_owned()));
        self
    }

    /// Adds a field, or `$**` for all, to a text index that replaces the collection's own. Its words count `weight` times.
    pub fn with_text_field(mut self, path: &str, weight: NonZeroU32) -> Pipeline {
        self.request_mut()
            .text_index
            .push((path.to_owned(), weight.get()));
        self
    }

    /// Says how `$vectorSearch` compares vectors, whatever an index says: `cosine`, `dotProduct` or `euclidean`.
    pub fn with_similarity(mut self, name: &str) -> Pipeline {
        self.request_mut().similarity = Some(name.to_owned());
        self
    }

    fn request_mut(&mut self) -> &mut Request {
        Arc::make_mut(&mut self.0)
    }

    /// The public error, which shows its place in this pipeline.
    pub(crate) fn locate(&self, error: aggrow_value::Error) -> Error {
        self.0.locate(error)
    }
}

impl Request {
    /// That of a pipeline.
    pub fn of(pipeline: &Pipeline) -> &Request {
        &pipeline.0
    }

    /// The pipeline that has the same options and text index, and another command, as BSON.
    pub fn with_command(&self, command: Vec<u8>) -> Pipeline {
        Pipeline(Arc::new(Request {
            bson: Some(command),
            ..self.clone()
        }))
    }

    /// The same with a command as text, which a script has made.
    pub fn with_script_command(&self, command: String, place: ScriptPlace) -> Pipeline {
        Pipeline(Arc::new(Request {
            text: command,
            script: Some(place),
            ..self.clone()
        }))
    }

    /// Marks a pipeline as standing for a `count` or a `distinct`, in which MongoDB takes `$where`.
    pub fn mark_as_query(pipeline: &mut Pipeline) {
        pipeline.request_mut().is_query = true;
    }

    fn locate(&self, error: aggrow_value::Error) -> Error {
        match &self.script {
            Some(place) => place.of_command(&error, &self.text),
            None => Error::new(error, &self.text),
        }
    }

    /// The paths and weights that replace the collection's text index.
    pub fn text_index(&self) -> &[(String, u32)] {
        &self.text_index
    }

    /// The command, with the caller's options set in it.
    pub fn command<'a>(&'a self, arena: &'a Arena) -> crate::Result<Command<'a>> {
        self.read_command(arena, &clock::from_local)
            .map_err(|error| self.locate(error))
    }

    fn read_command<'a>(
        &'a self,
        arena: &'a Arena,
        from_local: FromLocal<'a>,
    ) -> Result<Command<'a>> {
        let mut command = match &self.bson {
            Some(bytes) => Command::from_bson(bytes, arena)?,
            None => Command::from_text(&self.text, arena, from_local)?,
        };
        command.is_query |= self.is_query;
        for (name, document) in &self.options {
            command.set_option(
                name,
                Parser::for_pipeline(document, arena, from_local)
                    .only_value()
                    .map_err(|error| error.within(name))?,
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
        options: &QueryOptions,
        evaluate: Evaluator<'_>,
        recorder: &Recorder,
    ) -> Result<Parsed> {
        let arena = Arena::new();
        let _stopped_clock = clock::Stopped::at(recorder.time());
        let evaluate = &|expr: &Expr, collation: &Collation| {
            if !expr.is_volatile() {
                return evaluate(expr, collation);
            }
            let answer = recorder.answer(|| evaluate(expr, collation).map(Some))?;
            Ok(answer.unwrap_or(Constant::MISSING))
        };
        let from_local = |shown| recorder.moment(shown);
        let command = self.read_command(&arena, &from_local)?;
        let start = match &command.target {
            Target::Collection(name) => Some(name.clone()),
            Target::Unnamed | Target::Database => None,
        };
        let binding = Binding::new(&catalog.0, start, options.strict)?;
        binding
            .reading
            .set_field_uses(field_uses::of(command.pipeline));
        if matches!(command.hint, Some(parse::Hint::Natural { .. })) {
            binding.reading.keep_storage_order();
        }
        let settings = Settings {
            strict: options.strict,
            javascript_refusal: options.javascript_refusal(),
            evaluate,
            catalog: &RecordedCatalog {
                binding: &binding,
                recorder,
            },
            text_index: &self.text_index,
            similarity: self
                .similarity
                .as_deref()
                .map(Similarity::parse)
                .transpose()?,
        };
        let (plan, collation) = parse::parse(&command, settings)?;
        Ok(Parsed {
            plan,
            collation,
            binding,
        })
    }
}

/// Collections' metadata, by way of the planning snapshot.
struct RecordedCatalog<'a> {
    binding: &'a Binding,
    recorder: &'a Recorder,
}

impl parse::Catalog for RecordedCatalog<'_> {
    fn metadata(&self, collection: &Collection) -> Result<Option<Constant>> {
        self.recorder.answer(|| self.binding.metadata(collection))
    }
}
