//! A file below folders such as `year=2024`. A document gets each key that it does not have as a field of its own.
//!
//! `{$match: {year: 2023}}` therefore cannot pass over that file unopened. It asks the file only for the documents with
//! a `year` of their own, which Parquet without that column answers from its footer.

use std::sync::Arc;

use aggrow_column::{
    Batch, Bound, Column, Detail, Kind, Morsel, Morsels, Objects, RowFilter, ScanRequest, Source,
};
use aggrow_value::{Code, Collation, Constant, Name, PathSet, Result, Value, bail, compare};
use arrow::buffer::BooleanBuffer;

use crate::catalog::Partition;
use crate::{FieldUse, Reading};

pub struct Partitioned {
    file: Arc<dyn Source>,
    fields: Arc<[Field]>,
}

struct Field {
    key: Name,
    value: Constant,
    /// What the pipeline does with it that is meant for another type, and would match or add nothing, unseen.
    misuse: Option<&'static str>,
}

impl Partitioned {
    pub fn new(file: Arc<dyn Source>, partition: &Partition, reading: &Reading) -> Partitioned {
        let options = &reading.options;
        let fields = partition
            .iter()
            .filter(|(_, value)| !(options.nulls_are_missing && value.get() == Value::Null))
            .map(|(key, value)| Field {
                key: key.as_str().into(),
                value: Constant::new(value.get()),
                misuse: misuse(value.get(), reading.field_use(key)),
            });
        Partitioned {
            file,
            fields: fields.collect(),
        }
    }

    fn is_key(&self, path: &[Name]) -> bool {
        self.fields.iter().any(|own| path.first() == Some(&own.key))
    }

    /// Whether the bound is on a key, and the folder's value fails it.
    fn fails(&self, bound: &Bound) -> bool {
        self.fields.iter().any(|field| {
            let order = compare(field.value.get(), bound.operand.get(), Collation::SIMPLE);
            field.misuse.is_none()
                && *bound.path == [field.key.clone()]
                && !bound.accepts.contains(&order)
        })
    }

    /// What the file can apply of a filter before the keys are added.
    fn early_filter(&self, filter: &RowFilter, request: &ScanRequest) -> RowFilter {
        let holds_in_file = |bound: &&Bound| !self.is_key(&bound.path) || self.fails(bound);
        let bounds = filter
            .bounds
            .iter()
            .filter(holds_in_file)
            .cloned()
            .collect();
        let Some(failed) = filter.bounds.iter().find(|bound| self.fails(bound)) else {
            return RowFilter {
                paths: request.all_paths(),
                bounds,
                memberships: Vec::new(),
                keeps: Box::new(|documents| Ok(BooleanBuffer::new_set(documents.len()))),
            };
        };
        let key = failed.path.clone();
        let mut paths = PathSet::NONE;
        paths.insert(&key);
        RowFilter {
            paths,
            bounds,
            memberships: Vec::new(),
            keeps: Box::new(move |documents| {
                let own = documents.descend(&key);
                Ok(own.mask_kinds(|kind| kind != Kind::Missing))
            }),
        }
    }
}

impl Source for Partitioned {
    fn scan(&self, request: Arc<ScanRequest>) -> Morsels {
        let paths = Arc::new(request.all_paths());
        let filter = request.filter.as_ref();
        let dynamic_filter = request.dynamic_filter.clone();
        let reads_key = self
            .fields
            .iter()
            .any(|field| paths.get(&field.key).is_some());
        let morsels = self.file.scan(Arc::new(ScanRequest {
            check: request.check.clone(),
            memory: request.memory.clone(),
            paths: request.all_paths(),
            detail: if reads_key {
                Detail::All
            } else {
                request.detail
            },
            filter: filter.map(|filter| self.early_filter(filter, &request)),
            dynamic_filter: dynamic_filter
                .filter(|dynamic_filter| !self.is_key(&dynamic_filter.path)),
            ..*request
        }));
        let fields = self.fields.clone();
        let complete = move |batch: Result<Batch>| {
            let batch = batch?;
            let documents = with_fields(&batch.documents, &fields, &paths)?;
            request.filtered(batch.with_documents(documents))
        };
        Box::new(morsels.map(move |Morsel { number, batches }| Morsel {
            number,
            batches: Box::new(batches.map(complete.clone())),
        }))
    }

    fn can_fetch(&self) -> bool {
        self.file.can_fetch()
    }

    fn fetch(&self, row_ids: &[u64], paths: &PathSet) -> Result<Column> {
        with_fields(&self.file.fetch(row_ids, paths)?, &self.fields, paths)
    }
}

fn misuse(value: Value<'_>, used: FieldUse) -> Option<&'static str> {
    match value {
        Value::Null => None,
        Value::String(_) => used
            .as_quantity
            .then_some("sums that text, or compares it with a number or a date"),
        _ => used.as_text.then_some("compares it with text"),
    }
}

/// The documents with those of the fields that the paths need.
fn with_fields(documents: &Column, fields: &[Field], paths: &PathSet) -> Result<Column> {
    let needed = || fields.iter().filter(|own| paths.get(&own.key).is_some());
    if documents.is_empty() || needed().next().is_none() {
        return Ok(documents.clone());
    }
    let mut add = |objects: Objects, _| Ok(needed().try_fold(objects, with_field)?.into());
    documents.try_map_parts(|part| part.edit_objects(false, &mut add))
}

/// Appends the field to the objects that lack it.
fn with_field(mut objects: Objects, field: &Field) -> Result<Objects> {
    let repeated = |len| Column::Constant(field.value.clone(), len);
    let filled = match objects.get(&field.key) {
        None => repeated(objects.len),
        Some(own) if own.part(Kind::Missing).is_none() => return Ok(objects),
        Some(own) => {
            let filled = own.map_parts(|part| match part.kind() {
                Some(Kind::Missing) => repeated(part.len()),
                _ => part.clone(),
            });
            objects = objects.without_missing();
            filled
        }
    };
    if let Some(misuse) = field.misuse {
        bail!(
            Code::TYPE_MISMATCH,
            "the partition key {:?} has values such as {}, but the pipeline {misuse}",
            field.key,
            field.value.get()
        );
    }
    objects.set(&field.key, filled);
    Ok(objects)
}
