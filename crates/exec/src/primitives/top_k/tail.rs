//! Thresholds from the *last* rows of each group.
//!
//! Input in the worst order, such as rising times for the latest events, beats every threshold that earlier rows have
//! set. Any n rows of a group give a threshold, though, and on such input the last n give the best.

/// The key prefix of a row that must not be picked.
pub const EXCLUDED: u64 = u64::MAX;

/// The threshold of a group that has fewer rows than it wants.
pub const NO_THRESHOLD: u64 = EXCLUDED - 1;

/// The rows that are looked at between two checks of whether every group has its n.
const BLOCK_ROWS: usize = 256;

pub struct TailThresholds {
    thresholds: Vec<u64>,
    /// How many rows each group lacks, and all groups together.
    lacking: Vec<u32>,
    total_lacking: usize,
}

impl TailThresholds {
    /// `wanted` has each group's n, and `total` is their sum.
    pub fn new(wanted: &[u32], total: usize) -> TailThresholds {
        TailThresholds {
            thresholds: vec![0; wanted.len()],
            lacking: wanted.to_vec(),
            total_lacking: total,
        }
    }

    /// The highest threshold, once every group has one.
    pub fn highest(&self) -> Option<u64> {
        if self.total_lacking > 0 {
            return None;
        }
        self.thresholds.iter().copied().max()
    }

    /// Drops the rows that lose to later ones: of these, or of those from earlier calls.
    pub fn filter(&mut self, rows: &mut Vec<u32>, prefixes: &[u64], groups: &[u32]) {
        let thresholds = &mut self.thresholds[..];
        let lacking = &mut self.lacking[..];
        for block in rows.rchunks(BLOCK_ROWS) {
            if self.total_lacking == 0 {
                break;
            }
            let mut taken = 0;
            for &row in block.iter().rev() {
                let group = groups[row as usize] as usize;
                let counts = u32::from(lacking[group] > 0);
                thresholds[group] =
                    thresholds[group].max(prefixes[row as usize] * u64::from(counts));
                lacking[group] -= counts;
                taken += counts as usize;
            }
            self.total_lacking -= taken;
        }
        retain(rows, |row| {
            prefixes[row] <= thresholds[groups[row] as usize]
        });
    }
}

/// Drops the rows that fail a test, with no branch on it.
#[inline]
pub fn retain(rows: &mut Vec<u32>, mut stays: impl FnMut(usize) -> bool) {
    let all = &mut rows[..];
    let mut count = 0;
    for at in 0..all.len() {
        let row = all[at];
        all[count] = row;
        count += usize::from(stays(row as usize));
    }
    rows.truncate(count);
}
