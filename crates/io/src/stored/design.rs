//! Chooses the columns for the documents that a profile describes.

use std::cmp::Reverse;

use aggrow_value::Type;
use hashbrown::{HashMap, HashSet};

use super::{Absent, Form, ITEM_NAME, Layout, ORDER_NAME, Record, Slot, VERSION, WHOLE_NAME};
use crate::profile::{DECIMAL_DIGITS, FieldProfile, ObjectProfile, Profile};

/// What nests deeper than this stays BSON: other readers, and the parser of the layout, limit their recursion.
const MAX_DEPTH: usize = 16;
/// Where names are data, only those that one in so many objects has get columns.
const RARITY: u64 = 20;

impl Layout {
    pub fn new(documents: &Profile) -> Layout {
        let objects = documents.objects.as_deref();
        Layout {
            version: VERSION,
            document: record(
                objects.unwrap_or(&ObjectProfile::default()),
                documents.total(),
                0,
            ),
        }
    }

    /// Without the columns for field order and exact types. It warns of each field whose values are not all in the
    /// column of its name.
    pub fn plain(mut self, warn: &mut dyn FnMut(String)) -> Layout {
        make_plain(&mut self.document, "", warn);
        self
    }
}

fn make_plain(record: &mut Record, prefix: &str, warn: &mut dyn FnMut(String)) {
    fn visit(slot: &mut Slot, path: &str, warn: &mut dyn FnMut(String)) {
        slot.tag = None;
        if slot.columns.len() > 1 {
            let names: Vec<&str> = slot.columns.iter().map(|(name, _)| &**name).collect();
            warn(format!(
                "{path:?} has several types, so its values are in the columns {names:?}"
            ));
        }
        for (_, form) in &mut slot.columns {
            match form {
                Form::Object(record) => make_plain(record, &format!("{path}."), warn),
                Form::Array(items) => visit(items, &format!("{path}[]"), warn),
                _ => {}
            }
        }
    }
    // A struct needs some column.
    if !record.fields.is_empty() || record.whole.is_some() {
        record.order = None;
    }
    if let Some(column) = &record.whole {
        warn(format!(
            "some objects have rare or repeated names, and are BSON in the column \"{prefix}{column}\""
        ));
    }
    record
        .fields
        .iter_mut()
        .for_each(|(name, slot)| visit(slot, &format!("{prefix}{name}"), warn));
}

/// The names of the columns in one struct. Some readers take no notice of case, or refuse an empty name.
#[derive(Default)]
struct Names {
    taken: HashSet<String>,
}

impl Names {
    fn fresh(&mut self, wanted: &str) -> String {
        let mut candidates = (1..).map(|number| {
            if number == 1 {
                wanted.to_owned()
            } else {
                format!("{wanted}${number}")
            }
        });
        candidates
            .find(|name| !name.is_empty() && self.taken.insert(name.to_lowercase()))
            .expect("there are endless candidates")
    }
}

fn record(objects: &ObjectProfile, count: u64, depth: usize) -> Record {
    let is_kept = |&index: &u32| {
        let present = objects.fields[index as usize].values.total();
        !objects.is_wide() || (present > 1 && present * RARITY >= count)
    };
    let mut shapes: Vec<(Reverse<u64>, Vec<u32>)> = objects
        .shapes
        .iter()
        .map(|(shape, &count)| {
            (
                Reverse(count),
                shape.iter().copied().filter(is_kept).collect(),
            )
        })
        .collect();
    shapes.sort_unstable();
    let all = (0..objects.fields.len() as u32).filter(is_kept).collect();
    let usual = usual_order(shapes.iter().map(|(_, shape)| shape).chain([&all]));
    let places: HashMap<u32, usize> = usual.iter().copied().zip(0..).collect();
    let is_usual = |(_, shape): &(_, Vec<u32>)| shape.is_sorted_by_key(|index| places[index]);
    let mut names = Names::default();
    let own: Vec<String> = usual
        .iter()
        .map(|&index| names.fresh(&objects.fields[index as usize].name))
        .collect();
    let field = |(&index, column)| {
        let FieldProfile { name, values } = &objects.fields[index as usize];
        (
            name.to_string(),
            slot(column, values, count, &mut names, depth),
        )
    };
    let fields: Vec<(String, Slot)> = usual.iter().zip(own).map(field).collect();
    let whole = (objects.is_irregular || objects.is_wide()).then(|| names.fresh(WHOLE_NAME));
    // A struct needs some column.
    let has_order = objects.has_more_shapes
        || !shapes.iter().all(is_usual)
        || (fields.is_empty() && whole.is_none());
    Record {
        fields,
        order: has_order.then(|| names.fresh(ORDER_NAME)),
        whole,
        recovered: Vec::new(),
    }
}

/// One order of all fields that agrees with as many of the shapes as it can, the earlier first.
fn usual_order<'a>(shapes: impl Iterator<Item = &'a Vec<u32>>) -> Vec<u32> {
    let mut order = Vec::new();
    let mut placed = HashSet::<u32>::new();
    for shape in shapes {
        for (at, &field) in shape.iter().enumerate() {
            if placed.contains(&field) {
                continue;
            }
            let next = shape[at + 1..].iter().find(|later| placed.contains(*later));
            let place = next.and_then(|next| order.iter().rposition(|other| other == next));
            order.insert(place.unwrap_or(order.len()), field);
            placed.insert(field);
        }
    }
    order
}

/// A column that a field may need.
struct Candidate {
    /// How many values it would hold.
    count: u64,
    /// What follows the `$` in its name, unless it has the most values.
    suffix: &'static str,
    form: Form,
}

/// The columns that some of the values need, the fullest first.
fn candidates(values: &Profile, depth: usize) -> Vec<Candidate> {
    let mut all = Vec::new();
    let mut add = |count, suffix, form| {
        all.push(Candidate {
            count,
            suffix,
            form,
        })
    };
    for (kind, form) in [
        (Type::Bool, Form::Bool),
        (Type::Date, Form::Date),
        (Type::String, Form::String),
        (Type::ObjectId, Form::ObjectId),
    ] {
        add(values.count(kind), kind.name(), form);
    }
    add(values.plain_binaries, "binData", Form::Binary);
    add(values.uuids, "uuid", Form::Uuid);

    // Numbers share a column where it holds them all exactly, so that other tools sum and sort all of them.
    let ints = values.count(Type::Int);
    let longs = values.count(Type::Long);
    let doubles = values.count(Type::Double);
    match (doubles, longs) {
        (0, 0) => add(ints, "int", Form::Int),
        (0, _) => add(ints + longs, "long", Form::Long),
        _ if values.has_huge_long => {
            add(ints + doubles, "double", Form::Double);
            add(longs, "long", Form::Long);
        }
        _ => add(ints + longs + doubles, "double", Form::Double),
    }
    let mut overflows = false;
    if let Some(decimals) = values.fixed_points {
        let scale = decimals.greatest_scale;
        let digits = decimals.whole_digits + scale;
        let precision = digits.clamp(1, DECIMAL_DIGITS);
        overflows = digits > DECIMAL_DIGITS;
        add(
            decimals.count,
            "decimal",
            Form::Decimal { precision, scale },
        );
    }

    if depth < MAX_DEPTH {
        if let Some(objects) = &values.objects {
            let count = values.count(Type::Object);
            add(
                count,
                "object",
                Form::Object(record(objects, count, depth + 1)),
            );
        }
        if let Some(items) = &values.items {
            let names = &mut Names::default();
            let items = slot(ITEM_NAME.to_owned(), items, items.total(), names, depth + 1);
            add(
                values.count(Type::Array),
                "array",
                Form::Array(items.into()),
            );
        }
    }

    let held: u64 = all.iter().map(|column| column.count).sum();
    let rest = values.total() - values.count(Type::Null) - held;
    all.push(Candidate {
        count: rest.max(overflows.into()),
        suffix: "bson",
        form: Form::Raw,
    });
    all.retain(|column| column.count > 0);
    all.sort_by_key(|column| Reverse(column.count));
    all
}

/// Whether some number's column suggests another type or scale than it has.
fn widens_numbers(values: &Profile) -> bool {
    let has = |kind| values.count(kind) > 0;
    let widens_ints = has(Type::Int) && (has(Type::Long) || has(Type::Double));
    let widens_longs = has(Type::Long) && has(Type::Double) && !values.has_huge_long;
    let rescales = values
        .fixed_points
        .is_some_and(|decimals| decimals.least_scale < decimals.greatest_scale);
    widens_ints || widens_longs || rescales
}

/// The columns for the values of a field, which `count` objects have or lack. The most frequent type gets `name`.
fn slot(name: String, values: &Profile, count: u64, names: &mut Names, depth: usize) -> Slot {
    let mut candidates = candidates(values, depth).into_iter();
    let first = candidates.next().map_or(Form::Null, |first| first.form);
    // Once the metadata is lost, only tags tell BSON under the field's own name from binary data.
    let is_raw = matches!(first, Form::Raw);
    let mut columns = vec![(name.clone(), first)];
    for Candidate { suffix, form, .. } in candidates {
        columns.push((names.fresh(&format!("{name}${suffix}")), form));
    }
    let has_missing = values.total() < count;
    let has_null = values.count(Type::Null) > 0;
    let absent = match (has_missing, has_null) {
        (true, _) => Absent::Missing,
        (false, true) => Absent::Null,
        (false, false) => Absent::Never,
    };
    let has_tag = is_raw || (has_missing && has_null) || widens_numbers(values);
    Slot {
        columns,
        tag: has_tag.then(|| names.fresh(&format!("{name}$type"))),
        absent,
        is_tag_recovered: false,
    }
}
