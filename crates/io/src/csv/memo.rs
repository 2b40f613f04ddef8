//! Columns of text repeat a few short cells, so what is found out about one is remembered.

use super::grid::PaddedCell;

const PLACES: usize = 256;

/// The results of one function of a cell's text.
pub struct Memo<T> {
    /// A key is the text's bytes above its length and one. So none is zero.
    entries: Box<[(u128, T); PLACES]>,
}

impl<T: Copy + Default> Memo<T> {
    pub fn new() -> Memo<T> {
        Memo {
            entries: Box::new([(0, T::default()); PLACES]),
        }
    }

    #[inline(always)]
    pub fn get(&mut self, cell: PaddedCell<'_>, function: impl FnOnce(&[u8]) -> T) -> T {
        let text = cell.cell.text;
        if text.len() >= size_of::<u128>() {
            return function(text);
        }
        let bytes = u128::from_le_bytes(cell.window()) & !(u128::MAX << (8 * text.len()));
        let key = bytes << 8 | (text.len() + 1) as u128;
        let hash = (key as u64 ^ (key >> 64) as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let entry = &mut self.entries[(hash >> (64 - PLACES.ilog2())) as usize];
        if entry.0 != key {
            *entry = (key, function(text));
        }
        entry.1
    }
}
