//! The collections that a pipeline can read, and how their files are read.

use std::path::Path;

use aggrow_value::{Code, error};

use crate::{Collection, Error, Result};

/// The collections that a pipeline can read. Their documents are read when a query runs.
#[derive(Clone, Debug, Default)]
pub struct Catalog(pub(crate) aggrow_io::Catalog);

impl Catalog {
    /// A catalog with no collection.
    pub fn new() -> Catalog {
        Catalog::default()
    }

    /// Adds a file, a folder, a glob, or `-` for standard input, to the collection that the pipeline starts from.
    /// A folder or an archive that mongodump wrote becomes the database instead.
    pub fn add_input(&mut self, path: impl AsRef<Path>) -> Result<()> {
        self.0.add_input(path.as_ref()).map_err(Error::plain)
    }

    /// Adds a file, a folder or a glob to the collection of that name.
    pub fn add_collection(&mut self, name: &str, path: impl AsRef<Path>) -> Result<()> {
        self.0
            .add_collection(name, path.as_ref())
            .map_err(Error::plain)
    }

    /// Makes documents that the program has the collection that the pipeline starts from, in place of any files.
    pub fn set_input(&mut self, collection: Collection) {
        self.0.provided.insert(None, collection.0);
    }

    /// Makes them the collection of that name, in place of any files.
    pub fn set_collection(&mut self, name: &str, collection: Collection) {
        self.0.provided.insert(Some(name.to_owned()), collection.0);
    }

    /// The names of its collections and views, in order.
    pub fn collection_names(&self) -> Result<Vec<String>> {
        self.0.collection_names().map_err(Error::plain)
    }

    /// Makes each file in a folder a collection, named by its stem; or each member of a dump. To read a collection
    /// that it lacks is an error, unless the engine is strict.
    pub fn set_database(&mut self, path: impl AsRef<Path>) -> Result<()> {
        self.0.set_database(path.as_ref()).map_err(Error::plain)
    }

    /// Chooses among the databases of a dump that has several.
    pub fn set_database_name(&mut self, name: &str) {
        self.0.database_name = Some(name.to_owned());
    }

    /// Sets the folder in which `$out` and `$merge` write `NAME.bson`. Without one they are refused.
    pub fn set_output_folder(&mut self, folder: impl AsRef<Path>) {
        self.0.output_folder = Some(folder.as_ref().to_owned());
    }

    /// Sets how all its files are read.
    pub fn set_read_options(&mut self, options: &ReadOptions) -> Result<()> {
        let ReadOptions {
            delimiter,
            header_line,
            skip_bad_rows,
            nulls_are_missing,
            keeps_id_in_place,
            skip_rows,
            skip_footer,
            skips_totals,
            ..
        } = *options;
        let find = |label: &String| {
            let unknown = || {
                Error::new(
                    error!(Code::BAD_VALUE, "there is no encoding {label:?}"),
                    "",
                )
            };
            aggrow_io::Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(unknown)
        };
        if delimiter.is_some_and(|byte| !byte.is_ascii() || b"\"\r\n\0".contains(&byte)) {
            let cause = "a delimiter is an ASCII character, and no quote or line break";
            return Err(Error::new(error!(Code::BAD_VALUE, "{cause}"), ""));
        }
        let column_types = options.column_types.iter().map(|(column, name)| {
            let kind = column_type(name).map_err(Error::plain)?;
            Ok((column.clone(), kind))
        });
        self.0.options = aggrow_io::ReadOptions {
            format: options.format.map(|format| match format {
                InputFormat::Bson => aggrow_io::InputFormat::Bson,
                InputFormat::Json => aggrow_io::InputFormat::Json,
                InputFormat::Csv => aggrow_io::InputFormat::Csv,
                InputFormat::Parquet => aggrow_io::InputFormat::Parquet,
                InputFormat::Arrow => aggrow_io::InputFormat::Arrow,
            }),
            encoding: options.encoding.as_ref().map(find).transpose()?,
            decimal_mark: options
                .has_decimal_comma
                .map(|has_comma| if has_comma { b',' } else { b'.' }),
            delimiter,
            header_line,
            quoting: options.quoting.map(|quoting| match quoting {
                Quoting::Double => aggrow_io::Quoting::Double,
                Quoting::Backslash => aggrow_io::Quoting::Backslash,
                Quoting::None => aggrow_io::Quoting::None,
            }),
            date_order: options.date_order.map(|order| match order {
                DateOrder::Dmy => aggrow_io::DateOrder::Dmy,
                DateOrder::Mdy => aggrow_io::DateOrder::Mdy,
                DateOrder::Ymd => aggrow_io::DateOrder::Ymd,
            }),
            skip_rows,
            skip_footer,
            skips_totals,
            column_types: column_types.collect::<Result<_>>()?,
            skip_bad_rows,
            nulls_are_missing,
            keeps_order: keeps_id_in_place,
        };
        Ok(())
    }

    /// Whether a pipeline could read that file.
    pub fn is_input(&self, path: impl AsRef<Path>) -> bool {
        self.0.is_input(path.as_ref())
    }
}

fn column_type(name: &str) -> aggrow_value::Result<aggrow_io::ColumnType> {
    aggrow_io::ColumnType::parse(name)?.ok_or_else(|| {
        error!(
            Code::BAD_VALUE,
            "there is no column type {name:?}; there are text, number, date, date(LAYOUT), boolean, int32, int64, \
             double, decimal, binary(base64), binary(hex) and auto"
        )
    })
}

/// How files are read. What is `None` is told from each file's content.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ReadOptions {
    /// The format of every file.
    pub format: Option<InputFormat>,
    /// The encoding of text, such as `windows-1252`. UTF-8 and UTF-16 need none.
    pub encoding: Option<String>,
    /// What separates the cells of CSV.
    pub delimiter: Option<u8>,
    /// Whether CSV writes one and a half as `1,5`.
    pub has_decimal_comma: Option<bool>,
    /// The line of a CSV file's header, from 1; or 0 if it has none.
    pub header_line: Option<usize>,
    /// How CSV uses quotes.
    pub quoting: Option<Quoting>,
    /// The order in which CSV writes a date such as `03/02/2026`.
    pub date_order: Option<DateOrder>,
    /// How many rows below a CSV file's header are no data.
    pub skip_rows: Option<usize>,
    /// How many rows at a CSV file's end are no data.
    pub skip_footer: Option<usize>,
    /// Whether the rows of CSV that are totals of others are left out, or are data.
    pub skips_totals: Option<bool>,
    /// The names of CSV columns, each with that of its type, such as `text`, `number`, `date` or `int64`.
    pub column_types: Vec<(String, String)>,
    /// Whether a malformed document is left out, and counted in a warning.
    pub skip_bad_rows: bool,
    /// Whether a null in Parquet or Arrow from another tool is a missing field.
    pub nulls_are_missing: bool,
    /// Whether `_id` stays where the file has it. Otherwise it comes first, as after an import.
    pub keeps_id_in_place: bool,
}

/// How CSV uses quotes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Quoting {
    /// A cell may be in quotes, and a quote inside it is doubled.
    Double,
    /// A cell may be in quotes, and a quote inside it follows a backslash.
    Backslash,
    /// A quote is a character like any other.
    None,
}

/// The order of a date's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DateOrder {
    /// Day, month, year.
    Dmy,
    /// Month, day, year.
    Mdy,
    /// Year, month, day.
    Ymd,
}

/// The formats that aggrow reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum InputFormat {
    /// BSON documents one after another.
    Bson,
    /// JSON, Extended JSON, or what a MongoDB shell prints.
    Json,
    /// CSV with any delimiter.
    Csv,
    /// Parquet.
    Parquet,
    /// An Arrow IPC file or stream.
    Arrow,
}
