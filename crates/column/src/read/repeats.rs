//! After `$unwind` or `$lookup`, and in the body of a loop, many rows are views of one large value. Work that reads
//! all of that value is worth doing once for those rows. They are found by their views, without reading the value.

use aggrow_value::bson::payload_size;
use arrow::array::{ByteView, GenericByteViewArray};
use arrow::datatypes::ByteViewType;
use hashbrown::HashMap;

use crate::{Column, Kind, Rows, Threshold};

/// A smaller value is as quick to read again as to look up.
const LARGE_BYTES: Threshold = Threshold::new(512, 24);

/// Rows become a group only if that spares reading this much, since each group is worked on apart.
const SPARED_BYTES: Threshold = Threshold::new(8 << 10, 24);

/// An object whose cells take more than this is wide.
const WIDE_BYTES: usize = 1 << 10;

/// The rows of a column, grouped by the large values that they share.
pub struct Repeats {
    /// The rows that are in no group.
    others: Rows,
    groups: Vec<Rows>,
    /// For each row, its group's number counted from one, or zero.
    parts: Vec<usize>,
}

/// Two rows with the same view have the same value.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct View {
    kind: u8,
    place: u128,
}

/// As they are read or computed, long values lie one after another, and so are all different views.
fn may_repeat_text<T: ByteViewType>(array: &GenericByteViewArray<T>) -> bool {
    // This quick pass settles most columns.
    let longest = array.views().iter().map(|&view| view as u32).max();
    if (longest.unwrap_or(0) as usize) < LARGE_BYTES.get() {
        return false;
    }
    let views = array.views().iter().map(|&view| ByteView::from(view));
    let long = views.filter(|view| view.length as usize >= LARGE_BYTES.get());
    let places = long.map(|view| (view.buffer_index, view.offset));
    !places.is_sorted_by(|place, next| place < next)
}

impl Column {
    /// `None` if its rows share nothing large.
    pub fn repeats(&self) -> Option<Repeats> {
        if self.len() < 2 || !self.may_repeat() {
            return None;
        }
        let sizes = self.row_bytes();
        let mut rows_by_view: HashMap<View, Vec<u32>> = HashMap::new();
        for row in (0..self.len()).filter(|&row| sizes[row] >= LARGE_BYTES.get()) {
            if let Some(view) = self.view(row) {
                rows_by_view.entry(view).or_default().push(row as u32);
            }
        }
        let spared = |rows: &[u32]| sizes[rows[0] as usize].saturating_mul(rows.len() - 1);
        let mut groups: Vec<Rows> = rows_by_view
            .into_values()
            .filter(|rows| spared(rows) >= SPARED_BYTES.get())
            .map(Rows::from)
            .collect();
        if groups.is_empty() {
            return None;
        }
        groups.sort_unstable_by_key(|rows| rows[0]);
        let mut parts = vec![0; self.len()];
        for (number, rows) in (1..).zip(&groups) {
            rows.iter().for_each(|&row| parts[row as usize] = number);
        }
        let others = (0..self.len() as u32).filter(|&row| parts[row as usize] == 0);
        Some(Repeats {
            others: others.collect(),
            groups,
            parts,
        })
    }

    /// [`Column::take`] for rows that come many times. Wide objects are shared as BSON, and not copied field by field.
    pub fn repeat_rows(&self, rows: &Rows) -> Column {
        if self.is_cheaper_as_bson() {
            self.closed().take(rows)
        } else {
            self.take(rows)
        }
    }

    /// What [`Column::repeat_rows`] allocates for each row.
    pub fn repeated_cell_bytes(&self) -> usize {
        if self.is_cheaper_as_bson() {
            size_of::<u128>()
        } else {
            self.cell_bytes()
        }
    }

    fn is_cheaper_as_bson(&self) -> bool {
        self.cell_bytes() > WIDE_BYTES && !self.may_share() && !self.has_places()
    }

    /// Whether its rows may share something large, at any depth. If not, writing them out takes about what they hold.
    pub fn may_share(&self) -> bool {
        match self {
            Column::Constant(constant, _) => payload_size(constant.get()) >= LARGE_BYTES.get(),
            Column::Object(objects) => objects.fields.iter().any(|(_, child)| child.may_share()),
            Column::Array(arrays) => !arrays.is_contiguous() || arrays.shared_items().may_share(),
            Column::Mixed(mixed) => mixed.children().any(|(_, child)| child.may_share()),
            flat => flat.may_repeat(),
        }
    }

    fn may_repeat(&self) -> bool {
        match self {
            Column::Array(arrays) => !arrays.is_contiguous(),
            Column::String(array) => may_repeat_text(array),
            Column::Document(array) | Column::Other(array) => may_repeat_text(array),
            Column::Mixed(mixed) => mixed.children().any(|(_, child)| child.may_repeat()),
            _ => false,
        }
    }

    fn view(&self, row: usize) -> Option<View> {
        let place = match self {
            Column::Array(arrays) => {
                let items = arrays.range(row);
                (items.start as u128) << 64 | items.end as u128
            }
            Column::String(array) => array.views()[row],
            Column::Document(array) | Column::Other(array) => array.views()[row],
            Column::Mixed(mixed) => {
                let (child, row) = mixed.locate(row);
                return child.view(row);
            }
            _ => return None,
        };
        let kind = self.kind().unwrap_or(Kind::Missing) as u8;
        Some(View { kind, place })
    }
}

impl Repeats {
    /// A value for each row: `of_group` gives those of one group's rows, and `of_others` those of the rows in none.
    pub fn compute<E>(
        &self,
        of_group: impl FnMut(&Rows) -> Result<Column, E>,
        of_others: impl FnOnce(&Rows) -> Result<Column, E>,
    ) -> Result<Column, E> {
        let others = if self.others.is_empty() {
            Column::missing(0)
        } else {
            of_others(&self.others)?
        };
        let parts = std::iter::once(Ok(others)).chain(self.groups.iter().map(of_group));
        let parts = parts.collect::<Result<_, E>>()?;
        Ok(Column::merge(self.parts.iter().copied(), parts))
    }

    /// A value for each row, from a function that depends on nothing else and so needs only one row of each group.
    pub fn compute_once<E>(
        &self,
        compute: impl FnOnce(&Rows) -> Result<Column, E>,
    ) -> Result<Column, E> {
        Ok(compute(&self.distinct_rows())?.take(&self.places()))
    }

    /// One row of each group, and the rows that are in none.
    pub(crate) fn distinct_rows(&self) -> Rows {
        let firsts = self.groups.iter().map(|rows| rows[0]);
        firsts.chain(self.others.iter().copied()).collect()
    }

    /// For each row, the place of its value among [`Repeats::distinct_rows`].
    pub(crate) fn places(&self) -> Rows {
        let mut places = vec![0; self.parts.len()];
        for (place, rows) in (0..).zip(&self.groups) {
            rows.iter().for_each(|&row| places[row as usize] = place);
        }
        for (place, &row) in (self.groups.len() as u32..).zip(self.others.iter()) {
            places[row as usize] = place;
        }
        places.into()
    }
}
