//! `aggrow list` and `aggrow schema`: what collections hold. One that cannot be read does not hide the others.

use std::path::{Path, PathBuf};

use aggrow::bson::{Bson, Document};
use aggrow::{Catalog, Collection, Engine, Pipeline, Query, Results};
use aggrow_value::{Constant, Value};

use crate::arguments::ReadArguments;
use crate::failure::Failure;
use crate::output::Output;
use crate::sources::Sources;
use crate::terminal::{self, Progress};

/// The stages that make each table of a report.
type Tables = &'static [&'static str];

const ONE_TABLE: Tables = &["[]"];

/// A schema's columns are too many for a terminal, so there they make two tables.
const SCHEMA_TABLES: Tables = &[
    "[{$unset: ['min', 'max', 'examples']}]",
    "[{$match: {examples: {$exists: true}}}, {$unset: ['types', 'null', 'missing', 'note']}]",
];

/// A collection or a view, and the catalog of its database.
pub struct Member {
    /// Only if there are several.
    pub database: Option<String>,
    pub name: String,
    pub catalog: Catalog,
}

impl Member {
    /// A row about it. It names the database only if there are several.
    fn row(&self) -> Document {
        let mut row = Document::new();
        if let Some(database) = &self.database {
            row.insert("database", database);
        }
        row.insert("collection", &self.name);
        row
    }

    pub fn prepare(&self, engine: &Engine, stages: &str) -> aggrow::Result<Query> {
        engine.prepare(
            &Pipeline::from_text(stages).with_collection(&self.name),
            &self.catalog,
        )
    }
}

/// Those that `--database` and `--from` choose, or all.
pub fn members(
    files: &aggrow_io::Catalog,
    reading: &ReadArguments,
) -> Result<Vec<Member>, Failure> {
    let mut databases: Vec<Option<String>> = files.database_names().into_iter().map(Some).collect();
    if databases.len() <= 1 || reading.database.is_some() || reading.from.is_some() {
        databases = vec![None];
    }
    let mut members = Vec::new();
    for database in databases {
        let mut own = files.clone();
        own.database_name = database.clone().or(own.database_name);
        let catalog = Catalog::from(
            own.seen_from(reading.from.as_deref())
                .map_err(aggrow::Error::from)?,
        );
        let names = match &reading.from {
            Some(name) => vec![name.clone()],
            None => catalog.collection_names()?,
        };
        members.extend(names.into_iter().map(|name| Member {
            database: database.clone(),
            name,
            catalog: catalog.clone(),
        }));
    }
    Ok(members)
}

fn documents(
    query: &Query,
    derive: fn(Results) -> aggrow::Result<Results>,
) -> aggrow::Result<Vec<Document>> {
    let progress = Progress::start(query);
    let documents = query
        .run()
        .and_then(derive)
        .and_then(|results| results.documents().collect());
    drop(progress);
    terminal::warn(query);
    documents
}

fn write(
    engine: &Engine,
    rows: Vec<Document>,
    tables: Tables,
    output: &Output,
) -> Result<(), Failure> {
    let has_examples = rows.iter().any(|row| row.contains_key("examples"));
    let tables = if output.is_fitted() && has_examples {
        tables
    } else {
        ONE_TABLE
    };
    let mut catalog = Catalog::new();
    catalog.set_input(Collection::from_documents(rows)?);
    for (index, stages) in tables.iter().enumerate() {
        if index > 0 {
            terminal::note("");
        }
        let query = engine.prepare(&Pipeline::from_text(stages), &catalog)?;
        output.deliver(&query, &Sources::new(&catalog, &[]))?;
    }
    Ok(())
}

/// Writes the rows that `describe` adds for each member, and then the errors.
fn report(
    path: &Path,
    reading: &ReadArguments,
    output: &Output,
    tables: Tables,
    describe: impl Fn(&Engine, &Member, &mut Vec<Document>) -> aggrow::Result<()>,
) -> Result<(), Failure> {
    let engine = reading.engine();
    let mut rows = Vec::new();
    let mut failures = Vec::new();
    for member in members(&reading.database(path, true)?.into(), reading)? {
        failures.extend(
            describe(&engine, &member, &mut rows)
                .err()
                .map(Failure::from),
        );
    }
    if !rows.is_empty() || failures.is_empty() {
        write(&engine, rows, tables, output)?;
    }
    let status = failures.iter().map(Failure::report).max();
    status.map_or(Ok(()), |status| Err(Failure::Status(status)))
}

pub fn collections(path: &Path, reading: &ReadArguments, output: &Output) -> Result<(), Failure> {
    report(path, reading, output, ONE_TABLE, |engine, member, rows| {
        let mut row = member.row();
        let measured = measure(engine, member, &mut row);
        rows.push(row);
        measured
    })
}

fn measure(engine: &Engine, member: &Member, row: &mut Document) -> aggrow::Result<()> {
    let files = aggrow_io::Catalog::from(member.catalog.clone());
    let located = files.named(&member.name)?;
    let metadata = located.metadata()?.unwrap_or(Constant::MISSING);
    if let Some(base) = metadata.get().get("options").get("viewOn").as_str() {
        row.insert("viewOn", base);
        return Ok(());
    }
    match located.live() {
        // Counting would read all of a server that may be in use.
        Some(collection) => {
            let known = [
                ("documents", collection.estimated_count()),
                ("bytes", collection.bytes()),
            ];
            row.extend(
                known.into_iter().filter_map(|(name, total)| {
                    Some((name.to_owned(), Bson::Int64(total? as i64)))
                }),
            );
        }
        None => count(engine, member, located.bytes(), row)?,
    }
    if let Value::Array(indexes) = metadata.get().get("indexes") {
        let names = indexes
            .iter()
            .filter_map(|index| index.get("name").as_str());
        row.insert("indexes", Vec::from_iter(names));
    }
    Ok(())
}

fn count(
    engine: &Engine,
    member: &Member,
    file_bytes: u64,
    row: &mut Document,
) -> aggrow::Result<()> {
    // In an archive a collection has no file of its own to be measured.
    let is_archive = aggrow_io::Catalog::from(member.catalog.clone()).is_archive();
    let stages = if is_archive {
        "[{$group: {_id: null, documents: {$count: {}}, bytes: {$sum: {$bsonSize: '$$ROOT'}}}}]"
    } else {
        "[{$count: 'documents'}]"
    };
    let totals = documents(&member.prepare(engine, stages)?, Ok)?
        .pop()
        .unwrap_or_default();
    let total = |name| totals.get(name).cloned().unwrap_or(Bson::Int32(0));
    row.insert("documents", total("documents"));
    row.insert(
        "bytes",
        if is_archive {
            total("bytes")
        } else {
            Bson::Int64(file_bytes as i64)
        },
    );
    Ok(())
}

pub fn schema(inputs: &[PathBuf], reading: &ReadArguments, output: &Output) -> Result<(), Failure> {
    let (query, _) = reading.everything(inputs)?;
    write(
        &reading.engine(),
        documents(&query, Results::schema)?,
        SCHEMA_TABLES,
        output,
    )
}

/// With `--from`, the rows need not name their collection.
pub fn schemas(path: &Path, reading: &ReadArguments, output: &Output) -> Result<(), Failure> {
    report(
        path,
        reading,
        output,
        SCHEMA_TABLES,
        |engine, member, rows| {
            for described in documents(&member.prepare(engine, "[]")?, Results::schema)? {
                let mut row = if reading.from.is_some() {
                    Document::new()
                } else {
                    member.row()
                };
                row.extend(described);
                rows.push(row);
            }
            Ok(())
        },
    )
}
