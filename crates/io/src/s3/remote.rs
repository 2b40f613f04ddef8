//! An object that is read at any offset. A request takes tens of milliseconds, so several are kept under way.

use std::collections::VecDeque;
use std::fmt;
use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock, Mutex, OnceLock, PoisonError};

use aggrow_column::{MemoryConsumer, Reservation, Threshold};
use aggrow_value::{Code, Result, ensure};
use bytes::Bytes;

use super::{Bucket, Download};
use crate::Reading;
use crate::input::Stamp;

/// The most that one request asks for.
const SEGMENT_BYTES: Threshold = Threshold::new(4 << 20, 128 << 10);
/// The most segments that are asked for before they are needed.
const SEGMENTS_AHEAD: u64 = 8;
/// They may take one part in this many of the memory limit. As many again are kept behind them.
const AHEAD_FRACTION: usize = 8;

struct Object {
    bucket: Arc<dyn Bucket>,
    key: String,
    stamp: Stamp,
    reading: Arc<Reading>,
    /// Set by the scan that reads it.
    memory: OnceLock<MemoryConsumer>,
}

struct Segment {
    range: Range<u64>,
    bytes: LazyLock<Result<Bytes>, Download>,
    _reservation: Option<Reservation>,
}

/// Ranges that are all asked for once any is needed.
struct Expected {
    ranges: Vec<Range<u64>>,
    segments: OnceLock<Vec<Arc<Segment>>>,
}

/// The segments around the place where an object is being read through, the least recently used first.
#[derive(Default)]
struct Window {
    segments: VecDeque<Arc<Segment>>,
    /// The number of the latest segment that was needed, and how many in a row came before it.
    latest: u64,
    streak: u64,
}

pub struct Remote {
    object: Arc<Object>,
    expected: Vec<Arc<Expected>>,
    /// With the offset up to which it reads ahead. Without one, just what is read is asked for.
    window: Option<(Mutex<Window>, u64)>,
}

impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.object.key)
    }
}

impl Object {
    fn segments_ahead(&self) -> u64 {
        let Some(memory) = self.memory.get() else {
            return SEGMENTS_AHEAD;
        };
        if memory.is_over_limit() {
            return 1;
        }
        let allowed = memory.limit() / AHEAD_FRACTION / SEGMENT_BYTES.get();
        (allowed as u64).clamp(1, SEGMENTS_AHEAD)
    }

    fn ask(&self, start: u64, end: u64) -> Arc<Segment> {
        let range = start
            ..end
                .min(start + SEGMENT_BYTES.get() as u64)
                .min(self.stamp.len);
        self.reading
            .read_bytes
            .fetch_add(range.end - start, Relaxed);
        let reserve = |memory: &MemoryConsumer| {
            let mut reservation = memory.reserve();
            reservation.set((range.end - start) as usize);
            reservation
        };
        Arc::new(Segment {
            _reservation: self.memory.get().map(reserve),
            bytes: LazyLock::new(self.bucket.get(&self.key, &self.stamp, range.clone())),
            range,
        })
    }
}

impl Expected {
    fn segments(&self, object: &Object) -> &[Arc<Segment>] {
        let ask = |range: &Range<u64>| {
            let end = range.end;
            range
                .clone()
                .step_by(SEGMENT_BYTES.get())
                .map(move |start| object.ask(start, end))
        };
        self.segments
            .get_or_init(|| self.ranges.iter().flat_map(ask).collect())
    }
}

impl Window {
    fn numbered(&mut self, number: u64, object: &Object) -> Arc<Segment> {
        let start = number * SEGMENT_BYTES.get() as u64;
        let known = self
            .segments
            .iter()
            .position(|segment| segment.range.start == start);
        let segment = known
            .and_then(|at| self.segments.remove(at))
            .unwrap_or_else(|| object.ask(start, u64::MAX));
        let kept = (2 * object.segments_ahead() as usize).max(3);
        self.segments
            .drain(..(self.segments.len() + 1).saturating_sub(kept));
        self.segments.push_back(segment.clone());
        segment
    }

    /// It reads further ahead as the reader goes on, so that one who wants little fetches little.
    fn at(&mut self, offset: u64, end: u64, object: &Object) -> Arc<Segment> {
        let number = offset / SEGMENT_BYTES.get() as u64;
        match number.checked_sub(self.latest) {
            Some(step @ ..=SEGMENTS_AHEAD) => {
                self.latest = number;
                self.streak += step;
            }
            None if self.latest - number <= SEGMENTS_AHEAD => {}
            _ => {
                self.latest = number;
                self.streak = 0;
            }
        }
        let segment = self.numbered(number, object);
        let last = number + (2 * self.streak).min(object.segments_ahead());
        let ahead =
            (number + 1..=last).take_while(|next| next * (SEGMENT_BYTES.get() as u64) < end);
        for next in ahead {
            self.numbered(next, object);
        }
        segment
    }
}

impl Remote {
    pub fn new(url: &Path, stamp: &Stamp, reading: &Arc<Reading>) -> Result<Remote> {
        let (bucket, key) = super::locate(url)?;
        let object = Object {
            bucket,
            key: key.to_owned(),
            stamp: stamp.clone(),
            reading: reading.clone(),
            memory: OnceLock::new(),
        };
        Ok(Remote {
            object: Arc::new(object),
            expected: Vec::new(),
            window: None,
        })
    }

    /// Counts all later downloads of the object against a memory limit, by which it also reads ahead.
    pub fn count_in(&self, memory: &MemoryConsumer) {
        self.object.memory.get_or_init(|| memory.clone());
    }

    pub fn len(&self) -> u64 {
        self.object.stamp.len
    }

    /// The same object, for a reader that goes through it as far as `end`.
    pub fn streaming(&self, end: u64) -> Remote {
        let window = Some((Mutex::default(), end.min(self.len())));
        Remote {
            object: self.object.clone(),
            expected: self.expected.clone(),
            window,
        }
    }

    /// The same object, for a reader that will need all those ranges or none. Neighbours become one request.
    pub fn expecting(
        &self,
        wanted: impl IntoIterator<Item = Range<u64>>,
        asks_now: bool,
    ) -> Remote {
        let mut ranges: Vec<Range<u64>> = Vec::new();
        for Range { start, end } in wanted {
            let end = end.min(self.len());
            let mut known = self.expected.iter().flat_map(|expected| &expected.ranges);
            match ranges.last_mut() {
                _ if start >= end
                    || known.any(|known| known.start <= start && end <= known.end) => {}
                Some(last) if last.end == start => last.end = end,
                _ => ranges.push(start..end),
            }
        }
        let new = Arc::new(Expected {
            ranges,
            segments: OnceLock::new(),
        });
        if asks_now {
            new.segments(&self.object);
        }
        Remote {
            object: self.object.clone(),
            expected: [&self.expected[..], &[new]].concat(),
            window: None,
        }
    }

    /// The offset lies within the object.
    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<usize> {
        let expected = self
            .expected
            .iter()
            .filter(|own| own.ranges.iter().any(|range| range.contains(&offset)));
        let mut segments = expected.flat_map(|expected| expected.segments(&self.object));
        let segment =
            match (
                segments.find(|segment| segment.range.contains(&offset)),
                &self.window,
            ) {
                (Some(segment), _) => segment.clone(),
                (_, Some((window, end))) => window
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .at(offset, *end, &self.object),
                (None, None) => self.object.ask(offset, offset + buffer.len() as u64),
            };
        let bytes = segment.bytes.as_ref().map_err(Clone::clone)?;
        let is_whole = bytes.len() as u64 == segment.range.end - segment.range.start;
        ensure!(
            is_whole,
            Code::FILE_STREAM_FAILED,
            "S3 has sent other bytes than were asked for"
        );
        Ok((&bytes[(offset - segment.range.start) as usize..])
            .read(buffer)
            .unwrap_or_default())
    }
}

/// Makes items before they are needed: one more for each that has been taken, up to `most`.
pub fn ahead<T>(items: impl Iterator<Item = T>, most: usize) -> impl Iterator<Item = T> {
    let mut items = items.fuse();
    let mut made = VecDeque::new();
    let mut taken = 0;
    std::iter::from_fn(move || {
        taken += 1;
        made.extend(items.by_ref().take(taken.min(most) + 1 - made.len()));
        made.pop_front()
    })
}
