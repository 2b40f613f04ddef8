//! A seeded search for cliffs: pipelines whose work or memory grows much faster than their data.
//!
//! Each runs on a collection, and on one that is ten times as large. Work is counted as the bytes allocated, and memory
//! as the most that were allocated at once, so no verdict depends on time. `benches/cliffs.rs` runs the same search on
//! large files, and measures the process.
//!
//! The allocator counts for the whole process, which is why this is a program of its own, with one test.

mod collections;
mod pipelines;
mod shapes;

use std::alloc::{GlobalAlloc, Layout};
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use aggrow::{Catalog, Engine, Format, Pipeline};
use mimalloc::MiMalloc;

use collections::collection;
use pipelines::Case;
use shapes::Size;

/// How much faster than the data the work may grow. A sort or a spill adds a little; a quadratic step makes it 10.
const MAX_EXCESS: usize = 4;

/// The same from ten to forty times the data, where a quadratic step makes it 4.
const MAX_LATER_EXCESS: usize = 2;

const MEMORY_LIMIT: usize = 4 << 20;

/// The buffers that do not shrink with the limit. Those of a Parquet writer for 2,000 columns are most of it.
const MEMORY_SLACK: usize = 36 << 20;

struct Counting {
    total: AtomicUsize,
    live: AtomicUsize,
    peak: AtomicUsize,
}

#[global_allocator]
static ALLOCATOR: Counting = Counting {
    total: AtomicUsize::new(0),
    live: AtomicUsize::new(0),
    peak: AtomicUsize::new(0),
};

// SAFETY: it only counts, and passes each call on to another allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.total.fetch_add(layout.size(), Relaxed);
        let before = self.live.fetch_add(layout.size(), Relaxed);
        self.peak.fetch_max(before + layout.size(), Relaxed);
        // SAFETY: the caller's promise holds for that allocator too.
        unsafe { MiMalloc.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        self.live.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the pointer comes from that allocator.
        unsafe { MiMalloc.dealloc(pointer, layout) }
    }
}

struct Counted {
    allocated: usize,
    peak: usize,
}

fn run(pipeline: &str, input: &Path, output: &Path) -> aggrow::Result<()> {
    let engine = Engine::new()
        .threads(NonZeroUsize::new(2).unwrap())
        .memory_limit(MEMORY_LIMIT);
    let mut catalog = Catalog::new();
    catalog.add_input(input)?;
    catalog.add_collection("c", input)?;
    catalog.set_output_folder(output.parent().unwrap());
    let query = engine.prepare(&Pipeline::from_text(pipeline), &catalog)?;
    query.run()?.save(Format::of_path(output).unwrap(), output)
}

fn count(case: &Case, factor: usize, folder: &Path) -> aggrow::Result<Counted> {
    let size = Size { unit: 1, factor };
    let convert = |text: &Path, other: &Path| run("[]", text, other).unwrap();
    let input = collection(folder, case.shape, size, case.input, convert);
    let outputs = tempfile::tempdir().unwrap();
    let output = outputs
        .path()
        .join(format!("result.{}", case.output.name()));
    let live = ALLOCATOR.live.load(Relaxed);
    ALLOCATOR.peak.store(live, Relaxed);
    ALLOCATOR.total.store(0, Relaxed);
    run(&case.pipeline, &input, &output)?;
    Ok(Counted {
        allocated: ALLOCATOR.total.load(Relaxed),
        peak: ALLOCATOR.peak.load(Relaxed).saturating_sub(live),
    })
}

fn find_cliff(case: &Case, folder: &Path) -> aggrow::Result<Option<String>> {
    let small = count(case, 1, folder)?;
    let large = count(case, 10, folder)?;
    // The start of spilling is one step, and may lie between those sizes. A cliff goes on.
    let goes_on = || -> aggrow::Result<bool> {
        Ok(count(case, 40, folder)?.allocated > 4 * MAX_LATER_EXCESS * large.allocated)
    };
    Ok(
        if large.allocated > 10 * MAX_EXCESS * small.allocated && goes_on()? {
            Some(format!(
                "it allocates {} bytes, and {} on a tenth of the data",
                large.allocated, small.allocated
            ))
        } else if large.peak > MEMORY_LIMIT * 3 / 2 + MEMORY_SLACK {
            Some(format!("it holds {} bytes", large.peak))
        } else {
            None
        },
    )
}

#[test]
fn work_and_memory_follow_the_data() {
    let seeds = std::env::var("AGGROW_CLIFF_SEEDS").map_or(200, |count| count.parse().unwrap());
    let folder = tempfile::tempdir().unwrap();
    let mut cliffs = Vec::new();
    for seed in 0..seeds {
        let case = Case::new(seed);
        // When two threads spill depends on how they are scheduled. A cliff shows every time.
        let found = find_cliff(&case, folder.path())
            .and_then(|first| first.map_or(Ok(None), |_| find_cliff(&case, folder.path())));
        if let Some(cliff) = found.unwrap_or_else(|error| Some(error.to_string())) {
            cliffs.push(format!("seed {seed}: {cliff}\n  {case:?}"));
        }
    }
    assert!(cliffs.is_empty(), "\n{}", cliffs.join("\n"));
}
