//! The range and the first few values at each path, which `aggrow schema` shows beside a profile's counts.

use aggrow_column::{Column, Dictionary};
use aggrow_value::bson::payload_size;
use aggrow_value::{Arena, Collation, Constant, Name, Value, compare, equal};
use hashbrown::HashMap;

const EXAMPLES: usize = 3;

/// Names may be data, so only this many paths are sampled.
const MAX_PATHS: usize = 1 << 14;

/// Longer text is cut, and a longer value of another type is no example.
const SHOWN_BYTES: usize = 64;

/// One more character is kept than is shown, which tells that the text goes on.
const KEPT_BYTES: usize = SHOWN_BYTES + 4;

#[derive(Default)]
pub struct Samples {
    root: Sample,
    paths: usize,
}

/// The values at one path.
#[derive(Default)]
pub struct Sample {
    /// One for each rank of types.
    ranges: Vec<Range>,
    examples: Vec<Constant>,
    fields: HashMap<Name, Sample>,
    items: Option<Box<Sample>>,
}

struct Range {
    count: u64,
    least: Bound,
    greatest: Bound,
}

/// A value that can be replaced without an allocation. It is `text` if `fixed` is `None`.
#[derive(Default)]
struct Bound {
    fixed: Option<Value<'static>>,
    text: String,
}

impl Bound {
    fn of(value: Value<'_>) -> Bound {
        let mut bound = Bound::default();
        bound.set(value);
        bound
    }

    fn get(&self) -> Value<'_> {
        self.fixed.unwrap_or(Value::String(&self.text))
    }

    fn set(&mut self, value: Value<'_>) {
        self.fixed = value.as_static();
        self.text.clear();
        self.text.push_str(value.as_str().unwrap_or_default());
    }
}

fn kept_text(text: &str) -> Value<'_> {
    Value::String(&text[..text.floor_char_boundary(KEPT_BYTES)])
}

fn shown<'a>(value: Value<'a>, arena: &'a Arena) -> Value<'a> {
    match value {
        Value::String(text) if text.len() > SHOWN_BYTES => {
            let start = &text[..text.floor_char_boundary(SHOWN_BYTES)];
            Value::String(arena.alloc_str(&format!("{start}…")))
        }
        _ => value,
    }
}

impl Samples {
    pub fn of(documents: &Column) -> Samples {
        let mut samples = Samples::default();
        samples.root.add_column(documents, &mut samples.paths);
        samples
    }

    /// Adds those of the documents that follow.
    pub fn merge(&mut self, later: Samples) {
        self.root.merge(later.root, &mut self.paths);
    }

    pub fn root(&self) -> &Sample {
        &self.root
    }
}

impl Sample {
    fn field_mut(&mut self, name: &str, paths: &mut usize) -> Option<&mut Sample> {
        if *paths < MAX_PATHS && !self.fields.contains_key(name) {
            *paths += 1;
            self.fields.insert(name.into(), Sample::default());
        }
        self.fields.get_mut(name)
    }

    fn add_column(&mut self, values: &Column, paths: &mut usize) {
        match values {
            Column::Object(objects) => {
                for (name, values) in &objects.fields {
                    if let Some(field) = self.field_mut(name, paths) {
                        field.add_column(values, paths);
                    }
                }
            }
            Column::Array(arrays) => self
                .items
                .get_or_insert_default()
                .add_column(&arrays.contiguous().items, paths),
            Column::Int(ints) => self.add_ordered(ints.values().iter().copied(), Value::Int),
            Column::Long(longs) => self.add_ordered(longs.values().iter().copied(), Value::Long),
            Column::Date(dates) => self.add_ordered(dates.values().iter().copied(), Value::Date),
            Column::Double(doubles) if !doubles.values().iter().any(|number| number.is_nan()) => {
                self.add_ordered(doubles.values().iter().copied(), Value::Double)
            }
            Column::String(texts) => self.add_ordered(texts.iter().flatten(), kept_text),
            Column::Dictionary(Dictionary { codes, values }) => {
                let texts = codes.iter().map(|&code| values.value(code as usize));
                self.add_ordered(texts, kept_text)
            }
            _ => {
                let mut arena = Arena::new();
                for row in 0..values.len() {
                    arena.reset();
                    self.add(values.value(row, &arena), paths);
                }
            }
        }
    }

    /// Adds values of one type, which Rust orders as MongoDB does.
    fn add_ordered<'a, T: Copy + PartialOrd>(
        &mut self,
        values: impl Iterator<Item = T>,
        value: fn(T) -> Value<'a>,
    ) {
        let mut values = values.peekable();
        let Some(&first) = values.peek() else {
            return;
        };
        let mut least = first;
        let mut greatest = first;
        let mut count = 0;
        let mut distinct = Vec::new();
        for item in values {
            count += 1;
            if item < least {
                least = item;
            } else if item > greatest {
                greatest = item;
            }
            if self.examples.len() < EXAMPLES && !distinct.contains(&item) {
                // Long texts that differ may all be one example, so the list needs a bound of its own.
                distinct.truncate(EXAMPLES);
                distinct.push(item);
                self.add_example(value(item));
            }
        }
        self.widen(count, value(least), value(greatest));
    }

    fn add(&mut self, value: Value<'_>, paths: &mut usize) {
        let value = match value {
            Value::Object(fields) => {
                for &(name, value) in fields {
                    if let Some(field) = self.field_mut(name, paths) {
                        field.add(value, paths);
                    }
                }
                return;
            }
            Value::Array(items) => {
                for &item in items {
                    self.items.get_or_insert_default().add(item, paths);
                }
                return;
            }
            _ if value.is_nullish() => return,
            Value::String(text) => kept_text(text),
            _ => value,
        };
        self.add_example(value);
        if value.as_str().is_some() || value.as_static().is_some() {
            self.widen(1, value, value);
        }
    }

    fn add_example(&mut self, value: Value<'_>) {
        let is_known = |example: &Constant| equal(example.get(), value, Collation::SIMPLE);
        if self.examples.len() < EXAMPLES
            && !self.examples.iter().any(is_known)
            && (value.as_str().is_some() || payload_size(value) <= SHOWN_BYTES)
        {
            self.examples.push(Constant::new(value));
        }
    }

    fn widen(&mut self, count: u64, least: Value<'_>, greatest: Value<'_>) {
        let rank = least.type_of().rank();
        let Some(range) = self
            .ranges
            .iter_mut()
            .find(|range| range.least.get().type_of().rank() == rank)
        else {
            self.ranges.push(Range {
                count,
                least: Bound::of(least),
                greatest: Bound::of(greatest),
            });
            return;
        };
        range.count += count;
        if compare(least, range.least.get(), Collation::SIMPLE).is_lt() {
            range.least.set(least);
        }
        if compare(greatest, range.greatest.get(), Collation::SIMPLE).is_gt() {
            range.greatest.set(greatest);
        }
    }

    fn merge(&mut self, later: Sample, paths: &mut usize) {
        for range in &later.ranges {
            self.widen(range.count, range.least.get(), range.greatest.get());
        }
        for example in &later.examples {
            self.add_example(example.get());
        }
        for (name, sample) in later.fields {
            if let Some(field) = self.field_mut(&name, paths) {
                field.merge(sample, paths);
            }
        }
        if let Some(items) = later.items {
            self.items.get_or_insert_default().merge(*items, paths);
        }
    }

    pub fn field(&self, name: &str) -> Option<&Sample> {
        self.fields.get(name)
    }

    pub fn items(&self) -> Option<&Sample> {
        self.items.as_deref()
    }

    /// The least and the greatest of the commonest type, where all numbers are one type. `count_of_rank` tells how many
    /// values of a rank the path has. There is no range unless all of those were sampled.
    pub fn range<'a>(
        &'a self,
        count_of_rank: impl Fn(u8) -> u64,
        arena: &'a Arena,
    ) -> Option<[Value<'a>; 2]> {
        let range = self.ranges.iter().max_by_key(|range| range.count)?;
        let ends = [&range.least, &range.greatest].map(|end| shown(end.get(), arena));
        (range.count == count_of_rank(ends[0].type_of().rank())).then_some(ends)
    }

    pub fn examples<'a>(&'a self, arena: &'a Arena) -> Option<Value<'a>> {
        let examples = self
            .examples
            .iter()
            .map(|example| shown(example.get(), arena));
        (!self.examples.is_empty()).then(|| Value::array(arena, examples))
    }
}
