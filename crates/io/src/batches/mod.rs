//! Arrow record batches as morsels. A large one is cut into several, and only the needed columns are converted.

mod sizes;

use std::ops::Range;
use std::sync::Arc;

use aggrow_column::{
    ArrowReader, Batch, Batches, Column, Extension, Morsel, Morsels, Reservation, ScanRequest,
};
use aggrow_value::{PathSet, Result, Variable};
use arrow::array::{
    Array, ArrayRef, AsArray, GenericListArray, OffsetSizeTrait, RecordBatch, StructArray,
};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, SchemaRef};

use crate::Reading;
use crate::stored::Assembler;

pub const BATCHES_PER_MORSEL: usize = 4;

/// A row id is a record batch's number above a row's.
pub const ROW_BITS: u32 = 32;

/// A record batch, with what reads it.
#[derive(Clone)]
pub struct Typed {
    pub batch: RecordBatch,
    pub assembler: Assembler,
    /// For its buffers, unless they are the caller's.
    pub _reservation: Option<Arc<Reservation>>,
}

/// The same rows, in batches that each take at most `max_bytes` once they are written out, or have one row.
pub fn split(batch: Result<Batch>, max_bytes: usize) -> Batches {
    match batch {
        Ok(batch) => Box::new(batch.split_within(max_bytes).map(Ok)),
        Err(error) => Box::new(std::iter::once(Err(error))),
    }
}

/// Gives each record batch the assembler for its schema, which need not be that of the one before.
pub fn typing(reading: &Arc<Reading>) -> impl FnMut(RecordBatch) -> Result<Typed> + use<> {
    let reading = reading.clone();
    let mut last = None::<(SchemaRef, Assembler)>;
    move |batch| {
        let known = last
            .take()
            .filter(|(schema, _)| schema == batch.schema_ref())
            .map(|(_, assembler)| assembler);
        let assembler = known.map_or_else(|| Assembler::new(batch.schema_ref(), &reading), Ok)?;
        last = Some((batch.schema(), assembler.clone()));
        Ok(Typed {
            batch,
            assembler,
            _reservation: None,
        })
    }
}

/// The needed ones of a struct's arrays, each without the fields that are not needed.
fn needed(fields: &Fields, arrays: &[ArrayRef], paths: &PathSet) -> Vec<(FieldRef, ArrayRef)> {
    let needed = |(field, array): (&FieldRef, &ArrayRef)| {
        Some(pruned(field, array, paths.get(field.name())?))
    };
    fields.iter().zip(arrays).filter_map(needed).collect()
}

/// An array without the fields that those paths do not need, in structs and in lists of them.
fn pruned(field: &FieldRef, array: &ArrayRef, paths: &PathSet) -> (FieldRef, ArrayRef) {
    let smaller = match array.data_type() {
        _ if *paths == PathSet::Whole || Extension::of(field).is_some() => None,
        DataType::Struct(fields) => {
            let structs = array.as_struct();
            let (fields, arrays): (Vec<_>, _) =
                needed(fields, structs.columns(), paths).into_iter().unzip();
            let nulls = structs.nulls().cloned();
            let structs =
                StructArray::try_new_with_length(fields.into(), arrays, nulls, structs.len());
            structs.ok().map(|structs| Arc::new(structs) as ArrayRef)
        }
        DataType::List(item) => pruned_lists(item, array.as_list::<i32>(), paths),
        DataType::LargeList(item) => pruned_lists(item, array.as_list::<i64>(), paths),
        _ => None,
    };
    match smaller {
        Some(array) => {
            let field = Field::clone(field).with_data_type(array.data_type().clone());
            (Arc::new(field), array)
        }
        None => (field.clone(), array.clone()),
    }
}

fn pruned_lists<O: OffsetSizeTrait>(
    item: &FieldRef,
    lists: &GenericListArray<O>,
    paths: &PathSet,
) -> Option<ArrayRef> {
    let (item, items) = pruned(item, lists.values(), paths);
    let lists =
        GenericListArray::try_new(item, lists.offsets().clone(), items, lists.nulls().cloned());
    Some(Arc::new(lists.ok()?))
}

impl Typed {
    fn columns(&self, paths: &PathSet) -> Vec<(FieldRef, ArrayRef)> {
        needed(
            self.batch.schema_ref().fields(),
            self.batch.columns(),
            &self.assembler.columns(paths),
        )
    }

    fn documents(
        &self,
        columns: &[(FieldRef, ArrayRef)],
        rows: Range<usize>,
        paths: &PathSet,
        converter: &mut ArrowReader,
    ) -> Result<Column> {
        converter.next_batch();
        let convert = |(field, array): &(FieldRef, ArrayRef)| {
            Ok((
                field.name().as_str().into(),
                converter.field(field, &array.slice(rows.start, rows.len()))?,
            ))
        };
        self.assembler.documents(
            rows.len(),
            columns.iter().map(convert).collect::<Result<_>>()?,
            paths,
        )
    }

    pub fn fetch(&self, rows: impl Iterator<Item = usize>, paths: &PathSet) -> Result<Column> {
        let columns = self.columns(paths);
        let mut converter = self.assembler.reader();
        let documents =
            rows.map(|row| self.documents(&columns, row..row + 1, paths, &mut converter));
        Ok(Column::concat(&documents.collect::<Result<Vec<_>>>()?))
    }

    /// The work on it as the record batch with that number, in parts.
    fn parts(
        self,
        place: Arc<str>,
        index: usize,
        request: Arc<ScanRequest>,
    ) -> impl Iterator<Item = Morsel> {
        let paths = request.all_paths();
        let len = self.batch.num_rows();
        let size = request.batch_size;
        let columns = self.columns(&paths);
        let may_share = columns
            .iter()
            .any(|(_, array)| sizes::may_share(array.data_type()));
        let scan = Arc::new(RecordBatchScan {
            max_bytes: request.memory.batch_bytes(),
            typed: self,
            index,
            place,
            request,
            paths,
            columns,
        });
        (0..len)
            .step_by(size * BATCHES_PER_MORSEL)
            .map(move |first| {
                let scan = scan.clone();
                let mut converter = scan.typed.assembler.reader();
                let mut unread = first..len.min(first + size * BATCHES_PER_MORSEL);
                let max_bytes = scan.max_bytes;
                let mut guess = size;
                let batches = std::iter::from_fn(move || {
                    let most = unread.len().min(guess);
                    let rows =
                        (most > 0).then(|| scan.fitting(unread.start..unread.start + most))?;
                    unread.start = rows.end;
                    guess = size.min(2 * rows.len());
                    Some(scan.batch(rows, &mut converter))
                });
                match may_share {
                    true => Morsel::new(0, batches.flat_map(move |batch| split(batch, max_bytes))),
                    false => Morsel::new(0, batches),
                }
            })
    }
}

/// What the morsels of one record batch have in common.
struct RecordBatchScan {
    typed: Typed,
    /// The number of the record batch, and the words by which an error names it.
    index: usize,
    place: Arc<str>,
    request: Arc<ScanRequest>,
    /// Those of the request and of its filter, and the columns that hold them.
    paths: PathSet,
    columns: Vec<(FieldRef, ArrayRef)>,
    max_bytes: usize,
}

impl RecordBatchScan {
    /// The first of those rows, as many as a batch has room for.
    fn fitting(&self, mut rows: Range<usize>) -> Range<usize> {
        let bytes = |rows: &Range<usize>| -> usize {
            let named = |(field, array): &(FieldRef, ArrayRef)| {
                rows.len() * field.name().len() + sizes::written_bytes(array, rows.clone())
            };
            self.columns.iter().map(named).sum()
        };
        while rows.len() > 1 && bytes(&rows) > self.max_bytes {
            rows.end = rows.start + rows.len() / 2;
        }
        rows
    }

    fn batch(&self, rows: Range<usize>, converter: &mut ArrowReader) -> Result<Batch> {
        let documents = self
            .typed
            .documents(&self.columns, rows.clone(), &self.paths, converter);
        let mut batch = Batch::new(documents.map_err(|error| error.within(&self.place))?);
        if self.request.row_ids {
            let ids = rows.map(|row| (self.index as i64) << ROW_BITS | row as i64);
            batch.metadata.push((
                Variable::ROW_ID,
                Column::Long(ids.collect::<Vec<_>>().into()),
            ));
        }
        self.request.filtered(batch)
    }
}

/// Each record batch, or slice of one, comes with its number. None is asked for after one that has failed.
pub fn morsels(
    name: &str,
    batches: impl Iterator<Item = (usize, Result<Typed>)> + Send + 'static,
    request: Arc<ScanRequest>,
) -> Morsels {
    let name = name.to_owned();
    let mut batches = Some(batches);
    let until_error = std::iter::from_fn(move || {
        let (index, typed) = batches.as_mut()?.next()?;
        batches.take_if(|_| typed.is_err());
        Some((index, typed))
    });
    let parts = until_error.flat_map(move |(index, typed)| -> Morsels {
        let place = format!("{name}, record batch {index}");
        match typed {
            Ok(typed) => Box::new(typed.parts(place.into(), index, request.clone())),
            Err(error) => Box::new(std::iter::once(Morsel::failed(0, error.within(place)))),
        }
    });
    Box::new(
        (0..)
            .zip(parts)
            .map(|(number, morsel)| Morsel { number, ..morsel }),
    )
}
