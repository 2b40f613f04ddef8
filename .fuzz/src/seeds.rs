//! Valid inputs for each target.

use std::path::Path;

use aggrow::Format;
use aggrow_value::{Arena, Type, Value, bson};
use arrow::array::RecordBatchReader;
use crc::{CRC_64_XZ, Crc};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::file::properties::{WriterProperties, WriterVersion};

use super::checks::{self, DOCUMENTS, query};

pub struct Target {
    pub name: &'static str,
    pub check: fn(&[u8]),
    pub seeds: Vec<Vec<u8>>,
}

fn written(documents: &str, format: Format) -> Vec<u8> {
    query(documents.as_bytes(), None, "[]", 500, format).unwrap()
}

/// The pipelines of the recorded cases.
fn pipelines(repository: &Path) -> Vec<Vec<u8>> {
    let files = std::fs::read_dir(repository.join("tests/cases"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let mut texts: Vec<_> = files
        .filter_map(|file| std::fs::read_to_string(file).ok())
        .collect();
    texts.sort();
    let all = texts.concat().replace("\n ", " ");
    let cases = all.lines().filter_map(|line| {
        line.strip_prefix("run ")
            .or(line.strip_prefix("unordered "))
    });
    let call =
        "db.getCollection('c').aggregate([/* all */ {$set: {v: '$$v'}}], {let: {v: 1}}).pretty();";
    cases.chain([call]).map(Vec::from).collect()
}

fn archive() -> Vec<u8> {
    let documents = written(DOCUMENTS, Format::Bson);
    let name = "db: 'd', collection: 'c'";
    let sum = Crc::<u64>::new(&CRC_64_XZ).checksum(&documents) as i64;
    let blocks = [
        written(
            &format!("{{version: '0.1'}} {{{name}, metadata: '{{options: {{}}, indexes: []}}'}}"),
            Format::Bson,
        ),
        [
            written(&format!("{{{name}, EOF: false}}"), Format::Bson),
            documents,
        ]
        .concat(),
        written(
            &format!("{{{name}, EOF: true, CRC: Long('{sum}')}}"),
            Format::Bson,
        ),
    ];
    [
        &b"\x6d\xe2\x99\x81"[..],
        &blocks.join(&[0xFF; 4][..]),
        &[0xFF; 4],
    ]
    .concat()
}

/// Buckets that a server wrote, and each of their compressed columns.
fn buckets(repository: &Path) -> Vec<Vec<u8>> {
    let all = std::fs::read(repository.join("tests/series/buckets.bson")).unwrap();
    let mut seeds = Vec::new();
    for bucket in bson::documents(&all) {
        let arena = Arena::new();
        let data = bson::decode(Type::Object, bucket, &arena)
            .unwrap()
            .get("data");
        for (_, field) in data.as_object().unwrap() {
            if let Value::Binary(_, column) = field {
                seeds.push(column.to_vec());
            }
        }
        seeds.push(bucket.to_vec());
    }
    seeds
}

/// aggrow's Parquet without compression, so that damage reaches the values.
fn uncompressed(version: WriterVersion) -> Vec<u8> {
    let builder = ParquetRecordBatchReaderBuilder::try_new(bytes::Bytes::from(written(
        DOCUMENTS,
        Format::Parquet,
    )));
    let builder = builder.unwrap();
    let mut pairs = builder
        .metadata()
        .file_metadata()
        .key_value_metadata()
        .unwrap()
        .clone();
    pairs.retain(|pair| pair.key == "aggrow");
    let properties = WriterProperties::builder()
        .set_writer_version(version)
        .set_key_value_metadata(Some(pairs));
    let reader = builder.build().unwrap();
    let mut writer =
        ArrowWriter::try_new(Vec::new(), reader.schema(), Some(properties.build())).unwrap();
    reader.for_each(|batch| writer.write(&batch.unwrap()).unwrap());
    writer.into_inner().unwrap()
}

fn messages() -> Vec<Vec<u8>> {
    let command = written("{find: 'c', filter: {a: [1, /x/]}, $db: 'd'}", Format::Bson);
    let message = |operation: u32, parts: &[&[u8]]| {
        let header = [16 + parts.concat().len() as u32, 1, 0, operation].map(u32::to_le_bytes);
        [header.as_flattened(), &parts.concat()].concat()
    };
    let mut summed = message(2013, &[b"\x01\0\0\0\0", &command, &[0; 4]]);
    let end = summed.len() - 4;
    let sum = Crc::<u32>::new(&crc::CRC_32_ISCSI).checksum(&summed[..end]);
    summed[end..].copy_from_slice(&sum.to_le_bytes());
    vec![
        summed,
        message(2013, &[&[0; 5], &command, b"\x01\x0b\0\0\0d\0\x05\0\0\0\0"]),
        message(2004, &[b"\0\0\0\0admin.$cmd\0", &[0; 8], &command]),
    ]
}

pub fn targets(repository: &Path) -> Vec<Target> {
    let all = |format| written(DOCUMENTS, format);
    let target = |name, check, seeds| Target { name, check, seeds };
    let array = r#"[{"a": [1.5e3, "x\n\ud83d\ude00", true]},
 {"b": {"c": {"$date": 5}}, "s": {"$uuid": 1}}]"#;
    let table =
        "title\r\na;b.c;s.string();t.date(2006-01-02)\r\n1,5;\"x;\"\"y\";007;2024-01-31\r\n";
    let columnar = [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0].map(uncompressed);
    vec![
        target(
            "pipeline",
            checks::pipeline as fn(&[u8]),
            pipelines(repository),
        ),
        target(
            "shell",
            checks::shell,
            vec![
                all(Format::Shell),
                "{a: NumberLong(1), /* b */ b: new Date(5)}".into(),
            ],
        ),
        target(
            "json",
            checks::json,
            vec![all(Format::Json), all(Format::Canonical), array.into()],
        ),
        target("bson", checks::bson, vec![all(Format::Bson)]),
        target("message", checks::message, messages()),
        target("archive", checks::archive, vec![archive()]),
        target("bucket", checks::bucket, buckets(repository)),
        target(
            "csv",
            checks::csv,
            vec![all(Format::Csv), all(Format::Tsv), table.into()],
        ),
        target(
            "layout",
            checks::layout,
            columnar
                .into_iter()
                .chain([Format::Parquet, Format::Arrow].map(all))
                .collect(),
        ),
    ]
}
