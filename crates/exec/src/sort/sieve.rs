//! Drops candidates by their heads alone, for groups that want few. It needs no filing and no branch, but leaves ties.

use aggrow_column::{Rows, cpu, masks};
use aggrow_value::Collation;

use super::candidates::Candidates;

/// Each row passes all of its group's places, so more than this are left to the heaps.
const MAX_WANTED: usize = 8;

const AHEAD: usize = 32;

/// Leaves those whose heads are among the least that their groups want.
pub fn sift(parts: &mut [Candidates], wanted: &[u32], collation: &Collation) {
    let Some(n @ 1..=MAX_WANTED) = wanted.iter().max().map(|&n| n as usize) else {
        return;
    };
    let heads: Vec<Vec<u64>> = parts.iter().map(|part| part.heads(collation)).collect();
    let mut least = vec![u64::MAX; n * wanted.len()];
    for (Candidates { groups, .. }, heads) in parts.iter().zip(&heads) {
        for (row, (&group, &head)) in groups.iter().zip(heads).enumerate() {
            let ahead = groups[(row + AHEAD).min(groups.len() - 1)] as usize * n;
            [ahead, ahead + n - 1]
                .into_iter()
                .for_each(|place| cpu::prefetch(least.as_ptr().wrapping_add(place)));
            let insert =
                |head: u64, place: &mut u64| head.max(std::mem::replace(place, head.min(*place)));
            least[group as usize * n..][..n]
                .iter_mut()
                .fold(head, insert);
        }
    }
    let bars: Vec<u64> = least
        .chunks_exact(n)
        .zip(wanted)
        .map(|(own, &n)| own[n as usize - 1])
        .collect();
    drop(least);
    for (part, heads) in parts.iter_mut().zip(heads) {
        let stays: Vec<bool> = heads
            .iter()
            .zip(&part.groups)
            .map(|(&head, &group)| head <= bars[group as usize])
            .collect();
        *part = part.keep(&Rows::of(&masks::of(&stays, |stays| stays)));
    }
}
