//! Drops candidates by their prefixes alone, for groups that want few. It needs no filing and no branch, but leaves ties.

use aggrow_column::{Rows, cpu, masks};
use aggrow_value::Collation;

use super::candidates::Candidates;

/// Each row passes all of its group's places, so more than this are left to the heaps.
const MAX_WANTED: usize = 8;

const AHEAD: usize = 32;

/// Leaves those whose prefixes are among the least that their groups want.
pub fn sift(parts: &mut [Candidates], wanted: &[u32], collation: &Collation) {
    let Some(n @ 1..=MAX_WANTED) = wanted.iter().max().map(|&n| n as usize) else {
        return;
    };
    let prefixes: Vec<Vec<u64>> = parts.iter().map(|part| part.prefixes(collation)).collect();
    let mut least = vec![u64::MAX; n * wanted.len()];
    for (Candidates { groups, .. }, prefixes) in parts.iter().zip(&prefixes) {
        for (row, (&group, &prefix)) in groups.iter().zip(prefixes).enumerate() {
            let ahead = groups[(row + AHEAD).min(groups.len() - 1)] as usize * n;
            [ahead, ahead + n - 1]
                .into_iter()
                .for_each(|place| cpu::prefetch(least.as_ptr().wrapping_add(place)));
            let insert = |prefix: u64, place: &mut u64| {
                prefix.max(std::mem::replace(place, prefix.min(*place)))
            };
            least[group as usize * n..][..n]
                .iter_mut()
                .fold(prefix, insert);
        }
    }
    let bars: Vec<u64> = least
        .chunks_exact(n)
        .zip(wanted)
        .map(|(own, &n)| own[n as usize - 1])
        .collect();
    drop(least);
    for (part, prefixes) in parts.iter_mut().zip(prefixes) {
        let stays: Vec<bool> = prefixes
            .iter()
            .zip(&part.groups)
            .map(|(&prefix, &group)| prefix <= bars[group as usize])
            .collect();
        *part = part.keep(&Rows::of(&masks::of(&stays, |stays| stays)));
    }
}
