//! `{$topN: {n: 1000, ...}, window: {documents: [-1000, 0]}}` gives a thousand items for each row, so the results of a
//! chunk may be far larger than the memory. Such functions follow their window as the output is taken, and make only
//! the results of one batch at a time. Rows whose results are the same share them.

use std::ops::Range;

use aggrow_column::{Arrays, Column};

use super::frames::Frames;

/// The state of a function while rows enter its window and leave it. Both happen in the order of the rows.
pub trait Follower: Send {
    fn enter(&mut self, row: usize);

    fn leave(&mut self, row: usize);

    /// Whether the result may differ from the last that was written.
    fn is_changed(&self) -> bool;

    /// Adds the result for the present window, and gives about how many bytes that takes.
    fn write(&mut self) -> usize;

    /// The results that were written since the last call.
    fn take(&mut self) -> Column;
}

pub struct FrameCursor {
    frames: Frames,
    follower: Box<dyn Follower>,
    window: Range<usize>,
    /// The last result of the batch before, as one row; or no rows at the start.
    carried: Column,
    /// How many results this batch has written, and which result each of its rows has. The carried one comes first.
    written: usize,
    of_row: Vec<u32>,
}

impl FrameCursor {
    pub fn new(frames: Frames, follower: impl Follower + 'static) -> FrameCursor {
        FrameCursor {
            frames,
            follower: Box::new(follower),
            window: 0..0,
            carried: Column::missing(0),
            written: 0,
            of_row: Vec::new(),
        }
    }

    /// Moves to the window of a row, which is no earlier than the last. Gives whether it needs a new result.
    pub fn seek(&mut self, row: usize) -> bool {
        let next = self.frames.ranges[self.frames.of_row[row] as usize].clone();
        let Range { start, end } = std::mem::replace(&mut self.window, next.clone());
        (start..end.min(next.start)).for_each(|row| self.follower.leave(row));
        (end.max(next.start)..next.end).for_each(|row| self.follower.enter(row));
        self.needs_result()
    }

    fn needs_result(&self) -> bool {
        self.follower.is_changed() || self.carried.len() + self.written == 0
    }

    /// Adds a row with the present window to the batch, and gives the bytes that it adds.
    pub fn push(&mut self) -> usize {
        let mut bytes = 0;
        if self.needs_result() {
            bytes = self.follower.write();
            self.written += 1;
        }
        self.of_row
            .push((self.carried.len() + self.written - 1) as u32);
        bytes
    }

    /// Ends a batch that has rows, and gives the result of each.
    pub fn take(&mut self) -> Column {
        let mut of_row = std::mem::take(&mut self.of_row);
        let mut results = self.carried.clone();
        if std::mem::take(&mut self.written) > 0 {
            let new = self.follower.take();
            if of_row[0] as usize == results.len() {
                of_row
                    .iter_mut()
                    .for_each(|number| *number -= results.len() as u32);
                results = new;
            } else {
                results = Column::concat(&[results, new]);
            }
            self.carried = results.slice(results.len() - 1..results.len());
        }
        if of_row.len() == results.len() {
            return results;
        }
        results.take(&of_row.into())
    }
}

/// Arrays in the making, whose items are rows of a column.
pub struct Lists {
    values: Column,
    item_bytes: usize,
    offsets: Vec<u32>,
    rows: Vec<u32>,
}

impl Lists {
    pub fn new(values: &Column) -> Lists {
        Lists {
            values: values.missing_as_null(),
            item_bytes: size_of::<u32>() + values.bytes() / values.len().max(1),
            offsets: vec![0],
            rows: Vec::new(),
        }
    }

    /// Adds an array, and gives about how many bytes it takes.
    pub fn push(&mut self, rows: impl Iterator<Item = u32>) -> usize {
        let start = self.rows.len();
        self.rows.extend(rows);
        self.offsets.push(self.rows.len() as u32);
        (self.rows.len() - start) * self.item_bytes
    }

    /// The arrays since the last call.
    pub fn take(&mut self) -> Column {
        let offsets = std::mem::replace(&mut self.offsets, vec![0]);
        Arrays::column(offsets, self.take_rows())
    }

    /// Their items instead.
    pub fn take_items(&mut self) -> Column {
        self.offsets.truncate(1);
        self.take_rows()
    }

    fn take_rows(&mut self) -> Column {
        self.values.take(&std::mem::take(&mut self.rows).into())
    }
}
