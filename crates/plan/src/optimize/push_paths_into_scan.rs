//! Works out, from the last stage back, which paths are needed: a scan reads no others, a sort or a join carries
//! none, and a group computes none that cannot fail.

use aggrow_value::{Name, PathSet};

use super::demand;
use crate::{Action, Mode, Origin, Places, Plan, Stage, TopK};

pub fn apply(plan: &mut Plan) -> bool {
    let mut changed = false;
    narrow(plan, PathSet::Whole, &mut changed);
    changed
}

/// Whether the stage is a `$project` that lets all that is needed pass as it is. A join without one has less to do.
fn only_drops_unread(stage: &Stage, needed: &PathSet) -> bool {
    let (Stage::Project(projection), PathSet::Fields(needed)) = (stage, needed) else {
        return false;
    };
    let is_listed = |name: &Name| matches!(projection.fields.find(name), Some(Action::Listed));
    projection.mode == Mode::Include
        && projection.places == Places::Usual
        && !stage.can_fail()
        && needed.iter().all(|(name, _)| is_listed(name))
}

/// Gives what the plan needs of its origin.
fn narrow(plan: &mut Plan, mut needed: PathSet, changed: &mut bool) -> PathSet {
    for stage in plan.stages.iter_mut().rev() {
        let under = |path: &[Name]| {
            path.iter()
                .try_fold(&needed, |set, name| set.get(name))
                .cloned()
                .unwrap_or(PathSet::NONE)
        };
        match stage {
            Stage::Sort(sort) | Stage::TopK(TopK { sort, .. }) => {
                *changed |= needed != PathSet::Whole;
                sort.keep = needed.clone();
            }
            Stage::Lookup(lookup) => {
                let of_matches = under(&lookup.output);
                let is_idle = |last: &mut Stage| only_drops_unread(last, &of_matches);
                *changed |= lookup.body.stages.pop_if(is_idle).is_some();
                let mut foreign = narrow(&mut lookup.body, of_matches, changed);
                lookup.keep = foreign.clone();
                lookup.key.collect_foreign_paths(&mut foreign);
                narrow(&mut lookup.foreign, foreign, changed);
            }
            Stage::Group(group) => {
                let before = group.accumulations.len();
                group
                    .accumulations
                    .retain(|each| needed.get(&each.name).is_some() || each.can_fail());
                *changed |= group.accumulations.len() < before;
            }
            Stage::GraphLookup(graph) => {
                let mut foreign = under(&graph.output);
                for path in &[&graph.from, &graph.to] {
                    foreign.insert(path.before_index());
                }
                narrow(&mut graph.foreign, foreign, changed);
            }
            Stage::Union(other) => {
                narrow(other, needed.clone(), changed);
            }
            Stage::Facet(facets) => {
                let mut input = PathSet::NONE;
                for (name, facet) in facets {
                    input.extend(&narrow(facet, under(std::slice::from_ref(name)), changed));
                }
                needed = input;
                continue;
            }
            _ => {}
        }
        needed = demand::of_stage(stage, needed);
    }
    if let Origin::Scan(scan) = &mut plan.origin {
        *changed |= needed != PathSet::Whole;
        scan.paths = needed.clone();
    }
    needed
}
