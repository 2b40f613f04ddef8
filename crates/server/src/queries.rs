//! The commands that read documents. The planner takes `aggregate` and `find` as they are; `count` and `distinct` become
//! pipelines here.

use ::bson::{Document, RawArrayBuf, RawDocumentBuf, rawdoc};
use aggrow_engine::{Analysis, BsonChunks, Distinct, Pipeline, PreparedQuery, Query, Request};
use aggrow_io::Catalog;
use aggrow_value::{Arena, Constant, Field, Result, Value, bail, bson, ensure};

use crate::commands::{Command, READ_ONLY, document, to_value, whole_number};
use crate::cursors::Cursor;
use crate::databases::Database;
use crate::withheld::ScreenedQuery;
use crate::{statistics, status};

/// What a byte of a command becomes in its plans and their constants.
const PLAN_BYTES_PER_BYTE: usize = 12;

/// What a byte of BSON takes as a constant that the optimizer has computed.
const CONSTANT_BYTES_PER_BYTE: usize = 4;

/// The only stage of a plan, for clients that draw one as a tree.
const STAGE: &str = "AGGROW";

impl<'a> Command<'a> {
    pub fn stage(&self, name: &'a str, operand: Value<'a>) -> Value<'a> {
        Value::object(self.arena, [(name, operand)])
    }

    /// A first stage that gives those documents.
    pub fn documents_stage(&self, documents: Vec<Value<'a>>) -> Value<'a> {
        let documents = Value::array(self.arena, documents);
        self.stage("$documents", self.stage("$literal", documents))
    }

    pub fn open_database(&self) -> Result<Database> {
        self.shared.databases.open(self.database)
    }

    fn catalog(&self) -> Result<Catalog> {
        Ok(self.open_database()?.catalog)
    }

    pub fn prepare(&self, fields: &[Field<'_>], catalog: Catalog) -> Result<ScreenedQuery> {
        let catalog = catalog.into();
        let command = document(fields)?;
        let mut pipeline = Pipeline::from_bson(command.as_bytes());
        if matches!(self.name, "count" | "distinct") {
            Request::mark_as_query(&mut pipeline);
        }
        if let Some(similarity) = &self.shared.similarity {
            pipeline = pipeline.with_similarity(similarity);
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

/// The documents of a first stage that asks about the server or a collection, and reads none. `None` for any other.
fn reported(command: &Command<'_>, stage: Value<'_>) -> Result<Option<Vec<Document>>> {
    Ok(Some(match stage {
        Value::Object(&[("$collStats", options)]) => {
            vec![statistics::collection_stage(command, options)?]
        }
        Value::Object([("$indexStats", _)]) => statistics::index_stage(command)?,
        Value::Object([("$currentOp", _)]) => command.shared.activity.running(),
        Value::Object([("$listSearchIndexes", _)]) => return Err(status::no_search()),
        _ => return Ok(None),
    }))
}

/// Those stages on some documents, with the command's other fields.
fn on_documents<'a>(
    command: &Command<'a>,
    documents: &[Document],
    stages: &[Value<'a>],
    others: impl Iterator<Item = Field<'a>>,
) -> Result<ScreenedQuery> {
    let values = documents
        .iter()
        .map(|document| to_value(document, command.arena));
    let first = command.documents_stage(values.collect::<Result<_>>()?);
    let stages = Value::array(command.arena, [&[first], stages].concat());
    let fields = [("aggregate", Value::Int(1)), ("pipeline", stages)];
    command.prepare(
        &Vec::from_iter(fields.into_iter().chain(others)),
        command.catalog()?,
    )
}

fn aggregate_query(command: &Command<'_>) -> Result<ScreenedQuery> {
    let fields = command.own_fields().filter(|(name, _)| *name != "explain");
    if let Some([first, rest @ ..]) = command.get("pipeline").as_array()
        && let Some(documents) = reported(command, *first)?
    {
        let others = fields.filter(|(name, _)| !matches!(*name, "aggregate" | "pipeline"));
        return on_documents(command, &documents, rest, others);
    }
    command.prepare(&Vec::from_iter(fields), command.catalog()?)
}

/// The older form of `$currentOp`, whose other fields are a filter.
pub fn current_operations(command: &Command<'_>) -> Result<RawDocumentBuf> {
    let is_condition =
        |(name, _): &Field<'_>| !matches!(*name, "$all" | "$ownOps" | "$truncateOps");
    let filter = Value::object(
        command.arena,
        command.own_fields().skip(1).filter(is_condition),
    );
    let running = command.shared.activity.running();
    let matching = on_documents(
        command,
        &running,
        &[command.stage("$match", filter)],
        std::iter::empty(),
    )?;
    let mut kept = Vec::new();
    for chunk in chunks(&matching.query)? {
        for_each(&chunk?, |operation| {
            kept.push(operation.copy_to(command.arena))
        })?;
    }
    document(&[("inprog", Value::Array(&kept))])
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
    let plan = rawdoc! {"stage": STAGE, "lines": lines(query.explain())};
    let mut reply = rawdoc! {
        "explainVersion": "1",
        "queryPlanner": {"namespace": namespace, "winningPlan": plan, "rejectedPlans": []},
    };
    if is_run {
        let analysis = Analysis::of(query.run()?)?;
        let returned = analysis.returned as i64;
        let examined = analysis.examined() as i64;
        let millis = analysis.elapsed.as_millis() as i64;
        let statistics = rawdoc! {
            "executionSuccess": true,
            "nReturned": returned,
            "executionTimeMillis": millis,
            "totalKeysExamined": 0,
            "totalDocsExamined": examined,
            "executionStages": {
                "stage": STAGE,
                "nReturned": returned,
                "executionTimeMillisEstimate": millis,
                "docsExamined": examined,
            },
            "lines": lines(analysis.to_string()),
        };
        reply.append(::bson::raw::cstr!("executionStats"), statistics);
    }
    Ok(reply)
}
