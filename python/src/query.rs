//! A prepared query, and the forms of its results.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use aggrow::{Engine, Format, Pipeline};
use aggrow_engine::cluster::ResultProfile;
use aggrow_engine::{BsonChunks, DataFrame, Distinct, Library, PreparedQuery, Waiter};
use aggrow_value::{Arena, Constant, Value, bson};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyCapsule};

use crate::catalog::{Catalog, chosen};
use crate::tables::{Unstarted, capsule_of, collected, schema_of};
use crate::waiting::{BAD_VALUE, ENGINE, exception, wait};

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Settings {
    collection: Option<String>,
    /// These three are Extended JSON.
    r#let: Option<String>,
    collation: Option<String>,
    hint: Option<String>,
    text_index: Option<Vec<(String, NonZeroU32)>>,
    similarity: Option<String>,
    threads: Option<NonZeroUsize>,
    memory_limit: Option<String>,
    temp_dir: Option<PathBuf>,
    timeout: Option<f64>,
    strict: Option<bool>,
}

pub fn size(py: Python<'_>, name: &str, text: &str) -> PyResult<u64> {
    let refused = |_| {
        exception(
            py,
            BAD_VALUE,
            &format!("{name} is bytes, or a size such as '512M'"),
        )
    };
    parse_size::Config::new()
        .with_binary()
        .parse_size(text)
        .map_err(refused)
}

impl Settings {
    fn engine(&self, py: Python<'_>) -> PyResult<Engine> {
        let mut engine = ENGINE.clone().strict(self.strict == Some(true));
        if let Some(threads) = self.threads {
            engine = engine.threads(threads);
        }
        if let Some(limit) = &self.memory_limit {
            let bytes = size(py, "memory_limit", limit)?;
            engine = engine.memory_limit(bytes.try_into().unwrap_or(usize::MAX));
        }
        if let Some(folder) = &self.temp_dir {
            engine = engine.temp_dir(folder);
        }
        if let Some(seconds) = self.timeout {
            let refused = |_| exception(py, BAD_VALUE, "timeout is a number of seconds");
            engine = engine.timeout(Duration::try_from_secs_f64(seconds).map_err(refused)?);
        }
        Ok(engine)
    }

    fn applied_to(&self, mut pipeline: Pipeline) -> Pipeline {
        if let Some(collection) = &self.collection {
            pipeline = pipeline.with_collection(collection);
        }
        if let Some(variables) = &self.r#let {
            pipeline = pipeline.with_variables(variables);
        }
        if let Some(collation) = &self.collation {
            pipeline = pipeline.with_collation(collation);
        }
        if let Some(hint) = &self.hint {
            pipeline = pipeline.with_hint(hint);
        }
        if let Some(similarity) = &self.similarity {
            pipeline = pipeline.with_similarity(similarity);
        }
        for (path, weight) in self.text_index.iter().flatten() {
            pipeline = pipeline.with_text_field(path, *weight);
        }
        pipeline
    }
}

#[pyclass(frozen, module = "aggrow._native")]
pub struct Query(pub aggrow::Query);

#[pymethods]
impl Query {
    /// The pipeline is text, or a command as BSON.
    #[new]
    fn new(
        py: Python<'_>,
        pipeline: &Bound<'_, PyAny>,
        catalog: &Catalog,
        settings: Settings,
    ) -> PyResult<Query> {
        let pipeline = match pipeline.cast::<PyBytes>() {
            Ok(command) => Pipeline::from_bson(command.as_bytes()),
            Err(_) => Pipeline::from_text(pipeline.extract()?),
        };
        let mut engine = settings.engine(py)?;
        if let Some(errands) = catalog.errands.clone() {
            Waiter::attach(&mut engine, move || errands.do_next());
        }
        let pipeline = settings.applied_to(pipeline);
        wait(py, || engine.prepare(&pipeline, &catalog.collections)).map(Query)
    }

    fn stores(&self) -> bool {
        PreparedQuery::of(&self.0).stores()
    }

    fn warnings(&self) -> Vec<String> {
        self.0.warnings()
    }

    fn explain(&self, py: Python<'_>) -> String {
        py.detach(|| self.0.explain())
    }

    fn explain_logical(&self) -> String {
        PreparedQuery::of(&self.0).explain_logical()
    }

    fn explain_fragments(&self) -> String {
        PreparedQuery::of(&self.0).explain_fragments()
    }

    fn analyze(&self, py: Python<'_>) -> PyResult<String> {
        wait(py, || self.0.run()?.analyze())
    }

    fn profile(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        wait(py, || ResultProfile::of(&self.0)?.to_bytes())
    }

    fn chunks(&self, py: Python<'_>) -> PyResult<Chunks> {
        wait(py, || BsonChunks::new(self.0.run()?)).map(|chunks| Chunks(Mutex::new(chunks)))
    }

    /// An Arrow stream for a library that is not known. With a schema, the query runs as the stream is read.
    #[pyo3(signature = (schema = None))]
    fn stream<'py>(
        &self,
        py: Python<'py>,
        schema: Option<&Bound<'py, PyCapsule>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        let reader = match schema {
            Some(schema) => Box::new(Unstarted::new(self.0.clone(), schema_of(schema)?)),
            None => wait(py, || DataFrame::of(self.0.run()?, Library::Any))?,
        };
        capsule_of(py, reader)
    }

    /// One for that library, whose batches have all been made.
    fn frame<'py>(
        &self,
        py: Python<'py>,
        library: &str,
        schema: Option<&Bound<'py, PyCapsule>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        let library = match library {
            "pandas" => Library::Pandas,
            "polars" => Library::Polars,
            _ => Library::Arrow,
        };
        let schema = schema.map(schema_of).transpose()?;
        let reader = wait(py, || {
            collected(match schema {
                Some(schema) => self.0.run()?.batches_with_schema(schema)?,
                None => DataFrame::of(self.0.run()?, library)?,
            })
        })?;
        capsule_of(py, reader)
    }

    /// For a query that ends in the key's [`distinct_stages`]: a document whose `values` are the distinct ones.
    fn distinct(&self, py: Python<'_>, key: &str) -> PyResult<Vec<u8>> {
        let values = wait(py, || {
            Ok(Distinct::new(Value::String(key))?.values(&self.0)?)
        })?;
        let values: Vec<Value<'_>> = values.iter().map(Constant::get).collect();
        Ok(document("values", &values))
    }

    fn table(&self, py: Python<'_>) -> PyResult<String> {
        let mut text = Vec::new();
        wait(py, || {
            self.0
                .run()?
                .for_terminal(false)
                .write(Format::Table, &mut text)
        })?;
        Ok(String::from_utf8_lossy(&text).into_owned())
    }

    fn save(&self, py: Python<'_>, path: PathBuf, format: Option<String>) -> PyResult<()> {
        let unknown = || {
            let refusal = format!("the ending of {path:?} names no format; give format=");
            exception(py, BAD_VALUE, &refusal)
        };
        let format = chosen(py, "format", format, &Format::ALL, Format::name)?
            .or_else(|| Format::of_path(&path))
            .ok_or_else(unknown)?;
        wait(py, || self.0.run()?.save(format, &path))
    }
}

fn document(name: &str, items: &[Value<'_>]) -> Vec<u8> {
    let mut bytes = Vec::new();
    bson::write_document(&mut bytes, &[(name, Value::Array(items))]);
    bytes
}

/// A document whose `stages` follow the filter of a `distinct`.
#[pyfunction]
pub fn distinct_stages(py: Python<'_>, key: &str) -> PyResult<Vec<u8>> {
    let distinct = wait(py, || Ok(Distinct::new(Value::String(key))?))?;
    Ok(document("stages", &distinct.stages(&Arena::new())))
}

/// BSON, some whole documents at a time. Dropping it cancels its query.
#[pyclass(frozen, module = "aggrow._native")]
pub struct Chunks(Mutex<BsonChunks>);

#[pymethods]
impl Chunks {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyBytes>>> {
        let chunk = wait(py, || {
            self.0
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .next()
                .transpose()
        })?;
        Ok(chunk.map(|chunk| PyBytes::new(py, &chunk)))
    }
}
