//! Plain Arrow arrays, as other tools write them, as columns. Where the layouts agree, nothing is copied.

mod extension;
mod scalars;
mod variant;

use std::fmt::Write;
use std::sync::Arc;

use aggrow_value::calendar::Iso;
use aggrow_value::text::{Hex, Uuid};
use aggrow_value::{
    Arena, ArenaString, ArenaVec, Code, Name, Result, Value, bail, bson, ensure, error,
};
use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, GenericListArray, GenericListViewArray, MapArray,
    OffsetSizeTrait, RunArray, StringViewArray, StructArray, UInt32Array, UInt64Array, UnionArray,
    downcast_run_array,
};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{ArrowNativeType, DataType, Field, Int32Type, RunEndIndexType, UnionFields};
pub use extension::Extension;
use extension::Meaning;

use crate::layout::arrays::runs::Runs;
use crate::{Arrays, Builder, Column, Dictionary, Kind, Limit, Objects, Rows};

/// A dictionary of strings is converted whole if it has at most this many entries for each row of a batch, and any
/// other if it takes at most this many bytes for each.
const MAX_ENTRIES_PER_ROW: usize = 32;
const MAX_ENTRY_BYTES: usize = 256;

/// Converts the record batches of one stream. `docs/formats.md` has the table of types.
#[derive(Clone, Default)]
pub struct ArrowReader {
    nulls_are_missing: bool,
    has_ids: bool,
    /// The dictionaries of the batch before, and of this one, so that batches that share one share its conversion.
    previous: Vec<(ArrayRef, Arc<StringViewArray>)>,
    current: Vec<(ArrayRef, Arc<StringViewArray>)>,
}

impl ArrowReader {
    /// With `true`, a null in a struct is a missing field.
    pub fn new(nulls_are_missing: bool) -> ArrowReader {
        ArrowReader {
            nulls_are_missing,
            ..ArrowReader::default()
        }
    }

    /// Call it before each record batch.
    pub fn next_batch(&mut self) {
        self.previous = std::mem::take(&mut self.current);
    }

    /// The same, for a writer in whose files twelve fixed bytes are an ObjectId.
    pub fn with_ids() -> ArrowReader {
        ArrowReader {
            has_ids: true,
            ..ArrowReader::default()
        }
    }

    fn objects(&mut self, structs: &StructArray) -> Result<Objects> {
        let children = structs.fields().iter().zip(structs.columns());
        let children = children
            .map(|(field, array)| Ok((field.name().as_str().into(), self.field(field, array)?)));
        let fields = children.collect::<Result<_>>()?;
        Ok(self.object(structs.len(), fields))
    }

    /// One of a struct's arrays. An error names the field.
    pub fn field(&mut self, field: &Field, array: &dyn Array) -> Result<Column> {
        check_name(field.name())
            .and_then(|()| self.column(array, Meaning::of(field)))
            .map_err(|error| error.within(format_args!("column {:?}", field.name())))
    }

    /// An array of a flat type with no null, which holds the values of a field.
    pub fn flat(&self, field: &Field, array: &dyn Array) -> Result<Column> {
        if array.is_empty() {
            return Ok(Column::missing(0));
        }
        self.scalars(array, Meaning::of(field))
    }

    fn scalars(&self, array: &dyn Array, meaning: Option<Meaning<'_>>) -> Result<Column> {
        match (meaning, array.data_type()) {
            (Some(meaning), _) => meaning.column(array),
            (None, DataType::FixedSizeBinary(12)) if self.has_ids => {
                Meaning::OBJECT_ID.column(array)
            }
            (None, _) => scalars::column(array),
        }
    }

    /// The objects that a struct's columns stand for.
    pub fn object(&self, len: usize, mut fields: Vec<(Name, Column)>) -> Objects {
        for (_, column) in fields.iter_mut().filter(|_| self.nulls_are_missing) {
            *column = column.map_parts(|part| {
                part.part(Kind::Null)
                    .map_or(part.clone(), |_| Column::missing(part.len()))
            });
        }
        Objects::uniform(len, fields).without_missing()
    }

    fn column(&mut self, array: &dyn Array, meaning: Option<Meaning<'_>>) -> Result<Column> {
        Limit::ROWS.check(array.len())?;
        if array.data_type().is_null() {
            return Ok(Column::null(array.len()));
        }
        let Some(nulls) = array.logical_nulls().filter(|nulls| nulls.null_count() > 0) else {
            return self.dense(array, meaning);
        };
        if nulls.null_count() == array.len() {
            return Ok(Column::null(array.len()));
        }
        let valid = BooleanArray::from(nulls.inner().clone());
        let dense = arrow_select::filter::filter(array, &valid)
            .map_err(|cause| error!(Code::INTERNAL, "{cause}"))?;
        let parts = vec![
            Column::null(nulls.null_count()),
            self.dense(&dense, meaning)?,
        ];
        Ok(Column::merge(nulls.iter().map(usize::from), parts))
    }

    /// An array without nulls. A list, a run or a dictionary passes its meaning on to items that have none.
    fn dense(&mut self, array: &dyn Array, meaning: Option<Meaning<'_>>) -> Result<Column> {
        let of_items = |items| Meaning::of(items).or(meaning);
        let is_variant = meaning.is_some_and(|own| own.extension == Extension::Variant);
        match array.data_type() {
            _ if array.is_empty() => Ok(Column::missing(0)),
            DataType::Struct(_) if is_variant => {
                variant::column(&ArrowReader::default().objects(array.as_struct())?)
            }
            DataType::Struct(_) => Ok(self.objects(array.as_struct())?.into()),
            DataType::List(item) => self.lists(array.as_list::<i32>(), of_items(item)),
            DataType::LargeList(item) => self.lists(array.as_list::<i64>(), of_items(item)),
            DataType::FixedSizeList(item, length) => {
                let values = array.as_fixed_size_list().values();
                Limit::ITEMS.check(values.len())?;
                let items = self.column(values, of_items(item))?;
                let lengths = std::iter::repeat_n(*length as u32, array.len());
                Ok(Arrays::with_lengths(lengths, items))
            }
            DataType::ListView(item) => {
                self.list_views(array.as_list_view::<i32>(), of_items(item))
            }
            DataType::LargeListView(item) => {
                self.list_views(array.as_list_view::<i64>(), of_items(item))
            }
            DataType::Map(..) => self.maps(array.as_map()),
            DataType::Dictionary(..) => self.dictionary(array, meaning),
            DataType::RunEndEncoded(..) => downcast_run_array!(
                array => self.runs(array, meaning),
                other => bail!(Code::NOT_IMPLEMENTED, "BSON has no type for Arrow's {other}")
            ),
            DataType::Union(fields, _) => self.unions(array.as_union(), fields),
            _ => self.scalars(array, meaning),
        }
    }

    fn unions(&mut self, unions: &UnionArray, fields: &UnionFields) -> Result<Column> {
        // The children of a dense union have the rows of the whole array, also in a slice of it.
        let child_of = |row| fields.iter().position(|(id, _)| id == unions.type_id(row));
        let places: Vec<(usize, usize)> = (0..unions.len())
            .map(|row| (child_of(row).unwrap_or(0), unions.value_offset(row)))
            .collect();
        let mut starts = vec![usize::MAX; fields.len()];
        let mut ends = vec![0; fields.len()];
        for &(child, offset) in &places {
            starts[child] = starts[child].min(offset);
            ends[child] = ends[child].max(offset + 1);
        }
        let mut children = Vec::new();
        for (((id, field), &start), &end) in fields.iter().zip(&starts).zip(&ends) {
            let used = unions
                .child(id)
                .slice(start.min(end), end.saturating_sub(start));
            children.push(self.column(&used, Meaning::of(field))?);
        }
        let place =
            |&(child, offset): &(usize, usize)| (child as u32, (offset - starts[child]) as u32);
        let children: Vec<&Column> = children.iter().collect();
        Ok(Column::gather(&children, places.iter().map(place)))
    }

    // Arrow's `cast` could unpack list views and runs, but it brings every other conversion with it: five megabytes
    // of code, which a release build takes a minute to optimize.
    fn list_views<O: OffsetSizeTrait>(
        &mut self,
        lists: &GenericListViewArray<O>,
        meaning: Option<Meaning<'_>>,
    ) -> Result<Column> {
        let views = lists.value_offsets().iter().zip(lists.value_sizes());
        let views = views.map(|(start, size)| start.as_usize()..start.as_usize() + size.as_usize());
        // Each item in use is converted once, and no other.
        let runs = Runs::covering(views.clone());
        Limit::ITEMS.check(runs.len())?;
        let items = match runs.only() {
            Some(run) => lists.values().slice(run.start, run.len()),
            None => {
                let used = UInt64Array::from_iter_values(runs.items().map(|item| item as u64));
                arrow_select::take::take(lists.values(), &used, None)
                    .map_err(|cause| error!(Code::INTERNAL, "{cause}"))?
            }
        };
        let starts = views
            .clone()
            .map(|view| runs.start_of(&view) as u32)
            .collect();
        let lengths = views.map(|view| view.len() as u32).collect();
        let arrays = Arrays::from_views(starts, lengths, self.column(&items, meaning)?);
        Ok(arrays.expect("the runs cover the views").into())
    }

    fn runs<R: RunEndIndexType>(
        &mut self,
        runs: &RunArray<R>,
        meaning: Option<Meaning<'_>>,
    ) -> Result<Column> {
        let mut rows = Vec::with_capacity(runs.len());
        for (run, end) in (0..).zip(runs.run_ends().sliced_values()) {
            rows.resize(end.as_usize(), run);
        }
        Ok(self
            .column(&runs.values_slice(), meaning)?
            .take(&rows.into()))
    }

    fn lists<O: OffsetSizeTrait>(
        &mut self,
        lists: &GenericListArray<O>,
        meaning: Option<Meaning<'_>>,
    ) -> Result<Column> {
        let offsets = lists.value_offsets();
        let start = offsets[0].as_usize();
        let count = offsets[lists.len()].as_usize() - start;
        Limit::ITEMS.check(count)?;
        let items = self.column(&lists.values().slice(start, count), meaning)?;
        if start == 0 && !O::IS_LARGE {
            let shared = lists.offsets().inner().inner().clone();
            return Ok(Arrays::column(shared, items));
        }
        let offsets = offsets
            .iter()
            .map(|offset| (offset.as_usize() - start) as u32);
        Ok(Arrays::column(offsets.collect::<Vec<_>>(), items))
    }

    fn maps(&mut self, maps: &MapArray) -> Result<Column> {
        let offsets = maps.value_offsets();
        let first = offsets[0] as usize;
        let entries = maps
            .entries()
            .slice(first, offsets[maps.len()] as usize - first);
        let keys = self.column(entries.column(0), Meaning::of(&entries.fields()[0]))?;
        let values = self.column(entries.column(1), Meaning::of(&entries.fields()[1]))?;
        let mut objects = Builder::default();
        let mut arena = Arena::new();
        for ends in offsets.windows(2) {
            arena.reset();
            let mut fields = ArenaVec::new_in(&arena);
            for entry in ends[0] as usize - first..ends[1] as usize - first {
                let name = key_name(keys.value(entry, &arena), &arena)?;
                check_name(name)?;
                fields.push((name, values.value(entry, &arena)));
            }
            objects.push(Value::Object(&fields));
        }
        Ok(objects.finish())
    }

    fn dictionary(&mut self, array: &dyn Array, meaning: Option<Meaning<'_>>) -> Result<Column> {
        let dictionary = array.as_any_dictionary();
        let codes = match dictionary.keys().as_primitive_opt::<Int32Type>() {
            Some(keys) => Rows::from_arrow(UInt32Array::new(
                ScalarBuffer::from(keys.values().inner().clone()),
                None,
            )),
            None => dictionary
                .normalized_keys()
                .into_iter()
                .map(|code| code as u32)
                .collect(),
        };
        let source = dictionary.values();
        Limit::ROWS.check(source.len())?;
        if !source.data_type().is_string() || source.null_count() > 0 || meaning.is_some() {
            return self.entries(source, &codes, meaning);
        }
        // Each batch meets the dictionaries in the same order.
        let known = self
            .previous
            .get(self.current.len())
            .filter(|(known, _)| known.to_data().ptr_eq(&source.to_data()));
        if known.is_none() && source.len() > MAX_ENTRIES_PER_ROW * codes.len() {
            return self.entries(source, &codes, meaning);
        }
        let values = known.map_or_else(
            || Arc::new(scalars::strings(source)),
            |(_, values)| values.clone(),
        );
        self.current.push((source.clone(), values.clone()));
        Ok(Column::Dictionary(Dictionary { codes, values }))
    }

    /// The entries of a dictionary with those codes. Of a large one, only those in use are converted, each once.
    fn entries(
        &mut self,
        source: &dyn Array,
        codes: &Rows,
        meaning: Option<Meaning<'_>>,
    ) -> Result<Column> {
        let is_small = source.len() <= codes.len()
            && source.get_buffer_memory_size() <= MAX_ENTRY_BYTES * codes.len();
        if is_small {
            return Ok(self.column(source, meaning)?.take(codes));
        }
        let mut used = codes.to_vec();
        used.sort_unstable();
        used.dedup();
        let place = |code: &u32| used.partition_point(|other| other < code) as u32;
        let places: Rows = codes.iter().map(place).collect();
        let entries = arrow_select::take::take(source, &UInt32Array::from(used), None)
            .map_err(|cause| error!(Code::INTERNAL, "{cause}"))?;
        Ok(self.column(&entries, meaning)?.take(&places))
    }
}

fn check_name(name: &str) -> Result<()> {
    ensure!(
        !name.contains('\0'),
        Code::BAD_VALUE,
        "BSON cannot hold a field name with a NUL character"
    );
    Ok(())
}

/// The field name that a map's key stands for.
fn key_name<'a>(key: Value<'a>, arena: &'a Arena) -> Result<&'a str> {
    let mut name = ArenaString::new_in(arena);
    let written = match key {
        Value::String(text) => return Ok(text),
        // Hive and Impala store text as plain bytes.
        Value::Binary(0, bytes) if let Ok(text) = bson::utf8(bytes) => return Ok(text),
        Value::Binary(4, bytes) if let Ok(uuid) = bytes.try_into() => {
            write!(name, "{}", Uuid(uuid))
        }
        Value::Bool(truth) => write!(name, "{truth}"),
        Value::Int(number) => write!(name, "{number}"),
        Value::Long(number) => write!(name, "{number}"),
        Value::Double(number) => write!(name, "{number}"),
        Value::Decimal(number) => write!(name, "{number}"),
        Value::Date(millis) => write!(name, "{}", Iso(millis)),
        Value::ObjectId(id) => write!(name, "{}", Hex(&id)),
        _ => bail!(
            Code::NOT_IMPLEMENTED,
            "BSON has no type for a map whose keys are of the type {}",
            key.type_name()
        ),
    };
    written.expect("a string takes any text");
    Ok(name.into_bump_str())
}
