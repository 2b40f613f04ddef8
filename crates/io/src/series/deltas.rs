//! One stream of values: a *literal*, which is a BSON element without a name, and then each value's difference from the
//! one before. A value that has no small difference, or has another type, is a literal again.
//!
//! | Type | What differs |
//! |---|---|
//! | Int, long, bool | The number |
//! | Double | The number times a power of ten, or else its bits. The control byte says which |
//! | Date, timestamp, ObjectId | The step from one number to the next, so that an even pace gives zeros |
//! | String, code, binary data of up to 16 bytes; decimal | The bytes, as one integer |
//! | Any other | Nothing: a difference of zero repeats the literal |

use aggrow_column::Builder;
use aggrow_value::bson;
use aggrow_value::{Result, Type, Value};

use super::simple8b::Slots;
use super::{FIELD_DEPTH, damaged, unknown};

/// The high half of a control byte that words follow. Its low half is their number less one.
const UNSCALED: u8 = 0x8;
const LAST_SCALED: u8 = 0xD;
const SCALES: [f64; 5] = [1.0, 10.0, 100.0, 1e4, 1e8];

/// The bytes of an ObjectId that make its number, least significant first: those of its counter and of its time.
const OBJECT_ID_BYTES: [usize; 7] = [11, 3, 10, 2, 9, 1, 0];

/// What precedes the bytes of a string, and of binary data.
const STRING_HEAD: usize = 4;
const BINARY_HEAD: usize = 5;

pub struct Deltas<'a> {
    slots: Slots<'a>,
    /// The type and the payload of the last literal.
    kind: Type,
    literal: &'a [u8],
    /// Whether a value of up to 16 bytes has differed since.
    has_changed: bool,
    number: i64,
    step: i64,
    wide: u128,
    double: f64,
    /// What `number` is `double` times. `None` if it is its bits.
    scale: Option<f64>,
}

fn little_endian(bytes: &[u8]) -> u128 {
    let more = |sum: u128, &byte: &u8| sum << 8 | u128::from(byte);
    bytes.iter().rev().fold(0, more)
}

/// Bytes that make no integer count as zero.
fn wide_of(kind: Type, payload: &[u8]) -> u128 {
    match kind {
        Type::Decimal => little_endian(payload),
        Type::Binary if payload.len() <= BINARY_HEAD + 16 => little_endian(&payload[BINARY_HEAD..]),
        Type::String | Type::Code => match &payload[STRING_HEAD..] {
            [text @ .., 0] if text.len() <= 16 && !text.starts_with(&[0]) => {
                let more = |sum: u128, &byte: &u8| sum << 8 | u128::from(byte);
                text.iter().fold(0, more)
            }
            _ => 0,
        },
        _ => 0,
    }
}

impl<'a> Deltas<'a> {
    /// The payload has the length that its type demands. A stream that starts with skips has [`Type::Missing`].
    pub fn after(kind: Type, literal: &'a [u8]) -> Deltas<'a> {
        let number = match kind {
            Type::Int => i64::from(little_endian(literal) as i32),
            Type::Long | Type::Date | Type::Timestamp | Type::Double | Type::Bool => {
                little_endian(literal) as i64
            }
            Type::ObjectId => little_endian(&OBJECT_ID_BYTES.map(|at| literal[at])) as i64,
            _ => 0,
        };
        Deltas {
            slots: Slots::NONE,
            kind,
            literal,
            has_changed: false,
            number,
            step: 0,
            wide: wide_of(kind, literal),
            double: f64::from_bits(number as u64),
            scale: None,
        }
    }

    pub fn kind(&self) -> Type {
        self.kind
    }

    /// Whether its next value starts with a control byte.
    #[inline]
    pub fn is_used_up(&self) -> bool {
        self.slots.is_empty()
    }

    /// Moves to the next value, and tells whether the measurement has one. `input` is the rest of the column.
    #[inline(always)]
    pub fn advance(&mut self, input: &mut &'a [u8]) -> Result<bool> {
        if self.slots.is_empty() && self.read_control(input)? {
            return Ok(true);
        }
        let Some(zigzag) = self.slots.take()? else {
            return Ok(false);
        };
        let delta = (zigzag as u64 >> 1) as i64 ^ -(zigzag as i64 & 1);
        match self.kind {
            Type::Int | Type::Long | Type::Bool => self.number = self.number.wrapping_add(delta),
            Type::Date | Type::Timestamp | Type::ObjectId => {
                self.step = self.step.wrapping_add(delta);
                self.number = self.number.wrapping_add(self.step);
            }
            Type::Missing => return Err(damaged("a difference comes before any value")),
            _ if zigzag == 0 => {}
            Type::Double => {
                self.number = self.number.wrapping_add(delta);
                self.double = match self.scale {
                    Some(scale) => self.number as f64 / scale,
                    None => f64::from_bits(self.number as u64),
                };
            }
            _ => self.add_wide(zigzag)?,
        }
        Ok(true)
    }

    fn add_wide(&mut self, zigzag: u128) -> Result<()> {
        let is_short = match self.kind {
            Type::Binary => self.literal.len() <= BINARY_HEAD + 16,
            kind => matches!(kind, Type::String | Type::Code | Type::Decimal),
        };
        if !is_short {
            return Err(unknown("a difference between two values of this type"));
        }
        let delta = (zigzag >> 1) as i128 ^ -(zigzag as i128 & 1);
        self.wide = self.wide.wrapping_add_signed(delta);
        self.has_changed = true;
        Ok(())
    }

    /// Takes a control byte and what belongs to it, and tells whether that is a literal.
    fn read_control(&mut self, input: &mut &'a [u8]) -> Result<bool> {
        let cut_off = || damaged("a column ends in the middle of a value");
        let (&control, rest) = input.split_first().ok_or_else(cut_off)?;
        if let scaling @ UNSCALED..=LAST_SCALED = control >> 4 {
            let bytes = 8 * (usize::from(control & 15) + 1);
            let (words, rest) = rest.split_at_checked(bytes).ok_or_else(cut_off)?;
            self.rescale(scaling)?;
            self.slots.refill(words.as_chunks().0);
            *input = rest;
            return Ok(false);
        }
        let kind = match Type::from_byte(control) {
            Some(Type::Missing) | None if control == 0 => return Err(cut_off()),
            Some(kind) => kind,
            None => return Err(unknown(format_args!("the control byte {control:#04x}"))),
        };
        let unnamed = rest.strip_prefix(&[0]);
        let rest = unnamed.ok_or_else(|| damaged("a value of a column has a name"))?;
        let split = |len| rest.split_at_checked(len);
        let (literal, rest) =
            (bson::payload_length(kind, rest).and_then(split)).ok_or_else(cut_off)?;
        *self = Deltas::after(kind, literal);
        *input = rest;
        Ok(true)
    }

    fn rescale(&mut self, scaling: u8) -> Result<()> {
        self.scale = (scaling > UNSCALED).then(|| SCALES[usize::from(scaling - UNSCALED - 1)]);
        match (self.kind, self.scale) {
            (Type::Double, Some(scale)) => self.number = (self.double * scale).round() as i64,
            (Type::Double, None) => self.number = self.double.to_bits() as i64,
            (_, Some(_)) => return Err(unknown("a scale for values that are no doubles")),
            (_, None) => {}
        }
        Ok(())
    }

    /// Adds the current value, and gives about its size.
    #[inline(always)]
    pub fn push_to(&self, builder: &mut Builder, scratch: &mut Vec<u8>) -> Result<usize> {
        match self.kind {
            Type::Double => builder.push(Value::Double(self.double)),
            Type::Date => builder.push(Value::Date(self.number)),
            Type::Int => builder.push(Value::Int(self.number as i32)),
            Type::Long => builder.push(Value::Long(self.number)),
            Type::Bool => builder.push(Value::Bool(self.number != 0)),
            kind => {
                scratch.clear();
                self.write_payload(scratch);
                builder.push_bson(kind, scratch, Some(FIELD_DEPTH))?;
                return Ok(scratch.len());
            }
        }
        Ok(size_of::<i64>())
    }

    /// Appends the current value as BSON, which has not been checked.
    pub fn write_payload(&self, out: &mut Vec<u8>) {
        let number = self.number.to_le_bytes();
        match self.kind {
            Type::Double => out.extend(self.double.to_le_bytes()),
            Type::Int => out.extend(&number[..4]),
            Type::Long | Type::Date | Type::Timestamp => out.extend(number),
            Type::Bool => out.push(u8::from(self.number != 0)),
            Type::ObjectId => {
                let start = out.len();
                out.extend_from_slice(self.literal);
                for (at, byte) in OBJECT_ID_BYTES.into_iter().zip(number) {
                    out[start + at] = byte;
                }
            }
            _ if !self.has_changed => out.extend_from_slice(self.literal),
            Type::Decimal => out.extend(self.wide.to_le_bytes()),
            Type::Binary => {
                let (head, bytes) = self.literal.split_at(BINARY_HEAD);
                out.extend_from_slice(head);
                out.extend(&self.wide.to_le_bytes()[..bytes.len()]);
            }
            _ => {
                let text = &self.wide.to_be_bytes()[self.wide.leading_zeros() as usize / 8..];
                out.extend((text.len() as u32 + 1).to_le_bytes());
                out.extend_from_slice(text);
                out.push(0);
            }
        }
    }
}
