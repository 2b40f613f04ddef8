//! From the command line to a prepared query and its collections.

use std::io;
use std::path::{Path, PathBuf};

use aggrow::{Catalog, Engine, Pipeline, Query, ReadOptions};
use encoding_rs::{Encoding, UTF_8};

use crate::arguments::{
    DateOrder, DecimalMark, InputFormat, Nulls, QueryArguments, Quoting, ReadArguments, Totals,
};
use crate::failure::Failure;

impl QueryArguments {
    pub fn prepare(&self) -> Result<(Query, Catalog), Failure> {
        let (engine, pipeline, catalog) = (
            self.engine(),
            self.pipeline(&self.pipeline)?,
            self.catalog()?,
        );
        Ok((engine.prepare(&pipeline, &catalog)?, catalog))
    }

    pub fn engine(&self) -> Engine {
        self.reading
            .engine()
            .strict(self.strict)
            .optimize(!self.no_optimize)
    }

    /// That text or file, with the options of the command line.
    pub fn pipeline(&self, argument: &str) -> Result<Pipeline, Failure> {
        let mut pipeline = self
            .reading
            .from
            .iter()
            .fold(read_pipeline(argument)?, |pipeline, name| {
                pipeline.with_collection(name)
            });
        pipeline = self
            .variables
            .as_deref()
            .into_iter()
            .fold(pipeline, Pipeline::with_variables);
        pipeline = self
            .collation
            .as_deref()
            .into_iter()
            .fold(pipeline, Pipeline::with_collation);
        Ok(self
            .text_index
            .iter()
            .fold(pipeline, |pipeline, (path, weight)| {
                pipeline.with_text_field(path, *weight)
            }))
    }

    pub fn catalog(&self) -> Result<Catalog, Failure> {
        let mut catalog = self.reading.catalog(&self.inputs, false)?;
        self.collections
            .iter()
            .try_for_each(|(name, path)| catalog.add_collection(name, path))?;
        self.db
            .iter()
            .try_for_each(|path| catalog.set_database(path))?;
        self.out_dir
            .iter()
            .for_each(|folder| catalog.set_output_folder(folder));
        Ok(catalog)
    }
}

impl ReadArguments {
    /// The query that gives the documents just as the files have them.
    pub fn everything(&self, inputs: &[PathBuf]) -> Result<(Query, Catalog), Failure> {
        let pipeline = self
            .from
            .iter()
            .fold(Pipeline::from_text("[]"), |pipeline, name| {
                pipeline.with_collection(name)
            });
        let catalog = self.catalog(inputs, true)?;
        Ok((self.engine().prepare(&pipeline, &catalog)?, catalog))
    }

    pub fn engine(&self) -> Engine {
        let engine = self
            .threads
            .into_iter()
            .fold(Engine::new(), Engine::threads);
        let engine = self.batch_size.into_iter().fold(engine, Engine::batch_size);
        let engine = self
            .memory_limit
            .into_iter()
            .fold(engine, Engine::memory_limit);
        self.timeout.into_iter().fold(
            self.temp_dir.iter().fold(engine, Engine::temp_dir),
            Engine::timeout,
        )
    }

    pub fn catalog(&self, inputs: &[PathBuf], keeps_id_in_place: bool) -> Result<Catalog, Failure> {
        let (mut catalog, mut options) = (Catalog::new(), ReadOptions::default());
        options.format = self.input_format.map(|format| match format {
            InputFormat::Bson => aggrow::InputFormat::Bson,
            InputFormat::Json => aggrow::InputFormat::Json,
            InputFormat::Csv => aggrow::InputFormat::Csv,
            InputFormat::Parquet => aggrow::InputFormat::Parquet,
            InputFormat::Arrow => aggrow::InputFormat::Arrow,
        });
        (options.encoding, options.delimiter, options.header_line) =
            (self.encoding.clone(), self.delimiter, self.header_line);
        options.has_decimal_comma = self.decimal.map(|mark| mark == DecimalMark::Comma);
        (options.skip_bad_rows, options.nulls_are_missing) =
            (self.skip_bad_rows, self.nulls == Nulls::Missing);
        options.quoting = self.quoting.map(|quoting| match quoting {
            Quoting::Double => aggrow::Quoting::Double,
            Quoting::Backslash => aggrow::Quoting::Backslash,
            Quoting::None => aggrow::Quoting::None,
        });
        options.date_order = self.date_order.map(|order| match order {
            DateOrder::Dmy => aggrow::DateOrder::Dmy,
            DateOrder::Mdy => aggrow::DateOrder::Mdy,
            DateOrder::Ymd => aggrow::DateOrder::Ymd,
        });
        options.skip_rows = self.skip_rows;
        options.skip_footer = self.skip_footer;
        options.skips_totals = self.totals.map(|totals| totals == Totals::Skip);
        options.column_types = self.column_types.clone();
        options.keeps_id_in_place = keeps_id_in_place;
        catalog
            .set_read_options(&options)
            .map_err(|error| Failure::Usage(error.message().to_owned()))?;
        self.database
            .iter()
            .for_each(|name| catalog.set_database_name(name));
        inputs.iter().try_for_each(|path| catalog.add_input(path))?;
        Ok(catalog)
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
