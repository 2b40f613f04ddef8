//! From the columns of one field, and its tags, to the field's values.
//!
//! ```text
//! price         5.0   2.5   null     null
//! price$string  null  null  "free"   null
//! price$type    int   int   null     null-type
//! values        5     2.5   "free"   null         the second tag does not fit its value, which was edited
//! ```

use aggrow_column::{Builder, Column, Kind, Rows, masks};
use aggrow_value::{Arena, Code, Decimal, PathSet, Result, Type, Value, bail, bson};
use arrow::buffer::BooleanBuffer;

use super::SCALE_TAG;
use super::assemble::{contradiction, lookalike, objects, present};
use super::mapping::{Content, ValueColumns};
use crate::profile::DECIMAL_DIGITS;

/// The parts of a field's values: the absent, the null, the ints and longs in wider columns, then one for each column.
const ABSENT: u8 = 0;
const NULL: u8 = 1;
const INT: u8 = 2;
const LONG: u8 = 3;
const FIRST_COLUMN: u8 = 4;

/// The rows that have a tag, in rising order, and their tags.
#[derive(Default)]
struct Tags {
    rows: Vec<u32>,
    tags: Vec<i32>,
}

impl Tags {
    fn of(column: &Column) -> Tags {
        let (dense, valid) = present(column);
        let mut tags = Vec::new();
        match &dense {
            Column::Int(ints) => tags.extend_from_slice(ints.values()),
            // pandas makes doubles of integers with nulls.
            _ => dense.for_each(|tag| tags.push(tag.as_exact_i32().unwrap_or(i32::MIN))),
        }
        Tags {
            rows: Rows::of(&valid).to_vec(),
            tags,
        }
    }

    fn iter(&self) -> impl Iterator<Item = (usize, i32)> {
        let rows = self.rows.iter().map(|&row| row as usize);
        rows.zip(self.tags.iter().copied())
    }

    /// Whether aggrow can have written them for that field. Zero is what a tool fills nulls with.
    fn are_possible(&self, field: &ValueColumns) -> bool {
        let may_be_raw = |(_, content): &(String, Content)| matches!(content, Content::RawIfTagged);
        let may_be_raw = field.columns.iter().any(may_be_raw);
        let scales = SCALE_TAG..=SCALE_TAG + DECIMAL_DIGITS as i8;
        let is_possible = |tag: i8| match Type::from_byte(tag as u8) {
            _ if tag == 0 || scales.contains(&tag) => true,
            Some(Type::Null | Type::Int | Type::Long) => true,
            kind => may_be_raw && kind.is_some(),
        };
        let is_tag = |&tag: &i32| i8::try_from(tag).is_ok_and(is_possible);
        self.tags.iter().all(is_tag)
    }

    /// The tag of each row in the mask, or 0.
    fn within(&self, mask: &BooleanBuffer) -> impl Iterator<Item = i32> {
        let mut rest = self.iter().peekable();
        mask.set_indices().map(move |row| {
            while rest.next_if(|&(other, _)| other < row).is_some() {}
            rest.next_if(|&(other, _)| other == row)
                .map_or(0, |(_, tag)| tag)
        })
    }
}

/// The values of a field in `len` rows. `column` finds a column by its name.
pub(super) fn joined<'a>(
    field: &ValueColumns,
    column: &dyn Fn(&str) -> Option<&'a Column>,
    len: usize,
    paths: &PathSet,
) -> Result<Column> {
    let column = |name: &str| column(name).ok_or_else(|| contradiction(name));
    let tags = match &field.tag {
        Some(name) => Tags::of(column(name)?),
        None => Tags::default(),
    };
    if let Some(name) = &field.tag
        && field.is_tag_recovered
        && !tags.are_possible(field)
    {
        return Err(lookalike(name));
    }
    if let [(name, content)] = &field.columns[..]
        && tags.rows.is_empty()
        && column(name)?.part(Kind::Null).is_none()
    {
        return converted(
            name,
            content,
            column(name)?,
            paths,
            &mut std::iter::repeat(0),
        );
    }

    let mut choices = Vec::new();
    let mut parts = vec![Column::missing(0); FIRST_COLUMN.into()];
    let mut integers = Integers::default();
    let mut filled = masks::filled(len, false);
    for ((name, content), part) in field.columns.iter().zip(FIRST_COLUMN..) {
        let (mut dense, valid) = present(column(name)?);
        if (&filled & &valid).count_set_bits() > 0 {
            let names: Vec<&String> = field.columns.iter().map(|(name, _)| name).collect();
            bail!(
                Code::FAILED_TO_PARSE,
                "the columns {names:?} hold one field, but a row has a value in more than one of them; \
                 leave the others null, or rename them"
            );
        }
        filled = &filled | &valid;
        choose(&mut choices, &valid, part);
        if !tags.rows.is_empty() && matches!(dense, Column::Double(_) | Column::Long(_)) {
            dense = integers.take_from(&dense, &valid, &tags, &mut choices);
        }
        parts.push(converted(
            name,
            content,
            &dense,
            paths,
            &mut tags.within(&valid),
        )?);
    }

    let mut nulls = 0;
    for (row, tag) in tags.iter() {
        if tag == Type::Null as i32 && choices[row] == ABSENT {
            choices[row] = NULL;
            nulls += 1;
        }
    }
    let absent = len - filled.count_set_bits() - nulls;
    parts[ABSENT as usize] = if field.absent_is_missing {
        Column::missing(absent)
    } else {
        Column::null(absent)
    };
    parts[NULL as usize] = Column::null(nulls);
    parts[INT as usize] = Column::Int(integers.in_row_order(INT).map(|int| int as i32).collect());
    parts[LONG as usize] = Column::Long(integers.in_row_order(LONG).collect());
    Ok(Column::merge_by_tags(&choices, parts))
}

/// Gives the rows of the mask to a part. It visits the fewer of those rows and the others.
fn choose(choices: &mut Vec<u8>, mask: &BooleanBuffer, part: u8) {
    if choices.is_empty() && 2 * mask.count_set_bits() > mask.len() {
        *choices = vec![part; mask.len()];
        for &row in Rows::of(&!mask).iter() {
            choices[row as usize] = ABSENT;
        }
    } else {
        choices.resize(mask.len(), ABSENT);
        for &row in Rows::of(mask).iter() {
            choices[row as usize] = part;
        }
    }
}

/// The ints and longs that were stored in columns of a wider type.
#[derive(Default)]
struct Integers {
    all: Vec<Integer>,
}

struct Integer {
    row: u32,
    part: u8,
    value: i64,
}

impl Integers {
    /// Takes the numbers that are exactly of their tag's type, and gives the rest. `valid` has the rows of `numbers`.
    fn take_from(
        &mut self,
        numbers: &Column,
        valid: &BooleanBuffer,
        tags: &Tags,
        choices: &mut [u8],
    ) -> Column {
        let arena = Arena::new();
        let rank = masks::ranks(valid);
        let mut stays = vec![true; numbers.len()];
        for (row, tag) in tags.iter().filter(|&(row, _)| valid.value(row)) {
            let at = rank(row);
            let value = match numbers.value(at, &arena) {
                Value::Double(zero) if zero == 0.0 && zero.is_sign_negative() => continue,
                number if let Some(integer) = number.as_exact_i64() => integer,
                _ => continue,
            };
            let part = match u8::try_from(tag).ok().and_then(Type::from_byte) {
                Some(Type::Int) if i32::try_from(value).is_ok() => INT,
                Some(Type::Long) => LONG,
                _ => continue,
            };
            choices[row] = part;
            stays[at] = false;
            self.all.push(Integer {
                row: row as u32,
                part,
                value,
            });
        }
        numbers.filter(&masks::of(&stays, |stays| stays))
    }

    fn in_row_order(&mut self, part: u8) -> impl Iterator<Item = i64> {
        // They are in order already, unless an edit has left them in two columns.
        self.all.sort_unstable_by_key(|integer| integer.row);
        let own = self.all.iter().filter(move |integer| integer.part == part);
        own.map(|integer| integer.value)
    }
}

/// What a column without nulls stands for. A value that is no longer of the type that was written is read as it is.
fn converted(
    name: &str,
    content: &Content,
    column: &Column,
    paths: &PathSet,
    tags: &mut dyn Iterator<Item = i32>,
) -> Result<Column> {
    let has_plain_bytes = || matches!(column.value(0, &Arena::new()), Value::Binary(0, _));
    let mut values = Builder::new(paths);
    match (content, column) {
        _ if column.is_empty() => {}
        (Content::Object(mapping), Column::Object(columns)) => {
            return objects(mapping, columns, paths, false);
        }
        (Content::Array { items, has_struct }, Column::Array(lists)) if lists.item_count() > 0 => {
            let lists = lists.contiguous();
            let column = |name: &str| match &lists.items {
                only if !has_struct => Some(only),
                Column::Object(columns) => columns.get(name),
                _ => None,
            };
            let items = joined(items, &column, lists.items.len(), paths)?;
            return Ok(lists.with_items(items.missing_as_null()));
        }
        (Content::Decimal, _) => column.for_each(|value| {
            let tagged = tags.next().filter(|&tag| tag >= SCALE_TAG.into());
            let own = tagged.and_then(|tag| rescaled(value, tag - i32::from(SCALE_TAG)));
            values.push(own.map_or(value, Value::Decimal));
        }),
        (Content::ObjectId | Content::Uuid, _) if has_plain_bytes() => column.for_each(|value| {
            values.push(match (content, value) {
                (Content::ObjectId, Value::Binary(_, bytes)) if let Ok(id) = bytes.try_into() => {
                    Value::ObjectId(id)
                }
                (Content::Uuid, Value::Binary(_, bytes)) if bytes.len() == 16 => {
                    Value::Binary(4, bytes)
                }
                _ => value,
            });
        }),
        (Content::Raw, _) if has_plain_bytes() => {
            column.try_for_each(|value, _| push_raw(name, value, &mut values))?
        }
        (Content::RawIfTagged, _) if has_plain_bytes() => column.try_for_each(|value, _| {
            match (value, tags.next()) {
                (Value::Binary(_, [kind, ..]), Some(tag)) if tag != 0 && *kind == tag as u8 => {
                    return push_raw(name, value, &mut values);
                }
                _ => values.push(value),
            }
            Ok(())
        })?,
        _ => return Ok(column.clone()),
    }
    Ok(values.finish())
}

/// Adds the value that a type byte and its payload stand for.
fn push_raw(name: &str, raw: Value<'_>, values: &mut Builder) -> Result<()> {
    let typed = match raw {
        Value::Binary(_, bytes) => bson::split_typed(bytes),
        _ => None,
    };
    typed
        .and_then(|(kind, payload)| values.push_bson(kind, payload, Some(0)).ok())
        .ok_or_else(|| contradiction(name))
}

/// The same decimal with `scale` digits after its point, if that drops only zeros.
fn rescaled(value: Value<'_>, scale: i32) -> Option<Decimal> {
    let Value::Decimal(decimal) = value else {
        return None;
    };
    let (digits, exponent) = decimal.parts()?;
    let divisor = 10u128.checked_pow(u32::try_from(-exponent - scale).ok()?)?;
    digits
        .is_multiple_of(divisor)
        .then(|| Decimal::from_parts(decimal.is_negative(), digits / divisor, -scale))
}
