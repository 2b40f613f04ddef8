//! Guesses the next field of an object from the objects before it.
//!
//! A *header* is the bytes between two values, with the name in them. Documents mostly repeat their names and their
//! order, so one vector compare usually finds the header's end, checks it, and says where its value goes.

use aggrow_value::Type;
use hashbrown::HashMap;
use wide::u8x16;

/// A longer header is never guessed.
const WINDOW: usize = 32;

/// More headers than this are data, such as ids, and are not learnt.
const MAX_KNOWN: usize = 1024;

/// After two wrong guesses, this many others are tried.
const TRIED: u32 = 24;

#[derive(Clone, Copy, PartialEq)]
pub enum Target {
    Field(u32),
    Unneeded,
    /// The header closes the object.
    End,
}

#[derive(Clone, Copy)]
pub struct Header {
    pub len: u32,
    pub target: Target,
    /// The value's type, in a format that tells it.
    pub kind: Type,
}

struct Known {
    bytes: [u8x16; 2],
    /// A bit for each of its bytes; or one that no comparison sets.
    mask: u64,
    header: Header,
    is_first: bool,
    next: u32,
}

pub struct Headers {
    known: Vec<Known>,
    numbers: HashMap<Vec<u8>, u32>,
    misses: u32,
    /// The second guess, by a hash of the first bytes.
    by_start: Box<[u16; 256]>,
}

#[inline]
fn window(bytes: &[u8]) -> [u8; WINDOW] {
    bytes.first_chunk().copied().unwrap_or_else(|| std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0)))
}

#[inline(always)]
fn halves(window: &[u8; WINDOW]) -> [u8x16; 2] {
    [0, 1].map(|half| u8x16::from_array(window.as_chunks().0[half]))
}

impl Known {
    fn new(bytes: &[u8], header: Header, is_first: bool) -> Known {
        let mask = if (1..=WINDOW).contains(&bytes.len()) { (1 << bytes.len()) - 1 } else { 1 << WINDOW };
        Known { bytes: halves(&window(bytes)), mask, header, is_first, next: Headers::START }
    }

    #[inline(always)]
    fn starts(&self, window: &[u8; WINDOW]) -> bool {
        let window = halves(window);
        let [low, high] = [0, 1].map(|half| u64::from(self.bytes[half].simd_eq(window[half]).to_bitmask()));
        self.mask & !(low | high << 16) == 0
    }
}

impl Default for Headers {
    fn default() -> Headers {
        let blank = || Known::new(&[], Header { len: 0, target: Target::End, kind: Type::Missing }, false);
        Headers { known: vec![blank(), blank()], numbers: HashMap::new(), misses: 0, by_start: Box::new([0; 256]) }
    }
}

impl Headers {
    /// What comes before an object's first header.
    pub const START: u32 = 0;
    const UNKNOWN: u32 = 1;

    /// The number of the known header that the bytes start with, if it is soon found. It may end in zeros beyond them.
    #[inline(always)]
    pub fn guess(&mut self, previous: u32, bytes: &[u8]) -> Option<u32> {
        let next = self.known[previous as usize].next;
        match bytes.first_chunk() {
            Some(bytes) if self.known[next as usize].starts(bytes) => Some(next),
            _ => self.search(previous, bytes),
        }
    }

    #[inline(always)]
    pub fn get(&self, number: u32) -> &Header {
        &self.known[number as usize].header
    }

    #[cold]
    fn search(&mut self, previous: u32, bytes: &[u8]) -> Option<u32> {
        let (window, is_first) = (window(bytes), previous == Headers::START);
        let fits = |&number: &u32| {
            self.known.get(number as usize).is_some_and(|known| known.starts(&window) && known.is_first == is_first)
        };
        let start = u64::from_le_bytes(window.as_chunks().0[0]) << 24;
        let slot = (start.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 56) as usize;
        let others = || [self.known[previous as usize].next].into_iter().chain(2..TRIED).find(fits);
        let number = Some(u32::from(self.by_start[slot])).filter(fits).or_else(others)?;
        self.by_start[slot] = number as u16;
        self.missed(previous, number);
        Some(number)
    }

    /// One miss in 32 changes the guess, so that a rare order seldom displaces the usual one.
    fn missed(&mut self, previous: u32, number: u32) {
        self.misses = self.misses.wrapping_mul(0x2C92_77B5).wrapping_add(1);
        let next = &mut self.known[previous as usize].next;
        *next = std::hint::select_unpredictable((*next == Headers::START) | (self.misses >> 27 == 0), number, *next);
    }

    /// Numbers a header that was not guessed, and has been parsed.
    pub fn learn(&mut self, previous: u32, bytes: &[u8], target: Target, kind: Type) -> u32 {
        let header = Header { len: bytes.len() as u32, target, kind };
        let number = match self.numbers.get(bytes) {
            Some(&number) => number,
            None if self.known.len() < MAX_KNOWN => {
                self.known.push(Known::new(bytes, header, previous == Headers::START));
                *self.numbers.entry(bytes.to_vec()).or_insert(self.known.len() as u32 - 1)
            }
            None => {
                self.known[Headers::UNKNOWN as usize].header = header;
                Headers::UNKNOWN
            }
        };
        self.missed(previous, number);
        number
    }
}
