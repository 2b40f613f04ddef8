//! Jobs and their tasks, for the Python code that runs them on Ray. Parts cross as Arrow streams, without a copy.

use std::path::PathBuf;

use aggrow::Collection;
use aggrow::arrow::array::RecordBatch;
use aggrow::arrow::ffi_stream::FFI_ArrowArrayStream;
use aggrow::internal::{self, Inputs, Layout, Round, Step, Worker};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyCapsule;

use crate::catalog::{STREAM, reader_of, unreadable};
use crate::producer::unless_exiting;
use crate::query::{Query, size};
use crate::waiting::{BAD_VALUE, ENGINE, cancelled_by, exception, wait};

#[pyclass(frozen, module = "aggrow._native")]
pub struct Part(internal::Part);

#[pymethods]
impl Part {
    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Py<PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        drop(requested_schema);
        PyCapsule::new_with_value(
            py,
            FFI_ArrowArrayStream::new(Box::new(self.0.clone().batches())),
            STREAM,
        )
    }

    fn __bool__(&self) -> bool {
        self.0.bytes() > 0
    }
}

fn batches(tables: &[Bound<'_, PyAny>]) -> PyResult<Vec<RecordBatch>> {
    let mut batches = Vec::new();
    for table in tables {
        for batch in reader_of(table.call_method0("__arrow_c_stream__")?.cast()?)? {
            batches.push(batch.map_err(|cause| unreadable(table.py(), &cause))?);
        }
    }
    Ok(batches)
}

fn joined(py: Python<'_>, tables: &[Bound<'_, PyAny>]) -> PyResult<internal::Part> {
    internal::Part::of(&batches(tables)?)
        .map_err(|error| exception(py, error.code(), &error.to_string()))
}

#[pyclass(module = "aggrow._native")]
pub struct Job(internal::Job);

/// A [`Step`], with the fields of all its kinds.
#[pyclass(frozen, get_all, module = "aggrow._native")]
#[derive(Default)]
struct Next {
    kind: &'static str,
    name: &'static str,
    tasks: Vec<(Vec<u8>, Vec<usize>)>,
    parts: usize,
    last_is_for_caller: bool,
    broadcasts: Vec<Py<Part>>,
    inputs: Vec<usize>,
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Cluster {
    slots: usize,
    threads: usize,
    memory: Option<usize>,
    partition_size: String,
}

#[pymethods]
impl Job {
    #[new]
    fn new(
        py: Python<'_>,
        query: &Query,
        cluster: Cluster,
        blocks: Option<Vec<u64>>,
        leaves_parts: bool,
    ) -> PyResult<Job> {
        let Cluster {
            slots,
            threads,
            memory,
            partition_size,
        } = cluster;
        let partition_bytes = size(py, "partition_size", &partition_size)?;
        if partition_bytes == 0 {
            return Err(exception(py, BAD_VALUE, "partition_size is above zero"));
        }
        let layout = Layout {
            slots,
            threads,
            memory,
            partition_bytes,
            blocks,
            leaves_parts,
        };
        wait(py, || internal::Job::new(&query.0, layout)).map(Job)
    }

    fn check(&self, py: Python<'_>) -> PyResult<()> {
        wait(py, || self.0.check())
    }

    fn description(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        wait(py, || self.0.description())
    }

    fn note(&mut self, py: Python<'_>, report: &[u8]) -> PyResult<u64> {
        wait(py, || self.0.note(report))
    }

    fn step(&mut self, py: Python<'_>) -> PyResult<Next> {
        let (
            kind,
            Round {
                name,
                tasks,
                parts,
                last_is_for_caller,
                broadcasts,
            },
        ) = match wait(py, || self.0.step())? {
            Step::Run(round) => ("run", round),
            Step::Stream(round) => ("stream", round),
            Step::Merge(inputs) => {
                return Ok(Next {
                    kind: "merge",
                    inputs,
                    ..Next::default()
                });
            }
            Step::Done(inputs) => {
                return Ok(Next {
                    kind: "done",
                    inputs,
                    ..Next::default()
                });
            }
            Step::Alone => {
                return Ok(Next {
                    kind: "alone",
                    ..Next::default()
                });
            }
        };
        let tasks = tasks
            .into_iter()
            .map(|task| (task.order, task.inputs))
            .collect();
        let broadcasts = broadcasts
            .into_iter()
            .map(|part| Py::new(py, Part(part)))
            .collect::<PyResult<_>>()?;
        Ok(Next {
            kind,
            name,
            tasks,
            parts,
            last_is_for_caller,
            broadcasts,
            inputs: Vec::new(),
        })
    }

    /// The engine's threads call `feed` for a list of tables, until it gives `None`.
    fn merge(&self, feed: Py<PyAny>) -> Query {
        let next = move |py: Python<'_>| {
            let tables: Option<Vec<Bound<'_, PyAny>>> = feed.bind(py).call0()?.extract()?;
            tables.map(|tables| joined(py, &tables)).transpose()
        };
        let parts = move || {
            unless_exiting(|| Python::attach(|py| next(py).transpose().map(Result::ok)))
                .unwrap_or(Some(None))
        };
        Query(self.0.merge(std::iter::from_fn(parts).fuse()))
    }
}

/// `check` is called while it works, and stops it by raising.
fn worker(description: &[u8], check: Py<PyAny>) -> aggrow::Result<Worker> {
    Worker::new(
        &cancelled_by(ENGINE.clone(), move |py| check.call0(py).map(drop)),
        description,
    )
}

/// Runs a task. Its inputs are parts, or else blocks of a Dataset.
#[pyfunction]
pub fn work(
    py: Python<'_>,
    description: &[u8],
    order: &[u8],
    broadcasts: Vec<Vec<Bound<'_, PyAny>>>,
    inputs: Vec<Bound<'_, PyAny>>,
    are_blocks: bool,
    check: Py<PyAny>,
) -> PyResult<(Vec<u8>, Vec<Part>)> {
    let broadcasts = broadcasts
        .iter()
        .map(|tables| joined(py, tables))
        .collect::<PyResult<_>>()?;
    let inputs = match are_blocks {
        true => Inputs {
            blocks: Some(Collection::from_batches(batches(&inputs)?)),
            broadcasts,
            ..Inputs::default()
        },
        false => Inputs {
            blocks: None,
            part: joined(py, &inputs)?,
            broadcasts,
        },
    };
    let (report, parts) = wait(py, || worker(description, check)?.run(order, inputs))?;
    Ok((report, parts.into_iter().map(Part).collect()))
}

#[pyfunction]
pub fn query_of_part(
    py: Python<'_>,
    description: &[u8],
    tables: Vec<Bound<'_, PyAny>>,
    profile: Option<&[u8]>,
    check: Py<PyAny>,
) -> PyResult<Query> {
    let part = joined(py, &tables)?;
    wait(py, || worker(description, check)?.results(part, profile)).map(Query)
}

#[pyfunction]
pub fn joined_profiles(py: Python<'_>, profiles: Vec<PyBackedBytes>) -> PyResult<Vec<u8>> {
    wait(py, || {
        internal::joined_profiles(profiles.iter().map(|profile| &**profile))
    })
}

#[pyfunction]
pub fn has_objects(py: Python<'_>, url: PathBuf) -> PyResult<bool> {
    wait(py, || internal::has_objects(&url))
}

#[pyfunction]
pub fn remove_object(py: Python<'_>, url: PathBuf) -> PyResult<()> {
    wait(py, || internal::remove_object(&url))
}
