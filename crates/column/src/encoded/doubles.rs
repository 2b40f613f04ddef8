//! Doubles. Prices and measures that all have few decimal places are packed as the integers that they scale to.

use super::integers::integers;
use super::{EncodedBatch, all, number};
use crate::cpu;

const SCALES: [f64; 7] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6];

/// This many choose the scale. It is then checked on all.
const SAMPLE: usize = 128;

/// Adding this leaves a small number, rounded, in the low bits.
const ROUNDER: f64 = (3u64 << 51) as f64;

/// `None` unless each comes back with the same bits.
fn scaled(doubles: &[f64], scale: f64) -> Option<Vec<i32>> {
    let integers = cpu::map(doubles, move |double| {
        (double * scale + ROUNDER).to_bits() as i32
    });
    let changed = |bits, (&integer, double): (&i32, &f64)| {
        bits | (f64::from(integer) / scale).to_bits() ^ double.to_bits()
    };
    let changed = cpu::vectorized(
        &mut (),
        #[inline(always)]
        |()| integers.iter().zip(doubles).fold(0, changed),
    );
    (changed == 0).then_some(integers)
}

impl EncodedBatch {
    pub(super) fn put_doubles(&mut self, doubles: &[f64]) {
        let places = doubles.get(..SAMPLE).and_then(|some| {
            SCALES
                .iter()
                .position(|&scale| scaled(some, scale).is_some())
        });
        let Some((places, integers)) =
            places.and_then(|places| Some((places, scaled(doubles, SCALES[places])?)))
        else {
            self.put(SCALES.len());
            return self.put_all(doubles);
        };
        self.put(places);
        self.put_integers(&integers);
        self.decoded_bytes += size_of_val(doubles) - size_of_val(&integers[..]);
    }
}

pub fn doubles(bytes: &mut &[u8]) -> Option<Vec<f64>> {
    let Some(&scale) = SCALES.get(number(bytes)?) else {
        return all(bytes);
    };
    Some(cpu::map(&integers::<i32>(bytes)?, move |integer| {
        f64::from(integer) / scale
    }))
}

#[cfg(test)]
#[test]
fn doubles_keep_their_bits_and_prices_shrink() {
    let mut rng = fastrand::Rng::with_seed(1);
    let odd = [
        -0.0,
        f64::NAN,
        f64::INFINITY,
        f64::MIN_POSITIVE,
        0.1 + 0.2,
        1e-7,
        2f64.powi(32),
        -2f64.powi(52),
    ];
    for (scale, odd) in SCALES.into_iter().flat_map(|scale| {
        odd.map(Some)
            .into_iter()
            .chain([None])
            .map(move |odd| (scale, odd))
    }) {
        let mut own: Vec<f64> = (0..8 * SAMPLE)
            .map(|_| f64::from(rng.i32(-30_000..30_000)) / scale)
            .collect();
        odd.into_iter()
            .for_each(|odd| own[rng.usize(..8 * SAMPLE)] = odd);
        let mut encoded = EncodedBatch::default();
        encoded.put_doubles(&own);
        let decoded = doubles(&mut &encoded.bytes[..]).unwrap();
        assert_eq!(
            bytemuck::cast_slice::<_, u64>(&decoded),
            bytemuck::cast_slice::<_, u64>(&own)
        );
        assert_eq!(
            encoded.bytes.len() < 3 * own.len(),
            odd.is_none(),
            "{scale} {odd:?}"
        );
    }
}
