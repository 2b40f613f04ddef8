//! Sliding windows on messy data, against `$group` over each window's own documents.

use aggrow_value::Arena;
use fastrand::Rng;

use crate::harness::{assert_same, engine, run};
use crate::messy;

const FUNCTIONS: &str = "
    ints: {$sum: {$multiply: ['$_id', 9000000]} @}, ones: {$sum: 2 @}, doubles: {$sum: {$divide: ['$_id', 4]} @},
    count: {$count: {} @}, mean: {$avg: '$rising' @}, first: {$first: '$b' @}, last: {$lastN: {n: 2, input: '$b'} @},
    all: {$push: '$b' @}, least: {$minN: {n: 2, input: '$b'} @}, top: {$top: {sortBy: {b: 1}, output: '$_id'} @},
    bottom: {$bottomN: {n: 3, sortBy: {a: -1}, output: '$_id'} @}, spread: {$stdDevSamp: {$mod: ['$_id', 7]} @},
    middle: {$percentile: {input: {$mod: ['$_id', 5]}, p: [0, 0.5, 0.9], method: 'approximate'} @}";

#[test]
fn a_window_gives_what_a_group_of_its_documents_does() {
    let arena = Arena::new();
    let folder = tempfile::tempdir().unwrap();
    let catalog = messy::catalog(
        folder.path(),
        &messy::documents(&mut Rng::with_seed(13), 150, &arena),
    );
    let windows = [
        "documents: [-3, 2]",
        "documents: ['unbounded', 0]",
        "documents: [0, 'unbounded']",
        "range: [-20, 5]",
    ];
    for window in windows {
        let stage = |output| {
            format!(
                "{{$setWindowFields: {{partitionBy: {{$mod: ['$_id', 4]}}, sortBy: {{_id: 1}}, output: {{{output}}}}}}}"
            )
        };
        let in_window = format!(", window: {{{window}}}");
        let grouped = format!(
            "[{}, {{$unwind: '$held'}}, {{$replaceWith: {{$mergeObjects: ['$held', {{owner: '$_id'}}]}}}},
              {{$group: {{_id: '$owner', {}}}}}]",
            stage(format!("held: {{$push: '$$ROOT'{in_window}}}")),
            FUNCTIONS.replace('@', ""),
        );
        let expected = run(&engine(1, 8192), &grouped, &catalog, &arena).unwrap();
        let sliding = format!(
            "[{}, {{$unset: ['a', 'b', 'g', 'o', 'rising']}}]",
            stage(FUNCTIONS.replace('@', &in_window))
        );
        for engine in [engine(1, 8192), engine(3, 5)] {
            assert_same(
                &run(&engine, &sliding, &catalog, &arena).unwrap(),
                &expected,
                window,
            );
        }
    }
}
