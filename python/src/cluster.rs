//! Jobs and their tasks, for the Python code that runs them on Ray. Shuffle blocks cross as Arrow streams, without a copy.

use std::path::PathBuf;

use aggrow::Collection;
use aggrow::arrow::array::RecordBatch;
use aggrow_engine::cluster::{
    self, Layout, ObjectUrl, ResultProfile, Round, Step, TaskInputs, Worker,
};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyCapsule;

use crate::producer::unless_exiting;
use crate::query::{Query, size};
use crate::tables::{capsule_of, reader_of, unreadable};
use crate::waiting::{BAD_VALUE, ENGINE, cancelled_by, exception, wait};

#[pyclass(frozen, module = "aggrow._native")]
pub struct ShuffleBlock(cluster::ShuffleBlock);

#[pymethods]
impl ShuffleBlock {
    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Py<PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        drop(requested_schema);
        capsule_of(py, Box::new(self.0.clone().into_batches()))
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

fn joined(py: Python<'_>, tables: &[Bound<'_, PyAny>]) -> PyResult<cluster::ShuffleBlock> {
    cluster::ShuffleBlock::from_batches(&batches(tables)?)
        .map_err(|error| exception(py, error.code(), &error.to_string()))
}

#[pyclass(module = "aggrow._native")]
pub struct Job(cluster::Job);

/// A [`Step`], with the fields of all its kinds.
#[pyclass(frozen, get_all, module = "aggrow._native")]
#[derive(Default)]
struct Next {
    kind: &'static str,
    name: &'static str,
    tasks: Vec<(Vec<u8>, Vec<usize>)>,
    partitions: usize,
    last_is_for_caller: bool,
    broadcasts: Vec<Py<ShuffleBlock>>,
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
        dataset_sizes: Option<Vec<u64>>,
        stays_partitioned: bool,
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
            dataset_sizes,
            stays_partitioned,
        };
        wait(py, || cluster::Job::new(&query.0, layout)).map(Job)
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
        let (kind, round) = match wait(py, || self.0.step())? {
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
        let Round {
            name,
            tasks,
            partitions,
            last_is_for_caller,
            broadcasts,
        } = round;
        let tasks = tasks
            .into_iter()
            .map(|task| (task.spec, task.inputs))
            .collect();
        let broadcasts = broadcasts
            .into_iter()
            .map(|block| Py::new(py, ShuffleBlock(block)))
            .collect::<PyResult<_>>()?;
        Ok(Next {
            kind,
            name,
            tasks,
            partitions,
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
        let blocks = move || {
            unless_exiting(|| Python::attach(|py| next(py).transpose().map(Result::ok)))
                .unwrap_or(Some(None))
        };
        Query(self.0.merge(std::iter::from_fn(blocks).fuse()))
    }
}

/// `check` is called while it works, and stops it by raising.
fn worker(description: &[u8], check: Py<PyAny>) -> aggrow::Result<Worker> {
    Worker::new(
        &cancelled_by(ENGINE.clone(), move |py| check.call0(py).map(drop)),
        description,
    )
}

/// Runs a task. Its inputs are shuffle blocks, or else the tables of a Dataset.
#[pyfunction]
pub fn work(
    py: Python<'_>,
    description: &[u8],
    spec: &[u8],
    broadcasts: Vec<Vec<Bound<'_, PyAny>>>,
    inputs: Vec<Bound<'_, PyAny>>,
    is_dataset: bool,
    check: Py<PyAny>,
) -> PyResult<(Vec<u8>, Vec<ShuffleBlock>)> {
    let broadcasts = broadcasts
        .iter()
        .map(|tables| joined(py, tables))
        .collect::<PyResult<_>>()?;
    let mut task_inputs = TaskInputs {
        broadcasts,
        ..TaskInputs::default()
    };
    if is_dataset {
        task_inputs.dataset = Some(Collection::from_batches(batches(&inputs)?));
    } else {
        task_inputs.shuffled = joined(py, &inputs)?;
    }
    let output = wait(py, || worker(description, check)?.run(spec, task_inputs))?;
    Ok((
        output.report,
        output.blocks.into_iter().map(ShuffleBlock).collect(),
    ))
}

#[pyfunction]
pub fn query_of_block(
    py: Python<'_>,
    description: &[u8],
    tables: Vec<Bound<'_, PyAny>>,
    profile: Option<&[u8]>,
    check: Py<PyAny>,
) -> PyResult<Query> {
    let block = joined(py, &tables)?;
    wait(py, || {
        let profile = profile.map(ResultProfile::from_bytes).transpose()?;
        Ok(Query(worker(description, check)?.results(block, profile)))
    })
}

#[pyfunction]
pub fn joined_profiles(py: Python<'_>, profiles: Vec<PyBackedBytes>) -> PyResult<Vec<u8>> {
    wait(py, || {
        let mut whole = ResultProfile::default();
        for profile in &profiles {
            whole.merge(ResultProfile::from_bytes(profile)?);
        }
        whole.to_bytes()
    })
}

#[pyfunction]
pub fn has_objects(py: Python<'_>, url: PathBuf) -> PyResult<bool> {
    wait(py, || ObjectUrl(&url).has_objects())
}

#[pyfunction]
pub fn remove_object(py: Python<'_>, url: PathBuf) -> PyResult<()> {
    wait(py, || ObjectUrl(&url).remove())
}
