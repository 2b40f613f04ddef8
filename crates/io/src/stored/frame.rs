//! The columns of a data frame. They are those of the stored format, with these differences:
//!
//! - None is there only to read the others back, as `$type` and `$order` are.
//! - Bytes say what they are by an extension type, which goes wherever its column does. The names are PyMongoArrow's.
//! - The fields of a struct that may be null may be null too. pyarrow could not write them as Parquet otherwise.
//! - If a field has decimals, all its numbers are in one column.

use aggrow_column::Extension;
use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DECIMAL256_MAX_PRECISION, DataType, Field};

use super::{Absent, Form, Layout, Record, Slot};
use crate::profile::{Digits, Profile};

/// Of more warnings than this, the rest are only counted.
const MAX_WARNINGS: usize = 20;

/// What a frame is for. Each can hold other types.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Library {
    /// It has all of Arrow's.
    Arrow,
    /// One that is not known. Many have no decimals of over 38 digits.
    Any,
    /// It has none of those either, and takes Arrow's own UUID for plain bytes.
    Polars,
    /// It holds objects, arrays and decimals as Python's own, which it makes of BSON and of text.
    Pandas,
}

impl Library {
    /// The column that holds numbers with those digits.
    pub(super) fn numbers(self, digits: Digits) -> Form {
        let field = |data_type| Field::new("", data_type, true);
        let precision = (digits.whole + digits.scale).max(1);
        let narrow = i32::from(DECIMAL128_MAX_PRECISION);
        let wide = i32::from(DECIMAL256_MAX_PRECISION);
        let room = narrow - digits.whole;
        let bits = || Extension::Decimal128.mark_with(field(DataType::FixedSizeBinary(16)), "");
        Form::Numbers(match self {
            Library::Pandas => Extension::DecimalText.mark(field(DataType::Utf8)),
            _ if digits.has_special => bits(),
            _ if precision <= narrow => {
                field(DataType::Decimal128(precision as u8, digits.scale as i8))
            }
            Library::Arrow if precision <= wide => {
                field(DataType::Decimal256(precision as u8, digits.scale as i8))
            }
            Library::Any | Library::Polars if digits.needed_scale <= room => {
                field(DataType::Decimal128(narrow as u8, room as i8))
            }
            _ => bits(),
        })
    }

    /// The field of a column with its extension type.
    pub(super) fn marked(self, field: Field, form: &Form) -> Field {
        match form {
            Form::ObjectId => Extension::ObjectId.mark_with(field, ""),
            Form::Uuid if self == Library::Polars => {
                Extension::Binary.mark_with(field, "subtype=4")
            }
            Form::Raw | Form::Encoded(_) => Extension::Value.mark_with(field, ""),
            Form::Numbers(own) => field.with_metadata(own.metadata().clone()),
            _ => field,
        }
    }
}

impl Layout {
    /// It warns of each field whose values are not all in the column of its name.
    pub fn for_frame(documents: &Profile, library: Library, warn: &dyn Fn(String)) -> Layout {
        let mut layout = Layout::design(documents, Some(library));
        let mut count = 0;
        layout.document.make_plain("", false, &mut |warning| {
            count += 1;
            if count <= MAX_WARNINGS {
                warn(warning);
            }
        });
        if count > MAX_WARNINGS {
            let more = count - MAX_WARNINGS;
            warn(format!(
                "{more} more fields have values outside the columns of their names"
            ));
        }
        layout
    }
}

impl Record {
    fn make_plain(&mut self, prefix: &str, is_optional: bool, warn: &mut dyn FnMut(String)) {
        // A struct needs some column.
        if !self.fields.is_empty() || self.whole.is_some() {
            self.order = None;
        }
        if let Some(column) = &self.whole {
            warn(format!(
                "some objects have rare or repeated names, and are BSON in the column \"{prefix}{column}\""
            ));
        }
        for (name, slot) in &mut self.fields {
            slot.make_plain(&format!("{prefix}{name}"), is_optional, warn);
        }
    }
}

impl Slot {
    fn make_plain(&mut self, path: &str, is_optional: bool, warn: &mut dyn FnMut(String)) {
        self.tag = None;
        if is_optional {
            self.absent = Absent::Missing;
        }
        let is_optional = self.absent != Absent::Never || self.columns.len() > 1;
        if self.columns.len() > 1 {
            let names: Vec<&str> = self.columns.iter().map(|(name, _)| &**name).collect();
            warn(format!(
                "{path:?} has several types, so its values are in the columns {names:?}"
            ));
        }
        for (_, form) in &mut self.columns {
            match form {
                Form::Object(record) => record.make_plain(&format!("{path}."), is_optional, warn),
                Form::Array(items) => items.make_plain(&format!("{path}[]"), false, warn),
                _ => {}
            }
        }
    }
}
