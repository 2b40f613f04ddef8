//! The values of a leaf that are not null, from plain pages or from a dictionary.

use std::sync::Arc;

use aggrow_column::cpu::are_below;
use aggrow_column::{ArrowReader, Column, Dictionary, cpu};
use aggrow_value::{Code, Error, Result, error};
use arrow::array::{ArrayData, MAX_INLINE_VIEW_LEN, StringViewArray, make_array};
use arrow::buffer::Buffer;
use arrow::datatypes::{ArrowNativeType, DataType, FieldRef};
use bytes::Bytes;
use parquet::basic::Type as Physical;
use parquet::schema::types::ColumnDescriptor;

use super::damaged;
use super::fixed::FixedWidth;
use super::hybrid::Hybrid;
use crate::parquet::schema::is_text;

/// Collects values until they are taken. `None` means that a page is damaged.
pub trait Values: Send {
    fn set_dictionary(&mut self, page: &Bytes, count: usize) -> Result<()>;

    /// Adds the values from a byte on, and gives their end.
    fn add_plain(&mut self, page: &Bytes, at: usize, count: usize) -> Result<usize>;

    fn skip_plain(&self, page: &[u8], at: usize, count: usize) -> Option<usize>;

    fn add_coded(&mut self, codes: &mut Hybrid, count: usize) -> Option<()>;

    fn take(&mut self, reader: &ArrowReader) -> Result<Column>;

    /// The bytes of the dictionary's longest string.
    fn longest_entry(&self) -> usize {
        0
    }
}

/// `None` for the types that are left to the library.
pub fn new(field: &FieldRef, column: &ColumnDescriptor) -> Option<Box<dyn Values>> {
    use DataType::*;
    Some(match (field.data_type(), column.physical_type()) {
        (Int8 | Int16 | UInt8 | UInt16, Physical::INT32) => {
            Numbers::boxed(field, Int32, u32::from_le_bytes)
        }
        (Float32, Physical::FLOAT) => {
            Numbers::boxed(field, Float64, |bytes| f64::from(f32::from_le_bytes(bytes)))
        }
        (same @ (Int32 | UInt32 | Date32 | Time32(_)), Physical::INT32) => {
            Numbers::boxed(field, same.clone(), u32::from_le_bytes)
        }
        (same @ (Int64 | UInt64 | Timestamp(..) | Time64(_) | Duration(_)), Physical::INT64)
        | (same @ Float64, Physical::DOUBLE) => {
            Numbers::boxed(field, same.clone(), u64::from_le_bytes)
        }
        (same @ Decimal128(..), Physical::INT32) => Numbers::boxed(field, same.clone(), |bytes| {
            i128::from(i32::from_le_bytes(bytes))
        }),
        (same @ Decimal128(..), Physical::INT64) => Numbers::boxed(field, same.clone(), |bytes| {
            i128::from(i64::from_le_bytes(bytes))
        }),
        (same @ Decimal128(..), Physical::FIXED_LEN_BYTE_ARRAY) => {
            macro_rules! by_width {
                ($($width:literal)*) => {
                    match column.type_length() {
                        $($width => Numbers::boxed(field, same.clone(), big_endian::<$width>),)*
                        _ => return None,
                    }
                };
            }
            by_width!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16)
        }
        (&FixedSizeBinary(width), Physical::FIXED_LEN_BYTE_ARRAY)
            if width == column.type_length() =>
        {
            match width {
                12 => Box::new(FixedWidth::<12>::new(field)),
                16 => Box::new(FixedWidth::<16>::new(field)),
                _ => return None,
            }
        }
        (text, Physical::BYTE_ARRAY) if is_text(text) => Box::<Texts>::default(),
        _ => return None,
    })
}

/// The digits of a decimal, which Parquet stores in two's complement in as few bytes as its precision needs.
#[inline(always)]
fn big_endian<const N: usize>(bytes: [u8; N]) -> i128 {
    let mut wide = [0; 16];
    wide[..N].copy_from_slice(&bytes);
    i128::from_be_bytes(wide) >> (8 * (16 - N))
}

/// Numbers of `N` bytes, whose bits are those of the Arrow type.
struct Numbers<T, F, const N: usize> {
    field: FieldRef,
    data_type: DataType,
    from_bytes: F,
    dictionary: Bytes,
    numbers: Vec<T>,
}

impl<T: ArrowNativeType, F: Fn([u8; N]) -> T + Send + 'static, const N: usize> Numbers<T, F, N> {
    fn boxed(field: &FieldRef, data_type: DataType, from_bytes: F) -> Box<dyn Values> {
        Box::new(Numbers {
            field: field.clone(),
            data_type,
            from_bytes,
            dictionary: Bytes::new(),
            numbers: Vec::new(),
        })
    }
}

impl<T: ArrowNativeType, F: Fn([u8; N]) -> T + Send, const N: usize> Values for Numbers<T, F, N> {
    fn set_dictionary(&mut self, page: &Bytes, count: usize) -> Result<()> {
        self.dictionary = page.slice(..self.skip_plain(page, 0, count).ok_or_else(damaged)?);
        Ok(())
    }

    fn add_plain(&mut self, page: &Bytes, at: usize, count: usize) -> Result<usize> {
        let end = self.skip_plain(page, at, count).ok_or_else(damaged)?;
        cpu::extend(
            &mut self.numbers,
            page[at..end].as_chunks().0,
            &self.from_bytes,
        );
        Ok(end)
    }

    fn skip_plain(&self, page: &[u8], at: usize, count: usize) -> Option<usize> {
        at.checked_add(count.checked_mul(N)?)
            .filter(|&end| end <= page.len())
    }

    fn add_coded(&mut self, codes: &mut Hybrid, count: usize) -> Option<()> {
        let dictionary = self.dictionary.as_chunks().0;
        let mut few = [0; 512];
        self.numbers.reserve(count);
        for done in (0..count).step_by(few.len()) {
            let few = &mut few[..(count - done).min(512)];
            codes.read(few)?;
            are_below(few, dictionary.len()).then_some(())?;
            let number = |&code: &u32| {
                // SAFETY: every code is below the dictionary's length.
                (self.from_bytes)(unsafe { *dictionary.get_unchecked(code as usize) })
            };
            self.numbers.extend(few.iter().map(number));
        }
        Some(())
    }

    fn take(&mut self, reader: &ArrowReader) -> Result<Column> {
        let numbers = std::mem::take(&mut self.numbers);
        let data = ArrayData::builder(self.data_type.clone())
            .len(numbers.len())
            .add_buffer(numbers.into());
        reader.flat(
            &self.field,
            &make_array(data.build().map_err(|_| damaged())?),
        )
    }
}

/// Strings, as codes or as views of their pages. At most one of those two is not empty.
#[derive(Default)]
struct Texts {
    dictionary: Option<Arc<StringViewArray>>,
    longest_entry: usize,
    codes: Vec<u32>,
    views: Vec<u128>,
    pages: Vec<Buffer>,
    /// What came before the last change between the two.
    parts: Vec<Column>,
}

impl Texts {
    fn take_views(&mut self) -> StringViewArray {
        let views = std::mem::take(&mut self.views);
        let pages = std::mem::take(&mut self.pages);
        // SAFETY: `add_plain` makes each view from the bytes that it points to, and checks that they are UTF-8.
        unsafe { StringViewArray::new_unchecked(views.into(), pages.into(), None) }
    }

    fn close_views(&mut self) {
        if !self.views.is_empty() {
            let strings = self.take_views();
            self.parts.push(Column::String(strings));
        }
    }

    fn close_codes(&mut self) {
        if let Some(values) = self.dictionary.clone().filter(|_| !self.codes.is_empty()) {
            self.parts.push(Column::Dictionary(Dictionary {
                codes: std::mem::take(&mut self.codes).into(),
                values,
            }));
        }
    }
}

#[cold]
fn not_utf_8(_: simdutf8::basic::Utf8Error) -> Error {
    error!(
        Code::FAILED_TO_PARSE,
        "invalid Parquet: a string is not UTF-8"
    )
}

/// The string whose length is at a byte.
#[inline(always)]
pub fn text_at(page: &[u8], at: usize) -> Option<&[u8]> {
    let (&length, rest) = page.get(at..)?.split_first_chunk()?;
    rest.get(..u32::from_le_bytes(length) as usize)
}

/// How many of a number's bytes are not ASCII.
#[inline(always)]
fn high_bytes_of(number: u32) -> usize {
    ((number >> 7 & 0x0101_0101).wrapping_mul(0x0101_0101) >> 24) as usize
}

/// How many bytes are not ASCII.
fn high_bytes(bytes: &[u8]) -> usize {
    let count = |few: &[u8]| usize::from(few.iter().fold(0, |count, byte| count + (byte >> 7)));
    let (blocks, rest) = bytes.as_chunks::<128>();
    cpu::vectorized(
        &mut (),
        #[inline(always)]
        |()| {
            blocks
                .iter()
                .fold(count(rest), |sum, block| sum + count(block))
        },
    )
}

/// Checks that plain values are UTF-8, in stretches that end at each length which is not ASCII.
fn check_between_lengths(values: &[u8]) -> Result<()> {
    let mut start = 0;
    let mut at = 0;
    while let Some(text) = text_at(values, at) {
        if high_bytes_of(text.len() as u32) > 0 {
            simdutf8::basic::from_utf8(&values[start..at]).map_err(not_utf_8)?;
            start = at + 4;
        }
        at += 4 + text.len();
    }
    simdutf8::basic::from_utf8(&values[start..]).map_err(not_utf_8)?;
    Ok(())
}

/// A view starts as a plain value does, with the length and the first bytes.
#[inline(always)]
fn view_at(page: &[u8], at: usize, text: &[u8], buffer: u32) -> u128 {
    let Some(&start) = page[at..].first_chunk() else {
        return arrow::array::make_view(text, buffer, at as u32 + 4);
    };
    let start = u128::from_le_bytes(start);
    let inline = start & u128::MAX >> (96usize.wrapping_sub(8 * text.len()) % 128);
    let pointer =
        u128::from(start as u64) | u128::from((at as u64 + 4) << 32 | u64::from(buffer)) << 64;
    std::hint::select_unpredictable(text.len() <= MAX_INLINE_VIEW_LEN as usize, inline, pointer)
}

impl Values for Texts {
    fn set_dictionary(&mut self, page: &Bytes, count: usize) -> Result<()> {
        self.close_codes();
        let mut entries = Texts::default();
        entries.add_plain(page, 0, count)?;
        let entries = entries.take_views();
        self.longest_entry = entries.lengths().max().unwrap_or(0) as usize;
        self.dictionary = Some(Arc::new(entries));
        Ok(())
    }

    fn longest_entry(&self) -> usize {
        self.longest_entry
    }

    fn add_plain(&mut self, page: &Bytes, start: usize, count: usize) -> Result<usize> {
        if count > page.len() / 4 || u32::try_from(page.len()).is_err() {
            return Err(damaged());
        }
        self.close_codes();
        if self
            .pages
            .last()
            .is_none_or(|last| last.as_ptr() != page.as_ptr())
        {
            self.pages.push(page.clone().into());
        }
        let mut views = std::mem::take(&mut self.views);
        let buffer = self.pages.len() as u32 - 1;
        let page = &page[..];
        let mut at = start;
        let mut high_length_bytes = 0;
        views.reserve(count);
        for _ in 0..count {
            let text = text_at(page, at).ok_or_else(damaged)?;
            views.push(view_at(page, at, text, buffer));
            at += 4 + text.len();
            high_length_bytes += high_bytes_of(text.len() as u32);
        }
        // Lengths whose bytes are ASCII cannot complete a character, so one check then covers all the strings.
        // Else the strings are still sound if the lengths have the only bytes that are not ASCII.
        if high_length_bytes == 0 {
            simdutf8::basic::from_utf8(&page[start..at]).map_err(not_utf_8)?;
        } else if high_bytes(&page[start..at]) > high_length_bytes {
            check_between_lengths(&page[start..at])?;
        }
        self.views = views;
        Ok(at)
    }

    fn skip_plain(&self, page: &[u8], at: usize, count: usize) -> Option<usize> {
        (0..count).try_fold(at, |at, _| Some(at + 4 + text_at(page, at)?.len()))
    }

    fn add_coded(&mut self, codes: &mut Hybrid, count: usize) -> Option<()> {
        self.close_views();
        let known = self.codes.len();
        self.codes.resize(known + count, 0);
        codes.read(&mut self.codes[known..])?;
        are_below(
            &self.codes[known..],
            self.dictionary.as_ref()?.views().len(),
        )
        .then_some(())
    }

    fn take(&mut self, _: &ArrowReader) -> Result<Column> {
        self.close_codes();
        self.close_views();
        Ok(Column::concat(&std::mem::take(&mut self.parts)))
    }
}
