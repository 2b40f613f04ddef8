//! The allocator keeps freed memory for some seconds, since asking the system for it again is slow. That can double what
//! the process takes. So a thread watches the process, and while that is near the memory limit, the allocator gives
//! memory back at once.

use std::sync::Once;
use std::time::Duration;

use aggrow::Engine;
use aggrow_engine::SharedLimit;
use mimalloc::sys::{mi_option_arena_purge_min_size, mi_option_purge_delay};
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

/// What the process may take beyond the limit before the allocator must keep nothing: its code, and some slack.
const SLACK_BYTES: usize = 48 << 20;

/// No process grows faster, so the watch can sleep for as long as it would take to reach its mark.
const MAX_BYTES_PER_MILLISECOND: usize = 4 << 20;

const MIN_PAUSE: Duration = Duration::from_millis(4);
const MAX_PAUSE: Duration = Duration::from_millis(500);

/// Starts the watch, once. It lasts as long as the process. Without a thread for it, the run only takes more memory.
pub fn watch_memory(engine: &Engine) {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        let limit = SharedLimit::of(engine);
        _ = std::thread::Builder::new().spawn(move || {
            // No process reaches its mark sooner, and a quick query has ended by then.
            std::thread::sleep(pause_for(SLACK_BYTES));
            watch(limit.bytes().saturating_add(SLACK_BYTES))
        });
    });
}

fn watch(mark: usize) -> Option<()> {
    let usual_delay = mimalloc::option_get(mi_option_purge_delay);
    // In KiB. By default only whole huge pages go back to the system, and a few live bytes would keep each.
    mimalloc::option_set(mi_option_arena_purge_min_size, 4);
    let mut system = System::new().ok()?;
    let mut was_near = false;
    loop {
        let resident = resident_bytes(&mut system)?;
        let room = mark.saturating_sub(resident);
        // This comes first, since with no delay the allocator no longer looks at what it has put off.
        if room == 0 {
            mimalloc::collect(true);
        }
        let delay = if room == 0 { 0 } else { usual_delay };
        mimalloc::option_set(mi_option_purge_delay, delay);
        let is_near = room < mark / 4;
        if is_near != was_near {
            allow_huge_pages(!is_near);
            was_near = is_near;
        }
        std::thread::sleep(pause_for(room));
    }
}

/// A huge page makes 2 MB resident for the first byte that is touched.
#[cfg(target_os = "linux")]
fn allow_huge_pages(is_allowed: bool) {
    let is_disabled = libc::c_ulong::from(!is_allowed);
    let unused: libc::c_ulong = 0;
    // SAFETY: it takes only numbers, and changes nothing but the size of later pages.
    unsafe {
        libc::prctl(
            libc::PR_SET_THP_DISABLE,
            is_disabled,
            unused,
            unused,
            unused,
        )
    };
}

#[cfg(not(target_os = "linux"))]
fn allow_huge_pages(_: bool) {}

fn pause_for(room: usize) -> Duration {
    let pause = Duration::from_millis((room / MAX_BYTES_PER_MILLISECOND) as u64);
    pause.clamp(MIN_PAUSE, MAX_PAUSE)
}

fn resident_bytes(system: &mut System) -> Option<usize> {
    let process = Pid::from_u32(std::process::id());
    let only_memory = ProcessRefreshKind::nothing().without_tasks().with_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[process]), false, only_memory);
    usize::try_from(system.process(process)?.memory()).ok()
}
