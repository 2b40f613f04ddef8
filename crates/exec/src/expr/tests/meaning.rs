//! Holds compiled expressions and queries to their meaning, on seeded expressions that repeat themselves, with
//! constants both valid and not, over documents of mixed types.

use aggrow_column::{Batch, Column, Rows};
use aggrow_functions::query::{Query, matches_at};
use aggrow_plan::{Expr, Predicate, Variable};
use aggrow_value::{Arena, Collation, Result, Value};
use fastrand::Rng;

use super::fixtures::{batch, collations, context, expressions, predicate, shown};
use super::reference::Reference;
use crate::expr::{Compiler, PhysicalPredicate, Scope};

const ROWS: usize = 24;

const NUMBERS: &[&str] = &[
    "0",
    "1",
    "1.0",
    "Long(1)",
    "Decimal128('1.0')",
    "2",
    "-0.0",
    "0.0",
    "2.5",
    "NaN",
];
const TEXTS: &[&str] = &["'a'", "'A'", "'ab,b'", "''", "'1'", "'01'", "'2024-03-10'"];
const DATES: &[&str] = &["new Date(0)", "new Date(1710054000000)", "new Date(-1)"];
const ARRAYS: &[&str] = &[
    "[]",
    "[1, 2, 0]",
    "[1.0, 'A', null]",
    "[[1], [2, 3]]",
    "[Long(2), 2.5, 'ab,b', '1']",
];
/// Long enough to be indexed.
const LONG_ARRAYS: &[&str] = &[
    "[2, 'a', 1.0, 0, 'A', 1, null, 2.5, [1], 'ab,b', 3, 4, 5, NaN, 2, '01', '1', -0.0, Long(1)]",
    "[9, 8, 7, 6, 5, 4, 3, 2, 1, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9]",
];
const OBJECTS: &[&str] = &[
    "{}",
    "{a: 1, '1': [2]}",
    "{z: 0, y: 1, x: 2, w: 3, v: 4, u: 5, a: 6, t: 7, s: 8, r: 9, q: 0, A: 1, p: 2, o: 3, n: 4, m: 5, '01': 6}",
];
const ZONES: &[&str] = &[
    "'UTC'",
    "'America/New_York'",
    "'+05:30'",
    "'Mars/Olympus'",
    "null",
];
const PATTERNS: &[&str] = &["'^a'", "/A/i", "/(b)|,/", "','", "'('", "null"];
const UNITS: &[&str] = &["'hour'", "'day'", "'week'", "'month'", "'eon'", "null"];
const FORMATS: &[&str] = &["'%Y-%m-%d'", "'%H%z'", "'%q'", "null"];
const WEEKDAYS: &[&str] = &["'mon'", "'Friday'", "'someday'", "null"];

/// Each field of the documents, and its usual values. In a template, `<n>` is that field or one of those values.
const FIELDS: &[(&str, &[&str])] = &[
    ("n", NUMBERS),
    ("t", TEXTS),
    ("d", DATES),
    ("a", ARRAYS),
    ("l", LONG_ARRAYS),
    ("o", OBJECTS),
    ("z", ZONES),
    ("p", PATTERNS),
    ("u", UNITS),
    ("f", FORMATS),
    ("w", WEEKDAYS),
];

/// `<e>` is any expression, and `<b>` one that may read `$$v`.
const TEMPLATES: &[&str] = &[
    "{$add: [<e>, <n>]}",
    "{$multiply: [<n>, <e>]}",
    "{$divide: [<n>, <e>]}",
    "{$type: [<e>]}",
    "{$gt: [<e>, <e>]}",
    "{$concat: [<t>, <e>]}",
    "[<e>, <e>]",
    "{$arrayElemAt: [[{x: <e>}, {y: <e>}], 1]}",
    "{$and: [<e>, <e>, <e>]}",
    "{$or: [<e>, <e>, <e>]}",
    "{$cond: [<e>, <e>, <e>]}",
    "{$switch: {branches: [{case: {$gt: ['$n', <e>]}, then: <e>}, {case: '$t', then: <e>}]}}",
    "{$ifNull: [<e>, <e>]}",
    "{$let: {vars: {v: <e>}, in: [<b>, <b>]}}",
    "{$let: {vars: {w: <e>}, in: {$let: {vars: {v: <e>}, in: [<b>, {$type: '$$w'}]}}}}",
    "{$map: {input: <a>, as: 'v', in: <b>}}",
    "{$filter: {input: <a>, as: 'v', cond: <b>}}",
    "{$filter: {input: <a>, as: 'v', cond: <b>, limit: 1}}",
    "{$reduce: {input: <a>, initialValue: <e>, in: {$let: {vars: {v: '$$value'}, in: [<b>, '$$this']}}}}",
    "{$reduce: {input: <a>, initialValue: <a>, in: {$concatArrays: ['$$value', [<e>], {$ifNull: ['$$this', <e>]}]}}}",
    "{$reduce: {input: <a>, initialValue: <a>, in: {$cond: ['$$this', {$concatArrays: ['$$value', ['$$this']]}, '$$value']}}}",
    "{$reduce: {input: <a>, initialValue: <t>, in: {$concat: ['$$value', {$toString: '$$this'}, <t>]}}}",
    "{$reduce: {input: <a>, initialValue: <l>, in: {$setUnion: ['$$value', {$let: {vars: {v: '$$this'}, in: [<b>]}}]}}}",
    "{$reduce: {input: <a>, initialValue: <o>, in: {$mergeObjects: ['$$value', {a: '$$this'}, <o>]}}}",
    "{$map: {input: <a>, as: 'v', in: {$arrayElemAt: [<l>, <b>]}}}",
    "{$slice: [<l>, <n>]}",
    "{$slice: [<l>, {$subtract: [<n>, 2]}, <e>]}",
    "{$indexOfArray: [<l>, <e>]}",
    "{$indexOfArray: [<l>, <e>, <n>, 12]}",
    "{$getField: {field: <t>, input: <o>}}",
    "{$setIntersection: [[<e>, <n>], <l>]}",
    "{$setDifference: [[<e>, <n>], <l>]}",
    "{$setEquals: [<l>, <a>]}",
    "{$in: [<e>, <l>]}",
    "{$convert: {input: <e>, to: 'int', onError: <e>, onNull: <e>}}",
    "{$in: [<e>, <a>]}",
    "{$setIsSubset: [[<e>], <a>]}",
    "{$regexMatch: {input: <t>, regex: <p>}}",
    "{$regexFindAll: {input: <t>, regex: <p>, options: 'i'}}",
    "{$regexFind: {input: <e>, regex: <p>, options: {$cond: ['$n', 'i', null]}}}",
    "{$split: [<t>, <p>]}",
    "{$replaceAll: {input: <t>, find: <p>, replacement: '-'}}",
    "{$hour: {date: <d>, timezone: <z>}}",
    "{$dateToParts: {date: <d>, timezone: <z>}}",
    "{$dateFromParts: {year: 2024, hour: <n>, timezone: <z>}}",
    "{$dateToString: {date: <d>, timezone: <z>, format: <f>, onNull: <e>}}",
    "{$dateFromString: {dateString: <t>, timezone: <z>, format: <f>, onError: <e>}}",
    "{$dateAdd: {startDate: <d>, unit: <u>, amount: <n>, timezone: <z>}}",
    "{$dateDiff: {startDate: <d>, endDate: <d>, unit: <u>, timezone: <z>, startOfWeek: <w>}}",
    "{$dateTrunc: {date: <d>, unit: <u>, timezone: <z>, startOfWeek: <w>}}",
];

struct Generator {
    rng: Rng,
    /// The expressions so far, to be written again.
    earlier: Vec<Written>,
}

struct Written {
    text: String,
    /// Whether it may read a `$$v` that it does not bind.
    needs_variable: bool,
}

impl Generator {
    fn new(seed: u64) -> Generator {
        Generator {
            rng: Rng::with_seed(seed),
            earlier: Vec::new(),
        }
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn documents(&mut self) -> Batch {
        let documents: Vec<_> = (0..ROWS).map(|_| self.document()).collect();
        batch(&format!("[{}]", documents.join(", ")))
    }

    fn document(&mut self) -> String {
        let mut fields = Vec::new();
        for &(name, usual) in FIELDS {
            let (_, other) = self.pick(FIELDS);
            match self.rng.u8(..12) {
                0 => {}
                1 => fields.push(format!("{name}: {}", self.pick(other))),
                _ => fields.push(format!("{name}: {}", self.pick(usual))),
            }
        }
        format!("{{{}}}", fields.join(", "))
    }

    fn leaf(&mut self, name: &str) -> String {
        let (_, values) = FIELDS.iter().find(|(field, _)| *field == name).unwrap();
        match self.rng.bool() {
            true => format!("'${name}'"),
            false => format!("{{$literal: {}}}", self.pick(values)),
        }
    }

    fn expression(&mut self, depth: usize, has_variable: bool) -> String {
        if !self.earlier.is_empty() && self.rng.u8(..3) == 0 {
            let earlier = &self.earlier[self.rng.usize(..self.earlier.len())];
            if has_variable || !earlier.needs_variable {
                return earlier.text.clone();
            }
        }
        if depth == 0 {
            let name = self.pick(&["n", "n", "n", "t"]);
            return if has_variable && self.rng.bool() {
                "'$$v'".into()
            } else {
                self.leaf(name)
            };
        }
        let mut parts = self.pick(TEMPLATES).split(['<', '>']);
        let mut text = String::new();
        while let Some(literal) = parts.next() {
            text += literal;
            let depth = self.rng.usize(..depth);
            text += &match parts.next() {
                Some("e") => self.expression(depth, has_variable),
                Some("b") => self.expression(depth, true),
                Some(field) => self.leaf(field),
                None => break,
            };
        }
        self.earlier.push(Written {
            text: text.clone(),
            needs_variable: has_variable && text.contains("$$v"),
        });
        text
    }

    fn query(&mut self, depth: usize) -> String {
        let (field, values) = self.pick(&FIELDS[..4]);
        match self.rng.u8(..if depth == 0 { 4 } else { 7 }) {
            0 => format!("{{{field}: {{$gte: {}}}}}", self.pick(values)),
            1 => format!(
                "{{{field}: {{$in: [{}, {}, null]}}}}",
                self.pick(values),
                self.pick(NUMBERS)
            ),
            2 => format!("{{{field}: {{$not: /a/}}}}"),
            3 => format!("{{$expr: {}}}", self.expression(2, false)),
            _ => {
                let operands: Vec<_> = (0..3).map(|_| self.query(depth - 1)).collect();
                format!(
                    "{{{}: [{}]}}",
                    self.pick(&["$and", "$or", "$nor"]),
                    operands.join(", ")
                )
            }
        }
    }
}

fn evaluate<'a>(
    expr: &'a Expr,
    document: Value<'a>,
    arena: &'a Arena,
    collation: &'a Collation,
) -> Result<Value<'a>> {
    let reference = Reference {
        arena,
        collation,
        variables: vec![(Variable::ROOT, document)],
    };
    reference.evaluate(expr)
}

/// The values, or all of the error, with its place.
fn outcome(result: Result<Column>) -> std::result::Result<Vec<String>, String> {
    result
        .map(|column| shown(&column))
        .map_err(|error| format!("{error:?}"))
}

#[test]
fn compiled_expressions_keep_their_meaning() {
    let collations = collations();
    let mut values = 0;
    let mut errors = 0;
    let mut common = 0;
    for seed in 0..600 {
        let mut generator = Generator::new(seed);
        let context = context(&collations[seed as usize % 2]);
        let collation = &context.collation;
        let batch = generator.documents();
        let written: Vec<_> = (0..5).map(|_| generator.expression(3, false)).collect();
        let exprs = expressions(&written);
        let mut compiler = Compiler::new(&exprs, collation);
        let compiled: Vec<_> = exprs.iter().map(|expr| compiler.compile(expr)).collect();
        let mut order: Vec<_> = (0..exprs.len()).collect();
        generator.rng.shuffle(&mut order);
        let scope = Scope::new(&batch, &context);
        let arena = Arena::new();
        for index in order {
            let place = format!("seed {seed}: {}", written[index]);
            let physical = &compiled[index];
            common += usize::from(physical.to_string().contains('#'));
            let alone = Compiler::new([], collation).compile(&exprs[index]);
            assert_eq!(
                outcome(physical.evaluate(&scope)),
                outcome(alone.evaluate(&scope)),
                "{place}"
            );

            let mut good_rows = Vec::new();
            let mut expected = Vec::new();
            for row in (0..ROWS as u32).rev() {
                let document = batch.documents.value(row as usize, &arena);
                match evaluate(&exprs[index], document, &arena, collation) {
                    Ok(value) => {
                        good_rows.push(row);
                        expected.push(format!("{value:?}"));
                    }
                    Err(error) => {
                        let actual = physical.evaluate(&scope.take(&vec![row].into()));
                        assert_eq!(
                            actual.err().map(|error| error.code()),
                            Some(error.code()),
                            "{place}"
                        );
                        errors += 1;
                    }
                }
            }
            values += expected.len();
            let actual = physical.evaluate(&scope.take(&good_rows.clone().into()));
            assert_eq!(outcome(actual), Ok(expected.clone()), "{place}");

            // Rows that share their values, as after `$unwind`.
            let repeated = batch.take(&good_rows.repeat(2).into());
            let actual = physical.evaluate(&Scope::new(&repeated, &context));
            let twice = [expected.clone(), expected].concat();
            assert_eq!(outcome(actual), Ok(twice), "{place}");
        }
    }
    assert!(
        values > 30_000 && errors > 5_000 && common > 1_000,
        "{values} values, {errors} errors, {common} common"
    );
}

/// Fails if any `$expr` does, whether it is needed or not.
fn matches(query: &Predicate, document: Value<'_>, collation: &Collation) -> Result<bool> {
    let answers = |queries: &[Predicate]| -> Result<Vec<bool>> {
        queries
            .iter()
            .map(|query| matches(query, document, collation))
            .collect()
    };
    Ok(match query {
        Query::And(queries) => !answers(queries)?.contains(&false),
        Query::Or(queries) => answers(queries)?.contains(&true),
        Query::Not(query) => !matches(query, document, collation)?,
        Query::Field(path, test) => matches_at(document, path, test, collation)?,
        Query::Expr(expr) => evaluate(expr, document, &Arena::new(), collation)?.is_truthy(),
    })
}

#[test]
fn compiled_queries_keep_their_meaning() {
    let context = context(Collation::SIMPLE);
    let mut matched = 0;
    for seed in 0..400 {
        let mut generator = Generator::new(seed);
        let batch = generator.documents();
        let written = generator.query(2);
        let query = predicate(&written);
        let arena = Arena::new();
        let answer = |row: u32| {
            let document = batch.documents.value(row as usize, &arena);
            Some((row, matches(&query, document, Collation::SIMPLE).ok()?))
        };
        let (rows, expected): (Vec<u32>, Vec<bool>) = (0..ROWS as u32).filter_map(answer).unzip();
        let compiled = PhysicalPredicate::compile(&query, Collation::SIMPLE);
        let mask = compiled
            .mask(&batch.take(&Rows::from(rows)), &context)
            .unwrap();
        assert_eq!(
            mask.iter().collect::<Vec<_>>(),
            expected,
            "seed {seed}: {written}"
        );
        matched += mask.count_set_bits();
    }
    assert!(matched > 1_000, "only {matched} rows matched");
}
