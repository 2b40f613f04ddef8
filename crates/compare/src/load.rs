//! Copies the collections, views and indexes that a pipeline needs into the scratch database.
//!
//! MongoDB wants a unique `_id` in each document. Where a file has none, or the same twice, its documents are stored
//! with their positions as `_id`, and hidden stages give them back as the file has them.

use aggrow_engine::{Pipeline, PreparedQuery, Query, QueryInput, Request, printable};
use aggrow_plan::parse::{Command, Target};
use aggrow_plan::{Collection, Expr, Origin, Plan, Stage, Variable};
use aggrow_value::{Arena, Collation, Constant, Field, Path, Value, bson, sort_key, text};
use hashbrown::HashSet;
use mongodb::bson::RawDocumentBuf;

use crate::answer::{Result, decode, encode, split};
use crate::runner::Runner;
use crate::{Server, Trouble, indexes};

const UNNAMED: &str = "aggrow_input";
const ORIGINAL_ID: &str = "aggrow_original_id";

#[derive(Clone, Copy, PartialEq)]
pub enum Ids {
    Unique,
    Absent,
    Irregular,
}

#[derive(Clone)]
pub struct Loaded {
    /// Its files and its text index, which tell whether the next pipeline can use it too.
    identity: String,
    /// The collection that holds its documents.
    pub stored_as: String,
    pub ids: Ids,
}

impl Ids {
    pub fn of(runner: &Runner, collection: &Collection, collation: &Collation) -> Result<Ids> {
        let mut plan = Plan::scan(collection.clone());
        let mut seen = HashSet::new();
        let mut count = 0;
        let id = Expr::Path(Variable::ROOT, Path::split("_id"));
        plan.stages
            .push(Stage::Replace(Expr::Object(vec![("_id".into(), id)]), None));
        let mut is_irregular = false;
        runner.stream(plan, |bytes| {
            for id in decode(bytes, &Arena::new())?
                .iter()
                .map(|document| document.get("_id"))
            {
                let mut key = Vec::new();
                sort_key::write(id, collation, &mut key);
                is_irregular |= matches!(id, Value::Array(_) | Value::Regex(_) | Value::Undefined);
                seen.extend((!id.is_missing()).then_some(key));
                count += 1;
            }
            Ok::<_, Trouble>(())
        })?;
        Ok(match seen.len() {
            distinct if distinct == count && !is_irregular => Ids::Unique,
            0 => Ids::Absent,
            _ => Ids::Irregular,
        })
    }

    pub fn restoring_stages(self, arena: &Arena) -> &[Value<'_>] {
        let stages = match self {
            Ids::Unique => return &[],
            Ids::Absent => "[{$unset: '_id'}]",
            Ids::Irregular => arena.alloc_str(&format!(
                "[{{$set: {{_id: '${ORIGINAL_ID}'}}}}, {{$unset: '{ORIGINAL_ID}'}}]"
            )),
        };
        text::parse(stages, arena)
            .ok()
            .and_then(|stages| stages.as_array())
            .expect("they are valid")
    }
}

pub fn start_name<'c>(command: &'c Command<'_>) -> &'c str {
    if let Target::Collection(name) = &command.target {
        name
    } else {
        UNNAMED
    }
}

impl Server {
    /// Empties the scratch database.
    pub fn unload(&mut self) -> Result<()> {
        self.loaded.clear();
        self.write(|database| database.drop().run())
    }

    pub(crate) fn load(
        &mut self,
        query: &Query,
        pipeline: &Pipeline,
        command: &Command<'_>,
    ) -> Result<()> {
        let runner = Runner::new(query)?;
        let mut done = Vec::new();
        let mut needed = Vec::new();
        for QueryInput {
            collection,
            located,
        } in PreparedQuery::of(query).inputs()?
        {
            let name = match &collection {
                Collection::Named(name) => name,
                Collection::Qualified { database, .. } => {
                    return Err(Trouble(printable(&format!(
                        "MongoDB cannot join a collection of another database, such as {database:?}"
                    ))));
                }
                _ => start_name(command),
            }
            .to_owned();
            needed.push((name, collection, located.metadata()?, located.names()));
        }
        let default = needed
            .iter()
            .find(|(_, collection, ..)| *collection == Collection::Start)
            .and_then(|(_, _, metadata, _)| metadata.clone());
        let collation = command.collation.or(default
            .as_ref()
            .map(|start| start.get().get("options").get("collation")));
        for (name, collection, metadata, files) in &needed {
            if done.contains(&name) {
                continue;
            }
            done.push(name);
            let arena = Arena::new();
            let metadata = metadata.as_ref().map_or(Value::Missing, Constant::get);
            let given = if *collection == Collection::Start {
                Request::of(pipeline).text_index()
            } else {
                &[]
            };
            let plan = PreparedQuery::of(query).written_plan();
            let aliases = needed.iter().filter(|(other, ..)| other == name);
            let measures = Vec::from_iter(
                aliases.flat_map(|(_, alias, ..)| indexes::measures(plan, alias, None)),
            );
            let indexes = indexes::needed(metadata, given, &measures, &arena);
            let identity = format!("{files:?} {}", Value::Array(&indexes));
            let options = metadata.get("options");
            if self
                .loaded
                .get(name)
                .is_none_or(|loaded| loaded.identity != identity)
            {
                let ids = match options.get("viewOn") {
                    Value::Missing => Ids::of(
                        &runner,
                        collection,
                        &Collation::parse_stored(options.get("collation"))?,
                    )?,
                    _ => Ids::Unique,
                };
                let stored_as = if ids == Ids::Unique {
                    name.clone()
                } else {
                    format!("aggrow_stored.{name}")
                };
                self.create(
                    &stored_as,
                    ["viewOn", "pipeline", "collation"].map(|option| (option, options.get(option))),
                )?;
                if options.get("viewOn").is_missing() {
                    self.insert(&runner, collection, &stored_as, ids)?;
                }
                if !indexes.is_empty() {
                    self.command(Value::Object(&[
                        ("createIndexes", Value::String(&stored_as)),
                        ("indexes", Value::Array(&indexes)),
                    ]))?;
                }
                self.loaded.insert(
                    name.clone(),
                    Loaded {
                        identity,
                        stored_as,
                        ids,
                    },
                );
            }
            // A view can be read only under its own collation, so each pipeline gets a new one.
            let Loaded { stored_as, ids, .. } = &self.loaded[name];
            if *ids != Ids::Unique {
                let fuses = matches!(&plan.origin, Origin::Scan(scan) if scan.has_row_ids)
                    && command.hint.is_none();
                if fuses || !measures.is_empty() {
                    return Err(Trouble(printable(&format!(
                        "MongoDB can run a fusion, or a query by distance, only if each document of {name:?} has an _id of its own"
                    ))));
                }
                let stages = Value::Array(ids.restoring_stages(&arena));
                let collation = collation.unwrap_or(Value::Missing);
                self.create(
                    name,
                    [
                        ("viewOn", Value::String(stored_as)),
                        ("pipeline", stages),
                        ("collation", collation),
                    ],
                )?;
            }
        }
        Ok(())
    }

    fn create(&self, name: &str, options: [Field<'_>; 3]) -> Result<()> {
        self.write(|database| database.collection::<RawDocumentBuf>(name).drop().run())?;
        let fields = [("create", Value::String(name))]
            .into_iter()
            .chain(options)
            .filter(|(_, value)| !value.is_missing());
        self.command(Value::Object(&fields.collect::<Vec<_>>()))
    }

    fn insert(&self, runner: &Runner, collection: &Collection, name: &str, ids: Ids) -> Result<()> {
        let mut position = 0;
        runner.stream(Plan::scan(collection.clone()), |bytes| {
            let mut documents = Vec::new();
            let arena = Arena::new();
            for document in split(bytes) {
                position += 1;
                documents.push(RawDocumentBuf::from_bytes(if ids == Ids::Unique {
                    document.to_vec()
                } else {
                    let fields = bson::decode_document(document, &arena)?.iter();
                    let fields = fields.map(|&(name, value)| {
                        (if name == "_id" { ORIGINAL_ID } else { name }, value)
                    });
                    encode(Value::object(
                        &arena,
                        [("_id", Value::Long(position))].into_iter().chain(fields),
                    ))
                })?);
            }
            match documents.is_empty() {
                true => Ok(()),
                false => self.write(|database| {
                    database
                        .collection::<RawDocumentBuf>(name)
                        .insert_many(&documents)
                        .run()
                        .map(drop)
                }),
            }
        })
    }
}
