use aggrow_value::{Arena, Collation, Decimal, PathSet, Value, sort_key};
use arrow::array::FixedSizeBinaryArray;
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::Field;
use fastrand::Rng;

use crate::{ArrowReader, Column, EncodedBatch, Extension, KeyPrefixes, Rows};

const KINDS: usize = 9;

/// Few distinct values, so that neighbours are often equal.
fn value<'a>(rng: &mut Rng, kind: usize, arena: &'a Arena) -> Value<'a> {
    let number = rng.u8(..4);
    match kind {
        0 => Value::Bool(number < 2),
        1 => Value::Int(number.into()),
        2 => Value::Long(number.into()),
        3 => Value::Date(number.into()),
        4 => Value::String(&"a text that is too long for a view"[..9 * usize::from(number)]),
        5 => Value::ObjectId([80 * number; 12]),
        6 => Value::Decimal(Decimal::from_parts(
            rng.bool(),
            10u128.pow(number.into()),
            -rng.i32(0..2),
        )),
        7 => Value::object(
            arena,
            [("a", value(rng, 5, arena)), ("b", value(rng, 1, arena))]
                .into_iter()
                .skip(rng.usize(..2)),
        ),
        _ => {
            let kind = rng.usize(..KINDS - 1);
            value(rng, kind, arena)
        }
    }
}

#[track_caller]
fn assert_holds(column: &Column, values: impl IntoIterator<Item = String>) {
    let mut own = Vec::new();
    column.for_each(|value| own.push(value.to_string()));
    assert_eq!(own, Vec::from_iter(values));
}

#[test]
fn each_kind_moves_and_compares_as_its_values_do() {
    let rng = &mut Rng::with_seed(1);
    let arena = Arena::new();
    let mut paths = PathSet::NONE;
    paths.insert(&["a".into()]);
    paths.insert(&["b".into()]);
    for kind in 0..KINDS {
        let values: Vec<Value<'_>> = (0..300).map(|_| value(rng, kind, &arena)).collect();
        let column = Column::from_iter(values.clone()).project(&paths);
        let shown = |row: usize| values[row].to_string();
        for percent in [0, 5, 50, 99, 100] {
            let mask: BooleanBuffer = values.iter().map(|_| rng.u8(..100) < percent).collect();
            assert_holds(&column.filter(&mask), mask.set_indices().map(shown));
        }
        let halves = [column.slice(0..101), column.slice(101..300).compacted()];
        assert_holds(&Column::concat(&halves), (0..300).map(shown));
        let rows: Rows = (0..200).map(|_| rng.u32(..300)).collect();
        let places = rows
            .iter()
            .map(|&row| if row < 101 { (0, row) } else { (1, row - 101) });
        let gathered = Column::gather(&[&halves[0], &halves[1]], places);
        assert_holds(&gathered, rows.iter().map(|&row| shown(row as usize)));
        let encoded = EncodedBatch::new(std::slice::from_ref(&column));
        assert_holds(
            &EncodedBatch::decode(&encoded.bytes).unwrap()[0],
            (0..300).map(shown),
        );

        let key = |&value: &Value<'_>| {
            let mut key = Vec::new();
            sort_key::write(value, Collation::SIMPLE, &mut key);
            key
        };
        let keys: Vec<Vec<u8>> = values.iter().map(key).collect();
        let prefixes = KeyPrefixes::default().of(&column, false, Collation::SIMPLE);
        assert!(
            prefixes
                .into_iter()
                .eq(keys.iter().map(|key| sort_key::prefix(key)))
        );
        let changes = column.changes(Collation::SIMPLE);
        assert!(changes.value(0));
        for row in 1..300 {
            let order = keys[row - 1].cmp(&keys[row]);
            assert_eq!(
                column.compare(row - 1, &column, row, Collation::SIMPLE),
                order
            );
            assert_eq!(changes.value(row), order.is_ne());
        }
    }
}

#[test]
fn ids_and_decimals_share_the_buffers_of_arrow_arrays() {
    for (extension, width) in [(Extension::ObjectId, 12), (Extension::Decimal128, 16)] {
        let array = FixedSizeBinaryArray::new(width, vec![7u8; 480].into(), None).slice(3, 20);
        let field = Field::new("a", arrow::array::Array::data_type(&array).clone(), false);
        let column = ArrowReader::default()
            .field(&extension.mark(field), &array)
            .unwrap();
        let shared = match &column {
            Column::ObjectId(ids) => ids.buffer(),
            Column::Decimal(decimals) => decimals.buffer(),
            other => panic!("{other:?}"),
        };
        assert!(std::ptr::eq(shared.as_slice(), array.value_data()));
    }
}

#[test]
fn a_queued_batch_holds_no_items_of_dropped_rows() {
    let items = Column::Long(Vec::from_iter(0..100_000).into());
    let arrays = crate::Arrays::with_lengths(std::iter::repeat_n(100, 1000), items);
    let batch = crate::Batch::new(crate::Objects::uniform(1000, vec![("a".into(), arrays)]).into());
    let held_bytes = |batch: &crate::Batch| {
        let Column::Array(arrays) = batch.documents.descend(&["a".into()]) else {
            panic!("{batch:?}")
        };
        let Column::Long(items) = arrays.shared_items() else {
            panic!("{arrays:?}")
        };
        items.values().inner().capacity()
    };
    for rows in [vec![7], vec![7, 500]] {
        let chosen = batch.take(&rows.clone().into());
        assert_eq!(held_bytes(&chosen), 800_000);
        let queued = chosen.without_dropped_items();
        assert!(held_bytes(&queued) <= 2 * 800 * rows.len());
        assert_eq!(
            queued.documents.constant(0).get(),
            chosen.documents.constant(0).get()
        );
    }
}
