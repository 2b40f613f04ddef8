//! What aggrow writes reads back the same.

use aggrow::Format;
use aggrow_value::{Arena, Value, text};
use fastrand::Rng;

use crate::harness::{assert_same, catalog_of, converted, engine, run, to_bson};
use crate::inputs::parse;

#[track_caller]
fn reads_back(documents: &[Value<'_>]) {
    let arena = Arena::new();
    let folder = tempfile::tempdir().unwrap();
    let original = catalog_of(folder.path(), "a.bson", &to_bson(documents));
    for (format, name) in [(Format::Csv, "a.csv"), (Format::Tsv, "a.tsv")] {
        let written = converted(&engine(2, 2), &original, format);
        let shown = String::from_utf8_lossy(&written);
        let copy = catalog_of(folder.path(), name, &written);
        let read = run(&engine(2, 2), "[]", &copy, &arena);
        assert_same(
            &read.unwrap_or_else(|error| panic!("{shown}\n{error}")),
            documents,
            &shown,
        );
    }
}

#[test]
fn what_is_written_reads_back() {
    for documents in [
        "[{phone: '+49 221', '=h': \"'=1\", n: -5}]",
        "[{'a.b': 1, a: {b: 2, 'c.d': 3}, 'a.1': 4, 't[0]': 5, 'x.string()': 6, ' y': 7}]",
        "[{zip: '50667'}, {}, {zip: '10115'}]",
        "[{day: '2026-01-15', 'a b': '2026-01-15 09:30', n: 1}]",
        "[{'2020': 2020, 'true': true}]",
        "[{a: 1, b: 'x'}, {}, {a: 2.0, b: ''}, {a: 1e300, b: 3}]",
        "[{item: 'a', v: 10}, {item: 'b', v: 20}, {item: 'Total', v: 30}]",
        "[{'a.string()': '12'}]",
        "[{k: 'a', v: 0}, {k: 'b', v: 500}, {k: 'c'}, {k: 'd', v: 500}]",
        "[{w: 1.234, sizes: '1,5'}]",
        "[{size: 'M'}, {size: '38', q: 1}]",
        "[{id: 1, address: 'Main St 1\\n2,Rome'}]",
        "[{a: 'a', b: 'b'}, {a: 'kg', b: 'x'}]",
        "[{_id: ObjectId('65a1b2c3d4e5f60718293a4b'), at: new Date(-1), l: [1, {a: 'x'}], j: '[1]', b: BinData(0, 'AA==')}]",
    ] {
        reads_back(parse(documents, &Arena::new()));
    }
}

#[test]
fn any_mix_of_awkward_strings_reads_back() {
    let arena = Arena::new();
    let values = r#"['', ' ', 'x', ' x ', '7', '007', '1,234', '$5', '5%', 'n/a', 'NaN', 'true', '03/02/2026', '[1]', '"',
        '"a" b', 'a\\"', 'a\nb', 'a\tb', '=1', "'", "'-", 'kg', 'Total', 7, 2.5]"#;
    let values = text::parse(values, &arena).unwrap().as_array().unwrap();
    let mut rng = Rng::with_seed(2);
    for _ in 0..150 {
        let few = [(); 3].map(|()| values[rng.usize(..values.len())]);
        let document = |id| {
            let [a, b] = [(); 2].map(|()| few[rng.usize(..3)]);
            Value::object(&arena, [("a", a), ("id", Value::Int(id)), ("b", b)])
        };
        reads_back(&(0..3).map(document).collect::<Vec<_>>());
    }
}
