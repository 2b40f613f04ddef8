//! The values by which a document joins. An array on the path gives it several.

use aggrow_column::{Column, Kind, Rows};
use aggrow_value::{Name, Path};

/// Keys, and the row that each belongs to. The rows rise.
pub struct Keys {
    pub rows: Rows,
    /// The parts of each key.
    pub parts: Vec<Column>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Reading {
    /// What a document offers: an array stands for its items.
    Offered,
    /// What a query for equality would find: an array itself too, and missing where the path breaks off.
    Queried,
}

impl Keys {
    /// One key for each row.
    pub fn single(parts: Vec<Column>) -> Keys {
        Keys {
            rows: (0..parts[0].len() as u32).collect(),
            parts,
        }
    }

    /// The items of the rows that are arrays.
    pub fn items(column: &Column) -> Keys {
        let Some(Column::Array(arrays)) = column.part(Kind::Array).map(Column::expanded) else {
            return Keys::single(vec![Column::missing(0)]);
        };
        let arrays = arrays.contiguous();
        let rows = Rows::of(&column.mask_kinds(|kind| kind == Kind::Array));
        Keys {
            rows: arrays.parents().pick(&rows),
            parts: vec![arrays.items.clone()],
        }
    }

    pub fn at(documents: &Column, path: &[Name], reading: Reading) -> Keys {
        let mut found = Vec::new();
        collect(
            documents,
            (0..documents.len() as u32).collect(),
            path,
            reading,
            &mut found,
        );
        Keys::joined(found)
    }

    /// Whether each of `len` rows has just one.
    pub fn is_single(&self, len: usize) -> bool {
        self.rows.len() == len
            && (0..)
                .zip(self.rows.iter())
                .fold(true, |all, (row, &own)| all & (own == row))
    }

    /// The same, with null for each of `len` rows that has no key.
    pub fn or_null(self, len: usize) -> Keys {
        if self.is_single(len) {
            return self;
        }
        let mut lacks = vec![true; len];
        self.rows
            .iter()
            .for_each(|&row| lacks[row as usize] = false);
        let lacking: Rows = (0..len as u32).filter(|&row| lacks[row as usize]).collect();
        Keys::joined(vec![
            (self.rows, self.parts[0].clone()),
            (lacking.clone(), Column::null(lacking.len())),
        ])
    }

    /// The same, with null for the missing keys of each of `len` rows that also has another key. `$graphLookup`
    /// connects null to `{a: [{b: 1}, {}]}` at `a.b`, but not to a document that has no `a.b` at all.
    pub fn null_in_gaps(self, len: usize) -> Keys {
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
        Keys {
            rows: kept.pick(&self.rows),
            parts: vec![values.take(&kept).missing_as_null()],
        }
    }

    fn joined(mut found: Vec<(Rows, Column)>) -> Keys {
        found.retain(|(rows, _)| !rows.is_empty());
        if let [(rows, values)] = &found[..] {
            return Keys {
                rows: rows.clone(),
                parts: vec![values.clone()],
            };
        }
        let mut order: Vec<(u32, usize)> = Vec::new();
        found
            .iter()
            .enumerate()
            .for_each(|(part, (rows, _))| order.extend(rows.iter().map(|&row| (row, part))));
        order.sort_by_key(|&(row, _)| row);
        let values = Column::merge(
            order.iter().map(|&(_, part)| part),
            found.into_iter().map(|(_, values)| values).collect(),
        );
        Keys {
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
    reading: Reading,
    found: &mut Vec<(Rows, Column)>,
) {
    let is_query = reading == Reading::Queried;
    match (column, path) {
        (Column::Mixed(mixed), _) => {
            mixed.children().for_each(|(kind, child)| {
                collect(
                    child,
                    mixed.rows_of(kind).pick(&owners),
                    path,
                    reading,
                    found,
                )
            });
        }
        _ if column.kind() == Some(Kind::Array)
            && let Column::Array(arrays) = column.expanded() =>
        {
            let Some((name, rest)) = path.split_first() else {
                let arrays = arrays.contiguous();
                found.push((arrays.parents().pick(&owners), arrays.items.clone()));
                return found.extend(is_query.then(|| (owners, column.clone())));
            };
            let index = Path::index(name);
            if is_query || index.is_none() {
                let arrays = arrays.contiguous();
                let objects = Rows::of(&arrays.items.mask_kinds(Kind::is_object));
                let owners = objects.pick::<_, Rows>(&arrays.parents()).pick(&owners);
                collect(&arrays.items.take(&objects), owners, path, reading, found);
            }
            let Some(index) = index else { return };
            let long: Rows = (0..)
                .zip(arrays.lengths())
                .filter(|&(_, length)| index < length as usize)
                .map(|(row, _)| row)
                .collect();
            let items = arrays.take_items(long.iter().map(|&row| (row, index as u32)));
            let owners: Rows = long.pick(&owners);
            if is_query && rest.is_empty() {
                return found.push((owners, items));
            }
            let goes_on = Rows::of(
                &items
                    .mask_kinds(|kind| rest.is_empty() || kind.is_object() || kind == Kind::Array),
            );
            collect(
                &items.take(&goes_on),
                goes_on.pick(&owners),
                rest,
                reading,
                found,
            );
        }
        (_, []) => found.extend(
            (is_query || column.kind() != Some(Kind::Missing)).then(|| (owners, column.clone())),
        ),
        (_, [name, rest @ ..]) => collect(
            &column.descend(std::slice::from_ref(name)),
            owners,
            rest,
            reading,
            found,
        ),
    }
}
