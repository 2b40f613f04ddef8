//! Refuses the tables in which a log says which files count. Their folders also hold the rows that were deleted, replaced
//! or never committed, so reading every file would give wrong answers.

use std::collections::BTreeSet;
use std::path::Path;

use aggrow_value::{Code, Result, bail};

use super::file_name::FileName;
use super::tree::Tree;

const HUDI: &str = "an Apache Hudi table";
const ICEBERG: &str = "an Apache Iceberg table";

/// The folder at the top of a table that holds its log.
const LOGS: [(&str, &str); 3] = [
    ("_delta_log", "a Delta Lake table"),
    (".hoodie", HUDI),
    ("_spark_metadata", "the output of a Spark stream"),
];

/// Fails if one of the files, which were found below `root`, belongs to a table.
pub fn refuse_files<'a>(
    tree: &Tree,
    root: &Path,
    files: impl Iterator<Item = &'a Path>,
) -> Result<()> {
    let is_inside = |folder: &&Path| folder.starts_with(root) && *folder != root;
    let folders: BTreeSet<&Path> = files
        .flat_map(|file| file.ancestors().skip(1).take_while(is_inside))
        .collect();
    refuse_around(tree, root)?;
    folders.into_iter().try_for_each(|own| refuse(tree, own))
}

/// Fails if the folder is a table, a partition of one, or its `data`.
pub fn refuse_around(tree: &Tree, folder: &Path) -> Result<()> {
    for folder in tree.real_path(folder).ancestors() {
        refuse(tree, folder)?;
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        if name != "data" && !name.contains('=') {
            break;
        }
    }
    Ok(())
}

/// Fails if the folder is a table.
pub fn refuse(tree: &Tree, folder: &Path) -> Result<()> {
    if let Some(table) = table_at(tree, folder)? {
        bail!(
            Code::NOT_IMPLEMENTED,
            "{} is {table}, whose files can hold rows that no longer count, and aggrow does not read its log; \
             export the table, or in Python pass what its own library reads",
            folder.display()
        );
    }
    Ok(())
}

fn table_at(tree: &Tree, folder: &Path) -> Result<Option<&'static str>> {
    for (log, table) in LOGS {
        if !tree.probe(&folder.join(log))?.is_empty() {
            return Ok(Some(table));
        }
    }
    if tree.is_file(&folder.join(".hoodie_partition_metadata")) {
        return Ok(Some(HUDI));
    }
    let metadata = tree.probe(&folder.join("metadata"))?;
    let is_iceberg = metadata.iter().any(|file| is_iceberg_version(file));
    Ok(is_iceberg.then_some(ICEBERG))
}

/// `v3.metadata.json` or `00003-UUID.metadata.json`, with `.gz` before or after `.metadata.json`.
fn is_iceberg_version(file: &Path) -> bool {
    FileName::of(file).described_stem().is_some_and(|stem| {
        let version = stem.split(['-', '.']).next().unwrap_or_default();
        version.trim_start_matches('v').parse::<u64>().is_ok()
    })
}
