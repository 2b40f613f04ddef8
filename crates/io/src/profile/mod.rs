//! What a collection holds at each path. Formats with one schema need it, and `aggrow schema` shows it.
//!
//! This file counts BSON a value at a time, which serves however odd a document is. `columns` counts typed columns.

mod columns;
mod digits;
mod profiler;
mod rarity;
mod room;
mod samples;

use aggrow_value::bson::{self, Element, Elements};
use aggrow_value::{Decimal, Name, Type};
pub use columns::objects_of;
pub use digits::Digits;
use digits::Magnitudes;
use hashbrown::HashMap;
pub use profiler::{BatchProfile, Profiler};
pub use rarity::Rarity;
use room::{Location, Room};
pub use samples::{Sample, Samples};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The most names and field orders that are told apart for one path. More than that are data, such as ids.
pub const MAX_NAMES: usize = 4096;
const MAX_SHAPES: usize = 1024;
/// How many more names than its widest object a path may have, and still have names that are not data.
const MAX_SPARE_NAMES: usize = 128;
/// The same for how many times the fields of its average object.
const MAX_NAMES_PER_FIELD: u64 = 32;
/// The most digits of a decimal column.
pub const DECIMAL_DIGITS: u8 = 38;

/// The values at one path.
#[derive(Default, Serialize, Deserialize)]
pub struct Profile {
    /// By [`place`].
    counts: [u64; 22],
    pub objects: Option<Box<ObjectProfile>>,
    pub items: Option<Box<Profile>>,
    /// The most items of one array.
    pub longest: u64,
    /// Whether there was no room to look inside some objects or arrays, so that `objects` and `items` do not tell all.
    pub has_unopened: bool,
    /// Whether some long is no double.
    pub has_huge_long: bool,
    /// How many of the binary values have the plain subtype, and how many are UUIDs.
    pub plain_binaries: u64,
    pub uuids: u64,
    pub fixed_points: Option<FixedPoints>,
    decimals: Digits,
    doubles: Magnitudes,
}

/// The decimals that have a [`fixed_point`].
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct FixedPoints {
    pub count: u64,
    pub least_scale: u8,
    pub greatest_scale: u8,
    /// The most digits before the point.
    pub whole_digits: u8,
}

pub struct FixedPoint {
    pub digits: i128,
    /// How many of them follow the point.
    pub scale: u8,
}

/// The kinds of binary data that the stored format tells apart.
#[derive(Clone, Copy, PartialEq)]
pub enum BinaryForm {
    Plain,
    Uuid,
    Other,
}

impl BinaryForm {
    /// A payload starts with a length and a subtype.
    pub const HEADER_BYTES: usize = 5;

    pub fn of(payload: &[u8]) -> BinaryForm {
        match payload {
            [_, _, _, _, 0, ..] => BinaryForm::Plain,
            [16, 0, 0, 0, 4, ..] => BinaryForm::Uuid,
            _ => BinaryForm::Other,
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct ObjectProfile {
    /// In the order of first appearance.
    pub fields: Vec<FieldProfile>,
    #[serde(
        serialize_with = "write_map",
        deserialize_with = "read_pairs::<_, Vec<u8>, _, _, _>"
    )]
    indexes: HashMap<Box<[u8]>, u32>,
    /// The fields past the most that are told apart.
    pub others: Option<Profile>,
    /// How many objects have each order of fields.
    #[serde(
        serialize_with = "write_map",
        deserialize_with = "read_pairs::<_, Vec<u32>, _, _, _>"
    )]
    pub shapes: HashMap<Vec<u32>, u64>,
    pub has_more_shapes: bool,
    pub has_empty: bool,
    widest: usize,
    /// Whether an object has a name twice, or an array with other names than its indexes.
    pub is_irregular: bool,
    /// The fields of the latest object, and for each field the number of the latest object that had it.
    latest: Vec<u32>,
    seen_in: Vec<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct FieldProfile {
    #[serde(serialize_with = "write_name", deserialize_with = "read_name")]
    pub name: Name,
    pub values: Profile,
    /// Whether some of its values may be among the `others`, having been profiled by another process.
    pub is_partial: bool,
}

fn write_name<S: Serializer>(name: &Name, out: S) -> Result<S::Ok, S::Error> {
    out.serialize_str(name)
}

fn read_name<'a, D: Deserializer<'a>>(from: D) -> Result<Name, D::Error> {
    String::deserialize(from).map(Name::from)
}

fn write_map<S: Serializer>(
    map: &HashMap<impl Serialize, impl Serialize>,
    out: S,
) -> Result<S::Ok, S::Error> {
    out.collect_seq(map)
}

fn read_pairs<'a, D: Deserializer<'a>, Written, Key, V, C>(from: D) -> Result<C, D::Error>
where
    Written: Deserialize<'a> + Into<Key>,
    V: Deserialize<'a>,
    C: IntoIterator<Item = (Key, V)> + FromIterator<(Key, V)>,
{
    Ok(Vec::<(Written, V)>::deserialize(from)?
        .into_iter()
        .map(|(key, value)| (key.into(), value))
        .collect())
}

fn place(kind: Type) -> usize {
    match kind {
        Type::MaxKey => 20,
        Type::MinKey => 21,
        _ => kind as usize,
    }
}

/// The elements of BSON that has been checked.
pub fn elements(document: &[u8]) -> impl Iterator<Item = Element<'_>> {
    Elements::of(document)
        .unwrap_or(Elements::within(&[]))
        .map_while(Result::ok)
}

/// Whether a value is no array, or one whose names are its indexes, as are those of the arrays in it.
pub fn has_plain_indexes(kind: Type, payload: &[u8]) -> bool {
    kind != Type::Array
        || elements(payload).enumerate().all(|(index, item)| {
            item.name == itoa::Buffer::new().format(index).as_bytes()
                && has_plain_indexes(item.kind, item.payload)
        })
}

/// Whether a long of that magnitude may be no double.
fn is_huge(magnitude: u64) -> bool {
    magnitude > 1 << 53
}

/// A decimal as a fixed-point number, if that gives back its very bits.
pub fn fixed_point(payload: &[u8]) -> Option<FixedPoint> {
    let decimal = Decimal::from_bytes(payload.try_into().ok()?);
    let (coefficient, exponent @ -30..=0) = decimal.parts()? else {
        return None;
    };
    let digits = if decimal.is_negative() {
        -(coefficient as i128)
    } else {
        coefficient as i128
    };
    let scale = -exponent as u8;
    let is_exact = Decimal::scaled(digits, exponent)?.to_bytes() == payload;
    is_exact.then_some(FixedPoint { digits, scale })
}

impl Profile {
    pub fn count(&self, kind: Type) -> u64 {
        self.counts[place(kind)]
    }

    pub fn total(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// Those of all its numbers.
    pub fn digits(&self) -> Digits {
        let mut digits = self.decimals;
        digits.merge(self.doubles.digits());
        if self.count(Type::Int) > 0 {
            digits.merge(Digits::of_integers(i32::MAX.ilog10() as i32 + 1));
        }
        if self.count(Type::Long) > 0 {
            digits.merge(Digits::of_integers(i64::MAX.ilog10() as i32 + 1));
        }
        digits
    }

    fn open_objects(&mut self, at: Location, room: &mut Room) -> Option<&mut ObjectProfile> {
        if self.objects.is_none() && !room.admits_objects(at) {
            self.has_unopened = true;
            return None;
        }
        Some(self.objects.get_or_insert_default())
    }

    fn open_items(&mut self, at: Location, room: &mut Room) -> Option<&mut Profile> {
        if self.items.is_none() && !room.admits_items(at) {
            self.has_unopened = true;
            return None;
        }
        Some(self.items.get_or_insert_default())
    }

    /// Adds a value, which has been checked.
    fn add(&mut self, kind: Type, payload: &[u8], at: Location, room: &mut Room) {
        self.counts[place(kind)] += 1;
        match kind {
            Type::Object => {
                let number = self.count(kind);
                if let Some(objects) = self.open_objects(at, room) {
                    objects.add(payload, number, at, room);
                }
            }
            Type::Array if let Some(items) = self.open_items(at, room) => {
                let mut length = 0;
                for item in elements(payload) {
                    items.add(item.kind, item.payload, at, room);
                    length += 1;
                }
                room.items += length;
                self.longest = self.longest.max(length as u64);
            }
            Type::Long if let Some(&long) = payload.first_chunk() => {
                self.has_huge_long |= is_huge(i64::from_le_bytes(long).unsigned_abs());
            }
            Type::Double if let Some(&bits) = payload.first_chunk() => {
                self.doubles.add(f64::from_le_bytes(bits));
            }
            Type::Binary => match BinaryForm::of(payload) {
                BinaryForm::Plain => self.plain_binaries += 1,
                BinaryForm::Uuid => self.uuids += 1,
                BinaryForm::Other => {}
            },
            Type::Decimal => self.add_decimal(payload),
            _ => {}
        }
    }

    /// Notes its digits, and does not count it.
    fn add_decimal(&mut self, payload: &[u8]) {
        let Some(&bits) = payload.first_chunk() else {
            return;
        };
        let own = Digits::of(Decimal::from_bytes(bits));
        self.decimals.merge(own);
        if let Some(FixedPoint { digits, scale }) = fixed_point(payload) {
            let is_bare_zero = digits == 0 && scale == 0;
            self.add_fixed_points(FixedPoints {
                count: 1,
                least_scale: scale,
                greatest_scale: scale,
                whole_digits: own.whole.max(is_bare_zero.into()) as u8,
            });
        }
    }

    fn add_fixed_points(&mut self, more: FixedPoints) {
        let Some(own) = &mut self.fixed_points else {
            self.fixed_points = Some(more);
            return;
        };
        own.count += more.count;
        own.least_scale = own.least_scale.min(more.least_scale);
        own.greatest_scale = own.greatest_scale.max(more.greatest_scale);
        own.whole_digits = own.whole_digits.max(more.whole_digits);
    }

    /// Adds the profile of later values.
    fn merge(&mut self, other: Profile, at: Location, room: &mut Room) {
        for (own, more) in self.counts.iter_mut().zip(other.counts) {
            *own += more;
        }
        self.has_huge_long |= other.has_huge_long;
        self.plain_binaries += other.plain_binaries;
        self.uuids += other.uuids;
        self.decimals.merge(other.decimals);
        self.doubles.merge(other.doubles);
        if let Some(more) = other.fixed_points {
            self.add_fixed_points(more);
        }
        self.longest = self.longest.max(other.longest);
        self.has_unopened |= other.has_unopened;
        if let Some(more) = other.items
            && let Some(items) = self.open_items(at, room)
        {
            items.merge(*more, at, room);
        }
        if let Some(more) = other.objects
            && let Some(objects) = self.open_objects(at, room)
        {
            objects.merge(*more, at, room);
        }
    }
}

impl ObjectProfile {
    /// Whether the names of that many objects are data. It visits each field.
    pub fn is_wide(&self, count: u64) -> bool {
        let present: u64 = self.fields.iter().map(|field| field.values.total()).sum();
        let usual = (MAX_NAMES_PER_FIELD * present).div_ceil(count.max(1));
        let expected = self.widest.min(usual as usize);
        self.others.is_some() || self.fields.len() > expected + MAX_SPARE_NAMES
    }

    /// `None` if the name is among the others.
    fn index(&mut self, name: &[u8], at: Location, room: &mut Room) -> Option<u32> {
        if let Some(&index) = self.indexes.get(name) {
            return Some(index);
        }
        let index = self.fields.len();
        if self.others.is_some() || index == MAX_NAMES || !room.admits_field(name, at) {
            room.refuse();
            return None;
        }
        self.indexes.insert(name.into(), index as u32);
        self.fields.push(FieldProfile {
            name: bson::utf8(name).unwrap_or_default().into(),
            values: Profile::default(),
            is_partial: false,
        });
        self.seen_in.push(0);
        Some(index as u32)
    }

    /// The profile and the location of the field with that index, or of the fields which have none.
    #[inline]
    fn values_at(&mut self, index: Option<u32>, at: Location) -> (&mut Profile, Location) {
        let Some(index) = index else {
            return (self.others.get_or_insert_default(), at.others());
        };
        let names = self.fields.len();
        let field = &mut self.fields[index as usize];
        (&mut field.values, at.field(field.name.as_bytes(), names))
    }

    /// `number` is greater than that of any object before.
    fn add(&mut self, document: &[u8], number: u64, at: Location, room: &mut Room) {
        let mut count = 0;
        for Element {
            kind,
            name,
            payload,
        } in elements(document)
        {
            self.is_irregular |= !has_plain_indexes(kind, payload);
            // Usually an object goes on as the one before it did.
            let guess = self
                .latest
                .get(count)
                .copied()
                .filter(|&guess| self.fields[guess as usize].name.as_bytes() == name);
            let Some(index) = guess.or_else(|| self.index(name, at, room)) else {
                let (others, inside) = self.values_at(None, at);
                others.add(kind, payload, inside, room);
                continue;
            };
            if std::mem::replace(&mut self.seen_in[index as usize], number) == number {
                self.is_irregular = true;
                continue;
            }
            let (values, inside) = self.values_at(Some(index), at);
            values.add(kind, payload, inside, room);
            if guess.is_none() {
                self.latest.truncate(count);
                self.latest.push(index);
            }
            count += 1;
        }
        let mut shape = std::mem::take(&mut self.latest);
        shape.truncate(count);
        self.add_shape(&shape, 1, room);
        self.latest = shape;
        self.widest = self.widest.max(count);
        self.has_empty |= count == 0;
    }

    fn add_shape(&mut self, shape: &[u32], count: u64, room: &mut Room) {
        if let Some(known) = self.shapes.get_mut(shape) {
            *known += count;
        } else if self.shapes.len() < MAX_SHAPES && room.admits_shape(shape) {
            self.shapes.insert(shape.to_vec(), count);
        } else {
            self.has_more_shapes = true;
        }
    }

    fn merge(&mut self, other: ObjectProfile, at: Location, room: &mut Room) {
        if other.others.is_some() {
            for field in &mut self.fields {
                field.is_partial |= !other.indexes.contains_key(field.name.as_bytes());
            }
        }
        let mut renumbered = Vec::new();
        for field in other.fields {
            let index = self.index(field.name.as_bytes(), at, room);
            let (values, inside) = self.values_at(index, at);
            values.merge(field.values, inside, room);
            if let Some(index) = index {
                self.fields[index as usize].is_partial |= field.is_partial;
            }
            renumbered.push(index);
        }
        // Not all may have room. A hash table's order would choose other ones in each run.
        let mut shapes = Vec::from_iter(other.shapes);
        shapes.sort_unstable_by(|(a, a_count), (b, b_count)| b_count.cmp(a_count).then(a.cmp(b)));
        for (shape, count) in shapes {
            let shape = shape.iter().filter_map(|&index| renumbered[index as usize]);
            self.add_shape(&shape.collect::<Vec<_>>(), count, room);
        }
        if let Some(others) = other.others {
            let (own, inside) = self.values_at(None, at);
            own.merge(others, inside, room);
        }
        self.has_more_shapes |= other.has_more_shapes;
        self.has_empty |= other.has_empty;
        self.is_irregular |= other.is_irregular;
        self.widest = self.widest.max(other.widest);
    }
}
