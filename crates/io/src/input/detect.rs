//! Tells an input's format from its first bytes. Its name counts only where those leave it open.

use std::sync::Arc;

use aggrow_column::Source;
use aggrow_value::{Code, Result, bail, ensure};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::bson::Bson;
use crate::catalog::{FileName, Metadata};
use crate::chunking::boundaries::{self, FindBoundary};
use crate::chunking::row_source::{RowFormat, RowSource};
use crate::input::file::{Blob, Content, io_error};
use crate::input::pack::PackKind;
use crate::input::{Input, Opened, archive};
use crate::ipc::IpcSource;
use crate::json::Json;
use crate::parquet::ParquetSource;
use crate::series::{BUCKETS_PREFIX, Series, starts_with_bucket};
use crate::{InputFormat, ReadOptions, Reading, csv, workbook};

/// A file with one of these endings is never taken for CSV.
#[rustfmt::skip]
const OTHER_ENDINGS: &[&str] = &["bson", "json", "jsonl", "ndjson", "parquet", "arrow", "arrows", "feather"];

pub enum Detected {
    Source(Arc<dyn Source>),
    /// It cannot be read before all of its collection has been surveyed.
    Csv(Opened),
    /// Its sheet is read as CSV is.
    Workbook(Opened),
}

pub fn open(input: &Input, reading: &Arc<Reading>) -> Result<Detected> {
    detect(input, reading).map_err(|error| error.within(input.name()))
}

/// Whether [`open`] could find CSV or a workbook.
pub fn may_be_csv(input: &Input, options: &ReadOptions) -> bool {
    match options.format {
        Some(format) => format == InputFormat::Csv,
        None => !OTHER_ENDINGS.contains(&&*input.ending()),
    }
}

fn detect(input: &Input, reading: &Arc<Reading>) -> Result<Detected> {
    let name = input.name();
    let ending = input.ending();
    let failed = |cause| io_error(&cause);
    let mut opened = input.open(reading).map_err(failed)?;
    if opened.sample.starts_with(archive::MAGIC) {
        if is_later_range(input) {
            return Ok(Detected::Source(nothing(reading)));
        }
        let listed = match (&opened.content, &reading.cache) {
            (Content::Seekable(blob), Some(cache)) if !blob.is_remote() => {
                archive::seekable(input, blob, cache)
            }
            _ => None,
        };
        let chosen = match listed {
            Some(chosen) => chosen,
            None => archive::open(opened.into_stream(), input)?,
        };
        let name = format!("{name}, {}", chosen.namespace);
        let source = RowSource::new(&name, chosen.documents, Bson::new(reading), reading);
        return Ok(Detected::Source(unpacked(
            &name,
            Arc::new(source),
            chosen.series,
        )));
    }
    if workbook::is_office_file(&opened.sample, &ending) {
        workbook::refuse_other_kinds(&opened.sample)?;
        ensure!(
            may_be_csv(input, &reading.options),
            Code::FAILED_TO_PARSE,
            "this is a workbook, but its ending or --input-format names another format"
        );
        return Ok(match is_later_range(input) {
            true => Detected::Source(nothing(reading)),
            false => Detected::Workbook(opened),
        });
    }
    let encoding = reading
        .options
        .text_encoding()?
        .or_else(|| utf_16(&opened.sample));
    let binary = || binary_format(&opened.sample, &ending).filter(|_| encoding.is_none());
    let known = reading.options.format.or_else(binary);
    if let (None | Some(InputFormat::Json | InputFormat::Csv), Some(encoding)) =
        (known, encoding.filter(|&encoding| encoding != UTF_8))
    {
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder.encoding(Some(encoding)).strip_bom(true);
        opened = opened
            .through(0, |stream| Ok(decoder.build(stream)))
            .map_err(failed)?;
    }
    let is_json = known.is_none() && Json::has_document(&opened.sample);
    if matches!(known, None | Some(InputFormat::Csv))
        && may_be_csv(input, &reading.options)
        && !is_json
    {
        opened = opened.with_first_lines().map_err(failed)?;
    }
    let is_seekable = matches!(opened.content, Content::Seekable(_));
    let source = match known.map_or_else(|| text_format(&opened, &ending), Ok)? {
        InputFormat::Parquet if is_seekable || !is_later_range(input) => {
            let blob = opened.into_blob(reading).map_err(failed)?;
            let range = input.byte_range.clone().filter(|_| is_seekable);
            Arc::new(ParquetSource::open(&name, blob, range, reading)?)
        }
        InputFormat::Bson => {
            let find_boundary =
                boundaries::bson_with_id(&opened.sample).map(|_| boundaries::bson as FindBoundary);
            let series = series_of(input, &opened.sample)?;
            let format = Bson::new(reading);
            let source = rows(input, opened.content, format, find_boundary, reading);
            unpacked(&name, source.map_err(failed)?, series)
        }
        InputFormat::Json => {
            let format = Json::new(&opened.sample, reading);
            let find_boundary = (input.byte_range.is_some() && format.has_lines(&opened.sample))
                .then_some(boundaries::json as FindBoundary);
            rows(input, opened.content, format, find_boundary, reading).map_err(failed)?
        }
        InputFormat::Arrow if !is_later_range(input) => {
            Arc::new(IpcSource::new(&name, opened, reading))
        }
        InputFormat::Csv if !is_later_range(input) => return Ok(Detected::Csv(opened)),
        _ => nothing(reading),
    };
    Ok(Detected::Source(source))
}

/// The time series whose buckets the file holds, unless it is the buckets that are asked for.
fn series_of(input: &Input, start: &[u8]) -> Result<Option<Series>> {
    let asks_for_buckets = |name: &String| name.starts_with(BUCKETS_PREFIX);
    let is_named_so = FileName::of(&input.path).stem.starts_with(BUCKETS_PREFIX);
    if input.collection.as_ref().is_some_and(asks_for_buckets)
        || !(is_named_so || starts_with_bucket(start))
    {
        return Ok(None);
    }
    let metadata = Metadata::Beside(Box::new(input.clone())).read()?;
    Ok(metadata.and_then(|metadata| Series::of(metadata.get())))
}

fn unpacked(name: &str, source: Arc<dyn Source>, series: Option<Series>) -> Arc<dyn Source> {
    match series {
        Some(series) => series.measurements(name, source),
        None => source,
    }
}

/// Of a file that cannot be split, these have no documents.
fn is_later_range(input: &Input) -> bool {
    input
        .byte_range
        .as_ref()
        .is_some_and(|range| range.start > 0)
}

fn nothing(reading: &Arc<Reading>) -> Arc<dyn Source> {
    Arc::new(RowSource::new(
        "",
        Content::Seekable(Blob::of(Default::default())),
        Bson::new(reading),
        reading,
    ))
}

/// Where bad rows are skipped, a wrong boundary would not show, and so there is none.
fn rows(
    input: &Input,
    content: Content,
    format: impl RowFormat,
    find_boundary: Option<FindBoundary>,
    reading: &Arc<Reading>,
) -> std::io::Result<Arc<dyn Source>> {
    Ok(
        match (
            content,
            &input.byte_range,
            find_boundary.filter(|_| !reading.options.skip_bad_rows),
        ) {
            (Content::Seekable(blob), Some(range), Some(find_boundary)) => {
                let boundary = |offset| {
                    if offset == 0 {
                        Ok(0)
                    } else {
                        find_boundary(&blob, offset)
                    }
                };
                let bytes = boundary(range.start)?..boundary(range.end)?;
                if bytes.is_empty() {
                    return Ok(nothing(reading));
                }
                let content = Content::Seekable(blob.streaming(bytes.end));
                Arc::new(RowSource::new(&input.name(), content, format, reading).only(bytes))
            }
            _ if is_later_range(input) => nothing(reading),
            (content, ..) => Arc::new(RowSource::new(&input.name(), content, format, reading)),
        },
    )
}

/// With a byte order mark, or else by every other byte being zero. In BSON the sixth starts a name.
fn utf_16(start: &[u8]) -> Option<&'static Encoding> {
    let is_bson = matches!(start, [_, _, _, ..=3, 1..=19, ..]) && start.get(5..9) == Some(b"_id\0");
    match start {
        _ if is_bson => None,
        [0xFF, 0xFE, ..] | [1..=255, 0, 1..=255, 0, 1..=255, 0, ..] => Some(UTF_16LE),
        [0xFE, 0xFF, ..] | [0, 1..=255, 0, 1..=255, 0, 1..=255, ..] => Some(UTF_16BE),
        _ => None,
    }
}

fn binary_format(start: &[u8], ending: &str) -> Option<InputFormat> {
    match start {
        [b'P', b'A', b'R', b'1', ..0x20, ..] => Some(InputFormat::Parquet),
        [b'A', b'R', b'R', b'O', b'W', b'1', 0, ..] | [0xFF, 0xFF, 0xFF, 0xFF, ..] => {
            Some(InputFormat::Arrow)
        }
        // The high byte of a document's length is a byte that no text has.
        [_, _, _, ..b'\t', ..] => Some(InputFormat::Bson),
        _ if start.len() >= 4 && Json::starts(start) => None,
        _ if ending == "parquet" => Some(InputFormat::Parquet),
        _ if ending == "bson" => Some(InputFormat::Bson),
        _ => None,
    }
}

fn text_format(opened: &Opened, ending: &str) -> Result<InputFormat> {
    let start = &opened.sample[..];
    match ending {
        _ if PackKind::of(start, ending).is_some() => bail!(
            Code::NOT_IMPLEMENTED,
            "it holds a zip or a tar file inside another; unpack the outer one"
        ),
        "csv" | "tsv" if !Json::has_document(start) => Ok(InputFormat::Csv),
        "json" | "jsonl" | "ndjson" => Ok(InputFormat::Json),
        _ if Json::starts(start) || start.trim_ascii().is_empty() => Ok(InputFormat::Json),
        _ if start.contains(&0) => bail!(
            Code::FAILED_TO_PARSE,
            "this is neither BSON, JSON, CSV, Parquet nor Arrow"
        ),
        _ if !OTHER_ENDINGS.contains(&ending) && csv::is_table(opened) => Ok(InputFormat::Csv),
        _ => bail!(
            Code::FAILED_TO_PARSE,
            "this text starts neither as JSON nor as a table; --input-format says which it is"
        ),
    }
}
