//! Compares the engine with a naive model on seeded random documents: here on many small collections, and in `large` on
//! a few that cross the release thresholds.

mod large;
mod order;
mod stages;

use std::path::Path;

use aggrow::{Catalog, Format};
use aggrow_value::{Arena, Value};
use fastrand::Rng;

use crate::harness::{assert_same, catalog_of, converted, engine, run};
use crate::messy;
pub use order::Order;

const SEEDS: u64 = 12;

/// A collection, as the engine reads it and as the model does.
struct Subject<'a> {
    catalog: &'a Catalog,
    documents: &'a [Value<'a>],
    arena: &'a Arena,
    check: fn(&mut Rng, &Catalog, &str, &[Value<'_>]),
}

impl Subject<'_> {
    fn check(&self, rng: &mut Rng, pipeline: &str, expected: &[Value<'_>]) {
        (self.check)(rng, self.catalog, pipeline, expected);
    }
}

/// Checks a pipeline under two random settings, one with tiny batches, and the other perhaps spilling every batch.
pub fn check(rng: &mut Rng, catalog: &Catalog, pipeline: &str, expected: &[Value<'_>]) {
    for batch_size in [rng.usize(1..12), rng.usize(40..900)] {
        let engine = engine(rng.usize(1..=5), batch_size).optimize(rng.u8(..5) > 0);
        let engine = if batch_size > 12 && rng.bool() {
            engine.memory_limit(0)
        } else {
            engine
        };
        let arena = Arena::new();
        assert_same(
            &run(&engine, pipeline, catalog, &arena).unwrap(),
            expected,
            &format!("{pipeline} under {engine:?}"),
        );
    }
}

/// The same input and the collection `messy`, as one Parquet file.
fn as_parquet(folder: &Path, rows: &Catalog) -> Catalog {
    let bytes = converted(&engine(2, 8192), rows, Format::Parquet);
    let mut catalog = catalog_of(folder, "tidy.parquet", &bytes);
    catalog
        .add_collection("messy", folder.join("tidy.parquet"))
        .unwrap();
    catalog
}

fn for_each_collection(model: fn(&mut Rng, &Subject<'_>)) {
    for seed in 0..SEEDS {
        let mut rng = Rng::with_seed(seed);
        let arena = &Arena::new();
        let folder = tempfile::tempdir().unwrap();
        let count = rng.i32(1000..3000);
        let documents = &messy::documents(&mut rng, count, arena);
        let catalog = &messy::catalog(folder.path(), documents);
        model(
            &mut rng,
            &Subject {
                catalog,
                documents,
                arena,
                check,
            },
        );

        // Columns of one type have paths of their own, and in Parquet their strings are dictionaries.
        let documents = &messy::tidy_documents(&mut rng, count / 2, arena);
        let rows = messy::catalog(folder.path(), documents);
        let catalog = &if seed % 2 == 0 {
            rows
        } else {
            as_parquet(folder.path(), &rows)
        };
        model(
            &mut rng,
            &Subject {
                catalog,
                documents,
                arena,
                check,
            },
        );
    }
}

#[test]
fn sort_skip_and_limit_slice_a_stable_sort() {
    for_each_collection(stages::sort);
}

#[test]
fn grouped_heaps_slice_each_sorted_group() {
    for_each_collection(stages::grouped_heaps);
}

#[test]
fn accumulators_see_documents_in_input_order() {
    for_each_collection(stages::accumulators);
}

#[test]
fn queries_on_columns_follow_their_definition() {
    for_each_collection(stages::query);
}

#[test]
fn a_join_pairs_documents_with_equal_keys() {
    for_each_collection(stages::join);
}

#[test]
fn the_earliest_rows_error_wins() {
    let arena = Arena::new();
    let folder = tempfile::tempdir().unwrap();
    let text = |id: i32| {
        Value::String(arena.alloc_str(&if id % 100 == 77 {
            format!("bad {id}")
        } else {
            id.to_string()
        }))
    };
    let documents: Vec<_> = (0..1000)
        .map(|id: i32| Value::object(&arena, [("s", text(id))]))
        .collect();
    let catalog = messy::catalog(folder.path(), &documents);
    for engine in [engine(1, 8192), engine(4, 1), engine(3, 30)] {
        for stage in [
            "{$set: {n: {$toInt: '$s'}}}",
            "{$group: {_id: null, n: {$sum: {$toInt: '$s'}}}}",
        ] {
            let error = run(&engine, &format!("[{stage}]"), &catalog, &arena).unwrap_err();
            assert!(error.message().contains("bad 77"), "{error}");
        }
        let before = "[{$match: {$expr: {$gte: [{$toInt: '$s'}, 0]}}}, {$limit: 77}]";
        assert_same(
            &run(&engine, before, &catalog, &arena).unwrap(),
            &documents[..77],
            before,
        );
    }
}
