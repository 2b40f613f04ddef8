//! CSV and TSV files. Each row is a document, and an empty cell is a missing field.
//!
//! A column is read one way, and its last cell may be the one that decides it: after a million postcodes like `50667`,
//! one `02134` makes them all text. So a file is read twice.
//!
//! ```text
//! first lines   delimiter, header    where the data starts
//! first pass    survey               the quoting, the footer, and a tally of each needed column
//!               infer                a decoder for each of those columns, or an error that names a flag
//! second pass   columns, documents   the rows, as for any other format
//! ```
//!
//! Both passes take runs of regular rows from a `Grid`, a column at a time, and any other row from `Rows`.

mod column_type;
mod columns;
mod date;
mod delimiter;
mod documents;
mod fields;
mod footer;
mod grid;
pub mod guard;
mod header;
mod infer;
mod label;
mod line;
mod look;
mod memo;
mod number;
mod quotes;
mod records;
mod rows;
mod survey;
mod table;
mod tally;
mod totals;
mod write;

pub use column_type::ColumnType;
pub use delimiter::is_table;
pub use documents::Csv;
pub use fields::can_nest;
#[cfg(feature = "xlsx")]
pub use fields::names as column_names;
pub use look::alone as read_back;
pub use survey::Bounds;
pub use table::{Dialect, Table, Tallies, Text};
pub use write::{Heading, Strings};

/// Whether no program would need quotes around that name.
fn is_plain_name(name: &str) -> bool {
    name.chars()
        .all(|character| character.is_alphanumeric() || "_.".contains(character))
}
