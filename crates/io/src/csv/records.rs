//! The cells of one record of CSV.

use aggrow_value::{Code, Result, bson, ensure, error};
use csv_core::{ReadRecordResult, Reader, ReaderBuilder};

pub struct Records {
    delimiter: u8,
    /// Made when first needed, since a format is copied for each chunk while other threads wait.
    reader: Option<Reader>,
    bytes: Vec<u8>,
    ends: Vec<usize>,
    len: usize,
}

impl Clone for Records {
    fn clone(&self) -> Records {
        Records::new(self.delimiter)
    }
}

impl Records {
    pub fn new(delimiter: u8) -> Records {
        Records {
            delimiter,
            reader: None,
            bytes: Vec::new(),
            ends: Vec::new(),
            len: 0,
        }
    }

    pub fn delimiter(&self) -> u8 {
        self.delimiter
    }

    /// Reads the record that the text starts with, and gives its length.
    pub fn read(&mut self, text: &[u8]) -> Result<usize> {
        let reader = self
            .reader
            .get_or_insert_with(|| ReaderBuilder::new().delimiter(self.delimiter).build());
        reader.reset();
        let (mut read, mut written, mut is_cut) = (0, 0, false);
        self.len = 0;
        loop {
            let (result, input, output, ends) = reader.read_record(
                &text[read..],
                &mut self.bytes[written..],
                &mut self.ends[self.len..],
            );
            (read, written, self.len) = (read + input, written + output, self.len + ends);
            match result {
                ReadRecordResult::OutputFull => self.bytes.resize(2 * self.bytes.len() + 256, 0),
                ReadRecordResult::OutputEndsFull => self.ends.resize(2 * self.ends.len() + 16, 0),
                ReadRecordResult::InputEmpty => {
                    is_cut = quoted(text, self.delimiter).any(|(_, end)| end.is_none())
                }
                ReadRecordResult::Record | ReadRecordResult::End => break,
            }
        }
        ensure!(
            !is_cut,
            Code::FAILED_TO_PARSE,
            "a quote in this row is never closed, or the file is incomplete"
        );
        Ok(read)
    }

    /// How many cells it has.
    pub fn len(&self) -> usize {
        self.len
    }

    /// How many it has up to the last that is not blank.
    pub fn width(&self) -> usize {
        (0..self.len)
            .rfind(|&index| !self.raw(index).is_empty())
            .map_or(0, |last| last + 1)
    }

    /// A cell without the space around it; empty past the last.
    #[inline]
    pub fn raw(&self, index: usize) -> &[u8] {
        if index >= self.len {
            return &[];
        }
        self.bytes[index.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[index]]
            .trim_ascii()
    }

    #[inline]
    pub fn text(&self, index: usize) -> Result<&str> {
        let advice = "name the file's encoding, such as --encoding windows-1252";
        bson::utf8(self.raw(index)).map_err(|_| {
            error!(
                Code::FAILED_TO_PARSE,
                "cell {} is not UTF-8; {advice}",
                index + 1
            )
        })
    }

    /// The end of the last whole record in text that starts with one.
    pub fn boundary(&self, text: &[u8]) -> Option<usize> {
        let line_end = |from: usize, to: usize| {
            memchr::memrchr2(b'\n', b'\r', &text[from..to]).map(|at| from + at + 1)
        };
        let (mut last, mut from) = (None, 0);
        for (start, end) in quoted(text, self.delimiter) {
            last = line_end(from, start).or(last);
            let Some(end) = end else { return last };
            from = end;
        }
        line_end(from, text.len()).or(last)
    }
}

/// Where each quoted cell starts, and where it ends if it does. A quote in the middle of a cell is just a character.
fn quoted(text: &[u8], delimiter: u8) -> impl Iterator<Item = (usize, Option<usize>)> {
    let mut quotes = memchr::memchr_iter(b'"', text);
    std::iter::from_fn(move || {
        let start =
            quotes.find(|&at| at == 0 || [delimiter, b'\n', b'\r'].contains(&text[at - 1]))?;
        while let Some(at) = quotes.next() {
            if text.get(at + 1) != Some(&b'"') {
                return Some((start, Some(at + 1)));
            }
            quotes.next();
        }
        Some((start, None))
    })
}
