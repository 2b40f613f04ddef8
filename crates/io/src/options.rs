//! How files are read, defined once: `aggrow` re-exports these types, and the command and the Python package take their
//! words from them. So every `pub` item here is public API.

use aggrow_value::{Code, Result, ensure, error};
use encoding_rs::Encoding;
use serde::{Deserialize, Serialize};

use crate::csv::ColumnType;

/// Defines an enum whose variants a user chooses by a word. Each has one line of documentation, which is also its help.
#[macro_export]
macro_rules! choices {
    ($(#[$attribute:meta])* $choice:ident { $(#[doc = $help:literal] $variant:ident = $name:literal,)* }) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum $choice { $(#[doc = $help] $variant,)* }

        impl $choice {
            /// Every variant.
            pub const ALL: [$choice; [$($name,)*].len()] = [$($choice::$variant,)*];

            /// The word for it on the command line and in Python.
            pub fn name(self) -> &'static str {
                match self { $($choice::$variant => $name,)* }
            }

            /// What it means, in a line.
            pub fn description(self) -> &'static str {
                match self { $($choice::$variant => $help.trim_start(),)* }
            }
        }
    };
}

/// How files are read. What is `None` is told from each file's content.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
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

impl ReadOptions {
    pub(crate) fn check(&self) -> Result<()> {
        let is_usable = |byte: u8| byte.is_ascii() && !b"\"\r\n\0".contains(&byte);
        ensure!(
            self.delimiter.is_none_or(is_usable),
            Code::BAD_VALUE,
            "a delimiter is an ASCII character, and no quote or line break"
        );
        self.text_encoding()?;
        self.parsed_column_types()?;
        Ok(())
    }

    pub(crate) fn text_encoding(&self) -> Result<Option<&'static Encoding>> {
        let find = |label: &String| {
            Encoding::for_label_no_replacement(label.as_bytes())
                .ok_or_else(|| error!(Code::BAD_VALUE, "there is no encoding {label:?}"))
        };
        self.encoding.as_ref().map(find).transpose()
    }

    pub(crate) fn decimal_mark(&self) -> Option<u8> {
        self.has_decimal_comma
            .map(|has_comma| if has_comma { b',' } else { b'.' })
    }

    pub(crate) fn parsed_column_types(&self) -> Result<Vec<(String, ColumnType)>> {
        let parse = |(column, name): &(String, String)| Ok((column.clone(), column_type(name)?));
        self.column_types.iter().map(parse).collect()
    }
}

fn column_type(name: &str) -> Result<ColumnType> {
    ColumnType::parse(name)?.ok_or_else(|| {
        error!(
            Code::BAD_VALUE,
            "there is no column type {name:?}; there are text, number, date, date(LAYOUT), boolean, int32, int64, \
             double, decimal, binary(base64), binary(hex) and auto"
        )
    })
}

choices! {
    /// How CSV uses quotes.
    #[derive(Serialize, Deserialize)]
    Quoting {
        /// A cell may be in quotes, and a quote inside it is doubled.
        Double = "double",
        /// A cell may be in quotes, and a quote inside it follows a backslash.
        Backslash = "backslash",
        /// A quote is a character like any other.
        None = "none",
    }
}

choices! {
    /// The order of the numbers in a date such as `03/02/2026`.
    #[derive(Serialize, Deserialize)]
    DateOrder {
        /// Day, month, year.
        Dmy = "dmy",
        /// Month, day, year.
        Mdy = "mdy",
        /// Year, month, day.
        Ymd = "ymd",
    }
}

choices! {
    /// The formats that aggrow reads.
    #[derive(Serialize, Deserialize)]
    InputFormat {
        /// BSON documents one after another.
        Bson = "bson",
        /// JSON, Extended JSON, or what a MongoDB shell prints.
        Json = "json",
        /// CSV with any delimiter.
        Csv = "csv",
        /// Parquet.
        Parquet = "parquet",
        /// An Arrow IPC file or stream.
        Arrow = "arrow",
    }
}
