//! One string among a million prices must not slow the others, so a column of several kinds is a dense union.
//!
//! ```text
//! values    7     7.5     ""      8.5     missing
//! kinds     Int   Double  String  Double  Missing
//! offsets   0     0       0       1       0
//! children  Int [7]   Double [7.5, 8.5]   String [""]   Missing x 1
//! ```

use std::sync::{Arc, OnceLock};

use arrow::buffer::BooleanBuffer;

use crate::{Column, Kind, Limit, Rows, cpu, masks};

pub(crate) type Children = [Option<Column>; Kind::COUNT];

/// It has two or more children. Each holds exactly the rows of its kind, in order, so a kernel can run on a child
/// as on any column: one odd value leaves the others on their fast path.
#[derive(Debug)]
pub struct Mixed {
    kinds: Vec<Kind>,
    /// Made when single rows are first asked for. Work on whole children needs none.
    offsets: OnceLock<Vec<u32>>,
    children: Children,
}

impl Mixed {
    /// The column whose rows have those kinds, and come in turn from the children.
    pub(crate) fn assemble(kinds: Vec<Kind>, mut children: Children) -> Column {
        children
            .iter_mut()
            .for_each(|child| drop(child.take_if(|child| child.is_empty())));
        if children.iter().flatten().count() < 2 {
            return children
                .into_iter()
                .flatten()
                .next()
                .unwrap_or(Column::missing(0));
        }
        Limit::ROWS.enforce(kinds.len());
        Column::Mixed(Arc::new(Mixed {
            kinds,
            offsets: OnceLock::new(),
            children,
        }))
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
        Kind::ALL
            .into_iter()
            .filter_map(|kind| Some((kind, self.child(kind)?)))
    }

    #[inline]
    pub(crate) fn offsets(&self) -> &[u32] {
        self.offsets
            .get_or_init(|| self.merge_values(|_, child| Vec::from_iter(0..child.len() as u32)))
    }

    /// The child that holds a row, and the row's number there.
    #[inline]
    pub fn locate(&self, row: usize) -> (&Column, usize) {
        (
            self.child(self.kinds[row])
                .expect("each row's kind has a child"),
            self.offsets()[row] as usize,
        )
    }

    pub(crate) fn mask_of(&self, kind: Kind) -> BooleanBuffer {
        masks::of(&self.kinds, |own| own == kind)
    }

    pub fn rows_of(&self, kind: Kind) -> Rows {
        Rows::of(&self.mask_of(kind))
    }

    /// Replaces each child by a column of the same length.
    pub fn try_map<E>(
        &self,
        mut map: impl FnMut(Kind, &Column) -> Result<Column, E>,
    ) -> Result<Column, E> {
        let parts = Kind::ALL.iter().map(|&kind| {
            self.child(kind)
                .map_or(Ok(Column::missing(0)), |part| map(kind, part))
        });
        let kinds: &[u8] = &cpu::map(&self.kinds, |kind| kind as u8);
        Ok(Column::merge_by_tags(
            kinds,
            parts.collect::<Result<_, E>>()?,
        ))
    }

    /// Puts what a function computes for the rows of each child in the order of all rows.
    pub fn merge_values<T: Copy>(&self, mut values: impl FnMut(Kind, &Column) -> Vec<T>) -> Vec<T> {
        let mut parts: Vec<(Kind, Vec<T>)> = self
            .children()
            .map(|(kind, child)| (kind, values(kind, child)))
            .collect();
        parts.sort_by_key(|(_, values)| values.len());
        // The commonest kind fills every row, with no branch, and the others then overwrite theirs.
        let (commonest, mut values) = parts.pop().expect("there are children");
        values.push(values[0]);
        let values = &values[..];
        let mut next = 0;
        let mut merged = cpu::map(&self.kinds, move |kind| {
            let value = values[next];
            next += usize::from(kind == commonest);
            value
        });
        for (kind, values) in parts {
            self.rows_of(kind)
                .iter()
                .zip(values)
                .for_each(|(&row, value)| merged[row as usize] = value);
        }
        merged
    }

    pub(crate) fn take(&self, rows: &Rows) -> Column {
        // Such as the new keys of a batch, which are not worth making the offsets for.
        if rows.is_empty() {
            return Column::missing(0);
        }
        let kinds: Vec<Kind> = rows.pick(&self.kinds);
        let offsets: Vec<u32> = rows.pick(self.offsets());
        let taken = |kind: Kind| {
            Some(
                self.child(kind)?
                    .take(&Rows::of(&masks::of(&kinds, |own| own == kind)).pick(&offsets)),
            )
        };
        let children = Kind::ALL.map(taken);
        Mixed::assemble(kinds, children)
    }
}
