//! The columns that a file's metadata does not describe, as far as their names tell what they are.
//!
//! pandas, Polars and DuckDB drop a table's metadata but keep its columns, and pyarrow gives joined tables the metadata
//! of the first. Read as they stand, `price$string` would be a field of its own, and `[1, 2.5]` an array of objects
//! with a `value` and a `value$type`. A column counts as aggrow's only if it has a name and a type that `design` gives,
//! beside the column that it belongs to. Its values are checked as they are read.

use aggrow_column::Extension;
use aggrow_value::{Name, PathSet};
use arrow::datatypes::{DataType, Field, Fields};
use hashbrown::{HashMap, HashSet};

use super::mapping::list_item;
use super::{Absent, Form, ITEM_NAME, Layout, ORDER_NAME, Record, Slot, VERSION, WHOLE_NAME};

/// Whether the column at a path of names may hold anything of those paths. `price$string` may be a part of `price`, and
/// `$document` of any field beside it.
pub fn needs_column(paths: &PathSet, column: &[&str]) -> bool {
    let mut path: Vec<Name> = column.iter().map(|&name| name.into()).collect();
    if paths.touches(&path) {
        return true;
    }
    let Some(at) = column.iter().position(|name| name.contains('$')) else {
        return false;
    };
    path.truncate(at);
    let (field, _) = column[at].rsplit_once('$').unwrap_or_default();
    if !field.is_empty() {
        path.push(field.into());
    }
    path.is_empty() || paths.touches(&path)
}

impl Layout {
    /// `None` if no column has one of the format's names.
    pub fn recovered(columns: &Fields) -> Option<Layout> {
        let mut document = Record::default();
        document.complete(columns);
        document.has_recovered().then_some(Layout {
            version: VERSION,
            document,
        })
    }

    /// The layout with the columns that it does not know.
    pub fn completed(mut self, columns: &Fields) -> Layout {
        self.document.complete(columns);
        self
    }
}

impl Record {
    fn complete(&mut self, columns: &Fields) {
        let by_name: HashMap<&str, &Field> = columns
            .iter()
            .map(|column| (column.name().as_str(), &**column))
            .collect();
        let mut known: HashSet<String> = self.order.iter().chain(&self.whole).cloned().collect();
        // The index of each field, by the name of its first column.
        let mut indexes = HashMap::new();
        for (index, (_, slot)) in self.fields.iter_mut().enumerate() {
            known.extend(slot.names().map(str::to_owned));
            indexes.extend(slot.names().next().map(|name| (name.to_owned(), index)));
            for (name, form) in &mut slot.columns {
                if let Some(column) = by_name.get(name.as_str()) {
                    form.complete(column);
                }
            }
        }

        // A column's name is longer than that of the column it belongs to, which thus has its field by then.
        let mut unknown = Vec::from_iter(columns.iter().filter(|own| !known.contains(own.name())));
        unknown.sort_by_key(|column| column.name().len());
        for column in unknown {
            let name = column.name();
            let (base, suffix) = name.rsplit_once('$').unwrap_or_default();
            let fits = suffix_fits(suffix, column);
            let owner = indexes
                .get(base)
                .filter(|_| fits && by_name.contains_key(base));
            let owner = owner.map(|&index| &mut self.fields[index]);
            match (owner.map(|(_, slot)| slot), suffix) {
                _ if name == ORDER_NAME && fits && self.order.is_none() => {
                    self.order = Some(name.clone())
                }
                _ if name == WHOLE_NAME && fits && self.whole.is_none() => {
                    self.whole = Some(name.clone())
                }
                (Some(slot), "type") if slot.tag.is_none() => {
                    slot.tag = Some(name.clone());
                    slot.is_tag_recovered = true;
                }
                (Some(slot), _) if !matches!(suffix, "type" | "order" | "document") => {
                    slot.columns.push((name.clone(), Form::of(column, suffix)))
                }
                _ => {
                    indexes.insert(name.clone(), self.fields.len());
                    let slot = Slot::of_one_column(name, Form::of(column, ""));
                    self.fields.push((name.clone(), slot));
                    continue;
                }
            }
            self.recovered.push(name.clone());
        }
    }

    fn has_recovered(&self) -> bool {
        !self.recovered.is_empty() || self.fields.iter().any(|(_, slot)| slot.has_recovered())
    }
}

/// Whether what follows the `$` in a column's name is the format's, and goes with that type.
fn suffix_fits(suffix: &str, column: &Field) -> bool {
    let extension = Extension::of(column);
    let data_type = match column.data_type() {
        DataType::Dictionary(_, values) => values,
        other => other,
    };
    let fits = match suffix {
        // pandas makes doubles of integers with nulls.
        "type" => *data_type == DataType::Int8 || data_type.is_floating(),
        "int" | "long" | "double" | "decimal" => {
            data_type.is_numeric() || extension == Some(Extension::Decimal128)
        }
        "string" | "order" => data_type.is_string(),
        "binData" | "bson" | "objectId" | "uuid" | "document" => data_type.is_binary(),
        "bool" => *data_type == DataType::Boolean,
        "date" => data_type.is_temporal(),
        "array" => list_item(data_type).is_some(),
        "object" => matches!(data_type, DataType::Struct(_)),
        _ => return false,
    };
    // A tool may have lost the type of a column that has only nulls.
    fits || data_type.is_null() || (extension == Some(Extension::Value) && suffix != "type")
}

impl Slot {
    fn of_one_column(name: &str, form: Form) -> Slot {
        Slot {
            columns: vec![(name.to_owned(), form)],
            tag: None,
            absent: Absent::Never,
            is_tag_recovered: false,
            frame: None,
        }
    }

    /// As the items of a list.
    fn complete(&mut self, item: &Field) {
        if self.is_one_column() {
            let (_, form) = &mut self.columns[0];
            form.complete(item);
        } else if let DataType::Struct(columns) = item.data_type() {
            let items = std::mem::replace(self, Slot::of_one_column(ITEM_NAME, Form::Null));
            let mut record = Record {
                fields: vec![(ITEM_NAME.to_owned(), items)],
                ..Record::default()
            };
            record.complete(columns);
            let (_, items) = record.fields.swap_remove(0);
            *self = items;
        }
    }

    fn has_recovered(&self) -> bool {
        let has_inside = |(_, form): &(String, Form)| match form {
            Form::Object(record) => record.has_recovered(),
            Form::Array(items) => items.has_recovered(),
            _ => false,
        };
        !self.is_one_column() || self.columns.iter().any(has_inside)
    }
}

impl Form {
    fn of(column: &Field, suffix: &str) -> Form {
        match (column.data_type(), suffix) {
            _ if matches!(
                Extension::of(column),
                Some(Extension::Variant | Extension::Value)
            ) =>
            {
                Form::Binary
            }
            (DataType::Struct(columns), _) => {
                let mut record = Record::default();
                record.complete(columns);
                Form::Object(record)
            }
            (list, _) if let Some(item) = list_item(list) => Form::Array(items(item).into()),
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

    fn complete(&mut self, column: &Field) {
        match (self, column.data_type()) {
            (Form::Object(record), DataType::Struct(columns)) => record.complete(columns),
            (Form::Array(items), list) if let Some(item) = list_item(list) => items.complete(item),
            (untyped @ Form::Null, _) => *untyped = Form::of(column, ""),
            _ => {}
        }
    }
}

fn items(item: &Field) -> Slot {
    match Form::of(item, "") {
        Form::Object(Record {
            mut fields,
            order: None,
            whole: None,
            ..
        }) if matches!(&fields[..], [(name, slot)] if name == ITEM_NAME && !slot.is_one_column()) =>
        {
            let (_, slot) = fields.remove(0);
            slot
        }
        form => Slot::of_one_column(ITEM_NAME, form),
    }
}
