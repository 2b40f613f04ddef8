//! What must hold of any bytes that a parser is given, besides that nothing panics.

use std::num::NonZeroUsize;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use aggrow::{Catalog, Engine, Format, InputFormat, Pipeline, ReadOptions};
use aggrow_column::{Column, Detail, MemoryConsumer, MemoryPool, ScanRequest};
use aggrow_io::{Provided, Series};
use aggrow_server::wire::{self, Message};
use aggrow_value::{Arena, Path, PathSet, Type, Value, bson};

pub const DOCUMENTS: &str = r#"[
    {_id: 1, a: 7, b: {c: 1.5, d: [1, 'x', {c: null}]}, s: 'é "q" \n', t: ISODate('2024-02-29T23:59:59.123Z')},
    {_id: ObjectId('65a1b2c3d4e5f60718293a4b'), b: [{c: Long(2)}, []], a: Decimal128('-1.50'), r: /a[b/]/i, u: true},
    {_id: 3, a: 'more than twelve bytes', b: {d: [], c: NaN}, x: BinData(0, 'AAEC'), k: MinKey(), v: Timestamp(4, 2)},
    {_id: 4, a: 1, a: 2, b: null}
]"#;

const SOME_PATHS: &str = "[{$project: {a: 1, 'b.c': 1, s: 1}}]";
/// The engine turns a panic into an error with this code.
const BUG: i32 = 1;

fn engine(batch_size: usize) -> Engine {
    static SHARED: LazyLock<Engine> = LazyLock::new(|| {
        Engine::new()
            .threads(NonZeroUsize::MIN)
            .memory_limit(32 << 20)
    });
    SHARED
        .clone()
        .batch_size(NonZeroUsize::new(batch_size).unwrap())
}

fn run(
    engine: &Engine,
    pipeline: &str,
    catalog: &Catalog,
    format: Format,
) -> aggrow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let query = engine.prepare(&Pipeline::from_text(pipeline), catalog);
    let outcome = query.and_then(|query| query.run()?.write(format, &mut bytes));
    outcome
        .map(|()| bytes)
        .inspect_err(|error| assert_ne!(error.code(), BUG, "{error}"))
}

/// The result of a pipeline on a file. A format that is given is not detected.
pub fn query(
    bytes: &[u8],
    from: Option<InputFormat>,
    pipeline: &str,
    batch_size: usize,
    to: Format,
) -> aggrow::Result<Vec<u8>> {
    let folder = tempfile::tempdir().unwrap();
    let mut catalog = Catalog::new();
    let mut options = ReadOptions::default();
    std::fs::write(folder.path().join("input"), bytes).unwrap();
    options.format = from;
    catalog.set_read_options(&options)?;
    catalog.add_input(folder.path().join("input"))?;
    run(&engine(batch_size), pipeline, &catalog, to)
}

/// A file that can be read gives valid documents, and the same ones in small pieces and along a few paths.
fn file(bytes: &[u8], format: Option<InputFormat>) -> Option<Vec<u8>> {
    let narrow = query(bytes, format, SOME_PATHS, 1, Format::Bson);
    let whole = query(bytes, format, "[]", 500, Format::Bson).ok()?;
    let mut rest = &whole[..];
    while let Some(&length) = rest.first_chunk() {
        let document = rest
            .split_off(..u32::from_le_bytes(length) as usize)
            .unwrap();
        bson::check(Type::Object, document, 0).unwrap();
        bson::decode(Type::Object, document, &Arena::new()).unwrap();
    }
    let expected = query(
        &whole,
        Some(InputFormat::Bson),
        SOME_PATHS,
        500,
        Format::Bson,
    )
    .unwrap();
    assert!(
        narrow.unwrap() == expected,
        "the paths differ from those of the whole documents"
    );
    Some(whole)
}

pub fn pipeline(bytes: &[u8]) {
    let Ok(text) = str::from_utf8(bytes) else {
        return;
    };
    let folder = tempfile::tempdir().unwrap();
    let mut catalog = Catalog::new();
    std::fs::write(folder.path().join("c.json"), DOCUMENTS).unwrap();
    catalog.add_input(folder.path().join("c.json")).unwrap();
    let engine = engine(3).timeout(Duration::from_millis(200));
    let outcome = engine
        .prepare(&Pipeline::from_text(text), &catalog)
        .and_then(|query| {
            assert!(!query.explain().is_empty());
            query.run()?.write(Format::Shell, std::io::sink())
        });
    if let Err(error) = outcome {
        assert_ne!(error.code(), BUG, "{error}");
        assert!(
            !error
                .to_string()
                .contains(|character: char| character.is_control() && character != '\n')
        );
    }
}

/// The first document makes the reader take the wider syntax. No escape sequence reaches a terminal.
pub fn shell(bytes: &[u8]) {
    let printout = [b"{shell: true}\n", bytes].concat();
    let Some(documents) = file(&printout, Some(InputFormat::Json)) else {
        return;
    };
    let printed = query(
        &documents,
        Some(InputFormat::Bson),
        "[]",
        500,
        Format::Shell,
    )
    .unwrap();
    assert!(!printed.contains(&0x1B));
}

pub fn json(bytes: &[u8]) {
    file(bytes, Some(InputFormat::Json));
}

/// Documents also come back whole from the stored layout.
pub fn bson(bytes: &[u8]) {
    let Some(documents) = file(bytes, Some(InputFormat::Bson)) else {
        return;
    };
    let stored = query(
        &documents,
        Some(InputFormat::Bson),
        "[]",
        500,
        Format::Parquet,
    )
    .unwrap();
    assert!(
        query(&stored, None, "[]", 2, Format::Bson).unwrap() == documents,
        "the stored documents differ"
    );
}

pub fn archive(bytes: &[u8]) {
    file(bytes, None);
}

fn encoded(fields: &[(&str, Value<'_>)]) -> Vec<u8> {
    let mut bytes = Vec::new();
    bson::write_document(&mut bytes, fields);
    bytes
}

/// It asks the source itself, since a whole query would take a hundred times as long.
fn measurements(bucket: &[u8], paths: &PathSet) -> aggrow_value::Result<Column> {
    let fields = [
        ("timeField", Value::String("at")),
        ("metaField", Value::String("device")),
    ];
    let options = [("timeseries", Value::Object(&fields))];
    let series = Series::of(Value::Object(&[("options", Value::Object(&options))])).unwrap();
    let buckets = Provided::Bson(bucket.to_vec().into()).source(String::new(), &Arc::default())?;
    let pool = Arc::new(MemoryPool::new(Some(32 << 20), None));
    let morsels = series.measurements("", buckets).scan(Arc::new(ScanRequest {
        paths: paths.clone(),
        needs_order: true,
        detail: Detail::All,
        filter: None,
        dynamic_filter: None,
        row_ids: true,
        batch_size: 100,
        memory: MemoryConsumer::new(&pool, &Arc::default()),
        check: Arc::new(|| Ok(())),
    }));
    let batches = morsels.flat_map(|morsel| morsel.batches);
    let documents = batches.map(|batch| Ok(batch?.documents));
    Ok(Column::concat(
        &documents.collect::<aggrow_value::Result<Vec<_>>>()?,
    ))
}

fn checked_bson(documents: &Column) -> Vec<u8> {
    let mut bytes = Vec::new();
    for row in 0..documents.len() {
        let start = bytes.len();
        documents.write_bson(row, &mut bytes);
        bson::check(Type::Object, &bytes[start..], 0).unwrap();
    }
    bytes
}

/// A bucket of a time series; or else one compressed column, which is put in a bucket of 121 measurements. Its
/// measurements are valid, and the same along a few paths.
pub fn bucket(bytes: &[u8]) {
    const TIMES: &[u8] = b"\x09\0\0\0\0\0\0\0\0\0\x80\x0f\0\0\0\0\0\0\0\0";
    let control = [("version", Value::Int(2)), ("count", Value::Int(121))];
    let data = [
        ("at", Value::Binary(7, TIMES)),
        ("f0", Value::Binary(7, bytes)),
    ];
    let bucket = match bson::check(Type::Object, bytes, 0) {
        Ok(()) => bytes.to_vec(),
        Err(_) => encoded(&[
            ("control", Value::Object(&control)),
            ("data", Value::Object(&data)),
        ]),
    };
    let mut paths = PathSet::NONE;
    for path in ["f0.a", "f0.c.d", "f1", "device.site"] {
        paths.insert(&Path::split(path));
    }
    let narrow = measurements(&bucket, &paths);
    let Ok(whole) = measurements(&bucket, &PathSet::Whole) else {
        return;
    };
    checked_bson(&whole);
    assert!(
        checked_bson(&narrow.unwrap().project(&paths)) == checked_bson(&whole.project(&paths)),
        "the paths differ from those of the whole measurements"
    );
}

pub fn csv(bytes: &[u8]) {
    file(bytes, Some(InputFormat::Csv));
}

/// Parquet or Arrow. Damage can make columns disagree, so a scan of some need not match one of all.
pub fn layout(bytes: &[u8]) {
    let format = Some(if bytes.starts_with(b"PAR1") {
        InputFormat::Parquet
    } else {
        InputFormat::Arrow
    });
    for pipeline in [
        "[]",
        SOME_PATHS,
        "[{$match: {_id: {$gt: 1}}}, {$sort: {a: -1}}, {$limit: 2}]",
    ] {
        if let Ok(documents) = query(bytes, format, pipeline, 3, Format::Bson) {
            assert!(query(&documents, Some(InputFormat::Bson), "[]", 500, Format::Bson).is_ok());
        }
    }
}

/// A client's bytes. A command that passes can be decoded, and a reply is a whole message.
pub fn message(mut bytes: &[u8]) {
    let read = |bytes: &mut &[u8], most_bytes| {
        let length = wire::read_length(bytes, most_bytes).ok()??;
        wire::read_rest(bytes, length).ok()?
    };
    while let Some(whole) = read(&mut bytes, wire::MAX_MESSAGE_BYTES) {
        let Ok(message) = Message::parse(&whole) else {
            return;
        };
        bson::decode_document(message.command, &Arena::new()).unwrap();
        let reply = message.reply(message.command.to_vec());
        assert_eq!(read(&mut &reply[..], usize::MAX).as_ref(), Some(&reply));
    }
}
