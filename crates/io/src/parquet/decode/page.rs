//! The two versions of a data page have the same parts, laid out and compressed in different ways.

use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::column::page::Page;

use super::hybrid::Hybrid;

pub struct DataPage {
    /// `None` if the leaf has no such levels.
    pub repetitions: Option<Hybrid>,
    pub definitions: Option<Hybrid>,
    pub values: Bytes,
    /// Of all three parts.
    pub bytes: usize,
}

impl DataPage {
    /// `None` if it is damaged, is a dictionary, or has levels in the deprecated encoding.
    pub fn of(
        page: Page,
        [max_definition, max_repetition]: [u8; 2],
        decompressed: impl Fn(Bytes) -> Option<Bytes>,
    ) -> Option<DataPage> {
        let (repetitions, definitions, values) = match page {
            Page::DictionaryPage { .. } => return None,
            Page::DataPage {
                buf,
                def_level_encoding,
                rep_level_encoding,
                ..
            } => {
                let mut rest = decompressed(buf)?;
                let mut levels = |greatest: u8, encoding| {
                    if greatest == 0 {
                        return Some(Bytes::new());
                    }
                    let size = u32::from_le_bytes(*rest.first_chunk()?) as usize;
                    (encoding == Encoding::RLE && size <= rest.len() - 4)
                        .then(|| rest.split_to(4 + size).slice(4..))
                };
                let repetitions = levels(max_repetition, rep_level_encoding)?;
                let definitions = levels(max_definition, def_level_encoding)?;
                (repetitions, definitions, rest)
            }
            Page::DataPageV2 {
                mut buf,
                def_levels_byte_len,
                rep_levels_byte_len,
                is_compressed,
                ..
            } => {
                let mut levels =
                    |size: u32| (size as usize <= buf.len()).then(|| buf.split_to(size as usize));
                let repetitions = levels(rep_levels_byte_len)?;
                let definitions = levels(def_levels_byte_len)?;
                let values = if is_compressed {
                    decompressed(buf)?
                } else {
                    buf
                };
                (repetitions, definitions, values)
            }
        };
        let levels =
            |bytes, greatest: u8| Hybrid::new(bytes, greatest.checked_ilog2()? as usize + 1);
        Some(DataPage {
            bytes: repetitions.len() + definitions.len() + values.len(),
            repetitions: levels(repetitions, max_repetition),
            definitions: levels(definitions, max_definition),
            values,
        })
    }
}
