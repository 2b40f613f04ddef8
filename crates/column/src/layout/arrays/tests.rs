use std::panic::{AssertUnwindSafe, catch_unwind};

use aggrow_value::{Code, Constant, Error, PathSet, text};
use arrow::array::{Array, AsArray, ListViewArray};
use arrow::datatypes::{DataType, Field, Int32Type};

use super::*;
use crate::{EncodedBatch, Objects};

fn arrays(column: &Column) -> &Arrays {
    match column {
        Column::Array(arrays) => arrays,
        other => panic!("{other:?} has no arrays"),
    }
}

/// Arrays of those lengths, whose items count from 0.
fn counting(lengths: &[u32]) -> Column {
    let items: Vec<i32> = (0..lengths.iter().sum::<u32>() as i32).collect();
    Arrays::with_lengths(lengths.iter().copied(), Column::Int(items.into()))
}

fn ints(column: &Column) -> &[i32] {
    match column {
        Column::Int(ints) => ints.values(),
        other => panic!("{other:?} has no ints"),
    }
}

fn repeated(column: &Column, row: u32, times: usize) -> Column {
    column.take(&vec![row; times].into())
}

fn round_trip(column: &Column) -> Column {
    let encoded = EncodedBatch::new(std::slice::from_ref(column));
    EncodedBatch::decode(&encoded.bytes).unwrap().remove(0)
}

#[track_caller]
fn assert_overflows<T>(cause: &str, work: impl FnOnce() -> T) {
    let payload = catch_unwind(AssertUnwindSafe(work))
        .err()
        .expect("it must fail");
    let error = payload
        .downcast::<Error>()
        .expect("the payload is an error");
    assert_eq!(error.code(), Code::EXCEEDED_MEMORY_LIMIT);
    assert!(error.to_string().contains(cause), "{error}");
}

#[test]
fn choosing_rows_copies_no_item() {
    let column = counting(&[3, 1000, 0, 20]);
    let items = ints(&arrays(&column).items);
    let chosen = [
        repeated(&column, 1, 500),
        column.filter(&[true, false, true, true].into_iter().collect()),
        column.slice(1..3),
        Column::concat(&[column.slice(3..4), repeated(&column, 1, 2)]),
    ];
    for chosen in &chosen {
        assert!(std::ptr::eq(ints(&arrays(chosen).items), items));
    }
    let contiguous = arrays(&column).contiguous();
    assert!(std::ptr::eq(ints(&contiguous.items), items));
    assert_eq!(contiguous.offsets.as_ptr(), arrays(&column).starts.as_ptr());
    let contiguous = arrays(&column.slice(1..3)).contiguous();
    assert!(std::ptr::eq(ints(&contiguous.items), &items[3..1003]));
}

#[test]
fn a_repeated_object_shares_its_arrays_and_its_strings() {
    let long = "x".repeat(1000);
    let fields = vec![
        ("text".into(), Column::from_iter([Value::String(&long)])),
        ("items".into(), counting(&[1000])),
    ];
    let addresses = |column: &Column| {
        let Column::Object(objects) = column else {
            panic!()
        };
        let Some(Column::String(texts)) = objects.get("text") else {
            panic!()
        };
        let items = ints(&arrays(objects.get("items").unwrap()).items);
        (texts.value(texts.len() - 1).as_ptr(), items.as_ptr())
    };
    let one = Column::from(Objects::uniform(1, fields));
    let many = repeated(&one, 0, 100);
    assert_eq!(addresses(&many), addresses(&one));
    assert_eq!(addresses(&many.slice(5..15).compacted()), addresses(&one));
}

#[test]
fn arrow_can_wrap_the_buffers_as_a_list_view() {
    let column = counting(&[2, 3]).take(&vec![1, 0, 1].into());
    let own = arrays(&column);
    let Column::Int(items) = &*own.items else {
        panic!()
    };
    let wrapped = ListViewArray::new(
        Field::new_list_field(DataType::Int32, false).into(),
        own.starts.inner().clone().into(),
        own.lengths.inner().clone().into(),
        Arc::new(items.clone()),
        None,
    );
    assert_eq!(
        wrapped.value(2).as_primitive::<Int32Type>().values(),
        &[2, 3, 4]
    );
}

#[test]
fn a_small_view_does_not_count_keep_or_encode_the_items_of_other_rows() {
    let column = counting(&[100_000, 30, 100_000]);
    for view in [column.slice(1..2), repeated(&column, 1, 3)] {
        assert!(view.bytes() < 2000 && view.extent().bytes < 2000);
        assert!(EncodedBatch::new(std::slice::from_ref(&view)).bytes.len() < 500);
        let compacted = view.compacted();
        let Column::Int(items) = &*arrays(&compacted).items else {
            panic!()
        };
        assert!(items.values().inner().capacity() < 500);
    }
}

#[test]
fn a_repeated_row_is_held_and_encoded_once() {
    let long = "x".repeat(10_000);
    let items = [Value::String(&long)]
        .into_iter()
        .chain([Value::String(""); 1019]);
    let column = Arrays::with_lengths([20, 1000].into_iter(), items.collect());
    let rows: Rows = [0; 500].into_iter().chain([1]).collect();
    let column = column.take(&rows);
    assert!(column.extent().bytes > 500 * long.len());
    assert!(column.written_bytes() > 500 * long.len());
    assert!(column.bytes() < 5 * long.len());
    assert!(EncodedBatch::new(std::slice::from_ref(&column)).decoded_bytes < 5 * long.len());
    assert_eq!(round_trip(&column).extent(), column.extent());
}

#[test]
fn repeats_multiply_with_each_level_and_their_size_does_not_wrap() {
    let mut column = counting(&[100]);
    let mut bytes = column.extent().bytes;
    for _ in 0..20 {
        column = Arrays::with_lengths([100].into_iter(), repeated(&column, 0, 100));
        assert!(column.extent().bytes >= (50 * bytes).min(16 << 30));
        bytes = column.extent().bytes;
    }
}

#[test]
fn counts_that_outgrow_their_offsets_are_errors() {
    let nulls = || Arrays::with_lengths([1 << 30].into_iter(), Column::null(1 << 30));
    let many = repeated(&nulls(), 0, 5);
    assert_eq!(arrays(&many).item_count(), 5 << 30);
    assert_overflows("5368709120 items", || arrays(&many).contiguous());
    assert_overflows("2147483648 items", || Column::concat(&[nulls(), nulls()]));
    assert_overflows("items", || {
        Column::merge([1, 0].into_iter(), vec![nulls(), nulls()])
    });
    assert_overflows("items", || {
        Arrays::with_lengths([1 << 31; 2].into_iter(), Column::null(0))
    });
    assert_overflows("items", || {
        Arrays::column(vec![0, 0], Column::null(1 << 32))
    });
    let one = || Column::Constant(Constant::fixed(Value::Int(1)), 1 << 31);
    assert_overflows("4294967296 rows", || Column::concat(&[one(), one()]));
}

fn random_text(rng: &mut fastrand::Rng, depth: usize) -> String {
    match rng.usize(..if depth < 3 { 9 } else { 5 }) {
        0 => "null".to_owned(),
        1 => rng.i32(..).to_string(),
        2 => format!("'{}'", "ab".repeat(rng.usize(..12))),
        3 => format!("ObjectId('{:024x}')", rng.u128(..1 << 96)),
        4 => format!("Decimal128('{}E{}')", rng.i64(..), rng.i32(-9..9)),
        5 => format!("{{a: {}}}", random_text(rng, depth + 1)),
        6 => format!("{{b: {}}}", random_text(rng, depth + 1)),
        _ => random_array(rng, depth),
    }
}

fn random_array(rng: &mut fastrand::Rng, depth: usize) -> String {
    let len = [0, 1, 3, 40 >> (2 * depth)][rng.usize(..4)];
    let items: Vec<String> = (0..len).map(|_| random_text(rng, depth + 1)).collect();
    format!("[{}]", items.join(","))
}

fn shown(column: &Column) -> Vec<String> {
    let mut rows = Vec::new();
    column.for_each(|value| rows.push(value.to_string()));
    rows
}

#[test]
fn any_series_of_moves_gives_what_it_gives_on_a_list_of_values() {
    let rng = &mut fastrand::Rng::with_seed(1);
    let path = ["a".into()];
    let mut paths = PathSet::NONE;
    paths.insert(&path);
    for _ in 0..150 {
        let arena = Arena::new();
        let fresh = |rng: &mut fastrand::Rng| -> Vec<Value<'_>> {
            let value = |_| text::parse(arena.alloc_str(&random_array(rng, 0)), &arena).unwrap();
            (0..6).map(value).collect()
        };
        let mut values = fresh(rng);
        let mut column = Column::from_iter(values.clone());
        for _ in 0..8 {
            match rng.usize(..6) {
                0 | 1 => {
                    let rows: Rows = (0..rng.usize(1..12))
                        .map(|_| rng.u32(..values.len() as u32))
                        .collect();
                    values = rows.pick(&values);
                    column = column.take(&rows);
                }
                2 => {
                    let start = rng.usize(..values.len());
                    let range = start..rng.usize(start + 1..=values.len());
                    values = values[range.clone()].to_vec();
                    column = column.slice(range);
                }
                3 => {
                    let more = fresh(rng);
                    column = Column::concat(&[column, Column::from_iter(more.clone())]);
                    values.extend(more);
                }
                4 => column = column.compacted(),
                _ => column = round_trip(&column),
            }
            let built = Column::from_iter(values.clone());
            assert_eq!(shown(&column), shown(&built));
            assert_eq!(shown(&column.path(&path)), shown(&built.path(&path)));
            assert_eq!(
                shown(&column.project(&paths)),
                shown(&built.project(&paths))
            );
            let own = arrays(&column).contiguous();
            let expected = arrays(&built).contiguous();
            assert_eq!(own.offsets, expected.offsets);
            assert_eq!(shown(&own.items), shown(&expected.items));
        }
    }
}
