//! Decodes the usual Parquet types and encodings straight into columns, and only for the rows that are wanted.
//!
//! Parquet keeps no place for a null, and neither does a [`Column`], so the library's way through Arrow's validity
//! masks would spread the values out only to close them up again. The library still reads the pages, verifies their
//! checksums, decompresses all but Snappy, and decodes every field that has anything unusual.

mod fixed;
mod hybrid;
mod leaf;
mod page;
pub mod sizes;
mod snappy;
pub mod staged;
mod values;

use std::ops::Range;

use aggrow_column::{Arrays, ArrowReader, Column, Extension, cpu, masks};
use aggrow_value::{Code, Error, Name, Result, error};
use arrow::datatypes::{DataType, FieldRef};
use leaf::Leaf;
pub use leaf::Levels;
use parquet::arrow::ProjectionMask;
use parquet::file::metadata::RowGroupMetaData;
use staged::{Pieces, Staging};

use super::schema::leaf_count;
use crate::excerpt::excerpt;
use crate::input::file::Blob;

#[cold]
pub fn damaged() -> Error {
    error!(
        Code::FAILED_TO_PARSE,
        "invalid Parquet: a page does not match its own description"
    )
}

/// Puts a column's name before an error.
pub fn in_column(name: &str) -> impl Fn(Error) -> Error {
    move |error| error.within(format_args!("column {:?}", excerpt(name)))
}

/// Whether it has an extension type, other than as a leaf of ObjectIds or of BSON's decimals.
fn has_unusual_extension(field: &FieldRef) -> bool {
    !matches!(
        (Extension::of(field), field.data_type()),
        (None, _)
            | (Some(Extension::ObjectId), DataType::FixedSizeBinary(12))
            | (Some(Extension::Decimal128), DataType::FixedSizeBinary(16))
    )
}

/// Reads one field of one row group, at any depth.
pub struct Decoder {
    /// The entries that have a place for it are defined at least this far, and repeat at most this deep.
    definition: u8,
    repetition: u8,
    is_nullable: bool,
    inside: Inside,
}

enum Inside {
    Leaf(Box<Leaf>),
    /// A leaf that has been decoded to a temporary file. It gives only whole batches.
    Staged(Pieces),
    Struct(Vec<(Name, Decoder)>),
    List(Box<Decoder>),
}

/// A row group, and which of its leaves are needed.
pub struct Chunks<'a> {
    pub blob: &'a Blob,
    pub group: &'a RowGroupMetaData,
    pub needed: &'a ProjectionMask,
}

impl Chunks<'_> {
    /// The fields that have a needed leaf, each with the range of all its leaves.
    pub fn needed<'f>(
        &self,
        fields: &'f [FieldRef],
        mut next: usize,
    ) -> Vec<(&'f FieldRef, Range<usize>)> {
        let mut leaves = |field: &FieldRef| {
            let first = next;
            next += leaf_count(field.data_type());
            first..next
        };
        let all = fields.iter().map(|field| (field, leaves(field)));
        all.filter(|(_, leaves)| leaves.clone().any(|leaf| self.needed.leaf_included(leaf)))
            .collect()
    }

    /// The decoder of a top-level field whose leaves start at `first`. `None` if it is left to the library.
    pub fn decoder(&self, field: &FieldRef, first: usize) -> Option<Decoder> {
        self.nested(field, first, 0, 0)
    }

    fn nested(
        &self,
        field: &FieldRef,
        first: usize,
        definition: u8,
        repetition: u8,
    ) -> Option<Decoder> {
        let present = definition.checked_add(field.is_nullable().into())?;
        let inside = match field.data_type() {
            _ if field.name().contains('\0') || has_unusual_extension(field) => return None,
            DataType::Struct(fields) => {
                let child = |(field, leaves): (&FieldRef, Range<usize>)| {
                    Some((
                        field.name().as_str().into(),
                        self.nested(field, leaves.start, present, repetition)?,
                    ))
                };
                Inside::Struct(
                    self.needed(fields, first)
                        .into_iter()
                        .map(child)
                        .collect::<Option<_>>()?,
                )
            }
            DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
                Inside::List(
                    self.nested(item, first, present.checked_add(1)?, repetition + 1)?
                        .into(),
                )
            }
            _ => Inside::Leaf(
                Leaf::new(
                    self.blob,
                    self.group.columns().get(first)?,
                    field,
                    [present, repetition],
                )?
                .into(),
            ),
        };
        Some(Decoder {
            definition,
            repetition,
            is_nullable: field.is_nullable(),
            inside,
        })
    }
}

impl Decoder {
    pub fn held_bytes(&self) -> usize {
        match &self.inside {
            Inside::Leaf(leaf) => leaf.held_bytes(),
            Inside::Staged(_) => 0,
            Inside::Struct(children) => children.iter().map(|(_, own)| own.held_bytes()).sum(),
            Inside::List(item) => item.held_bytes(),
        }
    }

    /// Decodes its leaves to the temporary file, one after another.
    pub fn stage(&mut self, staging: &Staging<'_>, reader: &ArrowReader) -> Result<()> {
        match &mut self.inside {
            Inside::Leaf(leaf) => {
                let pieces = staging.pieces(|rows| leaf.read(&[rows], reader, &mut 0))?;
                self.inside = Inside::Staged(pieces);
            }
            Inside::Staged(_) => {}
            Inside::Struct(children) => {
                for (name, child) in children {
                    child.stage(staging, reader).map_err(in_column(name))?;
                }
            }
            Inside::List(item) => item.stage(staging, reader)?,
        }
        Ok(())
    }

    /// Some runs of rows, which lie after all that have been read. It adds to `written` at least what they take once
    /// they are written out.
    pub fn read(
        &mut self,
        runs: &[Range<usize>],
        reader: &ArrowReader,
        written: &mut usize,
    ) -> Result<Column> {
        let (_, column) = self.with_levels(runs, reader, written)?;
        if column.len() == runs.iter().map(Range::len).sum::<usize>() {
            Ok(column)
        } else {
            Err(damaged())
        }
    }

    /// The levels are those of its first leaf, which tell as well as any other's where its parents are.
    fn with_levels(
        &mut self,
        runs: &[Range<usize>],
        reader: &ArrowReader,
        written: &mut usize,
    ) -> Result<(Levels, Column)> {
        let (levels, values) = match &mut self.inside {
            Inside::Leaf(leaf) => leaf.read(runs, reader, written)?,
            Inside::Staged(pieces) => {
                let (levels, values) = pieces.read(&runs[0])?;
                *written += values.written_bytes();
                (levels, values)
            }
            Inside::Struct(children) => {
                let mut first = None;
                let mut fields = Vec::new();
                for (name, child) in children {
                    let (levels, column) = child
                        .with_levels(runs, reader, written)
                        .map_err(in_column(name))?;
                    *written += name.len() * column.len();
                    let (_, len) = first.get_or_insert((levels, column.len()));
                    fields.push((
                        name.clone(),
                        Some(column)
                            .filter(|column| column.len() == *len)
                            .ok_or_else(damaged)?,
                    ));
                }
                let (levels, len) = first.ok_or_else(damaged)?;
                (levels, reader.object(len, fields).into())
            }
            Inside::List(item) => {
                let (levels, items) = item.with_levels(runs, reader, written)?;
                let offsets = item.offsets(&levels);
                if offsets[0] != 0 || offsets[offsets.len() - 1] as usize != items.len() {
                    return Err(damaged());
                }
                (levels, Arrays::column(offsets, items))
            }
        };
        let column = if self.is_nullable {
            self.with_nulls(&levels, values)?
        } else {
            values
        };
        Ok((levels, column))
    }

    /// Where each list starts whose items this one reads, and where the last one ends.
    fn offsets(&self, levels: &Levels) -> Vec<u32> {
        if levels.definitions.is_empty() && !self.has_list() {
            // Every entry is an item, so a list starts at each that does not go on with one.
            let depth = self.repetition;
            let starts = masks::of(&levels.repetitions, |repetition| repetition < depth);
            let mut offsets = Vec::with_capacity(starts.count_set_bits() + 1);
            offsets.extend(starts.set_indices_u32());
            offsets.push(levels.len as u32);
            return offsets;
        }
        let definitions = levels.definitions.iter().chain(std::iter::repeat(&u8::MAX));
        let mut offsets = vec![0; levels.len + 1];
        let mut lists = 0;
        let mut items = 0;
        for (&definition, &repetition) in definitions.zip(&levels.repetitions) {
            offsets[lists] = items;
            lists +=
                usize::from((repetition < self.repetition) & (definition >= self.definition - 1));
            items += u32::from((repetition <= self.repetition) & (definition >= self.definition));
        }
        offsets[lists] = items;
        offsets.truncate(lists + 1);
        offsets
    }

    /// Whether its levels are those of a leaf in a list of its own.
    fn has_list(&self) -> bool {
        match &self.inside {
            Inside::Leaf(_) | Inside::Staged(_) => false,
            Inside::Struct(children) => children.first().is_some_and(|(_, first)| first.has_list()),
            Inside::List(_) => true,
        }
    }

    fn with_nulls(&self, levels: &Levels, values: Column) -> Result<Column> {
        let definitions = &levels.definitions;
        let own = self.definition;
        let nulls = leaf::count(definitions, own);
        if nulls == 0 {
            return Ok(values);
        }
        let mut present = cpu::map(definitions, |definition| u8::from(definition > own));
        if nulls + values.len() < present.len() {
            let mut places = 0;
            for (entry, &definition) in definitions.iter().enumerate() {
                let repetition = levels.repetitions.get(entry).copied().unwrap_or(0);
                present[places] = u8::from(definition > own);
                places += usize::from((definition >= own) & (repetition <= self.repetition));
            }
            present.truncate(places);
        }
        if present.len() != nulls + values.len() || leaf::count(&present, 0) != nulls {
            return Err(damaged());
        }
        Ok(Column::merge_by_tags(
            &present,
            vec![Column::null(nulls), values],
        ))
    }
}
