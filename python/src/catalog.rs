//! The collections of a query: files, BSON, Arrow, and Python's own objects.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use aggrow::{Collection, DateOrder, InputFormat, Quoting, ReadOptions};
use aggrow_io::Provided;
use aggrow_value::{Arena, Constant, Type, bson};
use bytes::Bytes;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::errands::Errands;
use crate::frame::{ObjectColumn, ObjectTable};
use crate::live::PyMongoCollection;
use crate::tables::{Stream, Table};
use crate::waiting::{BAD_VALUE, ENGINE, exception, wait};

/// A collection without a name is the one that the pipeline starts from.
#[pyclass(module = "aggrow._native")]
pub struct Catalog {
    pub collections: aggrow::Catalog,
    /// If some collection is read by Python code.
    pub errands: Option<Errands>,
}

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

impl Catalog {
    fn of(collections: aggrow::Catalog) -> Catalog {
        Catalog {
            collections,
            errands: None,
        }
    }

    fn set(&mut self, name: Option<&str>, collection: Collection) {
        match name {
            Some(name) => self.collections.set_collection(name, collection),
            None => self.collections.set_input(collection),
        }
    }
}

#[pymethods]
impl Catalog {
    #[new]
    fn new(
        py: Python<'_>,
        reading: Reading,
        out_dir: Option<PathBuf>,
        temp_dir: Option<PathBuf>,
    ) -> PyResult<Catalog> {
        let options = reading.into_options(py)?;
        let mut files = aggrow_io::Catalog::default();
        files.temp_dir = temp_dir;
        let mut catalog = aggrow::Catalog::from(files);
        wait(py, || catalog.set_read_options(&options))?;
        if let Some(folder) = out_dir {
            catalog.set_output_folder(folder);
        }
        Ok(Catalog::of(catalog))
    }

    /// A catalog of results, whose fields keep their order.
    #[staticmethod]
    fn of_results(py: Python<'_>, documents: PyBackedBytes) -> PyResult<Catalog> {
        let mut catalog = aggrow::Catalog::new();
        let mut options = ReadOptions::default();
        options.keeps_id_in_place = true;
        catalog.set_input(Collection::from_bson(documents));
        wait(py, || catalog.set_read_options(&options)).map(|()| Catalog::of(catalog))
    }

    fn add_path(&mut self, py: Python<'_>, name: Option<&str>, path: PathBuf) -> PyResult<()> {
        let is_file = path.is_file() && !aggrow_io::holds_collections(&path);
        let name = name.map(str::to_owned);
        let add = move |catalog: &mut aggrow::Catalog| match name {
            Some(name) => catalog.add_collection(&name, path),
            None => catalog.add_input(path),
        };
        // A file needs no listing, and thousands may be added one by one.
        if is_file {
            return wait(py, || add(&mut self.collections));
        }
        self.collections = wait(py, || ENGINE.list(self.collections.clone(), add))?;
        Ok(())
    }

    fn set_database(&mut self, py: Python<'_>, path: PathBuf, name: Option<&str>) -> PyResult<()> {
        if let Some(name) = name {
            self.collections.set_database_name(name);
        }
        let add = move |catalog: &mut aggrow::Catalog| catalog.set_database(path);
        self.collections = wait(py, || ENGINE.list(self.collections.clone(), add))?;
        Ok(())
    }

    fn set_bson(&mut self, name: Option<&str>, documents: PyBackedBytes) {
        self.set(name, Collection::from_bson(documents));
    }

    /// `feed` takes the number of a chunk, and gives its BSON, or `None` after the last.
    fn set_feed(&mut self, name: Option<&str>, feed: Py<PyAny>) {
        let errands = self.errands.get_or_insert_default().clone();
        let feed = Arc::new(feed);
        let provided = Provided::Fed(Arc::new(move |number, request| {
            let feed = feed.clone();
            errands.run(&*request.check, move |py| {
                let chunk: Option<PyBackedBytes> = feed.bind(py).call1((number,))?.extract()?;
                Ok(chunk.map(Bytes::from_owner))
            })
        }));
        self.set(name, provided.into());
    }

    /// See [`PyMongoCollection`]. `metadata` is BSON.
    fn set_live(
        &mut self,
        name: Option<&str>,
        shown: String,
        metadata: &[u8],
        size: Option<u64>,
        find: Bound<'_, PyAny>,
    ) -> PyResult<()> {
        let metadata = bson::decode(Type::Object, metadata, &Arena::new()).map(Constant::new);
        let collection = PyMongoCollection {
            name: shown,
            metadata: metadata.map_err(|error| exception(find.py(), BAD_VALUE, error.message()))?,
            bytes: size,
            find: Arc::new(find.unbind()),
            errands: self.errands.get_or_insert_default().clone(),
        };
        self.set(name, Provided::Live(Arc::new(collection)).into());
        Ok(())
    }

    fn set_table(&mut self, name: Option<&str>, table: &Table, objects: Vec<ObjectColumn>) {
        if objects.is_empty() {
            return self.set(name, Provided::Table(table.0.clone()).into());
        }
        let frame = ObjectTable {
            typed: table.0.clone(),
            objects: objects.into_iter().map(Arc::new).collect(),
            errands: self.errands.get_or_insert_default().clone(),
        };
        self.set(name, frame.into_provided().into());
    }

    fn set_stream(&mut self, name: Option<&str>, stream: &Stream) {
        self.set(name, stream.0.clone());
    }

    /// Has a collection that it lacks be empty, though it has no database.
    fn let_absent_be_empty(&mut self) {
        let mut collections = aggrow_io::Catalog::from(std::mem::take(&mut self.collections));
        collections.absent_is_empty = true;
        self.collections = collections.into();
    }

    fn collection_names(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        wait(py, || self.collections.collection_names())
    }

    /// That of its only database, or of the one that was chosen.
    fn database_name(&self) -> Option<String> {
        let files = aggrow_io::Catalog::from(self.collections.clone());
        files.seen_from(None).ok()?.database_names().pop()
    }

    fn is_input(&self, path: PathBuf) -> bool {
        self.collections.is_input(path)
    }
}
