//! A reader learns a value's type only when it meets the value. So a builder has a typed buffer for each kind, and the
//! column's layout is decided at the end. It keeps only the paths that the query needs.

use aggrow_value::bson::{self, Elements};
use aggrow_value::{Arena, PathSet, Result, Type, Value};
use arrow::array::BooleanArray;

use crate::build::views::Views;
use crate::{Arrays, Column, Kind, Limit, Mixed, ObjectBuilder};

/// A typed buffer for each kind. After an error it is fit only to be dropped.
#[derive(Default)]
pub struct Builder {
    kinds: Vec<Kind>,
    missing: usize,
    nulls: usize,
    bools: Vec<bool>,
    ints: Vec<i32>,
    longs: Vec<i64>,
    doubles: Vec<f64>,
    dates: Vec<i64>,
    object_ids: Vec<[u8; 12]>,
    decimals: Vec<[u8; 16]>,
    strings: Views,
    documents: Views,
    others: Views,
    arrays: Option<Box<ArrayBuilder>>,
    /// Present if only some fields of objects are needed. Otherwise they are kept whole, as BSON.
    objects: Option<Box<ObjectBuilder>>,
}

struct ArrayBuilder {
    offsets: Vec<u32>,
    items: Builder,
}

impl Builder {
    pub fn new(paths: &PathSet) -> Builder {
        let objects = if let PathSet::Fields(fields) = paths {
            Some(Box::new(ObjectBuilder::new(fields)))
        } else {
            None
        };
        Builder {
            objects,
            ..Builder::default()
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.kinds.len()
    }

    pub fn is_empty(&self) -> bool {
        self.kinds.is_empty()
    }

    /// Adds missing rows until there are that many.
    #[inline]
    pub fn pad_to(&mut self, len: usize) {
        if self.len() < len {
            self.missing += len - self.len();
            self.kinds.resize(len, Kind::Missing);
        }
    }

    #[inline(always)]
    pub fn push(&mut self, value: Value<'_>) {
        match value {
            Value::Int(number) => self.ints.push(number),
            Value::Long(number) => self.longs.push(number),
            Value::Double(number) => self.doubles.push(number),
            Value::Date(millis) => self.dates.push(millis),
            Value::Bool(truth) => self.bools.push(truth),
            Value::String(text) => self.strings.push(text.as_bytes()),
            _ => return self.push_rare(value),
        }
        self.kinds.push(Kind::of(value.type_of()));
    }

    /// Adds the first `len` of the bytes as a string, if they are few and ASCII, and tells whether it did.
    #[inline(always)]
    pub fn push_ascii(&mut self, bytes: &[u8], len: usize) -> bool {
        let is_added = self.strings.push_ascii(bytes, len);
        if is_added {
            self.kinds.push(Kind::String);
        }
        is_added
    }

    #[inline]
    fn push_object_id(&mut self, id: [u8; 12]) {
        self.kinds.push(Kind::ObjectId);
        self.object_ids.push(id);
    }

    #[inline]
    fn push_decimal(&mut self, bits: [u8; 16]) {
        self.kinds.push(Kind::Decimal);
        self.decimals.push(bits);
    }

    fn push_rare(&mut self, value: Value<'_>) {
        match value {
            Value::Missing => self.pad_to(self.len() + 1),
            Value::ObjectId(id) => self.push_object_id(id),
            Value::Decimal(decimal) => self.push_decimal(decimal.to_bytes()),
            Value::Null => {
                self.nulls += 1;
                self.kinds.push(Kind::Null);
            }
            Value::Object(fields) => match self.begin_object() {
                Some(object) => {
                    for &(name, value) in fields {
                        object
                            .field(name.as_bytes())
                            .into_iter()
                            .for_each(|child| child.push(value));
                    }
                    object.end();
                }
                None => self.push_document(|out| bson::write_document(out, fields)),
            },
            Value::Array(values) => {
                let items = self.begin_array();
                values.iter().for_each(|&item| items.push(item));
                self.end_array();
            }
            _ => {
                self.kinds.push(Kind::Other);
                self.others.push_with(|out| {
                    out.push(value.type_of() as u8);
                    bson::write_value(out, value);
                });
            }
        }
    }

    /// Starts an object whose fields go to columns. `None` means that objects are kept whole: see `push_document`.
    #[inline]
    pub fn begin_object(&mut self) -> Option<&mut ObjectBuilder> {
        let objects = self.objects.as_deref_mut()?;
        self.kinds.push(Kind::Object);
        Some(objects)
    }

    /// Adds the document that `write` appends, which must be valid BSON.
    #[inline]
    pub fn push_document<T>(&mut self, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        self.kinds.push(Kind::Document);
        self.documents.push_with(write)
    }

    /// Makes room for that many times the whole documents so far. A buffer that grows by doubling is copied each time,
    /// and may stay half empty.
    pub fn reserve_documents(&mut self, times: f64) {
        self.documents.reserve_times(times);
    }

    /// Starts an array, and gives the builder of its items.
    #[inline]
    pub fn begin_array(&mut self) -> &mut Builder {
        self.kinds.push(Kind::Array);
        let arrays = self.arrays.take().unwrap_or_else(|| {
            Box::new(ArrayBuilder {
                offsets: vec![0],
                items: self.emptied(),
            })
        });
        &mut self.arrays.insert(arrays).items
    }

    #[inline]
    pub fn end_array(&mut self) {
        if let Some(ArrayBuilder { offsets, items }) = self.arrays.as_deref_mut() {
            offsets.push(Limit::ITEMS.enforce(items.len()));
        }
    }

    /// Adds a BSON payload that lies `depth` levels down, and checks what it keeps. `None` is for a payload that has
    /// been checked before.
    #[inline(always)]
    pub fn push_bson(&mut self, kind: Type, payload: &[u8], depth: Option<usize>) -> Result<()> {
        self.push_bson_from(kind, payload, payload.len(), depth)
    }

    /// The same for the first `len` of the bytes.
    #[inline(always)]
    pub(crate) fn push_bson_from(
        &mut self,
        kind: Type,
        bytes: &[u8],
        len: usize,
        depth: Option<usize>,
    ) -> Result<()> {
        let payload = &bytes[..len];
        match (kind, payload.try_into(), payload.try_into()) {
            (Type::Int, Ok(bytes), _) => self.push(Value::Int(i32::from_le_bytes(bytes))),
            (Type::Double, _, Ok(bytes)) => self.push(Value::Double(f64::from_le_bytes(bytes))),
            (Type::Long, _, Ok(bytes)) => self.push(Value::Long(i64::from_le_bytes(bytes))),
            (Type::Date, _, Ok(bytes)) => self.push(Value::Date(i64::from_le_bytes(bytes))),
            (Type::String, ..)
                if len > 4 && payload[len - 1] == 0 && self.push_ascii(&bytes[4..], len - 5) => {}
            (Type::String, ..) => self.push(Value::String(bson::text(payload)?)),
            (Type::ObjectId, ..) if let Ok(id) = payload.try_into() => self.push_object_id(id),
            (Type::Decimal, ..) if let Ok(bits) = payload.try_into() => self.push_decimal(bits),
            _ => return self.push_nested_bson(kind, bytes, len, depth),
        }
        Ok(())
    }

    fn push_nested_bson(
        &mut self,
        kind: Type,
        bytes: &[u8],
        len: usize,
        depth: Option<usize>,
    ) -> Result<()> {
        let payload = &bytes[..len];
        if kind == Type::Array {
            depth.map_or(Ok(()), bson::check_depth)?;
            Elements::of(payload)?;
            let items = self.begin_array();
            let mut at = 4;
            // Short arrays of short strings are the most common by far.
            while let Some(&[2, 1..=u8::MAX, 0, size @ 1..=u8::MAX, 0, 0, 0]) =
                payload[at..].first_chunk()
                && let [0, _, ..] = payload.get(at + 6 + size as usize..).unwrap_or_default()
                && items.push_ascii(&bytes[at + 7..], size as usize - 1)
            {
                at += 7 + size as usize;
            }
            for element in Elements::within(&payload[at..len - 1]) {
                let element = element?;
                let rest = &bytes[element.payload.as_ptr().addr() - bytes.as_ptr().addr()..];
                items.push_bson_from(
                    element.kind,
                    rest,
                    element.payload.len(),
                    depth.map(|depth| depth + 1),
                )?;
            }
            self.end_array();
        } else if let Some(object) = (kind == Type::Object)
            .then(|| self.begin_object())
            .flatten()
        {
            object.push_bson(bytes, len, depth)?;
        } else {
            depth.map_or(Ok(()), |depth| bson::check(kind, payload, depth))?;
            match kind {
                Type::Object => self.push_document(|out| out.extend_from_slice(payload)),
                _ => self.push(bson::decode(kind, payload, &Arena::new())?),
            }
        }
        Ok(())
    }

    /// A builder for the same paths, with no rows.
    pub(crate) fn emptied(&self) -> Builder {
        Builder {
            objects: self
                .objects
                .as_ref()
                .map(|objects| objects.emptied().into()),
            ..Builder::default()
        }
    }

    pub fn finish(self) -> Column {
        fn filled<T>(values: Vec<T>) -> Option<Vec<T>> {
            (!values.is_empty()).then_some(values)
        }
        Limit::ROWS.enforce(self.len());
        // SAFETY: `strings` is given only `&str` and ASCII.
        let strings = (self.strings.len() > 0).then(|| unsafe { self.strings.finish() });
        let binaries = |views: Views| (views.len() > 0).then(|| views.finish_binary());
        // In the order of `Kind::ALL`.
        let children = [
            Some(Column::missing(self.missing)),
            Some(Column::null(self.nulls)),
            filled(self.bools).map(|values| Column::Bool(BooleanArray::from(values))),
            filled(self.ints).map(|values| Column::Int(values.into())),
            filled(self.longs).map(|values| Column::Long(values.into())),
            filled(self.doubles).map(|values| Column::Double(values.into())),
            filled(self.dates).map(|values| Column::Date(values.into())),
            strings.map(Column::String),
            self.objects.map(|objects| objects.finish().into()),
            binaries(self.documents).map(Column::Document),
            self.arrays
                .map(|arrays| Arrays::column(arrays.offsets, arrays.items.finish())),
            filled(self.object_ids).map(|ids| Column::ObjectId(ids.into())),
            filled(self.decimals).map(|decimals| Column::Decimal(decimals.into())),
            binaries(self.others).map(Column::Other),
        ];
        Mixed::assemble(self.kinds, children)
    }
}
