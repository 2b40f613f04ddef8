//! One pipeline on both sides: its answers, its times, and the stage at which the two part.

use std::path::Path;
use std::time::{Duration, Instant};

use aggrow_engine::{Catalog, Engine, Pipeline, PreparedQuery, Query, Request, printable};
use aggrow_plan::parse::{Command, Hint, ID_INDEX, Target, indexes_of};
use aggrow_plan::{Collection, Plan};
use aggrow_value::{Arena, Code, Collation, Value, codes};
use hashbrown::HashSet;

use crate::answer::{Result, decode, documents, encode};
use crate::decide::{Provenance, decide};
use crate::load::{Ids, start_name};
use crate::runner::Runner;
use crate::{Answer, Reason, Server, Trouble, Verdict};

codes! { NAMESPACE_NOT_FOUND = 26 }

/// Errors that are aggrow's or its files', and no answer to the pipeline.
const OWN_CODES: [Code; 5] = [
    Code::INTERNAL,
    NAMESPACE_NOT_FOUND,
    Code::NO_SUCH_PATH,
    Code::FILE_STREAM_FAILED,
    Code::NOT_IMPLEMENTED,
];

pub struct Subject<'s> {
    pub engine: &'s Engine,
    pub pipeline: &'s Pipeline,
    pub catalog: &'s Catalog,
}

pub struct Outcome {
    pub verdict: Verdict,
    /// aggrow's, unless it fails.
    pub documents: Option<usize>,
    /// The number and the name of the first stage after which the answers differ.
    pub parting: Option<(usize, String)>,
    pub timing: Option<Timing>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy)]
pub struct Timing {
    pub runs: usize,
    pub aggrow: Duration,
    pub mongodb: Duration,
    pub load: Duration,
}

impl Timing {
    pub fn ratio(&self) -> f64 {
        self.mongodb.as_secs_f64() / self.aggrow.as_secs_f64()
    }
}

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<Duration> {
    let start = Instant::now();
    work().map(|_| start.elapsed())
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    (times[times.len() / 2] + times[(times.len() - 1) / 2]) / 2
}

fn stage_name<'v>(stage: &Value<'v>) -> &'v str {
    stage
        .as_object()
        .and_then(<[_]>::first)
        .map_or("", |(name, _)| name)
}

/// The hint, if every collection can follow it.
fn forwarded_hint(command: &Command<'_>) -> Value<'static> {
    match command.hint {
        Some(Hint::Natural { is_reversed: true }) => Value::Object(&[("$natural", Value::Int(-1))]),
        Some(hint) if hint.names(ID_INDEX) => ID_INDEX.get("name"),
        _ => Value::Missing,
    }
}

/// The server has no other index than that on `_id`, and text indexes.
fn refuse_other_hint(command: &Command<'_>, query: &Query) -> Result<()> {
    let Some(hint) = command.hint.filter(|hint| !hint.names(ID_INDEX)) else {
        return Ok(());
    };
    for input in PreparedQuery::of(query).inputs()? {
        let metadata = input.located.metadata()?;
        let indexes = metadata.iter().flat_map(|own| indexes_of(own.get()));
        if indexes.copied().any(|index| hint.names(index)) {
            return Err(Trouble(
                "compare cannot follow a hint on an index of the dump; leave it out".to_owned(),
            ));
        }
    }
    Ok(())
}

/// The command as BSON, on that collection and with those stages. A `find` stays as it is.
fn encoded(command: &Command<'_>, target: Value<'_>, stages: Value<'_>) -> Vec<u8> {
    let mut fields = match command.find {
        Some(find) => {
            let is_replaced =
                |name: &str| matches!(name, "let" | "collation" | "batchSize" | "singleBatch");
            find.fields
                .iter()
                .copied()
                .filter(|(name, _)| !is_replaced(name))
                .collect()
        }
        None => vec![
            ("aggregate", target),
            ("pipeline", stages),
            ("cursor", Value::Object(&[])),
            ("hint", forwarded_hint(command)),
        ],
    };
    fields.extend(
        (!command.variables.is_empty()).then_some(("let", Value::Object(command.variables))),
    );
    fields.extend(command.collation.map(|collation| ("collation", collation)));
    fields.retain(|(_, value)| !value.is_missing());
    encode(Value::Object(&fields))
}

/// The command that the server is sent.
fn for_server(command: &Command<'_>, stages: Value<'_>, server: &Server) -> Vec<u8> {
    let arena = Arena::new();
    let list = stages.as_array().unwrap_or_default();
    let starts_itself =
        command.target == Target::Unnamed && list.first().map(stage_name) == Some("$documents");
    match server.loaded.get(start_name(command)) {
        _ if starts_itself || command.target == Target::Database => {
            encoded(command, Value::Int(1), stages)
        }
        Some(loaded) if loaded.ids != Ids::Unique && stages.as_array().is_some() => {
            // A text search must stay first.
            let searches = list
                .first()
                .is_some_and(|first| first.get("$match").to_string().contains("$text"));
            let (search, rest) = list.split_at(searches.into());
            let stages = [search, loaded.ids.restoring_stages(&arena), rest].concat();
            encoded(
                command,
                Value::String(&loaded.stored_as),
                Value::Array(&stages),
            )
        }
        _ => encoded(command, Value::String(start_name(command)), stages),
    }
}

impl Subject<'_> {
    fn command<'a>(&'a self, arena: &'a Arena) -> Result<Command<'a>> {
        let command = Request::of(self.pipeline).command(arena)?;
        if command
            .pipeline
            .as_array()
            .unwrap_or_default()
            .iter()
            .any(|stage| ["$out", "$merge"].contains(&stage_name(stage)))
        {
            return Err(Trouble(
                "compare writes no collection; leave out $out or $merge".to_owned(),
            ));
        }
        Ok(command)
    }

    fn answer(&self, pipeline: &Pipeline) -> Result<(Option<Query>, Answer)> {
        let (query, documents) = match self.engine.prepare(pipeline, self.catalog) {
            Ok(query) => (Some(query.clone()), documents(&query)),
            Err(error) => (None, Err(error)),
        };
        match documents {
            Ok(bytes) => Ok((query, Answer::Documents(bytes))),
            Err(error) if OWN_CODES.contains(&Code(error.code())) => Err(error.into()),
            Err(error) => Ok((
                query,
                Answer::Error(error.code(), error.message().to_owned()),
            )),
        }
    }

    pub fn against_file(&self, path: &Path) -> Result<Outcome> {
        let arena = Arena::new();
        self.command(&arena)?;
        let (mut theirs, loss) = Answer::open(path)?;
        let (query, ours) = self.answer(self.pipeline)?;
        let warnings = query.iter().flat_map(Query::warnings).collect();
        if let (Some(query), Answer::Error(..)) = (&query, &ours) {
            // An input that cannot be read is trouble, and no answer.
            let runner = Runner::new(query)?;
            for input in PreparedQuery::of(query).inputs()? {
                runner.stream(Plan::scan(input.collection), |_| Ok::<_, Trouble>(()))?;
            }
        }
        let provenance = Provenance {
            loss,
            has_indexes: false,
        };
        let mut verdict = decide(query.as_ref(), &ours, &theirs, provenance)?;
        if let (false, Some(query)) = (verdict.agrees(), &query)
            && drop_generated_ids(query, &ours, &mut theirs)?
        {
            verdict = with_generated_ids(decide(Some(query), &ours, &theirs, provenance)?);
        }
        Ok(Outcome {
            verdict,
            documents: ours.count(),
            parting: None,
            timing: None,
            warnings,
        })
    }

    /// The first run gives the answers and warms both sides; `runs` more are timed.
    pub fn against_server(&self, server: &mut Server, runs: usize) -> Result<(Outcome, Answer)> {
        let arena = Arena::new();
        let command = self.command(&arena)?;
        let has_indexes = server.scratch.is_none();
        if has_indexes && command.target == Target::Unnamed {
            return Err(Trouble(
                "--existing needs a collection: db.NAME.aggregate([...]), or --from NAME"
                    .to_owned(),
            ));
        }
        if command.is_query
            && command.find.is_none()
            && command.pipeline.to_string().contains("$where:")
        {
            return Err(Trouble(
                "a count or a distinct is compared as a pipeline, where MongoDB takes no $where; compare its find".to_owned(),
            ));
        }
        let (query, ours) = self.answer(self.pipeline)?;
        if let Some(query) = &query {
            refuse_other_hint(&command, query)?;
        }
        let warnings = query.iter().flat_map(Query::warnings).collect();
        let load = timed(|| {
            query
                .iter()
                .filter(|_| !has_indexes)
                .try_for_each(|query| server.load(query, self.pipeline, &command))
        })?;
        let loaded = server.loaded.get(start_name(&command));
        if command.find.is_some() && loaded.is_some_and(|loaded| loaded.ids != Ids::Unique) {
            return Err(Trouble(
                "to compare a find, each document needs a unique _id; write it as a pipeline"
                    .to_owned(),
            ));
        }
        let sent = for_server(&command, command.pipeline, server);
        let mut theirs = server.aggregate(&sent)?;
        let provenance = Provenance {
            has_indexes,
            ..Provenance::default()
        };
        let mut timing = None;
        if runs > 0 && ours.count().and(theirs.count()).is_some() {
            let both = (0..runs).map(|_| {
                Ok((
                    timed(|| self.answer(self.pipeline))?,
                    timed(|| server.aggregate(&sent))?,
                ))
            });
            let (aggrow, mongodb) = both.collect::<Result<(Vec<_>, Vec<_>)>>()?;
            timing = Some(Timing {
                runs,
                aggrow: median(aggrow),
                mongodb: median(mongodb),
                load,
            });
        }
        let mut verdict = decide(query.as_ref(), &ours, &theirs, provenance)?;
        if let (false, true, Some(query)) = (verdict.agrees(), has_indexes, &query)
            && drop_generated_ids(query, &ours, &mut theirs)?
        {
            verdict = with_generated_ids(decide(Some(query), &ours, &theirs, provenance)?);
        }
        let parting = if matches!(verdict, Verdict::Different(_)) && command.find.is_none() {
            self.parting(&command, server, provenance)?
        } else {
            None
        };
        Ok((
            Outcome {
                verdict,
                documents: ours.count(),
                parting,
                timing,
                warnings,
            },
            theirs,
        ))
    }

    /// Runs ever longer beginnings of the pipeline on both sides. Stage 0 is the input.
    fn parting(
        &self,
        command: &Command<'_>,
        server: &Server,
        provenance: Provenance,
    ) -> Result<Option<(usize, String)>> {
        let stages = command.pipeline.as_array().unwrap_or_default();
        let target = match &command.target {
            Target::Unnamed => Value::Missing,
            Target::Collection(name) => Value::String(name),
            Target::Database => Value::Int(1),
        };
        let name = |count: usize| {
            count.checked_sub(1).map_or("the input".to_owned(), |last| {
                printable(stage_name(&stages[last]))
            })
        };
        for count in usize::from(!provenance.has_indexes)..stages.len() {
            let start = Value::Array(&stages[..count]);
            let prefix = Request::of(self.pipeline).with_command(encoded(command, target, start));
            let (query, ours) = self.answer(&prefix)?;
            let mut theirs = server.aggregate(&for_server(command, start, server))?;
            if let (true, Some(query)) = (provenance.has_indexes, &query) {
                drop_generated_ids(query, &ours, &mut theirs)?;
            }
            if matches!(
                decide(query.as_ref(), &ours, &theirs, provenance)?,
                Verdict::Different(_)
            ) {
                return Ok(Some((count, name(count))));
            }
        }
        Ok(Some((stages.len(), name(stages.len()))))
    }
}

fn with_generated_ids(verdict: Verdict) -> Verdict {
    match verdict {
        Verdict::Identical => Verdict::Equivalent([Reason::GeneratedIds].into()),
        Verdict::Equivalent(reasons) => {
            Verdict::Equivalent(reasons.into_iter().chain([Reason::GeneratedIds]).collect())
        }
        other => other,
    }
}

/// If the input has no `_id`, takes each `_id` out of their answer that is an ObjectId which ours does not have.
fn drop_generated_ids(query: &Query, ours: &Answer, theirs: &mut Answer) -> Result<bool> {
    fn collect(value: Value<'_>, known: &mut HashSet<[u8; 12]>) {
        match value {
            Value::ObjectId(id) => {
                known.insert(id);
            }
            Value::Array(items) => items.iter().for_each(|&item| collect(item, known)),
            Value::Object(fields) => fields.iter().for_each(|&(_, inner)| collect(inner, known)),
            _ => {}
        }
    }
    fn strip<'a>(value: Value<'a>, known: &HashSet<[u8; 12]>, arena: &'a Arena) -> Value<'a> {
        match value {
            Value::Array(items) => Value::array(
                arena,
                Vec::from_iter(items.iter().map(|&item| strip(item, known, arena))),
            ),
            Value::Object([("_id", Value::ObjectId(id)), rest @ ..]) if !known.contains(id) => {
                strip(Value::Object(rest), known, arena)
            }
            Value::Object(fields) => Value::object(
                arena,
                Vec::from_iter(
                    fields
                        .iter()
                        .map(|&(name, inner)| (name, strip(inner, known, arena))),
                ),
            ),
            _ => value,
        }
    }
    let (Answer::Documents(ours), Answer::Documents(theirs)) = (ours, theirs) else {
        return Ok(false);
    };
    let has_input = PreparedQuery::of(query)
        .inputs()?
        .iter()
        .any(|input| input.collection == Collection::Start);
    if !has_input
        || Ids::of(
            &Runner::new(query)?,
            &Collection::Start,
            &Collation::default(),
        )? != Ids::Absent
    {
        return Ok(false);
    }
    let arena = Arena::new();
    let mut known = HashSet::new();
    collect(Value::Array(&decode(ours, &arena)?), &mut known);
    let stripped: Vec<u8> = decode(theirs, &arena)?
        .into_iter()
        .flat_map(|document| encode(strip(document, &known, &arena)))
        .collect();
    Ok(std::mem::replace(theirs, stripped).len() != theirs.len())
}
