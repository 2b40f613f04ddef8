//! Parquet's mix of repeated and bit-packed runs, which holds levels and dictionary codes.

use bytes::Bytes;

/// A repeated run up to this long is written without a loop, whose end could not be predicted.
const SHORT_RUN: usize = 64;

pub struct Hybrid {
    bytes: Bytes,
    /// Where the next run's header is.
    at: usize,
    width: usize,
    /// The numbers that the current run still has.
    left: usize,
    run: Run,
    unpacker: Unpacker,
}

#[derive(Clone, Copy)]
enum Run {
    Repeated(u32),
    /// The place of the next number, in bits.
    Packed(usize),
}

#[inline]
pub fn varint(bytes: &[u8], at: &mut usize) -> Option<usize> {
    let mut number = 0;
    for shift in (0..35).step_by(7) {
        let byte = *bytes.get(*at)?;
        number |= u64::from(byte & 0x7F) << shift;
        *at += 1;
        if byte < 0x80 {
            return number.try_into().ok();
        }
    }
    None
}

/// Eight bytes, with zeros for those past the end.
#[inline]
pub fn word_at(bytes: &[u8], at: usize) -> u64 {
    match bytes[at..].first_chunk() {
        Some(&word) => u64::from_le_bytes(word),
        None => bytes[at..]
            .iter()
            .rev()
            .fold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}

impl Hybrid {
    pub fn new(bytes: Bytes, width: usize) -> Option<Hybrid> {
        (width <= 32).then_some(Hybrid {
            bytes,
            at: 0,
            width,
            left: 0,
            run: Run::Repeated(0),
            unpacker: Unpacker::new(width.min(32)),
        })
    }

    /// Takes at most `count` numbers of one run, and tells how many.
    #[inline(always)]
    fn take(&mut self, count: usize) -> Option<(Run, usize)> {
        while self.left == 0 {
            let header = varint(&self.bytes, &mut self.at)?;
            let is_packed = header & 1 == 1;
            let rest = self.bytes.len() - self.at;
            let size = if is_packed {
                (header / 2).saturating_mul(self.width)
            } else {
                self.width.div_ceil(8)
            };
            (self.run, self.left) = match self.width {
                0 if is_packed => (Run::Repeated(0), (header / 2).saturating_mul(8)),
                // Some writers cut the last run short.
                _ if is_packed && size > rest => (Run::Packed(8 * self.at), rest * 8 / self.width),
                _ if is_packed => (Run::Packed(8 * self.at), header / 2 * 8),
                _ if size > rest => return None,
                _ => (
                    Run::Repeated(
                        (word_at(&self.bytes, self.at) & !(u64::MAX << (8 * size))) as u32,
                    ),
                    header / 2,
                ),
            };
            self.at += size.min(rest);
        }
        let run = self.run;
        let count = count.min(self.left);
        self.left -= count;
        if let Run::Packed(bit) = &mut self.run {
            *bit += count * self.width;
        }
        Some((run, count))
    }

    pub fn skip(&mut self, mut count: usize) -> Option<()> {
        while count > 0 {
            count -= self.take(count)?.1;
        }
        Some(())
    }

    pub fn read(&mut self, mut places: &mut [u32]) -> Option<()> {
        while !places.is_empty() {
            let (run, count) = self.take(places.len())?;
            match (run, places.first_chunk_mut::<SHORT_RUN>()) {
                // The later runs overwrite what is too much.
                (Run::Repeated(number), Some(some)) if count <= SHORT_RUN => *some = [number; _],
                (Run::Repeated(number), _) => places[..count].fill(number),
                (Run::Packed(bit), _) => {
                    self.unpacker.unpack(&self.bytes, bit, &mut places[..count])
                }
            }
            places = &mut places[count..];
        }
        Some(())
    }

    /// All of a page's levels, which have at most eight bits; or none, if each is the `usual` one.
    pub fn levels(mut self, count: usize, usual: Option<u8>) -> Option<Vec<u8>> {
        let mut levels = Vec::new();
        let width = self.width;
        let mask = |bits: usize, repeat: u64| ((1 << bits) - 1) * repeat;
        let steps = [
            (4 * width, 1, 32),
            (2 * width, 1 << 32 | 1, 16),
            (width, 0x0001_0001_0001_0001, 8),
        ];
        let steps = steps.map(|(bits, repeat, apart)| (bits, mask(bits, repeat), apart));
        while levels.len() < count {
            let start = levels.len();
            match self.take(count - start)? {
                (Run::Repeated(level), len)
                    if len == count && usual.map(u32::from) == Some(level) =>
                {
                    break;
                }
                (Run::Repeated(level), len) => {
                    levels.try_reserve(len).ok()?;
                    levels.resize(start + len, level as u8);
                }
                (Run::Packed(bit), len) => {
                    levels.resize(start + len.next_multiple_of(8), 0);
                    let (eights, _) = levels[start..].as_chunks_mut::<8>();
                    for (eight, at) in eights.iter_mut().zip((bit / 8..).step_by(width)) {
                        let halved = |word: u64, &(bits, mask, apart): &(usize, u64, u32)| {
                            word & mask | (word >> bits & mask) << apart
                        };
                        *eight = steps
                            .iter()
                            .fold(word_at(&self.bytes, at), halved)
                            .to_le_bytes();
                    }
                    levels.truncate(start + len);
                }
            }
        }
        Some(levels)
    }
}

/// Unpacks numbers of one width. Eight of them take `width` whole bytes.
struct Unpacker {
    width: usize,
    /// For each of eight numbers, its four bytes in its half of a vector.
    #[cfg(target_arch = "x86_64")]
    shuffle: [u32; 8],
    /// Its first bit in those.
    #[cfg(target_arch = "x86_64")]
    shifts: [u32; 8],
}

impl Unpacker {
    fn new(width: usize) -> Unpacker {
        #[cfg(target_arch = "x86_64")]
        let bits: [usize; 8] = std::array::from_fn(|at| at * width - at / 4 * (width / 2) * 8);
        Unpacker {
            width,
            #[cfg(target_arch = "x86_64")]
            shuffle: bits.map(|bit| 0x0302_0100 + 0x0101_0101 * (bit / 8) as u32),
            #[cfg(target_arch = "x86_64")]
            shifts: bits.map(|bit| bit as u32 % 8),
        }
    }

    #[inline]
    fn unpack(&self, bytes: &[u8], bit: usize, places: &mut [u32]) {
        let mask = !(u64::MAX << self.width);
        let one_by_one = |bit: usize, places: &mut [u32]| {
            for (place, bit) in places.iter_mut().zip((bit..).step_by(self.width)) {
                *place = (word_at(bytes, bit / 8) >> (bit % 8) & mask) as u32;
            }
        };
        let mut done = (0..places.len())
            .take_while(|index| !(bit + index * self.width).is_multiple_of(8))
            .count();
        one_by_one(bit, &mut places[..done]);
        #[cfg(target_arch = "x86_64")]
        if self.width <= 25 && aggrow_column::cpu::has_avx2() {
            // SAFETY: the processor has AVX2.
            done += unsafe {
                self.unpack_vectors(&bytes[(bit + done * self.width) / 8..], &mut places[done..])
            };
        }
        one_by_one(bit + done * self.width, &mut places[done..]);
    }

    /// Unpacks eight at a time, while whole vectors can be loaded, and counts them. Each must fit four bytes.
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2")]
    fn unpack_vectors(&self, bytes: &[u8], places: &mut [u32]) -> usize {
        use std::arch::x86_64::*;
        let groups = (places.len() / 8).min(bytes.len().saturating_sub(32) / self.width);
        // SAFETY: a group's loads end within 32 bytes of its start, and its store is within the places.
        unsafe {
            let [shuffle, shifts] = [&self.shuffle, &self.shifts]
                .map(|words| words.as_ptr().cast::<__m256i>().read_unaligned());
            let mask = _mm256_set1_epi32((1 << self.width) - 1);
            for group in 0..groups {
                let low = bytes.as_ptr().add(group * self.width);
                let words = _mm256_shuffle_epi8(
                    _mm256_loadu2_m128i(low.add(self.width / 2).cast(), low.cast()),
                    shuffle,
                );
                let numbers = _mm256_and_si256(_mm256_srlv_epi32(words, shifts), mask);
                _mm256_storeu_si256(places.as_mut_ptr().add(8 * group).cast(), numbers);
            }
        }
        8 * groups
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packed_numbers_of_every_width_come_back_in_any_portions() {
        let mut rng = fastrand::Rng::with_seed(1);
        for width in 1..=32 {
            let numbers: Vec<u32> = (0..63 * 8).map(|_| rng.u32(..) >> (32 - width)).collect();
            let mut bytes = vec![0; 1 + 63 * width];
            bytes[0] = 63 << 1 | 1;
            for bit in 0..numbers.len() * width {
                bytes[1 + bit / 8] |=
                    ((numbers[bit / width] >> (bit % width)) as u8 & 1) << (bit % 8);
            }
            let new = || Hybrid::new(bytes.clone().into(), width).unwrap();
            let mut hybrid = new();
            let mut read = Vec::new();
            while read.len() < numbers.len() {
                let mut portion = vec![0; rng.usize(..=(numbers.len() - read.len()).min(90))];
                hybrid.read(&mut portion).unwrap();
                read.extend(portion);
            }
            assert_eq!((&read, hybrid.skip(1)), (&numbers, None), "width {width}");
            if width <= 8 {
                assert!(
                    new()
                        .levels(501, None)
                        .unwrap()
                        .into_iter()
                        .map(u32::from)
                        .eq(read[..501].iter().copied())
                );
            }
        }
    }
}
