//! Stages read and set single fields, and MongoDB keeps their order in each document. So a column of objects is Arrow's
//! struct layout, with the order of each row's fields.
//!
//! ```text
//! rows      {a: 1, b: 2}   {b: 3, a: 4}   {b: 5}
//! fields    a [1, 4, missing]   b [2, 3, 5]
//! shapes    ids [0, 1, 2] into [[a, b], [b, a], [b]]        absent if every row has every field, in order
//! ```

use std::ops::Range;
use std::sync::Arc;

use aggrow_value::Name;
use arrow::buffer::BooleanBuffer;
use hashbrown::HashMap;

use crate::{Column, Kind, Rows};

/// Up to this many shapes, listing all that could occur is quicker than finding those that do.
const MAX_LISTED: usize = 64;

/// A row's shape may list a field whose value is missing. That field is not shown, but keeps its place in case a
/// later stage sets it, as in MongoDB. A name appears twice only if a document has it twice.
#[derive(Clone, Debug)]
pub struct Objects {
    pub len: usize,
    pub fields: Vec<(Name, Column)>,
    pub shapes: Option<Shapes>,
}

#[derive(Clone, Debug)]
pub struct Shapes {
    /// The shape of each row.
    pub ids: Rows,
    /// For each shape, indexes into the fields.
    pub orders: Arc<Vec<Vec<u32>>>,
}

impl Shapes {
    /// Shapes from numbered orders; `None` if the only order is that of all the fields.
    pub fn new(
        numbered: HashMap<Vec<u32>, u32>,
        fields: usize,
        ids: impl FnOnce() -> Vec<u32>,
    ) -> Option<Shapes> {
        if numbered
            .keys()
            .all(|order| order.iter().copied().eq(0..fields as u32))
        {
            return None;
        }
        let mut orders = vec![Vec::new(); numbered.len()];
        numbered
            .into_iter()
            .for_each(|(order, id)| orders[id as usize] = order);
        Some(Shapes {
            ids: ids().into(),
            orders: Arc::new(orders),
        })
    }
}

impl Objects {
    /// Objects that all have these fields, in this order.
    pub fn uniform(len: usize, fields: Vec<(Name, Column)>) -> Objects {
        debug_assert!(fields.iter().all(|(_, child)| child.len() == len));
        Objects {
            len,
            fields,
            shapes: None,
        }
    }

    pub fn get(&self, name: &str) -> Option<&Column> {
        self.fields
            .iter()
            .find(|(known, _)| &**known == name)
            .map(|(_, child)| child)
    }

    /// The fields that one row lists, in its order.
    #[inline]
    pub fn fields_of(&self, row: usize) -> impl Iterator<Item = (&str, &Column)> {
        let order = self
            .shapes
            .as_ref()
            .map(|shapes| &shapes.orders[shapes.ids[row] as usize][..]);
        (0..order.map_or(self.fields.len(), <[u32]>::len)).map(move |at| {
            let (name, child) = &self.fields[order.map_or(at, |order| order[at] as usize)];
            (&**name, child)
        })
    }

    /// Replaces a field in the rows that have a place for it, and appends it in the others.
    pub fn set(&mut self, name: &Name, column: Column) {
        let index = self
            .fields
            .iter()
            .position(|(known, _)| known == name)
            .unwrap_or(self.fields.len());
        match self.fields.get_mut(index) {
            Some((_, child)) => *child = column,
            None => self.fields.push((name.clone(), column)),
        }
        if let Some(shapes) = &mut self.shapes {
            let lacking = Arc::make_mut(&mut shapes.orders)
                .iter_mut()
                .filter(|order| !order.contains(&(index as u32)));
            lacking.for_each(|order| order.push(index as u32));
        }
    }

    /// Keeps the fields for which the function gives a column, with that column.
    pub fn filter_map(&self, mut map: impl FnMut(&Name, &Column) -> Option<Column>) -> Objects {
        let mut fields = Vec::new();
        let mut moved = Vec::with_capacity(self.fields.len());
        for (name, child) in &self.fields {
            let child = map(name, child);
            moved.push(child.is_some().then_some(fields.len() as u32));
            fields.extend(child.map(|child| (name.clone(), child)));
        }
        let shapes =
            self.shapes
                .clone()
                .filter(|_| !fields.is_empty())
                .map(|Shapes { ids, orders }| {
                    let renumbered = |order: &Vec<u32>| {
                        order
                            .iter()
                            .filter_map(|&index| moved[index as usize])
                            .collect()
                    };
                    let is_unchanged = fields.len() == self.fields.len();
                    Shapes {
                        ids,
                        orders: if is_unchanged {
                            orders
                        } else {
                            Arc::new(orders.iter().map(renumbered).collect())
                        },
                    }
                });
        Objects {
            len: self.len,
            fields,
            shapes,
        }
    }

    /// The same objects, in which a missing field has no place: one that is set later goes to the end.
    pub fn without_missing(mut self) -> Objects {
        let sparse = (0..)
            .zip(&self.fields)
            .filter(|(_, (_, child))| child.part(Kind::Missing).is_some());
        let sparse: Vec<(u32, BooleanBuffer)> = sparse
            .map(|(index, (_, child))| (index, child.mask_kinds(|kind| kind == Kind::Missing)))
            .collect();
        let known = self.shapes.as_ref().map_or(1, |shapes| shapes.orders.len());
        if sparse.len() < MAX_LISTED.ilog2() as usize && known << sparse.len() <= MAX_LISTED {
            sparse
                .iter()
                .for_each(|(index, mask)| self.double_shapes(*index, mask));
            return self;
        }
        if !sparse.is_empty() {
            self.shapes = Some(self.shapes_without(&sparse));
        }
        self
    }

    /// Each row's shape, without those of the fields whose masks have the row.
    fn shapes_without(&self, sparse: &[(u32, BooleanBuffer)]) -> Shapes {
        // For each row, a bit for each of those fields.
        let words = sparse.len().div_ceil(64);
        let mut lacking = vec![0u64; self.len * words];
        let mut bits = vec![None; self.fields.len()];
        for (bit, (field, mask)) in sparse.iter().enumerate() {
            bits[*field as usize] = Some(bit);
            for row in mask.set_indices() {
                lacking[row * words + bit / 64] |= 1 << (bit % 64);
            }
        }
        let all = Vec::from_iter(0..self.fields.len() as u32);
        let old = self.shapes.as_ref();
        let mut numbers = HashMap::new();
        let mut orders = Vec::new();
        let mut last: Option<(u32, &[u64], u32)> = None;
        let mut ids = Vec::with_capacity(self.len);
        for (row, lacks) in lacking.chunks_exact(words).enumerate() {
            let shape = old.map_or(0, |old| old.ids[row]);
            let add = || {
                let has = |bit: usize| lacks[bit / 64] >> (bit % 64) & 1 == 0;
                let stays = |&index: &u32| bits[index as usize].is_none_or(has);
                let order = old.map_or(&all, |old| &old.orders[shape as usize]);
                orders.push(order.iter().copied().filter(stays).collect());
                orders.len() as u32 - 1
            };
            let id = match last {
                Some((own, lacked, id)) if own == shape && lacked.iter().eq(lacks) => id,
                _ => *numbers.entry((shape, lacks)).or_insert_with(add),
            };
            last = Some((shape, lacks, id));
            ids.push(id);
        }
        Shapes {
            ids: ids.into(),
            orders: Arc::new(orders),
        }
    }

    /// Adds a copy of each shape without one field, for the rows that lack it.
    fn double_shapes(&mut self, field: u32, lacking: &BooleanBuffer) {
        let (mut ids, mut orders) = match self.shapes.take() {
            Some(Shapes { ids, orders }) => (ids.to_vec(), Arc::unwrap_or_clone(orders)),
            None => (
                vec![0; self.len],
                vec![(0..self.fields.len() as u32).collect()],
            ),
        };
        let known = orders.len();
        lacking
            .set_indices()
            .for_each(|row| ids[row] += known as u32);
        orders.extend_from_within(..);
        orders[known..]
            .iter_mut()
            .for_each(|order| order.retain(|&index| index != field));
        self.shapes = Some(Shapes {
            ids: ids.into(),
            orders: Arc::new(orders),
        });
    }

    /// Moves `_id` to the front of every row, as an import does.
    pub fn put_id_first(&mut self) {
        let Some(id) = self.fields.iter().position(|(name, _)| &**name == "_id") else {
            return;
        };
        let Some(shapes) = &mut self.shapes else {
            return self.fields[..=id].rotate_right(1);
        };
        for order in Arc::make_mut(&mut shapes.orders) {
            if let Some(at) = order.iter().position(|&index| index as usize == id) {
                order[..=at].rotate_right(1);
            }
        }
    }

    pub(crate) fn slice(&self, range: Range<usize>) -> Objects {
        let fields = self
            .fields
            .iter()
            .map(|(name, child)| (name.clone(), child.slice(range.clone())))
            .collect();
        let shapes = self.shapes.clone().map(|old| Shapes {
            ids: old.ids.slice(range.clone()),
            ..old
        });
        Objects {
            len: range.len(),
            fields,
            shapes,
        }
    }

    pub(crate) fn take(&self, rows: &Rows) -> Objects {
        let fields = self
            .fields
            .iter()
            .map(|(name, child)| (name.clone(), child.take(rows)))
            .collect();
        let shapes = self.shapes.as_ref().map(|old| Shapes {
            ids: rows.pick(&old.ids),
            orders: old.orders.clone(),
        });
        Objects {
            len: rows.len(),
            fields,
            shapes,
        }
    }
}

impl From<Objects> for Column {
    fn from(objects: Objects) -> Column {
        Column::Object(Arc::new(objects))
    }
}
