//! The model's order of values, written from MongoDB's rules. It shares no code with the engine's.

use std::cmp::Reverse;

use aggrow_value::Value;
use fastrand::Rng;

/// A value's place: its type, then its number in millionths, then its text.
pub type Place<'a> = (u8, i128, &'a str);

pub fn place(value: Value<'_>) -> Place<'_> {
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

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Key<'a> {
    Ascending(Place<'a>),
    Descending(Reverse<Place<'a>>),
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

    /// An array stands for its least item in an ascending order, and for its greatest in a descending one.
    fn keys<'a>(&self, document: &Value<'a>) -> Vec<Key<'a>> {
        let key = |&(path, descending): &(&str, bool)| {
            let value = path
                .split('.')
                .fold(*document, |value, name| value.get(name));
            let items = value.as_array().unwrap_or(std::slice::from_ref(&value));
            let places = items.iter().map(|&item| place(item));
            if descending {
                Key::Descending(Reverse(places.max().unwrap_or_default()))
            } else {
                Key::Ascending(places.min().unwrap_or_default())
            }
        };
        self.0.iter().map(key).collect()
    }

    pub fn sorted<'a>(&self, documents: &[Value<'a>]) -> Vec<Value<'a>> {
        let mut sorted = documents.to_vec();
        sorted.sort_by_cached_key(|document| self.keys(document));
        sorted
    }

    /// The last n, in order. Among equals the earlier document wins a place, and comes first.
    pub fn bottom<'a>(&self, documents: &[Value<'a>], n: usize) -> Vec<Value<'a>> {
        let mut last = documents.to_vec();
        last.sort_by_cached_key(|document| Reverse(self.keys(document)));
        self.sorted(&last[..n.min(last.len())])
    }
}
