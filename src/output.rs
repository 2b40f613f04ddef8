//! Where results go, and in what format.

use std::fs::{self, File};
use std::io::{self, BufWriter, IsTerminal};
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

/// Writes beside the target and then renames, so that a failure leaves the target as it was.
pub fn write_file(results: Results, format: Format, path: &Path, catalog: &Catalog) -> Result<(), Failure> {
    let failed = |cause: io::Error| Failure::io(path, &cause);
    let existing = fs::metadata(path).ok();
    if existing.as_ref().is_some_and(|metadata| !metadata.is_file()) {
        return Ok(results.write(format, BufWriter::new(File::create(path).map_err(failed)?))?);
    }
    // Following a link replaces the file that it points to, and keeps the link.
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    if catalog.files().any(|input| fs::canonicalize(input).is_ok_and(|input| input == target)) {
        return Err(Failure::Usage(format!("{path:?} is an input, and will not be overwritten")));
    }
    let folder = target.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let create = |name: &Path| File::create_new(name);
    let mut draft = tempfile::Builder::new().prefix(".aggrow-").make_in(folder, create).map_err(failed)?;
    existing.map_or(Ok(()), |metadata| draft.as_file().set_permissions(metadata.permissions())).map_err(failed)?;
    results.write(format, BufWriter::new(draft.as_file_mut()))?;
    draft.persist(&target).map(drop).map_err(|refusal| failed(refusal.error))
}
