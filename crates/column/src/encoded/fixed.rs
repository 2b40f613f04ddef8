//! ObjectIds and decimals, as a column of integers for each word. The time and the counter of an id lie close to those
//! of its neighbours, and the high word of a price is nearly always the same, so the words pack well.

use super::EncodedBatch;
use super::integers::integers;
use crate::{Decimals, ObjectIds, cpu};

impl EncodedBatch {
    pub(super) fn put_object_ids(&mut self, ids: &ObjectIds) {
        for word in 0..3 {
            self.put_integers(&cpu::map(ids.values(), |id| {
                u32::from_be_bytes(bytemuck::cast::<_, [[u8; 4]; 3]>(id)[word])
            }));
        }
    }

    pub(super) fn put_decimals(&mut self, decimals: &Decimals) {
        for shift in [0, 64] {
            self.put_integers(&cpu::map(decimals.values(), |bits| {
                (u128::from_le_bytes(bits) >> shift) as i64
            }));
        }
    }
}

pub fn object_ids(bytes: &mut &[u8]) -> Option<ObjectIds> {
    let first = integers::<u32>(bytes)?;
    let second = integers::<u32>(bytes)?;
    let third = integers::<u32>(bytes)?;
    let words = first.into_iter().zip(second).zip(third);
    let ids = words.map(|((first, second), third)| {
        bytemuck::cast([first, second, third].map(u32::to_be_bytes))
    });
    Some(ids.collect::<Vec<[u8; 12]>>().into())
}

pub fn decimals(bytes: &mut &[u8]) -> Option<Decimals> {
    let low = integers::<i64>(bytes)?;
    let high = integers::<i64>(bytes)?;
    let words = low.into_iter().zip(high);
    let bits = words.map(|(low, high)| bytemuck::cast([low, high].map(i64::to_le_bytes)));
    Some(bits.collect::<Vec<[u8; 16]>>().into())
}
