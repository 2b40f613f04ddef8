//! Compares the engine with a naive model that sorts everything and slices it. The model has an order of its own,
//! written from MongoDB's rules, and shares no code with the engine's.

use std::cmp::Ordering;

use aggrow::{Catalog, Format};
use aggrow_value::{Arena, Value};
use fastrand::Rng;

use crate::harness::{assert_same, catalog_of, converted, engine, run};
use crate::messy;

const SEEDS: u64 = 12;

/// A value's place: its type, then its number in millionths, then its text.
type Place<'a> = (u8, i128, &'a str);

fn place(value: Value<'_>) -> Place<'_> {
    match value {
        Value::Missing | Value::Null => (1, 0, ""),
        Value::Double(number) if number.is_nan() => (2, 0, ""),
        Value::Double(number) => (3, (number * 1e6).round() as i128, ""),
        Value::Int(number) => (3, i128::from(number) * 1_000_000, ""),
        Value::Long(number) => (3, i128::from(number) * 1_000_000, ""),
        Value::String(text) => (4, 0, text),
        Value::ObjectId(id) => (
            5,
            id.iter()
                .fold(0, |number, &byte| number << 8 | i128::from(byte)),
            "",
        ),
        Value::Bool(truth) => (6, truth.into(), ""),
        Value::Date(millis) => (7, millis.into(), ""),
        other => panic!("the model does not know {other}"),
    }
}

pub struct Order(pub Vec<(&'static str, bool)>);

impl Order {
    pub fn random(rng: &mut Rng, paths: &[&'static str]) -> Order {
        let mut paths = paths.to_vec();
        rng.shuffle(&mut paths);
        Order(
            paths[..rng.usize(1..=3)]
                .iter()
                .map(|&path| (path, rng.bool()))
                .collect(),
        )
    }

    pub fn text(&self) -> String {
        let keys = self
            .0
            .iter()
            .map(|(path, descending)| format!("'{path}': {}", if *descending { -1 } else { 1 }));
        format!("{{{}}}", keys.collect::<Vec<_>>().join(", "))
    }

    fn compare(&self, left: &Value<'_>, right: &Value<'_>) -> Ordering {
        fn key<'a>(document: &Value<'a>, path: &str, descending: bool) -> Place<'a> {
            match path
                .split('.')
                .fold(*document, |value, name| value.get(name))
            {
                Value::Array(items) if descending => items
                    .iter()
                    .map(|&item| place(item))
                    .max()
                    .unwrap_or_default(),
                Value::Array(items) => items
                    .iter()
                    .map(|&item| place(item))
                    .min()
                    .unwrap_or_default(),
                scalar => place(scalar),
            }
        }
        self.0
            .iter()
            .fold(Ordering::Equal, |order, &(path, descending)| {
                let (left, right) = (key(left, path, descending), key(right, path, descending));
                order.then(if descending {
                    right.cmp(&left)
                } else {
                    left.cmp(&right)
                })
            })
    }

    pub fn sorted<'a>(&self, documents: &[Value<'a>]) -> Vec<Value<'a>> {
        let mut sorted = documents.to_vec();
        sorted.sort_by(|a, b| self.compare(a, b));
        sorted
    }

    /// The last n, in order. Among equals the earlier document wins a place, and comes first.
    fn bottom<'a>(&self, documents: &[Value<'a>], n: usize) -> Vec<Value<'a>> {
        let mut last = documents.to_vec();
        last.sort_by(|a, b| self.compare(b, a));
        self.sorted(&last[..n.min(last.len())])
    }
}

/// The documents of each key, in the order of the keys' first documents.
fn groups<'a>(documents: &[Value<'a>]) -> Vec<(Value<'a>, Vec<Value<'a>>)> {
    let (mut groups, mut indexes) = (Vec::<(_, Vec<_>)>::new(), std::collections::BTreeMap::new());
    for &document in documents {
        let index = *indexes
            .entry(place(document.get("g")))
            .or_insert(groups.len());
        if index == groups.len() {
            groups.push((document.get("g").or_null(), Vec::new()));
        }
        groups[index].1.push(document);
    }
    groups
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

fn for_each_collection(test: impl for<'a> Fn(&mut Rng, &Catalog, &[Value<'a>], &'a Arena)) {
    for seed in 0..SEEDS {
        let (mut rng, arena, folder) = (
            Rng::with_seed(seed),
            Arena::new(),
            tempfile::tempdir().unwrap(),
        );
        let count = rng.i32(1000..3000);
        let documents = messy::documents(&mut rng, count, &arena);
        test(
            &mut rng,
            &messy::catalog(folder.path(), &documents),
            &documents,
            &arena,
        );
        // Columns of one type have paths of their own, and in Parquet their strings are dictionaries.
        let documents = messy::tidy_documents(&mut rng, count / 2, &arena);
        let rows = messy::catalog(folder.path(), &documents);
        let parquet = catalog_of(
            folder.path(),
            "tidy.parquet",
            &converted(&engine(1, 8192), &rows, Format::Parquet),
        );
        test(
            &mut rng,
            [&rows, &parquet][seed as usize % 2],
            &documents,
            &arena,
        );
    }
}

const PATHS: &[&str] = &["a", "b", "o.c", "g", "rising"];

#[test]
fn sort_skip_and_limit_slice_a_stable_sort() {
    for_each_collection(|rng, catalog, documents, _| {
        for limit in [1, rng.usize(2..40), rng.usize(40..1500), usize::MAX >> 1] {
            let (order, skip) = (Order::random(rng, PATHS), [0, 0, 7, 900][rng.usize(..4)]);
            let expected: Vec<_> = order
                .sorted(documents)
                .into_iter()
                .skip(skip)
                .take(limit)
                .collect();
            check(
                rng,
                catalog,
                &format!(
                    "[{{$sort: {}}}, {{$skip: {skip}}}, {{$limit: {limit}}}]",
                    order.text()
                ),
                &expected,
            );
        }
    });
}

#[test]
fn grouped_heaps_slice_each_sorted_group() {
    for_each_collection(|rng, catalog, documents, arena| {
        let (order, n) = (Order::random(rng, PATHS), [1, 2, 3, 9, 200][rng.usize(..5)]);
        let by = order.text();
        let pipeline = format!(
            "[{{$group: {{_id: {{g: '$g'}},
                bottomN: {{$bottomN: {{n: {{$cond: [{{$eq: ['$g', 1]}}, 5, {n}]}}, sortBy: {by}, output: ['$_id', '$b']}}}},
                topN: {{$topN: {{n: {n}, sortBy: {by}, output: '$o'}}}},
                bottom: {{$bottom: {{sortBy: {by}, output: '$$ROOT'}}}},
                top: {{$top: {{sortBy: {by}, output: '$_id'}}}}}}}}]"
        );
        let expected = groups(documents).into_iter().map(|(key, members)| {
            let pair = |member: &Value<'_>| {
                Value::array(
                    arena,
                    ["_id", "b"].map(|name| member.get(name).copy_to(arena)),
                )
            };
            let (sorted, own_n) = (
                order.sorted(&members),
                if place(key) == place(Value::Int(1)) {
                    5
                } else {
                    n
                },
            );
            let fields = [
                ("_id", Value::object(arena, [("g", key)])),
                (
                    "bottomN",
                    Value::array(arena, order.bottom(&members, own_n).iter().map(pair)),
                ),
                (
                    "topN",
                    Value::array(arena, sorted.iter().take(n).map(|member| member.get("o"))),
                ),
                ("bottom", order.bottom(&members, 1)[0]),
                ("top", sorted[0].get("_id")),
            ];
            Value::object(arena, fields)
        });
        check(rng, catalog, &pipeline, &expected.collect::<Vec<_>>());
    });
}

#[test]
fn accumulators_see_documents_in_input_order() {
    for_each_collection(|rng, catalog, documents, arena| {
        let pipeline =
            "[{$group: {_id: '$g', first: {$first: '$a'}, last: {$lastN: {n: 2, input: '$b'}}, max: {$max: '$b'},
            min: {$min: '$b'}, eighths: {$sum: {$divide: ['$_id', 8]}},
            all: {$push: '$a'}, set: {$addToSet: '$b'}, sum: {$sum: '$_id'}}}]";
        let expected = groups(documents).into_iter().map(|(key, members)| {
            let present = |name| {
                members
                    .iter()
                    .map(move |member| member.get(name))
                    .filter(|value| !value.is_missing())
            };
            let mut seen = std::collections::BTreeSet::new();
            let greatest = present("b").rev().max_by_key(|&value| place(value));
            let fields = [
                ("_id", key),
                ("first", members[0].get("a").or_null()),
                (
                    "last",
                    Value::array(
                        arena,
                        members[members.len().saturating_sub(2)..]
                            .iter()
                            .map(|m| m.get("b")),
                    ),
                ),
                ("max", greatest.unwrap_or(Value::Null)),
                (
                    "min",
                    present("b")
                        .filter(|value| !value.is_nullish())
                        .min_by_key(|&b| place(b))
                        .unwrap_or(Value::Null),
                ),
                (
                    "eighths",
                    Value::Double(present("_id").filter_map(|id| id.as_f64()).sum::<f64>() / 8.0),
                ),
                ("all", Value::array(arena, present("a"))),
                (
                    "set",
                    Value::array(
                        arena,
                        present("b").filter(|&value| seen.insert(place(value))),
                    ),
                ),
                (
                    "sum",
                    Value::integer(present("_id").filter_map(|id| id.as_exact_i64()).sum()),
                ),
            ];
            Value::object(arena, fields)
        });
        check(rng, catalog, pipeline, &expected.collect::<Vec<_>>());
    });
}

/// `$elemMatch` runs a query by its definition, one document at a time; `$match` runs it on columns.
#[test]
fn queries_on_columns_follow_their_definition() {
    for_each_collection(|rng, catalog, _, arena| {
        let mut condition = || {
            let path = ["a", "a.0", "b", "o", "o.c", "a.c"][rng.usize(..6)];
            let (value, other) = (messy::scalar(rng), messy::scalar(rng));
            match ["$eq", "$ne", "$lt", "$lte", "$gt", "$gte", "$in", "$exists"][rng.usize(..8)] {
                "$in" => format!("{{'{path}': {{$in: [{value}, {other}, 1, '1']}}}}"),
                operator => format!("{{'{path}': {{{operator}: {value}}}}}"),
            }
        };
        let query = format!(
            "{{$or: [{{$and: [{}, {}]}}, {}]}}",
            condition(),
            condition(),
            condition()
        );
        let by_definition = format!(
            "[{{$set: {{w: ['$$ROOT']}}}}, {{$match: {{w: {{$elemMatch: {query}}}}}}}, {{$unset: 'w'}}]"
        );
        let expected = run(&engine(1, 500), &by_definition, catalog, arena).unwrap();
        check(rng, catalog, &format!("[{{$match: {query}}}]"), &expected);
    });
}

#[test]
fn the_earliest_rows_error_wins() {
    let (arena, folder) = (Arena::new(), tempfile::tempdir().unwrap());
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
