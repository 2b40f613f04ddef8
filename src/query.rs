//! From the command line to a prepared query and its collections.

use std::io::{self, Write};
use std::path::Path;

use aggrow::{Catalog, Engine, Pipeline, Query, Results};

use crate::arguments::QueryArguments;
use crate::failure::Failure;

impl QueryArguments {
    pub fn prepare(&self) -> Result<(Query, Catalog), Failure> {
        if self.memory_limit.is_some() {
            return Err(Failure::unsupported("--memory-limit"));
        }
        let mut engine = Engine::new().strict(self.strict).optimize(!self.no_optimize);
        engine = self.threads.into_iter().fold(engine, Engine::threads);
        engine = self.batch_size.into_iter().fold(engine, Engine::batch_size);
        let mut pipeline = read_pipeline(&self.pipeline)?;
        pipeline = self.variables.as_deref().into_iter().fold(pipeline, Pipeline::with_variables);
        pipeline = self.collation.as_deref().into_iter().fold(pipeline, Pipeline::with_collation);
        pipeline =
            self.text_index.iter().fold(pipeline, |pipeline, (path, weight)| pipeline.with_text_field(path, *weight));
        let catalog = self.catalog()?;
        Ok((engine.prepare(&pipeline, &catalog)?, catalog))
    }

    fn catalog(&self) -> Result<Catalog, Failure> {
        let mut catalog = Catalog::new();
        self.inputs.iter().try_for_each(|path| catalog.add_input(path))?;
        self.collections.iter().try_for_each(|(name, path)| catalog.add_collection(name, path))?;
        self.db.iter().try_for_each(|folder| catalog.set_database(folder))?;
        self.out_dir.iter().for_each(|folder| catalog.set_output_folder(folder));
        Ok(catalog)
    }
}

pub fn start(query: &Query) -> Result<Results, Failure> {
    let results = query.run()?;
    for warning in results.warnings() {
        _ = writeln!(io::stderr(), "warning: {warning}");
    }
    Ok(results)
}

/// The argument is a file if one has that name, or if it could not be a pipeline.
fn read_pipeline(argument: &str) -> Result<Pipeline, Failure> {
    let path = Path::new(argument);
    if argument.contains(['[', '{', '(']) && !path.exists() {
        return Ok(Pipeline::from_text(argument));
    }
    let bytes = std::fs::read(path).map_err(|cause| Failure::io(path, &cause))?;
    let is_bson = bytes.first_chunk().is_some_and(|&length| u32::from_le_bytes(length) as usize == bytes.len());
    if is_bson || path.extension().is_some_and(|ending| ending == "bson") {
        return Ok(Pipeline::from_bson(&bytes));
    }
    let text = std::str::from_utf8(&bytes).map_err(|_| {
        let cause = "the pipeline is not UTF-8 text; it comes before the input files";
        Failure::io(path, &io::Error::other(cause))
    })?;
    Ok(Pipeline::from_text(text))
}
