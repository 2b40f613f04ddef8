//! The layout of a file whose metadata is gone, as far as the names of its columns tell it.
//!
//! pandas, Polars and DuckDB drop a table's metadata but keep its columns. Read as they stand, `price$string` would be a
//! field of its own, and `[1, 2.5]` an array of objects with a `value` and a `value$type`. A column counts as aggrow's
//! only if it has a name that `design` gives, beside the column that it belongs to.

use arrow::datatypes::{DataType, Field, Fields};
use hashbrown::{HashMap, HashSet};

use super::mapping::list_item;
use super::{Absent, Form, ITEM_NAME, Layout, ORDER_NAME, Record, Slot, VERSION, WHOLE_NAME};

/// What follows the `$` in the name of a field's further columns.
const TYPE_SUFFIXES: [&str; 13] = [
    "array", "binData", "bool", "bson", "date", "decimal", "double", "int", "long", "object",
    "objectId", "string", "uuid",
];

impl Layout {
    /// `None` if no column has one of the format's names.
    pub fn recovered(columns: &Fields) -> Option<Layout> {
        let mut recovery = Recovery::default();
        let document = recovery.record(columns);
        recovery.has_found.then_some(Layout {
            version: VERSION,
            document,
            is_recovered: true,
        })
    }
}

#[derive(Default)]
struct Recovery {
    has_found: bool,
}

impl Recovery {
    fn record(&mut self, columns: &Fields) -> Record {
        let names: HashSet<&str> = columns
            .iter()
            .map(|column| column.name().as_str())
            .collect();
        let mut record = Record::default();
        let mut slots: HashMap<&str, Slot> = HashMap::new();
        for column in columns {
            let name = column.name().as_str();
            let data_type = match column.data_type() {
                DataType::Dictionary(_, values) => values,
                other => other,
            };
            // A tool may have lost the type of a column that has only nulls.
            let is_null = data_type.is_null();
            let (field, suffix) = match name.rsplit_once('$') {
                _ if name == ORDER_NAME && (data_type.is_string() || is_null) => {
                    record.order = Some(name.to_owned());
                    continue;
                }
                _ if name == WHOLE_NAME && (data_type.is_binary() || is_null) => {
                    record.whole = Some(name.to_owned());
                    continue;
                }
                Some((field, suffix @ "type"))
                    if names.contains(field) && (data_type.is_numeric() || is_null) =>
                {
                    (field, suffix)
                }
                Some((field, suffix))
                    if names.contains(field) && TYPE_SUFFIXES.contains(&suffix) =>
                {
                    (field, suffix)
                }
                _ => (name, ""),
            };
            self.has_found |= !suffix.is_empty();
            let slot = slots.entry(field).or_insert_with(|| Slot {
                columns: Vec::new(),
                tag: None,
                absent: Absent::Never,
            });
            match suffix {
                "type" => slot.tag = Some(name.to_owned()),
                _ => slot
                    .columns
                    .push((name.to_owned(), self.form(column, suffix))),
            }
        }
        self.has_found |= record.order.is_some() || record.whole.is_some();
        record.fields = slots
            .into_iter()
            .map(|(name, slot)| (name.to_owned(), slot))
            .collect();
        record
    }

    fn form(&mut self, column: &Field, suffix: &str) -> Form {
        match (column.data_type(), suffix) {
            (DataType::Struct(columns), _) => Form::Object(self.record(columns)),
            (list, _) if let Some(item) = list_item(list) => Form::Array(self.items(item).into()),
            (&DataType::Decimal128(precision, scale), _) => Form::Decimal {
                precision,
                scale: scale as u8,
            },
            (_, "bson") => Form::Raw,
            (_, "objectId") => Form::ObjectId,
            (_, "uuid") => Form::Uuid,
            // Like every other form, it is read as the column's own type.
            _ => Form::Binary,
        }
    }

    fn items(&mut self, item: &Field) -> Slot {
        match self.form(item, "") {
            Form::Object(Record {
                mut fields,
                order: None,
                whole: None,
            }) if matches!(&fields[..], [(name, slot)] if name == ITEM_NAME && !slot.is_one_column()) => {
                fields.remove(0).1
            }
            form => Slot {
                columns: vec![(ITEM_NAME.to_owned(), form)],
                tag: None,
                absent: Absent::Never,
            },
        }
    }
}
