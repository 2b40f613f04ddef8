//! For each rule: snapshots of the plans that it does and does not rewrite, and the same answers with it on and off.

use aggrow::Pipeline;
use aggrow_engine::{PreparedQuery, QueryOptions};
use aggrow_plan::optimize::RULES;
use aggrow_value::Arena;
use fastrand::Rng;

use crate::fuzz::pipelines::Generator;
use crate::harness::{assert_same, catalog_of, engine, run, to_bson};
use crate::messy;

/// A rule, and pipelines on which it fires or must not. A required rule cannot be turned off, so each of its pipelines
/// has a twin that means the same and is out of the rule's reach: `BARRIER` is nothing in one, and in the other a stage
/// that no rule crosses; `PAIR` likewise makes the pipeline of a lookup run on every pair, `UNSET` does by hand what a rule does,
/// and `DROP` removes a field in one only, to no effect.
const CASES: &[(&str, &[&str])] = &[
    (
        "fold_constants",
        &[
            "[{$set: {x: {$add: ['$rising', {$multiply: [2, ONE]}]}}}]",
            "[{$project: {x: {$let: {vars: {k: ONE, unused: {$size: '$b'}}, in: {$add: ['$$k', '$_id']}}}}}]",
        ],
    ),
    (
        "move_matches_up",
        &[
            "[{$set: {x: '$b'}}, {$sort: {b: 1}}, BARRIER {$match: {x: {$gt: 0}, g: 1}}]",
            "[{$unwind: '$a'}, BARRIER {$match: {a: {$gt: 1}, b: {$lt: 3}}}]",
            "[{$project: {b: 1}}, BARRIER {$match: {g: null}}]",
            "[{$limit: 50}, BARRIER {$match: {g: 1}}]",
            "[{$group: {_id: {b: '$b'}, n: {$sum: {$add: ['$_id', 1]}}}}, BARRIER {$match: {'_id.b': {$in: [null, 1, 2]}, n: {$gt: 0}}}]",
            "[{$group: {_id: {g: '$g'}, n: {$sum: {$add: ['$_id', 1]}}}}, BARRIER {$match: {$expr: {$eq: ['$_id.g', null]}}}]",
            "[{$group: {_id: {g: '$g'}, n: {$sum: {$add: ['$_id', 1]}}}}, BARRIER {$match: {'_id.g': {$type: 'int'}}}]",
            "[{$group: {_id: {g: '$g'}, n: {$sum: 1}}}, BARRIER {$match: {'_id.g': 1}}]",
            "[{$set: {'o.x': 1, y: '$o.c'}}, BARRIER {$match: {'o.c': {$gte: 1}, 'o.d': null, y: {$ne: 2}}}]",
            "[{$lookup: {from: 'messy', as: 'j', localField: 'g', foreignField: '_id'}}, {$unwind: '$j'}, BARRIER \
                {$match: {'j.b': {$ne: 1}, j: {$ne: null}}}]",
            "[{$redact: {$cond: [{$eq: ['$c', 1]}, '$$PRUNE', '$$DESCEND']}}, BARRIER {$match: {'o.c': {$gt: 0}, 'o.d': null}}]",
        ],
    ),
    (
        "keep_places",
        &[
            "[{$set: {x: 1}}, DROP {$set: {g: 1}}]",
            "[{$set: {x: 1}}, {$unset: 'g'}, {$set: {h: 1}}]",
        ],
    ),
    (
        "append_overwritten",
        &[
            "[{$match: {g: {$ne: 1}}}, UNSET {$set: {g: '$b'}}, {$project: {g: 1, a: 1}}]",
            "[BARRIER {$set: {g: {$type: '$g'}}}, {$project: {g: 1, a: 1}}]",
        ],
    ),
    (
        "plan_joins",
        &[
            "[{$lookup: {from: 'messy', as: 'j', let: {g: '$g', b: '$b'}, pipeline: [PAIR {$match: {rising: {$gt: 9}, \
                $expr: {$and: [{$eq: ['$g', '$$g']}, {$eq: ['$$b', '$b']}, {$lt: ['$_id', 99]}]}}}, {$project: {b: 1}}]}}]",
            "[{$limit: 9}, {$lookup: {from: 'messy', as: 'j', let: {ids: ['$g', '$_id']}, pipeline: [PAIR \
                {$match: {$expr: {$in: ['$_id', '$$ids']}}}]}}]",
            "[{$limit: 9}, {$lookup: {from: 'messy', as: 'j', let: {g: '$g'}, pipeline: [PAIR {$sortByCount: '$g'}, \
                {$match: {$expr: {$gt: ['$_id', '$$g']}}}]}}]",
        ],
    ),
    (
        "limit_matches",
        &[
            "[{$lookup: {from: 'messy', as: 'j', localField: 'g', foreignField: 'g'}}, {$set: {j: {$first: '$j'}}}]",
            "[{$lookup: {from: 'messy', as: 'j', localField: 'b', foreignField: 'a'}}, {$project: {x: {$slice: ['$j', 1, 2]}}}]",
            "[{$lookup: {from: 'messy', as: 'j', localField: 'g', foreignField: 'g'}}, {$set: {j: {$last: '$j'}}}]",
            "[{$limit: 9}, {$lookup: {from: 'messy', as: 'j', localField: 'g', foreignField: 'g'}}, {$set: {x: {$first: '$j'}}}]",
        ],
    ),
    (
        "move_limits_up",
        &[
            "[{$set: {x: '$b'}}, {$project: {x: 1}}, BARRIER {$skip: 5}, {$limit: 3}]",
            "[{$unwind: '$a'}, BARRIER {$limit: 30}]",
            "[{$match: {g: 1}}, BARRIER {$limit: 3}]",
        ],
    ),
    (
        "coalesce_limits",
        &[
            "[{$limit: 100}, {$limit: 10}, {$limit: 50}]",
            "[{$skip: 1}, {$limit: 6}, {$skip: 2}, {$limit: 5}, {$skip: 0}]",
            "[{$limit: 2}, {$skip: 3}]",
            "[{$skip: 2}, {$limit: Long('9223372036854775807')}]",
        ],
    ),
    (
        "fuse_top_k",
        &[
            "[{$sort: {b: -1}}, {$project: {b: 1}}, {$skip: 20}, {$limit: 5}]",
            "[{$sort: {b: -1}}, {$unwind: '$a'}, {$limit: 5}]",
            "[{$limit: 30}, {$sort: {b: -1}}]",
        ],
    ),
    (
        "trim_push",
        &[
            "[{$group: {_id: '$g', all: {$push: '$b'}}}, {$project: {few: {$slice: ['$all', 2]}}}]",
            "[{$sort: {b: 1}}, {$group: {_id: '$g', all: {$push: '$a'}}}, {$set: {all: {$slice: ['$all', -3]}}}]",
            "[{$group: {_id: '$g', x: {$push: '$b'}, y: {$push: '$o'}}}, \
                {$project: {x: [{$slice: ['$x', 1, 2]}, {$arrayElemAt: ['$x', 3]}], y: {$slice: ['$y', -2, 1]}}}]",
            "[{$group: {_id: '$g', all: {$push: '$b'}}}, {$set: {few: {$slice: ['$all', 2]}}}]",
            "[{$group: {_id: '$g', all: {$push: '$b'}}}, {$project: {x: [{$slice: ['$all', 2]}, {$slice: ['$all', -1]}]}}]",
            "[{$group: {_id: '$g', all: {$push: '$o'}}}, {$project: {x: {$slice: ['$all', 1]}, y: '$all.c'}}]",
        ],
    ),
    (
        "fuse_sort_into_group",
        &[
            "[{$sort: {b: -1, a: 1}}, {$group: {_id: '$g', f: {$first: '$$ROOT'}, l: {$last: '$_id'}, n: {$sum: 1}}}]",
            "[{$sort: {a: -1}}, {$group: {_id: {g: '$g', c: '$o.c'}, f: {$firstN: {n: 2, input: '$_id'}}, \
                l: {$lastN: {n: 5, input: '$b'}}}}]",
            "[{$sort: {'o.c': 1}}, {$group: {_id: '$g', least: {$minN: {n: 4, input: '$b'}}, most: {$max: '$b'}, \
                low: {$bottomN: {n: 3, sortBy: {b: 1}, output: '$_id'}}}}]",
            "[{$limit: 9}, {$lookup: {from: 'messy', as: 'j', localField: 'b', foreignField: 'b', \
                pipeline: [{$sort: {a: 1}}, {$group: {_id: '$g', l: {$last: '$_id'}}}]}}]",
            "[{$sort: {b: 1}}, {$group: {_id: '$g', all: {$push: '$_id'}}}]",
            "[{$sort: {a: -1, b: 1}}, {$group: {_id: '$a', f: {$first: '$_id'}, l: {$lastN: {n: 2, input: '$_id'}}}}]",
            "[{$sort: {g: 1}}, {$group: {_id: {g: '$g'}, l: {$last: '$_id'}, most: {$max: '$b'}}}]",
            "[{$sort: {b: 1}}, {$group: {_id: '$g', f: {$first: {$add: ['$_id', 1]}}}}]",
        ],
    ),
    (
        "limit_partitions",
        &[
            "[{$setWindowFields: {partitionBy: '$g', sortBy: {b: -1}, output: {n: {$documentNumber: {}}}}}, \
                {$match: {n: {$lte: 2}}}]",
            "[{$setWindowFields: {sortBy: {a: 1}, output: {n: {$documentNumber: {}}}}}, {$match: {n: {$gt: 3, $lt: 9}}}]",
            "[{$setWindowFields: {partitionBy: '$o.c', sortBy: {a: 1}, output: {n: {$documentNumber: {}}}}}, {$match: {n: 3}}]",
            "[{$setWindowFields: {partitionBy: '$g', sortBy: {b: 1}, output: {n: {$rank: {}}}}}, {$match: {n: 1}}]",
            "[{$setWindowFields: {partitionBy: '$g', sortBy: {b: 1}, output: {n: {$documentNumber: {}}}}}, {$match: {b: 1}}]",
        ],
    ),
    (
        "push_filter_into_scan",
        &[
            "[{$match: {'o.c': {$gte: 2}, $expr: {$gt: [{$add: ['$_id', 1]}, 9]}}}]",
            "[{$match: {a: null}}, {$count: 'n'}]",
        ],
    ),
    (
        "push_paths_into_scan",
        &[
            "[{$unwind: '$a'}, {$group: {_id: '$o.c', n: {$sum: '$b'}}}]",
            "[{$set: {'o.x': '$b', g: 1}}, {$sort: {a: 1}}, {$project: {o: 1, g: 1, rising: 1}}]",
            "[{$project: {'a.x': '$g', 'o.c': 1}}]",
            "[{$group: {_id: '$g', first: {$first: '$$ROOT'}}}]",
            "[{$group: {_id: '$g', x: {$first: '$$ROOT'}, y: {$max: '$a'}}}, {$replaceWith: '$x'}, {$project: {'o.c': 1}}]",
            "[{$lookup: {from: 'messy', as: 'j', localField: 'b', foreignField: 'rising', pipeline: [{$project: {g: 1}}]}}, \
                {$project: {x: '$j.g'}}]",
            "[{$lookup: {from: 'messy', as: 'j', localField: 'b', foreignField: 'rising', pipeline: [{$project: {g: 1}}]}}, \
                {$project: {x: '$j.b'}}]",
            "[{$replaceWith: {$mergeObjects: [{b: 0}, '$$ROOT']}}, {$project: {b: 1}}]",
            "[{$group: {_id: '$g', all: {$push: '$$ROOT'}}}, {$project: {n: {$size: '$all'}, \
                x: {$map: {input: {$filter: {input: '$all', cond: '$$this.b'}}, in: '$$this.o.d'}}}}]",
            "[{$lookup: {from: 'messy', as: 'j', localField: 'b', foreignField: 'rising'}}, {$match: {j: {$ne: []}}}, {$count: 'n'}]",
            "[{$lookup: {from: 'messy', as: 'j', localField: 'b', foreignField: 'rising'}}, \
                {$match: {j: {$elemMatch: {'o.c': {$gt: 1}}}}}, {$project: {_id: 1}}]",
        ],
    ),
];

#[test]
fn every_rule_has_cases() {
    assert_eq!(
        Vec::from_iter(CASES.iter().map(|(name, _)| *name)),
        Vec::from_iter(RULES.iter().map(|rule| rule.name))
    );
}

fn within_reach(case: &str) -> String {
    case.replace("UNSET ", "")
        .replace("DROP", "{$unset: 'g'},")
        .replace("BARRIER ", "")
        .replace("PAIR ", "")
        .replace("ONE", "1")
}

fn out_of_reach(case: &str) -> String {
    let case = case.replace(
        "PAIR",
        "{$match: {$expr: {$lt: [{$rand: {}}, 2]}}}, {$skip: 0},",
    );
    case.replace("UNSET", "{$unset: 'g'},")
        .replace("DROP ", "")
        .replace("BARRIER", "{$skip: 0}, {$unwind: '$_id'},")
        .replace("ONE", "{$cmp: ['$_id', null]}")
}

#[test]
fn plans_match_their_snapshots() {
    for (rule, cases) in CASES {
        let explain = |case: String| {
            let query = engine(1, 1).prepare(&Pipeline::from_text(&case), &aggrow::Catalog::new());
            format!(
                "{case}\n{}",
                PreparedQuery::of(&query.unwrap()).explain_logical()
            )
        };
        let plans = cases
            .iter()
            .map(|case| explain(within_reach(case)))
            .collect::<Vec<_>>();
        assert!(
            plans[0].contains(rule),
            "{rule} does not fire on its first case"
        );
        insta::assert_snapshot!(*rule, plans.join("\n"));
    }
}

#[test]
fn no_rule_changes_an_answer() {
    let arena = Arena::new();
    let folder = tempfile::tempdir().unwrap();
    let catalog = |seed| {
        messy::catalog(
            folder.path(),
            &messy::documents(&mut Rng::with_seed(seed), 400, &arena),
        )
    };
    // The other seeds give other numbers of groups, which matter to the rules that make heaps.
    let all = CASES.iter().map(|cases| (3, cases));
    let heaps = CASES.iter().filter(|(rule, _)| {
        ["trim_push", "fuse_sort_into_group", "limit_partitions"].contains(rule)
    });
    for (seed, (rule, cases)) in
        all.chain(heaps.flat_map(|cases| (4..10).map(move |seed| (seed, cases))))
    {
        let catalog = catalog(seed);
        for case in *cases {
            let on = run(&engine(2, 32), &within_reach(case), &catalog, &arena).unwrap();
            let mut without_rule = engine(2, 32);
            QueryOptions::of(&mut without_rule).disable_rule(rule);
            for off in [without_rule, engine(2, 32).optimize(false)] {
                assert_same(
                    &on,
                    &run(&off, &out_of_reach(case), &catalog, &arena).unwrap(),
                    case,
                );
            }
        }
    }
}

/// A rule may spare an error, so only pipelines that run without the rules are compared.
#[test]
fn the_rules_change_no_answer_of_a_random_pipeline() {
    let folder = tempfile::tempdir().unwrap();
    let mut compared = 0;
    for seed in 0..12 {
        let arena = Arena::new();
        let mut rng = Rng::with_seed(seed);
        let catalog = catalog_of(
            folder.path(),
            "c.bson",
            &to_bson(&messy::documents(&mut rng, 60, &arena)),
        );
        let mut generator = Generator(rng);
        for _ in 0..50 {
            let pipeline = format!("db.c.aggregate([{}])", generator.stages().join(", "));
            if let Ok(expected) = run(&engine(1, 16).optimize(false), &pipeline, &catalog, &arena) {
                let actual = run(&engine(1, 16), &pipeline, &catalog, &arena).unwrap();
                assert_same(&actual, &expected, &pipeline);
                compared += 1;
            }
        }
    }
    assert!(compared > 400, "only {compared} ran");
}
