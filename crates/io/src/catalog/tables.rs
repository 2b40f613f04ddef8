//! Refuses the tables in which a log says which files count. Their folders also hold the rows that were deleted, replaced
//! or never committed, so reading every file would give wrong answers.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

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

/// Looks for a table in every folder above those that it is shown, and in each only once.
#[derive(Default)]
pub struct TableGuard {
    shown: HashSet<PathBuf>,
    without_log: HashSet<PathBuf>,
    without_metadata: HashSet<PathBuf>,
}

impl TableGuard {
    /// Fails if the file lies in a table, or is a link into one.
    pub fn check_file(&mut self, tree: &Tree, file: &Path) -> Result<()> {
        let target = tree.is_link(file).then(|| tree.real_path(file));
        let paths = [Some(file), target.as_deref()].into_iter().flatten();
        let mut folders = paths.filter_map(Path::parent);
        folders.try_for_each(|folder| self.check_folder(tree, folder))
    }

    /// Fails if the folder is a table or lies in one, by its name or by its real path.
    pub fn check_folder(&mut self, tree: &Tree, folder: &Path) -> Result<()> {
        if !self.shown.insert(folder.to_owned()) {
            return Ok(());
        }
        for path in [folder, &tree.real_path(folder)] {
            // Iceberg keeps its files in `data`. Any other `metadata` above may be large, and is not listed.
            let mut may_be_iceberg = true;
            for above in path.ancestors().take_while(|own| own.file_name().is_some()) {
                if let Some(table) = self.table_at(tree, above, may_be_iceberg)? {
                    bail!(
                        Code::NOT_IMPLEMENTED,
                        "{} is {table}, whose files can hold rows that no longer count, and aggrow does not read its log; \
                         export the table, or in Python pass what its own library reads",
                        above.display()
                    );
                }
                may_be_iceberg = above.ends_with("data") || above.ends_with("metadata");
            }
        }
        Ok(())
    }

    fn table_at(
        &mut self,
        tree: &Tree,
        folder: &Path,
        may_be_iceberg: bool,
    ) -> Result<Option<&'static str>> {
        if self.without_log.insert(folder.to_owned()) {
            for (log, table) in LOGS {
                let log = folder.join(log);
                if tree.is_folder(&log) || !tree.probe(&log)?.is_empty() {
                    return Ok(Some(table));
                }
            }
            if tree.is_file(&folder.join(".hoodie_partition_metadata")) {
                return Ok(Some(HUDI));
            }
        }
        if !may_be_iceberg || !self.without_metadata.insert(folder.to_owned()) {
            return Ok(None);
        }
        let metadata = tree.probe(&folder.join("metadata"))?;
        let is_iceberg = metadata.iter().any(|file| is_iceberg_version(file));
        Ok(is_iceberg.then_some(ICEBERG))
    }
}

/// `v3.metadata.json` or `00003-UUID.metadata.json`, with `.gz` before or after `.metadata.json`.
fn is_iceberg_version(file: &Path) -> bool {
    FileName::of(file).described_stem().is_some_and(|stem| {
        let version = stem.split(['-', '.']).next().unwrap_or_default();
        version.trim_start_matches('v').parse::<u64>().is_ok()
    })
}
