//! Writers have bounds: on their columns, on what they make at a time, and on how long they wait.

use std::fmt::Write as _;
use std::io::Cursor;

use aggrow::{Catalog, Engine, Format, Pipeline, Query};
use arrow::array::AsArray;
use arrow::ipc::reader::FileReader;
use bytes::Bytes;
use fastrand::Rng;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use tempfile::TempDir;

use crate::harness::{catalog_of, converted, engine};

struct Documents {
    folder: TempDir,
    catalog: Catalog,
}

impl Documents {
    fn of(lines: impl Iterator<Item = String>) -> Documents {
        let folder = tempfile::tempdir().unwrap();
        let text = Vec::from_iter(lines).join("\n");
        let catalog = catalog_of(folder.path(), "c.json", text.as_bytes());
        Documents { folder, catalog }
    }

    fn query(&self, engine: &Engine) -> Query {
        engine
            .prepare(&Pipeline::from_text("[]"), &self.catalog)
            .unwrap()
    }

    /// The documents in a stored format, which is checked to give them back.
    fn stored(&self, engine: &Engine, format: Format) -> Vec<u8> {
        let file = converted(engine, &self.catalog, format);
        let back = catalog_of(self.folder.path(), "stored", &file);
        let [back, original] =
            [&back, &self.catalog].map(|catalog| converted(engine, catalog, Format::Bson));
        assert!(back == original, "{format:?} has changed the documents");
        file
    }

    fn parquet(&self, engine: &Engine) -> ParquetMetaData {
        let file = Bytes::from(self.stored(engine, Format::Parquet));
        ParquetMetaDataReader::new()
            .parse_and_finish(&file)
            .unwrap()
    }

    fn columns(&self, batch_size: usize) -> Vec<String> {
        let footer = self.parquet(&engine(2, batch_size));
        let columns = footer.file_metadata().schema_descr().columns().iter();
        columns.map(|column| column.path().string()).collect()
    }

    fn csv(&self) -> String {
        String::from_utf8(converted(&engine(2, 8192), &self.catalog, Format::Csv)).unwrap()
    }
}

/// `"f0": 0, "f1": 1` and so on.
fn fields(numbers: impl Iterator<Item = usize>) -> String {
    Vec::from_iter(numbers.map(|number| format!(r#""f{number}": {number}"#))).join(", ")
}

/// An object with one path, whose name at each level is one of `names`.
fn branch(rng: &mut Rng, names: usize, levels: usize) -> String {
    let mut text = String::new();
    for _ in 0..levels {
        write!(text, r#"{{"k{}": "#, rng.usize(..names)).unwrap();
    }
    text + "1" + &"}".repeat(levels)
}

#[test]
fn names_that_are_data_at_many_levels_get_few_columns() {
    for (names, levels) in [(100, 3), (10, 6), (2, 40)] {
        let mut rng = Rng::with_seed(1);
        let document = |id| {
            let late = if id < 1400 { "" } else { r#", "late": 1"# };
            format!(
                r#"{{"_id": {id}, "m": {}{late}}}"#,
                branch(&mut rng, names, levels)
            )
        };
        let documents = Documents::of((0..1500).map(document));
        let columns = documents.columns(8192);
        assert!(columns.len() < 1100, "{}", columns.len());
        assert!(columns.contains(&"_id".to_owned()) && columns.contains(&"late".to_owned()));
        assert!(documents.csv().lines().next().unwrap().split(',').count() < 1100);
    }
}

#[test]
fn one_document_with_every_name_gives_no_rare_name_a_column() {
    let sparse = (0..1000).map(|id| format!(r#"{{"_id": {id}, "f{}": 1}}"#, id % 600));
    let wide = format!("{{{}}}", fields(0..600));
    let documents = Documents::of([wide].into_iter().chain(sparse));
    assert_eq!(documents.columns(8192), ["_id", "$document"]);
}

#[test]
fn an_objects_own_fields_get_columns_before_those_inside_them() {
    let inner = fields(0..3000);
    let document = format!(r#"{{"a": {{{inner}}}, "b": {{{inner}}}, "z": 1}}"#);
    let columns = Documents::of(std::iter::repeat_n(document, 2)).columns(8192);
    assert!((4000..=4096).contains(&columns.len()), "{}", columns.len());
    assert_eq!(columns[columns.len() - 2..], ["b.$document", "z"]);
}

#[test]
fn a_field_keeps_its_values_from_a_batch_that_has_too_many_names() {
    let plain = std::iter::repeat_n(r#"{"m": {"x": 1}}"#.to_owned(), 4);
    let wide = format!(r#"{{"m": {{{}, "x": "text"}}}}"#, fields(0..4100));
    let documents = Documents::of(plain.chain([wide]));
    for batch_size in [2, 8192] {
        assert_eq!(
            documents.columns(batch_size),
            ["m.x", "m.x$string", "m.$document"]
        );
    }
}

#[test]
fn rare_fields_in_a_long_array_get_no_columns() {
    let item = |at| format!(r#"{{"x": 1, "f{}": 1}}"#, at % 120);
    let document = format!(
        r#"{{"a": [{}]}}"#,
        Vec::from_iter((0..40_000).map(item)).join(",")
    );
    let columns = Documents::of([document].into_iter()).columns(8192);
    assert_eq!(columns, ["a.list.item.x", "a.list.item.$document"]);
}

#[test]
fn a_record_batch_of_mostly_nulls_has_few_rows() {
    let document = |id: usize| format!(r#"{{"a{}": {{"b{}": 1}}}}"#, id % 10, id / 10 % 90);
    let documents = Documents::of((0..1300).map(document));
    let file = documents.stored(&engine(2, 8192), Format::Arrow);
    for batch in FileReader::try_new(Cursor::new(file), None).unwrap() {
        let batch = batch.unwrap();
        let columns = batch
            .columns()
            .iter()
            .map(|array| array.as_struct().num_columns());
        assert_eq!(columns.sum::<usize>(), 900);
        assert!(batch.num_rows() < 450, "{}", batch.num_rows());
    }
}

#[test]
fn row_groups_follow_the_memory_limit() {
    let text = "x".repeat(100_000);
    let documents = Documents::of((0..130).map(|id| format!(r#"{{"t": "{id}{text}"}}"#)));
    assert_eq!(documents.parquet(&engine(2, 8)).num_row_groups(), 1);
    let footer = documents.parquet(&engine(2, 8).memory_limit(32 << 20));
    assert!(
        footer
            .row_groups()
            .iter()
            .all(|group| group.num_rows() < 65)
    );
}

#[test]
fn csv_finds_fields_in_any_order_and_takes_the_first_of_a_name() {
    let lines = [
        r#"{"a": {"x": 1, "y": 2}, "b": 3}"#,
        r#"{"b": 4, "a": {"y": 5}, "a": {"x": 6}, "b": 7}"#,
    ];
    let documents = Documents::of(lines.map(str::to_owned).into_iter());
    assert_eq!(documents.csv(), "a.x,a.y,b\n1,2,3\n,5,4\n");
}

#[test]
fn text_far_larger_than_its_documents_is_written_in_pieces() {
    #[derive(Default)]
    struct Pieces {
        bytes: Vec<u8>,
        longest: usize,
    }
    impl std::io::Write for Pieces {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.longest = self.longest.max(bytes.len());
            self.bytes.write(bytes)
        }
        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    let mut rng = Rng::with_seed(1);
    let documents = Documents::of((0..60).map(|_| branch(&mut rng, 9, 200)));
    let mut pieces = Pieces::default();
    let results = documents.query(&engine(2, 8192)).run().unwrap();
    results.write(Format::Shell, &mut pieces).unwrap();
    assert!(pieces.bytes == converted(&engine(2, 1), &documents.catalog, Format::Shell));
    assert!(
        3 * pieces.longest < pieces.bytes.len(),
        "{}",
        pieces.longest
    );
}

#[test]
fn a_table_of_too_many_names_is_refused_with_the_limit() {
    let documents = Documents::of([format!("{{{}}}", fields(0..4097))].into_iter());
    for format in [Format::Csv, Format::Table] {
        let results = documents.query(&engine(2, 8192)).run().unwrap();
        let error = results.write(format, Vec::new()).unwrap_err();
        assert!(error.message().contains("4096 at the top level"), "{error}");
    }
}

#[cfg(unix)]
mod blocked {
    use std::process::{Command, Stdio};
    use std::sync::Arc;
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
    use std::time::Duration;

    use super::*;

    /// More than a pipe holds.
    fn documents() -> Documents {
        let text = "x".repeat(100_000);
        let documents = Documents::of((0..30).map(|id| format!(r#"{{"t": "{id}{text}"}}"#)));
        let made = Command::new("mkfifo")
            .arg(documents.folder.path().join("pipe"))
            .status();
        assert!(made.unwrap().success());
        documents
    }

    #[test]
    fn a_named_pipe_that_nobody_opens_is_given_up() {
        let documents = documents();
        let pipe = documents.folder.path().join("pipe");
        let timed = engine(2, 64).timeout(Duration::from_secs(1));
        let results = documents.query(&timed).run().unwrap();
        assert_eq!(results.save(Format::Json, &pipe).unwrap_err().code(), 50);

        let is_time = Arc::new(AtomicBool::new(false));
        let asked = is_time.clone();
        let watched = engine(2, 64).cancel_when(move || asked.load(Relaxed));
        let results = documents.query(&watched).run().unwrap();
        is_time.store(true, Relaxed);
        assert_eq!(results.save(Format::Json, &pipe).unwrap_err().code(), 11601);
    }

    #[test]
    fn the_command_times_out_while_nobody_reads() {
        let documents = documents();
        for shares_pipe in [false, true] {
            let (_unread, pipe) = std::io::pipe().unwrap();
            let errors = if shares_pipe {
                pipe.try_clone().unwrap().into()
            } else {
                Stdio::piped()
            };
            let mut command = Command::new(env!("CARGO_BIN_EXE_aggrow"));
            command
                .args(["run", "[]", "c.json", "--timeout", "1"])
                .current_dir(&documents.folder);
            let outcome = command.stdout(pipe).stderr(errors).output().unwrap();
            assert_eq!(outcome.status.code(), Some(1));
            assert!(shares_pipe || outcome.stderr.ends_with(b"(code 50)\n"));
        }
    }
}
