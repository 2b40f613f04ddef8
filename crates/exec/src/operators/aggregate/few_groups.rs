//! Totals for a few groups, as in `{$group: {_id: "$status", n: {$sum: 1}}}`.
//!
//! With one total for each group, an addition would wait for the one before whenever the group comes again soon. So each
//! group has several *lanes*, and neighbouring rows add to different ones.

pub const FEW_GROUPS: usize = 32;
const LANES: usize = 4;

/// The lanes of each group, whose numbers are below [`FEW_GROUPS`].
#[inline]
pub fn in_lanes<V: Copy, T: Copy + Default>(
    groups: &[u32],
    values: &[V],
    add: impl Fn(&mut T, V),
) -> [[T; LANES]; FEW_GROUPS] {
    let mut totals = [[T::default(); LANES]; FEW_GROUPS];
    let mut add_each = |groups: &[u32], values: &[V]| {
        for (lane, (&group, &value)) in groups.iter().zip(values).enumerate() {
            add(&mut totals[group as usize % FEW_GROUPS][lane], value);
        }
    };
    let (groups, last_groups) = groups.as_chunks::<LANES>();
    let (values, last_values) = values.as_chunks::<LANES>();
    for (groups, values) in groups.iter().zip(values) {
        add_each(groups, values);
    }
    add_each(last_groups, last_values);
    totals
}

/// The rows of each of a few groups.
pub fn counts(groups: &[u32]) -> impl Iterator<Item = u64> {
    let lanes = in_lanes(groups, groups, |count: &mut u64, _| *count += 1);
    lanes.into_iter().map(|lanes| lanes.iter().sum())
}
