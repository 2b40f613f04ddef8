//! Columns that stay the same from one file to the next, whatever each file's documents have. They are kept as JSON that
//! a user may edit:
//!
//! ```text
//! {"_id": "objectId", "total": "double", "tags": ["string"], "address": {"city": "string"}, "details": "json"}
//! ```
//!
//! Each field has one column, which may be null. A value that has no column, or that its column would round, is an error.

use std::fmt::Write;
use std::sync::Arc;

use aggrow_column::Extension;
use aggrow_value::{Code, Result, Type, Value, bail, ensure, error};
use arrow::datatypes::{DataType, Field, Fields, Schema, TimeUnit};

use crate::excerpt::excerpt;
use crate::profile::{DECIMAL_DIGITS, ObjectProfile, Profile};

/// Later files may have more decimal places than the first. Many warehouses keep nine.
const LEAST_SCALE: i32 = 9;
/// Objects and arrays that lie deeper are JSON.
const MAX_DEPTH: usize = 16;

const JSON: &str = "json";
const PLAIN_TYPES: [&str; 10] = [
    "bool", "int", "long", "double", "date", "string", "objectId", "uuid", "binData", JSON,
];

#[derive(Clone, Debug)]
pub struct FixedColumns(Vec<(String, ColumnForm)>);

#[derive(Clone, Debug)]
enum ColumnForm {
    /// One of [`PLAIN_TYPES`].
    Plain(&'static str),
    Decimal {
        precision: u8,
        scale: u8,
    },
    Array(Box<ColumnForm>),
    Object(FixedColumns),
}

impl FixedColumns {
    /// Those that hold these documents, with room for later ones: an int gets a long.
    pub fn of(documents: &Profile) -> FixedColumns {
        let fields = documents
            .objects
            .as_deref()
            .map(|objects| FixedColumns::of_objects(objects, 0));
        fields.unwrap_or(FixedColumns(Vec::new()))
    }

    fn of_objects(objects: &ObjectProfile, depth: usize) -> FixedColumns {
        let fields = objects.fields.iter();
        FixedColumns(
            fields
                .map(|field| (field.name.to_string(), ColumnForm::of(&field.values, depth)))
                .collect(),
        )
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn parse(written: Value<'_>) -> Result<FixedColumns> {
        let Some(fields @ [_, ..]) = written.as_object() else {
            bail!(
                Code::BAD_VALUE,
                "columns are an object of names and types, not {written}"
            );
        };
        let column = |&(name, form): &(&str, Value<'_>)| {
            let form = ColumnForm::parse(form)
                .map_err(|error| error.within(format_args!("column {name:?}")))?;
            Ok((name.to_owned(), form))
        };
        fields
            .iter()
            .map(column)
            .collect::<Result<_>>()
            .map(FixedColumns)
    }

    /// Appends them as JSON, with a line for each. That text is itself indented by so many levels.
    pub fn write(&self, level: usize, out: &mut String) {
        out.push('{');
        for (index, (name, form)) in self.0.iter().enumerate() {
            let comma = if index > 0 { "," } else { "" };
            let name = serde_json::Value::from(&**name);
            _ = write!(out, "{comma}\n{}{name}: ", "  ".repeat(level + 1));
            form.write(level + 1, out);
        }
        _ = write!(out, "\n{}}}", "  ".repeat(level));
    }

    pub fn schema(&self) -> Schema {
        Schema::new(self.fields())
    }

    fn fields(&self) -> Fields {
        self.0.iter().map(|(name, form)| form.field(name)).collect()
    }

    /// How many columns of values there are, at any depth.
    pub fn count(&self) -> usize {
        self.0.iter().map(|(_, form)| form.count()).sum()
    }

    /// Fails if the documents have what the columns would leave out or round. A wrong type shows as it is converted.
    pub fn check(&self, documents: &Profile) -> Result<()> {
        self.check_objects(documents, "")
    }

    fn check_objects(&self, values: &Profile, prefix: &str) -> Result<()> {
        let Some(objects) = &values.objects else {
            return Ok(());
        };
        ensure!(
            objects.others.is_none() && !objects.is_irregular && !values.has_unopened,
            Code::BAD_VALUE,
            "{:?} has too many names or a name twice, and so needs the type \"json\"",
            format!("{prefix}*")
        );
        for field in &objects.fields {
            let path = format!("{prefix}{}", excerpt(&field.name));
            match self.0.iter().find(|(name, _)| **name == *field.name) {
                Some((_, form)) => form.check(&field.values, &path)?,
                None => {
                    let mut form = String::new();
                    ColumnForm::of(&field.values, MAX_DEPTH).write(0, &mut form);
                    bail!(
                        Code::BAD_VALUE,
                        "the fixed columns lack the field {path:?}; add it there as {form}, or leave it out with $unset"
                    );
                }
            }
        }
        Ok(())
    }
}

impl ColumnForm {
    fn of(values: &Profile, depth: usize) -> ColumnForm {
        let present = values.total() - values.count(Type::Null);
        let are = |kinds: &[Type]| {
            present > 0 && kinds.iter().map(|&kind| values.count(kind)).sum::<u64>() == present
        };
        let can_open = depth < MAX_DEPTH && !values.has_unopened;
        let has_plain_names = |objects: &&ObjectProfile| {
            let is_regular =
                !objects.is_wide(present) && !objects.is_irregular && objects.others.is_none();
            is_regular
                && !objects.fields.is_empty()
                && objects.fields.iter().all(|field| !field.name.contains('.'))
        };
        ColumnForm::Plain(match () {
            _ if are(&[Type::Bool]) => "bool",
            _ if are(&[Type::Date]) => "date",
            _ if are(&[Type::String]) => "string",
            _ if are(&[Type::ObjectId]) => "objectId",
            _ if are(&[Type::Binary]) && values.uuids == present => "uuid",
            _ if are(&[Type::Binary]) && values.plain_binaries == present => "binData",
            _ if are(&[Type::Int, Type::Long]) => "long",
            _ if are(&[Type::Int, Type::Long, Type::Double]) && !values.has_huge_long => "double",
            _ if are(&[Type::Int, Type::Long, Type::Decimal]) => {
                return ColumnForm::of_decimals(values);
            }
            _ if are(&[Type::Array])
                && can_open
                && let Some(items) = &values.items =>
            {
                return ColumnForm::Array(Box::new(ColumnForm::of(items, depth + 1)));
            }
            _ if are(&[Type::Object])
                && can_open
                && let Some(objects) = values.objects.as_deref().filter(has_plain_names) =>
            {
                return ColumnForm::Object(FixedColumns::of_objects(objects, depth + 1));
            }
            _ => JSON,
        })
    }

    fn of_decimals(values: &Profile) -> ColumnForm {
        let digits = values.digits();
        let scale = digits.scale.max(LEAST_SCALE);
        if digits.has_special || digits.whole + scale > i32::from(DECIMAL_DIGITS) {
            return ColumnForm::Plain(JSON);
        }
        ColumnForm::Decimal {
            precision: DECIMAL_DIGITS,
            scale: scale as u8,
        }
    }

    fn parse(written: Value<'_>) -> Result<ColumnForm> {
        let decimal = |name: &str| {
            let (precision, scale) = name
                .strip_prefix("decimal(")?
                .strip_suffix(')')?
                .split_once(',')?;
            let precision = precision
                .trim()
                .parse()
                .ok()
                .filter(|own| (1..=DECIMAL_DIGITS).contains(own))?;
            let scale = scale.trim().parse().ok().filter(|&own| own <= precision)?;
            Some(ColumnForm::Decimal { precision, scale })
        };
        let plain = |name: &str| {
            PLAIN_TYPES
                .into_iter()
                .find(|&own| own == name)
                .map(ColumnForm::Plain)
        };
        match written {
            Value::Object(_) => FixedColumns::parse(written).map(ColumnForm::Object),
            Value::Array(&[items]) => Ok(ColumnForm::Array(Box::new(ColumnForm::parse(items)?))),
            Value::String(name) if let Some(form) = plain(name).or_else(|| decimal(name)) => {
                Ok(form)
            }
            _ => Err(error!(
                Code::BAD_VALUE,
                "{written} is no type; there are {}, decimal(38, 9), [TYPE] and {{NAME: TYPE}}",
                PLAIN_TYPES.join(", ")
            )),
        }
    }

    fn write(&self, level: usize, out: &mut String) {
        match self {
            ColumnForm::Plain(name) => _ = write!(out, "\"{name}\""),
            ColumnForm::Decimal { precision, scale } => {
                _ = write!(out, "\"decimal({precision}, {scale})\"")
            }
            ColumnForm::Object(fields) => fields.write(level, out),
            ColumnForm::Array(items) => {
                out.push('[');
                items.write(level, out);
                out.push(']');
            }
        }
    }

    fn field(&self, name: &str) -> Field {
        let field = |data_type| Field::new(name, data_type, true);
        match *self {
            ColumnForm::Plain("bool") => field(DataType::Boolean),
            ColumnForm::Plain("int") => field(DataType::Int32),
            ColumnForm::Plain("long") => field(DataType::Int64),
            ColumnForm::Plain("double") => field(DataType::Float64),
            ColumnForm::Plain("date") => field(DataType::Timestamp(
                TimeUnit::Millisecond,
                Some("UTC".into()),
            )),
            ColumnForm::Plain("string") => field(DataType::Utf8),
            ColumnForm::Plain("objectId") => {
                Extension::ObjectId.mark_with(field(DataType::FixedSizeBinary(12)), "")
            }
            ColumnForm::Plain("uuid") => Extension::Uuid.mark(field(DataType::FixedSizeBinary(16))),
            ColumnForm::Plain("binData") => field(DataType::Binary),
            ColumnForm::Plain(_) => Extension::Json.mark_with(field(DataType::Utf8), ""),
            ColumnForm::Decimal { precision, scale } => {
                field(DataType::Decimal128(precision, scale as i8))
            }
            ColumnForm::Array(ref items) => field(DataType::List(Arc::new(items.field("item")))),
            ColumnForm::Object(ref fields) => field(DataType::Struct(fields.fields())),
        }
    }

    fn count(&self) -> usize {
        match self {
            ColumnForm::Array(items) => items.count(),
            ColumnForm::Object(fields) => fields.count(),
            ColumnForm::Plain(_) | ColumnForm::Decimal { .. } => 1,
        }
    }

    fn check(&self, values: &Profile, path: &str) -> Result<()> {
        let would_round = match self {
            ColumnForm::Object(fields) => return fields.check_objects(values, &format!("{path}.")),
            ColumnForm::Array(items) => {
                return values
                    .items
                    .iter()
                    .try_for_each(|own| items.check(own, path));
            }
            ColumnForm::Plain("double") => values.has_huge_long || values.count(Type::Decimal) > 0,
            ColumnForm::Decimal { scale, .. } => values.digits().scale > i32::from(*scale),
            ColumnForm::Plain(_) => false,
        };
        ensure!(
            !would_round,
            Code::TYPE_MISMATCH,
            "the fixed column {path:?} could round some of its numbers; give it another type, or convert them"
        );
        Ok(())
    }
}
