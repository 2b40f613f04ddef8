//! JSON and Extended JSON files: documents one after another, with any space between them, or arrays of documents.

mod scanner;
mod shred;
mod split;

use aggrow_column::Builder;
use aggrow_value::Result;
use scanner::Scanner;

use crate::chunks::Chunk;
use crate::row_source::{Fault, RowFormat};

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

#[derive(Clone, Default)]
pub struct Json {
    in_arrays: bool,
}

impl RowFormat for Json {
    const IS_TEXT: bool = true;

    fn inspect(&mut self, start: &[u8]) {
        self.in_arrays = start.strip_prefix(BYTE_ORDER_MARK).unwrap_or(start).trim_ascii_start().starts_with(b"[");
    }

    fn boundary(&self, bytes: &[u8]) -> Option<usize> {
        (!self.in_arrays).then(|| split::between_lines(bytes)).flatten().or_else(|| split::by_depth(bytes))
    }

    #[inline]
    fn next_start(&self, chunk: &Chunk, at: usize) -> Result<Option<usize>, Fault> {
        if !self.in_arrays && chunk.padded()[at..].starts_with(b"\n{") {
            return Ok(Some(at + 1));
        }
        let mut scanner = Scanner::new(chunk, at);
        self.separators(&mut scanner, chunk).map_err(|error| (scanner.at, error))
    }

    #[inline]
    fn read(chunk: &Chunk, at: usize, builder: &mut Builder) -> Result<usize, Fault> {
        let mut scanner = Scanner::new(chunk, at);
        scanner.document(builder).map(|()| scanner.at).map_err(|error| (scanner.at, error))
    }
}

impl Json {
    /// Takes what lies between two documents, or before the first.
    fn separators(&self, scanner: &mut Scanner<'_>, chunk: &Chunk) -> Result<Option<usize>> {
        let is_start = chunk.offset == 0 && scanner.at == 0;
        if !chunk.is_last && scanner.at == chunk.len {
            return Ok(None);
        }
        let mut is_open = self.in_arrays && !is_start;
        if is_open && scanner.eat(b',') {
            return document_start(scanner);
        }
        loop {
            if is_open && !scanner.eat(b']') {
                return Err(scanner.unexpected("',' or ']'"));
            }
            scanner.peek();
            // Files that were joined with `cat` may each have had a byte order mark.
            if chunk.padded()[scanner.at..].starts_with(BYTE_ORDER_MARK) {
                scanner.at += BYTE_ORDER_MARK.len();
                scanner.peek();
            }
            if scanner.at == chunk.len {
                return Ok(None);
            } else if !self.in_arrays {
                return document_start(scanner);
            } else if !scanner.eat(b'[') {
                return Err(scanner.unexpected("the end of the file, or another array"));
            } else if scanner.peek() != b']' {
                return document_start(scanner);
            }
            is_open = true;
        }
    }
}

fn document_start(scanner: &mut Scanner<'_>) -> Result<Option<usize>> {
    if scanner.peek() == b'{' { Ok(Some(scanner.at)) } else { Err(scanner.unexpected("a document, starting with '{'")) }
}
