//! ObjectIds and BSON's decimals lie in a plain page as they do in their columns, so a batch that comes from one
//! stretch of one page shares that page.

use aggrow_column::cpu::are_below;
use aggrow_column::{ArrowReader, Column};
use aggrow_value::Result;
use arrow::array::FixedSizeBinaryArray;
use arrow::buffer::Buffer;
use arrow::datatypes::FieldRef;
use bytes::Bytes;

use super::damaged;
use super::hybrid::Hybrid;
use super::values::Values;

/// Values of `N` bytes.
pub struct FixedWidth<const N: usize> {
    field: FieldRef,
    dictionary: Bytes,
    /// The values so far, while they are one stretch of a page. `copied` is empty until then.
    shared: Option<Buffer>,
    copied: Vec<[u8; N]>,
    codes: Vec<u32>,
}

impl<const N: usize> FixedWidth<N> {
    pub fn new(field: &FieldRef) -> Self {
        FixedWidth {
            field: field.clone(),
            dictionary: Bytes::new(),
            shared: None,
            copied: Vec::new(),
            codes: Vec::new(),
        }
    }

    fn stop_sharing(&mut self) {
        if let Some(shared) = self.shared.take() {
            self.copied.extend_from_slice(shared.as_chunks().0);
        }
    }
}

impl<const N: usize> Values for FixedWidth<N> {
    fn set_dictionary(&mut self, page: &Bytes, count: usize) -> Result<()> {
        self.dictionary = page.slice(..self.skip_plain(page, 0, count).ok_or_else(damaged)?);
        Ok(())
    }

    fn add_plain(&mut self, page: &Bytes, at: usize, count: usize) -> Result<usize> {
        let end = self.skip_plain(page, at, count).ok_or_else(damaged)?;
        self.stop_sharing();
        if self.copied.is_empty() {
            self.shared = Some(Buffer::from(page.clone()).slice_with_length(at, end - at));
        } else {
            self.copied.extend_from_slice(page[at..end].as_chunks().0);
        }
        Ok(end)
    }

    fn skip_plain(&self, page: &[u8], at: usize, count: usize) -> Option<usize> {
        let end = at.checked_add(count.checked_mul(N)?)?;
        (end <= page.len()).then_some(end)
    }

    fn add_coded(&mut self, codes: &mut Hybrid, count: usize) -> Option<()> {
        self.stop_sharing();
        self.codes.resize(count, 0);
        codes.read(&mut self.codes)?;
        let (dictionary, _) = self.dictionary.as_chunks();
        if !are_below(&self.codes, dictionary.len()) {
            return None;
        }
        let values = self.codes.iter().map(|&code| dictionary[code as usize]);
        self.copied.extend(values);
        Some(())
    }

    fn take(&mut self, reader: &ArrowReader) -> Result<Column> {
        let values = match self.shared.take() {
            Some(shared) => shared,
            None => Buffer::from_vec(std::mem::take(&mut self.copied).into_flattened()),
        };
        reader.flat(
            &self.field,
            &FixedSizeBinaryArray::new(N as i32, values, None),
        )
    }
}
