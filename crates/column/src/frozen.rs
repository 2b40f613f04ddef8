//! A column as bytes and back, with nothing changed, not even the places of missing fields.
//!
//! The bytes are the column's own buffers, so that this costs little more than a copy. They are for the build that
//! wrote them, and are no file format.

use std::sync::Arc;

use arrow::array::{ByteView, GenericByteViewArray, MAX_INLINE_VIEW_LEN};
use arrow::buffer::{BooleanBuffer, Buffer, ScalarBuffer};
use arrow::datatypes::{ArrowNativeType, ByteViewType, ToByteSlice};

use crate::mixed::Children;
use crate::{Arrays, Column, Dictionary, Kind, Mixed, Objects, Shapes};

/// The tags that are no [`Kind`].
const CONSTANT: usize = Kind::COUNT;
const DICTIONARY: usize = Kind::COUNT + 1;
const MIXED: usize = Kind::COUNT + 2;

fn put(number: usize, out: &mut Vec<u8>) {
    out.extend_from_slice(&number.to_ne_bytes());
}

fn put_all<T: ArrowNativeType>(items: &[T], out: &mut Vec<u8>) {
    put(size_of_val(items), out);
    out.extend_from_slice(items.to_byte_slice());
}

/// Only the bytes in use are written, as one buffer for each that their offsets allow.
fn put_views<T: ByteViewType>(array: &GenericByteViewArray<T>, out: &mut Vec<u8>) {
    let is_long = |view: &u128| *view as u32 > MAX_INLINE_VIEW_LEN;
    let mut sizes = vec![0u32];
    let mut moved = |view: u128| {
        let view = ByteView::from(view);
        if sizes[sizes.len() - 1].checked_add(view.length).is_none() {
            sizes.push(0);
        }
        let last = sizes.len() - 1;
        sizes[last] += view.length;
        ByteView { buffer_index: last as u32, offset: sizes[last] - view.length, ..view }.as_u128()
    };
    let views: Vec<u128> = array.views().iter().map(|view| if is_long(view) { moved(*view) } else { *view }).collect();
    put_all(&views, out);
    put_all(&sizes, out);
    out.reserve(sizes.iter().map(|&size| size as usize).sum());
    let text = |view: &u128| {
        let view = ByteView::from(*view);
        &array.data_buffers()[view.buffer_index as usize][view.offset as usize..][..view.length as usize]
    };
    let long: Vec<&[u8]> = array.views().iter().filter(|view| is_long(view)).map(text).collect();
    for (index, text) in long.iter().enumerate() {
        long.get(index + 8).into_iter().for_each(|ahead| crate::cpu::prefetch(ahead.as_ptr()));
        out.extend_from_slice(text);
    }
}

impl Column {
    pub fn freeze(&self, out: &mut Vec<u8>) {
        let kind = self.kind().map_or(MIXED, |kind| kind as usize);
        match self {
            Column::Constant(..) if kind > Kind::Null as usize => put(CONSTANT, out),
            Column::Dictionary(own) if 4 * own.values.views().len() > own.codes.len() => {
                return Column::String(own.strings()).freeze(out);
            }
            Column::Dictionary(_) => put(DICTIONARY, out),
            _ => put(kind, out),
        }
        put(self.len(), out);
        match self {
            Column::Constant(..) if kind <= Kind::Null as usize => {}
            Column::Constant(constant, _) => Column::from_iter([constant.get()]).freeze(out),
            Column::Bool(array) => put_all(&array.values().sliced(), out),
            Column::Int(array) => put_all(array.values(), out),
            Column::Long(array) => put_all(array.values(), out),
            Column::Double(array) => put_all(array.values(), out),
            Column::Date(array) => put_all(array.values(), out),
            Column::String(array) => put_views(array, out),
            Column::Document(array) | Column::Other(array) => put_views(array, out),
            Column::Dictionary(Dictionary { codes, values }) => {
                put_all(codes, out);
                put_views(values, out);
            }
            Column::Array(arrays) => {
                put_all(&arrays.offsets, out);
                arrays.items.freeze(out);
            }
            Column::Mixed(mixed) => {
                put_all(&crate::cpu::map(mixed.kinds(), |kind| kind as u8), out);
                put(mixed.children().count(), out);
                mixed.children().for_each(|(_, child)| child.freeze(out));
            }
            Column::Object(objects) => {
                put(objects.fields.len(), out);
                for (name, child) in &objects.fields {
                    put_all(name.as_bytes(), out);
                    child.freeze(out);
                }
                put(objects.shapes.as_ref().map_or(0, |shapes| shapes.orders.len()), out);
                if let Some(Shapes { ids, orders }) = objects.shapes.as_ref().filter(|shapes| !shapes.orders.is_empty())
                {
                    orders.iter().for_each(|order| put_all(order, out));
                    put_all(ids, out);
                }
            }
        }
    }

    /// Takes what [`Column::freeze`] wrote from the front of the bytes. `None` if they are not that.
    pub fn thaw(bytes: &mut &[u8]) -> Option<Column> {
        let (tag, len) = (number(bytes)?, number(bytes)?);
        Some(match (tag, Kind::ALL.get(tag)) {
            (CONSTANT, _) => Column::Constant(Column::thaw(bytes)?.constant(0), len),
            (DICTIONARY, _) => {
                Column::Dictionary(Dictionary { codes: all(bytes)?.into(), values: Arc::new(views(bytes)?) })
            }
            (MIXED, _) => {
                let kinds =
                    slice(bytes)?.iter().map(|&kind| Kind::ALL.get(kind as usize).copied()).collect::<Option<_>>()?;
                let mut children = Children::default();
                for _ in 0..number(bytes)? {
                    let child = Column::thaw(bytes)?;
                    let kind = child.kind()?;
                    children[kind as usize] = Some(child);
                }
                Mixed::assemble(kinds, children)
            }
            (_, kind) => match kind? {
                Kind::Missing => Column::missing(len),
                Kind::Null => Column::null(len),
                Kind::Bool => Column::bools(BooleanBuffer::new(Buffer::from(slice(bytes)?), 0, len)),
                Kind::Int => Column::Int(all::<i32>(bytes)?.into()),
                Kind::Long => Column::Long(all::<i64>(bytes)?.into()),
                Kind::Double => Column::Double(all::<f64>(bytes)?.into()),
                Kind::Date => Column::Date(all::<i64>(bytes)?.into()),
                Kind::String => Column::String(views(bytes)?),
                Kind::Document => Column::Document(views(bytes)?),
                Kind::Other => Column::Other(views(bytes)?),
                Kind::Array => Arrays::column(all::<u32>(bytes)?, Column::thaw(bytes)?),
                Kind::Object => objects(len, bytes)?.into(),
            },
        })
    }
}

fn number(bytes: &mut &[u8]) -> Option<usize> {
    Some(usize::from_ne_bytes(bytes.split_off(..size_of::<usize>())?.try_into().ok()?))
}

fn slice<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = number(bytes)?;
    bytes.split_off(..len)
}

fn all<T: ArrowNativeType + bytemuck::Pod>(bytes: &mut &[u8]) -> Option<Vec<T>> {
    Some(bytemuck::pod_collect_to_vec(slice(bytes)?))
}

fn views<T: ByteViewType>(bytes: &mut &[u8]) -> Option<GenericByteViewArray<T>> {
    let (views, sizes) = (ScalarBuffer::from(all::<u128>(bytes)?), all::<u32>(bytes)?);
    let buffers = sizes.iter().map(|&size| Some(Buffer::from_vec(bytes.split_off(..size as usize)?.to_vec())));
    GenericByteViewArray::try_new(views, buffers.collect::<Option<Vec<_>>>()?, None).ok()
}

fn objects(len: usize, bytes: &mut &[u8]) -> Option<Objects> {
    let fields = (0..number(bytes)?).map(|_| Some((str::from_utf8(slice(bytes)?).ok()?.into(), Column::thaw(bytes)?)));
    let fields = fields.collect::<Option<_>>()?;
    let orders = (0..number(bytes)?).map(|_| all(bytes)).collect::<Option<Vec<_>>>()?;
    let shapes =
        if orders.is_empty() { None } else { Some(Shapes { ids: all(bytes)?.into(), orders: Arc::new(orders) }) };
    Some(Objects { len, fields, shapes })
}
