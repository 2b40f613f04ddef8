//! The collections of a query: files, BSON, and Arrow streams.

use std::collections::HashMap;
use std::collections::HashSet;
use std::ffi::CStr;
use std::path::PathBuf;

use aggrow::arrow::array::RecordBatchReader;
use aggrow::arrow::error::ArrowError;
use aggrow::arrow::ffi_stream::RecordBatchStreamReader;
use aggrow::{Collection, DateOrder, InputFormat, Quoting, ReadOptions};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyCapsule;

use crate::producer::Producer;
use crate::waiting::{BAD_VALUE, ENGINE, FILE_STREAM_FAILED, exception, wait};

pub const STREAM: &CStr = c"arrow_array_stream";

/// A collection without a name is the one that the pipeline starts from.
#[pyclass(module = "aggrow._native")]
pub struct Catalog(pub aggrow::Catalog);

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Reading {
    input_format: Option<String>,
    encoding: Option<String>,
    delimiter: Option<String>,
    decimal: Option<String>,
    header_line: Option<usize>,
    quoting: Option<String>,
    date_order: Option<String>,
    skip_rows: Option<usize>,
    skip_footer: Option<usize>,
    totals: Option<String>,
    column_types: Option<HashMap<String, String>>,
    skip_bad_rows: Option<bool>,
    nulls: Option<String>,
}

/// The choice that an option's word names.
pub fn chosen<T: Copy>(
    py: Python<'_>,
    option: &str,
    word: Option<String>,
    all: &[T],
    name: fn(T) -> &'static str,
) -> PyResult<Option<T>> {
    let Some(word) = word else {
        return Ok(None);
    };
    if let Some(&choice) = all.iter().find(|&&choice| name(choice) == word) {
        return Ok(Some(choice));
    }
    let known: Vec<_> = all.iter().copied().map(name).collect();
    Err(exception(
        py,
        BAD_VALUE,
        &format!("{option} is one of {known:?}, not {word:?}"),
    ))
}

/// Whether the word of an option that has two is the second.
fn is_second(
    py: Python<'_>,
    option: &str,
    word: Option<String>,
    words: [&'static str; 2],
) -> PyResult<Option<bool>> {
    let word = chosen(py, option, word, &words, |word| word)?;
    Ok(word.map(|word| word == words[1]))
}

impl Reading {
    fn into_options(self, py: Python<'_>) -> PyResult<ReadOptions> {
        let mut options = ReadOptions::default();
        options.format = chosen(
            py,
            "input_format",
            self.input_format,
            &InputFormat::ALL,
            InputFormat::name,
        )?;
        options.quoting = chosen(py, "quoting", self.quoting, &Quoting::ALL, Quoting::name)?;
        options.date_order = chosen(
            py,
            "date_order",
            self.date_order,
            &DateOrder::ALL,
            DateOrder::name,
        )?;
        options.has_decimal_comma = is_second(py, "decimal", self.decimal, [".", ","])?;
        options.skips_totals = is_second(py, "totals", self.totals, ["keep", "skip"])?;
        options.nulls_are_missing =
            is_second(py, "nulls", self.nulls, ["null", "missing"])? == Some(true);
        options.delimiter = match self.delimiter.as_deref().map(str::as_bytes) {
            None => None,
            Some(&[only]) => Some(only),
            Some(_) => return Err(exception(py, BAD_VALUE, "delimiter is one ASCII character")),
        };
        options.encoding = self.encoding;
        options.header_line = self.header_line;
        options.skip_bad_rows = self.skip_bad_rows == Some(true);
        options.skip_rows = self.skip_rows;
        options.skip_footer = self.skip_footer;
        options.column_types = self.column_types.into_iter().flatten().collect();
        Ok(options)
    }
}

pub fn unreadable(py: Python<'_>, cause: &ArrowError) -> PyErr {
    exception(
        py,
        FILE_STREAM_FAILED,
        &format!("cannot read the Arrow stream: {cause}"),
    )
}

pub fn reader_of(capsule: &Bound<'_, PyCapsule>) -> PyResult<RecordBatchStreamReader> {
    let py = capsule.py();
    let stream = capsule.pointer_checked(Some(STREAM))?;
    // SAFETY: by the Arrow PyCapsule interface, a capsule of that name holds such a stream. Moving it out leaves one
    // that is marked as released, which is what the capsule's destructor expects.
    let reader = unsafe { RecordBatchStreamReader::from_raw(stream.as_ptr().cast()) };
    let reader = reader.map_err(|cause| unreadable(py, &cause))?;
    let schema = reader.schema();
    let mut seen = HashSet::new();
    match schema
        .fields()
        .iter()
        .map(|field| field.name())
        .find(|&name| !seen.insert(name))
    {
        Some(twice) => Err(exception(
            py,
            BAD_VALUE,
            &format!("two columns have the name {twice:?}; rename one"),
        )),
        None => Ok(reader),
    }
}

impl Catalog {
    fn set(&mut self, name: Option<&str>, collection: Collection) {
        match name {
            Some(name) => self.0.set_collection(name, collection),
            None => self.0.set_input(collection),
        }
    }
}

#[pymethods]
impl Catalog {
    #[new]
    fn new(py: Python<'_>, reading: Reading, out_dir: Option<PathBuf>) -> PyResult<Catalog> {
        let options = reading.into_options(py)?;
        let mut catalog = aggrow::Catalog::new();
        wait(py, || catalog.set_read_options(&options))?;
        if let Some(folder) = out_dir {
            catalog.set_output_folder(folder);
        }
        Ok(Catalog(catalog))
    }

    /// A catalog of results, whose fields keep their order.
    #[staticmethod]
    fn of_results(py: Python<'_>, documents: PyBackedBytes) -> PyResult<Catalog> {
        let mut catalog = aggrow::Catalog::new();
        let mut options = ReadOptions::default();
        options.keeps_id_in_place = true;
        catalog.set_input(Collection::from_bson(documents));
        wait(py, || catalog.set_read_options(&options)).map(|()| Catalog(catalog))
    }

    fn add_path(&mut self, py: Python<'_>, name: Option<&str>, path: PathBuf) -> PyResult<()> {
        let is_file = path.is_file();
        let name = name.map(str::to_owned);
        let add = move |catalog: &mut aggrow::Catalog| match name {
            Some(name) => catalog.add_collection(&name, path),
            None => catalog.add_input(path),
        };
        // A file needs no listing, and thousands may be added one by one.
        if is_file {
            return wait(py, || add(&mut self.0));
        }
        self.0 = wait(py, || ENGINE.list(self.0.clone(), add))?;
        Ok(())
    }

    fn set_database(&mut self, py: Python<'_>, path: PathBuf, name: Option<&str>) -> PyResult<()> {
        if let Some(name) = name {
            self.0.set_database_name(name);
        }
        let add = move |catalog: &mut aggrow::Catalog| catalog.set_database(path);
        self.0 = wait(py, || ENGINE.list(self.0.clone(), add))?;
        Ok(())
    }

    fn set_bson(&mut self, name: Option<&str>, documents: PyBackedBytes) {
        self.set(name, Collection::from_bson(documents));
    }

    /// Takes an Arrow stream's capsule. A table's batches are all taken now, so that it can be read again.
    fn set_stream(
        &mut self,
        name: Option<&str>,
        capsule: &Bound<'_, PyCapsule>,
        is_table: bool,
    ) -> PyResult<()> {
        let py = capsule.py();
        let reader = reader_of(capsule)?;
        let failed = |cause| unreadable(py, &cause);
        let collection = match is_table {
            true => Collection::from_batches(
                py.detach(|| reader.collect::<Result<Vec<_>, _>>())
                    .map_err(failed)?,
            ),
            false => Collection::from_reader(Producer(Some(reader))),
        };
        self.set(name, collection);
        Ok(())
    }

    fn collection_names(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        wait(py, || self.0.collection_names())
    }

    fn is_input(&self, path: PathBuf) -> bool {
        self.0.is_input(path)
    }
}
