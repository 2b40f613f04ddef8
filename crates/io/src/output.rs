//! The output formats.

use aggrow_column::Column;
use aggrow_value::text::{self, JsonMode};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// One document on each line.
    Json(JsonMode),
    Shell,
    Bson,
}

impl Format {
    /// The bytes for some documents. Those of successive batches can be joined, so threads encode in parallel.
    pub fn encode(self, documents: &Column) -> Vec<u8> {
        const INFALLIBLE: &str = "writing to memory cannot fail";
        let mut out = Vec::new();
        match self {
            Format::Bson => (0..documents.len()).for_each(|row| _ = documents.write_bson(row, &mut out)),
            Format::Json(mode) => documents.for_each(|document| {
                text::write_json(&mut out, document, mode).expect(INFALLIBLE);
                out.push(b'\n');
            }),
            Format::Shell => {
                let mut lines = String::new();
                documents.for_each(|document| {
                    text::write_shell(&mut lines, document).expect(INFALLIBLE);
                    lines.push('\n');
                });
                return lines.into_bytes();
            }
        }
        out
    }
}
