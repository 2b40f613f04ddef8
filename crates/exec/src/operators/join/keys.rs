//! The values by which a document joins. An array on the path gives it several.

use aggrow_column::{Arrays, Column, Kind, Rows};
use aggrow_value::{Name, Path};

/// Keys, and the row that each belongs to. The rows rise.
pub struct JoinKeys {
    pub rows: Rows,
    /// The parts of each key.
    pub parts: Vec<Column>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    /// The values that a document looks for: an array stands for its items.
    Seeking,
    /// Those by which a query for equality finds it: an array itself too, and missing where the path breaks off.
    Sought,
}

impl JoinKeys {
    /// One key for each row.
    pub fn single(parts: Vec<Column>) -> JoinKeys {
        JoinKeys {
            rows: (0..parts[0].len() as u32).collect(),
            parts,
        }
    }

    /// The items of the rows that are arrays.
    pub fn items(column: &Column) -> JoinKeys {
        let Some(Column::Array(arrays)) = column.part(Kind::Array).map(Column::expanded) else {
            return JoinKeys::single(vec![Column::missing(0)]);
        };
        let arrays = arrays.contiguous();
        let rows = Rows::of(&column.mask_kinds(|kind| kind == Kind::Array));
        JoinKeys {
            rows: arrays.parents().pick(&rows),
            parts: vec![arrays.items.clone()],
        }
    }

    pub fn at(documents: &Column, path: &[Name], side: Side) -> JoinKeys {
        let mut found = Vec::new();
        collect(
            documents,
            (0..documents.len() as u32).collect(),
            path,
            side,
            &mut found,
        );
        JoinKeys::joined(found)
    }

    /// Whether each of `len` rows has just one.
    pub fn is_single(&self, len: usize) -> bool {
        self.rows.len() == len
            && (0..)
                .zip(self.rows.iter())
                .fold(true, |all, (row, &own)| all & (own == row))
    }

    /// The same, with null for each of `len` rows that has no key.
    pub fn or_null(self, len: usize) -> JoinKeys {
        if self.is_single(len) {
            return self;
        }
        let mut lacks = vec![true; len];
        self.rows
            .iter()
            .for_each(|&row| lacks[row as usize] = false);
        let lacking: Rows = (0..len as u32).filter(|&row| lacks[row as usize]).collect();
        JoinKeys::joined(vec![
            (self.rows, self.parts[0].clone()),
            (lacking.clone(), Column::null(lacking.len())),
        ])
    }

    /// The same, with null for the missing keys of each of `len` rows that also has another key. `$graphLookup`
    /// connects null to `{a: [{b: 1}, {}]}` at `a.b`, but not to a document that has no `a.b` at all.
    pub fn null_in_gaps(self, len: usize) -> JoinKeys {
        let values = &self.parts[0];
        if values.part(Kind::Missing).is_none() || self.is_single(len) {
            return self;
        }
        let is_missing = values.mask_kinds(|kind| kind == Kind::Missing);
        let mut has_value = vec![false; len];
        for key in (!&is_missing).set_indices() {
            has_value[self.rows[key] as usize] = true;
        }
        let kept: Rows = (0..self.rows.len() as u32)
            .filter(|&key| has_value[self.rows[key as usize] as usize])
            .collect();
        JoinKeys {
            rows: kept.pick(&self.rows),
            parts: vec![values.take(&kept).missing_as_null()],
        }
    }

    fn joined(mut found: Vec<(Rows, Column)>) -> JoinKeys {
        found.retain(|(rows, _)| !rows.is_empty());
        if let [(rows, values)] = &found[..] {
            return JoinKeys {
                rows: rows.clone(),
                parts: vec![values.clone()],
            };
        }
        let mut order: Vec<(u32, usize)> = Vec::new();
        for (part, (rows, _)) in found.iter().enumerate() {
            order.extend(rows.iter().map(|&row| (row, part)));
        }
        order.sort_by_key(|&(row, _)| row);
        let values = Column::merge(
            order.iter().map(|&(_, part)| part),
            found.into_iter().map(|(_, values)| values).collect(),
        );
        JoinKeys {
            rows: order.into_iter().map(|(row, _)| row).collect(),
            parts: vec![values],
        }
    }
}

/// Adds the values at a path below a column whose rows belong to `owners`.
fn collect(
    column: &Column,
    owners: Rows,
    path: &[Name],
    side: Side,
    found: &mut Vec<(Rows, Column)>,
) {
    match (column, path) {
        (Column::Mixed(mixed), _) => {
            for (kind, child) in mixed.children() {
                collect(child, mixed.rows_of(kind).pick(&owners), path, side, found);
            }
        }
        _ if column.kind() == Some(Kind::Array)
            && let Column::Array(arrays) = column.expanded() =>
        {
            if !path.is_empty() {
                collect_below_arrays(&arrays, owners, path, side, found);
                return;
            }
            let arrays = arrays.contiguous();
            found.push((arrays.parents().pick(&owners), arrays.items));
            if side == Side::Sought {
                found.push((owners, column.clone()));
            }
        }
        (_, []) => {
            if side == Side::Sought || column.kind() != Some(Kind::Missing) {
                found.push((owners, column.clone()));
            }
        }
        (_, [name, rest @ ..]) => collect(
            &column.descend(std::slice::from_ref(name)),
            owners,
            rest,
            side,
            found,
        ),
    }
}

/// The path's first name is a field of each object in the arrays, or the index of one item. In a query it may be both.
fn collect_below_arrays(
    arrays: &Arrays,
    owners: Rows,
    path: &[Name],
    side: Side,
    found: &mut Vec<(Rows, Column)>,
) {
    let index = Path::index(&path[0]);
    if side == Side::Sought || index.is_none() {
        let arrays = arrays.contiguous();
        let objects = Rows::of(&arrays.items.mask_kinds(Kind::is_object));
        let owners = objects.pick::<_, Rows>(&arrays.parents()).pick(&owners);
        collect(&arrays.items.take(&objects), owners, path, side, found);
    }
    let Some(index) = index else { return };
    let rest = &path[1..];
    let lengths = (0..).zip(arrays.lengths());
    let long_enough: Rows = lengths
        .filter(|&(_, length)| index < length as usize)
        .map(|(row, _)| row)
        .collect();
    let items = arrays.take_items(long_enough.iter().map(|&row| (row, index as u32)));
    let owners: Rows = long_enough.pick(&owners);
    if side == Side::Sought && rest.is_empty() {
        found.push((owners, items));
        return;
    }
    let goes_on = Rows::of(
        &items.mask_kinds(|kind| rest.is_empty() || kind.is_object() || kind == Kind::Array),
    );
    collect(
        &items.take(&goes_on),
        goes_on.pick(&owners),
        rest,
        side,
        found,
    );
}
