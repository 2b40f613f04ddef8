//! The command line as clap reads it. The doc comments here are the text of `--help`.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use aggrow::{DateOrder, Format, InputFormat, Quoting};
use aggrow_value::text::Parser as ValueParser;
use aggrow_value::{Arena, Constant, Value, clock};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::{serve, shell};

const EXAMPLES: &str = "\
Examples:
  aggrow run '[{$sort: {score: -1}}, {$limit: 3}]' scores.jsonl
  aggrow run 'db.orders.aggregate([{$sortByCount: \"$status\"}])' --db shop.archive.gz
  aggrow run report.js --db dump/shop --set since='ISODate(\"2026-01-01\")'
  aggrow run report.js --db mongodb://localhost/shop -o report.xlsx
  aggrow list shop.archive.gz
  aggrow shell shop.archive.gz
  aggrow schema export.csv
  aggrow convert dump/shop/orders.bson orders.parquet";

const RUN_EXAMPLES: &str = "\
Examples:
  aggrow run '[{$sort: {score: -1}}, {$limit: 3}]' scores.jsonl --format table
  aggrow run 'db.orders.aggregate([{$sortByCount: \"$status\"}])' --db dump/shop
  aggrow run 'db.orders.find({total: {$gt: least}}).limit(5)' --db dump/shop --set least=100
  aggrow run pipeline.js 'exports/*.parquet' -o result.csv
  mongoexport -d shop -c orders | aggrow run pipeline.js -";

const COMPARE_EXAMPLES: &str = "\
Examples:
  aggrow compare pipeline.js orders.bson --mongodb mongodb://localhost --record answer.bson
  aggrow compare pipeline.js orders.bson --expected answer.bson
  aggrow compare pipelines/ --db dump/shop --mongodb mongodb://localhost --report report.html

The exit status is 0 if the answers agree, 1 if they do not, and 2 for trouble.";

const CONVERT_EXAMPLES: &str = "\
Examples:
  aggrow convert orders.bson orders.parquet
  aggrow convert shop.archive.gz --from orders orders.jsonl.gz
  aggrow convert mongodb://localhost/shop shop/ --ids-as-text --columns shop-columns.json
  aggrow convert orders.parquet - --format canonical | mongoimport -d shop -c orders";

const COMPLETIONS_EXAMPLES: &str = "\
Examples:
  aggrow completions bash > ~/.local/share/bash-completion/completions/aggrow
  aggrow completions fish > ~/.config/fish/completions/aggrow.fish";

/// Run MongoDB aggregation pipelines directly on dumps, JSON, CSV, Parquet, Arrow, workbooks and servers.
#[derive(Parser)]
#[command(name = "aggrow", version, after_help = EXAMPLES)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,

    /// With json, an error ends standard error with the line {"code": N, "message": "..."}
    #[arg(
        long,
        global = true,
        value_name = "FORMAT",
        default_value = "text",
        help_heading = "Output"
    )]
    pub error_format: ErrorFormat,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a pipeline or a mongosh script, and write its result
    #[command(after_help = RUN_EXAMPLES)]
    Run {
        #[command(flatten)]
        query: QueryArguments,

        /// Write to this file, which is replaced only once all went well
        #[arg(short, long, value_name = "FILE", help_heading = "Output")]
        output: Option<PathBuf>,

        #[command(flatten)]
        writing: WriteArguments,
    },
    /// Explore a dump, a folder or a file at a prompt like that of mongosh
    #[command(after_help = shell::EXAMPLES)]
    Shell(shell::ShellArguments),
    /// Show the databases, collections, views and indexes of a dump or a folder
    #[command(
        after_help = "Examples:\n  aggrow list dump\n  aggrow list shop.archive.gz --format json"
    )]
    List {
        /// A dump, a folder whose files are collections, a mongodb:// URI, or one file
        path: PathBuf,

        #[command(flatten)]
        reading: ReadArguments,

        #[command(flatten)]
        writing: WriteArguments,
    },
    /// Show a pipeline's plan before and after optimizing
    #[command(after_help = "Example:\n  aggrow explain --analyze pipeline.js movies.bson")]
    Explain {
        /// Also run it, and show each operator's rows and time
        #[arg(long)]
        analyze: bool,

        #[command(flatten)]
        query: QueryArguments,
    },
    /// Check a pipeline's answer, or those of a folder of pipelines, against MongoDB's
    #[command(after_help = COMPARE_EXAMPLES)]
    Compare(CompareArguments),
    /// Write a collection or a whole database in another format; nothing is lost between BSON, Parquet and Arrow
    #[command(after_help = CONVERT_EXAMPLES)]
    Convert {
        /// A file, a folder, a glob, a dump, an s3:// path, a mongodb:// URI, or - for standard input
        input: PathBuf,

        /// A file, whose ending names the format; a new folder, for a whole database; or - for standard output
        output: PathBuf,

        #[command(flatten)]
        reading: ReadArguments,

        #[command(flatten)]
        writing: WriteArguments,
    },
    /// Show each path's types, range and examples, and how often it is null or missing
    #[command(
        after_help = "Examples:\n  aggrow schema export.json\n  aggrow schema --db dump --from orders --format json"
    )]
    Schema {
        /// Files, folders, globs, a dump, s3:// paths, or - for standard input
        #[arg(
            value_name = "INPUT",
            required_unless_present = "db",
            conflicts_with = "db"
        )]
        inputs: Vec<PathBuf>,

        /// A dump, a folder whose files are collections, a workbook or a mongodb:// URI; without --from, all of them are shown
        #[arg(long, value_name = "PATH")]
        db: Option<PathBuf>,

        #[command(flatten)]
        reading: ReadArguments,

        #[command(flatten)]
        writing: WriteArguments,
    },
    /// Let mongosh or any driver query a folder or a dump, read-only
    #[command(after_help = serve::EXAMPLES)]
    Serve(serve::ServeArguments),
    /// Print the completions for a shell
    #[command(after_help = COMPLETIONS_EXAMPLES)]
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct CompareArguments {
    /// The server to ask; the input goes into a scratch database, which is removed afterwards
    #[arg(
        long,
        value_name = "URI",
        required_unless_present = "expected",
        conflicts_with = "expected"
    )]
    pub mongodb: Option<String>,

    /// Load nothing, and read the server's own collections, in the URI's database or --database
    #[arg(long, conflicts_with = "expected")]
    pub existing: bool,

    /// MongoDB's saved answer, in any format; for a folder of pipelines, a folder of answers
    #[arg(long, value_name = "FILE")]
    pub expected: Option<PathBuf>,

    /// Save MongoDB's answer for --expected
    #[arg(long, value_name = "FILE", conflicts_with = "expected")]
    pub record: Option<PathBuf>,

    /// How many runs to time on each side, after one that warms up
    #[arg(long, value_name = "N", default_value_t = 3)]
    pub runs: usize,

    /// Also write a report: .json, .md or .html
    #[arg(long = "report", value_name = "FILE")]
    pub reports: Vec<PathBuf>,

    #[command(flatten)]
    pub query: QueryArguments,
}

#[derive(Args)]
pub struct QueryArguments {
    /// Text, its file, or - for standard input: an array of stages, a mongosh script, or an aggregate or find command
    pub pipeline: String,

    /// Files, folders, globs, s3:// paths or - for standard input, read in order as one collection
    #[arg(value_name = "INPUT")]
    pub inputs: Vec<PathBuf>,

    /// A dump, a folder whose files are collections, a workbook or a mongodb:// URI
    #[arg(long, value_name = "PATH")]
    pub db: Option<PathBuf>,

    /// Add a collection
    #[arg(long = "collection", value_name = "NAME=PATH", value_parser = named_path)]
    pub collections: Vec<(String, PathBuf)>,

    /// Variables for the pipeline, such as '{minimum: 5}' for $$minimum
    #[arg(long = "let", value_name = "DOC")]
    pub variables: Option<String>,

    /// A value for a variable that a script uses and does not define, such as 7, Paris or 'ObjectId("…")'
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = named_value)]
    pub globals: Vec<(String, Constant)>,

    /// How strings compare, such as '{locale: "fr", strength: 2}'
    #[arg(long, value_name = "DOC")]
    pub collation: Option<String>,

    /// A field that $text searches, or $** for all; it replaces the collection's text index
    #[arg(long, value_name = "FIELD[:WEIGHT]", value_parser = weighted_field)]
    pub text_index: Vec<(String, NonZeroU32)>,

    /// How $vectorSearch compares vectors
    #[arg(long, value_name = "NAME", value_parser = aggrow_plan::parse::Similarity::NAMES)]
    pub similarity: Option<String>,

    /// The folder in which $out and $merge write NAME.bson
    #[arg(long, value_name = "PATH")]
    pub out_dir: Option<PathBuf>,

    /// Refuse what MongoDB refuses and aggrow would accept
    #[arg(long)]
    pub strict: bool,

    /// Turn off the optimizer's rules that serve only speed
    #[arg(long)]
    pub no_optimize: bool,

    #[command(flatten)]
    pub reading: ReadArguments,
}

#[derive(Args)]
#[command(next_help_heading = "Input")]
pub struct ReadArguments {
    /// The collection or the sheet to read, if the pipeline names none
    #[arg(long, value_name = "COLLECTION")]
    pub from: Option<String>,

    /// The database to read, if a dump or a server has several
    #[arg(long, value_name = "NAME")]
    pub database: Option<String>,

    /// Leave out malformed documents, and report how many
    #[arg(long)]
    pub skip_bad_rows: bool,

    /// [default: by the content]
    #[arg(long, value_name = "FORMAT", value_parser = choice(&InputFormat::ALL, InputFormat::name, InputFormat::description))]
    pub input_format: Option<InputFormat>,

    /// The encoding of text, such as windows-1252 [default: UTF-8 or UTF-16]
    #[arg(long, value_name = "NAME")]
    pub encoding: Option<String>,

    /// What separates the cells of CSV: a character, or tab [default: by the content]
    #[arg(long, value_name = "CHARACTER", value_parser = delimiter)]
    pub delimiter: Option<u8>,

    /// The decimal mark of CSV [default: by the content]
    #[arg(long, value_name = "MARK")]
    pub decimal: Option<DecimalMark>,

    /// The line of the header of CSV, or 0 if it has none [default: by the content]
    #[arg(long, value_name = "N")]
    pub header_line: Option<usize>,

    /// Read a CSV column as text, number, date, boolean, decimal, auto, or another of mongoimport's types [default: by all its cells]
    #[arg(long = "column-type", value_name = "NAME=TYPE", value_parser = named_type)]
    pub column_types: Vec<(String, String)>,

    /// The order in which CSV writes a date such as 03/02/2026 [default: by the content]
    #[arg(long, value_name = "ORDER", value_parser = choice(&DateOrder::ALL, DateOrder::name, DateOrder::description))]
    pub date_order: Option<DateOrder>,

    /// How CSV uses quotes [default: by the content]
    #[arg(long, value_name = "STYLE", value_parser = choice(&Quoting::ALL, Quoting::name, Quoting::description))]
    pub quoting: Option<Quoting>,

    /// How many rows below the header of CSV are no data [default: a row of units]
    #[arg(long, value_name = "N")]
    pub skip_rows: Option<usize>,

    /// How many rows at the end of CSV are no data
    #[arg(long, value_name = "N")]
    pub skip_footer: Option<usize>,

    /// What to do with the rows of CSV that are totals of others [default: skip a last row that says so, and fail on others]
    #[arg(long, value_name = "ACTION")]
    pub totals: Option<Totals>,

    /// What a null is in Parquet or Arrow from another tool
    #[arg(long, value_name = "MEANING", default_value = "null")]
    pub nulls: Nulls,

    /// [default: one for each core]
    #[arg(long, value_name = "N", help_heading = "Resources")]
    pub threads: Option<NonZeroUsize>,

    /// The most rows in a batch [default: 8192]
    #[arg(long, value_name = "N", help_heading = "Resources")]
    pub batch_size: Option<NonZeroUsize>,

    /// The memory for all that a run holds, such as 512M; the rest goes to temporary files [default: two thirds of the machine's]
    #[arg(long, value_name = "SIZE", help_heading = "Resources", value_parser = size)]
    pub memory_limit: Option<usize>,

    /// The folder of temporary files [default: the system's]
    #[arg(long, value_name = "FOLDER", help_heading = "Resources")]
    pub temp_dir: Option<PathBuf>,

    /// Stop with an error after this long, such as 90, 1.5s or 10min
    #[arg(long, value_name = "TIME", help_heading = "Resources", value_parser = time)]
    pub timeout: Option<Duration>,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Output")]
pub struct WriteArguments {
    /// [default: by the file's ending; else for reading on a terminal, and json in a pipe]
    #[arg(long, value_parser = choice(&Format::ALL, Format::name, Format::description))]
    pub format: Option<Format>,

    /// In CSV, leave text as it is, even if a spreadsheet would run it as a formula
    #[arg(long)]
    pub raw_text: bool,

    /// Start CSV with a byte order mark, by which Excel knows UTF-8
    #[arg(long)]
    pub bom: bool,

    /// Write ObjectIds and UUIDs as text, as a warehouse wants them
    #[arg(long)]
    pub ids_as_text: bool,

    /// Give Parquet or Arrow just the columns in this JSON file; if there is no such file, it is made from this run
    #[arg(long, value_name = "FILE")]
    pub columns: Option<PathBuf>,

    /// The most documents to show on a terminal, or 0 for all; a pipe or a file always gets all [default: 40 for run, 20 for shell]
    #[arg(long, value_name = "N")]
    pub max_rows: Option<usize>,
}

/// A value is written as in a pipeline. What is none, and does not look like a slip in one, is a string.
pub fn named_value(text: &str) -> Result<(String, Constant), String> {
    let is_name = |name: &str| {
        name.starts_with(|first: char| !first.is_numeric())
            && name
                .chars()
                .all(|character| character.is_alphanumeric() || matches!(character, '_' | '$'))
    };
    let (name, written) = text
        .split_once('=')
        .filter(|(name, _)| is_name(name))
        .ok_or("expected NAME=VALUE")?;
    let is_call = written.ends_with(')')
        && written
            .split('(')
            .next()
            .is_some_and(|callee| is_name(callee.trim_start_matches("new ")));
    let arena = Arena::new();
    let value = match ValueParser::for_pipeline(written, &arena, &clock::from_local).only_value() {
        Ok(value) => value,
        Err(error) if is_call || written.starts_with(['[', '{', '"', '\'']) => {
            return Err(error.to_string());
        }
        Err(_) => Value::String(written),
    };
    Ok((name.to_owned(), Constant::new(value)))
}

fn named_path(text: &str) -> Result<(String, PathBuf), &'static str> {
    let (name, path) = text
        .split_once('=')
        .filter(|(name, _)| !name.is_empty() && !name.contains("://"))
        .ok_or("expected NAME=PATH")?;
    Ok((name.to_owned(), path.into()))
}

fn named_type(text: &str) -> Result<(String, String), &'static str> {
    let (name, kind) = text.rsplit_once('=').ok_or("expected NAME=TYPE")?;
    Ok((name.to_owned(), kind.to_owned()))
}

fn weighted_field(text: &str) -> Result<(String, NonZeroU32), &'static str> {
    let (field, weight) = text.rsplit_once(':').unwrap_or((text, "1"));
    let weight = weight
        .parse()
        .map_err(|_| "a weight is a whole number above 0")?;
    if field.is_empty() {
        Err("expected a field's name")
    } else {
        Ok((field.to_owned(), weight))
    }
}

fn delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err("expected one ASCII character, or tab"),
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum ErrorFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum DecimalMark {
    #[value(alias = ".")]
    Point,
    #[value(alias = ",")]
    Comma,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Totals {
    Skip,
    Keep,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Nulls {
    Null,
    Missing,
}

/// Parses one of the library's choices by its name, and lists them all in the help.
fn choice<T: Copy + Send + Sync + 'static>(
    all: &'static [T],
    name: fn(T) -> &'static str,
    description: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    let listed = |&choice: &T| {
        PossibleValue::new(name(choice)).help(description(choice).trim_end_matches('.'))
    };
    PossibleValuesParser::new(all.iter().map(listed)).map(move |word| {
        let named = all.iter().find(|&&choice| name(choice) == word);
        *named.expect("clap has checked the word")
    })
}

fn size(text: &str) -> Result<usize, String> {
    let bytes = parse_size::Config::new()
        .with_binary()
        .parse_size(text)
        .map_err(|_| "a size is written as 512M or 4G")?;
    Ok(bytes.try_into().unwrap_or(usize::MAX))
}

/// A bare number is seconds.
pub fn time(text: &str) -> Result<Duration, String> {
    let seconds = text
        .parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds
        .or_else(|| humantime::parse_duration(text).ok())
        .ok_or_else(|| "a time is written as 90, 1.5s or 10min".to_owned())
}
