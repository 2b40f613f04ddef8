//! The time that a pipeline means by `$$NOW`, by `new Date()`, and by a `new Date("…")` that names no zone.

use std::cell::Cell;
use std::time::{SystemTime, UNIX_EPOCH};

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::{Code, Result, error};

thread_local! {
    static STOPPED: Cell<Option<i64>> = const { Cell::new(None) };
}

/// In milliseconds since 1970.
pub fn now() -> i64 {
    let running = || {
        SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .map_or(0, |elapsed| elapsed.as_millis() as i64)
    };
    STOPPED.get().unwrap_or_else(running)
}

/// The moment at which this machine's clocks show what clocks in UTC show at `shown`. As in JavaScript, a time that
/// occurs twice is the earlier one.
pub fn from_local(shown: i64) -> Result<i64> {
    let moment = Timestamp::from_millisecond(shown)
        .and_then(|shown| TimeZone::system().to_timestamp(TimeZone::UTC.to_datetime(shown)));
    moment
        .map(Timestamp::as_millisecond)
        .map_err(|cause| error!(Code::FAILED_TO_PARSE, "it is no local time: {cause}"))
}

/// While this lives, [`now`] gives one time on this thread, so that several processes can make the same plan.
pub struct Stopped(Option<i64>);

impl Stopped {
    pub fn at(time: i64) -> Stopped {
        Stopped(STOPPED.replace(Some(time)))
    }
}

impl Drop for Stopped {
    fn drop(&mut self) {
        STOPPED.set(self.0);
    }
}
