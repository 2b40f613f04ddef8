//! One field of a bucket, decoded into a column. It is compressed as binary data of subtype 7, or in the oldest buckets
//! is an object whose names are the numbers of the measurements.

use aggrow_column::{Builder, MemoryPool};
use aggrow_value::bson::{self, Element, Elements};
use aggrow_value::{PathSet, Result, Type};

use super::deltas::Deltas;
use super::interleaved::{END, Interleaved};
use super::{FIELD_DEPTH, damaged, unknown};

const COLUMN_SUBTYPE: u8 = 7;

/// Counts the bytes that a batch has come to, since a few bytes can stand for very many.
pub struct Decoded<'a> {
    pub bytes: usize,
    memory: &'a MemoryPool,
    /// So many are known to fit.
    allowed_bytes: usize,
    scratch: Vec<u8>,
}

impl<'a> Decoded<'a> {
    pub fn new(memory: &'a MemoryPool) -> Decoded<'a> {
        Decoded {
            bytes: 0,
            memory,
            allowed_bytes: 0,
            scratch: Vec::new(),
        }
    }

    #[inline(always)]
    pub fn add(&mut self, bytes: usize) -> Result<()> {
        self.bytes += bytes;
        if self.bytes > self.allowed_bytes {
            self.allowed_bytes = self.bytes + self.bytes / 4;
            (self.memory).require(self.allowed_bytes, "a scan", "the measurements of a bucket")?;
        }
        Ok(())
    }
}

/// Adds a value or a gap for each of `count` measurements. The values have at least those paths.
pub fn decode(
    field: Element<'_>,
    count: usize,
    paths: &PathSet,
    builder: &mut Builder,
    decoded: &mut Decoded<'_>,
) -> Result<()> {
    let end = builder.len() + count;
    match (field.kind, field.payload) {
        (Type::Binary, [_, _, _, _, COLUMN_SUBTYPE, column @ ..]) => {
            decompress(column, end, paths, builder, decoded)?;
        }
        (Type::Object, numbered) => {
            decoded.add(numbered.len())?;
            read_numbered(numbered, end, builder)?;
        }
        _ => return Err(unknown("a field that is neither a column nor an object")),
    }
    builder.pad_to(end);
    Ok(())
}

fn too_many() -> aggrow_value::Error {
    damaged("a field has more values than there are measurements")
}

fn decompress(
    mut input: &[u8],
    end: usize,
    paths: &PathSet,
    builder: &mut Builder,
    decoded: &mut Decoded<'_>,
) -> Result<()> {
    let mut deltas = Deltas::after(Type::Missing, &[]);
    loop {
        match input {
            _ if !deltas.is_used_up() => {}
            [END] => return Ok(()),
            [END, ..] => return Err(damaged("a column goes on after its end")),
            &[control, ..] if Interleaved::starts(control) => {
                let objects = Interleaved::new(&mut input, paths)?;
                read_interleaved(objects, &mut input, end, builder, decoded)?;
                deltas = Deltas::after(Type::Missing, &[]);
                continue;
            }
            _ => {}
        }
        if builder.len() == end {
            return Err(too_many());
        }
        if deltas.advance(&mut input)? {
            let bytes = deltas.push_to(builder, &mut decoded.scratch)?;
            decoded.add(bytes)?;
        } else {
            builder.pad_to(builder.len() + 1);
        }
    }
}

fn read_interleaved<'a>(
    mut objects: Interleaved<'a>,
    input: &mut &'a [u8],
    end: usize,
    builder: &mut Builder,
    decoded: &mut Decoded<'_>,
) -> Result<()> {
    while !objects.has_ended(input)? {
        if builder.len() == end {
            return Err(too_many());
        }
        decoded.scratch.clear();
        if objects.write_next(input, &mut decoded.scratch)? {
            builder.push_bson(objects.kind, &decoded.scratch, Some(FIELD_DEPTH))?;
        } else {
            builder.pad_to(builder.len() + 1);
        }
        decoded.add(decoded.scratch.len())?;
    }
    Ok(())
}

fn read_numbered(document: &[u8], end: usize, builder: &mut Builder) -> Result<()> {
    let start = builder.len();
    for element in Elements::of(document)? {
        let Element {
            kind,
            name,
            payload,
        } = element?;
        let number = bson::utf8(name)?.parse::<u32>().ok();
        let row = number.map(|number| start + number as usize);
        let row = row.filter(|row| (builder.len()..end).contains(row));
        builder.pad_to(row.ok_or_else(|| damaged("a field's values are not numbered in order"))?);
        builder.push_bson(kind, payload, None)?;
    }
    Ok(())
}
