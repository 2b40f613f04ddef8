//! JSON and Extended JSON files: documents one after another, with any space between them, or arrays of documents.
//!
//! A shell's printout is the same in a wider syntax. It is read by a slower parser, from where JSON first fails.

mod plain;
mod scanner;
mod shell;
mod shred;
mod split;

use aggrow_column::Builder;
use aggrow_value::{PathSet, Result};
use scanner::Scanner;

use crate::Reading;
use crate::chunking::chunks::Chunk;
use crate::chunking::row_source::{Fault, RowFormat};

pub const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

#[derive(Clone, Default)]
pub struct Json {
    in_arrays: bool,
    is_shell: bool,
    keeps_order: bool,
}

/// The text from its first token on.
fn significant(start: &[u8]) -> &[u8] {
    let start = start.strip_prefix(BYTE_ORDER_MARK).unwrap_or(start);
    &start[shell::blank_length(start)..]
}

impl Json {
    pub fn new(sample: &[u8], reading: &Reading) -> Json {
        let in_arrays = significant(sample).starts_with(b"[");
        let mut json = Json {
            in_arrays,
            is_shell: false,
            keeps_order: reading.options.keeps_id_in_place,
        };
        let chunk = Chunk::of(sample);
        let mut builder = Builder::new(&PathSet::NONE);
        // The first document tells. If a later one is the first to need a shell's syntax, its chunk finds out.
        let first = json.next_start(&chunk, 0).and_then(|start| {
            start
                .map(|start| json.read(&chunk, start, &mut builder))
                .transpose()
        });
        if let Err(fault) = first {
            json.widen(&chunk, &fault);
        }
        if memchr::memmem::find(sample, b"\"$numberInt\"").is_none() {
            reading.lose(if json.is_shell {
                crate::Loss::WholeNumbers
            } else {
                crate::Loss::Longs
            });
        }
        json
    }

    /// Whether its documents are told apart by line breaks.
    pub fn has_lines(&self, sample: &[u8]) -> bool {
        !self.in_arrays && !self.is_shell && split::between_lines(sample).is_some()
    }

    /// Whether the text starts as JSON does.
    pub fn starts(sample: &[u8]) -> bool {
        matches!(significant(sample), [b'{' | b'[', ..])
    }

    /// Whether it goes on to a document's first name.
    pub fn has_document(sample: &[u8]) -> bool {
        let start = significant(sample);
        let start = start.strip_prefix(b"[").unwrap_or(start).trim_ascii_start();
        start
            .strip_prefix(b"{")
            .is_some_and(|rest| rest.trim_ascii_start().starts_with(b"\""))
    }

    fn skip_blank(&self, scanner: &mut Scanner<'_>, chunk: &Chunk) -> u8 {
        if self.is_shell {
            scanner.at += shell::blank_length(&chunk.bytes()[scanner.at..]);
        }
        scanner.peek()
    }

    /// Takes what lies between two documents, or before the first.
    fn separators(&self, scanner: &mut Scanner<'_>, chunk: &Chunk) -> Result<Option<usize>> {
        let is_start = chunk.offset == 0 && scanner.at == 0;
        if !chunk.is_last && scanner.at == chunk.len {
            return Ok(None);
        }
        let mut is_open = self.in_arrays && !is_start;
        self.skip_blank(scanner, chunk);
        let has_comma = (is_open || (self.is_shell && !is_start)) && scanner.eat(b',');
        if has_comma && is_open {
            return self.document_start(scanner, chunk);
        }
        loop {
            if is_open && !scanner.eat(b']') {
                return Err(scanner.unexpected("',' or ']'"));
            }
            scanner.peek();
            // Files that were joined with `cat` may each have had a byte order mark.
            if chunk.padded()[scanner.at..].starts_with(BYTE_ORDER_MARK) {
                scanner.at += BYTE_ORDER_MARK.len();
            }
            self.skip_blank(scanner, chunk);
            if scanner.at == chunk.len {
                return Ok(None);
            } else if !self.in_arrays {
                return self.document_start(scanner, chunk);
            } else if !scanner.eat(b'[') {
                return Err(scanner.unexpected("the end of the file, or another array"));
            } else if self.skip_blank(scanner, chunk) != b']' {
                return self.document_start(scanner, chunk);
            }
            is_open = true;
        }
    }

    fn document_start(&self, scanner: &mut Scanner<'_>, chunk: &Chunk) -> Result<Option<usize>> {
        if self.skip_blank(scanner, chunk) == b'{' {
            Ok(Some(scanner.at))
        } else {
            Err(scanner.unexpected("a document, starting with '{'"))
        }
    }
}

impl RowFormat for Json {
    const IS_TEXT: bool = true;

    fn boundary(&self, bytes: &[u8]) -> Option<usize> {
        if self.is_shell {
            return shell::boundary(bytes);
        }
        (!self.in_arrays)
            .then(|| split::between_lines(bytes))
            .flatten()
            .or_else(|| split::by_depth(bytes))
    }

    #[inline]
    fn next_start(&mut self, chunk: &Chunk, at: usize) -> Result<Option<usize>, Fault> {
        if !self.in_arrays && chunk.padded()[at..].starts_with(b"\n{") {
            return Ok(Some(at + 1));
        }
        let mut scanner = Scanner::new(chunk, at);
        let start = self.separators(&mut scanner, chunk);
        start.map_err(|error| Fault {
            at: scanner.at,
            error: shell::omission(&chunk.bytes()[scanner.at..]).unwrap_or(error),
        })
    }

    #[inline]
    fn read(&mut self, chunk: &Chunk, at: usize, builder: &mut Builder) -> Result<usize, Fault> {
        if self.is_shell {
            return shell::read(chunk.bytes(), at, self.keeps_order, builder);
        }
        let mut scanner = Scanner::new(chunk, at);
        scanner
            .document(builder, self.keeps_order)
            .map(|()| scanner.at)
            .map_err(|error| Fault {
                at: scanner.at,
                error,
            })
    }

    fn widen(&mut self, chunk: &Chunk, Fault { at, .. }: &Fault) -> bool {
        let widens =
            !self.is_shell && shell::may_continue(chunk.bytes().get(*at..).unwrap_or_default());
        self.is_shell |= widens;
        widens
    }

    /// The next line that starts a document no further indented, or else what follows the matching brace.
    fn resume(&mut self, chunk: &Chunk, at: usize) -> Option<usize> {
        let bytes = chunk.bytes();
        let at = at.min(chunk.len);
        let line = memchr::memrchr(b'\n', &bytes[..at]).map_or(0, |end| end + 1);
        let starts_line = bytes[line..at].trim_ascii().is_empty() || !self.in_arrays;
        let by_line = memchr::memchr_iter(b'\n', &bytes[at..]).find_map(|end| {
            let next = &bytes[at + end + 1..];
            let indent = next.iter().take_while(|byte| b" \t".contains(byte)).count();
            (starts_line && indent <= at - line && next.get(indent) == Some(&b'{'))
                .then_some(at + end + 1 + indent)
        });
        let by_brace = || {
            let end = at + shell::document_end(&bytes[at..]).filter(|_| self.in_arrays)?;
            Some(end + memchr::memchr(b'{', &bytes[end..])?)
        };
        Some(by_line.or_else(by_brace).unwrap_or(chunk.len))
    }
}
