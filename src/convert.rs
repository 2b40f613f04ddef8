//! `aggrow convert`: one collection to a file, or a whole database to a folder that `--db` and `serve` open as they do a
//! dump. That has a file and `NAME.metadata.json` for each collection, and only the latter for a view.

mod folder;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use aggrow::{Catalog, Engine, Format};
use aggrow_io::output::with_text_ids;
use aggrow_io::{collection_stem, fit_for_path, holds_collections};
use aggrow_value::text::{self, JsonMode};
use aggrow_value::{Constant, Value};
use folder::NewFolder;

use crate::arguments::{ReadArguments, WriteArguments};
use crate::columns::ColumnsFile;
use crate::failure::Failure;
use crate::list::{Member, members};
use crate::output::{Output, no_format, save_text};
use crate::sources::Sources;

/// A server keeps these for itself. They hold its users' credentials, and are converted only if they are asked for.
const INTERNAL_DATABASES: [&str; 3] = ["admin", "config", "local"];

pub fn run(
    input: PathBuf,
    output: PathBuf,
    reading: &ReadArguments,
    writing: &WriteArguments,
) -> Result<(), Failure> {
    let inputs = [input];
    let is_folder = output.is_dir() || output.to_string_lossy().ends_with(std::path::is_separator);
    let names_no_format = Format::of_path(&output).is_none() && output != Path::new("-");
    let may_be_folder =
        names_no_format && !output.exists() && Format::default_for(&output).is_some();
    if is_folder || (may_be_folder && reading.from.is_none()) {
        // A bare name is a file if it is given a format, and there is just one collection to put in it.
        let is_one_file = |all: &[Member]| !is_folder && writing.format.is_some() && all.len() == 1;
        match whole_database(&inputs[0], reading)? {
            Some(all) if !is_one_file(&all) => return convert_all(&all, &output, reading, writing),
            None if is_folder => {
                return Err(Failure::Usage(format!(
                    "{output:?} is a folder, which takes a dump, a server's database or a workbook; name a file"
                )));
            }
            _ => {}
        }
    }
    if writing.format.is_none() && names_no_format {
        return Err(no_format(&output));
    }
    let output = Output::new(writing, Some(output), Format::Shell)?;
    let (query, catalog) = reading.everything(&inputs)?;
    output.deliver(&query, &Sources::new(&catalog, &inputs))
}

/// Its collections and views, if the input is a database.
fn whole_database(input: &Path, reading: &ReadArguments) -> Result<Option<Vec<Member>>, Failure> {
    let catalog: Catalog = match holds_collections(input) {
        true => reading.database(input, true)?,
        false => reading.catalog(&[input.to_owned()], true)?,
    };
    let files = aggrow_io::Catalog::from(catalog);
    if files.has_inputs() {
        return Ok(None);
    }
    if let Some(file) = files.unread_path().filter(|_| reading.from.is_none()) {
        return Err(Failure::Usage(format!(
            "{file:?} is no collection of the database, and would be left out; convert a folder inside the input, or \
             one collection at a time"
        )));
    }
    let mut all = members(&files, reading)?;
    let is_internal = |name: &String| INTERNAL_DATABASES.contains(&&**name);
    all.retain(|member| !member.database.as_ref().is_some_and(is_internal));
    let databases = BTreeSet::from_iter(all.iter().map(|member| member.database.clone()));
    if databases.len() == 1 {
        all.iter_mut().for_each(|member| member.database = None);
    }
    Ok(Some(all))
}

fn convert_all(
    all: &[Member],
    path: &Path,
    reading: &ReadArguments,
    writing: &WriteArguments,
) -> Result<(), Failure> {
    let format = writing.format.unwrap_or(Format::Parquet);
    let ending = match format {
        Format::Json | Format::Canonical | Format::JsonArray => "json",
        Format::Shell | Format::Table | Format::Markdown | Format::Xlsx => {
            return Err(Failure::Usage(format!(
                "a whole database would not read back from the format {}; choose a collection with --from",
                format.name()
            )));
        }
        _ => format.name(),
    };
    if all.is_empty() {
        return Err(Failure::Usage("the database has no collection".to_owned()));
    }
    writing.check(format)?;
    let columns = writing.columns.as_deref();
    let mut conversion = Conversion {
        engine: reading.engine(),
        columns: columns
            .map(|file| ColumnsFile::open(file, true))
            .transpose()?,
        folder: NewFolder::new(path)?,
        writing,
        format,
        ending,
    };
    if let Some(columns) = &conversion.columns {
        columns.refuse_foreign(all.iter().map(full_name))?;
    }
    all.iter().try_for_each(|member| conversion.add(member))?;
    conversion.columns.iter().try_for_each(ColumnsFile::save)?;
    conversion.folder.commit()
}

fn full_name(member: &Member) -> String {
    match &member.database {
        Some(database) => format!("{database}.{}", member.name),
        None => member.name.clone(),
    }
}

struct Conversion<'a> {
    engine: Engine,
    columns: Option<ColumnsFile>,
    folder: NewFolder,
    writing: &'a WriteArguments,
    format: Format,
    ending: &'static str,
}

impl Conversion<'_> {
    fn add(&mut self, member: &Member) -> Result<(), Failure> {
        let files = aggrow_io::Catalog::from(member.catalog.clone());
        let metadata = files
            .named(&member.name)
            .and_then(|located| located.metadata());
        let metadata = metadata
            .map_err(aggrow::Error::from)?
            .unwrap_or(Constant::MISSING);
        // A view or a partial index may compare with an id.
        let metadata = match self.writing.ids_as_text {
            true => with_text_ids(metadata.get()),
            false => metadata,
        };
        let database = member.database.as_deref().map(fit_for_path);
        let stem = Path::new(&database.unwrap_or_default()).join(collection_stem(&member.name));
        let notes = self
            .folder
            .new_file(&stem.with_added_extension("metadata.json"))?;
        save_text(&notes, &self.described(&member.name, metadata.get()))?;
        if !metadata.get().get("options").get("viewOn").is_missing() {
            return Ok(());
        }
        let file = self
            .folder
            .new_file(&stem.with_added_extension(self.ending))?;
        let mut output = Output::of_file(self.writing, file, self.format);
        let full_name = full_name(member);
        output.fixed_columns = self
            .columns
            .as_mut()
            .map(|file| file.slot(Some(&full_name)));
        let query = member.prepare(&self.engine, "[]")?;
        let written = output.deliver(&query, &Sources::new(&member.catalog, &[]));
        written.map_err(|failure| failure.within(&format!("collection {full_name:?}")))
    }

    /// The text of `NAME.metadata.json`. mongorestore would take the BSON of a time series for its buckets, so in that
    /// format it becomes an ordinary collection.
    fn described(&self, name: &str, metadata: Value<'_>) -> Vec<u8> {
        let is_series = !metadata.get("options").get("timeseries").is_missing();
        let is_made_ordinary = is_series && self.format == Format::Bson;
        let options = metadata
            .get("options")
            .as_object()
            .filter(|_| !is_made_ordinary);
        let mut fields = vec![
            ("options", Value::Object(options.unwrap_or_default())),
            (
                "indexes",
                Value::Array(metadata.get("indexes").as_array().unwrap_or_default()),
            ),
            ("collectionName", Value::String(name)),
        ];
        if let kind @ Value::String(_) = metadata.get("type")
            && !is_made_ordinary
        {
            fields.push(("type", kind));
        }
        let mut json = Vec::new();
        text::write_json(&mut json, Value::Object(&fields), JsonMode::Canonical)
            .expect("memory takes any text");
        json.push(b'\n');
        json
    }
}
