//! Sources under a tight memory limit: their batches are bounded, what they hold is counted, and the answer is the one
//! that they give with room to spare.

use std::sync::Arc;
use std::time::Duration;

use aggrow::{Catalog, Engine};
use aggrow_column::{Gauge, MemoryConsumer, MemoryPool, ScanRequest};
use aggrow_value::{Arena, PathSet, Value};
use arrow::array::*;
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{Field, Int32Type};
use arrow::ipc::CompressionType;
use arrow::ipc::writer::{FileWriter, IpcWriteOptions, StreamWriter};
use parquet::arrow::ArrowWriter;
use parquet::basic::Encoding;
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder, WriterVersion};

use crate::harness::{assert_same, catalog_of, engine, gzip, run};

const LIMIT: usize = 1 << 20;
const SHORT_ROWS: usize = 3000;
const LONG_ROWS: usize = 400;
const LONG_BYTES: usize = 4000;

/// What a scan of all of a file has come to.
#[derive(Debug)]
struct Scanned {
    rows: usize,
    batches: usize,
    /// The most that any batch held, and that the source had reserved.
    held_bytes: usize,
    reserved_bytes: usize,
    max_bytes: usize,
}

/// It fails on a batch that is too large once it is written out.
fn scanned(name: &str, content: &[u8]) -> Scanned {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), content).unwrap();
    let mut catalog = aggrow_io::Catalog::default();
    catalog.add_input(&folder.path().join(name)).unwrap();
    let source = catalog.start(None).unwrap().source(&Arc::default());
    let pool = Arc::new(MemoryPool::new(Some(LIMIT), None));
    let request = ScanRequest {
        paths: PathSet::Whole,
        needs_order: true,
        detail: aggrow_column::Detail::All,
        filter: None,
        dynamic_filter: None,
        row_ids: false,
        batch_size: 8192,
        memory: MemoryConsumer::new(&pool, &Arc::<Gauge>::default()),
        check: Arc::new(|| Ok(())),
    };
    let mut scanned = Scanned {
        rows: 0,
        batches: 0,
        held_bytes: 0,
        reserved_bytes: 0,
        max_bytes: pool.batch_bytes(),
    };
    let morsels = source.unwrap().scan(Arc::new(request));
    for batch in morsels.flat_map(|morsel| morsel.batches) {
        let batch = batch.unwrap();
        let written: usize = batch.documents.row_bytes().into_iter().sum();
        let is_bounded = batch.len() == 1 || written <= scanned.max_bytes * 5 / 4;
        assert!(
            is_bounded,
            "{name}: {written} bytes in {} rows",
            batch.len()
        );
        scanned.rows += batch.len();
        scanned.batches += 1;
        scanned.held_bytes = scanned.held_bytes.max(batch.bytes());
    }
    scanned.reserved_bytes = pool.peak();
    scanned
}

fn assert_same_when_tight(name: &str, content: &[u8], pipelines: &[&str]) {
    let folder = tempfile::tempdir().unwrap();
    let catalog = catalog_of(folder.path(), name, content);
    let arena = Arena::new();
    for pipeline in pipelines {
        let roomy = run(&engine(2, 8192), pipeline, &catalog, &arena).unwrap();
        let tight = run(&engine(2, 8192).memory_limit(0), pipeline, &catalog, &arena).unwrap();
        assert!(!roomy.is_empty(), "{name}: {pipeline}");
        assert_same(&tight, &roomy, &format!("{name}: {pipeline}"));
    }
}

fn table(columns: impl IntoIterator<Item = (String, ArrayRef)>) -> RecordBatch {
    let nullable = columns.into_iter().map(|(name, array)| (name, array, true));
    RecordBatch::try_from_iter_with_nullable(nullable).unwrap()
}

fn numbered(values: ArrayRef) -> RecordBatch {
    let numbers = Int32Array::from_iter_values(0..values.len() as i32);
    table([("n".into(), Arc::new(numbers) as _), ("v".into(), values)])
}

fn parquet(table: &RecordBatch, properties: WriterPropertiesBuilder) -> Vec<u8> {
    let properties = Some(properties.build());
    let mut writer = ArrowWriter::try_new(Vec::new(), table.schema(), properties).unwrap();
    writer.write(table).unwrap();
    writer.into_inner().unwrap()
}

fn small_pages() -> WriterPropertiesBuilder {
    WriterProperties::builder()
        .set_write_batch_size(2)
        .set_data_page_size_limit(8 << 10)
}

/// Many short strings and then some long ones, so that the mean says nothing. `end` tells the long ones apart.
fn skewed(end: impl Fn(usize) -> usize) -> Vec<Option<String>> {
    let short = (0..SHORT_ROWS).map(|row| (row % 5 > 0).then(|| (row % 7).to_string()));
    let long = (0..LONG_ROWS).map(|row| Some(format!("{}{}", "x".repeat(LONG_BYTES), end(row))));
    short.chain(long).collect()
}

fn binaries(strings: Vec<Option<String>>) -> ArrayRef {
    Arc::new(BinaryArray::from_iter(strings))
}

fn skewed_lists() -> ArrayRef {
    let lengths = (0..SHORT_ROWS + 100).map(|row| if row < SHORT_ROWS { row % 2 } else { 2000 });
    let offsets = OffsetBuffer::<i32>::from_lengths(lengths);
    let items = Int64Array::from(vec![7; offsets.last() as usize]);
    let item = Field::new_list_field(items.data_type().clone(), true);
    Arc::new(ListArray::new(item.into(), offsets, Arc::new(items), None))
}

const FILTERS: &[&str] = &[
    "[]",
    "[{$match: {n: {$mod: [1000, 10]}}}]",
    "[{$sort: {n: -1}}, {$limit: 40}]",
];

#[test]
fn parquet_batches_follow_the_sizes_of_skewed_rows() {
    let strings = |all| Arc::new(StringArray::from(all)) as ArrayRef;
    let plain = || small_pages().set_dictionary_enabled(false);
    let prefixed = plain().set_column_encoding("v".into(), Encoding::DELTA_BYTE_ARRAY);
    let second = small_pages().set_writer_version(WriterVersion::PARQUET_2_0);
    for (name, values, properties) in [
        ("plain", strings(skewed(|row| row)), plain()),
        ("shared", strings(skewed(|_| 0)), small_pages()),
        ("copied", binaries(skewed(|_| 0)), small_pages()),
        ("prefixed", strings(skewed(|row| row)), prefixed),
        ("lists", skewed_lists(), small_pages()),
        ("long_levels", skewed_lists(), WriterProperties::builder()),
        ("second", skewed_lists(), second),
    ] {
        let name = format!("{name}.parquet");
        let table = numbered(values);
        let content = parquet(&table, properties);
        let scanned = scanned(&name, &content);
        assert_eq!(scanned.rows, table.num_rows());
        assert!(
            scanned.held_bytes <= 4 * scanned.max_bytes,
            "{name}: {scanned:?}"
        );
        assert!(scanned.batches < 2 * LONG_ROWS, "{name}: {scanned:?}");
        assert!(scanned.reserved_bytes > 0, "{name}");
        assert_same_when_tight(&name, &content, FILTERS);
    }
}

#[test]
fn the_pages_of_a_wide_row_group_are_not_held_together() {
    let rows = 4000;
    let longs = |seed: i64| {
        let values = (0..rows).map(|row| (row % 9 > 0).then_some(row * seed));
        Arc::new(Int64Array::from_iter(values)) as ArrayRef
    };
    let members = (0..40).map(|seed| (format!("m{seed}"), longs(seed)));
    let flags = BooleanArray::from_iter((0..rows).map(|row| Some(row % 3 == 0)));
    let lists = (0..rows).map(|row| Some((0..row % 3).map(|item| Some(item as i32))));
    let others: [(String, ArrayRef); 4] = [
        ("n".into(), longs(1)),
        ("s".into(), Arc::new(StructArray::from(table(members)))),
        ("b".into(), Arc::new(flags)),
        (
            "l".into(),
            Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(lists)),
        ),
    ];
    let flat = (0..40).map(|seed| (format!("c{seed}"), longs(seed)));
    let properties = WriterProperties::builder().set_dictionary_enabled(false);
    let content = parquet(&table(flat.chain(others)), properties);
    assert!(content.len() > 2 * LIMIT);
    let scanned = scanned("wide.parquet", &content);
    assert_eq!(scanned.rows, rows as usize);
    assert!(scanned.reserved_bytes < LIMIT / 2, "{scanned:?}");
    assert_same_when_tight("wide.parquet", &content, &FILTERS[..2]);
}

#[test]
fn a_huge_record_batch_is_read_in_slices() {
    let texts = skewed(|row| row);
    let len = texts.len();
    let borrowed = || texts.iter().map(Option::as_deref);
    let flags = BooleanArray::from_iter((0..len).map(|row| (row % 4 > 0).then_some(row % 3 == 0)));
    let lists = || (0..len).map(|row| (row % 6 > 0).then_some([Some(row as i32), None]));
    let pairs = FixedSizeListArray::from_iter_primitive::<Int32Type, _, _>(lists(), 2);
    let words = (0..len).map(|row| ["a", "b"].get(row % 3).copied());
    let inner: [(String, ArrayRef); 4] = [
        (
            "views".into(),
            Arc::new(StringViewArray::from_iter(borrowed())),
        ),
        ("flags".into(), Arc::new(flags)),
        ("pairs".into(), Arc::new(pairs)),
        ("none".into(), Arc::new(NullArray::new(len))),
    ];
    let table = table([
        (
            "n".into(),
            Arc::new(Int32Array::from_iter_values(0..len as i32)) as ArrayRef,
        ),
        ("text".into(), Arc::new(StringArray::from_iter(borrowed()))),
        ("inner".into(), Arc::new(StructArray::from(table(inner)))),
        (
            "words".into(),
            Arc::new(DictionaryArray::<Int32Type>::from_iter(words)),
        ),
        (
            "lists".into(),
            Arc::new(LargeListArray::from_iter_primitive::<Int32Type, _, _>(
                lists(),
            )),
        ),
    ]);
    for codec in [
        None,
        Some(CompressionType::LZ4_FRAME),
        Some(CompressionType::ZSTD),
    ] {
        let options = || {
            IpcWriteOptions::default()
                .try_with_compression(codec)
                .unwrap()
        };
        let schema = table.schema();
        let mut file = FileWriter::try_new_with_options(Vec::new(), &schema, options()).unwrap();
        let mut stream =
            StreamWriter::try_new_with_options(Vec::new(), &schema, options()).unwrap();
        file.write(&table).unwrap();
        stream.write(&table).unwrap();
        for content in [file.into_inner().unwrap(), stream.into_inner().unwrap()] {
            let scanned = scanned("c.arrow", &content);
            assert_eq!(scanned.rows, len);
            assert!((1..LIMIT).contains(&scanned.reserved_bytes), "{scanned:?}");
            let pipelines = [
                "[]",
                "[{$project: {lists: 1, 'inner.views': 1}}]",
                "[{$count: 'n'}]",
            ];
            assert_same_when_tight("c.arrow", &content, &pipelines);
        }
    }
}

#[test]
fn text_that_grows_as_it_is_read_gives_bounded_batches() {
    let json = format!("{{\"a\":[{}0]}}\n", "0,".repeat(200)).repeat(500);
    let csv = format!("{},b\n{}", "a".repeat(2000), "1,2\n".repeat(500));
    for (name, content) in [
        ("c.json", json.as_bytes()),
        ("c.json.gz", &gzip(json.as_bytes())),
        ("c.csv", csv.as_bytes()),
    ] {
        let scanned = scanned(name, content);
        assert_eq!(scanned.rows, 500);
        assert!(
            (1..LIMIT).contains(&scanned.reserved_bytes),
            "{name}: {scanned:?}"
        );
    }
}

#[test]
fn very_many_csv_files_have_one_type_though_their_tables_are_dropped() {
    let folder = tempfile::tempdir().unwrap();
    for file in 0..300 {
        let code = if file == 299 { "02134" } else { "50667" };
        let content = format!("code,a,b,c,n\n{code},1,2,3,{file}\n");
        std::fs::write(folder.path().join(format!("{file:03}.csv")), content).unwrap();
    }
    let mut catalog = Catalog::new();
    catalog.add_input(folder.path()).unwrap();
    let arena = Arena::new();
    let documents = run(&engine(2, 64).memory_limit(0), "[]", &catalog, &arena).unwrap();
    assert_eq!(documents.len(), 300);
    for (file, document) in (0..299).zip(&documents) {
        assert_eq!(document.get("code").as_str(), Some("50667"));
        assert_eq!(document.get("n").as_exact_i64(), Some(file));
    }
}

fn outcome(name: &str, content: &[u8], pipeline: &str) -> Result<String, aggrow::Error> {
    let folder = tempfile::tempdir().unwrap();
    let catalog = catalog_of(folder.path(), name, content);
    let arena = Arena::new();
    let documents = run(
        &engine(2, 8192).memory_limit(LIMIT),
        pipeline,
        &catalog,
        &arena,
    )?;
    Ok(Value::Array(&documents).to_string())
}

#[test]
fn a_window_of_zstd_that_cannot_fit_is_refused() {
    // A frame with a window of 128 MiB, and one block as it stands.
    let mut frame = vec![0x28, 0xB5, 0x2F, 0xFD, 0, 17 << 3, 2 << 3 | 1, 0, 0];
    frame.extend(b"{}");
    let error = outcome("c.json.zst", &frame, "[]").unwrap_err();
    assert_eq!(error.code(), 146, "{error}");
    assert!(error.message().contains("c.json.zst"), "{error}");
}

#[test]
fn a_header_may_be_longer_than_the_sample_and_is_not_echoed() {
    let long = "h".repeat(100_000);
    let csv = format!("{long},b\n1,2\n3,4\n");
    let sum = "[{$group: {_id: null, b: {$sum: '$b'}}}]";
    for content in [csv.as_bytes(), &gzip(csv.as_bytes())] {
        assert_eq!(
            outcome("c.csv", content, sum).unwrap(),
            "[ { _id: null, b: 6 } ]"
        );
    }
    let twice = format!("{long},{long}\n1,2\n");
    let error = outcome("c.csv", twice.as_bytes(), "[]").unwrap_err();
    assert!(error.message().contains("hhh...\" twice") && error.message().len() < 300);
}

/// Narrow documents are opened whole, and so are the measure for wide ones, of which only the named fields are.
#[test]
fn wide_documents_are_edited_as_narrow_ones_are() {
    let documents = |padding: &str| {
        [
            format!("{{\"_id\":1,\"a\":1,{padding}\"o\":{{\"x\":1}},\"b\":2}}\n"),
            format!("{{\"_id\":2,{padding}\"b\":[1],\"o\":[{{\"y\":1}}],\"z\":0}}\n"),
            format!("{{\"_id\":3,\"a\":1,{padding}\"a\":2}}\n"),
        ]
    };
    let padding: String = (0..300).map(|at| format!("\"pad{at}\":0,")).collect();
    let unpadded = "{$replaceWith: {f: {$filter: {input: {$objectToArray: '$$ROOT'}, \
                    cond: {$ne: [{$substrBytes: ['$$this.k', 0, 3]}, 'pad']}}}}}";
    for stages in [
        "{$set: {z: '$_id', a: 'new'}}",
        "{$set: {'o.x': '$b', c: 1}}",
        "{$unset: ['a', 'o.y']}",
        "{$set: {a: '$nothing', q: '$nothing'}}, {$set: {r: 1}}, {$set: {a: 1, q: 1}}",
        "{$unwind: '$b'}",
    ] {
        for count in [2, 3] {
            let pipeline = format!("[{stages}, {unpadded}]");
            let answer = |padding| {
                let content = documents(padding)[..count].concat();
                outcome("c.json", content.as_bytes(), &pipeline).unwrap()
            };
            assert_eq!(answer(&padding), answer(""), "{stages}");
        }
    }
}

#[test]
fn a_listing_is_stopped_by_the_time_limit() {
    let (release, blocked) = std::sync::mpsc::channel::<()>();
    let engine = Engine::new().timeout(Duration::from_millis(1));
    let outcome = engine.list(Catalog::new(), move |_| {
        _ = blocked.recv();
        Ok(())
    });
    assert_eq!(outcome.unwrap_err().code(), 50);
    drop(release);

    let engine = Engine::new().timeout(Duration::from_secs(600));
    let pets = crate::harness::repository("datasets/pets.json");
    let catalog = engine.list(Catalog::new(), |catalog| catalog.add_input(pets));
    let arena = Arena::new();
    assert_eq!(
        run(&engine, "[]", &catalog.unwrap(), &arena).unwrap().len(),
        7
    );
}
