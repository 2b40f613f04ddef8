//! Chooses the columns for the documents that a profile describes.

use std::cmp::Reverse;

use aggrow_value::Type;
use hashbrown::HashSet;

use super::{Absent, Form, ITEM_NAME, Layout, ORDER_NAME, Record, Slot, VERSION, WHOLE_NAME};
use crate::profile::{DECIMAL_DIGITS, ObjectProfile, Profile};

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
}

impl Layout {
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
    record
        .order
        .take_if(|_| !record.fields.is_empty() || record.whole.is_some());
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
struct Names(HashSet<String>);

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
            .find(|name| !name.is_empty() && self.0.insert(name.to_lowercase()))
            .expect("there are endless candidates")
    }
}

fn record(objects: &ObjectProfile, count: u64, depth: usize) -> Record {
    let is_kept = |&index: &u32| {
        let present = objects.fields[index as usize].1.total();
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
    let (usual, places) = usual_order(
        shapes
            .iter()
            .map(|(_, shape)| shape.clone())
            .chain([(0..objects.fields.len() as u32).filter(is_kept).collect()]),
    );
    let is_usual = |(_, shape): &(_, Vec<u32>)| shape.is_sorted_by_key(|&index| places(index));
    let mut names = Names::default();
    let own: Vec<String> = usual
        .iter()
        .map(|&index| names.fresh(&objects.fields[index as usize].0))
        .collect();
    let field = |(&index, column)| {
        let (name, profile) = &objects.fields[index as usize];
        (
            name.to_string(),
            slot(column, profile, count, &mut names, depth),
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

/// One order of all fields that agrees with as many of the shapes as it can, the earlier first; and each field's place.
fn usual_order(shapes: impl Iterator<Item = Vec<u32>>) -> (Vec<u32>, impl Fn(u32) -> usize) {
    let (mut order, mut places) = (Vec::new(), HashSet::<u32>::new());
    for shape in shapes {
        for (at, &field) in shape.iter().enumerate() {
            if places.contains(&field) {
                continue;
            }
            let next = shape[at + 1..].iter().find(|later| places.contains(*later));
            let place = next.and_then(|next| order.iter().rposition(|other| other == next));
            order.insert(place.unwrap_or(order.len()), field);
            places.insert(field);
        }
    }
    let places: hashbrown::HashMap<u32, usize> = order.iter().copied().zip(0..).collect();
    (order, move |field| places[&field])
}

/// The columns for the values of a field, which `count` objects have or lack. The most frequent type gets `name`.
fn slot(name: String, values: &Profile, count: u64, names: &mut Names, depth: usize) -> Slot {
    let [ints, longs, doubles, nulls] =
        [Type::Int, Type::Long, Type::Double, Type::Null].map(|kind| values.count(kind));
    let plain = [
        (Type::Bool, Form::Bool),
        (Type::Date, Form::Date),
        (Type::String, Form::String),
        (Type::ObjectId, Form::ObjectId),
    ];
    let mut forms: Vec<(u64, &str, Form)> = plain
        .map(|(kind, form)| (values.count(kind), kind.name(), form))
        .into();
    forms.extend([
        (values.plain_binaries, "binData", Form::Binary),
        (values.uuids, "uuid", Form::Uuid),
    ]);
    // Numbers share a column where it holds them all exactly, so that other tools sum and sort all of them.
    let mut has_tag =
        (ints > 0 && longs + doubles > 0) || (longs > 0 && doubles > 0 && !values.has_huge_long);
    forms.extend(match (doubles, longs) {
        (0, 0) => vec![(ints, "int", Form::Int)],
        (0, _) => vec![(ints + longs, "long", Form::Long)],
        _ if values.has_huge_long => vec![
            (ints + doubles, "double", Form::Double),
            (longs, "long", Form::Long),
        ],
        _ => vec![(ints + longs + doubles, "double", Form::Double)],
    });
    let mut overflows = false;
    if let Some((count, least, scale, whole)) = values.fixed_points {
        (has_tag, overflows) = (has_tag || least < scale, whole + scale > DECIMAL_DIGITS);
        forms.push((
            count,
            "decimal",
            Form::Decimal {
                precision: (whole + scale).clamp(1, DECIMAL_DIGITS),
                scale,
            },
        ));
    }
    if depth < MAX_DEPTH {
        let (objects, arrays) = (values.count(Type::Object), values.count(Type::Array));
        forms.extend(values.objects.as_ref().map(|inner| {
            (
                objects,
                "object",
                Form::Object(record(inner, objects, depth + 1)),
            )
        }));
        let items = |items: &Profile| {
            slot(
                ITEM_NAME.to_owned(),
                items,
                items.total(),
                &mut Names::default(),
                depth + 1,
            )
        };
        forms.extend(
            values
                .items
                .as_ref()
                .map(|inner| (arrays, "array", Form::Array(items(inner).into()))),
        );
    }
    let rest = values.total() - nulls - forms.iter().map(|(count, ..)| count).sum::<u64>();
    forms.push((rest.max(overflows.into()), "bson", Form::Raw));
    forms.retain(|(count, ..)| *count > 0);
    forms.sort_by_key(|(count, ..)| Reverse(*count));
    let named = |(at, (_, kind, form))| {
        (
            if at == 0 {
                name.clone()
            } else {
                names.fresh(&format!("{name}${kind}"))
            },
            form,
        )
    };
    let mut columns: Vec<(String, Form)> = forms.into_iter().enumerate().map(named).collect();
    columns.extend(columns.is_empty().then(|| (name.clone(), Form::Null)));
    let absent = match (values.total() < count, nulls > 0) {
        (true, _) => Absent::Missing,
        (false, true) => Absent::Null,
        (false, false) => Absent::Never,
    };
    has_tag |= nulls > 0 && absent == Absent::Missing;
    // Once the metadata is lost, only tags tell BSON under the field's own name from binary data.
    has_tag |= matches!(columns[0].1, Form::Raw);
    Slot {
        columns,
        tag: has_tag.then(|| names.fresh(&format!("{name}$type"))),
        absent,
        is_tag_recovered: false,
    }
}
