//! The module `aggrow._native`. The package's Python code makes its interface.

mod catalog;
mod cluster;
mod errands;
mod frame;
mod live;
mod producer;
mod query;
mod tables;
mod waiting;

use std::ffi::OsString;

use pyo3::prelude::*;

/// It serves this module alone, and not the interpreter.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pyfunction]
fn main(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| aggrow_cli::main(arguments))
}

/// The text without the secrets of its URIs.
#[pyfunction]
fn printable(text: &str) -> String {
    aggrow_engine::printable(text)
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    // A panic becomes an exception, and need not be printed too. The hook is this module's own.
    std::panic::set_hook(Box::new(|_| {}));
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<catalog::Catalog>()?;
    module.add_class::<tables::Table>()?;
    module.add_class::<tables::Stream>()?;
    module.add_class::<query::Query>()?;
    module.add_class::<query::Chunks>()?;
    module.add_class::<cluster::Job>()?;
    module.add_class::<cluster::ShuffleBlock>()?;
    module.add_function(wrap_pyfunction!(query::distinct_stages, module)?)?;
    module.add_function(wrap_pyfunction!(cluster::work, module)?)?;
    module.add_function(wrap_pyfunction!(cluster::query_of_block, module)?)?;
    module.add_function(wrap_pyfunction!(cluster::joined_profiles, module)?)?;
    module.add_function(wrap_pyfunction!(cluster::has_objects, module)?)?;
    module.add_function(wrap_pyfunction!(cluster::remove_object, module)?)?;
    module.py().import("atexit")?.call_method1(
        "register",
        (wrap_pyfunction!(producer::leave_producers, module)?,),
    )?;
    module.add_function(wrap_pyfunction!(printable, module)?)?;
    module.add_function(wrap_pyfunction!(main, module)?)
}
