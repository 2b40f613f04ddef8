//! Where a `TopK` follows the scan, scans only its sort keys, and fetches the other paths for the winners alone.

use aggrow_value::PathSet;

use crate::{Origin, Plan, Stage};

/// A fetched document costs a read of its own in a row format, and a page of each column in Parquet. Past this
/// many, carrying the paths through the scan is cheaper.
pub const MAX_FETCHED: u64 = 1000;

pub fn apply(plan: &mut Plan) -> bool {
    let (Origin::Scan(scan), Some(Stage::TopK(top))) = (&mut plan.origin, plan.stages.first_mut())
    else {
        return false;
    };
    let mut keys = PathSet::NONE;
    top.sort.by.collect_paths(&mut keys);
    let mut all = keys.clone();
    all.extend(&top.sort.keep);
    if all == keys || top.is_per_key || top.k.saturating_sub(top.skip) > MAX_FETCHED {
        return false;
    }
    scan.paths = keys;
    top.fetch_late = true;
    true
}
