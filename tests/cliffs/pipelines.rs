//! Random pipelines whose work should be about linear in their input, whatever its shape.
//!
//! Each step keeps the fields that `shapes` lists, and about the size of the data. Some give every row a value as large
//! as a whole document, group or partition, and then read only a little of it; that is linear too if rows share it.
//! A step puts what it computes in `r`, and most endings read that, so that no optimizer can leave the work out.

use aggrow::Format;
use fastrand::Rng;

use super::shapes::Shape;

/// Each gives a small value.
#[rustfmt::skip]
const EXPRESSIONS: &[&str] = &[
    "{$sum: {$map: {input: {$range: [0, {$size: '$a'}]}, in: {$arrayElemAt: ['$a', '$$this']}}}}",
    "{$max: {$map: {input: {$range: [0, {$size: '$a'}]}, in: {$arrayElemAt: ['$b.k', '$$this']}}}}",
    "{$size: {$map: {input: {$range: [0, {$size: '$a'}]}, in: {v: {$arrayElemAt: ['$a', '$$this']}, w: {$arrayElemAt: ['$b', '$$this']}}}}}",
    "{$size: {$map: {input: '$a', in: {$let: {vars: {e: {$arrayElemAt: ['$b', '$$this']}}, in: '$$e.t'}}}}}",
    "{$max: {$map: {input: {$range: [0, {$size: '$a'}]}, in: {$avg: {$slice: ['$a', '$$this', 5]}}}}}",
    "{$size: {$filter: {input: '$a', cond: {$gt: ['$$this', {$avg: '$a'}]}}}}",
    "{$size: {$filter: {input: '$a', cond: {$in: ['$$this', '$b.k']}}}}",
    "{$size: {$filter: {input: '$b', cond: {$ne: ['$$this', {$last: '$b'}]}, limit: 1000}}}",
    "{$max: {$map: {input: '$b.k', in: {$indexOfArray: ['$a', '$$this']}}}}",
    "{$size: {$map: {input: '$a', in: {$cond: [{$gt: ['$$this', 1]}, {$strLenCP: '$s'}, {$size: {$objectToArray: '$o'}}]}}}}",
    "{$reduce: {input: {$range: [0, {$size: '$a'}]}, initialValue: 0, in: {$add: ['$$value', {$arrayElemAt: ['$a', '$$this']}]}}}",
    "{$reduce: {input: '$b', initialValue: {n: 0}, in: {n: {$max: ['$$value.n', '$$this.k', {$min: '$a'}]}}}}",
    "{$size: {$reduce: {input: '$b', initialValue: [], in: {$concatArrays: ['$$value', ['$$this.k', '$$this.t']]}}}}",
    "{$size: {$reduce: {input: '$a', initialValue: [], in: {$setUnion: ['$$value', ['$$this']]}}}}",
    "{$strLenBytes: {$reduce: {input: '$b.t', initialValue: '', in: {$concat: ['$$value', ',', '$$this']}}}}",
    "{$size: {$setIntersection: ['$a', '$b.k']}}",
    "{$size: {$setDifference: ['$b.k', {$range: [0, 3000, 2]}]}}",
    "{$in: ['$u', {$range: [0, 30000, 3]}]}",
    "{$first: {$sortArray: {input: '$b', sortBy: {k: 1}}}}",
    "{$size: {$zip: {inputs: ['$a', {$reverseArray: '$b'}]}}}",
    "{$median: {input: '$a', method: 'approximate'}}",
    "{$bsonSize: {$arrayToObject: {$map: {input: '$b', in: {k: '$$this.t', v: '$$this.k'}}}}}",
    "{$size: {$map: {input: {$objectToArray: '$o'}, in: {$getField: {field: '$$this.k', input: '$o'}}}}}",
    "{$size: {$filter: {input: {$objectToArray: '$$ROOT'}, cond: {$isNumber: '$$this.v'}}}}",
    "{$bsonSize: {$mergeObjects: ['$o', '$$ROOT']}}",
    "{$strLenCP: {$toUpper: {$concat: ['$s', '$s']}}}",
    "{$size: {$split: ['$s', ',']}}",
    "{$size: {$regexFindAll: {input: '$s', regex: 'w[a-z]+'}}}",
    "{$indexOfCP: [{$replaceAll: {input: '$s', find: 'some', replacement: 'more'}}, '9']}",
    "{$size: {$range: [0, 300]}}",
];

#[rustfmt::skip]
const KEYS: &[&str] = &["'$g'", "'$u'", "'$_id'", "'$s'", "'$o'", "'$a'", "{g: '$g', s: '$s'}", "null"];

#[rustfmt::skip]
const ORDERS: &[&str] = &["{x: 1}", "{s: -1}", "{g: 1, u: -1}", "{o: 1}", "{a: 1}", "{'b.t': -1}", "{_id: -1}"];

#[rustfmt::skip]
const ACCUMULATORS: &[&str] = &[
    "{$sum: EXPRESSION}", "{$stdDevPop: '$x'}", "{$stdDevSamp: '$u'}", "{$mergeObjects: {g: '$g', s: '$s'}}",
    "{$mergeObjects: '$o'}", "{$addToSet: '$u'}", "{$push: '$x'}", "{$max: '$s'}", "{$min: '$b'}", "{$last: '$$ROOT'}",
    "{$bottomN: {n: 3, sortBy: ORDER, output: '$$ROOT'}}", "{$minN: {n: 3, input: '$s'}}", "{$setUnion: '$a'}",
    "{$percentile: {input: '$x', p: [0.9], method: 'approximate'}}",
];

/// Those that give arrays or whole values.
#[rustfmt::skip]
const WINDOW_FUNCTIONS: &[&str] = &[
    "{$push: '$x', window: {documents: ['unbounded', 'current']}}", "{$push: '$s', window: {documents: [-20, 20]}}",
    "{$addToSet: '$u'}", "{$addToSet: '$g', window: {documents: ['unbounded', 'current']}}",
    "{$bottomN: {n: 10, sortBy: {x: 1}, output: '$s'}, window: {documents: [-1000, 0]}}", "{$lastN: {n: 10, input: '$o'}}",
    "{$shift: {output: '$b', by: 1}}", "{$first: '$a'}", "{$max: '$s', window: {documents: ['current', 'unbounded']}}",
    "{$stdDevPop: '$x', window: {range: [-5000, 5000]}}", "{$sum: '$u', window: {documents: ['unbounded', 0]}}",
    "{$min: '$x', window: {documents: [-5000, 5000]}}", "{$rank: {}}", "{$locf: '$o'}",
];

#[rustfmt::skip]
const STEPS: &[&str] = &[
    "{$set: {r: EXPRESSION}}",
    "{$set: {r: [EXPRESSION, EXPRESSION]}}",
    "{$match: {$expr: {$ne: [EXPRESSION, -1]}}}",
    "{$match: {$or: [{a: 2}, {'b.t': /1$/}, {b: {$elemMatch: {k: {$gte: 0}}}}, {a: {$all: [1, 2]}}]}}",
    "{$set: {'b.z': '$g'}}, {$unset: 'b.z'}",
    "{$replaceWith: {$mergeObjects: [{r: 0}, '$$ROOT']}}",
    "{$redact: {$cond: [{$eq: ['$k', -1]}, '$$PRUNE', '$$DESCEND']}}",
    "{$sort: ORDER}",
    "{$sort: ORDER}, {$skip: 3}, {$limit: 5000}",
    "{$group: {_id: KEY, d: {$first: '$$ROOT'}, j: ACCUMULATOR}}, SUMMARY, {$replaceWith: {$mergeObjects: ['$d', {r: '$r'}]}}",
    "{$group: {_id: KEY, d: {$topN: {n: 2, sortBy: ORDER, output: '$$ROOT'}}}}, {$unwind: '$d'}, {$replaceWith: '$d'}",
    "{$group: {_id: '$up', d: {$push: '$$ROOT'}}}, {$set: {n: {$size: '$d'}}}, {$unwind: '$d'}, {$replaceWith: '$d'}",
    "{$setWindowFields: {sortBy: {x: 1}, output: {j: WINDOW_FUNCTION}}}, SUMMARY",
    "{$setWindowFields: {partitionBy: '$g', sortBy: {u: 1}, output: {j: WINDOW_FUNCTION}}}, SUMMARY",
    "{$fill: {sortBy: {x: 1}, output: {r: {method: 'locf'}}}}",
    "{$unwind: {path: '$a', includeArrayIndex: 'i'}}, ITEM",
    "{$unwind: {path: '$a', includeArrayIndex: 'i', preserveNullAndEmptyArrays: true}}, {$match: {'b.k': {$gte: 0}}}, ITEM",
    "{$unwind: {path: '$a', includeArrayIndex: 'i'}}, {$set: {r: [{$max: '$b.k'}, {$strLenCP: '$s'}, {$in: ['$a', '$b.k']}]}}, ITEM",
    "{$lookup: {from: 'c', localField: 'u', foreignField: '_id', as: 'j'}}, SUMMARY",
    "{$lookup: {from: 'c', localField: 'u', foreignField: '_id', as: 'j'}}, {$unwind: '$j'}, {$set: {r: {$size: '$j.a'}}}, {$unset: 'j'}",
    "{$limit: 30}, {$lookup: {from: 'c', localField: 'g', foreignField: 'g', as: 'j'}}, SUMMARY",
    "{$lookup: {from: 'c', localField: 'a', foreignField: '_id', pipeline: [{$project: {x: 1}}], as: 'j'}}, SUMMARY",
    "{$lookup: {from: 'c', localField: 's', foreignField: 's', as: 'j'}}, SUMMARY",
    "{$lookup: {from: 'c', localField: 'g', foreignField: 'g', pipeline: BODY, as: 'j'}}, SUMMARY",
    "{$lookup: {from: 'c', let: {g: '$g'}, pipeline: [{$match: {$expr: {$lt: ['$g', '$$g']}}}, {$count: 'n'}], as: 'j'}}, SUMMARY",
    "{$lookup: {from: 'c', pipeline: BODY, as: 'j'}}, SUMMARY",
    "{$lookup: {from: 'c', localField: 'u', foreignField: '_id', let: {a: '$a', s: '$s'}, as: 'j', pipeline: [{$project: {n: {$size: '$$a'}, m: {$strLenBytes: '$$s'}}}]}}, SUMMARY",
    "{$graphLookup: {from: 'c', startWith: '$up', connectFromField: 'up', connectToField: '_id', as: 'j'}}, SUMMARY",
    "{$unionWith: 'c'}",
];

/// Pipelines of a `$lookup`.
#[rustfmt::skip]
const BODIES: &[&str] = &[
    "[{$sort: ORDER}, {$limit: 3}]",
    "[{$group: {_id: null, x: {$avg: '$x'}, s: {$max: '$s'}}}]",
    "[{$limit: 2}, {$lookup: {from: 'c', localField: 'u', foreignField: '_id', as: 'j'}}]",
    "[{$limit: 20}, {$lookup: {from: 'c', localField: 'u', foreignField: '_id', as: 'j'}}, {$facet: {f: [{$limit: 1}], n: [{$count: 'n'}]}}]",
];

/// Replaces `j`, which may be large and shared, by a little of it.
const SUMMARY: &str = "{$set: {r: {$cond: [{$isArray: '$j'}, [{$size: '$j'}, {$type: {$last: '$j'}}], {$type: '$j'}]}}}, {$unset: 'j'}";

/// Makes a small document of each item that `$unwind` has taken from `a`.
const ITEM: &str = "{$project: {g: 1, u: 1, up: 1, x: 1, r: 1, a: ['$a'], b: [{$arrayElemAt: ['$b', '$i']}], \
    s: {$substrBytes: ['$s', 0, 4]}, o: {i: '$i'}}}";

#[rustfmt::skip]
const ENDINGS: &[&str] = &[
    "{$match: {}}",
    "{$match: {}}",
    "{$project: {r: 1, x: 1}}",
    "{$group: {_id: '$r', n: {$sum: 1}}}",
    "{$group: {_id: '$g', r: {$max: '$r'}, e: {$max: EXPRESSION}}}",
    "{$unwind: {path: '$a', includeArrayIndex: 'i'}}, {$group: {_id: '$a', r: {$max: '$r'}, b: {$max: {$arrayElemAt: ['$b', '$i']}}}}",
    "{$bucketAuto: {groupBy: {$ifNull: [KEY, '$x']}, buckets: 5, output: {r: {$max: '$r'}, j: ACCUMULATOR}}}, SUMMARY",
    "{$facet: {top: [{$sort: ORDER}, {$limit: 3}], groups: [{$sortByCount: '$g'}], r: [{$group: {_id: null, r: {$max: '$r'}}}]}}",
    "{$sort: ORDER}, {$limit: 10}",
    "{$unset: '_id'}, {$out: 'out'}",
    "{$unset: '_id'}, {$merge: {into: 'out'}}",
];

/// What stands for a choice from a list.
const PLACEHOLDERS: &[(&str, &[&str])] = &[
    ("BODY", BODIES),
    ("ACCUMULATOR", ACCUMULATORS),
    ("WINDOW_FUNCTION", WINDOW_FUNCTIONS),
    ("EXPRESSION", EXPRESSIONS),
    ("KEY", KEYS),
    ("ORDER", ORDERS),
    ("SUMMARY", &[SUMMARY]),
    ("ITEM", &[ITEM]),
];

/// A pipeline on the collection `c`, and how to run it.
#[derive(Debug)]
pub struct Case {
    pub shape: Shape,
    pub input: Format,
    pub output: Format,
    pub pipeline: String,
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

impl Case {
    pub fn new(seed: u64) -> Case {
        use Format::{Arrow, Bson, Json, Parquet};
        let rng = &mut Rng::with_seed(seed);
        let mut stages: Vec<&str> = (0..rng.usize(1..=2)).map(|_| pick(rng, STEPS)).collect();
        stages.push(pick(rng, ENDINGS));
        let mut pipeline = format!("[{}]", stages.join(", "));
        for (placeholder, choices) in PLACEHOLDERS {
            while pipeline.contains(placeholder) {
                pipeline = pipeline.replacen(placeholder, pick(rng, choices), 1);
            }
        }
        Case {
            shape: pick(rng, &Shape::ALL),
            input: pick(rng, &[Json, Bson, Bson, Parquet, Parquet, Arrow]),
            output: pick(rng, &[Json, Bson, Bson, Parquet, Arrow]),
            pipeline,
        }
    }
}
