//! Holds every kernel to its function's definition, on seeded columns of awkward values in every layout.

use aggrow_column::Column;
use aggrow_functions::{Function, Signature, buckets, expressions};
use aggrow_plan::{Call, Expr};
use aggrow_value::{Arena, Collation, Constant, PathSet, Result, Value, text};
use fastrand::Rng;

use super::fixtures::{collations, shown};
use crate::expr::function::{BoundFunction, Environment};
use crate::expr::guard::Guard;
use crate::expr::kernels::KERNELS;

const ROWS: usize = 24;
const TRIALS: usize = 120;

/// Each sort of argument has some pools of values, and a column draws from one pool.
const SORTS: &str = r#"{
    number: [
        [1, -2, 3, 40, 0, 25, -15], [0, 2147483647, -2147483648, -1], [Long(1), Long(-2), Long(35), Long(1000)],
        [Long("9223372036854775807"), Long("-9223372036854775808"), Long("9007199254740993"), Long(-1)],
        [1.0, -2.5, 0.5, 2.675, 0.1, 1e15, 0.125, -0.3], [0.0, -0.0, NaN, -Infinity, 1e300, 5e-324, 2147483648.0],
        [Decimal128("1.25"), Decimal128("-0.50"), Decimal128("0.00"), Decimal128("-0.00"), Decimal128("19.99")],
        [Decimal128("1E+3"), Decimal128("0.1"), Decimal128("NaN"), Decimal128("9999999999999999999999999999999999")],
        [1, 2.5, Long(3), Decimal128("4"), null],
    ],
    index: [[0, 1, 2, 3], [-1, -2, 0, 5, 100], [Long(1), Long(2)], [1.0, 2.0], [1.5, null, 2147483647, -2147483648]],
    text: [
        ["", "a", "b", "ab", "A", ",", " "], ["a,b,,c", " padded\t", "a longer string than a view, ab", "Ab, aB"],
        ["é", "aéb", "ÉA\u00a0", "日本語,のテキスト,です", "\u0000a\u2003"], ["a", null, 1],
    ],
    written: [
        ["1", "-25", "007", "2147483647"], ["+1", " 1", "1.5", "1e3", "0x1F", "2147483648", "", "-0", "NaN", "inf", ".5"],
        ["2024-03-10", "2024-03-10T02:30:00", "2024-11-03T01:30:00.5Z", "1969-12-31 23:59:59"],
        ["2024-02-30", "10/03/2024", "2024-03-10"], ["65f1a2b3c4d5e6f708091a2b", "65F1A2B3C4D5E6F708091A2C"],
    ],
    date: [
        [new Date(0), new Date(-1), new Date(1700000000000), new Date(86399999), new Date(1609459200000)],
        [new Date(1710053999999), new Date(1710054000000), new Date(1730611800000), new Date(1730615400000),
         new Date(1709967600000), new Date(1706659200000), new Date(1709164800000)],
        [new Date(Long("9223372036854775807")), new Date(Long("-9223372036854775808")), new Date(253402300800000)],
        [new Date(-62135596800001), new Date(-2717650800000), new Date(1)], [new Date(5), null, Timestamp(7, 1)],
    ],
    id: [[ObjectId("65f1a2b3c4d5e6f708091a2b"), ObjectId("05f1a2b3c4d5e6f708091a2b"), ObjectId("f5f1a2b3c4d5e6f708091aff")]],
    flag: [[true, false]],
    array: [
        [[], [1, 2], [2147483647, 1], [-3], [2, 2, 1, 0]], [[3, 1, 2], [1], [40, 3]], [[Long(1), Long(3)], [Long(0)]],
        [[0.1, 0.2], [], [1e308, 1e308], [1.5, -0.0, 0.0], [NaN, 1.0]], [[1.0, 2.5, 0.1], [-0.0, 0.0], [3.0]],
        [["a", "b"], [], ["b", "A", "b", "a longer string than a view, ab"], ["ab"]], [[true], [], [false, true], [false]],
        [[1, "x"], [[2]], [], [Long(2), 0.5], [null]], [[{a: 1}, {a: 2, b: 1}], [], [{b: 3}]], [[1], null],
        [[new Date(0), new Date(5)], [new Date(-1)]],
    ],
    object: [[{a: 1, b: "x"}, {a: 2, b: "y"}], [{b: 1, c: [2]}], [{a: 1}, {}, {b: 2, a: 3}, null]],
    zone: [["UTC", "-03:30", "America/New_York", "Asia/Tehran", "Australia/Lord_Howe"], [null, "Mars"]],
    unit: [["millisecond", "second", "minute", "hour", "day", "week", "month", "quarter", "year"]],
    weekday: [["tue", "Sunday", null]],
    format: [["%Y-%m-%d", "%Y-%m", "%H:%M:%S.%L %z %Z", "%j %w %u %U %V %G %b %B %%", "%d/%m/%Y", "%q"]],
    pattern: [[/^a/, /B$/i, /a.*b/, "é", /^\w+,/, "(", /(a)|(b)/, /(,*)/]],
    type: [["int", "long", "double", "decimal", "string", "date", "bool", "objectId", 16]],
    ints: [[[], [1], [2, 1], [1, 2, 2], [-3, 1, 7, -3], [7, -3]]],
    words: [[[], ["a"], ["b", "a"], ["a", "b", "b"], ["é", "A"]], [["a", "a longer string than a view"], ["b", "a"], []]],
    year: [[1, 1969, 2024, 9999], [0, 10000, 13]],
    order: [[1, -1, {a: -1}, {b: 1, a: -1}, {"c.d": 1}]],
    objects: [[[{a: 1, b: "x", c: {d: 2}}, {a: 2.5, c: {d: 1}}, {a: 1, b: "A", c: {d: 2.0}}], []], [[{a: [1]}, {a: 0, c: [{d: 1}]}]]],
    fractions: [[[0.5], [0, 0.9, 1]]],
    boundaries: [[[0, 1, 10], [-2.5, 0.5, Infinity], [new Date(0), new Date(1700000000000)], ["a", "b"]]],
}"#;

/// Functions, and the sorts of their arguments. `!` marks a constant, `?` an optional one, and `any` is any sort.
#[rustfmt::skip]
const CALLS: &[(&str, &[&str])] = &[
    ("$add $multiply", &["number number", "number number number", "date number", "number date number"]),
    ("$subtract", &["number number", "date date", "date number"]),
    ("$divide $mod $pow $log $atan2", &["number number", "number index"]),
    ("$abs $ceil $floor $sqrt $exp $ln $log10 $sin $cos $tan $asin $acos $atan", &["number"]),
    ("$degreesToRadians $radiansToDegrees", &["number"]),
    ("$round $trunc", &["number", "number index!"]),
    ("$eq $ne $lt $lte $gt $gte", &["number number", "text text", "date date", "id id", "flag flag", "any any"]),
    ("$not $type $isArray $isNumber", &["any"]),
    ("$year $month $dayOfMonth $dayOfWeek $dayOfYear $hour $minute $second $millisecond", &["date zone?"]),
    ("$week $isoWeek $isoDayOfWeek $isoWeekYear", &["date zone?"]),
    ("$dateDiff", &["startDate=date endDate=date unit=unit! timezone=zone? startOfWeek=weekday?"]),
    ("$dateTrunc", &["date=date unit=unit! binSize=index? timezone=zone? startOfWeek=weekday?"]),
    ("$dateAdd $dateSubtract", &["startDate=date unit=unit! amount=index timezone=zone?"]),
    ("$dateToString", &["date=date format=format? timezone=zone? onNull=text?"]),
    ("$dateFromString", &["dateString=written format=format? timezone=zone? onError=text?"]),
    ("$convert", &["input=any to=type! onError=text? onNull=text?", "input=written to=type! onError=text?"]),
    ("$asScore $toBool $toDate $toDecimal $toDouble $toInt $toLong $toObjectId $toString", &["number", "written", "any"]),
    ("$concat", &["text text", "text text text"]),
    ("$strLenBytes $strLenCP $toLower $toUpper", &["text"]),
    ("$substr $substrBytes $substrCP", &["text index index"]),
    ("$trim $ltrim $rtrim", &["input=text chars=text?"]),
    ("$indexOfBytes $indexOfCP $split", &["text text"]),
    ("$indexOfBytes $indexOfCP", &["text text index", "text text index index"]),
    ("$replaceOne $replaceAll", &["input=text find=text! replacement=text"]),
    ("$regexMatch $regexFind $regexFindAll", &["input=text regex=pattern!"]),
    ("$size $first $last $reverseArray $anyElementTrue $allElementsTrue $median", &["array"]),
    ("$arrayElemAt $slice", &["array index"]),
    ("$slice", &["array index index"]),
    ("$range", &["index! index", "index index! index!"]),
    ("$concatArrays $setUnion $setIntersection $setDifference $setEquals $setIsSubset", &["array array", "ints ints", "words words"]),
    ("$concatArrays $setUnion $setIntersection $setEquals", &["array array array"]),
    ("$sortArray", &["input=array sortBy=order!", "input=objects sortBy=order!"]),
    ("$firstN $lastN $minN $maxN", &["n=index! input=array"]),
    ("$indexOfArray", &["array number", "ints index", "words text"]),
    ("$objectToArray", &["object"]),
    ("$dateToParts", &["date=date timezone=zone? iso8601=flag?"]),
    ("$dateFromParts", &["year=year month=index? day=index hour=index?", "year=year month=year minute=index?"]),
    ("$in", &["number array", "text array", "any array"]),
    ("$sum $avg $min $max", &["array", "number number", "date date"]),
    ("$percentile", &["array fractions!"]),
    ("$bucket", &["number boundaries! text?", "date boundaries! text?"]),
    ("$getField", &["text! object"]),
    ("$mergeObjects", &["object object", "array"]),
];

/// The functions that the parser reaches by no table.
static UNLISTED: [&Function; 5] = [
    &expressions::AS_SCORE,
    &expressions::MEDIAN,
    &expressions::PERCENTILE,
    &expressions::GET_FIELD,
    &buckets::BUCKET,
];

struct Generator<'a> {
    rng: Rng,
    sorts: Value<'a>,
}

impl<'a> Generator<'a> {
    fn item(&mut self, array: Value<'a>) -> Value<'a> {
        *self.rng.choice(array.as_array().unwrap()).unwrap()
    }

    /// `None` leaves the argument out.
    fn column(&mut self, word: &str) -> Option<Column> {
        if word.ends_with('?') && self.rng.bool() {
            return None;
        }
        let pools = match word.trim_end_matches(['!', '?']) {
            "any" => self.rng.choice(&self.sorts.as_object().unwrap()[..9])?.1,
            sort => self.sorts.get(sort),
        };
        let pool = self.item(pools);
        if word.ends_with(['!', '?']) || self.rng.u8(..4) == 0 {
            return Some(Column::Constant(Constant::new(self.item(pool)), ROWS));
        }
        let drawn = if self.rng.bool() { ROWS } else { 3 };
        let mut values: Column = (0..drawn).map(|_| self.item(pool)).collect();
        if self.rng.bool() {
            values = with_fields_as_columns(&values);
        }
        let rows = Vec::from_iter((0..ROWS).map(|_| self.rng.u32(..drawn as u32)));
        Some(match self.rng.u8(..3) {
            0 => values.coded().take(&rows.into()),
            1 if drawn == ROWS => values,
            _ => values.take(&rows.into()),
        })
    }

    /// Which arguments a call leaves out, and its arguments.
    fn arguments(&mut self, function: &Function, sorts: &str) -> (u32, Vec<Column>) {
        let words: Vec<_> = sorts.split(' ').collect();
        let columns: Vec<_> = match function.signature {
            Signature::Named(named) => {
                let sort_of = |name: &str| {
                    let mut pairs = words.iter().filter_map(|word| word.split_once('='));
                    Some(pairs.find(|(own, _)| *own == name)?.1)
                };
                let parameters = named.parameters.iter();
                parameters
                    .map(|parameter| self.column(sort_of(parameter.name)?))
                    .collect()
            }
            _ => words.iter().map(|word| self.column(word)).collect(),
        };
        let bit = |(place, column): (usize, &Option<Column>)| u32::from(column.is_none()) << place;
        let omitted = columns.iter().enumerate().map(bit).sum();
        let missing = Column::Constant(Constant::new(Value::Missing), ROWS);
        let or_missing = |column: Option<Column>| column.unwrap_or_else(|| missing.clone());
        (omitted, columns.into_iter().map(or_missing).collect())
    }
}

/// Objects are BSON until their fields are asked for.
fn with_fields_as_columns(values: &Column) -> Column {
    let fields = ["a", "b", "c"].map(|name| (name.into(), PathSet::Whole));
    values.project(&PathSet::Fields(fields.into()))
}

/// A call whose arguments are constant where those columns are.
fn call_of(function: &'static Function, omitted: u32, arguments: &[Column]) -> Call {
    let written = |column: &Column| match column {
        Column::Constant(constant, _) => Expr::Constant(constant.clone()),
        _ => Expr::root(),
    };
    Call {
        function,
        arguments: arguments.iter().map(written).collect(),
        omitted,
        span: None,
    }
}

fn outcome(result: Result<Column>) -> Option<Vec<String>> {
    result.ok().as_ref().map(shown)
}

/// Compares on all rows, and on those that do not fail. Returns how often the kernel took them.
fn compare(call: &Call, arguments: &[Column], collation: &Collation) -> usize {
    let environment = Environment {
        collation,
        guard: Guard::NONE,
        metrics: None,
    };
    let plain = BoundFunction::new(call.function, call.omitted);
    let prepared = BoundFunction::of(call, collation);
    let taken = |rows: Vec<u32>| {
        let rows = rows.into();
        Vec::from_iter(arguments.iter().map(|column| column.take(&rows)))
    };
    let succeeds = |&row: &u32| {
        let result = plain.by_definition(&taken(vec![row]), 1, environment);
        result.is_ok()
    };
    let valid = taken((0..ROWS as u32).filter(succeeds).collect());
    let mut accepted = 0;
    for arguments in [arguments, &valid] {
        let len = arguments[0].len();
        let expected = outcome(plain.by_definition(arguments, len, environment));
        for bound in [&plain, &prepared] {
            let actual = outcome(bound.apply(arguments, len, environment));
            assert_eq!(actual, expected, "{:?} of {arguments:?}", call.function);
        }
        if len > 0 && call.arguments.iter().any(|own| own.as_constant().is_none()) {
            let arena = Arena::new();
            let result = plain.kernel.unwrap()(&prepared.context(&arena, collation), arguments);
            accepted += usize::from(result.is_some());
        }
    }
    accepted
}

#[test]
fn kernels_agree_with_definitions() {
    let arena = Arena::new();
    let mut generator = Generator {
        rng: Rng::with_seed(0),
        sorts: text::parse(SORTS, &arena).unwrap(),
    };
    let collations = collations();
    for &(name, _) in KERNELS {
        let unlisted = UNLISTED.into_iter().find(|own| own.name == name);
        let function = unlisted.or_else(|| expressions::find(name)).unwrap();
        let calls = CALLS
            .iter()
            .filter(|(names, _)| names.split(' ').any(|own| own == name));
        let mut accepted = 0;
        for sorts in calls.flat_map(|(_, sorts)| *sorts) {
            for trial in 0..TRIALS {
                let (omitted, arguments) = generator.arguments(function, sorts);
                let collation = &collations[usize::from(trial % 8 == 0)];
                let call = call_of(function, omitted, &arguments);
                accepted += compare(&call, &arguments, collation);
            }
        }
        assert!(accepted >= 4, "the kernel of {name} took {accepted} calls");
    }
}
