//! Adds up the sizes of values that rows share, for a budget that leaves the largest one out. Taking fewer rows would
//! not make that value smaller, and it would be worked on more often.

#[derive(Clone, Copy, Default)]
pub struct Tally {
    total: usize,
    largest: usize,
}

impl Tally {
    /// Counts a value that rows may share.
    pub fn add(&mut self, bytes: usize) {
        self.total += bytes;
        self.largest = self.largest.max(bytes);
    }

    /// Counts bytes that are never left out.
    pub fn add_unshared(&mut self, bytes: usize) {
        self.total += bytes;
    }

    pub fn total(self) -> usize {
        self.total
    }

    pub fn without_largest(self) -> usize {
        self.total - self.largest
    }
}
