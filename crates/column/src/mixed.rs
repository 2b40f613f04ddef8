//! A column of several kinds: a dense union.
//!
//! ```text
//! values    7     7.5     ""      8.5     missing
//! kinds     Int   Double  String  Double  Missing
//! offsets   0     0       0       1       0
//! children  Int [7]   Double [7.5, 8.5]   String [""]   Missing x 1
//! ```

use std::sync::Arc;

use arrow::buffer::{BooleanBuffer, ScalarBuffer};

use crate::{Column, Kind, Rows};

pub(crate) type Children = [Option<Column>; Kind::COUNT];

/// It has two or more children. Each holds exactly the rows of its kind, in order, so a kernel can run on a child
/// as on any column: one odd value leaves the others on their fast path.
#[derive(Debug)]
pub struct Mixed {
    kinds: Vec<Kind>,
    offsets: ScalarBuffer<u32>,
    children: Children,
}

impl Mixed {
    /// The column whose rows have those kinds, and come in turn from the children.
    pub(crate) fn assemble(kinds: Vec<Kind>, mut children: Children) -> Column {
        children.iter_mut().for_each(|child| drop(child.take_if(|child| child.is_empty())));
        if children.iter().flatten().count() < 2 {
            return children.into_iter().flatten().next().unwrap_or(Column::missing(0));
        }
        let offsets = ranks(kinds.iter().map(|&kind| kind as usize), &mut [0; Kind::COUNT]).into();
        Column::Mixed(Arc::new(Mixed { kinds, offsets, children }))
    }

    #[inline]
    pub fn kinds(&self) -> &[Kind] {
        &self.kinds
    }

    #[inline]
    pub fn child(&self, kind: Kind) -> Option<&Column> {
        self.children[kind as usize].as_ref()
    }

    pub fn children(&self) -> impl Iterator<Item = (Kind, &Column)> {
        Kind::ALL.into_iter().filter_map(|kind| Some((kind, self.child(kind)?)))
    }

    /// The child that holds a row, and the row's number there.
    #[inline]
    pub fn locate(&self, row: usize) -> (&Column, usize) {
        (self.child(self.kinds[row]).expect("each row's kind has a child"), self.offsets[row] as usize)
    }

    pub fn rows_of(&self, kind: Kind) -> Rows {
        Rows::of(&BooleanBuffer::collect_bool(self.kinds.len(), |row| self.kinds[row] == kind))
    }

    /// Replaces each child by a column of the same length.
    pub fn try_map<E>(&self, mut map: impl FnMut(Kind, &Column) -> Result<Column, E>) -> Result<Column, E> {
        let parts =
            Kind::ALL.iter().map(|&kind| self.child(kind).map_or(Ok(Column::missing(0)), |part| map(kind, part)));
        Ok(Column::merge(self.kinds.iter().map(|&kind| kind as usize), parts.collect::<Result<_, E>>()?))
    }

    /// Puts what was computed for each child in the order of the rows.
    pub fn merge_values<T: Copy>(&self, parts: &[Vec<T>; Kind::COUNT], out: &mut Vec<T>) {
        out.extend(self.kinds.iter().zip(&self.offsets).map(|(&kind, &offset)| parts[kind as usize][offset as usize]));
    }

    pub(crate) fn merge_masks(&self, masks: &[Option<BooleanBuffer>; Kind::COUNT]) -> BooleanBuffer {
        BooleanBuffer::collect_bool(self.kinds.len(), |row| {
            masks[self.kinds[row] as usize].as_ref().is_some_and(|mask| mask.value(self.offsets[row] as usize))
        })
    }

    pub(crate) fn take(&self, rows: &Rows) -> Column {
        let kinds: Vec<Kind> = rows.pick(&self.kinds);
        let mut inner = self
            .children
            .each_ref()
            .map(|child| Vec::with_capacity(child.as_ref().map_or(0, |child| child.len().min(rows.len()))));
        kinds.iter().zip(rows.iter()).for_each(|(&kind, &row)| inner[kind as usize].push(self.offsets[row as usize]));
        let taken = |kind: Kind| Some(self.child(kind)?.take(&std::mem::take(&mut inner[kind as usize]).into()));
        Mixed::assemble(kinds, Kind::ALL.map(taken))
    }
}

/// Numbers each row within its class, counting on from `next`.
pub(crate) fn ranks(classes: impl Iterator<Item = usize>, next: &mut [u32]) -> Vec<u32> {
    let rank = |class: usize| {
        next[class] += 1;
        next[class] - 1
    };
    classes.map(rank).collect()
}
