//! Where results go, and in what format.

use std::io::{self, IsTerminal};
use std::path::Path;

use aggrow::{Catalog, Format, Results};

use crate::arguments::OutputFormat;
use crate::failure::Failure;

pub fn choose_format(asked: Option<OutputFormat>, file: Option<&Path>) -> Result<Format, Failure> {
    let is_terminal = file.is_none() && io::stdout().is_terminal();
    let ending = file.and_then(Path::extension).map(|ending| ending.to_string_lossy().to_lowercase());
    let format = asked.unwrap_or(match ending.as_deref() {
        Some("bson") => OutputFormat::Bson,
        Some("csv" | "tsv") => OutputFormat::Csv,
        Some("parquet") => OutputFormat::Parquet,
        Some("arrow" | "feather") => OutputFormat::Arrow,
        Some("gz" | "zst") => return Err(Failure::unsupported("compressed output")),
        _ if is_terminal => OutputFormat::Shell,
        _ => OutputFormat::Json,
    });
    match format {
        OutputFormat::Json => Ok(Format::Json),
        OutputFormat::Canonical => Ok(Format::Canonical),
        OutputFormat::Shell => Ok(Format::Shell),
        OutputFormat::Bson if is_terminal => Err(Failure::Usage("BSON is binary; write it with -o FILE".to_owned())),
        OutputFormat::Bson => Ok(Format::Bson),
        other => Err(Failure::unsupported(&format!("{other:?} output"))),
    }
}

pub fn write_file(results: Results, format: Format, path: &Path, catalog: &Catalog) -> Result<(), Failure> {
    if path.is_file() && catalog.is_input(path) {
        return Err(Failure::Usage(format!("{path:?} is an input, and will not be overwritten")));
    }
    Ok(results.save(format, path)?)
}
