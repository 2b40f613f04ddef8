//! Drops candidates by their key prefixes alone, for groups that want few. It needs no partitioning and no branch, but
//! it leaves ties.

use aggrow_column::{Rows, cpu, masks};
use aggrow_value::Collation;

use super::candidates::Candidates;

/// Each row passes all of its group's places, so more than this are left to the heaps.
const MAX_WANTED: usize = 8;

/// How many rows ahead a group's places are prefetched.
const AHEAD: usize = 32;

/// Leaves the candidates whose prefixes are among the least that their groups want.
pub fn sieve(parts: &mut [Candidates], wanted: &[u32], collation: &Collation) {
    let Some(n @ 1..=MAX_WANTED) = wanted.iter().max().map(|&n| n as usize) else {
        return;
    };
    let prefixes: Vec<Vec<u64>> = parts.iter().map(|part| part.prefixes(collation)).collect();
    // For each group, its n least prefixes so far, rising.
    let mut least = vec![u64::MAX; n * wanted.len()];
    for (Candidates { groups, .. }, prefixes) in parts.iter().zip(&prefixes) {
        for (row, (&group, &prefix)) in groups.iter().zip(prefixes).enumerate() {
            let ahead = groups[(row + AHEAD).min(groups.len() - 1)] as usize * n;
            cpu::prefetch(least.as_ptr().wrapping_add(ahead));
            cpu::prefetch(least.as_ptr().wrapping_add(ahead + n - 1));
            let mut carried = prefix;
            for place in &mut least[group as usize * n..][..n] {
                let greater = carried.max(*place);
                *place = carried.min(*place);
                carried = greater;
            }
        }
    }
    let thresholds: Vec<u64> = least
        .chunks_exact(n)
        .zip(wanted)
        .map(|(own, &n)| own[n as usize - 1])
        .collect();
    drop(least);
    for (part, prefixes) in parts.iter_mut().zip(prefixes) {
        let rows = prefixes.iter().zip(&part.groups);
        let stays: Vec<bool> = rows
            .map(|(&prefix, &group)| prefix <= thresholds[group as usize])
            .collect();
        *part = part.take(&Rows::of(&masks::of(&stays, |stays| stays)));
    }
}
