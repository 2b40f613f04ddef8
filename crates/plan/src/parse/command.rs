//! The forms in which a pipeline arrives: an array of stages, a call pasted from mongosh, or an `aggregate` or
//! `find` command.

use aggrow_value::text::{FromLocal, Parser};
use aggrow_value::{
    Arena, Code, Error, Field, Result, Span, Type, Value, bail, bson, ensure, error, suggestion,
};

use super::Hint;
use super::find::{self, Find};

/// Options that choose how a server works, and cannot change the answer.
const IGNORED_OPTIONS: &[&str] = &[
    "$db",
    "allowDiskUse",
    "batchSize",
    "bypassDocumentValidation",
    "comment",
    "cursor",
    "lsid",
    "maxTimeMS",
    "readConcern",
    "readPreference",
    "writeConcern",
];

/// A command, before its stages are parsed.
pub struct Command<'a> {
    /// The text that the values borrow from; empty if they came from BSON.
    pub source: &'a str,
    pub target: Target,
    pub pipeline: Value<'a>,
    pub variables: &'a [Field<'a>],
    pub collation: Option<Value<'a>>,
    pub hint: Option<Hint<'a>>,
    /// The `find` that the pipeline stands for, if it does.
    pub find: Option<Find<'a>>,
    /// Whether the pipeline stands for a `find`, a `count` or a `distinct`, in which alone MongoDB takes `$where`.
    pub is_query: bool,
}

/// What a command runs on.
#[derive(Debug, PartialEq)]
pub enum Target {
    /// A bare array of stages names nothing.
    Unnamed,
    Collection(String),
    /// `db.aggregate(...)`, whose first stage makes the documents.
    Database,
}

impl<'a> Command<'a> {
    pub fn from_text(
        source: &'a str,
        arena: &'a Arena,
        from_local: FromLocal<'a>,
    ) -> Result<Command<'a>> {
        let mut parser = Parser::for_pipeline(source, arena, from_local);
        let command = match parser.peek() {
            Some('[' | '{') => Command::from_value(source, parser.value()?, arena)?,
            _ => Command::from_call(source, &mut parser)?,
        };
        parser.eat(';');
        parser.finish()?;
        Ok(command)
    }

    pub fn from_bson(document: &'a [u8], arena: &'a Arena) -> Result<Command<'a>> {
        bson::check(Type::Object, document, 0)?;
        Command::from_value("", bson::decode(Type::Object, document, arena)?, arena)
    }

    pub(super) fn new(source: &'a str, target: Target, pipeline: Value<'a>) -> Command<'a> {
        Command {
            source,
            target,
            pipeline,
            variables: &[],
            collation: None,
            hint: None,
            find: None,
            is_query: false,
        }
    }

    fn from_value(source: &'a str, value: Value<'a>, arena: &'a Arena) -> Result<Command<'a>> {
        let Value::Object(fields) = value else {
            return Ok(Command::new(source, Target::Unnamed, value));
        };
        if let [("find", _), ..] = fields {
            return Find { fields }.command(source, arena);
        }
        let target = match value.get("aggregate") {
            Value::Missing if value.get("pipeline").is_missing() => {
                return Ok(Command::new(
                    source,
                    Target::Unnamed,
                    Value::array(arena, [value]),
                ));
            }
            Value::Missing => Target::Unnamed,
            Value::String(name) => Target::Collection(name.to_owned()),
            one if one.as_exact_i64() == Some(1) => Target::Database,
            other => bail!(
                Code::INVALID_NAMESPACE,
                "aggregate takes a collection's name or 1, not {other}"
            ),
        };
        let mut command = Command::new(source, target, value.get("pipeline"));
        let options = fields
            .iter()
            .filter(|(name, _)| !matches!(*name, "aggregate" | "pipeline"));
        for &(name, value) in options {
            command.set_option(name, value)?;
        }
        Ok(command)
    }

    /// `db.NAME.aggregate(...)`, with `db["NAME"]`, `db.getCollection("NAME")` and a trailing `.pretty()`.
    fn from_call(source: &'a str, parser: &mut Parser<'a>) -> Result<Command<'a>> {
        let refused = |word, message: &str| {
            Error::new(Code::FAILED_TO_PARSE, message).at(Span::locate(source, word))
        };
        let first = parser.word();
        if first != "db" {
            return Err(refused(
                first,
                "a pipeline is [{$stage: ...}, ...], or db.collection.aggregate([...])",
            ));
        }
        let mut names = Vec::new();
        let arguments = loop {
            let (word, arguments) = if parser.peek() == Some('[') {
                ("getCollection", parser.list('[', ']')?)
            } else {
                parser.expect('.')?;
                let word = parser.word();
                if parser.peek() != Some('(') {
                    names.push(word);
                    continue;
                }
                (word, parser.list('(', ')')?)
            };
            match (word, arguments) {
                ("aggregate", _) => break arguments,
                ("getCollection", [Value::String(name)]) => names.push(name),
                _ => {
                    return Err(refused(
                        word,
                        "of the methods of mongosh, only aggregate() can be run; a find can be given as {find: NAME, filter: ...}",
                    ));
                }
            }
        };
        while parser.eat('.') {
            let method = parser.word();
            if !matches!(method, "pretty" | "toArray") {
                return Err(refused(
                    method,
                    "only pretty() and toArray() can follow aggregate()",
                ));
            }
            parser.list('(', ')')?;
        }
        let target = if names.is_empty() {
            Target::Database
        } else {
            Target::Collection(names.join("."))
        };
        let (pipeline, options) = match *arguments {
            [pipeline @ Value::Array(_)] => (pipeline, &[][..]),
            [pipeline @ Value::Array(_), Value::Object(options)] => (pipeline, options),
            _ => (Value::Array(arguments), &[][..]),
        };
        let mut command = Command::new(source, target, pipeline);
        for &(name, value) in options {
            command.set_option(name, value)?;
        }
        Ok(command)
    }

    /// Sets an option of the command, such as `let` or `collation`.
    pub fn set_option(&mut self, name: &str, value: Value<'a>) -> Result<()> {
        let span = Span::locate(self.source, name);
        match (name, value) {
            ("let", Value::Object(variables)) => self.variables = variables,
            ("collation", Value::Object(_)) => self.collation = Some(value),
            ("let" | "collation", _) => {
                ensure!(
                    value.is_nullish(),
                    Code::TYPE_MISMATCH,
                    "{name} takes an object, not {}",
                    value.type_name()
                );
            }
            ("explain", _) => {
                return Err(
                    Error::unsupported("the explain option; use `aggrow explain`").at(span),
                );
            }
            ("hint", _) => self.hint = Hint::parse(value).map_err(|error| error.at(span))?,
            _ if IGNORED_OPTIONS.contains(&name) => {}
            _ => {
                let (command, own) = match self.find {
                    Some(_) => ("find", [find::CLAUSES, find::CURSOR_OPTIONS].concat()),
                    None => ("aggregate", Vec::new()),
                };
                let known = IGNORED_OPTIONS
                    .iter()
                    .copied()
                    .chain(["let", "collation", "hint"])
                    .chain(own);
                let hint = suggestion(name, known);
                return Err(error!(
                    Code::UNKNOWN_ARGUMENT,
                    "{command} has no option {name:?}{hint}"
                )
                .at(span));
            }
        }
        Ok(())
    }
}
