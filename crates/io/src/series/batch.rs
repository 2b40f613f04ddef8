//! The measurements of successive buckets, as one batch. Each has its time, its meta field, and then the other fields in
//! the order that its bucket has them, as in MongoDB.

use aggrow_column::{Batch, Builder, Column, Kind, Objects, ScanRequest, Shapes};
use aggrow_value::bson::{self, Element, Elements};
use aggrow_value::{Name, NameMap, PathSet, Result, Variable};
use hashbrown::HashMap;

use super::bucket::Bucket;
use super::field::{self, Decoded};
use super::{Series, damaged};

/// What a column takes for each row, even where it has no value.
const PLACE_BYTES: usize = 8;

pub struct MeasurementBatch<'a> {
    series: &'a Series,
    request: &'a ScanRequest,
    paths: &'a PathSet,
    /// The meta field has a row for each bucket, and any other one for each measurement.
    fields: NameMap<Builder>,
    /// The number of each measurement's bucket.
    owners: Vec<u32>,
    /// The number of each bucket's order of fields.
    shape_ids: Vec<u32>,
    shapes: HashMap<Vec<u32>, u32>,
    row_ids: Vec<i64>,
    decoded: Decoded<'a>,
}

impl<'a> MeasurementBatch<'a> {
    pub fn new(series: &'a Series, request: &'a ScanRequest, paths: &'a PathSet) -> Self {
        MeasurementBatch {
            series,
            request,
            paths,
            fields: NameMap::new(),
            owners: Vec::new(),
            shape_ids: Vec::new(),
            shapes: HashMap::new(),
            row_ids: Vec::new(),
            decoded: Decoded::new(&request.memory),
        }
    }

    /// Whether the bucket may still be added. The first always may.
    pub fn has_room(&self, bucket: &Bucket<'_>) -> bool {
        let rows = self.owners.len() + bucket.count;
        let bytes = self.decoded.bytes + rows * self.fields.len() * PLACE_BYTES;
        self.owners.is_empty()
            || (rows <= self.request.batch_size && bytes < self.request.memory.batch_bytes())
    }

    /// The number of a field's builder, and the paths that are needed of it, if any are.
    fn needed(&mut self, name: &str) -> Option<(usize, &'a PathSet)> {
        let paths = self.paths.get(name)?;
        let number = self.fields.position(name).unwrap_or_else(|| {
            self.fields.push(name.into(), Builder::new(paths));
            self.fields.len() - 1
        });
        Some((number, paths))
    }

    fn builder(&mut self, name: &str) -> &mut Builder {
        self.fields.find_mut(name).expect("it is needed")
    }

    pub fn add(&mut self, bucket: &Bucket<'_>, first_row_id: i64) -> Result<()> {
        let series = self.series;
        let is_time = |field: &Element<'_>| field.name == series.time_field.as_bytes();
        let mut order = Vec::new();
        for times in Elements::of(bucket.data)?.flatten().filter(is_time) {
            order.extend(self.add_field(times, bucket.count)?);
        }
        if let (Some(name), Some(meta)) = (&series.meta_field, bucket.meta)
            && let Some((number, _)) = self.needed(name)
        {
            let buckets = self.shape_ids.len();
            let builder = self.builder(name);
            builder.pad_to(buckets);
            builder.push_bson(meta.kind, meta.payload, None)?;
            self.decoded.add(meta.payload.len())?;
            order.push(number as u32);
        }
        for field in Elements::of(bucket.data)?
            .flatten()
            .filter(|own| !is_time(own))
        {
            order.extend(self.add_field(field, bucket.count)?);
        }
        let rows = self.owners.len() + bucket.count;
        self.decoded.add(bucket.count * PLACE_BYTES)?;
        self.owners.resize(rows, self.shape_ids.len() as u32);
        let next = self.shapes.len() as u32;
        self.shape_ids
            .push(*self.shapes.entry(order).or_insert(next));
        if self.request.row_ids {
            self.row_ids.extend((first_row_id..).take(bucket.count));
        }
        Ok(())
    }

    /// Gives the number of its builder, if it is needed.
    fn add_field(&mut self, field: Element<'_>, count: usize) -> Result<Option<u32>> {
        let name = bson::utf8(field.name)?;
        let Some((number, paths)) = self.needed(name) else {
            return Ok(None);
        };
        let start = self.owners.len();
        let builder = self.fields.find_mut(name).expect("it is needed");
        if builder.len() > start || self.series.meta_field.as_deref() == Some(name) {
            return Err(damaged("it has a field twice"));
        }
        self.decoded
            .add((start - builder.len() + count) * PLACE_BYTES)?;
        builder.pad_to(start);
        field::decode(field, count, paths, builder, &mut self.decoded).map_err(|error| {
            error.within(format_args!("field {:?}", crate::excerpt::excerpt(name)))
        })?;
        Ok(Some(number as u32))
    }

    pub fn finish(self) -> Result<Batch> {
        let len = self.owners.len();
        let owners = self.owners.into();
        let mut fields: Vec<(Name, Column)> = Vec::new();
        for (name, mut builder) in self.fields {
            let column = if self.series.meta_field.as_ref() == Some(&name) {
                builder.pad_to(self.shape_ids.len());
                builder.finish().coded().take(&owners)
            } else {
                builder.pad_to(len);
                builder.finish()
            };
            if name == self.series.time_field && len > 0 && column.kind() != Some(Kind::Date) {
                return Err(damaged("a measurement has no time"));
            }
            fields.push((name, column));
        }
        let ids = || Vec::from_iter(owners.iter().map(|&owner| self.shape_ids[owner as usize]));
        let shapes = Shapes::new(self.shapes, fields.len(), ids);
        let mut objects = Objects {
            len,
            fields,
            shapes,
        };
        if self.request.needs_order {
            objects = objects.without_missing();
        }
        let mut batch = Batch::new(objects.into());
        if self.request.row_ids {
            batch = batch.with_metadata(Variable::ROW_ID, Column::Long(self.row_ids.into()));
        }
        self.request.filtered(batch)
    }
}
