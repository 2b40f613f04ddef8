//! The parser: from a command, as values, to a logical plan. It raises MongoDB's codes, at places in the text.

mod bucket;
mod command;
mod densify;
mod expression;
mod find;
mod forms;
mod fusion;
mod geo;
mod group;
mod hint;
mod irregular;
mod javascript;
mod join;
mod json_schema;
mod known;
mod metadata;
mod options;
mod pipeline;
mod projection;
mod query;
mod score;
mod search;
mod sort;
mod stage;
mod store;
mod variables;
mod vector;
mod window;
mod window_function;

pub use aggrow_functions::vector::Similarity;
use aggrow_functions::{Named, Parameter};
use aggrow_value::{
    Code, Collation, Constant, Path, Result, Span, Value, Variable, bail, ensure, error, suggestion,
};
pub use command::{Command, Target};
pub use find::Find;
use geo::Nearness;
pub use hint::{Hint, ID_INDEX, index_collation, indexes_of};
pub use known::{Category, supported};
use pipeline::{Place, default_collation, stage_list};
use variables::Variables;
pub use vector::VectorIndex;

use crate::{Collection, Evaluator, Expr, Origin, Plan, optimize};

/// What is known about collections before they are read.
pub trait Catalog {
    /// A collection's `options` and `indexes`, as mongodump writes them, and its `searchIndexes`. One that its database
    /// lacks has `isAbsent`.
    fn metadata(&self, collection: &Collection) -> Result<Option<Constant>>;
}

/// What parsing needs besides the command.
#[derive(Clone, Copy)]
pub struct Settings<'a> {
    /// Refuse what aggrow accepts and MongoDB does not.
    pub strict: bool,
    pub evaluate: Evaluator<'a>,
    pub catalog: &'a dyn Catalog,
    /// Paths and weights that replace the text index of the command's collection.
    pub text_index: &'a [(String, u32)],
    /// Replaces that of a vector index.
    pub similarity: Option<Similarity>,
    /// Why no JavaScript may run, if none may.
    pub javascript_refusal: Option<&'a str>,
}

/// The plan, and the collation that it runs under: the command's, or else its collection's.
pub fn parse(command: &Command<'_>, settings: Settings<'_>) -> Result<(Plan, Collation)> {
    let collection = (command.target != Target::Database).then_some(Collection::Start);
    let collation = match (command.collation, &collection) {
        (Some(written @ Value::Object([_, ..])), _) => Collation::parse(written)?,
        (_, Some(collection)) => {
            default_collation(settings.catalog.metadata(collection)?.as_ref())?
        }
        (_, None) => Collation::default(),
    };
    let mut parser = Parser::new(command.source, settings, collation);
    parser.is_named = matches!(command.target, Target::Collection(_));
    parser.has_collection = collection.is_some();
    parser.allows_where = !settings.strict || command.is_query;
    if command.is_query {
        parser.near = Nearness::Allowed;
    }
    ensure!(
        !settings.strict || depth(command.pipeline) <= STRICT_DEPTH,
        Code::OVERFLOW,
        "the pipeline nests more than {STRICT_DEPTH} levels deep"
    );
    parser.bind_command_variables(command.variables)?;
    let (mut plan, rest) = parser.start(collection, stage_list(command.pipeline)?)?;
    if let Some(find) = command.find
        && let Some(projection) = find.projection()
    {
        plan.stages.extend(parser.stages(&rest[..rest.len() - 1])?);
        plan.stages
            .extend(parser.find_projection(find, projection)?);
    } else {
        plan.stages.extend(parser.stages(rest)?);
    }
    if let Some(hint) = command.hint {
        parser.apply_hint(hint, &mut plan)?;
    }
    if parser.reads_location {
        geo::give_locations(&mut plan);
    }
    let has_origin = !matches!(plan.origin, Origin::Input);
    ensure!(
        has_origin,
        Code::INVALID_NAMESPACE,
        "without a collection, the first stage must be $documents"
    );
    Ok((plan, parser.collation))
}

/// How deep MongoDB lets the objects and arrays of a pipeline nest.
const STRICT_DEPTH: usize = 200;

fn depth(value: Value<'_>) -> usize {
    match value {
        Value::Object(fields) => {
            1 + fields
                .iter()
                .map(|&(_, inner)| depth(inner))
                .max()
                .unwrap_or(0)
        }
        Value::Array(items) => 1 + items.iter().map(|&item| depth(item)).max().unwrap_or(0),
        _ => 0,
    }
}

/// The state of one parse. Each file of this module adds the methods for its part of the language.
struct Parser<'a> {
    source: &'a str,
    settings: Settings<'a>,
    collation: Collation,
    variables: Variables,
    /// Whether the command names its collection.
    is_named: bool,
    has_collection: bool,
    place: Place,
    /// The variables of the lookups around the stage that is being read.
    visible: Vec<Variable>,
    /// Whether the query that is being read may hold a `$text`.
    allows_text: bool,
    allows_where: bool,
    near: Nearness,
    /// Whether anything reads `{$meta: "geoNearPoint"}`.
    reads_location: bool,
}

impl<'a> Parser<'a> {
    fn new(source: &'a str, settings: Settings<'a>, collation: Collation) -> Parser<'a> {
        Parser {
            source,
            settings,
            collation,
            variables: Variables::new(),
            is_named: false,
            has_collection: false,
            place: Place::default(),
            visible: Vec::new(),
            allows_text: false,
            allows_where: true,
            near: Nearness::Refused,
            reads_location: false,
        }
    }

    /// Where a name or a string of the pipeline was written.
    fn span(&self, text: &str) -> Option<Span> {
        Span::locate(self.source, text)
    }

    /// Runs a step of the parse, and points its error at `text` unless it has a closer place.
    fn at<T>(&mut self, text: &str, step: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        step(self).map_err(|error| error.at(self.span(text)))
    }

    /// Parses an object of arguments. Of several faults it reports that of the earliest argument, as MongoDB does;
    /// `late` has the codes of the checks that wait for all arguments.
    fn in_written_order<T>(
        &mut self,
        arguments: Value<'_>,
        late: &[Code],
        parse: impl Fn(&mut Self, Value<'_>) -> Result<T>,
    ) -> Result<T> {
        parse(self, arguments).map_err(|error| {
            let fields = arguments.as_object().unwrap_or_default();
            let mut faults = (1..fields.len())
                .filter_map(|count| parse(self, Value::Object(&fields[..count])).err());
            faults
                .find(|fault| !late.contains(&fault.code()))
                .unwrap_or(error)
        })
    }

    fn path(&mut self, text: &str) -> Result<Path> {
        self.at(text, |_| Path::parse(text))
    }

    fn evaluate(&self, expr: &Expr) -> Result<Constant> {
        (self.settings.evaluate)(expr, &self.collation)
    }

    /// The value of an expression that must read no document.
    fn constant(&mut self, written: Value<'_>, if_not: Code, what: &str) -> Result<Constant> {
        let mut expr = self.expression(written)?;
        optimize::fold(&mut expr, self.settings.evaluate, &self.collation)?;
        expr.as_constant()
            .cloned()
            .ok_or_else(|| error!(if_not, "{what} must be a constant, not {written}"))
    }

    /// The arguments in an object, in the order of the parameters; `Missing` for one that is left out.
    fn named<'v>(
        &self,
        operator: &str,
        arguments: Value<'v>,
        named: &Named,
    ) -> Result<Vec<Value<'v>>> {
        let Value::Object(fields) = arguments else {
            bail!(
                named.if_not_object,
                "{operator} takes an object of arguments, not {}",
                arguments.type_name()
            );
        };
        let mut values = vec![Value::Missing; named.parameters.len()];
        let names = || named.parameters.iter().map(|parameter| parameter.name);
        for &(name, value) in fields {
            let Some(index) = names().position(|known| known == name) else {
                let error = error!(
                    named.if_unknown,
                    "{operator} has no argument {name:?}{}",
                    suggestion(name, names())
                );
                return Err(error.at(self.span(name)));
            };
            values[index] = value;
        }
        for (parameter, value) in named.parameters.iter().zip(&values) {
            if let (
                &Parameter {
                    name,
                    if_omitted: Some(code),
                    ..
                },
                Value::Missing,
            ) = (parameter, value)
            {
                bail!(code, "{operator} needs the argument {name:?}");
            }
        }
        Ok(values)
    }
}
