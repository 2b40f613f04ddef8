//! The command line.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};

const EXAMPLES: &str = "\
Examples:
  aggrow run '[{$sort: {score: -1}}, {$limit: 3}]' scores.jsonl
  aggrow run 'db.orders.aggregate([{$sortByCount: \"$status\"}])' --db dump/shop
  aggrow run pipeline.js 'exports/*.parquet' -o result.bson
  aggrow explain --analyze pipeline.js movies.bson";

/// Run MongoDB aggregation pipelines directly on BSON, JSON and Parquet files.
#[derive(Parser)]
#[command(name = "aggrow", version, after_help = EXAMPLES)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,

    /// With json, an error ends standard error with the line {"code": N, "message": "..."}
    #[arg(long, global = true, value_name = "FORMAT", default_value = "text")]
    pub error_format: ErrorFormat,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a pipeline and write its documents
    #[command(after_help = EXAMPLES)]
    Run {
        #[command(flatten)]
        query: QueryArguments,

        /// Write to this file, which is replaced only once all went well
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,

        /// [default: by the ending of FILE; else shell on a terminal and json in a pipe]
        #[arg(long)]
        format: Option<OutputFormat>,
    },
    /// Show a pipeline's plan before and after optimizing
    Explain {
        #[command(flatten)]
        query: QueryArguments,

        /// Also run it, and show each operator's rows and time
        #[arg(long)]
        analyze: bool,
    },
}

#[derive(Args)]
pub struct QueryArguments {
    /// The pipeline or its file: an array of stages, a call pasted from mongosh, or an aggregate command
    pub pipeline: String,

    /// Files, folders, globs or - for standard input, read in order as one collection
    #[arg(value_name = "INPUT")]
    pub inputs: Vec<PathBuf>,

    /// A folder whose files are collections, named by their stems
    #[arg(long, value_name = "PATH")]
    pub db: Option<PathBuf>,

    /// Add a collection
    #[arg(long = "collection", value_name = "NAME=PATH", value_parser = named_path)]
    pub collections: Vec<(String, PathBuf)>,

    /// Variables for the pipeline, such as '{minimum: 5}' for $$minimum
    #[arg(long = "let", value_name = "DOC")]
    pub variables: Option<String>,

    /// How strings compare, such as '{locale: "fr", strength: 2}'
    #[arg(long, value_name = "DOC")]
    pub collation: Option<String>,

    /// A field that $text searches, or $** for all; it replaces the collection's text index
    #[arg(long, value_name = "FIELD[:WEIGHT]", value_parser = weighted_field)]
    pub text_index: Vec<(String, NonZeroU32)>,

    /// The folder in which $out and $merge write NAME.bson
    #[arg(long, value_name = "PATH")]
    pub out_dir: Option<PathBuf>,

    /// Refuse what MongoDB refuses and aggrow would accept
    #[arg(long)]
    pub strict: bool,

    /// [default: one for each core]
    #[arg(long, value_name = "N")]
    pub threads: Option<NonZeroUsize>,

    /// The most rows in a batch [default: 8192]
    #[arg(long, value_name = "N")]
    pub batch_size: Option<NonZeroUsize>,

    /// Turn off the optimizer's rules that serve only speed
    #[arg(long)]
    pub no_optimize: bool,

    /// Refused, as is any setting that aggrow cannot honour.
    #[arg(long, hide = true)]
    pub memory_limit: Option<String>,
}

fn named_path(text: &str) -> Result<(String, PathBuf), &'static str> {
    let (name, path) = text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("expected NAME=PATH")?;
    Ok((name.to_owned(), path.into()))
}

fn weighted_field(text: &str) -> Result<(String, NonZeroU32), &'static str> {
    let (field, weight) = text.rsplit_once(':').unwrap_or((text, "1"));
    let weight = weight.parse().map_err(|_| "a weight is a whole number above 0")?;
    if field.is_empty() { Err("expected a field's name") } else { Ok((field.to_owned(), weight)) }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum ErrorFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum OutputFormat {
    /// Relaxed Extended JSON, one document on each line
    Json,
    /// Canonical Extended JSON, which keeps every type
    Canonical,
    /// As mongosh prints
    Shell,
    /// As mongodump writes
    Bson,
    #[value(hide = true)]
    Table,
    #[value(hide = true)]
    Csv,
    #[value(hide = true)]
    Parquet,
    #[value(hide = true)]
    Arrow,
}
