//! A field may have any type in any document, yet kernels are quick only as typed loops. So a column has one value for
//! each row, in the most specific Arrow layout that holds them all.

use std::sync::Arc;

use aggrow_value::{Arena, Constant, Type, Value, bson};
use arrow::array::{
    Array, BinaryViewArray, BooleanArray, Float64Array, Int32Array, Int64Array, StringViewArray,
    TimestampMillisecondArray,
};
use arrow::buffer::BooleanBuffer;

use crate::{Arrays, Builder, Decimals, Mixed, ObjectIds, Objects, Rows, masks};

/// Types belong to a column, not to a collection: a kernel matches on the variant once, then runs a typed loop.
///
/// No Arrow array in here has nulls. Null and missing are values, and a column with some of them is [`Mixed`].
#[derive(Clone, Debug)]
pub enum Column {
    /// One value, that many times.
    Constant(Constant, usize),
    Bool(BooleanArray),
    Int(Int32Array),
    Long(Int64Array),
    Double(Float64Array),
    Date(TimestampMillisecondArray),
    String(StringViewArray),
    Dictionary(Dictionary),
    /// Objects, with a column for each field.
    Object(Arc<Objects>),
    /// Objects as checked BSON, opened only if a stage looks inside.
    Document(BinaryViewArray),
    Array(Arc<Arrays>),
    ObjectId(ObjectIds),
    Decimal(Decimals),
    /// The rarer scalars: each a BSON type byte and a checked payload.
    Other(BinaryViewArray),
    Mixed(Arc<Mixed>),
}

/// Strings as codes. Batches that share `values` share the `Arc`, so work on them can be kept. Some may be unused.
#[derive(Clone, Debug)]
pub struct Dictionary {
    pub codes: Rows,
    pub values: Arc<StringViewArray>,
}

/// The layouts that a [`Mixed`] column tells apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Kind {
    Missing,
    Null,
    Bool,
    Int,
    Long,
    Double,
    Date,
    String,
    Object,
    Document,
    Array,
    ObjectId,
    Decimal,
    Other,
}

impl Kind {
    pub const COUNT: usize = Kind::ALL.len();
    pub const ALL: [Kind; 14] = {
        use Kind::*;
        [
            Missing, Null, Bool, Int, Long, Double, Date, String, Object, Document, Array,
            ObjectId, Decimal, Other,
        ]
    };

    /// Whether it is one of the two layouts of objects.
    pub fn is_object(self) -> bool {
        matches!(self, Kind::Object | Kind::Document)
    }

    pub fn is_number(self) -> bool {
        matches!(self, Kind::Int | Kind::Long | Kind::Double | Kind::Decimal)
    }

    /// Where a [`Builder`] puts a value of that type.
    #[inline(always)]
    pub(crate) fn of(value: Type) -> Kind {
        match value {
            Type::Missing => Kind::Missing,
            Type::Null => Kind::Null,
            Type::Bool => Kind::Bool,
            Type::Int => Kind::Int,
            Type::Long => Kind::Long,
            Type::Double => Kind::Double,
            Type::Date => Kind::Date,
            Type::String => Kind::String,
            Type::Object => Kind::Document,
            Type::Array => Kind::Array,
            Type::ObjectId => Kind::ObjectId,
            Type::Decimal => Kind::Decimal,
            _ => Kind::Other,
        }
    }
}

pub(crate) const CHECKED: &str = "BSON is checked before it enters a column";

/// The type and payload of a row of [`Column::Other`].
pub(crate) fn split_other(bytes: &[u8]) -> (Type, &[u8]) {
    (Type::from_byte(bytes[0]).expect(CHECKED), &bytes[1..])
}

impl Column {
    pub fn missing(len: usize) -> Column {
        Column::Constant(Constant::MISSING, len)
    }

    pub fn null(len: usize) -> Column {
        Column::Constant(Constant::NULL, len)
    }

    pub fn bools(values: BooleanBuffer) -> Column {
        Column::Bool(values.into())
    }

    pub fn len(&self) -> usize {
        match self {
            Column::Constant(_, len) => *len,
            Column::Bool(array) => array.len(),
            Column::Int(array) => array.len(),
            Column::Long(array) => array.len(),
            Column::Double(array) => array.len(),
            Column::Date(array) => array.len(),
            Column::String(array) => array.len(),
            Column::Dictionary(dictionary) => dictionary.codes.len(),
            Column::Object(objects) => objects.len,
            Column::Document(array) | Column::Other(array) => array.len(),
            Column::Array(arrays) => arrays.len(),
            Column::ObjectId(ids) => ids.len(),
            Column::Decimal(decimals) => decimals.len(),
            Column::Mixed(mixed) => mixed.kinds().len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The kind of all its rows; `None` if it is mixed.
    pub fn kind(&self) -> Option<Kind> {
        Some(match self {
            Column::Constant(constant, _) => Kind::of(constant.get().type_of()),
            Column::Bool(_) => Kind::Bool,
            Column::Int(_) => Kind::Int,
            Column::Long(_) => Kind::Long,
            Column::Double(_) => Kind::Double,
            Column::Date(_) => Kind::Date,
            Column::String(_) | Column::Dictionary(_) => Kind::String,
            Column::Object(_) => Kind::Object,
            Column::Document(_) => Kind::Document,
            Column::Array(_) => Kind::Array,
            Column::ObjectId(_) => Kind::ObjectId,
            Column::Decimal(_) => Kind::Decimal,
            Column::Other(_) => Kind::Other,
            Column::Mixed(_) => return None,
        })
    }

    /// The rows of that kind, if there are any.
    pub fn part(&self, kind: Kind) -> Option<&Column> {
        if let Column::Mixed(mixed) = self {
            mixed.child(kind)
        } else {
            (self.kind() == Some(kind)).then_some(self)
        }
    }

    /// Applies a function to each uniform part, and puts the results in the parts' places.
    pub fn try_map_parts<E>(
        &self,
        mut map: impl FnMut(&Column) -> Result<Column, E>,
    ) -> Result<Column, E> {
        if let Column::Mixed(mixed) = self {
            mixed.try_map(|_, child| map(child))
        } else {
            map(self)
        }
    }

    pub fn map_parts(&self, mut map: impl FnMut(&Column) -> Column) -> Column {
        let Ok(column) = self.try_map_parts(|part| Ok::<_, std::convert::Infallible>(map(part)));
        column
    }

    /// For each row, the bit that a function of its uniform part gives it.
    pub fn mask_parts<E>(
        &self,
        mut mask: impl FnMut(&Column) -> Result<BooleanBuffer, E>,
    ) -> Result<BooleanBuffer, E> {
        let Column::Mixed(mixed) = self else {
            return mask(self);
        };
        let mut merged = BooleanBuffer::new_unset(self.len());
        for (kind, child) in mixed.children() {
            let own = mask(child)?;
            if own.count_set_bits() > 0 {
                merged = &merged | &masks::spread(&mixed.mask_of(kind), &own);
            }
        }
        Ok(merged)
    }

    /// Which rows are null, undefined or missing.
    pub fn nullish(&self) -> BooleanBuffer {
        if self.part(Kind::Other).is_none() {
            return self.mask_kinds(|kind| matches!(kind, Kind::Missing | Kind::Null));
        }
        let Ok(mask) = self.mask_parts(|part| {
            Ok::<_, std::convert::Infallible>(match part.expanded() {
                Column::Other(others) => others
                    .iter()
                    .map(|bytes| bytes == Some(&[Type::Undefined as u8]))
                    .collect(),
                _ => part.nullish(),
            })
        });
        mask
    }

    /// Which rows are of a kind that the function accepts.
    pub fn mask_kinds(&self, accepts: impl Fn(Kind) -> bool) -> BooleanBuffer {
        let accepted = |part: &Column| masks::filled(part.len(), part.kind().is_some_and(&accepts));
        let Ok(mask) = self.mask_parts(|part| Ok::<_, std::convert::Infallible>(accepted(part)));
        mask
    }

    /// The same values with a constant written out, unless it is null or missing.
    pub fn expanded(&self) -> Column {
        match self {
            Column::Constant(constant, len)
                if !matches!(constant.get(), Value::Missing | Value::Null) =>
            {
                Column::from_iter([constant.get()]).take(&vec![0; *len].into())
            }
            _ => self.clone(),
        }
    }

    /// The same values with null for missing.
    pub fn missing_as_null(&self) -> Column {
        match self.part(Kind::Missing) {
            Some(_) => self.map_parts(|part| {
                part.part(Kind::Missing)
                    .map_or(part.clone(), |_| Column::null(part.len()))
            }),
            None => self.clone(),
        }
    }

    /// One row. Objects and arrays are built in the arena.
    #[inline]
    pub fn value<'a>(&'a self, row: usize, arena: &'a Arena) -> Value<'a> {
        match self {
            Column::Constant(constant, _) => constant.get(),
            Column::Int(array) => Value::Int(array.values()[row]),
            Column::Long(array) => Value::Long(array.values()[row]),
            Column::Double(array) => Value::Double(array.values()[row]),
            Column::Date(array) => Value::Date(array.values()[row]),
            _ => self.indirect_value(row, arena),
        }
    }

    fn indirect_value<'a>(&'a self, row: usize, arena: &'a Arena) -> Value<'a> {
        match self {
            Column::Bool(array) => Value::Bool(array.value(row)),
            Column::String(array) => Value::String(array.value(row)),
            Column::Dictionary(Dictionary { codes, values }) => {
                Value::String(values.value(codes[row] as usize))
            }
            Column::Object(objects) => Value::object(
                arena,
                objects
                    .fields_of(row)
                    .map(|(name, child)| (name, child.value(row, arena))),
            ),
            Column::Document(array) => {
                Value::Object(bson::decode_document(array.value(row), arena).expect(CHECKED))
            }
            Column::Array(arrays) => {
                Value::Array(arena.alloc_slice_fill_iter(arrays.values(row, arena)))
            }
            Column::ObjectId(ids) => Value::ObjectId(ids.values()[row]),
            Column::Decimal(decimals) => Value::Decimal(decimals.decimal(row)),
            Column::Other(array) => {
                let (kind, payload) = split_other(array.value(row));
                bson::decode(kind, payload, arena).expect(CHECKED)
            }
            Column::Mixed(mixed) => {
                let (child, row) = mixed.locate(row);
                child.value(row, arena)
            }
            Column::Constant(..)
            | Column::Int(_)
            | Column::Long(_)
            | Column::Double(_)
            | Column::Date(_) => self.value(row, arena),
        }
    }

    /// Shows each row in turn, in an arena that is reused.
    pub fn try_for_each<E>(
        &self,
        mut visit: impl FnMut(Value<'_>, &Arena) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut arena = Arena::new();
        (0..self.len()).try_for_each(|row| {
            arena.reset();
            visit(self.value(row, &arena), &arena)
        })
    }

    pub fn for_each(&self, mut visit: impl FnMut(Value<'_>)) {
        let Ok(()) = self.try_for_each(|value, _| {
            visit(value);
            Ok::<_, std::convert::Infallible>(())
        });
    }
}

impl<'a> FromIterator<Value<'a>> for Column {
    fn from_iter<I: IntoIterator<Item = Value<'a>>>(values: I) -> Column {
        let mut builder = Builder::default();
        values.into_iter().for_each(|value| builder.push(value));
        builder.finish()
    }
}
