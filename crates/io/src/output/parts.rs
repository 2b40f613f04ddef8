//! A block is bounded by the size of its documents, but what a writer makes of it need not be: each row has a cell in
//! each column, however few fields it has. Such a block is written in parts.

use std::ops::Range;

use aggrow_column::{Column, Threshold};

use super::spool::Block;
use crate::stored::Layout;

/// The most that a writer adds to the documents of one part.
const ADDED_BYTES: Threshold = Threshold::new(4 << 20, 512 << 10);
/// An empty cell of an Arrow array, with its Parquet level and what the shredder needs on the way.
const CELL_BYTES: usize = 12;
/// The documents, what is made of them, and the buffers in between.
const WORKING_COPIES: usize = 3;

/// What a writer adds to the documents, at most.
#[derive(Clone, Copy, Default)]
pub struct Growth {
    row_bytes: usize,
    item_bytes: usize,
    copies: usize,
}

impl Growth {
    pub fn of_layout(layout: &Layout) -> Growth {
        let cells = layout.cells();
        Growth {
            row_bytes: CELL_BYTES * cells.per_row,
            item_bytes: CELL_BYTES * cells.per_item,
            copies: cells.copies,
        }
    }

    /// For so many columns, any of which may be in an array.
    pub fn of_cells(columns: usize) -> Growth {
        Growth {
            row_bytes: CELL_BYTES * columns,
            item_bytes: CELL_BYTES * columns,
            copies: 0,
        }
    }

    /// For text whose lines have that many bytes of delimiters and padding.
    pub fn of_lines(row_bytes: usize) -> Growth {
        Growth {
            row_bytes,
            ..Growth::default()
        }
    }

    pub fn parts(self, blocks: &[Block]) -> Vec<Part> {
        let mut parts = Vec::new();
        for (place, block) in blocks.iter().enumerate() {
            let cells = block.rows * self.row_bytes + block.items * self.item_bytes;
            // A cell that has a value is no gap.
            let gaps = cells.saturating_sub(block.bson_bytes);
            let added = gaps + self.copies * block.bson_bytes;
            let count = added.div_ceil(ADDED_BYTES.get()).clamp(1, block.rows);
            let part = |index| Part {
                block: place,
                index,
                count,
                row_bytes: self.row_bytes,
                block_bytes: block.bson_bytes + added,
                rows: block.rows / count,
                value_bytes: (1 + self.copies) * block.bson_bytes / count,
                working_bytes: block.bson_bytes
                    + (WORKING_COPIES - 1) * (block.bson_bytes + added) / count,
            };
            parts.extend((0..count).map(part));
        }
        parts
    }
}

/// One of `count` stretches of a block's rows, which come to about the same size. It may have no row.
pub struct Part {
    pub block: usize,
    index: usize,
    count: usize,
    /// What is added to each row, and what the whole block comes to.
    row_bytes: usize,
    block_bytes: usize,
    /// These three are estimates: its rows, the bytes of its values, and the memory that writing it takes.
    pub rows: usize,
    pub value_bytes: usize,
    pub working_bytes: usize,
}

impl Part {
    /// Its documents, out of those of its block. `None` if it has none.
    pub fn select(&self, documents: Column) -> Option<Column> {
        if self.count == 1 {
            return Some(documents);
        }
        let rows = self.range(&documents.row_bytes());
        (!rows.is_empty()).then(|| documents.slice(rows))
    }

    /// The rows that start within its share of the block. Items and copies are taken to follow the rows' sizes.
    fn range(&self, sizes: &[usize]) -> Range<usize> {
        let own_bytes = sizes.iter().sum::<usize>().max(1);
        let shared_bytes = self
            .block_bytes
            .saturating_sub(sizes.len() * self.row_bytes);
        let scale = shared_bytes.div_ceil(own_bytes);
        let mut total = 0;
        let mut starts = Vec::with_capacity(sizes.len());
        for size in sizes {
            starts.push(total);
            total += 1 + self.row_bytes + scale * size;
        }
        let share = total.div_ceil(self.count);
        let first_of = |index: usize| starts.partition_point(|&start| start < index * share);
        first_of(self.index)..first_of(self.index + 1)
    }
}
