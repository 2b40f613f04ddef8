//! What a pipeline takes its fields for, as far as its text shows.
//!
//! One `pending` makes a CSV column of amounts text, and `$sum` passes over text without an error. The reader is
//! therefore told which fields are summed, ordered or compared, and refuses such a column where that matters.
//!
//! Fields are told apart only by their last names, so that a `$lookup` or a variable does not hide one.

use std::collections::HashMap;

use aggrow_io::FieldUse;
use aggrow_value::{Field, Value};

const QUANTITY: FieldUse = FieldUse {
    as_quantity: true,
    ..UNUSED
};
const DATE: FieldUse = FieldUse {
    as_date: true,
    ..QUANTITY
};
const ORDER: FieldUse = FieldUse {
    for_order: true,
    ..UNUSED
};
const TEXT: FieldUse = FieldUse {
    as_text: true,
    ..UNUSED
};
const OBJECT_ID: FieldUse = FieldUse {
    as_object_id: true,
    ..UNUSED
};
const UNUSED: FieldUse = FieldUse {
    as_quantity: false,
    as_date: false,
    for_order: false,
    as_text: false,
    as_object_id: false,
    local_in: 0,
    foreign_in: 0,
};

pub fn of(pipeline: Value<'_>) -> HashMap<String, FieldUse> {
    let mut found = Found::default();
    found.visit_pipeline(pipeline);
    merge(&mut found.foreign, &found.uses);
    let uses = found.foreign.into_iter();
    uses.map(|(name, used)| (name.to_owned(), used)).collect()
}

type Uses<'a> = HashMap<&'a str, FieldUse>;

/// Stages are visited from the last to the first.
#[derive(Default)]
struct Found<'a> {
    /// Those of the fields that reach the stage at hand, and of those that leave it.
    uses: Uses<'a>,
    later: Uses<'a>,
    /// Those of the fields of other collections, which no earlier stage can replace.
    foreign: Uses<'a>,
    /// How many joins have been seen.
    joins: u32,
}

fn add<'a>(uses: &mut Uses<'a>, name: &'a str, used: FieldUse) {
    unite(uses.entry(name).or_default(), used);
}

fn unite(all: &mut FieldUse, used: FieldUse) {
    all.as_quantity |= used.as_quantity;
    all.for_order |= used.for_order;
    all.as_date |= used.as_date;
    all.as_text |= used.as_text;
    all.as_object_id |= used.as_object_id;
    all.local_in |= used.local_in;
    all.foreign_in |= used.foreign_in;
}

fn merge<'a>(uses: &mut Uses<'a>, more: &Uses<'a>) {
    for (name, &used) in more {
        add(uses, name, used);
    }
}

fn last_name(path: &str) -> &str {
    let is_index = |name: &&str| name.bytes().all(|byte| byte.is_ascii_digit());
    path.rsplit('.')
        .find(|name| !is_index(name))
        .unwrap_or(path)
}

fn is_computed(value: Value<'_>) -> bool {
    match value {
        Value::Object([(operator, _)]) => operator.starts_with('$'),
        _ => value.as_str().is_some(),
    }
}

fn items<'a>(value: &'a Value<'_>) -> &'a [Value<'a>] {
    value.as_array().unwrap_or(std::slice::from_ref(value))
}

/// Shows the fields whose values an expression may give unchanged.
fn sources<'a>(expression: Value<'a>, visit: &mut impl FnMut(&'a str)) {
    let mut all = |values: &[Value<'a>]| values.iter().for_each(|&value| sources(value, visit));
    match expression {
        Value::String(path) if path.starts_with('$') => {
            visit(last_name(path.trim_start_matches('$')))
        }
        Value::Object(&[("$getField", named)]) => {
            named
                .as_str()
                .or(named.get("field").as_str())
                .into_iter()
                .for_each(visit);
        }
        Value::Object(&[("$top" | "$bottom" | "$topN" | "$bottomN", named)]) => {
            all(&[named.get("output")])
        }
        Value::Array(values) => all(values),
        Value::Object(&[("$cond", Value::Array([_, branches @ ..]))]) => all(branches),
        Value::Object(&[("$cond", named)]) => all(&[named.get("then"), named.get("else")]),
        Value::Object(&[("$switch", named)]) => {
            for branch in named.get("branches").as_array().unwrap_or_default() {
                all(&[branch.get("then")]);
            }
            all(&[named.get("default")]);
        }
        Value::Object(
            &[("$ifNull" | "$push" | "$addToSet" | "$first" | "$last" | "$min" | "$max", inner)],
        ) => all(&[inner]),
        _ => {}
    }
}

/// What a comparison with that constant takes a field for.
fn compared_with(constant: Value<'_>) -> FieldUse {
    match constant {
        Value::Date(_) => DATE,
        Value::ObjectId(_) => OBJECT_ID,
        Value::String(text) if text.starts_with('$') => UNUSED,
        Value::String("true" | "false" | "True" | "False") => TEXT,
        // To test for `"n/a"` is no mistake about a column's type.
        Value::String(text) if text.contains(|character: char| character.is_ascii_digit()) => TEXT,
        Value::Regex(..) => TEXT,
        _ if constant.is_number() => QUANTITY,
        _ => UNUSED,
    }
}

impl<'a> Found<'a> {
    fn visit_pipeline(&mut self, pipeline: Value<'a>) {
        let stages = pipeline.as_array().unwrap_or_default().iter().rev();
        for &(name, operand) in stages.flat_map(|stage| stage.as_object().unwrap_or_default()) {
            self.later = self.uses.clone();
            let fields = operand.as_object().unwrap_or_default();
            match name {
                "$facet" => {
                    for &(_, facet) in fields {
                        let inner = self.inner(facet);
                        merge(&mut self.uses, &inner);
                    }
                    continue;
                }
                "$lookup" | "$graphLookup" | "$unionWith" => {
                    let inner = self.inner(operand.get("pipeline"));
                    merge(&mut self.foreign, &inner);
                    self.note_join(operand);
                    continue;
                }
                // After `{$set: {v: {$toInt: "$v"}}}`, a use of `v` is none of the field that was read.
                "$set" | "$addFields" | "$project" | "$group" => {
                    for (path, _) in fields.iter().filter(|(_, value)| is_computed(*value)) {
                        self.uses.remove(path);
                    }
                }
                _ => {}
            }
            self.visit_field((name, operand));
        }
    }

    /// The uses at the start of a pipeline inside the stage at hand.
    fn inner(&mut self, pipeline: Value<'a>) -> Uses<'a> {
        let mut inner = Found {
            uses: self.later.clone(),
            joins: self.joins,
            ..Found::default()
        };
        inner.visit_pipeline(pipeline);
        merge(&mut self.foreign, &inner.foreign);
        self.joins = inner.joins;
        inner.uses
    }

    fn note_join(&mut self, lookup: Value<'a>) {
        let (Value::String(local), Value::String(foreign)) =
            (lookup.get("localField"), lookup.get("foreignField"))
        else {
            return;
        };
        let bit = 1 << (self.joins % u64::BITS);
        self.joins += 1;
        self.note(
            last_name(local),
            FieldUse {
                local_in: bit,
                ..UNUSED
            },
        );
        add(
            &mut self.foreign,
            last_name(foreign),
            FieldUse {
                foreign_in: bit,
                ..UNUSED
            },
        );
    }

    /// Notes of an expression what has been noted of the variable that takes its values.
    fn note_binding(&mut self, variable: &str, expression: Value<'a>) {
        let used = self.uses.get(variable).copied();
        self.note_sources(expression, used.unwrap_or_default());
    }

    fn note(&mut self, name: &'a str, used: FieldUse) {
        add(&mut self.uses, name, used);
    }

    fn note_sources(&mut self, expression: Value<'a>, used: FieldUse) {
        sources(expression, &mut |name| self.note(name, used));
    }

    fn visit(&mut self, value: Value<'a>) {
        match value {
            Value::Array(values) => values.iter().for_each(|&value| self.visit(value)),
            Value::Object(fields) => fields.iter().for_each(|&field| self.visit_field(field)),
            _ => {}
        }
    }

    fn visit_field(&mut self, (key, operand): Field<'a>) {
        match key {
            "$literal" => return,
            "$match" | "restrictSearchWithMatch" => return self.visit_query(operand),
            "$geoNear" => return self.visit_query(operand.get("query")),
            "$vectorSearch" => return self.visit_query(operand.get("filter")),
            "$sum" | "$avg" | "$stdDevPop" | "$stdDevSamp" | "$covariancePop"
            | "$covarianceSamp" => self.note_sources(operand, QUANTITY),
            "$median" | "$percentile" | "$expMovingAvg" => {
                self.note_sources(operand.get("input"), QUANTITY)
            }
            "$min" | "$max" => self.note_sources(operand, ORDER),
            "$minN" | "$maxN" | "$sortArray" => self.note_sources(operand.get("input"), ORDER),
            "$sortByCount" => {
                self.note_sources(operand, self.later.get("_id").copied().unwrap_or_default())
            }
            "$isNumber" => self.note_sources(operand, QUANTITY),
            "$dateFromString" => self.note_sources(operand.get("dateString"), TEXT),
            "$bucketAuto" => self.note_sources(operand.get("groupBy"), ORDER),
            "$bucket" => self.compare(operand.get("groupBy"), operand.get("boundaries")),
            "$sort" | "sortBy" => {
                for (path, _) in operand.as_object().unwrap_or_default() {
                    self.note(last_name(path), ORDER);
                }
            }
            "$eq" | "$ne" | "$in" | "$gt" | "$gte" | "$lt" | "$lte" | "$cmp" => {
                if let Value::Array(&[left, right]) = operand {
                    self.compare(left, right);
                    self.compare(right, left);
                    if !matches!(key, "$eq" | "$ne" | "$in") {
                        self.note_sources(operand, ORDER);
                    }
                }
            }
            _ if key.starts_with('$') => {}
            _ => {
                let later = self.later.get(last_name(key)).copied();
                self.note_sources(operand, later.unwrap_or_default());
            }
        }
        self.visit(operand);
        match key {
            "$filter" | "$map" | "$reduce" => {
                self.note_binding(
                    operand.get("as").as_str().unwrap_or("this"),
                    operand.get("input"),
                );
            }
            "$let" => {
                for &(variable, expression) in operand.get("vars").as_object().unwrap_or_default() {
                    self.note_binding(variable, expression);
                }
            }
            _ => {}
        }
    }

    fn compare(&mut self, expression: Value<'a>, constants: Value<'a>) {
        let mut used = UNUSED;
        for &constant in items(&constants) {
            unite(&mut used, compared_with(constant));
        }
        self.note_sources(expression, used);
    }

    fn visit_query(&mut self, query: Value<'a>) {
        for &(key, operand) in query.as_object().unwrap_or_default() {
            match key {
                "$expr" => self.visit(operand),
                "$and" | "$or" | "$nor" => {
                    let clauses = operand.as_array().unwrap_or_default();
                    for &clause in clauses {
                        self.visit_query(clause);
                    }
                }
                _ if key.starts_with('$') => {}
                _ => self.visit_condition(last_name(key), operand),
            }
        }
    }

    fn visit_condition(&mut self, name: &'a str, condition: Value<'a>) {
        self.note(name, compared_with(condition));
        for &(operator, operand) in condition.as_object().unwrap_or_default() {
            match operator {
                "$eq" | "$ne" | "$gt" | "$gte" | "$lt" | "$lte" | "$in" | "$nin" | "$all"
                | "$mod" | "$regex" => {
                    for &constant in items(&operand) {
                        self.note(name, compared_with(constant));
                    }
                }
                "$type" if operand == Value::String("number") => self.note(name, QUANTITY),
                "$not" => self.visit_condition(name, operand),
                "$elemMatch" => {
                    self.visit_condition(name, operand);
                    self.visit_query(operand);
                }
                _ => {}
            }
        }
    }
}
