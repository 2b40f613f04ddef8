//! What a collection holds at each path. Formats with one schema need it, and `aggrow schema` shows it.

use aggrow_value::bson::{self, Element, Elements};
use aggrow_value::{Decimal, Name, Type};
use hashbrown::HashMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The most names and field orders that are told apart for one path. More than that are data, such as ids.
const MAX_NAMES: usize = 4096;
const MAX_SHAPES: usize = 1024;
/// How many more names than its widest object a path may have, and still have names that are not data.
const MAX_SPARE_NAMES: usize = 128;
/// The most digits of a decimal column.
pub const DECIMAL_DIGITS: u8 = 38;

/// The values at one path.
#[derive(Default, Serialize, Deserialize)]
pub struct Profile {
    /// By [`place`].
    counts: [u64; 22],
    pub objects: Option<Box<ObjectProfile>>,
    pub items: Option<Box<Profile>>,
    /// Whether some long is no double.
    pub has_huge_long: bool,
    /// How many of the binary values have the plain subtype, and how many are UUIDs.
    pub plain_binaries: u64,
    pub uuids: u64,
    /// Of the decimals with `fixed_point`: how many, their least and greatest scale, and the most whole digits.
    pub fixed_points: Option<(u64, u8, u8, u8)>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct ObjectProfile {
    /// In the order of first appearance.
    #[serde(
        serialize_with = "write_fields",
        deserialize_with = "read_pairs::<_, String, _, _, _>"
    )]
    pub fields: Vec<(Name, Profile)>,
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

fn write_fields<S: Serializer>(fields: &[(Name, Profile)], out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(fields.iter().map(|(name, profile)| (&**name, profile)))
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

/// A decimal's digits and how many of them follow the point, if those give back its very bits.
pub fn fixed_point(payload: &[u8]) -> Option<(i128, u8)> {
    let decimal = Decimal::from_bytes(payload.try_into().ok()?);
    let (coefficient, exponent @ -30..=0) = decimal.parts()? else {
        return None;
    };
    let digits = if decimal.is_negative() {
        -(coefficient as i128)
    } else {
        coefficient as i128
    };
    (Decimal::scaled(digits, exponent)?.to_bytes() == payload).then_some((digits, -exponent as u8))
}

impl Profile {
    pub fn count(&self, kind: Type) -> u64 {
        self.counts[place(kind)]
    }

    pub fn total(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// Adds a value, which has been checked.
    pub fn add(&mut self, kind: Type, payload: &[u8]) {
        self.counts[place(kind)] += 1;
        match (kind, payload) {
            (Type::Object, _) => self
                .objects
                .get_or_insert_default()
                .add(payload, self.counts[place(kind)]),
            (Type::Array, _) => {
                let items = self.items.get_or_insert_default();
                elements(payload).for_each(|item| items.add(item.kind, item.payload));
            }
            (Type::Long, _) => {
                self.has_huge_long |= payload
                    .first_chunk()
                    .is_some_and(|&long| i64::from_le_bytes(long).unsigned_abs() > 1 << 53)
            }
            (Type::Binary, [_, _, _, _, 0, ..]) => self.plain_binaries += 1,
            (Type::Binary, [16, 0, 0, 0, 4, ..]) => self.uuids += 1,
            (Type::Decimal, _) if let Some((digits, scale)) = fixed_point(payload) => {
                let whole = (digits.unsigned_abs().checked_ilog10().unwrap_or(0) as u8 + 1)
                    .saturating_sub(scale);
                self.add_fixed_points(Some((1, scale, scale, whole)));
            }
            _ => {}
        }
    }

    fn add_fixed_points(&mut self, more: Option<(u64, u8, u8, u8)>) {
        let both = self.fixed_points.into_iter().chain(more);
        self.fixed_points =
            both.reduce(|a, b| (a.0 + b.0, a.1.min(b.1), a.2.max(b.2), a.3.max(b.3)));
    }

    /// Adds the profile of later values.
    pub fn merge(&mut self, other: Profile) {
        self.counts
            .iter_mut()
            .zip(other.counts)
            .for_each(|(own, more)| *own += more);
        self.has_huge_long |= other.has_huge_long;
        (self.plain_binaries, self.uuids) = (
            self.plain_binaries + other.plain_binaries,
            self.uuids + other.uuids,
        );
        self.add_fixed_points(other.fixed_points);
        other
            .items
            .into_iter()
            .for_each(|items| self.items.get_or_insert_default().merge(*items));
        other
            .objects
            .into_iter()
            .for_each(|objects| self.objects.get_or_insert_default().merge(*objects));
    }
}

impl ObjectProfile {
    /// Whether its names are data.
    pub fn is_wide(&self) -> bool {
        self.others.is_some() || self.fields.len() > self.widest + MAX_SPARE_NAMES
    }

    fn index(&mut self, name: &[u8]) -> Option<u32> {
        if let Some(&index) = self.indexes.get(name) {
            return Some(index);
        }
        let index = (self.fields.len() < MAX_NAMES).then_some(self.fields.len() as u32)?;
        self.indexes.insert(name.into(), index);
        self.fields.push((
            bson::utf8(name).unwrap_or_default().into(),
            Profile::default(),
        ));
        self.seen_in.push(0);
        Some(index)
    }

    fn add(&mut self, document: &[u8], number: u64) {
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
                .filter(|&guess| self.fields[guess as usize].0.as_bytes() == name);
            let Some(index) = guess.or_else(|| self.index(name)) else {
                self.others.get_or_insert_default().add(kind, payload);
                continue;
            };
            if std::mem::replace(&mut self.seen_in[index as usize], number) == number {
                self.is_irregular = true;
                continue;
            }
            self.fields[index as usize].1.add(kind, payload);
            if guess.is_none() {
                self.latest.truncate(count);
                self.latest.push(index);
            }
            count += 1;
        }
        let mut shape = std::mem::take(&mut self.latest);
        shape.truncate(count);
        self.add_shape(&shape, 1);
        (self.latest, self.widest, self.has_empty) =
            (shape, self.widest.max(count), self.has_empty | (count == 0));
    }

    fn add_shape(&mut self, shape: &[u32], count: u64) {
        match (self.shapes.len() < MAX_SHAPES, self.shapes.get_mut(shape)) {
            (_, Some(known)) => *known += count,
            (true, None) => _ = self.shapes.insert(shape.to_vec(), count),
            (false, None) => self.has_more_shapes = true,
        }
    }

    fn merge(&mut self, other: ObjectProfile) {
        let mut renumbered = Vec::new();
        for (name, profile) in other.fields {
            let index = self.index(name.as_bytes());
            index
                .map_or_else(
                    || self.others.get_or_insert_default(),
                    |index| &mut self.fields[index as usize].1,
                )
                .merge(profile);
            renumbered.push(index);
        }
        for (shape, count) in other.shapes {
            self.add_shape(
                &shape
                    .iter()
                    .filter_map(|&index| renumbered[index as usize])
                    .collect::<Vec<_>>(),
                count,
            );
        }
        other
            .others
            .into_iter()
            .for_each(|others| self.others.get_or_insert_default().merge(others));
        self.has_more_shapes |= other.has_more_shapes;
        self.has_empty |= other.has_empty;
        self.is_irregular |= other.is_irregular;
        self.widest = self.widest.max(other.widest);
    }
}
