//! Chooses the columns for the documents that a profile describes.
//!
//! Any field can do without a column, since `$document` then has its object. So the columns are bounded twice: in all,
//! and in how many of them are [rare](Rarity).

use std::cmp::Reverse;

use aggrow_value::Type;
use hashbrown::{HashMap, HashSet};

use super::{
    Absent, Form, ITEM_NAME, Layout, Library, ORDER_NAME, Record, Slot, VERSION, WHOLE_NAME,
};
use crate::profile::{DECIMAL_DIGITS, FieldProfile, ObjectProfile, Profile, Rarity};

/// What nests deeper than this stays BSON: other readers, and the parser of the layout, limit their recursion.
const MAX_DEPTH: usize = 16;
/// Besides the `$order` and `$document` of the documents themselves.
const MAX_COLUMNS: usize = 4096;
/// A document is never divided, so a rare column counts once more for each so many cells that one may have in it.
const CELLS_OF_A_DOCUMENT: u64 = 4096;
/// Every item of the longest array has a cell for each field that any item has. So those cells are bounded, but a few
/// fields get columns however long it is.
const MAX_CELLS_OF_A_DOCUMENT: u64 = 1 << 23;
const MIN_ITEM_FIELDS: u64 = 16;

impl Layout {
    pub fn new(documents: &Profile) -> Layout {
        Layout::design(documents, None)
    }

    /// For a file, or for a data frame of that library.
    pub(super) fn design(documents: &Profile, frame: Option<Library>) -> Layout {
        let none = ObjectProfile::default();
        let objects = documents.objects.as_deref().unwrap_or(&none);
        let top = Level {
            depth: 0,
            cells: documents.total(),
            cells_of_one: 1,
        };
        let max_rare_columns = documents.max_rare_columns();
        let design = |rarity| {
            let mut designer = Designer::new(rarity, frame);
            let record = designer.record(objects, documents.total(), top);
            let fits = !designer.has_run_out && designer.rare_columns <= max_rare_columns;
            (record, fits)
        };
        let generous = Rarity::steps().map(design).find(|&(_, fits)| fits);
        let (document, _) = generous.unwrap_or_else(|| design(Rarity::COMMON));
        Layout {
            version: VERSION,
            document,
        }
    }
}

/// The names of the columns in one struct. Some readers take no notice of case, or refuse an empty name.
#[derive(Default)]
struct Names {
    taken: HashSet<String>,
    /// For each name that was wanted, in lowercase, how many of its candidates have been tried.
    tried: HashMap<String, u32>,
}

impl Names {
    fn fresh(&mut self, wanted: &str) -> String {
        let tried = self.tried.entry(wanted.to_lowercase()).or_default();
        loop {
            *tried += 1;
            let name = match *tried {
                1 => wanted.to_owned(),
                number => format!("{wanted}${number}"),
            };
            if !name.is_empty() && self.taken.insert(name.to_lowercase()) {
                return name;
            }
        }
    }
}

/// Where some columns lie.
#[derive(Clone, Copy)]
struct Level {
    depth: usize,
    /// How many cells each has: one for each document, or for each item of the lists around it.
    cells: u64,
    /// The most of those that may belong to one document.
    cells_of_one: u64,
}

impl Level {
    fn in_objects(self) -> Level {
        Level {
            depth: self.depth + 1,
            ..self
        }
    }

    fn in_arrays(self, arrays: &Profile, items: &Profile) -> Level {
        Level {
            depth: self.depth + 1,
            cells: self.cells.max(items.total()),
            cells_of_one: self
                .cells_of_one
                .saturating_mul(arrays.longest)
                .min(items.total()),
        }
    }
}

/// One attempt at a layout.
struct Designer {
    rarity: Rarity,
    frame: Option<Library>,
    columns: usize,
    rare_columns: u64,
    has_run_out: bool,
}

impl Designer {
    fn new(rarity: Rarity, frame: Option<Library>) -> Designer {
        Designer {
            rarity,
            frame,
            columns: 0,
            rare_columns: 0,
            has_run_out: false,
        }
    }

    /// Whether a field with those values gets columns, which are then counted.
    fn admits(&mut self, values: &Profile, count: u64, level: Level) -> bool {
        if !self.rarity.admits(values.total(), level.cells) {
            return false;
        }
        let columns = own_columns(values, count, level.depth, self.frame);
        if self.columns + columns > MAX_COLUMNS {
            self.has_run_out = true;
            return false;
        }
        self.columns += columns;
        if !Rarity::COMMON.admits(values.total(), level.cells) {
            self.rare_columns += columns as u64 * (1 + level.cells_of_one / CELLS_OF_A_DOCUMENT);
        }
        true
    }

    fn record(&mut self, objects: &ObjectProfile, count: u64, level: Level) -> Record {
        let is_wide = objects.is_wide(count);
        // An object's own fields are all admitted before any field inside them.
        let mut room = (MAX_CELLS_OF_A_DOCUMENT / level.cells_of_one.max(1)).max(MIN_ITEM_FIELDS);
        let admit = |field: &FieldProfile| {
            let present = field.values.total();
            let is_data = is_wide && (present == 1 || !Rarity::COMMON.admits(present, count));
            let is_wanted = !is_data && !field.is_partial && room > 0;
            let is_admitted = is_wanted && self.admits(&field.values, count, level);
            room -= u64::from(is_admitted);
            is_admitted
        };
        let kept: Vec<bool> = objects.fields.iter().map(admit).collect();
        let is_kept = |&index: &u32| kept[index as usize];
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
            let FieldProfile { name, values, .. } = &objects.fields[index as usize];
            (
                name.to_string(),
                self.slot(column, values, count, &mut names, level),
            )
        };
        let fields: Vec<(String, Slot)> = usual.iter().zip(own).map(field).collect();
        let has_whole = objects.is_irregular || is_wide || kept.contains(&false);
        let whole = has_whole.then(|| names.fresh(WHOLE_NAME));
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

    /// The columns for the values of a field, which `count` objects have or lack. The most frequent type gets `name`.
    fn slot(
        &mut self,
        name: String,
        values: &Profile,
        count: u64,
        names: &mut Names,
        level: Level,
    ) -> Slot {
        let candidates = candidates(values, level.depth, self.frame);
        let has_tag = needs_tag(values, count, &candidates);
        let mut columns = Vec::new();
        for Candidate {
            count,
            suffix,
            content,
        } in candidates
        {
            let column = if columns.is_empty() {
                name.clone()
            } else {
                names.fresh(&format!("{name}${suffix}"))
            };
            let form = match content {
                Content::Flat(form) => form,
                Content::Objects(objects) => {
                    Form::Object(self.record(objects, count, level.in_objects()))
                }
                Content::Items(items) => {
                    let names = &mut Names::default();
                    let inside = level.in_arrays(values, items);
                    let items =
                        self.slot(ITEM_NAME.to_owned(), items, items.total(), names, inside);
                    Form::Array(items.into())
                }
            };
            columns.push((column, form));
        }
        if columns.is_empty() {
            columns.push((name.clone(), Form::Null));
        }
        let absent = match (values.total() < count, values.count(Type::Null) > 0) {
            (true, _) => Absent::Missing,
            (false, true) => Absent::Null,
            (false, false) => Absent::Never,
        };
        Slot {
            columns,
            tag: has_tag.then(|| names.fresh(&format!("{name}$type"))),
            absent,
            is_tag_recovered: false,
            frame: self.frame,
        }
    }
}

/// How many columns a field may need, apart from those of the fields inside it.
fn own_columns(values: &Profile, count: u64, depth: usize, frame: Option<Library>) -> usize {
    let candidates = candidates(values, depth, frame);
    let columns = candidates.iter().map(|candidate| match candidate.content {
        Content::Flat(_) => 1,
        // `$order` and `$document`.
        Content::Objects(_) => 2,
        Content::Items(items) => own_columns(items, items.total(), depth + 1, frame),
    });
    columns.sum::<usize>().max(1) + usize::from(needs_tag(values, count, &candidates))
}

/// One order of all fields that agrees with as many of the shapes as it can, the earlier first.
fn usual_order<'a>(shapes: impl Iterator<Item = &'a Vec<u32>>) -> Vec<u32> {
    let mut order = Vec::new();
    let mut placed = HashSet::<u32>::new();
    for shape in shapes {
        // New fields go before the next one of their shape that has a place, or else last.
        let mut new = Vec::new();
        for &field in shape {
            if placed.insert(field) {
                new.push(field);
            } else if !new.is_empty() {
                let place = order.iter().position(|&other| other == field);
                let place = place.expect("it has been placed");
                order.splice(place..place, new.drain(..));
            }
        }
        order.append(&mut new);
    }
    order
}

enum Content<'a> {
    Flat(Form),
    Objects(&'a ObjectProfile),
    Items(&'a Profile),
}

/// A column that a field may need.
struct Candidate<'a> {
    /// How many values it would hold.
    count: u64,
    /// What follows the `$` in its name, unless it has the most values.
    suffix: &'static str,
    content: Content<'a>,
}

/// The columns that some of the values need, the fullest first.
fn candidates(values: &Profile, depth: usize, frame: Option<Library>) -> Vec<Candidate<'_>> {
    let mut all = Vec::new();
    let mut add = |count, suffix, form| {
        all.push(Candidate {
            count,
            suffix,
            content: Content::Flat(form),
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
    let decimals = values.count(Type::Decimal);
    match (doubles, longs) {
        _ if let Some(library) = frame.filter(|_| decimals > 0) => {
            let form = library.numbers(values.digits());
            add(ints + longs + doubles + decimals, "decimal", form);
        }
        (0, 0) => add(ints, "int", Form::Int),
        (0, _) => add(ints + longs, "long", Form::Long),
        _ if values.has_huge_long => {
            add(ints + doubles, "double", Form::Double);
            add(longs, "long", Form::Long);
        }
        _ => add(ints + longs + doubles, "double", Form::Double),
    }
    let mut overflows = false;
    if let Some(decimals) = values.fixed_points.filter(|_| frame.is_none()) {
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

    if frame == Some(Library::Pandas) {
        for kind in [Type::Object, Type::Array] {
            add(values.count(kind), kind.name(), Form::Encoded(kind));
        }
    } else if depth < MAX_DEPTH && !values.has_unopened {
        all.extend(values.objects.as_deref().map(|objects| Candidate {
            count: values.count(Type::Object),
            suffix: "object",
            content: Content::Objects(objects),
        }));
        all.extend(values.items.as_deref().map(|items| Candidate {
            count: values.count(Type::Array),
            suffix: "array",
            content: Content::Items(items),
        }));
    }

    let held: u64 = all.iter().map(|column| column.count).sum();
    let rest = values.total() - values.count(Type::Null) - held;
    all.push(Candidate {
        count: rest.max(overflows.into()),
        suffix: "bson",
        content: Content::Flat(Form::Raw),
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

/// Whether the values of a field, which `count` objects have or lack, need a `$type` column beside those.
fn needs_tag(values: &Profile, count: u64, columns: &[Candidate<'_>]) -> bool {
    // Once the metadata is lost, only tags tell BSON under the field's own name from binary data.
    let is_raw = columns
        .first()
        .is_some_and(|first| matches!(first.content, Content::Flat(Form::Raw)));
    let has_missing = values.total() < count;
    is_raw || (has_missing && values.count(Type::Null) > 0) || widens_numbers(values)
}
