//! Finding where a field's value goes costs a scan of BSON or JSON more than reading the value does. So this guesses
//! the next field of an object from the objects before it.
//!
//! A *label* is the bytes between two values, with the name in them. Documents mostly repeat their names and their
//! order, so one vector compare usually finds the label's end, checks it, and says where its value goes.

use aggrow_value::Type;
use aggrow_value::bson::payload_length;
use hashbrown::HashMap;
use wide::u8x16;

/// A longer label is never guessed.
const WINDOW: usize = 32;

/// More labels than this are data, such as ids, and are not learnt.
const MAX_KNOWN: usize = 1024;

/// After two wrong guesses, this many others are tried.
const TRIED: u32 = 24;

#[derive(Clone, Copy, PartialEq)]
pub enum Target {
    Field(u32),
    Unneeded,
    /// The label closes the object.
    End,
}

#[derive(Clone, Copy)]
pub struct FieldLabel {
    pub len: u32,
    pub target: Target,
    /// The value's type, in a format that tells it.
    pub kind: Type,
}

struct Known {
    bytes: [u8x16; 2],
    /// A bit for each of its bytes; or one that no comparison sets.
    mask: u64,
    label: FieldLabel,
    is_first: bool,
    next: u32,
    size: BsonSize,
}

/// The size of a BSON value is `fixed`, plus its own first four bytes under `length_mask`.
struct BsonSize {
    fixed: u32,
    length_mask: u32,
}

pub struct FieldPredictor {
    known: Vec<Known>,
    numbers: HashMap<Vec<u8>, u32>,
    misses: u32,
    /// The second guess, by a hash of the first bytes.
    by_start: Box<[u16; 256]>,
}

#[inline]
fn window(bytes: &[u8]) -> [u8; WINDOW] {
    bytes
        .first_chunk()
        .copied()
        .unwrap_or_else(|| std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0)))
}

#[inline(always)]
fn halves(window: &[u8; WINDOW]) -> [u8x16; 2] {
    [0, 1].map(|half| u8x16::from_array(window.as_chunks().0[half]))
}

#[inline(always)]
fn slot_of(window: &[u8; WINDOW]) -> usize {
    let start = u64::from_le_bytes(window.as_chunks().0[0]) << 24;
    (start.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 56) as usize
}

impl Known {
    fn new(bytes: &[u8], label: FieldLabel, is_first: bool) -> Known {
        let mask = if (1..=WINDOW).contains(&bytes.len()) {
            (1 << bytes.len()) - 1
        } else {
            1 << WINDOW
        };
        let [fixed, length_mask] = match [0, 1]
            .map(|length| payload_length(label.kind, &[length, 0, 0, 0]))
        {
            // No document has room for this, which leaves the field to the general way.
            _ if label.kind == Type::Regex => [u32::MAX, 0],
            [Some(least), Some(more)] => [least as u32, if more > least { u32::MAX } else { 0 }],
            _ => [u32::MAX, 0],
        };
        Known {
            bytes: halves(&window(bytes)),
            mask,
            label,
            is_first,
            next: FieldPredictor::START,
            size: BsonSize { fixed, length_mask },
        }
    }

    #[inline(always)]
    fn starts(&self, window: &[u8; WINDOW]) -> bool {
        let window = halves(window);
        let [low, high] =
            [0, 1].map(|half| u64::from(self.bytes[half].simd_eq(window[half]).to_bitmask()));
        self.mask & !(low | high << 16) == 0
    }
}

impl Default for FieldPredictor {
    fn default() -> FieldPredictor {
        let blank = || {
            Known::new(
                &[],
                FieldLabel {
                    len: 0,
                    target: Target::End,
                    kind: Type::Missing,
                },
                false,
            )
        };
        FieldPredictor {
            known: vec![blank(), blank()],
            numbers: HashMap::new(),
            misses: 0,
            by_start: Box::new([0; 256]),
        }
    }
}

impl FieldPredictor {
    /// What comes before an object's first label.
    pub const START: u32 = 0;
    const UNKNOWN: u32 = 1;

    /// The number of the known label that the bytes start with, if it is soon found. It may end in zeros beyond them.
    #[inline(always)]
    pub fn guess(&mut self, previous: u32, bytes: &[u8]) -> Option<u32> {
        let next = self.known[previous as usize].next;
        match bytes.first_chunk() {
            Some(bytes) if self.known[next as usize].starts(bytes) => Some(next),
            _ => self.search(previous, bytes),
        }
    }

    /// The label that the window starts with, if it is the expected one or the second guess. A first guess that is
    /// still open is left to [`FieldPredictor::guess`], which fills it.
    #[inline(always)]
    fn at_once(&self, next: &mut u32, window: &[u8; WINDOW]) -> Option<&Known> {
        let known = self.known.get(*next as usize)?;
        if known.starts(window) {
            return Some(known);
        }
        *next = (*next != FieldPredictor::START)
            .then_some(u32::from(self.by_start[slot_of(window)]))?;
        self.known
            .get(*next as usize)
            .filter(|known| known.starts(window))
    }

    /// Moves past the text of fields that are not needed, for as long as `skip` finds where their values end. Then it
    /// moves past one more label, and gives its target; or `None` before one that is not guessed at once.
    #[inline(always)]
    pub fn next_in_text(
        &self,
        previous: &mut u32,
        bytes: &[u8],
        at: &mut usize,
        skip: impl Fn(usize) -> Option<usize>,
    ) -> Option<Target> {
        let mut next = self.known.get(*previous as usize)?.next;
        loop {
            let known = self.at_once(&mut next, bytes.get(*at..)?.first_chunk()?)?;
            if known.is_first != (*previous == FieldPredictor::START) {
                return None;
            }
            *previous = next;
            *at += known.label.len as usize;
            next = known.next;
            match (known.label.target == Target::Unneeded)
                .then(|| skip(*at))
                .flatten()
            {
                Some(end) => *at = end,
                None => return Some(known.label.target),
            }
        }
    }

    /// Moves past the BSON fields before `end` that are not needed, and past the label of one that is, which it gives
    /// with the size of its value. `None` at the end, or before a field that is not guessed at once or does not fit.
    #[inline(always)]
    pub fn next_needed(
        &self,
        previous: &mut u32,
        bytes: &[u8],
        at: &mut usize,
        end: usize,
    ) -> Option<(FieldLabel, usize)> {
        let mut next = self.known.get(*previous as usize)?.next;
        while *at < end {
            let ahead: &[u8; 2 * WINDOW + 4] = bytes.get(*at..)?.first_chunk()?;
            let known = self.at_once(&mut next, ahead.first_chunk()?)?;
            let len = known.label.len as usize % (2 * WINDOW);
            let length = u32::from_le_bytes(*ahead[len..].first_chunk()?) & known.size.length_mask;
            let size = u64::from(known.size.fixed) + u64::from(length);
            if (*at + len) as u64 + size > end as u64 {
                return None;
            }
            *previous = next;
            *at += len;
            next = known.next;
            if known.label.target != Target::Unneeded {
                return Some((known.label, size as usize));
            }
            *at += size as usize;
        }
        None
    }

    #[inline(always)]
    pub fn get(&self, number: u32) -> &FieldLabel {
        &self.known[number as usize].label
    }

    #[cold]
    fn search(&mut self, previous: u32, bytes: &[u8]) -> Option<u32> {
        // After a label that there was no room to learn, the next is seldom known either.
        if previous == FieldPredictor::UNKNOWN {
            return None;
        }
        let window = window(bytes);
        let is_first = previous == FieldPredictor::START;
        let fits = |&number: &u32| {
            self.known
                .get(number as usize)
                .is_some_and(|known| known.starts(&window) && known.is_first == is_first)
        };
        let slot = slot_of(&window);
        let others = || {
            [self.known[previous as usize].next]
                .into_iter()
                .chain(2..TRIED)
                .find(fits)
        };
        let number = Some(u32::from(self.by_start[slot]))
            .filter(fits)
            .or_else(others)?;
        self.by_start[slot] = number as u16;
        self.missed(previous, number);
        Some(number)
    }

    /// One miss in 32 changes the guess, so that a rare order seldom displaces the usual one.
    fn missed(&mut self, previous: u32, number: u32) {
        self.misses = self.misses.wrapping_mul(0x2C92_77B5).wrapping_add(1);
        let next = &mut self.known[previous as usize].next;
        *next = std::hint::select_unpredictable(
            (*next == FieldPredictor::START) | (self.misses >> 27 == 0),
            number,
            *next,
        );
    }

    /// Numbers a label that was not guessed, and has been parsed.
    pub fn learn(&mut self, previous: u32, bytes: &[u8], target: Target, kind: Type) -> u32 {
        let label = FieldLabel {
            len: bytes.len() as u32,
            target,
            kind,
        };
        let number = match self.numbers.get(bytes) {
            Some(&number) => number,
            None if self.known.len() < MAX_KNOWN => {
                self.known
                    .push(Known::new(bytes, label, previous == FieldPredictor::START));
                *self
                    .numbers
                    .entry(bytes.to_vec())
                    .or_insert(self.known.len() as u32 - 1)
            }
            None => {
                self.known[FieldPredictor::UNKNOWN as usize].label = label;
                FieldPredictor::UNKNOWN
            }
        };
        self.missed(previous, number);
        number
    }
}
