//! The file of `--columns`. The first run writes it from its documents, and every later one follows it. For a whole
//! database it has the columns of each collection under that collection's name.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use aggrow_io::FixedColumns;
use aggrow_value::{Arena, Code, Value, error, text};
use encoding_rs::UTF_8;

use crate::failure::Failure;
use crate::output::save_text;

type Slot = Arc<OnceLock<FixedColumns>>;

pub struct ColumnsFile {
    path: PathBuf,
    /// By the names of their collections, or else under `None`.
    slots: BTreeMap<Option<String>, Slot>,
    /// How many of them the file has.
    known: usize,
}

impl ColumnsFile {
    pub fn open(path: &Path, is_for_database: bool) -> Result<ColumnsFile, Failure> {
        let slots = match fs::read(path) {
            Ok(bytes) => {
                let (written, ..) = UTF_8.decode(&bytes);
                let slots = parse(&written, is_for_database);
                slots.map_err(|error| Failure::usage(error.within(path.display()).into()))?
            }
            Err(cause) if cause.kind() == ErrorKind::NotFound && has_folder(path) => {
                BTreeMap::new()
            }
            Err(cause) => return Err(Failure::io(path, &cause)),
        };
        Ok(ColumnsFile {
            path: path.to_owned(),
            known: slots.len(),
            slots,
        })
    }

    /// Fails if it has columns, and none for any of those collections.
    pub fn refuse_foreign(&self, mut names: impl Iterator<Item = String>) -> Result<(), Failure> {
        if self.known == 0 || names.any(|name| self.slots.contains_key(&Some(name))) {
            return Ok(());
        }
        let own = Vec::from_iter(self.slots.keys().flatten().map(String::as_str)).join(", ");
        Err(Failure::Usage(format!(
            "{:?} has the columns of other collections: [{own}]",
            self.path
        )))
    }

    pub fn slot(&mut self, collection: Option<&str>) -> Slot {
        let slot = self.slots.entry(collection.map(str::to_owned));
        slot.or_default().clone()
    }

    /// Writes the file if some columns are new.
    pub fn save(&self) -> Result<(), Failure> {
        let set = self
            .slots
            .iter()
            .filter_map(|(name, slot)| Some((name, slot.get()?)));
        if set.clone().count() == self.known {
            return Ok(());
        }
        let mut entries = Vec::new();
        for (name, columns) in set {
            let key = |name: &str| format!("  {}: ", serde_json::Value::from(name));
            let mut entry = name.as_deref().map(key).unwrap_or_default();
            columns.write(usize::from(name.is_some()), &mut entry);
            entries.push(entry);
        }
        let entries = entries.join(",\n");
        match self.slots.contains_key(&None) {
            true => save_text(&self.path, format!("{entries}\n").as_bytes()),
            false => save_text(&self.path, format!("{{\n{entries}\n}}\n").as_bytes()),
        }
    }
}

fn has_folder(file: &Path) -> bool {
    std::path::absolute(file).is_ok_and(|file| file.parent().is_some_and(Path::is_dir))
}

fn parse(
    written: &str,
    is_for_database: bool,
) -> aggrow_value::Result<BTreeMap<Option<String>, Slot>> {
    let arena = Arena::new();
    let whole = text::parse(written, &arena)?;
    let slot = |columns: Value<'_>| {
        FixedColumns::parse(columns).map(|columns| Arc::new(OnceLock::from(columns)))
    };
    if !is_for_database {
        return Ok([(None, slot(whole)?)].into());
    }
    let entry = |&(name, columns): &(&str, Value<'_>)| {
        let slot =
            slot(columns).map_err(|error| error.within(format_args!("collection {name:?}")))?;
        Ok((Some(name.to_owned()), slot))
    };
    let refusal = || {
        error!(
            Code::BAD_VALUE,
            "it should be an object with the columns of each collection"
        )
    };
    whole
        .as_object()
        .ok_or_else(refusal)?
        .iter()
        .map(entry)
        .collect()
}
