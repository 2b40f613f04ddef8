//! From the command line to a prepared query and its collections.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use aggrow::{Catalog, Engine, Format, Pipeline, Query, ReadOptions};
use aggrow_engine::Request;
use aggrow_value::{Arena, Code};
use encoding_rs::{Encoding, UTF_8};

use crate::allocator;
use crate::arguments::{DecimalMark, Nulls, QueryArguments, ReadArguments, Totals};
use crate::failure::Failure;

/// What the argument PIPELINE holds.
pub enum Program {
    /// Only values, which need no JavaScript.
    Literal(Pipeline),
    Script {
        text: String,
        /// Why it is not literal.
        fault: aggrow::Error,
    },
}

impl QueryArguments {
    pub fn engine(&self) -> Engine {
        self.reading
            .engine()
            .strict(self.strict)
            .optimize(!self.no_optimize)
    }

    /// That text or file. A literal pipeline has the options of the command line.
    pub fn program(&self, argument: &str) -> Result<Program, Failure> {
        if argument == "-" && self.inputs.iter().any(|input| input == Path::new("-")) {
            return Err(Failure::Usage(
                "standard input cannot hold both the pipeline and its documents".to_owned(),
            ));
        }
        Ok(match read_program(argument)? {
            Program::Literal(pipeline) => Program::Literal(self.with_options(pipeline)),
            script => script,
        })
    }

    pub fn with_options(&self, pipeline: Pipeline) -> Pipeline {
        let mut pipeline = self.reading.with_collection(pipeline);
        if let Some(variables) = &self.variables {
            pipeline = pipeline.with_variables(variables);
        }
        if let Some(collation) = &self.collation {
            pipeline = pipeline.with_collation(collation);
        }
        if let Some(similarity) = &self.similarity {
            pipeline = pipeline.with_similarity(similarity);
        }
        for (path, weight) in &self.text_index {
            pipeline = pipeline.with_text_field(path, *weight);
        }
        pipeline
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

    /// The catalog whose database is a dump, a folder, a server or one file.
    pub fn database(&self, path: &Path, keeps_id_in_place: bool) -> Result<Catalog, Failure> {
        let is_file = path.is_file() || Format::of_path(path).is_some() && !path.is_dir();
        if is_file && !aggrow_io::holds_collections(path) {
            let mut files =
                aggrow_io::Catalog::from(self.catalog(&[path.to_owned()], keeps_id_in_place)?);
            let name = files.input_names().pop().unwrap_or_default();
            files.name_inputs(&name).map_err(aggrow::Error::from)?;
            return Ok(files.into());
        }
        let path = path.to_owned();
        let catalog = self.catalog(&[], keeps_id_in_place)?;
        Ok(self
            .engine()
            .list(catalog, |catalog| catalog.set_database(path))?)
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

impl Program {
    fn of_text(text: &str) -> Program {
        let pipeline = Pipeline::from_text(text);
        let fault = Request::of(&pipeline).command(&Arena::new()).err();
        match fault.filter(|fault| {
            matches!(
                Code(fault.code()),
                Code::FAILED_TO_PARSE | Code::NOT_IMPLEMENTED
            )
        }) {
            None => Program::Literal(pipeline),
            Some(fault) => Program::Script {
                text: text.to_owned(),
                fault,
            },
        }
    }
}

/// The argument is a file if one has that name, or if it could not be a pipeline.
fn read_program(argument: &str) -> Result<Program, Failure> {
    let path = Path::new(argument);
    let is_code = argument.contains(['[', '{', '(', ';', '\n']) || argument.starts_with("show ");
    if is_code && !path.exists() {
        return Ok(Program::of_text(argument));
    }
    let mut bytes = Vec::new();
    let read = match argument {
        "-" => io::stdin().read_to_end(&mut bytes),
        _ => std::fs::File::open(path).and_then(|mut file| file.read_to_end(&mut bytes)),
    };
    read.map_err(|cause| Failure::io(path, &cause))?;
    let is_bson = bytes
        .first_chunk()
        .is_some_and(|&length| u32::from_le_bytes(length) as usize == bytes.len());
    if is_bson || path.extension().is_some_and(|ending| ending == "bson") {
        return Ok(Program::Literal(Pipeline::from_bson(&bytes)));
    }
    let (encoding, mark) = Encoding::for_bom(&bytes).unwrap_or((UTF_8, 0));
    let text = encoding
        .decode_without_bom_handling_and_without_replacement(&bytes[mark..])
        .ok_or_else(|| {
            let cause = "the pipeline is not UTF-8 text; it comes before the input files";
            Failure::io(path, &io::Error::other(cause))
        })?;
    Ok(Program::of_text(&text))
}
