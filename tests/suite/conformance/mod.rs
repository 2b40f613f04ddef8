//! Scores the conformance cases, which are outside data: `cargo test conformance -- --ignored`.
//!
//! `.ci/conformance-floors` lists the files, and the floor that each must reach under the default flags. A case that
//! equals MongoDB there must do so under the other flag sets and through the command, each of which takes a seeded sample
//! of the cases. CONTRIBUTING.md has the switches.

mod answer;
mod case;
mod flags;

use std::env;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use aggrow::rayon::prelude::*;
use aggrow_value::Arena;
use fastrand::Rng;
use flate2::read::MultiGzDecoder;

use crate::harness::{repository, split_documents};
use case::{Case, Verdict};
use flags::{Flags, TIMEOUT_SECONDS};

/// Each case of a larger file gets one of the other flag sets. The smaller ones hold the traps, and get them all.
const SMALL_FILE_CASES: usize = 200;

/// One case in this many also goes through the command.
const COMMAND_STRIDE: usize = 50;

struct Scorer {
    folder: PathBuf,
    seed: u64,
    takes_all: bool,
}

/// What a case runs under, beside the default flags.
struct ExtraRuns<'a> {
    flag_sets: &'a [Flags],
    command: Option<&'a Flags>,
}

#[derive(Default)]
struct Score {
    runs: usize,
    commands: usize,
    /// Under the default flags. The floor bounds them.
    differences: Vec<String>,
    /// Crashes, and answers that other flags have made wrong. There may be none.
    faults: Vec<String>,
}

impl Score {
    fn add(mut self, other: Score) -> Score {
        self.runs += other.runs;
        self.commands += other.commands;
        self.differences.extend(other.differences);
        self.faults.extend(other.faults);
        self
    }

    fn note(&mut self, verdict: Verdict, run: String, may_differ: bool) {
        self.runs += 1;
        match verdict {
            Verdict::Equal => {}
            Verdict::Different(_) if may_differ => {}
            Verdict::Different(said) | Verdict::Crashed(said) => {
                self.faults.push(format!("{run}: {said:.300}"))
            }
        }
    }
}

/// The default flags come first.
fn flag_sets(file: &str) -> [Flags; 5] {
    // A spill for every two of the real files' 20,000 documents would take minutes.
    let spilled_rows = if file == "real" { 50 } else { 2 };
    let spilling = format!("--batch-size {spilled_rows} --memory-limit 0");
    [
        "",
        "--batch-size 1",
        "--batch-size 3 --threads 8",
        "--no-optimize",
        &spilling,
    ]
    .map(Flags::new)
}

fn read_cases(path: &Path) -> Vec<u8> {
    let file = File::open(path).unwrap_or_else(|cause| panic!("{}: {cause}", path.display()));
    let mut bytes = Vec::new();
    MultiGzDecoder::new(file).read_to_end(&mut bytes).unwrap();
    bytes
}

/// Ends the process and names the case, unless the result is dropped in time. It catches the hangs that the engine's own
/// time limit cannot end, and so waits for longer than all of a case's runs may take.
fn watchdog(id: &str) -> Sender<()> {
    let (sender, receiver) = mpsc::channel();
    let id = id.to_owned();
    std::thread::spawn(move || {
        if receiver.recv_timeout(Duration::from_secs(7 * TIMEOUT_SECONDS))
            == Err(RecvTimeoutError::Timeout)
        {
            _ = writeln!(io::stderr(), "the conformance case {id} hangs");
            std::process::exit(1);
        }
    });
    sender
}

impl Scorer {
    fn from_environment() -> Scorer {
        let takes_all = match env::var("AGGROW_CONFORMANCE_SHARE").as_deref() {
            Err(_) => false,
            Ok("all") => true,
            Ok(other) => panic!("AGGROW_CONFORMANCE_SHARE can only be `all`, and is {other:?}"),
        };
        Scorer {
            folder: env::var_os("AGGROW_CONFORMANCE")
                .map_or(repository("../shared/conformance"), PathBuf::from),
            seed: env::var("AGGROW_CONFORMANCE_SEED")
                .map_or(0, |seed| seed.parse().expect("a seed is a number")),
            takes_all,
        }
    }

    fn score_file(&self, file: &str, cases: &[&[u8]]) -> Score {
        let flag_sets = flag_sets(file);
        let [default, others @ ..] = &flag_sets;
        let mut rng = Rng::with_seed(self.seed);
        let first_command = rng.usize(..COMMAND_STRIDE.min(cases.len()));
        let extra = |number: usize| ExtraRuns {
            flag_sets: if self.takes_all || cases.len() <= SMALL_FILE_CASES {
                others
            } else {
                std::slice::from_ref(rng.choice(others).unwrap())
            },
            command: (number % COMMAND_STRIDE == first_command)
                .then(|| rng.choice(&flag_sets).unwrap()),
        };
        let extras: Vec<_> = (0..cases.len()).map(extra).collect();
        cases
            .par_iter()
            .zip(extras)
            .with_max_len(1)
            .map(|(case, extra)| self.score_case(case, default, extra))
            .reduce(Score::default, Score::add)
    }

    fn score_case(&self, bytes: &[u8], default: &Flags, extra: ExtraRuns<'_>) -> Score {
        let arena = Arena::new();
        let case = Case {
            bytes,
            arena: &arena,
        };
        let _watchdog = watchdog(case.id());
        let scratch = tempfile::tempdir().unwrap();
        let database = case.database(&self.folder.join("../real"), scratch.path());
        let mut score = Score::default();

        let verdict = case.judge(default.run(case.command(), &database));
        if let Verdict::Different(said) = &verdict {
            score
                .differences
                .push(format!("{}: {said:.300}", case.id()));
        }
        let may_differ = !score.differences.is_empty();
        score.note(verdict, case.id().to_owned(), may_differ);

        for flags in extra.flag_sets {
            let verdict = case.judge(flags.run(case.command(), &database));
            score.note(verdict, format!("{} {}", case.id(), flags.text), may_differ);
        }
        if let Some(flags) = extra.command {
            let verdict = case.judge(flags.run_command(case.command(), &database, scratch.path()));
            score.note(
                verdict,
                format!("{} {} (the command)", case.id(), flags.text),
                may_differ,
            );
            score.commands += 1;
        }
        score
    }
}

fn floors() -> Vec<(&'static str, f64)> {
    let lines = include_str!("../../../.ci/conformance-floors").lines();
    let floor = |line: &'static str| {
        let (file, percent) = line
            .split_once(' ')
            .expect("a line is a file and its floor");
        (file, percent.parse().expect("a floor is a percentage"))
    };
    lines
        .filter(|line| !line.starts_with('#'))
        .map(floor)
        .collect()
}

#[test]
#[ignore = "it needs the conformance cases, which are not in the repository"]
fn each_file_reaches_its_floor() {
    let scorer = Scorer::from_environment();
    // The test harness captures this, and shows it on a failure.
    println!("AGGROW_CONFORMANCE_SEED={}", scorer.seed);
    let mut failures = Vec::new();
    for (file, floor) in floors() {
        let bytes = read_cases(&scorer.folder.join(format!("cases/{file}.bson.gz")));
        let cases = split_documents(&bytes);
        assert!(!cases.is_empty(), "{file} has no case");
        let score = scorer.score_file(file, &cases);
        let equal = cases.len() - score.differences.len();
        let percent = 100.0 * equal as f64 / cases.len() as f64;
        let summary = format!(
            "{file}: {equal} of {} equal MongoDB ({percent:.2}%, floor {floor}%)",
            cases.len()
        );
        // The test harness does not capture this.
        _ = writeln!(
            io::stderr(),
            "{summary}; {} runs, {} through the command",
            score.runs,
            score.commands
        );
        if percent < floor {
            failures.push(summary);
            failures.extend(score.differences);
        }
        failures.extend(score.faults);
    }
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}
