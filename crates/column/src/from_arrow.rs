//! Plain Arrow arrays, as other tools write them, as columns. Where the layouts agree, nothing is copied.

use std::sync::Arc;

use aggrow_value::{Arena, Code, Decimal, Name, Result, Value, bail, ensure, error};
use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, GenericListArray, GenericListViewArray, MapArray,
    OffsetSizeTrait, PrimitiveArray, RunArray, StringViewArray, StructArray, UInt32Array,
    downcast_run_array,
};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{
    self as types, ArrowNativeType, ArrowPrimitiveType, DataType, Field, RunEndIndexType, TimeUnit,
};

use crate::{Arrays, Builder, Column, Dictionary, Kind, Objects, Rows};

/// Converts the record batches of one stream. A null is null, an integer is the narrowest BSON integer that holds
/// its type, a time is cut to milliseconds, and what BSON cannot hold is an error.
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

    /// The same, for a writer in whose files twelve fixed bytes are an ObjectId, and sixteen a UUID.
    pub fn with_ids() -> ArrowReader {
        ArrowReader {
            has_ids: true,
            ..ArrowReader::default()
        }
    }

    pub fn objects(&mut self, structs: &StructArray) -> Result<Objects> {
        let children = structs.fields().iter().zip(structs.columns());
        let children = children
            .map(|(field, array)| Ok((field.name().as_str().into(), self.field(field, array)?)));
        let fields = children.collect::<Result<_>>()?;
        Ok(self.object(structs.len(), fields))
    }

    /// One of a struct's arrays.
    pub fn field(&mut self, field: &Field, array: &dyn Array) -> Result<Column> {
        let column = check_name(field.name()).and_then(|()| self.column(array));
        let column =
            column.map_err(|error| error.within(format_args!("column {:?}", field.name())))?;
        Ok(
            if field.extension_type_name() == Some("arrow.uuid") && !self.has_ids {
                uuids(&column)
            } else {
                column
            },
        )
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

    pub fn column(&mut self, array: &dyn Array) -> Result<Column> {
        let Some(nulls) = array.logical_nulls().filter(|nulls| nulls.null_count() > 0) else {
            return self.dense(array);
        };
        if nulls.null_count() == array.len() {
            return Ok(Column::null(array.len()));
        }
        let valid = BooleanArray::from(nulls.inner().clone());
        let dense = arrow_select::filter::filter(array, &valid)
            .map_err(|cause| error!(Code::INTERNAL, "{cause}"))?;
        let parts = vec![Column::null(nulls.null_count()), self.dense(&dense)?];
        Ok(Column::merge(nulls.iter().map(usize::from), parts))
    }

    /// An array without nulls.
    fn dense(&mut self, array: &dyn Array) -> Result<Column> {
        let millis = |per_milli: i64| move |time: i64| Some(time.div_euclid(per_milli));
        Ok(match array.data_type() {
            _ if array.is_empty() => Column::missing(0),
            DataType::Boolean => Column::bools(array.as_boolean().values().clone()),
            DataType::Int8 => Column::Int(widened::<types::Int8Type, _>(array)),
            DataType::Int16 => Column::Int(widened::<types::Int16Type, _>(array)),
            DataType::UInt8 => Column::Int(widened::<types::UInt8Type, _>(array)),
            DataType::UInt16 => Column::Int(widened::<types::UInt16Type, _>(array)),
            DataType::Int32 => Column::Int(shared::<types::Int32Type, _>(array)),
            DataType::UInt32 => Column::Long(widened::<types::UInt32Type, _>(array)),
            DataType::Int64 => Column::Long(shared::<types::Int64Type, _>(array)),
            DataType::UInt64 => Column::Long(checked::<types::UInt64Type, _>(array, |number| {
                number.try_into().ok()
            })?),
            DataType::Float16 => Column::Double(widened::<types::Float16Type, _>(array)),
            DataType::Float32 => Column::Double(widened::<types::Float32Type, _>(array)),
            DataType::Float64 => Column::Double(shared::<types::Float64Type, _>(array)),
            DataType::Date32 => Column::Date(checked::<types::Date32Type, _>(array, |days| {
                Some(days as i64 * 86_400_000)
            })?),
            DataType::Date64 => Column::Date(shared::<types::Date64Type, _>(array)),
            DataType::Timestamp(unit, _) => Column::Date(match unit {
                TimeUnit::Second => {
                    checked::<types::TimestampSecondType, _>(array, |time| time.checked_mul(1000))?
                }
                TimeUnit::Millisecond => shared::<types::TimestampMillisecondType, _>(array),
                TimeUnit::Microsecond => {
                    checked::<types::TimestampMicrosecondType, _>(array, millis(1000))?
                }
                TimeUnit::Nanosecond => {
                    checked::<types::TimestampNanosecondType, _>(array, millis(1_000_000))?
                }
            }),
            DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => {
                Column::String(strings(array))
            }
            DataType::Binary => binaries(array.as_binary::<i32>().iter()),
            DataType::LargeBinary => binaries(array.as_binary::<i64>().iter()),
            DataType::BinaryView => binaries(array.as_binary_view().iter()),
            DataType::FixedSizeBinary(12) if self.has_ids => {
                let ids = array.as_fixed_size_binary().iter().flatten();
                ids.map(|id| Value::ObjectId(id.try_into().unwrap_or_default()))
                    .collect()
            }
            DataType::FixedSizeBinary(16) if self.has_ids => array
                .as_fixed_size_binary()
                .iter()
                .flatten()
                .map(|uuid| Value::Binary(4, uuid))
                .collect(),
            DataType::FixedSizeBinary(_) => binaries(array.as_fixed_size_binary().iter()),
            &DataType::Decimal32(_, scale) => {
                decimals::<types::Decimal32Type>(array, scale, |n| Some(n.into()))?
            }
            &DataType::Decimal64(_, scale) => {
                decimals::<types::Decimal64Type>(array, scale, |n| Some(n.into()))?
            }
            &DataType::Decimal128(_, scale) => {
                decimals::<types::Decimal128Type>(array, scale, Some)?
            }
            &DataType::Decimal256(_, scale) => {
                decimals::<types::Decimal256Type>(array, scale, |n| n.to_i128())?
            }
            DataType::Struct(_) => self.objects(array.as_struct())?.into(),
            DataType::List(_) => self.lists(array.as_list::<i32>())?,
            DataType::LargeList(_) => self.lists(array.as_list::<i64>())?,
            &DataType::FixedSizeList(_, length) => {
                let items = self.column(array.as_fixed_size_list().values())?;
                Arrays::with_lengths(std::iter::repeat_n(length as u32, array.len()), items)
            }
            DataType::Map(..) => self.maps(array.as_map())?,
            DataType::Dictionary(..) => self.dictionary(array)?,
            DataType::ListView(_) => self.list_views(array.as_list_view::<i32>())?,
            DataType::LargeListView(_) => self.list_views(array.as_list_view::<i64>())?,
            DataType::RunEndEncoded(..) => downcast_run_array!(
                array => self.runs(array)?,
                other => bail!(Code::NOT_IMPLEMENTED, "BSON has no type for Arrow's {other}")
            ),
            DataType::Union(fields, _) => {
                let union = array.as_union();
                let children = fields
                    .iter()
                    .map(|(id, _)| self.column(union.child(id)))
                    .collect::<Result<Vec<_>>>()?;
                let child = |row| {
                    fields
                        .iter()
                        .position(|(id, _)| id == union.type_id(row))
                        .unwrap_or(0) as u32
                };
                Column::gather(
                    &children.iter().collect::<Vec<_>>(),
                    (0..union.len()).map(|row| (child(row), union.value_offset(row) as u32)),
                )
            }
            other => bail!(
                Code::NOT_IMPLEMENTED,
                "BSON has no type for Arrow's {other}"
            ),
        })
    }

    // Arrow's `cast` could unpack list views and runs, but it brings every other conversion with it: five megabytes
    // of code, which a release build takes a minute to optimize.
    fn list_views<O: OffsetSizeTrait>(
        &mut self,
        lists: &GenericListViewArray<O>,
    ) -> Result<Column> {
        let views = lists.value_offsets().iter().zip(lists.value_sizes());
        let views = views.map(|(start, size)| start.as_usize()..start.as_usize() + size.as_usize());
        let filled = || views.clone().filter(|view| !view.is_empty());
        let first = filled().map(|view| view.start).min().unwrap_or(0);
        let end = filled().map(|view| view.end).max().unwrap_or(0);
        let total: usize = filled().map(|view| view.len()).sum();
        ensure!(
            u32::try_from(total).is_ok(),
            Code::OVERFLOW,
            "a batch of list views has {total} items, which is too many"
        );

        // Views may overlap and leave gaps. Each item in use is converted once, and no other.
        let mut is_used = vec![false; end - first];
        filled().for_each(|view| is_used[view.start - first..view.end - first].fill(true));
        let mut used_before = Vec::with_capacity(is_used.len());
        let mut used = 0;
        for &own in &is_used {
            used_before.push(used);
            used += u32::from(own);
        }
        let items = arrow_select::filter::filter(
            &lists.values().slice(first, end - first),
            &is_used.into(),
        )
        .map_err(|cause| error!(Code::INTERNAL, "{cause}"))?;
        let rows: Rows = filled()
            .flatten()
            .map(|item| used_before[item - first])
            .collect();
        let items = self.column(&items)?.take(&rows);
        Ok(Arrays::with_lengths(
            views.map(|view| view.len() as u32),
            items,
        ))
    }

    fn runs<R: RunEndIndexType>(&mut self, runs: &RunArray<R>) -> Result<Column> {
        let mut rows = Vec::with_capacity(runs.len());
        for (run, end) in (0..).zip(runs.run_ends().sliced_values()) {
            rows.resize(end.as_usize(), run);
        }
        Ok(self.column(&runs.values_slice())?.take(&Rows(rows.into())))
    }

    fn lists<O: OffsetSizeTrait>(&mut self, lists: &GenericListArray<O>) -> Result<Column> {
        let offsets = lists.value_offsets();
        let (start, end) = (offsets[0].as_usize(), offsets[lists.len()].as_usize());
        let items = self.column(&lists.values().slice(start, end - start))?;
        Ok(Arrays::column(
            Vec::from_iter(
                offsets
                    .iter()
                    .map(|offset| (offset.as_usize() - start) as u32),
            ),
            items,
        ))
    }

    fn maps(&mut self, maps: &MapArray) -> Result<Column> {
        let (keys, values) = (self.column(maps.keys())?, self.column(maps.values())?);
        let (mut builder, mut arena) = (Builder::default(), Arena::new());
        for ends in maps.value_offsets().windows(2) {
            arena.reset();
            let fields =
                (ends[0] as usize..ends[1] as usize).map(|entry| match keys.value(entry, &arena) {
                    Value::String(name) => {
                        check_name(name).map(|()| (name, values.value(entry, &arena)))
                    }
                    key => bail!(
                        Code::NOT_IMPLEMENTED,
                        "BSON has no type for a map whose keys are {}",
                        key.type_name()
                    ),
                });
            builder.push(Value::Object(&fields.collect::<Result<Vec<_>>>()?));
        }
        Ok(builder.finish())
    }

    fn dictionary(&mut self, array: &dyn Array) -> Result<Column> {
        let dictionary = array.as_any_dictionary();
        let codes = match dictionary.keys().as_primitive_opt::<types::Int32Type>() {
            Some(keys) => Rows(UInt32Array::new(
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
        if !source.data_type().is_string() || source.null_count() > 0 {
            return Ok(self.column(source)?.take(&codes));
        }
        let known = self
            .previous
            .iter()
            .find(|(known, _)| known.to_data().ptr_eq(&source.to_data()));
        let values = known.map_or_else(|| Arc::new(strings(source)), |(_, values)| values.clone());
        self.current.push((source.clone(), values.clone()));
        Ok(Column::Dictionary(Dictionary { codes, values }))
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

fn shared<From, To>(array: &dyn Array) -> PrimitiveArray<To>
where
    From: ArrowPrimitiveType,
    To: ArrowPrimitiveType<Native = From::Native>,
{
    PrimitiveArray::new(array.as_primitive::<From>().values().clone(), None)
}

fn widened<From, To>(array: &dyn Array) -> PrimitiveArray<To>
where
    From: ArrowPrimitiveType<Native: Into<To::Native>>,
    To: ArrowPrimitiveType,
{
    PrimitiveArray::from_iter_values(
        array
            .as_primitive::<From>()
            .values()
            .iter()
            .map(|&value| value.into()),
    )
}

fn checked<From: ArrowPrimitiveType, To: ArrowPrimitiveType>(
    array: &dyn Array,
    convert: impl Fn(From::Native) -> Option<To::Native>,
) -> Result<PrimitiveArray<To>> {
    let array: PrimitiveArray<From> = shared::<From, From>(array);
    array.try_unary(|value| {
        convert(value).ok_or_else(|| error!(Code::OVERFLOW, "BSON cannot hold {value:?}"))
    })
}

fn strings(array: &dyn Array) -> StringViewArray {
    let (views, buffers, _) = match array.data_type() {
        DataType::Utf8 => StringViewArray::from(array.as_string::<i32>()),
        DataType::LargeUtf8 => StringViewArray::from(array.as_string::<i64>()),
        _ => array.as_string_view().clone(),
    }
    .into_parts();
    // SAFETY: these are the parts of a valid array with no null. Dropping its all-valid mask this way spares a second
    // validation of every string.
    unsafe { StringViewArray::new_unchecked(views, buffers, None) }
}

fn binaries<'a>(values: impl Iterator<Item = Option<&'a [u8]>>) -> Column {
    values
        .map(|bytes| Value::Binary(0, bytes.unwrap_or_default()))
        .collect()
}

fn uuids(column: &Column) -> Column {
    let mut values = Builder::default();
    column.for_each(|value| {
        values.push(if let Value::Binary(_, bytes) = value {
            Value::Binary(4, bytes)
        } else {
            value
        })
    });
    values.finish()
}

fn decimals<T: ArrowPrimitiveType>(
    array: &dyn Array,
    scale: i8,
    digits: fn(T::Native) -> Option<i128>,
) -> Result<Column> {
    let decimal = |&number| {
        let decimal = digits(number).and_then(|digits| Decimal::scaled(digits, -i32::from(scale)));
        decimal.map(Value::Decimal).ok_or_else(|| {
            error!(
                Code::OVERFLOW,
                "a BSON decimal cannot hold the digits {number:?}"
            )
        })
    };
    array
        .as_primitive::<T>()
        .values()
        .iter()
        .map(decimal)
        .collect()
}
