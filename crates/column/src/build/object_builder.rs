//! A query needs a few fields of each document, and its output must keep their order. So objects are built as a column
//! for each needed field, and a shape for each order that occurs.

use aggrow_value::bson::{self, Elements};
use aggrow_value::{Name, PathSet, Result};
use arrow::array::BinaryViewArray;
use hashbrown::HashMap;

use crate::layout::column::CHECKED;
use crate::{Builder, FieldPredictor, Objects, Shapes, Target};

/// How many more names than its widest document has a batch may have, and still be opened into columns. Past that
/// the names are data, such as ids, and the columns would be nearly all missing.
pub(crate) const MAX_OPEN_FIELDS: usize = 128;

/// Columns may have this many places for each value. Only one wide document among many narrow ones leaves more.
const MAX_PLACES_PER_VALUE: usize = 8;

/// Among more needed names than this, one is found by its hash.
const MAX_SEARCHED: usize = 16;

/// Whether columns for that many names would be nearly all missing, in rows that have that many values between them.
pub(crate) fn is_too_sparse(names: usize, widest: usize, values: usize, rows: usize) -> bool {
    let usual = MAX_PLACES_PER_VALUE * values / rows.max(1);
    names > widest.min(usual.max(MAX_OPEN_FIELDS)) + MAX_OPEN_FIELDS
}

#[derive(Default)]
pub struct ObjectBuilder {
    len: usize,
    names: Vec<Name>,
    /// Empty if the names are few.
    numbers: HashMap<Box<[u8]>, u32>,
    children: Vec<Builder>,
    /// The fields of the object being read, and of the one before it, whose shape is `previous_id`.
    current: Vec<u32>,
    previous: Vec<u32>,
    previous_id: u32,
    shapes: HashMap<Vec<u32>, u32>,
    /// Each row's shape, up to the last change of shape.
    ids: Vec<u32>,
    recent: [ShortShape; 16],
    pub predictor: FieldPredictor,
}

/// A shape of few fields, whose id is found without hashing a vector.
#[derive(Clone, Copy, Default)]
struct ShortShape {
    /// A byte for every field.
    key: u64,
    id: u32,
}

/// Compares short names without a call to `memcmp`.
#[inline(always)]
fn same(left: &[u8], right: &[u8]) -> bool {
    left.len() == right.len() && left.iter().zip(right).all(|(a, b)| a == b)
}

impl ObjectBuilder {
    pub(crate) fn new(fields: &[(Name, PathSet)]) -> ObjectBuilder {
        let (names, children) = fields
            .iter()
            .map(|(name, paths)| (name.clone(), Builder::new(paths)))
            .unzip();
        let mut numbers = HashMap::new();
        if fields.len() > MAX_SEARCHED {
            for (number, (name, _)) in (0..).zip(fields) {
                numbers.entry(name.as_bytes().into()).or_insert(number);
            }
        }
        ObjectBuilder {
            numbers,
            names,
            children,
            ..ObjectBuilder::default()
        }
    }

    pub(crate) fn emptied(&self) -> ObjectBuilder {
        let children = self.children.iter().map(Builder::emptied).collect();
        ObjectBuilder {
            names: self.names.clone(),
            numbers: self.numbers.clone(),
            children,
            ..ObjectBuilder::default()
        }
    }

    pub fn target(&self, name: &[u8]) -> Target {
        if !self.numbers.is_empty() {
            let number = self.numbers.get(name);
            return number.map_or(Target::Unneeded, |&number| Target::Field(number));
        }
        let index = self
            .names
            .iter()
            .position(|known| same(known.as_bytes(), name));
        index.map_or(Target::Unneeded, |index| Target::Field(index as u32))
    }

    /// The builder that takes a field's value; `None` if it is not needed, or the object has had it already.
    #[inline(always)]
    pub fn builder(&mut self, target: Target) -> Option<&mut Builder> {
        if let Target::Field(index) = target {
            self.child(index as usize)
        } else {
            None
        }
    }

    #[inline]
    pub fn field(&mut self, name: &[u8]) -> Option<&mut Builder> {
        self.builder(self.target(name))
    }

    #[inline(always)]
    fn child(&mut self, index: usize) -> Option<&mut Builder> {
        let child = &mut self.children[index];
        if child.len() > self.len {
            return None;
        }
        child.pad_to(self.len);
        self.current.push(index as u32);
        Some(child)
    }

    #[inline]
    pub fn end(&mut self) {
        let is_same =
            self.current.len() == self.previous.len() && self.current.iter().eq(&self.previous);
        if !is_same || self.len == 0 {
            self.change_shape();
        }
        self.current.clear();
        self.len += 1;
    }

    fn change_shape(&mut self) {
        self.ids.resize(self.len, self.previous_id);
        let is_short = self.current.len() < 8 && self.names.len() <= 256;
        let key = self
            .current
            .iter()
            .fold(1u64, |key, &field| key << 8 | u64::from(field));
        let recent = &mut self.recent[(key.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 60) as usize];
        if !is_short || recent.key != key {
            let next = self.shapes.len() as u32;
            recent.key = if is_short { key } else { 0 };
            recent.id = *self.shapes.entry_ref(&self.current[..]).or_insert(next);
        }
        self.previous_id = recent.id;
        std::mem::swap(&mut self.current, &mut self.previous);
    }

    /// Adds the document that is the first `len` of the bytes. Any more let it be read in whole vectors.
    pub fn push_bson(&mut self, bytes: &[u8], len: usize, depth: Option<usize>) -> Result<()> {
        Elements::of(&bytes[..len])?;
        let mut at = 4;
        let end = len - 1;
        let mut previous = FieldPredictor::START;
        loop {
            let (label, size) = match self
                .predictor
                .next_needed(&mut previous, bytes, &mut at, end)
            {
                Some(field) => field,
                None if at >= end => break,
                None => {
                    let (number, size) = self.unguessed(previous, &bytes[at..], end - at)?;
                    let label = *self.predictor.get(number);
                    previous = number;
                    at += label.len as usize;
                    (label, size)
                }
            };
            if let Some(child) = self.builder(label.target) {
                child.push_bson_from(
                    label.kind,
                    &bytes[at..],
                    size,
                    depth.map(|depth| depth + 1),
                )?;
            }
            at += size;
        }
        self.end();
        Ok(())
    }

    /// The number of the label that the bytes start with, and the size of its value. Both must fit in `room`.
    #[inline(never)]
    fn unguessed(&mut self, previous: u32, bytes: &[u8], room: usize) -> Result<(u32, usize)> {
        let number = match self.predictor.guess(previous, bytes) {
            Some(number) => number,
            None => self.learn_bson(previous, &bytes[..room])?,
        };
        let label = self.predictor.get(number);
        let rest = bytes
            .get(label.len as usize..room)
            .ok_or_else(bson::overrun)?;
        let size = bson::payload_length(label.kind, rest).filter(|&size| size <= rest.len());
        Ok((number, size.ok_or_else(bson::overrun)?))
    }

    #[cold]
    fn learn_bson(&mut self, previous: u32, rest: &[u8]) -> Result<u32> {
        let element = Elements::within(rest).next().ok_or_else(bson::overrun)??;
        let target = self.target(element.name);
        Ok(self.predictor.learn(
            previous,
            &rest[..element.name.len() + 2],
            target,
            element.kind,
        ))
    }

    /// Opens one level of documents, with a column for every name. `None` if their names have too little in common,
    /// or are more than `most`.
    pub(crate) fn open(documents: &BinaryViewArray, most: usize) -> Option<Objects> {
        let mut builder = ObjectBuilder::default();
        let mut indexes: HashMap<&[u8], Vec<usize>> = HashMap::new();
        let mut widest = 0;
        let mut values = 0;
        for document in documents.iter().flatten() {
            for element in Elements::of(document).expect(CHECKED) {
                let element = element.expect(CHECKED);
                let index = builder.find_or_add(element.name, &mut indexes);
                // A new column has a place for each earlier row, so a wide row must be stopped before its end.
                let is_new = index >= MAX_OPEN_FIELDS && builder.children[index].is_empty();
                let so_far = values + builder.current.len();
                if is_new && (index >= most || is_too_sparse(index, index, so_far, builder.len + 1))
                {
                    return None;
                }
                let child = builder.child(index).expect("the field is free in this row");
                child
                    .push_bson(element.kind, element.payload, None)
                    .expect(CHECKED);
            }
            widest = builder.current.len().max(widest);
            values += builder.current.len();
            builder.end();
            let names = builder.names.len();
            if names > MAX_OPEN_FIELDS && is_too_sparse(names, widest, values, builder.len) {
                return None;
            }
        }
        Some(builder.finish())
    }

    /// The first field of that name that the current object has not used.
    fn find_or_add<'a>(
        &mut self,
        name: &'a [u8],
        indexes: &mut HashMap<&'a [u8], Vec<usize>>,
    ) -> usize {
        // Usually an object goes on as the one before it did.
        if let Some(&guess) = self.previous.get(self.current.len())
            && indexes.len() == self.names.len()
            && same(self.names[guess as usize].as_bytes(), name)
            && self.children[guess as usize].len() <= self.len
        {
            return guess as usize;
        }
        let namesakes = indexes.entry(name).or_default();
        // They are used in order.
        let used = namesakes.partition_point(|&index| self.children[index].len() > self.len);
        namesakes.get(used).copied().unwrap_or_else(|| {
            namesakes.push(self.names.len());
            self.names.push(bson::utf8(name).expect(CHECKED).into());
            self.children.push(Builder::default());
            self.names.len() - 1
        })
    }

    pub(crate) fn finish(mut self) -> Objects {
        self.children
            .iter_mut()
            .for_each(|child| child.pad_to(self.len));
        let mut fields: Vec<_> = self
            .names
            .into_iter()
            .zip(self.children.into_iter().map(Builder::finish))
            .collect();
        if self.shapes.len() == 1 {
            let in_order = self
                .previous
                .iter()
                .map(|&index| fields[index as usize].clone());
            return Objects::uniform(self.len, in_order.collect());
        }
        if self.len == 0 {
            fields.clear();
        }
        self.ids.resize(self.len, self.previous_id);
        Objects {
            len: self.len,
            shapes: Shapes::new(self.shapes, fields.len(), || self.ids),
            fields,
        }
    }
}
