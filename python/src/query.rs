//! A prepared query, and the forms of its results.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use aggrow::arrow::ffi_stream::FFI_ArrowArrayStream;
use aggrow::{Engine, Format, Pipeline};
use aggrow_engine::cluster::ResultProfile;
use aggrow_engine::{BsonChunks, PreparedQuery, printable};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyCapsule};

use crate::catalog::{Catalog, STREAM, chosen};
use crate::waiting::{BAD_VALUE, ENGINE, exception, wait};

const FORMATS: &[(&str, Format)] = &[
    ("json", Format::Json),
    ("canonical", Format::Canonical),
    ("shell", Format::Shell),
    ("table", Format::Table),
    ("csv", Format::Csv),
    ("tsv", Format::Tsv),
    ("bson", Format::Bson),
    ("parquet", Format::Parquet),
    ("arrow", Format::Arrow),
];

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Settings {
    collection: Option<String>,
    /// These two are Extended JSON.
    r#let: Option<String>,
    collation: Option<String>,
    text_index: Option<Vec<(String, NonZeroU32)>>,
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
        let refused = |text| exception(py, BAD_VALUE, text);
        let memory = self
            .memory_limit
            .as_ref()
            .map(|text| size(py, "memory_limit", text))
            .transpose()?;
        let time = self.timeout.map(Duration::try_from_secs_f64).transpose();
        let time = time.map_err(|_| refused("timeout is a number of seconds"))?;
        let engine = self.threads.into_iter().fold(
            ENGINE.clone().strict(self.strict == Some(true)),
            Engine::threads,
        );
        let engine = memory
            .map(|bytes| bytes.try_into().unwrap_or(usize::MAX))
            .into_iter()
            .fold(engine, Engine::memory_limit);
        Ok(time.into_iter().fold(
            self.temp_dir.iter().fold(engine, Engine::temp_dir),
            Engine::timeout,
        ))
    }

    fn applied_to(&self, mut pipeline: Pipeline) -> Pipeline {
        pipeline = self
            .collection
            .as_deref()
            .into_iter()
            .fold(pipeline, Pipeline::with_collection);
        pipeline = self
            .r#let
            .as_deref()
            .into_iter()
            .fold(pipeline, Pipeline::with_variables);
        pipeline = self
            .collation
            .as_deref()
            .into_iter()
            .fold(pipeline, Pipeline::with_collation);
        self.text_index
            .iter()
            .flatten()
            .fold(pipeline, |pipeline, (path, weight)| {
                pipeline.with_text_field(path, *weight)
            })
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
        let (engine, pipeline) = (settings.engine(py)?, settings.applied_to(pipeline));
        wait(py, || engine.prepare(&pipeline, &catalog.0)).map(Query)
    }

    fn stores(&self) -> bool {
        PreparedQuery::of(&self.0).stores()
    }

    fn warnings(&self) -> Vec<String> {
        self.0.warnings()
    }

    fn explain(&self) -> String {
        self.0.explain()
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

    fn stream<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        PyCapsule::new_with_value(
            py,
            FFI_ArrowArrayStream::new(wait(py, || self.0.run()?.batches())?),
            STREAM,
        )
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

    fn save(&self, py: Python<'_>, path: PathBuf, format: Option<&str>) -> PyResult<()> {
        let unknown = || {
            let refusal = format!("the ending of {path:?} names no format; give format=");
            exception(py, BAD_VALUE, &printable(&refusal))
        };
        let format = chosen(py, "format", format, FORMATS)?
            .or_else(|| Format::of_path(&path))
            .ok_or_else(unknown)?;
        wait(py, || self.0.run()?.save(format, &path))
    }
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
