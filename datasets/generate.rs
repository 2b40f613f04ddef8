//! Writes an invented collection to standard output.

mod generator;

use std::io::{self, BufWriter, Write};

use aggrow_value::bson;
use aggrow_value::text::{self, JsonMode};
use clap::{Parser, ValueEnum};

#[derive(Clone, ValueEnum)]
enum Collection {
    Movies,
    Sales,
}

/// Write an invented collection to standard output, as JSON Lines.
#[derive(Parser)]
struct Arguments {
    collection: Collection,
    rows: i32,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Write BSON instead
    #[arg(long)]
    bson: bool,
}

fn main() -> io::Result<()> {
    let arguments = Arguments::parse();
    let make = match arguments.collection {
        Collection::Movies => generator::movie,
        Collection::Sales => generator::sale,
    };
    let mut out = BufWriter::new(io::stdout().lock());
    let mut bytes = Vec::new();
    let written = generator::generate(make, arguments.rows, arguments.seed, |document| {
        bytes.clear();
        if arguments.bson {
            bson::write_value(&mut bytes, document);
        } else {
            text::write_json(&mut bytes, document, JsonMode::Relaxed)?;
            bytes.push(b'\n');
        }
        out.write_all(&bytes)
    });
    written.and_then(|()| out.flush()).or_else(|cause| {
        if cause.kind() == io::ErrorKind::BrokenPipe {
            Ok(())
        } else {
            Err(cause)
        }
    })
}
