//! The commands that read documents. The planner takes `aggregate` and `find` as they are; `count` and `distinct` become
//! pipelines here.

use ::bson::{RawArrayBuf, RawDocumentBuf, rawdoc};
use aggrow_engine::{BsonChunks, Catalog, Distinct, Pipeline, PreparedQuery, Query, Request};
use aggrow_value::{Arena, Constant, Field, Result, Value, bail, bson, ensure};

use crate::commands::{Command, READ_ONLY, document, whole_number};
use crate::cursors::Cursor;
use crate::describe;
use crate::withheld::ScreenedQuery;

/// What a byte of a command becomes in its plans and their constants.
const PLAN_BYTES_PER_BYTE: usize = 12;

/// What a byte of BSON takes as a constant that the optimizer has computed.
const CONSTANT_BYTES_PER_BYTE: usize = 4;

impl<'a> Command<'a> {
    pub fn stage(&self, name: &'a str, operand: Value<'a>) -> Value<'a> {
        Value::object(self.arena, [(name, operand)])
    }

    /// A client never gets a file that is not named as data, such as a list of passwords in the served folder.
    fn catalog(&self) -> Result<Catalog> {
        Ok(self
            .shared
            .databases
            .catalog(Some(self.database))?
            .into_catalog())
    }

    pub fn prepare(&self, fields: &[Field<'_>], catalog: Catalog) -> Result<ScreenedQuery> {
        let command = document(fields)?;
        let mut pipeline = Pipeline::from_bson(command.as_bytes());
        if matches!(self.name, "count" | "distinct") {
            Request::mark_as_query(&mut pipeline);
        }
        let query = self.shared.engine.prepare(&pipeline, &catalog)?;
        ensure!(
            !PreparedQuery::of(&query).stores(),
            READ_ONLY,
            "aggrow serve is read-only, and refuses $out and $merge"
        );
        let start = fields
            .first()
            .and_then(|(_, collection)| collection.as_str());
        let constant_bytes = PreparedQuery::of(&query).constant_bytes();
        let screened = ScreenedQuery {
            plan_bytes: PLAN_BYTES_PER_BYTE * command.as_bytes().len()
                + CONSTANT_BYTES_PER_BYTE * constant_bytes,
            query,
            database: self.database.to_owned(),
            start: start.map(str::to_owned),
            catalog,
        };
        screened.check(self.shared)?;
        Ok(screened)
    }

    /// Those stages on a collection, with the command's collation and variables.
    pub fn pipeline(&self, collection: &str, stages: &[Value<'_>]) -> Result<Query> {
        let mut fields = vec![
            ("aggregate", Value::String(collection)),
            ("pipeline", Value::Array(stages)),
        ];
        fields.extend(["collation", "let", "hint"].map(|name| (name, self.get(name).or_null())));
        Ok(self.prepare(&fields, self.catalog()?)?.query)
    }

    pub fn namespace(&self, collection: &str) -> String {
        format!("{}.{collection}", self.database)
    }

    /// The stages for the command's query and skip, and for that limit.
    fn selection(&self, limit: Value<'a>) -> Result<Vec<Value<'a>>> {
        let mut stages = Vec::new();
        let query = self.object("query")?;
        if !query.is_empty() {
            stages.push(self.stage("$match", Value::Object(query)));
        }
        for (name, value) in [("$skip", self.get("skip")), ("$limit", limit)] {
            let count = whole_number(&name[1..], value)?.filter(|&count| count > 0);
            stages.extend(count.map(|count| self.stage(name, Value::Long(count))));
        }
        Ok(stages)
    }
}

/// BSON, some whole documents at a time.
pub fn chunks(query: &Query) -> Result<impl Iterator<Item = Result<Vec<u8>>> + use<>> {
    let chunks = query.run().and_then(BsonChunks::new)?;
    Ok(chunks.map(|chunk| chunk.map_err(Into::into)))
}

/// Shows each document of a chunk.
pub fn for_each(chunk: &[u8], mut visit: impl FnMut(Value<'_>)) -> Result<()> {
    let mut arena = Arena::new();
    for document in bson::documents(chunk) {
        arena.reset();
        visit(Value::Object(bson::decode_document(document, &arena)?));
    }
    Ok(())
}

fn aggregate_query(command: &Command<'_>) -> Result<ScreenedQuery> {
    let mut fields: Vec<Field<'_>> = command
        .own_fields()
        .filter(|(name, _)| *name != "explain")
        .collect();
    if let Some([Value::Object([("$collStats", options)]), rest @ ..]) =
        command.get("pipeline").as_array()
    {
        let made = Value::array(
            command.arena,
            [describe::collection_statistics(command, *options)?],
        );
        let first = command.stage("$documents", command.stage("$literal", made));
        fields.retain(|(name, _)| !matches!(*name, "aggregate" | "pipeline"));
        let stages = Value::array(
            command.arena,
            [first].into_iter().chain(rest.iter().copied()),
        );
        fields.splice(..0, [("aggregate", Value::Int(1)), ("pipeline", stages)]);
    }
    command.prepare(&fields, command.catalog()?)
}

pub fn aggregate(command: &Command<'_>) -> Result<Cursor> {
    let namespace = command.namespace(
        command
            .get("aggregate")
            .as_str()
            .unwrap_or("$cmd.aggregate"),
    );
    Cursor::open(namespace, aggregate_query(command)?)
}

fn find_query(command: &Command<'_>) -> Result<ScreenedQuery> {
    let fields: Vec<Field<'_>> = command.own_fields().collect();
    command.prepare(&fields, command.catalog()?)
}

pub fn find(command: &Command<'_>) -> Result<Cursor> {
    let namespace = command.namespace(command.collection()?);
    Cursor::open(namespace, find_query(command)?)
}

fn count_query(command: &Command<'_>) -> Result<Query> {
    command.allow_only("collation fields hint limit query skip")?;
    let limit = command.get("limit");
    let limit = limit
        .as_truncated_i64()
        .map_or(limit, |count| Value::Long(count.saturating_abs()));
    let stages = [
        command.selection(limit)?,
        vec![command.stage("$count", Value::String("n"))],
    ]
    .concat();
    command.pipeline(command.collection()?, &stages)
}

/// What a query that ends in `{$count: "n"}` says.
pub fn counted(query: &Query) -> Result<i64> {
    let mut count = 0;
    for chunk in chunks(query)? {
        for_each(&chunk?, |result| {
            count = result.get("n").as_exact_i64().unwrap_or_default();
        })?;
    }
    Ok(count)
}

pub fn count(command: &Command<'_>) -> Result<RawDocumentBuf> {
    document(&[("n", Value::integer(counted(&count_query(command)?)?))])
}

fn distinct_key(command: &Command<'_>) -> Result<Distinct> {
    command.allow_only("collation hint key query")?;
    Distinct::new(command.get("key"))
}

fn distinct_query(command: &Command<'_>, key: &Distinct) -> Result<Query> {
    let mut stages = command.selection(Value::Missing)?;
    stages.extend(key.stages(command.arena));
    command.pipeline(command.collection()?, &stages)
}

pub fn distinct(command: &Command<'_>) -> Result<RawDocumentBuf> {
    let key = distinct_key(command)?;
    let values = key.values(&distinct_query(command, &key)?)?;
    document(&[(
        "values",
        Value::Array(&values.iter().map(Constant::get).collect::<Vec<_>>()),
    )])
}

/// The plan is aggrow's own, as lines of text.
pub fn explain(command: &Command<'_>, is_run: bool) -> Result<RawDocumentBuf> {
    let query = match command.name {
        "aggregate" => aggregate_query(command)?.query,
        "find" => find_query(command)?.query,
        "count" => count_query(command)?,
        "distinct" => distinct_query(command, &distinct_key(command)?)?,
        other => bail!(
            READ_ONLY,
            "only aggregate, find, count and distinct can be explained, not {other:?}"
        ),
    };
    let lines = |text: String| text.lines().collect::<RawArrayBuf>();
    let namespace = command.namespace(command.collection().unwrap_or("$cmd.aggregate"));
    let plan = rawdoc! {"stage": "AGGROW", "lines": lines(query.explain())};
    let mut reply = rawdoc! {"queryPlanner": {"namespace": namespace, "winningPlan": plan, "rejectedPlans": []}};
    if is_run {
        let start = std::time::Instant::now();
        let operators = lines(query.run().and_then(aggrow_engine::Results::analyze)?);
        let statistics =
            rawdoc! {"executionTimeMillis": start.elapsed().as_millis() as i64, "lines": operators};
        reply.append(::bson::raw::cstr!("executionStats"), statistics);
    }
    Ok(reply)
}
