//! From the command line to a prepared query and its collections.

use std::io;
use std::path::{Path, PathBuf};

use aggrow::{Catalog, Engine, Pipeline, Query, ReadOptions};
use encoding_rs::{Encoding, UTF_8};

use crate::allocator;
use crate::arguments::{DecimalMark, Nulls, QueryArguments, ReadArguments, Totals};
use crate::failure::Failure;

impl QueryArguments {
    pub fn prepare(&self) -> Result<(Query, Catalog), Failure> {
        let pipeline = self.pipeline(&self.pipeline)?;
        let catalog = self.catalog()?;
        Ok((self.engine().prepare(&pipeline, &catalog)?, catalog))
    }

    pub fn engine(&self) -> Engine {
        self.reading
            .engine()
            .strict(self.strict)
            .optimize(!self.no_optimize)
    }

    /// That text or file, with the options of the command line.
    pub fn pipeline(&self, argument: &str) -> Result<Pipeline, Failure> {
        let mut pipeline = self.reading.with_collection(read_pipeline(argument)?);
        if let Some(variables) = &self.variables {
            pipeline = pipeline.with_variables(variables);
        }
        if let Some(collation) = &self.collation {
            pipeline = pipeline.with_collation(collation);
        }
        for (path, weight) in &self.text_index {
            pipeline = pipeline.with_text_field(path, *weight);
        }
        Ok(pipeline)
    }

    pub fn catalog(&self) -> Result<Catalog, Failure> {
        let catalog = self.reading.catalog(&self.inputs, false)?;
        let collections = self.collections.clone();
        let database = self.db.clone();
        let mut catalog = self.reading.engine().list(catalog, move |catalog| {
            for (name, path) in collections {
                catalog.add_collection(&name, path)?;
            }
            database.map_or(Ok(()), |path| catalog.set_database(path))
        })?;
        if let Some(folder) = &self.out_dir {
            catalog.set_output_folder(folder);
        }
        Ok(catalog)
    }
}

impl ReadArguments {
    /// The query that gives the documents just as the files have them.
    pub fn everything(&self, inputs: &[PathBuf]) -> Result<(Query, Catalog), Failure> {
        let pipeline = self.with_collection(Pipeline::from_text("[]"));
        let catalog = self.catalog(inputs, true)?;
        Ok((self.engine().prepare(&pipeline, &catalog)?, catalog))
    }

    fn with_collection(&self, pipeline: Pipeline) -> Pipeline {
        match &self.from {
            Some(name) => pipeline.with_collection(name),
            None => pipeline,
        }
    }

    pub fn engine(&self) -> Engine {
        let mut engine = Engine::new();
        if let Some(threads) = self.threads {
            engine = engine.threads(threads);
        }
        if let Some(size) = self.batch_size {
            engine = engine.batch_size(size);
        }
        if let Some(limit) = self.memory_limit {
            engine = engine.memory_limit(limit);
        }
        if let Some(timeout) = self.timeout {
            engine = engine.timeout(timeout);
        }
        if let Some(dir) = &self.temp_dir {
            engine = engine.temp_dir(dir);
        }
        allocator::watch_memory(&engine);
        engine
    }

    pub fn catalog(&self, inputs: &[PathBuf], keeps_id_in_place: bool) -> Result<Catalog, Failure> {
        let mut options = ReadOptions::default();
        options.format = self.input_format;
        options.encoding = self.encoding.clone();
        options.delimiter = self.delimiter;
        options.header_line = self.header_line;
        options.has_decimal_comma = self.decimal.map(|mark| mark == DecimalMark::Comma);
        options.skip_bad_rows = self.skip_bad_rows;
        options.nulls_are_missing = self.nulls == Nulls::Missing;
        options.quoting = self.quoting;
        options.date_order = self.date_order;
        options.skip_rows = self.skip_rows;
        options.skip_footer = self.skip_footer;
        options.skips_totals = self.totals.map(|totals| totals == Totals::Skip);
        options.column_types = self.column_types.clone();
        options.keeps_id_in_place = keeps_id_in_place;
        let mut catalog = Catalog::new();
        catalog.set_read_options(&options).map_err(Failure::usage)?;
        if let Some(name) = &self.database {
            catalog.set_database_name(name);
        }
        let inputs = inputs.to_vec();
        let add =
            move |catalog: &mut Catalog| inputs.iter().try_for_each(|path| catalog.add_input(path));
        Ok(self.engine().list(catalog, add)?)
    }
}

/// The argument is a file if one has that name, or if it could not be a pipeline.
fn read_pipeline(argument: &str) -> Result<Pipeline, Failure> {
    let path = Path::new(argument);
    if argument.contains(['[', '{', '(']) && !path.exists() {
        return Ok(Pipeline::from_text(argument));
    }
    let bytes = std::fs::read(path).map_err(|cause| Failure::io(path, &cause))?;
    let is_bson = bytes
        .first_chunk()
        .is_some_and(|&length| u32::from_le_bytes(length) as usize == bytes.len());
    if is_bson || path.extension().is_some_and(|ending| ending == "bson") {
        return Ok(Pipeline::from_bson(&bytes));
    }
    let (encoding, mark) = Encoding::for_bom(&bytes).unwrap_or((UTF_8, 0));
    let text = encoding
        .decode_without_bom_handling_and_without_replacement(&bytes[mark..])
        .ok_or_else(|| {
            let cause = "the pipeline is not UTF-8 text; it comes before the input files";
            Failure::io(path, &io::Error::other(cause))
        })?;
    Ok(Pipeline::from_text(&text))
}
