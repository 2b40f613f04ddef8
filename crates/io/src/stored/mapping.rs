//! A layout matched to the columns that a file has now.
//!
//! pyarrow and other tools keep a table's metadata when they add, drop, move or cast its columns. So the layout only
//! says what a column meant when it was written: one that is gone is forgotten, and one that is new is a field,
//! unless `recover` has joined it to another.

use aggrow_column::Extension;
use aggrow_value::{Code, Name, PathSet, Result, ensure};
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use hashbrown::HashMap;

use super::{Absent, Form, Layout, Record, Slot};
use crate::excerpt::excerpt;

/// The columns of the objects at one path.
#[derive(Debug)]
pub struct Mapping {
    /// In the order of their columns.
    pub(super) fields: Vec<(Name, ValueColumns)>,
    /// Each name's index in `fields`, or `None` for a field whose columns were dropped.
    pub(super) indexes: HashMap<Box<[u8]>, Option<usize>>,
    /// The same for each field of the layout, whose numbers the `order` column lists.
    pub(super) numbered: Vec<Option<usize>>,
    pub(super) order: Option<String>,
    pub(super) whole: Option<String>,
    /// The columns that only their names make a part of the format.
    pub(super) recovered: Vec<String>,
}

/// The columns of the values at one path. There is at least one.
#[derive(Debug)]
pub(super) struct ValueColumns {
    pub columns: Vec<(String, Content)>,
    pub tag: Option<String>,
    pub is_tag_recovered: bool,
    /// Whether a row with no value and no tag lacks the field. Otherwise it has null.
    pub absent_is_missing: bool,
}

#[derive(Debug)]
pub(super) enum Content {
    /// What the column's own type says.
    Plain,
    Decimal,
    ObjectId,
    Uuid,
    /// A BSON type byte and its payload.
    Raw,
    /// Binary data, but for the values that start with their tag, which are as in `Raw`.
    RawIfTagged,
    Object(Mapping),
    Array {
        items: Box<ValueColumns>,
        /// Whether an item is a struct of its columns. Otherwise it is its only column.
        has_struct: bool,
    },
}

impl Mapping {
    /// `nulls_are_missing` is for the nulls that the layout does not account for.
    pub fn new(layout: &Layout, found: &Fields, nulls_are_missing: bool) -> Result<Mapping> {
        Matcher { nulls_are_missing }.record(&layout.document, found)
    }

    /// Whether those paths may lie outside the fields.
    pub(super) fn needs_whole(&self, paths: &PathSet) -> bool {
        let PathSet::Fields(needed) = paths else {
            return true;
        };
        needed
            .iter()
            .any(|(name, _)| !self.indexes.contains_key(name.as_bytes()))
    }

    /// The columns that hold those paths, and perhaps the order of their fields.
    pub fn columns(&self, paths: &PathSet, with_order: bool) -> PathSet {
        let PathSet::Fields(needed) = paths else {
            return PathSet::Whole;
        };
        let mut columns = Vec::new();
        for (name, values) in &self.fields {
            if let Some(inner) = paths.get(name) {
                columns.extend(values.columns(inner, with_order));
            }
        }
        let order = self
            .order
            .as_ref()
            .filter(|name| with_order && needed.len() > 1 && !self.recovered.contains(name));
        let whole = self.whole.as_ref().filter(|_| self.needs_whole(paths));
        for name in order.into_iter().chain(whole) {
            columns.push((name.as_str().into(), PathSet::Whole));
        }
        PathSet::Fields(columns.into())
    }

    /// Whether the column at a path of names has all the values at that path, so that its statistics hold.
    pub fn is_plain_at(&self, path: &[Name]) -> bool {
        let mut mapping = self;
        for name in path {
            let Some(&Some(index)) = mapping.indexes.get(name.as_bytes()) else {
                return false;
            };
            let (_, field) = &mapping.fields[index];
            match &field.columns[..] {
                [(column, Content::Object(inner))] if **column == **name => mapping = inner,
                [(column, _)] => return **column == **name,
                _ => return false,
            }
        }
        false
    }
}

impl ValueColumns {
    fn columns(&self, paths: &PathSet, with_order: bool) -> Vec<(Name, PathSet)> {
        let inside = |content: &Content| match content {
            Content::Object(mapping) => mapping.columns(paths, with_order),
            Content::Array {
                items,
                has_struct: true,
            } => PathSet::Fields(items.columns(paths, with_order).into()),
            Content::Array { items, .. } => {
                let (_, only) = items.columns(paths, with_order).remove(0);
                only
            }
            _ => PathSet::Whole,
        };
        let values = self
            .columns
            .iter()
            .map(|(name, content)| (name, inside(content)));
        let tag = self.tag.iter().map(|name| (name, PathSet::Whole));
        values
            .chain(tag)
            .map(|(name, inner)| (name.as_str().into(), inner))
            .collect()
    }
}

impl Slot {
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        let values = self.columns.iter().map(|(name, _)| name);
        values.chain(&self.tag).map(String::as_str)
    }
}

/// A struct's columns by name, each with its position.
type Found<'a> = HashMap<&'a str, (usize, &'a Field)>;

fn by_name(fields: &Fields) -> Result<Found<'_>> {
    let mut found = Found::new();
    for (position, field) in fields.iter().enumerate() {
        let name = field.name();
        let is_new = found.insert(name, (position, field)).is_none();
        ensure!(
            is_new,
            Code::FAILED_TO_PARSE,
            "it has two columns named {:?}",
            excerpt(name)
        );
    }
    Ok(found)
}

pub(super) fn list_item(data_type: &DataType) -> Option<&FieldRef> {
    use DataType::{FixedSizeList, LargeList, LargeListView, List, ListView};
    match data_type {
        List(item)
        | LargeList(item)
        | FixedSizeList(item, _)
        | ListView(item)
        | LargeListView(item) => Some(item),
        _ => None,
    }
}

struct Matcher {
    nulls_are_missing: bool,
}

impl Matcher {
    fn record(&self, record: &Record, columns: &Fields) -> Result<Mapping> {
        let mut found = by_name(columns)?;
        let mut take =
            |name: &Option<String>| name.clone().filter(|name| found.remove(&**name).is_some());
        let order = take(&record.order);
        let whole = take(&record.whole);

        let mut placed = Vec::new();
        for (name, slot) in &record.fields {
            let first = slot.names().find_map(|column| found.get(column));
            if let Some(&(position, _)) = first
                && let Some(values) = self.slot(slot, &mut found)?
            {
                placed.push((position, Name::from(name.as_str()), values));
            }
        }
        for (name, (position, column)) in found {
            placed.push((position, name.into(), self.added(column)?));
        }
        placed.sort_by_key(|&(position, ..)| position);
        let fields: Vec<_> = placed
            .into_iter()
            .map(|(_, name, values)| (name, values))
            .collect();

        let mut indexes: HashMap<Box<[u8]>, Option<usize>> = HashMap::new();
        for (index, (name, _)) in fields.iter().enumerate() {
            let is_new = indexes
                .insert(name.as_bytes().into(), Some(index))
                .is_none();
            ensure!(
                is_new,
                Code::FAILED_TO_PARSE,
                "it has two columns for the field {:?}",
                excerpt(name)
            );
        }
        let index =
            |(name, _): &(String, Slot)| *indexes.entry(name.as_bytes().into()).or_default();
        let numbered = record.fields.iter().map(index).collect();
        Ok(Mapping {
            fields,
            indexes,
            numbered,
            order,
            whole,
            recovered: record.recovered.clone(),
        })
    }

    /// Takes a slot's columns out of `found`. `None` if no more than its tags are left.
    fn slot(&self, slot: &Slot, found: &mut Found<'_>) -> Result<Option<ValueColumns>> {
        let mut columns = Vec::new();
        for (name, form) in &slot.columns {
            if let Some((_, column)) = found.remove(name.as_str()) {
                let may_be_raw = slot.is_tag_recovered && column.data_type().is_binary();
                let content = match self.content(Some(form), column)? {
                    Content::Plain if may_be_raw => Content::RawIfTagged,
                    content => content,
                };
                columns.push((name.clone(), content));
            }
        }
        let tag = slot
            .tag
            .clone()
            .filter(|name| found.remove(&**name).is_some());
        let absent_is_missing = match slot.absent {
            Absent::Missing => true,
            Absent::Null => false,
            Absent::Never => self.nulls_are_missing || columns.len() < slot.columns.len(),
        };
        Ok((!columns.is_empty()).then_some(ValueColumns {
            columns,
            tag,
            is_tag_recovered: slot.is_tag_recovered,
            absent_is_missing,
        }))
    }

    fn added(&self, column: &Field) -> Result<ValueColumns> {
        Ok(ValueColumns {
            columns: vec![(column.name().clone(), self.content(None, column)?)],
            tag: None,
            is_tag_recovered: false,
            absent_is_missing: self.nulls_are_missing,
        })
    }

    /// `form` is what the column was written as, if the layout has it.
    fn content(&self, form: Option<&Form>, column: &Field) -> Result<Content> {
        use DataType::Struct;
        Ok(match (form, column.data_type()) {
            _ if Extension::of(column) == Some(Extension::Variant) => Content::Plain,
            (Some(Form::Object(record)), Struct(fields)) => {
                Content::Object(self.record(record, fields)?)
            }
            (_, Struct(fields)) => Content::Object(self.record(&Record::default(), fields)?),
            (Some(Form::Array(slot)), list) if let Some(item) = list_item(list) => {
                self.array(slot, item)?
            }
            (_, list) if let Some(item) = list_item(list) => self.plain_array(None, item)?,
            (Some(Form::Decimal { .. }), _) => Content::Decimal,
            (Some(Form::ObjectId), _) => Content::ObjectId,
            (Some(Form::Uuid), _) => Content::Uuid,
            (Some(Form::Raw), _) => Content::Raw,
            _ => Content::Plain,
        })
    }

    fn array(&self, slot: &Slot, item: &FieldRef) -> Result<Content> {
        if slot.is_one_column() {
            let (_, form) = &slot.columns[0];
            return self.plain_array(Some(form), item);
        }
        if let DataType::Struct(columns) = item.data_type() {
            let mut found = by_name(columns)?;
            if let Some(items) = self.slot(slot, &mut found)?
                && found.is_empty()
            {
                return Ok(Content::Array {
                    items: items.into(),
                    has_struct: true,
                });
            }
        }
        self.plain_array(None, item)
    }

    /// An array whose items are one column.
    fn plain_array(&self, form: Option<&Form>, item: &Field) -> Result<Content> {
        let items = ValueColumns {
            columns: vec![(item.name().clone(), self.content(form, item)?)],
            tag: None,
            is_tag_recovered: false,
            absent_is_missing: false,
        };
        Ok(Content::Array {
            items: items.into(),
            has_struct: false,
        })
    }
}
