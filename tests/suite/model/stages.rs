//! For each kind of stage, a random pipeline and the answer of a naive model that sorts everything and slices it.

use aggrow_value::Value;
use fastrand::Rng;

use super::Subject;
use super::order::{Order, place};
use crate::harness::{engine, run};
use crate::messy;

/// The documents of each key, in the order of the keys' first documents.
fn groups<'a>(documents: &[Value<'a>]) -> Vec<(Value<'a>, Vec<Value<'a>>)> {
    let mut groups = Vec::<(_, Vec<_>)>::new();
    let mut indexes = std::collections::BTreeMap::new();
    for &document in documents {
        let index = *indexes
            .entry(place(document.get("g")))
            .or_insert(groups.len());
        if index == groups.len() {
            groups.push((document.get("g").or_null(), Vec::new()));
        }
        let (_, members) = &mut groups[index];
        members.push(document);
    }
    groups
}

const PATHS: &[&str] = &["a", "b", "o.c", "g", "rising"];

pub fn sort(rng: &mut Rng, subject: &Subject<'_>) {
    let documents = subject.documents;
    for limit in [1, rng.usize(2..40), rng.usize(40..1500), usize::MAX >> 1] {
        let order = Order::random(rng, PATHS);
        let skip = [0, 0, 7, 900][rng.usize(..4)];
        let expected: Vec<_> = order
            .sorted(documents)
            .into_iter()
            .skip(skip)
            .take(limit)
            .collect();
        subject.check(
            rng,
            &format!(
                "[{{$sort: {}}}, {{$skip: {skip}}}, {{$limit: {limit}}}]",
                order.text()
            ),
            &expected,
        );
    }
}

pub fn grouped_heaps(rng: &mut Rng, subject: &Subject<'_>) {
    let Subject {
        documents, arena, ..
    } = *subject;
    let order = Order::random(rng, PATHS);
    let n = [1, 2, 3, 9, 200][rng.usize(..5)];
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
        let sorted = order.sorted(&members);
        let own_n = if place(key) == place(Value::Int(1)) {
            5
        } else {
            n
        };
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
    subject.check(rng, &pipeline, &expected.collect::<Vec<_>>());
}

pub fn accumulators(rng: &mut Rng, subject: &Subject<'_>) {
    let Subject {
        documents, arena, ..
    } = *subject;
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
    subject.check(rng, pipeline, &expected.collect::<Vec<_>>());
}

/// `$elemMatch` runs a query by its definition, one document at a time; `$match` runs it on columns.
pub fn query(rng: &mut Rng, subject: &Subject<'_>) {
    let Subject { catalog, arena, .. } = *subject;
    let mut condition = || {
        let path = ["a", "a.0", "b", "o", "o.c", "a.c"][rng.usize(..6)];
        let value = messy::scalar(rng);
        let other = messy::scalar(rng);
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
    subject.check(rng, &format!("[{{$match: {query}}}]"), &expected);
}

/// The first documents with those of their own group, for as long as that gives no more pairs than there are documents.
pub fn join(rng: &mut Rng, subject: &Subject<'_>) {
    let Subject {
        documents, arena, ..
    } = *subject;
    let members: std::collections::BTreeMap<_, _> = groups(documents)
        .into_iter()
        .map(|(key, members)| (place(key), members))
        .collect();
    let mut expected = Vec::new();
    let mut outer_count = 0;
    for outer in documents {
        let matches = &members[&place(outer.get("g"))];
        if expected.len() + matches.len() > documents.len() {
            break;
        }
        let pair = |&foreign| Value::object(arena, [("_id", outer.get("_id")), ("j", foreign)]);
        expected.extend(matches.iter().map(pair));
        outer_count += 1;
    }
    let pipeline = format!(
        "[{{$limit: {outer_count}}}, {{$lookup: {{from: 'messy', localField: 'g', foreignField: 'g', as: 'j'}}}},
          {{$unwind: '$j'}}, {{$project: {{j: 1}}}}]"
    );
    subject.check(rng, &pipeline, &expected);
}
