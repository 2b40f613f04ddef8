//! The settings under which a case runs, inside this process or through the command.

use std::fs;
use std::num::NonZeroUsize;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use aggrow::{Catalog, Engine, Format, Pipeline};

use super::case::Outcome;

/// A run that takes longer has hung.
pub const TIMEOUT_SECONDS: u64 = 30;

pub struct Flags {
    pub text: String,
    engine: Engine,
}

impl Flags {
    /// From flags of `aggrow run`.
    pub fn new(text: &str) -> Flags {
        let mut engine = Engine::new()
            .strict(true)
            .timeout(Duration::from_secs(TIMEOUT_SECONDS));
        let mut words = text.split_whitespace();
        while let Some(flag) = words.next() {
            let mut number = || words.next().unwrap().parse::<usize>().unwrap();
            engine = match flag {
                "--batch-size" => engine.batch_size(NonZeroUsize::new(number()).unwrap()),
                "--threads" => engine.threads(NonZeroUsize::new(number()).unwrap()),
                "--memory-limit" => engine.memory_limit(number()),
                "--no-optimize" => engine.optimize(false),
                other => panic!("unknown flag {other}"),
            };
        }
        Flags {
            text: text.to_owned(),
            engine,
        }
    }

    pub fn run(&self, command: &[u8], database: &Path) -> Outcome {
        let run = || -> aggrow::Result<Vec<u8>> {
            let mut catalog = Catalog::new();
            catalog.set_database(database)?;
            let query = self
                .engine
                .prepare(&Pipeline::from_bson(command), &catalog)?;
            let mut documents = Vec::new();
            query.run()?.write(Format::Bson, &mut documents)?;
            Ok(documents)
        };
        match run() {
            Ok(documents) => Outcome::Documents(documents),
            Err(error) => Outcome::Error {
                code: error.code(),
                message: error.message().to_owned(),
            },
        }
    }

    /// As a user would run it, and so with the release thresholds.
    pub fn run_command(&self, command: &[u8], database: &Path, scratch: &Path) -> Outcome {
        let file = scratch.join("command.bson");
        fs::write(&file, command).unwrap();
        let output = Command::new(env!("CARGO_BIN_EXE_aggrow"))
            .arg("run")
            .arg(file)
            .arg("--db")
            .arg(database)
            .args(["--format", "bson", "--error-format", "json", "--strict"])
            .args(["--timeout", &TIMEOUT_SECONDS.to_string()])
            .args(self.text.split_whitespace())
            .env("AGGROW_THRESHOLDS", "release")
            .stdin(Stdio::null())
            .output()
            .unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        match output.status.code() {
            Some(0) => Outcome::Documents(output.stdout),
            Some(1) => {
                let error: serde_json::Value =
                    serde_json::from_str(said.lines().last().unwrap()).unwrap();
                Outcome::Error {
                    code: error["code"].as_i64().unwrap().try_into().unwrap(),
                    message: error["message"].as_str().unwrap().to_owned(),
                }
            }
            _ => Outcome::Crashed(format!("{}: {said}", output.status)),
        }
    }
}
