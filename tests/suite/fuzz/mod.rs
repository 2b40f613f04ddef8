//! Random pipelines on random messy collections, against a real mongod.
//!
//! Each seed is one collection and its pipelines. `AGGROW_FUZZ_SEEDS=100..200` chooses others than the usual ones.
//! A difference is shrunk, and printed as a case for `tests/cases`.

mod geometry;
pub mod pipelines;
mod places;
mod searches;
mod shapes;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use aggrow::{Catalog, Engine, Pipeline};
use aggrow_compare::{Server, Subject, Verdict};
use aggrow_value::{Arena, Value};
use fastrand::Rng;
use pipelines::Generator;

use crate::harness::{catalog_of, engine, to_bson};
use crate::messy;
use crate::mongod::Mongod;

/// For each seed: pipelines of any stages, and those that start with a search.
const PIPELINES: usize = 50;
const SEARCHES: usize = 15;

fn seeds(usual_count: u64) -> Range<u64> {
    let Ok(seeds) = std::env::var("AGGROW_FUZZ_SEEDS") else {
        return 0..usual_count;
    };
    let (first, end) = seeds.split_once("..").expect("a range such as 0..8");
    first.parse().unwrap()..end.parse().unwrap()
}

fn text(stages: &[String]) -> String {
    format!("db.c.aggregate([{}])", stages.join(", "))
}

fn verdict(server: &mut Server, engine: &Engine, catalog: &Catalog, stages: &[String]) -> Verdict {
    let subject = Subject {
        engine,
        pipeline: &Pipeline::from_text(&text(stages)),
        catalog,
    };
    subject
        .against_server(server, 0)
        .unwrap_or_else(|trouble| panic!("{}\n{}", trouble.0, text(stages)))
        .0
        .verdict
}

fn reload(server: &mut Server, folder: &Path, documents: &[Value<'_>]) -> Catalog {
    server.unload().unwrap();
    catalog_of(folder, "c.bson", &to_bson(documents))
}

/// Takes out ever smaller stretches of the items, wherever the fault stays.
fn shrink<T: Clone>(items: &mut Vec<T>, mut fails: impl FnMut(&[T]) -> bool) {
    let mut length = items.len();
    while length > 1 {
        let mut start = 0;
        length = length.div_ceil(2);
        while start < items.len() {
            let rest = [&items[..start], &items[items.len().min(start + length)..]].concat();
            if !rest.is_empty() && fails(&rest) {
                *items = rest
            } else {
                start += length
            }
        }
    }
}

/// The number that a verdict shows as `2.0 (double)` or `Long('2') (long)`.
fn number(shown: &str) -> Option<f64> {
    let (value, _) = shown.rsplit_once(" (")?;
    value.split('\'').nth(1).unwrap_or(value).parse().ok()
}

/// The row of `docs/differences.md` that explains a shrunk difference.
fn documented(verdict: &Verdict, stages: &[String]) -> Option<&'static str> {
    let count = |names: &[&str]| {
        stages
            .iter()
            .filter(|stage| names.iter().any(|name| stage.contains(name)))
            .count()
    };
    let sets_last = stages
        .last()
        .is_some_and(|stage| stage.contains("$set") || stage.contains("$lookup"));
    let is_rank = |stage: &String| stage.contains("$rank") || stage.contains("$denseRank");
    let ranks_beside_sort = stages
        .windows(2)
        .any(|pair| pair.iter().any(is_rank) && pair.iter().all(|stage| stage.contains("sort")));
    match verdict.details() {
        [(_, ours), _] if ours.contains("two arrays") && count(&["$sort:", "$setWindow"]) > 1 => {
            Some("documented: a sort left out")
        }
        _ if verdict.reason().contains("order of fields") && stages.len() > 1 && sets_last => {
            Some("documented: a field left missing")
        }
        _ if verdict.reason().contains("order of fields")
            && count(&["$facet"]) > 0
            && count(&["$project"]) > 0 =>
        {
            Some("documented: overwritten at a facet")
        }
        [(_, ours), (_, theirs), ..]
            if ours.ends_with("(int)") && theirs.ends_with("(int)") && ranks_beside_sort =>
        {
            Some("documented: ranked by another sort")
        }
        [(_, ours), (_, theirs), ..]
            if count(&["$maxN"]) > 0
                && number(ours).is_some()
                && number(ours) == number(theirs) =>
        {
            Some("documented: equal numbers in $maxN")
        }
        [(_, ours), (_, theirs)]
            if ours.contains("partition cannot be") && theirs.contains("parallel arrays") =>
        {
            Some("documented: two arrays in a window")
        }
        [_, (_, theirs)]
            if theirs.starts_with("error 40237") && count(&["$firstN", "$lastN"]) > 0 =>
        {
            Some("documented: $firstN or $lastN refused")
        }
        [_, (_, theirs)]
            if theirs.contains("Failed to optimize")
                && theirs.contains("can't $")
                && count(&["$cond"]) > 0 =>
        {
            Some("documented: a branch never taken")
        }
        _ => None,
    }
}

#[test]
#[ignore = "it needs a mongod"]
fn random_pipelines_agree_with_mongodb() {
    let mongod = Mongod::start();
    let mut server = Server::connect(&mongod.uri, None).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let mut counts = BTreeMap::<&str, usize>::new();
    for seed in seeds(8) {
        let mut rng = Rng::with_seed(seed);
        let arena = Arena::new();
        let count = if seed % 64 == 7 {
            3000
        } else {
            [5, 12, 30, 30, 60, 60, 100, 250][rng.usize(..8)]
        };
        let mut documents = messy::documents(&mut rng, count, &arena);
        searches::add_places(&mut documents, seed, &arena);
        let engine = engine(
            rng.usize(1..4),
            [3, 16, 100, 8192][rng.usize(usize::from(count > 100)..4)],
        );
        let strict = engine.clone().strict(true);
        let mut generator = Generator(rng);
        let mut catalog = reload(&mut server, folder.path(), &documents);
        for number in 0..PIPELINES + SEARCHES {
            // Only an engine that is not strict measures a field that has no index.
            let (engine, mut stages) = match number {
                ..PIPELINES => (&strict, generator.stages()),
                _ => (&engine, generator.search()),
            };
            let mut found = verdict(&mut server, engine, &catalog, &stages);
            let mut kind = if matches!(found, Verdict::SameError(_)) {
                "same error"
            } else {
                found.name()
            };
            if let Verdict::Different(_) = found {
                // MongoDB's groups come in a random order, so asking once more might show no difference.
                let mut differs = |verdict| {
                    let is_different = matches!(verdict, Verdict::Different(_));
                    if is_different {
                        found = verdict;
                    }
                    is_different
                };
                let mut few = documents.clone();
                shrink(&mut stages, |stages| {
                    differs(verdict(&mut server, engine, &catalog, stages))
                });
                let mut with = |documents: &[Value<'_>]| {
                    let catalog = reload(&mut server, folder.path(), documents);
                    verdict(&mut server, engine, &catalog, &stages)
                };
                shrink(&mut few, |documents| differs(with(documents)));
                kind = documented(&found, &stages).unwrap_or(kind);
                println!(
                    "# seed {seed}, {kind}: {found:?}\ndocuments {}\nrun [{}]\n",
                    Value::Array(&few),
                    stages.join(", ")
                );
                catalog = reload(&mut server, folder.path(), &documents);
            }
            *counts.entry(kind).or_default() += 1;
        }
    }
    println!("{counts:?}");
    assert_eq!(counts.get("different"), None);
    let total: usize = counts.values().sum();
    assert!(
        (counts["identical"] + counts["equivalent"]) * 10 > total * 7,
        "too few were decided"
    );
}
