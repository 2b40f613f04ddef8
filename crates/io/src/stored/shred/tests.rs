//! Holds the columnar profile and shredder to the format's rules, applied to one BSON value at a time.

use std::sync::Arc;

use aggrow_column::{Batch, Builder, Column, Dictionary, Objects};
use aggrow_value::{Arena, Constant, Decimal, PathSet, Type, Value, bson};
use arrow::array::{Array, AsArray, StructArray};
use arrow::datatypes::{self as types, DataType};
use fastrand::Rng;

use super::shred;
use crate::Library;
use crate::profile::{Profile, elements, fixed_point, has_plain_indexes};
use crate::stored::{Absent, Form, Layout, Record, SCALE_TAG, Slot};

/// One row of an Arrow array. A double is its bits.
#[derive(Clone, Debug, PartialEq)]
enum Cell {
    Null,
    Number(i128),
    Bytes(Vec<u8>),
    Nested(Vec<Cell>),
}

fn cell(array: &dyn Array, row: usize) -> Cell {
    fn number<T: types::ArrowPrimitiveType<Native: Into<i128>>>(
        array: &dyn Array,
        row: usize,
    ) -> Cell {
        Cell::Number(array.as_primitive::<T>().value(row).into())
    }
    match array.data_type() {
        DataType::Null => Cell::Null,
        _ if array.is_null(row) => Cell::Null,
        DataType::Boolean => Cell::Number(array.as_boolean().value(row).into()),
        DataType::Int8 => number::<types::Int8Type>(array, row),
        DataType::Int32 => number::<types::Int32Type>(array, row),
        DataType::Int64 => number::<types::Int64Type>(array, row),
        DataType::Timestamp(..) => number::<types::TimestampMillisecondType>(array, row),
        DataType::Decimal128(..) => number::<types::Decimal128Type>(array, row),
        DataType::Float64 => double(array.as_primitive::<types::Float64Type>().value(row)),
        DataType::Utf8 => Cell::Bytes(array.as_string::<i32>().value(row).into()),
        DataType::Binary => Cell::Bytes(array.as_binary::<i32>().value(row).into()),
        DataType::FixedSizeBinary(_) => Cell::Bytes(array.as_fixed_size_binary().value(row).into()),
        DataType::Struct(_) => {
            let children = array.as_struct().columns().iter();
            Cell::Nested(children.map(|child| cell(child, row)).collect())
        }
        DataType::List(_) => {
            let items = array.as_list::<i32>().value(row);
            Cell::Nested((0..items.len()).map(|item| cell(&items, item)).collect())
        }
        other => panic!("the format has no {other}"),
    }
}

fn double(number: f64) -> Cell {
    Cell::Number(number.to_bits().into())
}

fn expected_record(record: &Record, document: &[u8]) -> Cell {
    let mut order = Vec::new();
    let mut is_held = true;
    for element in elements(document) {
        let mut names = record.fields.iter().map(|(name, _)| name.as_bytes());
        match names.position(|name| name == element.name) {
            Some(index) if !order.contains(&index) => order.push(index),
            _ => is_held = false,
        }
        is_held &= has_plain_indexes(element.kind, element.payload);
    }
    let mut cells = Vec::new();
    for (name, slot) in &record.fields {
        cells.extend(
            match elements(document).find(|own| own.name == name.as_bytes()) {
                Some(element) => expected_slot(slot, element.kind, element.payload),
                None => expected_slot(slot, Type::Missing, &[]),
            },
        );
    }
    let unless = |is_null, bytes: &[u8]| {
        if is_null {
            Cell::Null
        } else {
            Cell::Bytes(bytes.into())
        }
    };
    if record.order.is_some() {
        let text = Vec::from_iter(order.iter().map(usize::to_string)).join(",");
        cells.push(unless(order.is_sorted(), text.as_bytes()));
    }
    if record.whole.is_some() {
        cells.push(unless(is_held, document));
    }
    Cell::Nested(cells)
}

/// A value in a column of its own type, if the form is that.
fn exact(form: &Form, value: Value<'_>, payload: &[u8]) -> Option<Cell> {
    Some(match (form, value) {
        (Form::Bool, Value::Bool(truth)) => Cell::Number(truth.into()),
        (Form::Int, Value::Int(int)) => Cell::Number(int.into()),
        (Form::Long, Value::Long(long)) | (Form::Date, Value::Date(long)) => {
            Cell::Number(long.into())
        }
        (Form::Double, Value::Double(number)) => double(number),
        (Form::String, Value::String(text)) => Cell::Bytes(text.into()),
        (Form::ObjectId, Value::ObjectId(id)) => Cell::Bytes(id.into()),
        (Form::Binary, Value::Binary(0, bytes)) => Cell::Bytes(bytes.into()),
        (Form::Uuid, Value::Binary(4, bytes)) if bytes.len() == 16 => Cell::Bytes(bytes.into()),
        (&Form::Decimal { precision, scale }, Value::Decimal(_)) => {
            let own = fixed_point(payload)?;
            let digits = own
                .digits
                .checked_mul(10i128.pow((scale - own.scale).into()))?;
            (digits.abs() < 10i128.pow(precision.into())).then_some(Cell::Number(digits))?
        }
        (Form::Object(record), Value::Object(_)) => expected_record(record, payload),
        (Form::Array(slot), Value::Array(_)) => {
            let item = |item: bson::Element<'_>| {
                let mut cells = expected_slot(slot, item.kind, item.payload);
                if cells.len() == 1 {
                    cells.remove(0)
                } else {
                    Cell::Nested(cells)
                }
            };
            Cell::Nested(elements(payload).map(item).collect())
        }
        _ => return None,
    })
}

fn expected_slot(slot: &Slot, kind: Type, payload: &[u8]) -> Vec<Cell> {
    let arena = Arena::new();
    let value = bson::decode(kind, payload, &arena).unwrap();
    let mut cells = vec![Cell::Null; slot.columns.len()];
    let mut tag = Some(kind as i8);
    let mut forms = slot.columns.iter().map(|(_, form)| form).enumerate();
    if let Some((at, cell)) = forms.find_map(|(at, form)| Some((at, exact(form, value, payload)?)))
    {
        cells[at] = cell;
        tag = None;
        if let (_, Form::Decimal { scale, .. }) = slot.columns[at] {
            let own = fixed_point(payload).unwrap().scale;
            tag = (own != scale).then_some(SCALE_TAG + own as i8);
        }
    } else if let Type::Int | Type::Long = kind {
        let integer = value.as_exact_i64().unwrap();
        match slot.position(|form| matches!(form, Form::Double)) {
            Some(at) => cells[at] = double(integer as f64),
            None => {
                let at = slot.position(|form| matches!(form, Form::Long)).unwrap();
                cells[at] = Cell::Number(integer.into());
            }
        }
    } else if let Type::Missing | Type::Null = kind {
        tag = tag.filter(|_| kind == Type::Null && slot.absent == Absent::Missing);
    } else {
        let at = slot.position(|form| matches!(form, Form::Raw)).unwrap();
        cells[at] = Cell::Bytes([&[kind as u8], payload].concat());
        tag = tag.filter(|_| at == 0);
    }
    if slot.tag.is_some() {
        cells.push(tag.map_or(Cell::Null, |tag| Cell::Number(tag.into())));
    }
    cells
}

/// Makes documents. Each draws from a few of the types, so that the layouts differ from seed to seed.
struct Generator<'a> {
    rng: Rng,
    scalars: Vec<Value<'a>>,
    /// One in so many objects has a name twice, or has names that are data.
    repeats: u32,
    ids: u32,
    arena: &'a Arena,
}

impl<'a> Generator<'a> {
    fn new(mut rng: Rng, arena: &'a Arena) -> Generator<'a> {
        let decimal = |text| Value::Decimal(Decimal::parse_exact(text).unwrap());
        let mut scalars = vec![
            Value::Null,
            Value::Null,
            Value::Bool(true),
            Value::Bool(false),
            Value::Int(-3),
            Value::Int(i32::MAX),
            Value::Long(5),
            Value::Long(1 << 53),
            Value::Long(i64::MIN),
            Value::Double(-0.0),
            Value::Double(2.5),
            Value::Double(f64::NAN),
            Value::Date(-1),
            Value::String(""),
            Value::String("é"),
            Value::String("too long to lie within its view"),
            Value::ObjectId([7; 12]),
            Value::Binary(0, b"bytes"),
            Value::Binary(4, &[9; 16]),
            Value::Binary(4, b"short"),
            Value::Binary(2, b"old"),
            Value::Timestamp(1),
            Value::Undefined,
            Value::MinKey,
            decimal("1.50"),
            decimal("-7"),
            decimal("1E+3"),
            decimal("1E-30"),
            decimal("1234567890123456789012345678901234"),
        ];
        rng.shuffle(&mut scalars);
        scalars.truncate([1, 2, 3, 6, 30][rng.usize(..5)]);
        Generator {
            scalars,
            repeats: [5, 100, u32::MAX, u32::MAX][rng.usize(..4)],
            ids: [2, u32::MAX, u32::MAX, u32::MAX][rng.usize(..4)],
            rng,
            arena,
        }
    }

    fn value(&mut self, depth: u8) -> Value<'a> {
        match self.rng.u8(..8) {
            0..2 if depth > 0 => self.object(depth - 1),
            2 if depth > 0 => {
                let items = Vec::from_iter((0..self.rng.u8(..4)).map(|_| self.value(depth - 1)));
                Value::array(self.arena, items)
            }
            _ => self.scalars[self.rng.usize(..self.scalars.len())],
        }
    }

    fn object(&mut self, depth: u8) -> Value<'a> {
        let mut names = vec!["a", "A", "a$type", ""];
        if self.rng.u8(..4) == 0 {
            self.rng.shuffle(&mut names);
            names.truncate(self.rng.usize(..=4));
        }
        if self.rng.u32(..self.repeats) == 0 {
            names.push("a");
        }
        if self.rng.u32(..self.ids) == 0 {
            names.extend((0..3).map(|_| &*self.arena.alloc_str(&self.rng.u16(..).to_string())));
        }
        let fields = Vec::from_iter(names.into_iter().map(|name| (name, self.value(depth))));
        Value::object(self.arena, fields)
    }

    /// Now and then it nests deeper than columns do, or has a very large number of fields.
    fn document(&mut self, seed: u64) -> Value<'a> {
        let mut document = self.object(seed as u8 % 3);
        if seed % 10 == 8 {
            for level in 0..12 {
                let inner = if level % 2 == 0 {
                    Value::array(self.arena, [document])
                } else {
                    document
                };
                document = Value::object(self.arena, [("deep", inner)]);
            }
        } else if seed % 30 == 9 {
            let name = |number: u32| &*self.arena.alloc_str(&format!("f{number}"));
            let fields = (0..300).map(|number| (name(number), document));
            document = Value::object(self.arena, fields);
        }
        document
    }
}

/// The same values in some other layout, as a scan or an operator might leave them.
fn laid_out(column: &Column, rng: &mut Rng) -> Column {
    let len = column.len();
    if len > 1 && rng.u8(..8) == 0 {
        let middle = rng.usize(1..len);
        let halves = [0..middle, middle..len].map(|rows| laid_out(&column.slice(rows), rng));
        return Column::concat(&halves);
    }
    column.map_parts(|part| match part {
        _ if part.len() == 1 && rng.bool() => Column::Constant(part.constant(0), 1),
        Column::String(strings) if rng.bool() => Column::Dictionary(Dictionary {
            codes: (0..strings.len() as u32).rev().collect(),
            values: Arc::new(strings.iter().rev().collect()),
        }),
        Column::Document(_) if rng.u8(..5) > 0 => {
            let mut edit = |objects: Objects, _| {
                let mut objects = objects.filter_map(|_, field| Some(laid_out(field, rng)));
                if rng.u8(..4) == 0 {
                    objects.set(&"unset".into(), Column::missing(objects.len));
                }
                Ok(objects.into())
            };
            part.edit_objects(false, &mut edit).unwrap()
        }
        Column::Array(arrays) => {
            let arrays = arrays.contiguous();
            let arrays = arrays.with_items(laid_out(&arrays.items, rng));
            let reversed = (0..arrays.len() as u32).rev().collect();
            let doubled = Column::concat(&[arrays.take(&reversed), arrays.clone()]);
            doubled.take(&reversed)
        }
        _ => part.clone(),
    })
}

fn assert_agree(documents: &[Vec<u8>], batches: &[Column], case: &str) {
    let by_rows = Profile::of_documents(documents);
    let by_columns = Profile::merged(batches.iter().map(Profile::of));
    for batch in batches {
        let held = Batch::new(batch.clone()).to_record_batch();
        let back = Batch::from_record_batch(&held).unwrap();
        assert_eq!(to_bson(&back.documents), to_bson(batch), "{case}");
    }
    assert_eq!(
        Layout::new(&by_columns).to_json(),
        Layout::new(&by_rows).to_json(),
        "{case}"
    );

    let layout = Layout::new(&by_rows);
    let mut documents = documents.iter();
    for batch in batches {
        let shredded = shred(&layout, batch).unwrap();
        assert_eq!(**shredded.schema_ref(), layout.schema(), "{case}");
        let rows = StructArray::from(shredded);
        rows.to_data().validate_full().unwrap();
        for row in 0..rows.len() {
            let expected = expected_record(&layout.document, documents.next().unwrap());
            assert_eq!(cell(&rows, row), expected, "{case}");
        }
    }
    assert!(documents.next().is_none(), "{case}");

    for library in [Library::Arrow, Library::Polars, Library::Pandas] {
        let [layout, other] =
            [&by_rows, &by_columns].map(|profile| Layout::for_frame(profile, library, &drop));
        assert_eq!(layout.schema(), other.schema(), "{case}");
        for batch in batches {
            let shredded = shred(&layout, batch).unwrap();
            assert_eq!(**shredded.schema_ref(), layout.schema(), "{case}");
            StructArray::from(shredded)
                .to_data()
                .validate_full()
                .unwrap();
        }
    }

    // The report has every count, and the fields in the order in which they first appear.
    let [by_rows, by_columns] =
        [by_rows, by_columns].map(|profile| crate::output::report(profile, &Default::default()));
    assert_eq!(to_bson(&by_columns), to_bson(&by_rows), "{case}");
}

fn to_bson(documents: &Column) -> Vec<Vec<u8>> {
    let document = |row| {
        let mut bytes = Vec::new();
        documents.write_bson(row, &mut bytes);
        bytes
    };
    (0..documents.len()).map(document).collect()
}

#[test]
fn any_batches_in_any_layout_give_what_rows_do() {
    for seed in 0..150 {
        let arena = Arena::new();
        let mut rng = Rng::with_seed(seed);
        let mut generator = Generator::new(rng.fork(), &arena);
        let count = if seed % 30 == 9 {
            4
        } else {
            [1, 4, 30, 120][rng.usize(..4)]
        };
        let documents: Column = (0..count).map(|_| generator.document(seed)).collect();
        let size = [1, 7, 50, count][rng.usize(..4)];
        let batch = |start: usize| {
            let batch = documents.slice(start..count.min(start + size));
            if seed % 4 == 0 {
                batch
            } else {
                laid_out(&batch, &mut rng)
            }
        };
        let batches: Vec<Column> = (0..count).step_by(size).map(batch).collect();
        assert_agree(&to_bson(&documents), &batches, &format!("seed {seed}"));
    }
}

#[test]
fn an_array_with_odd_names_is_found_at_any_depth() {
    let odd = [("a", Value::Array(&[Value::Array(&[Value::Int(7)])]))];
    let odd = Value::Object(&odd);
    let inside = [("o", odd)];
    let items = [odd];
    let in_array = [("o", Value::Array(&items))];
    let plain = Value::Object(&[("a", Value::Array(&[Value::Long(1)]))]);
    let documents = [odd, Value::Object(&inside), Value::Object(&in_array)];
    for document in documents {
        let mut documents = to_bson(&Column::from_iter([document, plain]));
        let at = documents[0]
            .windows(3)
            .position(|bytes| bytes == b"\x100\0");
        documents[0][at.unwrap() + 1] = b'x';
        let mut column = Builder::new(&PathSet::Whole);
        for document in &documents {
            column.push_document(|out| out.extend_from_slice(document));
        }
        assert_agree(&documents, &[column.finish()], &document.to_string());
    }
}

#[test]
fn a_value_that_the_layout_has_no_column_for_is_an_error() {
    let documents = |value| {
        let field = ("a".into(), Column::Constant(Constant::new(value), 1));
        Column::from(Objects::uniform(1, vec![field]))
    };
    let layout = Layout::new(&Profile::of(&documents(Value::Int(1))));
    let error = shred(&layout, &documents(Value::String("one"))).unwrap_err();
    assert!(error.to_string().contains("a value has no column"));
}
