//! Random valid pipelines. Stages write the fields that they read, so that any stage makes sense after any other.

use fastrand::Rng;

use super::shapes::CHOICES;

pub struct Generator(pub Rng);

impl Generator {
    pub(super) fn one(&mut self, words: &'static str) -> &'static str {
        self.0.choice(words.split(' ').collect::<Vec<_>>()).unwrap()
    }

    pub(super) fn path(&mut self) -> &'static str {
        self.one("g g a b b o.c o.d rising _id o")
    }

    fn constant(&mut self) -> &'static str {
        self.one(
            "0 1 2 3 -1 2.5 Long(4) null 'a' 'b' true NaN ISODate('1970-01-01T00:00:00.100Z') []",
        )
    }

    pub(super) fn count(&mut self) -> &'static str {
        self.one("1 1 2 3 3 5 20 150")
    }

    /// Most orders are total, so that the stages after them can be checked exactly.
    pub(super) fn order(&mut self) -> String {
        let mut paths: Vec<_> = (0..self.0.u8(1..3)).map(|_| self.path()).collect();
        paths.extend((self.0.u8(..3) > 0).then_some("_id"));
        let first = |&(at, path): &(usize, &&str)| !paths[..at].contains(path);
        let keys = paths
            .iter()
            .enumerate()
            .filter(first)
            .map(|(_, path)| format!("'{path}': {}", self.one("1 -1")));
        format!("{{{}}}", keys.collect::<Vec<_>>().join(", "))
    }

    pub(super) fn expression(&mut self, depth: u8) -> String {
        if depth == 0 || self.0.bool() {
            return if self.0.u8(..8) == 0 {
                self.constant().to_owned()
            } else {
                format!("'${}'", self.path())
            };
        }
        let [x, y, z] = [(); 3].map(|()| self.expression(depth - 1));
        let array = format!("{{$cond: [{{$isArray: [{x}]}}, {x}, [{y}, {z}]]}}");
        match self.0.u8(..11) {
            0 => format!(
                "{{{}: [{x}, {y}]}}",
                self.one("$eq $ne $lt $gte $cmp $and $or")
            ),
            1 => format!("{{{}: [{x}, {y}]}}", self.one("$ifNull $min $max $sum")),
            2 => format!("{{$cond: [{x}, {y}, {z}]}}"),
            3 => format!("{{{}: [{x}]}}", self.one("$type $isNumber $not $toBool")),
            4 => format!(
                "{{$cond: [{{$isNumber: [{x}]}}, {{{}: [{x}, {}]}}, {y}]}}",
                self.one("$add $multiply $subtract $mod $divide"),
                self.one("2 3 0.5 Long(7)")
            ),
            5 => format!("[{x}, {y}]"),
            6 => format!("{{c: {x}, d: {y}}}"),
            7 => format!(
                "{{{}: {array}}}",
                self.one("$size $first $last $reverseArray")
            ),
            8 => format!("{{$slice: [{array}, {}]}}", self.one("1 2 -1")),
            9 => format!("{{$filter: {{input: {array}, cond: {{$gt: ['$$this', {y}]}}}}}}"),
            _ => format!("{{$in: [{y}, {array}]}}"),
        }
    }

    pub(super) fn condition(&mut self) -> String {
        let path = self.path();
        let constant = self.constant();
        match self.0.u8(..8) {
            0 => format!("{{$or: [{}, {}]}}", self.condition(), self.condition()),
            1 => format!("{{$expr: {}}}", self.expression(2)),
            2 => format!(
                "{{'{path}': {{{}: [{constant}, {}]}}}}",
                self.one("$in $nin $nin"),
                self.constant()
            ),
            3 => format!(
                "{{'{path}': {{$type: '{}'}}}}",
                self.one("number number int string array")
            ),
            4 => format!(
                "{{'{path}': {{$not: {{{}: {constant}}}}}}}",
                self.one("$lt $gt $eq")
            ),
            _ => format!(
                "{{'{path}': {{{}: {}}}}}",
                self.one("$ne $lt $lte $gt $gte"),
                self.one("0 1 2 3 2.5 Long(4) 'b'")
            ),
        }
    }

    fn accumulator(&mut self) -> String {
        let input = self.expression(1);
        let n = self.count();
        match self.0.u8(..10) {
            0..=3 => format!(
                "{}: {{n: {n}, sortBy: {}, output: {input}}}",
                self.one("$bottomN $bottomN $topN"),
                self.order()
            ),
            4 => format!(
                "{}: {{sortBy: {}, output: {input}}}",
                self.one("$bottom $top"),
                self.order()
            ),
            5 => format!(
                "{}: {{n: {n}, input: {input}}}",
                self.one("$firstN $lastN $minN $maxN")
            ),
            6 => "$count: {}".to_owned(),
            _ => format!(
                "{}: '${}'",
                self.one("$sum $avg $min $max $first $last $push $addToSet"),
                self.path()
            ),
        }
    }

    fn window(&mut self) -> String {
        let partition = self.one("null '$g' '$g' '$rising'");
        let (order, output) = match self.0.u8(..8) {
            0 => (
                format!("{{'{}': -1}}", self.one("g b rising _id")),
                format!("{}: {{}}", self.one("$rank $denseRank $documentNumber")),
            ),
            1 => (
                self.order(),
                format!(
                    "$shift: {{output: '${}', by: {}, default: 0}}",
                    self.path(),
                    self.one("1 -1 3")
                ),
            ),
            2 => (self.order(), format!("$locf: '${}'", self.path())),
            _ => {
                let accumulator = self.accumulator();
                let lower = self.one("'unbounded' -2 -1 'current'");
                let upper = self.one("'current' 1 4");
                // MongoDB's sliding sums keep rounding errors of documents that have left: see docs/differences.md.
                let lower = if accumulator.starts_with("$sum") || accumulator.starts_with("$avg") {
                    "'unbounded'"
                } else {
                    lower
                };
                (
                    self.order(),
                    format!("{accumulator}, window: {{documents: [{lower}, {upper}]}}"),
                )
            }
        };
        format!(
            "$setWindowFields: {{partitionBy: {partition}, sortBy: {order}, output: {{{}: {{{output}}}}}}}",
            self.one("a b w")
        )
    }

    pub(super) fn stage(&mut self) -> String {
        let stage = match self.0.u8(..30) {
            0..=4 => format!("$sort: {}", self.order()),
            5..=7 => format!("$limit: {}", self.count()),
            8..=9 => format!("$skip: {}", self.one("0 1 2 5 20")),
            10..=12 => format!("$match: {}", self.condition()),
            13..=14 => {
                format!(
                    "$unwind: {{path: '${}', preserveNullAndEmptyArrays: {}}}",
                    self.one("a a b"),
                    self.0.bool()
                )
            }
            15..=19 => {
                let key = if self.0.bool() {
                    "'$g'".to_owned()
                } else {
                    self.expression(1)
                };
                format!(
                    "$group: {{_id: {key}, a: {{{}}}, b: {{{}}}}}",
                    self.accumulator(),
                    self.accumulator()
                )
            }
            20..=22 => self.window(),
            23..=24 => format!(
                "$set: {{'{}': {}}}",
                self.one("a b g o.c w"),
                self.expression(2)
            ),
            25 => format!(
                "$project: {{g: 1, 'o.c': 1, a: 1, b: {{$ifNull: [{}, 1]}}}}",
                self.expression(2)
            ),
            26 => format!("$unset: '{}'", self.one("a b o.c rising")),
            27 => {
                let inner = std::iter::repeat_with(|| self.stage())
                    .find(|stage| !stage.contains("$facet"))
                    .unwrap();
                format!("$facet: {{a: [{inner}, {{$limit: 9}}], b: [{{$count: 'n'}}]}}")
            }
            28 => format!("$sortByCount: '${}'", self.path()),
            _ => format!(
                "$limit: 30}}, {{$lookup: {{from: 'c', localField: '{}', foreignField: 'rising', as: 'w'}}",
                self.one("g b a")
            ),
        };
        format!("{{{stage}}}")
    }

    /// One of the choices of that name, filled in. Deep down it takes the first, which ends the nesting.
    fn shape(&mut self, name: &str, depth: u8) -> String {
        let (_, choices) = CHOICES.iter().find(|(own, _)| *own == name).unwrap();
        let choices = if depth > 3 { &choices[..1] } else { choices };
        let mut parts = self.0.choice(choices).unwrap().split(['<', '>']);
        let mut text = String::new();
        while let Some(literal) = parts.next() {
            text += literal;
            text += &match parts.next() {
                Some("x") => self.expression(1),
                Some("path") => self.path().to_owned(),
                Some(inner) => self.shape(inner, depth + 1),
                None => break,
            };
        }
        text
    }

    /// An item may hold a few stages that belong together.
    pub fn stages(&mut self) -> Vec<String> {
        let count = self.0.u8(1..6);
        let stage = |_| match self.0.u8(..4) {
            0 => self.shape("stages", 0),
            _ => self.stage(),
        };
        (0..count).map(stage).collect()
    }
}
