//! The arrays of the format's flat types. Each function gets the values of the kind that its column holds.

use std::sync::Arc;

use aggrow_column::{Column, Kind, masks};
use aggrow_value::Type;
use arrow::array::{
    Array, ArrayRef, AsArray, BinaryBuilder, Decimal128Array, FixedSizeBinaryBuilder,
    PrimitiveArray, StringBuilder, UInt32Array,
};
use arrow::compute::take;
use arrow::datatypes::{ArrowPrimitiveType, Float64Type, Int64Type};

use super::{Result, Sparse, Tags, check_offset, nulls};
use crate::profile::{BinaryForm, fixed_point};
use crate::stored::{Form, SCALE_TAG, Slot};

/// The column's own Arrow array, which is copied only to make room for nulls.
pub fn spread(part: &Sparse) -> Result<ArrayRef> {
    let array = part.values.to_arrow().array;
    let Some(nulls) = nulls(&part.rows) else {
        return Ok(array);
    };
    let mut places = vec![0; part.len()];
    for (row, place) in part.rows.set_indices().zip(0..) {
        places[row] = place;
    }
    take(&array, &UInt32Array::new(places.into(), Some(nulls)), None)
}

/// The numbers of the column's own type, and the integers that have no column of theirs.
pub fn numbers(
    slot: &Slot,
    form: &Form,
    values: &Sparse,
    tags: &mut Tags,
) -> Result<Option<ArrayRef>> {
    let has_ints = slot.position(|form| matches!(form, Form::Int)).is_some();
    let has_longs = slot.position(|form| matches!(form, Form::Long)).is_some();
    let has_doubles = slot.position(|form| matches!(form, Form::Double)).is_some();
    let (own, narrower): (Kind, &[Kind]) = match form {
        Form::Int => (Kind::Int, &[]),
        Form::Long if has_ints || has_doubles => (Kind::Long, &[]),
        Form::Long => (Kind::Long, &[Kind::Int]),
        _ if has_longs => (Kind::Double, &[Kind::Int]),
        _ => (Kind::Double, &[Kind::Int, Kind::Long]),
    };
    let mut parts: Vec<Sparse> = narrower
        .iter()
        .filter_map(|&kind| values.part(kind))
        .collect();
    if parts.is_empty() {
        return values.part(own).map(|part| spread(&part)).transpose();
    }
    for part in &parts {
        let is_int = matches!(part.values, Column::Int(_));
        tags.set_all(&part.rows, if is_int { Type::Int } else { Type::Long });
    }
    parts.extend(values.part(own));
    Ok(Some(if own == Kind::Long {
        widened::<Int64Type>(&parts, |integer| integer)
    } else {
        widened::<Float64Type>(&parts, |integer| integer as f64)
    }))
}

/// One array of the parts, which are integers or of its own type.
fn widened<T: ArrowPrimitiveType>(parts: &[Sparse], widen: impl Fn(i64) -> T::Native) -> ArrayRef {
    let len = parts[0].len();
    let mut numbers = vec![T::Native::default(); len];
    let mut filled = masks::filled(len, false);
    for Sparse { values, rows } in parts {
        let places = rows.set_indices();
        match values {
            Column::Int(ints) => {
                for (row, &int) in places.zip(ints.values()) {
                    numbers[row] = widen(int.into());
                }
            }
            Column::Long(longs) => {
                for (row, &long) in places.zip(longs.values()) {
                    numbers[row] = widen(long);
                }
            }
            own => {
                let own = own.to_arrow().array;
                for (row, &number) in places.zip(own.as_primitive::<T>().values()) {
                    numbers[row] = number;
                }
            }
        }
        filled = &filled | rows;
    }
    Arc::new(PrimitiveArray::<T>::new(numbers.into(), nulls(&filled)))
}

/// The format has strings end to end, where a column has views or codes, so their text is copied.
pub fn strings(part: &Sparse) -> Result<ArrayRef> {
    let views = match &part.values {
        Column::Dictionary(dictionary) => {
            spread(&part.with_values(Column::String(dictionary.strings())))?
        }
        _ => spread(part)?,
    };
    let views = views.as_string_view();
    let lengths = views.lengths().enumerate();
    let bytes = lengths
        .filter(|&(row, _)| views.is_valid(row))
        .map(|(_, length)| length as usize)
        .sum();
    check_offset(bytes)?;
    let mut strings = StringBuilder::with_capacity(views.len(), bytes);
    strings.extend(views);
    Ok(Arc::new(strings.finish()))
}

/// For each row, its bytes if it has binary data of that form.
fn binary_data(others: &Sparse, form: BinaryForm) -> impl Iterator<Item = Option<&[u8]>> {
    let Column::Other(typed) = &others.values else {
        unreachable!("a part of that kind has this layout");
    };
    let mut typed = typed.iter().flatten();
    others.rows.iter().map(move |has_value| {
        let (&kind, payload) = has_value.then(|| typed.next())??.split_first()?;
        let is_wanted = kind == Type::Binary as u8 && BinaryForm::of(payload) == form;
        is_wanted.then(|| &payload[BinaryForm::HEADER_BYTES..])
    })
}

pub fn binaries(others: &Sparse) -> Result<ArrayRef> {
    let data = || binary_data(others, BinaryForm::Plain);
    let bytes = data().flatten().map(<[u8]>::len).sum();
    check_offset(bytes)?;
    let mut binaries = BinaryBuilder::with_capacity(others.len(), bytes);
    binaries.extend(data());
    Ok(Arc::new(binaries.finish()))
}

pub fn uuids(others: &Sparse) -> Result<ArrayRef> {
    let mut uuids = FixedSizeBinaryBuilder::with_capacity(others.len(), 16);
    for uuid in binary_data(others, BinaryForm::Uuid) {
        match uuid {
            Some(bytes) => uuids.append_value(bytes)?,
            None => uuids.append_null(),
        }
    }
    Ok(Arc::new(uuids.finish()))
}

/// Those that fit a fixed point. One with another scale than the column's gets its own as a tag.
pub fn decimals(part: &Sparse, precision: u8, scale: u8, tags: &mut Tags) -> Result<ArrayRef> {
    let Column::Decimal(decimals) = &part.values else {
        unreachable!("a part of that kind has this layout");
    };
    let limit = 10u128.pow(precision.into());
    let mut all_digits = vec![0; part.len()];
    let mut fits = vec![false; part.len()];
    for (row, bits) in part.rows.set_indices().zip(decimals.values()) {
        if let Some(own) = fixed_point(bits)
            && let Some(zeros) = scale.checked_sub(own.scale)
            && let Some(digits) = own.digits.checked_mul(10i128.pow(zeros.into()))
            && digits.unsigned_abs() < limit
        {
            all_digits[row] = digits;
            fits[row] = true;
            if zeros > 0 {
                tags.set(row, SCALE_TAG + own.scale as i8);
            }
        }
    }
    let array = Decimal128Array::new(all_digits.into(), nulls(&masks::of(&fits, |fits| fits)));
    Ok(Arc::new(
        array.with_precision_and_scale(precision, scale as i8)?,
    ))
}
