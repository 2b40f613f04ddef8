//! Splits text into records and cells, without a copy of any cell that has no escape.
//!
//! CSV libraries forgive a quote that is out of place, and so join rows or drop characters. This splitter reports it.

use aggrow_value::{Code, Result, bail};
use memchr::{memchr, memchr2, memchr3, memrchr2};
use wide::u8x16;

use crate::Quoting;
use crate::chunking::chunks::Chunk;
use crate::json::BYTE_ORDER_MARK;

/// How many bytes are searched at a time. A chunk's padding is as long.
pub const BLOCK: usize = 64;

#[derive(Clone, Copy)]
pub struct Syntax {
    pub delimiter: u8,
    pub quoting: Quoting,
}

/// What a quote at the start of a cell turns out to be.
enum Opening {
    /// It encloses the cell. `end` is at the delimiter or the line end that follows.
    Encloses {
        close: usize,
        end: usize,
        has_escapes: bool,
    },
    /// It encloses only the first words, as in `"Best" offer`, and is part of the text.
    IsText,
    /// More text follows the quote that closes it.
    IsStray,
    IsUnclosed,
}

impl Syntax {
    fn ends_cell(self, byte: u8) -> bool {
        byte == self.delimiter || byte == b'\n' || byte == b'\r'
    }

    fn is_padding(self, byte: u8) -> bool {
        byte == b' ' && byte != self.delimiter
    }

    /// The character that escapes a quote.
    fn escape(self) -> u8 {
        match self.quoting {
            Quoting::Backslash => b'\\',
            Quoting::Double | Quoting::None => b'"',
        }
    }

    fn is_escape_at(self, text: &[u8], at: usize) -> bool {
        let escape = self.escape();
        text[at] == escape
            && text
                .get(at + 1)
                .is_some_and(|&next| next == b'"' || next == escape)
    }

    fn starts_cell(self, text: &[u8], at: usize) -> bool {
        let padding = text[..at]
            .iter()
            .rev()
            .take_while(|&&byte| self.is_padding(byte));
        let before = &text[..at - padding.count()];
        before.last().is_none_or(|&byte| self.ends_cell(byte)) || before.ends_with(BYTE_ORDER_MARK)
    }

    fn opening(self, text: &[u8], open: usize) -> Opening {
        let mut close = open + 1;
        let mut has_escapes = false;
        loop {
            let Some(found) = memchr2(b'"', self.escape(), &text[close..]) else {
                return Opening::IsUnclosed;
            };
            close += found;
            if self.is_escape_at(text, close) {
                has_escapes = true;
                close += 2;
            } else if text[close] == b'"' {
                break;
            } else {
                close += 1;
            }
        }
        let padding = text[close + 1..]
            .iter()
            .take_while(|&&byte| self.is_padding(byte));
        let end = close + 1 + padding.count();
        if text.get(end).is_none_or(|&byte| self.ends_cell(byte)) {
            return Opening::Encloses {
                close,
                end,
                has_escapes,
            };
        }
        let rest = &text[open..];
        let cell = &rest[..memchr3(self.delimiter, b'\n', b'\r', rest).unwrap_or(rest.len())];
        let is_text = open + cell.len() > close
            && !has_escapes
            && text[close - 1] != b'\\'
            && !cell.trim_ascii_end().ends_with(b"\"")
            && memchr::memchr_iter(b'"', cell).count().is_multiple_of(2);
        if is_text {
            Opening::IsText
        } else {
            Opening::IsStray
        }
    }

    /// The end of the last whole record in text that starts with one.
    pub fn boundary(self, text: &[u8]) -> Option<usize> {
        let last_line_end = |from: usize, to: usize| {
            memrchr2(b'\n', b'\r', &text[from..to]).map(|at| from + at + 1)
        };
        let mut last = None;
        let mut from = 0;
        while self.quoting != Quoting::None
            && let Some(found) = memchr(b'"', &text[from..])
        {
            let open = from + found;
            last = last_line_end(from, open).or(last);
            from = open + 1;
            if !self.starts_cell(text, open) {
                continue;
            }
            match self.opening(text, open) {
                Opening::Encloses { end, .. } => from = end,
                Opening::IsText => {}
                Opening::IsStray => from = line_end(text, open),
                Opening::IsUnclosed => return last,
            }
        }
        last_line_end(from, text.len()).or(last)
    }

    /// A bit for each delimiter, line end and quote in the block.
    #[inline]
    fn marks(self, block: &[u8; BLOCK]) -> u64 {
        let quote = match self.quoting {
            Quoting::None => self.delimiter,
            Quoting::Double | Quoting::Backslash => b'"',
        };
        let mut marks = 0;
        for (index, &vector) in block.as_chunks().0.iter().enumerate() {
            let is = |byte| u8x16::from_array(vector).simd_eq(u8x16::splat(byte));
            let found = is(self.delimiter) | is(b'\n') | is(b'\r') | is(quote);
            marks |= u64::from(found.to_bitmask()) << (16 * index);
        }
        marks
    }
}

/// Where the line that has that byte ends, before its line break.
pub fn line_end(text: &[u8], at: usize) -> usize {
    memchr2(b'\n', b'\r', &text[at..]).map_or(text.len(), |found| at + found)
}

/// Whether a spreadsheet or a CSV library might put quotes around the text.
pub fn may_need_quotes(text: &[u8]) -> bool {
    text.iter().any(|byte| b",;|\"\t\r\n ".contains(byte))
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Bare,
    Quoted,
    /// Its text is not in the chunk, but in [`Record::unescaped`].
    Escaped,
}

#[derive(Clone, Copy)]
struct Span {
    start: u32,
    end: u32,
    form: Form,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Cell<'a> {
    /// What is inside its quotes, or else all but the space around it.
    pub text: &'a [u8],
    pub is_quoted: bool,
}

/// The cells of the record that was read last.
#[derive(Clone)]
pub struct Record {
    syntax: Syntax,
    spans: Vec<Span>,
    unescaped: Vec<u8>,
    /// Where its last quote is, if it has one.
    pub last_quote: Option<usize>,
}

impl Record {
    pub fn new(syntax: Syntax) -> Record {
        Record {
            syntax,
            spans: Vec::new(),
            unescaped: Vec::new(),
            last_quote: None,
        }
    }

    /// Reads the record that starts there, and gives its end before the line break. A fault is at `last_quote`.
    #[inline]
    pub fn read(&mut self, chunk: &Chunk, mut start: usize) -> Result<usize> {
        self.spans.clear();
        self.unescaped.clear();
        self.last_quote = None;
        let text = chunk.bytes();
        let mut block = start;
        'blocks: while block < text.len() {
            let bytes = chunk.padded()[block..].first_chunk();
            let mut marks = self.syntax.marks(bytes.expect("the chunk is padded"));
            while marks != 0 {
                let at = block + marks.trailing_zeros() as usize;
                marks &= marks - 1;
                if text[at] == self.syntax.delimiter {
                    self.push(start, at, Form::Bare);
                    start = at + 1;
                } else if text[at] != b'"' {
                    self.push(start, at, Form::Bare);
                    return Ok(at);
                } else if let Some(end) = self.quoted_cell(text, at)? {
                    if text.get(end) != Some(&self.syntax.delimiter) {
                        return Ok(end);
                    }
                    start = end + 1;
                    block = start;
                    continue 'blocks;
                }
            }
            block += BLOCK;
        }
        self.push(start, text.len(), Form::Bare);
        Ok(text.len())
    }

    #[inline]
    fn push(&mut self, start: usize, end: usize, form: Form) {
        self.spans.push(Span {
            start: start as u32,
            end: end as u32,
            form,
        });
    }

    /// Adds the cell that a quote opens, and gives its end. `None` if the quote is part of the text.
    fn quoted_cell(&mut self, text: &[u8], open: usize) -> Result<Option<usize>> {
        self.last_quote = Some(open);
        if !self.syntax.starts_cell(text, open) {
            return Ok(None);
        }
        let advice = "--quoting says how the file uses quotes";
        match self.syntax.opening(text, open) {
            Opening::Encloses {
                close,
                end,
                has_escapes,
            } => {
                if has_escapes {
                    self.push_unescaped(&text[open + 1..close]);
                } else {
                    self.push(open + 1, close, Form::Quoted);
                }
                Ok(Some(end))
            }
            Opening::IsText => Ok(None),
            Opening::IsStray => bail!(
                Code::FAILED_TO_PARSE,
                "a cell starts with a quote, but does not end at the quote that closes it; {advice}"
            ),
            Opening::IsUnclosed => bail!(
                Code::FAILED_TO_PARSE,
                "a quote in this row is never closed, or the file is incomplete; {advice}"
            ),
        }
    }

    fn push_unescaped(&mut self, text: &[u8]) {
        let start = self.unescaped.len();
        let mut at = 0;
        while at < text.len() {
            at += usize::from(self.syntax.is_escape_at(text, at));
            self.unescaped.push(text[at]);
            at += 1;
        }
        self.push(start, self.unescaped.len(), Form::Escaped);
    }

    /// How many cells it has.
    pub fn len(&self) -> usize {
        self.spans.len()
    }

    /// An empty cell past the last. `chunk` is the one that the record was read from.
    #[inline(always)]
    pub fn cell<'a>(&'a self, chunk: &'a Chunk, index: usize) -> Cell<'a> {
        let Some(&Span { start, end, form }) = self.spans.get(index) else {
            return Cell::default();
        };
        let range = start as usize..end as usize;
        let text = match form {
            Form::Bare => chunk.bytes()[range].trim_ascii(),
            Form::Quoted => &chunk.bytes()[range],
            Form::Escaped => &self.unescaped[range],
        };
        Cell {
            text,
            is_quoted: form != Form::Bare,
        }
    }

    pub fn cells<'a>(&'a self, chunk: &'a Chunk) -> impl Iterator<Item = Cell<'a>> {
        (0..self.len()).map(|index| self.cell(chunk, index))
    }
}
