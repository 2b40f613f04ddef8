//! Joins on messy data: the hash table against queries, and a batch of outer documents against one at a time.

use aggrow_value::{Arena, Value};
use fastrand::Rng;

use crate::harness::{assert_same, engine, run};
use crate::messy;

#[test]
fn a_join_by_fields_finds_what_a_query_does() {
    let arena = Arena::new();
    let folder = tempfile::tempdir().unwrap();
    let catalog = messy::catalog(
        folder.path(),
        &messy::documents(&mut Rng::with_seed(11), 200, &arena),
    );
    let run = |pipeline: String| run(&engine(2, 16), &pipeline, &catalog, &arena).unwrap();
    let mut matches = 0;
    for foreign in ["b", "a", "a.x", "a.0", "o.c"] {
        let sought = "{$match: {b: {$not: {$type: ['array', 'undefined']}}}}, {$limit: 25}";
        let join =
            format!("{{from: 'messy', localField: 'b', foreignField: '{foreign}', as: 'j'}}");
        for joined in run(format!("[{sought}, {{$lookup: {join}}}]")) {
            let expected = run(format!(
                "[{{$match: {{'{foreign}': {{$eq: {}}}}}}}]",
                joined.get("b").or_null()
            ));
            assert_same(joined.get("j").as_array().unwrap(), &expected, foreign);
            matches += expected.len();
        }
    }
    assert!(matches > 100);
}

#[test]
fn a_pipeline_gives_the_same_for_a_batch_as_for_each_document() {
    let arena = Arena::new();
    let folder = tempfile::tempdir().unwrap();
    let catalog = messy::catalog(
        folder.path(),
        &messy::documents(&mut Rng::with_seed(12), 90, &arena),
    );
    let bodies = [
        "{$sort: {b: -1}}, {$skip: 1}, {$limit: 3}",
        "{$unwind: '$a'}, {$group: {_id: '$o.c', all: {$push: '$$id'}, low: {$bottomN: {n: 2, sortBy: {a: 1}}}}}",
        "{$group: {_id: {b: '$b', id: '$$id'}}}, {$set: {again: '$$id'}}, {$limit: 4}",
        "{$match: {$expr: {$lt: ['$_id', '$$id']}}}, {$count: 'n'}",
        "{$limit: 2}, {$lookup: {from: 'messy', as: 'k', let: {own: '$_id'}, pipeline: [
            {$match: {$expr: {$eq: ['$_id', {$add: ['$$own', '$$id']}]}}}]}}",
    ];
    for body in bodies {
        let joined = |threads, batch_size, end| {
            let equal = "{$match: {$expr: {$eq: ['$g', '$$g']}}}";
            let lookup = format!(
                "from: 'messy', as: 'j', let: {{g: '$g', id: '$_id'}}, pipeline: [{equal}, {body}{end}]"
            );
            run(
                &engine(threads, batch_size),
                &format!("[{{$lookup: {{{lookup}}}}}]"),
                &catalog,
                &arena,
            )
            .unwrap()
        };
        // No batch can share a `$unionWith`.
        let alone = joined(1, 8192, ", {$unionWith: {pipeline: [{$documents: []}]}}");
        assert!(
            alone
                .iter()
                .any(|document| document.get("j") != Value::Array(&[]))
        );
        assert_same(&joined(2, 8192, ""), &alone, body);
        assert_same(&joined(3, 7, ""), &alone, body);
    }
}
