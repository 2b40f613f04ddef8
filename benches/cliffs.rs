//! The long search for cliffs, on Linux: `cargo bench --bench cliffs -- 0..2000`.
//!
//! It runs the command with the cases of `tests/cliffs`, on a collection of some MB and on one ten times as large. It
//! prints each case that fails, takes more memory than the limit promises, or whose CPU time grows much faster than its
//! input and its output. `AGGROW` names another build to search, and `AGGROW_CLIFF_DATA` a folder to keep the files in.

#[path = "../tests/cliffs/collections.rs"]
mod collections;
#[path = "../tests/cliffs/pipelines.rs"]
mod pipelines;
#[path = "../tests/cliffs/shapes.rs"]
mod shapes;

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use collections::collection;
use pipelines::Case;
use shapes::Size;

const UNIT: usize = 100;

/// The cases take turns with these.
const LIMITS_MB: [usize; 3] = [32, 64, 128];
const THREADS: [usize; 4] = [2, 2, 4, 64];

/// How much faster than the data the time may grow. A sort or a spill adds a little; a quadratic step makes it 10.
const MAX_EXCESS: f64 = 3.5;

/// The same for a third size, of two or three times the data, where quadratic time makes it 2 or 3.
const MAX_LATER_EXCESS: f64 = 1.5;

/// Shorter times are mostly the start of the process.
const LEAST_SECONDS: f64 = 0.02;

/// A run is stopped at these, and is then a cliff anyway.
const MAX_TIME: Duration = Duration::from_secs(30);
const MAX_MB: usize = 2000;

struct Measured {
    cpu_seconds: f64,
    peak_mb: usize,
    /// The first line of its error, if it failed.
    failure: Option<String>,
}

impl Measured {
    fn is_refused(&self) -> bool {
        let failure = self.failure.as_ref();
        failure.is_some_and(|failure| failure.contains("code 146"))
    }
}

fn resident_mb(process: u32) -> Option<usize> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let line = status.lines().find(|line| line.starts_with("VmRSS"))?;
    let kilobytes: usize = line.split_whitespace().nth(1)?.parse().ok()?;
    Some(kilobytes >> 10)
}

#[expect(
    clippy::zombie_processes,
    reason = "wait4 reaps it, and tells its usage"
)]
fn measure(command: &mut Command, folder: &Path) -> Measured {
    let errors = folder.join("errors");
    let mut child = command
        .stderr(File::create(&errors).unwrap())
        .spawn()
        .unwrap();
    let start = Instant::now();
    let mut status = 0;
    let mut was_stopped = false;
    // SAFETY: the struct has only numbers.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: both pointers are to live values, and the process is our child.
    while unsafe { libc::wait4(child.id() as i32, &mut status, libc::WNOHANG, &mut usage) } == 0 {
        if start.elapsed() > MAX_TIME || resident_mb(child.id()) > Some(MAX_MB) {
            was_stopped = child.kill().is_ok();
        }
        std::thread::sleep(Duration::from_millis(3));
    }
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    let errors = std::fs::read_to_string(errors).unwrap();
    let failure = match errors.lines().next() {
        _ if was_stopped => "it was stopped".to_owned(),
        Some(line) => line.to_owned(),
        None => format!("it ended with the status {status}"),
    };
    Measured {
        cpu_seconds: seconds(usage.ru_utime) + seconds(usage.ru_stime),
        peak_mb: usage.ru_maxrss as usize >> 10,
        failure: (status != 0).then_some(failure),
    }
}

struct Search {
    program: PathBuf,
    data: PathBuf,
}

struct Trial {
    case: Case,
    limit_mb: usize,
    threads: usize,
}

struct Run {
    measured: Measured,
    output_bytes: u64,
}

impl Search {
    fn run(&self, trial: &Trial, factor: usize) -> Run {
        let case = &trial.case;
        let convert = |text: &Path, other: &Path| {
            let mut command = Command::new(&self.program);
            let status = command.arg("convert").args([text, other]).status();
            assert!(status.unwrap().success(), "{other:?} was not written");
        };
        let size = Size { unit: UNIT, factor };
        let input = collection(&self.data, case.shape, size, case.input, convert);
        let outputs = tempfile::tempdir_in(&self.data).unwrap();
        let output = outputs
            .path()
            .join(format!("result.{}", case.output.name()));
        let mut command = Command::new(&self.program);
        command.args(["run", &case.pipeline]).arg(&input);
        command.arg(format!("--collection=c={}", input.display()));
        command.arg(format!("--memory-limit={}M", trial.limit_mb));
        command.arg(format!("--threads={}", trial.threads));
        command.arg("--out-dir").arg(outputs.path());
        command.arg("--output").arg(&output);
        Run {
            measured: measure(&mut command, outputs.path()),
            output_bytes: output.metadata().map_or(0, |file| file.len()),
        }
    }

    /// How many times as fast as the data the time grew.
    fn excess(small: &Run, large: &Run) -> f64 {
        // A small output may grow by any factor, as when its few numbers gain digits, and take no time.
        let output_growth = large.output_bytes as f64 / (small.output_bytes as f64).max(1e6);
        let time_growth =
            large.measured.cpu_seconds / small.measured.cpu_seconds.max(LEAST_SECONDS);
        time_growth / output_growth.max(10.0)
    }

    /// Time may rise once, as where a spill begins, and be linear from there on. A third size tells that from a curve.
    fn kind_of_growth(&self, trial: &Trial, large: &Run) -> &'static str {
        let mut times = 3;
        let mut larger = self.run(trial, 10 * times).measured;
        if larger.is_refused() {
            // A single value has outgrown the limit.
            times = 2;
            larger = self.run(trial, 10 * times).measured;
        }
        let excess = larger.cpu_seconds / large.measured.cpu_seconds / times as f64;
        if larger.failure.is_none() && excess <= MAX_LATER_EXCESS {
            "step"
        } else {
            "growth"
        }
    }

    /// What kind of outcome the case has, and its figures.
    fn judge(&self, trial: &Trial) -> (&'static str, String) {
        let mut small = self.run(trial, 1);
        let mut large = self.run(trial, 10);
        if large.measured.failure.is_none() && Search::excess(&small, &large) > MAX_EXCESS {
            // The machine may have been busy.
            small = self.run(trial, 1);
            large = self.run(trial, 10);
        }
        let peak_mb = small.measured.peak_mb.max(large.measured.peak_mb);
        let failure = small.measured.failure.as_ref();
        let failure = failure.or(large.measured.failure.as_ref());
        let kind = match failure {
            _ if peak_mb > trial.limit_mb * 3 / 2 + 100 => "memory",
            _ if small.measured.is_refused() || large.measured.is_refused() => "refused",
            Some(_) => "failed",
            None if Search::excess(&small, &large) > MAX_EXCESS => {
                self.kind_of_growth(trial, &large)
            }
            None => "passed",
        };
        let figures = format!(
            "{:.2} s, then {:.2} s; {peak_mb} MB under {}M on {} threads; {}",
            small.measured.cpu_seconds,
            large.measured.cpu_seconds,
            trial.limit_mb,
            trial.threads,
            failure.map_or("no error", String::as_str),
        );
        (kind, figures)
    }
}

/// Arguments such as `7` and `0..2000`.
fn seeds() -> Vec<u64> {
    let number = |text: &str| text.parse::<u64>().expect("a seed is a number");
    let arguments = std::env::args().skip(1);
    let ranges = arguments
        .filter(|argument| !argument.starts_with("--"))
        .flat_map(|argument| match argument.split_once("..") {
            Some((start, end)) => number(start)..number(end),
            None => number(&argument)..number(&argument) + 1,
        });
    ranges.collect()
}

fn main() -> ExitCode {
    let temporary = tempfile::tempdir().unwrap();
    let chosen = |variable| std::env::var_os(variable).map(PathBuf::from);
    let search = Search {
        program: chosen("AGGROW").unwrap_or(env!("CARGO_BIN_EXE_aggrow").into()),
        data: chosen("AGGROW_CLIFF_DATA").unwrap_or(temporary.path().into()),
    };
    let mut counts = BTreeMap::new();
    for seed in seeds() {
        let trial = Trial {
            case: Case::new(seed),
            limit_mb: LIMITS_MB[seed as usize % LIMITS_MB.len()],
            threads: THREADS[seed as usize % THREADS.len()],
        };
        let (kind, figures) = search.judge(&trial);
        if kind != "passed" {
            println!("{kind}: seed {seed}: {figures}\n  {:?}", trial.case);
        }
        *counts.entry(kind).or_insert(0) += 1;
    }
    println!("{counts:?}");
    // A single value that cannot fit is rightly refused, and a step may be a spill, so those are for a reader to judge.
    counts.retain(|&kind, _| !["passed", "refused", "step"].contains(&kind));
    ExitCode::from(u8::from(!counts.is_empty()))
}
